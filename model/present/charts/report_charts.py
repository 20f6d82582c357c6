"""The charts of one report."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...analysis.calibration import measured_devices
from ...core.arrays import Floats
from ...core.errors import ShardscopeError
from ...core.units import (
    GIB,
    bytes_text,
    gib_text,
    number_text,
    plural,
    ranges_text,
    seconds_text,
    share_text,
)
from ...cost.site import CAUSES
from ...engine.report import Report
from ...engine.titles import CAUSE_TITLES, PART_TITLES
from ...network.algorithms import Algorithm, Operation, bus_factor
from ...network.collectives import Collective
from ..inspection.sections import Explain
from .marks import (
    CAUSE_COLOURS,
    Axis,
    Bars,
    Chart,
    Dots,
    Line,
    Mark,
    Tag,
    empty_chart,
    rows_axis,
    time_axis,
    whole_axis,
)

_PART_COLOURS = dict(zip(PART_TITLES, ("c5", "c1", "c3", "c2", "c4", "c6"), strict=True))
_LINE_COLOURS = ("c1", "c4", "c0", "c2", "c5")
_MAX_MEMORY_BARS = 72
_ALGORITHM_TITLES = {
    "ring": "Ring",
    "tree": "Tree",
    "nvls": "In-switch (NVLS)",
    "pat": "Aggregated trees (PAT)",
    "direct": "Direct",
}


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


def memory_chart(report: Report) -> Chart:
    """A large system has one bar for each run of GPUs: the fullest of them."""
    title = "Memory per GPU"
    if not report.memory:
        return empty_chart(title, report.problems[0])
    order = report.cluster.slots(None)
    run = -(-len(order) // _MAX_MEMORY_BARS)
    runs = np.pad(order, (0, -len(order) % run), mode="edge").reshape(-1, run)
    shown = runs[np.arange(len(runs)), report.memory_use.fill[runs].argmax(axis=1)]
    x, base = np.arange(len(shown)), np.zeros(len(shown))
    marks: list[Mark] = []
    for part, colour in _PART_COLOURS.items():
        sizes = report.memory_use.part_bytes(part)[shown] / GIB
        if sizes.any():
            bars = Bars(PART_TITLES[part], colour, x - 0.4, x + 0.4, base, base + sizes, Explain(f"memory.{part}"))
            marks.append(
                bars._replace(
                    labels=lambda i, sizes=sizes: [f"{sizes[i]:,.1f}"],
                    tip=lambda i, sizes=sizes, part=part: f"{PART_TITLES[part]}: {gib_text(float(sizes[i]) * GIB)}",
                )
            )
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


def collective_chart(report: Report, devices: Sequence[int], operation: Operation, forced: Algorithm | None) -> Chart:
    title = "Bus bandwidth against message size"
    try:
        collective = Collective(report.cluster, devices, operation)
        large = collective.run(GIB, forced)
    except ShardscopeError as error:
        return empty_chart(
            title,
            str(error)
            if len(devices) > 1
            else "Select two or more GPUs: Ctrl-click them, or Shift-drag a box around them.",
        )
    powers = np.arange(10, 34.1, 0.5)
    curves = {algorithm: collective.bus_GBps(2**powers, algorithm) for algorithm in collective.algorithms}
    marks: list[Mark] = [
        Line(_ALGORITHM_TITLES[algorithm], colour, powers, curve, is_dashed=forced not in (None, algorithm))
        for colour, (algorithm, curve) in zip(_LINE_COLOURS, curves.items(), strict=False)
    ]
    marks += [  # so that the curves can be told apart without colour
        Tag(f"{_ALGORITHM_TITLES[algorithm]}, {number_text(curve[-1])} GB/s", powers[-3], curve[-3])
        for algorithm, curve in curves.items()
    ]
    best = curves[forced] if forced else np.max(list(curves.values()), axis=0)
    tips = [
        f"{bytes_text(2**p)}: {number_text(rate)} GB/s by {collective.run(int(2**p), forced).algorithm}"
        for p, rate in zip(powers[::4], best[::4], strict=True)
    ]
    marks.append(Dots("Forced" if forced else "NCCL's choice", "text", powers[::4], best[::4], 5, tips))
    top = max(curve.max() for curve in curves.values())
    measured = report.scenario.measured
    if measured and measured.op == operation and sorted(devices) == measured_devices(report.scenario):
        sizes, times_us = (
            np.array([point for point in measured.points if 2**10 <= point[0] <= 2**34], dtype=float).reshape(-1, 2).T
        )
        rates = sizes / times_us / 1e3 * float(bus_factor(operation, len(devices)))
        tips = [
            f"Measured at {bytes_text(size)}: {number_text(rate)} GB/s" for size, rate in zip(sizes, rates, strict=True)
        ]
        marks.append(Dots("Measured", "warning", np.log2(sizes), rates, 9, tips))
        top = max(top, rates.max(initial=0))
    ticks = tuple((float(power), bytes_text(2**power)) for power in range(10, 35, 4))
    where = f"GPUs {ranges_text(devices, 3)}" if len(devices) <= 16 else plural(len(devices), "GPU")
    caption = f"{where}: 1 GiB in {seconds_text(large.time_s)}, limited by {large.limit}."
    return Chart(
        title,
        Axis("", 9.6, 34.4, ticks),
        whole_axis("bus GB/s", 1.08 * top),
        marks,
        caption,
    )
