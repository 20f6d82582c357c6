"""A serving job as a whole: its pools, the cache between them, and what its requests get."""

import math
from functools import cached_property
from typing import Literal

import numpy as np

from ..core.arrays import Floats
from ..core.terms import Num
from ..cost.kv_cache import engine_limit, requests_that_fit
from ..cost.queueing import Paces, demand_of, running_batch, settled_batch, under_load
from ..cost.serving import Service, fixed_batch, prefills_s, token_s
from ..network.link_loads import Load
from .batch_curve import BATCHES, curve_of
from .handover import Handover
from .run import Run
from .timing import Timing

Limit = Literal["prefill", "decode", "kv"]

_STEPS_IN_A_DOUBLING = 32  # a load's batch is rounded up to one of these, so that a drag seldom compiles the job again


def _cache_limit(timing: Timing) -> float:
    """The requests that the fullest GPU has room for. Other jobs take nothing from it: an engine claims its share.

    A job whose share has no room for one does not fit, and is timed as if the share had been raised.
    """
    program, mesh = timing.program, timing.program.shards.mesh
    is_live = timing.is_live[mesh.replica_of]
    devices, stages = timing.placement[is_live], mesh.stage_of[is_live]
    held_bytes = np.bincount(devices, program.cache_bytes.fixed[stages])[devices]
    each_bytes = np.bincount(devices, program.cache_bytes.per_request[stages])[devices]
    capacity_bytes, has_cache = timing.traffic.cluster.memory_bytes[devices], each_bytes > 0

    def within(usable_bytes: Floats) -> float:
        return float(np.asarray(requests_that_fit((usable_bytes - held_bytes)[has_cache], each_bytes[has_cache])).min())

    return within(program.usable_bytes(stages, capacity_bytes)) or within(capacity_bytes)


