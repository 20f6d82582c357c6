"""A chart's key and caption."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ....model.present.charts.marks import Bars, Chart, Dots, Frames, Heat, Line
from ..ink import Ink
from ..lettering import elided, text_width, wrapped
from .heat import heat_colour

_SWATCH_PX, _GAP_PX = 16, 11
_MIN_CAPTION_PX = 60

Swatch = Callable[[Ink, float, float], None]


class Entry(NamedTuple):
    text: str
    swatch: Swatch | None  # a line of the caption has none
    x: float
    row: int


def _paint_swatch(mark: Bars | Line | Dots | Frames, ink: Ink, x: float, y: float) -> None:
    square = np.array([[x + 2, y - 4.5, 9, 9]])
    match mark:
        case Line():
            ink.lines([(x, y, x + 12, y)], mark.colour, 1.6, mark.is_dashed)
        case Dots():
            ink.discs((x + 6.5, y), 4, mark.colour, "muted", 0.5)
        case Frames():
            ink.boxes(square, None, "text")
        case Bars() if mark.is_hatched:
            ink.hatch(square, mark.colour, 3)
            ink.boxes(square, None, mark.colour, width_px=0.6)
        case Bars():
            ink.boxes(square, mark.colour, "muted", width_px=0.4)


def _paint_level(share: float, ink: Ink, x: float, y: float) -> None:
    ink.boxes((x + 2, y - 4.5, 9, 9), heat_colour(ink.theme, share), "muted", width_px=0.4)


def _named(chart: Chart) -> Iterator[tuple[str, Swatch]]:
    for mark in chart.marks:
        if isinstance(mark, Heat):
            yield from ((text, partial(_paint_level, share)) for text, share in mark.levels)
        elif isinstance(mark, Bars | Line | Dots | Frames) and mark.name:
            yield mark.name, partial(_paint_swatch, mark)


def key_entries(chart: Chart, width: float, size_px: int, max_rows: int | None) -> list[Entry]:
    """The caption follows on the key's last row if it can. Beyond `max_rows` it is cut short, but the key never is."""
    entries, x, row = [], 0.0, 0
    for text, swatch in _named(chart):
        text = elided(text, width - _SWATCH_PX, size_px)
        if x and x + _SWATCH_PX + text_width(text, size_px) > width:
            x, row = 0.0, row + 1
        entries.append(Entry(text, swatch, x, row))
        x += _SWATCH_PX + text_width(text, size_px) + _GAP_PX
    if not chart.caption:
        return entries
    if text_width(chart.caption, size_px) <= width - x or (max_rows and row + 1 >= max_rows):
        if width - x > _MIN_CAPTION_PX:
            entries.append(Entry(elided(chart.caption, width - x, size_px), None, x, row))
        return entries
    lines = [elided(chart.caption, width, size_px)] if max_rows else wrapped(chart.caption, width, size_px)
    first_row = row + 1 if entries else 0
    return entries + [Entry(line, None, 0, first_row + i) for i, line in enumerate(lines)]


def key_height(entries: list[Entry], size_px: int) -> float:
    return (entries[-1].row + 1) * (size_px + 5) if entries else 0


def paint_key(ink: Ink, entries: list[Entry], left: float, upper: float, size_px: int) -> None:
    for text, swatch, x, row in entries:
        y = upper + (row + 0.5) * (size_px + 5)
        if swatch:
            swatch(ink, left + x, y)
            ink.text(text, left + x + _SWATCH_PX, y, size_px)
        else:
            ink.text(text, left + x, y, size_px, "muted")
