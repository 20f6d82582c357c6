"""GPUs: as cells from afar, and with their chips and memory gauge from close by."""

import numpy as np

from ...model.core.arrays import Floats
from ...model.engine.memory_use import TIGHT_SHARE
from ...model.present.diagram.diagram import SPLIT_HEADER_SHARE, Level, View
from ...model.present.diagram.scene import Scene, chip_rects, interior_of
from ...model.present.diagram.wires import overlapping
from .ink import LEFT, RIGHT, Ink, by_key, centres_of, grown
from .lettering import MIN_TEXT_PX, fitting, text_width

_MAX_RINGS = 48
_IDLE, _ALARM = -1, 99


def chip_role(scene: Scene, colour: int) -> str:
    return f"{'r' if scene.uses_ramp else 'c'}{colour}"


def paint_cells(ink: Ink, scene: Scene, view: View, level: Level) -> None:
    cluster = scene.diagram.cluster
    colours = np.full(cluster.devices, _IDLE)
    colours[scene.placement] = scene.colour_of_rank
    alarmed = np.union1d(scene.overflowing, scene.stranded)
    colours[alarmed] = _ALARM
    in_view = np.zeros(cluster.wiring.units, dtype=bool)
    in_view[level.units] = True
    shown = np.flatnonzero(in_view[cluster.unit_of])
    rects = view.rects_px(scene.diagram.far_device_rects[shown])
    if len(rects) and not ink.is_export:  # whole pixels, or the gaps between cells shimmer
        corners = np.rint(np.hstack([rects[:, :2], rects[:, :2] + rects[:, 2:]]))
        rects = np.hstack([corners[:, :2], np.maximum(corners[:, 2:] - corners[:, :2] - (rects[0, 2:] > 3.4), 1)])
    elif len(rects):
        rects[:, 2:] -= np.minimum(rects[0, 2:].min() * 0.16, 1)
    for colour, batch in by_key(colours[shown], rects):
        ink.cells(batch, "gpu" if colour == _IDLE else "danger" if colour == _ALARM else chip_role(scene, colour))
    # A few red cells among thousands would be lost, so each gets a ring.
    for devices, ring in ((np.flatnonzero(scene.count_on > 1), "warning"), (alarmed, "danger")):
        if len(devices) <= _MAX_RINGS:
            centres = centres_of(view.rects_px(scene.diagram.far_device_rects[devices]))
            ink.discs(centres, 10, None, "canvas", 5)
            ink.discs(centres, 10, None, ring, 2.5)
    if len(alarmed) > _MAX_RINGS:
        owners = np.intersect1d(cluster.unit_of[alarmed], level.units)
        ink.hatch(view.rects_px(scene.diagram.hall.unit_rects[owners]), ink.theme.faded("canvas", 0.7), 9)


def paint_devices(ink: Ink, scene: Scene, view: View) -> None:
    shown = overlapping(scene.diagram.device_rects, view.world)
    if not len(shown):
        return
    fill, rects = scene.report.memory_use.fill, view.rects_px(scene.diagram.device_rects[shown])
    radius_px = min(6 * view.scale, 12)
    inside, is_used = interior_of(rects), scene.count_on[shown] > 0
    _paint_split_gpus(ink, scene, view, radius_px)
    ink.boxes(rects, "gpu", None, radius_px)
    _paint_gauges(ink, inside.gauge[is_used], fill[shown][is_used])
    is_over = is_used & (fill[shown] > 1)
    ink.hatch(rects[is_over], ink.theme.faded("danger", 0.55))
    _paint_chips(ink, scene, shown, inside.chips, radius_px * 0.7)
    is_alarmed = is_over | np.isin(shown, scene.stranded)
    ink.boxes(rects[is_alarmed], None, "danger", radius_px, 2 if is_alarmed.sum() < 40 else 1)
    for i in np.flatnonzero((inside.header[:, 3] > 0) | ~is_used).tolist():
        _paint_caption(ink, scene, int(shown[i]), rects[i].tolist(), inside.header[i].tolist())
    for i in np.flatnonzero(is_over & (inside.header[:, 3] == 0)).tolist()[:_MAX_RINGS]:
        x, y, width, _ = rects[i].tolist()
        badge = x + width - min(width + 2, 36) + 1, y - 11, min(width + 2, 36), 12
        ink.boxes(badge, "danger", None, 3)
        ink.label(scene.memory_texts(int(shown[i])), badge, 9, "on danger", bold=True)


