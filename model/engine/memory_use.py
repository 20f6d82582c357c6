"""How full the GPUs are, with every job's shards counted, and which of one job's is the fullest."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, read_only
from ..core.units import GB, gib_text
from ..cost.memory import Memory, requests_that_fit
from ..network.unit import Unit
from .outcome import Evaluation

TIGHT_SHARE = 0.9  # the memory model's own error is about a tenth


class Host(NamedTuple):
    unit: int
    used_bytes: float
    capacity_bytes: float  # infinite where the machine does not state it

    @property
    def overflows(self) -> bool:
        return self.used_bytes > self.capacity_bytes


def host_capacity_bytes(unit: Unit) -> float:
    size_GB = unit.machine.host_memory_GB
    return math.inf if size_GB is None else size_GB * GB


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

    def details(self, device: int) -> dict[str, Any]:
        """Of this job's shards on a device, and of each of its stages."""
        program = self._outcome.program
        assert program
        stages = program.shards.mesh.stage_of[self._outcome.seats.devices == device]
        return {
            "runtime_bytes": round(len(stages) * program.runtime_bytes),
            "host_bytes": round(program.host_bytes[stages].sum()),
            "by_stage_bytes": [round(size) for size in program.memory_bytes.sum(axis=0).tolist()],
        }

    @cached_property
    def fullest_host(self) -> Host | None:
        """Among the boxes or racks to which this job offloads, with every job's bytes counted."""
        wiring, unit_of = self._cluster.wiring, self._cluster.unit_of
        if not (self._outcome.program and self._outcome.program.shards.layout.offload and self.fullest_share):
            return None
        used_bytes = np.zeros(wiring.units)
        for outcome in self._evaluation.outcomes:
            if outcome.program and len(devices := outcome.seats.devices):
                rank_bytes = outcome.program.host_bytes[outcome.program.shards.mesh.stage_of]
                used_bytes += np.bincount(unit_of[devices], rank_bytes, wiring.units)
        capacities = np.array([host_capacity_bytes(unit) for unit in wiring.kinds])[wiring.kind_of_unit]
        own = np.unique(unit_of[self._outcome.seats.devices])
        unit = int(own[np.lexsort((used_bytes[own], used_bytes[own] - capacities[own]))[-1]])
        return Host(unit, float(used_bytes[unit]), float(capacities[unit]))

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
