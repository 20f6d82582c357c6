"""Two scenarios side by side, and how much of the difference is the GPU's and how much the interconnect's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...analysis.attribution import seconds_per_million_tokens
from ...analysis.bill import bill, bill_figures, cost_per_million_tokens
from ...analysis.footprint import footprint
from ...analysis.goodput import goodput
from ...core.units import count_text, gib_text, money_text, number_text, seconds_text, share_text
from ...engine.evaluator import evaluate
from ...engine.report import Report
from ...engine.titles import CAUSE_TITLES, PART_TITLES
from ...scenario.records import Scenario
from ..charts.marks import Chart, empty_chart
from ..charts.row_chart import Segment, row_chart
from ..inspection.headline import bandwidth_figures, key_figures, relative_change
from ..inspection.pairs import are_the_same_run
from ..inspection.sections import Table
from ..inspection.summaries import job_summary, scenario_title
from .budget import BILL_COLUMNS, bill_cells
from .study import Study

_MIN_NOTED_SHARE = 5e-4
_SAME_THROUGHPUT = 0.005  # two that differ by less than this share count as the same
_MAX_NAME_LETTERS = 28


class _Cell(NamedTuple):
    text: str
    value: float | None = None  # where its change is worth stating


def split_chart(title: str, rows: Sequence[tuple[str, Report | None]], is_per_gpu: bool = False) -> Chart:
    """A bar for each report, with the time for a million tokens split into work and waiting."""
    own_s, waiting_s = np.zeros(len(rows)), np.zeros(len(rows))
    for row, (_, report) in enumerate(rows):
        if report and report.runnable:
            times_s, gpus = seconds_per_million_tokens(report), len(report.gpus_in_use) if is_per_gpu else 1
            own_s[row], waiting_s[row] = gpus * times_s["gpu"], gpus * times_s["interconnect"]
    if not (own_s + waiting_s).any():
        return empty_chart(title, "None of these can run.")
    segments = Segment("The GPUs' own work", "c0", own_s), Segment("Waiting for the interconnect", "c1", waiting_s)
    quantity = f"{'GPU-seconds' if is_per_gpu else 'seconds'} for a million tokens"
    return row_chart(title, quantity, [name for name, _ in rows], segments, seconds_text, "does not fit or run")


def _saving_text(saved_s: float, min_s: float) -> str:
    if abs(saved_s) < min_s:
        return "the same time"
    return f"{seconds_text(abs(saved_s))} {'less' if saved_s > 0 else 'more'}"


def attribution(first: Report, second: Report, names: tuple[str, str]) -> tuple[str, dict[str, float]]:
    """In words, and as the seconds that `second` saves on a million tokens."""
    assert first.tokens_per_s and second.tokens_per_s
    before, after = seconds_per_million_tokens(first), seconds_per_million_tokens(second)
    saved = {key: before[key] - after[key] for key in before}
    ratio = second.tokens_per_s / first.tokens_per_s
    if abs(ratio - 1) < _SAME_THROUGHPUT:
        return f"{names[1]} and {names[0]} have the same throughput.", saved
    min_s = _MIN_NOTED_SHARE * min(sum(before.values()), sum(after.values()))
    own, waiting = _saving_text(saved["gpu"], min_s), _saving_text(saved["interconnect"], min_s)
    detail = f"On a million tokens it spends {own} on the GPUs' own work and {waiting} waiting for the interconnect."
    return f"{names[1]} has {number_text(ratio)} times the throughput of {names[0]}. {detail}", saved


def _per_gpu_sentence(a: Report, b: Report) -> str:
    rates = [(each.tokens_per_s or 0) / len(each.gpus_in_use) for each in (a, b)]
    text = f"B gives {number_text(rates[1])} tokens/s a GPU, {number_text(rates[1] / rates[0])} times A's"
    if not (a.tpot_s and b.tpot_s):
        return f"{text}."
    return f"{text}, at {number_text(1 / b.tpot_s)} tokens/s a user against {number_text(1 / a.tpot_s)}."


def _speed_cells(report: Report) -> dict[str, _Cell]:
    if not (report.tokens_per_s and report.time_s):
        return {}
    rates = {"Tokens/s": report.tokens_per_s, "Tokens/s per GPU": report.tokens_per_s / len(report.gpus_in_use)}
    if report.tpot_s:
        rates["Tokens/s per user"] = 1 / report.tpot_s
    cells = {name: _Cell(number_text(rate), rate) for name, rate in rates.items()}
    if cost := cost_per_million_tokens(report):
        cells["Cost of a million tokens"] = _Cell(money_text(cost), cost)
    for cause, time_s in report.time_s.items():
        if time_s:
            cells[CAUSE_TITLES[cause]] = _Cell(seconds_text(time_s), time_s)
    return cells


def _run_cells(report: Report) -> dict[str, _Cell]:
    if not (billed := bill(report)):
        return {}
    values = billed.days, billed.cost, billed.energy_mwh
    cells: dict[str, _Cell] = dict(zip(BILL_COLUMNS, map(_Cell, bill_cells(billed), values), strict=True))
    if not report.scenario.job.is_serving:
        share = goodput(report).share
        cells["Goodput"] = _Cell(share_text(share), share)
    return cells


def _run_sentence(a: Report, b: Report) -> str:
    first, second = bill(a), bill(b)
    assert first and second
    text = (
        f"With failures, {count_text(a.scenario.budget.tokens or 0)} tokens take {number_text(first.days)} days "
        f"on A's {first.gpus:,} GPUs and {number_text(second.days)} on B's {second.gpus:,}."
    )
    if first.cost and second.cost:
        text += f" They cost {money_text(first.cost)} on A and {money_text(second.cost)} on B."
    return text


def _cells(report: Report) -> dict[str, _Cell]:
    """One scenario's column, by the name of each row."""
    cells = {
        "System": _Cell(report.cluster.wiring.title),
        "Model": _Cell(report.scenario.model.title if report.scenario.model else "none"),
        "GPUs": _Cell(f"{report.gpus:,}", report.gpus),
        **_run_cells(report),
    }
    if report.runnable:
        taken = footprint(report)
        cells["Racks"] = _Cell(f"{taken.racks:,}", taken.racks)
        if taken.power_kw:
            cells["Rated power"] = _Cell(f"{number_text(taken.power_kw)} kW", taken.power_kw)
    cells["Job"] = _Cell(job_summary(report))
    cells |= {figure.name: _Cell(figure.text, figure.value) for figure in key_figures(report) if not figure.cause}
    cells |= {figure.name: _Cell(figure.text, figure.value) for figure in bandwidth_figures(report)}
    cells |= _speed_cells(report)
    if report.memory:
        for part, title in PART_TITLES.items():
            if size_bytes := report.memory[part]:
                cells[f"Memory: {title}"] = _Cell(gib_text(size_bytes), size_bytes)
        cells["Fit"] = _Cell(report.memory["verdict"])
    return cells


