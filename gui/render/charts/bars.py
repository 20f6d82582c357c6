"""Bars, with their labels. Those too close to tell apart are blended, since they would make a moiré."""

import numpy as np

from ....model.core.arrays import Floats
from ....model.present.charts.marks import Bars
from ..geometry import centres_of
from ..ink import CENTRE, Ink, by_key
from ..lettering import MIN_TEXT_PX, fitting, on_one_line
from .frame import Frame

_MIN_PITCH_PX, _MIN_CROWDED_PITCH_PX = 4, 14
_MIN_PARTED_PX, _MIN_CROWDED_PARTED_PX = 4, 8
_MIN_CROWD = 400
_THINNEST_PX = 0.6
_MAX_LABELS = 1500
_SHADES = 8


def _runs(rects: Floats, pitch_px: float) -> tuple[Floats, Floats]:
    """Each run of bars that follow closely in one row, and the share of it that they cover."""
    rects = rects[np.lexsort((rects[:, 0], rects[:, 1]))]
    x, y, width, height = rects.T
    is_close = (np.diff(x) < pitch_px) & (np.diff(y) == 0) & (np.diff(height) == 0)
    firsts = np.flatnonzero(np.append(True, ~is_close))
    runs = rects[firsts]
    runs[:, 2] = np.maximum.reduceat(x + width, firsts) - runs[:, 0]
    return runs, np.minimum(np.add.reduceat(width, firsts) / runs[:, 2], 1)


def label_bars(ink: Ink, frame: Frame, mark: Bars) -> None:
    """All that have room take the same form and size, so that a row of them reads evenly."""
    assert mark.labels
    rects, size_px = frame.rects(mark.x0, mark.x1, mark.y0, mark.y1), frame.size_px
    roomy = np.flatnonzero((rects[:, 2] >= 0.6 * MIN_TEXT_PX) & (rects[:, 3] >= MIN_TEXT_PX))
    if len(roomy) > _MAX_LABELS:
        return
    found = {}
    for i, (width, height) in zip(roomy.tolist(), rects[roomy, 2:].tolist(), strict=True):
        forms = on_one_line(mark.labels(i))
        if fit := fitting(forms, int(width + 0.2), int(height + 0.5), size_px):
            found[i] = forms, fit
    form = max((fit.form for _, fit in found.values()), default=0)
    size_px = min((fit.size_px for _, fit in found.values()), default=size_px)
    for i, (forms, _) in found.items():
        x, y = centres_of(rects[i]).tolist()
        ink.text(forms[form][0], x, y, size_px, f"on {mark.colour}", CENTRE)


def paint_bars(ink: Ink, frame: Frame, mark: Bars) -> None:
    rects = frame.rects(mark.x0, mark.x1, mark.y0, mark.y1)
    shown = rects[(rects[:, 2:] > 0).all(axis=1)]
    if not len(shown):
        return
    if mark.is_hatched:
        ink.hatch(shown, mark.colour, 3)
        ink.boxes(shown, None, mark.colour, width_px=0.6)
        return
    is_crowded = len(shown) >= _MIN_CROWD
    is_parted = np.median(shown[:, 2]) >= (_MIN_CROWDED_PARTED_PX if is_crowded else _MIN_PARTED_PX)
    runs, covered = _runs(shown, _MIN_CROWDED_PITCH_PX if is_crowded and not is_parted else _MIN_PITCH_PX)
    thinnest_px = _THINNEST_PX if ink.is_export else 1  # the screen fills whole pixels
    gap_px = thinnest_px if is_parted else 0
    runs[:, 2] = np.maximum(runs[:, 2] - gap_px, thinnest_px)
    for shade, batch in by_key(np.ceil(covered * _SHADES - 1e-6).astype(int), runs):
        ink.cells(batch, ink.theme.faded(mark.colour, shade / _SHADES))
