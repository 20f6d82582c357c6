"""The .shardscope file: TOML, short enough to type."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..core.errors import ShardscopeError
from ..core.migrations import FORMAT
from ..core.text import AnyPath, decode, read_bytes
from ..core.toml import parse_toml, toml_text
from ..scenario.records import Scenario
from .atomic import write_atomically

SUFFIX = ".shardscope"


def scenario_from_text(text: str) -> Scenario:
    tables = parse_toml(text)
    if not tables:
        raise ShardscopeError('The file is empty. A scenario needs at least a [system] table with preset = "dgx-h100".')
    return Scenario.from_dict(tables)


def scenario_text(scenario: Scenario) -> str:
    tables = scenario.to_dict()
    if scenario.model and "job" not in tables:
        tables["job"] = {"kind": scenario.job.kind}
    return toml_text(tables)


def save(scenario: Scenario, path: AnyPath, *, origin: AnyPath | None = None) -> None:
    """Writes a scenario file. If that fails, an older file at the path is left whole.

    The comments and layout of that older file are kept, or where there is none, those of `origin`.
    """
    edits = (_as_edit_of(source, scenario) for source in (path, origin) if source and os.path.isfile(source))
    write_atomically(path, next(filter(None, edits), None) or scenario_text(scenario).encode())


def _as_edit_of(source: AnyPath, scenario: Scenario) -> bytes | None:
    """None if the source is not TOML that holds a system."""
    try:
        data = read_bytes(source)
        old_text = decode(data)
        typed = parse_toml(old_text)
    except ShardscopeError:
        return None
    if "system" not in typed:
        return None
    for text in _rewritings(old_text, typed, scenario):
        with suppress(ShardscopeError):
            if scenario_from_text(text) == scenario.selecting(0):
                return (text.replace("\n", "\r\n") if b"\r\n" in data else text).encode()
    return None


def _rewritings(old_text: str, typed: dict[str, Any], scenario: Scenario) -> Iterator[str]:
    """From the one that changes the least. One key can change what another means, so each has to be read back."""
    old = None
    with suppress(ShardscopeError):
        old = Scenario.from_dict(typed)
    if old and old_text == scenario_text(old):  # nobody has typed in it
        yield scenario_text(scenario)
    from .toml_edits import edited_toml, with_comments_of

    if old and typed.get("format", 1) == FORMAT and _presets(typed) == _presets(old.to_dict()):
        # What is the same stays as typed, such as "DGX H100" and keys at their default.
        yield edited_toml(old_text, _tables(old), _tables(scenario))
    yield edited_toml(old_text, typed, _tables(scenario))
    yield with_comments_of(old_text, scenario_text(scenario))
    yield with_comments_of(old_text, "") + scenario_text(scenario)


def _tables(scenario: Scenario) -> dict[str, Any]:
    tables = scenario.to_dict()
    if scenario.model:
        tables.setdefault("job", {})  # the header stays when its last key goes
    return tables


def _presets(value: Any) -> int:
    """How many are named. One of the user's own catalog is written out whole, so that the file opens anywhere."""
    if isinstance(value, list):
        return sum(_presets(item) for item in value if isinstance(item, dict))
    if isinstance(value, dict):
        return (1 if value.get("preset") else 0) + sum(map(_presets, value.values()))
    return 0
