"""How many of each system a job needs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...analysis.bill import Bill, bill
from ...analysis.sizing import Sized, least_count
from ...core.errors import ShardscopeError
from ...core.progress import Progress, part_of, unwatched
from ...core.units import count_text, number_text, plural
from ...hardware.machine import machine_id
from ...hardware.system import System
from ...hardware.workstation import WORKSTATION
from ...scenario.records import Scenario, shards_of
from ..charts.marks import Bars, Chart, Mark, Note, empty_chart, linear_axis, rows_axis
from ..inspection.headline import layout_summary
from ..inspection.sections import Table
from .budget import BILL_COLUMNS, bill_cells, money_text
from .study import Study

_USUAL_BATCH_TOKENS = 16 * 2**20  # Llama 3 405B's (arXiv:2407.21783, section 3.4.1)


def _asked(scenario: Scenario, days: float | None, tokens: float | None) -> tuple[Scenario, str]:
    """With all that sizing needs in its [budget], and a sentence on what had to be assumed."""
    shards = shards_of(scenario)
    if shards is None:
        raise ShardscopeError("There is nothing to size: the scenario has no model.")
    if scenario.job.is_serving:
        raise ShardscopeError("Only a training job can be sized by days and tokens.")
    given = {key: value for key, value in (("days", days), ("tokens", tokens)) if value is not None}
    scenario = scenario.changed({"budget": given})
    if missing := [key for key in ("days", "tokens") if getattr(scenario.budget, key) is None]:
        raise ShardscopeError(f"Sizing needs the {' and the '.join(missing)} to train for.")
    if scenario.job.global_batch or scenario.budget.min_global_batch or scenario.budget.max_global_batch:
        return scenario, ""
    most = max(_USUAL_BATCH_TOKENS // shards.layout.seq_len, 1)
    assumed = f" The job has no global batch, so any up to {most:,} sequences was allowed."
    return scenario.changed({"budget": {"max_global_batch": most}}), assumed


def _count_text(system: System, count: int) -> str:
    box = system.box
    return plural(count, "card" if system.preset == WORKSTATION else "scalable unit" if box.superpod else box.unit_noun)


def _figures(system: System, sized: Sized) -> dict[str, Any]:
    billed = bill(sized.report) if sized.count and sized.report else None
    found = {"system": system.preset or system.box.name, "count": sized.count}
    found |= billed._asdict() if billed else dict.fromkeys(Bill._fields)
    return found | {"scenario": sized.report.scenario.to_dict() if billed and sized.report else None}


def _row(system: System, sized: Sized) -> list[str]:
    billed = sized.report and bill(sized.report)
    if not (sized.count and sized.report and billed):
        best = f"at best {number_text(billed.days)} days" if billed else "does not fit"
        return [system.box.name, "none", "–", *["–"] * len(BILL_COLUMNS), best]
    batch = f"batch {sized.report.scenario.job.global_batch:,}"
    sizes = _count_text(system, sized.count), f"{billed.gpus:,}"
    return [system.box.name, *sizes, *bill_cells(billed), f"{layout_summary(sized.report)}, {batch}"]


def _chart(title: str, names: list[str], gpus: list[int]) -> Chart:
    if not any(gpus):
        return empty_chart(title, "No system does it.")
    y = np.arange(len(names))
    marks: list[Mark] = [Bars("", "c0", np.zeros(len(y)), np.array(gpus, dtype=float), y - 0.36, y + 0.36)]
    marks += [
        Note(f" {size:,}" if size else " none does", size, row, "text" if size else "danger", (0, 0.5))
        for row, size in enumerate(gpus)
    ]
    return Chart(title, linear_axis("GPUs", max(gpus) * 1.16, ticks=7), rows_axis(names, max_ticks=30), marks)


def _summary(scenario: Scenario, systems: list[System], rows: list[dict[str, Any]]) -> str:
    task = f"{count_text(scenario.budget.tokens or 0)} tokens in {number_text(scenario.budget.days or 0)} days"
    done = [(system, row) for system, row in zip(systems, rows, strict=True) if row["count"]]
    if not done:
        return f"No system trains on {task}. A larger global batch lets more GPUs help."
    needs = [f"{_count_text(system, row['count'])} of {system.box.name}" for system, row in done]
    summary = f"{task}, failures included, take {' or '.join(needs)}."
    priced = [(row["cost"], system.box.name) for system, row in done if row["cost"] is not None]
    if len(priced) > 1:
        summary += f" Of those with a price, {min(priced)[1]} costs least, {money_text(min(priced)[0])}."
    return summary


def size(
    scenario: Scenario,
    *,
    systems: Iterable[str] = (),
    days: float | None = None,
    tokens: float | None = None,
    progress: Progress = unwatched,
) -> Study:
    """The least of each system that trains on `tokens` within `days`, failures included.

    Both default to those of the scenario's [budget], and `systems`, which are presets, to the scenario's own.
    """
    scenario, assumed = _asked(scenario, days, tokens)
    own = replace(scenario.system, fabric=replace(scenario.system.fabric, leaf_sizes=(), pod_sizes=()))
    names = dict.fromkeys(map(machine_id, [systems] if isinstance(systems, str) else systems))
    chosen = [own if name == own.preset else System(name) for name in names] or [own]
    found = [
        least_count(scenario, system, scenario.budget.days or 0, part_of(progress, index, len(chosen)))
        for index, system in enumerate(chosen)
    ]
    rows = [_figures(*pair) for pair in zip(chosen, found, strict=True)]
    title = f"GPUs for {number_text(scenario.budget.days or 0)} days"
    table = Table(
        title,
        ["System", "Count", "GPUs", *BILL_COLUMNS, "Best layout"],
        [_row(*pair) for pair in zip(chosen, found, strict=True)],
    )
    chart = _chart(title, [system.box.name for system in chosen], [row["gpus"] or 0 for row in rows])
    scenarios = [sized.report.scenario if sized.count and sized.report else None for sized in found]
    return Study(_summary(scenario, chosen, rows) + assumed, {"rows": rows}, table, chart, scenarios)
