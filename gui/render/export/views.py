"""The detailed view and the schematic as panels, and the choice between them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ....model.core.arrays import Floats
from ....model.network.parts import Element, element_name
from ....model.present.diagram.diagram import View
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import Rect, overlapping
from ....model.present.inspection.sections import Selection
from ....model.present.schematic.schematic import Schematic, schematic_of
from ....model.present.schematic.sheet import Page
from ..callouts import detailed_anchor
from ..highlights import paint_selection
from ..legend import legend_entries, schematic_entries
from ..lettering import MIN_TEXT_PX, text_width
from ..painter import is_legible, paint_scene
from ..recording import Recorder
from ..schematic import paint_schematic
from ..schematic_selection import kept_by, paint_schematic_selection
from .cropping import clean_area, cropped
from .panel import Framing, Panel
from .picture import Part

_MAX_SCALE = 0.1  # for each pixel of the figure's own type, so that the drawing's never dwarfs it
_MAX_NAMED = 2000  # of each kind of part; more are too small to pick in an editor
_MAX_DETAILED_GPUS = 600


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


def _detailed_view(scene: Scene, framing: Framing) -> View:
    whole = scene.diagram.hall.bounds
    if framing.area is None:
        return View.fitting(
            whole, framing.width_px, _fitted(whole, framing).height_px + 4, 2, _MAX_SCALE * framing.text_px
        )
    return _fitted(clean_area(framing.area, _world_parts(scene, _fitted(framing.area, framing)), whole), framing)


def _detailed_panel(scene: Scene, framing: Framing) -> Panel:
    view, ink = _detailed_view(scene, framing), Recorder(framing.theme)
    paint_scene(ink, scene, view)
    with ink.layer("Selection"):
        paint_selection(ink, scene, view, framing.selection, shows_route=True)
    shapes = ink.shapes
    if framing.area:
        shapes = list(cropped(shapes, (0, 0, view.width_px, view.height_px), view.rects_px(_world_parts(scene, view))))
    device_rects = view.rects_px(scene.diagram.rects_at(scene.diagram.level(view)))
    panel = Panel(
        scene,
        shapes,
        _detailed_parts(scene, view),
        device_rects,
        partial(detailed_anchor, scene, view),
        legend_entries(scene, view),
        view,
    )
    return panel.moved((framing.width_px - view.width_px) / 2, 0)


def _schematic_panel(schematic: Schematic, framing: Framing) -> Panel:
    ink, (x, y, width, height), wiring = Recorder(framing.theme), schematic.bounds, schematic.cluster.wiring
    view = View(0, 0, 1, x + width, y + height)
    paint_schematic(ink, schematic, view)
    with ink.layer("Selection"):
        paint_schematic_selection(ink, schematic, view, framing.selection)
    parts = [
        Part(element_name(wiring, part.elements[0]) if len(part.elements) == 1 else part.title, part.rect)
        for part in schematic.parts
    ]
    legend = schematic_entries(schematic)
    panel = Panel(schematic.scene, ink.shapes, parts, schematic.device_rects, schematic.element_rect, legend, None)
    return panel.moved((framing.width_px - width) / 2 - x, 0)


def _schematics(scenes: Sequence[Scene], framing: Framing) -> list[Schematic]:
    """Two reports on one system share a layout."""
    *earlier, last = scenes
    page = Page(framing.width_px, text_width, framing.max_height_px, MIN_TEXT_PX, framing.text_px)
    kept = kept_by(last.report, framing.selection)
    if earlier and earlier[0].report.cluster is last.report.cluster:
        shared = schematic_of(last, page, framing.unfolded, kept, before=earlier[0].report)
        return [shared.showing(earlier[0]), shared]
    return [*(schematic_of(scene, page) for scene in earlier), schematic_of(last, page, framing.unfolded, kept)]


def _has_room(scene: Scene, framing: Framing) -> bool:
    if scene.report.cluster.wiring.gpus > _MAX_DETAILED_GPUS:
        return False
    view = _detailed_view(scene, framing)
    gpu_px = scene.diagram.hall.drawings[0].rects[0, 2:].min() * view.scale
    return gpu_px >= framing.min_gpu_px and is_legible(scene, view)


def is_detailed(scenes: Sequence[Scene], framing: Framing) -> bool:
    """As asked; or else if it has room for its labels."""
    if framing.area or scenes[0].look.view:
        return bool(framing.area) or scenes[0].look.view == "detailed"
    return all(_has_room(scene, framing) for scene in scenes)


def panels_of(scenes: Sequence[Scene], framing: Framing) -> list[Panel]:
    """A selection is of the last scene."""
    framings = [framing._replace(selection=Selection()) for _ in scenes[:-1]] + [framing]
    if is_detailed(scenes, framing):
        return list(map(_detailed_panel, scenes, framings))
    return list(map(_schematic_panel, _schematics(scenes, framing), framings))
