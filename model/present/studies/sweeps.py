"""One job planned again and again: on each generation, on more GPUs, and in smaller NVLink domains."""

import numpy as np
from msgspec.structs import replace

from ...analysis.attribution import time_shares
from ...analysis.bill import bill
from ...analysis.trials import Trial, gpus_to_plan_for, trials_on
from ...core.arrays import Floats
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
from ..inspection.sections import Table
from ..inspection.summaries import layout_summary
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
_TOLERABLE_LOSS = 0.10  # the extra time that a smaller domain may cost and still count as enough
_GOOD_SCALING = 0.75  # of the best rate per GPU
_MAX_SCALED_GPUS = MAX_GPUS - 576  # leaves room to round a count up to whole boxes, racks or scalable units


def _figure_cells(trial: Trial, share: str) -> list[str]:
    report = trial.report
    if report is None:
        return ["–", "–", "–", "–", f"{gib_text(trial.over_bytes)} over" if trial.over_bytes else "–", "–"]
    return [
        seconds_text(report.tpot_s or report.step_time_s or 0),
        number_text(trial.rate),
        share,
        share_text(time_shares(report)["interconnect"]),
        gib_text(report.fullest_bytes),
        f"{report.gpus:,}",
    ]


def _layout_cell(trial: Trial) -> str:
    if trial.report:
        return layout_summary(trial.report)
    return "does not fit" if trial.over_bytes else "no layout"


def _study(summary: str, heading: str, trials: list[Trial], chart: Chart, is_per_gpu: bool = False) -> Study:
    """Each trial's rate is given as a share of the best: of the best total, or of the best rate per GPU."""
    rates = [trial.rate / trial.gpus if is_per_gpu else trial.rate for trial in trials]
    best_rate = max(rates) or 1
    bills = [trial.report and bill(trial.report) for trial in trials]
    rows = []
    for trial, rate, billed in zip(trials, rates, bills, strict=True):
        cells = _figure_cells(trial, share_text(rate / best_rate))
        rows.append([trial.name, *cells, *(bill_cells(billed) if any(bills) else ()), _layout_cell(trial)])
    pace = "Per token" if any(trial.report and trial.report.tpot_s for trial in trials) else "Step"
    share = "Rate per GPU" if is_per_gpu else "Of the best"
    columns = [heading, pace, "Tokens/s", share, "Interconnect", "Memory", "GPUs used"]
    table = Table(chart.title, [*columns, *(BILL_COLUMNS if any(bills) else ()), "Best layout"], rows)
    figures = {"rows": [trial.to_dict() for trial in trials]}
    return Study(summary, figures, table, chart, [trial.report and trial.report.scenario for trial in trials])


def _split_chart(title: str, trials: list[Trial]) -> Chart:
    return split_chart(title, [(trial.name, trial.report) for trial in trials])


def across_generations(scenario: Scenario, *, max_tpot_s: float | None = None, progress: Progress = unwatched) -> Study:
    """The job on as many GPUs of each generation from the DGX-1 to GB300, each with its best layout."""
    gpus = gpus_to_plan_for(scenario)
    systems = [(find_machine(name).name, name, gpus) for name in GENERATIONS]
    trials = trials_on(scenario, systems, FabricChoice(), max_tpot_s, progress)
    fitting = {trial.name: trial.report for trial in trials if trial.report}
    names = list(fitting)
    if len(names) > 1:
        oldest, newest = names[0], names[-1]
        summary, _ = attribution(fitting[oldest], fitting[newest], (oldest, newest))
    elif names:
        summary = f"The job fits on {plural(gpus, 'GPU')} of {names[0]} alone."
    else:
        summary = f"The job fits on {plural(gpus, 'GPU')} of no generation."
    return _study(summary, "System", trials, _split_chart(f"Generations, {plural(gpus, 'GPU')} each", trials))


def _scaling_chart(fitting: list[Trial], kept: Floats) -> Chart:
    """`kept` is each trial's rate per GPU, as a share of the best."""
    sizes, rates = np.array([(trial.gpus, trial.rate) for trial in fitting]).T
    ideal = rates / kept
    tips = [
        f"{trial.name} GPUs: {number_text(trial.rate)} tokens/s, {share_text(share)} of perfect scaling"
        for trial, share in zip(fitting, kept, strict=True)
    ]
    x, y = np.log10(sizes), np.log10(rates)
    marks: list[Mark] = [
        Line("Perfect scaling", "muted", x, np.log10(ideal), is_dashed=True),
        Line("", "c0", x, y),
        Dots("Best layout", "c0", x, y, 9, tips, [trial.report and trial.report.scenario for trial in fitting]),
    ]
    ticks = tuple((place, trial.name) for place, trial in zip(x, fitting, strict=True))
    x_axis = log_axis("GPUs", sizes)._replace(ticks=ticks)
    return Chart("Scaling", x_axis, log_axis("tokens/s", [*rates, *ideal]), marks)


