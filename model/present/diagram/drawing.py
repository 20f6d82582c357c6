"""Where everything in one unit stands. The hall places copies of it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...network.unit import Unit
from .wires import ALWAYS, COARSE, FINE, HOST, NETWORK, NVLINK, Point, Rect, WireList, parallel_lanes

TITLE_HEIGHT = 30
_LAYER_OF = {"nvlink": NVLINK, "host": HOST, "network": NETWORK}
_LANES_ALWAYS_DRAWN = 2
_MAX_LANES_DRAWN = 18


class Panel(NamedTuple):
    """A backdrop: a tray, a power shelf, or the outline of an NVLink domain."""

    role: str
    rect: Rect
    label: str = ""
    gpus: range = range(0)  # what a drag by its handle carries
    handle: Rect = (0, 0, 0, 0)


class Drawing:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.width = self.height = 0.0
        self.fine_scale = 1.1  # the zoom from which single links can be told apart
        self.rects = np.zeros((len(unit.part_names), 4))
        self.panels: list[Panel] = []
        self.wire_list = WireList()
        self.exits: list[tuple[int, float]] = []  # where each rail's cables leave by the top edge: rail, x
        # Seen from afar, a unit is only a grid of GPUs and a band that shows its busiest NVLink.
        self.far_gpus = np.zeros((unit.gpus, 4))
        self.far_band: Rect = (0, 0, 0, 0)

    def links(self, kind: str) -> list[tuple[int, int, int]]:
        """Index, first part and second part."""
        return [(i, link.first, link.second) for i, link in enumerate(self.unit.links) if link.kind == kind]

    def bundle(self, lines: Sequence[Any], links: Sequence[int], detail: int = ALWAYS) -> None:
        pairs = np.unique(self.unit.link_channel[list(links)] // 2)
        self.wire_list.add(lines, pairs, tuple(links), _LAYER_OF[self.unit.links[links[0]].kind], detail)

    def wire(self, link: int, points: Sequence[Point], lane_gap: float = 3.2) -> None:
        """A double link is always drawn double; wider bundles open up from close by."""
        lanes = min(self.unit.links[link].lanes, _MAX_LANES_DRAWN)
        if lanes <= _LANES_ALWAYS_DRAWN and not self.unit.boards:
            self.bundle(parallel_lanes(points, lanes, 9), [link])
        elif lanes == 1:
            self.bundle([points], [link])
        else:
            self.bundle([points], [link], COARSE)
            self.bundle(parallel_lanes(points, lanes, lane_gap), [link], FINE)

    def fill_far_view(self, area: Rect, columns: int) -> None:
        rows, index = -(-self.unit.gpus // columns), np.arange(self.unit.gpus)
        width, height = area[2] / columns, area[3] / rows
        corner = area[0] + index % columns * width, area[1] + index // columns * height
        self.far_gpus = np.column_stack([*corner, np.full(len(index), width), np.full(len(index), height)])
