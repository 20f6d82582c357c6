"""Charts stand beside the chips, so their series take colours that no stage has."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from ..ink import Ink
from ..theme import Theme

# In the order of `marks.CAUSE_COLOURS`, and then a slate between the first and the seventh.
_SERIES = {
    "light": "#566787 #7c4fd6 #e985bd #c3adf5 #a82a84 #42238f #bfcadd #e9edf3 #a98aa8 #8495b5",
    "dark": "#56688c #9a72f0 #f48fc6 #cdb9ff #c9479f #6a45c2 #a9b7d0 #2b3345 #a98aa8 #7486aa",
    "print": "#6b6b6b #1a1a1a #a3a3a3 #e0e0e0 #8a8a8a #454545 #c8c8c8 #f2f2f2 #575757 #969696",
}


@cache
def _for_charts(theme: Theme) -> Theme:
    return replace(theme, categories=tuple(_SERIES[theme.name].split()))


@contextmanager
def chart_colours(ink: Ink) -> Iterator[None]:
    theme, ink.theme = ink.theme, _for_charts(ink.theme)
    yield
    ink.theme = theme
