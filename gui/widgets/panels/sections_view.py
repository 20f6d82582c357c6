"""Sections of labelled figures as rich text, with links for the rows that lead somewhere."""

from collections.abc import Sequence
from html import escape
from typing import Any

from PySide6.QtCore import QUrl, Signal
from PySide6.QtWidgets import QFrame, QTextBrowser

from ....model.present.inspection.sections import Row, Section
from ...render.theme import Theme
from ...state.qt_objects import configured


class SectionsView(QTextBrowser):
    followed = Signal(object)

    def __init__(self, name: str) -> None:
        super().__init__()
        configured(self, accessibleName=name, openLinks=False, frameShape=QFrame.Shape.NoFrame)
        self.document().setDocumentMargin(10)
        self._targets: list[Any] = []
        self.anchorClicked.connect(self._follow)

    def _follow(self, url: QUrl) -> None:
        self.followed.emit(self._targets[int(url.path())])

    def _row_html(self, row: Row, theme: Theme, label_percent: int) -> str:
        name, value, leads_to = row
        if leads_to is None:
            title = f"<span style='color: {theme.muted}'>{escape(name)}</span>"
        else:
            style = f"color: {theme.accent}; text-decoration: none"
            title = f"<a href='row:{len(self._targets)}' style='{style}'>{escape(name)}</a>"
            self._targets.append(leads_to)
        if not value:
            return f"<tr><td colspan='2'>{title}</td></tr>"
        return f"<tr><td width='{label_percent}%'>{title}</td><td>{escape(value)}</td></tr>"

    def show_sections(self, sections: Sequence[Section], theme: Theme, label_percent: int) -> None:
        """The labels get so much of the width."""
        self._targets, parts = [], []
        for section in sections:
            rows = "".join(self._row_html(row, theme, label_percent) for row in section.rows)
            parts.append(f"<p style='margin: {12 if parts else 0}px 0 3px 0'><b>{escape(section.title)}</b></p>")
            parts.append(f"<table width='100%' cellpadding='1'>{rows}</table>")
            if section.remark:
                parts.append(f"<p style='margin: 2px 0; color: {theme.muted}'>{escape(section.remark)}</p>")
        position = self.verticalScrollBar().value()
        self.setHtml("".join(parts))
        self.verticalScrollBar().setValue(position)