def _change_text(before: float | None, after: float | None) -> str:
    if not (before and after):
        return ""
    change = relative_change(after, before)
    return change.text if change.is_noted else ""


def _table(a: Report, b: Report) -> Table:
    left, right, rows = _cells(a), _cells(b), []
    for name in left | right:
        before, after = left.get(name, _Cell("–")), right.get(name, _Cell("–"))
        rows.append([name, before.text, after.text, _change_text(before.value, after.value)])
    rows.append(["Bottleneck", a.bottleneck.text, b.bottleneck.text, ""])
    return Table(f"A: {scenario_title(a)}. B: {scenario_title(b)}", ["", "A", "B", "Change"], rows)


def _bar_names(first: Report, second: Report) -> list[str]:
    """A and B, with the first thing that tells them apart."""
    for name_of in (
        lambda report: report.cluster.wiring.title,
        lambda report: report.scenario.model.title if report.scenario.model else "no model",
        lambda report: report.shards.summary() if report.shards else "",
    ):
        if name_of(first) != name_of(second):
            return [f"A: {name_of(first)[:_MAX_NAME_LETTERS]}", f"B: {name_of(second)[:_MAX_NAME_LETTERS]}"]
    return ["A", "B"]


def _conclusion(a: Report, b: Report) -> tuple[str, dict[str, float] | None]:
    """In words, and as the seconds that B saves on a million tokens if the two can be compared."""
    if not (a.runnable and b.runnable):
        causes = [f"{name} cannot run: {each.problems[0]}" for name, each in (("A", a), ("B", b)) if each.problems]
        return " ".join(causes), None
    first, second = a.scenario.job, b.scenario.job
    if first.kind != second.kind:
        return f"A is {first.kind} and B is {second.kind}, so their throughputs do not compare.", None
    summary, saved = attribution(a, b, ("A", "B"))
    if first.is_serving:
        summary = f"{_per_gpu_sentence(a, b)} {summary}"
    elif len(a.gpus_in_use) != len(b.gpus_in_use):
        summary = f"{summary} {_per_gpu_sentence(a, b)}"
    if are_the_same_run(a, b):
        summary = f"{_run_sentence(a, b)} While it runs, {summary}"
    return summary, saved


def compare(first: Scenario, second: Scenario) -> Study:
    """Two scenarios, figure by figure."""
    a, b = evaluate(first), evaluate(second)
    summary, saved = _conclusion(a, b)
    for name, report in (("A", a), ("B", b)):
        if report.memory and not report.fits:
            summary += f" {name} does not fit in memory."
    figures: dict[str, Any] = {
        "a": a.to_dict(),
        "b": b.to_dict(),
        "saved_s_per_million_tokens": saved,
        "bills": {"a": bill_figures(a), "b": bill_figures(b)},
    }
    bars = list(zip(_bar_names(a, b), (a, b), strict=True))
    chart = split_chart("Where the time goes", bars, is_per_gpu=bool(saved) and first.job.is_serving)
    return Study(summary, figures, _table(a, b), chart)
