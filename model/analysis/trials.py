"""One job planned on each of several systems."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..core.errors import ShardscopeError
from ..core.progress import Progress, part_of
from ..engine.report import Report
from ..hardware.machine import Machine, find_machine
from ..hardware.system import FabricChoice, Faults, System
from ..scenario.prices import repriced
from ..scenario.records import Scenario, cluster_of, shards_of
from ..workload.job import Placement
from .adapt import gpus_per_count
from .attribution import time_shares
from .bill import bill_figures
from .planning.planner import search, space_of


class Trial(NamedTuple):
    name: str
    gpus: int
    report: Report | None  # of the best layout that fits
    over_bytes: float

    @property
    def rate(self) -> float:
        return (self.report and self.report.tokens_per_s) or 0.0

    def to_dict(self) -> dict[str, Any]:
        report = self.report
        figures = {key: report and getattr(report, key) for key in ("step_time_s", "tokens_per_s", "tpot_s", "mfu")}
        extras = {"time_shares": report and time_shares(report), "scenario": report and report.scenario.to_dict()}
        return {
            "name": self.name,
            "gpus": self.gpus,
            "fits": report is not None,
            "over_bytes": round(self.over_bytes),
            **figures,
            **extras,
            **bill_figures(report),
        }


def gpus_to_plan_for(scenario: Scenario) -> int:
    """The GPUs of the scenario's system."""
    if scenario.model is None:
        raise ShardscopeError("There is nothing to plan: the scenario has no model.")
    return cluster_of(scenario).wiring.gpus


def alone_on(scenario: Scenario, system: System) -> Scenario:
    """The selected job with its global batch, on a healthy system that has no other job."""
    shards = shards_of(scenario)
    assert shards
    job = replace(scenario.job, global_batch=None if scenario.job.is_serving else shards.layout.global_batch)
    moved = replace(scenario, system=system, job=job, placement=Placement(), faults=Faults(), notes=(), title="")
    return repriced(replace(moved, jobs=(), selected=0), scenario)


def system_of(box: Machine | str, gpus: int, fabric: FabricChoice) -> System:
    """The fewest of a machine or a preset that have so many GPUs."""
    machine = find_machine(box) if isinstance(box, str) else box
    count = math.ceil(gpus / gpus_per_count(machine))
    if isinstance(box, str):
        return System(box, count, fabric=fabric)
    return System(count=count, machine=box, fabric=fabric)


def trials_on(
    scenario: Scenario,
    systems: Sequence[tuple[str, Machine | str, int]],
    fabric: FabricChoice,
    max_tpot_s: float | None,
    progress: Progress,
) -> list[Trial]:
    """Each system is a name, a machine or a preset, and the GPUs that may be used."""
    trials = []
    for index, (name, box, gpus) in enumerate(systems):
        found = search(
            space_of(alone_on(scenario, system_of(box, gpus, fabric)), (), gpus),
            (max_tpot_s, None),
            part_of(progress, index, len(systems)),
            wanted=1,
        )
        trials.append(Trial(name, gpus, found.reports[0] if found.reports else None, found.over_bytes))
    return trials
