"""The marks of what has failed or is slow."""

import numpy as np

from ...model.core.arrays import Floats
from ...model.present.diagram.diagram import View
from ...model.present.diagram.scene import Scene
from ...model.present.diagram.wires import overlapping
from .ink import Ink, centres_of, grown
from .links import element_segments, wire_health, wire_sets

_PARTS = ("part", "leaf", "spine", "core")
_MAX_MARKED_LINKS = 40
_MAX_MARKED_PARTS = 300
_MIN_WORDED_PX = 9  # a lower part has no label for a cross to strike


def paint_dead_links(ink: Ink, scene: Scene, view: View) -> None:
    """Dashed, whether they have failed themselves or a part at their end has."""
    for copies in wire_sets(scene.diagram, scene.diagram.level(view)) if scene.faults else ():
        ink.lines(copies.segments_px(view, wire_health(scene.diagram, copies) == 0)[0], "danger", 1, dashed=True)


def paint_faults(ink: Ink, scene: Scene, view: View) -> None:
    if scene.faults:
        _paint_link_faults(ink, scene, view)
        _paint_part_faults(ink, scene, view)


def paint_failure_badges(ink: Ink, centres: Floats) -> None:
    ink.discs(centres, 5.5, "danger", "canvas")
    ink.crosses(centres, 2.2, "on danger", 1.5)


def _paint_link_faults(ink: Ink, scene: Scene, view: View) -> None:
    level = scene.diagram.level(view)
    faults = {each: health for each, health in scene.faults.items() if each.kind not in _PARTS}
    if len(faults) > _MAX_MARKED_LINKS:  # one pass over the wires for each would take seconds
        for colour, is_alive in (("warning", True), ("danger", False)):
            alike = tuple(element for element, health in faults.items() if (health > 0) == is_alive)
            ink.lines(element_segments(scene, view, level, alike)[0], colour, 1, dashed=True)
        return
    for element, health in faults.items():
        segments, anchor = element_segments(scene, view, level, (element,))
        ink.lines(segments, "warning" if health else "danger", 2, dashed=True)
        spot = anchor[:1] if len(anchor) else view.points_px(np.array([scene.diagram.element_rect(element)[:2]]))
        if health:
            ink.discs(spot, 4, "warning", "canvas")
        else:
            paint_failure_badges(ink, spot)


def _faulty_parts(scene: Scene, view: View) -> tuple[Floats, Floats]:
    """The rects, in pixels, and the health of those in view."""
    diagram, wiring = scene.diagram, scene.diagram.cluster.wiring
    gpu_rects, rects, healths = diagram.rects_at(diagram.level(view)), [], []
    for element, health in scene.faults.items():
        if element.kind in _PARTS:
            is_gpu = element.kind == "part" and element.index < wiring.unit(element.owner).gpus
            rects.append(
                gpu_rects[wiring.first_gpu[element.owner] + element.index] if is_gpu else diagram.element_rect(element)
            )
            healths.append(health)
    rects_px = view.rects_px(np.array(rects).reshape(-1, 4))
    shown = overlapping(rects_px, (0, 0, view.width_px, view.height_px))
    shown = shown[rects_px[shown, 3] > view.scale]  # a part of a layer that is off has no height
    return rects_px[shown], np.array(healths)[shown]


def _paint_part_faults(ink: Ink, scene: Scene, view: View) -> None:
    rects, healths = _faulty_parts(scene, view)
    if len(rects) > _MAX_MARKED_PARTS:  # so many marks would hide one another, and take seconds
        slowed, failed = rects[healths > 0], rects[healths == 0]
        ink.boxes(slowed, ink.theme.faded("warning", 0.6), "warning")
        ink.boxes(failed, ink.theme.faded("gpu", 0.8), "danger")
        ink.crosses(centres_of(failed), failed[:, 2:] / 2, width_px=1)
        return
    for rect, health in zip(rects[:, None], healths.tolist(), strict=True):
        (x, y, width, height), colour = rect[0].tolist(), "warning" if health else "danger"
        if max(width, height) < 14:
            ink.discs(centres_of(rect), 8, None, colour, 1.6)
        ink.boxes(grown(rect, 1), None, colour, min(5 * view.scale, 9), 1.8, dashed=True)
        if not health:
            is_worded = height >= _MIN_WORDED_PX and not scene.diagram.level(view).is_far
            paint_failure_badges(ink, np.array([[x + width, y - 3]]) if is_worded else centres_of(rect))
        elif width > 34:
            badge = x + width / 2 - 17, y + height - 3, 34, 12
            ink.boxes(badge, "warning", None, 4)
            ink.label([f"×{health:.2g}"], badge, 9, "on warning", bold=True)
