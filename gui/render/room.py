"""Finds free space for a label among what is drawn already."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...model.core.arrays import Floats
from .geometry import lengths_of

_MAX_CELLS = 60_000
_MAX_SAMPLES = 60_000  # along all the lines of one batch
_DIRECTIONS = np.radians([-90, 90, 0, 180, -45, -135, 45, 135, -68, -112, 68, 112, -22, -158, 22, 158])  # best first


class Room:
    """A grid that holds what it costs to cover each square pixel."""

    def __init__(self, width_px: float, height_px: float) -> None:
        self.size = np.array([width_px, height_px], dtype=float)
        self._cell_px = max(math.sqrt(width_px * height_px / _MAX_CELLS), 2)
        self._cells = np.maximum(np.ceil(self.size / self._cell_px).astype(int), 1)
        self._costs = np.zeros(self._cells)
        self._sums: Floats | None = None

    def _spans(self, rects: Any) -> tuple[Any, Any, Any, Any]:
        rects = np.asarray(rects, dtype=float).reshape(-1, 4) / self._cell_px
        low, high = np.floor(rects[:, :2]), np.ceil(rects[:, :2] + rects[:, 2:])
        return (*low.clip(0, self._cells).astype(int).T, *high.clip(0, self._cells).astype(int).T)

    def take(self, rects: Any, cost: float) -> None:
        left, upper, right, lower = self._spans(rects)
        if len(left) < 200:
            for x0, y0, x1, y1 in zip(left, upper, right, lower, strict=True):
                np.maximum(self._costs[x0:x1, y0:y1], cost, out=self._costs[x0:x1, y0:y1])
        else:  # marking the corners and summing along both axes fills every rect at once
            steps = np.zeros(self._cells + 1)
            for x, y, sign in ((left, upper, 1), (right, upper, -1), (left, lower, -1), (right, lower, 1)):
                np.add.at(steps, (x, y), sign)
            np.maximum(self._costs, cost * (steps.cumsum(0).cumsum(1)[:-1, :-1] > 0.5), out=self._costs)
        self._sums = None

    def take_lines(self, segments: Any, cost: float) -> None:
        segments = np.asarray(segments, dtype=float).reshape(-1, 4) / self._cell_px
        counts = np.ceil(np.abs(segments[:, 2:] - segments[:, :2]).max(axis=1)) + 1
        counts = np.ceil(counts * min(_MAX_SAMPLES / max(counts.sum(), 1), 1)).astype(int)
        each = segments.repeat(counts, axis=0)
        along = (np.arange(len(each)) - (counts.cumsum() - counts).repeat(counts) + 0.5) / counts.repeat(counts)
        points = np.floor(each[:, :2] + (each[:, 2:] - each[:, :2]) * along[:, None]).astype(int)
        x, y = points[((points >= 0) & (points < self._cells)).all(axis=1)].T
        self._costs[x, y] = np.maximum(self._costs[x, y], cost)
        self._sums = None

    def cost_of(self, rects: Floats) -> Floats:
        if self._sums is None:
            self._sums = np.pad(self._costs.cumsum(0).cumsum(1), ((1, 0), (1, 0)))
        left, upper, right, lower = self._spans(rects)
        sums = self._sums
        return (sums[right, lower] - sums[left, lower] - sums[right, upper] + sums[left, upper]) * self._cell_px**2

    def cost_along(self, segments: Floats, samples: int = 24) -> Floats:
        """For each pixel of their length."""
        along = np.linspace(0, 1, samples + 2)[1:-1, None, None]
        points = (segments[:, :2] * (1 - along) + segments[:, 2:] * along) / self._cell_px
        cells = points.astype(int).clip(0, self._cells - 1)
        return self._costs[cells[..., 0], cells[..., 1]].mean(axis=0) * lengths_of(segments)

    def around(self, anchor: Any, size: Any, reaches_px: Sequence[float]) -> Floats:
        """Rects of this size in every direction from a rect and at each of these distances, all inside the room."""
        anchor, size = np.asarray(anchor, dtype=float), np.asarray(size, dtype=float)
        away = np.column_stack([np.cos(_DIRECTIONS), np.sin(_DIRECTIONS)])
        clear = away / np.abs(away).max(axis=1, keepdims=True) * (size + anchor[2:]) / 2
        centres = anchor[:2] + anchor[2:] / 2 + clear + away * np.reshape(reaches_px, (-1, 1, 1))
        corners = np.maximum(np.minimum(centres.reshape(-1, 2) - size / 2, self.size - size - 1), 1)
        return np.column_stack([corners, np.tile(size, (len(corners), 1))])


def leaders(anchor: Any, rects: Floats) -> Floats:
    """From a part to each rect. One ends on the middle of a side, since a corner is the neighbours' too."""
    x, y, width, height = anchor
    sides = np.array([x, y]) + np.array([[0.5, 0], [0.5, 1], [0, 0.5], [1, 0.5]]) * (width, height)
    ends = np.clip(sides[:, None], rects[:, :2], rects[:, :2] + rects[:, 2:])
    segments = np.concatenate([np.broadcast_to(sides[:, None], ends.shape), ends], axis=2)
    return segments[lengths_of(segments).argmin(axis=0), np.arange(len(rects))]
