"""A user's CSV of runs. Whatever it holds is used, named in a note, or refused."""

import math
import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from msgspec import inspect as kinds

from ..analysis.validation.measurement import FIGURES, Measurement, measurements_of, spare_gpus
from ..core.errors import ShardscopeError, quoted
from ..core.records import our_name
from ..core.sheets import Numbers, Sheet, column_name, read_sheet
from ..core.toml import typed_value
from ..workload.job_keys import JOB_KEYS, SERVING_ONLY, TRAINING_ONLY

_LABELS = ("id", "family", "source")
_COLLECTIVE_COLUMNS = ("op", "bytes", "algorithm", "time_us")
COLUMNS: dict[str, Any] = (
    JOB_KEYS
    | dict.fromkeys((*_LABELS, "system", "model", "op", "algorithm", "memory_kind", "verdict"), kinds.StrType())
    | dict.fromkeys(("gpu", "fabric", "memory_rank", "quantized_layers"), kinds.StrType())
    | dict.fromkeys(("gpus", "gpus_per_unit", "bytes", "nics", "nic_gbps"), kinds.IntType())
    | dict.fromkeys((*FIGURES, "device_memory_gb", "weight_bits"), kinds.FloatType())
    | {"reported_only": kinds.BoolType()}
)
_TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_TYPO_LIKENESS = 0.8
_SIGNS_OF_CONTINUOUS_BATCHING = {"tpot_ms", "concurrency", "request_rate", "requests"}

Row = dict[str, Any]
Notes = dict[str, list[int]]  # each with the lines that it is about


def measurements_from_csv(text: str) -> list[Measurement]:
    sheet = read_sheet(text, "system")
    notes: Notes = {}
    columns = _columns(sheet, notes)
    rows = list(_rows(sheet, columns, notes))
    numbers = Numbers((cell for _, row in rows for key, cell in row.items() if _is_number(key)), sheet.delimiter)
    found = []
    for line, cells in rows:
        try:
            row = {"id": f"line {line}"} | {key: _cell_value(key, cell, numbers) for key, cell in cells.items()}
            remarks = _check_collective(row) if row.keys() & _COLLECTIVE_COLUMNS else _check_job(row)
            figures = list(measurements_of(_with_defaults(row)))
            if not figures:
                raise ShardscopeError(f"It has no measured figure: fill one of {', '.join(FIGURES)} or verdict.")
        except ShardscopeError as error:
            raise ShardscopeError(f"Line {line}: {error}") from error
        for remark in (*remarks, *_assumptions(row, figures[0]), *numbers.assumed):
            notes.setdefault(remark, []).append(line)
        numbers.assumed.clear()
        found += figures
    if not found:
        raise ShardscopeError(" ".join(["The file has a header but no runs.", *_sentences(notes)]))
    sentences = _sentences(notes)
    return [run._replace(notes=sentences) for run in found]


def _sentences(notes: Notes) -> tuple[str, ...]:
    def place(lines: list[int]) -> str:
        if not lines:
            return ""
        return f"Line {lines[0]} and {len(lines) - 1} more: " if lines[1:] else f"Line {lines[0]}: "

    return tuple(place(lines) + text for text, lines in notes.items())


def _is_number(column: str) -> bool:
    return isinstance(COLUMNS[column], kinds.IntType | kinds.FloatType)


def _columns(sheet: Sheet, notes: Notes) -> list[str | None]:
    """None for a column that is not used."""
    names = [name if name in COLUMNS else our_name(name) for name in map(column_name, sheet.header)]
    absent = [name for name in COLUMNS if name not in names]
    for index, (title, name) in enumerate(zip(sheet.header, names, strict=True)):
        if name in COLUMNS:
            if names.index(name) < index:
                raise ShardscopeError(f"Columns {names.index(name) + 1} and {index + 1} both give {name}. Keep one.")
        elif name:
            if meant := get_close_matches(name[:80], absent, n=1, cutoff=_TYPO_LIKENESS):
                # Refused, since the default of the column that was meant would skew the result.
                raise ShardscopeError(f"Unknown column {quoted(title)}. Did you mean {meant[0]!r}?")
            nearest = get_close_matches(name[:80], COLUMNS, n=1, cutoff=0)[0]
            notes[f"The column {quoted(title)} is not used. The nearest valid column is {nearest!r}."] = []
        elif any(any(row[index : index + 1]) for _, row in sheet.rows):
            notes[f"Column {index + 1} has no name, and is not used."] = []
    return [name if name in COLUMNS else None for name in names]


