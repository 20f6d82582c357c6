"""What a typed place means: GPU 12, rank 3, rack 5, leaf2, the bottleneck."""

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


def find_place(report: Report, text: str) -> Selection:
    wiring = report.cluster.wiring
    words = text.strip().lower()
    if words.removeprefix("the ").strip() == "bottleneck":
        if report.fits and report.runnable:
            return _of_element(report, find_element(wiring, report.bottleneck.where))
        if not len(report.placement):
            raise ShardscopeError(f"There is no bottleneck. {report.problems[0]}")
        return Selection(
            devices=(
                int(report.placement[report.is_stranded][0])
                if report.is_stranded.any()
                else report.memory_use.fullest_device,
            )
        )
    match = re.fullmatch(r"(gpu|rank|rack|box|unit|u|su|scalable unit|)\s*(\d{1,9})", words)
    if match is None:
        if not re.search(r"\d", words):
            raise ShardscopeError(f"Cannot find {quoted(text)}. Try {PLACE_HINT}.")
        return _of_element(report, find_element(wiring, words))
    noun, number, design = match[1] or "gpu", int(match[2]), wiring.fabric.design
    size = {
        "rack": design.units_per_rack,
        "su": design.units_per_scalable_unit,
        "scalable unit": design.units_per_scalable_unit,
    }.get(noun) or 1
    count = {"gpu": report.cluster.devices, "rank": len(report.placement)}.get(noun, -(-wiring.units // size))
    if number >= count:
        raise ShardscopeError(f"There is no {text.strip()}" + (f": the last is {count - 1}." if count else "."))
    if noun in ("gpu", "rank"):
        return Selection(ranks=(number,)) if noun == "rank" else Selection(devices=(number,))
    return Selection(devices=tuple(wiring.gpus_in(range(number * size, min((number + 1) * size, wiring.units)))))
