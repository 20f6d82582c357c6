"""The key figures and the bottleneck, over the canvas. A click on a figure shows its working."""

from html import escape

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QCursor, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from ....model.present.inspection.glossary import definition
from ....model.present.inspection.headline import job_verdict, key_figures, scenario_title
from ....model.present.inspection.sections import Explain
from ...render.ink import Ink
from ...render.key_figures import FIGURES_HEIGHT, paint_figures
from ...render.lettering import elided, text_width, wrapped
from ...state.document import Document
from ...state.view_state import ViewState

_HEIGHT = 72
_MIN_WIDTH = 400  # for the figures to be legible


class Headline(QWidget):
    explain_requested = Signal(object)
    bottleneck_requested = Signal()

    def __init__(self, document: Document, state: ViewState) -> None:
        super().__init__(
            accessibleName="Key figures",
            focusPolicy=Qt.FocusPolicy.TabFocus,
            cursor=QCursor(Qt.CursorShape.PointingHandCursor),
        )
        self._document = document
        self._state = state
        self._places: list[tuple[float, float, str]] = []
        self._restyle()
        document.shown_changed.connect(self._refresh)
        state.theme_changed.connect(self._restyle)
        self._refresh()

    def _restyle(self) -> None:
        self.setFixedHeight(round(_HEIGHT * self._state.scale))
        self.update()

    def min_width(self) -> int:
        return round(_MIN_WIDTH * self._state.scale)

    def text(self) -> str:
        report = self._document.shown
        return "; ".join([*(f"{figure.text} {figure.label}" for figure in key_figures(report)), job_verdict(report)[0]])

    def _refresh(self) -> None:
        if not self._document.is_previewing:
            self.setAccessibleDescription(self.text())
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        document, width = self._document, self.width() / self._state.scale - 24
        with QPainter(self) as painter:
            painter.scale(self._state.scale, self._state.scale)
            ink = Ink(painter, self._state.theme)
            self._places = paint_figures(
                ink, document.shown, document.report if document.is_previewing else document.baseline, 12, 2, width
            )
            if not self._places:
                ink.text(elided(scenario_title(document.shown), width, 20, True), 12, 22, 20, bold=True)
            sentence, mood = job_verdict(document.shown)
            if text_width(sentence, 11) > width:  # the tooltip has the rest
                sentence, _ = job_verdict(document.shown, is_brief=True)
            size = next((size for size in (13, 12) if text_width(sentence, size) <= width), 11)
            lines = wrapped(sentence, width, size)
            for i, line in enumerate([lines[0], elided(" ".join(lines[1:]), width, size)] if len(lines) > 1 else lines):
                ink.text(line, 12, 58 if len(lines) == 1 else 52 + 13 * i, size, mood)
            if self.hasFocus():
                ink.boxes((2, 2, width + 20, _HEIGHT - 4), None, "accent", 4)

    def _figure_at(self, x: float, y: float) -> str | None:
        x, y = x / self._state.scale, y / self._state.scale
        return next((key for left, right, key in self._places if left <= x <= right and y < FIGURES_HEIGHT), None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if key := self._figure_at(event.position().x(), event.position().y()):
            self.explain_requested.emit(Explain(key))
        elif event.position().y() / self._state.scale >= FIGURES_HEIGHT:
            self.bottleneck_requested.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Space) and self._places:
            self.explain_requested.emit(Explain(self._places[0][2]))
        else:
            super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            key, report = self._figure_at(event.x(), event.y()), self._document.shown
            band = (
                f"<br><br>{report.error_band.text}"
                if report.error_band and self._places and key == self._places[0][2]
                else ""
            )
            tip = (
                f"{definition(key)}{band}<br><br>Click to see the working."
                if key
                else f"<p>{escape(job_verdict(report)[0])}</p>"
            )
            QToolTip.showText(event.globalPos(), tip, self)
            return True
        return super().event(event)
