"""Units in their racks and scalable units, under the leaf, spine and core rows."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Flags, Floats
from ...core.caching import cached_on_owner
from ...network.parts import Element
from ...network.unit import Unit
from ...network.wiring import ClusterWiring
from .boxes import draw_box
from .drawing import Drawing
from .racks import draw_rack_elevation, draw_rack_wiring
from .wires import ALWAYS, COARSE, FINE, NETWORK, Point, Rect, WireList, bottom, bounds, middle, top

_CANVAS_ASPECT = 2.2
_MAX_FANNED_UNITS = 3
_MAX_DIRECT_UPLINKS = 300
_LANE = 11.0


class Region(NamedTuple):
    """A scalable unit, or a rack of boxes."""

    kind: str
    title: str
    rect: Rect
    units: range


def has_elevation(wiring: ClusterWiring) -> bool:
    return any(unit.hosts > 1 for unit in wiring.kinds)


def prefers_elevation(wiring: ClusterWiring) -> bool:
    return wiring.units > 2


def _draw(unit: Unit, elevation: bool) -> Drawing:
    return draw_box(unit) if unit.hosts == 1 else (draw_rack_elevation if elevation else draw_rack_wiring)(unit)


def _best_columns(count: int, width: float, height: float, header: float = 0.0) -> int:
    """The grid that is drawn largest on a usual canvas."""

    def extent(columns: int) -> float:
        rows = math.ceil(count / columns)
        return max(columns * width / _CANVAS_ASPECT, rows * height + header) * (
            1 + 0.1 * (columns * rows - count) / count
        )

    return min(range(1, count + 1), key=extent)


class Hall:
    def __init__(self, wiring: ClusterWiring, elevation: bool) -> None:
        self.wiring = wiring
        self._fabric = fabric = wiring.fabric
        self.drawings = [_draw(unit, elevation) for unit in wiring.kinds]
        self._wire_list = WireList()
        self.regions: list[Region] = []
        sizes = np.array([(drawing.width, drawing.height) for drawing in self.drawings])
        self.unit_rects = np.column_stack([np.zeros((wiring.units, 2)), sizes[wiring.kind_of_unit]])
        self.switch_rects = {
            kind: np.zeros((count, 4))
            for kind, count in (("leaf", fabric.leaves), ("spine", fabric.spines), ("core", fabric.cores))
        }
        self._unit_size = sizes.max(axis=0)
        # Switches grow with the hall, so that they can be seen and clicked when all of it is in view.
        extent = math.sqrt(wiring.units * self._unit_size.prod())
        self.switch_height = max(44.0, min(extent / 50, 100), extent / 135)
        self.title_height = max(50.0, extent / 42)
        self._lay_out()
        self.unit_wires = [drawing.wire_list.finished() for drawing in self.drawings]
        self.wires = self._wire_list.finished()
        corners = np.column_stack([self.wires.segments.reshape(-1, 2), np.zeros((2 * len(self.wires.segments), 2))])
        self.bounds = bounds(
            np.vstack([self.unit_rects, *self.switch_rects.values(), corners, *([r.rect] for r in self.regions)])
        )

    def _lay_out(self) -> None:
        wiring, fabric, design, tall = self.wiring, self._fabric, self._fabric.design, self.switch_height
        per_group = min(design.units_per_leaf, wiring.units)
        per_block = max(design.units_per_scalable_unit, design.units_per_leaf)
        groups_per_block = min(per_block // design.units_per_leaf, fabric.leaf_groups)
        blocks = math.ceil(fabric.leaf_groups / groups_per_block)
        self._is_racked = design.units_per_rack > 1 and per_group > 16
        self._gap = 0.055 * self._unit_size.max()
        lanes = (fabric.rails + 2) * _LANE
        if self._is_racked:
            self._rows = 4
        elif self._unit_size[1] > 2 * self._unit_size[0] or fabric.is_cable:
            self._rows = 1
        else:
            self._rows = math.ceil(
                per_group / _best_columns(per_group, self._unit_size[0], self._unit_size[1] + lanes, 5 * tall)
            )
        self._columns = math.ceil(per_group / self._rows)
        self._fans = self._rows == 1 and (per_group <= _MAX_FANNED_UNITS or wiring.kinds[0].hosts > 1)
        self._gutter = lanes * (self._rows > 1)
        self._above_row = 0.0 if not fabric.leaves else 1.6 * tall + 20 if self._fans else lanes
        self._pitch = self._unit_size + (self._gap, self._above_row + self._gap / 2)
        group_width = self._gutter + self._columns * self._pitch[0]
        own_spines = design.spines_by_rail and fabric.spines > 0
        header = 3.2 * tall * own_spines + 1.3 * tall * (fabric.leaves > 0)
        block_size = np.array(
            [groups_per_block * group_width - self._gap, header + self._rows * self._pitch[1] - self._gap / 2]
        )
        pitch = block_size + (3 * tall, self.title_height + 2.2 * tall)
        columns = _best_columns(blocks, *pitch, header=5 * tall)
        above = self.title_height + 0.8 * tall
        corners = np.column_stack([np.arange(blocks) % columns, np.arange(blocks) // columns]) * pitch
        for group in range(fabric.leaf_groups):
            block, place = divmod(group, groups_per_block)
            self._place_group(
                group, corners[block, 0] + place * group_width, corners[block, 1] + 3.2 * tall * own_spines
            )
        if wiring.machine.superpod or blocks > 1:
            for block, corner in enumerate(corners):
                rect = (
                    corner[0] - 0.5 * tall,
                    corner[1] - above,
                    block_size[0] + tall,
                    block_size[1] + above + 0.5 * tall,
                )
                noun = "Scalable unit" if design.units_per_scalable_unit else "Leaf group"
                self.regions.append(
                    Region(
                        "block",
                        f"{noun} {block}",
                        rect,
                        range(
                            *np.searchsorted(
                                fabric.group_of_unit, (block * groups_per_block, (block + 1) * groups_per_block)
                            )
                        ),
                    )
                )
        if fabric.is_cable:
            self._draw_cable()
        if not self._fans and fabric.leaves:
            self._extend_cables_to_lanes()
        width = (min(columns, blocks) - 1) * pitch[0] + block_size[0]
        self._place_upper_tiers(corners, block_size[0], width, own_spines)

    def _row(self, rects: Floats, x: float, width: float, y: float) -> None:
        """Spreads switches over a width, in place."""
        tall = self.switch_height
        pitch = min(width / len(rects), 7 * tall)
        size = min(0.84 * pitch, 3.2 * tall)
        rects[:, 0] = x + width / 2 + (np.arange(len(rects)) - (len(rects) - 1) / 2) * pitch - size / 2
        rects[:, 1:] = y, size, tall

    def _place_group(self, group: int, x: float, y: float) -> None:
        wiring, fabric = self.wiring, self._fabric
        units = wiring.units_under(group)
        index = np.arange(len(units))
        column, row = np.divmod(index, self._rows) if self._is_racked else np.divmod(index, self._columns)[::-1]
        first_y = y + 1.3 * self.switch_height * (fabric.leaves > 0) + self._above_row
        self.unit_rects[units, :2] = np.column_stack([column, row]) * self._pitch + (x + self._gutter, first_y)
        if self._is_racked:
            size = fabric.design.units_per_rack
            for first in range(0, len(units), size):
                number = group * math.ceil(fabric.design.units_per_leaf / size) + first // size
                boxes = units[first : first + size]
                self.regions.append(
                    Region("rack", f"Rack {number}", bounds(self.unit_rects[boxes], self._gap / 4), boxes)
                )
        if not fabric.leaves:
            return
        count = fabric.rails * fabric.planes
        leaves = self.switch_rects["leaf"][group * count : (group + 1) * count]
        self._row(leaves, x + self._gutter, self._columns * self._pitch[0] - self._gap, y)
        for rail in range(fabric.rails):
            own = leaves[rail * fabric.planes : (rail + 1) * fabric.planes]
            if self._fans:
                self._draw_fan(units, rail, own)
            else:
                self._draw_lanes(
                    [np.array(units)[row == r] for r in range(int(row.max()) + 1)],
                    rail,
                    own,
                    x,
                    group * count + rail * fabric.planes,
                )

    def _exits(self, owner: int, rail: int) -> list[Point]:
        x, y = self.unit_rects[owner, :2]
        return [
            (x + exit_x, y)
            for on_rail, exit_x in self.drawings[self.wiring.kind_of_unit[owner]].exits
            if on_rail == rail
        ]

    def _add_cables(self, lines: list[list[Point]], owners: list[int], rail: int) -> None:
        pairs = self.wiring.cable_channels(owners, rail) // 2
        if len(pairs) and lines:
            self._wire_list.add(lines, pairs, ("cables", tuple(owners), rail), NETWORK)

    def _draw_fan(self, units: range, rail: int, leaves: Floats) -> None:
        for i, owner in enumerate(units):
            along = 0.15 + 0.7 * (i + 0.5) / len(units)
            self._add_cables(
                [[start, bottom(leaf, along)] for start in self._exits(owner, rail) for leaf in leaves], [owner], rail
            )

    def _lane_rise(self, rail: int) -> float:
        return _LANE * (self._fabric.rails - rail + 0.5)

    def _draw_lanes(self, rows: list[np.ndarray], rail: int, leaves: Floats, gutter_x: float, first_leaf: int) -> None:
        """A rail is one line over each row of boxes, joined down the side, as on a metro map."""
        trunk_x = gutter_x + _LANE * (rail + 0.5)
        lanes_y = [self.unit_rects[row[0], 1] - self._lane_rise(rail) for row in rows]
        feeds = [[bottom(leaf), (middle(leaf)[0], lanes_y[0])] for leaf in leaves]
        for row, y in zip(rows, lanes_y, strict=True):
            stops = [x for owner in (row[0], row[-1]) for x, _ in self._exits(owner, rail)]
            stops += [trunk_x] * (len(rows) > 1) + [feed[1][0] for feed in feeds] * (row is rows[0])
            self._add_cables([[(min(stops), y), (max(stops), y)]] if stops else [], row.tolist(), rail)
        trunk = [[(trunk_x, lanes_y[0]), (trunk_x, lanes_y[-1])]] * (len(rows) > 1)
        self._wire_list.add(
            [*feeds, *trunk], self.wiring.leaf_cables(first_leaf) // 2, Element("leaf", first_leaf), NETWORK
        )

    def _extend_cables_to_lanes(self) -> None:
        for drawing in self.drawings:
            for rail, x in drawing.exits:
                drawing.bundle([[(x, 0.0), (x, -self._lane_rise(rail))]], drawing.unit.cables_on_rail(rail))

    def _draw_cable(self) -> None:
        for rail in range(self._fabric.rails):
            ends, rise = [*self._exits(0, rail), *self._exits(1, rail)], 30 + _LANE * rail
            self._add_cables([[ends[0], (ends[0][0], -rise), (ends[-1][0], -rise), ends[-1]]], [0, 1], rail)

    def _place_upper_tiers(self, corners: Floats, block_width: float, width: float, own_spines: bool) -> None:
        fabric, tall = self._fabric, self.switch_height
        leaves, spines, cores = self.switch_rects.values()
        if not fabric.spines:
            return
        per_block = (
            len(leaves)
            // fabric.leaf_groups
            * max(fabric.design.units_per_scalable_unit // fabric.design.units_per_leaf, 1)
        )
        leaf_blocks = [range(first, min(first + per_block, len(leaves))) for first in range(0, len(leaves), per_block)]
        y = -3.2 * tall - self.title_height if self.regions else -2.6 * tall
        if own_spines:
            per_pod = fabric.spines // fabric.pods
            spine_blocks = [range(pod * per_pod, (pod + 1) * per_pod) for pod in range(fabric.pods)]
            for corner, own_leaves, own in zip(corners, leaf_blocks, spine_blocks, strict=True):
                self._row(spines[own.start : own.stop], corner[0], block_width, corner[1])
                self._draw_uplinks(own_leaves, FINE if fabric.pods > 1 else ALWAYS)
                if fabric.pods > 1:
                    self._draw_bus("leaf", [own_leaves], own, [], COARSE)
        else:
            self._row(spines, 0, width, y)
            spine_blocks = [range(fabric.spines)]
            y -= 2.6 * tall
            if corners[-1, 1] == 0 and fabric.leaves * fabric.spines_per_set <= _MAX_DIRECT_UPLINKS:
                self._draw_uplinks(range(fabric.leaves), ALWAYS)
            else:
                self._draw_bus("leaf", leaf_blocks, range(fabric.spines), (corners[:, 0] - 1.1 * tall).tolist())
        if fabric.cores:
            self._row(cores, 0, width, y)
            self._draw_bus(
                "spine", spine_blocks, range(fabric.cores), (corners[:, 0] - 1.1 * tall).tolist() if own_spines else []
            )

    def _draw_uplinks(self, leaves: range, detail: int) -> None:
        for leaf in leaves:
            for spine in self._fabric.spines_of(leaf):
                line = [top(self.switch_rects["leaf"][leaf]), bottom(self.switch_rects["spine"][spine])]
                self._wire_list.add(
                    [line], [self.wiring.leaf_channel(leaf) // 2], Element("uplink", spine, leaf), NETWORK, detail
                )

    def _draw_bus(
        self, kind: str, blocks: list[range], uppers: range, trunks_x: list[float], detail: int = ALWAYS
    ) -> None:
        """Too many links to draw: each switch has one stub, to a bar that shows the worst load on any of them."""
        wiring, tall, add = self.wiring, self.switch_height, self._wire_list.add
        upper_kind = "spine" if kind == "leaf" else "core"
        lower_rects, upper_rects = self.switch_rects[kind], self.switch_rects[upper_kind]
        channel_of = wiring.leaf_channel if kind == "leaf" else wiring.core_channel
        top_y = bottom(upper_rects[uppers[0]])[1] + 0.7 * tall
        stops, everything = [middle(upper_rects[uppers[0]])[0], middle(upper_rects[uppers[-1]])[0]], []
        for i, block in enumerate(blocks):
            y = lower_rects[block[0], 1] - 0.6 * tall if trunks_x else top_y
            uplinks = tuple(Element("leaf uplinks" if kind == "leaf" else "spine uplinks", index) for index in block)
            for element in uplinks:
                x, start_y = top(lower_rects[element.index])
                add([[(x, start_y), (x, y)]], [channel_of(element.index) // 2], element, NETWORK, detail)
            pairs = np.unique(channel_of(np.array(block))) // 2
            everything.append(pairs)
            ends = middle(lower_rects[block[0]])[0], middle(lower_rects[block[-1]])[0]
            if trunks_x:
                trunk_x = trunks_x[i] - 0.12 * tall * trunks_x[:i].count(trunks_x[i]) % tall
                add([[(ends[1], y), (trunk_x, y), (trunk_x, top_y)]], pairs, ("elements", uplinks), NETWORK, detail)
                ends = (trunk_x,)
            stops += ends
        pairs = np.unique(np.concatenate(everything))
        add(
            [[(min(stops), top_y), (max(stops), top_y)]],
            pairs,
            ("elements", tuple(Element(upper_kind, i) for i in uppers)),
            NETWORK,
            detail,
        )
        for upper in uppers:
            x, y = bottom(upper_rects[upper])
            own = np.unique(wiring.leaf_channel(self._fabric.leaves_under(upper))) // 2 if kind == "leaf" else pairs
            add([[(x, y), (x, top_y)]], own, Element(upper_kind, upper), NETWORK, detail)

    def subject_elements(self, wire: int) -> tuple[Element, ...]:
        """What one of the hall's own wires stands for."""
        match self.wires.subjects[wire]:
            case Element() as element:
                return (element,)
            case ("cables", owners, rail):
                return tuple(
                    Element("link", link, owner)
                    for owner in owners
                    for link in self.wiring.unit(owner).cables_on_rail(rail)
                )
            case (_, elements):
                return elements
        return ()

    @cached_property
    def _wires_by_element(self) -> dict[Element, list[int]]:
        found: dict[Element, list[int]] = {}
        for wire, subject in enumerate(self.wires.subjects):
            if isinstance(subject, Element) or (subject[0] == "cables" and len(subject[1]) == 1):
                for element in self.subject_elements(wire):
                    found.setdefault(element, []).append(wire)
        return found

    def wires_of(self, elements: tuple[Element, ...]) -> Flags:
        """A flag for each of the hall's wires that draws one of these links and no other unit's."""
        chosen = np.zeros(len(self.wires.subjects), dtype=bool)
        for element in elements:
            chosen[self._wires_by_element.get(element, [])] = True
        return chosen


@cached_on_owner(max_size=2)
def lay_out_hall(wiring: ClusterWiring, elevation: bool) -> Hall:
    return Hall(wiring, elevation)
