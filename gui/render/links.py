"""Links: an idle one in the colour of its technology or its rail, and a busy one in the colour of its load."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...model.core.arrays import Flags, Floats, Ints
from ...model.core.caching import cached_on_owner
from ...model.network.parts import Element
from ...model.present.diagram.diagram import Diagram, Level, View
from ...model.present.diagram.link_classes import TECHNOLOGIES, LinkClass, Technology
from ...model.present.diagram.scene import IDLE, RAMP_STEPS, Scene, load_steps
from ...model.present.diagram.wires import DROP, HOST, NO_RAIL, Wires
from .geometry import rects_around
from .ink import Ink, by_key
from .theme import LINK_WIDTHS_PX

# A slanting line wider than a pixel costs five times as much, so on screen only so much of them is drawn wide.
_MAX_WIDE_PX = 30_000
_HAIRLINE_PX = 0.9
# Each line has a style, which is a number so that lines can be batched by it. Styles below _RAILS are idle lines by
# technology, those up to _BUSY are idle lines by rail, and the rest are busy lines, with the hottest painted last.
_RAILS, _BUSY = 10, 100
_RAIL_COLOURS = 8


class WireSet(NamedTuple):
    """Copies of some wires: those of the hall, or of one kind of unit."""

    wires: Wires
    owners: Ints | None
    offsets: Floats  # [copy, 4]
    first_pairs: Ints
    shown: Flags  # for each wire

    def segments_px(self, view: View, chosen: Flags) -> tuple[Floats, Ints]:
        """For `chosen` [copy, wire]: the segments in view, and the place of each one's wire in that table."""
        wanted = np.flatnonzero(self.shown[self.wires.wire_of_segment])
        wire = self.wires.wire_of_segment[wanted]
        segments = view.points_px(self.wires.segments[wanted] + self.offsets[:, None])
        x0, y0, x1, y1 = np.moveaxis(segments, 2, 0)
        kept = chosen[:, wire] & (np.maximum(x0, x1) >= 0) & (np.minimum(x0, x1) <= view.width_px)
        kept &= (np.maximum(y0, y1) >= 0) & (np.minimum(y0, y1) <= view.height_px)
        return segments[kept], (np.arange(len(chosen))[:, None] * len(self.shown) + wire)[kept]


def wire_sets(diagram: Diagram, level: Level) -> Iterator[WireSet]:
    hall, wiring = diagram.hall, diagram.cluster.wiring
    shown = hall.wires.shown(level.is_hall_fine, diagram.layers)
    yield WireSet(hall.wires, None, np.zeros((1, 4)), np.zeros(1, dtype=np.intp), shown)
    layers = [layer for layer in diagram.layers if layer != HOST or level.shows_hosts]
    for kind, wires in enumerate(hall.unit_wires):
        owners, shown = level.units[wiring.kind_of_unit[level.units] == kind], wires.shown(level.is_fine, layers)
        if level.is_far:
            shown &= (wires.detail == DROP) & level.is_hall_fine
        if len(owners) and shown.any():
            yield WireSet(
                wires, owners, np.tile(hall.unit_rects[owners, :2], 2), wiring.first_channel[owners] // 2, shown
            )


def wire_health(diagram: Diagram, copies: WireSet) -> Floats:
    """[copy, wire]: the mean health of the links that each wire stands for."""
    health, cluster = np.ones((len(copies.offsets), len(copies.shown))), diagram.cluster
    if copies.owners is not None:
        for copy, owner in enumerate(copies.owners.tolist()):
            if owner in cluster.health.links_of_unit:
                health[copy] = copies.wires.mean_over_subjects(cluster.health.links_of_unit[owner])
    elif cluster.health.of_element:
        health[0] = diagram.hall_wire_health
    return health


def _is_switched_on(diagram: Diagram, copies: WireSet) -> Flags:
    """[copy, wire]: false for the NVLinks of a GPU in MIG."""
    is_on, cluster = np.ones((len(copies.offsets), len(copies.shown)), dtype=bool), diagram.cluster
    for copy, owner in enumerate(copies.owners.tolist() if cluster.splits and copies.owners is not None else ()):
        if owner in cluster.links_off_under_mig:
            is_on[copy] = _share_of_wires(diagram, copies, owner, cluster.links_off_under_mig[owner]) < 1
    return is_on


def _share_of_wires(diagram: Diagram, copies: WireSet, owner: int, links: list[int]) -> Floats:
    """How much of each of a unit's wires these links make up."""
    marks = np.zeros(len(diagram.cluster.wiring.unit(owner).links))
    marks[links] = 1
    return copies.wires.mean_over_subjects(marks)


