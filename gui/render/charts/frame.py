"""Where a chart's key, axes and marks stand, in pixels."""

import math
from typing import Any

import numpy as np

from ....model.core.arrays import Floats
from ....model.present.charts.marks import Axis, Chart, Heat, Ticks
from ....model.present.diagram.wires import Rect
from ..ink import CENTRE, RIGHT, Ink
from ..lettering import elided, text_width
from .key import key_entries, key_height

_MAX_TICK_SHARE = 0.4  # of the chart's width, for the names of its rows
_MAX_ROW_STRETCH = 2.5  # or a lone bar fills a tall pane


def _in_range(axis: Axis) -> Ticks:
    low, high = sorted((axis.low, axis.high))
    slack = (high - low) * 1e-9
    return tuple(tick for tick in axis.ticks if low - slack <= tick[0] <= high + slack)


def _thinned(places: Floats, sizes: Floats) -> range:
    """Every tick, or every second, fourth and so on: the most that stay clear of each other."""
    step = 1
    while (np.abs(np.diff(places[::step])) < (sizes[::step][1:] + sizes[::step][:-1]) / 2).any():
        step *= 2
    return range(0, len(places), step)


class Frame:
    def __init__(self, chart: Chart, rect: Rect, size_px: int = 10, key_rows: int | None = None) -> None:
        """`key_rows` is for the window, where a tooltip has the rest of the caption."""
        self.chart, self.rect, self.size_px = chart, rect, size_px
        x, y, width, height = rect
        self.key = key_entries(chart, width, size_px, key_rows)
        widest = max((text_width(text, size_px) for _, text in chart.y.ticks), default=0)
        self._tick_px = min(math.ceil(widest), _MAX_TICK_SHARE * width)
        self.left = x + self._tick_px + 5 + (size_px + 5 if chart.y.title else 0)
        self.right = x + width - 1
        self.upper = y + key_height(self.key, size_px) + (2 if chart.rows else size_px * 0.7 + 2)
        ticks_px, title_px = size_px + 6, size_px + 3 if chart.x.title else 0
        self.margins_px = self.upper - y + ticks_px + title_px  # what the key and the x axis take of the height
        self.lower = max(y + height - ticks_px - title_px, self.upper + 4)
        if chart.rows:
            self.lower = min(self.lower, self.upper + chart.rows * chart.row_px * _MAX_ROW_STRETCH * size_px / 10)

    @property
    def area(self) -> Rect:
        return self.left, self.upper, self.right - self.left, self.lower - self.upper

    def across(self, values: Any) -> Any:
        low, high = self.chart.x.low, self.chart.x.high
        return self.left + (np.asarray(values, dtype=float) - low) / (high - low) * (self.right - self.left)

    def down(self, values: Any) -> Any:
        low, high = self.chart.y.low, self.chart.y.high
        return self.lower + (np.asarray(values, dtype=float) - low) / (high - low) * (self.upper - self.lower)

    def points(self, x: Any, y: Any) -> Floats:
        return np.column_stack([self.across(x), self.down(y)])

    def rects(self, x0: Any, x1: Any, y0: Any, y1: Any) -> Floats:
        """Cut to the area; those outside it have no width or no height."""
        x = np.sort([self.across(x0), self.across(x1)], axis=0).clip(self.left, self.right)
        y = np.sort([self.down(y0), self.down(y1)], axis=0).clip(self.upper, self.lower)
        return np.column_stack([x[0], y[0], x[1] - x[0], y[1] - y[0]])

    def values_at(self, x_px: float, y_px: float) -> tuple[float, float]:
        x, y = self.chart.x, self.chart.y
        return (
            x.low + (x_px - self.left) / (self.right - self.left) * (x.high - x.low),
            y.low + (y_px - self.lower) / (self.upper - self.lower) * (y.high - y.low),
        )

    def paint_axes(self, ink: Ink) -> None:
        chart, size, (x, _, width, _) = self.chart, self.size_px, self.rect
        ticks = _in_range(chart.x)
        places, widths = self.across([value for value, _ in ticks]), np.array([text_width(t, size) for _, t in ticks])
        centres = places.clip(x + widths / 2, x + width - widths / 2)  # those at the ends stay whole
        shown = _thinned(centres, widths + 6)
        ink.lines([(places[i], self.lower, places[i], self.lower + 3) for i in shown], "muted", 0.8)
        for i in shown:
            ink.text(ticks[i][1], float(centres[i]), self.lower + 4.5 + size / 2, size, "muted", CENTRE)
        ticks = _in_range(chart.y)
        places = self.down([value for value, _ in ticks])
        shown = _thinned(places, np.full(len(ticks), 1.25 * size))
        if not chart.rows:
            ink.lines([(self.left, places[i], self.right, places[i]) for i in shown], "faint", 0.6)
        for i in shown:
            ink.text(
                elided(ticks[i][1], self._tick_px + 1, size), self.left - 5, float(places[i]), size, "muted", RIGHT
            )
        if chart.x.title:
            ink.label([chart.x.title], (self.left, self.lower + size + 6, self.area[2], size * 1.2), size, "muted")
        if chart.y.title:
            with ink.at(x + size * 0.6, self.lower, degrees=-90):
                ink.label([chart.y.title], (0, -size, self.area[3], 2 * size), size, "muted")
        ink.lines([(self.left, self.lower, self.right, self.lower)], "muted", 0.8)


def wanted_height_px(
    chart: Chart, width_px: float, max_plot_px: float, size_px: int = 10, key_rows: int | None = None
) -> float:
    """With its key and axes."""
    if not chart.marks:
        return 4 * size_px
    frame = Frame(chart, (0, 0, width_px, max_plot_px), size_px, key_rows)
    plot_px = chart.rows * chart.row_px if chart.rows else max(0.42 * width_px, 150)
    if any(isinstance(mark, Heat) for mark in chart.marks):
        plot_px = min(plot_px, frame.area[2])
    return frame.margins_px + min(plot_px, max_plot_px)
