"""Two scenarios side by side, and how much of the difference is the GPU's and how much the interconnect's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...analysis.attribution import seconds_per_million_tokens
from ...analysis.bill import bill, bill_figures, cost_per_million_tokens
from ...analysis.footprint import footprint
from ...core.units import gib_text, number_text, seconds_text, share_text
from ...engine.evaluator import evaluate
from ...engine.report import Report
from ...engine.titles import CAUSE_TITLES, PART_TITLES
from ...scenario.records import Scenario
from ..charts.marks import Bars, Chart, Mark, Note, empty_chart, linear_axis, rows_axis
from ..inspection.headline import bandwidth_figures, job_summary, key_figures, scenario_title
from ..inspection.sections import Table
from .budget import BILL_COLUMNS, bill_cells, money_text
from .study import Study

_MIN_NOTED_SHARE = 5e-4
_SHARE_TITLES = {"gpu": ("The GPUs' own work", "c0"), "interconnect": ("Waiting for the interconnect", "c1")}


def split_chart(title: str, rows: Sequence[tuple[str, Report | None]], is_per_gpu: bool = False) -> Chart:
    times = np.array([[*seconds_per_million_tokens(r).values()] if r and r.runnable else [0.0, 0.0] for _, r in rows])
    times *= [[len(report.gpus_in_use) if report and is_per_gpu else 1] for _, report in rows]
    if not times.any():
        return empty_chart(title, "None of these can run.")
    ends, y = times.cumsum(axis=1), np.arange(len(rows))
    marks: list[Mark] = [
        Bars(name, colour, ends[:, i] - times[:, i], ends[:, i], y - 0.36, y + 0.36)
        for i, (name, colour) in enumerate(_SHARE_TITLES.values())
    ]
    marks += [
        Note(
            f" {seconds_text(end)}" if end else " does not fit or run", end, row, "text" if end else "danger", (0, 0.5)
        )
        for row, end in enumerate(ends[:, 1])
    ]
    return Chart(
        title,
        linear_axis(f"{'GPU-' * is_per_gpu}seconds for a million tokens", ends.max() * 1.16, ticks=7),
        rows_axis([name for name, _ in rows], max_ticks=30),
        marks,
    )


def attribution(first: Report, second: Report, names: tuple[str, str]) -> tuple[str, dict[str, float]]:
    """In words, and as the seconds that `second` saves on a million tokens."""
    assert first.tokens_per_s and second.tokens_per_s
    before, after = seconds_per_million_tokens(first), seconds_per_million_tokens(second)
    saved = {key: before[key] - after[key] for key in before}
    ratio = second.tokens_per_s / first.tokens_per_s
    if abs(ratio - 1) < 0.005:
        return f"{names[1]} and {names[0]} have the same throughput.", saved
    min_s = _MIN_NOTED_SHARE * min(sum(before.values()), sum(after.values()))
    own, waiting = (
        f"{seconds_text(abs(time_s))} {'less' if time_s > 0 else 'more'}" if abs(time_s) >= min_s else "the same time"
        for time_s in saved.values()
    )
    detail = f"On a million tokens it spends {own} on the GPUs' own work and {waiting} waiting for the interconnect."
    return f"{names[1]} has {number_text(ratio)} times the throughput of {names[0]}. {detail}", saved


def _per_gpu_sentence(a: Report, b: Report) -> str:
    rates = [(each.tokens_per_s or 0) / len(each.gpus_in_use) for each in (a, b)]
    text = f"B gives {number_text(rates[1])} tokens/s a GPU, {number_text(rates[1] / rates[0])} times A's"
    if not (a.tpot_s and b.tpot_s):
        return f"{text}."
    return f"{text}, at {number_text(1 / b.tpot_s)} tokens/s a user against {number_text(1 / a.tpot_s)}."


def _cells(report: Report) -> dict[str, tuple[str, float | None]]:
    """Each row's text, and the number whose change is worth stating."""
    cells: dict[str, tuple[str, float | None]] = {
        "System": (report.cluster.wiring.title, None),
        "Model": (report.scenario.model.title if report.scenario.model else "none", None),
        "Job": (job_summary(report), None),
        "GPUs": (f"{report.gpus:,}", report.gpus),
    }
    if report.runnable:
        _, racks, power_kw = footprint(report)
        cells["Racks"] = f"{racks:,}", racks
        cells |= {"Rated power": (f"{number_text(power_kw)} kW", power_kw)} if power_kw else {}
    cells |= {figure.name: (figure.text, figure.value) for figure in key_figures(report) if not figure.cause}
    cells |= {figure.name: (figure.text, figure.value) for figure in bandwidth_figures(report)}
    if report.tokens_per_s and report.time_s:
        cells["Tokens/s"] = number_text(report.tokens_per_s), report.tokens_per_s
        rates = {"Tokens/s per GPU": report.tokens_per_s / len(report.gpus_in_use)}
        rates |= {"Tokens/s per user": 1 / report.tpot_s} if report.tpot_s else {}
        cells |= {name: (number_text(rate), rate) for name, rate in rates.items()}
        if cost := cost_per_million_tokens(report):
            cells["Cost of a million tokens"] = money_text(cost), cost
        cells |= {
            CAUSE_TITLES[cause]: (seconds_text(time_s), time_s) for cause, time_s in report.time_s.items() if time_s
        }
    if billed := bill(report):
        values = billed.days, billed.cost, billed.energy_mwh
        cells |= zip(BILL_COLUMNS, zip(bill_cells(billed), values, strict=True), strict=True)
    if report.memory:
        cells |= {
            f"Memory: {title}": (gib_text(report.memory[part]), report.memory[part])
            for part, title in PART_TITLES.items()
            if report.memory[part]
        }
        cells["Fit"] = report.memory["verdict"], None
    return cells | {"Bottleneck": (report.bottleneck.text, None)}


