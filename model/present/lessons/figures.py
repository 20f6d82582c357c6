"""The figures that a lesson can name, of one report."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec.structs import asdict

from ...analysis.footprint import days_for
from ...core.errors import ShardscopeError, nearest_choice, quoted
from ...core.units import GB, GIB, TERA
from ...engine.report import Report
from ...network.collectives import Collective
from ...network.pairs import pair_bytes_per_s
from ...workload.totals import total_parameters
from ..inspection.settings import job_settings
from ..inspection.spec_sheet import system_counts

_OF_THE_REPORT = (
    "step_time_s",
    "tokens_per_s",
    "mfu",
    "fits",
    "runnable",
    "gpus",
    "ttft_s",
    "ttft_p50_s",
    "ttft_p99_s",
    "tpot_s",
    "tpot_p99_s",
    "max_batch",
    "overloaded",
    "time_s",
    "memory",
)


def _pair_GBps(report: Report, first: int, second: int) -> float:
    for device in (first, second):
        report.cluster.check_device(device)
    return float(pair_bytes_per_s(report.cluster, np.array([first]), np.array([second]))[0] / GB)


def _all_reduce_GBps(report: Report, *devices: int) -> float:
    return Collective(report.cluster, devices, "all_reduce").run(GIB).to_dict()["busbw_GBps"]


def _shards_on(report: Report, first: int, last: int) -> int:
    gpus = report.cluster.gpu_of[report.placement]
    return int(((gpus >= first) & (gpus <= last)).sum())


def _days(report: Report) -> float | None:
    tokens = report.scenario.budget.tokens
    return tokens and report.tokens_per_s and days_for(tokens, report.tokens_per_s)


# Each takes the report. Those that a lesson calls with arguments give a function.
_FIGURES: dict[str, Callable[[Report], Any]] = {key: attrgetter(key) for key in _OF_THE_REPORT} | {
    "slowdown": lambda report: report.neighbours["slowdown"] if report.neighbours else 0.0,
    "job": lambda report: asdict(report.scenario.job) | job_settings(report),
    "system": lambda report: system_counts(report.cluster) | {"preset": report.scenario.system.preset},
    "gpu": lambda report: asdict(report.cluster.gpu_kinds[0]) | asdict(report.cluster.gpu_kinds[0].tflops),
    "parameters": lambda report: report.scenario.model and total_parameters(report.scenario.model),
    "peak_tflops": lambda report: report.peak_flops_per_s / TERA if report.runnable else None,
    "days": _days,
    "gpus_in_use": lambda report: len(np.unique(report.cluster.gpu_of[report.placement])),
    "shards_on": lambda report: partial(_shards_on, report),
    "pair_GBps": lambda report: partial(_pair_GBps, report),
    "all_reduce_GBps": lambda report: partial(_all_reduce_GBps, report),
}


def figure_of(report: Report, name: str) -> Any:
    head, _, key = name.partition(".")
    if head not in _FIGURES:
        raise ShardscopeError(f"Unknown figure {quoted(name)}. {nearest_choice(head, _FIGURES)}")
    value = _FIGURES[head](report)
    if not isinstance(value, dict):
        if key and value is not None:
            raise ShardscopeError(f"Unknown figure {quoted(name)}: {head} has no parts.")
        return value
    parts = {part: figure for part, figure in value.items() if isinstance(figure, int | float | str | None)}
    if key not in parts:
        raise ShardscopeError(f"Unknown figure {quoted(name)}. {nearest_choice(key, parts)}")
    return parts[key]