def _rows(sheet: Sheet, columns: list[str | None], notes: Notes) -> Iterator[tuple[int, dict[str, str]]]:
    for line, cells in sheet.above:
        if sum(map(bool, cells)) > max(len(columns) // 2, 1):
            notes.setdefault("It stands above the header, and is not used.", []).append(line)
    for line, cells in sheet.rows:
        row = {column: cell for column, cell in zip(columns, cells, strict=False) if column and cell}
        is_label = columns[0] in (*_LABELS, None) and re.match(r"#\d", cells[0]) and "system" in row  # run #1
        if cells[0].startswith("#") and not is_label:
            if any(cells[1:]):
                notes.setdefault("It starts with #, and is not used.", []).append(line)
        elif any(cells[len(columns) :]):
            raise ShardscopeError(f"Line {line} has {len(cells)} cells, but the header has {len(columns)}.")
        elif not row.keys() - _LABELS or (sum(map(bool, cells)) == 1 and len(columns) > 2):
            notes.setdefault("It holds no run, and is not used.", []).append(line)
        else:
            yield line, row


def _cell_value(column: str, cell: str, numbers: Numbers) -> Any:
    match COLUMNS[column]:
        case kinds.IntType():
            value = numbers.read(cell, column, is_whole=True)
            return int(value) if value.is_integer() else value
        case kinds.FloatType():
            return numbers.read(cell, column)
        case kinds.BoolType():
            if cell.lower() not in _TRUTHS:
                raise ShardscopeError(f"{column} must be true or false, not {quoted(cell)}.")
            return _TRUTHS[cell.lower()]
        case kinds.VarTupleType() if "{" not in cell:
            return [typed_value(item) for item in re.findall(r"[^\s,;\[\]]+", cell)]
        case kinds.StrType() | kinds.LiteralType():
            return cell
    return typed_value(cell)


def _require(row: Row, columns: tuple[str, ...], reason: str) -> None:
    if missing := [column for column in columns if column not in row]:
        raise ShardscopeError(f"{reason} needs {' and '.join(missing)}.")


def _unused(row: Row, columns: Any, reason: str) -> list[str]:
    return [f"{column} is not used {reason}." for column in columns if column in row]


def _check_collective(row: Row) -> list[str]:
    given = next(column for column in _COLLECTIVE_COLUMNS if column in row)
    _require(row, ("system", "gpus", "op", "bytes", "time_us"), f"{given} makes it a collective, which")
    if of_a_job := [column for column in (*FIGURES, "verdict") if column in row and column != "time_us"]:
        raise ShardscopeError(f"op makes it a collective, but {of_a_job[0]} is a job's. Give each a row.")
    return _unused(row, ("model", "gpus_per_unit", "memory_kind", "device_memory_gb", *JOB_KEYS), "by a collective")


def _check_job(row: Row) -> list[str]:
    _require(row, ("system", "gpus", "model"), "A run")
    kind = row.get("kind", "").lower()
    of_serving = [
        column for column in (*SERVING_ONLY, "ttft_ms", "ttft_p50_ms", "ttft_p99_ms", "tpot_ms") if column in row
    ]
    if kind == "training" and of_serving:
        raise ShardscopeError(f"kind is training, but {of_serving[0]} is for serving.")
    remarks = []
    if kind == "serving" or of_serving:
        _require(row, ("input_len",), f"{of_serving[0] if of_serving else 'kind'} makes it a serving run, which")
        remarks += _unused(row, TRAINING_ONLY, "in serving")
    if "peak_memory_gib" not in row:
        remarks += _unused(row, ["memory_kind", "memory_rank"], "without peak_memory_gib")
    if "verdict" not in row and "step_time_s" not in row:
        remarks += _unused(row, ["device_memory_gb"], "without a verdict")
    return remarks + [f"{column} is 0, and is not used." for column in FIGURES if row.get(column) == 0]


def _with_defaults(row: Row) -> Row:
    defaults = {"memory_kind": "device"}
    if "input_len" in row:
        defaults["batching"] = "continuous" if row.keys() & _SIGNS_OF_CONTINUOUS_BATCHING else "static"
    return defaults | row


def _assumptions(row: Row, run: Measurement) -> Iterator[str]:
    job = run.scenario.job
    if "peak_memory_gib" in row and "memory_kind" not in row:
        yield "peak_memory_gib is taken as all that the device holds; memory_kind can say allocated or reserved."
    if "tokens_per_s" in row and run._replace(figure="throughput").is_of_a_replica and job.dp > 1:
        yield "tokens_per_s is taken as that of one replica."
    if not run.collective and "gpus_per_unit" not in row and (spare := spare_gpus(run.scenario)):
        racks = math.ceil(job.ranks / (run.scenario.placement.gpus_per_unit or 1))
        if racks > 1:
            yield f"{spare} GPUs of each rack are taken to be idle; gpus_per_unit sets how many are used."
