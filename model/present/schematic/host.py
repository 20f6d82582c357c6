"""The inside of a box or a tray, in rows: NICs, CPUs, PCIe switches and GPUs, with the links between them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from ...network.parts import Element
from ...network.unit import FABRIC, Unit
from ..diagram.link_classes import LinkClass, Technology, technology_of, unit_link_classes
from ..diagram.names import part_name
from ..diagram.wires import Point, Rect, middle
from .draft import MAX_RAILS_DRAWN, Draft, Port
from .folds import Members, gpu_cells
from .gutter import Gutter, links_of_kind
from .sheet import Link, Part, packed, rounded, spread

BOX_EM = 1.65  # the height of a NIC, a CPU or a switch
MIN_PITCH_EM, GOOD_PITCH_EM = 1.45, 3.3
_MAX_PITCH_EM = 6.4
_LANE_EM = 0.55
_NIC_ROW, _CPU_ROW = 0, 1


@dataclass(eq=False)
class Node:
    """A part; or, where there is no room for each, all those of one kind."""

    kind: str
    parts: list[int]
    row: int
    x: float = 0.0  # of its centre
    span: float = 0.0  # the width of what hangs from it
    rect: Rect = (0, 0, 0, 0)
    id: str = ""


@dataclass(eq=False)
class _Edge:
    upper: Node
    lower: Node
    technology: Technology
    links: list[int]


class Host:
    def __init__(self, draft: Draft, owner: int, tray: int | None, is_pooled: bool = False) -> None:
        """`tray` is None for the whole unit."""
        self._draft, self._owner, self._tray, self.is_pooled = draft, owner, tray, is_pooled
        self._unit = unit = draft.wiring.unit(owner)
        is_shown = {"nic": draft.look.network, "cpu": draft.look.host, "pcie": draft.look.host, "gpu": True}
        kinds = [kind for kind in is_shown if is_shown[kind]]
        parts = [part for kind in kinds for part in unit.parts(kind) if tray in (None, unit.host_of(part))]
        self._parent, depth = _tree(unit, parts)
        gpu_row = _CPU_ROW + 1 + max((depth[part] for part in parts if unit.part_kinds[part] == "pcie"), default=0)
        nodes: dict[int | str, Node] = {}
        for part in parts:
            kind = unit.part_kinds[part]
            row = {"nic": _NIC_ROW, "cpu": _CPU_ROW, "gpu": gpu_row}.get(kind, _CPU_ROW + max(depth[part], 1))
            nodes.setdefault(kind if is_pooled else part, Node(kind, [], row)).parts.append(part)
        self._nodes = list(nodes.values())
        self.node_of = {part: node for node in self._nodes for part in node.parts}
        gpus, first_gpu = [node for node in self._nodes if node.kind == "gpu"], dict[int, int]()
        for node in gpus:
            first_gpu = dict.fromkeys(self._lineage(node), node.parts[0]) | first_gpu
        gpus.sort(key=lambda node: [first_gpu[part] for part in self._lineage(node)])
        self.columns = [[node] for node in gpus] if is_pooled else _columns(unit, gpus, self._parent)
        for column in self.columns:
            column[-1].row += len(column) - 1
        self.is_two_deep = len(self.columns[0]) == 2
        self._edges = self._find_edges()
        widest = max(sum(node.row == row for node in self._nodes) for row in range(gpu_row + 1))
        self.across = 4 if is_pooled else max(widest, len(gpus) * (0.9 if self.is_two_deep else 1))
        self.max_width = draft.em * (40 if is_pooled else max(self.across * _MAX_PITCH_EM, 13))

    def _lineage(self, node: Node) -> list[int]:
        line = [node.parts[0]]
        while line[0] in self._parent:
            line.insert(0, self._parent[line[0]])
        return line

    def _find_edges(self) -> list[_Edge]:
        edges: dict[tuple[Node, Node, Technology], list[int]] = defaultdict(list)
        for index in sorted({index for part in self.node_of for index in self._unit.links_of_part[part]}):
            link = self._unit.links[index]
            if link.kind == "host" and link.first in self.node_of and link.second in self.node_of:
                upper, lower = sorted((self.node_of[link.first], self.node_of[link.second]), key=lambda node: node.row)
                edges[upper, lower, technology_of(self._unit, link)].append(index)
        return [_Edge(*ends, links) for ends, links in edges.items()]

    def _centre_parts(self, left: float, right: float) -> float:
        """Puts each part over the middle of what hangs from it. Returns the pitch of the columns."""
        pitch = (right - left) / len(self.columns)
        below: dict[Node, list[float]] = defaultdict(list)
        for column, x in zip(self.columns, spread(len(self.columns), left, right), strict=True):
            for node in column:
                for part in self._lineage(node):
                    below[self.node_of[part]].append(x)
        for node in sorted(self._nodes, key=lambda node: (node not in below, len(self._lineage(node)))):
            beside = [edge.lower for edge in self._edges if edge.upper is node and edge.lower.kind == "gpu"]
            if node in below:
                first, last = min(below[node]), max(below[node])
                node.x, node.span = (first + last) / 2, last - first + pitch
            elif beside or node.parts[0] in self._parent:
                node.x, node.span = (beside[0] if beside else self.node_of[self._parent[node.parts[0]]]).x, pitch
            else:
                alike = [each for each in self._nodes if each.kind == node.kind]
                node.x, node.span = spread(len(alike), left, right)[alike.index(node)], pitch
        return pitch

    def _pack_row(self, row: int, left: float, right: float, pitch: float) -> dict[_Edge, float]:
        """Gives the row's parts their places and widths. Returns where each link that passes the row crosses it."""
        em, nodes = self._draft.em, [node for node in self._nodes if node.row == row]
        seam = min(0.6 * em, 0.12 * pitch)
        lanes = {edge: self._lane_wish(edge, pitch) for edge in self._edges if edge.upper.row < row < edge.lower.row}
        lane = min(
            _LANE_EM * em * (1.8 if len(lanes) <= 4 and not self.is_two_deep else 1),
            (right - left) / 3 / max(len(lanes), 1),
        )
        share = (right - left - lane * len(lanes)) / len(nodes)
        widths: dict[Node | _Edge, float] = dict.fromkeys(lanes, lane)
        for node in nodes:
            clear = min((2 * abs(x - node.x) - lane for x in lanes.values()), default=math.inf)
            if self.is_pooled:
                wanted = (right - left) * (1 if node.kind in ("gpu", "nic") else 0.62)
            elif node.kind == "gpu":
                wanted = pitch * (0.62 if self.is_two_deep else 1)
            elif node.kind == "nic":
                wanted = min(max(pitch, 3.9 * em) if len(nodes) < 3 else pitch, 8 * em)
            else:
                wanted = max(0.78 * node.span, pitch) if node.kind == "cpu" else node.span
                if clear <= 1.3 * em:  # it cannot keep clear of the lanes, so it will be pushed aside
                    clear = (3.9 if len(lanes) < 9 else 1.8) * em
                wanted = min(wanted, 13 * em, clear)
            widths[node] = min(wanted, share)
        wishes = lanes | {node: node.x for node in nodes}
        order = sorted(wishes, key=lambda item: round(wishes[item], 3))
        weights = [1000.0 if item in lanes else 1.0 for item in order]  # a part gives way, so that links stay straight
        centres = packed([wishes[item] for item in order], [widths[item] for item in order], left, right, weights)
        for item, x in zip(order, centres, strict=True):
            if isinstance(item, Node):
                item.x, item.rect = x, (x - (widths[item] - seam) / 2, 0, widths[item] - seam, 0)
            else:
                lanes[item] = x
        return lanes

    def _lane_wish(self, edge: _Edge, pitch: float) -> float:
        if self.is_pooled:
            return edge.lower.x + pitch * (0.4 if edge.upper.kind == "nic" else -0.4)
        if self.is_two_deep and edge.lower.kind == "gpu" and edge.upper.kind != "nic":
            side = 1 if [column[-1] for column in self.columns].index(edge.lower) % 2 else -1
            return edge.lower.x + side * (0.31 * pitch + 0.6 * _LANE_EM * self._draft.em)
        return edge.upper.x if edge.upper.kind == "nic" else edge.lower.x

    def _classes_above(self, rows: list[int]) -> dict[int, list[LinkClass]]:
        """Each class of host link is labelled once, in the emptiest gap that it crosses."""
        above: dict[int, list[LinkClass]] = defaultdict(list)
        choices = {}
        for link_class in unit_link_classes(self._unit):
            edges = [edge for edge in self._edges if set(edge.links) & set(link_class.links)]
            if edges:
                gaps = {row for edge in edges for row in rows if edge.upper.row < row <= edge.lower.row}
                if self.is_two_deep:  # the gap between the two rows of GPUs is for their NVLinks
                    gaps.discard(rows[-1])
                choices[link_class] = sorted(gaps or {edges[0].upper.row})
        for link_class in sorted(choices, key=lambda each: len(choices[each])):
            above[min(choices[link_class], key=lambda row: (len(above[row]), -row))].append(link_class)
        return {row: above[row][::-1] for row in rows}

    def draw(self, gutter: Gutter, left: float, right: float, y: float, like: "Host | None" = None) -> float:
        """Returns the bottom of its GPUs. Its rows are level with those of the host that it is `like`."""
        draft, em, unit = self._draft, self._draft.em, self._unit
        pitch, rows = self._centre_parts(left, right), sorted({node.row for node in self._nodes})
        lanes = {row: self._pack_row(row, left, right, pitch) for row in rows}
        classes, named, self.top, self.bands = self._classes_above(rows), set(), y, {}
        for row in rows:
            nodes = [node for node in self._nodes if node.row == row]
            kind, name = nodes[0].kind, ""
            if kind not in named:
                name = part_name(unit, kind).counted(sum(len(node.parts) for node in self._nodes if node.kind == kind))
            gap = 3.2 * em if kind in named and kind == "gpu" else 1.25 * em
            if row == rows[0]:
                gap = 0
            if kind == "gpu" and self.is_two_deep:
                gap += 0.9 * em
            height = self._gpu_height(nodes) if kind == "gpu" else BOX_EM * em
            top = gutter.row(y, gap, height, name, links=[links_of_kind(draft, unit, each) for each in classes[row]])
            if like and row in like.bands:
                top = max(top, like.bands[row][0] - like.top + self.top)
            if kind == "gpu" and self.is_pooled:
                height = self._pool_gpus(nodes[0].rect, top)
            y, self.bands[row] = top + height, (top, top + height)
            named.add(kind)
            self._add_row(nodes, top, height)
        for edge in self._edges:
            self._add_link(edge, [(lanes[row][edge], *self.bands[row]) for row in rows if edge in lanes[row]])
        return y

    def _gpu_height(self, nodes: list[Node]) -> float:
        draft, first = self._draft, int(self._draft.wiring.first_gpu[self._owner])
        instances = max(len(draft.cluster.splits.get(first + node.parts[0], ())) for node in nodes)
        return draft.em * max(5.6 if draft.subject.has_shards else 3.1, 1.8 + 1.45 * instances)

    def _pool_gpus(self, rect: Rect, top: float) -> float:
        draft, unit, owner, pad = self._draft, self._unit, np.array([self._owner]), self._draft.pad
        members = Members("", owner, draft.wiring.first_gpu[owner], unit.gpus, unit.hosts, draft.hosts_of_units(owner))
        return gpu_cells(draft, members, (rect[0] + pad, top + pad, rect[2] - 2 * pad, 16 * draft.em), 3.0) + 2 * pad

    def _add_row(self, nodes: list[Node], top: float, height: float) -> None:
        draft, unit, kind = self._draft, self._unit, nodes[0].kind
        name, forms = part_name(unit, kind), []
        for node in nodes:
            part, node.rect = node.parts[0], (node.rect[0], top, node.rect[2], height)
            node.id = f"u{self._owner}/{f'{kind}s' if self.is_pooled else unit.part_names[part]}"
            number = unit.index_in_kind(part) + (int(draft.wiring.first_gpu[self._owner]) if kind == "gpu" else 0)
            noun = name.short if kind == "pcie" else name.noun
            title = name.counted(len(node.parts)) if self.is_pooled else f"{name.noun} {number}, {name.full}"
            if self.is_pooled:
                forms.append([title, name.short])
            else:
                forms.append([f"{noun} {number}", f"{number}" if kind in ("gpu", "nic") else noun, f"{number}"])
            elements = tuple(Element("part", part, self._owner) for part in node.parts)
            fill, outline = "gpu" if kind == "gpu" and not self.is_pooled else "part", "edge"
            if kind == "nic":
                rail = None if self.is_pooled else unit.rail_of(part)
                fill, outline = draft.rail_fill(rail), draft.rail_colour(rail)
            draft.parts.append(Part(node.id, title, kind, node.rect, fill, outline, elements))
            if kind == "gpu" and not self.is_pooled:
                draft.seat_in_full(number, node.rect)
        if kind != "gpu":
            draft.name_alike([node.rect for node in nodes], forms)

    def _along_row(self, edge: _Edge) -> tuple[Point, ...]:
        """The more parts stand between its ends, the higher it bows over them."""
        upper, lower, em = edge.upper.rect, edge.lower.rect, self._draft.em
        row = sorted(node.rect for node in self._nodes if node.row == edge.upper.row)
        first, last = sorted((row.index(upper), row.index(lower)))
        between = min(last - first - 1, 3)
        if between <= 0:
            return level_link(upper, lower, 0, em)
        stagger = 0.25 if between == 1 and first % 2 else 0  # so that two bows that overlap can be told apart
        bow = (0.1 + 0.35 * between + stagger) * em
        return level_link(upper, lower, -bow, em, (between - 1) * min(0.5 * em, upper[2] / 8))

    def _between_rows(self, edge: _Edge, lanes: Sequence[tuple[float, float, float]]) -> tuple[Point, ...]:
        """`lanes` has the x, the top and the bottom of its way through each row between its ends."""
        upper, lower, em = edge.upper.rect, edge.lower.rect, self._draft.em
        through = [(x, y) for x, top, bottom in lanes for y in (top, bottom)]
        narrower = min(edge.upper, edge.lower, key=lambda node: (round(node.rect[2]), node.kind != "gpu"))
        first_x, last_x = (through[0][0], through[-1][0]) if lanes else (narrower.x, narrower.x)
        start = _port_on(upper, first_x, em), upper[1] + upper[3]
        if lanes and self.is_two_deep and edge.lower.kind == "gpu" and abs(last_x - edge.lower.x) > lower[2] / 2:
            # It has passed beside the upper GPU, and enters the lower one from the side.
            side_x, y = lower[0] + lower[2] if last_x > lower[0] else lower[0], lower[1] + 0.2 * lower[3]
            return start, *through[:-1], *rounded([through[-1], (last_x, y), (side_x, y)], 0.3 * em)
        return start, *through, (_port_on(lower, last_x, em), lower[1])

    def _add_link(self, edge: _Edge, lanes: Sequence[tuple[float, float, float]]) -> None:
        if edge.upper is edge.lower:
            return
        points = self._along_row(edge) if edge.upper.row == edge.lower.row else self._between_rows(edge, lanes)
        elements = tuple(Element("link", index, self._owner) for index in edge.links)
        weight = 2.0 if self.is_pooled else 1.0
        self._draft.links.append(
            Link(edge.upper.id, edge.lower.id, points, edge.technology, edge.technology, weight, elements)
        )

    def ports(self) -> list[Port]:
        unit, ports = self._unit, []
        for node in (node for node in self._nodes if node.kind == "nic"):
            x, y, width, _ = node.rect
            cables: dict[int | None, list[Element]] = defaultdict(list)
            for nic in node.parts:
                cable = next(index for index in unit.links_of_part[nic] if unit.links[index].second == FABRIC)
                cables[unit.rail_of(nic) if unit.rails <= MAX_RAILS_DRAWN else None].append(
                    Element("link", cable, self._owner)
                )
            for at, (rail, elements) in zip(spread(len(cables), x, x + width), cables.items(), strict=True):
                ports.append(Port((at, y), node.id, rail, tuple(elements)))
        return ports


