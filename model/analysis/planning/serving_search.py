"""Routes the most promising deployments of a survey, and finds the most load that each takes within the limits."""

from collections.abc import Callable

import numpy as np

from ...core.errors import ShardscopeError
from ...core.progress import Progress
from ...cost.queueing import NEAR_CAPACITY
from ...engine.evaluator import Evaluator, evaluate
from ...engine.report import Report
from ...scenario.edits import off_failed_gpus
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


def _has_places(report: Report) -> bool:
    """Clients beyond those only wait."""
    run = report.deployment
    if not (run and report.scenario.job.concurrency):
        return True
    return float(run.service.batch if run.prefill else run.demand.clients or 0) <= run.limit * (
        1 - 1e-9 * bool(run.prefill)
    )


def _at_the_most_load(
    guess: float, is_whole: bool, is_exact: bool, at: Callable[[float], Report | None]
) -> Report | None:
    """The guess is the last of the batches estimated that was within the limits, so the answer lies near it."""
    enough, too_much, best, load = 0.0, guess * BATCH_STEP + is_whole, None, guess
    for _ in range(_MAX_TRIES):
        if report := at(load):
            enough, best = load, report
        else:
            too_much = load
        if too_much - enough <= max(is_whole, 0 if is_exact else _LOAD_TOLERANCE * enough):
            break
        load = (enough + too_much) / 2 if enough else load * (load / guess) / BATCH_STEP
        load = max(int(load), 1) if is_whole else load
    return best


def best_deployments(
    survey: ServingSurvey, limits: Limits, progress: Progress, wanted: int, allowance: int
) -> list[Report]:
    """The highest throughput first, each layout once. A pinned load is served by all, and the quickest comes first."""
    if not survey.count:
        return []
    columns, job, evaluator = survey.columns, survey.space.job, Evaluator(max_routes=64)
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

        def at(load: float, index: int = index) -> Report | None:
            report = evaluator.evaluate(off_failed_gpus(survey.scenario_of(index, load)))
            return (
                report
                if is_within(report, limits) and ("batch" in survey.space.pinned or _has_places(report))
                else None
            )

        try:
            if "batch" in survey.space.pinned:
                report = at(survey.load_of(index))
            else:
                report = _at_the_most_load(survey.load_of(index), not job.request_rate, not job.has_load, at)
        except ShardscopeError:  # too few spares for the GPUs that have failed
            continue
        reports += [report] if report else []
    if "batch" in survey.space.pinned:
        return sorted(reports, key=lambda report: report.run.s_per_token if report.run else 0)
    return sorted(reports, key=lambda report: -(report.tokens_per_s or 0))


def at_the_rate_asked(report: Report, request_rate: float | None) -> Report:
    """Traffic is the user's to give. A deployment that cannot take it all is left at the most that it can."""
    if not request_rate or request_rate >= (report.scenario.job.request_rate or 0):
        return report
    return evaluate(report.scenario.changed({"job": {"request_rate": request_rate}}))
