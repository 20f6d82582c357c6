"""What is drawn over the scene for the selection: outlines, a route, rings or a tree."""

import numpy as np

from ...model import ShardscopeError
from ...model.core.arrays import Floats
from ...model.core.units import rate_text
from ...model.network.algorithms import Algorithm, Operation
from ...model.network.collectives import Collective
from ...model.network.pairs import find_route
from ...model.present.diagram.diagram import View
from ...model.present.diagram.scene import Scene
from ...model.present.diagram.wires import overlapping
from ...model.present.inspection.facts import selected_devices
from ...model.present.inspection.sections import Selection
from .geometry import centres_of, grown
from .ink import Ink
from .lettering import text_width
from .links import channel_segments, element_segments, is_link
from .painter import marks_of

_MAX_RINGS_DRAWN = 8
_MAX_BOLD_HOPS = 160
_LINK_WIDTHS_PX = {3: 30, 2: 200, 1: np.inf}  # each is for fewer than so many lines


def outline_devices(
    ink: Ink, scene: Scene, view: View, devices: Floats | list[int], colour: str = "selection", dashed: bool = False
) -> None:
    level = scene.diagram.level(view)
    rects = view.rects_px(scene.diagram.rects_at(level)[devices])
    if level.is_far and len(rects) > 40:  # the units instead, where cells are too small to outline
        rects = view.rects_px(scene.diagram.hall.unit_rects[np.unique(scene.diagram.cluster.unit_of[devices])])
    elif level.is_far and len(rects) < 9:
        ink.discs(centres_of(rects), max(9, rects[:, 2:].max(initial=0) * 0.7), None, colour, 2)
    rects = rects[overlapping(rects, (0, 0, view.width_px, view.height_px))]
    ink.boxes(grown(rects, 1.5), None, colour, min(7 * view.scale, 12), 2 if len(rects) < 80 else 1, dashed)


def _paint_links(ink: Ink, scene: Scene, view: View, segments: Floats) -> None:
    width_px = next(width for width, limit in _LINK_WIDTHS_PX.items() if len(segments) < limit)
    ink.lines(segments, "selection", width_px)
    marks_of(scene, view).repaint_plates(ink, segments)


def _paint_rate(ink: Ink, scene: Scene, view: View, device: int, text: str) -> None:
    """On the GPU at which a route ends, in place of its label."""
    x, y, width, height = view.rects_px(scene.diagram.rects_at(scene.diagram.level(view))[device]).tolist()
    size = text_width(text, 12, True) + 14
    badge = x + (width - size) / 2, y + height / 2 - 9.5 if height > 30 else y - 23, size, 19
    ink.boxes(badge, "selection", None, 5)
    ink.label([text], badge, 12, "on selection", bold=True)


def paint_selection(ink: Ink, scene: Scene, view: View, selection: Selection, shows_route: bool) -> None:
    devices = selected_devices(scene.report, selection)
    if selection.elements:
        segments = element_segments(scene.diagram, view, selection.elements)[0]
        _paint_links(ink, scene, view, segments)
        parts = [scene.diagram.element_rect(each) for each in selection.elements if not is_link(each)]
        ink.boxes(grown(view.rects_px(np.array(parts).reshape(-1, 4)), 2), None, "selection", 5, 2)
    if len(devices) == 2 and shows_route and (route := find_route(scene.diagram.cluster, *devices)):
        _paint_links(ink, scene, view, channel_segments(scene, view, route.channels))
        _paint_rate(ink, scene, view, devices[1], rate_text(route.bytes_per_s))
    if len(selection.ranks) == 1 and scene.report.shards:
        pool, own = scene.report.shards.pool_of(selection.ranks[0])
        mates = pool.mesh.ranks_of_stage_replica[:, pool.mesh.stage_replica_of[own]]
        peers = scene.report.placement[selection.ranks[0] - own + mates]
        outline_devices(ink, scene, view, peers[peers != devices[0]], dashed=True)
    outline_devices(ink, scene, view, devices)


def arrows(ink: Ink, starts: Floats, ends: Floats, colour: str, bow: float) -> Floats:
    """Curved, so that opposite and parallel hops stay apart. Returns their middles."""
    is_bold, step = len(starts) <= _MAX_BOLD_HOPS, ends - starts
    length = np.maximum(np.hypot(*step.T), 1e-6)[:, None]
    heading = step / length
    aside = heading[:, ::-1] * (1, -1)
    along = np.linspace(0, 1, 13 if is_bold else 3)[:, None, None]
    arch = 0.3 + 4 * along * (1 - along)  # a parabola, whose ends stand a little to the side too
    points = starts + step * along + aside * bow * (0.35 + np.sqrt(length) / 14) * arch  # a long hop bows more
    middles, has_head = points[len(points) // 2], length[:, 0] > 14
    shafts = np.concatenate([points[:-1], points[1:]], axis=2).reshape(-1, 4)
    barbs = [np.hstack([middles + 4 * heading, middles + 4 * (side * aside - heading)])[has_head] for side in (1, -1)]
    segments = np.vstack([shafts, *barbs])
    if is_bold:
        ink.lines(segments, "canvas", 4.5)
    ink.lines(segments, colour, 2 if is_bold else 1)
    return middles


def paint_collective(
    ink: Ink, scene: Scene, view: View, devices: list[int], operation: Operation, algorithm: Algorithm | None
) -> None:
    cluster, level = scene.diagram.cluster, scene.diagram.level(view)
    try:
        collective = Collective(cluster, devices, operation)
        chosen = collective.run(2**30, algorithm).algorithm
    except ShardscopeError:
        return  # the chart says why
    if chosen in ("nvls", "pat", "direct"):
        _paint_links(ink, scene, view, channel_segments(scene, view, collective.routed.flows.channel))
        return
    centres = centres_of(view.rects_px(scene.diagram.rects_at(level)))
    for i, hops in enumerate(collective.rings()[:_MAX_RINGS_DRAWN] if chosen == "ring" else [collective.tree()]):
        sources, targets = np.array(hops).T
        arrows(ink, centres[sources], centres[targets], f"rail{i}", 16 + 7 * i)
