"""The part of a picture that must be repainted, as a grid of tiles."""

import numpy as np
from PySide6.QtCore import QRect
from PySide6.QtGui import QRegion

from ...model.core.arrays import Flags, Floats, Ints

_TILE_PX = 12
_SLACK_PX = 4  # half the widest pen, and its antialiasing
_CORNERS = np.array([[1.0, 0, 0, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1]])  # of x, y, width and height
_REACH = np.array([[-_SLACK_PX]] * 2 + [[_SLACK_PX + _TILE_PX]] * 2)


class Damage:
    def __init__(self, rects: Floats, width_px: float, height_px: float) -> None:
        self._tiles = np.array([width_px, height_px], dtype=np.intp) // _TILE_PX + 1
        self._limits = np.tile(self._tiles, 2)[:, None]
        left, upper, right, lower = self._spans(rects)
        # Marking the corners and summing along both axes fills every rect at once.
        steps = np.zeros(self._tiles + 1, dtype=np.int32)
        for x, y, sign in ((left, upper, 1), (right, upper, -1), (left, lower, -1), (right, lower, 1)):
            np.add.at(steps, (x, y), sign)
        self._is_damaged = steps.cumsum(0).cumsum(1)[:-1, :-1] > 0
        # A summed-area table, which tells from four corners whether any tile of a rect is damaged.
        self._sums = np.zeros(self._tiles + 1, dtype=np.int32)
        self._sums[1:, 1:] = self._is_damaged.cumsum(0).cumsum(1)

    def _spans(self, rects: Floats) -> Ints:
        corners = (_CORNERS @ rects.T + _REACH) * (1 / _TILE_PX)
        return np.minimum(np.maximum(corners, 0), self._limits).astype(np.intp)

    def touches(self, rects: Floats) -> Flags:
        left, upper, right, lower = self._spans(rects)
        sums = self._sums
        return sums[right, lower] + sums[left, upper] > sums[left, lower] + sums[right, upper]

    def region(self) -> QRegion:
        """Each run of tiles in a row is one rect."""
        rows = np.pad(self._is_damaged.T, ((0, 0), (1, 1)))
        row, column = np.nonzero(rows[:, 1:] != rows[:, :-1])
        region = QRegion()
        for y, start, end in zip(*(_TILE_PX * np.array([row[::2], column[::2], column[1::2]])).tolist(), strict=True):
            region += QRect(start, y, end - start, _TILE_PX)
        return region
