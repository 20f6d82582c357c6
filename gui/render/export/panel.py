"""One drawing of a system for a figure, in either view, with its selection and its notes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....model.core.arrays import Floats
from ....model.network.parts import Element
from ....model.present.diagram.diagram import View
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import Rect, bounds
from ....model.present.inspection.sections import Selection
from ..callouts import anchors_of, paint_callouts, placed, room_among, saved_offsets, unplaced
from ..legend_drawing import Entry
from ..recording import Recorder, Shape, extent_of
from ..theme import Theme
from .picture import Part

_MAX_BAND_PX = 400


class Framing(NamedTuple):
    theme: Theme
    width_px: float
    max_height_px: float
    text_px: int
    selection: Selection
    area: Rect | None
    unfolded: frozenset[int]
    min_gpu_px: float = 40  # smaller ones are better folded


class Panel(NamedTuple):
    scene: Scene
    shapes: list[Shape]
    parts: list[Part]
    device_rects: Floats
    rect_of: Callable[[Element], Rect]
    legend: list[Entry]
    view: View | None  # of the detailed view
    corner: tuple[float, float] = (0, 0)  # where the origin of its rects and its view lies among the shapes

    def moved(self, x: float, y: float) -> "Panel":
        return self._replace(
            shapes=[shape.moved(x, y) for shape in self.shapes],
            parts=[part.moved(x, y) for part in self.parts],
            corner=(self.corner[0] + x, self.corner[1] + y),
        )

    @property
    def height_px(self) -> float:
        return extent_of(self.shapes)[3]

    def at_top(self) -> "Panel":
        return self.moved(0, -extent_of(self.shapes)[1])


def with_notes(panel: Panel, framing: Framing) -> Panel:
    """They may stand above and below the drawing too: as much of that room as they use is added to it."""
    scenario, panel = panel.scene.report.scenario, panel.at_top()
    if not scenario.notes:
        return panel

    def rect_of(element: Element) -> Rect:
        return bounds(np.add(panel.rect_of(element), (*panel.corner, 0, 0)))

    callouts = unplaced(scenario.notes, anchors_of(scenario, rect_of, extent_of(panel.shapes)), framing.text_px)
    if not callouts:
        return panel
    sizes, offsets = np.array([callout.box[2:] for callout in callouts]) + 8, saved_offsets(scenario.notes)
    needed_px = sizes[:, 1].max() + 0.7 * sizes.prod(axis=1).sum() / framing.width_px
    band_px = max(needed_px, min(max((abs(y) for _, y in offsets.values()), default=0) + 40, _MAX_BAND_PX))
    band_px = min(band_px, max((framing.max_height_px - panel.height_px) / 2, needed_px))
    size, panel = (framing.width_px, panel.height_px + 2 * band_px), panel.moved(0, band_px)
    lowered = {each.note: bounds(np.add(each.anchor, (0, band_px, 0, 0))) for each in callouts}
    callouts = unplaced(scenario.notes, lowered, framing.text_px)
    callouts = placed(callouts, offsets, size, lambda: room_among(panel.shapes, *size))
    paint_callouts(ink := Recorder(framing.theme), callouts)
    notes = [Part(f"Note {callout.note + 1}", callout.box) for callout in callouts]
    return panel._replace(shapes=panel.shapes + ink.shapes, parts=panel.parts + notes).at_top()
