"""The best way to split a job over a system."""

import dataclasses
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...core.errors import ShardscopeError
from ...core.progress import Progress, part_of
from ...core.records import choose
from ...engine.evaluator import Evaluator
from ...engine.report import Report
from ...scenario.records import Scenario, shards_of
from ...scenario.spares import off_failed_gpus
from ...workload.frameworks import frameworks_that_run
from ...workload.job import FrameworkName, ParallelConfig
from .candidates import PINNABLE, Space
from .serving_search import best_deployments
from .serving_survey import Limits, ServingSurvey
from .survey import Survey

_FRONT_POINTS = 5
_NEARLY_AS_FAST, _ROOMY_ROUTED = 1.05, 2
_ESTIMATE_SLACK = 0.99  # a layout is still routed if its estimate is this close behind the best routed one
_ROUTED_RANKS = 150_000  # in all; routing costs time in proportion to the ranks
_MAX_ROUTED, _MAX_ROUTES_KEPT = 300, 64


class Found(NamedTuple):
    space: Space
    survey: Survey | ServingSurvey
    reports: list[Report]  # of the layouts that were routed and fit: the one to choose, then the fastest first

    def scenario_at(self, index: int) -> Scenario:
        """Any layout of the survey, with its shards off the GPUs that have failed."""
        return off_failed_gpus(self.survey.scenario_of(index))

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
    return bool(frameworks_that_run(report.shards.layout))


def _chosen_first(reports: Iterable[Report]) -> list[Report]:
    """The fastest that a framework runs, or one nearly as fast that is not tight: a full GPU can be very slow."""
    ranked = sorted(reports, key=lambda report: -(report.tokens_per_s or 0))
    options = [report for report in ranked if is_run(report)] or ranked
    if not options:
        return ranked
    least_rate = (options[0].tokens_per_s or 0) / _NEARLY_AS_FAST
    roomy = (each for each in options if each.memory_use.verdict == "fits" and (each.tokens_per_s or 0) >= least_rate)
    first = next(roomy, options[0])
    return [first, *(report for report in ranked if report is not first)]


def _limit_s(given_s: float | None, saved_ms: float | None) -> float:
    if given_s is not None:
        return given_s
    return math.inf if saved_ms is None else saved_ms / 1000


def limits_of(scenario: Scenario, tpot_s: float | None = None, ttft_s: float | None = None) -> Limits:
    """Those given, or else those saved. Nobody waits for the first token of an offline queue."""
    job, saved = scenario.job, scenario.budget
    is_offline = job.requests and not (job.concurrency or job.request_rate)
    return Limits(_limit_s(tpot_s, saved.max_tpot_ms), math.inf if is_offline else _limit_s(ttft_s, saved.max_ttft_ms))


def search(space: Space, limits_s: tuple[float | None, float | None], progress: Progress, wanted: int) -> Found:
    """Estimates every layout, and routes the `wanted` best. The limits are on a token and on the first token."""
    if any(limit is not None and not limit > 0 for limit in limits_s):
        raise ShardscopeError("A latency limit must be above zero.")
    allowance = int(np.clip(_ROUTED_RANKS // space.max_gpus, 8, _MAX_ROUTED))
    if space.job.is_serving:
        limits = limits_of(space.scenario, *limits_s)
        deployments = ServingSurvey(space, limits)
        reports = best_deployments(deployments, limits, part_of(progress, 1, 2), wanted, allowance)
        return Found(space, deployments, reports)
    survey = Survey(space, part_of(progress, 0, 2))
    return Found(space, survey, _best_layouts(survey, progress, wanted, allowance) if survey.count else [])


def _best_layouts(survey: Survey, progress: Progress, wanted: int, allowance: int) -> list[Report]:
    estimates, usable = survey.columns["s_per_token"], np.flatnonzero(survey.columns["is_usable"])
    reports: dict[int, Report] = {}
    tried: set[int] = set()
    evaluator = Evaluator(max_routes=_MAX_ROUTES_KEPT)

    def route(index: int) -> None:
        if index in tried:
            return
        tried.add(index)
        progress(0.5 + 0.5 * len(tried) / (len(tried) + wanted))
        try:
            report = evaluator.evaluate(off_failed_gpus(survey.scenario_of(index)))
        except ShardscopeError:  # too few spares for the GPUs that have failed
            return
        host = report.memory_use.fullest_host
        if report.runnable and report.fits and not (host and host.overflows):
            reports[index] = report

    ranked = usable[np.argsort(estimates[usable], kind="stable")]
    runs = survey.columns["is_run"][ranked]
    for index in (ranked[runs] if runs.any() else ranked).tolist():
        best_rate = max((report.tokens_per_s or 0 for report in reports.values()), default=0)
        if len(tried) >= allowance or (len(reports) >= wanted and estimates[index] * _ESTIMATE_SLACK * best_rate > 1):
            break
        route(index)
    for index in ranked[runs & ~survey.columns["is_tight"][ranked]][:_ROOMY_ROUTED].tolist():
        route(index)
    if wanted > 1:  # a table also shows each schedule's best, and some that save memory
        for index in ranked[np.unique(survey.columns["schedule"][ranked], return_index=True)[1]].tolist():
            route(index)
        front = survey.pareto_front()
        if len(front) and len(tried) < allowance:
            for place in np.linspace(0, len(front) - 1, _FRONT_POINTS):
                route(int(front[round(place)]))
    return _chosen_first(reports.values())
