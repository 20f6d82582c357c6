"""Boxes as their users know them: a GPU row over its switches, two facing boards, or the cube mesh."""

from itertools import combinations

import networkx as nx
import numpy as np

from ...network.paths import unit_paths
from ...network.unit import Unit
from .drawing import TITLE_HEIGHT, Drawing, Panel
from .wires import Point, bottom, bounds, middle, top

_GPU_WIDTH, _GPU_HEIGHT, _PITCH = 104, 92, 116
_MARGIN, _MIN_WIDTH = 22, 330
_SMALL_HEIGHT, _HOST_ROW = 22, 38
_SMALL_WIDTHS = {"nic": 62, "pcie": 74, "cpu": 84}
_SWITCH_HEIGHT, _FAN_HEIGHT = 36, 84
_LANE = 7


def draw_box(unit: Unit) -> Drawing:
    drawing = Drawing(unit)
    if places := cube_mesh_places(unit):
        _draw_cube_mesh(drawing, places)
    else:
        boards = list(unit.boards.values())
        faces = len(boards) == 2 and len(boards[0]) + len(boards[1]) == unit.gpus > 8 and _hosts_apart(unit, boards)
        _draw_rows(drawing, boards if faces else [_row_order(unit)])
    has_band = bool(unit.machine.nvlinks)
    drawing.fill_far_view((0, 0, drawing.width, drawing.height * (0.8 if has_band else 1)), min(unit.gpus, 8))
    drawing.far_band = (0, drawing.height * 0.84, drawing.width, drawing.height * 0.16 * has_band)
    return drawing


def _host_tree(unit: Unit) -> dict[int, int]:
    """The part above each PCIe switch, GPU and NIC, on the way to a CPU."""
    graph = nx.Graph([(link.first, link.second) for link in unit.links if link.kind == "host"])
    graph.add_edges_from((-1, cpu) for cpu in unit.parts("cpu"))
    graph.add_node(-1)
    return {part: above for part, above in nx.bfs_predecessors(graph, -1) if above != -1}


def _chain(above: dict[int, int], part: int) -> list[int]:
    return [*_chain(above, above[part]), part] if part in above else [part]


def _hosts_apart(unit: Unit, boards: list[list[int]]) -> bool:
    above = _host_tree(unit)
    first, second = ({_chain(above, gpu)[0] for gpu in board} for board in boards)
    return not first & second


def _row_order(unit: Unit) -> list[int]:
    """GPUs that share a PCIe switch or a socket stand together, so that no host link crosses another."""
    above = _host_tree(unit)
    chains = [_chain(above, gpu) for gpu in range(unit.gpus)]
    first_gpu = {part: gpu for gpu, chain in reversed(list(enumerate(chains))) for part in chain}
    return sorted(range(unit.gpus), key=lambda gpu: [first_gpu[part] for part in chains[gpu]])


def _spread(wanted: list[float], gap: float, low: float, high: float) -> list[float]:
    """Ascending positions, moved as little as keeps them `gap` apart and inside the limits."""
    runs: list[list[float]] = []
    for position in wanted:
        runs.append([position])
        while len(runs) > 1 and np.mean(runs[-1]) - np.mean(runs[-2]) < gap * (len(runs[-1]) + len(runs[-2])) / 2:
            runs[-2:] = [runs[-2] + runs[-1]]
    spread = np.array([np.mean(run) + gap * (i - (len(run) - 1) / 2) for run in runs for i in range(len(run))])
    steps = gap * np.arange(len(spread))
    return np.clip(spread, low + steps, high - steps[::-1]).tolist()


