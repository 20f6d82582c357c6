"""Draws a chart. The screen and every export go through here."""

from typing import Any

import numpy as np

from ....model.present.charts.marks import Bars, Dots, Frames, Heat, Line, Note, Tag
from ..geometry import centres_of, grown, lengths_of, rects_at, segments_through
from ..ink import CENTRE, Ink
from ..lettering import text_width, wrapped
from ..room import Room, leaders
from .bars import label_bars, paint_bars
from .colours import chart_colours
from .frame import Frame
from .heat import label_heat, paint_heat
from .key import paint_key

_PICK_RADIUS_PX = 9
_TAG_REACHES_PX = (1, 8, 18, 30, 46)
_MIN_FRAMED_PX = 9


def paint_chart(ink: Ink, frame: Frame) -> None:
    chart, size, (x, y, width, height) = frame.chart, frame.size_px, frame.rect
    if not chart.marks:
        ink.paragraph(wrapped(chart.caption, width, size + 2), x + width / 2, y + height / 2, size + 2, "muted")
        return
    with chart_colours(ink):
        with ink.layer("Key"):
            paint_key(ink, frame.key, x, y, size)
        with ink.layer("Axes"):
            frame.paint_axes(ink)
        with ink.layer("Marks"):
            for mark in chart.marks:
                _paint_mark(ink, frame, mark)
        with ink.layer("Labels"):
            for mark in chart.marks:
                _label_mark(ink, frame, mark)
            if tags := [mark for mark in chart.marks if isinstance(mark, Tag)]:
                with ink.at(frame.left, frame.upper):
                    _paint_tags(ink, frame, tags)


def _paint_mark(ink: Ink, frame: Frame, mark: object) -> None:
    match mark:
        case Bars():
            paint_bars(ink, frame, mark)
        case Heat():
            paint_heat(ink, frame, mark)
        case Line():
            ink.polyline(frame.points(mark.x, mark.y), mark.colour, 1.1 if mark.is_dashed else 1.6, mark.is_dashed)
        case Dots():
            is_ringed = mark.size_px > 5 and len(mark.x) < 300
            ink.discs(frame.points(mark.x, mark.y), mark.size_px / 2, mark.colour, "canvas" if is_ringed else None, 0.6)
        case Frames():
            rects = frame.rects(mark.x - 0.5, mark.x + 0.5, mark.y - 0.5, mark.y + 0.5)
            rects = rects[(rects[:, 2:] > 0).all(axis=1)]
            if rects[:, 2:].max(axis=0, initial=0).min() >= _MIN_FRAMED_PX:
                ink.boxes(grown(rects, -1.5), None, "canvas")
                ink.boxes(grown(rects, -0.5), None, "text")
            else:
                ink.cells(rects, "canvas")
                ink.cells(rects + rects[:, [2, 3, 2, 3]] * (0.2, 0.2, -0.4, -0.4), "text")


def _label_mark(ink: Ink, frame: Frame, mark: object) -> None:
    match mark:
        case Bars() if mark.labels:
            label_bars(ink, frame, mark)
        case Heat():
            label_heat(ink, frame, mark)
        case Note():
            y = float(frame.down(mark.y)) + (0.5 - mark.anchor[1]) * 18
            x, width = float(frame.across(mark.x)), text_width(mark.text, frame.size_px)
            x = min(x - width * mark.anchor[0], frame.right - width)
            ink.text(mark.text, x, y, frame.size_px, mark.colour)


def _paint_tags(ink: Ink, frame: Frame, tags: list[Tag]) -> None:
    """Each stands clear of the marks and of the others, or is left out."""
    corner, room = np.array(frame.area[:2]), Room(*frame.area[2:])
    for mark in frame.chart.marks:
        if isinstance(mark, Line | Dots):
            points = frame.points(mark.x, mark.y) - corner
            if isinstance(mark, Line):
                room.take_lines(segments_through(points), 3)
            else:
                room.take(grown(rects_at(points), mark.size_px / 2), 1)
    for tag in tags:
        anchor = (*(frame.points([tag.x], [tag.y])[0] - corner), 0, 0)
        size = text_width(tag.text, frame.size_px) + 2, frame.size_px + 2
        rects = room.around(grown(anchor, 5), size, _TAG_REACHES_PX)
        lines, is_free = leaders(anchor, rects), room.cost_of(rects) < 0.5
        if is_free.any():
            best = np.where(is_free, lengths_of(lines).round() + 2 * room.cost_along(lines), np.inf).argmin()
            if lengths_of(lines[best]) > 10:
                ink.lines(lines[best, None], "muted", 0.5)
                room.take_lines(lines[best], 1)
            ink.cells(grown(rects[best, None], -0.5), "canvas")  # over the grid
            x, y = centres_of(rects[best]).tolist()
            ink.text(tag.text, x, y, frame.size_px, tag.colour, CENTRE)
            room.take(rects[best], 30)


def mark_at(frame: Frame, x_px: float, y_px: float) -> tuple[str, Any]:
    """The tip and the subject of the topmost mark at a point."""
    if y_px < frame.upper:
        return frame.chart.caption, None
    x, y = frame.values_at(x_px, y_px)
    for mark in reversed(frame.chart.marks):
        if isinstance(mark, Dots) and len(mark.tips):
            distances = np.hypot(*(frame.points(mark.x, mark.y) - (x_px, y_px)).T)
            if distances[nearest := int(distances.argmin())] <= _PICK_RADIUS_PX:
                return mark.tips[nearest], mark.subjects[nearest] if len(mark.subjects) else None
        elif isinstance(mark, Bars) and mark.name:
            hits = np.flatnonzero((mark.x0 <= x) & (x <= mark.x1) & (mark.y0 <= y) & (y <= mark.y1)).tolist()
            if hits:
                return mark.tip(hits[0]) if mark.tip else mark.name, mark.subject
        elif isinstance(mark, Heat) and 0 <= round(y) < len(mark.shares) and 0 <= round(x) < len(mark.shares):
            return mark.tip(round(y), round(x)), None
    return "", None
