"""The evaluator's own formulas, broadcast over thousands of layouts at once."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats
from ...core.caching import cached_on_owner
from ...core.terms import Num
from ...cost.compute import Work, stage_work
from ...cost.exchange import Exchange, When
from ...cost.inputs import inputs_on
from ...cost.memory import training_memory
from ...cost.offload import host_bytes
from ...cost.optimizer import optimizer_s
from ...cost.site import Times, by_cause, exchanges_of
from ...cost.training import trained_tokens_per_s, training_step
from ...hardware.constants import fitted_constants
from ...network.algorithms import nccl_on
from ...network.contention import GroupTopology
from ...workload.operations import Phase
from .candidates import Columns, Space
from .tiers import estimated_topology, group_shape


class Estimates(NamedTuple):
    """Each is [zero, recompute, row]."""

    s_per_token: Floats  # what the planner minimises
    time_s: Floats  # of a step
    memory_bytes: Floats
    host_bytes: Floats  # of the rank that offloads most


class EstimatedSite:
    """Answers the cost model's questions (`cost/site.py`) with arrays: an entry for each distinct stage of each row."""

    def __init__(self, space: Space, rows: Columns, gpu_kind: int) -> None:
        self._space = space
        staged, stages, self._repeats, self._starts = space.by_stage(rows)
        constants, entry = fitted_constants(), space.scenario.entries[space.scenario.selected]
        self.by_stage = inputs_on(space.cluster, gpu_kind, entry, space.layout_of(staged), stages, constants)
        self.inputs = self.by_stage._replace(job=space.layout_of(rows))
        self._fill = staged["fill"]
        self._nccl = nccl_on(space.cluster, constants, space.job.is_serving)
        self._topologies: dict[str, GroupTopology] = {}

    @cached_on_owner(max_size=3)
    def work(self, phase: Phase) -> Work:
        return stage_work(self.by_stage, phase)

    @cached_on_owner(max_size=3)
    def _exchanges(self, phase: Phase) -> list[Exchange]:
        return exchanges_of(self.by_stage, phase)

    def _exchange_s(self, each: Exchange) -> Num:
        space, layout = self._space, self.by_stage.job
        if each.groups not in self._topologies:
            size, stride = group_shape(each.groups, layout, space.job.rank_order)
            pattern, both_ways = each.pattern, not space.job.is_serving
            ranks = np.asarray(layout.ranks)
            found = estimated_topology(space.cluster, pattern, size, stride, ranks, self._fill, both_ways)
            self._topologies[each.groups] = found
        return each.count * each.time_s(each.size_bytes, self._topologies[each.groups], self._nccl)

    def traffic_s(self, when: When) -> Times:
        exchanges = self._exchanges("training" if when == "step" else when)
        return by_cause((each, self._exchange_s(each)) for each in exchanges if each.when == when)

    def update_s(self) -> Num:
        return optimizer_s(self.by_stage)

    def of_each_stage(self, of_row: Floats) -> Floats:
        return of_row.repeat(np.diff(self._starts, append=len(self._repeats)))

    def longest_s(self, time_s: Num) -> Floats:
        return np.maximum.reduceat(np.asarray(time_s), self._starts, axis=-1)

    def slowest_and_others(self, stages: Times, phase: Phase) -> tuple[Times, Floats]:
        stage_s = np.asarray(sum(stages.values()))
        slowest_s = self.longest_s(stage_s)
        return {"stage": slowest_s}, np.add.reduceat(stage_s * self._repeats, self._starts, axis=-1) - slowest_s

    def played(self, stages: Times) -> tuple[Times, Num]:
        slowest, others_s = self.slowest_and_others(stages, "training")
        return slowest, self._space.schedule.estimated_bubble_s(self.inputs.job, slowest["stage"], others_s)

    def with_link_waits(self, step: Times) -> Times:
        return step


def estimate(space: Space, rows: Columns, gpu_kind: int) -> Estimates:
    """Of training."""
    site = EstimatedSite(space, rows, gpu_kind)
    inputs, step_s = site.by_stage, sum(training_step(site).values())
    in_flight = space.schedule.estimated_in_flight(inputs.job, inputs.stage.index)
    sizes = sum(training_memory(inputs, in_flight)), host_bytes(inputs, in_flight)
    fullest = (site.longest_s(size) if np.ndim(np.asarray(size)) else size for size in sizes)
    figures = 1 / trained_tokens_per_s(site.inputs.job, step_s), step_s, *fullest
    shape = (*map(len, space.variants()), len(rows["tp"]))
    return Estimates(*(np.broadcast_to(np.asarray(figure), shape) for figure in figures))
