"""A system as a reference architecture draws it: one of each kind in full, and its siblings folded into counts.

Its unit is the pixel, since it is laid out for a page. It answers the pointer as a `Diagram` does.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ...core.arrays import Floats
from ...engine.report import Report
from ...network.channels import element_title
from ...network.parts import Element
from ..diagram.diagram import Hit, View
from ..diagram.link_classes import fabric_link_classes, unit_link_classes
from ..diagram.scene import Scene
from ..diagram.wires import Rect, containing, distances_to_rects, distances_to_segments, next_rect
from .differences import Topic, differences_of, sites_of
from .draft import Subject, Zone
from .filling import Filling
from .folding import hosts_in_full, pair_side_by_side
from .layout import FRAME_KINDS, Layout, laid_out
from .sheet import Label, Link, Mark, Page, Part

_PICK_RADIUS_PX = 4
_MAX_OPEN_TRAYS = 4  # of one rack; they stand in one row, so a further one takes the place of the last


def _holds(rect: Rect, x: float, y: float, margin: float = 0.0) -> bool:
    return rect[0] - margin <= x <= rect[0] + rect[2] + margin and rect[1] - margin <= y <= rect[1] + rect[3] + margin


class Schematic:
    def __init__(
        self, layout: Layout, scene: Scene, kept: tuple[Element, ...], topics: list[Topic] | None = None
    ) -> None:
        self.layout, self.scene, self._kept, self._topics = layout, scene, kept, topics
        draft = layout.draft
        self.cluster = draft.cluster
        self.bounds: Rect = draft.bounds
        self.text_px = draft.em
        self.unfolded = draft.subject.in_full  # hosts, numbered across the system
        self.parts: list[Part] = draft.parts  # frames come before what they hold
        self.links: list[Link] = draft.links
        self.device_rects, self.is_in_full, self.chip_areas = draft.device_rects, draft.is_in_full, layout.chip_areas

    def showing(self, scene: Scene) -> "Schematic":
        """Another report on the same system, with nothing moved on the page."""
        return self if scene is self.scene else Schematic(self.layout, scene, self._kept)

    @cached_property
    def filling(self) -> Filling:
        topics = _differences(self.scene, self.scene.report, self._kept) if self._topics is None else self._topics
        return Filling(self.layout, self.scene, topics)

    @property
    def labels(self) -> list[Label]:
        """All its words but those on chips."""
        return [*self.layout.draft.labels, *self.filling.labels]

    @property
    def marks(self) -> list[Mark]:
        return [*self.layout.draft.marks, *self.filling.marks]

    @property
    def obstacles(self) -> Floats:
        """What a callout should not cover."""
        return self.layout.obstacles

    def element_rect(self, element: Element) -> Rect:
        return self.layout.element_rect(element)

    def segments_of(self, elements: Iterable[Element] = (), channels: Iterable[int] = ()) -> Floats:
        return self.layout.segments_of(elements, channels)

    def _zones_at(self, x: float, y: float) -> list[Zone]:
        """The innermost first."""
        zones = (zone for zone in self.layout.draft.zones if _holds(zone.rect, x, y, 0.4 * self.text_px))
        return sorted(zones, key=lambda zone: zone.rect[2] * zone.rect[3])

    def _device_at(self, x: float, y: float) -> int | None:
        found = containing(self.device_rects, x, y)
        return int(found[0]) if len(found) else None

    def nearest_device(self, view: View, x_px: float, y_px: float) -> int | None:
        """The device under a point, or the nearest one of the box, rack or fold under it."""
        x, y = view.to_world(x_px, y_px)
        zone = next((zone for zone in self._zones_at(x, y) if zone.has_devices), None)
        if zone is None:
            return None
        (xs, ys), (left, top, width, height) = self.device_rects.T[:2], zone.rect
        devices = np.flatnonzero((left <= xs) & (xs < left + width) & (top <= ys) & (ys < top + height))
        return int(devices[distances_to_rects(self.device_rects[devices], x, y).argmin()])

    def neighbour(self, device: int, direction: tuple[int, int]) -> int:
        return next_rect(self.device_rects, device, direction, least_step=1e-6)

    def _part_at(self, x: float, y: float) -> Part | None:
        return next((part for part in self.parts if part.elements and _holds(part.rect, x, y)), None)

    def _link_at(self, x: float, y: float, reach: float) -> Link | None:
        segments, owners = self.layout.segments
        if not len(segments):
            return None
        distances = distances_to_segments(segments, x, y)
        return self.links[int(owners[distances.argmin()])] if distances.min() <= reach else None

    def hit(self, view: View, x_px: float, y_px: float, layers: tuple[int, ...] = ()) -> Hit:
        """The layers that are switched off were never laid out."""
        (x, y), draft = view.to_world(x_px, y_px), self.layout.draft
        if (device := self._device_at(x, y)) is not None:
            if self.is_in_full[device] or draft.has_own_cell[device]:
                return Hit(device)
            host = draft.host_of_device[device]
            if draft.sites.unit_of_host[host] in self._open_units:
                first = int(draft.sites.first_gpu[host])
                return Hit(carries=range(first, first + int(draft.sites.gpus_of_host[host])))
            owner = int(self.cluster.unit_of[device])
            return Hit(carries=self.cluster.wiring.gpus_in(range(owner, owner + 1)))
        if (part := self._part_at(x, y)) and part.kind != "gpu":
            return Hit(elements=part.elements)
        if (link := self._link_at(x, y, _PICK_RADIUS_PX / view.scale)) and link.elements:
            return Hit(elements=link.elements)
        zone = self._handled_at(x, y)
        return Hit(carries=zone.carries) if zone else Hit()

    @property
    def _open_units(self) -> set[int]:
        return set(self.layout.draft.sites.unit_of_host[list(self.unfolded)].tolist())

    def _handled_at(self, x: float, y: float) -> Zone | None:
        return next((zone for zone in self._zones_at(x, y) if _holds(zone.handle, x, y, 0.4 * self.text_px)), None)

    def toggled(self, view: View, x_px: float, y_px: float) -> frozenset[int] | None:
        """What is unfolded after a click here, if the click unfolds or folds anything."""
        x, y = view.to_world(x_px, y_px)
        zone = self._handled_at(x, y)
        if zone is None or not len(zone.hosts):
            return None
        if zone.is_open:
            return self.unfolded - set(zone.hosts.tolist())
        device = self.nearest_device(view, x_px, y_px)
        draft, host = self.layout.draft, int(zone.hosts[0])
        if device is not None and _holds(tuple(self.device_rects[device]), x, y, 0.5 * self.text_px):
            host = int(draft.host_of_device[device])
        unit_of = draft.sites.unit_of_host
        beside = sorted(each for each in self.unfolded if unit_of[each] == unit_of[host])
        return self.unfolded - set(beside[_MAX_OPEN_TRAYS - 1 :]) | {host}

    def tip(self, view: View, x_px: float, y_px: float) -> str:
        """What lies under the pointer, and what a click would do to it."""
        (x, y), hit, wiring = view.to_world(x_px, y_px), self.hit(view, x_px, y_px), self.cluster.wiring
        if hit.elements:
            part = self._part_at(x, y)
            return part.title if part else self._link_text(hit.elements)
        toggled = self.toggled(view, x_px, y_px)
        if toggled is None:
            return ""
        title = next(
            part.title
            for part in reversed(self.parts)
            if part.kind in FRAME_KINDS and _holds(part.rect, x, y, self.text_px)
        )
        if toggled < self.unfolded:
            return f"{title}: click to fold"
        (host,) = toggled - self.unfolded or (0,)
        owner = int(self.layout.draft.sites.unit_of_host[host])
        unit = wiring.unit(owner)
        place = (
            f"tray {host - wiring.first_host[owner]}"
            if owner in self._open_units
            else f"{unit.machine.unit_noun} {owner}"
        )
        return f"{title}: click to unfold {place}"

    def _link_text(self, elements: tuple[Element, ...]) -> str:
        wiring, (kind, index, owner) = self.cluster.wiring, elements[-1]
        if kind == "link":
            classes = [each for each in unit_link_classes(wiring.unit(owner)) if index in each.links]
        else:
            classes = [
                each for each in fabric_link_classes(wiring) if (each.tier == "spine") == (kind == "spine uplinks")
            ]
        return "\n".join([element_title(wiring, elements[-1]), *(each.full_label for each in classes)])


def _differences(scene: Scene, report: Report, kept: tuple[Element, ...]) -> list[Topic]:
    """Without shards there is nothing to say of where they stand, nor of what holds them back."""
    topics = differences_of(report, kept)
    return topics if scene.look.shards else [topic for topic in topics if topic.kind not in ("moved", "bottleneck")]


def schematic_of(
    scene: Scene,
    page: Page,
    unfolded: frozenset[int] = frozenset(),
    kept: Iterable[Element] = (),
    before: Report | None = None,
) -> Schematic:
    """`kept` is not folded away, and nor is what differs in `before`, an earlier report on the same system."""
    kept, look, reports = tuple(kept), scene.look, [scene.report, *([before] if before else [])]
    differences = [_differences(scene, report, kept) for report in reports]
    cluster, jobs = scene.report.cluster, [job for report in reports for job in report.jobs]
    sites, used = sites_of(cluster.wiring), np.concatenate([job.placement for job in jobs])
    is_used = np.bincount(sites.host_of_gpu[cluster.gpu_of[used]], minlength=sites.hosts) > 0
    topics = [topic for own in differences for topic in own]
    unfolded = unfolded or pair_side_by_side(cluster.wiring, page)
    in_full = hosts_in_full(cluster.wiring, topics, unfolded, is_used)
    has_shards = look.shards and any(len(job.placement) for job in jobs)
    has_traffic = look.load and look.rates and any(job.runnable for job in jobs)
    rates = [report.link_loads.bytes_per_s(look.traffic) for report in reports if has_traffic]
    subject = Subject(cluster, look, in_full, differences, has_shards, has_traffic, rates)
    return Schematic(laid_out(subject, page, unfolded), scene, kept, differences[0])
