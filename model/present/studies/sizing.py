"""How many of each system a job needs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...analysis.bill import Bill, bill, cost_per_million_tokens
from ...analysis.footprint import footprint
from ...analysis.planning.serving_search import at_the_rate_asked
from ...analysis.sizing import Sized, least_count
from ...core.errors import ShardscopeError
from ...core.progress import Progress, part_of, unwatched
from ...core.units import count_text, money_text, number_text, plural, seconds_text
from ...engine.report import Report
from ...hardware.machine import machine_id
from ...hardware.system import System
from ...hardware.workstation import WORKSTATION
from ...scenario.records import Scenario, shards_of
from ..charts.marks import Chart, empty_chart
from ..charts.row_chart import Segment, row_chart
from ..inspection.sections import Table
from ..inspection.summaries import layout_summary
from .budget import BILL_COLUMNS, bill_cells
from .study import Study

_USUAL_BATCH_TOKENS = 16 * 2**20  # Llama 3 405B's (arXiv:2407.21783, section 3.4.1)
_SERVING_COLUMNS = ("Per token", "First token", "Most requests/s", "Cost of 1M tokens")


def _for_training(scenario: Scenario, seq_len: int) -> tuple[Scenario, str]:
    """With all that sizing needs, and a sentence on what had to be assumed."""
    if missing := [key for key in ("days", "tokens") if getattr(scenario.budget, key) is None]:
        raise ShardscopeError(f"Sizing needs the {' and the '.join(missing)} to train for.")
    if scenario.job.global_batch or scenario.budget.min_global_batch or scenario.budget.max_global_batch:
        return scenario, ""
    most = max(_USUAL_BATCH_TOKENS // seq_len, 1)
    assumed = f" The job has no global batch, so any up to {most:,} sequences was allowed."
    return scenario.changed({"budget": {"max_global_batch": most}}), assumed


def served_rate(report: Report) -> float | None:
    """In requests a second: where sizing starts for a job that has no rate of its own."""
    return report.deployment and max(round(report.deployment.requests_per_s, 2), 0.01)


def _for_serving(scenario: Scenario) -> tuple[Scenario, str]:
    if not scenario.job.request_rate:
        raise ShardscopeError("Sizing a serving job needs the requests that arrive in a second.")
    assumed = "" if scenario.budget.max_tpot_ms else " There was no limit on the time per token."
    return scenario.changed({"job": {"concurrency": None, "requests": None}}), assumed


def _asked(scenario: Scenario, training: dict[str, Any], serving: dict[str, Any]) -> tuple[Scenario, str]:
    """The scenario with the caller's targets in it, and a sentence on what had to be assumed."""
    shards = shards_of(scenario)
    if shards is None:
        raise ShardscopeError("There is nothing to size: the scenario has no model.")
    own, other = (serving, training) if scenario.job.is_serving else (training, serving)
    if any(value is not None for value in other.values()):
        by = "a request rate and latency limits" if scenario.job.is_serving else "days and tokens"
        raise ShardscopeError(f"A {scenario.job.kind} job is sized by {by}.")
    given = {key: value for key, value in own.items() if value is not None}
    load = {"request_rate": given.pop("request_rate")} if "request_rate" in given else {}
    scenario = scenario.changed({"job": load, "budget": given})
    return _for_serving(scenario) if scenario.job.is_serving else _for_training(scenario, shards.layout.seq_len)


def _count_text(system: System, count: int) -> str:
    if system.preset == WORKSTATION:
        return plural(count, "card")
    return plural(count, "scalable unit" if system.box.superpod else system.box.unit_noun)


def _figures(system: System, sized: Sized, asked: Scenario) -> dict[str, Any]:
    most = sized.report if sized.count else None
    report = most and at_the_rate_asked(most, asked.job.request_rate)
    found: dict[str, Any] = {"system": system.preset or system.box.name, "count": sized.count}
    if asked.job.is_serving:
        found |= {
            "gpus": report and footprint(report).gpus,
            "max_request_rate": most and most.scenario.job.request_rate,
        }
        found |= {key: report and getattr(report, key) for key in ("tpot_s", "ttft_s", "tokens_per_s")}
        found["cost_per_million_tokens"] = report and cost_per_million_tokens(report)
    else:
        billed = report and bill(report)
        found |= billed._asdict() if billed else dict.fromkeys(Bill._fields)
    return found | {"scenario": report and report.scenario.to_dict()}


def _training_cells(report: Report, row: dict[str, Any]) -> list[str]:
    billed = bill(report)
    if not row["count"]:
        return [*bill_cells(None), f"at best {number_text(billed.days if billed else 0)} days"]
    return [*bill_cells(billed), f"{layout_summary(report)}, batch {report.scenario.job.global_batch:,}"]


