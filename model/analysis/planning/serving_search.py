"""Routes the most promising deployments of a survey, and finds the most load that each takes within the limits."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...core.errors import ShardscopeError
from ...core.progress import Progress
from ...cost.queueing import NEAR_CAPACITY
from ...engine.evaluator import Evaluator, evaluate
from ...engine.report import Report
from ...scenario.spares import off_failed_gpus
from ...workload.job import Job
from .replicas import BATCH_STEP
from .serving_survey import LAYOUT_KEYS, Limits, ServingSurvey

_LOAD_TOLERANCE = 0.01
_MAX_TRIES = 16
_SHAPE_KEYS = ("tp", "pp", "ep", "prefill_tp")


def is_within(report: Report, limits: Limits) -> bool:
    run = report.deployment
    if not (run and report.fits and run.service.utilisation <= NEAR_CAPACITY):
        return False
    return bool(run.service.tpot_s <= limits.tpot_s and run.service.ttft_s <= limits.ttft_s)


def _admits_every_client(report: Report) -> bool:
    """Clients beyond the engine's limit only wait, and add nothing to the throughput."""
    run = report.deployment
    if not (run and report.scenario.job.concurrency):
        return True
    if run.prefill:  # the decode batch is capped at the limit, so to reach it is to queue
        return float(run.service.batch) <= run.limit * (1 - 1e-9)
    return float(run.demand.clients or 0) <= run.limit


def _at_max_load(job: Job, guess: float, at: Callable[[float], Report | None]) -> Report | None:
    """Bisects for the highest load for which `at` gives a report.

    The guess is the last of the batches estimated that was within the limits, so the answer lies near it.
    """
    grain = 0 if job.request_rate else 1  # clients and batches are whole numbers
    tolerance = _LOAD_TOLERANCE if job.has_load else 0
    enough, too_much, best, load = 0.0, guess * BATCH_STEP + grain, None, guess
    for _ in range(_MAX_TRIES):
        if report := at(load):
            enough, best = load, report
        else:
            too_much = load
        if too_much - enough <= max(grain, tolerance * enough):
            break
        # Until some load has passed, each step down is larger than the last.
        load = (enough + too_much) / 2 if enough else load * (load / guess) / BATCH_STEP
        if grain:
            load = max(int(load), 1)
    return best


def best_deployments(
    survey: ServingSurvey, limits: Limits, progress: Progress, wanted: int, allowance: int
) -> list[Report]:
    """The highest throughput first, each layout once. A pinned load is served by all, and the quickest comes first."""
    if not survey.count:
        return []
    columns, job, evaluator = survey.columns, survey.space.job, Evaluator(max_routes=64)
    is_load_pinned = "batch" in survey.space.pinned

    def routed(index: int, load: float) -> Report | None:
        report = evaluator.evaluate(off_failed_gpus(survey.scenario_of(index, load)))
        return report if is_within(report, limits) and (is_load_pinned or _admits_every_client(report)) else None

    usable = np.flatnonzero(columns["is_usable"])
    ranked = usable[np.argsort(-columns["tokens_per_s"][usable], kind="stable")]
    shapes = np.column_stack([columns[key][ranked] for key in (_SHAPE_KEYS if wanted > 1 else LAYOUT_KEYS)])
    shortlist = ranked[np.sort(np.unique(shapes, axis=0, return_index=True)[1])][:allowance].tolist()
    reports: list[Report] = []
    for done, index in enumerate(shortlist):
        best_rate = max((report.tokens_per_s or 0 for report in reports), default=0)
        if len(reports) >= wanted and columns["tokens_per_s"][index] * BATCH_STEP**0.5 < best_rate:
            break
        progress(done / (done + wanted))

        try:
            if is_load_pinned:
                report = routed(index, survey.load_of(index))
            else:
                report = _at_max_load(job, survey.load_of(index), partial(routed, index))
        except ShardscopeError:  # too few spares for the GPUs that have failed
            continue
        if report:
            reports.append(report)
    if is_load_pinned:
        return sorted(reports, key=lambda report: report.run.s_per_token if report.run else 0)
    return sorted(reports, key=lambda report: -(report.tokens_per_s or 0))


def at_the_rate_asked(report: Report, request_rate: float | None) -> Report:
    """Traffic is the user's to give. A deployment that cannot take it all is left at the most that it can."""
    if not request_rate or request_rate >= (report.scenario.job.request_rate or 0):
        return report
    return evaluate(report.scenario.changed({"job": {"request_rate": request_rate}}))
