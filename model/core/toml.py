"""TOML in and out."""

import re
import tomllib
from typing import Any

import tomli_w

from .errors import ShardscopeError
from .text import with_plain_spaces

STRING_OR_COMMENT = re.compile(
    r'''("""(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*)''', re.DOTALL
)


def plainly_spaced(text: str) -> str:
    """Replaces no-break spaces outside strings and comments, where TOML does not allow them."""
    if with_plain_spaces(text) == text:
        return text
    pieces = STRING_OR_COMMENT.split(text)
    pieces[::2] = map(with_plain_spaces, pieces[::2])
    return "".join(pieces)


def _loads(text: str) -> dict[str, Any]:
    tables = tomllib.loads(text)
    repr(tables)  # a ValueError for a hexadecimal number of thousands of digits, as tomllib gives for a decimal one
    return tables


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return _loads(plainly_spaced(text))
    except RecursionError:
        raise ShardscopeError("This TOML is nested too deeply to be read.") from None
    except ValueError as error:
        raise ShardscopeError(f"This is not valid TOML: {error}.") from error


def typed_value(text: str) -> Any:
    """The value that TOML would read in this text, or else the text itself."""
    try:
        return _loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def toml_text(tables: dict[str, Any]) -> str:
    """A new file. tomlkit, which edits old ones, takes over ten times as long on a large placement."""
    # The writer gives every number of a list its own line; a diff reads better with one line for each list of numbers.
    numbers = re.compile(r"\[\n((?: +[\d.]+,\n)+) *\]")
    return numbers.sub(lambda match: f"[{', '.join(match[1].replace(',', '').split())}]", tomli_w.dumps(tables))
