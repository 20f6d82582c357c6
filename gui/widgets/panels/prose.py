"""Markdown as a widget. Its HTML stays text, and it loads no picture."""

import re

from PySide6.QtCore import QSize, Qt, QUrl
from PySide6.QtGui import QDesktopServices, QTextCursor, QTextDocument
from PySide6.QtWidgets import QFrame, QSizePolicy, QTextBrowser

from ...state.qt_objects import configured

_BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=(?:[mµ]?s|[GT]B/s|GiB|TFLOPS)\b)")
_FEATURES = QTextDocument.MarkdownFeature.MarkdownDialectGitHub | QTextDocument.MarkdownFeature.MarkdownNoHTML


def open_in_browser(url: QUrl) -> None:
    if url.scheme() in ("http", "https"):
        QDesktopServices.openUrl(url)


def set_markdown(document: QTextDocument, markdown: str, line_px: int) -> None:
    """Qt leaves no room between paragraphs where the font's size is in pixels."""
    document.setIndentWidth(1.6 * line_px)
    document.setMarkdown(markdown, _FEATURES)
    for block in map(document.findBlockByNumber, range(1, document.blockCount())):
        form, cursor, before = block.blockFormat(), QTextCursor(block), block.previous()
        is_code, follows_code = (each.blockFormat().nonBreakableLines() for each in (block, before))
        goes_on = (is_code and follows_code) or (block.textList() and before.textList()) or cursor.currentTable()
        form.setTopMargin(0 if goes_on else line_px * (1 if form.headingLevel() else 0.5))
        cursor.setBlockFormat(form)


class Prose(QTextBrowser):
    """It is as tall as its text, like a label."""

    def __init__(self, markdown: str = "", role: str = "") -> None:
        super().__init__()
        configured(self, frameShape=QFrame.Shape.NoFrame, openLinks=False, focusPolicy=Qt.FocusPolicy.NoFocus)
        self.setProperty("role", role or "prose")
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.anchorClicked.connect(open_in_browser)
        self.show_text(markdown)

    def show_text(self, markdown: str) -> None:
        """No line may break between a figure and its unit, or inside GB/s."""
        unbroken = _BEFORE_A_UNIT.sub("\u00a0", markdown).replace("B/s", "B/\u2060s").replace("![", "[")
        configured(self.document(), documentMargin=0, defaultFont=self.font())
        set_markdown(self.document(), unbroken, self.fontMetrics().height())
        self.setAccessibleName(self.toPlainText())
        self.updateGeometry()

    def loadResource(self, type: int, name: QUrl | str) -> None:
        return None

    def heightForWidth(self, width: int) -> int:
        document = self.document().clone(self)
        document.deleteLater()  # PySide never frees a clone by itself
        document.setTextWidth(width)
        return 0 if document.isEmpty() else round(document.size().height()) + 1

    def sizeHint(self) -> QSize:
        return QSize(200, self.heightForWidth(max(self.width(), 200)))

    def minimumSizeHint(self) -> QSize:
        return QSize(0, 0)
