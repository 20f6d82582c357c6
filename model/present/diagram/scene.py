"""What a report puts on its diagram: colour roles, labels and marks. The painter adds nothing of its own."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.units import GB, gib_text, number_text
from ...engine.report import Report
from ...network.parts import Element
from ..inspection.facts import selected_devices
from ..inspection.sections import Selection
from .chips import Chips, Forms, chip_texts, chips_of
from .diagram import Diagram, diagram_of
from .link_classes import LinkClass, pairs_by_class
from .wires import HOST, NETWORK, NVLINK, Rect, bounds

ColourBy = Literal["stage", "group", "replica", "memory", "time"]
CATEGORIES = 8
SHADES = 2 * CATEGORIES  # each colour, and then a tint of it
RAMP_STEPS = 16
OTHER_JOBS = 16  # chip colours from here on are those of the jobs that are not selected
JOB_COLOURS = 6
IDLE = -1
_MIN_LOAD = 1e-9
_AROUND_SELECTION = 70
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
    memory: bool = True

    @property
    def layers(self) -> tuple[int, ...]:
        is_shown = {NVLINK: True, HOST: self.host, NETWORK: self.network}
        return tuple(layer for layer in is_shown if is_shown[layer])


class Busiest(NamedTuple):
    link_class: LinkClass
    load: float
    bytes_per_s: float  # the mean over a step, one way
    nominal_bytes_per_s: float

    @property
    def texts(self) -> tuple[str, str]:
        """48 of 450 GB/s, and then without the link's own rate."""
        carried = f"{self.bytes_per_s / GB:.2f}" if self.bytes_per_s < GB else number_text(self.bytes_per_s / GB)
        carried = carried.replace("0.00", "<0.01")
        return f"{carried} of {number_text(self.nominal_bytes_per_s / GB)} GB/s", f"{carried} GB/s"


def load_steps(load: Floats) -> Ints:
    """Most links are busy for a small share of a step, so the ramp follows the square root."""
    return np.where(
        load > _MIN_LOAD, np.minimum(np.sqrt(np.abs(load)) * RAMP_STEPS, RAMP_STEPS - 1).astype(np.intp), IDLE
    )


