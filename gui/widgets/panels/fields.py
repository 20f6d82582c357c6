"""What a field of a form is called, and which values it takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Field(NamedTuple):
    """A number, unless it has options or is a tick box."""

    key: str
    title: str
    options: Sequence[tuple[Any, str]] = ()  # each value with its title
    minimum: float = 1
    maximum: float = 2**31 - 1
    decimals: int = 0
    suffix: str = ""
    doubles: bool = False  # the arrows go by powers of two
    unticked: str = ""  # if given, any number of the options can be ticked, and this stands for none
    is_tick_box: bool = False


def named(*values: str) -> list[tuple[str, str]]:
    """Options that are their own titles."""
    return [(value, value) for value in values]
