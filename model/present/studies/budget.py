"""How long a job takes, and what it costs at the user's own prices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...analysis.bill import Bill, bill, cost_and_energy, cost_per_million_tokens
from ...analysis.footprint import days_for, footprint
from ...analysis.goodput import checkpoint_bytes, days_with_failures, goodput
from ...core.errors import ShardscopeError
from ...core.units import GB, bytes_text, count_text, money_text, number_text, seconds_text, share_text
from ...engine.evaluator import evaluate
from ...engine.report import Report
from ...scenario.records import Scenario
from ..inspection.sections import Table
from .study import Study

BILL_COLUMNS = ("Days", "Cost", "Energy")
_HOUR_S = 3600


def _with_unit(unit: str) -> Callable[[float], str]:
    return lambda value: f"{number_text(value)} {unit}"


def bill_cells(billed: Bill | None) -> list[str]:
    if billed is None:
        return ["–"] * len(BILL_COLUMNS)
    cost = "no price" if billed.cost is None else money_text(billed.cost)
    return [number_text(billed.days), cost, f"{number_text(billed.energy_mwh)} MWh" if billed.energy_mwh else "–"]


class _Line(NamedTuple):
    key: str
    title: str
    value: float | None
    text: Callable[[Any], str]


def _plain_lines(report: Report, tokens_per_s: float) -> list[_Line]:
    inputs, taken, size_bytes = report.scenario.budget, footprint(report), checkpoint_bytes(report)
    days = inputs.tokens and days_for(inputs.tokens, tokens_per_s)
    cost, energy_mwh = cost_and_energy(report, taken, days) if days else (None, None)
    write_s = inputs.storage_GBps and size_bytes / (inputs.storage_GBps * GB)
    return [
        _Line("tokens_per_s", "Throughput", tokens_per_s, _with_unit("tokens/s")),
        _Line("days", "Duration", days, _with_unit("days")),
        _Line("gpus", "GPUs reserved", taken.gpus, "{:,}".format),
        _Line("gpus_in_use", "GPUs in use", len(np.unique(report.cluster.gpu_of[report.placement])), "{:,}".format),
        _Line("gpu_hours", "GPU-hours", days and days * 24 * taken.gpus, number_text),
        _Line("cost", "Cost", cost, money_text),
        _Line("cost_per_million_tokens", "Cost of a million tokens", cost_per_million_tokens(report), money_text),
        _Line("racks", "Racks", taken.racks, "{:,}".format),
        _Line("power_kw", "Rated power, network and cooling aside", taken.power_kw, _with_unit("kW")),
        _Line("energy_mwh", "Energy at that power", energy_mwh, _with_unit("MWh")),
        _Line("checkpoint_bytes", "Checkpoint", size_bytes, bytes_text),
        _Line("checkpoint_write_s", "Time to write it", write_s, seconds_text),
    ]


def _failure_lines(report: Report) -> list[_Line]:
    """Their values are None for a serving job."""
    found = None if report.scenario.job.is_serving else goodput(report)
    tokens = report.scenario.budget.tokens
    days, billed = (days_with_failures(report, tokens), bill(report)) if found and tokens else (None, None)
    host = "trays" if report.cluster.wiring.kinds[0].hosts > 1 else "boxes"
    return [
        _Line("time_between_failures_s", "Time between failures", found and found.time_between_failures_s, _hours_text),
        _Line("checkpoint_interval_s", "Checkpoint every", found and found.checkpoint_interval_s, _hours_text),
        _Line("spares_needed", f"Spare {host} needed", found and found.spares_needed, "{:,}".format),
        _Line("goodput", "Goodput", found and found.share, share_text),
        _Line("days_with_failures", "Duration with failures", days and days.likely, _with_unit("days")),
        _Line("min_days", "At best", days and days.least, _with_unit("days")),
        _Line("max_days", "At worst", days and days.most, _with_unit("days")),
        _Line("cost_with_failures", "Cost with failures and spares", billed and billed.cost, money_text),
        _Line("energy_with_failures_mwh", "Energy with failures", billed and billed.energy_mwh, _with_unit("MWh")),
    ]


def _hours_text(time_s: float) -> str:
    for unit, unit_s in (("days", 24 * _HOUR_S), ("hours", _HOUR_S), ("min", 60)):
        if time_s >= 2 * unit_s:
            return f"{number_text(time_s / unit_s)} {unit}"
    return seconds_text(time_s)


def _duration_sentences(report: Report, figures: dict[str, Any], texts: dict[str, str]) -> list[str]:
    task = f"{count_text(report.scenario.budget.tokens or 0)} tokens take"
    if report.scenario.job.is_serving:
        cost = f" and cost {texts['cost']}" if "cost" in texts else ""
        return [f"{task} {texts['days']} on {texts['gpus']} GPUs{cost}."]
    cost = f", and cost {texts['cost_with_failures']}" if "cost_with_failures" in texts else ""
    least, most = (number_text(figures[key]) for key in ("min_days", "max_days"))
    span = f" ({least} to {most})" if least != most else ""
    sentences = [
        f"With failures and checkpoints, {task} {texts['days_with_failures']}{span} on {texts['gpus']} GPUs{cost}.",
        f"Without them it is {texts['days']}.",
    ]
    if report.error_band and report.error_band.share is None:
        sentences.append("No measurement is near this run, so the range leaves out the step time's own error.")
    return sentences


def budget(scenario: Scenario) -> Study:
    """From the scenario's [budget] table. A figure whose input is missing there is None."""
    report = evaluate(scenario)
    if report.tokens_per_s is None:
        raise ShardscopeError(f"A budget needs a job that runs. {report.problems[0]}")
    lines = [*_plain_lines(report, report.tokens_per_s), *_failure_lines(report)]
    figures: dict[str, Any] = {line.key: line.value for line in lines}
    texts = {line.key: line.text(line.value) for line in lines if line.value is not None}
    if scenario.budget.tokens:
        sentences = _duration_sentences(report, figures, texts)
    elif "cost_per_million_tokens" in texts:
        sentences = [f"A million tokens cost {texts['cost_per_million_tokens']}."]
    else:
        sentences = ["Give a token count for the duration, and a price for the cost."]
    if figures["gpus_in_use"] < figures["gpus"]:
        counted = f"{texts['gpus']} GPUs are counted, of which the job uses {texts['gpus_in_use']}"
        sentences.append(f"A {report.cluster.wiring.machine.unit_noun} is reserved whole, so {counted}.")
    if not report.fits:
        sentences.append("The job does not fit in memory as it stands.")
    table = Table("Budget", ["Figure", "Value"], [[line.title, texts[line.key]] for line in lines if line.key in texts])
    return Study(" ".join(sentences), figures, table)
