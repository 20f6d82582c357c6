"""How long a job takes, and what it costs at the user's own prices."""

import math
from typing import Any

import numpy as np

from ...core.errors import ShardscopeError
from ...core.units import GB, bytes_text, count_text, number_text, seconds_text
from ...engine.evaluator import evaluate
from ...engine.report import Report
from ...scenario.records import Scenario
from ...workload.totals import total_parameters
from ..inspection.sections import Table
from .study import Study

_HOUR_S, _DAY_S = 3600, 86400
_CHECKPOINT_BYTES = 14  # for each parameter: 16-bit weights, their FP32 master and Adam's two moments


def days_for(tokens: float, tokens_per_s: float) -> float:
    return tokens / tokens_per_s / _DAY_S


def footprint(report: Report) -> tuple[int, int, float | None]:
    """The GPUs, racks and kilowatts of the job. A unit that is in use at all counts whole, at its rated power."""
    cluster, wiring = report.cluster, report.cluster.wiring
    units = np.unique(cluster.unit_of[report.placement])
    power_kw = np.array([unit.machine.power_kw or unit.gpus * unit.gpu.tdp_w / 1000 for unit in wiring.kinds])[
        wiring.kind_of_unit[units]
    ]
    racks = math.ceil(
        sum(1 / (1 if wiring.unit(u).hosts > 1 else wiring.unit(u).machine.fabric.units_per_rack) for u in units) - 1e-9
    )
    return (
        len(np.unique(cluster.gpu_of[report.placement])),
        racks,
        float(power_kw.sum()) if power_kw.all() else None,
    )


def _money(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 1000 else f"{amount:,.2f}" if amount >= 0.1 else f"{amount:.2g}"


def budget(scenario: Scenario) -> Study:
    """From the scenario's [budget] table. A figure whose input is missing there is None."""
    report, (tokens, price, storage_GBps) = (
        evaluate(scenario),
        (getattr(scenario.budget, key) for key in ("tokens", "price_per_gpu_hour", "storage_GBps")),
    )
    if report.tokens_per_s is None or scenario.model is None or report.program is None:
        raise ShardscopeError(f"A budget needs a job that runs. {report.problems[0]}")
    gpus, racks, power_kw = footprint(report)
    days = tokens and days_for(tokens, report.tokens_per_s)
    gpu_hours = days and days * 24 * gpus
    width = report.program.inputs[0].gpu.bytes_per_weight if scenario.job.is_serving else _CHECKPOINT_BYTES
    checkpoint_bytes = round(total_parameters(scenario.model) * width)
    lines: list[tuple[str, str, Any, Any]] = [
        ("tokens_per_s", "Throughput", report.tokens_per_s, lambda rate: f"{number_text(rate)} tokens/s"),
        ("days", "Duration", days, lambda value: f"{number_text(value)} days"),
        ("gpus", "GPUs", gpus, "{:,}".format),
        ("gpu_hours", "GPU-hours", gpu_hours, number_text),
        ("cost", "Cost", None if price is None or not gpu_hours else price * gpu_hours, _money),
        (
            "cost_per_million_tokens",
            "Cost of a million tokens",
            price and price * gpus / _HOUR_S * 1e6 / report.tokens_per_s,
            _money,
        ),
        ("racks", "Racks", racks, "{:,}".format),
        ("power_kw", "Rated power, network and cooling aside", power_kw, lambda value: f"{number_text(value)} kW"),
        (
            "energy_mwh",
            "Energy at that power",
            days and power_kw and power_kw * days * 24 / 1000,
            lambda value: f"{number_text(value)} MWh",
        ),
        ("checkpoint_bytes", "Checkpoint", checkpoint_bytes, bytes_text),
        (
            "checkpoint_write_s",
            "Time to write it",
            storage_GBps and checkpoint_bytes / (storage_GBps * GB),
            seconds_text,
        ),
    ]
    texts = {key: text(value) for key, _, value, text in lines if value is not None}
    if tokens:
        summary = f"{count_text(tokens)} tokens take {texts['days']} on {texts['gpus']} GPUs" + (
            f" and cost {texts['cost']}." if "cost" in texts else "."
        )
        summary += " That is without restarts, evaluation or checkpoint stalls."
    else:
        summary = (
            f"A million tokens cost {texts['cost_per_million_tokens']}."
            if price
            else "Give a token count for the duration, and a price for the cost."
        )
    summary += "" if report.fits else " The job does not fit in memory as it stands."
    table = Table("Budget", ["Figure", "Value"], [[title, texts[key]] for key, title, _, _ in lines if key in texts])
    return Study(summary, {key: value for key, _, value, _ in lines}, table)
