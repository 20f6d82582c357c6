"""A matrix of values: the better, the deeper its colour."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtGui import QColor

from ....model.core.arrays import Floats, Ints
from ....model.present.charts.marks import Heat
from ..geometry import centres_of, grown
from ..ink import CENTRE, Ink, by_key
from ..lettering import fitting, on_one_line, text_width
from ..theme import Theme

if TYPE_CHECKING:
    from .frame import Frame

_STEPS = 15
_PALEST, _DEEPEST = 0.12, 0.92
_MIN_RULED_PX = 9


def heat_colour(theme: Theme, share: float) -> QColor:
    return theme.blended("canvas", "good", _PALEST + (_DEEPEST - _PALEST) * share)


def _edges(steps: Ints) -> list[int]:
    """Where a column differs from the one before it, the diagonal aside."""
    differs = steps[:, 1:] != steps[:, :-1]
    differs &= ~(np.eye(*differs.shape, dtype=bool) | np.eye(*differs.shape, k=-1, dtype=bool))
    return [0, *(np.flatnonzero(differs.any(axis=0)) + 1).tolist(), len(steps)]


def _steps(mark: Heat) -> Ints:
    return np.where(np.isnan(mark.shares), -1, np.rint(np.nan_to_num(mark.shares) * _STEPS)).astype(int)


def _blocks(steps: Ints) -> Ints:
    """Rows of left, right, top and bottom: the runs of equal cells, the diagonal aside."""
    return np.array([(*across, *down) for down in pairwise(_edges(steps.T)) for across in pairwise(_edges(steps))])


def _cells(steps: Ints) -> Ints:
    rows, columns = np.nonzero(~np.eye(len(steps), dtype=bool))
    return np.column_stack([columns, columns + 1, rows, rows + 1])


def _ink_on(share: float) -> str:
    if np.isnan(share):
        return "danger"
    return "canvas" if share > 0.8 else "text"


def _write(ink: Ink, mark: Heat, blocks: Ints, rects: Floats, size_px: int, on_plate: bool = False) -> bool:
    """All in one form and size, or none. The fullest form, with the unit, would only crowd the cells."""
    cells = [(top, right - 1) for _, right, top, _ in blocks.tolist()]
    texts = [mark.labels(*cell) if on_plate else mark.labels(*cell)[1:] for cell in cells]
    width, height = rects[:, 2:].min(axis=0).tolist()
    fits = [fitting(on_one_line(forms), int(width - 3), int(height), size_px) for forms in texts]
    if not all(fits):
        return False
    form, size_px = max(fit.form for fit in fits if fit), min(fit.size_px for fit in fits if fit)
    for forms, cell, (x, y) in zip(texts, cells, centres_of(rects).tolist(), strict=True):
        colour = _ink_on(float(mark.shares[cell]))
        if on_plate:
            width, colour = text_width(forms[form], size_px) + 6, "text"
            ink.boxes((x - width / 2, y - size_px * 0.7, width, size_px * 1.4), "canvas", None, 2)
        ink.text(forms[form], x, y, size_px, colour, CENTRE)
    return True


def _is_ruled(frame: "Frame") -> bool:
    return min(abs(frame.across(1) - frame.across(0)), abs(frame.down(1) - frame.down(0))) >= _MIN_RULED_PX


def paint_heat(ink: Ink, frame: "Frame", mark: Heat) -> None:
    steps, is_ruled = _steps(mark), _is_ruled(frame)
    blocks = _cells(steps) if is_ruled else _blocks(steps)
    rects, step = frame.rects(*(blocks.T - 0.5)), steps[blocks[:, 2], blocks[:, 1] - 1]
    gap_px = 0.8 if is_ruled else 0
    is_shown = (rects[:, 2:] > gap_px).all(axis=1) & (step >= 0)
    for each, batch in by_key(step[is_shown], grown(rects[is_shown], -gap_px / 2)):
        ink.cells(batch, heat_colour(ink.theme, each / _STEPS))
    if not is_ruled:
        edges = np.arange(len(steps)) - 0.5
        ink.cells(frame.rects(edges, edges + 1, edges, edges + 1), "canvas")


def label_heat(ink: Ink, frame: "Frame", mark: Heat) -> None:
    """A value in each cell, or else one on each block of equal cells."""
    steps = _steps(mark)
    if _is_ruled(frame):
        cells = _cells(steps)
        rects = frame.rects(*(cells.T - 0.5))
        is_whole = (rects[:, 2:] > 0.95 * rects[:, 2:].max(axis=0)).all(axis=1)
        if _write(ink, mark, cells[is_whole], rects[is_whole], frame.size_px):
            return
    blocks = _blocks(steps)
    rects = frame.rects(*(blocks.T - 0.5))
    for i in np.flatnonzero((rects[:, 2:].min(axis=1) > 1.4 * frame.size_px) & (blocks[:, 2] != blocks[:, 1] - 1)):
        _write(ink, mark, blocks[i, None], rects[i, None], frame.size_px, on_plate=True)
