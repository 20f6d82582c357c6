"""The one exception that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_CHOICES_LISTED = 12


class ShardscopeError(ValueError):
    """Input that cannot be used. The message names the cause and is fit to show to a user."""


def quoted(value: object) -> str:
    try:
        text = repr(value)
    except ValueError:  # Python does not spell a number of thousands of digits
        return "a number of thousands of digits"
    return text if len(text) <= 60 else text[:57] + "..."


def nearest_choice(given: str, choices: Iterable[str]) -> str:
    """The sentence that follows "unknown ...": the likely intention, or else what is allowed."""
    options = list(choices)
    close = get_close_matches(given.lower()[:80], options, n=1, cutoff=0.6)
    if close:
        return f"Did you mean {close[0]!r}?"
    more = ", ..." if len(options) > _MAX_CHOICES_LISTED else ""
    return f"Choose from {', '.join(options[:_MAX_CHOICES_LISTED])}{more}."
