"""A job's time by cause and its memory by part, as stacked bars."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...core.arrays import Floats
from ...core.units import (
    GIB,
    gib_text,
    seconds_text,
    share_text,
)
from ...cost.site import CAUSES
from ...engine.report import Report
from ...engine.titles import CAUSE_TITLES, PART_TITLES
from ..inspection.sections import Explain
from .marks import (
    CAUSE_COLOURS,
    Axis,
    Bars,
    Chart,
    Line,
    Mark,
    empty_chart,
    rows_axis,
    time_axis,
    whole_axis,
)

_PART_COLOURS = dict(zip(PART_TITLES, ("c5", "c1", "c3", "c2", "c4", "c6"), strict=True))
_MAX_MEMORY_BARS = 72
_BAR_PARTS = [
    *((CAUSE_TITLES[cause], CAUSE_COLOURS[cause], f"time_s.{cause}") for cause in CAUSES),
    ("Others' prefills", "c6", "tpot_s"),
]


def _bar_s(report: Report) -> list[float]:
    """A serving job's bar goes on past its decode step, to the time for a token."""
    gained = report.shards.layout.accepted_length if report.shards else 1  # tokens in a step
    times_s = [(report.time_s or {}).get(cause, 0.0) / gained for cause in CAUSES]
    stalls_s = (report.tpot_s or 0) - sum(times_s)
    return [*times_s, stalls_s if stalls_s > 1e-9 and not report.scenario.job.prefill else 0.0]


def step_time_chart(rows: Sequence[tuple[str, Report]]) -> Chart:
    """One stacked bar for each report."""
    times = np.array([_bar_s(report) for _, report in rows])
    if not times.any():
        return empty_chart("Step time by cause", rows[0][1].problems[0])
    ends, y = times.cumsum(axis=1), np.arange(len(rows))
    marks: list[Mark] = [
        Bars(
            title,
            colour,
            ends[:, i] - times[:, i],
            ends[:, i],
            y - 0.42,
            y + 0.42,
            Explain(figure),
            partial(_part_labels, title, times[:, i]),
            partial(_part_tip, title, times[:, i], ends[:, -1]),
        )
        for i, (title, colour, figure) in enumerate(_BAR_PARTS)
        if times[:, i].any()
    ]
    title = "Time per token by cause" if rows[-1][1].tpot_s else "Step time by cause"
    return Chart(title, time_axis(1.01 * ends.max()), rows_axis([name for name, _ in rows]), marks)


def _part_labels(title: str, times_s: Floats, row: int) -> list[str]:
    time = seconds_text(times_s[row])
    return [f"{title} {time}", f"{title.removesuffix(' traffic')} {time}", time]


def _part_tip(title: str, times_s: Floats, totals_s: Floats, row: int) -> str:
    return f"{title}: {seconds_text(times_s[row])}, {share_text(times_s[row] / totals_s[row])}"


def _size_labels(sizes_gib: Floats, bar: int) -> list[str]:
    return [f"{sizes_gib[bar]:,.1f}"]


def _size_tip(title: str, sizes_gib: Floats, bar: int) -> str:
    return f"{title}: {gib_text(float(sizes_gib[bar]) * GIB)}"


def memory_chart(report: Report) -> Chart:
    """A large system has one bar for each run of GPUs: the fullest of them."""
    title = "Memory per GPU"
    if not report.memory:
        return empty_chart(title, report.problems[0])
    order = report.cluster.slots(None)
    run = math.ceil(len(order) / _MAX_MEMORY_BARS)
    runs = np.pad(order, (0, -len(order) % run), mode="edge").reshape(-1, run)
    shown = runs[np.arange(len(runs)), report.memory_use.fill[runs].argmax(axis=1)]
    x, base = np.arange(len(shown)), np.zeros(len(shown))
    marks: list[Mark] = []
    for part, colour in _PART_COLOURS.items():
        sizes = report.memory_use.part_bytes(part)[shown] / GIB
        if sizes.any():
            labels, tip = partial(_size_labels, sizes), partial(_size_tip, PART_TITLES[part], sizes)
            spans = x - 0.4, x + 0.4, base, base + sizes
            marks.append(Bars(PART_TITLES[part], colour, *spans, Explain(f"memory.{part}"), labels, tip))
            base = base + sizes
    capacity = report.cluster.memory_bytes[shown] / GIB
    name = f"Capacity, {gib_text(capacity[0] * GIB)}" if np.ptp(capacity) == 0 else "Capacity"
    marks.append(Line(name, "danger", (x[:, None] + (-0.5, 0.5)).ravel(), np.repeat(capacity, 2), is_dashed=True))
    ticks = tuple((float(i), report.cluster.device_name(runs[i, 0]).partition(" (")[0]) for i in x)
    caption = f"Each bar is the fullest of {run} GPUs." if run > 1 else ""
    return Chart(
        title,
        Axis("", -0.6, len(x) - 0.4, ticks),
        whole_axis("GiB", max(base.max(), capacity.max()), 8),
        marks,
        caption,
    )
