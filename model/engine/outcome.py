"""What became of each job of a scenario."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Flags, Floats, Ints, read_only
from ..network.link_loads import LinkLoads
from ..scenario.records import Scenario
from ..scenario.seating import Seats
from .program import Program
from .run import Run
from .timing import Timing


class PoolOutcome(NamedTuple):
    program: Program
    first_rank: int
    devices: Ints  # of its own ranks
    timing: Timing | None

    def rank_bytes(self, part: int | None = None) -> Floats:
        """The memory of each rank: one part of it, or all."""
        if part is None:
            return self.program.bytes_of_rank
        return self.program.memory_bytes[part, self.program.shards.mesh.stage_of]


class Outcome(NamedTuple):
    seats: Seats
    programs: tuple[Program, ...]  # one for each pool
    problems: tuple[str, ...]  # why it cannot run
    is_stranded: Flags = read_only(np.zeros(0, dtype=bool))  # by rank
    losses: tuple[str, ...] = ()  # why some of its replicas cannot
    run: Run | None = None
    alone: Run | None = None  # were it the only job

    @property
    def timing(self) -> Timing | None:
        return self.run and self.run.timing

    @property
    def program(self) -> Program | None:
        return self.run.timing.program if self.run else next(iter(self.programs), None)

    @property
    def pools(self) -> list[PoolOutcome]:
        """Empty unless the ranks have GPUs."""
        found, first = [], 0
        for number, program in enumerate(self.programs if len(self.seats.devices) else ()):
            timing, end = self.run and self.run.timings[number], first + program.layout.ranks
            found.append(
                PoolOutcome(timing.program if timing else program, first, self.seats.devices[first:end], timing)
            )
            first = end
        return found


@dataclass(frozen=True, eq=False)
class Evaluation:
    scenario: Scenario
    outcomes: tuple[Outcome, ...]

    @cached_property
    def link_loads(self) -> LinkLoads:
        loads = {job: outcome.run.load for job, outcome in enumerate(self.outcomes) if outcome.run}
        return LinkLoads(self.scenario.cluster, loads)

    @cached_property
    def pools(self) -> list[PoolOutcome]:
        """The pools of all the jobs."""
        return [pool for outcome in self.outcomes for pool in outcome.pools]

    @cached_property
    def device_bytes(self) -> Floats:
        return read_only(self.part_bytes(None))

    def part_bytes(self, part: int | None) -> Floats:
        """The bytes that all the jobs keep on each device: one part of `Memory` by its number, or all."""
        total = np.zeros(self.scenario.cluster.devices)
        for pool in self.pools:
            total += np.bincount(pool.devices, pool.rank_bytes(part), len(total))
        return total
