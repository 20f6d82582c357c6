"""Measured runs, from the packaged publications or from a user's CSV, as scenarios with a figure to predict."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, get_args

from ..catalog import resource_table
from ..errors import ShardscopeError, quoted
from ..files.text import table_rows
from ..hardware.machine import find_machine
from ..network.algorithms import Algorithm, Operation
from ..records import choose
from ..scenario import Scenario
from ..units import GIB

KINDS = ("training", "memory", "serving", "collectives")
_GPUS_USED_IN_A_RACK = 64  # training keeps its groups inside a rack by leaving 8 of the 72 idle
_WHOLE_KEYS = [
    "tp",
    "pp",
    "cp",
    "ep",
    "vpp",
    "zero",
    "micro_batch",
    "global_batch",
    "seq_len",
    "batch",
    "input_len",
    "output_len",
]
_TEXT_KEYS = ["precision", "kv_precision", "recompute", "stack", "batching"]
_FLAG_KEYS = ["sequence_parallel", "flash_attention"]
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
# Column: the figure that it gives, and its unit in seconds or bytes.
_FIGURES = {
    "step_time_s": ("step time", 1.0),
    "peak_memory_gib": ("memory", GIB),
    "ttft_ms": ("time to first token", 1e-3),
    "tpot_ms": ("time per token", 1e-3),
    "tokens_per_s": ("throughput", 1.0),
    "time_us": ("collective time", 1e-6),
}


class Measurement(NamedTuple):
    id: str
    family: str
    source: str
    figure: str  # one of _FIGURES, with memory split by kind, or "verdict"
    measured: float  # for a verdict, 1 if the run fitted
    scenario: Scenario
    is_asserted: bool  # inside the error targets
    capacity_bytes: float = 0.0  # where the GPU was not the system's own
    collective: tuple[Operation, int, int, Algorithm | None] | None = None  # operation, GPUs, bytes, algorithm


def _number(row: dict[str, Any], column: str) -> float | None:
    cell = str(row.get(column, "")).strip()
    if not cell:
        return None
    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or value < 0:
        raise ShardscopeError(f"{column} must be a plain number such as 1234.5, not {quoted(cell)}.")
    return value


def _needed(row: dict[str, Any], column: str) -> int:
    value = _number(row, column)
    if not value or not value.is_integer():
        raise ShardscopeError(f"{column} must be a whole number from 1 up, not {quoted(row.get(column, ''))}.")
    return int(value)


def _scenario(row: dict[str, Any]) -> Scenario:
    machine, gpus = find_machine(str(row.get("system", ""))), _needed(row, "gpus")
    is_serving = "input_len" in row
    per_unit = _GPUS_USED_IN_A_RACK if machine.hosts > 1 and not is_serving and "op" not in row else machine.parts.gpu
    per_count = per_unit * (machine.fabric.units_per_scalable_unit if machine.superpod else 1)
    tables: dict[str, Any] = {"system": {"preset": row["system"], "count": math.ceil(gpus / per_count)}}
    if "op" in row:
        return Scenario.from_dict(tables)
    job: dict[str, Any] = {key: value for key in _WHOLE_KEYS if (value := _number(row, key)) is not None}
    job |= {key: row[key] for key in _TEXT_KEYS if row.get(key)}
    job |= {key: _FLAGS.get(str(row[key]).lower(), row[key]) for key in _FLAG_KEYS if row.get(key, "") != ""}
    per_replica = math.prod(job.get(key) or 1 for key in ("tp", "pp", "cp"))
    if gpus % per_replica:
        raise ShardscopeError(f"{gpus} GPUs do not divide by tp × pp × cp = {per_replica:g}.")
    job |= {"kind": "serving" if is_serving else "training", "dp": gpus // per_replica}
    return Scenario.from_dict(
        tables | {"model": {"preset": row.get("model", "")}, "job": job, "placement": {"gpus_per_unit": per_unit}}
    )


def _measurements(row: dict[str, Any]) -> Iterator[Measurement]:
    scenario = _scenario(row)
    labels = str(row["id"]), str(row.get("family") or row["system"]), str(row.get("source", ""))
    collective: Any = None
    if "op" in row:
        algorithm = choose(row["algorithm"], get_args(Algorithm), "algorithm") if row.get("algorithm") else None
        collective = (
            choose(row["op"], get_args(Operation), "op"),
            _needed(row, "gpus"),
            _needed(row, "bytes"),
            algorithm,
        )
    base = Measurement(
        *labels,
        "",
        0.0,
        scenario,
        not row.get("reported_only"),
        (_number(row, "device_memory_gb") or 0) * GIB,
        collective,
    )
    for column, (figure, scale) in _FIGURES.items():
        value = _number(row, column)
        if value and figure == "memory" and row.get("memory_kind"):
            kind = choose(row["memory_kind"], ("allocated", "reserved", "device"), "memory_kind")
            yield base._replace(figure=f"{kind} memory", measured=value * scale)
        elif value and figure != "memory":
            is_queued = column == "ttft_ms" and scenario.job.batching == "continuous" and scenario.job.batch > 1
            yield base._replace(figure=figure, measured=value * scale, is_asserted=base.is_asserted and not is_queued)
    if row.get("verdict"):
        yield base._replace(
            figure="verdict", measured=float(choose(row["verdict"], ("fits", "oom"), "verdict") == "fits")
        )


@cache
def published_measurements() -> list[Measurement]:
    found = []
    for kind in KINDS:
        table = resource_table("measurements", f"{kind}.toml")
        for study in table["studies"]:
            for run in study["runs"]:
                found += _measurements(study | dict(zip(table["columns"], run, strict=True)))
    return found


def measurements_from_csv(text: str) -> list[Measurement]:
    found = []
    for line, cells in table_rows(text, "system"):
        row: dict[str, Any] = {key: cell for key, cell in cells.items() if cell} | {
            "id": cells.get("id") or f"line {line}"
        }
        if "batching" not in row and "input_len" in row:
            row["batching"] = "continuous" if "tpot_ms" in row else "static"
        try:
            figures = list(_measurements(row))
            if not figures:
                raise ShardscopeError(
                    f"It has no measured figure: fill one of {', '.join(_FIGURES)} (with memory_kind) or verdict."
                )
        except ShardscopeError as error:
            raise ShardscopeError(f"Line {line}: {error}") from error
        found += figures
    if not found:
        raise ShardscopeError("The file has a header but no runs.")
    return found