class Lines:
    """The segments of the working links in a view. None of it depends on a job."""

    def __init__(self, diagram: Diagram, view: View) -> None:
        level = diagram.level(view)
        self._sets = list(wire_sets(diagram, level))
        self.classes: list[LinkClass] = list({each.key: None for s in self._sets for each in s.wires.classes})
        segments, self._places, columns = [], [], []
        for copies in self._sets:
            wires = copies.wires
            lines, places = copies.segments_px(
                view, (wire_health(diagram, copies) > 0) & _is_switched_on(diagram, copies)
            )
            classes = np.array([self.classes.index(each.key) for each in wires.classes], dtype=np.intp)
            segments.append(lines)
            self._places.append(places)
            by_wire = np.column_stack([classes[wires.class_index], wires.rail])
            columns.append(by_wire[places % max(len(by_wire), 1)])
        self.segments = np.concatenate(segments)
        self.class_index, rails = np.concatenate(columns).T
        self.rail = np.where(level.tells_rails, rails, NO_RAIL)
        technologies = np.array([TECHNOLOGIES.index(each.technology) for each in self.classes], dtype=np.intp)
        self.technology = technologies[self.class_index]
        sizes = np.abs(self.segments[:, 2:] - self.segments[:, :2])
        self.is_slanting = sizes.min(axis=1) > 0.01
        self.is_crowded = sizes[self.is_slanting].sum() > _MAX_WIDE_PX
        self._zoom = float(np.clip(1.3 * view.scale, 0.55, 1.6))
        self.swell = 0.0 if level.is_far else 0.9  # by how much a link that is always busy is wider
        self._has_lanes = level.is_fine and view.scale < 2.5

    @cached_property
    def rects(self) -> Floats:
        return rects_around(self.segments)

    @cached_property
    def drawn_classes(self) -> list[LinkClass]:
        return [self.classes[index] for index in np.unique(self.class_index).tolist()]

    def width_px(self, technology: Technology) -> float:
        """NVLinks that are drawn one by one lie too close to be wide."""
        return 1.0 if technology == "nvlink" and self._has_lanes else max(LINK_WIDTHS_PX[technology] * self._zoom, 1)

    def worst(self, by_pair: Floats) -> Floats:
        """For each segment, the largest value on the channels that it stands for."""
        pairs = zip(self._sets, self._places, strict=True)
        return np.concatenate([each.wires.worst(by_pair, each.first_pairs).ravel()[places] for each, places in pairs])


@cached_on_owner(max_size=2)
def lines_in(diagram: Diagram, view: View) -> Lines:
    return Lines(diagram, view)


class Links:
    def __init__(self, scene: Scene, view: View) -> None:
        self.lines = lines = lines_in(scene.diagram, view)
        self.loads = lines.worst(scene.pair_load)
        self._shows_loads = bool(scene.busiest)
        steps = load_steps(self.loads)
        idle = np.where(
            scene.shows_rails & (lines.rail != NO_RAIL), _RAILS + lines.rail % _RAIL_COLOURS, lines.technology
        )
        self._styles = np.where(steps == IDLE, idle, _BUSY + steps * len(TECHNOLOGIES) + lines.technology)

    def idle_width_px(self, technology: Technology) -> float:
        """Beside links that are busy, the idle ones recede."""
        return max(self.lines.width_px(technology) * (0.55 if self._shows_loads else 1), 1)

    def role_of(self, link_class: LinkClass) -> str:
        """Its technology's colour if any of its links is idle, and otherwise that of the least busy."""
        step = load_steps(self.loads[self.lines.class_index == self.lines.classes.index(link_class)].min())
        return link_class.technology if step == IDLE else f"r{step}"

    def _pen(self, style: int) -> tuple[str, float]:
        if style >= _BUSY:
            step, technology = divmod(style - _BUSY, len(TECHNOLOGIES))
            swell = 1 + self.lines.swell * step / RAMP_STEPS
            return f"r{step}", self.lines.width_px(TECHNOLOGIES[technology]) * swell
        if style >= _RAILS:
            return f"rail{style - _RAILS}", self.idle_width_px("network")
        return TECHNOLOGIES[style], self.idle_width_px(TECHNOLOGIES[style])

    def changes_from(self, before: "Links") -> Floats:
        return self.lines.rects[(self._styles != before._styles) | (self._shows_loads != before._shows_loads)]

    def paint(self, ink: Ink) -> None:
        wanted = ink.touches(self.lines.rects)
        is_thin = self.lines.is_slanting & (self.lines.is_crowded and not ink.is_export)
        for key, batch in by_key((2 * self._styles + is_thin)[wanted], self.lines.segments[wanted]):
            style, is_hairline = divmod(key, 2)
            role, width_px = self._pen(style)
            ink.lines(batch, role, _HAIRLINE_PX if is_hairline else width_px)


def is_link(element: Element) -> bool:
    return element.kind not in ("part", "leaf", "spine", "core")


def element_segments(diagram: Diagram, view: View, elements: tuple[Element, ...]) -> tuple[Floats, Floats]:
    """The drawn segments of some links, and a point on each of their wires."""
    segments, anchors = [], []
    for copies in wire_sets(diagram, diagram.level(view)):
        chosen = np.zeros((len(copies.offsets), len(copies.shown)), dtype=bool)
        if copies.owners is None:
            chosen[0] = diagram.hall.wires_of(elements)
        for copy, owner in enumerate(() if copies.owners is None else copies.owners.tolist()):
            if links := [element.index for element in elements if element.kind == "link" and element.owner == owner]:
                chosen[copy] = _share_of_wires(diagram, copies, owner, links) > 0
        segments.append(copies.segments_px(view, chosen)[0])
        anchors.append(view.points_px((copies.wires.anchors + copies.offsets[:, None, :2])[chosen & copies.shown]))
    return np.concatenate(segments), np.concatenate(anchors[::-1])


def channel_segments(scene: Scene, view: View, channels: Ints) -> Floats:
    marks, lines = np.zeros(len(scene.pair_load)), lines_in(scene.diagram, view)
    marks[channels // 2] = 1
    return lines.segments[lines.worst(marks) > 0]
