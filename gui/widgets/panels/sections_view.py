"""Sections of labelled figures as rich text, with links for the rows that lead somewhere."""

from collections.abc import Sequence
from html import escape
from typing import Any

from PySide6.QtCore import QUrl, Signal
from PySide6.QtWidgets import QFrame, QTextBrowser

from ....model.present.inspection.sections import Section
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

    def show_sections(self, sections: Sequence[Section], theme: Theme, label_share: int = 42) -> None:
        self._targets, parts = [], []
        for section in sections:
            parts.append(
                f"<p style='margin: {12 if parts else 0}px 0 3px 0'><b>{escape(section.title)}</b></p><table "
                "width='100%' cellpadding='1'>"
            )
            for name, value, leads_to in section.rows:
                title = f"<span style='color: {theme.muted}'>{escape(name)}</span>"
                if leads_to is not None:
                    title = (
                        f"<a href='row:{len(self._targets)}' style='color: {theme.accent}; text-decoration: "
                        f"none'>{escape(name)}</a>"
                    )
                    self._targets.append(leads_to)
                parts.append(
                    f"<tr><td width='{label_share}%'>{title}</td><td>{escape(value)}</td></tr>"
                    if value
                    else f"<tr><td colspan='2'>{title}</td></tr>"
                )
            parts.append(
                "</table>"
                + (
                    f"<p style='margin: 2px 0; color: {theme.muted}'>{escape(section.remark)}</p>"
                    if section.remark
                    else ""
                )
            )
        position = self.verticalScrollBar().value()
        self.setHtml("".join(parts))
        self.verticalScrollBar().setValue(position)
