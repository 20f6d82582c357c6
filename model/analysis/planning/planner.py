"""The best way to split a job over a system."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...core.errors import ShardscopeError
from ...core.progress import Progress, part_of
from ...core.records import choose
from ...engine.evaluator import Evaluator
from ...engine.report import Report
from ...scenario.edits import moved_to_spares
from ...scenario.records import Scenario, shards_of
from ...workload.frameworks import frameworks_that_run
from ...workload.job import FrameworkName, ParallelConfig
from .candidates import GRID_KEYS, PINNABLE, Space
from .survey import Survey

_FRONT_POINTS = 5
_NEARLY_AS_FAST, _ROOMY_ROUTED = 1.05, 2
_ESTIMATE_SLACK = 0.99  # a layout is still routed if its estimate is this close behind the best routed one
_ROUTED_RANKS = 150_000  # in all; routing costs time in proportion to the ranks
_MAX_ROUTED, _MAX_ROUTES_KEPT = 300, 64


def _scenario_at(survey: Survey, index: int) -> Scenario:
    scenario = survey.scenario_of(index)
    return moved_to_spares(scenario) if scenario.faults.failed else scenario


class Found(NamedTuple):
    space: Space
    survey: Survey
    reports: list[Report]  # of the layouts that were routed and fit: the one to choose, then the fastest first

    def scenario_at(self, index: int) -> Scenario:
        """Any layout of the survey, with its shards off the GPUs that have failed."""
        return _scenario_at(self.survey, index)

    @property
    def over_bytes(self) -> float:
        """By how much the leanest layout overflows a GPU; 0 if one fits."""
        return max(float(self.survey.columns["over_bytes"].min()), 0.0) if self.survey.count else 0.0


def space_of(scenario: Scenario, pin: Iterable[str], gpus: int | None, megatron_only: bool = False) -> Space:
    shards = shards_of(scenario)
    if shards is None:
        raise ShardscopeError("There is nothing to plan: the scenario has no model.")
    if not shards.job.is_serving and shards.job.precision in ("int8", "int4"):
        raise ShardscopeError(f"{shards.job.precision} is for serving, so no training layout can use it.")
    if gpus is not None and gpus < 1:
        raise ShardscopeError(f"A plan needs at least one GPU, not {gpus}.")
    pinned = {choose(key, PINNABLE, "setting to pin") for key in ([pin] if isinstance(pin, str) else pin)}
    # The job's own layout forgets its schedule where it has no pipeline, but the layouts searched may have one.
    layout = (
        shards.layout if shards.job.is_serving else dataclasses.replace(shards.layout, schedule=shards.job.schedule)
    )
    frameworks: list[FrameworkName] = [
        name for name in (shards.job.training_framework, "megatron" if megatron_only else None) if name
    ]
    max_gpus = gpus or scenario.cluster.devices
    return Space(scenario, shards.model, layout, pinned, max_gpus, tuple(frameworks), _batch_range(scenario, layout))


def _batch_range(scenario: Scenario, layout: ParallelConfig) -> tuple[int, int] | None:
    """With no upper bound, the job's own batch serves as one."""
    least, most = scenario.budget.min_global_batch, scenario.budget.max_global_batch
    if scenario.job.is_serving or not (least or most):
        return None
    if least and most and least > most:
        raise ShardscopeError(f"budget.min_global_batch ({least:,}) is above budget.max_global_batch ({most:,}).")
    return least or 1, most or max(layout.global_batch, least or 1)


def is_run(report: Report) -> bool:
    """By some framework."""
    assert report.shards
    return report.shards.job.is_serving or bool(frameworks_that_run(report.shards.layout))


def _chosen_first(reports: Iterable[Report]) -> list[Report]:
    """The fastest that a framework runs, or one nearly as fast that is not tight: a full GPU can be very slow."""
    ranked = sorted(reports, key=lambda report: -(report.tokens_per_s or 0))
    options = [report for report in ranked if is_run(report)] or ranked
    if not options or options[0].scenario.job.is_serving:
        return ranked
    least_rate = (options[0].tokens_per_s or 0) / _NEARLY_AS_FAST
    roomy = (each for each in options if each.memory_use.verdict == "fits" and (each.tokens_per_s or 0) >= least_rate)
    first = next(roomy, options[0])
    return [first, *(report for report in ranked if report is not first)]