class Deployment(Run):
    """Requests are dealt evenly to the groups that run. Latencies are those of the slowest, and throughput the sum."""

    def __init__(self, decode: Timing, prefill: Timing | None = None) -> None:
        """Under a load, the batch that `decode` has is only a first guess."""
        layout = decode.program.layout
        self.timing, self.prefill, self.groups = decode, prefill, len(decode.steps_s)
        self.handover = prefill and Handover(prefill, decode)
        self.demand = demand_of(decode.program.shards.job, self.groups)
        self.limit, self._full_step_s = layout.batch, None
        if layout.has_load:
            self.cache_limit = _cache_limit(decode)
            self.limit = max(min(self.cache_limit, float(engine_limit(decode.inputs))), 1)
            batch = float(min(max(self._batch_of_the_load(), 1 / decode.program.team_size), self.limit))
            if batch != layout.batch:
                self.timing = Timing(decode.traffic.at_batch(batch), decode.placement, decode.is_live, decode.gpu_speed)
        service = self._service_of_replicas()
        self.of_replica = np.array(np.broadcast_arrays(*map(np.asarray, service)))  # [figure, replica that runs]
        self.service = Service(*self.of_replica.max(axis=1).tolist())
        self.tokens_per_s = float(np.sum(Service(*self.of_replica).tokens_per_s))  # pyright: ignore

    def _service_of_replicas(self) -> Service:
        layout, steps_s = self.timing.program.layout, self.timing.steps_s
        if not (self.prefill or layout.has_load):
            return fixed_batch(self.timing, steps_s)
        # The other replicas are as much quicker than the slowest when they are full as they are now.
        full_steps_s = steps_s * max((self._full_step_s or 0) / steps_s.max(), 1)
        own_prefills_s = None if self.prefill else prefills_s(self.timing)
        self.paces = self._paces(layout.batch, steps_s, full_steps_s, own_prefills_s)
        return under_load(self.timing.inputs, self.demand, self.paces)

    @property
    def timings(self) -> list[Timing]:
        return [self.timing, self.prefill] if self.prefill else [self.timing]

    @cached_property
    def _prefill_pool_s(self) -> tuple[float, float]:
        """A prompt's time on its own, and the whole pool's time for each at full pace."""
        assert self.prefill
        alone_s, each_s = map(np.asarray, prefills_s(self.prefill))
        return float(alone_s.max()), float(1 / np.sum(1 / each_s))

    def _paces(self, batch: Num, step_s: Num, full_step_s: Num, own_prefills_s: tuple[Num, Num] | None) -> Paces:
        if own_prefills_s:
            return Paces(batch, step_s, full_step_s, self.limit, *own_prefills_s)
        assert self.handover
        alone_s, each_s = self._prefill_pool_s
        each_s = max(each_s, self.handover.busiest_s) * self.groups
        return Paces(batch, step_s, full_step_s, self.limit, alone_s, each_s, self.handover.transfer_s)

    def _batch_of_the_load(self) -> float:
        if self.demand.clients is not None and not self.prefill:
            return float(running_batch(self.demand, self.demand.clients, self.limit))
        steps_s, own_prefills_s = curve_of(self.timing)
        self._full_step_s = float(np.interp(self.limit, BATCHES, steps_s))
        paces = self._paces(BATCHES, steps_s, self._full_step_s, own_prefills_s)
        batch = settled_batch(BATCHES, np.asarray(under_load(self.timing.inputs, self.demand, paces).batch))
        return 2 ** (math.ceil(math.log2(batch) * _STEPS_IN_A_DOUBLING) / _STEPS_IN_A_DOUBLING)

    @property
    def s_per_token(self) -> float:
        """Where requests come at a rate the throughput says nothing, so it is the time that each spends on a token."""
        if self.demand.requests_per_s is None:
            return 1 / self.tokens_per_s
        service = Service(*self.of_replica.mean(axis=1).tolist())
        return float(service.tpot_s + service.ttft_s / self.timing.program.layout.output_len)

    @property
    def request_s(self) -> float:
        """From a request's arrival to its last token. Where so many are in flight, Little's law gives it."""
        in_flight = 1 if self.demand.clients is None else float(self.demand.clients) * self.groups
        return in_flight * self.timing.program.layout.output_len * self.s_per_token

    @property
    def requests_per_s(self) -> float:
        return self.tokens_per_s / self.timing.program.layout.output_len

    @cached_property
    def capacities_per_s(self) -> dict[Limit, float]:
        """With two pools: the requests a second that each of them could serve, and the links between them."""
        assert self.handover
        layout = self.timing.program.layout
        decode_s = layout.output_len * np.asarray(token_s(layout, self.paces.full_step_s))
        return {
            "prefill": 1 / self._prefill_pool_s[1],
            "decode": float(np.sum(self.limit / decode_s)),
            "kv": 1 / self.handover.busiest_s if self.handover.busiest_s else np.inf,
        }

    @property
    def limited_by(self) -> Limit | None:
        return min(self.capacities_per_s, key=self.capacities_per_s.__getitem__) if self.handover else None

    @property
    def prefill_busy_share(self) -> float:
        return min(self.requests_per_s / self.capacities_per_s["prefill"], 1)

    @cached_property
    def load(self) -> Load:
        load = self.timing.load
        if not (self.prefill and self.handover):
            return load
        by_cause, passes = dict(load.bytes_by_cause), self.prefill_busy_share * load.step_s / self.prefill.step_s
        for cause, size_bytes in self.prefill.load.bytes_by_cause.items():
            by_cause[cause] = by_cause.get(cause, 0) + passes * size_bytes
        return Load(by_cause | {"kv": self.requests_per_s * load.step_s * self.handover.channel_bytes}, load.step_s)

    def gpu_busy_share(self) -> Floats:
        share = self.timing.gpu_busy_share()
        return share + self.prefill_busy_share * self.prefill.gpu_busy_share() if self.prefill else share

    def slowed(self, link_shares: Floats, gpu_shares: Floats) -> "Deployment":
        return Deployment(*(timing.slowed(link_shares, gpu_shares) for timing in self.timings))
