"""The card beside the pointer."""

from collections.abc import Sequence

from ...model.present.diagram.diagram import View
from ...model.present.inspection.cards import Line
from .ink import Ink
from .lettering import text_width

_SIZE_PX, _LINE_PX, _PAD_PX = 12, 18, 10


def paint_card(ink: Ink, lines: Sequence[Line], x: float, y: float, view: View, min_width_px: float = 0) -> None:
    """On whichever side of the pointer has room. The first line is the heading, and the labels stand in a column."""
    labels_px = max((text_width(line[0][0], _SIZE_PX) + _PAD_PX for line in lines if len(line) > 1), default=0)

    def run_widths(number: int, line: Line) -> list[float]:
        widths = [text_width(text, _SIZE_PX, number == 0) for text, _ in line]
        return [labels_px, *widths[1:]] if len(line) > 1 else widths

    runs_px = [run_widths(number, line) for number, line in enumerate(lines)]
    width, height = max(min_width_px, *map(sum, runs_px)) + 2 * _PAD_PX, len(lines) * _LINE_PX + 12
    left = max(x + 34 if x + 40 + width < view.width_px else x - 34 - width, 2)
    upper = max(y + 26 if y + 30 + height < view.height_px else y - 26 - height, 2)
    ink.boxes((left, upper, width, height), "field", "edge", 7)
    for number, (line, widths) in enumerate(zip(lines, runs_px, strict=True)):
        cursor = left + _PAD_PX
        for (text, colour), run_px in zip(line, widths, strict=True):
            ink.text(text, cursor, upper + 15 + number * _LINE_PX, _SIZE_PX, colour, bold=number == 0)
            cursor += run_px
