"""Frozen records, read from and written to plain tables with errors that name the place."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import cache
from numbers import Integral
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import inspect as kinds

from .errors import ShardscopeError, nearest_choice, quoted


class Record(msgspec.Struct, frozen=True, cache_hash=True, omit_defaults=True):
    """Hashable, so that it can key a cache."""


R = TypeVar("R", bound=Record)

LARGEST_COUNT = 2**31
Count = Annotated[int, msgspec.Meta(ge=1, le=LARGEST_COUNT)]
Index = Annotated[int, msgspec.Meta(ge=0, le=LARGEST_COUNT)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Positive = Annotated[float, msgspec.Meta(ge=1e-3, le=1e9)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
# Dicts do not hash, so a field marked with this is a table in files and sorted pairs inside.
AS_TABLE = msgspec.Meta(extra={"table": True})

# What other tools call a key, where spelling alone would not find it.
_DEGREES = {"tensor": "tp", "pipeline": "pp", "data": "dp", "context": "cp", "expert": "ep"}
_OTHER_NAMES = _DEGREES | {"nodes": "count", "dtype": "precision", "mbs": "micro_batch", "gbs": "global_batch"}

_type_info = cache(kinds.type_info)


def choose(given: str, choices: Iterable[str], what: str) -> str:
    """The choice that `given` spells, whatever its case and separators: "DGX H100" is dgx-h100."""

    def letters(text: str) -> str:
        return re.sub(r"[\s_-]+", "", text.lower())

    options = list(choices)
    if given in options:
        return given
    for option in options:
        if letters(option) == letters(given):
            return option
    raise ShardscopeError(f"Unknown {what} {quoted(given)}. {nearest_choice(given, options)}")


def read_record(record_type: type[R], table: object, place: str = "") -> R:
    return _read(_type_info(record_type), table, place)


def write_record(record: Record) -> dict[str, Any]:
    """The table that reads back as `record`, without the keys that stand at their default."""
    return _write(_type_info(type(record)), record)


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, table by table. A change to None removes the key."""
    result = dict(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, Mapping):
            inner = result.get(key)
            result[key] = merged(inner if isinstance(inner, Mapping) else {}, value)
        else:
            result[key] = value
    return result


def _refusal(place: str, wanted: str, value: object) -> ShardscopeError:
    return ShardscopeError(f"{place or 'The input'} must be {wanted}, not {quoted(value)}.")


def _read(kind: Any, value: Any, place: str) -> Any:
    match kind:
        case kinds.Metadata():
            if not isinstance(value, Mapping):
                raise _refusal(place, "a table", value)
            entry = kind.type.item_type.item_types[1]  # pyright: ignore[reportAttributeAccessIssue]
            return tuple(sorted((str(key), _read(entry, item, f"{place}.{key}")) for key, item in value.items()))
        case kinds.UnionType():
            return None if value is None else _read(_option_for(kind, isinstance(value, Mapping)), value, place)
        case kinds.StructType():
            return _read_fields(kind, value, place)
        case kinds.VarTupleType() | kinds.TupleType():
            return _read_list(kind, value, place)
        case kinds.LiteralType():
            if not isinstance(value, str):
                raise _refusal(place, f"one of {', '.join(map(str, kind.values))}", value)
            return choose(value, map(str, kind.values), place)
        case kinds.IntType() | kinds.FloatType():
            return _read_number(kind, value, place)
        case kinds.BoolType():
            if not isinstance(value, bool):
                raise _refusal(place, "true or false", value)
            return value
        case _:
            if not isinstance(value, str) or re.search("[\ud800-\udfff]", value):
                raise _refusal(place, "text", value)
            return value


def _option_for(kind: kinds.UnionType, is_table: bool) -> Any:
    options = [option for option in kind.types if not isinstance(option, kinds.NoneType)]
    return next((option for option in options if isinstance(option, kinds.StructType) == is_table), options[0])


def _meant(key: str, fields: Mapping[str, Any], place: str) -> str:
    stem = re.sub(r"(_model)?_parallel(ism)?(_size|_degree)?$", "", key.lower().replace("-", "_"))
    known = _OTHER_NAMES.get(stem, key)
    if known in fields:
        return f"Did you mean {known!r}?"
    if place in ("", "system", "model") and known in _DEGREES.values():
        return f"Write {known} under [job]."
    return nearest_choice(key, fields)


def _read_fields(kind: kinds.StructType, table: Any, place: str) -> Any:
    if not isinstance(table, Mapping):
        raise _refusal(place, "a table", table)
    prefix = f"{place}." if place else ""
    fields = {field.encode_name: field for field in kind.fields}
    for key in table:
        if key not in fields:
            raise ShardscopeError(f"Unknown key {quoted(f'{prefix}{key}')}. {_meant(str(key), fields, place)}")
    for key, field in fields.items():
        if field.required and key not in table:
            raise ShardscopeError(f"{prefix}{key} is missing.")
    return kind.cls(**{fields[key].name: _read(fields[key].type, item, prefix + key) for key, item in table.items()})


def _read_list(kind: kinds.VarTupleType | kinds.TupleType, items: Any, place: str) -> tuple[Any, ...]:
    if not isinstance(items, list | tuple):
        raise _refusal(place, "a list", items)
    entries = kind.item_types if isinstance(kind, kinds.TupleType) else (kind.item_type,) * len(items)
    if len(entries) != len(items):
        raise _refusal(place, f"a list of {len(entries)}", items)
    return tuple(
        _read(entry, item, f"{place}[{i}]") for i, (entry, item) in enumerate(zip(entries, items, strict=True))
    )


def _read_number(kind: kinds.IntType | kinds.FloatType, value: Any, place: str) -> float:
    whole = isinstance(kind, kinds.IntType)
    is_number = isinstance(value, Integral) or (
        isinstance(value, float) and math.isfinite(value) and (not whole or value.is_integer())
    )
    if isinstance(value, bool) or not is_number:
        raise _refusal(place, "a whole number" if whole else "a number", value)
    if kind.ge is not None and value < kind.ge:
        raise _refusal(place, f"at least {kind.ge:g}", value)
    if kind.le is not None and float(value) > kind.le:
        raise _refusal(place, f"at most {kind.le:,.0f}", value)
    return int(value) if whole else float(value)


def _write(kind: Any, value: Any) -> Any:
    match kind:
        case kinds.Metadata():
            return {key: msgspec.json.decode(msgspec.json.encode(item)) for key, item in value}
        case kinds.UnionType():
            return _write(_option_for(kind, isinstance(value, Record)), value)
        case kinds.VarTupleType():
            return [_write(kind.item_type, item) for item in value]
        case kinds.StructType():
            present = ((field, getattr(value, field.name)) for field in kind.fields)
            return {field.encode_name: _write(field.type, item) for field, item in present if item != field.default}
        case _:
            return msgspec.json.decode(msgspec.json.encode(value))
