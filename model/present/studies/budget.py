"""How long a job takes, and what it costs at the user's own prices."""

from typing import Any

import numpy as np

from ...analysis.footprint import days_for, footprint
from ...core.errors import ShardscopeError
from ...core.units import GB, bytes_text, count_text, number_text, seconds_text
from ...engine.evaluator import evaluate
from ...scenario.records import Scenario
from ...workload.totals import total_parameters
from ..inspection.sections import Table
from .study import Study

_HOUR_S = 3600
_CHECKPOINT_BYTES = 14  # for each parameter: 16-bit weights, their FP32 master and Adam's two moments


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
    gpus_in_use = len(np.unique(report.cluster.gpu_of[report.placement]))
    days = tokens and days_for(tokens, report.tokens_per_s)
    gpu_hours = days and days * 24 * gpus
    width = report.program.inputs[0].gpu.bytes_per_weight if scenario.job.is_serving else _CHECKPOINT_BYTES
    checkpoint_bytes = round(total_parameters(scenario.model) * width)
    lines: list[tuple[str, str, Any, Any]] = [
        ("tokens_per_s", "Throughput", report.tokens_per_s, lambda rate: f"{number_text(rate)} tokens/s"),
        ("days", "Duration", days, lambda value: f"{number_text(value)} days"),
        ("gpus", "GPUs reserved", gpus, "{:,}".format),
        ("gpus_in_use", "GPUs in use", gpus_in_use, "{:,}".format),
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
    if gpus_in_use < gpus:
        noun = report.cluster.wiring.machine.unit_noun
        summary += f" A {noun} is reserved whole, so {gpus:,} GPUs are counted, of which the job uses {gpus_in_use:,}."
    if not report.fits:
        summary += " The job does not fit in memory as it stands."
    table = Table("Budget", ["Figure", "Value"], [[title, texts[key]] for key, title, _, _ in lines if key in texts])
    return Study(summary, {key: value for key, _, value, _ in lines}, table)
