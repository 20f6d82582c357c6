"""The least of a system that trains a job in time, or serves its traffic."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from ..core.progress import Progress, unwatched
from ..engine.evaluator import evaluate
from ..engine.report import Report
from ..hardware.machine import find_machine
from ..hardware.system import System
from ..hardware.workstation import MAX_CARDS, WORKSTATION
from ..scenario.records import Scenario
from .adapt import gpus_per_count, max_count
from .bill import bill
from .planning.planner import limits_of, search, space_of
from .planning.serving_search import is_within
from .trials import alone_on

_MIN_GROWTH, _GROWTH_WITHOUT_A_FIT = 1.05, 4
_MIN_GAIN = 1.02  # where a much larger system is no faster than this, the batch is the limit
_FIRST_GPUS, _FIRST_SERVING_GPUS = 512, 64
_LARGEST_REPLICA_GPUS = 1024  # what does not serve one request on so many never will
_TOLERANCE = 0.005  # of the count; beyond some hundreds, one box more or less is far below the model's error


@dataclass(frozen=True)
class Sized:
    count: int | None  # boxes, racks, scalable units or cards; None if no number of them does
    report: Report | None  # on so many; where none does, the nearest that was found


class _Family(NamedTuple):
    """The systems that differ only in their count."""

    make: Callable[[int], System]
    gpus_per_count: int
    max_count: int


def _family_of(system: System) -> _Family:
    if system.preset == WORKSTATION:
        return _Family(lambda cards: System(WORKSTATION, gpu=system.gpu, cards=cards), 1, MAX_CARDS)
    machine = system.machine or find_machine(system.preset)

    def make(count: int) -> System:
        return System(system.preset, count, system.machine, fabric=system.fabric, calibration=system.calibration)

    return _Family(make, gpus_per_count(machine), max_count(machine))


def excess(report: Report, asked: Scenario) -> float:
    """The days taken over the days allowed, or the requests that arrive over those that can be served."""
    if not asked.job.is_serving:
        billed = bill(report)
        return billed.days / (asked.budget.days or 0) if billed else math.inf
    is_met = is_within(report, limits_of(asked))
    return (asked.job.request_rate or 0) / (report.scenario.job.request_rate or 0) if is_met else math.inf


def _without_idle_units(count: int, report: Report, family: _Family, asked: Scenario) -> Sized:
    used = int(report.cluster.gpu_of[report.placement].max()) // family.gpus_per_count + 1
    smaller = evaluate(replace(report.scenario, system=family.make(used)))
    return Sized(used, smaller) if excess(smaller, asked) <= 1 else Sized(count, report)


def least_count(scenario: Scenario, system: System, progress: Progress) -> Sized:
    """Each count is planned anew. The next one tried is where the answer would be if speed grew in proportion."""
    family, is_serving = _family_of(system), scenario.job.is_serving
    too_few, enough = 0, Sized(None, None)  # the answer lies between these two counts
    nearest, nearest_ratio = Sized(None, None), math.inf  # the best of those that were too few
    first_gpus = _FIRST_SERVING_GPUS if is_serving else _FIRST_GPUS
    count, tries = min(math.ceil(first_gpus / family.gpus_per_count), family.max_count), 0
    while True:
        progress(tries / (tries + 4))
        tries += 1
        space = space_of(alone_on(scenario, family.make(count)), pin=(), gpus=None)
        reports = search(space, (None, None), unwatched, wanted=1).reports
        ratio = excess(reports[0], scenario) if reports else math.inf
        if ratio <= 1:
            enough = _without_idle_units(count, reports[0], family, scenario)
            used = enough.count or count
            guess = min(math.ceil(used * ratio), used - 1)
        else:
            too_few = count
            if not reports:
                is_stuck = is_serving and count * family.gpus_per_count >= _LARGEST_REPLICA_GPUS
            elif ratio * _MIN_GAIN <= nearest_ratio:
                nearest, nearest_ratio, is_stuck = Sized(count, reports[0]), ratio, False
            else:
                is_stuck = count >= 2 * (nearest.count or count)
            if not enough.count and (count == family.max_count or is_stuck):
                return Sized(None, nearest.report)
            guess = math.ceil(count * (max(ratio, _MIN_GROWTH) if ratio < math.inf else _GROWTH_WITHOUT_A_FIT))
        if enough.count is None:
            count = min(guess, family.max_count)
        elif enough.count - too_few <= max(_TOLERANCE * enough.count, 1):
            return enough
        else:  # layouts come in steps, which proportion cannot foresee, so every second try halves the range
            count = guess if too_few < guess < enough.count and tries % 2 else (too_few + enough.count) // 2
