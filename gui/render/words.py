"""Text whose place is settled, so that it can be kept between frames and kept clear of."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...model.core.arrays import Floats
from .ink import CENTRE, Ink
from .lettering import LINE_SPACING, text_width


class Word(NamedTuple):
    text: str
    x: float
    y: float
    size_px: int
    colour: str = "text"
    align: float = CENTRE
    bold: bool = False
    reads_upward: bool = False

    @property
    def rect(self) -> tuple[float, float, float, float]:
        width, height = text_width(self.text, self.size_px, self.bold), self.size_px * LINE_SPACING
        if self.reads_upward:
            return self.x - height / 2, self.y - width / 2, height, width
        return self.x - width * self.align, self.y - height / 2, width, height


def stacked(lines: Sequence[str], x: float, y: float, size_px: int, colours: Sequence[str] = ("text",)) -> list[Word]:
    """Centred on a point. The last colour serves for any further lines."""
    first_y = y - (len(lines) - 1) * size_px * LINE_SPACING / 2
    return [
        Word(line, x, first_y + i * size_px * LINE_SPACING, size_px, colours[min(i, len(colours) - 1)])
        for i, line in enumerate(lines)
    ]


def rects_of(words: Sequence[Word]) -> Floats:
    return np.array([word.rect for word in words]).reshape(-1, 4)


def paint_words(ink: Ink, words: Sequence[Word]) -> None:
    for text, x, y, size_px, colour, align, bold, reads_upward in words:
        if reads_upward:
            with ink.at(x, y, -90):
                ink.text(text, 0, 0, size_px, colour, align, bold)
        else:
            ink.text(text, x, y, size_px, colour, align, bold)