def _best_of_each_layout(survey: Survey, ranked: list[int]) -> list[int]:
    layouts = zip(*(survey.columns[key][ranked].tolist() for key in GRID_KEYS), strict=True)
    return sorted(dict(reversed([*zip(layouts, ranked, strict=True)])).values(), key=survey.columns["s_per_token"].item)


def _with_a_smaller_batch(scenario: Scenario, accepted: Callable[[Scenario], Report | None]) -> Report | None:
    """The largest that passes, where routing finds a layout slower or fuller than its estimate. It is mostly near."""
    too_large, enough, best, cut = scenario.job.batch, 0, None, 1
    while too_large - enough > 1:
        batch = max(too_large - cut, (enough + too_large) // 2)
        if report := accepted(replace(scenario, job=replace(scenario.job, batch=batch))):
            enough, best = batch, report
        else:
            too_large = batch
        cut *= 4
    return best


def _limit_s(given_s: float | None, saved_ms: float | None) -> float:
    if given_s is not None:
        return given_s
    return math.inf if saved_ms is None else saved_ms / 1000


def search(space: Space, limits_s: tuple[float | None, float | None], progress: Progress, wanted: int) -> Found:
    """Estimates every layout, and routes the `wanted` best. The limits are on a token and on the first token."""
    scenario = space.scenario
    if any(limit is not None and not limit > 0 for limit in limits_s):
        raise ShardscopeError("A latency limit must be above zero.")
    tpot_s = ttft_s = math.inf
    if space.job.is_serving:
        tpot_s = _limit_s(limits_s[0], scenario.budget.max_tpot_ms)
        ttft_s = _limit_s(limits_s[1], scenario.budget.max_ttft_ms)
    survey = Survey(space, scenario.stack, tpot_s, ttft_s, part_of(progress, 0, 2))
    if not survey.count:
        return Found(space, survey, [])
    estimates, usable = survey.columns["s_per_token"], np.flatnonzero(survey.columns["is_usable"])
    allowance = int(np.clip(_ROUTED_RANKS // space.max_gpus, 8, _MAX_ROUTED))
    reports: dict[int, Report] = {}
    tried: set[int] = set()
    evaluator = Evaluator(max_routes=_MAX_ROUTES_KEPT)

    def accepted(layout: Scenario) -> Report | None:
        progress(0.5 + 0.5 * len(tried) / (len(tried) + wanted))
        report = evaluator.evaluate(layout)
        host = report.memory_use.fullest_host
        is_quick = (report.tpot_s or 0) <= tpot_s and (report.ttft_s or 0) <= ttft_s
        return report if report.runnable and report.fits and is_quick and not (host and host.overflows) else None

    def route(index: int) -> None:
        if index not in tried:
            tried.add(index)
            try:
                layout = _scenario_at(survey, index)
            except ShardscopeError:  # too few spares for the GPUs that have failed
                return
            may_shrink = space.job.is_serving and "batch" not in space.pinned
            if report := accepted(layout) or (may_shrink and _with_a_smaller_batch(layout, accepted)):
                reports[index] = report

    ranked = usable[np.argsort(estimates[usable], kind="stable")]
    runs = survey.columns["is_run"][ranked]
    shortlist = (ranked[runs] if runs.any() else ranked).tolist()
    for index in _best_of_each_layout(survey, shortlist) if space.job.is_serving else shortlist:
        best_rate = max((report.tokens_per_s or 0 for report in reports.values()), default=0)
        if len(tried) >= allowance or (len(reports) >= wanted and estimates[index] * _ESTIMATE_SLACK * best_rate > 1):
            break
        route(index)
    if not space.job.is_serving:
        for index in ranked[runs & ~survey.columns["is_tight"][ranked]][:_ROOMY_ROUTED].tolist():
            route(index)
    if wanted > 1 and not space.job.is_serving:  # a table also shows each schedule's best, and some that save memory
        for index in ranked[np.unique(survey.columns["schedule"][ranked], return_index=True)[1]].tolist():
            route(index)
        front = survey.pareto_front()
        if len(front) and len(tried) < allowance:
            for place in np.linspace(0, len(front) - 1, _FRONT_POINTS):
                route(int(front[round(place)]))
    return Found(space, survey, _chosen_first(reports.values()))
