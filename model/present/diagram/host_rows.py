"""The rows of NICs, CPUs and PCIe switches over a box's GPUs, and the links among them."""

import networkx as nx
import numpy as np

from ...core.arrays import Floats
from ...network.unit import Unit
from .drawing import Drawing, layer_of_part
from .wires import HOST, Point, bottom, middle, top

MARGIN = 20
_WIDTHS = {"nic": 100, "pcie": 100, "cpu": 102}
_WIDE_CPU = 150
_LANE = 7
_HIDDEN = 0.01  # the height of a row whose layer is off


def host_tree(unit: Unit) -> dict[int, int]:
    """The part above each PCIe switch, GPU and NIC, on the way to a CPU."""
    graph = nx.Graph([(link.first, link.second) for link in unit.links if link.kind == "host"])
    graph.add_edges_from((-1, cpu) for cpu in unit.parts("cpu"))
    graph.add_node(-1)
    return {part: above for part, above in nx.bfs_predecessors(graph, -1) if above != -1}


def chain(above: dict[int, int], part: int) -> list[int]:
    """From its CPU down to the part."""
    return [*chain(above, above[part]), part] if part in above else [part]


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


def place_host_rows(drawing: Drawing, x_of: dict[int, float], roots: set[int]) -> float:
    """NICs on top, then CPUs, then PCIe switches, each over the GPUs that it serves. Returns the y below them."""
    unit, rects, above = drawing.unit, drawing.rects, host_tree(drawing.unit)
    parts = [part for kind in _WIDTHS for part in unit.parts(kind) if chain(above, part)[0] in roots]
    served = {part: [gpu for gpu in x_of if part in chain(above, gpu)] for part in parts}

    def wanted_x(part: int) -> float:
        if served[part]:
            return float(np.mean([x_of[gpu] for gpu in served[part]]))
        return wanted_x(above[part]) if part in above else drawing.width - MARGIN

    depth = {part: 0 if unit.part_kinds[part] == "nic" else len(chain(above, part)) for part in parts}
    height, gap = {1: (35, 20), 2: (35, 26), 3: (40, 24)}.get(drawing.units_in_hall, (28, 13))
    y = 16.0
    for level in sorted(set(depth.values())):
        row = sorted((part for part in parts if depth[part] == level), key=wanted_x)
        kind = unit.part_kinds[row[0]]
        is_shown = layer_of_part(kind) in drawing.layers
        width = min(_WIDTHS[kind], (drawing.width - 2 * MARGIN) / len(row) - 6)
        pitch = min(width + 16, (drawing.width - 2 * MARGIN - width) / max(len(row) - 1, 1))
        limits = MARGIN + width / 2, drawing.width - MARGIN - width / 2
        for part, x in zip(row, _spread([wanted_x(part) for part in row], pitch, *limits), strict=True):
            rects[part] = x - width / 2, y, width, height if is_shown else _HIDDEN
        for part in row:
            if served[part] and all(above[gpu] == part for gpu in served[part]):  # so that its links drop straight
                _widen(rects, part, row, np.ptp([x_of[gpu] for gpu in served[part]]) + width)
        y += height + gap if is_shown else 2 * _HIDDEN
    # A CPU may be widened up to the nearest link that passes its row, from a NIC down to a PCIe switch.
    passing = [middle(rects[nic])[0] for nic in parts if depth[nic] == 0 and depth.get(above.get(nic, -1), 0) > 1]
    cpus = [part for part in parts if unit.part_kinds[part] == "cpu"]
    for cpu in cpus:  # a CPU has a long name
        centre = middle(rects[cpu])[0]
        room = min(abs(centre - x) for x in (*passing, MARGIN - 8, drawing.width - MARGIN + 8))
        _widen(rects, cpu, cpus, min(2 * room - 16, _WIDE_CPU))
    return y + (0.9 * gap if HOST in drawing.layers else 4)


