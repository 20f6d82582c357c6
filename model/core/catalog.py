"""The catalogs' TOML tables: those in the package, and the user's own in their data folder."""

import os
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from .errors import ShardscopeError, quoted
from .migrations import migrated
from .records import merged
from .text import read_text
from .toml import parse_toml

_MAX_BASES = 16


def resource(*path: str) -> Traversable:
    return files("shardscope.resources").joinpath(*path)


@cache
def resource_table(*path: str) -> dict[str, Any]:
    return tomllib.loads(resource(*path).read_text(encoding="utf-8"))


def data_folder() -> Path:
    if chosen := os.environ.get("SHARDSCOPE_DATA"):
        return Path(chosen)
    if sys.platform == "darwin":  # where platformdirs would follow XDG_DATA_HOME, away from the files already saved
        return Path.home() / "Library/Application Support/shardscope"
    from platformdirs import user_data_path

    return user_data_path("shardscope", appauthor=False, roaming=True)


def own_ids(kind: str) -> list[str]:
    return sorted(path.stem for path in (data_folder() / kind).glob("[!.]*.toml"))


def with_own_ids(packaged: list[str], kind: str) -> list[str]:
    """A file of the user's that has a packaged entry's name goes by my-NAME, so a new release cannot hide it."""
    return packaged + [f"my-{name}" if name in packaged else name for name in own_ids(kind)]


def own_path(kind: str, entry_id: str) -> Path:
    name = entry_id if entry_id in own_ids(kind) else entry_id.removeprefix("my-")
    return data_folder() / kind / f"{name}.toml"


class _BrokenEntry(ShardscopeError):
    """Its message already names the file at fault."""


@contextmanager
def blamed_on_own_file(kind: str, entry_id: str, is_packaged: bool = False) -> Iterator[None]:
    """Puts the name of the user's file before any error in reading that entry."""
    try:
        yield
    except ShardscopeError as error:
        if is_packaged or isinstance(error, _BrokenEntry):
            raise
        raise _BrokenEntry(f"{own_path(kind, entry_id)}: {error}") from error


def own_table(kind: str, entry_id: str) -> dict[str, Any]:
    with blamed_on_own_file(kind, entry_id):
        table = parse_toml(read_text(own_path(kind, entry_id)))
        return table if kind == "lessons" else migrated(table, steps=[], noun="catalog entry")


def unreadable(ids: list[str], read: Callable[[str], Any]) -> dict[str, str]:
    """The reason for each entry that cannot be read."""
    reasons = {}
    for entry_id in ids:
        try:
            read(entry_id)
        except ShardscopeError as error:
            reasons[entry_id] = str(error)
    return reasons


def readable(ids: list[str], read: Callable[[str], Any]) -> list[str]:
    """One broken file of the user's must not take a whole list down."""
    broken = unreadable(ids, read)
    return [entry_id for entry_id in ids if entry_id not in broken]


def with_base(entry_id: str, lookup: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    """An entry laid over the one that its `base` key names."""
    table = dict(lookup(entry_id))
    for _ in range(_MAX_BASES):
        if "base" not in table:
            return table
        table = merged(lookup(str(table.pop("base"))), table)
    raise ShardscopeError(f"The bases of {quoted(entry_id)} go round in a circle.")
