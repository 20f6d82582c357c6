"""A chart's legend and caption, for the screen and for exports."""

import numpy as np

from ...model.present.charts.marks import Bars, Chart, Dots, Heat, Line
from ...model.present.diagram.scene import RAMP_STEPS
from .ink import Ink
from .lettering import elided, text_width

KEY_ROW_PX = 18
_SIZE = 10


def paint_key(ink: Ink, chart: Chart, left: float, y: float, width: float, rows: int = 1) -> float:
    """Returns the y of the last row used."""
    x, last_y = left, y + (rows - 1) * KEY_ROW_PX
    for mark in chart.marks:
        if isinstance(mark, Heat):
            for text, share in mark.levels:
                ink.boxes((x + 2, y - 5, 10, 10), f"r{heat_steps(np.array(share))}", "border", 2)
                x += 17 + ink.text(text, x + 17, y, _SIZE) + 12
        elif isinstance(mark, Bars | Line | Dots) and mark.name:
            if x + 20 + text_width(mark.name, _SIZE) > left + width:
                if y >= last_y:
                    return y
                x, y = left, y + KEY_ROW_PX
            if isinstance(mark, Line):
                ink.lines([(x, y, x + 13, y)], mark.colour, 2, mark.is_dashed)
            else:
                ink.boxes((x + 2, y - 5, 10, 10), mark.colour, "border", 5 if isinstance(mark, Dots) else 2)
            x += 17 + ink.text(mark.name, x + 17, y, _SIZE) + 12
    if chart.marks and chart.caption:
        if x + text_width(chart.caption, _SIZE) > left + width and y < last_y:
            x, y = left, y + KEY_ROW_PX
        if left + width - x > 60:
            ink.text(elided(chart.caption, left + width - x, _SIZE), x, y, _SIZE, "muted")
    return y


def heat_steps(shares: np.ndarray) -> np.ndarray:
    """A blank cell gets the step after the last."""
    return np.where(np.isnan(shares), RAMP_STEPS, np.nan_to_num(shares).clip(0, 1) * (RAMP_STEPS - 1) + 0.5).astype(int)
