"""What became of each job of a scenario."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Flags, Floats, read_only
from ..network.link_loads import LinkLoads
from ..scenario.records import Scenario
from ..scenario.seating import Seats
from .program import Program
from .timing import Timing


class Outcome(NamedTuple):
    seats: Seats
    program: Program | None
    problems: tuple[str, ...]  # why it cannot run
    is_stranded: Flags = read_only(np.zeros(0, dtype=bool))  # by rank
    losses: tuple[str, ...] = ()  # why some of its replicas cannot
    timing: Timing | None = None
    alone: Timing | None = None  # were it the only job

    def rank_bytes(self, part: int | None = None) -> Floats:
        """The memory of each rank that has a GPU: one part of it, or all."""
        if self.program is None or not len(self.seats.devices):
            return np.zeros(0)
        if part is None:
            return self.program.bytes_of_rank
        return self.program.memory_bytes[part, self.program.shards.mesh.stage_of]


@dataclass(frozen=True, eq=False)
class Evaluation:
    scenario: Scenario
    outcomes: tuple[Outcome, ...]

    @cached_property
    def link_loads(self) -> LinkLoads:
        loads = {job: outcome.timing.load for job, outcome in enumerate(self.outcomes) if outcome.timing}
        return LinkLoads(self.scenario.cluster, loads)

    @cached_property
    def device_bytes(self) -> Floats:
        return read_only(self.part_bytes(None))

    def part_bytes(self, part: int | None) -> Floats:
        """Of all the jobs, on every device."""
        total = np.zeros(self.scenario.cluster.devices)
        for outcome in self.outcomes:
            total += np.bincount(outcome.seats.devices, outcome.rank_bytes(part), len(total))
        return total
