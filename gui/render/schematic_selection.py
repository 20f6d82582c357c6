"""What is drawn over a schematic for the selection: outlines, links, and a route with its rate."""

import numpy as np

from ...model import Report
from ...model.core.units import rate_text
from ...model.network.pairs import find_route
from ...model.network.parts import Element
from ...model.present.diagram.diagram import View
from ...model.present.diagram.wires import bounds
from ...model.present.inspection.facts import selected_devices
from ...model.present.inspection.sections import Selection
from ...model.present.schematic.schematic import Schematic
from .geometry import centres_of, grown
from .ink import CENTRE, Ink
from .lettering import MIN_TEXT_PX, text_width
from .links import is_link
from .room import Room, leaders

_MAX_OUTLINES = 160
_BADGE_REACHES_PX = (3, 10, 20)


def kept_by(report: Report, selection: Selection) -> tuple[Element, ...]:
    """What a schematic must leave unfolded to show it. Of a group, that is its first and its last GPU."""
    cluster, devices = report.cluster, selected_devices(report, selection)
    ends = dict.fromkeys(cluster.gpu_element(int(cluster.gpu_of[device])) for device in devices[:1] + devices[-1:])
    return (*ends, *selection.elements[:1])


def _outline(ink: Ink, schematic: Schematic, view: View, devices: list[int]) -> None:
    """Folded GPUs are outlined a box or rack at a time."""
    chosen, cluster = np.array(devices, dtype=np.intp), schematic.cluster
    is_own, rects = schematic.is_in_full[chosen], schematic.device_rects
    folded = chosen[~is_own][np.argsort(cluster.unit_of[chosen[~is_own]], kind="stable")]
    units = np.split(folded, np.flatnonzero(np.diff(cluster.unit_of[folded])) + 1) if len(folded) else []
    if len(folded) <= 2:
        units = list(folded[:, None])
    elif len(units) > _MAX_OUTLINES:
        units = [folded]
    outlines = np.reshape([*rects[chosen[is_own]], *(bounds(rects[each]) for each in units)], (-1, 4))
    ink.boxes(grown(view.rects_px(outlines), 1.5), None, "selection", 3, 1.8 if len(outlines) < 80 else 1)


def _paint_rate(ink: Ink, schematic: Schematic, view: View, device: int, text: str) -> None:
    """Near the GPU at which the route ends, where it covers the least."""
    size_px = max(round(schematic.text_px * view.scale), MIN_TEXT_PX)
    room, anchor = Room(view.width_px, view.height_px), view.rects_px(schematic.device_rects[device])
    room.take(view.rects_px(schematic.obstacles), 1)
    room.take(view.rects_px(np.array([label.rect for label in schematic.labels])), 4)
    rects = room.around(anchor, (text_width(text, size_px, True) + 8, 1.5 * size_px), _BADGE_REACHES_PX)
    badge = rects[room.cost_of(rects).argmin()]
    ink.lines(leaders(anchor, badge[None]), "selection", 1.4)
    ink.boxes(badge, "selection", None, 3)
    x, y = centres_of(badge).tolist()
    ink.text(text, x, y, size_px, "on selection", CENTRE, bold=True)


def paint_schematic_selection(
    ink: Ink, schematic: Schematic, view: View, selection: Selection, shows_route: bool = True
) -> None:
    devices = selected_devices(schematic.scene.report, selection)
    route = find_route(schematic.cluster, *devices) if shows_route and len(devices) == 2 else None
    if route or selection.elements:
        segments = schematic.segments_of(selection.elements, route.channels.tolist() if route else ())
        ink.lines(view.points_px(segments), "selection", 2.5)
    parts = [each for each in selection.elements if not is_link(each)]
    rects = np.reshape([schematic.element_rect(each) for each in parts], (-1, 4))
    ink.boxes(grown(view.rects_px(rects), 2), None, "selection", 3, 1.8)
    _outline(ink, schematic, view, devices)
    if route:
        _paint_rate(ink, schematic, view, devices[1], rate_text(route.bytes_per_s))
