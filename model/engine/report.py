"""The result of an evaluation. It is frozen. What a drag does not need at once is worked out when asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Flags, Floats, Ints, distinct
from ..core.units import TERA
from ..cost.kv_cache import requests_that_fit
from ..network.cluster import Cluster
from ..network.link_loads import LinkLoads
from ..scenario.records import Scenario
from ..workload.shards import Shards
from ..workload.totals import serving_flops_per_token, training_flops_per_token
from .accuracy import ErrorBand, error_band
from .bandwidth import Bandwidth, bandwidth_by_cause
from .bottleneck import Bottleneck, find_bottleneck
from .cautions import format_warnings, loss_sentence, warnings_of
from .deployment import Deployment
from .memory_use import MemoryUse
from .neighbours import NeighbourCost, neighbour_cost
from .outcome import Evaluation, Outcome, PoolOutcome
from .program import Program
from .run import Run
from .timing import Timing

_PLAIN_KEYS = (
    *("name", "gpus", "runnable", "fits", "step_time_s", "tokens_per_s", "mfu", "time_s", "memory", "bandwidth"),
    *("ttft_s", "ttft_p50_s", "ttft_p99_s", "tpot_s", "tpot_p99_s", "batch", "max_batch", "overloaded", "limited_by"),
    *("neighbours", "problems", "warnings"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """One job's figures. Its public attributes are the keys of `to_dict()`; times are None if it cannot run."""

    evaluation: Evaluation
    number: int  # of the job, among the scenario's

    def __repr__(self) -> str:
        return f"<Report on {self.name}: step_time_s={self.step_time_s}, fits={self.fits}>"

    @cached_property
    def scenario(self) -> Scenario:
        """The scenario, with this job selected."""
        return self.evaluation.scenario.selecting(self.number)

    @property
    def name(self) -> str:
        return self.evaluation.scenario.job_names[self.number]

    @property
    def jobs(self) -> list["Report"]:
        """A report for each of the scenario's jobs, this one included."""
        return [self if each is None else each for each in self._other_jobs]

    @cached_property
    def _other_jobs(self) -> list["Report | None"]:
        """None stands for this one, which would otherwise hold itself and outlive its last user."""
        numbers = range(len(self.evaluation.outcomes))
        return [None if number == self.number else Report(self.evaluation, number) for number in numbers]

    @property
    def problems(self) -> list[str]:
        return list(self._outcome.problems)

    @property
    def warnings(self) -> list[str]:
        return warnings_of(self.evaluation, self.number, self.memory_use)

    @property
    def runnable(self) -> bool:
        return self.timing is not None

    @property
    def fits(self) -> bool:
        return len(self.placement) > 0 and self.memory_use.fullest_share <= 1

    @property
    def gpus(self) -> int:
        """The number of the job's ranks, each of which needs a GPU."""
        return self.shards.ranks if self.shards else 0

    @property
    def step_time_s(self) -> float | None:
        return self.timing.step_s if self.timing else None

    @property
    def time_s(self) -> dict[str, float] | None:
        return dict(self.timing.time_s) if self.timing else None

    def _served(self, figure: str) -> float | None:
        return self.deployment and getattr(self.deployment.service, figure)

    @property
    def ttft_s(self) -> float | None:
        """The mean over requests, queueing included where there is a load."""
        return self._served("ttft_s")

    @property
    def ttft_p50_s(self) -> float | None:
        return self._served("ttft_p50_s")

    @property
    def ttft_p99_s(self) -> float | None:
        return self._served("ttft_p99_s")

    @property
    def tpot_s(self) -> float | None:
        return self._served("tpot_s")

    @property
    def tpot_p99_s(self) -> float | None:
        return self._served("tpot_p99_s")

    @property
    def batch(self) -> float | None:
        """The requests that each group decodes at once, on average."""
        return self._served("batch")

    @property
    def overloaded(self) -> bool:
        """Whether requests arrive faster than they can be served."""
        return (self._served("utilisation") or 0) > 1

    @property
    def limited_by(self) -> str | None:
        """With two pools, which of them could serve fewer requests; or "kv", for the links between them."""
        return self.deployment and self.deployment.limited_by

    @property
    def tokens_per_s(self) -> float | None:
        """The tokens that the whole job trains on, or generates, in a second."""
        return self.run and self.run.tokens_per_s

    @cached_property
    def mfu(self) -> float | None:
        return self.tokens_per_s and self.tokens_per_s * self.flops_per_token / self.peak_flops_per_s

    @cached_property
    def max_batch(self) -> int | None:
        """The most requests whose KV cache fits on every GPU of a replica."""
        if not (self.shards and self.shards.job.is_serving and len(self.placement)):
            return None
        room = self.memory_use.cache_room
        return int(float(requests_that_fit(room.room_bytes, room.request_bytes)))

    @property
    def memory(self) -> dict[str, Any] | None:
        """The memory of the job's fullest GPU."""
        return dict(self._memory) if len(self.placement) else None

    @cached_property
    def _memory(self) -> dict[str, Any]:
        device = self.memory_use.fullest_device
        parts = {name: round(size) for name, size in self.memory_use.of_device(device).items()}
        sizes = {"capacity_bytes": int(self.cluster.memory_bytes[device]), "total_bytes": sum(parts.values())}
        return {"gpu": device, **sizes, **parts, **self.memory_use.details(device), "verdict": self.memory_use.verdict}

    @property
    def bandwidth(self) -> dict[str, dict[str, Any]] | None:
        return {cause: each._asdict() for cause, each in self._bandwidth.items()} if self.timing else None

    @cached_property
    def _bandwidth(self) -> dict[str, Bandwidth]:
        return bandwidth_by_cause(self.run) if self.run else {}

    @property
    def neighbours(self) -> dict[str, Any] | None:
        """What the other jobs cost this one."""
        return self._neighbour_cost._asdict() if self._neighbour_cost else None

    @cached_property
    def _neighbour_cost(self) -> NeighbourCost | None:
        return neighbour_cost(self.evaluation, self.number)

    @cached_property
    def bottleneck(self) -> Bottleneck:
        if self.run is None:
            return Bottleneck("problem", "", self.problems[0])
        return find_bottleneck(self.run, self._neighbour_cost)

    @cached_property
    def error_band(self) -> ErrorBand | None:
        return error_band(self.scenario, self.timing, self._neighbour_cost) if self.timing else None

    def to_dict(self) -> dict[str, Any]:
        return self._own_figures() | {"jobs": [report._own_figures() for report in self.jobs]}

    def _own_figures(self) -> dict[str, Any]:
        band = self.error_band
        bottleneck = {key: getattr(self.bottleneck, key) for key in ("kind", "where", "text")}
        figures = {key: getattr(self, key) for key in _PLAIN_KEYS}
        return figures | {"bottleneck": bottleneck, "error_band": band and band._asdict()}

    # The rest is what pictures and searches are made from. It is as read-only as the above, but not public.

    @property
    def _outcome(self) -> Outcome:
        return self.evaluation.outcomes[self.number]

    @property
    def cluster(self) -> Cluster:
        return self.evaluation.scenario.cluster

    @property
    def shards(self) -> Shards | None:
        return self._outcome.seats.shards

    @property
    def placement(self) -> Ints:
        """The device of each rank; empty if the ranks cannot be laid out."""
        return self._outcome.seats.devices

    @property
    def is_stranded(self) -> Flags:
        """Which ranks cannot run where they stand."""
        return self._outcome.is_stranded

    @property
    def format_warnings(self) -> list[str]:
        return format_warnings(self.evaluation, self.number)

    @property
    def loss_text(self) -> str:
        """Why some replicas are down while the others run; empty if none is."""
        return loss_sentence(self._outcome.losses, self.run) if self.run and self._outcome.losses else ""

    @property
    def program(self) -> Program | None:
        return self._outcome.program

    @property
    def timing(self) -> Timing | None:
        return self._outcome.timing

    @property
    def run(self) -> Run | None:
        return self._outcome.run

    @property
    def deployment(self) -> Deployment | None:
        return self.run if isinstance(self.run, Deployment) else None

    @property
    def pools(self) -> list[PoolOutcome]:
        return self._outcome.pools

    def pool_of(self, rank: int) -> PoolOutcome:
        return [pool for pool in self.pools if pool.first_rank <= rank][-1]

    @cached_property
    def memory_use(self) -> MemoryUse:
        return MemoryUse(self.evaluation, self.number)

    @property
    def fullest_bytes(self) -> float:
        return float(self.memory_use.device_bytes[self.memory_use.fullest_device])

    @property
    def link_loads(self) -> LinkLoads:
        return self.evaluation.link_loads

    @property
    def gpus_in_use(self) -> Ints:
        """The job's devices, each once."""
        return distinct(self.placement)

    def ranks_on(self, device: int) -> Ints:
        return np.flatnonzero(self.placement == device)

    def gpu_busy_share(self) -> Floats:
        """The share of the time for which each device computes, for any job."""
        shares = [outcome.run.gpu_busy_share() for outcome in self.evaluation.outcomes if outcome.run]
        return np.minimum(np.sum([np.zeros(self.cluster.devices), *shares], axis=0), 1)

    @property
    def flops_per_token(self) -> float:
        """The arithmetic that the model needs for each token trained on, or generated."""
        assert self.shards
        model, layout = self.shards.model, self.shards.layout
        if self.shards.job.is_serving:
            return serving_flops_per_token(model, layout.input_len, layout.output_len, layout.cached_len)
        return training_flops_per_token(model, layout.seq_len, layout.is_frozen)

    @property
    def peak_flops_per_s(self) -> float:
        """The sum of the dense peaks of the devices in use."""
        assert self.program
        pairs = zip(self.cluster.gpu_kinds, self.program.formats, strict=True)
        peaks = np.array([getattr(gpu.tflops, formats.linear) for gpu, formats in pairs])
        return float(peaks[self.cluster.kind_of[self.gpus_in_use]].sum()) * TERA
