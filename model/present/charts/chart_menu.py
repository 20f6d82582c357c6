"""The charts of a scenario, by name."""

from collections.abc import Sequence
from typing import NamedTuple

from ...engine.report import Report
from ...network.algorithms import Algorithm, Operation
from . import report_charts
from .bandwidth_chart import bandwidth_chart
from .collective_chart import collective_chart
from .latency_chart import latency_chart
from .marks import Chart
from .roofline_chart import roofline_chart
from .timeline_chart import timeline_chart

CHART_TITLES = {
    "time": "Step time",
    "memory": "Memory",
    "bandwidth": "Bandwidth",
    "timeline": "Timeline",
    "roofline": "Roofline",
    "latency": "Latency",
    "collective": "Collective",
}
_OF_THE_REPORT_ALONE = {"memory": report_charts.memory_chart, "bandwidth": bandwidth_chart, "roofline": roofline_chart}


class ChartRequest(NamedTuple):
    report: Report
    before: Report | None = None  # the baseline, or the scenario that a drag began with
    is_preview: bool = False
    devices: Sequence[int] = ()
    operation: Operation = "all_reduce"
    algorithm: Algorithm | None = None
    width_px: float | None = None  # of a figure, which cannot be zoomed


def chart_of(name: str, request: ChartRequest) -> Chart:
    report, before = request.report, request.before
    match name:
        case "time":
            if before is None:
                return report_charts.step_time_chart([("Token" if report.tpot_s else "Step", report)])
            earlier, later = ("Now", "If dropped") if request.is_preview else ("Baseline", "Now")
            return report_charts.step_time_chart([(earlier, before), (later, report)])
        case "timeline":
            return timeline_chart(report, request.width_px)
        case "latency":
            return latency_chart(report, before.scenario if before and before.runnable and request.is_preview else None)
        case "collective":
            return collective_chart(report, request.devices, request.operation, request.algorithm)
        case _:
            return _OF_THE_REPORT_ALONE[name](report)
