"""Where everything in one unit stands. The hall places copies of it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...network.unit import Unit
from .link_classes import LinkClass, unit_link_classes
from .wires import ALWAYS, COARSE, FINE, HOST, NETWORK, NO_RAIL, NVLINK, Point, Rect, WireList, parallel_lanes

GPU_WIDTH, GPU_HEIGHT = 106, 92  # in a box
_LANES_ALWAYS_DRAWN = 2
_MAX_LANES_DRAWN = 18


class Panel(NamedTuple):
    """A backdrop: a tray, a shelf, a backplane, the network beyond a lone unit, an NVLink domain; or a heading."""

    role: str
    rect: Rect
    labels: tuple[str, ...] = ()  # the fullest first
    gpus: range = range(0)  # what a drag by its handle carries
    handle: Rect = (0, 0, 0, 0)


def layer_of_part(kind: str) -> int:
    return {"nvswitch": NVLINK, "nic": NETWORK}.get(kind, HOST)


class Drawing:
    def __init__(self, unit: Unit, layers: tuple[int, ...], units_in_hall: int) -> None:
        self.unit = unit
        self.layers = layers  # the others take no room
        self.units_in_hall = units_in_hall
        self.width = self.height = 0.0
        self.fine_scale = 1.5  # the zoom from which single links can be told apart
        self.host_scale = 0.0  # the zoom from which CPUs, NICs and their links are drawn
        self.rects = np.zeros((len(unit.part_names), 4))
        self.caption: Rect = (0, 0, 0, 0)  # under the parts, where no cable runs; a lone unit has none
        self.panels: list[Panel] = []
        self.wire_list = WireList()
        self.routes: dict[int, Sequence[Any]] = {}  # the line that a message follows along each link
        self.label_spots: dict[LinkClass, Point] = {}
        self.exits: list[tuple[int, float]] = []  # where each rail's cables leave by the top edge: rail, x
        # Seen from afar, a unit is only a grid of GPUs and a band that shows its busiest NVLink.
        self.far_gpus = np.zeros((unit.gpus, 4))
        self.far_band: Rect = (0, 0, 0, 0)
        self._class_of = {link: each for each in unit_link_classes(unit) for link in each.links}

    def links(self, kind: str) -> list[tuple[int, int, int]]:
        """Index, first part and second part."""
        return [(i, link.first, link.second) for i, link in enumerate(self.unit.links) if link.kind == kind]

    def bundle(self, lines: Sequence[Any], links: Sequence[int], detail: int = ALWAYS) -> None:
        unit, link_class = self.unit, self._class_of[links[0]]
        rails = {unit.rail_of(unit.links[link].first) for link in links} if link_class.tier == "cable" else set()
        pairs = np.unique(unit.link_channel[list(links)] // 2)
        rail = rails.pop() if len(rails) == 1 else NO_RAIL
        self.wire_list.add(lines, pairs, tuple(links), link_class, detail, rail)

    def wire(self, link: int, points: Sequence[Point], lane_gap: float = 3.2, detail: int = ALWAYS) -> None:
        """A double link is always drawn double; wider bundles open up from close by."""
        self.routes[link] = points
        lanes = min(self.unit.links[link].lanes, _MAX_LANES_DRAWN)
        if lanes == 1 or detail == FINE:
            self.bundle([points], [link], detail)
        elif lanes <= _LANES_ALWAYS_DRAWN and not self.unit.boards:
            self.bundle(parallel_lanes(points, lanes, 9), [link])
        else:
            self.bundle([points], [link], COARSE)
            self.bundle(parallel_lanes(points, lanes, lane_gap), [link], FINE)

    def keep_room(self, link: int, x: float, y: float) -> None:
        """For the label of this link's class."""
        self.label_spots.setdefault(self._class_of[link].key, (x, y))

    def add_caption(self, height: float) -> None:
        if self.units_in_hall > 1:
            self.caption = (12, self.height - 8, self.width - 24, height)
            self.height += height - 6

    def fill_far_view(self, area: Rect, columns: int) -> None:
        rows, index = math.ceil(self.unit.gpus / columns), np.arange(self.unit.gpus)
        width, height = area[2] / columns, area[3] / rows
        corner = area[0] + index % columns * width, area[1] + index // columns * height
        self.far_gpus = np.column_stack([*corner, np.full(len(index), width), np.full(len(index), height)])
