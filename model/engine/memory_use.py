"""How full the GPUs are, with every job's shards counted, and which of one job's is the fullest."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, read_only
from ..core.units import GB, gib_text
from ..cost.memory import Memory
from ..network.unit import Unit
from .outcome import Evaluation, PoolOutcome

TIGHT_SHARE = 0.9  # the memory model's own error is about a tenth


class Host(NamedTuple):
    unit: int
    used_bytes: float
    capacity_bytes: float  # infinite where the machine does not state it

    @property
    def overflows(self) -> bool:
        return self.used_bytes > self.capacity_bytes


class CacheRoom(NamedTuple):
    device: int
    room_bytes: float  # for the requests' caches
    request_bytes: float


def host_capacity_bytes(unit: Unit) -> float:
    size_GB = unit.machine.host_memory_GB
    return math.inf if size_GB is None else size_GB * GB


class MemoryUse:
    def __init__(self, evaluation: Evaluation, job: int) -> None:
        self._evaluation = evaluation
        self._outcome = evaluation.outcomes[job]
        self._pools = self._outcome.pools
        self._cluster = evaluation.scenario.cluster
        self.device_bytes = evaluation.device_bytes
        self.usable_bytes = self._usable_bytes()
        self.fill = read_only(self.device_bytes / self.usable_bytes)
        self.fullest_share = float(self.fill[self._outcome.seats.devices].max(initial=0.0))

    def _usable_bytes(self) -> Floats:
        """What the job may fill of each device: all of it, or its engine's share beside the other jobs' bytes."""
        capacity_bytes = self._cluster.memory_bytes
        if not (self._pools and self._pools[0].program.inputs[0].engine.memory_fraction < 1):
            return capacity_bytes
        usable_bytes = capacity_bytes.astype(float)
        others_bytes = self.device_bytes - self._of_own_devices(PoolOutcome.rank_bytes)
        for program, _, devices, _ in self._pools:
            allowed_bytes = program.usable_bytes(program.shards.mesh.stage_of, capacity_bytes[devices])
            usable_bytes[devices] = np.minimum(allowed_bytes + others_bytes[devices], capacity_bytes[devices])
        return usable_bytes

    def _of_own_devices(self, of_ranks: Callable[[PoolOutcome], Floats]) -> Floats:
        return np.sum(
            [np.bincount(pool.devices, of_ranks(pool), self._cluster.devices) for pool in self._pools], axis=0
        )

    @cached_property
    def fullest_device(self) -> int:
        own = self._outcome.seats.devices
        return int(own[self.fill[own] == self.fullest_share].min()) if len(own) else 0

    @property
    def verdict(self) -> str:
        """A cache that a load fills is not tight: what has no room waits."""
        if self.fullest_share > 1:
            return "does not fit"
        has_load = bool(self._pools) and self._pools[0].program.layout.has_load
        return "tight" if self.fullest_share > TIGHT_SHARE and not has_load else "fits"

    @property
    def over_bytes(self) -> float:
        return float(self.device_bytes[self.fullest_device] - self.usable_bytes[self.fullest_device])

    def overflow_text(self) -> str:
        device, own = self.fullest_device, np.unique(self._outcome.seats.devices)
        text = f"{self._cluster.device_name(device)} is {gib_text(self.over_bytes)} over"
        if self.usable_bytes[device] < self._cluster.memory_bytes[device]:
            text += f" the {gib_text(self.usable_bytes[device])} that the engine may use"
        others = int((self.fill[own] > 1).sum()) - 1
        return f"{text}, and {others:,} more {'overflows' if others == 1 else 'overflow'}." if others else f"{text}."

    def of_device(self, device: int) -> dict[str, float]:
        """Bytes by part."""
        parts = np.zeros(len(Memory._fields))
        for program, _, devices, _ in self._evaluation.pools:
            parts += program.memory_bytes[:, program.shards.mesh.stage_of[devices == device]].sum(axis=1)
        return dict(zip(Memory._fields, parts.tolist(), strict=True))

    def details(self, device: int) -> dict[str, Any]:
        """The report's further figures on this job's shards on a device, and each stage's total."""
        held = [(pool.program, pool.program.shards.mesh.stage_of[pool.devices == device]) for pool in self._pools]
        return {
            "usable_bytes": round(self.usable_bytes[device]),
            "runtime_bytes": round(sum(len(stages) * program.runtime_bytes for program, stages in held)),
            "host_bytes": round(sum(program.host_bytes[stages].sum() for program, stages in held)),
            "by_stage_bytes": [
                round(size) for program, _ in held for size in program.memory_bytes.sum(axis=0).tolist()
            ],
        }

    @cached_property
    def fullest_host(self) -> Host | None:
        """The fullest of the boxes or racks to which this job offloads, with every job's bytes counted."""
        wiring, unit_of = self._cluster.wiring, self._cluster.unit_of
        if not (self._outcome.program and self._outcome.program.shards.layout.offload and self.fullest_share):
            return None
        used_bytes = np.zeros(wiring.units)
        for program, _, devices, _ in self._evaluation.pools:
            used_bytes += np.bincount(unit_of[devices], program.host_bytes[program.shards.mesh.stage_of], wiring.units)
        capacities = np.array([host_capacity_bytes(unit) for unit in wiring.kinds])[wiring.kind_of_unit]
        own = np.unique(unit_of[self._outcome.seats.devices])
        unit = int(own[np.lexsort((used_bytes[own], used_bytes[own] - capacities[own]))[-1]])
        return Host(unit, float(used_bytes[unit]), float(capacities[unit]))

    def part_bytes(self, part: str) -> Floats:
        """One part of the memory, such as the weights, on every device."""
        return self._evaluation.part_bytes(Memory._fields.index(part))

    @cached_property
    def cache_room(self) -> CacheRoom:
        """The room on the decoding device that can hold the fewest requests."""
        program, _, devices, _ = self._pools[0]
        of_rank_bytes = program.cache_bytes.per_request[program.shards.mesh.stage_of]
        each_bytes = np.bincount(devices, of_rank_bytes, self._cluster.devices)
        room_bytes = self.usable_bytes - self.device_bytes + max(program.layout.batch, 1) * each_bytes
        used = np.flatnonzero(each_bytes)
        device = int(used[(room_bytes[used] / each_bytes[used]).argmin()])
        return CacheRoom(device, float(room_bytes[device]), float(each_bytes[device]))
