"""The row of key figures that heads the window."""

from ...model import Report
from ...model.present.inspection.headline import Figure, changes_between, key_figures
from .ink import LEFT, Ink
from .lettering import text_width

FIGURES_HEIGHT = 44
_CAPTION_PX, _GAP_PX, _MAX_SPARE_PX = 11, 12, 80
_VALUE_SIZES_PX = (20, 18, 16, 14, 13)


def _widths(figures: list[Figure], size_px: int) -> list[float]:
    return [max(text_width(f.text, size_px, True), text_width(f.label, _CAPTION_PX)) + _GAP_PX for f in figures]


def least_width(report: Report) -> float:
    """With less than this, a figure would have to go."""
    return sum(_widths(key_figures(report), _VALUE_SIZES_PX[-1]))


def paint_figures(
    ink: Ink, report: Report, before: Report | None, x: float, y: float, width: float, at_rest: Report | None = None
) -> list[tuple[float, float, Figure]]:
    """Returns each figure with its left and right. They stand where those of `at_rest` do, so a drag shifts nothing."""
    figures, changes = key_figures(report), changes_between(report, before) if before else {}
    placed = key_figures(at_rest or report)
    placed = placed if len(placed) == len(figures) else figures
    size = next((size for size in _VALUE_SIZES_PX if sum(_widths(placed, size)) * 1.1 <= width), _VALUE_SIZES_PX[-1])
    widths, places = _widths(placed, size), []
    spare = min((width - sum(widths)) / max(len(widths), 1), _MAX_SPARE_PX)
    for figure, own_width in zip(figures, widths, strict=True):
        room, caption, change = own_width + spare - 4, figure.label, changes.get(figure.key)
        used = ink.label([figure.text], (x, y + 2, room, 26), size, figure.mood, LEFT, bold=True) + 6
        if change and change.mood != "muted":
            if used + text_width(change.text, 12, True) < room:
                ink.text(change.text, x + used, y + 17, 12, change.mood, bold=True)
            else:
                used = ink.text(change.text, x, y + 34, _CAPTION_PX, change.mood, bold=True) + 5
                _paint_caption(ink, figure, x + used, y, room - used)
                caption = ""
        if caption:
            _paint_caption(ink, figure, x, y, room)
        places.append((x, x + room, figure))
        x += own_width + spare
    return places


def _paint_caption(ink: Ink, figure: Figure, x: float, y: float, room: float) -> None:
    label = figure.label
    forms = [label, label.split(":")[-1].split(" ±")[0].strip(), label.removeprefix("to ").split()[0]]
    ink.label(forms, (x, y + 27, room, 14), _CAPTION_PX, figure.mood or "muted", LEFT)
