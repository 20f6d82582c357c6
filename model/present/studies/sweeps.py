"""One job planned again and again: on each generation, on more GPUs, and in smaller NVLink domains."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from ...analysis.attribution import time_shares
from ...analysis.bill import bill
from ...analysis.trials import Trial, gpus_to_plan_for, trials_on
from ...core.errors import ShardscopeError
from ...core.progress import Progress, unwatched
from ...core.units import gib_text, number_text, plural, seconds_text, share_text
from ...hardware.builder import Choices, build_machine
from ...hardware.machine import find_machine
from ...hardware.system import FabricChoice
from ...hardware.workstation import MAX_CARDS, WORKSTATION, workstation
from ...network.wiring import MAX_GPUS
from ...scenario.records import Scenario, cluster_of
from ..charts.marks import Chart, Dots, Line, Mark, log_axis
from ..inspection.headline import layout_summary
from ..inspection.sections import Table
from .budget import BILL_COLUMNS, bill_cells
from .comparison import attribution, split_chart
from .study import Study

GENERATIONS = (
    "dgx-1",
    "dgx-1v",
    "dgx-2",
    "dgx-a100",
    "dgx-h100",
    "dgx-h200",
    "dgx-b200",
    "dgx-b300",
    "gb200-nvl72",
    "gb300-nvl72",
)
DOMAIN_SIZES = (1, 2, 4, 8, 16, 36, 72)
_COMMODITY_DOMAIN = 8
_TOLERABLE_LOSS = 0.10
_GOOD_SCALING = 0.75


def _study(
    summary: str, heading: str, trials: list[Trial], chart: Chart, extras: dict[str, Any] | None = None
) -> Study:
    rows, best_rate = [], max(trial.rate for trial in trials)
    for trial in trials:
        if (report := trial.report) and report.shards:
            figures = [
                seconds_text(report.tpot_s or report.step_time_s or 0),
                number_text(trial.rate),
                share_text(trial.rate / best_rate),
            ]
            rows.append(
                [
                    trial.name,
                    *figures,
                    share_text(time_shares(report)["interconnect"]),
                    gib_text(report.fullest_bytes),
                    f"{report.gpus:,}",
                    layout_summary(report),
                ]
            )
        else:
            rows.append(
                [
                    trial.name,
                    *["–"] * 4,
                    f"{gib_text(trial.over_bytes)} over" if trial.over_bytes else "–",
                    "–",
                    "does not fit" if trial.over_bytes else "no layout",
                ]
            )
    bills = [trial.report and bill(trial.report) for trial in trials]
    if any(bills):
        rows = [[*row[:-1], *bill_cells(billed), row[-1]] for row, billed in zip(rows, bills, strict=True)]
    last = [*(BILL_COLUMNS if any(bills) else ()), "Best layout"]
    pace = "Per token" if any(trial.report and trial.report.tpot_s for trial in trials) else "Step"
    table = Table(
        chart.title,
        [heading, pace, "Tokens/s", "Of the best", "Interconnect", "Memory", "GPUs used", *last],
        rows,
    )
    figures = (extras or {}) | {"rows": [trial.to_dict() for trial in trials]}
    return Study(summary, figures, table, chart, [trial.report and trial.report.scenario for trial in trials])


def across_generations(scenario: Scenario, *, max_tpot_s: float | None = None, progress: Progress = unwatched) -> Study:
    """The job on as many GPUs of each generation from the DGX-1 to GB300, each with its best layout."""
    gpus = gpus_to_plan_for(scenario)
    trials = trials_on(
        scenario, [(find_machine(name).name, name, gpus) for name in GENERATIONS], FabricChoice(), max_tpot_s, progress
    )
    fitting = [(trial.name, trial.report) for trial in trials if trial.report]
    summary = (
        f"The job fits on {plural(gpus, 'GPU')} of "
        f"{fitting[0][0] if fitting else 'no generation'}{' alone' * bool(fitting)}."
    )
    if len(fitting) > 1:
        summary = attribution(fitting[0][1], fitting[-1][1], (fitting[0][0], fitting[-1][0]))[0]
    return _study(
        summary,
        "System",
        trials,
        split_chart(f"Generations, {plural(gpus, 'GPU')} each", [(t.name, t.report) for t in trials]),
    )


def scaling(scenario: Scenario, *, max_tpot_s: float | None = None, progress: Progress = unwatched) -> Study:
    """The job at the same global batch, from a sixteenth of the system's GPUs to eight times as many."""
    gpus, system = gpus_to_plan_for(scenario), scenario.system
    counts = sorted({count for power in range(-4, 4) if 1 <= (count := int(gpus * 2.0**power)) <= MAX_GPUS - 576})
    fabric = replace(system.fabric, leaf_sizes=(), pod_sizes=())
    boxes = dict.fromkeys(counts, system.machine or system.preset)
    if system.preset == WORKSTATION:
        counts = [count for count in counts if count <= MAX_CARDS]
        boxes = {count: workstation(system.gpu, count) for count in counts}
    trials = trials_on(
        scenario, [(f"{count:,}", box, count) for count, box in boxes.items()], fabric, max_tpot_s, progress
    )
    fitting = [trial for trial in trials if trial.report]
    if not fitting:
        return _study(
            f"The job does not fit on up to {counts[-1]:,} of these GPUs.",
            "GPUs",
            trials,
            split_chart("Scaling", [("", None)]),
        )
    sizes, rates = np.array([(trial.gpus, trial.rate) for trial in fitting]).T
    ideal = sizes * (rates / sizes).max()
    good = int(np.flatnonzero(rates >= _GOOD_SCALING * ideal)[-1])
    kept = [share_text(rate / most) for rate, most in zip(rates, ideal, strict=True)]
    tips = [
        f"{trial.name} GPUs: {number_text(trial.rate)} tokens/s, {share_text(trial.rate / most)} of perfect scaling"
        for trial, most in zip(fitting, ideal, strict=True)
    ]
    x, y = np.log10(sizes), np.log10(rates)
    marks: list[Mark] = [
        Line("Perfect scaling", "muted", x, np.log10(ideal), is_dashed=True),
        Line("", "c0", x, y),
        Dots("Best layout", "c0", x, y, 9, tips, [t.report and t.report.scenario for t in fitting]),
    ]
    x_axis = log_axis("GPUs", sizes)._replace(
        ticks=tuple((place, trial.name) for place, trial in zip(x, fitting, strict=True))
    )
    summary = (
        f"The job fits from {plural(fitting[0].report.gpus if fitting[0].report else 0, 'GPU')} up, "
        f"and keeps {kept[good]} of its best rate per GPU on {fitting[good].name}."
    )
    if good + 1 < len(fitting):
        summary += f" On {fitting[good + 1].name} that falls to {kept[good + 1]}."
    study = _study(summary, "GPUs", trials, Chart("Scaling", x_axis, log_axis("tokens/s", [*rates, *ideal]), marks))
    kept_on = {trial.name: text for trial, text in zip(fitting, kept, strict=True)}
    study.table.columns[3] = "Rate per GPU"  # the largest system has the best total, which says nothing
    for row in study.table.rows:
        row[3] = kept_on.get(row[0], "–")
    return study