def _paint_split_gpus(ink: Ink, scene: Scene, view: View, radius_px: float) -> None:
    gpus, shown = list(scene.diagram.cluster.splits), overlapping(scene.diagram.split_rects, view.world)
    rects = view.rects_px(scene.diagram.split_rects[shown])
    ink.boxes(rects, "part", "border", radius_px)
    for i, (x, y, width, height) in zip(shown.tolist(), rects.tolist(), strict=True):
        header = x + 4, y, width - 8, height * SPLIT_HEADER_SHARE
        ink.label([f"GPU {gpus[i]} (MIG)", f"GPU {gpus[i]}"], header, min(max(header[3] * 0.7, 9), 24), "text", LEFT)


def _paint_gauges(ink: Ink, gauges: Floats, fill: Floats) -> None:
    ink.cells(gauges, "canvas")
    bars = gauges.copy()
    bars[:, 2] *= np.minimum(fill, 1)
    for state, batch in by_key((fill > TIGHT_SHARE).astype(int) + (fill > 1), bars):
        ink.cells(batch, ("muted", "warning", "danger")[state])


def _paint_chips(ink: Ink, scene: Scene, shown: Floats, areas: Floats, radius_px: float) -> None:
    place = np.full(len(scene.count_on), -1)
    place[shown] = np.arange(len(shown))
    ranks = np.flatnonzero(place[scene.placement] >= 0)
    if not len(ranks):
        return
    devices, colours = scene.placement[ranks], scene.colour_of_rank[ranks]
    chips = chip_rects(areas[place[devices]], scene.slot_of_rank[ranks], scene.count_on[devices])
    for colour, batch in by_key(colours, chips):
        ink.boxes(batch, chip_role(scene, colour), None, radius_px if len(ranks) < 260 else 0)
    ink.hatch(chips[scene.report.is_stranded[ranks]], "danger", 5)
    order = np.argsort(colours, kind="stable")
    for size in np.unique(chips[:, 2:].round(), axis=0).tolist():
        alike = order[(chips[order, 2:].round() == size).all(axis=1)]
        _label_chips(ink, scene, ranks[alike].tolist(), centres_of(chips[alike]).tolist(), *size)
    pinned = chips[np.isin(ranks, scene.report.scenario.placement.pinned)]
    ink.discs(grown(pinned, -1)[:, :2], 3, "text", "canvas")


def _label_chips(
    ink: Ink, scene: Scene, ranks: list[int], centres: list[list[float]], width: float, height: float
) -> None:
    """Chips of one size all get the fullest form that fits on every one of them."""
    texts, size_px = [scene.chip_texts(rank) for rank in ranks], int(min(max(min(width * 0.17, height * 0.4), 10), 34))
    fits = [fitting(forms, int(width - 1), int(height), size_px) for forms in texts]
    if all(fits):
        form = max(fit[0] for fit in fits if fit)
        size_px = min(
            (fitting(forms[form : form + 1], int(width - 1), int(height), size_px) or (0, MIN_TEXT_PX))[1]
            for forms in texts
        )
        for forms, (x, y), colour in zip(texts, centres, scene.colour_of_rank[ranks].tolist(), strict=True):
            ink.paragraph(forms[form], x, y, size_px, f"on {chip_role(scene, colour)}")


def _paint_caption(ink: Ink, scene: Scene, device: int, rect: list[float], header: list[float]) -> None:
    cluster = scene.diagram.cluster
    name = cluster.device_name(device)
    names = [name, name.split()[-1].strip("()"), name.split()[1]]
    size_px = min(max(rect[2] * 0.125, 9), 24)
    if not scene.count_on[device]:
        ink.label(names, rect, max(size_px, 10), "muted")
        return
    x, y, width, height = header
    is_over = bool(scene.report.memory_use.fill[device] > 1)
    taken = ink.label(names[is_over or width < 70 :], (x, y, width * 0.55, height), size_px, "text", LEFT) + 3
    # Every GPU leaves room for the longest number, so that they all give their memory in the same form.
    taken += text_width("0" * (len(str(cluster.wiring.gpus - 1)) - len(str(cluster.gpu_of[device]))), int(size_px))
    ink.label(
        scene.memory_texts(device),
        (x + taken, y, width - taken, height),
        size_px,
        "danger" if is_over else "muted",
        RIGHT,
        is_over,
    )
