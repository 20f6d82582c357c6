"""The key figures and the bottleneck, over the canvas. A click on a figure shows its working."""

from html import escape

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QCursor, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from ....model.present.inspection.glossary import definition
from ....model.present.inspection.headline import Figure, job_verdict, key_figures
from ....model.present.inspection.sections import Explain
from ....model.present.inspection.summaries import scenario_title
from ...render.ink import Ink
from ...render.key_figures import FIGURES_HEIGHT, least_width, paint_figures
from ...render.lettering import elided, text_width, wrapped
from ...state.document import Document
from ...state.view_state import ViewState

_HEIGHT = 72
_SEALED = "The figures appear once you have made your prediction."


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
        self._places: list[tuple[float, float, Figure]] = []
        self._restyle()
        document.shown_changed.connect(self._refresh)
        document.changed.connect(self._restyle)
        state.theme_changed.connect(self._restyle)
        state.look_changed.connect(self._refresh)
        self._refresh()

    def _restyle(self) -> None:
        """It grows with the interface only as far as every figure stays on show."""
        self._scale = min(self._state.scale, max(self.width() / (least_width(self._document.report) + 24), 1))
        self.setFixedHeight(round(_HEIGHT * self._scale))
        self.update()

    def resizeEvent(self, event: object) -> None:
        self._restyle()

    def text(self) -> str:
        report = self._document.shown
        if self._state.is_sealed:
            return _SEALED
        return "; ".join([*(f"{figure.text} {figure.label}" for figure in key_figures(report)), job_verdict(report)[0]])

    def _refresh(self) -> None:
        if not self._document.is_previewing:
            self.setAccessibleDescription(self.text())
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        document, width = self._document, self.width() / self._scale - 24
        with QPainter(self) as painter:
            painter.scale(self._scale, self._scale)
            ink = Ink(painter, self._state.theme)
            self._places = []
            if not self._state.is_sealed:
                self._places = paint_figures(ink, document.shown, document.reference, 12, 2, width, document.report)
            if not self._places:
                ink.text(elided(scenario_title(document.shown), width, 20, True), 12, 22, 20, bold=True)
            self._paint_verdict(ink, width)
            if self.hasFocus():
                ink.boxes((2, 2, width + 20, _HEIGHT - 4), None, "accent", 4)

    def _paint_verdict(self, ink: Ink, width: float) -> None:
        """On one line as large as fits, or else small on two."""
        if self._state.is_sealed:
            sentence, mood = _SEALED, "muted"
        else:
            sentence, mood = job_verdict(self._document.shown)
            if text_width(sentence, 11) > width:  # the tooltip has the rest
                sentence, _ = job_verdict(self._document.shown, is_brief=True)
        size = next((size for size in (13, 12) if text_width(sentence, size) <= width), 11)
        lines = wrapped(sentence, width, size)
        if len(lines) > 1:
            ink.text(lines[0], 12, 52, size, mood)
            ink.text(elided(" ".join(lines[1:]), width, size), 12, 65, size, mood)
        else:
            ink.text("".join(lines), 12, 58, size, mood)

    def _figure_at(self, x: float, y: float) -> Figure | None:
        x, y = x / self._scale, y / self._scale
        return next((each for left, right, each in self._places if left <= x <= right and y < FIGURES_HEIGHT), None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if figure := self._figure_at(event.position().x(), event.position().y()):
            self.explain_requested.emit(Explain(f"time_s.{figure.cause}" if figure.cause else figure.key))
        elif event.position().y() / self._scale >= FIGURES_HEIGHT:
            self.bottleneck_requested.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Space) and self._places:
            self.explain_requested.emit(Explain(self._places[0][2].key))
        else:
            super().keyPressEvent(event)

    def _tip(self, figure: Figure | None) -> str:
        report = self._document.shown
        if figure is None:
            return f"<p>{escape(job_verdict(report)[0])}</p>"
        parts = [definition("busbw" if figure.cause else figure.key)]
        if limit := (report.bandwidth or {}).get(figure.cause):
            parts.append(f"This is the slowest group of the traffic that costs the step most. {escape(limit['text'])}")
        if report.error_band and figure == self._places[0][2]:
            parts.append(report.error_band.text)
        return "<br><br>".join([*parts, "Click to see the working."])

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip and not self._state.is_sealed:
            QToolTip.showText(event.globalPos(), self._tip(self._figure_at(event.x(), event.y())), self)
            return True
        return super().event(event)
