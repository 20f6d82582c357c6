"""Draws a schematic, on screen and in every export."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from PySide6.QtGui import QColor

from ...model.network.parts import Element
from ...model.present.diagram.diagram import View
from ...model.present.schematic.differences import MOODS
from ...model.present.schematic.filling import ALARM, EMPTY_GPU
from ...model.present.schematic.folds import STACK_EM
from ...model.present.schematic.layout import FRAME_KINDS
from ...model.present.schematic.schematic import Schematic
from ...model.present.schematic.sheet import Label, Link, Mark, Part
from .chips import chip_role, paint_chips
from .devices import paint_gauges
from .geometry import grown
from .ink import CENTRE, Ink, by_key
from .patterns import paint_pattern
from .theme import LINK_WIDTHS_PX

_USUAL_TEXT_PX = 11  # the type beside which lines have their usual widths
_MIN_LINE_PX = 0.6
_MIN_SHOWN_TEXT_PX = 4
_RADII_EM = {"bus": 0.15, "cell": 0.15} | dict.fromkeys(FRAME_KINDS, 0.5)
_BACKDROPS = ("pod", "group", "unit", "tray")
# Each within a disc of radius 1: strokes, or a filled outline.
_STROKES = {
    "failed": [(-0.42, -0.42, 0.42, 0.42), (-0.42, 0.42, 0.42, -0.42)],
    "moved": [(-0.55, 0, 0.5, 0), (0.08, -0.45, 0.53, 0), (0.08, 0.45, 0.53, 0)],
    "note": [(-0.45, -0.3, 0.45, -0.3), (-0.45, 0.3, 0.15, 0.3)],
    "split": [(0, -0.5, 0, 0.5), (-0.5, 0, 0.5, 0)],
    "fold": [(-0.45, 0, 0.45, 0)],
    "unfold": [(-0.45, 0, 0.45, 0), (0, -0.45, 0, 0.45)],
}
_OUTLINES = {
    "slowed": [(-0.55, -0.32), (0.55, -0.32), (0, 0.6)],
    "bottleneck": [(-0.48, -0.58), (0.48, -0.58), (0.08, 0), (0.48, 0.58), (-0.48, 0.58), (-0.08, 0)],
    "kept": [(-0.4, 0), (0, -0.4), (0.4, 0), (0, 0.4)],
}


def paint_schematic(ink: Ink, schematic: Schematic, view: View) -> None:
    painter = SchematicPainter(ink, schematic, view)
    painter.paint_hardware()
    painter.paint_report()


class SchematicPainter:
    def __init__(self, ink: Ink, schematic: Schematic, view: View) -> None:
        self._ink, self._schematic, self._view = ink, schematic, view
        self._draft = schematic.layout.draft
        self._em = schematic.text_px * view.scale
        self._pen_px = max(self._em / _USUAL_TEXT_PX, _MIN_LINE_PX)

    def paint_hardware(self) -> None:
        """All that stays as it is while shards are dragged."""
        ink, parts = self._ink, self._schematic.parts
        with ink.layer("Backdrop"):
            self._paint_parts(part for part in parts if part.kind in _BACKDROPS)
        with ink.layer("Links"):
            self._paint_links(self._schematic.links)
        with ink.layer("Parts"):
            self._paint_parts(part for part in parts if part.kind not in _BACKDROPS)
            self._write(self._draft.labels)
        with ink.layer("Labels"):
            self._paint_links(self._draft.keys)
            self._paint_marks(mark for mark in self._draft.marks if mark.kind == "dot" or not ink.is_export)

    def paint_report(self) -> None:
        ink, filling = self._ink, self._schematic.filling
        with ink.layer("Parts"):
            self._paint_swatches()
            self._paint_gpus()
            self._write(filling.labels)
        with ink.layer("Faults"):
            self._paint_marks(filling.marks)

    def _paint_parts(self, parts: Iterable[Part]) -> None:
        ink, faults, batches = self._ink, self._schematic.scene.faults, defaultdict(list)
        for part in parts:
            health = faults.get(part.elements[0]) if len(part.elements) == 1 else None
            outline = part.outline
            if health is not None:
                outline = "warning" if health else "danger"
            radius_em = _RADII_EM.get(part.kind, 0.28)
            step = STACK_EM * self._schematic.text_px * (0.5 if part.kind == "fold" else 0.36)
            for behind in (2, 1, 0) if part.is_stack else (0,):
                x, y, width, height = part.rect
                style = part.kind, -behind, part.fill, outline, radius_em, health == 0
                batches[style].append((x + behind * step, y + behind * step, width, height))
        for (_, _, fill, outline, radius_em, is_failed), rects in batches.items():
            width_px = max(0.9 * self._pen_px, _MIN_LINE_PX) if ink.is_export else 1
            rects_px = self._view.rects_px(np.array(rects))
            if not ink.is_export and len(rects) < 4:  # so that a thin outline lies on whole pixels
                rects_px = grown(rects_px.round(), 0 if outline is None else -0.5)
            ink.boxes(rects_px, fill, outline, radius_em * self._em, width_px, is_failed)

    def _paint_links(self, links: Iterable[Link]) -> None:
        health, batches = self._schematic.cluster.health, defaultdict(list)
        for link in links:
            is_dead = bool(health.of_element and link.elements) and all(map(self._is_dead, link.elements))
            width_px = max(LINK_WIDTHS_PX[link.technology] * link.weight * self._pen_px, _MIN_LINE_PX)
            batches[is_dead, "danger" if is_dead else link.colour, round(float(width_px), 1)].append(link.points)
        for (is_dead, colour, width_px), paths in sorted(batches.items()):
            if self._ink.is_export:
                for path in paths:
                    self._ink.polyline(self._view.points_px(np.array(path)), colour, width_px, is_dead)
            else:
                segments = np.array([(*start, *end) for path in paths for start, end in pairwise(path)])
                self._ink.lines(self._view.points_px(segments), colour, width_px, is_dead)

    def _is_dead(self, element: Element) -> bool:
        health, (kind, index, owner) = self._schematic.cluster.health, element
        match kind:
            case "link":
                return owner in health.links_of_unit and health.links_of_unit[owner][index] == 0
            case "uplink":
                return health.uplinks[owner, index % health.uplinks.shape[1]] == 0
            case "leaf uplinks":
                return not health.uplinks[index].any()
            case _:
                return health.spine_uplinks[index] == 0

    def _write(self, labels: Iterable[Label]) -> None:
        left, top, scale = self._view.x, self._view.y, self._view.scale
        by_style = sorted(labels, key=lambda label: (label.size_px, label.colour, label.bold))  # to change fonts seldom
        for text, (x, y, width, height), size_px, colour, bold in by_style:
            if (size := int(size_px * scale + 0.01)) >= _MIN_SHOWN_TEXT_PX:
                colour = self._legible(colour)
                self._ink.text(
                    text, (x + width / 2 - left) * scale, (y + height / 2 - top) * scale, size, colour, CENTRE, bold
                )

    def _legible(self, role: str) -> str | QColor:
        """Small words need more contrast than lines, so a link's colour goes a third of the way to the text's."""
        if role not in LINK_WIDTHS_PX and not role.startswith("rail"):
            return role
        own, text = (np.array(self._ink.theme.colour(each).getRgb()) for each in (role, "text"))
        return QColor(*((2 * own + text) // 3).tolist())

    def _paint_swatches(self) -> None:
        ink, schematic, scene = self._ink, self._schematic, self._schematic.scene
        rects, colours = self._view.rects_px(schematic.filling.patches), schematic.filling.patch_colours
        is_seen = rects[:, 3] > 0
        for colour, batch in by_key(colours[is_seen], rects[is_seen]):
            if colour == ALARM:
                ink.cells(batch, "danger")
                ink.hatch(batch, "canvas", 0.45 * self._em)
            elif colour > EMPTY_GPU:
                ink.cells(batch, chip_role(scene, colour))
                paint_pattern(ink, batch, chip_role(scene, colour))
            else:
                width_px = max(0.6 * self._pen_px, 0.5) if ink.is_export else 1
                ink.boxes(batch, "gpu" if colour == EMPTY_GPU else "part", "edge", 0, width_px)

    def _paint_gpus(self) -> None:
        ink, scene, layout, view = self._ink, self._schematic.scene, self._schematic.layout, self._view
        devices, filling = layout.in_full, self._schematic.filling
        is_used, rects = scene.count_on[devices] > 0, view.rects_px(self._schematic.device_rects[devices])
        ink.boxes(rects[layout.is_instance], "part", None, 0.15 * self._em)
        paint_chips(ink, scene, devices[is_used], view.rects_px(layout.full_chip_areas[is_used]), 0.22 * self._em)
        is_gauged = is_used & (layout.gauges[:, 3] > 0)
        paint_gauges(ink, view.rects_px(layout.gauges[is_gauged]), scene.memory_fill[devices[is_gauged]])
        ink.boxes(rects[filling.is_alarmed[devices]], None, "danger", 0.28 * self._em, 1.5 * self._pen_px)

    def _paint_marks(self, marks: Iterable[Mark]) -> None:
        ink, batches = self._ink, defaultdict(list)
        for kind, x, y, radius_px, colour in marks:
            batches[kind, radius_px * self._view.scale, colour].append((x, y))
        for (kind, radius_px, colour), points in batches.items():
            centres, is_button = self._view.points_px(np.array(points)), kind in ("fold", "unfold")
            fill = "canvas" if is_button else colour or MOODS.get(kind, "text")
            ink.discs(centres, radius_px, fill, "edge" if is_button else None)
            if kind in _STROKES:
                strokes = np.tile(centres, 2)[:, None] + radius_px * np.array(_STROKES[kind])
                ink.lines(
                    strokes.reshape(-1, 4), "text" if is_button else "canvas", 1 if is_button else 0.24 * radius_px
                )
            for centre in centres if kind in _OUTLINES else ():
                ink.polygon(centre + radius_px * np.array(_OUTLINES[kind]), "canvas")
