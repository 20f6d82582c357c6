"""GPUs from close by, with their names, chips and memory gauges."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...model.core.arrays import Flags, Floats, Ints, scrambled
from ...model.core.caching import cached_on_owner
from ...model.engine.memory_use import TIGHT_SHARE
from ...model.network.cluster import Cluster
from ...model.present.diagram.chips import Forms, Interior, interior_of
from ...model.present.diagram.diagram import SPLIT_HEADER_SHARE, Diagram, View
from ...model.present.diagram.names import gpu_name
from ...model.present.diagram.scene import Scene
from ...model.present.diagram.wires import overlapping
from .chips import chip_form, paint_chips
from .geometry import grown
from .ink import CENTRE, LEFT, RIGHT, Ink, by_key
from .lettering import LINE_SPACING, Fit, fitting, fitting_all, on_one_line, text_width

_MAX_ROUNDED_CHIPS = 260
_MIN_OUTLINED_PX = 13
_BARE_AMOUNT = 2  # among a scene's memory texts
_WIDEST_MEMORY = ("888.8 GiB",), ("100%",)


class Alike(NamedTuple):
    """Devices of one size and kind, which are all labelled in the same form."""

    members: Ints  # their places among the devices in view
    centred: Fit | None  # the name of an idle one, where there is no header
    header: Fit | None
    product: Fit | None  # in the chip area of an idle one
    memory: Fit | None
    memory_room_px: int  # beside the name


class Overflow(NamedTuple):
    """How the devices of a group say by how much they are over their memory."""

    is_in_header: bool  # or else on a badge
    fit: Fit | None


class Names(NamedTuple):
    centred: Forms
    header: Forms
    product: Forms


def _names(cluster: Cluster, device: int, shown_as: int | None = None) -> Names:
    own = int(cluster.gpu_of[device])
    gpu = own if shown_as is None else shown_as
    if own in cluster.splits:
        number, product = f"{gpu}.{cluster.instance_of[device]}", cluster.splits[own][cluster.instance_of[device]].name
        return Names(
            ((product, f"GPU {number}"), (product, number), (product,)),
            ((f"GPU {number}",), (number,)),
            ((product,),),
        )
    name, numbers = gpu_name(cluster.gpu_kinds[cluster.kind_of[device]]), ((f"GPU {gpu}",), (str(gpu),))
    centred = (name.full, f"GPU {gpu}"), (name.short, f"GPU {gpu}"), *numbers
    return Names(centred, numbers, on_one_line((name.full, name.short)))


class DeviceFrames:
    """The devices in a view, and the form of their labels. None of it depends on a job."""

    def __init__(self, diagram: Diagram, view: View) -> None:
        self.cluster = cluster = diagram.cluster
        self.shown = overlapping(diagram.device_rects, view.world)
        self.rects = view.rects_px(diagram.device_rects[self.shown])
        self.inside: Interior = interior_of(self.rects)
        # One number for each kind and size.
        keys = cluster.kind_of[self.shown] * 1e8 + self.rects[:, 2].round() * 1e4 + self.rects[:, 3].round()
        self.groups = [self._alike(np.flatnonzero(keys == key)) for key in np.unique(keys)]

    def _alike(self, members: Ints) -> Alike:
        """Room is left for the highest number in the system, so that a pan changes no label."""
        cluster, first = self.cluster, members[0]
        centred, header, product = _names(cluster, int(self.shown[first]), cluster.wiring.gpus - 1)
        (width, height), (header_width, header_height) = self.rects[first, 2:], self.inside.header[first, 2:]
        size_px = int(np.clip(width * 0.12, 10, 22))
        header_fit = fitting(header, int(header_width), int(header_height + 0.5), max(size_px - 1, 9))
        room_px = (
            int(header_width - text_width(header[header_fit.form][0], header_fit.size_px) - 4) if header_fit else 0
        )
        return Alike(
            members,
            fitting(centred, int(min(0.92 * width, width - 4)), int(height), size_px)
            or fitting(centred, int(width - 1), int(height), 8),
            header_fit,
            fitting(product, int(self.inside.chips[first, 2] - 1), int(self.inside.chips[first, 3]), size_px - 1),
            header_fit and fitting(_WIDEST_MEMORY, room_px, int(header_height + 0.5), header_fit.size_px),
            room_px,
        )


@cached_on_owner(max_size=2)
def device_frames(diagram: Diagram, view: View) -> DeviceFrames:
    return DeviceFrames(diagram, view)


class Devices:
    link_classes, shows_load = (), False  # from close by, links are all lines

    def __init__(self, scene: Scene, view: View) -> None:
        self.scene = scene
        self.view = view
        self.frames = frames = device_frames(scene.diagram, view)
        self.fill = scene.memory_fill[frames.shown]
        self.is_used = scene.count_on[frames.shown] > 0
        self.is_over = self.is_used & (self.fill > 1)
        self.is_alarmed = self.is_over | np.isin(frames.shown, scene.stranded)
        self.has_chips = len(scene.chips.device) > 0

    @property
    def names_product(self) -> bool:
        """Whether every GPU says in full what it is."""
        return not self.has_chips and all(group.centred and group.centred.form == 0 for group in self.frames.groups)

    @property
    def chip_form(self) -> Fit | None:
        """Of the largest chips in view."""
        areas = self.frames.inside.chips[self.is_used]
        return chip_form(self.scene, *areas[areas[:, 2].argmax(), 2:].round(3).tolist()) if len(areas) else None

    @property
    def is_legible(self) -> bool:
        if len(self.scene.placement):
            return self.chip_form is not None
        return all(group.centred for group in self.frames.groups)

    @cached_property
    def _overflow_fits(self) -> list[Overflow]:
        """One for each group."""
        fits: list[Overflow] = []
        for group in self.frames.groups:
            over = group.members[self.is_over[group.members]]
            if not len(over):
                fits.append(Overflow(False, None))
                continue
            worst = int(self.frames.shown[over[self.fill[over].argmax()]])
            forms = on_one_line(self.scene.memory_texts(worst))
            in_header = group.header and fitting(forms[:2], group.memory_room_px, 99, group.header.size_px, True)
            width, height = self.frames.inside.chips[over[0], 2:].tolist()
            size_px = int(np.clip(width * 0.15, 9, 20))
            fit = in_header or fitting(forms, int(width - 3), int(height + 2), size_px, True)
            fits.append(Overflow(bool(in_header), fit))
        return fits

    @property
    def has_amounts(self) -> bool:
        """Whether an overflow is given as a bare number."""
        return any(fit and fit.form == _BARE_AMOUNT for _, fit in self._overflow_fits)

    @cached_property
    def _looks(self) -> Floats:
        """A row for each device in view, which changes when its picture does."""
        chips, count = self.scene.chips, len(self.scene.count_on)
        # A hash of each chip, small enough that the sum over a device is exact in floats.
        codes = scrambled(((chips.rank * 256 + chips.job) * 32 + self.scene.colour_of_chip) * 64 + chips.slot) % 2**24
        held = np.bincount(chips.device, codes + 1.0, count)
        pinned = list(self.scene.report.scenario.placement.pinned) if len(self.scene.placement) else []
        is_pinned = np.bincount(self.scene.placement[pinned], np.add(pinned, 1), count)
        return np.column_stack([held[self.frames.shown], is_pinned[self.frames.shown], self.fill, self.is_alarmed])

    def changes_from(self, before: "Devices") -> Floats:
        is_changed = (self._looks != before._looks).any(axis=1)
        if self._overflow_fits != before._overflow_fits:
            is_changed |= self.is_over
        return grown(self.frames.rects[is_changed], 3)

    def paint(self, ink: Ink) -> None:
        frames, radius_px = self.frames, min(6 * self.view.scale, 12)
        if not len(frames.shown):
            return
        wanted = ink.touches(grown(frames.rects, 3))
        self._paint_split_gpus(ink, radius_px)
        ink.boxes(frames.rects, "gpu", "edge" if frames.rects[:, 3].max() >= _MIN_OUTLINED_PX else None, radius_px)
        ink.cells(grown(frames.rects[wanted & self.is_over], -radius_px / 4), "pale danger")
        used = wanted & self.is_used
        paint_gauges(ink, frames.inside.gauge[used], self.fill[used])
        has_badge = np.zeros(len(frames.shown), dtype=bool)
        for group, (in_header, _) in zip(frames.groups, self._overflow_fits, strict=True):
            has_badge[group.members] = self.is_over[group.members] & (not in_header)
        chip_radius_px = 0.7 * radius_px if len(frames.shown) < _MAX_ROUNDED_CHIPS else 0
        paint_chips(ink, self.scene, frames.shown[used], frames.inside.chips[used], chip_radius_px, ~has_badge[used])
        for group, overflow in zip(frames.groups, self._overflow_fits, strict=True):
            self._paint_labels(ink, group, wanted, *overflow)

    def paint_alarms(self, ink: Ink) -> None:
        rects = self.frames.rects[self.is_alarmed & ink.touches(self.frames.rects)] if self.is_alarmed.any() else ()
        for rect in rects:
            ink.boxes(rect, None, "danger", min(6 * self.view.scale, 12), 2 if rect[2] > 30 else 1)

    def _paint_split_gpus(self, ink: Ink, radius_px: float) -> None:
        diagram = self.scene.diagram
        gpus, shown = list(diagram.cluster.splits), overlapping(diagram.split_rects, self.view.world)
        if not len(shown):
            return
        rects = self.view.rects_px(diagram.split_rects[shown])
        ink.boxes(rects, "part", "edge", radius_px)
        forms = tuple(((f"GPU {gpu} (MIG)",), (f"GPU {gpu}",), (str(gpu),)) for gpu in gpus)
        width, height = rects[0, 2] - 8, rects[0, 3] * SPLIT_HEADER_SHARE
        if fit := fitting_all(forms, int(width), int(height + 0.5), int(np.clip(height * 0.7, 9, 24))):
            for i, (x, y) in zip(shown.tolist(), rects[:, :2].tolist(), strict=True):
                ink.text(forms[i][fit.form][0], x + 4, y + height / 2, fit.size_px)

    def _paint_labels(self, ink: Ink, group: Alike, wanted: Flags, in_header: bool, overflow: Fit | None) -> None:
        frames = self.frames
        for i in group.members[wanted[group.members]].tolist():
            device, is_used = int(frames.shown[i]), self.is_used[i]
            if self.is_over[i] and not in_header:
                self._paint_badge(ink, device, frames.inside.chips[i].tolist(), overflow)
            if self.has_chips and group.header:
                self._paint_header(ink, group, i, overflow if in_header else None)
            elif not is_used and group.centred:
                _paint_centred(
                    ink, _names(frames.cluster, device).centred, group.centred, frames.rects[i], self.has_chips
                )

    def _paint_header(self, ink: Ink, group: Alike, i: int, overflow: Fit | None) -> None:
        assert group.header
        device, (x, y, width, height) = int(self.frames.shown[i]), self.frames.inside.header[i].tolist()
        _, names, products = _names(self.frames.cluster, device)
        align = LEFT if width > self.frames.rects[i, 2] / 2 else CENTRE
        ink.text(names[group.header.form][0], x + width * align, y + height / 2, group.header.size_px, "text", align)
        if not self.is_used[i]:
            if group.product:
                x, y, width, height = self.frames.inside.chips[i].tolist()
                ink.text(
                    products[group.product.form][0],
                    x + width / 2,
                    y + height / 2,
                    group.product.size_px,
                    "muted",
                    CENTRE,
                )
            return
        is_over = bool(self.is_over[i])
        fit = overflow if is_over else group.memory
        if fit:
            text = self.scene.memory_texts(device)[fit.form]
            ink.text(text, x + width, y + height / 2, fit.size_px, "danger" if is_over else "muted", RIGHT, is_over)

    def _paint_badge(self, ink: Ink, device: int, area: list[float], fit: Fit | None) -> None:
        """In place of the chip's own words."""
        x, y, width, height = area
        text = self.scene.memory_texts(device)[fit.form] if fit else ""
        size = (
            (text_width(text, fit.size_px, True) + 4, min(fit.size_px + 3, height + 2)) if fit else (width / 3, height)
        )
        ink.boxes((x + (width - size[0]) / 2, y + (height - size[1]) / 2, *size), "danger", None, 3)
        if fit:
            ink.text(text, x + width / 2, y + height / 2, fit.size_px, "on danger", CENTRE, bold=True)


def _paint_centred(ink: Ink, forms: Forms, fit: Fit, rect: Floats, is_quiet: bool) -> None:
    lines, (x, y, width, height) = forms[fit.form], rect.tolist()
    for row, line in enumerate(lines):
        line_y = y + height / 2 + (row - (len(lines) - 1) / 2) * fit.size_px * LINE_SPACING
        ink.text(line, x + width / 2, line_y, fit.size_px, "muted" if row or is_quiet else "text", CENTRE)


def paint_gauges(ink: Ink, gauges: Floats, fill: Floats) -> None:
    ink.cells(gauges, "gauge")
    bars = gauges.copy()
    bars[:, 2] *= np.minimum(fill, 1)
    for state, batch in by_key((fill > TIGHT_SHARE).astype(int) + (fill > 1), bars):
        ink.cells(batch, ("muted", "warning", "danger")[state])
