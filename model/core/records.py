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

MAX_COUNT = 2**31
Count = Annotated[int, msgspec.Meta(ge=1, le=MAX_COUNT)]
Index = Annotated[int, msgspec.Meta(ge=0, le=MAX_COUNT)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Positive = Annotated[float, msgspec.Meta(ge=1e-3, le=1e9)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
# Dicts do not hash, so a field marked with this is a table in files and sorted pairs inside.
AS_TABLE = msgspec.Meta(extra={"table": True})

# What other tools call a key, where spelling alone would not find it.
_DEGREES = {"tensor": "tp", "pipeline": "pp", "data": "dp", "context": "cp", "expert": "ep"}
_OTHER_NAMES = _DEGREES | {
    "nodes": "count",
    "dtype": "precision",
    "mbs": "micro_batch",
    "micro_batch_size": "micro_batch",
    "gbs": "global_batch",
    "global_batch_size": "global_batch",
    "seq_length": "seq_len",
    "sequence_length": "seq_len",
}
_TYPE_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "str": "text",
    "array": "a list",
    "object": "a table",
}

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


def our_name(key: str) -> str:
    """tensor_parallel_size is tp. A name that is not another tool's comes back as it is."""
    stem = re.sub(r"(_model)?_parallel(ism)?(_size|_degree)?$", "", key.lower().replace("-", "_"))
    return _OTHER_NAMES.get(stem, key)


def read_record(record_type: type[R], table: object, place: str = "") -> R:
    """msgspec checks types, bounds and missing keys. `place` is where the table stands in its file."""
    prepared = _prepared(_type_info(record_type), table, place)
    try:
        return msgspec.convert(prepared, record_type)
    except msgspec.ValidationError as error:
        raise _translated(str(error), prepared, place) from error


def write_record(record: Record) -> dict[str, Any]:
    """The table that reads back as `record`, without the keys that stand at their default."""
    # msgspec's omit_defaults goes by identity, so equal records would be written differently.
    kind: Any = _type_info(type(record))
    table = {kind.tag_field: kind.tag} if kind.tag_field else {}
    for field in kind.fields:
        if (value := getattr(record, field.name)) != field.default:
            table[field.encode_name] = _written(dict(value) if isinstance(field.type, kinds.Metadata) else value)
    return table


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


def nested(path: Iterable[str], value: Any) -> Any:
    """The change for `merged` that sets one key, however deep."""
    for key in reversed(list(path)):
        value = {key: value}
    return value


def _written(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_written(item) for item in value]
    if isinstance(value, dict):
        return {key: _written(item) for key, item in value.items()}
    return write_record(value) if isinstance(value, Record) else msgspec.to_builtins(value)


class _Pairs(list[tuple[str, Any]]):
    """An AS_TABLE field on its way in, where an error names the key and not the position."""


def _refusal(place: str, wanted: str, value: object) -> ShardscopeError:
    return ShardscopeError(f"{place or 'The input'} must be {wanted}, not {quoted(value)}.")


def _inside(place: str, key: object) -> str:
    return f"{place}.{key}" if place else str(key)


def _prepared(kind: Any, value: Any, place: str) -> Any:
    """Respells what people type and msgspec would refuse: "BF16", 8.0 for 8, and a table for pairs."""
    match kind:
        case kinds.IntType() | kinds.FloatType():
            return value if type(value) is int else _plain_number(kind, value, place)
        case kinds.TupleType() if isinstance(value, list | tuple) and len(value) == len(kind.item_types):
            return [_prepared(kind.item_types[i], item, f"{place}[{i}]") for i, item in enumerate(value)]
        case kinds.VarTupleType() if isinstance(value, list | tuple):
            return [_prepared(kind.item_type, item, f"{place}[{i}]") for i, item in enumerate(value)]
        case kinds.StructType() if isinstance(value, Mapping):
            return _prepared_fields(kind, value, place)
        case kinds.UnionType() if value is not None:
            return _prepared(_option_for(kind, value), value, place)
        case kinds.Metadata():
            if not isinstance(value, Mapping):
                raise _refusal(place, "a table", value)
            entry = kind.type.item_type.item_types[1]  # pyright: ignore[reportAttributeAccessIssue]
            keys = sorted(value, key=str)
            return _Pairs((str(key), _prepared(entry, value[key], _inside(place, key))) for key in keys)
        case kinds.LiteralType() if value not in kind.values:
            if not isinstance(value, str):
                raise _refusal(place, f"one of {', '.join(map(str, kind.values))}", value)
            return choose(value, map(str, kind.values), place)
        case kinds.StrType() if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
            raise _refusal(place, "text", value)  # it could not be saved
    return value


def _plain_number(kind: kinds.IntType | kinds.FloatType, value: Any, place: str) -> Any:
    is_whole = isinstance(kind, kinds.IntType)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise _refusal(place, _TYPE_WORDS["int" if is_whole else "float"], value)
        return int(value) if is_whole and value.is_integer() else float(value)
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def _option_for(kind: kinds.UnionType, value: object) -> Any:
    options = [option for option in kind.types if not isinstance(option, kinds.NoneType)]
    records = [option for option in options if isinstance(option, kinds.StructType)]
    if not (records and isinstance(value, Mapping)):
        return next((option for option in options if not isinstance(option, kinds.StructType)), options[0])
    if len(records) == 1:
        return records[0]
    return next((record for record in records if record.tag == value.get(record.tag_field)), kinds.AnyType())


def _prepared_fields(kind: kinds.StructType, table: Mapping[str, Any], place: str) -> dict[str, Any]:
    types = {field.encode_name: field.type for field in kind.fields}
    for key in table:
        if key not in types and key != kind.tag_field:
            raise ShardscopeError(f"Unknown key {quoted(_inside(place, key))}. {_meant(str(key), types, place)}")
    return {key: _prepared(types.get(key), item, _inside(place, key)) for key, item in table.items()}


def _meant(key: str, fields: Mapping[str, Any], place: str) -> str:
    known = our_name(key)
    if known in fields:
        return f"Did you mean {known!r}?"
    if place in ("", "system", "model") and known in _DEGREES.values():
        return f"Write {known} under [job]."
    return nearest_choice(key, fields)


def _translated(message: str, value: Any, place: str) -> ShardscopeError:
    """Our error for one of msgspec's, such as "Expected `int` >= 1 - at `$.job.tp`"."""
    complaint, _, path = message.partition(" - at `$")
    steps = iter(re.findall(r"\.(\w+)|\[(\d+)\]", path.partition("[...]")[0]))
    for key, index in steps:
        if key:
            place, value = _inside(place, key), value[key]
        elif isinstance(value, _Pairs):
            key, value = value[int(index)]
            place = _inside(place, key)
            next(steps, None)  # the step from the pair to its value
        else:
            place, value = f"{place}[{index}]", value[int(index)]
    if missing := re.fullmatch(r"Object missing required field `(\w+)`", complaint):
        return ShardscopeError(f"{_inside(place, missing[1])} is missing.")
    if bound := re.fullmatch(r"Expected `\w+` ([<>])= (\S+)", complaint):
        if bound[1] == ">":
            return _refusal(place, f"at least {float(bound[2]):g}", value)
        return _refusal(place, f"at most {float(bound[2]):,.0f}", value)
    if length := re.match(r"Expected `array` of length (\d+)", complaint):
        return _refusal(place, f"a list of {length[1]}", value)
    if expected := re.match(r"Expected `([\w |]+)`, got", complaint):
        names = [_TYPE_WORDS.get(name, name) for name in expected[1].split(" | ") if name != "null"]
        return _refusal(place, " or ".join(names), value)
    return ShardscopeError(f"{place or 'The input'} cannot be {quoted(value)}. {complaint}.")