def _port_on(rect: Rect, towards: float, em: float) -> float:
    """Straight across from the other end if the part reaches so far; else off its centre, the more the farther."""
    centre, reach = middle(rect)[0], max(rect[2] / 2 - 0.3 * em, 0)
    away = towards - centre
    return towards if abs(away) <= reach else centre + reach * away / (abs(away) + 1.2 * rect[2])


def level_link(one: Rect, other: Rect, bow: float, em: float, shift: float = 0.0) -> tuple[Point, ...]:
    """Between two parts of a row: straight, or bowed under (or, if negative, over) those that stand between."""
    left, right = sorted((one, other))
    if not bow:
        y = middle(left)[1] + shift
        return (left[0] + left[2], y), (right[0], y)
    y = left[1] + left[3] if bow > 0 else left[1]
    start, end = left[0] + 0.75 * left[2] - shift, right[0] + 0.25 * right[2] + shift
    far = y + bow + math.copysign(1, bow) * shift
    return rounded([(start, y), (start, far), (end, far), (end, y)], 0.5 * em)


def _tree(unit: Unit, parts: list[int]) -> tuple[dict[int, int], dict[int, int]]:
    """Each part's parent on the way to a CPU, and how many links away that is."""
    depth, parent = dict.fromkeys(parts, 0), {}
    reached = [part for part in parts if unit.part_kinds[part] == "cpu"]
    for part in reached:
        if unit.part_kinds[part] not in ("cpu", "pcie"):
            continue
        for child in unit.neighbours(part, "host"):
            if child in depth and child not in parent and unit.part_kinds[child] != "cpu":
                parent[child], depth[child] = part, depth[part] + 1
                reached.append(child)
    return parent, {part: max(steps, 1) if unit.part_kinds[part] == "pcie" else steps for part, steps in depth.items()}


def _columns(unit: Unit, gpus: list[Node], parent: dict[int, int]) -> list[list[Node]]:
    """A square of four or a cube of eight stands two deep, with the columns that are linked as near as can be."""
    numbers = [node.parts[0] for node in gpus]
    linked = set() if unit.boards else {frozenset(link[:2]) for link in unit.links if link.kind == "nvlink"}
    pairs = list(zip(gpus[::2], gpus[1::2], strict=False))
    quads = (numbers[:4], numbers[4:])
    if not (
        len(gpus) in (4, 8)
        and all(frozenset(two) in linked for quad in quads for two in combinations(quad, 2))
        and len(linked) <= 2 * len(gpus)
        and all(parent.get(upper.parts[0]) == parent.get(lower.parts[0]) for upper, lower in pairs)
    ):
        return [[node] for node in gpus]
    columns = [list(pair) for pair in pairs]

    def neighbours_linked(order: list[list[Node]]) -> int:
        return sum(
            frozenset((a.parts[0], b.parts[0])) in linked
            for left, right in pairwise(order)
            for a in left
            for b in right
        )

    return max(columns, [*columns[:2], *columns[:1:-1]], key=neighbours_linked)
