"""A better placement for the same job, around faults and pinned shards."""

import random
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Ints
from ..core.errors import ShardscopeError
from ..core.progress import Progress, unwatched
from ..core.units import plural, seconds_text, share_text
from ..engine.evaluator import Evaluator
from ..engine.report import Report
from ..network.parts import find_element
from ..scenario.records import Scenario, placed_shards, placement_of, with_placement
from ..scenario.seating import NO_PLACE
from ..scenario.spares import blocks_moved_to_spares, held_by_others, moved_to_spares

_MAX_SMALL_SYSTEM = 16
_EVALUATIONS_ON_A_SMALL_SYSTEM = 1500
_EVALUATED_RANKS, _MAX_EVALUATIONS = 250_000, 400
_PATIENCE = 40
_MIN_GAIN = 1e-6
_TIE_BREAK = 1e-4  # the weight of the mean times beside the step's own
_IDLE_TARGET_SHARE = 0.6  # of the tries on a large system


class Score(NamedTuple):
    """Lower is better, field by field."""

    cannot_run: bool
    overflow: float  # of the fullest GPU, beyond the start's
    cost: float  # the time for a token; for a job that cannot run, its stranded shards


class Tidied(NamedTuple):
    scenario: Scenario
    step_time_before_s: float | None
    step_time_s: float | None
    moved: int
    summary: str

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"scenario": self.scenario.to_dict()}


def _is_faster(after: Report, before: Report) -> bool:
    if after.run is None or before.run is None:
        return after.runnable
    return after.run.s_per_token < before.run.s_per_token * (1 - _MIN_GAIN)


