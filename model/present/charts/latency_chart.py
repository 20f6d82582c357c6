"""A serving job at other loads than its own."""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...analysis.serving_load import load_key
from ...core.caching import cached_on_owner
from ...core.units import number_text, seconds_text
from ...engine.evaluator import Evaluator, evaluate
from ...engine.report import Report
from ...scenario.records import Scenario
from ...workload.job import Job
from ..inspection.summaries import load_text
from .marks import Chart, Dots, Line, Mark, Tag, empty_chart, log_axis

_SHARES_OF_CAPACITY = (0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 1.1)
_MAX_SWEPT_SIZE = 2**17


class _Point(NamedTuple):
    load: str
    tokens_per_s: float
    tpot_s: float
    ttft_s: float
    is_served: bool


def _jobs_at_other_loads(report: Report) -> list[Job]:
    job, run, key = report.scenario.job, report.deployment, load_key(report.scenario.job)
    assert run
    if job.request_rate:
        capacity = job.request_rate / float(run.service.utilisation)
        return [replace(job, request_rate=max(float(f"{capacity * share:.2g}"), 1e-6)) for share in _SHARES_OF_CAPACITY]
    own = getattr(job, key)
    most = int(run.limit * run.groups) if job.has_load else report.max_batch or 0
    powers = range(min(max(most, own), _MAX_SWEPT_SIZE).bit_length() + 1)
    jobs = []
    for size in sorted({2**power for power in powers} | {own, max(most, 1)}):
        # A benchmark of so many requests keeps its number of requests for each client.
        requests = math.ceil(job.requests * size / own) if key == "concurrency" and job.requests else None
        jobs.append(replace(job, **{"requests": requests} | {key: size}))
    return jobs


@cached_on_owner(max_size=1)
def _sweep(scenario: Scenario) -> list[_Point]:
    evaluator, points = Evaluator(), []
    for job in _jobs_at_other_loads(evaluate(scenario)):
        report = evaluator.evaluate(replace(scenario, job=job))
        figures = report.tokens_per_s or 0, report.tpot_s or 0, report.ttft_p50_s or 0
        points.append(_Point(load_text(job), *figures, report.fits and not report.overloaded))
    return points


def latency_chart(report: Report, swept: Scenario | None = None) -> Chart:
    """During a drag the curve stays that of `swept`, the scenario before it, and only the marker moves."""
    title = "Latency against throughput"
    if report.tpot_s is None or report.tokens_per_s is None:
        return empty_chart(title, report.problems[0] if report.problems else "This chart is for serving jobs.")
    job, points = report.scenario.job, _sweep(swept or report.scenario)
    rates, tpots_ms = [point.tokens_per_s for point in points], [point.tpot_s * 1e3 for point in points]
    x, y, is_served = np.log10(rates), np.log10(tpots_ms), np.array([point.is_served for point in points])
    tips = np.array(
        [
            f"{point.load.capitalize()}: {number_text(point.tokens_per_s)} tokens/s, "
            f"{seconds_text(point.tpot_s)} a token, {seconds_text(point.ttft_s)} to the first"
            for point in points
        ]
    )
    marks: list[Mark] = [Line("", "muted", x, y)]
    names = ("Served", "Overloaded") if job.has_load and report.fits else ("Fits", "Does not fit")
    for name, colour, chosen in zip(names, ("c0", "danger"), (is_served, ~is_served), strict=True):
        if chosen.any():
            marks.append(Dots(name, colour, x[chosen], y[chosen], 8, tips[chosen].tolist()))
    here = np.log10(report.tokens_per_s), np.log10(report.tpot_s * 1e3)
    marks.append(Dots(load_text(job).capitalize(), "c1", [here[0]], [here[1]], 13))
    marks += [Tag(points[i].load, x[i], y[i], "muted") for i in (0, -1) if points[i].load != load_text(job)]
    marks.append(Tag(f"{number_text(report.tokens_per_s)} tokens/s, {seconds_text(report.tpot_s)}", *here))
    caption = f"From {points[0].load} to {points[-1].load}"
    if not job.has_load:
        caption += f"; up to {report.max_batch:,} fit"
    x_axis = log_axis("tokens/s", [*rates, report.tokens_per_s])
    return Chart(title, x_axis, log_axis("ms a token", [*tpots_ms, report.tpot_s * 1e3], 4), marks, f"{caption}.")
