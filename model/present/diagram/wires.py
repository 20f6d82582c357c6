"""Drawn links, gathered into arrays so that thousands can be coloured and picked at once."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ...core.arrays import Flags, Floats, Ints, starts_of
from .link_classes import LinkClass

Point = tuple[float, float]
Rect = tuple[float, float, float, float]  # x, y, width, height

NVLINK, HOST, NETWORK = range(3)
ALL_LAYERS = NVLINK, HOST, NETWORK
# A wire shows at every zoom, only as a bundle from afar, or only link by link from close by. A drop joins a box to the
# lane of a rail, and shows whenever the lanes do.
ALWAYS, COARSE, FINE, DROP = range(4)
NO_RAIL = -1
_LAYER_OF_TIER = {"gpu": NVLINK, "board": NVLINK, "host": HOST, "cable": NETWORK, "leaf": NETWORK, "spine": NETWORK}


def middle(rect: Any) -> Point:
    return rect[0] + rect[2] / 2, rect[1] + rect[3] / 2


def top(rect: Any, along: float = 0.5) -> Point:
    return rect[0] + rect[2] * along, rect[1]


def bottom(rect: Any, along: float = 0.5) -> Point:
    return rect[0] + rect[2] * along, rect[1] + rect[3]


def bounds(rects: Any, margin: float = 0.0) -> Rect:
    boxes = np.asarray(rects, dtype=float).reshape(-1, 4)
    low, high = boxes[:, :2].min(axis=0) - margin, (boxes[:, :2] + boxes[:, 2:]).max(axis=0) + margin
    return (*low.tolist(), *(high - low).tolist())


def containing(rects: Floats, x: float, y: float, margin: float = 0.0) -> Ints:
    left, upper, width, height = rects.T
    return np.flatnonzero(
        (left - margin <= x) & (x <= left + width + margin) & (upper - margin <= y) & (y <= upper + height + margin)
    )


def overlapping(rects: Floats, area: Rect) -> Ints:
    left, upper, width, height = rects.T
    return np.flatnonzero(
        (left <= area[0] + area[2])
        & (area[0] <= left + width)
        & (upper <= area[1] + area[3])
        & (area[1] <= upper + height)
    )


def distances_to_rects(rects: Floats, x: float, y: float) -> Floats:
    """0 for those that hold the point."""
    outside = np.maximum(np.maximum(rects[:, :2] - (x, y), (x, y) - rects[:, :2] - rects[:, 2:]), 0)
    return np.hypot(*outside.T)


def distances_to_segments(segments: Floats, x: float, y: float) -> Floats:
    """A segment is a row of x0, y0, x1, y1."""
    start, step = segments[:, :2], segments[:, 2:] - segments[:, :2]
    along = ((np.array([x, y]) - start) * step).sum(axis=1) / np.maximum((step * step).sum(axis=1), 1e-9)
    return np.hypot(*(start + step * along.clip(0, 1)[:, None] - (x, y)).T)


def next_rect(rects: Floats, index: int, direction: tuple[int, int], least_step: float) -> int:
    """The nearest one to the left, right, up or down, preferring those in line with it; the same one at the edge."""
    centres = rects[:, :2] + rects[:, 2:] / 2
    offsets = centres - centres[index]
    ahead, aside = offsets @ direction, offsets @ direction[::-1]
    cost = np.where(ahead > least_step, ahead + 4 * np.abs(aside), np.inf)
    return int(cost.argmin()) if np.isfinite(cost.min()) else index


def parallel_lanes(points: Sequence[Point], lanes: int, gap: float) -> list[Floats]:
    """Copies of a line side by side, mitred at its corners."""
    line = np.array(points, dtype=float)
    steps = np.diff(line, axis=0)
    normals = steps[:, ::-1] * (-1, 1) / np.hypot(*steps.T)[:, None]
    before, after = np.vstack([normals[:1], normals]), np.vstack([normals, normals[-1:]])
    mitres = (before + after) / (1 + (before * after).sum(axis=1, keepdims=True))
    return [line + mitres * gap * (lane - (lanes - 1) / 2) for lane in range(lanes)]


class WireList:
    def __init__(self) -> None:
        self._segments: list[tuple[float, ...]] = []
        self._rows: list[tuple[int, ...]] = []
        self._classes: list[LinkClass] = []
        self._pairs: list[Any] = []
        self._subjects: list[Any] = []

    def add(
        self,
        lines: Sequence[Any],
        pairs: Any,
        subject: Any,
        link_class: LinkClass,
        detail: int = ALWAYS,
        rail: int = NO_RAIL,
    ) -> None:
        """One wire of one or more lines. It shows the worst load on `pairs`: channel numbers, halved."""
        segments = [(*start, *end) for line in lines for start, end in pairwise(line)]
        self._segments += segments
        if link_class not in self._classes:
            self._classes.append(link_class)
        self._rows.append(
            (len(segments), _LAYER_OF_TIER[link_class.tier], detail, self._classes.index(link_class), rail)
        )
        self._pairs.append(pairs)
        self._subjects.append(subject)

    def finished(self) -> "Wires":
        return Wires(self._segments, self._rows, self._pairs, self._subjects, self._classes)


class Wires:
    def __init__(
        self,
        segments: list[Any],
        rows: list[tuple[int, ...]],
        pairs: list[Any],
        subjects: list[Any],
        classes: list[LinkClass],
    ) -> None:
        self.segments = np.array(segments, dtype=float).reshape(-1, 4)
        sizes, self.layer, self.detail, self.class_index, self.rail = np.array(rows, dtype=np.intp).reshape(-1, 5).T
        self.classes = classes
        self.wire_of_segment = np.repeat(np.arange(len(rows)), sizes)
        self.pairs = np.concatenate([*pairs, []]).astype(np.intp)
        self._pair_starts = starts_of(np.array([len(each) for each in pairs], dtype=np.intp))
        self.subjects = subjects  # what a click on each wire selects
        lengths = np.hypot(*(self.segments[:, 2:] - self.segments[:, :2]).T)
        longest = self.segments[np.lexsort((-lengths, self.wire_of_segment))[starts_of(sizes)]]
        self.anchors = (longest[:, :2] + longest[:, 2:]) / 2

    def worst(self, by_pair: Floats, first_pairs: Ints) -> Floats:
        """[copy, wire]: the largest value on each wire, for the copies whose pairs start at `first_pairs`."""
        if not len(self.pairs):
            return np.zeros((len(first_pairs), 0))
        return np.maximum.reduceat(by_pair[first_pairs[:, None] + self.pairs], self._pair_starts, axis=1)

    @cached_property
    def _subject_runs(self) -> tuple[Ints, Ints]:
        return np.concatenate(self.subjects), np.array([len(links) for links in self.subjects])

    def mean_over_subjects(self, by_link: Floats) -> Floats:
        """For a unit's wires, whose subjects are its links."""
        links, sizes = self._subject_runs
        return np.add.reduceat(by_link[links], starts_of(sizes)) / sizes

    def shown(self, fine: bool, layers: Sequence[int]) -> Flags:
        """A flag for each wire."""
        return (self.detail != (COARSE if fine else FINE)) & np.isin(self.layer, layers)

    def nearest(self, x: float, y: float, shown: Flags) -> tuple[int, float]:
        """The wire nearest to a point, and its distance."""
        candidates = np.flatnonzero(shown[self.wire_of_segment])
        if not len(candidates):
            return -1, np.inf
        distances = distances_to_segments(self.segments[candidates], x, y)
        return int(self.wire_of_segment[candidates[distances.argmin()]]), float(distances.min())