class _Search:
    def __init__(self, scenario: Scenario, progress: Progress) -> None:
        self.scenario = scenario
        self.shards = shards = placed_shards(scenario)
        self.cluster = scenario.cluster
        self._is_foreign = held_by_others(scenario)
        self._evaluator = Evaluator()
        self.start = placement_of(scenario)
        self.pinned = np.array(scenario.placement.pinned, dtype=np.intp)
        self.is_small = self.cluster.devices <= _MAX_SMALL_SYSTEM
        self.allowance = (
            _EVALUATIONS_ON_A_SMALL_SYSTEM if self.is_small else min(_EVALUATED_RANKS // shards.ranks, _MAX_EVALUATIONS)
        )
        self.order = self.cluster.slots(None)
        self.position = np.argsort(self.order)
        self._progress = progress
        self._scores: dict[bytes, Score] = {}
        self._random = random.Random(0)
        self.before = self.best = self._evaluator.evaluate(scenario)
        self._allowed_fill = max(self.before.memory_use.fullest_share, 1.0)
        layout, unit_gpus = shards.layout, int(self.cluster.wiring.gpus_of_unit.min())
        sizes = {1, layout.tp, layout.tp * layout.cp, layout.ep * layout.expert_tp, unit_gpus}
        self.block_sizes = sorted(size for size in sizes if size <= unit_gpus)  # neighbouring GPUs that move together

    @property
    def is_spent(self) -> bool:
        return len(self._scores) >= self.allowance

    def _score_of(self, report: Report) -> Score:
        run, overflow = report.run, max(report.memory_use.fullest_share - self._allowed_fill, 0.0)
        if run is None:
            return Score(True, overflow, float(report.is_stranded.sum()))
        # The step is a maximum, and so is flat under most swaps. The means show progress on the flat.
        slack = sum(
            (timing.stage_s[timing.program.phase].mean() + sum(map(np.mean, timing.group_s))) / timing.step_s
            for timing in run.timings
        )
        return Score(False, overflow, run.s_per_token * (1 + _TIE_BREAK * slack))

    def score(self, placement: Ints) -> Score:
        key = placement.tobytes()
        if key not in self._scores:
            self._progress(min(len(self._scores) / self.allowance, 1))
            report = self._evaluator.evaluate(with_placement(self.scenario, placement))
            self._scores[key] = self._score_of(report)
            if self._scores[key] < self._score_of(self.best):
                self.best = report
        return self._scores[key]

    def exchanged(self, placement: Ints, device: int, other: int, size: int = 1) -> Ints:
        """With the contents of the aligned blocks that hold these two devices exchanged."""
        firsts = []
        for each in (device, other):
            origin = self.position[self.cluster.wiring.first_gpu[self.cluster.unit_of[each]]]
            firsts.append(min(origin + (self.position[each] - origin) // size * size, len(self.order) - size))
        if abs(firsts[0] - firsts[1]) < size:
            return placement
        a, b = (self.order[first : first + size] for first in firsts)
        mapping = np.arange(self.cluster.devices)
        mapping[a], mapping[b] = b, a
        return mapping[placement]

    def is_allowed(self, placement: Ints) -> bool:
        """Pinned ranks stay, and no rank moves onto another job's GPU."""
        intrudes = (self._is_foreign[placement] & (placement != self.start)).any()
        return np.array_equal(placement[self.pinned], self.start[self.pinned]) and not intrudes

    def _carried_to_pins(self, placement: Ints, size: int) -> Ints:
        """Each pinned rank goes to its place with its block of this size, and then by itself."""
        for width in (size, 1):
            for rank in self.pinned:
                placement = self.exchanged(placement, int(placement[rank]), int(self.start[rank]), width)
        placement = placement.copy()
        placement[self.pinned] = self.start[self.pinned]
        return placement

    def seeds(self) -> Iterator[Ints]:
        """The start, and the default order on all GPUs, on the undamaged units, and on the undamaged GPUs."""
        yield self.start
        cluster = self.cluster
        is_sound_unit = np.ones(cluster.wiring.units, dtype=bool)
        is_sound_unit[[*cluster.health.links_of_unit, *cluster.unit_of[cluster.speed < 1]]] = False
        slots = cluster.slots(self.scenario.placement.gpus_per_unit, self._is_foreign)
        in_sound_units = slots[is_sound_unit[cluster.unit_of[slots]]]
        on_sound_gpus = slots[(cluster.speed[slots] == 1) & cluster.can_join(slots)[slots]]
        for devices in (slots, in_sound_units, on_sound_gpus):
            if len(devices) >= self.shards.ranks:
                for size in self.block_sizes if len(self.pinned) else [1]:
                    yield self._carried_to_pins(devices[: self.shards.ranks], size)

    def rescues(self) -> Iterator[Ints]:
        """The start and the default, with each size of block carried off the damaged GPUs."""
        if not self.cluster.health.of_element:
            return
        default = self.scenario.seats.default
        for scenario in (
            self.scenario,
            with_placement(self.scenario, np.where(default == NO_PLACE, self.start, default)),
        ):
            for size in self.block_sizes:
                moved = blocks_moved_to_spares(scenario, size)
                with suppress(ShardscopeError):  # there are too few spares; the search may still find a way
                    moved = moved_to_spares(moved)
                if self.is_allowed(placement := placement_of(moved)):
                    yield placement

    def _better_neighbour(self, placement: Ints) -> Ints | None:
        pairs = list(combinations(range(self.cluster.devices), 2))
        found = [self.exchanged(placement, *pair, size) for size in self.block_sizes for pair in pairs[:: size**2]]
        self._random.shuffle(found)
        return next(
            (other for other in found if self.is_allowed(other) and self.score(other) < self.score(placement)), None
        )

    def search_small(self) -> None:
        """Descents from random starts, until they have long found nothing better."""
        placement, stale = self.best.placement, 0
        while not self.is_spent and stale < _PATIENCE:
            best_before = self._score_of(self.best)
            while (better := self._better_neighbour(placement)) is not None:
                placement = better
            stale = 0 if self._score_of(self.best) < best_before else stale + 1
            free = np.setdiff1d(
                np.flatnonzero(~self.cluster.is_dead & ~self._is_foreign), self.start[self.pinned]
            ).tolist()
            loose = np.setdiff1d(np.arange(self.shards.ranks), self.pinned)
            if len(loose) > len(free):
                return
            placement = self.start.copy()
            placement[loose] = self._random.sample(free, len(loose))

    def _suspects(self) -> list[int]:
        """The devices on the critical path, and those near the bottleneck."""
        report, suspects = self.best, []
        if report.timing is None or report.is_stranded.any():
            return report.placement[report.is_stranded].tolist()
        for program, _, devices, timing in report.pools:
            assert timing
            critical = timing.critical()
            suspects += devices[program.shards.mesh.dense[critical.stage, critical.replica]].ravel().tolist()
        kind, part, owner = find_element(self.cluster.wiring, self.best.bottleneck.where)
        if kind == "part" and part < self.cluster.wiring.unit(owner).gpus:
            # Repeated, so that half of all tries move the GPU that is the bottleneck.
            suspects += [int(self.cluster.wiring.first_gpu[owner]) + part] * len(suspects)
        return suspects

    def search_large(self) -> None:
        """Tries a block with a suspect in it somewhere else, by preference on idle GPUs."""
        stale = 0
        while not self.is_spent and stale < _PATIENCE and (suspects := self._suspects()):
            before, placement = self.best, self.best.placement
            idle = np.flatnonzero((before.memory_use.device_bytes == 0) & (self.cluster.speed == 1))
            if len(idle) and self._random.random() < _IDLE_TARGET_SHARE:
                target = self._random.choice(idle)
            else:
                target = self._random.randrange(self.cluster.devices)
            suspect, size = self._random.choice(suspects), self._random.choice(self.block_sizes)
            trial = self.exchanged(placement, suspect, target, size)
            if self.is_allowed(trial):
                self.score(trial)
            stale = 0 if _is_faster(self.best, before) else stale + 1


def _gain_text(before: Report, after: Report) -> str:
    assert after.step_time_s
    if before.deployment and after.deployment and before.scenario.job.request_rate:
        return f"a request takes {share_text(1 - after.deployment.request_s / before.deployment.request_s)} less time"
    if before.tokens_per_s and after.tokens_per_s and after.tpot_s:
        return f"the throughput rises by {share_text(after.tokens_per_s / before.tokens_per_s - 1)}"
    step = seconds_text(after.step_time_s)
    if not before.step_time_s:
        return f"the job runs again, at {step} a step"
    shorter = share_text(1 - after.step_time_s / before.step_time_s)
    return f"the step goes from {seconds_text(before.step_time_s)} to {step}, {shorter} shorter"


def tidy(scenario: Scenario, *, progress: Progress = unwatched) -> Tidied:
    """Improves the placement. The result is never slower, and leaves the ranks in `placement.pinned` where they are."""
    search = _Search(scenario, progress)
    before = search.before
    if before.program and before.program.problems:
        raise ShardscopeError(f"No placement can make this job run. {before.problems[0]}")
    for placement in chain(search.seeds(), search.rescues()):
        search.score(placement)
    if search.is_small:
        search.search_small()
    else:
        search.search_large()
    after = search.best
    if after.step_time_s is None or not _is_faster(after, before):
        verdict = (
            "No better placement was found."
            if before.runnable
            else f"No placement was found that runs. {before.problems[0]}"
        )
        return Tidied(scenario, before.step_time_s, before.step_time_s, 0, verdict)
    moved = int((after.placement != search.start).sum())
    summary = f"Moved {plural(moved, 'shard')}: {_gain_text(before, after)}."
    return Tidied(after.scenario, before.step_time_s, after.step_time_s, moved, summary)
