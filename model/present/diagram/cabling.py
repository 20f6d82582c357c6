"""The wires of a hall: from units to leaves, and between the tiers of switches."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Floats, Ints
from ...network.parts import Element
from ...network.wiring import ClusterWiring
from .drawing import Drawing
from .link_classes import fabric_link_classes, unit_link_classes
from .wires import ALWAYS, COARSE, DROP, FINE, NO_RAIL, Point, WireList, bottom, middle, top

_MAX_STUBS = 36


def _joints_x(rows: list[list[int]], row: list[int], trunk_x: float, feeds: list[list[Point]]) -> list[float]:
    """Where a row's lane meets the trunk down the side and, in the first row, the lines from the leaves."""
    joints = [trunk_x] if len(rows) > 1 else []
    if row is rows[0]:
        joints += [x for _, (x, _) in feeds]
    return joints


def _trunk_lines(x: float, lanes_y: list[float]) -> list[list[Point]]:
    return [[(x, lanes_y[0]), (x, lanes_y[-1])]] if len(lanes_y) > 1 else []


class Cabling:
    """It shares its arrays of rects with the hall, which fills them in before it asks for each part's wires.

    A wire's subject is an Element, ("elements", some Elements), or ("cables", units, rail).
    """

    def __init__(
        self,
        wiring: ClusterWiring,
        drawings: list[Drawing],
        unit_rects: Floats,
        switch_rects: dict[str, Floats],
        lane: float,
    ) -> None:
        self.wire_list = WireList()
        self._wiring, self._fabric = wiring, wiring.fabric
        self._drawings, self._unit_rects, self._switch_rects = drawings, unit_rects, switch_rects
        self._lane = lane
        self._uplink_class = {each.tier: each for each in fabric_link_classes(wiring)}
        cables = [[each for each in unit_link_classes(unit) if each.tier == "cable"] for unit in wiring.kinds]
        self._cable_class = [next(iter(each), None) for each in cables]
        self._cable_pairs = [  # by kind of unit, and then by rail, the last being all of them
            [unit.link_channel[unit.cables_on_rail(rail)] // 2 for rail in range(wiring.fabric.rails)]
            + [unit.link_channel[len(unit.links) - unit.counts["nic"] :] // 2]
            for unit in wiring.kinds
        ]

    def _exits(self, owner: int, rail: int) -> list[Point]:
        x, y = self._unit_rects[owner, :2]
        exits = self._drawings[self._wiring.kind_of_unit[owner]].exits
        return [(x + exit_x, y) for on_rail, exit_x in exits if on_rail == rail]

    def _add_cables(
        self, lines: list[list[Point]], owners: list[int], rail: int, detail: int = ALWAYS, leaf: int | None = None
    ) -> None:
        kinds, first_pairs = self._wiring.kind_of_unit[owners], self._wiring.first_channel[owners] // 2
        pairs = np.concatenate(
            [first + self._cable_pairs[k][rail] for k, first in zip(kinds, first_pairs, strict=True)]
        )
        link_class = next(filter(None, (self._cable_class[kind] for kind in kinds)), None)
        if len(pairs) and lines and link_class:
            subject = ("cables", tuple(owners), rail) if leaf is None else Element("leaf", leaf)
            self.wire_list.add(lines, pairs, subject, link_class, detail, rail)

    def draw_fan(self, units: range, rail: int, leaves: Floats) -> None:
        for i, owner in enumerate(units):
            along = 0.15 + 0.7 * (i + 0.5) / len(units)
            lines = [[start, bottom(leaf, along)] for start in self._exits(owner, rail) for leaf in leaves]
            self._add_cables(lines, [owner], rail)

    def _lane_rise(self, rail: float) -> float:
        return self._lane * (self._fabric.rails - rail + 0.5)

    def draw_lanes(self, rows: list[list[int]], rail: int, first_leaf: int, gutter_x: float) -> None:
        """A rail is one line over each row of boxes, joined down the side, as on a metro map."""
        trunk_x = gutter_x + self._lane * (rail + 0.5)
        lanes_y = [self._unit_rects[row[0], 1] - self._lane_rise(rail) for row in rows]
        leaves = self._switch_rects["leaf"][first_leaf : first_leaf + self._fabric.planes]
        feeds = [[bottom(leaf), (middle(leaf)[0], lanes_y[0])] for leaf in leaves]
        for row, y in zip(rows, lanes_y, strict=True):
            stops = [x for owner in row for x, _ in self._exits(owner, rail)] + _joints_x(rows, row, trunk_x, feeds)
            if stops:
                self._add_cables([[(min(stops), y), (max(stops), y)]], row, rail, FINE)
        everyone = [owner for row in rows for owner in row]
        self._add_cables([*feeds, *_trunk_lines(trunk_x, lanes_y)], everyone, rail, FINE, first_leaf)

    def draw_trunks(self, rows: list[list[int]], leaves: Floats, gutter_x: float) -> None:
        """From too far to tell the rails apart, one line stands for them all."""
        rise, everyone = self._lane_rise((self._fabric.rails - 1) / 2), [owner for row in rows for owner in row]
        trunk_x = gutter_x + self._lane * self._fabric.rails / 2
        lanes_y = [self._unit_rects[row[0], 1] - rise for row in rows]
        feeds = [[bottom(leaf), (middle(leaf)[0], lanes_y[0])] for leaf in leaves]
        for row, y in zip(rows, lanes_y, strict=True):
            starts = [top(self._unit_rects[owner]) for owner in row]
            for owner, start in zip(row, starts, strict=True):
                self._add_cables([[start, (start[0], y)]], [owner], NO_RAIL, COARSE)
            stops = [x for x, _ in starts] + _joints_x(rows, row, trunk_x, feeds)
            self._add_cables([[(min(stops), y), (max(stops), y)]], row, NO_RAIL, COARSE)
        self._add_cables([*feeds, *_trunk_lines(trunk_x, lanes_y)], everyone, NO_RAIL, COARSE)

    def drop_from_lanes(self) -> None:
        for drawing in self._drawings:
            for rail, x in drawing.exits:
                drawing.bundle([[(x, 0.0), (x, -self._lane_rise(rail))]], drawing.unit.cables_on_rail(rail), DROP)

    def draw_direct_cable(self) -> None:
        for rail in range(self._fabric.rails):
            ends, rise = [*self._exits(0, rail), *self._exits(1, rail)], 30 + self._lane * rail
            self._add_cables([[ends[0], (ends[0][0], -rise), (ends[-1][0], -rise), ends[-1]]], [0, 1], rail)

    def _rail_of(self, leaf: int) -> int:
        return leaf // self._fabric.planes % self._fabric.rails

    def draw_uplinks(self, leaves: range, detail: int) -> None:
        """Each has its own port on the spine, in the order of the leaves."""
        for leaf in leaves:
            for spine in self._fabric.spines_of(leaf):
                start, upper = top(self._switch_rects["leaf"][leaf]), self._switch_rects["spine"][spine]
                line = [start, bottom(upper, 0.1 + 0.8 * (leaf - leaves.start + 0.5) / len(leaves))]
                pairs = [self._wiring.leaf_channel(leaf) // 2]
                self.wire_list.add(
                    [line],
                    pairs,
                    Element("uplink", spine, leaf),
                    self._uplink_class["leaf"],
                    detail,
                    self._rail_of(leaf),
                )

    def draw_bus(
        self, kind: str, blocks: list[range], uppers: range, drop: float, trunks_x: list[float], detail: int = ALWAYS
    ) -> None:
        """Too many links to draw: each switch has one stub, to a bar that shows the worst load on any of them.

        The bar is `drop` below the upper switches. With `trunks_x`, each block has a bar of its own, and a trunk to it.
        """
        wiring, upper_kind = self._wiring, "spine" if kind == "leaf" else "core"
        lower_rects, upper_rects = self._switch_rects[kind], self._switch_rects[upper_kind]
        channel_of, tall = wiring.leaf_channel if kind == "leaf" else wiring.core_channel, lower_rects[0, 3]

        rail = self._rail_of(blocks[0][0]) if kind == "leaf" and len(uppers) < self._fabric.spines else NO_RAIL

        def add(line: list[Point], pairs: Ints, subject: object, detail: int = detail) -> None:
            self.wire_list.add([line], pairs, subject, self._uplink_class[kind], detail, rail)

        def add_stubs(starts: list[Point], y: float, pairs: list[Ints], elements: Sequence[Element]) -> None:
            """From afar, one stub stands for a run of switches."""
            is_crowded = len(starts) > _MAX_STUBS and detail == ALWAYS
            for start, own, element in zip(starts, pairs, elements, strict=True):
                add([start, (start[0], y)], own, element, FINE if is_crowded else detail)
            if is_crowded:
                for run in np.array_split(np.arange(len(starts)), _MAX_STUBS // 2):
                    start, subject = starts[run[len(run) // 2]], ("elements", tuple(elements[i] for i in run))
                    add([start, (start[0], y)], np.unique(np.concatenate([pairs[i] for i in run])), subject, COARSE)

        top_y = bottom(upper_rects[uppers[0]])[1] + drop
        stops, everything = [middle(upper_rects[uppers[0]])[0], middle(upper_rects[uppers[-1]])[0]], []
        for i, block in enumerate(blocks):
            y = lower_rects[block[0], 1] - 0.7 * tall if trunks_x else top_y
            uplinks = tuple(Element("leaf uplinks" if kind == "leaf" else "spine uplinks", index) for index in block)
            starts = [top(lower_rects[index]) for index in block]
            add_stubs(starts, y, list(np.reshape(channel_of(np.array(block)), (-1, 1)) // 2), uplinks)
            pairs = np.unique(channel_of(np.array(block))) // 2
            everything.append(pairs)
            ends = middle(lower_rects[block[0]])[0], middle(lower_rects[block[-1]])[0]
            if trunks_x:
                add([(ends[1], y), (trunks_x[i], y), (trunks_x[i], top_y)], pairs, ("elements", uplinks))
                ends = (trunks_x[i],)
            stops += ends
        pairs = np.unique(np.concatenate(everything))
        switches = tuple(Element(upper_kind, index) for index in uppers)
        add([(min(stops), top_y), (max(stops), top_y)], pairs, ("elements", switches))
        under = (np.unique(wiring.leaf_channel(self._fabric.leaves_under(index))) // 2 for index in uppers)
        own = list(under) if kind == "leaf" else [pairs] * len(uppers)
        add_stubs([bottom(upper_rects[index]) for index in uppers], top_y, own, switches)
