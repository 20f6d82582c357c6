"""A chart in pixel coordinates. pyqtgraph's own SVG exporter cannot read what current Qt writes."""

from typing import Any

import numpy as np

from ...model.present.charts.marks import Bars, Chart, Dots, Heat, Line, Note
from ...model.present.diagram.scene import RAMP_STEPS
from ...model.present.diagram.wires import Rect
from .chart_key import heat_steps, paint_key
from .ink import CENTRE, RIGHT, Ink, by_key
from .lettering import text_width, wrapped

_SIZE = 11


def paint_chart(ink: Ink, chart: Chart, rect: Rect) -> None:
    x, y, width, height = rect
    if not chart.marks:
        for i, line in enumerate(wrapped(chart.caption, width, 13)):
            ink.text(line, x + width / 2, y + height / 2 + 18 * i, 13, "muted", CENTRE)
        return
    upper = paint_key(ink, chart, x, y + 8, width, rows=4) + 20
    left = x + max((text_width(text, _SIZE) for _, text in chart.y.ticks), default=0) + (26 if chart.y.title else 8)
    right, lower = x + width - 14, y + height - 36

    def across(values: Any) -> Any:
        return left + (np.asarray(values, dtype=float) - chart.x.low) / (chart.x.high - chart.x.low) * (right - left)

    def down(values: Any) -> Any:
        return lower + (np.asarray(values, dtype=float) - chart.y.low) / (chart.y.high - chart.y.low) * (upper - lower)

    taken_to = -np.inf
    for value, text in chart.x.ticks:
        ink.lines([(across(value), lower, across(value), lower + 4)], "muted")
        if across(value) - text_width(text, _SIZE) / 2 > taken_to:
            taken_to = across(value) + ink.text(text, float(across(value)), lower + 13, _SIZE, "muted", CENTRE) / 2 + 4
    for value, text in chart.y.ticks:
        ink.lines([(left, down(value), right, down(value))], ink.theme.faded("faint", 0.6))
        ink.text(text, left - 6, float(down(value)), _SIZE, "muted", RIGHT)
    ink.text(chart.x.title, (left + right) / 2, lower + 29, _SIZE, "muted", CENTRE)
    with ink.at(x + 7, (upper + lower) / 2, degrees=-90):
        ink.text(chart.y.title, 0, 0, _SIZE, "muted", CENTRE)
    for mark in chart.marks:
        match mark:
            case Bars():
                rects = _rects(across(mark.x0), down(mark.y0), across(mark.x1), down(mark.y1))
                ink.boxes(rects, mark.colour, "muted" if ink.theme.name == "print" else None, width_px=0.5)
            case Line():
                points = np.column_stack([across(mark.x), down(mark.y)])
                ink.polyline(points, mark.colour, 1.8, mark.is_dashed)
            case Dots():
                ink.discs(
                    np.column_stack([across(mark.x), down(mark.y)]),
                    mark.size_px / 2,
                    mark.colour,
                    "muted" if ink.theme.name == "print" else None,
                    0.5,
                )
            case Heat():
                rows, columns = np.indices(mark.shares.shape).reshape(2, -1)
                cells = _rects(across(columns - 0.5), down(rows - 0.5), across(columns + 0.5), down(rows + 0.5)) + (
                    0,
                    0,
                    0.4,
                    0.4,
                )
                for step, batch in by_key(heat_steps(mark.shares).ravel(), cells):
                    ink.cells(batch, "unit" if step == RAMP_STEPS else f"r{step}")
            case Note():
                ink.text(
                    mark.text,
                    float(across(mark.x)),
                    float(down(mark.y)) + (0.5 - mark.anchor[1]) * 18,
                    _SIZE,
                    mark.colour,
                    mark.anchor[0],
                )
    ink.lines([(left, upper, left, lower), (left, lower, right, lower)], "muted")


def _rects(x0: Any, y0: Any, x1: Any, y1: Any) -> Any:
    return np.column_stack([np.minimum(x0, x1), np.minimum(y0, y1), np.abs(x1 - x0), np.abs(y1 - y0)])
