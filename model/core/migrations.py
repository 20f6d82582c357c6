"""Brings the tables of any released scenario format up to the current one, a step at a time."""

from collections.abc import Callable, Mapping
from typing import Any

from .errors import ShardscopeError, quoted

Tables = dict[str, Any]

# STEPS[n - 1] turns format n into format n + 1. tests/model/formats has a stored example of every format.
STEPS: list[Callable[[Tables], Tables]] = []
FORMAT = len(STEPS) + 1


def migrated(
    tables: Mapping[str, Any], steps: list[Callable[[Tables], Tables]] | None = None, noun: str = "scenario"
) -> Tables:
    """The tables in the current format, without their `format` key. A file that has none is format 1."""
    keys, steps = dict(tables), STEPS if steps is None else steps
    version = keys.pop("format", 1)
    if isinstance(version, bool) or not isinstance(version, int) or version < 1:
        raise ShardscopeError(f"format must be a whole number from 1 up, not {quoted(version)}.")
    if version > len(steps) + 1:
        raise ShardscopeError(
            f"This {noun} is in format {version}, from a newer Shardscope; "
            f"this one reads up to format {len(steps) + 1}."
        )
    for step in steps[version - 1 :]:
        keys = step(keys)
    return keys
