"""The result of an evaluation. What a drag does not need at once is worked out when it is asked for."""

from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Flags, Floats, Ints
from ..core.units import gib_text, plural, ranges_text
from ..cost import serving, training
from ..cost.memory import Memory
from ..cost.work import forward_flops_per_token
from ..hardware.constants import Constants, fitted_constants
from ..network.cluster import Cluster
from ..scenario.records import Scenario, cluster_of, shards_of
from ..workload.shards import Shards
from .accuracy import ErrorBand, error_band
from .bottleneck import Bottleneck, find_bottleneck
from .costing import Costing, PhaseCache, costing_of
from .timing import Timing

TIGHT_SHARE = 0.9  # the memory model's own error is about a tenth


class Report:
    """A scenario's figures. Its public attributes are the keys of `to_dict()`; times are None if it cannot run."""

    def __init__(self, scenario: Scenario, costing: Costing | None) -> None:
        self.scenario = scenario
        self.problems: list[str] = list(costing.problems) if costing else ["There is no job: choose a model."]
        self.detail = Detail(scenario, costing)
        if costing and not costing.shards.problems:
            self.problems += self.detail.placement_problems()
        if costing and not self.problems:
            timing = Timing(costing, self.detail.placement)
            if any(routed.topology.is_cut for routed in timing.routed.values()):
                self.problems.append("The faults leave no route between some of the job's GPUs.")
            self.detail.timing = None if self.problems else timing
        timing = self.detail.timing
        self.runnable: bool = timing is not None
        self.fits: bool = len(self.detail.placement) > 0 and self.detail.fullest_share <= 1
        self.step_time_s: float | None = timing and timing.step_s
        self.time_s: dict[str, float] | None = timing and timing.time_s

    @property
    def gpus(self) -> int:
        """One for each of the job's ranks."""
        return self.detail.shards.ranks if self.detail.shards else 0

    @cached_property
    def warnings(self) -> list[str]:
        costing = self.detail.costing
        return [*self.detail.format_warnings(), *costing.warnings] if costing else []

    def _latency(self, figure: str) -> float | None:
        timing = self.detail.timing
        return float(getattr(timing.latency, figure)) if timing and timing.costing.is_serving else None

    @property
    def ttft_s(self) -> float | None:
        return self._latency("ttft_s")

    @property
    def tpot_s(self) -> float | None:
        return self._latency("tpot_s")

    @property
    def tokens_per_s(self) -> float | None:
        """Trained on, or generated, by the whole job."""
        timing = self.detail.timing
        if timing is None or timing.costing.is_serving:
            return self._latency("tokens_per_s")
        return training.tokens_per_s(timing.costing.shards.layout, timing.step_s)

    @cached_property
    def mfu(self) -> float | None:
        tokens_per_s = self.tokens_per_s
        return tokens_per_s and tokens_per_s * self.detail.flops_per_token / self.detail.peak_flops_per_s

    @cached_property
    def max_batch(self) -> int | None:
        """The most requests whose KV cache fits on every GPU of a replica."""
        detail = self.detail
        if not (detail.shards and detail.shards.job.is_serving and len(detail.placement)):
            return None
        return int(detail.batch_limits().min())

    @cached_property
    def memory(self) -> dict[str, Any] | None:
        """Of the fullest GPU."""
        detail = self.detail
        if not len(detail.placement):
            return None
        device = detail.fullest_device
        parts = {name: round(size) for name, size in detail.memory_of(device)._asdict().items()}
        sizes = {"capacity_bytes": int(detail.cluster.memory_bytes[device]), "total_bytes": sum(parts.values())}
        return {"gpu": device, **sizes, **parts, "verdict": detail.verdict}

    @cached_property
    def bottleneck(self) -> Bottleneck:
        timing = self.detail.timing
        return find_bottleneck(timing) if timing else Bottleneck("problem", "", self.problems[0])

    @cached_property
    def error_band(self) -> ErrorBand | None:
        shards = self.detail.shards
        return error_band(shards, self.detail.placement) if shards and self.runnable else None

    def to_dict(self) -> dict[str, Any]:
        plain = (
            "gpus runnable fits step_time_s tokens_per_s mfu time_s memory ttft_s tpot_s max_batch problems warnings"
        )
        figures = {key: getattr(self, key) for key in plain.split()}
        band = self.error_band
        copies = {key: value.copy() if isinstance(value, dict | list) else value for key, value in figures.items()}
        bottleneck = {key: getattr(self.bottleneck, key) for key in ("kind", "where", "text")}
        return copies | {"bottleneck": bottleneck, "error_band": band and band._asdict()}


