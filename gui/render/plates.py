"""Labels that find their own room: one for each class of link and tier of switches, and the busiest links' rates."""

from collections.abc import Sequence
from functools import partial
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
from ...model.present.diagram.wires import Rect, bounds
from .devices import device_frames
from .faults import faults_in
from .geometry import grown, lengths_of, spans_inside
from .hardware import hardware_in
from .ink import Ink
from .lettering import LINE_SPACING, MIN_TEXT_PX, text_width
from .links import Links, lines_in
from .words import paint_words, rects_of, stacked

_MAX_ANCHORS = 9
_MAX_LABELLED_UNITS = 3
_MAX_HIDDEN_PX = 30  # of other classes' lines
_BESIDE = np.array([(0, 0), (1, 0), (-1, 0), (0, -1), (0, 1)])
_ALONG = np.array([0.5, 0.25, 0.75, 1])[:, None, None]


class Plate(NamedTuple):
    """It is opaque, so no line strikes its words."""

    rect: Rect
    lines: tuple[str, ...]
    size_px: int
    fill: str | None
    outline: str | None
    colour: str = "text"

    def is_crossed_by(self, segments: Floats) -> bool:
        return bool(_length_inside(grown([self.rect], 2), segments).any())

    def paint(self, ink: Ink) -> None:
        x, y, width, height = self.rect
        if self.fill:
            ink.boxes(self.rect, self.fill, self.outline, min(height / 2, 6))
        paint_words(ink, stacked(self.lines, x + width / 2, y + height / 2, self.size_px, (self.colour,)))


def _size_of(lines: Sequence[str], size_px: int) -> Floats:
    return np.array(
        [max(text_width(line, size_px) for line in lines) + size_px + 1, len(lines) * size_px * LINE_SPACING + 2.5]
    )


def _meeting(rects: Floats, others: Floats) -> Flags:
    """Whether each rect, by row, overlaps each of the others, by column."""
    x, y, width, height = rects.T[:, :, None]
    left, upper, wide, tall = others.T
    return (x < left + wide) & (left < x + width) & (y < upper + tall) & (upper < y + height)


