"""Fits the constants to the published measurements, and measures the error on families left out of the fit.

Run it with `python3 packaging/bootstrap.py fit`. It rewrites the values in resources/constants.toml and
resources/frameworks.toml, and all of resources/measurements/accuracy.toml.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from operator import getitem
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import tomlkit
from scipy.optimize import least_squares

from ...core.arrays import Floats
from ...core.catalog import resource
from ...core.records import merged, nested
from ...core.toml import toml_text
from ...engine.accuracy import coupled_gpus, kind_of_run
from ...engine.evaluator import Evaluator
from ...hardware.constants import Constants, packaged_constants
from ...scenario.records import placed_shards
from .compare import FIGURE_KEYS, Prediction, capacity_bytes, memory_figure, predict, score, scores
from .free_constants import COLLECTIVES, MEMORY, SERVING, TRAINING, Free
from .measurement import Measurement
from .runs import published_measurements
from .sensitivity import Varied

_TYPICAL_ERROR = 0.03  # errors beyond this count linearly, so that one odd run cannot bend a constant
_MAX_RUNS_OF_A_FAMILY = 40  # of more, a sample is taken
_MAX_FAMILY_WEIGHT, _MAX_SWEEP_WEIGHT = 20, 14  # in runs
_QUEUED_WEIGHT = 0.3  # such times scatter three times as much as the others
_SWEEP_FOLDS = 6
_MAX_VERDICT_ERROR = 0.1  # beyond this, the run had some setting that it does not state
_STEP = 1e-3  # of a constant's range, for its derivative
# Every setting of these runs is published, and they ran on the reference hardware.
_TRUSTED_FAMILIES = ("korthikanti-2022", "megatron-sc21", "dgxc-h100", "bridge-dense", "simumax-b200")
_TRUSTED_WEIGHT = 1.5

Errors = Callable[[list[Constants]], Floats]  # [set of constants, run], as logarithms


def _evaluated_errors(runs: list[Measurement], evaluator: Evaluator) -> Errors:
    def errors(tried: list[Constants]) -> Floats:
        return np.log1p([[each.error for each in predict(runs, evaluator.with_constants(one))] for one in tried])

    return errors


def _training_errors(runs: list[Measurement], evaluator: Evaluator) -> Errors:
    reports = [evaluator.evaluate(run.scenario) for run in runs]

    def errors(tried: list[Constants]) -> Floats:
        varied = Varied(tried)
        return np.log([varied.step_s(report) / run.measured for run, report in zip(runs, reports, strict=True)]).T

    return errors


def _memory_errors(runs: list[Measurement], evaluator: Evaluator) -> Errors:
    """A wrong verdict counts by how far the GPU is from being just full."""
    reports = [evaluator.evaluate(run.scenario) for run in runs]

    def errors(tried: list[Constants]) -> Floats:
        varied, found = Varied(tried), []
        for run, report in zip(runs, reports, strict=True):
            total, reserve, runtime = varied.memory_bytes(report, run.is_of_first_stage)
            if run.tells_the_fit:
                excess = np.log(total / capacity_bytes(run, report)) * (1 if run.measured else -1)
                found.append(excess.clip(0, _MAX_VERDICT_ERROR))
            else:
                found.append(np.log(np.asarray(memory_figure(run, total, reserve, runtime)) / run.measured))
        return np.array(found).T

    return errors


def _serving_errors(runs: list[Measurement], evaluator: Evaluator) -> Errors:
    """Near capacity the first token's time can be off by any factor, which should not bend a constant."""
    reports = {scenario: evaluator.evaluate(scenario) for scenario in dict.fromkeys(run.scenario for run in runs)}

    def errors(tried: list[Constants]) -> Floats:
        varied, found = Varied(tried), np.zeros((len(tried), len(runs)))
        services = {scenario: varied.service(report) for scenario, report in reports.items()}
        for column, run in enumerate(runs):
            groups = run.scenario.job.dp if run.figure == "throughput" and not run.is_of_a_replica else 1
            found[:, column] = (
                np.ravel(getattr(services[run.scenario], FIGURE_KEYS[run.figure])) * groups / run.measured
            )
        return np.tanh(np.log(found))

    return errors


def _is_fitted_serving(run: Measurement) -> bool:
    return run.scenario.job.is_serving and not run.figure.startswith("99th")


class Stage(NamedTuple):
    name: str
    selects: Callable[[Measurement], bool]
    constants: list[Free]
    errors: Callable[[list[Measurement], Evaluator], Errors]
    prior_pull: float = 0.3  # moving a constant across its whole range costs as much as this error on one run


# In order: each stage builds on those before it.
STAGES = [
    Stage("collectives", lambda run: run.collective is not None, COLLECTIVES, _evaluated_errors),
    Stage("training", lambda run: run.figure == "step time", TRAINING, _training_errors, prior_pull=1.0),
    Stage("memory", lambda run: run.figure.endswith("memory") or run.tells_the_fit, MEMORY, _memory_errors),
    Stage("serving", _is_fitted_serving, SERVING, _serving_errors, prior_pull=0.5),
]


def _with_values(table: dict[str, Any], free: list[Free], values: Floats) -> dict[str, Any]:
    for constant, value in zip(free, values, strict=True):
        table = merged(table, nested(constant.path.split("."), float(value)))
    return table