def _place_host(drawing: Drawing, x_of: dict[int, float], roots: set[int]) -> float:
    """NICs on top, then CPUs, then PCIe switches, each over what it serves. Returns the y below them."""
    unit, above = drawing.unit, _host_tree(drawing.unit)
    parts = [part for kind in ("pcie", "cpu", "nic") for part in unit.parts(kind) if _chain(above, part)[0] in roots]
    served = {part: [x for gpu, x in x_of.items() if part in _chain(above, gpu)] for part in parts}

    def wanted_x(part: int) -> float:
        if served[part]:
            return float(np.mean(served[part]))
        aside = 70 * (unit.part_kinds[above[part]] == "cpu" and len(x_of) > 1) if part in above else 0
        return wanted_x(above[part]) + aside if part in above else drawing.width - _MARGIN

    depth = {part: 0 if unit.part_kinds[part] == "nic" else len(_chain(above, part)) for part in parts}
    y = TITLE_HEIGHT + 4
    for level in sorted(set(depth.values())):
        row = sorted((part for part in parts if depth[part] == level), key=wanted_x)
        width = min(_SMALL_WIDTHS[unit.part_kinds[row[0]]], (drawing.width - 2 * _MARGIN) / len(row) - 6)
        for part, x in zip(
            row,
            _spread([wanted_x(p) for p in row], width + 6, _MARGIN + width / 2, drawing.width - _MARGIN - width / 2),
            strict=True,
        ):
            drawing.rects[part] = x - width / 2, y, width, _SMALL_HEIGHT
        y += _HOST_ROW
    return y + 6


def _facing_points(first: np.ndarray, second: np.ndarray) -> list[Point]:
    """A straight line between the nearer edges of two boxes."""
    if first[1] == second[1]:
        left, right = sorted((first, second), key=lambda rect: rect[0])
        return [(left[0] + left[2], middle(left)[1]), (right[0], middle(right)[1])]
    upper, lower = sorted((first, second), key=lambda rect: rect[1])

    def towards(rect: np.ndarray, other: np.ndarray) -> float:
        return float(np.clip(0.5 + (middle(other)[0] - middle(rect)[0]) / 500, 0.1, 0.9))

    return [bottom(upper, towards(upper, lower)), top(lower, towards(lower, upper))]


def _draw_cables(drawing: Drawing) -> None:
    """Up through the top edge; those of a lower board go round by the right-hand side."""
    lower = 0
    for link, nic, _ in sorted(drawing.links("network"), key=lambda cable: -drawing.rects[cable[1]][0]):
        rect = drawing.rects[nic]
        points = [top(rect), (middle(rect)[0], 0.0)]
        if rect[1] > drawing.height / 2:
            lower += 1
            y, x = bottom(rect)[1] + _LANE * lower, drawing.width - _MARGIN + 4 * lower
            points = [bottom(rect), (middle(rect)[0], y), (x, y), (x, 0.0)]
        drawing.wire(link, points)
        drawing.exits.append((drawing.unit.rail_of(nic), points[-1][0]))


def _arc(start: Point, end: Point, depth: float) -> list[Point]:
    angles = np.linspace(np.pi, 0, 21)
    return list(
        zip(
            (start[0] + end[0]) / 2 + (end[0] - start[0]) / 2 * np.cos(angles),
            start[1] + depth * np.sin(angles),
            strict=True,
        )
    )


