"""The .shardscope file: TOML, short enough to type."""

from ..errors import ShardscopeError
from ..scenario import Scenario
from .atomic import write_atomically
from .text import AnyPath
from .toml import parse_toml, toml_text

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


def save(scenario: Scenario, path: AnyPath) -> None:
    """Writes a scenario file. If that fails, an older file at the path is left whole."""
    write_atomically(path, scenario_text(scenario).encode())
