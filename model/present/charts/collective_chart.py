"""A collective's bus bandwidth against the size of its message, by each algorithm."""

from collections.abc import Sequence

import numpy as np

from ...analysis.calibration import measured_devices
from ...core.errors import ShardscopeError
from ...core.units import GIB, bytes_text, number_text, plural, ranges_text, seconds_text
from ...engine.report import Report
from ...network.algorithms import Algorithm, Operation, bus_factor
from ...network.collectives import Collective
from ...scenario.records import Scenario
from .marks import Axis, Chart, Dots, Line, Mark, Tag, empty_chart, whole_axis

_TITLE = "Bus bandwidth against message size"
_LEAST_POWER, _MOST_POWER = 10, 34  # of two: the messages run from 1 KiB to 16 GiB
_MAX_LISTED_GPUS = 16
_LINE_COLOURS = ("c1", "c4", "c0", "c2", "c5")
_ALGORITHM_TITLES = {
    "ring": "Ring",
    "tree": "Tree",
    "nvls": "In-switch (NVLS)",
    "pat": "Aggregated trees (PAT)",
    "direct": "Direct",
}


def _measured_dots(scenario: Scenario, devices: Sequence[int], operation: Operation) -> Dots | None:
    """The scenario's measured times, if they are of this operation on these GPUs."""
    measured = scenario.measured
    if not (measured and measured.op == operation and sorted(devices) == measured_devices(scenario)):
        return None
    points = [point for point in measured.points if 2**_LEAST_POWER <= point[0] <= 2**_MOST_POWER]
    sizes, times_us = np.array(points, dtype=float).reshape(-1, 2).T
    rates = sizes / times_us / 1e3 * float(bus_factor(operation, len(devices)))
    tips = [
        f"Measured at {bytes_text(size)}: {number_text(rate)} GB/s" for size, rate in zip(sizes, rates, strict=True)
    ]
    return Dots("Measured", "warning", np.log2(sizes), rates, 9, tips)


def collective_chart(report: Report, devices: Sequence[int], operation: Operation, forced: Algorithm | None) -> Chart:
    try:
        collective = Collective(report.cluster, devices, operation)
        large = collective.run(GIB, forced)
    except ShardscopeError as error:
        hint = "Select two or more GPUs: Shift-click them, or Shift-drag a box around them."
        return empty_chart(_TITLE, str(error) if len(devices) > 1 else hint)
    powers = np.arange(_LEAST_POWER, _MOST_POWER + 0.1, 0.5)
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
        f"{bytes_text(2**power)}: {number_text(rate)} GB/s by {collective.run(int(2**power), forced).algorithm}"
        for power, rate in zip(powers[::4], best[::4], strict=True)
    ]
    marks.append(Dots("Forced" if forced else "NCCL's choice", "text", powers[::4], best[::4], 5, tips))
    top = max(curve.max() for curve in curves.values())
    if measured := _measured_dots(report.scenario, devices, operation):
        marks.append(measured)
        top = max(top, measured.y.max(initial=0))
    ticks = tuple((float(power), bytes_text(2**power)) for power in range(_LEAST_POWER, _MOST_POWER + 1, 4))
    x_axis = Axis("", _LEAST_POWER - 0.4, _MOST_POWER + 0.4, ticks)
    where = f"GPUs {ranges_text(devices, 3)}" if len(devices) <= _MAX_LISTED_GPUS else plural(len(devices), "GPU")
    caption = f"{where}: 1 GiB in {seconds_text(large.time_s)}, limited by {large.limit}."
    return Chart(_TITLE, x_axis, whole_axis("bus GB/s", 1.08 * top), marks, caption)
