"""The packaged TOML tables: GPUs, systems, models and constants."""

import tomllib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

from .records import merged


def resource(*path: str) -> Traversable:
    return files("shardscope.resources").joinpath(*path)


@cache
def resource_table(*path: str) -> dict[str, Any]:
    return tomllib.loads(resource(*path).read_text(encoding="utf-8"))


def with_base(entry_id: str, lookup: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    """An entry laid over the one that its `base` key names."""
    entry = dict(lookup(entry_id))
    base = entry.pop("base", None)
    return merged(with_base(base, lookup), entry) if base else entry
