"""One placement's step: groups to GPUs, to routes, to bytes on each channel, to time."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..cost import serving, training
from ..cost.traffic import CAUSE_OF_GROUPS, When
from ..cost.training import Times
from ..cost.training_compute import StageCompute
from ..network.algorithms import collective_time_s
from ..network.contention import Routed
from .costing import Costing, Traffic

CAUSES = ("compute", "tp", "cp", "ep", "pp", "dp", "bubble", "optimizer")


class Pace(NamedTuple):
    """The slowest pipeline's time for one micro-batch."""

    cell: int  # its slowest cell
    slowest: Times  # that cell's time by cause
    other_stages_s: float
    cell_s: Floats  # every cell's time


class Timing:
    def __init__(self, costing: Costing, placement: Ints) -> None:
        self.costing = costing
        self.placement = placement
        shards = costing.shards
        self._cluster, self._grid, self._layout = shards.cluster, shards.mesh, shards.layout
        has_moved = placement != shards.default_placement
        self.routed: dict[str, Routed] = {
            kind: phase.on(placement, has_moved) for kind, phase in costing.phases.items()
        }
        self.group_s = [self._group_times(traffic) for traffic in costing.traffic]
        self._kind_of_rank = self._cluster.kind_of[placement] if len(self._cluster.gpu_kinds) > 1 else 0
        self.rank_compute_s = self._on_devices(costing.compute_s)
        self.rank_second_pass_s = self._on_devices(costing.second_pass_s)
        self.pace = self._pace(self.rank_compute_s, "micro_batch")
        inputs, slowest, others_s = costing.inputs[0], self.pace.slowest, self.pace.other_stages_s
        if costing.is_serving:
            times = serving.decode_times(self._layout, slowest, others_s)
        else:
            once = {cause: float(time_s.max()) for cause, time_s in self.cell_communication("step").items()}
            times = training.step_times(inputs, slowest, others_s, once, float(self.rank_second_pass_s.max()))
        self.time_s = {cause: float(times.get(cause, 0.0)) for cause in CAUSES}
        self.overrun = self._link_overrun()
        if self.overrun:
            self.time_s[self.overrun[0]] += self.overrun[1]
        self.step_s = sum(self.time_s.values())

    def _group_times(self, traffic: Traffic) -> Floats:
        """With a zero at the end, for the gaps in `Groups.of_cell`."""
        name, groups, operation, ranks = traffic.exchange[:4]
        each_s = collective_time_s(
            name, operation, traffic.size_bytes, ranks, self.routed[groups].topology, self.costing.library
        )
        return np.append(traffic.times * each_s, 0.0)

    def _on_devices(self, table: Floats) -> Floats:
        """Each rank's time on its device. Ranks that share a device wait for each other."""
        own_s = table[self._kind_of_rank, self._grid.stage_of] / self._cluster.speed[self.placement]
        return np.bincount(self.placement, own_s)[self.placement]

    def exchanges(self, when: When) -> Iterator[tuple[Traffic, Floats]]:
        pairs = zip(self.costing.traffic, self.group_s, strict=True)
        return (pair for pair in pairs if pair[0].exchange.when == when)

    def cell_communication(self, when: When) -> Times:
        times: Times = {}
        for traffic, group_s in self.exchanges(when):
            cause = CAUSE_OF_GROUPS[traffic.exchange.groups]
            times[cause] = times.get(cause, 0.0) + group_s[traffic.groups.of_cell].max(axis=0)
        return times

    def _pace(self, rank_s: Floats, when: When) -> Pace:
        grid, layout = self._grid, self._layout
        if "ep" in self.routed:  # an all-to-all waits for its slowest member, in whichever replica
            members = grid.groups("ep").members
            rank_s = rank_s.copy()
            rank_s[members] = rank_s[members].max(axis=1, keepdims=True)
        compute_s, communication = rank_s[grid.ranks_of_cell].max(axis=0), self.cell_communication(when)
        if self.costing.is_serving:
            times = {"compute": compute_s} | communication
        else:
            compute = StageCompute(compute_s, *(self.costing.stretch_shares * compute_s), kernels=[])
            times = training.micro_batch_times(self.costing.inputs[0], compute, communication)
        cell_s = np.asarray(sum(times.values())).reshape(layout.pp, layout.dp)
        slowest_s = cell_s.max(axis=0)
        others_s = cell_s.sum(axis=0) - slowest_s
        if not self.costing.is_serving:
            pipeline_s = layout.num_microbatches * slowest_s + training.bubble_s(layout, slowest_s, others_s)
        elif when == "prefill":
            pipeline_s = serving.waves(layout, serving.prefill_requests(layout)) * slowest_s + others_s
        else:
            pipeline_s = sum(serving.decode_times(layout, {"stage": slowest_s}, others_s).values())
        replica = int(np.argmax(pipeline_s))
        cell = int(cell_s[:, replica].argmax()) * layout.dp + replica
        slowest = {cause: float(time_s[cell]) for cause, time_s in times.items()}
        return Pace(cell, slowest, float(others_s[replica]), cell_s.ravel())

    @cached_property
    def prefill_pace(self) -> Pace:
        return self._pace(self.rank_second_pass_s, "prefill")

    @cached_property
    def latency(self) -> serving.Latency:
        pace = self.prefill_pace
        return serving.latency(self._layout, self.step_s, sum(pace.slowest.values()), pace.other_stages_s)

    def _link_overrun(self) -> tuple[str, float] | None:
        """Traffic of two kinds cannot both hide if it shares a link: a step lasts as long as its busiest link."""
        step_s = sum(self.time_s.values())
        pairs = zip(self.costing.traffic, self.group_s, strict=True)
        if sum(self.costing.repeats(traffic.exchange) * group_s.max() for traffic, group_s in pairs) <= step_s:
            return None
        busy_s = {cause: loads * self._cluster.s_per_byte for cause, loads in self.channel_bytes.items()}
        total_s = np.sum(list(busy_s.values()), axis=0)
        channel = int(total_s.argmax())
        if total_s[channel] <= step_s:
            return None
        return max(busy_s, key=lambda cause: busy_s[cause][channel]), float(total_s[channel] - step_s)

    @cached_property
    def channel_bytes(self) -> dict[str, Floats]:
        """Bytes a step on every channel, by cause."""
        loads: dict[str, Floats] = {}
        for kind, routed in self.routed.items():
            cause = CAUSE_OF_GROUPS[kind]
            added = self.costing.channel_bytes(kind, routed)
            loads[cause] = loads[cause] + added if cause in loads else added
        return loads

    def slowest_group(self, traffic: Traffic, group_s: Floats, cell: int | None = None) -> int | None:
        """Among those that a cell waits for; by default the critical cell, or any for once-a-step traffic."""
        if cell is None and traffic.exchange.when == "step":
            return int(group_s[:-1].argmax())
        groups = traffic.groups.of_cell[:, self.pace.cell if cell is None else cell]
        group = int(groups[group_s[groups].argmax()])
        return group if group < len(traffic.times) else None

    def busiest_channel(self, kind: str, group: int) -> int | None:
        routed = self.routed[kind]
        channels = routed.channels_of(group)
        return int(channels[routed.busy_s[channels].argmax()]) if len(channels) else None
