"""The evaluator's own formulas, broadcast over thousands of layouts at once."""

import math
from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats
from ...core.caching import cached_on_owner
from ...core.terms import Num
from ...cost.compute import Work, stage_work
from ...cost.exchange import Exchange, When
from ...cost.inputs import inputs_on, nccl_for, stack_of
from ...cost.memory import serving_memory, training_memory
from ...cost.offload import host_bytes
from ...cost.optimizer import optimizer_s
from ...cost.serving import decode_step, latency
from ...cost.site import Times, by_cause, exchanges_of
from ...cost.training import trained_tokens_per_s, training_step
from ...hardware.constants import StackChanges, fitted_constants
from ...network.algorithms import collective_time_s
from ...network.contention import GroupTopology
from ...workload.defaults import default_expert_tp
from ...workload.operations import Phase
from .candidates import Columns, Space
from .tiers import estimated_topology, group_shape


class Estimates(NamedTuple):
    """Each is [zero, recompute, row]."""

    s_per_token: Floats  # what the planner minimises
    time_s: Floats  # a training step, or the time for each output token
    ttft_s: Floats
    memory_bytes: Floats
    host_bytes: Floats  # of the rank that offloads most


class _EstimatedSite:
    """Answers the cost model's questions (`cost/site.py`) with arrays: an entry for each distinct stage of each row."""

    def __init__(self, space: Space, rows: Columns, changes: StackChanges, gpu_kind: int) -> None:
        self._space = space
        staged, stages, self._repeats, self._starts = space.by_stage(rows)
        constants, gpu = fitted_constants(), space.cluster.gpu_kinds[gpu_kind]
        stack = stack_of(space.job, changes, constants)
        self.by_stage = inputs_on(gpu, space.model, space.job, space.layout_of(staged), stages, stack, constants)
        self.inputs = self.by_stage._replace(job=space.layout_of(rows))
        self._fill = staged["fill"]
        self._nccl = nccl_for(space.cluster, space.model, space.job, constants)
        self._topologies: dict[str, GroupTopology] = {}

    def work(self, phase: Phase) -> Work:
        return stage_work(self.by_stage, phase)

    @cached_on_owner(max_size=2)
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
        topology = self._topologies[each.groups]
        return each.count * collective_time_s("", each.operation, each.size_bytes, each.ranks, topology, self._nccl)

    def traffic_s(self, when: When) -> Times:
        exchanges = self._exchanges("training" if when == "step" else when)
        return by_cause((each, self._exchange_s(each)) for each in exchanges if each.when == when)

    def update_s(self) -> Num:
        return optimizer_s(self.by_stage)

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


def _replicas_at_full_speed(space: Space, rows: Columns) -> tuple[Floats, Floats]:
    """For serving: the speed of each layout's slowest GPU, and how many replicas' worth of GPUs run at full speed.

    In a pipeline a slow GPU holds up only one stage, which is left to the routing.
    """
    slowest, replicas = np.ones(len(rows["fill"])), rows["dp"].astype(float)
    for fill in space.unit_fills():
        speed = space.cluster.speed[space.slots(fill)]
        for row in np.flatnonzero((rows["fill"] == fill) & (rows["pp"] == 1)) if speed.min() < 1 else ():
            tp, dp, ep = (int(rows[key][row]) for key in ("tp", "dp", "ep"))
            team = math.lcm(tp, ep * default_expert_tp(tp, tp * dp, ep))
            paces = speed[: tp * dp].reshape(-1, team).min(axis=1)
            slowest[row], replicas[row] = paces.min(), paces.mean() * dp
    return slowest, replicas


def estimate(space: Space, rows: Columns, changes: StackChanges, gpu_kind: int) -> Estimates:
    site = _EstimatedSite(space, rows, changes, gpu_kind)
    inputs = site.by_stage
    if space.job.is_serving:
        ttft_s, tpot_s, rate = latency(site, sum(decode_step(site).values()))
        slowest, replicas = _replicas_at_full_speed(space, rows)
        figures = 1 / (rate * replicas), tpot_s / slowest, ttft_s / slowest, sum(serving_memory(inputs)), 0.0
    else:
        step_s = sum(training_step(site).values())
        in_flight = space.schedule.estimated_in_flight(inputs.job, inputs.stage.index)
        sizes = sum(training_memory(inputs, in_flight)), host_bytes(inputs, in_flight)
        figures = 1 / trained_tokens_per_s(site.inputs.job, step_s), step_s, 0.0, *sizes
    shape = (*map(len, space.variants()), len(rows["tp"]))
    figures = *figures[:3], *(site.longest_s(size) if np.ndim(np.asarray(size)) else size for size in figures[3:])
    return Estimates(*(np.broadcast_to(np.asarray(figure), shape) for figure in figures))
