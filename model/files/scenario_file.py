"""The .shardscope file: TOML, short enough to type."""

import re
import tomllib
from typing import Any

import tomli_w

from ..errors import ShardscopeError
from ..scenario import Scenario
from .atomic import write_atomically
from .text import AnyPath

SUFFIX = ".shardscope"


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ShardscopeError("This TOML is nested too deeply to be read.") from None
    except ValueError as error:
        raise ShardscopeError(f"This is not valid TOML: {error}.") from error


def scenario_from_text(text: str) -> Scenario:
    tables = parse_toml(text)
    if not tables:
        raise ShardscopeError('The file is empty. A scenario needs at least a [system] table with preset = "dgx-h100".')
    return Scenario.from_dict(tables)


def toml_text(tables: dict[str, Any]) -> str:
    # The writer gives every number of a list its own line; a diff reads better with one line for each list of numbers.
    numbers = re.compile(r"\[\n((?: +[\d.]+,\n)+) *\]")
    return numbers.sub(lambda match: f"[{', '.join(match[1].replace(',', '').split())}]", tomli_w.dumps(tables))


def scenario_text(scenario: Scenario) -> str:
    tables = scenario.to_dict()
    if scenario.model and "job" not in tables:
        tables["job"] = {"kind": scenario.job.kind}
    return toml_text(tables)


def save(scenario: Scenario, path: AnyPath) -> None:
    """Writes a scenario file. If that fails, an older file at the path is left whole."""
    write_atomically(path, scenario_text(scenario).encode())
