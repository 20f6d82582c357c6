"""What a figure says above and below its picture."""

from typing import NamedTuple

from ....model import Report
from ....model.present.inspection.headline import change_of, key_figures
from ....model.present.inspection.pairs import pair_figures
from ..ink import Ink
from ..lettering import elided, text_width, wrapped

_LEADING = 1.3
_NARROW_PX, _WIDE_PX = 480, 900
_MAX_LETTERS_A_LINE = 400  # so that a huge title takes no time
_MAIN_FIGURES = 3  # pace, bandwidth and memory: in a narrow figure the others get no row of their own


class Type(NamedTuple):
    """Sizes in pixels, of which 8 make 6 points."""

    title: int
    figure: int
    body: int
    small: int


def type_for(width_px: float) -> Type:
    if width_px < _NARROW_PX:
        return Type(title=11, figure=10, body=8, small=8)
    if width_px < _WIDE_PX:
        return Type(title=14, figure=13, body=9, small=8)
    return Type(title=21, figure=18, body=12, small=10)


def paint_paragraph(
    ink: Ink, text: str, y: float, width: float, size_px: int, colour: str, max_lines: int, bold: bool = False
) -> float:
    """From the left edge, and from y down. Returns the y below it."""
    lines = wrapped(text[: _MAX_LETTERS_A_LINE * max_lines], width, size_px, bold, max_lines) if text else []
    for i, line in enumerate(lines):
        ink.text(line, 0, y + (i + 0.5) * _LEADING * size_px, size_px, colour, bold=bold)
    return y + len(lines) * _LEADING * size_px


def paint_key_figures(ink: Ink, report: Report, before: Report | None, y: float, width: float, sizes: Type) -> float:
    """In as many rows as they need. Against an earlier report, each has what it was and its change."""
    earlier_figures, figures = pair_figures(before, report) if before else ([], key_figures(report))
    earlier = {figure.key: figure for figure in earlier_figures}
    x, row_px = 0.0, 1.25 * sizes.figure + 1.3 * sizes.small + 4
    for i, figure in enumerate(figures):
        runs = [(figure.text, sizes.figure, figure.mood, True)]
        if (was := earlier.get(figure.key)) and (change := change_of(figure, was)).mood != "muted":
            old = was.text.removesuffix(figure.text[figure.text.find(" of ") :]) if " of " in was.text else was.text
            runs = [(f"{old} →", sizes.figure, "muted", False), *runs, (change.text, sizes.body, change.mood, True)]
        label = elided(figure.label, width, sizes.small)
        needed = max(
            sum(text_width(text, size, bold) + 4 for text, size, _, bold in runs), text_width(label, sizes.small)
        )
        if x and x + needed > width:
            if i >= _MAIN_FIGURES and width < _NARROW_PX:
                break
            x, y = 0.0, y + row_px
        cursor = x
        for text, size_px, colour, bold in runs:
            middle = y + 0.625 * sizes.figure + 0.35 * (sizes.figure - size_px)  # on one baseline
            cursor += ink.text(text, cursor, middle, size_px, colour, bold=bold) + 4
        ink.text(label, x, y + 1.25 * sizes.figure + 0.65 * sizes.small, sizes.small, figure.mood or "muted")
        x += needed + 1.3 * sizes.figure
    return y + row_px if figures else y
