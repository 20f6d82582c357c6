"""A figure's formula, with this scenario's values. It follows the scenario as that changes."""

from html import escape

from PySide6.QtWidgets import QTextBrowser, QWidget

from ....model.engine.explain import explain, figures_of
from ....model.present.inspection.sections import Explain
from ...state.document import Document
from ...state.qt_objects import configured
from ...state.view_state import ViewState
from ..panels.widgets import Choice
from .base import Page


class WorkingDialog(Page):
    is_wide = False  # a click opens it, and a click never shifts the canvas

    def __init__(self, parent: QWidget, document: Document, state: ViewState, asked: Explain) -> None:
        super().__init__(parent, "Working")
        self._document = document
        self._state = state
        self._asked = asked
        self.figure = Choice("Figure", on_choice=self._choose)
        self.text = configured(QTextBrowser(), accessibleName="Working")
        self.text.document().setDocumentMargin(12)
        self.lay_out(self.figure, self.text)
        document.changed.connect(self._forget_device)
        state.theme_changed.connect(self._refresh)
        self._refresh()

    def _choose(self, figure: str) -> None:
        self._asked = self._asked._replace(figure=figure)
        self._refresh()

    def _forget_device(self) -> None:
        self._asked = self._asked._replace(device=None)
        self._refresh()

    def _refresh(self) -> None:
        report, theme = self._document.report, self._state.theme
        figures = figures_of(report)
        self.figure.set_options((key, f"    {title}" if "." in key else title) for key, title in figures.items())
        if not figures:
            self.text.setPlainText(report.problems[0])
            return
        figure = self._asked.figure if self._asked.figure in figures else next(iter(figures))
        found = explain(report, figure, self._asked.device)
        self.figure.set_value(found.figure)
        steps = [
            f"<p><b>{escape(step.name[0].upper() + step.name[1:])}</b> = {escape(step.formula)}<br>"
            f"<span style='color: {theme.muted}'>= {escape(step.with_values)} = </span><b style='color: "
            f"{theme.accent}'>{escape(step.result)}</b></p>"
            for step in found.steps
        ]
        assumptions = "".join(f"<li>{escape(text)}</li>" for text in found.assumptions)
        self.text.setHtml(
            f"<h2>{escape(found.title)}: {escape(found.value_text)}</h2>{''.join(steps[:1])}"
            f"<ul style='color: {theme.muted}'>{assumptions}</ul>{''.join(steps[1:])}"
        )
