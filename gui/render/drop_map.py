"""The drop map over the GPUs, its flag and its key. Words and hatching say what the tints say."""

from functools import lru_cache

import numpy as np
from PySide6.QtGui import QColor

from ...model.analysis.drop_map import DropMap
from ...model.core.arrays import Floats, Ints
from ...model.present.diagram.chips import chip_rects
from ...model.present.diagram.diagram import View
from ...model.present.diagram.scene import Scene
from ...model.present.diagram.wires import overlapping
from ...model.present.inspection import drop_grades
from ...model.present.inspection.drop_grades import CANNOT_RUN, GRADE_TITLES, OVERFLOWS, UNGRADED
from .chips import chip_role
from .geometry import centres_of, grown
from .ink import Ink, by_key
from .lettering import fitting_all, on_one_line, text_width
from .theme import Theme

# Each grade is so much of a colour, over that of an idle GPU.
_TINTS = (
    ("good", 1.0),
    ("muted", 0.25),
    ("danger", 0.22),
    ("danger", 0.45),
    ("danger", 0.72),
    ("danger", 1.0),
    ("canvas", 1.0),
    ("canvas", 1.0),
)
_MIN_WORDED_PX, _MAX_WORDED = 11, 700
_AGREEMENT = 0.001  # of the step
_MAX_HATCHED = 1500
_KEY_PX, _SWATCH_PX = 11, 20


@lru_cache(maxsize=32)
def _tint(theme: Theme, grade: int) -> QColor:
    role, share = _TINTS[grade]
    return theme.blended("gpu", role, share)


def _ink_on(theme: Theme, grade: int) -> str:
    role, share = _TINTS[grade]
    return f"on {role}" if share > 0.7 else "text"


def _paint_tiles(ink: Ink, rects: Floats, grade: int, radius_px: float) -> None:
    ink.boxes(rects, _tint(ink.theme, grade), None, radius_px)
    if grade == OVERFLOWS:
        if len(rects) > _MAX_HATCHED:  # one stroke each
            ink.lines(rects[:, [0, 1, 0, 1]] + rects[:, [2, 3, 2, 3]] * (0, 1, 1, 0), "muted")
        else:
            ink.hatch(rects, "edge", 5)
    elif grade == CANNOT_RUN:
        ink.crosses(centres_of(rects), np.minimum(rects[:, 2:].min(axis=1, keepdims=True) * 0.3, 12), "muted", 1.4)


def _paint_words(ink: Ink, drops: DropMap, devices: Ints, rects: Floats, grades: Ints) -> None:
    """All in one form and size."""
    reference_s = drops.reference_s
    words = [drop_grades.drop_words(drops.at(device), reference_s) for device in devices.tolist()]
    forms = tuple(on_one_line(each) for each in set(words))
    width, height = np.median(rects[:, 2:], axis=0).tolist()
    if not (fit := fitting_all(forms, int(width - 2), int(height), int(np.clip(width * 0.24, 10, 20)), True)):
        return
    for each, (x, y), grade in zip(words, centres_of(rects).tolist(), grades.tolist(), strict=True):
        if grade == OVERFLOWS:
            half = text_width(each[fit.form], fit.size_px, True) / 2 + 1
            ink.cells([(x - half, y - fit.size_px * 0.6, 2 * half, fit.size_px * 1.2)], "canvas")
        ink.paragraph([each[fit.form]], x, y, fit.size_px, _ink_on(ink.theme, grade), bold=True)


def _paint_occupants(ink: Ink, scene: Scene, devices: Ints, device_rects_px: Floats) -> None:
    """A strip of each covered chip shows at the foot of its tile, so that a swap can be told from a move."""
    is_covered = np.isin(scene.chips.device, devices)
    on = scene.chips.device[is_covered]
    x, y, width, height = device_rects_px[on].T
    thickness = np.clip(height * 0.1, 1.5, 10)
    feet = np.column_stack([x + 0.12 * width, y + height - 1.7 * thickness, 0.76 * width, thickness])
    strips = chip_rects(feet, scene.chips.slot[is_covered], scene.count_on[on])
    for colour, batch in by_key(scene.colour_of_chip[is_covered], strips):
        ink.cells(batch, chip_role(scene, colour))


