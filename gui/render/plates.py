"""Labels that find their own room: one for each class of link and tier of switches, and the busiest links' rates."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ...model.core.arrays import Flags, Floats
from ...model.core.caching import Memo, cached_on_owner
from ...model.present.diagram.chips import Forms
from ...model.present.diagram.diagram import Diagram, View
from ...model.present.diagram.link_classes import LinkClass
from ...model.present.diagram.names import tier_count, tier_label
from ...model.present.diagram.scene import Busiest
from ...model.present.diagram.wires import Rect, bounds, overlapping
from .devices import device_frames
from .hardware import hardware_in
from .ink import Ink, centres_of, grown
from .lettering import LINE_SPACING, MIN_TEXT_PX, text_width
from .links import Links, lines_in
from .words import paint_words, stacked

_MAX_ANCHORS = 10
_MAX_LABELLED_UNITS = 3
_MAX_HIDDEN_PX = 30  # of other classes' lines
_BESIDE = np.array([(0, 0), (1, 0), (-1, 0), (0, -1), (0, 1)])
_NO_POINTS = np.empty((0, 2))


class Plate(NamedTuple):
    """It is opaque, so no line strikes its words."""

    rect: Rect
    lines: tuple[str, ...]
    size_px: int
    fill: str | None
    outline: str | None
    colour: str = "text"

    def paint(self, ink: Ink) -> None:
        x, y, width, height = self.rect
        if self.fill:
            ink.boxes(self.rect, self.fill, self.outline, min(height / 2, 6))
        paint_words(ink, stacked(self.lines, x + width / 2, y + height / 2, self.size_px, (self.colour,)))


def _size_of(lines: Sequence[str], size_px: int) -> Floats:
    return np.array(
        [max(text_width(line, size_px) for line in lines) + size_px + 1, len(lines) * size_px * LINE_SPACING + 2.5]
    )


def _hidden_px(rects: Floats, segments: Floats) -> Floats:
    """[rect, segment]: how much of the segment lies under the rect (Liang and Barsky's clipping)."""
    start, step = segments[:, :2], segments[:, 2:] - segments[:, :2]
    safe = np.where(step == 0, 1e-9, step)
    low, high = (rects[:, None, :2] - start) / safe, (rects[:, None, :2] + rects[:, None, 2:] - start) / safe
    enters, leaves = np.minimum(low, high).max(axis=2).clip(0, 1), np.maximum(low, high).min(axis=2).clip(0, 1)
    return (leaves - enters).clip(0) * np.hypot(*step.T)


def _overlap(rects: Floats, others: Floats) -> Flags:
    x, y, width, height = rects.T[:, :, None]
    left, upper, wide, tall = others.T
    return ((x < left + wide) & (left < x + width) & (y < upper + tall) & (upper < y + height)).any(axis=1)


def _link_forms(link_class: LinkClass) -> Forms:
    labels = link_class.full_label, link_class.label
    return tuple(dict.fromkeys(form for label in labels for form in ((label,), tuple(label.rsplit(", ", 1)))))


class Plates:
    """Those that do not depend on a job."""

    def __init__(self, diagram: Diagram, view: View, shows_rails: bool, shows_rates: bool) -> None:
        self._diagram, self._view = diagram, view
        self._hardware = hardware = hardware_in(diagram, view, shows_rails)
        self._lines = lines_in(diagram, view)
        self._size_px = int(np.clip(min(view.width_px / 75, 9.2 + 2.5 * view.scale), MIN_TEXT_PX, 13))
        level = diagram.level(view)
        gpus = (
            view.rects_px(diagram.hall.unit_rects[level.units]) if level.is_far else device_frames(diagram, view).rects
        )
        splits = view.rects_px(diagram.split_rects)
        self._taken = np.vstack(
            [gpus, splits, *(each.rects for each in hardware.parts), grown(hardware.caption_rects, 1)]
        )
        self._tags: Memo[Rect | None] = Memo(256)
        self.tiers = {tier: plate for tier in hardware.unnamed_tiers if (plate := self._keep(self._name_tier(tier)))}
        classes = self._lines.drawn_classes * shows_rates
        self.classes = {each: plate for each in classes if (plate := self._keep(self._name_class(each)))}

    def _keep(self, plate: Plate | None) -> Plate | None:
        if plate:
            self._taken = np.vstack([self._taken, grown(plate.rect, 2)])
        return plate

    def _is_free(self, rects: Floats) -> Flags:
        view = self._view
        is_inside = (rects[:, :2] >= 1).all(axis=1) & (
            rects[:, :2] + rects[:, 2:] <= (view.width_px - 1, view.height_px - 1)
        ).all(axis=1)
        return is_inside & ~_overlap(rects, self._taken[overlapping(self._taken, bounds(rects))])

    def _hidden(self, rects: Floats, weights: Floats) -> Floats:
        """The weighted length of line that each rect would hide."""
        near = overlapping(self._lines.rects, bounds(rects))
        return _hidden_px(rects, self._lines.segments[near]) @ weights[near]

    def _name_tier(self, tier: str) -> Plate | None:
        """Beside its row, if the switches stand in one."""
        wiring, rects = self._diagram.cluster.wiring, self._view.rects_px(self._diagram.hall.switch_rects[tier])
        if np.ptp(rects[:, 1]) > 0:
            return None
        x, y, width, height = bounds(rects)
        label = tier_label(wiring, tier)
        for lines in ((label,), (tier_count(wiring, tier), label.rsplit(", ", 1)[1])):
            size = _size_of(lines, self._size_px)
            corners = [(left, y + (height - size[1]) / 2) for left in (x - size[0] - 3, x + width + 3)]
            spots = np.column_stack([corners, [size] * 2])
            is_clear = self._is_free(spots) & (self._hidden(spots, np.ones(len(self._lines.rects))) == 0)
            if is_clear.any():
                return Plate(tuple(spots[is_clear.argmax()].tolist()), lines, self._size_px, None, None)
        return None

    def _name_class(self, link_class: LinkClass) -> Plate | None:
        is_own = self._lines.class_index == self._lines.classes.index(link_class)
        hall, spots = self._diagram.hall, [_NO_POINTS]
        for kind, owners in () if self._diagram.level(self._view).is_far else self._hardware.owners_by_kind:
            drawing = hall.drawings[kind]
            if link_class in drawing.label_spots:
                spots.append(self._view.points_px(hall.unit_rects[owners, :2] + drawing.label_spots[link_class]))
        # In a hall of small boxes, a label would hide all the links of the box that it stands in.
        is_inside = link_class.technology != "network" and len(hall.unit_rects) > _MAX_LABELLED_UNITS
        widest_px = 0.6 * hall.unit_rects[0, 2] * self._view.scale if is_inside else np.inf
        for size_px in dict.fromkeys((self._size_px, MIN_TEXT_PX)):
            for lines in _link_forms(link_class):
                size = _size_of(lines, size_px)
                if size[0] <= widest_px and (
                    rect := self._find_room(size, is_own, is_own, np.vstack(spots), _NO_POINTS)
                ):
                    return Plate(rect, lines, size_px, "canvas", link_class.technology)
        return None

    def _find_room(self, size: Floats, is_anchor: Flags, is_own: Flags, kept: Floats, taken: Floats) -> Rect | None:
        """At a spot that is kept for it, or else on or beside an anchor, where it hides the least of the lines."""
        if len(kept):
            rects = np.column_stack([kept - size / 2, np.tile(size, (len(kept), 1))])
            if (is_free := self._is_free(rects)).any():
                return tuple(rects[is_free.argmax()].tolist())
        anchors = self._lines.segments[is_anchor]
        if len(anchors) > _MAX_ANCHORS:  # the first few, and a sample of the rest
            anchors = anchors[np.unique([*range(4), *np.linspace(0, len(anchors) - 1, _MAX_ANCHORS - 4).astype(int)])]
        along = np.array([0.5, 0.25, 0.75, 1])[:, None, None]
        points = (anchors[:, :2] * (1 - along) + anchors[:, 2:] * along).reshape(-1, 1, 2)
        centres = (points + _BESIDE * (size / 2 + 2)).reshape(-1, 2)
        rects = np.column_stack([centres - size / 2, np.tile(size, (len(centres), 1))])
        free = np.flatnonzero(self._is_free(rects) & ~_overlap(rects, taken.reshape(-1, 4)))
        if not len(free):
            return None
        rects, is_beside = rects[free], free % len(_BESIDE) > 0
        others, own = self._hidden(grown(rects, 1), np.column_stack([~is_own, is_own])).T
        # A label that lay on another class's line, and on none of its own, would be read as that one's.
        is_clear = others <= np.where(own > 0, _MAX_HIDDEN_PX, 0)
        off_centre = np.abs(centres_of(rects)[:, 0] - self._view.width_px / 2)
        # A rate belongs to one link, so it stands on it. A class's label would rather hide nothing.
        cost = 3 * others + 0.01 * off_centre + (0.25 * own if is_anchor is is_own else 40 * is_beside + 0.05 * own)
        return tuple(rects[is_clear][cost[is_clear].argmin()].tolist()) if is_clear.any() else None

    def tag(self, busiest: Busiest, links: Links, other_tags: list[Plate]) -> Plate | None:
        """On one of the links that are that busy; rather on a wire of its own than on a bundle."""
        lines = self._lines
        if busiest.link_class not in lines.drawn_classes:
            return None
        is_own = lines.class_index == lines.classes.index(busiest.link_class)
        is_anchor = is_own & (links.loads >= busiest.load * (1 - 1e-6))
        if not is_anchor.any():
            return None
        rects = np.array([tag.rect for tag in other_tags])
        is_single = is_anchor & (lines.pair_count == lines.pair_count[is_anchor].min())
        for anchors in (is_single, is_anchor)[: 1 + (is_single != is_anchor).any()]:
            for text, size_px in product(
                busiest.texts, dict.fromkeys((max(self._size_px - 1, MIN_TEXT_PX), MIN_TEXT_PX))
            ):
                size = _size_of([text], size_px)
                key = np.packbits(anchors).tobytes(), size[0], rects.tobytes()
                if rect := self._tags.get(
                    key, self._find_room, size, anchors, is_own, _NO_POINTS, grown(rects.reshape(-1, 4), 2)
                ):
                    return Plate(rect, (text,), size_px, "text", "canvas", "canvas")
        return None

    def paint(self, ink: Ink) -> None:
        for plate in (*self.tiers.values(), *self.classes.values()):
            if ink.touches(np.array([plate.rect]))[0]:
                plate.paint(ink)


@cached_on_owner(max_size=2)
def plates_in(diagram: Diagram, view: View, shows_rails: bool, shows_rates: bool) -> Plates:
    return Plates(diagram, view, shows_rails, shows_rates)
