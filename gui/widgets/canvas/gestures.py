"""One class for each thing that a press can turn into. Each can be cancelled."""

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QPointF, Qt

from ....model.present.diagram.diagram import View
from ....model.present.diagram.wires import middle, overlapping
from ....model.present.inspection.jobs import selection_of
from ....model.scenario.edits import with_note_moved
from ...render.callouts import Callout, paint_callouts
from ...render.ink import Ink

if TYPE_CHECKING:
    from .canvas import Canvas

Modifiers = Qt.KeyboardModifier


class Gesture:
    cursor = Qt.CursorShape.ClosedHandCursor
    pans_at_edge = False
    lifted_note: int | None = None  # whose callout the gesture paints itself

    def __init__(self, canvas: "Canvas", start: QPointF) -> None:
        self.canvas = canvas
        self.start = self.position = start

    def move(self, position: QPointF, modifiers: Modifiers) -> None:
        self.position = position

    def finish(self) -> None:
        pass

    def cancel(self) -> None:
        pass

    def paint_marks(self, ink: Ink, view: View) -> None:
        """What changes seldom, and is kept between frames. Call `canvas.redraw_marks` when it does."""

    def paint(self, ink: Ink) -> None:
        pass

    def paint_key(self, ink: Ink, x: float, y: float, width: float) -> bool:
        """Whether it has a key of its own, which then takes the legend's first row."""
        return False


class Pan(Gesture):
    def move(self, position: QPointF, modifiers: Modifiers) -> None:
        step = position - self.position
        self.position = position
        self.canvas.set_view(self.canvas.view.panned(step.x(), step.y()))


class MinimapPan(Gesture):
    def __init__(self, canvas: "Canvas", start: QPointF, minimap: View) -> None:
        super().__init__(canvas, start)
        self._minimap = minimap

    def move(self, position: QPointF, modifiers: Modifiers) -> None:
        view, (x, y) = self.canvas.view, self._minimap.to_world(position.x(), position.y())
        self.canvas.set_view(view._replace(x=view.x + x - middle(view.world)[0], y=view.y + y - middle(view.world)[1]))


class RubberBand(Gesture):
    cursor = Qt.CursorShape.CrossCursor

    @property
    def _rect_px(self) -> tuple[float, float, float, float]:
        size = self.position - self.start
        return (
            min(self.start.x(), self.position.x()),
            min(self.start.y(), self.position.y()),
            abs(size.x()),
            abs(size.y()),
        )

    def finish(self) -> None:
        canvas = self.canvas
        inside = overlapping(canvas.drawing.device_rects_px(canvas.view), self._rect_px)
        canvas.state.select(selection_of(canvas.document.report, inside))

    def paint(self, ink: Ink) -> None:
        ink.boxes(self._rect_px, ink.theme.faded("accent", 0.14), "accent")


class CalloutDrag(Gesture):
    def __init__(self, canvas: "Canvas", start: QPointF, callout: Callout) -> None:
        super().__init__(canvas, start)
        self._callout, self.lifted_note = callout, callout.note
        canvas.redraw_marks()

    @property
    def _moved(self) -> Callout:
        """It stays in sight."""
        view, (x, y, width, height), step = self.canvas.view, self._callout.box, self.position - self.start
        right, down = np.clip(step.toTuple(), (-x, -y), (view.width_px - x - width, view.height_px - y - height))
        return self._callout.dragged(float(right), float(down))

    def finish(self) -> None:
        document = self.canvas.document
        document.commit("Move a note", with_note_moved(document.scenario, self._callout.note, self._moved.offset))

    def paint(self, ink: Ink) -> None:
        paint_callouts(ink, [self._moved])
