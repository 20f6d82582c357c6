"""A horizontal bar for each system or scenario of a study, with its total written at the end."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats
from .marks import Bars, Chart, Mark, Note, linear_axis, rows_axis

_HALF_THICKNESS = 0.36  # of a row
_ROOM_FOR_TOTALS = 1.16  # the axis is this many times the longest bar


class Segment(NamedTuple):
    name: str
    colour: str
    lengths: Floats  # one for each row


def row_chart(
    title: str,
    quantity: str,
    names: Sequence[str],
    segments: Sequence[Segment],
    total_text: Callable[[float], str],
    missing_text: str,
) -> Chart:
    """A row whose total is 0 gets `missing_text` in place of a bar."""
    y, starts = np.arange(len(names)), np.zeros(len(names))
    marks: list[Mark] = []
    for name, colour, lengths in segments:
        marks.append(Bars(name, colour, starts, starts + lengths, y - _HALF_THICKNESS, y + _HALF_THICKNESS))
        starts = starts + lengths
    for row, total in enumerate(starts):
        text, colour = (total_text(total), "text") if total else (missing_text, "danger")
        marks.append(Note(f" {text}", total, row, colour, anchor=(0, 0.5)))
    x_axis = linear_axis(quantity, starts.max() * _ROOM_FOR_TOTALS, ticks=7)
    return Chart(title, x_axis, rows_axis(names, max_ticks=30), marks)
