"""The figures in a lesson's text."""

import re
from collections.abc import Callable
from typing import Any

from ...core.errors import ShardscopeError, nearest_choice, quoted
from ...core.expressions import Lookup, value_of
from ...core.units import gib_text, number_text, seconds_text, share_text

_FORMATS: dict[str, Callable[[Any], str]] = {
    "number": lambda value: value if isinstance(value, str) else number_text(value),
    "time": seconds_text,
    "gib": gib_text,
    "percent": share_text,
}


def filled(template: str, lookup: Lookup) -> str:
    """Replaces each {expression} or {expression:format} with its value. A backslash before a brace keeps it as text."""

    def replacement(match: re.Match[str]) -> str:
        expression, _, style = match[1].partition(":")
        if (style := style.strip() or "number") not in _FORMATS:
            raise ShardscopeError(f"Unknown format {quoted(style)}. {nearest_choice(style, _FORMATS)}")
        value = value_of(expression, lookup)
        if callable(value) or (isinstance(value, str) and style != "number"):
            raise ShardscopeError(f"{quoted(expression)} is not a number.")
        return "–" if value is None else _FORMATS[style](value)

    return re.sub(r"(?<!\\)\{([^{}]*)\}", replacement, template).strip()
