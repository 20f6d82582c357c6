"""Drawn lines as connectors: each runs from one box to another."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ....model.core.arrays import Floats
from ..recording import Shape
from .picture import chains_of

_REACH_PX = 2.5
LOOSE = -1


class Connector(NamedTuple):
    shape: Shape  # for its style
    points: Floats
    source: int  # a box, or LOOSE
    target: int

    def reversed(self) -> "Connector":
        return Connector(self.shape, self.points[::-1], self.target, self.source)


def place_of(point: Floats) -> tuple[float, float]:
    return round(float(point[0]), 1), round(float(point[1]), 1)


def _box_at(point: Floats, rects: Floats, is_frame: Floats) -> int:
    """The nearest part that the point lies on, or else the frame on whose edge it lies."""
    beyond = np.maximum(rects[:, :2] - point, point - rects[:, :2] - rects[:, 2:]).max(axis=1)
    distances = np.where(is_frame, np.abs(beyond), np.maximum(beyond, 0))
    near = np.flatnonzero(distances <= _REACH_PX)
    if not len(near):
        return LOOSE
    return int(near[np.lexsort((rects[near, 2:].prod(axis=1), distances[near].round(1), is_frame[near]))[0]])


def connectors_of(shapes: Iterable[Shape], rects: Floats, is_frame: Floats) -> list[Connector]:
    """Two lines that meet where there is no part are one, as a cable is inside its box and outside it."""
    boxes: dict[tuple[float, float], int] = {}

    def box_at(point: Floats) -> int:
        if (place := place_of(point)) not in boxes:
            boxes[place] = _box_at(point, rects, is_frame)
        return boxes[place]

    chains = [(shape, points) for shape in shapes for points in chains_of(shape)]
    found = {
        i: Connector(shape, points, box_at(points[0]), box_at(points[-1])) for i, (shape, points) in enumerate(chains)
    }
    meetings = defaultdict(list)
    for index, (_, points, *ends) in found.items():
        for point, box in zip(points[[0, -1]], ends, strict=True):
            if box == LOOSE or is_frame[box]:
                meetings[place_of(point)].append(index)
    successor: dict[int, int] = {}  # of a connector that has been joined to another
    for place, indices in meetings.items():
        for i in range(len(indices)):
            while indices[i] in successor:
                indices[i] = successor[indices[i]]
        if len(indices) == len(set(indices)) == 2:
            first, second = found[indices[0]], found.pop(indices[1])
            first = first if place_of(first.points[-1]) == place else first.reversed()
            second = second if place_of(second.points[0]) == place else second.reversed()
            found[indices[0]] = first._replace(
                points=np.vstack([first.points, second.points[1:]]), target=second.target
            )
            successor[indices[1]] = indices[0]
    return list(found.values())
