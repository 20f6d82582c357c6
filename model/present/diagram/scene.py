"""What a report puts on its diagram: colour roles, labels and marks. The painter adds nothing of its own."""

import math
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.caching import cached_on_owner
from ...core.units import GIB, gib_text
from ...engine.report import Report
from ...network.parts import Element
from ...workload.shards import Shards
from ..inspection.facts import selected_devices
from ..inspection.sections import Selection
from .diagram import Diagram, diagram_of
from .wires import HOST, NETWORK, NVLINK, Rect, bounds

ColourBy = Literal["stage", "group", "replica", "memory", "time"]
CATEGORIES = 8
SHADES = 2 * CATEGORIES  # each colour, and then a tint of it
RAMP_STEPS = 16
IDLE = -1
_MIN_LOAD = 1e-9
_AROUND_SELECTION = 70
_MIN_TALL_GPU_PX = 44
_LEGEND_TITLES = {
    "stage": "Stage",
    "group": "Group",
    "replica": "Replica",
    "memory": "Memory used",
    "time": "GPU computing",
}


class Look(NamedTuple):
    """The viewer's choices, which are not part of a scenario."""

    colour_by: ColourBy = "stage"
    traffic: str | None = None  # one cause, or all
    elevation: bool | None = None
    shards: bool = True
    load: bool = True
    host: bool = True
    network: bool = True
    rates: bool = True
    view: Literal["detailed", "schematic"] | None = None  # None is whichever stays legible

    @property
    def layers(self) -> tuple[int, ...]:
        return (NVLINK, *[HOST] * self.host, *[NETWORK] * self.network)


class Interior(NamedTuple):
    """The inside of each device, in pixels. Whatever is not chip is free space."""

    header: Floats
    chips: Floats
    gauge: Floats


def load_steps(load: Floats) -> Ints:
    """Most links are busy for a small share of a step, so the ramp follows the square root."""
    return np.where(
        load > _MIN_LOAD, np.minimum(np.sqrt(np.abs(load)) * RAMP_STEPS, RAMP_STEPS - 1).astype(np.intp), IDLE
    )


def interior_of(rects_px: Floats) -> Interior:
    x, y, width, height = rects_px.T
    pad = np.clip(np.minimum(width, height) * 0.06, 1, 12)
    is_tall = (height >= _MIN_TALL_GPU_PX) & (width >= _MIN_TALL_GPU_PX)
    header, gauge = np.where(is_tall, height * 0.25, pad), np.clip(height * 0.085, 2, 18)

    def band(upper: Floats, size: Floats) -> Floats:
        return np.column_stack([x + pad, y + upper, width - 2 * pad, size])

    chip_height = height - header - gauge - 2 * pad - np.where(is_tall, height * 0.04, 0)
    return Interior(band(0 * y, header * is_tall), band(header, chip_height), band(height - pad - gauge, gauge))


def chip_rects(areas: Floats, slot: Ints, count: Ints) -> Floats:
    """Shards that share a device stand side by side in its chip area."""
    rects = areas.copy()
    rects[:, 2] = (areas[:, 2] + 1) / count - 1
    rects[:, 0] += slot * (rects[:, 2] + 1)
    return rects


