"""A job compiled: all that it costs wherever its shards stand. It is worked out once, and every drag reuses it."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints, read_only
from ..core.caching import Memo, cached_on_owner
from ..core.terms import Num
from ..cost.compute import Work, stage_work, training_passes_s
from ..cost.exchange import Exchange
from ..cost.inputs import Inputs, inputs_on, serving_microbatches
from ..cost.kv_cache import cache_bytes, engine_runtime_bytes, request_bytes, serving_memory, usable_bytes
from ..cost.memory import Memory, runtime_bytes, training_memory
from ..cost.offload import host_bytes
from ..cost.optimizer import optimizer_s
from ..cost.precision import formats_for
from ..cost.site import exchanges_of
from ..hardware.constants import Constants, StackChanges
from ..network.algorithms import bus_factor, nccl_on
from ..network.cluster import Cluster
from ..network.flows import Pattern
from ..scenario.tables import JobEntry
from ..workload.job import Role
from ..workload.mesh import Groups
from ..workload.operations import Phase
from ..workload.rules import job_problems
from ..workload.schedules import SCHEDULES
from ..workload.schedules.schedule import Pass
from ..workload.shards import Shards
from ..workload.stages import with_prediction_layers
from .simulation import Order, Pipeline, microbatches_to_play, order_of

_SERVING_PHASES: dict[Role, tuple[Phase, ...]] = {
    "whole": ("decode", "prefill"),
    "decode": ("decode",),
    "prefill": ("full_prefill", "prefill"),
}
_MAX_BATCHES_KEPT = 32
_MIN_PASS_S = 1e-12  # a stage with no layer has no time, but still passes micro-batches on


class Transfer(NamedTuple):
    """An exchange, with its size and count for each of its groups."""

    exchange: Exchange
    groups: Groups
    size_bytes: Floats
    counts: Floats
    repeats: float  # how often the exchange's `when` comes round in a step

    @property
    def step_counts(self) -> Floats:
        return self.counts * self.repeats


class CacheBytes(NamedTuple):
    """A serving shard's memory as a straight line in its requests. Each is by stage."""

    fixed: Floats  # with no request
    per_request: Floats


