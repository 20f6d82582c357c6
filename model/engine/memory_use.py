"""How full the GPUs are, with every job's shards counted, and which of one job's is the fullest."""

from functools import cached_property

import numpy as np

from ..core.arrays import Floats, read_only
from ..core.units import gib_text
from ..cost.memory import Memory, requests_that_fit
from .outcome import Evaluation

TIGHT_SHARE = 0.9  # the memory model's own error is about a tenth


class MemoryUse:
    def __init__(self, evaluation: Evaluation, job: int) -> None:
        self._evaluation = evaluation
        self._outcome = evaluation.outcomes[job]
        self._cluster = evaluation.scenario.cluster
        self.device_bytes = evaluation.device_bytes
        self.fill = read_only(self.device_bytes / self._cluster.memory_bytes)
        own = self._outcome.seats.devices
        self.fullest_share = float(self.fill[own].max(initial=0.0))

    @cached_property
    def fullest_device(self) -> int:
        own = self._outcome.seats.devices
        return int(own[self.fill[own] == self.fullest_share].min()) if len(own) else 0

    @property
    def verdict(self) -> str:
        if self.fullest_share > 1:
            return "does not fit"
        return "tight" if self.fullest_share > TIGHT_SHARE else "fits"

    def overflow_text(self) -> str:
        device, own = self.fullest_device, np.unique(self._outcome.seats.devices)
        over = gib_text(self.device_bytes[device] - self._cluster.memory_bytes[device])
        text, others = f"{self._cluster.device_name(device)} is {over} over", int((self.fill[own] > 1).sum()) - 1
        return f"{text}, and {others:,} more {'overflows' if others == 1 else 'overflow'}." if others else f"{text}."

    def of_device(self, device: int) -> dict[str, float]:
        """Bytes by part."""
        parts = np.zeros(len(Memory._fields))
        for outcome in self._evaluation.outcomes:
            if outcome.program and (is_here := outcome.seats.devices == device).any():
                parts += outcome.program.memory_bytes[:, outcome.program.shards.mesh.stage_of[is_here]].sum(axis=1)
        return dict(zip(Memory._fields, parts.tolist(), strict=True))

    def part_bytes(self, part: str) -> Floats:
        """On every device."""
        return self._evaluation.part_bytes(Memory._fields.index(part))

    def own_cache_bytes(self) -> Floats:
        """This job's KV cache on every device."""
        rank_bytes = self._outcome.rank_bytes(Memory._fields.index("kv_cache_bytes"))
        return np.bincount(self._outcome.seats.devices, rank_bytes, self._cluster.devices)

    def batch_limits(self, batch: int) -> Floats:
        """The requests that each device has room for; no limit where it holds none of this job's cache."""
        cache_bytes, limits = self.own_cache_bytes(), np.full(self._cluster.devices, np.inf)
        used = cache_bytes > 0
        room_bytes = self._cluster.memory_bytes - self.device_bytes + cache_bytes
        limits[used] = np.asarray(requests_that_fit(room_bytes[used], cache_bytes[used] / batch))
        return limits
