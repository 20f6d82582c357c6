"""The planner's layouts: speed against memory, with the Pareto front."""

import numpy as np

from ...core.units import GIB, gib_text, number_text, seconds_text
from ..studies.plan import Plan
from .marks import Chart, Dots, Line, Mark, empty_chart, linear_axis

_MAX_DOTS = 1200
_SLOWEST_SHOWN = 2.5  # times the best
_FULLEST_SHOWN = 1.6  # times the capacity


def plan_chart(found: Plan, is_serving: bool) -> Chart:
    """A dot's subject is its place in the survey, or the Scenario of a routed layout."""
    title = "Throughput against memory" if is_serving else "Step time against memory"
    if not found.reports:
        return empty_chart(title, "There is no layout to plot.")
    columns, front = found.survey.columns, found.survey.pareto_front()
    capacity = float((columns["memory_bytes"] - columns["over_bytes"]).max())
    x, y = columns["memory_bytes"] / GIB, 1 / columns["s_per_token"] if is_serving else columns["time_s"]
    best = columns["s_per_token"][front[0]]
    is_shown = (columns["memory_bytes"] < _FULLEST_SHOWN * capacity) & (
        columns["s_per_token"] < best * (1e9 if is_serving else _SLOWEST_SHOWN)
    )
    front = front[is_shown[front]]

    def tip(index: int) -> str:
        keys = found.survey.settings_of(index)
        speed = f"{number_text(y[index])} tokens/s" if is_serving else seconds_text(y[index])
        return f"About {speed}, {gib_text(x[index] * GIB)}\n" + ", ".join(
            f"{key} {value}" for key, value in keys.items() if value not in (None, 1) and key != "global_batch"
        )

    marks: list[Mark] = []
    for name, colour, chosen in (
        ("Too full or too slow" if is_serving else "Does not fit", "faint", ~columns["is_usable"]),
        ("Fits", "c6", columns["is_usable"]),
    ):
        indices = np.flatnonzero(chosen & is_shown)
        indices = indices[:: len(indices) // _MAX_DOTS + 1]
        marks.append(Dots(name, colour, x[indices], y[indices], 4))
    top = float(y[is_shown].max())
    bottom = 0.0 if is_serving else float(y[is_shown].min()) * 0.92
    marks.append(Line("Capacity", "danger", [capacity / GIB] * 2, [bottom, top], is_dashed=True))
    marks += [
        Line("", "c1", x[front], y[front]),
        Dots("Pareto front", "c1", x[front], y[front], 7, [tip(i) for i in front.tolist()], front.tolist()),
    ]
    winner = found.reports[0]
    place = [winner.fullest_bytes / GIB], [winner.tokens_per_s if is_serving else winner.step_time_s]
    marks.append(Dots("Best", "text", *place, 11, ["The best layout"], [winner.scenario]))
    y_axis = linear_axis("tokens/s", top * 1.05) if is_serving else linear_axis("step", top, bottom, text=seconds_text)
    return Chart(
        title,
        linear_axis("GiB on the fullest GPU", max(float(x[is_shown].max()), capacity / GIB) * 1.03, ticks=8),
        y_axis,
        marks,
        "Click a layout on the front to apply it.",
    )
