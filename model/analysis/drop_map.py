"""What a drop would do to the step, for every place that some carried shards could go.

A landing is one such place: the set of devices that the shards would cover. Several devices that the pointer may aim
at can lead to the same landing. A pace is the time of a step, a token or a request, whichever the job is judged by.
"""

from collections.abc import Callable, Generator, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..engine.report import Report
from ..scenario.carrying import Carry
from ..scenario.records import Scenario
from .equivalence import Hashes, device_hashes, mixed, refined

_MAX_TRIED_SINGLY = 1024
_MAX_HASHED_SHARDS = 2**21  # over all the landings
_TIE = 1e-9


class Verdict(IntEnum):
    UNKNOWN = 0  # not worked out yet
    HOME = 1  # the shards would stay where they are
    FITS = 2
    OVERFLOWS = 3  # a GPU that they enter or leave
    CANNOT_RUN = 4


class Drop(NamedTuple):
    verdict: Verdict
    pace_s: float  # NaN if the job cannot run


def pace_noun(report: Report) -> str:
    """Where requests queue, or pass through two pools, a token's time tells only half."""
    job = report.scenario.job
    if job.has_load or job.prefill_pool:
        return "request"
    return "token" if job.is_serving else "step"


def pace_s(report: Report, noun: str) -> float:
    if report.deployment and noun == "request":
        return report.deployment.request_s
    return report.tpot_s or report.step_time_s or np.nan


def drop_of(before: Report, after: Report, sources: Ints, targets: Ints) -> Drop:
    if not after.runnable or (after.is_stranded.any() and np.isin(after.placement[after.is_stranded], targets).any()):
        return Drop(Verdict.CANNOT_RUN, np.nan)
    changed = np.concatenate([sources, targets]) if after.shards is before.shards else after.placement
    verdict = Verdict.OVERFLOWS if after.memory_use.fill[changed].max() > 1 else Verdict.FITS
    return Drop(verdict, pace_s(after, pace_noun(before)))


class DropMap:
    """It fills in as `work` is iterated, one evaluation a turn, so that a caller can fit it in between frames.

    A first pass tries one landing of each class of like ones, and completes the map. A second pass checks it: with
    every landing if there are up to 1,024, and with much finer classes if there are more.
    """

    def __init__(self, report: Report, carry: Carry, shares: bool, evaluate: Callable[[Scenario], Report]) -> None:
        self.report = report
        self.carry = carry
        self.shares = shares
        self._evaluate = evaluate
        self._sources = report.placement[carry.ranks]
        self._shifts, self._aim_of_landing, self._landing_of = np.unique(
            carry.shift_to, return_index=True, return_inverse=True
        )
        self._verdicts = np.where(self._shifts == 0, Verdict.HOME, Verdict.UNKNOWN)
        self._paces_s = np.full(len(self._shifts), np.nan)
        self._is_tried = self._shifts == 0
        self.evaluations = 0
        self.version = 0  # it grows whenever the map changes
        self.work = self._work()

    @property
    def is_complete(self) -> bool:
        return bool(self._verdicts.all())

    @property
    def verdicts(self) -> Ints:
        """By the device that is aimed at, as are the paces."""
        return self._verdicts[self._landing_of]

    @property
    def paces_s(self) -> Floats:
        return self._paces_s[self._landing_of]

    @property
    def reference_s(self) -> float:
        """What drops are measured against: the pace now, or the best one for a job that does not run now."""
        now_s = pace_s(self.report, pace_noun(self.report))
        return now_s if self.report.runnable else float(np.fmin.reduce(self._paces_s))

    def at(self, device: int) -> Drop:
        landing = self._landing_of[device]
        return Drop(Verdict(self._verdicts[landing]), float(self._paces_s[landing]))

    def best(self) -> int | None:
        """The device to aim at for the fastest drop that fits; of equals, the nearest."""
        landing = self._best_landing() if self.is_complete else None
        return None if landing is None else int(self._aim_of_landing[landing])

    def note(self, device: int, after: Report) -> None:
        """Takes in a drop that someone else has evaluated."""
        landing = self._landing_of[device : device + 1]
        self._is_tried[landing] = True
        self._write(landing, drop_of(self.report, after, self._sources, self.carry.landing(device)))

    def _best_landing(self) -> int | None:
        fitting = np.flatnonzero(self._verdicts == Verdict.FITS)
        if not len(fitting):
            return None
        fastest = fitting[self._paces_s[fitting] <= self._paces_s[fitting].min() * (1 + _TIE)]
        return int(fastest[np.abs(self._shifts[fastest]).argmin()])

    def _write(self, landings: Ints, drop: Drop) -> None:
        is_same = np.allclose(self._paces_s[landings], drop.pace_s, rtol=_TIE, atol=0, equal_nan=True)
        if not is_same or (self._verdicts[landings] != drop.verdict).any():
            self._verdicts[landings], self._paces_s[landings] = drop
            self.version += 1

    def _try(self, landing: int) -> None:
        aim = int(self._aim_of_landing[landing])
        self.evaluations += 1
        self.note(aim, self._evaluate(self.carry.dropped(self.report.scenario, aim, self.shares)))

    def _classes(self, hashes: Hashes) -> Ints:
        """Of the landings, from the hashes of the devices that they cover."""
        order, held = self.carry.order, self.carry.held
        if len(held) * len(self._shifts) > _MAX_HASHED_SHARDS:
            return np.arange(len(self._shifts))
        covered = hashes[order[held + self._shifts[:, None]]]
        return mixed(covered, np.arange(len(held))).sum(axis=1) * (self._shifts != 0)

    def _pass(self, classes: Ints) -> Iterator[None]:
        """The nearest landing of each class stands for it, and the nearest classes come first."""
        by_distance = np.argsort(np.abs(self._shifts), kind="stable")
        for landing in by_distance[np.sort(np.unique(classes[by_distance], return_index=True)[1])].tolist():
            is_new = not self._is_tried[landing]
            if is_new:
                self._try(landing)
            untried = np.flatnonzero((classes == classes[landing]) & ~self._is_tried)
            self._write(untried, self.at(int(self._aim_of_landing[landing])))
            if is_new:
                yield

    def _work(self) -> Generator[None, None, None]:
        hashes = device_hashes(self.report, self.carry.ranks)
        yield
        yield from self._pass(self._classes(hashes))
        yield
        is_small = len(self._shifts) <= _MAX_TRIED_SINGLY
        yield from self._pass(np.arange(len(self._shifts)) if is_small else self._classes(refined(self.report, hashes)))
        while (best := self._best_landing()) is not None and not self._is_tried[best]:
            self._try(best)
            yield