def _length_inside(rects: Floats, segments: Floats) -> Floats:
    """Of each segment in its rect."""
    enters, leaves = spans_inside(segments, rects)
    return np.maximum(leaves - enters, 0) * lengths_of(segments)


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
        others = np.vstack([view.rects_px(diagram.split_rects), faults_in(diagram, view).badge_rects])
        self._taken = np.vstack(
            [gpus, others, *(each.rects for each in hardware.parts), grown(rects_of(hardware.captions), 1)]
        )
        self._tags: Memo[Rect | None] = Memo(256)
        self.tiers: dict[str, Plate] = {}
        self.classes: dict[LinkClass, Plate] = {}
        for tier in hardware.unnamed_tiers:
            if plate := self._name_tier(tier):
                self.tiers[tier] = plate
                self._take_room(plate)
        for link_class in self._lines.drawn_classes if shows_rates else ():
            if plate := self._name_class(link_class):
                self.classes[link_class] = plate
                self._take_room(plate)

    def _take_room(self, plate: Plate) -> None:
        self._taken = np.vstack([self._taken, grown(plate.rect, 2)])

    def _is_free(self, rects: Floats) -> Flags:
        (x, y, width, height), view = rects.T, self._view
        is_inside = (x >= 1) & (y >= 1) & (x + width <= view.width_px - 1) & (y + height <= view.height_px - 1)
        return is_inside & ~_meeting(rects, self._taken).any(axis=1)

    def _hidden(self, rects: Floats, is_own: Flags) -> tuple[Floats, Floats]:
        """The length of other lines, and of these, that each rect would hide."""
        rect, line = np.nonzero(_meeting(rects, self._lines.rects))
        lengths = _length_inside(rects[rect], self._lines.segments[line])
        hidden = np.bincount(2 * rect + is_own[line], lengths, 2 * len(rects)).astype(float)
        return hidden[::2], hidden[1::2]

    def _name_tier(self, tier: str) -> Plate | None:
        """Beside its first row of switches, or else in the hall's margin."""
        wiring, hall = self._diagram.cluster.wiring, self._diagram.hall
        rects = self._view.rects_px(hall.switch_rects[tier])
        x, y, width, height = bounds(rects[rects[:, 1] == rects[0, 1]])
        margin_x = self._view.rects_px(hall.margin)[[0, 2]].sum()
        label = tier_label(wiring, tier)
        for lines in ((label,), (tier_count(wiring, tier), label.rsplit(", ", 1)[1])):
            size = _size_of(lines, self._size_px)
            lefts = [margin_x - size[0]] if hall.margin[2] and x < margin_x + 60 else [x - size[0] - 3, x + width + 3]
            corners = [(left, y + (height - size[1]) / 2) for left in lefts]
            spots = np.column_stack([corners, [size] * len(corners)])
            hidden_px, _ = self._hidden(spots, np.zeros(len(self._lines.rects), dtype=bool))
            is_clear = self._is_free(spots) & (hidden_px == 0)
            if is_clear.any():
                return Plate(tuple(spots[is_clear.argmax()].tolist()), lines, self._size_px, None, None)
        return None

    def _name_class(self, link_class: LinkClass) -> Plate | None:
        is_own = self._lines.class_index == self._lines.classes.index(link_class)
        hall, spots = self._diagram.hall, [np.empty((0, 2))]
        for kind, owners in () if self._diagram.level(self._view).is_far else self._hardware.owners_by_kind:
            drawing = hall.drawings[kind]
            if link_class in drawing.label_spots:
                spots.append(self._view.points_px(hall.unit_rects[owners, :2] + drawing.label_spots[link_class]))
        # In a hall of small boxes, a label would hide all the links of the box that it stands in.
        is_inside = link_class.technology != "network" and len(hall.unit_rects) > _MAX_LABELLED_UNITS
        widest_px = 0.6 * hall.unit_rects[0, 2] * self._view.scale if is_inside else np.inf
        largest_px = self._size_px - 1 if link_class.tier == "host" else self._size_px
        sizes_px = dict.fromkeys((max(largest_px, MIN_TEXT_PX), MIN_TEXT_PX))
        tries = [(lines, size_px) for lines in _link_forms(link_class) for size_px in sizes_px]
        for find_room in (partial(self._at_kept_spot, np.vstack(spots)), self._by_lines):
            for lines, size_px in tries:
                size = _size_of(lines, size_px)
                if size[0] <= widest_px and (rect := find_room(size, is_own)):
                    return Plate(rect, lines, size_px, "canvas", link_class.technology)
        return None

    def _at_kept_spot(self, spots: Floats, size: Floats, is_own: Flags) -> Rect | None:
        rects = np.column_stack([spots - size / 2, np.tile(size, (len(spots), 1))])
        rects = rects[self._is_free(rects)][:1]
        return tuple(rects[0].tolist()) if len(rects) and self._hidden(rects, is_own)[0] <= 2 * _MAX_HIDDEN_PX else None

    def _by_lines(self, size: Floats, is_own: Flags, other_tags: Floats | None = None) -> Rect | None:
        """On or beside one of these lines. A rate belongs to one link, so it stands on it if it can; a class's label
        would rather hide nothing.
        """
        anchors = self._lines.segments[is_own]
        if len(anchors) > _MAX_ANCHORS:
            anchors = anchors[np.linspace(0, len(anchors) - 1, _MAX_ANCHORS).astype(int)]
        points = (anchors[:, :2] * (1 - _ALONG) + anchors[:, 2:] * _ALONG).reshape(-1, 1, 2)
        rects = np.empty((len(points) * len(_BESIDE), 4))
        rects[:, :2], rects[:, 2:] = (points + _BESIDE * (size / 2 + 2) - size / 2).reshape(-1, 2), size
        free = np.flatnonzero(self._is_free(rects))
        if other_tags is not None:
            free = free[~_meeting(rects[free], other_tags).any(axis=1)]
        rects, is_beside = rects[free], free % len(_BESIDE) > 0
        others, own = self._hidden(grown(rects, 1), is_own)
        if other_tags is None:  # a class's label
            max_hidden_px, cost = _MAX_HIDDEN_PX, 3 * others + 0.25 * own
        else:
            max_hidden_px, cost = 4 * _MAX_HIDDEN_PX, others + 0.7 * own + 25 * is_beside
        # A label that lay on other lines, and on none of its own, would be read as theirs.
        is_clear = others <= np.where(own > 0, max_hidden_px, 0)
        cost += 0.01 * np.abs(rects[:, 0] + size[0] / 2 - self._view.width_px / 2)  # of equals, the most central
        return tuple(rects[is_clear][cost[is_clear].argmin()].tolist()) if is_clear.any() else None

    def tag(self, busiest: Busiest, links: Links, other_tags: list[Plate]) -> Plate | None:
        """On one of the links that are that busy."""
        lines = self._lines
        if busiest.link_class not in lines.drawn_classes:
            return None
        is_own = lines.class_index == lines.classes.index(busiest.link_class)
        is_own &= links.loads >= busiest.load * (1 - 1e-6)
        taken = grown(np.array([tag.rect for tag in other_tags]).reshape(-1, 4), 2)
        sizes_px = dict.fromkeys((max(self._size_px - 1, MIN_TEXT_PX), MIN_TEXT_PX))
        for text, size_px in product(busiest.texts, sizes_px) if is_own.any() else ():
            size = _size_of([text], size_px)
            key = np.packbits(is_own).tobytes(), size.tobytes(), taken.tobytes()
            if rect := self._tags.get(key, self._by_lines, size, is_own, taken):
                return Plate(rect, (text,), size_px, "text", "canvas", "canvas")
        return None

    def paint(self, ink: Ink) -> None:
        for plate in (*self.tiers.values(), *self.classes.values()):
            plate.paint(ink)


@cached_on_owner(max_size=2)
def plates_in(diagram: Diagram, view: View, shows_rails: bool, shows_rates: bool) -> Plates:
    return Plates(diagram, view, shows_rails, shows_rates)