def _bar_names(first: Report, second: Report) -> list[str]:
    """A and B, with the first thing that tells them apart."""
    for name_of in (
        lambda report: report.cluster.wiring.title,
        lambda report: report.scenario.model.title if report.scenario.model else "no model",
        lambda report: report.shards.summary() if report.shards else "",
    ):
        if name_of(first) != name_of(second):
            return [f"A: {name_of(first)[:28]}", f"B: {name_of(second)[:28]}"]
    return ["A", "B"]


def compare(first: Scenario, second: Scenario) -> Study:
    """Two scenarios, figure by figure."""
    a, b = evaluate(first), evaluate(second)
    left, right, rows = _cells(a), _cells(b), []
    for name in [*(name for name in left | right if name != "Bottleneck"), "Bottleneck"]:
        (before_text, before), (after_text, after) = left.get(name, ("–", None)), right.get(name, ("–", None))
        change = (
            f"{'+' if after > before else '−'}{share_text(abs(after / before - 1))}"
            if before and after and abs(after / before - 1) >= _MIN_NOTED_SHARE
            else ""
        )
        rows.append([name, before_text, after_text, change])
    summary, saved = (
        attribution(a, b, ("A", "B"))
        if a.runnable and b.runnable
        else (" ".join(f"{n} cannot run: {r.problems[0]}" for n, r in (("A", a), ("B", b)) if r.problems), None)
    )
    if saved and first.job.kind != second.job.kind:
        summary, saved = f"A is {first.job.kind} and B is {second.job.kind}, so their throughputs do not compare.", None
    is_per_gpu = bool(saved) and first.job.is_serving
    if is_per_gpu:
        summary = f"{_per_gpu_sentence(a, b)} {summary}"
    elif saved and len(a.gpus_in_use) != len(b.gpus_in_use):
        summary += f" {_per_gpu_sentence(a, b)}"
    summary += "".join(f" {n} does not fit in memory." for n, r in (("A", a), ("B", b)) if r.memory and not r.fits)
    figures: dict[str, Any] = {"a": a.to_dict(), "b": b.to_dict(), "saved_s_per_million_tokens": saved}
    figures["bills"] = {"a": bill_figures(a), "b": bill_figures(b)}
    table = Table(f"A: {scenario_title(a)}. B: {scenario_title(b)}", ["", "A", "B", "Change"], rows)
    bars = list(zip(_bar_names(a, b), (a, b), strict=True))
    return Study(summary, figures, table, split_chart("Where the time goes", bars, is_per_gpu))
