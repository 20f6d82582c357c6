"""Predictions beside measurements, and the errors of each set of them."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import ShardscopeError
from ...core.units import MIB
from ...engine.evaluator import Evaluator
from ...engine.report import Report
from ...network.collectives import Collective
from ...scenario.records import Scenario, cluster_of
from .measurement import Measurement


class Prediction(NamedTuple):
    measurement: Measurement
    predicted: float

    @property
    def error(self) -> float:
        return self.predicted / self.measurement.measured - 1

    def to_dict(self) -> dict[str, Any]:
        run = self.measurement
        labels = {
            "id": run.id,
            "family": run.family,
            "source": run.source,
            "figure": run.figure,
            "asserted": run.is_asserted,
        }
        return labels | {
            "measured": run.measured,
            "predicted": self.predicted,
            "error": None if run.figure == "verdict" else self.error,
        }


class Score(NamedTuple):
    name: str
    runs: int
    mean_error: float
    ninth_decile_error: float


def _is_large(run: Measurement) -> bool:
    return run.collective is not None and run.collective[2] >= 16 * MIB


def _is_speed(run: Measurement) -> bool:
    return run.figure in ("step time", "time per token", "throughput")


SETS: dict[str, Callable[[Measurement], bool]] = {
    "training": lambda run: _is_speed(run) and not run.scenario.job.is_serving,
    "training, korthikanti-2022": lambda run: run.figure == "step time" and run.family == "korthikanti-2022",
    "memory, allocated": lambda run: run.figure == "allocated memory",
    "memory, reserved and device": lambda run: run.figure in ("reserved memory", "device memory"),
    "serving, time per token and throughput": lambda run: _is_speed(run) and run.scenario.job.is_serving,
    "serving, time to first token": lambda run: run.figure == "time to first token",
    "collectives, 16 MiB and more": _is_large,
    "collectives": lambda run: run.collective is not None,
}


def _figure(run: Measurement, report: Report) -> float:
    if not (report.runnable and report.memory):
        raise ShardscopeError(f"Run {run.id} cannot be evaluated. {report.problems[0]}")
    total_bytes = report.memory["total_bytes"]
    match run.figure:
        case "verdict":
            return float(total_bytes <= (run.capacity_bytes or report.memory["capacity_bytes"]))
        case "allocated memory":
            return total_bytes - report.memory["reserve_bytes"]
        case "reserved memory" | "device memory":
            return total_bytes
    attribute = {
        "step time": "step_time_s",
        "time per token": "tpot_s",
        "time to first token": "ttft_s",
        "throughput": "tokens_per_s",
    }
    value = getattr(report, attribute[run.figure])
    if value is None:
        raise ShardscopeError(
            f"Run {run.id} gives a {run.figure}, so it needs the serving columns, input_len among them."
        )
    if run.figure == "throughput" and run.scenario.job.is_serving:
        return value / run.scenario.job.dp  # serving benchmarks report one replica
    return value


def predict(runs: Iterable[Measurement], evaluator: Evaluator | None = None) -> list[Prediction]:
    evaluator = evaluator or Evaluator()
    reports: dict[Scenario, Report] = {}
    predictions = []
    for run in runs:
        if run.collective:
            operation, gpus, size_bytes, algorithm = run.collective
            value = (
                Collective(cluster_of(run.scenario), range(gpus), operation, evaluator.constants)
                .run(size_bytes, algorithm)
                .time_s
            )
        else:
            if run.scenario not in reports:
                reports = {run.scenario: evaluator.evaluate(run.scenario)}
            value = _figure(run, reports[run.scenario])
        predictions.append(Prediction(run, value))
    return predictions


def score(name: str, predictions: list[Prediction]) -> Score:
    errors = np.abs([prediction.error for prediction in predictions])
    return Score(name, len(errors), float(errors.mean()), float(np.quantile(errors, 0.9, method="inverted_cdf")))


def scores(predictions: list[Prediction]) -> list[Score]:
    sets = {
        name: [p for p in predictions if p.measurement.is_asserted and has(p.measurement)] for name, has in SETS.items()
    }
    return [score(name, members) for name, members in sets.items() if members]


def wrong_verdicts(predictions: list[Prediction]) -> tuple[list[str], list[str]]:
    """The runs that ran out of memory but are called a fit, and those that fitted but are not."""
    wrong = [p for p in predictions if p.measurement.figure == "verdict" and p.predicted != p.measurement.measured]
    return [p.measurement.id for p in wrong if p.predicted], [p.measurement.id for p in wrong if not p.predicted]
