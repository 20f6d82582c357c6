"""Boxes as their users know them: a GPU row over its switches, two facing boards, or the cube mesh."""

import numpy as np

from ...network.paths import unit_paths
from ...network.unit import Unit
from .cube_mesh import cube_mesh_places, draw_cube_mesh
from .drawing import GPU_HEIGHT, GPU_WIDTH, Drawing, Panel
from .host_rows import MARGIN, chain, draw_cables, draw_host_link, host_tree, place_host_rows
from .wires import ALWAYS, COARSE, FINE, NETWORK, Point, bottom, bounds, middle, top

_PITCH, _MIN_WIDTH, _TALL_GPU = 116, 330, 128
_MAX_BOXES_WITH_FANS = 3  # in a larger hall, a bar stands for a box's NVLinks until the zoom can tell them apart


def draw_box(drawing: Drawing) -> None:
    unit = drawing.unit
    if places := cube_mesh_places(unit):
        draw_cube_mesh(drawing, places)
    else:
        boards = list(unit.boards.values())
        has_two_boards = len(boards) == 2 and len(boards[0]) + len(boards[1]) == unit.gpus
        faces = has_two_boards and unit.gpus > 8 and _hosts_apart(unit, boards)
        _draw_rows(drawing, boards if faces else [_row_order(unit)])
    drawing.add_caption(38 if drawing.units_in_hall <= _MAX_BOXES_WITH_FANS else 50)
    has_band = bool(unit.machine.nvlinks)
    drawing.fill_far_view((0, 0, drawing.width, drawing.height * (0.62 if has_band else 1)), min(unit.gpus, 8))
    drawing.far_band = (0, drawing.height * 0.64, drawing.width, drawing.height * 0.36 if has_band else 0)


def _hosts_apart(unit: Unit, boards: list[list[int]]) -> bool:
    above = host_tree(unit)
    first, second = ({chain(above, gpu)[0] for gpu in board} for board in boards)
    return not first & second


def _row_order(unit: Unit) -> list[int]:
    """GPUs that share a PCIe switch or a socket stand together, so that no host link crosses another."""
    above = host_tree(unit)
    chains = [chain(above, gpu) for gpu in range(unit.gpus)]
    first_gpu = {part: gpu for gpu, parts in reversed(list(enumerate(chains))) for part in parts}
    return sorted(range(unit.gpus), key=lambda gpu: [first_gpu[part] for part in chains[gpu]])


def _place_row(drawing: Drawing, gpus: list[int], is_whole: bool) -> list[int]:
    """A row of GPUs, with its host parts above and its switches below. Returns all those parts."""
    unit, rects, above = drawing.unit, drawing.rects, host_tree(drawing.unit)
    left = (drawing.width - len(gpus) * _PITCH) / 2
    x_of = {gpu: left + (i + 0.5) * _PITCH for i, gpu in enumerate(gpus)}
    roots = {chain(above, part)[0] for part in (range(len(rects)) if is_whole else gpus)}
    y = place_host_rows(drawing, x_of, roots)
    # A few boxes side by side have height to spare, which lets each GPU keep its number over its chip.
    gpu_height = _TALL_GPU if is_whole and 1 < drawing.units_in_hall <= _MAX_BOXES_WITH_FANS else GPU_HEIGHT
    for gpu, x in x_of.items():
        rects[gpu] = x - GPU_WIDTH / 2, y, GPU_WIDTH, gpu_height
    switches = [s for s in unit.parts("nvswitch") if is_whole or unit.boards[unit.node_of_part[s]] == gpus]
    pitch = min(len(gpus) * _PITCH / max(len(switches), 1), 232)
    drop, height = (96, 36) if drawing.units_in_hall <= _MAX_BOXES_WITH_FANS else (68, 44)
    for i, switch in enumerate(switches):
        centre = drawing.width / 2 + (i - (len(switches) - 1) / 2) * pitch
        rects[switch] = centre - pitch * 0.44, y + gpu_height + drop, pitch * 0.88, height
    hosts = (part for kind in ("pcie", "cpu", "nic") for part in unit.parts(kind) if chain(above, part)[0] in roots)
    return [*gpus, *switches, *hosts]


