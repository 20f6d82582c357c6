"""A cluster's picture in world coordinates: where each device stands, and what lies under a point."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.caching import cached_on_owner
from ...hardware.mig import MEMORY_SLICES
from ...network.cluster import Cluster
from ...network.parts import Element
from .drawing import layer_of_part
from .hall import Hall, Region, has_elevation, lay_out_hall, prefers_elevation
from .wires import ALL_LAYERS, NETWORK, Rect, bounds, containing, distances_to_rects, middle, next_rect, overlapping

SPLIT_HEADER_SHARE = 0.16
_MIN_NEAR_GPU_PX = 17
_MAX_NEAR_DEVICES = 620
_MAX_FINE_SEGMENTS = 2400
_MIN_GRABBED_CELL_PX = 9
_MIN_GRABBED_BOX_PX = 16
_PICK_RADIUS_PX = 5


class View(NamedTuple):
    """The part of the world that is drawn: pixel = (world - corner) * scale."""

    x: float
    y: float
    scale: float
    width_px: float
    height_px: float

    @classmethod
    def fitting(
        cls, rect: Rect, width_px: float, height_px: float, margin_px: float = 14, max_scale: float = 1.6
    ) -> "View":
        room = max(width_px - 2 * margin_px, 10), max(height_px - 2 * margin_px, 10)
        scale = min(room[0] / max(rect[2], 1), room[1] / max(rect[3], 1), max_scale)
        return cls(
            middle(rect)[0] - width_px / 2 / scale, middle(rect)[1] - height_px / 2 / scale, scale, width_px, height_px
        )

    @property
    def world(self) -> Rect:
        return self.x, self.y, self.width_px / self.scale, self.height_px / self.scale

    def to_world(self, x_px: float, y_px: float) -> tuple[float, float]:
        return self.x + x_px / self.scale, self.y + y_px / self.scale

    def rects_px(self, rects: Floats | Rect) -> Floats:
        return (np.asarray(rects) - (self.x, self.y, 0, 0)) * self.scale

    def points_px(self, points: Floats) -> Floats:
        """Rows of x, y or of x0, y0, x1, y1."""
        return (points - (self.x, self.y) * (points.shape[-1] // 2)) * self.scale

    def zoomed(self, factor: float, x_px: float, y_px: float) -> "View":
        x, y = self.to_world(x_px, y_px)
        scale = self.scale * factor
        return self._replace(x=x - x_px / scale, y=y - y_px / scale, scale=scale)

    def panned(self, right_px: float, down_px: float) -> "View":
        return self._replace(x=self.x - right_px / self.scale, y=self.y - down_px / self.scale)


class Level(NamedTuple):
    """How much a view shows."""

    units: Ints  # those in view
    is_far: bool  # GPUs are cells, and a unit's links one band
    is_fine: bool  # every link is drawn singly
    is_hall_fine: bool  # every rail, or every uplink, is drawn singly
    tells_rails: bool  # they are large enough for a colour each
    shows_hosts: bool  # a unit's CPUs, NICs and PCIe are large enough to draw


class Hit(NamedTuple):
    device: int | None = None
    carries: range | None = None  # the GPUs of the tray, box or rack whose handle this is
    elements: tuple[Element, ...] = ()


def _instance_rects(gpu_rect: Rect, memory_slices: list[int], header_share: float) -> Floats:
    """MIG instances on a grid of the GPU's memory slices, two to a row, with the largest instance first."""
    x, y, width, height = gpu_rect
    pad, seam, rows = 0.1 * header_share * height, 0.6, MEMORY_SLICES // 2
    x, y, width, height = x + pad, y + header_share * height, width - 2 * pad, (1 - header_share) * height - pad
    rects, taken = np.zeros((len(memory_slices), 4)), 0
    for instance, slices in sorted(enumerate(memory_slices), key=lambda pair: -pair[1]):
        row, column = divmod(taken, 2)
        rects[instance, :2] = x + column * width / 2 + seam, y + row * height / rows + seam
        rects[instance, 2:] = width * min(slices, 2) / 2 - 2 * seam, height * max(slices // 2, 1) / rows - 2 * seam
        taken += slices
    return rects


class Diagram:
    def __init__(self, cluster: Cluster, elevation: bool, layers: tuple[int, ...]) -> None:
        self.cluster = cluster
        self.layers = layers
        self.is_elevation = elevation
        self._last_level: tuple[View, Level] | None = None
        self.hall: Hall = lay_out_hall(cluster.wiring, elevation, layers)
        gpu_rects = self._gpu_rects([drawing.rects[: drawing.unit.gpus] for drawing in self.hall.drawings])
        self.split_rects = gpu_rects[list(cluster.splits)]  # the whole of each GPU that MIG has split
        self.device_rects = self._device_rects(gpu_rects, SPLIT_HEADER_SHARE)
        self.far_device_rects = self._device_rects(self._gpu_rects([each.far_gpus for each in self.hall.drawings]), 0)

    def _gpu_rects(self, by_kind: list[Floats]) -> Floats:
        wiring = self.cluster.wiring
        rects = np.concatenate([by_kind[kind] for kind in wiring.kind_of_unit])
        rects[:, :2] += self.hall.unit_rects[wiring.unit_of_gpu, :2]
        return rects

    def _device_rects(self, gpu_rects: Floats, header_share: float) -> Floats:
        cluster = self.cluster
        rects = gpu_rects[cluster.gpu_of]
        for gpu, profiles in cluster.splits.items():
            slices = [profile.memory_slices for profile in profiles]
            devices = np.flatnonzero(cluster.gpu_of == gpu)
            rects[devices] = _instance_rects(rects[gpu].tolist(), slices, header_share)
        return rects

    @cached_property
    def _fine_segments(self) -> Ints:
        return self.cluster.wiring.per_unit(
            [int(wires.shown(True, ALL_LAYERS)[wires.wire_of_segment].sum()) for wires in self.hall.unit_wires]
        )

    @cached_property
    def hall_wire_health(self) -> Floats:
        """0 for the hall's wires that nothing can cross."""
        hall, cluster = self.hall, self.cluster
        is_alive = hall.wires.worst(cluster.bytes_per_s[::2], np.zeros(1, dtype=np.intp))[0] > 0
        dead = np.argwhere(cluster.health.uplinks == 0).tolist() if cluster.fabric.spines else []
        uplinks = tuple(Element("uplink", cluster.fabric.spines_of(leaf)[i], leaf) for leaf, i in dead)
        return (is_alive & ~hall.wires_of(uplinks)).astype(float)

    def level(self, view: View) -> Level:
        if self._last_level is None or self._last_level[0] != view:  # a frame asks many times
            self._last_level = view, self._level_of(view)
        return self._last_level[1]

    def _level_of(self, view: View) -> Level:
        hall = self.hall
        units = overlapping(hall.unit_rects, view.world)
        x, y, width, height = view.world
        rects = hall.unit_rects[units]
        seen = np.minimum(rects[:, :2] + rects[:, 2:], (x + width, y + height)) - np.maximum(rects[:, :2], (x, y))
        shares = seen.prod(axis=1) / rects[:, 2:].prod(axis=1)
        gpu_px = hall.drawings[0].rects[0, 2] * view.scale
        is_far = gpu_px < _MIN_NEAR_GPU_PX or shares @ self.cluster.wiring.gpus_of_unit[units] > _MAX_NEAR_DEVICES
        is_fine = (
            not is_far
            and view.scale >= hall.drawings[0].fine_scale
            and shares @ self._fine_segments[units] <= _MAX_FINE_SEGMENTS
        )
        is_hall_fine = view.scale >= hall.fine_scale or (hall.has_lanes and not is_far)
        tells_rails = is_hall_fine or (not hall.has_lanes and view.scale >= hall.fine_scale / 6)
        shows_hosts = not is_far and view.scale >= max(drawing.host_scale for drawing in hall.drawings)
        return Level(units, bool(is_far), bool(is_fine), bool(is_hall_fine), bool(tells_rails), bool(shows_hosts))

    def rects_at(self, level: Level) -> Floats:
        return self.far_device_rects if level.is_far else self.device_rects

    def part_rects(self, level: Level) -> Floats:
        """Of all that is drawn at this level besides the GPUs."""
        rects = [*self.hall.switch_rects.values()]
        if not level.is_far:
            for owner in level.units.tolist():
                drawing = self.hall.drawings[self.cluster.wiring.kind_of_unit[owner]]
                rects.append(drawing.rects[drawing.unit.gpus :] + (*self.hall.unit_rects[owner, :2], 0, 0))
        return np.vstack(rects)

    def unit_title(self, owner: int) -> str:
        wiring, unit = self.cluster.wiring, self.cluster.wiring.unit(owner)
        if unit.hosts == 1 and wiring.first_host[owner] < len(wiring.host_names):
            return wiring.host_name(owner)
        return unit.machine.name if wiring.units == 1 else f"{unit.machine.unit_noun.capitalize()} {owner}"

    def element_rect(self, element: Element) -> Rect:
        kind, index, owner = element
        if kind in ("part", "link"):
            drawing = self.hall.drawings[self.cluster.wiring.kind_of_unit[owner]]
            parts = [index] if kind == "part" else [end for end in drawing.unit.links[index][:2] if end >= 0]
            return bounds(drawing.rects[parts] + (*self.hall.unit_rects[owner, :2], 0, 0))
        if kind == "uplink":
            return bounds(self.hall.switch_rects["leaf"][owner])
        return bounds(self.hall.switch_rects[kind.removesuffix(" uplinks")][index])

    def nearest_device(self, view: View, x_px: float, y_px: float) -> int | None:
        """The device under a point, or the nearest one of the unit under it."""
        x, y = view.to_world(x_px, y_px)
        owners = containing(self.hall.unit_rects, x, y)
        if not len(owners):
            return None
        devices = np.flatnonzero(self.cluster.unit_of == owners[0])
        rects = self.rects_at(self.level(view))[devices]
        return int(devices[distances_to_rects(rects, x, y).argmin()])

    def neighbour(self, device: int, direction: tuple[int, int]) -> int:
        return next_rect(self.device_rects, device, direction, least_step=1)

    def _rack_of(self, owner: int) -> Region | None:
        return next((region for region in self.hall.regions if region.kind == "rack" and owner in region.units), None)

    def hit(self, view: View, x_px: float, y_px: float, layers: tuple[int, ...]) -> Hit:
        (x, y), level, wiring = view.to_world(x_px, y_px), self.level(view), self.cluster.wiring
        for kind, rects in self.hall.switch_rects.items():
            if NETWORK in layers and len(found := containing(rects, x, y, 1 / view.scale)):
                return Hit(elements=(Element(kind, int(found[0])),))  # pyright: ignore[reportArgumentType]
        for owner in containing(self.hall.unit_rects, x, y).tolist():
            device = self.nearest_device(view, x_px, y_px)
            rect = self.rects_at(level)[device]
            is_on_device = len(containing(rect[None, :], x, y)) > 0
            if is_on_device and (not level.is_far or rect[2:].min() * view.scale >= _MIN_GRABBED_CELL_PX):
                return Hit(device)
            if level.is_far:
                is_tiny = self.hall.unit_rects[owner, 3] * view.scale < _MIN_GRABBED_BOX_PX
                rack = self._rack_of(owner) if is_tiny else None
                return Hit(carries=wiring.gpus_in(rack.units if rack else range(owner, owner + 1)))
            left, top = self.hall.unit_rects[owner, :2]
            return self._hit_in_unit(owner, x - left, y - top, view, level, layers)
        wire, distance = self.hall.wires.nearest(x, y, self.hall.wires.shown(level.is_hall_fine, layers))
        if distance * view.scale <= _PICK_RADIUS_PX:
            return Hit(elements=self.hall.subject_elements(wire))
        racks = [region for region in self.hall.regions if region.kind == "rack"]
        inside = containing(np.array([region.rect for region in racks]).reshape(-1, 4), x, y)
        return Hit(carries=wiring.gpus_in(racks[inside[0]].units)) if len(inside) else Hit()

    def _hit_in_unit(self, owner: int, x: float, y: float, view: View, level: Level, layers: tuple[int, ...]) -> Hit:
        wiring = self.cluster.wiring
        kind, first_gpu = wiring.kind_of_unit[owner], int(wiring.first_gpu[owner])
        drawing, wires = self.hall.drawings[kind], self.hall.unit_wires[kind]
        for part in containing(drawing.rects, x, y).tolist():
            if part >= drawing.unit.gpus and layer_of_part(drawing.unit.part_kinds[part]) in layers:
                return Hit(elements=(Element("part", part, owner),))
        for panel in drawing.panels:
            if panel.gpus and len(containing(np.array([panel.handle]), x, y)):
                return Hit(carries=range(first_gpu + panel.gpus.start, first_gpu + panel.gpus.stop))
        wire, distance = wires.nearest(x, y, wires.shown(level.is_fine, layers))
        if distance * view.scale <= _PICK_RADIUS_PX:
            return Hit(elements=tuple(Element("link", link, owner) for link in wires.subjects[wire]))
        is_on_frame = y < 14 / view.scale or (drawing.caption[3] > 0 and y > drawing.caption[1])
        return Hit(carries=wiring.gpus_in(range(owner, owner + 1))) if is_on_frame else Hit()

    def places_around(self, view: View) -> list[tuple[str, Rect]]:
        """The breadcrumb: the hall, then each place at the view's centre that fills much of it."""
        x, y = middle(view.world)
        places = [(region.title, region.rect) for region in self.hall.regions if region.kind == "block"]
        places += [(region.title, region.rect) for region in self.hall.regions if region.kind == "rack"]
        for owner in containing(self.hall.unit_rects, x, y).tolist():
            corner = (*self.hall.unit_rects[owner, :2], 0, 0)
            if self.cluster.wiring.units > 1:
                places.append((self.unit_title(owner), bounds(self.hall.unit_rects[owner])))
            panels = self.hall.drawings[self.cluster.wiring.kind_of_unit[owner]].panels
            places += [
                (f"Tray {panel.labels[0]}", bounds(np.add(panel.rect, corner))) for panel in panels if panel.gpus
            ]
        places += [
            (self.cluster.device_name(d), bounds(self.device_rects[d]))
            for d in containing(self.device_rects, x, y).tolist()
        ]
        rects = np.array([rect for _, rect in places]).reshape(-1, 4)
        large = (rects[:, 2:] / view.world[2:]).max(axis=1) > 0.55
        is_whole = view.scale <= View.fitting(self.hall.bounds, view.width_px, view.height_px).scale * 1.05
        return [
            (self.cluster.wiring.title, self.hall.bounds),
            *(places[i] for i in containing(rects, x, y) if large[i] and not is_whole),
        ]


@cached_on_owner(max_size=4)
def _cached_diagram(cluster: Cluster, elevation: bool, layers: tuple[int, ...]) -> Diagram:
    return Diagram(cluster, elevation, layers)


def diagram_of(cluster: Cluster, elevation: bool | None = None, layers: tuple[int, ...] = ALL_LAYERS) -> Diagram:
    """`elevation` chooses how racks are drawn; by default a rack or two show their wiring."""
    wiring = cluster.wiring
    if elevation is None:
        elevation = prefers_elevation(wiring)
    return _cached_diagram(cluster, has_elevation(wiring) and elevation, layers)
