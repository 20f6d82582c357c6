"""The figures that a lesson can name, of one report."""

from collections.abc import Callable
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

_PLAIN = (
    *("step_time_s", "tokens_per_s", "mfu", "fits", "runnable", "gpus"),
    *("ttft_s", "ttft_p50_s", "ttft_p99_s", "tpot_s", "tpot_p99_s", "max_batch", "overloaded"),
)


def _pair_GBps(report: Report, first: int, second: int) -> float:
    for device in (first, second):
        report.cluster.check_device(device)
    return float(pair_bytes_per_s(report.cluster, np.array([first]), np.array([second]))[0] / GB)


def _figures(report: Report) -> dict[str, Callable[[], Any]]:
    scenario = report.scenario
    gpus = report.cluster.gpu_of[report.placement]
    return {key: lambda key=key: getattr(report, key) for key in _PLAIN} | {
        "time_s": lambda: report.time_s,
        "slowdown": lambda: report.neighbours["slowdown"] if report.neighbours else 0.0,
        "memory": lambda: report.memory,
        "job": lambda: asdict(scenario.job) | job_settings(report),
        "system": lambda: system_counts(report.cluster) | {"preset": scenario.system.preset},
        "gpu": lambda: asdict(report.cluster.gpu_kinds[0]) | asdict(report.cluster.gpu_kinds[0].tflops),
        "parameters": lambda: scenario.model and total_parameters(scenario.model),
        "peak_tflops": lambda: report.peak_flops_per_s / TERA if report.runnable else None,
        "days": lambda: (
            scenario.budget.tokens and report.tokens_per_s and days_for(scenario.budget.tokens, report.tokens_per_s)
        ),
        "gpus_in_use": lambda: len(np.unique(gpus)),
        "shards_on": lambda: lambda first, last: int(((gpus >= first) & (gpus <= last)).sum()),
        "pair_GBps": lambda: lambda first, second: _pair_GBps(report, first, second),
        "all_reduce_GBps": lambda: (
            lambda *devices: Collective(report.cluster, devices, "all_reduce").run(GIB).to_dict()["busbw_GBps"]
        ),
    }


def figure_of(report: Report, name: str) -> Any:
    head, _, key = name.partition(".")
    figures = _figures(report)
    if head not in figures:
        raise ShardscopeError(f"Unknown figure {quoted(name)}. {nearest_choice(head, figures)}")
    value = figures[head]()
    if not isinstance(value, dict):
        if key and value is not None:
            raise ShardscopeError(f"Unknown figure {quoted(name)}: {head} has no parts.")
        return value
    parts = {part: figure for part, figure in value.items() if isinstance(figure, int | float | str | None)}
    if key not in parts:
        raise ShardscopeError(f"Unknown figure {quoted(name)}. {nearest_choice(key, parts)}")
    return parts[key]
