"""The manual, from the files that are installed with the program."""

import re
from importlib.resources import files
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices, QImage, QTextCursor, QTextTable
from PySide6.QtWidgets import QLineEdit, QListWidget, QPushButton, QTextBrowser, QWidget

from ....model.core.catalog import resource
from ...render.key_names import with_native_keys
from ...state.qt_objects import configured
from ..panels.prose import open_in_browser, set_markdown
from ..panels.widgets import column, row
from .base import Dialog

_FIRST_PAGES = (
    *("tutorial", "guide", "figures", "training", "serving", "imports", "diagnosing", "teaching"),
    *("model", "hardware", "gallery", "scenarios", "commands", "python"),
)
_PICTURE_PX = 680


def manual_pages() -> dict[str, Path]:
    """By name. Those for users come before those for developers."""
    paths = sorted(Path(str(each)) for each in files("shardscope.docs").iterdir() if each.name.endswith(".md"))
    pages = {path.stem: path for path in paths}
    return {name: pages[name] for name in (*_FIRST_PAGES, *pages)}


def _anchor(heading: str) -> str:
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


class _Reader(QTextBrowser):
    def loadResource(self, type: int, name: QUrl | str) -> QImage:
        image = QImage(str(manual_pages()["guide"].parent / QUrl(name).path()))
        image.setDevicePixelRatio(ratio := self.devicePixelRatioF())
        return image.scaledToWidth(
            min(image.width(), round(_PICTURE_PX * ratio)), Qt.TransformationMode.SmoothTransformation
        )


class Manual(Dialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "Manual")
        self._texts = {name: with_native_keys(path.read_text("utf-8")) for name, path in manual_pages().items()}
        self.search = configured(
            QLineEdit(), placeholderText="Search", accessibleName="Search", clearButtonEnabled=True
        )
        self.contents = configured(QListWidget(), accessibleName="Contents")
        self.contents.addItems([text.partition("\n")[0].lstrip("# ") for text in self._texts.values()])
        self.reader = configured(_Reader(), accessibleName="Page", openLinks=False)
        for widget in (self.search, self.contents):
            widget.setFixedWidth(self.fontMetrics().averageCharWidth() * 32)
        self.lay_out(row(column(self.search, self.contents), self.reader), size=(1000, 660))
        self.contents.currentRowChanged.connect(self._show)
        self.reader.anchorClicked.connect(self.follow)
        self.search.textChanged.connect(self._filter)
        self.search.returnPressed.connect(self._find_next)
        for each in self.buttons.findChildren(QPushButton):
            configured(each, autoDefault=False, default=False)  # Return is the search's
        self.contents.setCurrentRow(0)

    def _show(self, index: int) -> None:
        document = self.reader.document()
        document.setDocumentMargin(16)
        set_markdown(document, list(self._texts.values())[index], self.fontMetrics().height())
        for table in document.rootFrame().childFrames():
            if isinstance(table, QTextTable):
                form = table.format()
                form.setCellPadding(4)
                form.setBorderBrush(self.palette().placeholderText())
                form.setBorder(0.5)
                table.setFormat(form)
        self.reader.moveCursor(QTextCursor.MoveOperation.Start)
        self._find_next()

    def _filter(self, words: str) -> None:
        found = [words.lower() in text.lower() for text in self._texts.values()]
        for index, has_them in enumerate(found):
            self.contents.setRowHidden(index, not has_them)
        if any(found) and not found[self.contents.currentRow()]:
            self.contents.setCurrentRow(found.index(True))
        else:
            self.reader.moveCursor(QTextCursor.MoveOperation.Start)
            self._find_next()

    def _find_next(self) -> None:
        if (words := self.search.text()) and not self.reader.find(words):
            self.reader.moveCursor(QTextCursor.MoveOperation.Start)
            self.reader.find(words)

    def follow(self, url: QUrl) -> None:
        if url.scheme():
            open_in_browser(url)
        elif (name := Path(url.path()).stem) in self._texts:
            self.search.clear()
            self.contents.setCurrentRow(list(self._texts).index(name))
        elif url.path():  # one of the packaged catalog's files
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(resource(Path(url.path()).name))))
        document = self.reader.document()
        for block in map(document.findBlockByNumber, range(document.blockCount())):
            if block.blockFormat().headingLevel() and _anchor(block.text()) == url.fragment():
                self.reader.verticalScrollBar().setValue(
                    round(document.documentLayout().blockBoundingRect(block).top())
                )


def show_manual(window: QWidget) -> None:
    """In a window of its own, so that it can be read beside the program."""
    manual = next((each for each in window.findChildren(Manual) if each.isVisible()), None) or Manual(window)
    manual.show()
    manual.activateWindow()
