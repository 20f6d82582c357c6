"""What a typed place means: GPU 12, rank 3, rack 5, leaf2, the bottleneck."""

import math
import re

from ...core.errors import ShardscopeError, quoted
from ...engine.report import Report
from ...network.parts import Element, find_element
from .sections import Selection

PLACE_HINT = "GPU 12, rank 3, rack 5, box 2, SU 1, leaf2, u0/nic3 or the bottleneck"


def _of_element(report: Report, element: Element) -> Selection:
    wiring = report.cluster.wiring
    if element.kind == "part" and element.index < wiring.unit(element.owner).gpus:
        return Selection(devices=(int(wiring.first_gpu[element.owner]) + element.index,))
    return Selection(elements=(element,))


def _bottleneck(report: Report) -> Selection:
    """For a job that does not run, it is the first GPU on which a shard cannot run, or else the fullest GPU."""
    if report.fits and report.runnable:
        return _of_element(report, find_element(report.cluster.wiring, report.bottleneck.where))
    if not len(report.placement):
        raise ShardscopeError(f"There is no bottleneck. {report.problems[0]}")
    if report.is_stranded.any():
        return Selection(devices=(int(report.placement[report.is_stranded][0]),))
    return Selection(devices=(report.memory_use.fullest_device,))


def _numbered_place(report: Report, noun: str, number: int, text: str) -> Selection:
    def check(count: int) -> None:
        if number >= count:
            raise ShardscopeError(f"There is no {text.strip()}" + (f": the last is {count - 1}." if count else "."))

    if noun == "rank":
        check(len(report.placement))
        return Selection(ranks=(number,))
    if noun == "gpu":
        check(report.cluster.devices)
        return Selection(devices=(number,))
    wiring, design = report.cluster.wiring, report.cluster.fabric.design
    units_in = {
        "rack": design.units_per_rack,
        "su": design.units_per_scalable_unit,
        "scalable unit": design.units_per_scalable_unit,
    }
    size = units_in.get(noun) or 1
    check(math.ceil(wiring.units / size))
    units = range(number * size, min((number + 1) * size, wiring.units))
    return Selection(devices=tuple(wiring.gpus_in(units)))


def find_place(report: Report, text: str) -> Selection:
    words = text.strip().lower()
    if words.removeprefix("the ").strip() == "bottleneck":
        return _bottleneck(report)
    if match := re.fullmatch(r"(gpu|rank|rack|box|unit|u|su|scalable unit|)\s*(\d{1,9})", words):
        return _numbered_place(report, match[1] or "gpu", int(match[2]), text)
    if not re.search(r"\d", words):
        raise ShardscopeError(f"Cannot find {quoted(text)}. Try {PLACE_HINT}.")
    return _of_element(report, find_element(report.cluster.wiring, words))