def _widen(rects: Floats, part: int, row: list[int], width: float) -> None:
    """About its centre, as far as its neighbours allow."""
    centre = middle(rects[part])[0]
    for other in row:
        if other != part:
            width = min(width, 2 * abs(middle(rects[other])[0] - centre) - rects[other, 2] - 12)
    if width > rects[part, 2]:
        rects[part, 0], rects[part, 2] = centre - width / 2, width


def facing_points(first: Floats, second: Floats) -> list[Point]:
    """A straight line between the nearer edges of two boxes."""
    if first[1] == second[1]:
        left, right = sorted((first, second), key=lambda rect: rect[0])
        return [(left[0] + left[2], middle(left)[1]), (right[0], middle(right)[1])]
    upper, lower = sorted((first, second), key=lambda rect: rect[1])

    def towards(rect: Floats, other: Floats) -> float:
        return float(np.clip(0.5 + (middle(other)[0] - middle(rect)[0]) / 500, 0.1, 0.9))

    return [bottom(upper, towards(upper, lower)), top(lower, towards(lower, upper))]


def _host_link_points(drawing: Drawing, first: int, second: int) -> list[Point]:
    """Straight down where one part stands over the other; otherwise out of the parent's side and round a corner."""
    unit, rects = drawing.unit, drawing.rects
    if rects[first, 1] == rects[second, 1]:
        return [(x, y - 0.2 * rects[first, 3]) for x, y in facing_points(rects[first], rects[second])]
    upper, lower = sorted((rects[first], rects[second]), key=lambda rect: rect[1])
    low, high = max(upper[0], lower[0]), min(upper[0] + upper[2], lower[0] + lower[2])
    if high - low >= 8:
        return [((low + high) / 2, bottom(upper)[1]), ((low + high) / 2, lower[1])]
    if "nic" in (unit.part_kinds[first], unit.part_kinds[second]):
        return facing_points(upper, lower)
    is_mirrored = upper[1] > drawing.height / 2 and unit.gpus > 8 and len(unit.boards) == 2
    parent, child = (lower, upper) if is_mirrored else (upper, lower)
    step = middle(child)[0] - middle(parent)[0]
    x = middle(child)[0] - np.sign(step) * 0.27 * child[2]
    along = 0.35 * max(1 - abs(step) / drawing.width * 2, 0)  # a farther child's line runs outside a nearer one's
    y = middle(parent)[1] + parent[3] * along * (-1 if is_mirrored else 1)
    side_x = parent[0] + parent[2] if step > 0 else parent[0]
    return [(side_x, y), (x, y), (x, bottom(child)[1] if is_mirrored else child[1])]


def draw_host_link(drawing: Drawing, link: int) -> None:
    unit, (first, second, *_) = drawing.unit, drawing.unit.links[link]
    points = _host_link_points(drawing, first, second)
    drawing.wire(link, points)
    x, y = np.mean(points, axis=0).tolist()
    if min(first, second) < unit.gpus:
        drawing.keep_room(link, drawing.width / 2, y - 2)
    elif unit.part_kinds[first] == unit.part_kinds[second] == "cpu" or unit.gpus == 1:
        drawing.keep_room(link, x, y)


def draw_cables(drawing: Drawing) -> None:
    """Up through the top edge; those of a lower board go round by the right-hand side."""
    lower = 0
    for link, nic, _ in sorted(drawing.links("network"), key=lambda cable: -drawing.rects[cable[1]][0]):
        rect = drawing.rects[nic]
        points = [top(rect), (middle(rect)[0], 0.0)]
        if rect[1] > drawing.height / 2:
            lower += 1
            y, x = bottom(rect)[1] + _LANE * lower, drawing.width - MARGIN - 18 + _LANE * lower
            points = [bottom(rect), (middle(rect)[0], y), (x, y), (x, 0.0)]
        drawing.wire(link, points)
        drawing.exits.append((drawing.unit.rail_of(nic), points[-1][0]))
