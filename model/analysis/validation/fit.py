"""Fits the constants to the published measurements, and measures the error on families left out of the fit.

Run it with `python3 packaging/bootstrap.py fit`. It rewrites the values in
resources/constants.toml, and all of resources/measurements/accuracy.toml.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomlkit
from scipy.optimize import least_squares

from ...core.arrays import Floats
from ...core.catalog import resource, resource_table
from ...core.records import merged
from ...core.toml import toml_text
from ...engine.accuracy import coupled_gpus, kind_of_run
from ...engine.evaluator import Evaluator
from ...hardware.constants import Constants
from ...scenario.records import placed_shards
from .compare import Prediction, predict, score, scores
from .measurement import Measurement
from .runs import published_measurements

# Errors beyond this count linearly, so that one odd run cannot bend a constant.
_TYPICAL_ERROR = 0.03
# Moving a constant across its whole range costs as much as this error on one run.
_PRIOR_PULL = 0.3
# Every setting of these runs is published, and they ran on the reference hardware.
_TRUSTED_FAMILIES = ("korthikanti-2022", "megatron-sc21", "dgxc-h100", "bridge-dense", "simumax-b200")
_TRUSTED_WEIGHT = 1.5


class Free(NamedTuple):
    """A constant that the fit may move, with its physically plausible range."""

    path: str
    prior: float
    low: float
    high: float


class Stage(NamedTuple):
    name: str
    selects: Callable[[Measurement], bool]
    constants: list[Free]


# In order: each stage builds on those before it.
STAGES = [
    Stage(
        "collectives",
        lambda run: run.collective is not None,
        [
            Free("architectures.pascal.collective_latency_scale", 3.0, 1, 6),
            Free("architectures.ampere.collective_latency_scale", 1.4, 0.5, 3),
            Free("architectures.hopper.collective_latency_scale", 1.0, 0.5, 3),
            Free("architectures.blackwell.collective_latency_scale", 1.4, 0.5, 3),
            Free("architectures.hopper.in_switch_efficiency", 0.85, 0.6, 1),
            Free("architectures.blackwell.in_switch_efficiency", 0.74, 0.6, 1),
            Free("collectives.pipelining", 1.0, 0.3, 2),
            Free("collectives.all_to_all_nvlink_efficiency", 0.9, 0.6, 1),
            Free("collectives.send_efficiency", 0.85, 0.6, 1),
        ],
    ),
    Stage(
        "training",
        lambda run: run.figure == "step time",
        [
            Free("architectures.volta.matmul_efficiency", 0.5, 0.3, 0.8),
            Free("architectures.ampere.matmul_efficiency", 0.82, 0.6, 0.92),
            Free("architectures.hopper.matmul_efficiency", 0.65, 0.5, 0.85),
            Free("architectures.blackwell.matmul_efficiency", 0.55, 0.4, 0.8),
            Free("architectures.blackwell-ultra.matmul_efficiency", 0.6, 0.4, 0.8),
            Free("architectures.ampere.flash_attention_efficiency", 0.35, 0.2, 0.7),
            Free("architectures.hopper.flash_attention_efficiency", 0.25, 0.1, 0.5),
            Free("architectures.hopper.attention_efficiency", 0.45, 0.3, 0.7),
            Free("architectures.blackwell.flash_attention_efficiency", 0.38, 0.2, 0.6),
            Free("architectures.blackwell.attention_efficiency", 0.42, 0.3, 0.7),
            Free("architectures.blackwell-ultra.attention_efficiency", 0.5, 0.3, 0.7),
            Free("architectures.hopper.attention_half_rate_tokens", 700, 100, 3000),
            Free("stacks.classic.elementwise_passes", 1.3, 1, 2),
            Free("stacks.classic.launch_ms", 1.2, 0.2, 4),
            Free("stacks.standard.elementwise_passes", 1.3, 1, 2),
            Free("stacks.standard.launch_ms", 1.2, 0.5, 2.5),
            Free("stacks.standard.fsdp_overlap", 0.85, 0.6, 1),
            Free("stacks.tuned.matmul_speedup", 1.15, 1, 1.3),
            Free("stacks.tuned.elementwise_passes", 0.8, 0.5, 1),
            Free("stacks.tuned.launch_ms", 0.6, 0.1, 2),
            Free("stacks.tuned.tp_overlap", 0.66, 0.3, 0.95),
            Free("stacks.tuned.ep_overlap", 0.3, 0, 0.9),
            Free("stacks.tuned.dp_overlap", 0.85, 0.6, 1),
            Free("stacks.classic.gradient_traffic_passes", 1.5, 1, 4),
            Free("kernels.replica_spread", 0.01, 0, 0.04),
            Free("kernels.operand_passes", 1.1, 0.5, 3),
            Free("kernels.score_bytes", 13, 6, 24),
            Free("kernels.expert_efficiency", 0.8, 0.5, 1),
            Free("kernels.expert_launches", 3, 1, 10),
            Free("kernels.routing_bytes", 8, 4, 24),
            Free("kernels.low_precision_efficiency", 0.95, 0.7, 1),
            Free("kernels.per_operation_recompute", 0.5, 0.2, 0.8),
        ],
    ),
    Stage(
        "memory",
        lambda run: run.figure.endswith("memory"),
        [
            Free("stacks.classic.pipeline_runtime_gib", 4, 0, 12),
            Free("stacks.standard.fragmentation", 0.06, 0.02, 0.15),
            Free("stacks.standard.fsdp_logit_bytes", 12, 6, 16),
        ],
    ),
    Stage(
        "serving",
        lambda run: run.scenario.job.is_serving,
        [
            Free("serving.matmul_speedup", 1.0, 0.6, 1.3),
            Free("serving.memory_efficiency", 0.75, 0.5, 0.9),
            Free("serving.kernels_per_layer", 9, 3, 20),
            Free("serving.kernels_per_expert_layer", 18, 6, 40),
            Free("serving.prefill_launch_ms", 0.3, 0.05, 1),
            Free("serving.collective_latency_share", 0.8, 0.3, 1.5),
            Free("serving.decode_attention_efficiency", 0.1, 0.01, 0.5),
            Free("stacks.classic.repeated_kv_reads", 1.0, 0, 1),
        ],
    ),
]


def _with_values(table: dict[str, Any], free: list[Free], values: Floats) -> dict[str, Any]:
    for constant, value in zip(free, values, strict=True):
        change: Any = float(value)
        for key in reversed(constant.path.split(".")):
            change = {key: change}
        table = merged(table, change)
    return table


def fit(table: dict[str, Any], free: list[Free], runs: list[Measurement], evaluator: Evaluator) -> Floats:
    """Always from the priors, so that a fit knows nothing of the runs left out of it."""
    prior, low, high = np.array([constant[1:] for constant in free]).T
    weights = np.array([_TRUSTED_WEIGHT if run.family in _TRUSTED_FAMILIES else 1.0 for run in runs])

    def residuals(steps: Floats) -> Floats:
        constants = Constants(_with_values(table, free, low + steps * (high - low)))
        errors = np.log1p([prediction.error for prediction in predict(runs, evaluator.with_constants(constants))])
        return np.concatenate([weights * errors, _PRIOR_PULL * (steps - (prior - low) / (high - low))])

    start = (prior - low) / (high - low)
    found = least_squares(
        residuals, start, bounds=(0, 1), loss="soft_l1", f_scale=_TYPICAL_ERROR, diff_step=1e-3, ftol=2e-3
    )
    return np.array([float(f"{value:.3g}") for value in low + found.x * (high - low)])


def _rewrite_constants(free: list[Free], values: Floats) -> None:
    """In place, which keeps the file's comments."""
    path = Path(str(resource("constants.toml")))
    document = tomlkit.parse(path.read_text(encoding="utf-8"))
    for constant, value in zip(free, values, strict=True):
        *tables, key = constant.path.split(".")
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
            s.name: {"mean": round(s.mean_error, 4), "ninth_decile": round(s.ninth_decile_error, 4)}
            for s in scores(held_out)
        },
        "bands": {
            kind: {"runs": band.runs, "share": round(band.ninth_decile_error, 2), "max_gpus": largest[kind]}
            for kind, band in bands.items()
        },
    }
    header = "# Written by the fit: each run's error with its whole family left out of the fit.\n"
    Path(str(resource("measurements", "accuracy.toml"))).write_text(header + toml_text(tables), encoding="utf-8")


def main() -> None:
    table, evaluator = resource_table("constants.toml"), Evaluator(max_routes=4096)
    asserted = [run for run in published_measurements() if run.is_asserted and run.figure != "verdict"]
    for stage in STAGES:
        values = fit(table, stage.constants, [run for run in asserted if stage.selects(run)], evaluator)
        table = _with_values(table, stage.constants, values)
        _rewrite_constants(stage.constants, values)
    for result in scores(predict(asserted, evaluator.with_constants(Constants(table)))):
        print(f"fitted    {result.name}: {result.mean_error:.1%}", flush=True)
    if "--no-held-out" in sys.argv:
        return
    held_out = []
    for stage in STAGES:
        runs = [run for run in asserted if stage.selects(run)]
        for family in dict.fromkeys(run.family for run in runs):
            values = fit(table, stage.constants, [run for run in runs if run.family != family], evaluator)
            constants = Constants(_with_values(table, stage.constants, values))
            held_out += predict([run for run in runs if run.family == family], evaluator.with_constants(constants))
    for result in scores(held_out):
        print(f"held out  {result.name}: {result.mean_error:.1%}")
    _write_accuracy(held_out)


if __name__ == "__main__":
    main()