class Program:
    """One pool of a job, compiled. Tables are [GPU kind, stage] unless they say otherwise."""

    def __init__(
        self, cluster: Cluster, shards: Shards, changes: StackChanges, constants: Constants, orders: Memo[Order]
    ) -> None:
        self.shards = shards
        self.layout = layout = shards.layout  # with the batch that a load gives, once that is known
        self.is_serving = shards.job.is_serving
        self.phases: tuple[Phase, ...] = _SERVING_PHASES[layout.role] if self.is_serving else ("training",)
        if layout.has_load and layout.role == "whole":
            self.phases = (*self.phases, "full_prefill")
        self.phase: Phase = self.phases[0]  # of a step
        self._cluster = cluster
        self._changes = changes
        self._constants = constants
        self._orders = orders
        self._of_batch = Memo[Program](_MAX_BATCHES_KEPT)
        self.curves = Memo[Any](_MAX_BATCHES_KEPT)  # for `batch_curve.py`; they hold at every batch
        self.formats = [formats_for(gpu, shards.model, shards.job, constants) for gpu in cluster.gpu_kinds]
        self.nccl = nccl_on(cluster, constants, self.is_serving)
        self.problems = list(job_problems(shards.model, shards.job, layout))
        if layout.offload and not all(unit.counts["cpu"] for unit in cluster.wiring.kinds):
            self.problems.append("Nothing can be offloaded: the machine has no CPU.")

    def at_batch(self, batch: float) -> "Program":
        """The same serving job with so many requests on each group. All its batches share their caches."""

        def compiled() -> Program:
            other = Program(self._cluster, self.shards, self._changes, self._constants, self._orders)
            other.layout, other._of_batch, other.curves = replace(self.layout, batch=batch), self._of_batch, self.curves
            return other

        return self._of_batch.get(batch, compiled)

    @cached_property
    def inputs(self) -> list[Inputs]:
        """What the formulas read, for each kind of GPU."""
        cluster, shards, constants = self._cluster, self.shards, self._constants
        entry, stages = JobEntry(model=shards.model, job=shards.job, stack=self._changes), shards.partition.stages
        return [inputs_on(cluster, kind, entry, self.layout, stages, constants) for kind in range(len(self.formats))]

    @property
    def microbatches(self) -> int:
        if self.phase == "decode":
            return math.ceil(serving_microbatches(self.layout, self.layout.batch))
        return 1 if self.is_serving else self.layout.num_microbatches

    def _by_stage(self, value: Num) -> Floats:
        return read_only(np.zeros(self.layout.pp) + np.asarray(value))

    @cached_property
    def memory_bytes(self) -> Floats:
        """[part, stage]. Formats are stored alike on every GPU, so its kind does not matter."""
        inputs = self.inputs[0]
        parts = serving_memory(inputs) if self.is_serving else training_memory(inputs, self.in_flight)
        return read_only(np.array([self._by_stage(part) for part in parts]))

    @cached_property
    def host_bytes(self) -> Floats:
        """[stage]: what each rank has offloaded."""
        return self._by_stage(0 if self.is_serving else host_bytes(self.inputs[0], self.in_flight))

    @property
    def runtime_bytes(self) -> float:
        """Of each rank's reserve, the part that PyTorch's allocator never sees."""
        inputs = self.inputs[0]
        return float(engine_runtime_bytes(inputs) if self.is_serving else runtime_bytes(inputs))

    def usable_bytes(self, stages: Ints, capacity_bytes: Floats) -> Floats:
        """How much of their GPUs shards of these stages may fill."""
        if not self.is_serving:
            return capacity_bytes
        return np.asarray(usable_bytes(self.inputs[0], Memory(*self.memory_bytes[:, stages]), capacity_bytes))

    @cached_property
    def cache_bytes(self) -> CacheBytes:
        inputs = self.inputs[0]._replace(job=replace(self.layout, batch=1))
        each_bytes = self._by_stage(request_bytes(inputs))
        return CacheBytes(fixed=self._by_stage(sum(serving_memory(inputs))) - each_bytes, per_request=each_bytes)

    @cached_property
    def prompt_cache_bytes(self) -> Floats:
        """[stage]: what a rank holds of a request that has just been prefilled."""
        return self._by_stage(cache_bytes(self.inputs[0], self.layout.input_len))

    @cached_property
    def bytes_of_rank(self) -> Floats:
        return read_only(self.memory_bytes.sum(axis=0)[self.shards.mesh.stage_of])

    @cached_on_owner(max_size=3)
    def _work(self, phase: Phase) -> list[Work]:
        return [stage_work(inputs, phase) for inputs in self.inputs]

    @cached_on_owner(max_size=3)
    def compute_s(self, phase: Phase) -> Floats:
        return read_only(np.array([self._by_stage(work.total_s) for work in self._work(phase)]))

    @cached_property
    def work_shares(self) -> Floats:
        """[part, stage replica]: how much of the compute is dense work, attention and experts."""
        work = self._work(self.phase)[0]
        parts_s = np.array([self._by_stage(part_s) for part_s in (work.dense_s, work.attention_s, work.experts_s)])
        shares = parts_s / np.maximum(self._by_stage(work.total_s), _MIN_PASS_S)
        return read_only(shares.repeat(self.layout.dp, axis=1))

    @cached_property
    def update_s(self) -> Floats:
        return read_only(np.array([self._by_stage(optimizer_s(inputs)) for inputs in self.inputs]))

    @cached_property
    def transfers(self) -> list[Transfer]:
        repeats = dict.fromkeys(self.phases, 0) | {self.phase: self.microbatches, "step": 1}
        found = []
        exchanges = [each for phase in self.phases for each in exchanges_of(self.inputs[0], phase)]
        for each in exchanges:
            groups = self.shards.mesh.groups(each.groups)
            size_bytes, counts = self._by_stage(each.size_bytes)[groups.stage], self._by_stage(each.count)[groups.stage]
            found.append(Transfer(each, groups, read_only(size_bytes), read_only(counts), repeats[each.when]))
        return found

    @cached_property
    def volumes(self) -> dict[str, tuple[Pattern, Floats]]:
        """By kind of group: its pattern, and each group's bytes in a step, as bus bandwidth counts them."""
        found: dict[str, tuple[Pattern, Floats]] = {}
        for transfer in self.transfers:
            kind, operation = transfer.exchange.groups, transfer.exchange.operation
            volume = transfer.size_bytes * transfer.step_counts * float(bus_factor(operation, transfer.exchange.ranks))
            volume = read_only(found[kind][1] + volume if kind in found else volume)
            found[kind] = transfer.exchange.pattern, volume
        return found

    @cached_property
    def lockstep(self) -> Ints | None:
        """For each stage replica, the first with which it shares a collective in each micro-batch, if any does."""
        kinds = {each.exchange.groups for each in self.transfers if each.exchange.when == self.phase} - {"pp"}
        labels = self.shards.mesh.lockstep_labels(sorted(kinds))
        return None if (labels == np.arange(len(labels))).all() else labels

    @cached_property
    def team_of_replica(self) -> Ints:
        """A *team* is the replicas that wait for each other: all in training, in serving those sharing experts."""
        mesh = self.shards.mesh
        if not self.is_serving:
            return np.zeros(mesh.dp, dtype=np.intp)
        if self.lockstep is None:
            return np.arange(mesh.dp)
        return (self.lockstep % mesh.dp).reshape(mesh.pp, mesh.dp).min(axis=0)

    @cached_property
    def team_size(self) -> int:
        return int(np.bincount(self.team_of_replica).max())

    def _shares_of_stage(self, of_chunk: Floats) -> Floats:
        """Each chunk's share of the sum over its stage."""
        partition = self.shards.partition
        return of_chunk / partition.sum_by_stage(of_chunk)[partition.routes[0]]

    @cached_property
    def _pass_shares(self) -> Floats:
        """[kind of pass, chunk]: each pass's share of its stage's time, which traffic lengthens in proportion."""
        chunks = with_prediction_layers(self.shards.model, self.shards.partition.chunks, self.layout.mtp_layers)
        passes_s = np.zeros((len(Pass), len(self.shards.partition.chunk_sizes)))
        if self.is_serving:
            passes_s[Pass.FORWARD] = 1
            return passes_s
        kinds = Pass.FORWARD, Pass.INPUT_GRADIENT, Pass.WEIGHT_GRADIENT
        for kind, time_s in zip(kinds, training_passes_s(self.inputs[0]._replace(stage=chunks)), strict=True):
            passes_s[kind] = np.maximum(np.asarray(time_s), _MIN_PASS_S)
        chunk_s = passes_s.sum(axis=0)
        passes_s[Pass.BACKWARD] = chunk_s - passes_s[Pass.FORWARD]
        return passes_s / chunk_s * self._shares_of_stage(chunk_s) * self.shards.schedule.copies

    def pipeline_of(self, played: int) -> Pipeline:
        """The job's pipeline with so many of its micro-batches played out."""
        layout = self.layout
        schedule = SCHEDULES["gpipe"] if self.is_serving else self.shards.schedule
        key = schedule, layout.pp, layout.vpp, played, self.is_serving
        order = self._orders.get(key, order_of, *key)
        return Pipeline(order, self._pass_shares, self.microbatches, schedule.overlaps_steps)

    @cached_property
    def pipeline(self) -> Pipeline:
        layout = self.layout
        return self.pipeline_of(microbatches_to_play(self.microbatches, layout.pp, layout.pp * layout.vpp))

    @cached_property
    def in_flight(self) -> Floats:
        """For each stage, the most micro-batches whose activations it holds at once."""
        layout, partition = self.layout, self.shards.partition
        estimate = self._by_stage(self.shards.schedule.estimated_in_flight(layout, partition.stages.index))
        if self.problems:  # there may be no schedule to play
            return estimate
        peak = self.pipeline.peak_in_flight(self._shares_of_stage(np.maximum(partition.chunk_sizes, 1e-12)))
        # GPipe holds the rounds that were not played too, as does any schedule whose warm-up was cut short.
        is_cut_short = self.pipeline.played < self.microbatches and peak[0] >= self.pipeline.played
        return read_only(estimate if is_cut_short else peak)