def _draw_rows(drawing: Drawing, rows: list[list[int]]) -> None:
    unit, rects, is_facing = drawing.unit, drawing.rects, len(rows) > 1
    row_width = max(map(len, rows)) * _PITCH + 2 * MARGIN + (36 if is_facing else 0)
    drawing.width = max(row_width, unit.counts["nic"] * 70 // len(rows), _MIN_WIDTH)
    halves = [_place_row(drawing, gpus, not is_facing) for gpus in rows]
    lowest = max(bottom(bounds(rects[half]))[1] for half in halves)
    if is_facing:
        drawing.height = 2 * lowest + 56
        rects[halves[1], 1] = drawing.height - rects[halves[1], 1] - rects[halves[1], 3]
        if NETWORK in drawing.layers:  # for the lower board's cables
            drawing.height += 24
    else:
        lowest = max(lowest, _draw_direct_links(drawing, rows[0]))
        drawing.height = lowest + MARGIN
    _draw_switch_links(drawing)
    for link, first, second in drawing.links("host"):
        if is_facing and (first in halves[0]) != (second in halves[0]):
            (x0, y0), (x1, y1) = ((rects[part, 0], middle(rects[part])[1]) for part in (first, second))
            drawing.wire(link, [(x0, y0), (14, y0), (14, y1), (x1, y1)])
        else:
            draw_host_link(drawing, link)
    draw_cables(drawing)
    _add_domain_panels(drawing, np.concatenate(rows).tolist(), is_facing, lowest)


def _add_domain_panels(drawing: Drawing, order: list[int], is_facing: bool, lowest: float) -> None:
    """A backdrop for each NVLink domain whose GPUs stand together."""
    unit, rects = drawing.unit, drawing.rects
    for domain in unit_paths(unit, frozenset()).nvlink_domains:
        places = sorted(map(order.index, domain))
        if len(domain) > 1 and places[-1] - places[0] == len(domain) - 1:
            switches = [
                s for s in unit.parts("nvswitch") if is_facing or domain[0] in unit.boards[unit.node_of_part[s]]
            ]
            x, y, width, height = bounds(rects[[*domain, *switches]], 5)
            drawing.panels.append(Panel("domain", (x, y, width, height + 3 if unit.boards else lowest + 8 - y)))


def _arc(start: Point, end: Point, depth: float) -> list[Point]:
    angles = np.linspace(np.pi, 0, 21)
    xs = (start[0] + end[0]) / 2 + (end[0] - start[0]) / 2 * np.cos(angles)
    return list(zip(xs, start[1] + depth * np.sin(angles), strict=True))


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
            lowest = max(lowest, start[1] + depth + 26)
    if lowest:
        drawing.keep_room(drawing.links("nvlink")[0][0], drawing.width / 2, lowest - 10)
    return lowest


def _draw_switch_links(drawing: Drawing) -> None:
    """Each link has its own port at both ends, in the order of the far ends."""
    unit, rects = drawing.unit, drawing.rects
    has_bars = drawing.units_in_hall > _MAX_BOXES_WITH_FANS

    def port(part: int, other: int) -> Point:
        is_below = rects[other][1] > rects[part][1]
        peers = sorted(
            (p for p in unit.neighbours(part, "nvlink") if (rects[p][1] > rects[part][1]) == is_below),
            key=lambda p: rects[p][0],
        )
        return (bottom if is_below else top)(rects[part], 0.06 + 0.88 * (peers.index(other) + 0.5) / len(peers))

    by_board: dict[int, list[int]] = {}
    for link, first, second in drawing.links("nvlink"):
        points = [port(first, second), port(second, first)]
        if min(first, second) >= unit.gpus:
            drawing.wire(link, points, lane_gap=8)
            drawing.keep_room(link, drawing.width / 2, (points[0][1] + points[1][1]) / 2)
        elif max(first, second) >= unit.gpus:
            drawing.wire(link, points, min(1.5, 8 / unit.links[link].lanes), FINE if has_bars else ALWAYS)
            by_board.setdefault(unit.node_of_part[max(first, second)], []).append(link)
    for links in by_board.values():
        ends = np.array([end for link in links for end in drawing.routes[link]])
        drawing.keep_room(links[0], *ends.mean(axis=0).tolist())
        if has_bars:
            drawing.fine_scale = 0.6
            _draw_bar(drawing, links, float(ends[:, 1].mean()))


def _draw_bar(drawing: Drawing, links: list[int], y: float) -> None:
    xs = []
    for part in sorted({end for link in links for end in drawing.unit.links[link][:2]}):
        start = (bottom if drawing.rects[part, 1] < y else top)(drawing.rects[part])
        own = [link for link in links if part in drawing.unit.links[link][:2]]
        drawing.bundle([[start, (start[0], y)]], own, COARSE)
        xs.append(start[0])
    drawing.bundle([[(min(xs), y), (max(xs), y)]], links, COARSE)