def _lock_in_sentence(trials: dict[int, Trial]) -> tuple[str, int | None]:
    """With the smallest domain that costs little."""
    best_rate = max(trial.rate for trial in trials.values())
    if not best_rate:
        return "The job does not fit on these GPUs, in a domain of any size.", None
    needed = next(size for size, trial in trials.items() if trial.rate * (1 + _TOLERABLE_LOSS) >= best_rate)
    if needed <= _COMMODITY_DOMAIN:
        cost = (
            share_text(max(best_rate / trials[_COMMODITY_DOMAIN].rate - 1, 0))
            if trials[_COMMODITY_DOMAIN].rate
            else "the fit"
        )
        loss = share_text(best_rate / trials[needed].rate - 1)
        smaller = f" Even {'no NVLink at all' if needed == 1 else f'a domain of {needed}'} costs only {loss}." * (
            needed < _COMMODITY_DOMAIN
        )
        return f"An eight-GPU domain, which several vendors sell, costs {cost}.{smaller}", needed
    commodity = trials[_COMMODITY_DOMAIN].rate
    leaving = (
        f"leaving it for domains of eight costs {best_rate / commodity:.2g} times the time"
        if commodity
        else "in domains of eight it does not fit"
    )
    return f"This job needs a {needed}-GPU domain; {leaving}.", needed


def lock_in(scenario: Scenario, *, max_tpot_s: float | None = None, progress: Progress = unwatched) -> Study:
    """The NVLink domain that a job needs: its best layout on the same GPUs and NICs, in domains of 1 to 72."""
    gpus, unit = gpus_to_plan_for(scenario), cluster_of(scenario).wiring.kinds[0]
    if unit.gpu.link is None:
        raise ShardscopeError(f"The {unit.gpu.name} has no NVLink, so its domain is always one GPU.")
    gbps = max(unit.nic_gbps * unit.counts["nic"] / unit.gpus, 1)
    systems = [
        (
            plural(size, "GPU"),
            build_machine(Choices(f"{size}-GPU domain", unit.machine.gpu, size, "switch", size, gbps)),
            gpus,
        )
        for size in DOMAIN_SIZES
    ]
    trials = trials_on(
        scenario,
        systems,
        FabricChoice(cluster_of(scenario).fabric.kind, oversubscription=scenario.system.fabric.oversubscription),
        max_tpot_s,
        progress,
    )
    summary, needed = _lock_in_sentence(dict(zip(DOMAIN_SIZES, trials, strict=True)))
    study = _study(
        summary,
        "Domain",
        trials,
        split_chart(f"NVLink domains, {gpus:,} × {unit.gpu.name}", [(t.name, t.report) for t in trials]),
        {"needed_domain": needed},
    )
    for size, row in zip(DOMAIN_SIZES, study.figures["rows"], strict=True):
        row["domain"] = size
    return study