class Scene:
    def __init__(self, report: Report, look: Look) -> None:
        self.report = report
        self.look = look
        self.diagram: Diagram = diagram_of(report.cluster, look.elevation)
        self.placement = report.placement if look.shards else report.placement[:0]
        self.count_on = np.bincount(self.placement, minlength=report.cluster.devices)

    def prepare(self) -> None:
        """Works out ahead what is slow in a first picture, and is kept by the report or the diagram."""
        _ = self.pair_load, self.report.bottleneck
        if self.faults:
            _ = self.hall_wire_health

    @cached_property
    def pair_load(self) -> Floats:
        """The busier direction of each pair of channels."""
        if not self.look.load:
            return np.zeros(self.report.cluster.wiring.channels // 2)
        load = self.report.link_loads.busy_share(self.look.traffic)
        return np.maximum(load[::2], load[1::2])

    @cached_property
    def slot_of_rank(self) -> Ints:
        order = np.argsort(self.placement, kind="stable")
        slots = np.empty_like(order)
        slots[order] = np.arange(len(order)) - (np.cumsum(self.count_on) - self.count_on)[self.placement[order]]
        return slots

    @property
    def uses_ramp(self) -> bool:
        return self.look.colour_by in ("memory", "time")

    @cached_property
    def _category_of_rank(self) -> Ints:
        shards = self.report.shards
        if shards is None or not len(self.placement):
            return np.empty(0, dtype=np.intp)
        if self.look.colour_by != "group":
            return shards.mesh.replica_of if self.look.colour_by == "replica" else shards.mesh.stage_of
        kind = next((kind for kind in ("ep", "tp", "cp", "dp") if getattr(shards.layout, kind) > 1), "pipeline")
        members = shards.mesh.members(kind)
        return np.argsort(members, axis=None) // members.shape[1]

    @cached_property
    def colour_of_rank(self) -> Ints:
        """A category, or a step of the ramp."""
        if not self.uses_ramp:
            return self._category_of_rank % SHADES
        shares = self.report.memory_use.fill if self.look.colour_by == "memory" else self.report.gpu_busy_share()
        return np.minimum(shares[self.placement] * RAMP_STEPS, RAMP_STEPS - 1).astype(np.intp)

    @property
    def legend_title(self) -> str:
        return _LEGEND_TITLES[self.look.colour_by]

    @property
    def legend_categories(self) -> list[str]:
        count = 0 if self.uses_ramp else int(self._category_of_rank.max(initial=-1)) + 1
        shown = SHADES if count <= SHADES else CATEGORIES
        first = 0 if self.look.colour_by == "group" else 1
        return [str(first + i) for i in range(min(count, shown))] + ["…"] * (count > shown)

    @cached_property
    def overflowing(self) -> Ints:
        return np.flatnonzero((self.report.memory_use.fill > 1) & (self.count_on > 0))

    @cached_property
    def stranded(self) -> Ints:
        """The devices whose shards cannot run."""
        return np.unique(self.placement[self.report.is_stranded[: len(self.placement)]])

    def chip_texts(self, rank: int) -> tuple[tuple[str, ...], ...]:
        assert self.report.shards
        return _chip_texts(self.report.shards, rank)

    def memory_texts(self, device: int) -> list[str]:
        used, capacity = self.report.memory_use.device_bytes[device], self.report.cluster.memory_bytes[device]
        if used > capacity:
            over = gib_text(used - capacity)
            return [f"{over} over", f"+{over}", f"+{math.ceil((used - capacity) / GIB)}G", "!"]
        return [gib_text(used), f"{used / capacity:.0%}"]

    @cached_property
    def faults(self) -> dict[Element, float]:
        return self.report.cluster.health.of_element

    def area_of(self, selection: Selection) -> Rect | None:
        """The selection, with enough around it to tell where it is."""
        rects = [
            *self.diagram.device_rects[selected_devices(self.report, selection)],
            *map(self.diagram.element_rect, selection.elements),
        ]
        return bounds(rects, _AROUND_SELECTION) if rects else None

    @property
    def hall_wire_health(self) -> Floats:
        return _hall_wire_health(self.diagram)


@cached_on_owner(max_size=1)
def _hall_wire_health(diagram: Diagram) -> Floats:
    """0 for the wires that nothing can cross."""
    hall, cluster = diagram.hall, diagram.cluster
    is_alive = hall.wires.worst(cluster.bytes_per_s[::2], np.zeros(1, dtype=np.intp))[0] > 0
    dead = (
        Element("uplink", cluster.fabric.spines_of(leaf)[i], leaf)
        for leaf, i in np.argwhere(cluster.health.uplinks == 0).tolist()
        if cluster.fabric.spines
    )
    return (is_alive & ~hall.wires_of(tuple(dead))).astype(float)


@cached_on_owner(max_size=2048)
def _chip_texts(shards: Shards, rank: int) -> tuple[tuple[str, ...], ...]:
    """The lines of a chip's label, from the fullest form to the briefest."""
    layers, slices = shards.layers_label(shards.mesh.stage_of[rank]), shards.slice_labels(rank)
    short = layers.replace("Stage ", "S")
    if not slices:
        return (layers,), (short,), (short.split("-")[0],)
    brief = [label.split("/")[0] for label in slices]
    forms = (layers, " ".join(slices)), (layers, " ".join(brief)), (layers, slices[0]), (f"{layers} {slices[0]}",)
    return (
        *forms,
        (layers, brief[0]),
        (short, brief[0]),
        (f"{short} {brief[0]}",),
        (brief[0],),
        (brief[0].split("-")[0],),
    )
