"""The least of a system that trains a job in time."""

import math
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from ..core.progress import Progress, unwatched
from ..engine.evaluator import evaluate
from ..engine.report import Report
from ..hardware.machine import find_machine
from ..hardware.system import System
from ..hardware.workstation import MAX_CARDS, WORKSTATION
from ..network.wiring import MAX_GPUS
from ..scenario.records import Scenario
from .bill import bill
from .planning.planner import search, space_of
from .trials import alone_on

_GROWTH_WITHOUT_A_FIT = 4
_MIN_GAIN = 1.02  # where a much larger system is no faster than this, the batch is the limit
_FIRST_GPUS = 512
_TOLERANCE = 0.005  # of the count; beyond some hundreds, one box more or less is far below the model's error


class Sized(NamedTuple):
    count: int | None  # boxes, racks, scalable units or cards; None if no number of them does
    report: Report | None  # on so many; where none does, the quickest that was found


def _systems_like(system: System) -> tuple[Callable[[int], System], int, int]:
    """How to make one of a given count, the GPUs for each, and the largest count."""
    if system.preset == WORKSTATION:
        return lambda cards: System(WORKSTATION, gpu=system.gpu, cards=cards), 1, MAX_CARDS
    machine = system.machine or find_machine(system.preset)
    gpus = machine.parts.gpu * (machine.fabric.units_per_scalable_unit if machine.superpod else 1)

    def make(count: int) -> System:
        return System(system.preset, count, system.machine, fabric=system.fabric, calibration=system.calibration)

    return make, gpus, MAX_GPUS // gpus if machine.parts.nic else 1


def _without_idle_units(
    count: int, report: Report, make: Callable[[int], System], gpus_each: int, days: float
) -> Sized:
    used = int(report.cluster.gpu_of[report.placement].max()) // gpus_each + 1
    smaller = evaluate(replace(report.scenario, system=make(used)))
    billed = bill(smaller)
    return Sized(used, smaller) if billed and billed.days <= days else Sized(count, report)


def least_count(scenario: Scenario, system: System, days: float, progress: Progress) -> Sized:
    """Each count is planned anew. The next one tried is where the days would land if they fell in proportion."""
    make, gpus_each, max_count = _systems_like(system)
    too_few, enough, quickest, quickest_days = 0, Sized(None, None), Sized(None, None), math.inf
    count, tries = min(-(-_FIRST_GPUS // gpus_each), max_count), 0
    while True:
        progress(tries / (tries + 4))
        tries += 1
        reports = search(space_of(alone_on(scenario, make(count)), (), None), (None, None), unwatched, 1).reports
        billed = bill(reports[0]) if reports else None
        if billed and billed.days <= days:
            enough = _without_idle_units(count, reports[0], make, gpus_each, days)
            used = enough.count or count
            guess = min(math.ceil(used * billed.days / days), used - 1)
        else:
            too_few = count
            is_stuck = billed and count >= 2 * (quickest.count or count) and billed.days * _MIN_GAIN > quickest_days
            if billed and billed.days * _MIN_GAIN <= quickest_days:
                quickest, quickest_days = Sized(count, reports[0]), billed.days
            if not enough.count and (count == max_count or is_stuck):
                return Sized(None, quickest.report)
            guess = math.ceil(count * (max(billed.days / days, 1.05) if billed else _GROWTH_WITHOUT_A_FIT))
        if enough.count is None:
            count = min(guess, max_count)
        elif enough.count - too_few <= max(_TOLERANCE * enough.count, 1):
            return enough
        else:  # layouts come in steps, which proportion cannot foresee, so every second try halves the range
            count = guess if too_few < guess < enough.count and tries % 2 else (too_few + enough.count) // 2