def _uniform_units(drops: DropMap, grades: Ints, devices: Ints, device_rects_px: Floats) -> tuple[Ints, Floats]:
    """A box or rack of small cells that all agree is worded once. Returns a device and a rect for each."""
    units = drops.report.cluster.unit_of[devices]
    if not len(devices):
        return devices, device_rects_px[devices]
    devices, starts = devices[np.argsort(units, kind="stable")], np.flatnonzero(np.diff(np.sort(units), prepend=-1))
    rects, shares = device_rects_px[devices], np.nan_to_num(drops.paces_s[devices] / drops.reference_s)
    values = np.column_stack([rects[:, :2], rects[:, :2] + rects[:, 2:], shares, grades[devices]])
    low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    whole = np.hstack([low[:, :2], high[:, 2:4] - low[:, :2]])
    whole[:, 3] *= np.where(whole[:, 3] > 2 * whole[:, 2], 0.4, 1)  # a rack has its number in the middle
    is_worded = (high[:, 4:] - low[:, 4:] < _AGREEMENT).all(axis=1) & (whole[:, 2:].min(axis=1) >= _MIN_WORDED_PX)
    return devices[starts][is_worded], whole[is_worded]


def paint_drop_map(ink: Ink, drops: DropMap, scene: Scene, device_rects_px: Floats, view: View) -> None:
    grades = drop_grades.grades_of(drops)
    devices = overlapping(device_rects_px, (0, 0, view.width_px, view.height_px))
    devices = devices[grades[devices] != UNGRADED]
    if not len(devices):
        return
    is_large = device_rects_px[devices, 2:].min(axis=1) >= _MIN_WORDED_PX
    is_large &= is_large.sum() <= _MAX_WORDED
    large, small = devices[is_large], devices[~is_large]
    for grade, batch in by_key(grades[small], device_rects_px[small]):
        _paint_tiles(ink, batch, grade, 0)
    for grade, batch in by_key(grades[large], device_rects_px[large]):
        _paint_tiles(ink, batch, grade, min(batch[:, 2:].min() * 0.1, 12))
    _paint_occupants(ink, scene, large, device_rects_px)
    for worded, rects in ((large, device_rects_px[large]), _uniform_units(drops, grades, small, device_rects_px)):
        # Tiles within half an octave of each other in width are worded alike. One that cannot run has a cross instead.
        sizes = np.where(grades[worded] == CANNOT_RUN, -1, np.log2(rects[:, 2].clip(1)) * 2).astype(int)
        for size in np.unique(sizes[sizes >= 0]).tolist():
            _paint_words(ink, drops, worded[sizes == size], rects[sizes == size], grades[worded[sizes == size]])


def paint_best(ink: Ink, drops: DropMap, device_rects_px: Floats, view: View) -> None:
    """A flag on the best landing. If that is out of sight, the flag stands at the nearest edge."""
    if (device := drops.best()) is None:
        return
    rects = device_rects_px[np.flatnonzero(drops.carry.shift_to == drops.carry.shift_to[device])]
    low, high = rects[:, :2].min(axis=0), (rects[:, :2] + rects[:, 2:]).max(axis=0)
    ink.boxes(grown((*low, *(high - low)), 2), None, "good", 4, 2.5)
    text = drop_grades.best_words(drops, device)
    width = text_width(text, _KEY_PX, True) + 14
    x, y = float(np.clip((low[0] + high[0]) / 2, 4, view.width_px - 4)), float(np.clip(low[1] - 3, 28, view.height_px))
    flag = min(max(x - width / 2, 2), view.width_px - width - 2), y - 25, width, 19
    ink.polygon(np.array([(x - 5, y - 7), (x + 5, y - 7), (x, y)]), "good")
    ink.boxes(flag, "good", None, 5)
    ink.label([text], flag, _KEY_PX, "on good", bold=True)


def paint_drop_key(ink: Ink, drops: DropMap, x: float, y: float, width: float) -> None:
    """In one row. The last two grades are keyed only where the map has them."""
    present = np.unique(drop_grades.grades_of(drops))
    entries = [(grade, title) for grade, title in enumerate(GRADE_TITLES) if grade < OVERFLOWS or grade in present]
    entries_px = sum(_SWATCH_PX + text_width(title, _KEY_PX) + 14 for _, title in entries)
    title = drop_grades.key_title(drops)
    x += ink.label([title, title.split(" if ")[0]], (x, y - 8, width - entries_px, 16), _KEY_PX, "text", 0, True) + 10
    for grade, text in entries:
        swatch = np.array([(x, y - 6, _SWATCH_PX, 12)])
        _paint_tiles(ink, swatch, grade, 2)
        ink.boxes(swatch, None, "edge", 2)
        x += _SWATCH_PX + 4
        x += ink.text(text, x, y, _KEY_PX) + 10
    if not drops.is_complete:
        ink.text("working…", x, y, _KEY_PX, "muted")
