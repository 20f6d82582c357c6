"""All that a job costs wherever its shards stand. It is worked out once, and a drag reuses it."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.terms import Num
from ..cost import serving, training
from ..cost.memory import Memory, serving_memory, training_memory
from ..cost.precision import Inputs, formats_for, rates_for
from ..cost.traffic import Exchange, serving_exchanges, training_exchanges
from ..cost.training_compute import StageCompute, stage_compute
from ..hardware.constants import Constants, Stack
from ..network.algorithms import algorithm_costs, bus_factor, cost_time_s, library_for, pattern_of
from ..network.cluster import Cluster
from ..network.contention import GroupTopology, Phase, Routed
from ..workload.job import Job, ParallelConfig
from ..workload.mesh import Groups
from ..workload.model_config import ModelConfig
from ..workload.rules import job_problems, job_warnings
from ..workload.shards import Shards
from ..workload.stages import Stages

PhaseCache = dict[Any, Phase]


class Traffic(NamedTuple):
    """An exchange that does happen, with its size and count for each group."""

    exchange: Exchange
    groups: Groups
    size_bytes: Floats
    times: Floats


def inputs_by_gpu_kind(
    cluster: Cluster,
    shape: ModelConfig,
    job: Job,
    layout: ParallelConfig,
    stages: Stages,
    changes: Stack,
    constants: Constants,
) -> list[Inputs]:
    stack = constants.stack(job.stack, changes)
    return [
        Inputs(
            shape,
            layout,
            stages,
            rates_for(gpu, shape, job, stack, constants),
            stack,
            constants.kernels,
            constants.serving,
        )
        for gpu in cluster.gpu_kinds
    ]


def exchanges_of(inputs: Inputs, is_serving: bool) -> list[Exchange]:
    if not is_serving:
        return training_exchanges(inputs)
    decode = serving_exchanges(inputs, serving.decode_tokens(inputs.job), "micro_batch")
    return decode + serving_exchanges(inputs, serving.prefill_tokens(inputs.job), "prefill")


class Costing:
    """Tables are [GPU kind, stage] unless they say otherwise."""

    def __init__(
        self, shards: Shards, changes: Stack, constants: Constants, phase_cache: PhaseCache | None = None
    ) -> None:
        self.shards = shards
        self.is_serving = shards.job.is_serving
        self._base_bytes: dict[str, tuple[Floats, Floats]] = {}
        self._phase_cache = {} if phase_cache is None else phase_cache
        cluster, shape, job, layout = shards.cluster, shards.model, shards.job, shards.layout
        self.problems = [*shards.problems, *job_problems(shape, job, layout)]
        self.warnings = list(job_warnings(shape, job, layout))
        if job.flash_attention and not layout.flash_attention:
            self.warnings.append(
                f"Flash attention needs Ampere or later, so the {cluster.gpu_kinds[0].name} runs unfused attention."
            )
        self.formats = [formats_for(gpu, shape, job) for gpu in cluster.gpu_kinds]
        self.library = library_for(cluster, constants, self.is_serving)
        if not shards.problems:
            self.inputs = inputs_by_gpu_kind(cluster, shape, job, layout, shards.stages, changes, constants)

    def _by_stage(self, value: Num) -> Floats:
        return np.zeros(self.shards.layout.pp) + value

    @cached_property
    def memory(self) -> Floats:
        """[part, stage]. Formats are stored alike on every GPU, so its kind does not matter."""
        parts: Memory = (serving_memory if self.is_serving else training_memory)(self.inputs[0])
        return np.array([self._by_stage(part) for part in parts])

    @cached_property
    def bytes_of_rank(self) -> Floats:
        return self.memory.sum(axis=0)[self.shards.mesh.stage_of]

    @cached_property
    def compute(self) -> list[StageCompute]:
        return [(serving.decode_compute if self.is_serving else stage_compute)(inputs) for inputs in self.inputs]

    @cached_property
    def compute_s(self) -> Floats:
        return np.array([self._by_stage(compute.total_s) for compute in self.compute])

    @cached_property
    def stretch_shares(self) -> Floats:
        """[stretch, cell]: how much of the compute is matmuls, attention and experts."""
        shares = np.array([self._by_stage(stretch) for stretch in self.compute[0][1:4]]) / self.compute_s[0]
        return np.repeat(shares, self.shards.layout.dp, axis=1)

    @cached_property
    def second_pass_s(self) -> Floats:
        """The optimizer step in training, and the prefill pass in serving."""
        if self.is_serving:
            return np.array([self._by_stage(serving.prefill_compute(inputs).total_s) for inputs in self.inputs])
        return np.array([self._by_stage(training.optimizer_s(inputs)) for inputs in self.inputs])

    @cached_property
    def traffic(self) -> list[Traffic]:
        found = []
        for exchange in exchanges_of(self.inputs[0], self.is_serving):
            if np.any(exchange.times):
                groups = self.shards.mesh.groups(exchange.groups)
                size_bytes, times = (self._by_stage(v)[groups.stage] for v in (exchange.size_bytes, exchange.times))
                found.append(Traffic(exchange, groups, size_bytes, times))
        return found

    def repeats(self, exchange: Exchange) -> float:
        """How often the exchange's `when` comes round in a step."""
        layout = self.shards.layout
        if exchange.when != "micro_batch":
            return float(exchange.when == "step")
        return serving.waves(layout, layout.batch) if self.is_serving else layout.num_microbatches

    @cached_property
    def phases(self) -> dict[str, Phase]:
        """The groups of one kind run at the same time and share links; different kinds take turns."""
        volumes: dict[str, Floats] = {}
        for exchange, _, size_bytes, times in self.traffic:
            volume = size_bytes * times * bus_factor(exchange.operation, exchange.ranks) * self.repeats(exchange)
            volumes[exchange.groups] = volumes.get(exchange.groups, 0) + volume
        patterns = {traffic.exchange.groups: pattern_of(traffic.exchange.operation) for traffic in self.traffic}
        return {kind: self._phase(kind, pattern, volumes[kind]) for kind, pattern in patterns.items()}

    def _hop_bytes(self, kind: str, topology: GroupTopology) -> Floats:
        """[NVLink or other, group]: the bytes that a step puts on each hop, by the algorithm that each group picks."""
        total = np.zeros((2, len(topology.devices)))
        for exchange, _, size_bytes, times in self.traffic:
            if exchange.groups == kind:
                costs = list(algorithm_costs(exchange.operation, exchange.ranks, topology, self.library).values())
                chosen = np.argmin(
                    [cost_time_s("", cost, size_bytes, topology, self.library) for cost in costs], axis=0
                )
                step_bytes = size_bytes * times * self.repeats(exchange)
                total[0] += np.choose(chosen, [cost.nvlink_bytes for cost in costs]) * step_bytes
                total[1] += np.choose(chosen, [cost.other_bytes for cost in costs]) * step_bytes
        return total

    def channel_bytes(self, kind: str, routed: Routed) -> Floats:
        """Bytes a step on every channel, from one kind of group."""
        is_nvlink, at_base = self.shards.cluster.wiring.channel_is_nvlink, self.phases[kind].at_base
        if routed.base is not at_base.base:  # so much has moved that it was all routed anew
            return routed.base.channel_bytes(self._hop_bytes(kind, routed.topology), is_nvlink)
        if kind not in self._base_bytes:
            hop_bytes = self._hop_bytes(kind, at_base.topology)
            self._base_bytes[kind] = hop_bytes, at_base.base.channel_bytes(hop_bytes, is_nvlink)
        base_hop_bytes, base_loads = self._base_bytes[kind]
        if routed is at_base:
            return base_loads
        return routed.patched_loads(self._hop_bytes(kind, routed.topology), is_nvlink, base_hop_bytes, base_loads)

    def _phase(self, kind: str, pattern: Any, volume: Floats) -> Phase:
        shards, weights = self.shards, (volume / volume.max()).round(12)
        members = shards.mesh.groups(kind).members
        key = (
            shards.cluster.inputs,
            pattern,
            members.shape,
            shards.default_placement[members].tobytes(),
            members.tobytes(),
            weights.tobytes(),
        )
        if key not in self._phase_cache:
            self._phase_cache[key] = Phase(shards.cluster, pattern, members, weights, shards.default_placement)
        return self._phase_cache[key]


costing_of = lru_cache(maxsize=4)(Costing)
