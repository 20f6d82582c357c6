"""Arrays of shapes, one to a row. A rect is x, y, width and height, and a segment is x and y of each of its ends."""

from typing import Any

import numpy as np

from ...model.core.arrays import Floats


def grown(rects: Any, margin_px: Any) -> Floats:
    return np.asarray(rects) + np.multiply(margin_px, (-1, -1, 2, 2))


def centres_of(rects: Floats) -> Floats:
    return rects[..., :2] + rects[..., 2:] / 2


def outline_segments(rects: Floats) -> Floats:
    return corners_of(rects)[:, [0, 1, 2, 1, 2, 1, 2, 3, 2, 3, 0, 3, 0, 3, 0, 1]].reshape(-1, 4)


def rects_around(segments: Floats) -> Floats:
    starts, ends = segments[:, :2], segments[:, 2:]
    return np.hstack([np.minimum(starts, ends), np.abs(ends - starts)])


def lengths_of(segments: Floats) -> Floats:
    return np.hypot(segments[..., 2] - segments[..., 0], segments[..., 3] - segments[..., 1])


def inside(rects: Floats, area: Any, slack_px: float = 0.01) -> Any:
    area = np.asarray(area)
    low, high = area[..., :2] - slack_px, area[..., :2] + area[..., 2:] + slack_px
    return ((rects[..., :2] >= low) & (rects[..., :2] + rects[..., 2:] <= high)).all(axis=-1)


def spans_inside(segments: Floats, areas: Floats) -> tuple[Floats, Floats]:
    """The shares of its length at which each segment enters and leaves an area, by Liang and Barsky's method."""
    start, step = segments[..., :2], segments[..., 2:] - segments[..., :2]
    step = np.where(step == 0, 1e-12, step)
    near, far = (areas[..., :2] - start) / step, (areas[..., :2] + areas[..., 2:] - start) / step
    return np.minimum(near, far).max(axis=-1).clip(0, 1), np.maximum(near, far).min(axis=-1).clip(0, 1)


def pieces_of(segments: Floats, enters: Floats, leaves: Floats) -> Floats:
    """What lies between those shares of each segment's length."""
    start, step = segments[..., :2], segments[..., 2:] - segments[..., :2]
    return np.hstack([start + step * enters[:, None], start + step * leaves[:, None]])[enters < leaves]


def corners_of(rects: Floats) -> Floats:
    """Left, top, right and bottom."""
    return np.hstack([rects[:, :2], rects[:, :2] + rects[:, 2:]])


def rects_at(points: Floats) -> Floats:
    """Of no size."""
    return np.hstack([points, np.zeros_like(points)])


def segments_through(points: Floats) -> Floats:
    return np.hstack([points[:-1], points[1:]])
