"""Predictions beside measurements, and the errors of each set of them."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Floats
from ...core.errors import ShardscopeError
from ...core.terms import Num
from ...core.units import MIB
from ...engine.evaluator import Evaluator
from ...engine.report import Report
from ...network.collectives import Collective
from ...scenario.records import Scenario, cluster_of
from .measurement import Measurement

FIGURE_KEYS = {
    "step time": "step_time_s",
    "time per token": "tpot_s",
    "time to first token": "ttft_s",
    "median time to first token": "ttft_p50_s",
    "99th percentile of the time to first token": "ttft_p99_s",
    "throughput": "tokens_per_s",
}


class Prediction(NamedTuple):
    measurement: Measurement
    predicted: float
    fits: bool | None = None  # where the run tells whether it did: it has a verdict, or a training step was timed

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
    median_error: float


def _is_large(run: Measurement) -> bool:
    return run.collective is not None and run.collective.size_bytes >= 16 * MIB


def _is_speed(run: Measurement) -> bool:
    return run.figure in ("step time", "time per token", "throughput")


def _is_training_speed(run: Measurement) -> bool:
    return _is_speed(run) and not run.scenario.job.is_serving


def _has_a_fixed_batch(run: Measurement) -> bool:
    return run.scenario.job.is_serving and not run.scenario.job.has_load


_BY_FAMILY = "training, each family weighing alike"
SETS: dict[str, Callable[[Measurement], bool]] = {
    "training": _is_training_speed,
    _BY_FAMILY: _is_training_speed,
    "training, korthikanti-2022": lambda run: run.figure == "step time" and run.family == "korthikanti-2022",
    "memory, allocated": lambda run: run.figure == "allocated memory",
    "memory, reserved and device": lambda run: run.figure in ("reserved memory", "device memory"),
    "serving, time per token and throughput": lambda run: _is_speed(run) and _has_a_fixed_batch(run),
    "serving, time to first token": lambda run: run.figure == "time to first token" and _has_a_fixed_batch(run),
    "under load, time per token": lambda run: run.figure == "time per token" and run.scenario.job.has_load,
    "under load, throughput": lambda run: run.figure == "throughput" and run.scenario.job.has_load,
    "under load, time to first token": lambda run: run.figure == "time to first token" and run.scenario.job.has_load,
    "collectives, 16 MiB and more": _is_large,
    "collectives": lambda run: run.collective is not None,
}


def memory_figure(run: Measurement, total_bytes: Num, reserve_bytes: Num, runtime_bytes: Num) -> Num:
    """The allocator never sees the runtime's memory, and does not count its own cache as allocated."""
    return total_bytes - {"allocated memory": reserve_bytes, "reserved memory": runtime_bytes}.get(run.figure, 0)


def capacity_bytes(run: Measurement, report: Report) -> float:
    return run.capacity_bytes or float(report.cluster.memory_bytes[report.memory_use.fullest_device])


def _figure(run: Measurement, report: Report) -> float:
    if not (report.runnable and report.memory and report.program):
        raise ShardscopeError(f"Run {run.id} cannot be evaluated. {report.problems[0]}")
    if run.figure == "verdict":
        return float(report.fullest_bytes <= capacity_bytes(run, report))
    if run.figure.endswith("memory"):
        parts = report.memory_use.of_device(int(report.placement[0]) if run.is_of_first_stage else report.memory["gpu"])
        return float(memory_figure(run, sum(parts.values()), parts["reserve_bytes"], report.program.runtime_bytes))
    value = getattr(report, FIGURE_KEYS[run.figure])
    if value is None:
        raise ShardscopeError(
            f"Run {run.id} gives a {run.figure}, so it needs the serving columns, input_len among them."
        )
    return value / run.scenario.job.dp if run.is_of_a_replica else value


def predict(runs: Iterable[Measurement], evaluator: Evaluator | None = None) -> list[Prediction]:
    evaluator = evaluator or Evaluator()
    reports: dict[Scenario, Report] = {}
    predictions = []
    for run in runs:
        fits = None
        if run.collective:
            operation, gpus, size_bytes, algorithm = run.collective
            collective = Collective(cluster_of(run.scenario), range(gpus), operation, evaluator.constants)
            value = collective.run(size_bytes, algorithm).time_s
        else:
            if run.scenario not in reports:  # a row's figures follow each other, so only the last report is kept
                reports = {run.scenario: evaluator.evaluate(run.scenario)}
            report = reports[run.scenario]
            value = _figure(run, report)
            if run.tells_the_fit:
                fits = report.fullest_bytes <= capacity_bytes(run, report)
        predictions.append(Prediction(run, value, fits))
    return predictions


def family_weights(runs: list[Measurement]) -> Floats:
    """Each family's add up to one."""
    sizes = Counter(run.family for run in runs)
    return np.array([1 / sizes[run.family] for run in runs])


def score(name: str, predictions: list[Prediction], by_family: bool = False) -> Score:
    errors = np.abs([prediction.error for prediction in predictions])
    weights = family_weights([each.measurement for each in predictions]) if by_family else np.ones(len(errors))
    ninth_decile, median = np.quantile(errors, [0.9, 0.5], method="inverted_cdf", weights=weights).tolist()
    return Score(name, len(errors), float(np.average(errors, weights=weights)), ninth_decile, median)


def scores(predictions: list[Prediction]) -> list[Score]:
    sets = {
        name: [p for p in predictions if p.measurement.is_asserted and has(p.measurement)] for name, has in SETS.items()
    }
    if len({each.measurement.family for each in sets[_BY_FAMILY]}) < 2:
        del sets[_BY_FAMILY]
    return [score(name, members, name == _BY_FAMILY) for name, members in sets.items() if members]


def wrong_verdicts(predictions: list[Prediction]) -> tuple[list[str], list[str]]:
    """The runs that ran out of memory but are called a fit, and those that fitted but are not."""
    wrong = [p for p in predictions if p.fits is not None and p.fits != bool(p.measurement.measured)]
    return [p.measurement.id for p in wrong if p.fits], [p.measurement.id for p in wrong if not p.fits]
