"""One drawing of a system for a figure, in either view, with its selection and its notes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ....model.core.arrays import Floats
from ....model.network.parts import Element, element_name
from ....model.present.diagram.diagram import View
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import Rect, bounds, overlapping
from ....model.present.inspection.sections import Selection
from ..callouts import anchors_of, detailed_anchor, paint_callouts, placed, room_among, saved_offsets, unplaced
from ..highlights import paint_selection
from ..painter import paint_scene
from ..recording import Recorder, Shape, extent_of
from ..theme import Theme
from .cropping import clean_area, cropped
from .picture import Part

_MAX_SCALE = 0.125  # for each pixel of the figure's own type, so that the drawing's never dwarfs it
_MAX_NAMED = 2000  # of each kind of part; more are too small to pick in an editor
_MAX_BAND_PX = 400


class Framing(NamedTuple):
    theme: Theme
    width_px: float
    max_height_px: float
    text_px: int
    selection: Selection
    area: Rect | None
    unfolded: frozenset


class Panel(NamedTuple):
    scene: Scene
    shapes: list[Shape]
    parts: list[Part]
    device_rects: Floats
    rect_of: Callable[[Element], Rect]
    view: View | None  # of the detailed view
    corner: tuple[float, float] = (0, 0)  # where the origin of the three above lies among the shapes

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


def _detailed_parts(scene: Scene, view: View) -> list[Part]:
    diagram, cluster, level = scene.diagram, scene.diagram.cluster, scene.diagram.level(view)
    hall, wiring, parts = diagram.hall, cluster.wiring, []

    def add(rects: Floats, name_of: Callable[[int], str]) -> None:
        if len(shown := overlapping(rects, view.world).tolist()) <= _MAX_NAMED:
            parts.extend(map(Part, map(name_of, shown), map(tuple, view.rects_px(rects[shown]).tolist())))

    add(hall.unit_rects, "u{}".format)
    add(diagram.rects_at(level), lambda device: element_name(wiring, cluster.gpu_element(cluster.gpu_of[device])))
    for kind, rects in hall.switch_rects.items():
        add(rects, f"{kind}{{}}".format)
    for owner in () if level.is_far else level.units.tolist():
        drawing = hall.drawings[wiring.kind_of_unit[owner]]
        gpus, corner = drawing.unit.gpus, (*hall.unit_rects[owner, :2], 0, 0)
        add(
            drawing.rects[gpus:] + corner,
            lambda i, gpus=gpus, u=owner: element_name(wiring, Element("part", gpus + i, u)),
        )
    return parts


def _world_parts(scene: Scene, view: View) -> Floats:
    diagram, level = scene.diagram, scene.diagram.level(view)
    return np.vstack([diagram.hall.unit_rects if level.is_far else diagram.device_rects, diagram.part_rects(level)])


def _fitted(area: Rect, framing: Framing) -> View:
    """Of just the area, so it may be narrower than the figure."""
    scale = min(framing.width_px / area[2], framing.max_height_px / area[3], _MAX_SCALE * framing.text_px)
    return View(area[0], area[1], scale, area[2] * scale, area[3] * scale)


def detailed_view(scene: Scene, framing: Framing) -> View:
    whole = scene.diagram.hall.bounds
    if framing.area is None:
        return View.fitting(
            whole, framing.width_px, _fitted(whole, framing).height_px + 4, 2, _MAX_SCALE * framing.text_px
        )
    return _fitted(clean_area(framing.area, _world_parts(scene, _fitted(framing.area, framing)), whole), framing)


def detailed_panel(scene: Scene, framing: Framing) -> Panel:
    view, ink = detailed_view(scene, framing), Recorder(framing.theme)
    paint_scene(ink, scene, view)
    with ink.layer("Selection"):
        paint_selection(ink, scene, view, framing.selection, shows_route=True)
    shapes = ink.shapes
    if framing.area:
        shapes = list(cropped(shapes, (0, 0, view.width_px, view.height_px), view.rects_px(_world_parts(scene, view))))
    device_rects = view.rects_px(scene.diagram.rects_at(scene.diagram.level(view)))
    panel = Panel(
        scene, shapes, _detailed_parts(scene, view), device_rects, partial(detailed_anchor, scene, view), view
    )
    return panel.moved((framing.width_px - view.width_px) / 2, 0)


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
