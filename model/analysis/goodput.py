"""How much of a training run's time goes to failures and checkpoints, and the days that follow.

The default failure rate is Llama 3's: 419 interruptions in 54 days on 16,384 H100 (arXiv:2407.21783, section 3.3.4).
"""

import math
from typing import NamedTuple

import numpy as np

from ..core.units import GB
from ..cost.optimizer import OPTIMIZERS
from ..cost.parameters import parameters_held, parameters_trained
from ..engine.report import Report
from ..workload.totals import total_parameters
from .footprint import days_for

USUAL_GPU_HOURS_BETWEEN_FAILURES = 50_000
USUAL_RESTART_S = 600
USUAL_REPAIR_HOURS = 8
_RATE_SPREAD = 2.8  # either way: published rates run from 8,000 to 65,000 GPU-hours, a factor of about 2.8²
_COPY_TO_HOST_S = 10  # assumed: all that an asynchronous checkpoint stalls for
_WANTED_AVAILABILITY = 0.99
_MAX_EXPONENT = 200  # a job that fails so often gets nowhere
_HOUR_S = 3600
_BF16_BYTES, _FP32_BYTES = 2, 4


class Goodput(NamedTuple):
    share: float  # of the time, in which steps are taken that are not lost
    checkpoint_interval_s: float
    time_between_failures_s: float
    spares_needed: int  # hosts, so that the job waits for a repair less than 1% of the time


class Days(NamedTuple):
    """With failures."""

    likely: float
    least: float
    most: float


def checkpoint_bytes(report: Report) -> int:
    """Of what is served; or of what is trained, with the optimizer's state."""
    assert report.program
    inputs, layout = report.program.inputs[0], report.program.shards.layout
    if report.program.is_serving:
        return round(total_parameters(inputs.model) * inputs.gpu.bytes_per_weight)
    optimizer = OPTIMIZERS[layout.optimizer]
    if not layout.is_frozen:
        master_bytes = _FP32_BYTES if optimizer.has_master_weights else 0
        each_bytes = _BF16_BYTES + master_bytes + optimizer.matrix_moment_bytes
        return round(total_parameters(inputs.model) * each_bytes)
    trained = parameters_trained(inputs, parameters_held(inputs))
    count = np.sum(np.asarray(trained.dense * layout.tp + trained.in_experts * layout.ep * layout.expert_tp))
    return round(count / inputs.model_copies * (_FP32_BYTES + optimizer.matrix_moment_bytes))


def useful_share(interval_s: float, stall_s: float, restart_s: float, between_failures_s: float) -> float:
    """Failures come at random, also during a checkpoint or a restart (Daly 2006, equation 20).

    Where they are rare, the loss is stall / interval + (interval / 2 + restart) / time between failures.
    """
    attempt, restart = (min(time_s / between_failures_s, _MAX_EXPONENT) for time_s in (interval_s + stall_s, restart_s))
    return interval_s / (between_failures_s * math.exp(restart) * math.expm1(attempt))


def availabilities(in_repair: float, max_spares: int) -> list[float]:
    """With 0, 1, 2 … spares, where `in_repair` hosts would be away on average. The job stops when one more is away
    than it has spares, which is Erlang's loss formula."""
    stopped, found = 1.0, []
    for away in range(1, max_spares + 2):
        stopped = in_repair * stopped / (away + in_repair * stopped)
        found.append(1 - stopped)
    return found


def goodput(report: Report, rate_factor: float = 1) -> Goodput:
    """Of a training job that runs. `rate_factor` makes failures so many times as frequent."""
    assert report.step_time_s
    inputs, gpus = report.scenario.budget, len(np.unique(report.cluster.gpu_of[report.placement]))
    between_s = (inputs.gpu_hours_between_failures or USUAL_GPU_HOURS_BETWEEN_FAILURES) * _HOUR_S / gpus / rate_factor
    stall_s = checkpoint_bytes(report) / (inputs.storage_GBps * GB) if inputs.storage_GBps else _COPY_TO_HOST_S
    # The best interval is √(2 × stall × time between failures) (Young 1974), and none is shorter than a step.
    interval_s = max(inputs.checkpoint_interval_s or math.sqrt(2 * stall_s * between_s), report.step_time_s)
    restart_s = USUAL_RESTART_S if inputs.restart_s is None else inputs.restart_s
    repair_s = (USUAL_REPAIR_HOURS if inputs.repair_hours is None else inputs.repair_hours) * _HOUR_S
    by_spares = availabilities(repair_s / between_s, gpus)
    needed = next((spares for spares, share in enumerate(by_spares) if share >= _WANTED_AVAILABILITY), gpus)
    available = 1.0 if inputs.spares is None else by_spares[min(inputs.spares, gpus)]
    return Goodput(useful_share(interval_s, stall_s, restart_s, between_s) * available, interval_s, between_s, needed)


def days_with_failures(report: Report, tokens: float) -> Days:
    """The range is that of the step time's error, where it is known, and of the failure rate, unless it is given."""
    assert report.tokens_per_s and report.error_band
    days, error = days_for(tokens, report.tokens_per_s), 1 + (report.error_band.share or 0)
    spread = 1 if report.scenario.budget.gpu_hours_between_failures else _RATE_SPREAD
    likely, least, most = (days / goodput(report, factor).share for factor in (1, 1 / spread, spread))
    return Days(likely, least / error, most * error)