def _serving_cells(report: Report, row: dict[str, Any]) -> list[str]:
    most, cost = number_text(report.scenario.job.request_rate or 0), row["cost_per_million_tokens"]
    if not row["count"]:
        return ["–", "–", most, "–", "too slow"]
    times = seconds_text(row["tpot_s"]), seconds_text(row["ttft_s"])
    return [*times, most, "no price" if cost is None else money_text(cost), layout_summary(report)]


def _row(system: System, sized: Sized, row: dict[str, Any], asked: Scenario) -> list[str]:
    sizes = (_count_text(system, row["count"]), f"{row['gpus']:,}") if row["count"] else ("none", "–")
    if sized.report:
        cells = _serving_cells(sized.report, row) if asked.job.is_serving else _training_cells(sized.report, row)
    elif asked.job.is_serving:
        cells = [*["–"] * len(_SERVING_COLUMNS), "too large or too slow"]
    else:
        cells = [*bill_cells(None), "does not fit"]
    return [system.box.title, *sizes, *cells]


def _chart(title: str, names: list[str], gpus: list[int]) -> Chart:
    if not any(gpus):
        return empty_chart(title, "No system does it.")
    segment = Segment("", "c0", np.array(gpus, dtype=float))
    return row_chart(title, "GPUs", names, [segment], "{:,.0f}".format, "none does")


def _amount_text(asked: Scenario) -> str:
    if asked.job.is_serving:
        return f"{number_text(asked.job.request_rate or 0)} requests a second"
    return f"{count_text(asked.budget.tokens or 0)} tokens in {number_text(asked.budget.days or 0)} days"


def _task(asked: Scenario) -> str:
    """The amount of work, with a serving job's latency limits."""
    limits = {"a token": asked.budget.max_tpot_ms, "to the first": asked.budget.max_ttft_ms}
    within = " and ".join(f"{seconds_text(limit_ms / 1000)} {words}" for words, limit_ms in limits.items() if limit_ms)
    return f"{_amount_text(asked)} within {within}" if asked.job.is_serving and within else _amount_text(asked)


def _summary(asked: Scenario, systems: list[System], rows: list[dict[str, Any]]) -> str:
    done = [(system, row) for system, row in zip(systems, rows, strict=True) if row["count"]]
    is_serving = asked.job.is_serving
    if not done and is_serving:
        return f"No system serves {_task(asked)}. A smaller precision or draft tokens make a token quicker."
    if not done:
        return f"No system trains on {_task(asked)}. A larger global batch lets more GPUs help."
    needs = [f"{_count_text(system, row['count'])} of {system.box.title}" for system, row in done]
    summary = f"{_task(asked)}{'' if is_serving else ', failures included,'} take {' or '.join(needs)}."
    key, each = ("cost_per_million_tokens", " for a million tokens") if is_serving else ("cost", "")
    priced = [(row[key], system.box.title) for system, row in done if row[key] is not None]
    if len(priced) > 1:
        cost, cheapest = min(priced)
        summary += f" Of those with a price, {cheapest} costs least, {money_text(cost)}{each}."
    return summary


def size(
    scenario: Scenario,
    *,
    systems: Iterable[str] = (),
    days: float | None = None,
    tokens: float | None = None,
    request_rate: float | None = None,
    max_tpot_s: float | None = None,
    max_ttft_s: float | None = None,
    progress: Progress = unwatched,
) -> Study:
    """The least of each system that trains on `tokens` within `days`, or serves `request_rate` within the limits.

    Each of these defaults to what the scenario has, and `systems`, which are presets, to the scenario's own.
    """
    limits = {"max_tpot_ms": max_tpot_s and 1000 * max_tpot_s, "max_ttft_ms": max_ttft_s and 1000 * max_ttft_s}
    asked, assumed = _asked(scenario, {"days": days, "tokens": tokens}, {"request_rate": request_rate} | limits)
    own = replace(asked.system, fabric=replace(asked.system.fabric, leaf_sizes=(), pod_sizes=()))
    names = dict.fromkeys(map(machine_id, [systems] if isinstance(systems, str) else systems))
    chosen = [own if name == own.preset else System(name) for name in names] or [own]
    found = [least_count(asked, system, part_of(progress, index, len(chosen))) for index, system in enumerate(chosen)]
    rows = [_figures(*pair, asked) for pair in zip(chosen, found, strict=True)]
    title = f"GPUs for {_amount_text(asked)}"
    table = Table(
        title,
        ["System", "Count", "GPUs", *(_SERVING_COLUMNS if asked.job.is_serving else BILL_COLUMNS), "Best layout"],
        [_row(*each, asked) for each in zip(chosen, found, rows, strict=True)],
    )
    chart = _chart(title, [system.box.title for system in chosen], [row["gpus"] or 0 for row in rows])
    scenarios = [row["scenario"] and Scenario.from_dict(row["scenario"]) for row in rows]
    return Study(_summary(asked, chosen, rows) + assumed, {"rows": rows}, table, chart, scenarios)
