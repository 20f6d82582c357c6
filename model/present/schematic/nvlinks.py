"""What joins a unit's GPUs: its NVSwitches, singly or in trays, or the links that run straight from GPU to GPU."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.caching import cached_on_owner
from ...core.units import plural, rate_text
from ...network.parts import Element
from ...network.unit import Unit
from ..diagram.link_classes import unit_link_classes
from ..diagram.names import part_name, switch_trays, switches_by_tray
from ..diagram.wires import Point, Rect, bottom, bounds, top
from .draft import Draft
from .gutter import Gutter, links_of_kind
from .host import BOX_EM, Host, Node, level_link
from .sheet import Link, Part, packed, spread

_MAX_FANNED_LINKS = 64  # of one board
_MAX_ARCS = 28
_MAX_LANES_DRAWN = 2
_ARC_STEPS = 24


class _ByEnds(NamedTuple):
    """A unit's NVLinks, by what they join."""

    direct: list[int]
    trunks: list[int]  # between switches
    spokes: dict[int, list[int]]  # each with its GPU and its switch
    spokes_of_board: dict[int, dict[int, list[int]]]  # by the GPU or switch that they end at


@cached_on_owner(max_size=1)
def _links_by_ends(unit: Unit) -> _ByEnds:
    found = _ByEnds([], [], {}, {board: defaultdict(list) for board in unit.boards})
    for index, link in enumerate(unit.links):
        low, high = ends = sorted(link[:2])
        if link.kind == "nvlink" and low < unit.gpus <= high:
            found.spokes[index] = ends
            for end in ends:
                found.spokes_of_board[unit.node_of_part[high]][end].append(index)
        elif link.kind == "nvlink":
            (found.direct if high < unit.gpus else found.trunks).append(index)
    return found


@cached_on_owner(max_size=16)
def _link_elements(unit: Unit, owner: int) -> list[Element]:
    return [Element("link", index, owner) for index in range(len(unit.links))]


