"""Arrows for the shards that stand elsewhere than before."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ....model import Report
from ....model.core.arrays import Floats, Ints
from ....model.present.diagram.wires import Rect, bounds, middle
from ..callouts import room_among
from ..geometry import grown, inside, rects_at, segments_through
from ..ink import Ink
from ..recording import Shape
from ..room import Room

_MAX_ARROWS = 24
_HEAD_PX = 6.5
_BENDS = (1, 0.75, 1.3, -1, -0.75, 1.7, -1.3, 2.4, -2.4, 3.4, -3.4, 0.4, -0.4)  # the best first
_ARROW_COST = 4
_MIN_MARK_PX = 6


class Bundle(NamedTuple):
    """The moves that share an arrow."""

    source: Floats
    target: Floats
    is_swap: bool


def moves_between(before: Report, after: Report) -> Ints:
    """Rows of the device that a shard has left and the one that it has come to. Other layouts have no such shards."""
    moves = [np.empty((0, 2), dtype=np.intp)]
    if before.scenario.system == after.scenario.system:
        for old, new in zip(before.jobs, after.jobs, strict=False):
            if old.shards and new.shards and len(old.placement) == len(new.placement) and _same_ranks(old, new):
                moves.append(np.column_stack([old.placement, new.placement])[old.placement != new.placement])
    return np.concatenate(moves)


def _same_ranks(old: Report, new: Report) -> bool:
    keys = ("kind", "tp", "pp", "cp", "dp")
    return all(getattr(old.scenario.job, key) == getattr(new.scenario.job, key) for key in keys)


def bundles_of(moves: Ints, rects: Floats, unit_of: Ints) -> list[Bundle]:
    """Many moves go by box or rack, and then by runs of those."""
    keys, places, run = np.arange(len(rects)), unit_of, 1
    while len(np.unique(np.sort(keys[moves], axis=1), axis=0)) > _MAX_ARROWS:
        keys, run = places // run, 2 * run
    members = defaultdict(list)
    for move, (source, target) in zip(moves.tolist(), keys[moves].tolist(), strict=True):
        members[source, target].append(move)
    bundles = []
    for (source, target), alike in members.items():
        is_swap = (target, source) in members
        if source <= target or not is_swap:
            sources, targets = np.array(alike).T
            bundles.append(Bundle(_mark(bounds(rects[sources])), _mark(bounds(rects[targets])), is_swap))
    return bundles


def _mark(rect: Rect) -> Floats:
    return grown(rect, max(1.5, (_MIN_MARK_PX - min(rect[2:])) / 2))


def _curve(source: Floats, target: Floats, bend: float) -> Floats:
    """It bows upward if `bend` is positive, and is drawn only between the edges of its ends."""
    start, end = np.array(middle(source)), np.array(middle(target))
    step = end - start
    aside = np.array([step[1], -step[0]]) * (1 if step[0] >= 0 else -1) / max(float(np.hypot(*step)), 1e-6)
    bow = min(0.12 * np.hypot(*step), 30) + 0.55 * min(np.abs(aside) @ source[2:], 60) + 8
    along = np.linspace(0, 1, int(np.clip(np.hypot(*step) / 2, 60, 160)))[:, None]
    points = start + step * along + aside * bend * bow * 4 * along * (1 - along)
    is_on_end = [((points > rect[:2]) & (points < rect[:2] + rect[2:])).all(axis=1) for rect in (source, target)]
    return points[~np.any(is_on_end, axis=0)]


def _clearest_curve(source: Floats, target: Floats, room: Room) -> Floats:
    def cost(points: Floats) -> float:
        is_lost = len(points) < 3 or points.min() < 0 or (points > room.size).any()
        return np.inf if is_lost else room.cost_of(grown(rects_at(points), 1)).sum()

    curves = [_curve(source, target, bend) for bend in _BENDS]
    best = min(range(len(curves)), key=lambda i: cost(curves[i]) * (1 + 0.05 * i))
    room.take_lines(segments_through(curves[best]), _ARROW_COST)
    return curves[best]


def _head(points: Floats) -> Floats:
    """At the last point."""
    behind = points[max(int((np.hypot(*(points - points[-1]).T) > _HEAD_PX).sum()) - 1, 0)] - points[-1]
    back = behind / max(float(np.hypot(*behind)), 1e-6) * _HEAD_PX
    aside = np.array([back[1], -back[0]]) * 0.45
    return points[-1] + np.array([(0, 0), back + aside, back - aside])


def outline_moved(ink: Ink, bundles: list[Bundle], is_after: bool) -> None:
    """Where the shards that move stand, before or after."""
    for source, target, is_swap in bundles:
        end = target if is_after else source
        ink.boxes([source, target] if is_swap else end, None, "text", 3, 1.3)


def paint_arrows(ink: Ink, bundles: list[Bundle], shapes: list[Shape], size: tuple[float, float]) -> None:
    """Each takes the bow that crosses the least, and passes behind any words that are still in its way."""
    room, words = room_among(shapes, *size), np.reshape([shape.rows for shape in shapes if shape.words], (-1, 4))
    for source, target, is_swap in bundles:
        if len(points := _clearest_curve(source, target, room)) > 2:
            shaft = points[2 if is_swap else 0 : -2] if len(points) > 8 else points
            is_behind = inside(rects_at(shaft)[:, None], words, 1).any(axis=1)
            runs = [run[1:] for run in np.split(np.vstack([shaft[:1], shaft]), np.flatnonzero(is_behind) + 1)]
            for colour, width_px in (("canvas", 3.4), ("text", 1.4)):
                for run in (run for run in runs if len(run) > 1):
                    ink.polyline(run, colour, width_px)
            ink.polygon(_head(points), "text")
            if is_swap:
                ink.polygon(_head(points[::-1]), "text")
