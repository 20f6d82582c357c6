"""A schematic while it is laid out: its sheet, and the room kept on it for all that a report will fill in."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ...core.arrays import Floats, Ints
from ...network.cluster import Cluster
from ...network.parts import Element
from ..diagram.link_classes import LinkClass
from ..diagram.scene import Look
from ..diagram.wires import Point, Rect
from .differences import Topic, sites_of
from .remarks import Remark, remarks_on
from .sheet import Mark, Page, Part, Sheet

ICON_EM = 1.3  # the indent of a remark
MAX_RAILS_DRAWN = 16
_RAIL_COLOURS = 8
_NARROW_EM = 56
_POINTED_AT = ("note", "kept")  # by a callout or a highlight, so they need no remark where the part is drawn


class Subject(NamedTuple):
    """All that a layout depends on, besides its page."""

    cluster: Cluster
    look: Look
    in_full: frozenset[int]  # hosts
    differences: Sequence[list[Topic]]  # of each report that the layout must serve
    has_shards: bool
    has_traffic: bool
    rates: Sequence[Floats] = ()  # on every channel, in each of those reports
    is_brief: bool = False  # folds have fewer lots and smaller cells


class Port(NamedTuple):
    """Where a cable comes down on a block."""

    at: Point
    part: str
    rail: int | None  # None for all of them at once
    elements: tuple[Element, ...] = ()


class Drawn(NamedTuple):
    bottom: float
    ports: list[Port]
    frame: str = ""


class Block(Protocol):
    """Something that takes any width between two, and is as tall as that makes it."""

    gutter: float  # on its left, for words; no cable crosses it
    is_labelled: bool  # false if the gutter of another block like it has the words for both
    min_width: float
    max_width: float

    def draw(self, x: float, y: float, width: float, beside: float = 0.0) -> Drawn:
        """`beside` is the bottom of what stands on its left."""
        ...


class Zone(NamedTuple):
    """A frame or fold, as the pointer meets it."""

    rect: Rect
    handle: Rect
    carries: range | None  # GPUs
    hosts: Ints  # those that a click on the handle folds, or the one that it unfolds
    is_open: bool
    has_devices: bool = False  # so that a drop anywhere in it goes to the nearest


class Remarks(NamedTuple):
    rect: Rect
    is_one_unit: bool
    drawn: frozenset[Element]  # those pointed at that have a part to themselves


class Holdings(NamedTuple):
    rect: Rect
    devices: Ints


class Meter(NamedTuple):
    """Room for the rate that the busiest of some channels carries."""

    rect: Rect
    link_class: LinkClass
    noun: str
    channels: Ints
    pooled: int = 1  # the trunks that each channel stands for


class Draft(Sheet):
    def __init__(self, subject: Subject, page: Page, em: int) -> None:
        super().__init__(page, em)
        self.subject = subject
        self.cluster = cluster = subject.cluster
        self.wiring = cluster.wiring
        self.look = subject.look
        self.sites = sites_of(self.wiring)
        self.host_of_device = self.sites.host_of_gpu[cluster.gpu_of]
        self.topics = [topic for topics in subject.differences for topic in topics]
        self.is_narrow = page.width_px < _NARROW_EM * em
        self.pad = (0.4 if self.is_narrow else 0.55) * em
        # A wide page gives some of its width to the words, which then need fewer lines.
        spare_em = max(page.width_px / em - 68, 0) if len(subject.in_full) == 1 else 0
        self.gutter = em * (10.9 if self.is_narrow else min(12.9 + 0.27 * spare_em, 22))
        self.bounds: Rect = (0, 0, 0, 0)
        self.is_cut_short = False  # a tray that was asked for had no room
        self.one_row_px = 0.0  # the width in which no block would have to go beneath another
        self.device_rects = np.zeros((cluster.devices, 4))
        self.is_in_full = np.zeros(cluster.devices, dtype=bool)
        self.gpus_in_full: dict[int, Rect] = {}
        self.has_own_cell = np.zeros(cluster.devices, dtype=bool)
        self.swatch_of_device = np.full(cluster.devices, -1)  # the patch of colour that shows a folded device's shard
        self.swatch_rects: list[Floats] = []
        self.zones: list[Zone] = []
        self.holdings: list[Holdings] = []
        self.meters: list[Meter] = []
        self.remarks: list[Remarks] = []
        self.remarks_of_site = np.full(self.sites.core + 1, -1)
        self.home_of_remarks: list[str] = []  # the part that each is about
        self.remark_anchors: dict[Element, Rect] = {}

    def devices_of_hosts(self, hosts: Ints | Sequence[int]) -> Ints:
        is_chosen = np.zeros(self.sites.hosts, dtype=bool)
        is_chosen[hosts] = True
        return is_chosen[self.host_of_device].nonzero()[0]

    def hosts_of_units(self, units: Ints | Sequence[int]) -> Ints:
        is_chosen = np.zeros(self.wiring.units, dtype=bool)
        is_chosen[units] = True
        return np.flatnonzero(is_chosen[self.sites.unit_of_host])

    def sites_of_units(self, units: Ints | Sequence[int]) -> Ints:
        return np.concatenate([self.hosts_of_units(units), np.add(units, self.sites.first_unit)])

    def rail_colour(self, rail: int | None) -> str:
        return "network" if rail is None or self.wiring.fabric.rails == 1 else f"rail{rail % _RAIL_COLOURS}"

    def rail_fill(self, rail: int | None) -> str:
        """Where there are shards, a coloured fill is always one of them."""
        return "part" if self.subject.has_shards else f"pale {self.rail_colour(rail)}"

    def seat_in_full(self, gpu: int, rect: Rect) -> None:
        """The instances of a split GPU stand one above another, under its name."""
        if gpu in self.cluster.splits:
            devices, (x, y, width, height) = np.flatnonzero(self.cluster.gpu_of == gpu), rect
            margin, step = 0.2 * self.em, (height - 1.7 * self.em) / len(devices)
            for i, device in enumerate(devices):
                top = y + 1.6 * self.em + i * step
                self.device_rects[device] = x + margin, top, width - 2 * margin, step - margin / 2
            self.is_in_full[devices] = True
        else:
            self.device_rects[gpu], self.is_in_full[gpu] = rect, True
        self.gpus_in_full[gpu] = rect

    def add_swatches(self, rects: Floats, devices: Ints, swatches: Ints) -> None:
        self.swatch_of_device[devices] = swatches + sum(map(len, self.swatch_rects))
        self.swatch_rects.append(rects)

    def remarks_in(self, slot: int, topics: Sequence[Topic]) -> Iterator[tuple[Remark, list[str]]]:
        """Each with its lines."""
        rect, is_one_unit, drawn = self.remarks[slot]
        for remark in remarks_on(self.cluster, topics, self.remarks_of_site == slot, is_one_unit):
            if remark.kind not in _POINTED_AT or not drawn.issuperset(remark.elements):
                yield remark, self.wrapped(remark.phrases, rect[2] - ICON_EM * self.em)

    def keep_for_remarks(self, sites: Ints | Sequence[int], home: str, x: float, y: float, width: float) -> float:
        """Returns the height that the remarks on these sites need."""
        units, drawn = self.sites.unit_of_site[sites], frozenset[Element]()
        if noted := {each for topic in self.topics if topic.kind in _POINTED_AT for each in topic.elements}:
            drawn = frozenset(noted & {part.elements[0] for part in self.parts if len(part.elements) == 1})
        slot, height = len(self.remarks), 0.0
        self.remarks.append(Remarks((x, y, width, 0), bool((units == units[0]).all()), drawn))
        self.remarks_of_site[sites] = slot
        self.home_of_remarks.append(home)
        for topics in self.subject.differences:
            used = 0.0
            for remark, lines in self.remarks_in(slot, topics):
                icon = x, y + used + 0.125 * self.em, self.em, self.em
                self.remark_anchors.update(dict.fromkeys(remark.elements, icon))
                used += len(lines) * self.line_px
            height = max(height, used)
        self.remarks[slot] = self.remarks[slot]._replace(rect=(x, y, width, height))
        return height

    def add_frame(self, part: Part, handle: Rect, carries: range | None, hosts: Ints, can_fold: bool) -> None:
        """Round something that is drawn in full."""
        self.parts.append(part)
        self.zones.append(Zone(part.rect, handle, carries, hosts if can_fold else hosts[:0], True, part.kind == "unit"))
        if can_fold:
            self.marks.append(Mark("fold", part.rect[0] + 0.1 * self.em, part.rect[1] + 0.1 * self.em, 0.45 * self.em))

    def level_bottoms(self, row: Sequence[Drawn]) -> None:
        """Frames side by side end level, unless one is much the shorter."""
        framed = [drawn for drawn in row if drawn.frame]
        lowest = max((drawn.bottom for drawn in framed), default=0)
        gains = {drawn.frame: lowest - drawn.bottom for drawn in framed if 0 < lowest - drawn.bottom < 6 * self.em}
        if not gains:
            return
        for i, part in enumerate(self.parts):
            if part.id in gains:
                self.parts[i] = part._replace(rect=(*part.rect[:3], part.rect[3] + gains[part.id]))

    def can_fold(self, hosts: Ints) -> bool:
        """One of every kind of unit stays in full."""
        kinds = {self.wiring.unit(self.sites.unit_of_host[host]) for host in self.subject.in_full - set(hosts.tolist())}
        return kinds == set(self.wiring.kinds)