class Detail:
    """The arrays behind a report, for the window and the other parts of the model layer. Not a public interface."""

    def __init__(self, scenario: Scenario, costing: Costing | None) -> None:
        self.costing = costing
        self.shards: Shards | None = costing.shards if costing else None
        self.cluster: Cluster = costing.shards.cluster if costing else cluster_of(scenario)
        self.timing: Timing | None = None
        self.placement: Ints = costing.shards.placement(scenario.placement.moves) if costing else np.empty(0, np.intp)
        rank_bytes = costing.bytes_of_rank if costing and len(self.placement) else np.empty(0)
        self.device_bytes: Floats = np.bincount(self.placement, rank_bytes, self.cluster.devices)
        self.fill: Floats = self.device_bytes / self.cluster.memory_bytes
        self.fullest_device = int(self.fill.argmax())
        self.fullest_share = float(self.fill[self.fullest_device])
        self.is_blocked: Flags = self.cluster.cut_off(self.placement) if len(self.placement) else np.empty(0, bool)

    @property
    def verdict(self) -> str:
        return "does not fit" if self.fullest_share > 1 else "tight" if self.fullest_share > TIGHT_SHARE else "fits"

    def format_warnings(self) -> list[str]:
        """Where a GPU in use lacks the job's number format."""
        kinds = np.flatnonzero(np.bincount(self.cluster.kind_of[self.placement])).tolist() or [0]
        formats = [self.costing.formats[kind] for kind in kinds] if self.costing else []
        return [*dict.fromkeys(text for each in formats for text in each.warnings)]

    def overflow_text(self) -> str:
        device, others = self.fullest_device, int((self.fill > 1).sum()) - 1
        text = (
            f"{self.cluster.device_name(device)} is "
            f"{gib_text(self.device_bytes[device] - self.cluster.memory_bytes[device])} over"
        )
        return text + (f", and {others:,} more {'overflows' if others == 1 else 'overflow'}." if others else ".")

    def ranks_on(self, device: int) -> Ints:
        return np.flatnonzero(self.placement == device)

    def memory_of(self, device: int) -> Memory:
        if not (self.costing and len(self.placement)):
            return Memory(*[0.0] * len(Memory._fields))
        return Memory(
            *self.costing.memory[:, self.costing.shards.mesh.stage_of[self.ranks_on(device)]].sum(axis=1).tolist()
        )

    def part_bytes(self, part: str) -> Floats:
        """One part of the memory, on every device."""
        if not (self.costing and len(self.placement)):
            return np.zeros(self.cluster.devices)
        by_rank = self.costing.memory[Memory._fields.index(part), self.costing.shards.mesh.stage_of]
        return np.bincount(self.placement, by_rank, self.cluster.devices)

    def batch_limits(self) -> Floats:
        """The requests that each device has room for; no limit where it holds no shard."""
        assert self.shards
        cache_bytes, limits = self.part_bytes("kv_cache_bytes"), np.full(self.cluster.devices, np.inf)
        used = cache_bytes > 0
        room_bytes = self.cluster.memory_bytes - self.device_bytes + cache_bytes
        limits[used] = serving.requests_that_fit(room_bytes[used], cache_bytes[used] / self.shards.layout.batch)
        return limits

    def placement_problems(self) -> list[str]:
        if not self.is_blocked.any():
            return []
        dead = self.cluster.is_dead[self.placement]
        problems = []
        for ranks, one, many in (
            (dead, "has failed", "have failed"),
            (self.is_blocked & ~dead, "is unreachable", "are unreachable"),
        ):
            if ranks.any():
                devices = set(self.placement[ranks].tolist())
                subject = f"GPU {min(devices)} {one}" if len(devices) == 1 else f"GPUs {ranges_text(devices)} {many}"
                problems.append(f"{subject}, so {plural(int(ranks.sum()), 'shard')} cannot run.")
        return problems

    def channel_bytes(self, cause: str | None = None) -> Floats:
        """Bytes a step on every channel, of one cause or of all."""
        by_cause = self.timing.channel_bytes if self.timing else {}
        chosen = [loads for name, loads in by_cause.items() if cause in (None, name)]
        return sum(chosen[1:], chosen[0]) if chosen else np.zeros(self.cluster.wiring.channels)

    def channel_load(self, cause: str | None = None) -> Floats:
        """The share of the step for which each channel is busy."""
        return self.channel_bytes(cause) * self.cluster.s_per_byte / (self.timing.step_s if self.timing else 1.0)

    def device_busy_share(self) -> Floats:
        """The share of the step for which each device computes."""
        shares = np.zeros(self.cluster.devices)
        if self.timing:
            pace = self.timing.pace
            shares[self.placement] = (
                self.timing.rank_compute_s / pace.slowest["compute"] * self.timing.time_s["compute"]
            )
            shares /= self.timing.step_s
        return shares

    @property
    def flops_per_token(self) -> float:
        """For each token trained on, or generated."""
        assert self.shards
        shape, layout = self.shards.model, self.shards.layout
        if not self.shards.job.is_serving:
            return 3 * forward_flops_per_token(shape, layout.seq_len)
        tokens = layout.input_len + layout.output_len - 1
        unused_logits = 2 * shape.vocab * shape.hidden * (layout.input_len - 1)
        return (tokens * forward_flops_per_token(shape, tokens) - unused_logits) / layout.output_len

    @property
    def peak_flops_per_s(self) -> float:
        """Dense, of all the devices in use."""
        assert self.costing
        peaks = [
            getattr(gpu.tflops, formats.linear)
            for gpu, formats in zip(self.cluster.gpu_kinds, self.costing.formats, strict=True)
        ]
        return float(np.array(peaks)[self.cluster.kind_of[self.device_bytes > 0]].sum()) * 1e12


def evaluate(scenario: Scenario) -> Report:
    """The scenario's bandwidth, memory and time. A well-formed scenario always gives a report."""
    shards = shards_of(scenario)
    return Report(scenario, shards and costing_of(shards, scenario.stack, fitted_constants()))


def evaluate_with(scenario: Scenario, constants: Constants, phase_cache: PhaseCache) -> Report:
    """For runs of many scenarios: they share their routes, and leave the window's caches alone."""
    shards = shards_of(scenario)
    return Report(scenario, shards and Costing(shards, scenario.stack, constants, phase_cache))
