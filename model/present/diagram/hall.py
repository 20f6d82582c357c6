"""Units in their racks and scalable units, under the leaf, spine and core rows."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Flags, Floats
from ...core.caching import cached_on_owner
from ...network.parts import Element
from ...network.wiring import ClusterWiring
from .boxes import draw_box
from .cabling import Cabling
from .drawing import Drawing, Panel
from .racks import draw_rack_elevation, draw_rack_wiring
from .wires import ALWAYS, COARSE, FINE, NETWORK, NO_RAIL, Rect, bounds

_CANVAS_ASPECT = 2.2
_MAX_FANNED_UNITS = 3
_LINES_ACROSS = 64  # a hall that fills a page is this many lines of type wide
_MAX_SWITCH_HEIGHT = 150
_MIN_LANE_PX, _MIN_FANNED_LEAF_PX = 2.2, 34
_MAX_DIRECT_UPLINKS = 140
_LABEL_SHARE = 0.2  # of the width, kept free on each side of a tier for its name


class Region(NamedTuple):
    """A scalable unit, or a rack of boxes."""

    kind: str
    title: str
    rect: Rect
    units: range


class _Blocks(NamedTuple):
    """The grid of scalable units, or of leaf groups."""

    total: int
    groups: int  # in each
    columns: int
    size: Floats
    pitch: Floats
    spines_height: float  # where each has spines of its own

    @property
    def rows(self) -> int:
        return math.ceil(self.total / self.columns)


def has_elevation(wiring: ClusterWiring) -> bool:
    return any(unit.hosts > 1 for unit in wiring.kinds)


def prefers_elevation(wiring: ClusterWiring) -> bool:
    return wiring.units > 2


def _draw(drawing: Drawing, elevation: bool) -> Drawing:
    if drawing.unit.hosts == 1:
        draw_box(drawing)
    elif elevation:
        draw_rack_elevation(drawing)
    else:
        draw_rack_wiring(drawing)
    return drawing


def _best_columns(count: int, width: float, height: float, header: float = 0.0) -> int:
    """The grid that is drawn largest on a usual canvas."""

    def extent(columns: int) -> float:
        rows = math.ceil(count / columns)
        empty_share = (columns * rows - count) / count  # a ragged last row counts against a grid
        return max(columns * width / _CANVAS_ASPECT, rows * height + header) * (1 + 0.1 * empty_share)

    return min(range(1, count + 1), key=extent)


class Hall:
    def __init__(self, wiring: ClusterWiring, elevation: bool, layers: tuple[int, ...]) -> None:
        self.wiring = wiring
        self._fabric = fabric = wiring.fabric
        self._has_network = NETWORK in layers
        self.drawings = [_draw(Drawing(unit, layers, wiring.units), elevation) for unit in wiring.kinds]
        self.regions: list[Region] = []
        sizes = np.array([(drawing.width, drawing.height) for drawing in self.drawings])
        self.unit_rects = np.column_stack([np.zeros((wiring.units, 2)), sizes[wiring.kind_of_unit]])
        self.switch_rects = {
            kind: np.zeros((count, 4))
            for kind, count in (("leaf", fabric.leaves), ("spine", fabric.spines), ("core", fabric.cores))
        }
        self._unit_size = sizes.max(axis=0)
        self.lane = 36.0 if 16 < wiring.units <= 32 else 13.0
        self._cabling = Cabling(wiring, self.drawings, self.unit_rects, self.switch_rects, self.lane)
        self.margin: Rect = (0, 0, 0, 0)  # on the left, for the names of tiers that fill the hall's width
        # Switches and the room for words grow with the hall, so that they can be read when all of it is on a page.
        rough = self._measure(math.sqrt(wiring.units * self._unit_size.prod()) / 33, _MAX_SWITCH_HEIGHT)
        width, height = rough.pitch * (rough.columns, rough.rows)
        line = max(width, 1.8 * height) / _LINES_ACROSS
        self._lay_out(self._measure(line, _MAX_SWITCH_HEIGHT if rough.rows > 1 else np.inf))
        if wiring.units == 1 and self._has_network:
            self._lead_out(self.drawings[0])
        self.unit_wires = [drawing.wire_list.finished() for drawing in self.drawings]
        self.wires = self._cabling.wire_list.finished()
        # The zoom from which each rail, or each uplink, can be told apart.
        leaf_width = self.switch_rects["leaf"][:, 2].max(initial=1)
        self.fine_scale = _MIN_LANE_PX / self.lane if self.has_lanes else _MIN_FANNED_LEAF_PX / leaf_width
        self.bounds = self._bounds()

    def _bounds(self) -> Rect:
        rects = [self.unit_rects, *([region.rect] for region in self.regions)]
        if self._has_network:
            corners = np.pad(self.wires.segments.reshape(-1, 2), ((0, 0), (0, 2)))
            rects += [*self.switch_rects.values(), corners, [self.margin]]
            rects += [[panel.rect] for panel in self.drawings[0].panels if panel.role == "network"]
        return bounds(np.vstack(rects))

    def _lead_out(self, drawing: Drawing) -> None:
        """A lone unit's cables end on a bar that stands for whatever network it is plugged into."""
        rise, height = 0.55 * self._line, 1.15 * self._line
        for rail, x in drawing.exits:
            drawing.bundle([[(x, 0.0), (x, -rise)]], drawing.unit.cables_on_rail(rail))
        if drawing.exits:
            drawing.panels.append(Panel("network", (0, -rise - height, drawing.width, height), ("Network",)))
            drawing.keep_room(drawing.unit.cables_on_rail(0)[0], drawing.width / 2, -rise - height / 2)

    def _measure(self, line: float, max_switch_height: float) -> _Blocks:
        """`line` is the height of a line of type."""
        fabric, design = self._fabric, self._fabric.design
        self._line = max(line, 30)
        self._switch_height = tall = float(np.clip(1.15 * line, 46, max_switch_height))
        self._pad, self.caption_height = max(0.5 * tall, 0.35 * self._line), 1.6 * self._line
        groups = min(max(design.units_per_scalable_unit // design.units_per_leaf, 1), fabric.leaf_groups)
        count = math.ceil(fabric.leaf_groups / groups)
        self._choose_grid(min(design.units_per_leaf, self.wiring.units))
        spines_height = 4.4 * tall if design.spines_by_rail and fabric.spines and self._has_network else 0
        width = groups * (self._gutter + self._columns * self._pitch[0]) - self._gap
        size = np.array([width, spines_height + self._leaves_height + self._rows * self._pitch[1] - self._gap / 2])
        pitch = size + 2 * self._pad + (0.9 * self._line, self.caption_height + 1.6 * tall)
        return _Blocks(count, groups, _best_columns(count, *pitch, header=5 * self._line), size, pitch, spines_height)

    def _lay_out(self, blocks: _Blocks) -> None:
        fabric, design = self._fabric, self._fabric.design
        corners = np.column_stack(np.divmod(np.arange(blocks.total), blocks.columns)[::-1]) * blocks.pitch
        for group in range(fabric.leaf_groups):
            block, place = divmod(group, blocks.groups)
            x, y = corners[block] + (place * (blocks.size[0] + self._gap) / blocks.groups, blocks.spines_height)
            self._place_group(group, x, y)
        has_regions = bool(self.wiring.machine.superpod) or blocks.total > 1
        if has_regions:
            self._add_block_regions(blocks, corners)
        if fabric.is_cable:
            self._cabling.draw_direct_cable()
        if self.has_lanes:
            self._cabling.drop_from_lanes()
        if fabric.spines:
            width = (min(blocks.columns, blocks.total) - 1) * blocks.pitch[0] + blocks.size[0]
            trunks_x = corners[:, 0] - (blocks.pitch[0] - blocks.size[0]) / 2
            self._place_upper_tiers(corners, blocks.size[0], width, trunks_x.tolist(), design.spines_by_rail)
            if has_regions and fabric.leaf_groups > 1:
                self.margin = trunks_x[0] - 7 * self._line, 0, 7 * self._line, 0

    def _add_block_regions(self, blocks: _Blocks, corners: Floats) -> None:
        fabric, pad, above = self._fabric, self._pad, self._pad + 0.9 * self._switch_height
        noun = "Scalable unit" if fabric.design.units_per_scalable_unit else "Leaf group"
        for block, (x, y) in enumerate(corners.tolist()):
            rect = x - pad, y - above, blocks.size[0] + 2 * pad, blocks.size[1] + above + self.caption_height
            units = np.searchsorted(fabric.group_of_unit, (block * blocks.groups, (block + 1) * blocks.groups))
            self.regions.append(Region("block", f"{noun} {block}", rect, range(*units)))

    def _add_rack_regions(self, group: int, units: range) -> None:
        design = self._fabric.design
        first_rack = group * math.ceil(design.units_per_leaf / design.units_per_rack)
        for number, first in enumerate(range(0, len(units), design.units_per_rack), first_rack):
            boxes = units[first : first + design.units_per_rack]
            self.regions.append(Region("rack", f"Rack {number}", bounds(self.unit_rects[boxes], self._gap / 4), boxes))

    def _choose_grid(self, units: int) -> None:
        """How the units under one set of leaves stand."""
        fabric, size = self._fabric, self._unit_size
        has_leaves = fabric.leaves > 0 and self._has_network
        lanes = (fabric.rails + 2) * self.lane if has_leaves else 0
        self._is_racked = fabric.design.units_per_rack > 1 and units > 16
        self._gap = 0.055 * size.max()
        if self._is_racked:
            self._rows = 4 if units <= 40 else 8
        elif size[1] > 2 * size[0] or fabric.is_cable:
            self._rows = 1
        else:
            self._rows = math.ceil(units / _best_columns(units, size[0], size[1] + lanes, 5 * self._switch_height))
        self._columns = math.ceil(units / self._rows)
        self._fans = self._rows == 1 and (units <= _MAX_FANNED_UNITS or self.wiring.kinds[0].hosts > 1)
        self.has_lanes = fabric.leaves > 0 and not self._fans
        self._gutter = lanes if self._rows > 1 else 0
        self._leaves_height = 1.3 * self._switch_height if has_leaves else 0
        self._above_row = 2.1 * self._switch_height + 20 if self._fans and has_leaves else lanes
        self._pitch = size + (self._gap, self._above_row + self._gap / 2)

    def _row(self, rects: Floats, x: float, width: float, y: float, height: float) -> None:
        """Spreads switches over a width, in place."""
        pitch = min(width / len(rects), 7 * height)
        size = min(0.84 * pitch, 3.6 * height)
        rects[:, 0] = x + width / 2 + (np.arange(len(rects)) - (len(rects) - 1) / 2) * pitch - size / 2
        rects[:, 1:] = y, size, height

    def _place_group(self, group: int, x: float, y: float) -> None:
        wiring, fabric = self.wiring, self._fabric
        units = wiring.units_under(group)
        index = np.arange(len(units))
        column, row = np.divmod(index, self._rows) if self._is_racked else np.divmod(index, self._columns)[::-1]
        corner = x + self._gutter, y + self._leaves_height + self._above_row
        self.unit_rects[units, :2] = np.column_stack([column, row]) * self._pitch + corner
        if self._is_racked:
            self._add_rack_regions(group, units)
        if not fabric.leaves:
            return
        count, width = fabric.rails * fabric.planes, self._columns * self._pitch[0] - self._gap
        leaves = self.switch_rects["leaf"][group * count : (group + 1) * count]
        margin = _LABEL_SHARE * width if self.has_lanes and fabric.leaf_groups == 1 else 0
        self._row(leaves, corner[0] + margin, width - 2 * margin, y, self._switch_height)
        rows = [np.array(units)[row == r].tolist() for r in range(int(row.max()) + 1)]
        for rail in range(fabric.rails):
            if self._fans:
                self._cabling.draw_fan(units, rail, leaves[rail * fabric.planes : (rail + 1) * fabric.planes])
            else:
                self._cabling.draw_lanes(rows, rail, group * count + rail * fabric.planes, x)
        if self.has_lanes:
            self._cabling.draw_trunks(rows, leaves, x)

    def _place_upper_tiers(
        self, corners: Floats, block_width: float, width: float, trunks_x: list[float], own_spines: bool
    ) -> None:
        fabric, design, cabling = self._fabric, self._fabric.design, self._cabling
        leaves, spines, cores = self.switch_rects.values()
        per_block = len(leaves) // fabric.leaf_groups * max(design.units_per_scalable_unit // design.units_per_leaf, 1)
        leaf_blocks = [range(first, min(first + per_block, len(leaves))) for first in range(0, len(leaves), per_block)]
        height, margin = max(self._switch_height, 0.7 * self._line), _LABEL_SHARE * width
        step = height + max(1.9 * self._switch_height, 2.3 * self._line)
        y = -step - (1.2 * self._switch_height if self.regions else 0)
        if own_spines:
            per_pod = fabric.spines // fabric.pods
            spine_blocks = [range(pod * per_pod, (pod + 1) * per_pod) for pod in range(fabric.pods)]
            for (x, block_y), own_leaves, own in zip(corners.tolist(), leaf_blocks, spine_blocks, strict=True):
                self._row(spines[own.start : own.stop], x, block_width, block_y, self._switch_height)
                cabling.draw_uplinks(own_leaves, FINE)
                sets = fabric.rails * fabric.planes
                for i in range(sets):  # each rail's leaves meet that rail's spines alone
                    uppers, drop = fabric.spines_of(own_leaves[i]), self._switch_height * (0.3 + 2.8 * (i + 0.5) / sets)
                    cabling.draw_bus("leaf", [own_leaves[i::sets]], uppers, drop, [], COARSE)
        else:
            self._row(spines, margin, width - 2 * margin, y, height)
            spine_blocks = [range(fabric.spines)]
            y -= step
            if corners[-1, 1] == 0 and fabric.leaves * fabric.spines_per_set <= _MAX_DIRECT_UPLINKS:
                cabling.draw_uplinks(range(fabric.leaves), ALWAYS)
            else:
                cabling.draw_bus("leaf", leaf_blocks, range(fabric.spines), (step - height) / 2, trunks_x)
        if fabric.cores:
            self._row(cores, margin, width - 2 * margin, y, height)
            trunks_x = trunks_x if own_spines else []
            cabling.draw_bus("spine", spine_blocks, range(fabric.cores), (step - height) / 2, trunks_x)

    def subject_elements(self, wire: int) -> tuple[Element, ...]:
        """What one of the hall's own wires stands for."""
        match self.wires.subjects[wire]:
            case Element() as element:
                return (element,)
            case ("cables", owners, rail):
                return tuple(
                    Element("link", link, owner)
                    for owner in owners
                    for each in (range(self._fabric.rails) if rail == NO_RAIL else [rail])
                    for link in self.wiring.unit(owner).cables_on_rail(each)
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


@cached_on_owner(max_size=4)
def lay_out_hall(wiring: ClusterWiring, elevation: bool, layers: tuple[int, ...]) -> Hall:
    return Hall(wiring, elevation, layers)
