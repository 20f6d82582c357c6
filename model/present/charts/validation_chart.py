"""Predicted against measured."""

import numpy as np

from ...analysis.validation.compare import Prediction
from ...core.units import GIB, number_text
from .marks import Chart, Dots, Line, Mark, empty_chart, log_axis

# Figure: its unit, and how many of those make a second or a byte.
FIGURE_UNITS = {
    "step time": ("s", 1.0),
    "memory": ("GiB", 1 / GIB),
    "time per token": ("ms", 1e3),
    "throughput": ("tokens/s", 1.0),
    "time to first token": ("ms", 1e3),
    "collective time": ("µs", 1e6),
}


def plotted_figure(prediction: Prediction) -> str:
    figure = prediction.measurement.figure
    return "memory" if figure.endswith("memory") else figure


def _family_colour(number: int) -> str:
    """The colours of the eight rails, since there are more families than a chart has hues."""
    return f"rail{number}" if number < 8 else ("text", "danger", "accent")[number % 3]


def _tip(prediction: Prediction, unit: str, scale: float) -> str:
    run = prediction.measurement
    values = f"measured {number_text(run.measured * scale)}, predicted {number_text(prediction.predicted * scale)}"
    return f"{run.id}: {values} {unit} ({prediction.error:+.0%})\n{run.source}"


def validation_chart(predictions: list[Prediction], figure: str) -> Chart:
    chosen = [prediction for prediction in predictions if plotted_figure(prediction) == figure]
    if not chosen:
        return empty_chart("Predicted against measured", "No run has a figure to plot.")
    unit, scale = FIGURE_UNITS[figure]
    values = np.array([(p.measurement.measured, p.predicted) for p in chosen]) * scale
    x, y = log_axis(f"measured {figure}, {unit}", values, 8), log_axis(f"predicted, {unit}", values, 8)
    ends = np.log10([values.min(), values.max()])
    marks: list[Mark] = [Line("", "muted", ends, ends)]
    marks += [
        Line(name, "faint", ends, ends + np.log10(ratio), is_dashed=True)
        for name, ratio in (("±15%", 1.15), ("", 0.85))
    ]
    families = [p.measurement.family if p.measurement.is_asserted else "outside the targets" for p in chosen]
    for number, family in enumerate(dict.fromkeys(families)):
        rows = [row for row, name in enumerate(families) if name == family]
        tips = [_tip(chosen[row], unit, scale) for row in rows]
        measured, predicted = np.log10(values[rows]).T
        subjects = [chosen[row].measurement for row in rows]
        marks.append(Dots(family, _family_colour(number), measured, predicted, 7, tips, subjects))
    return Chart("Predicted against measured", x, y, marks)