def _sampled(runs: list[Measurement]) -> tuple[list[Measurement], Floats]:
    """With their weights, so that no family or sweep outweighs the others by its size."""
    by_set = defaultdict(list)
    for run in runs:
        by_set[run.sweep or run.family, run.figure].append(run)
    sample, weights = [], []
    for own in by_set.values():
        first, count = own[0], min(len(own), _MAX_RUNS_OF_A_FAMILY)
        weight = 1 if first.collective else min((_MAX_SWEEP_WEIGHT if first.sweep else _MAX_FAMILY_WEIGHT) / count, 1)
        weight *= _TRUSTED_WEIGHT if first.family in _TRUSTED_FAMILIES else 1
        weight *= _QUEUED_WEIGHT if "first token" in first.figure and first.scenario.job.has_load else 1
        sample += Random(0).sample(own, count)
        weights += [weight] * count
    return sample, np.array(weights)


def fit(table: dict[str, Any], stage: Stage, runs: list[Measurement], evaluator: Evaluator) -> Floats:
    """Always from the priors, so that a fit knows nothing of the runs left out of it."""
    prior, low, high = np.array([constant[1:] for constant in stage.constants]).T
    start, (sample, weights) = (prior - low) / (high - low), _sampled(runs)

    def constants_at(shares: Floats) -> Constants:
        return Constants(_with_values(table, stage.constants, low + shares * (high - low)))

    errors = stage.errors(sample, evaluator.with_constants(constants_at(start)))

    def residuals(tried: Floats) -> Floats:
        return np.hstack(
            [weights * errors([constants_at(shares) for shares in tried]), stage.prior_pull * (tried - start)]
        )

    def jacobian(shares: Floats) -> Floats:
        steps = np.where(shares > 0.5, -_STEP, _STEP)
        found = residuals(np.vstack([shares, shares + np.diag(steps)]))
        return (found[1:] - found[0]).T / steps

    found = least_squares(
        lambda shares: residuals(shares[None])[0],
        start,
        jacobian,  # pyright: ignore[reportArgumentType]
        bounds=(0, 1),
        loss="soft_l1",
        f_scale=_TYPICAL_ERROR,
        ftol=1e-3,
    )
    return np.array([float(f"{value:.3g}") for value in low + found.x * (high - low)])


def _rewrite_constants(free: list[Free], values: Floats) -> None:
    """In place, which keeps the files' comments."""
    for name in ("constants.toml", "frameworks.toml"):
        path = Path(str(resource(name)))
        document = tomlkit.parse(path.read_text(encoding="utf-8"))
        for constant, value in zip(free, values, strict=True):
            *tables, key = constant.path.split(".")
            if tables[0] in document:
                table: Any = reduce(getitem, tables, document)
                table[key] = tomlkit.value(f"{value:g}")
        path.write_text(document.as_string(), encoding="utf-8")


def _write_accuracy(held_out: list[Prediction]) -> None:
    by_kind: dict[str, list[Prediction]] = defaultdict(list)
    for prediction in held_out:
        if prediction.measurement.figure in ("step time", "time per token", "throughput"):
            scenario = prediction.measurement.scenario
            by_kind[kind_of_run(placed_shards(scenario), scenario.cluster.gpu_kinds[0].architecture)].append(prediction)
    bands = {kind: score(kind, runs) for kind, runs in sorted(by_kind.items())}
    largest = {
        kind: max(coupled_gpus(placed_shards(run.measurement.scenario)) for run in runs)
        for kind, runs in by_kind.items()
    }
    tables = {
        "held_out": {
            s.name: {key: round(getattr(s, f"{key}_error"), 4) for key in ("mean", "median", "ninth_decile")}
            for s in scores(held_out)
        },
        "bands": {
            kind: {"runs": band.runs, "share": round(band.ninth_decile_error, 2), "max_gpus": largest[kind]}
            for kind, band in bands.items()
        },
    }
    header = "# Written by the fit: each run's error with its whole family, or sweep, left out of the fit.\n"
    Path(str(resource("measurements", "accuracy.toml"))).write_text(header + toml_text(tables), encoding="utf-8")


def _left_out(table: dict[str, Any], stage: Stage, runs: list[Measurement], evaluator: Evaluator) -> list[Prediction]:
    """Each family, by constants that were fitted to the others. Sweeps are many, so a sixth go at a time."""
    sweeps = {sweep: number for number, sweep in enumerate(sorted({run.sweep for run in runs}))}
    folds = [f"sweeps {sweeps[run.sweep] % _SWEEP_FOLDS + 1}" if run.sweep else run.family for run in runs]
    found = []
    for left_out in dict.fromkeys(folds):
        others = [run for run, fold in zip(runs, folds, strict=True) if fold != left_out]
        own = [run for run, fold in zip(runs, folds, strict=True) if fold == left_out]
        if own := [run for run in own if stage.name == "training" or not run.tells_the_fit]:
            values = fit(table, stage, others, evaluator)
            found += predict(own, evaluator.with_constants(Constants(_with_values(table, stage.constants, values))))
            print(f"left out  {stage.name}, {left_out}: {score('', found[-len(own) :]).median_error:.1%}", flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[stage.name for stage in STAGES], help="fit these, and stop")
    only = parser.parse_args().only
    table, evaluator = packaged_constants(), Evaluator(max_routes=4096)
    asserted = [run for run in published_measurements() if run.is_asserted]
    runs = {stage.name: [run for run in asserted if stage.selects(run)] for stage in STAGES}
    for stage in (stage for stage in STAGES if not only or stage.name in only):
        values = fit(table, stage, runs[stage.name], evaluator)
        table = _with_values(table, stage.constants, values)
        _rewrite_constants(stage.constants, values)
    if not only:
        _write_accuracy([each for stage in STAGES for each in _left_out(table, stage, runs[stage.name], evaluator)])


if __name__ == "__main__":
    main()