class NvLinks:
    def __init__(
        self, draft: Draft, owner: int, hosts: Sequence[Host], gutter: Gutter, left: float, right: float
    ) -> None:
        self._draft, self._owner, self._gutter, self._left, self._right = draft, owner, gutter, left, right
        self._unit = unit = draft.wiring.unit(owner)
        self._host = hosts[0]
        self.gap = 0.0  # between the GPUs and the switches, once they are drawn
        self._gpus = {part: node for host in hosts for part, node in host.node_of.items() if node.kind == "gpu"}
        self._links, self._by_ends = unit.links, _links_by_ends(unit)
        self._classes = {
            each.tier: links_of_kind(draft, unit, each)
            for each in unit_link_classes(unit)
            if each.technology == "nvlink"
        }

    def _add(self, source: str, target: str, points: Sequence[Point], weight: float, links: Sequence[int]) -> None:
        elements = tuple(map(_link_elements(self._unit, self._owner).__getitem__, links))
        self._draft.links.append(Link(source, target, tuple(points), "nvlink", "nvlink", weight, elements))

    def draw(self, y: float, folded: tuple[str, Rect] | None, min_gap: float) -> float:
        """Under GPUs that end at y, and under the card of the trays that are folded. Returns the bottom."""
        if not self._classes:
            return y
        direct = [] if self._host.is_pooled else self._by_ends.direct
        is_thinned = len(direct) > _MAX_ARCS and len(direct) == math.comb(self._unit.gpus, 2)
        direct = [index for index in direct if 0 in self._links[index][:2]] if is_thinned else direct
        lowest = y
        if direct:
            lowest = self._draw_lattice(direct, y) if self._host.is_two_deep else self._draw_arcs(direct, y)
        if self._unit.boards:
            return self._draw_switches(y, max(lowest - y + self._draft.em, min_gap), folded)
        label_y = y - 2 * self._draft.em if self._host.is_two_deep else y
        self._gutter.row(label_y, lowest - y, 0, links=[self._classes["gpu"]])
        remarks = []
        if is_thinned:
            remarks.append(f"all pairs linked, GPU {self._draft.wiring.first_gpu[self._owner]}'s links drawn")
        if direct and self._draft.look.rates:
            remarks.append(self._lines_remark(direct))
        self._gutter.row(self._gutter.y - 0.3 * self._draft.em, 0, 0, remark=", ".join(remarks))
        return lowest

    def _lanes_drawn(self, direct: list[int]) -> dict[int, int]:
        is_each = max(self._links[index].lanes for index in direct) <= _MAX_LANES_DRAWN and len(direct) <= 16
        return {index: self._links[index].lanes if is_each else 1 for index in direct}

    def _lines_remark(self, direct: list[int]) -> str:
        drawn = self._lanes_drawn(direct)
        rates = sorted(self._links[i].bytes_per_s * self._links[i].lanes / drawn[i] for i in direct)
        lowest = "" if rates[0] == rates[-1] else f"{rate_text(rates[0]).split()[0]} to "
        return f"a line is {lowest}{rate_text(rates[-1])}"

    def _draw_lattice(self, direct: list[int], y: float) -> float:
        """Two rows: links within a row run level or bow round it, and the others cross the gap between the rows."""
        em, lowest = self._draft.em, y
        pitch = self._host.columns[1][0].x - self._host.columns[0][0].x
        for index, lanes in self._lanes_drawn(direct).items():
            one, other = sorted((self._gpus[end] for end in self._links[index][:2]), key=lambda node: node.row)
            columns = round((other.x - one.x) / pitch)
            for lane in range(lanes):
                shift = (lane - (lanes - 1) / 2) * 0.36 * em
                if one.row == other.row:
                    is_lower = one.rect[1] + one.rect[3] >= y - 1
                    bow = 0 if abs(columns) == 1 else (0.35 + 0.12 * abs(columns)) * em * (1.5 if is_lower else -1)
                    points = level_link(one.rect, other.rect, bow, em, shift)
                else:
                    lean, shift = 0.3 * float(np.sign(columns)), shift * (1.7 if columns else 1)
                    (x0, y0), (x1, y1) = bottom(one.rect, 0.5 + lean), top(other.rect, 0.5 - lean)
                    points = (x0 + shift, y0), (x1 + shift, y1)
                self._add(one.id, other.id, points, 0.8, [index])
                lowest = max(lowest, *(point[1] for point in points))
        return lowest

    def _arc_ends(self, direct: list[int]) -> dict[tuple[int, int], list[float]]:
        """The x of both ends of each lane of each link. A GPU's ends are ordered so that its own arcs do not cross."""
        ends = defaultdict[Node, list[tuple[bool, float, int, int]]](list)
        drawn = self._lanes_drawn(direct)
        for index, lanes in drawn.items():
            one, other = (self._gpus[end] for end in self._links[index][:2])
            for node, peer in ((one, other), (other, one)):
                ends[node] += [
                    (peer.x > node.x, -peer.x, index, lane * (1 if peer.x > node.x else -1)) for lane in range(lanes)
                ]
        xs = defaultdict[tuple[int, int], list[float]](list)
        for node, own in ends.items():
            for (*_, index, lane), x in zip(
                sorted(own), spread(len(own), node.rect[0], node.rect[0] + node.rect[2]), strict=True
            ):
                xs[index, abs(lane)].append(x)
        return xs

    def _draw_arcs(self, direct: list[int], y: float) -> float:
        """Half ellipses under one row."""
        em, lowest, xs = self._draft.em, y, self._arc_ends(direct)
        most_lanes = max(self._links[index].lanes for index in direct)
        turns = [
            (math.cos(math.pi * i / _ARC_STEPS), math.sin(math.pi * i / _ARC_STEPS)) for i in range(_ARC_STEPS + 1)
        ]
        for (index, _), (start, end) in xs.items():
            link = self._links[index]
            depth = 0.5 * em + 5.5 * em * abs(end - start) / max(self._right - self._left, 24 * em)
            points = [((start + end) / 2 + (start - end) / 2 * cos, y + depth * sin) for cos, sin in turns]
            if len(xs) > 12:
                weight = 0.55
            elif most_lanes <= _MAX_LANES_DRAWN:
                weight = 0.8
            else:
                weight = 0.7 + 0.7 * link.lanes / most_lanes
            first, second = sorted(
                (self._gpus[link.first], self._gpus[link.second]), key=lambda node: abs(node.x - start)
            )
            self._add(first.id, second.id, points, weight, [index])
            lowest = max(lowest, y + depth)
        return lowest

    def _switch_nodes(self) -> tuple[list[Node], str, str]:
        """With the name of their row, and a remark on it."""
        unit, switches = self._unit, list(self._unit.parts("nvswitch"))
        name, trays = part_name(unit, "nvswitch").counted(len(switches)), switch_trays(unit)
        if self._host.is_pooled or (self._right - self._left) / (trays or len(switches)) < 1.5 * self._draft.em:
            return [Node("pool", switches, 0)], name, plural(trays, "switch tray") if trays else ""
        if trays:
            nodes = [Node("tray", each, 0) for each in switches_by_tray(unit)]
            return nodes, plural(trays, "switch tray"), name
        return [Node("nvswitch", [switch], 0) for switch in switches], name, ""

    def _draw_switches(self, y: float, min_gap: float, folded: tuple[str, Rect] | None) -> float:
        em = self._draft.em
        nodes, name, remark = self._switch_nodes()
        node_of = {switch: node for node in nodes for switch in node.parts}
        spokes = self._by_ends.spokes
        is_fanned = nodes[0].kind == "nvswitch" and len(spokes) <= _MAX_FANNED_LINKS * min(len(self._unit.boards), 2)
        gap = max((3.6 if is_fanned else 2.8) * em, min_gap)
        row_top = self._gutter.row(y, gap, BOX_EM * em, name, remark, [self._classes["gpu"]] if spokes else [])
        self.gap = row_top - y
        self._place_switches(nodes, row_top)
        if is_fanned:
            for index, (gpu, switch) in spokes.items():
                one, other = self._gpus[gpu], node_of[switch]
                lean = (other.x - one.x) / (self._right - self._left)
                ends = bottom(one.rect, 0.5 + 0.4 * lean), top(other.rect, 0.5 - 0.45 * lean)
                weight = min(0.3 + 0.07 * self._links[index].lanes, 0.8) + (0.6 if len(spokes) < 9 else 0)
                self._add(one.id, other.id, ends, weight, [index])
        else:
            self._draw_buses(node_of, row_top - 1.2 * em, folded)
        return self._draw_between_boards(node_of, row_top + BOX_EM * em)

    def _place_switches(self, nodes: list[Node], row_top: float) -> None:
        draft, unit, em = self._draft, self._unit, self._draft.em
        name, room, forms = part_name(unit, "nvswitch"), self._right - self._left, []
        width = room if nodes[0].kind == "pool" else min(room / len(nodes), 9.5 * em)
        wishes = spread(len(nodes), self._left, self._right)
        if nodes[0].kind == "nvswitch":  # each board's stand under its own GPUs
            for board, gpus in unit.boards.items():
                own = [i for i, node in enumerate(nodes) if unit.node_of_part[node.parts[0]] == board]
                x, _, span, _ = bounds([self._gpus[gpu].rect for gpu in gpus] or [(self._left, 0, room, 0)])
                for i, wish in zip(own, spread(len(own), x, x + span), strict=True):
                    wishes[i] = wish
        order = sorted(range(len(nodes)), key=wishes.__getitem__)
        centres = dict(zip(order, packed(sorted(wishes), [width] * len(nodes), self._left, self._right), strict=True))
        width -= min(0.6 * em, 0.12 * width)
        for number, node in enumerate(nodes):
            node.x, node.id = centres[number], f"u{self._owner}/{unit.part_names[node.parts[0]]}"
            node.rect = node.x - width / 2, row_top, width, BOX_EM * em
            titles = {
                "pool": [name.counted(len(node.parts)), name.short],
                "tray": [f"Switch tray {number}", f"Tray {number}", f"{number}"],
                "nvswitch": [f"{name.noun} {number}", f"Switch {number}", f"{number}"],
            }[node.kind]
            forms.append(titles)
            elements = tuple(Element("part", switch, self._owner) for switch in node.parts)
            fill = "part" if draft.subject.has_shards else "pale nvlink"
            draft.parts.append(Part(node.id, titles[0], "nvswitch", node.rect, fill, "nvlink", elements))
        draft.name_alike([node.rect for node in nodes], forms)

    def _draw_buses(self, node_of: dict[int, Node], y: float, folded: tuple[str, Rect] | None) -> None:
        """Where every GPU meets every switch of its board, a bar stands for all those links."""
        em, by_board = self._draft.em, defaultdict[int, dict[Node | None, list[int]]](lambda: defaultdict(list))
        for board, spokes in self._by_ends.spokes_of_board.items():
            taps = by_board[self._unit.node_of_part[node_of[board].parts[0]]]
            for part in sorted(spokes):
                taps[node_of.get(part) or self._gpus.get(part)] += spokes[part]  # None stands for the folded trays
        for number, (board, taps) in enumerate(by_board.items()):
            name, level, xs = f"u{self._owner}/nvlinks{board}", y - 0.6 * em * (number % 2), []
            for node, links in taps.items():
                source, rect = (node.id, node.rect) if node else folded or ("", (0, 0, 0, 0))
                x, end = bottom(rect) if rect[1] < y else top(rect)
                weight = 2.2 if node is None or self._host.is_pooled else 1.0
                self._add(source, name, [(x, end), (x, level)], weight, links if node else ())
                xs.append(x)
            bar = min(xs) - 0.2 * em, level - 0.17 * em, max(xs) - min(xs) + 0.4 * em, 0.34 * em
            self._draft.parts.append(Part(name, self._classes["gpu"].link_class.name, "bus", bar, "nvlink", None))

    def _draw_between_boards(self, node_of: dict[int, Node], y: float) -> float:
        pairs = defaultdict[tuple[Node, Node], list[int]](list)
        for index in self._by_ends.trunks:
            one, other = (node_of[end] for end in self._links[index][:2])
            if one is not other:
                pairs[one, other].append(index)
        lowest, step = y, min(0.32, 2.5 / max(len(pairs), 1)) * self._draft.em
        for number, ((one, other), links) in enumerate(pairs.items()):
            depth = 0.6 * self._draft.em + step * number
            self._add(one.id, other.id, level_link(one.rect, other.rect, depth, self._draft.em), 0.7, links)
            lowest = y + depth
        if "board" in self._classes:
            self._gutter.row(y, lowest - y, 0, links=[self._classes["board"]])
        return lowest
