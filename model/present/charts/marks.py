"""Charts as plain marks with colour roles. The window draws them with pyqtgraph, and exports with the painter."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Floats
from ...core.units import number_text, seconds_text


class Axis(NamedTuple):
    """A logarithmic axis holds the logarithms, with the true values in its ticks."""

    title: str
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]


class Bars(NamedTuple):
    name: str  # for the legend; empty keeps it out
    colour: str  # a role that the theme resolves: "c0" to "c7", "text", "muted", "accent" or "danger"
    x0: Any
    x1: Any
    y0: Any
    y1: Any
    subject: Any = None  # what a click on it stands for


class Line(NamedTuple):
    name: str
    colour: str
    x: Any
    y: Any
    is_dashed: bool = False


class Dots(NamedTuple):
    name: str
    colour: str
    x: Any
    y: Any
    size_px: float = 8
    tips: Sequence[str] = ()
    subjects: Sequence[Any] = ()


class Heat(NamedTuple):
    """Cell [row, column] is centred on x = column, y = row."""

    shares: Floats  # along the ramp; NaN is blank
    levels: Sequence[tuple[str, float]]  # for the key: some values, with their shares
    tip: Callable[[int, int], str]


class Note(NamedTuple):
    text: str
    x: float
    y: float
    colour: str = "text"
    anchor: tuple[float, float] = (0.5, 0.5)  # the point of the text's box that stands at x, y


Mark = Bars | Line | Dots | Heat | Note


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis  # drawn upward from `low` to `high`, either of which may be the larger
    marks: list[Mark]
    caption: str = ""


def empty_chart(title: str, caption: str) -> Chart:
    return Chart(title, Axis("", 0, 1, ()), Axis("", 0, 1, ()), [], caption)


def linear_axis(
    title: str, high: float, low: float = 0.0, ticks: int = 5, text: Callable[[float], str] = "{:,.10g}".format
) -> Axis:
    rough = max(high - low, 1e-12) / ticks
    step = min(
        s * 10 ** math.floor(math.log10(rough))
        for s in (1, 2, 5, 10)
        if s * 10 ** math.floor(math.log10(rough)) >= rough
    )
    values = np.arange(math.ceil(low / step), math.floor(high / step + 1e-9) + 1) * step
    return Axis(
        title, low, max(high, low + step / 100), tuple((float(value), text(float(f"{value:.6g}"))) for value in values)
    )


def log_axis(title: str, values: Any, ticks: int = 6, text: Callable[[float], str] = number_text) -> Axis:
    low, high = float(np.log10(np.min(values))), float(np.log10(np.max(values)))
    margin = max(high - low, 0.5) * 0.06
    low, high = low - margin, high + margin
    steps = (1, 1.5, 2, 3, 5, 7) if high - low < 0.8 else (1, 2, 5) if high - low < max(ticks / 3, 2) else (1,)
    marks = [
        s * 10.0**p
        for p in range(math.floor(low), math.ceil(high) + 1)
        for s in steps
        if low <= math.log10(s * 10.0**p) <= high
    ]
    return Axis(
        title, low, high, tuple((math.log10(mark), text(mark)) for mark in marks[:: len(marks) // (ticks + 1) + 1])
    )


def rows_axis(labels: Sequence[str], title: str = "", max_ticks: int = 8) -> Axis:
    """Row 0 on top."""
    step = math.ceil(len(labels) / max_ticks)
    return Axis(title, len(labels) - 0.5, -0.5, tuple((float(row), labels[row]) for row in range(0, len(labels), step)))


def time_axis(longest_s: float) -> Axis:
    """The ticks carry the unit, which saves a short chart the row of a title."""
    return linear_axis("", longest_s * 1.02, ticks=8, text=seconds_text)
