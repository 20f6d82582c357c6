"""TOML in and out."""

import re
import tomllib
from typing import Any

import tomli_w

from ..errors import ShardscopeError


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ShardscopeError("This TOML is nested too deeply to be read.") from None
    except ValueError as error:
        raise ShardscopeError(f"This is not valid TOML: {error}.") from error


def toml_text(tables: dict[str, Any]) -> str:
    # The writer gives every number of a list its own line; a diff reads better with one line for each list of numbers.
    numbers = re.compile(r"\[\n((?: +[\d.]+,\n)+) *\]")
    return numbers.sub(lambda match: f"[{', '.join(match[1].replace(',', '').split())}]", tomli_w.dumps(tables))
