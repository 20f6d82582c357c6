"""The planner's layouts. Training trades speed against memory, and serving each user's speed against each GPU's."""

from functools import partial

import numpy as np

from ...analysis.planning.frontier import Frontier
from ...analysis.planning.serving_survey import Limits
from ...analysis.planning.survey import Survey
from ...core.units import GIB, gib_text, number_text, seconds_text
from ...engine.report import Report
from ..studies.plan import Plan
from .marks import Chart, Dots, Line, Mark, Tag, empty_chart, linear_axis, whole_axis

_MAX_DOTS = 1200
_SLOWEST_SHOWN = 2.5  # times the best
_FULLEST_SHOWN = 1.6  # times the capacity
_SYSTEM_COLOURS = ("c1", "c0", "c4", "c2", "c5", "c3")


def plan_chart(found: Plan) -> Chart:
    """A dot's subject is a Scenario, or a function that makes one."""
    if isinstance(found.survey, Survey):
        return _training_chart(found, found.survey)
    return _frontier_chart([each for each in found.frontiers if len(each.points)], found, found.survey.limits)


def _training_chart(found: Plan, survey: Survey) -> Chart:
    title = "Step time against memory"
    if not found.reports:
        return empty_chart(title, "There is no layout to plot.")
    columns, front = survey.columns, survey.pareto_front()
    capacity = float((columns["memory_bytes"] - columns["over_bytes"]).max())
    winner = found.reports[0]
    # Where the batch varies, only the time for the same tokens compares.
    step_tokens = (winner.step_time_s or 0) * (winner.tokens_per_s or 0)
    x, y = columns["memory_bytes"] / GIB, columns["s_per_token"] * step_tokens
    is_shown = (columns["memory_bytes"] < _FULLEST_SHOWN * capacity) & (y < y[front[0]] * _SLOWEST_SHOWN)
    front = front[is_shown[front]]

    def tip(index: int) -> str:
        settings = survey.settings_of(index).items()
        shown = [f"{key} {value}" for key, value in settings if value not in (None, 1, ()) and key != "global_batch"]
        return f"About {seconds_text(y[index])}, {gib_text(x[index] * GIB)}\n{', '.join(shown)}"

    marks: list[Mark] = []
    for name, colour, chosen in (
        ("Does not fit", "faint", ~columns["is_usable"]),
        ("Fits", "c6", columns["is_usable"]),
    ):
        indices = np.flatnonzero(chosen & is_shown)
        indices = indices[:: len(indices) // _MAX_DOTS + 1]
        marks.append(Dots(name, colour, x[indices], y[indices], 4))
    top, bottom = float(y[is_shown].max()), float(y[is_shown].min()) * 0.92
    subjects = [partial(found.scenario_at, index) for index in front.tolist()]
    marks += [
        Line("Capacity", "danger", [capacity / GIB] * 2, [bottom, top], is_dashed=True),
        Line("", "c1", x[front], y[front]),
        Dots("Pareto front", "c1", x[front], y[front], 7, [tip(i) for i in front.tolist()], subjects),
        Dots("Best", "text", [winner.fullest_bytes / GIB], [winner.step_time_s], 11, ["The best"], [winner.scenario]),
    ]
    return Chart(
        title,
        linear_axis("GiB on the fullest GPU", max(float(x[is_shown].max()), capacity / GIB) * 1.03, ticks=8),
        linear_axis("step", top, bottom, text=seconds_text),
        marks,
        "Click a layout on the front to apply it.",
    )


def _point_tip(frontier: Frontier, point: int) -> str:
    row = {key: values[frontier.points[point]] for key, values in frontier.survey.columns.items()}

    def degrees(prefix: str) -> str:
        sizes = {key.upper(): row.get(prefix + key, 1) for key in ("tp", "pp", "dp", "ep")}
        return " ".join(f"{name}{size}" for name, size in sizes.items() if size > 1) or "1 GPU"

    layout = f"prefill {degrees('prefill_')}, decode {degrees('')}" if row["prefill_tp"] else degrees("")
    user, gpu = number_text(frontier.user_tokens_per_s[point]), number_text(frontier.gpu_tokens_per_s[point])
    return f"{frontier.name}: about {gpu} tokens/s a GPU, {user} a user\n{layout}, batch {row['batch']:,}"


def _first_row_dot(best: Report, gpus: int) -> Dots:
    x, y = 1 / (best.tpot_s or np.inf), (best.tokens_per_s or 0) / gpus
    return Dots("First row", "text", [x], [y], 11, ["The first row of the table"], [best.scenario])


def _frontier_chart(frontiers: list[Frontier], found: Plan, limits: Limits) -> Chart:
    title = "Throughput against speed for each user"
    if not frontiers:
        return empty_chart(title, "There is no layout to plot.")
    marks: list[Mark] = []
    for number, frontier in enumerate(frontiers):
        x, y = frontier.user_tokens_per_s, frontier.gpu_tokens_per_s
        colour = _SYSTEM_COLOURS[number % len(_SYSTEM_COLOURS)]
        tips = [_point_tip(frontier, point) for point in range(len(x))]
        subjects = [partial(frontier.scenario_at, point) for point in range(len(x))]
        marks += [Line("", colour, x, y), Dots(frontier.name, colour, x, y, 6, tips, subjects)]
        if len(frontiers) > 1:  # so that the curves can be told apart without colour
            marks.append(Tag(frontier.survey.space.cluster.wiring.machine.name, x[0], y[0]))
    x_axis = whole_axis("tokens/s a user", max(each.user_tokens_per_s.max() for each in frontiers), 8)
    y_axis = whole_axis("tokens/s a GPU", 1.05 * max(each.gpu_tokens_per_s.max() for each in frontiers))
    if 0 < (least := 1 / limits.tpot_s) < x_axis.high:
        name = f"Limit, {seconds_text(limits.tpot_s)} a token"
        marks.append(Line(name, "danger", [least] * 2, [0, y_axis.high], is_dashed=True))
    if found.reports:
        marks.append(_first_row_dot(found.reports[0], found.space.gpus_offered))
    return Chart(title, x_axis, y_axis, marks, "Estimated. Click a point to apply it.")