def _scaling_sentence(fitting: list[Trial], kept: Floats) -> str:
    smallest, good = fitting[0].report, int(np.flatnonzero(kept >= _GOOD_SCALING)[-1])
    assert smallest
    summary = (
        f"The job fits from {plural(smallest.gpus, 'GPU')} up, "
        f"and keeps {share_text(kept[good])} of its best rate per GPU on {fitting[good].name}."
    )
    if good + 1 < len(fitting):
        summary += f" On {fitting[good + 1].name} that falls to {share_text(kept[good + 1])}."
    return summary


def scaling(scenario: Scenario, *, max_tpot_s: float | None = None, progress: Progress = unwatched) -> Study:
    """The job at the same global batch, from a sixteenth of the system's GPUs to eight times as many."""
    gpus, system = gpus_to_plan_for(scenario), scenario.system
    is_workstation = system.preset == WORKSTATION
    most = MAX_CARDS if is_workstation else _MAX_SCALED_GPUS
    counts = [count for count in sorted({int(gpus * 2.0**power) for power in range(-4, 4)}) if 1 <= count <= most]
    systems = [
        (f"{count:,}", workstation(system.gpu, count) if is_workstation else system.machine or system.preset, count)
        for count in counts
    ]
    trials = trials_on(scenario, systems, replace(system.fabric, leaf_sizes=(), pod_sizes=()), max_tpot_s, progress)
    fitting = [trial for trial in trials if trial.report]
    if not fitting:
        summary = f"The job does not fit on up to {counts[-1]:,} of these GPUs."
        return _study(summary, "GPUs", trials, _split_chart("Scaling", trials))
    rates_per_gpu = np.array([trial.rate / trial.gpus for trial in fitting])
    kept = rates_per_gpu / rates_per_gpu.max()
    return _study(_scaling_sentence(fitting, kept), "GPUs", trials, _scaling_chart(fitting, kept), is_per_gpu=True)


def _lock_in_sentence(rates: dict[int, float]) -> tuple[str, int | None]:
    """From the tokens a second at each size of domain. It also gives the smallest domain that costs little."""
    best_rate, commodity_rate = max(rates.values()), rates[_COMMODITY_DOMAIN]
    if not best_rate:
        return "The job does not fit on these GPUs, in a domain of any size.", None
    needed = next(size for size, rate in rates.items() if rate * (1 + _TOLERABLE_LOSS) >= best_rate)
    if needed > _COMMODITY_DOMAIN:
        if commodity_rate:
            leaving = f"leaving it for domains of eight costs {best_rate / commodity_rate:.2g} times the time"
        else:
            leaving = "in domains of eight it does not fit"
        return f"This job needs a {needed}-GPU domain; {leaving}.", needed
    cost = share_text(best_rate / commodity_rate - 1) if commodity_rate else "the fit"
    sentence = f"An eight-GPU domain, which several vendors sell, costs {cost}."
    if needed < _COMMODITY_DOMAIN:
        smaller = "no NVLink at all" if needed == 1 else f"a domain of {needed}"
        sentence += f" Even {smaller} costs only {share_text(best_rate / rates[needed] - 1)}."
    return sentence, needed


def lock_in(scenario: Scenario, *, max_tpot_s: float | None = None, progress: Progress = unwatched) -> Study:
    """The NVLink domain that a job needs: its best layout on the same GPUs and NICs, in domains of 1 to 72."""
    gpus, unit = gpus_to_plan_for(scenario), cluster_of(scenario).wiring.kinds[0]
    if unit.gpu.link is None:
        raise ShardscopeError(f"The {unit.gpu.name} has no NVLink, so its domain is always one GPU.")
    gbps = max(unit.nic_gbps * unit.counts["nic"] / unit.gpus, 1)
    systems = []
    for size in DOMAIN_SIZES:
        machine = build_machine(Choices(f"{size}-GPU domain", unit.machine.gpu, size, "switch", size, gbps))
        systems.append((plural(size, "GPU"), machine, gpus))
    fabric = FabricChoice(cluster_of(scenario).fabric.kind, oversubscription=scenario.system.fabric.oversubscription)
    trials = trials_on(scenario, systems, fabric, max_tpot_s, progress)
    summary, needed = _lock_in_sentence({size: trial.rate for size, trial in zip(DOMAIN_SIZES, trials, strict=True)})
    study = _study(summary, "Domain", trials, _split_chart(f"NVLink domains, {gpus:,} × {unit.gpu.name}", trials))
    study.figures = {"needed_domain": needed} | study.figures
    for size, row in zip(DOMAIN_SIZES, study.figures["rows"], strict=True):
        row["domain"] = size
    return study
