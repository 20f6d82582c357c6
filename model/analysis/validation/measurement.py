"""One row of a table of runs, as a scenario with the figures to predict."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from ...core.catalog import resource_table
from ...core.errors import ShardscopeError, quoted
from ...core.records import choose, merged, nested, read_record
from ...core.units import GIB
from ...hardware.machine import Machine, every_machine_id, find_machine
from ...hardware.system import WORKSTATION
from ...network.algorithms import Algorithm, Operation
from ...scenario.records import Scenario
from ...workload.job import Job
from ...workload.job_keys import JOB_KEYS

_GPUS_USED_IN_A_RACK = 64  # training keeps its groups inside a rack by leaving 8 of the 72 idle
_MAX_COUNT = 2**60
# Column: the figure that it gives, and its unit in seconds or bytes.
FIGURES = {
    "step_time_s": ("step time", 1.0),
    "peak_memory_gib": ("memory", GIB),
    "ttft_ms": ("time to first token", 1e-3),
    "ttft_p50_ms": ("median time to first token", 1e-3),
    "ttft_p99_ms": ("99th percentile of the time to first token", 1e-3),
    "tpot_ms": ("time per token", 1e-3),
    "tokens_per_s": ("throughput", 1.0),
    "time_us": ("collective time", 1e-6),
}
MODEL_COLUMNS = "quantized_layers", "weight_bits"  # of a checkpoint that was published in the job's precision
FABRIC_COLUMNS = {"fabric": "kind", "nics": "nics", "nic_gbps": "nic_gbps"}  # and their keys in [system.fabric]
_MIN_FIGURE, _MAX_FIGURE = 1e-9, 1e15


class MeasuredCollective(NamedTuple):
    operation: Operation
    gpus: int
    size_bytes: int
    algorithm: Algorithm | None


class Measurement(NamedTuple):
    id: str
    family: str
    source: str
    figure: str  # one of FIGURES, with memory split by kind, or "verdict"
    measured: float  # for a verdict, 1 if the run fitted
    scenario: Scenario
    is_asserted: bool  # inside the error targets
    capacity_bytes: float = 0.0  # where the GPU was not the system's own
    collective: MeasuredCollective | None = None
    notes: tuple[str, ...] = ()  # what was assumed, or not used, in the file that it came from
    is_of_first_stage: bool = False  # a memory figure, where it is not the fullest GPU's
    sweep: str = ""  # the runs of one model on one system and engine, where a family has several

    @property
    def is_of_a_replica(self) -> bool:
        """Benchmarks of a fixed batch report the throughput of one."""
        job = self.scenario.job
        return self.figure == "throughput" and job.is_serving and not (job.has_load or job.prefill)

    @property
    def tells_the_fit(self) -> bool:
        """A training step that was timed did fit."""
        return self.figure == "verdict" or (self.figure == "step time" and not self.scenario.job.is_serving)


def _count(row: dict[str, Any], column: str) -> int:
    value = row[column]
    if not isinstance(value, int) or not 1 <= value <= _MAX_COUNT:
        raise ShardscopeError(f"{column} must be a whole number from 1 to 2^60, not {quoted(value)}.")
    return value


def _job_table(row: dict[str, Any], gpus: int) -> dict[str, Any]:
    table: dict[str, Any] = {"kind": "serving" if "input_len" in row else "training"}
    for key in JOB_KEYS:
        if key in row:
            table = merged(table, nested(key.split("."), row[key]))
    job = read_record(Job, table)
    prefilling = job.prefill_pool.ranks if job.prefill_pool else 0
    if ("dp" in row and job.ranks != gpus) or prefilling >= gpus:
        pool = " and the prefill pool make" if prefilling else " ="
        raise ShardscopeError(f"gpus is {gpus}, but tp × pp × cp × dp{pool} {job.ranks}.")
    gpus, per_replica = gpus - prefilling, (job.ranks - prefilling) // job.dp
    if gpus % per_replica:
        raise ShardscopeError(f"{gpus} GPUs do not divide by tp × pp × cp = {per_replica}.")
    return table | {"dp": gpus // per_replica}


def _gpus_per_unit(row: dict[str, Any], machine: Machine, gpus: int) -> int:
    whole = machine.parts.gpu
    if "op" in row:
        return whole
    if "gpus_per_unit" in row:
        if _count(row, "gpus_per_unit") > whole:
            raise ShardscopeError(f"gpus_per_unit is {row['gpus_per_unit']}, but a {machine.unit_noun} has {whole}.")
        return row["gpus_per_unit"]
    fills_racks = (gpus <= whole or gpus % whole == 0) and gpus % _GPUS_USED_IN_A_RACK != 0
    if machine.hosts == 1 or "input_len" in row or fills_racks:
        return whole
    return min(_GPUS_USED_IN_A_RACK, whole)


def spare_gpus(scenario: Scenario) -> int:
    """In each box or rack."""
    whole = scenario.system.box.parts.gpu
    return whole - (scenario.placement.gpus_per_unit or whole)


def _is_workstation(row: dict[str, Any]) -> bool:
    return choose(row["system"], every_machine_id(), "system") == WORKSTATION


def _system_table(row: dict[str, Any], machine: Machine, gpus: int, per_unit: int) -> dict[str, Any]:
    if _is_workstation(row):
        return {"preset": row["system"], "cards": gpus} | ({"gpu": row["gpu"]} if "gpu" in row else {})
    if "gpu" in row:
        raise ShardscopeError(f"gpu is for a workstation; the {machine.name} has its own.")
    per_count = per_unit * (machine.fabric.units_per_scalable_unit if machine.superpod else 1)
    fabric = {key: row[column] for column, key in FABRIC_COLUMNS.items() if column in row}
    return {"preset": row["system"], "count": math.ceil(gpus / per_count), "fabric": fabric}


def _scenario(row: dict[str, Any]) -> Scenario:
    machine, gpus = find_machine(row["system"]), _count(row, "gpus")
    per_unit = _gpus_per_unit(row, machine, gpus)
    tables: dict[str, Any] = {"system": _system_table(row, machine, gpus, per_unit)}
    if "op" not in row:
        if "precision" not in row and row.keys() & MODEL_COLUMNS:
            raise ShardscopeError(f"{' and '.join(MODEL_COLUMNS)} need precision.")
        tables["model"] = resource_table("measurements", "models.toml").get(row["model"], {"preset": row["model"]})
        if stated := {key: row[key] for key in MODEL_COLUMNS if key in row}:
            tables["model"] = tables["model"] | stated | {"weights_precision": row.get("precision")}
        tables["job"] = _job_table(row, gpus)
        tables["placement"] = {} if _is_workstation(row) else {"gpus_per_unit": per_unit}
    return Scenario.from_dict(tables)


def _collective(row: dict[str, Any]) -> MeasuredCollective | None:
    if "op" not in row:
        return None
    algorithm: Any = choose(row["algorithm"], get_args(Algorithm), "algorithm") if "algorithm" in row else None
    operation: Any = choose(row["op"], get_args(Operation), "op")
    return MeasuredCollective(operation, _count(row, "gpus"), _count(row, "bytes"), algorithm)


def measurements_of(row: dict[str, Any]) -> Iterator[Measurement]:
    """`row` holds numbers as numbers, and has no key for an empty cell."""
    scenario = _scenario(row)
    base = Measurement(
        id=row["id"],
        family=row.get("family", row["system"]),
        source=row.get("source", ""),
        figure="",
        measured=0.0,
        scenario=scenario,
        is_asserted=not row.get("reported_only"),
        capacity_bytes=row.get("device_memory_gb", 0) * GIB,
        collective=_collective(row),
        is_of_first_stage=choose(row.get("memory_rank", "fullest"), ("fullest", "first"), "memory_rank") == "first",
        sweep=row.get("sweep", ""),
    )
    for column, (figure, scale) in FIGURES.items():
        if not (value := row.get(column)):
            continue
        if not _MIN_FIGURE <= value <= _MAX_FIGURE:
            raise ShardscopeError(f"{column} must be from {_MIN_FIGURE:g} to {_MAX_FIGURE:g}, not {value:g}.")
        if figure != "memory":
            job = scenario.job
            is_queued = "ttft" in column and not job.has_load and job.batching == "continuous" and job.batch > 1
            yield base._replace(figure=figure, measured=value * scale, is_asserted=base.is_asserted and not is_queued)
        elif "memory_kind" in row:
            kind = choose(row["memory_kind"], ("allocated", "reserved", "device"), "memory_kind")
            yield base._replace(figure=f"{kind} memory", measured=float(value * scale))
    if "verdict" in row:
        fits = choose(row["verdict"], ("fits", "oom"), "verdict") == "fits"
        yield base._replace(figure="verdict", measured=float(fits))