class Scene:
    def __init__(self, report: Report, look: Look) -> None:
        self.report = report
        self.look = look
        self._placements = [job.placement if look.shards else job.placement[:0] for job in report.jobs]
        self.placement = self._placements[report.number]  # of the selected job
        self.count_on = np.bincount(np.concatenate(self._placements), minlength=report.cluster.devices)  # of all jobs

    @cached_property
    def diagram(self) -> Diagram:
        return diagram_of(self.report.cluster, self.look.elevation, self.look.layers)

    @cached_property
    def chips(self) -> Chips:
        return chips_of(self._placements, self.count_on)

    @cached_property
    def colour_of_chip(self) -> Ints:
        colours = OTHER_JOBS + self.chips.job % JOB_COLOURS
        colours[self.chips.job == self.report.number] = self.colour_of_rank
        return colours

    @cached_property
    def other_jobs(self) -> dict[int, str]:
        """The names, by number, of the jobs besides the selected one that have chips."""
        names = self.report.scenario.job_names
        return {k: names[k] for k, each in enumerate(self._placements) if k != self.report.number and len(each)}

    def prepare(self) -> None:
        """Fills the caches of the report and the diagram, so that the first picture is quick to paint."""
        _ = self.diagram, self.busiest, self.report.bottleneck
        if self.faults:
            _ = self.diagram.hall_wire_health

    @cached_property
    def _pair_bytes_per_s(self) -> Floats:
        """The mean rate of all the jobs, in the busier direction of each pair of channels."""
        if not self.look.load:
            return np.zeros(self.report.cluster.wiring.channels // 2)
        rates = self.report.link_loads.bytes_per_s(self.look.traffic)
        return np.maximum(rates[::2], rates[1::2])

    @cached_property
    def pair_load(self) -> Floats:
        """The share of the time for which it is busy."""
        return self._pair_bytes_per_s * self.report.cluster.s_per_byte[::2]

    @cached_property
    def busiest(self) -> list[Busiest]:
        """The busiest link of each class that carries any traffic, the busiest of all first."""
        cluster, found = self.report.cluster, []
        for link_class, pairs in pairs_by_class(cluster.wiring).items():
            pair = pairs[self.pair_load[pairs].argmax()]
            if self.pair_load[pair] > _MIN_LOAD:
                rates = self._pair_bytes_per_s[pair], cluster.nominal_bytes_per_s[2 * pair]
                found.append(Busiest(link_class, float(self.pair_load[pair]), *map(float, rates)))
        # A NIC's own PCIe link carries what its cable does, so it is left out unless it is the busiest.
        cables = [each.bytes_per_s for each in found if each.link_class.tier == "cable"]
        most = max((each.load for each in found), default=0)

        def repeats_a_cable(each: Busiest) -> bool:
            return each.link_class.tier == "host" and each.bytes_per_s in cables and each.load < most

        return sorted((each for each in found if not repeats_a_cable(each)), key=lambda each: -each.load)

    @property
    def shows_rails(self) -> bool:
        """Rails have their colours only where no chip and no load needs the eye."""
        fabric = self.report.cluster.fabric
        return fabric.leaves > 0 and fabric.rails > 1 and not self.count_on.any() and not self.busiest

    @property
    def style(self) -> tuple:
        """Scenes that agree in this differ only in where their shards stand, and in what follows from that."""
        return self.look, self.report.number, self.other_jobs, self.report.shards, self.count_on.any()

    @property
    def uses_ramp(self) -> bool:
        return self.look.colour_by in ("memory", "time")

    @cached_property
    def _category_of_rank(self) -> Ints:
        shards = self.report.shards
        if shards is None or not len(self.placement):
            return np.empty(0, dtype=np.intp)
        if self.look.colour_by != "group":
            return shards.replica_of if self.look.colour_by == "replica" else shards.stage_of
        groups, first = [], 0
        for pool, _ in shards.pools:
            kind = next((kind for kind in ("ep", "tp", "cp", "dp") if getattr(pool.layout, kind) > 1), "pipeline")
            members = pool.mesh.members(kind)
            groups.append(first + np.argsort(members, axis=None) // members.shape[1])
            first += len(members)
        return np.concatenate(groups)

    @property
    def _shows_pools(self) -> bool:
        return self.look.colour_by == "stage" and self.report.scenario.job.prefill_pool is not None

    @cached_property
    def colour_of_rank(self) -> Ints:
        """A category, or a step of the ramp."""
        if not self.uses_ramp:
            return self._category_of_rank % SHADES
        shares = self.report.memory_use.fill if self.look.colour_by == "memory" else self.report.gpu_busy_share()
        return np.minimum(shares[self.placement] * RAMP_STEPS, RAMP_STEPS - 1).astype(np.intp)

    @property
    def legend_title(self) -> str:
        return "Pool" if self._shows_pools else _LEGEND_TITLES[self.look.colour_by]

    @property
    def legend_categories(self) -> list[str]:
        count = 0 if self.uses_ramp else int(self._category_of_rank.max(initial=-1)) + 1
        shown = SHADES if count <= SHADES else CATEGORIES
        first = 0 if self.look.colour_by == "group" else 1
        shards, categories = self.report.shards, range(min(count, shown))
        names = [shards.layers_label(i) if shards and self._shows_pools else str(first + i) for i in categories]
        return [*names, "…"] if count > shown else names

    @property
    def memory_fill(self) -> Floats:
        return self.report.memory_use.fill * self.look.memory

    @cached_property
    def overflowing(self) -> Ints:
        return np.flatnonzero((self.memory_fill > 1) & (self.count_on > 0))

    @cached_property
    def stranded(self) -> Ints:
        """The devices whose shards cannot run."""
        return np.unique(self.placement[self.report.is_stranded[: len(self.placement)]])

    def chip_texts(self, rank: int) -> Forms:
        assert self.report.shards
        return chip_texts(self.report.shards, rank)

    def memory_texts(self, device: int) -> list[str]:
        if not self.look.memory:
            return ["", ""]
        used, capacity = self.report.memory_use.device_bytes[device], self.report.cluster.memory_bytes[device]
        if used > (usable := self.report.memory_use.usable_bytes[device]):
            over = gib_text(used - usable)
            return [f"{over} over", f"+{over}", f"+{over.split()[0]}", "!"]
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
