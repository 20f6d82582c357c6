"""The pipeline as a strip of layers. Drag layers to the neighbouring stage; click a stage to select it."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from ....model.core.units import plural
from ....model.present.diagram.scene import SHADES
from ....model.present.inspection.sections import Selection
from ....model.scenario.edits import with_boundary
from ...render.ink import Ink
from ...state.document import Document
from ...state.view_state import ViewState

_LEFT_PX, _RIGHT_PX, _HANDLE_PX, _HEIGHT_PX = 58, 12, 6, 28


class StageStrip(QWidget):
    def __init__(self, document: Document, state: ViewState) -> None:
        super().__init__(accessibleName="Pipeline stages", mouseTracking=True, focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.setToolTip(
            "Drag layers to the next stage, or click a stage to select it.\n"
            "Keys: Left and Right choose a boundary; with Shift they move it."
        )
        self._document = document
        self._state = state
        self._pressed_at: float | None = None  # in layers
        self._boundary: int | None = None  # the one being dragged by its handle
        self._has_moved = False
        self._keyboard_boundary = 0
        self._painted_ends = np.zeros(1)
        document.changed.connect(self._refresh)
        document.shown_changed.connect(self._follow_preview)
        state.theme_changed.connect(self._refresh)

    def _refresh(self) -> None:
        self._pressed_at = None
        self.setFixedHeight(round(_HEIGHT_PX * self._state.scale))
        self.setVisible(len(self._ends()) > 2)
        self.update()

    def _follow_preview(self) -> None:
        if not np.array_equal(self._ends(shown=True), self._painted_ends):
            self.update()

    def showEvent(self, event: object) -> None:
        self._refresh()

    def _ends(self, shown: bool = False) -> np.ndarray:
        """The layer at which each stage begins, and then the number of layers."""
        report = self._document.shown if shown else self._document.report
        if not (report.shards and len(report.placement)):
            return np.zeros(1)
        return np.cumsum((0, *report.shards.layers_per_stage))

    @property
    def _layer_px(self) -> float:
        return (self.width() / self._state.scale - _LEFT_PX - _RIGHT_PX) / max(self._ends()[-1], 1)

    def x_of(self, layer: float) -> float:
        return _LEFT_PX + layer * self._layer_px

    def paintEvent(self, event: QPaintEvent) -> None:
        ends, layer_px = self._ends(shown=True), self._layer_px
        self._painted_ends = ends
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), self._state.theme.colour("canvas"))
            painter.scale(self._state.scale, self._state.scale)
            ink = Ink(painter, self._state.theme)
            ink.text("Layers", 12, 13, 10)
            for stage, count in enumerate(np.diff(ends).tolist()):
                rect, role = (self.x_of(ends[stage]) + 2, 3, max(count * layer_px - 4, 1), 20), f"c{stage % SHADES}"
                ink.boxes(rect, role, None, 3)
                ticks = _LEFT_PX + (ends[stage] + np.arange(1, count if layer_px > 4 else 0)) * layer_px
                ink.lines([(x, 19, x, 23) for x in ticks], ink.theme.faded(f"on {role}", 0.5))
                ink.label(
                    [f"Stage {stage + 1}: {plural(count, 'layer')}", f"{stage + 1}: {count}", str(count)],
                    (rect[0], 3, rect[2], 17),
                    11,
                    f"on {role}",
                )
            for boundary, end in enumerate(ends[1:-1]):
                is_chosen = self.hasFocus() and boundary == self._keyboard_boundary
                ink.boxes((self.x_of(end) - 1.5, 1, 3, 24), "accent" if is_chosen else "text", None, 2)

    def _layer_at(self, event: QMouseEvent) -> float:
        layer = (event.position().x() / self._state.scale - _LEFT_PX) / self._layer_px
        return float(np.clip(layer, 0, self._ends()[-1] - 1e-6))

    def _handle_at(self, layer: float) -> int | None:
        distances = np.abs(self._ends()[1:-1] - layer) * self._layer_px
        return int(distances.argmin()) if len(distances) and distances.min() <= _HANDLE_PX else None

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at, self._has_moved = self._layer_at(event), False
        self._boundary = self._handle_at(self._pressed_at)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        layer = self._layer_at(event)
        if self._pressed_at is None:
            self.setCursor(
                Qt.CursorShape.OpenHandCursor if self._handle_at(layer) is None else Qt.CursorShape.SplitHCursor
            )
            return
        self._has_moved |= abs(layer - self._pressed_at) * self._layer_px > 3
        stage, over = (np.searchsorted(self._ends(), (self._pressed_at, layer), side="right") - 1).tolist()
        scenario = self._document.scenario
        if self._boundary is not None:
            self._document.preview(with_boundary(scenario, self._boundary, round(layer)))
        elif over == stage:
            self._document.preview(None)
        elif over < stage:  # the grabbed layer goes over, with those between it and the neighbour
            self._document.preview(with_boundary(scenario, stage - 1, int(self._pressed_at) + 1))
        else:
            self._document.preview(with_boundary(scenario, stage, int(self._pressed_at)))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed_at, self._pressed_at, shards = self._pressed_at, None, self._document.report.shards
        if pressed_at is not None and self._has_moved:
            self._document.commit("Move layers", self._document.shown.scenario)
        elif pressed_at is not None and shards:
            self._document.preview(None)
            stage = np.searchsorted(self._ends(), pressed_at, side="right") - 1
            self._state.select(Selection(tuple(shards.mesh.dense[stage].ravel().tolist())))

    def cancel_gesture(self) -> bool:
        was_dragging, self._pressed_at = self._pressed_at is not None, None
        if was_dragging:
            self._document.preview(None)
        return was_dragging

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step, ends = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}.get(Qt.Key(event.key())), self._ends()
        if step is None or len(ends) < 3:
            super().keyPressEvent(event)
            return
        boundary = min(self._keyboard_boundary, len(ends) - 3)
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            layer = ends[boundary + 1] + step
            self._document.edit("Move layers", lambda scenario: with_boundary(scenario, boundary, layer))
        else:
            boundary = int(np.clip(self._keyboard_boundary + step, 0, len(ends) - 3))
        self._keyboard_boundary = boundary
        self.update()
