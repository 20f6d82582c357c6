"""Links, coloured by their load."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...model.core.arrays import Flags, Floats, Ints
from ...model.network.parts import Element
from ...model.present.diagram.diagram import Level, View
from ...model.present.diagram.scene import IDLE, RAMP_STEPS, Scene, load_steps
from ...model.present.diagram.wires import NETWORK, NVLINK, Wires
from .ink import Ink, by_key

# Lines wider than a pixel cost five times as much, so only this many are drawn wide: the hottest.
_MAX_WIDE_SEGMENTS = 170
_MAX_WIDE_PX = 40_000
_MAX_MARKED_FAULTS = 40
_FEW_WIRES = 30  # a mesh, where the idle links are the ones to choose among


class WireSet(NamedTuple):
    """Copies of some wires: those of the hall, or of one kind of unit."""

    wires: Wires
    owners: Ints | None
    offsets: Floats  # [copy, 4]
    first_pairs: Ints
    shown: Flags  # for each wire

    def segments_px(self, view: View, chosen: Flags) -> tuple[Floats, Flags]:
        """For `chosen` [copy, wire]: the segments in view, and their flags in [copy, segment]."""
        segments = view.points_px(self.wires.segments + self.offsets[:, None])
        x, y = segments[..., ::2], segments[..., 1::2]
        in_view = (np.maximum(x[..., 0], x[..., 1]) >= 0) & (np.minimum(x[..., 0], x[..., 1]) <= view.width_px)
        in_view &= (np.maximum(y[..., 0], y[..., 1]) >= 0) & (np.minimum(y[..., 0], y[..., 1]) <= view.height_px)
        kept = (chosen & self.shown)[:, self.wires.wire_of_segment] & in_view
        return segments[kept], kept


def wire_sets(scene: Scene, level: Level) -> Iterator[WireSet]:
    hall, wiring, layers = scene.diagram.hall, scene.diagram.cluster.wiring, scene.look.layers
    yield WireSet(
        hall.wires, None, np.zeros((1, 4)), np.zeros(1, dtype=np.intp), hall.wires.shown(level.is_hall_fine, layers)
    )
    layers = tuple(layer for layer in layers if layer != NETWORK or wiring.fabric.exists)
    for kind, wires in enumerate(() if level.is_far else hall.unit_wires):
        owners = level.units[wiring.kind_of_unit[level.units] == kind]
        if len(owners):
            offsets = np.tile(hall.unit_rects[owners, :2], 2)
            yield WireSet(wires, owners, offsets, wiring.first_channel[owners] // 2, wires.shown(level.is_fine, layers))


def _health(scene: Scene, copies: WireSet) -> Floats:
    """[copy, wire]: the mean health of the links that each wire stands for."""
    health, cluster = np.ones((len(copies.offsets), len(copies.shown))), scene.diagram.cluster
    if copies.owners is not None:
        for copy, owner in enumerate(copies.owners.tolist()):
            if owner in cluster.health.links_of_unit:
                health[copy] = copies.wires.mean_over_subjects(cluster.health.links_of_unit[owner])
    elif scene.faults:
        health[0] = scene.hall_wire_health
    return health


def _is_switched_on(scene: Scene, copies: WireSet) -> Flags:
    """[copy, wire]: false for the NVLinks of a GPU in MIG."""
    is_on, cluster = np.ones((len(copies.offsets), len(copies.shown)), dtype=bool), scene.diagram.cluster
    for copy, owner in enumerate(copies.owners.tolist() if cluster.splits and copies.owners is not None else ()):
        if owner in cluster.links_off_under_mig:
            is_on[copy] = _share_of_wires(scene, copies, owner, cluster.links_off_under_mig[owner]) < 1
    return is_on


def _share_of_wires(scene: Scene, copies: WireSet, owner: int, links: list[int]) -> Floats:
    """How much of each of a unit's wires these links make up."""
    marks = np.zeros(len(scene.diagram.cluster.wiring.unit(owner).links))
    marks[links] = 1
    return copies.wires.mean_over_subjects(marks)