def _draw_rows(drawing: Drawing, rows: list[list[int]]) -> None:
    unit, rects, above = drawing.unit, drawing.rects, _host_tree(drawing.unit)
    drawing.width = max(max(map(len, rows)) * _PITCH + 2 * _MARGIN, unit.counts["nic"] * 50 // len(rows), _MIN_WIDTH)
    halves, lowest = [], 0.0
    for gpus in rows:
        left = (drawing.width - len(gpus) * _PITCH) / 2
        x_of = {gpu: left + (i + 0.5) * _PITCH for i, gpu in enumerate(gpus)}
        roots = {_chain(above, part)[0] for part in (gpus if len(rows) > 1 else range(len(rects)))}
        y = _place_host(drawing, x_of, roots)
        for gpu, x in x_of.items():
            rects[gpu] = x - _GPU_WIDTH / 2, y, _GPU_WIDTH, _GPU_HEIGHT
        switches = [s for s in unit.parts("nvswitch") if len(rows) == 1 or unit.boards[unit.node_of_part[s]] == gpus]
        pitch = min(len(gpus) * _PITCH / max(len(switches), 1), 220)
        for i, switch in enumerate(switches):
            centre = drawing.width / 2 + (i - (len(switches) - 1) / 2) * pitch
            rects[switch] = centre - pitch * 0.4, y + _GPU_HEIGHT + _FAN_HEIGHT, pitch * 0.8, _SWITCH_HEIGHT
        halves.append(
            [
                *gpus,
                *switches,
                *(
                    p
                    for p in range(unit.gpus, len(rects))
                    if _chain(above, p)[0] in roots and p not in unit.parts("nvswitch")
                ),
            ]
        )
        lowest = max(lowest, bottom(bounds(rects[halves[-1]]))[1])
    if len(rows) > 1:
        drawing.height = 2 * lowest + 56
        rects[halves[1], 1] = drawing.height - rects[halves[1], 1] - rects[halves[1], 3]
    else:
        lowest = max(lowest, _draw_direct_links(drawing, rows[0]))
        drawing.height = lowest + _MARGIN
    _draw_switch_links(drawing)
    for link, first, second in drawing.links("host"):
        points = _facing_points(rects[first], rects[second])
        if len(rows) > 1 and (first in halves[0]) != (second in halves[0]):
            points = [
                (rects[first][0], middle(rects[first])[1]),
                (8, middle(rects[first])[1]),
                (8, middle(rects[second])[1]),
                (rects[second][0], middle(rects[second])[1]),
            ]
        drawing.wire(link, points)
    _draw_cables(drawing)
    for domain in unit_paths(unit, frozenset()).nvlink_domains:
        places = sorted(np.concatenate(rows).tolist().index(gpu) for gpu in domain)
        if len(domain) > 1 and places[-1] - places[0] == len(domain) - 1:
            x, y, width, height = bounds(
                rects[
                    [
                        *domain,
                        *(
                            s
                            for s in unit.parts("nvswitch")
                            if domain[0] in unit.boards[unit.node_of_part[s]] or len(rows) > 1
                        ),
                    ]
                ],
                5,
            )
            drawing.panels.append(Panel("domain", (x, y, width, height if unit.boards else lowest + 8 - y)))


def _draw_direct_links(drawing: Drawing, order: list[int]) -> float:
    """As arcs under the row, the longer the deeper. Returns the lowest y."""
    lowest = 0.0
    for link, first, second in drawing.links("nvlink"):
        if max(first, second) < drawing.unit.gpus:
            left, right = sorted((first, second), key=order.index)
            span = order.index(right) - order.index(left)
            inset = 0.5 * span / max(len(order) - 1, 2)
            start, end = bottom(drawing.rects[left], 0.92 - inset), bottom(drawing.rects[right], 0.08 + inset)
            lanes = min(drawing.unit.links[link].lanes, 18)
            depth = 14 + 30 * span**0.8 + lanes
            drawing.wire(link, _arc(start, end, depth), lane_gap=min(3.2, 20 / lanes))
            lowest = max(lowest, start[1] + depth + 10)
    return lowest


def _draw_switch_links(drawing: Drawing) -> None:
    """Each link has its own port at both ends, in the order of the far ends."""
    unit, rects = drawing.unit, drawing.rects

    def port(part: int, other: int) -> Point:
        is_below = rects[other][1] > rects[part][1]
        peers = sorted(
            (p for p in unit.neighbours(part, "nvlink") if (rects[p][1] > rects[part][1]) == is_below),
            key=lambda p: rects[p][0],
        )
        return (bottom if is_below else top)(rects[part], 0.06 + 0.88 * (peers.index(other) + 0.5) / len(peers))

    for link, first, second in drawing.links("nvlink"):
        if max(first, second) >= unit.gpus:
            drawing.wire(
                link,
                [port(first, second), port(second, first)],
                lane_gap=min(1.5, 8 / unit.links[link].lanes) if min(first, second) < unit.gpus else 8,
            )


def cube_mesh_places(unit: Unit) -> list[int] | None:
    """The GPU at each of the DGX-1's eight places, if this is its cube mesh under any numbering."""
    mesh = nx.Graph(list(unit_paths(unit, frozenset()).direct_lanes))
    if unit.gpus != 8 or mesh.number_of_edges() != 16:
        return None
    template = nx.Graph([*combinations(range(4), 2), *combinations(range(4, 8), 2), *((i, i + 4) for i in range(4))])
    matches = (
        [match[place] for place in range(8)]
        for match in nx.isomorphism.GraphMatcher(template, mesh).isomorphisms_iter()
    )
    above = _host_tree(unit)
    return min(
        matches,
        key=lambda gpus: (sum(above.get(gpus[i]) != above.get(gpus[i + 1]) for i in range(0, 8, 2)), gpus),
        default=None,
    )


def _draw_cube_mesh(drawing: Drawing, places: list[int]) -> None:
    rects = drawing.rects
    columns, column_of, row_of = (84, 324, 564, 804), (1, 1, 0, 0, 2, 2, 3, 3), (0, 1, 1, 0, 0, 1, 1, 0)
    drawing.width = columns[-1] + _GPU_WIDTH + columns[0]
    # Each column's host links come down a lane beside it.
    lanes = (columns[0] - 40, columns[1] + _GPU_WIDTH + 34, columns[2] - 34, columns[3] + _GPU_WIDTH + 40)
    y = (
        _place_host(drawing, {gpu: lanes[column_of[place]] for place, gpu in enumerate(places)}, set(range(len(rects))))
        + 34
    )
    for place, gpu in enumerate(places):
        rects[gpu] = columns[column_of[place]], y + row_of[place] * 190, _GPU_WIDTH, _GPU_HEIGHT
    drawing.height = y + 190 + _GPU_HEIGHT + 66
    for link, first, second in drawing.links("nvlink"):
        left, right = sorted((rects[first], rects[second]), key=lambda rect: (rect[0], rect[1]))
        points = _facing_points(left, right)
        if right[0] - left[0] > 500:
            edge, away = (top, -34) if left[1] == y else (bottom, 34)
            (x0, y0), (x1, _) = edge(left), edge(right)
            points = [
                (x0, y0),
                (x0, y0 + away * 0.6),
                (x0 + 14, y0 + away),
                (x1 - 14, y0 + away),
                (x1, y0 + away * 0.6),
                (x1, y0),
            ]
        elif left[0] != right[0] and left[1] != right[1]:
            down = left[1] < right[1]
            points = [
                (left[0] + left[2] - 4, left[1] + (left[3] - 4 if down else 4)),
                (right[0] + 4, right[1] + (4 if down else right[3] - 4)),
            ]
        drawing.wire(link, points)
    for link, first, second in drawing.links("host"):
        gpu, other = sorted((first, second))
        points = _facing_points(rects[first], rects[second])
        if gpu < drawing.unit.gpus:
            place, rect = places.index(gpu), rects[gpu]
            from_left = column_of[place] % 2 == 0
            lane = lanes[column_of[place]] + (6 if from_left != bool(row_of[place]) else -6)
            entry = rect[0] + (0 if from_left else rect[2]), rect[1] + 18
            start = (
                float(np.clip(lane, rects[other][0] + 4, rects[other][0] + rects[other][2] - 4)),
                bottom(rects[other])[1],
            )
            points = [start, *([(lane, y - 42)] if start[0] != lane else []), (lane, entry[1]), entry]
        drawing.wire(link, points)
    _draw_cables(drawing)
    drawing.panels.append(Panel("domain", (_MARGIN / 2, y - 46, drawing.width - _MARGIN, 190 + _GPU_HEIGHT + 98)))
