"""The DGX-1: two quads of GPUs, with the links between them."""

from itertools import combinations

import networkx as nx
import numpy as np

from ...network.paths import unit_paths
from ...network.unit import Unit
from .drawing import GPU_HEIGHT, GPU_WIDTH, Drawing, Panel
from .host_rows import MARGIN, draw_cables, draw_host_link, facing_points, host_tree, place_host_rows
from .wires import bottom, top

_COLUMNS = (112, 322, 622, 832)
_COLUMN_OF, _ROW_OF = (1, 1, 0, 0, 2, 2, 3, 3), (0, 1, 1, 0, 0, 1, 1, 0)  # by place
_ROW_PITCH = 172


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
    above = host_tree(unit)

    def split_columns(gpus: list[int]) -> int:
        """The columns whose two GPUs hang from different PCIe switches."""
        return sum(above.get(gpus[i]) != above.get(gpus[i + 1]) for i in range(0, 8, 2))

    return min(matches, key=lambda gpus: (split_columns(gpus), gpus), default=None)


def draw_cube_mesh(drawing: Drawing, places: list[int]) -> None:
    rects = drawing.rects
    drawing.width = _COLUMNS[-1] + GPU_WIDTH + _COLUMNS[0]
    # Each column's host links come down a lane beside it.
    lanes = (_COLUMNS[0] - 40, _COLUMNS[1] + GPU_WIDTH + 34, _COLUMNS[2] - 34, _COLUMNS[3] + GPU_WIDTH + 40)
    lane_of = {gpu: float(lanes[_COLUMN_OF[place]]) for place, gpu in enumerate(places)}
    y = place_host_rows(drawing, lane_of, set(range(len(rects)))) + 34
    for place, gpu in enumerate(places):
        rects[gpu] = _COLUMNS[_COLUMN_OF[place]], y + _ROW_OF[place] * _ROW_PITCH, GPU_WIDTH, GPU_HEIGHT
    drawing.height = y + _ROW_PITCH + GPU_HEIGHT + 68
    _draw_nvlinks(drawing, y)
    for link, first, second in drawing.links("host"):
        gpu, other = sorted((first, second))
        if gpu >= drawing.unit.gpus:
            draw_host_link(drawing, link)
            continue
        place, rect = places.index(gpu), rects[gpu]
        from_left = _COLUMN_OF[place] % 2 == 0
        lane = lane_of[gpu] + (8 if from_left != bool(_ROW_OF[place]) else -8)
        entry = rect[0] + (0 if from_left else rect[2]), rect[1] + 18
        start = (
            float(np.clip(lane, rects[other, 0] + 4, rects[other, 0] + rects[other, 2] - 4)),
            bottom(rects[other])[1],
        )
        drawing.wire(link, [start, *([(lane, y - 42)] if start[0] != lane else []), (lane, entry[1]), entry])
        drawing.keep_room(link, (lanes[0] + lanes[1]) / 2, y - 64)
    draw_cables(drawing)
    drawing.keep_room(drawing.links("nvlink")[0][0], drawing.width / 2, y + _ROW_PITCH + GPU_HEIGHT + 34)
    drawing.panels.append(Panel("domain", (MARGIN, y - 46, drawing.width - 2 * MARGIN, _ROW_PITCH + GPU_HEIGHT + 100)))


def _draw_nvlinks(drawing: Drawing, upper_y: float) -> None:
    for link, first, second in drawing.links("nvlink"):
        left, right = sorted((drawing.rects[first], drawing.rects[second]), key=lambda rect: (rect[0], rect[1]))
        points = facing_points(left, right)
        if right[0] - left[0] > 500:  # from one end to the other, round the outside
            edge, away = (top, -32) if left[1] == upper_y else (bottom, 34)
            (x0, y), (x1, _) = edge(left), edge(right)
            bend = y + away * 0.6
            points = [(x0, y), (x0, bend), (x0 + 14, y + away), (x1 - 14, y + away), (x1, bend), (x1, y)]
        elif left[0] != right[0] and left[1] != right[1]:
            down = left[1] < right[1]
            points = [
                (left[0] + left[2] - 2, left[1] + (left[3] - 2 if down else 2)),
                (right[0] + 2, right[1] + (2 if down else right[3] - 2)),
            ]
        drawing.wire(link, points)
