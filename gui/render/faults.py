"""The marks of what has failed or is slow. None of it depends on a job."""

import numpy as np

from ...model.core.arrays import Floats
from ...model.core.caching import cached_on_owner
from ...model.present.diagram.diagram import Diagram, View
from ...model.present.diagram.wires import overlapping
from .geometry import centres_of, grown, rects_at
from .ink import CENTRE, Ink
from .links import element_segments, is_link, wire_health, wire_sets

_MAX_MARKED_LINKS = 40
_MAX_MARKED_PARTS = 300
_MIN_WORDED_PX = 9  # a lower part has no label for a badge to cover
_BADGE_PX = 5.5
_SPEED_TAG_PX = 30, 11


def paint_failure_badges(ink: Ink, centres: Floats) -> None:
    ink.discs(centres, _BADGE_PX, "danger", "canvas")
    ink.crosses(centres, 2.2, "on danger", 1.5)


class Faults:
    def __init__(self, diagram: Diagram, view: View) -> None:
        self._diagram, self._view = diagram, view
        self._level = diagram.level(view)
        self._lines: list[tuple[Floats, str, float]] = []
        self._failures: list[Floats] = []  # where a badge stands
        self._slow_links: list[Floats] = []
        self._speed_tags: list[tuple[tuple[float, ...], str]] = []
        self._rects, self._healths = np.empty((0, 4)), np.empty(0)
        if diagram.cluster.health.of_element:
            self._mark_links()
            self._mark_parts()

    @property
    def badge_rects(self) -> Floats:
        """For labels to keep off."""
        centres = np.reshape([*self._failures, *self._slow_links], (-1, 2))
        tags = np.reshape([rect for rect, _ in self._speed_tags], (-1, 4))
        return np.vstack([grown(rects_at(centres), _BADGE_PX), tags])

    def _mark_links(self) -> None:
        """A dead link is dashed, and has a badge where it has failed itself rather than a part at its end."""
        diagram, view = self._diagram, self._view
        for copies in wire_sets(diagram, self._level):
            self._lines.append((copies.segments_px(view, wire_health(diagram, copies) == 0)[0], "danger", 1))
        faults = {each: health for each, health in diagram.cluster.health.of_element.items() if is_link(each)}
        if len(faults) > _MAX_MARKED_LINKS:  # one pass over the wires for each would take seconds
            for colour, is_alive in (("warning", True), ("danger", False)):
                alike = tuple(element for element, health in faults.items() if (health > 0) == is_alive)
                self._lines.append((element_segments(diagram, view, alike)[0], colour, 1))
            return
        for element, health in faults.items():
            segments, anchors = element_segments(diagram, view, (element,))
            self._lines.append((segments, "warning" if health else "danger", 2))
            spot = anchors[0] if len(anchors) else view.rects_px(diagram.element_rect(element))[:2]
            (self._slow_links if health else self._failures).append(spot)

    def _mark_parts(self) -> None:
        diagram, view, wiring = self._diagram, self._view, self._diagram.cluster.wiring
        gpu_rects, rects, healths = diagram.rects_at(self._level), [], []
        for element, health in diagram.cluster.health.of_element.items():
            if element.kind == "part" and element.index < wiring.unit(element.owner).gpus:
                rects.append(gpu_rects[wiring.first_gpu[element.owner] + element.index])
            elif not is_link(element):
                rects.append(diagram.element_rect(element))
            else:
                continue
            healths.append(health)
        rects_px = view.rects_px(np.array(rects).reshape(-1, 4))
        shown = overlapping(rects_px, (0, 0, view.width_px, view.height_px))
        shown = shown[rects_px[shown, 3] > view.scale]  # a part of a layer that is off has no height
        self._rects, self._healths = rects_px[shown], np.array(healths)[shown]
        if len(shown) > _MAX_MARKED_PARTS:
            return
        for (x, y, width, height), health in zip(self._rects.tolist(), self._healths.tolist(), strict=True):
            is_worded = height >= _MIN_WORDED_PX and not self._level.is_far
            if not health:
                self._failures.append(np.array((x + width, y - 3) if is_worded else (x + width / 2, y + height / 2)))
            elif is_worded and width >= _SPEED_TAG_PX[0] - 4:
                rect = x + (width - _SPEED_TAG_PX[0]) / 2, y + height - 1, *_SPEED_TAG_PX
                self._speed_tags.append((rect, f"×{health:.2g}"))

    def paint_links(self, ink: Ink) -> None:
        for segments, colour, width_px in self._lines:
            ink.lines(segments, colour, width_px, dashed=True)

    def paint(self, ink: Ink) -> None:
        slowed, failed = self._rects[self._healths > 0], self._rects[self._healths == 0]
        if len(self._rects) > _MAX_MARKED_PARTS:  # so many badges would hide one another, and take seconds
            ink.boxes(slowed, ink.theme.faded("warning", 0.6), "warning")
            ink.boxes(failed, ink.theme.faded("gpu", 0.8), "danger")
            ink.crosses(centres_of(failed), failed[:, 2:] / 2, width_px=1)
        elif len(self._rects):
            for rects, colour in ((slowed, "warning"), (failed, "danger")):
                ink.discs(centres_of(rects[rects[:, 2:].max(axis=1) < 14]), 8, None, colour, 1.6)
                ink.boxes(grown(rects, 1), None, colour, min(5 * self._view.scale, 9), 1.8, dashed=True)
        for rect, text in self._speed_tags:
            ink.boxes(rect, "warning", None, 4)
            ink.text(text, rect[0] + rect[2] / 2, rect[1] + rect[3] / 2, 8, "on warning", CENTRE, bold=True)
        if self._slow_links:
            ink.discs(self._slow_links, 4, "warning", "canvas")
        if self._failures:
            paint_failure_badges(ink, np.array(self._failures))


@cached_on_owner(max_size=2)
def faults_in(diagram: Diagram, view: View) -> Faults:
    return Faults(diagram, view)
