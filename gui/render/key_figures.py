"""The row of key figures that heads the window and a figure."""

from ...model import Report
from ...model.present.inspection.headline import changes_between, key_figures
from .ink import LEFT, Ink

FIGURES_HEIGHT = 44


def paint_figures(
    ink: Ink, report: Report, before: Report | None, x: float, y: float, width: float
) -> list[tuple[float, float, str]]:
    """Returns each figure's left, right and key. Places are fixed, so that nothing shifts during a drag."""
    figures, changes = key_figures(report), changes_between(report, before) if before else {}
    shares = [1.5 if figure.key == "memory" else 1.15 if i == 0 else 1 for i, figure in enumerate(figures)]
    unit = min(width / max(sum(shares), 1), 190)
    size = 20 if unit > 150 else 16 if unit > 112 else 13
    places = []
    for figure, share in zip(figures, shares, strict=True):
        room = unit * share - 10
        used = ink.label([figure.text], (x, y + 2, room, 26), size, figure.mood, LEFT, bold=True) + 7
        change, caption = changes.get(figure.key), figure.label
        if (
            change
            and change.mood != "muted"
            and not ink.label([change.text], (x + used, y + 9, room - used + 8, 16), 13, change.mood, LEFT, bold=True)
        ):
            caption = ""
            ink.label([change.text], (x, y + 27, room, 14), 11, change.mood, LEFT, bold=True)
        ink.label([caption, caption.split(":")[-1].strip()], (x, y + 27, room, 14), 11, figure.mood or "muted", LEFT)
        places.append((x, x + room, figure.key))
        x += unit * share
    return places
