"""Charts as plain marks with colour roles. One painter draws them, for the window and for exports."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Floats
from ...core.units import number_text

Ticks = tuple[tuple[float, str], ...]
# A chart's "c0" to "c9" are not the chips' colours: greys are the GPU's own time, and purples are traffic.
_CAUSES_BY_COLOUR = "compute", "tp", "pp", "cp", "dp", "ep", "optimizer", "bubble", "offload"
CAUSE_COLOURS = {cause: f"c{i}" for i, cause in enumerate(_CAUSES_BY_COLOUR)}


class Axis(NamedTuple):
    """A logarithmic axis holds the logarithms, with the true values in its ticks."""

    title: str
    low: float
    high: float
    ticks: Ticks  # the painter leaves out those that have no room
    ticks_between: Callable[[float, float], Ticks] | None = None  # for a part of it; only then can it be zoomed


class Bars(NamedTuple):
    name: str  # for the legend; empty keeps it out
    colour: str  # a role that the theme resolves: "c0" to "c9", "text", "muted", "accent" or "danger"
    x0: Any
    x1: Any
    y0: Any
    y1: Any
    subject: Any = None  # what a click on it stands for
    labels: Callable[[int], Sequence[str]] | None = None  # ways to name a bar, the fullest first
    tip: Callable[[int], str] | None = None
    is_hatched: bool = False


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

    shares: Floats  # from worst to best; NaN is blank
    levels: Sequence[tuple[str, float]]  # for the key: some values, with their shares
    tip: Callable[[int, int], str]
    labels: Callable[[int, int], Sequence[str]]


class Frames(NamedTuple):
    """Outlines around some cells of a Heat."""

    name: str
    x: Any
    y: Any


class Note(NamedTuple):
    text: str
    x: float
    y: float
    colour: str = "text"
    anchor: tuple[float, float] = (0.5, 0.5)  # the point of the text's box that stands at x, y


class Tag(NamedTuple):
    """A label that finds free space near its point."""

    text: str
    x: float
    y: float
    colour: str = "text"


Mark = Bars | Line | Dots | Heat | Frames | Note | Tag


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis  # drawn upward from `low` to `high`, either of which may be the larger
    marks: list[Mark]
    caption: str = ""
    row_px: float = 26  # the height that each row wants, where y is a `rows_axis`

    @property
    def rows(self) -> int:
        """0 where y is a quantity."""
        return max(round(self.y.low - self.y.high), 0)


def empty_chart(title: str, caption: str) -> Chart:
    return Chart(title, Axis("", 0, 1, ()), Axis("", 0, 1, ()), [], caption)


def _round_step(span: float, ticks: int) -> float:
    """The least of 1, 2 or 5 times a power of ten that covers the span in so many ticks."""
    rough = max(span, 1e-12) / ticks
    power = 10 ** math.floor(math.log10(rough))
    return min(step * power for step in (1, 2, 5, 10) if step * power >= rough)


def linear_axis(
    title: str, high: float, low: float = 0.0, ticks: int = 5, text: Callable[[float], str] = "{:,.10g}".format
) -> Axis:
    step = _round_step(high - low, ticks)
    values = np.arange(math.ceil(low / step), math.floor(high / step + 1e-9) + 1) * step
    return Axis(
        title, low, max(high, low + step / 100), tuple((float(value), text(float(f"{value:.6g}"))) for value in values)
    )


def whole_axis(title: str, highest: float, ticks: int = 5) -> Axis:
    """From 0 to the first tick that is above every value."""
    step = _round_step(highest, ticks)
    count = math.floor(highest * 1.01 / step) + 1
    return Axis(title, 0, count * step, tuple((i * step, f"{i * step:,.6g}") for i in range(count + 1)))


def log_axis(title: str, values: Any, ticks: int = 6, text: Callable[[float], str] = number_text) -> Axis:
    low, high = float(np.log10(np.min(values))), float(np.log10(np.max(values)))
    margin = max(high - low, 0.5) * 0.06
    low, high = low - margin, high + margin
    if high - low < 0.8:  # the fewer decades, the more ticks in each
        steps = 1, 1.5, 2, 3, 5, 7
    elif high - low < max(ticks / 3, 2):
        steps = 1, 2, 5
    else:
        steps = (1,)
    candidates = [step * 10.0**power for power in range(math.floor(low), math.ceil(high) + 1) for step in steps]
    inside = [value for value in candidates if low <= math.log10(value) <= high]
    shown = inside[:: len(inside) // (ticks + 1) + 1]
    return Axis(title, low, high, tuple((math.log10(value), text(value)) for value in shown))


def rows_axis(labels: Sequence[str], title: str = "", max_ticks: int = 128) -> Axis:
    """Row 0 on top."""
    step = math.ceil(len(labels) / max_ticks)
    return Axis(title, len(labels) - 0.5, -0.5, tuple((float(row), labels[row]) for row in range(0, len(labels), step)))


def time_axis(high_s: float, low_s: float = 0.0, ticks: int = 8) -> Axis:
    """The ticks carry the unit, which saves a short chart the row of a title."""
    if high_s >= 1:
        scale, unit = 1, "s"
    elif high_s >= 1e-3:
        scale, unit = 1e3, "ms"
    else:
        scale, unit = 1e6, "µs"
    return linear_axis("", high_s, low_s, ticks, lambda time_s: f"{time_s * scale:,.6g} {unit}")