def paint_links(ink: Ink, scene: Scene, view: View, level: Level) -> None:
    segments, steps, is_peer, peer_wires = [], [], [], 0
    for copies in wire_sets(scene, level):
        wires = copies.wires
        lines, kept = copies.segments_px(view, (_health(scene, copies) > 0) & _is_switched_on(scene, copies))
        segments.append(lines)
        steps.append(load_steps(wires.worst(scene.pair_load, copies.first_pairs))[:, wires.wire_of_segment][kept])
        is_peer.append(np.broadcast_to((wires.layer == NVLINK)[wires.wire_of_segment], kept.shape)[kept])
        peer_wires += len(copies.offsets) * int((copies.shown & (wires.layer == NVLINK)).sum())
    is_sparse = peer_wires <= _FEW_WIRES
    lines, step = np.concatenate(segments), np.concatenate(steps)
    peer = np.concatenate(is_peer)
    is_crowded = peer.sum() > 700
    # With no load to show, NVLink is the subject of the picture; otherwise it recedes, but stays in sight.
    is_bare = not scene.pair_load.any()
    step = np.where((step == IDLE) & peer & (is_bare or not is_crowded), IDLE - 1, step)
    width_px = float(np.clip(2.6 * view.scale, 1.5, 3.5))
    room, room_px = (np.inf, np.inf) if ink.is_export else (_MAX_WIDE_SEGMENTS, _MAX_WIDE_PX)
    widths = {}
    batches = by_key(step, lines)
    for key, batch in reversed(batches):
        stands_out = key > IDLE or (key < IDLE and (is_bare or is_sparse))
        room -= len(batch) * stands_out
        room_px -= np.abs(batch[:, 2:] - batch[:, :2]).sum() * stands_out
        is_wide = (
            min(room, room_px) >= 0
            and stands_out
            and (len(batch) <= _MAX_WIDE_SEGMENTS or (not level.is_fine and not is_crowded))
        )
        weight = 0.55 if key < IDLE and not is_bare else 0.8 + 0.6 * max(key, 0) / RAMP_STEPS
        widths[key] = max(width_px * weight, 1) if is_wide else 0.6 if is_crowded else 1
    for key, batch in batches:
        role = "faint" if key == IDLE else "good" if key < IDLE else f"r{key}"
        alpha = 1.0 if key >= IDLE else 0.75 if is_bare else 0.6 if is_sparse else 0.25
        if len(batch) > 500 and is_crowded:
            alpha = 0.3 + 0.5 * max(key, 0) / RAMP_STEPS
        ink.lines(batch, ink.theme.faded(role, alpha), widths[key])


def paint_link_faults(ink: Ink, scene: Scene, view: View, level: Level) -> None:
    """Dashed, and crossed where a link itself has failed rather than a part at its end."""
    if not scene.faults:
        return
    for copies in wire_sets(scene, level):
        health = _health(scene, copies)
        ink.lines(copies.segments_px(view, health == 0)[0], ink.theme.faded("danger", 0.75), 1, dashed=True)
    faults = {
        each: health for each, health in scene.faults.items() if each.kind not in ("part", "leaf", "spine", "core")
    }
    if len(faults) > _MAX_MARKED_FAULTS:  # one pass over the wires for each would take seconds
        for colour, is_alive in (("warning", True), ("danger", False)):
            alike = tuple(element for element, health in faults.items() if (health > 0) == is_alive)
            ink.lines(element_segments(scene, view, level, alike)[0], colour, 1, dashed=True)
        return
    for element, health in faults.items():
        segments, anchor = element_segments(scene, view, level, (element,))
        ink.lines(segments, "warning" if health else "danger", 2, dashed=True)
        spot = anchor[:1] if len(anchor) else view.points_px(np.array([scene.diagram.element_rect(element)[:2]]))
        if health:
            ink.discs(spot, 4, "warning")
        else:
            ink.crosses(spot, 5)


def element_segments(scene: Scene, view: View, level: Level, elements: tuple[Element, ...]) -> tuple[Floats, Floats]:
    """The drawn segments of some links, and a point on each of their wires."""
    segments, anchors = [], []
    for copies in wire_sets(scene, level):
        chosen = np.zeros((len(copies.offsets), len(copies.shown)), dtype=bool)
        if copies.owners is None:
            chosen[0] = scene.diagram.hall.wires_of(elements)
        for copy, owner in enumerate(() if copies.owners is None else copies.owners.tolist()):
            if links := [element.index for element in elements if element.kind == "link" and element.owner == owner]:
                chosen[copy] = _share_of_wires(scene, copies, owner, links) > 0
        segments.append(copies.segments_px(view, chosen)[0])
        anchors.append(view.points_px((copies.wires.anchors + copies.offsets[:, None, :2])[chosen & copies.shown]))
    return np.concatenate(segments), np.concatenate(anchors[::-1])


def channel_segments(scene: Scene, view: View, level: Level, channels: Ints) -> Floats:
    marks = np.zeros(len(scene.pair_load))
    marks[channels // 2] = 1
    sets = wire_sets(scene, level)
    return np.concatenate(
        [copies.segments_px(view, copies.wires.worst(marks, copies.first_pairs) > 0)[0] for copies in sets]
    )
