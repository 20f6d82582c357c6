"""A finished figure: its shapes, its size on paper, and which shapes make up each part."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtGui import QColor

from ....model.core.arrays import Floats, Ints
from ....model.present.diagram.diagram import View
from ....model.present.diagram.wires import Rect, overlapping
from ..geometry import centres_of, grown, inside
from ..recording import Shape
from ..theme import Theme

PX_PER_MM = 96 / 25.4  # so that type of 8 pixels, the least that is ever drawn, is 6 points
_LAYER_ORDER = ("Backdrop", "Links", "Key", "Axes", "Marks", "Parts", "Labels", "Faults", "Selection", "Moves", "Notes")
_MIN_PART_PX = 2
_MAX_MAP_CELLS = 4_000_000
_SLACK_PX = 1.6

NO_PART = -1


class Part(NamedTuple):
    name: str
    rect: Rect

    def moved(self, x: float, y: float) -> "Part":
        return Part(self.name, (self.rect[0] + x, self.rect[1] + y, self.rect[2], self.rect[3]))


class Picture(NamedTuple):
    title: str
    width_px: int
    height_px: int
    width_mm: float
    zoom: float
    theme: Theme
    background: QColor | None
    shapes: list[Shape]
    parts: list[Part]
    hall: tuple[float, float, View] | None = None  # where the detailed view stands in it, if it shows that

    @property
    def height_mm(self) -> float:
        return self.height_px * self.width_mm / self.width_px


def width_px_of(width_mm: float, zoom: float) -> int:
    """Rounded down, so that type never shrinks to fit, even on a PDF's page of whole points."""
    pixels = width_mm * PX_PER_MM
    return math.floor(min(pixels, round(pixels * 0.75) / 0.75) / zoom + 1e-6)


def without_hidden_words(shapes: Sequence[Shape]) -> list[Shape]:
    """Words that a later word or a callout would cover are left out whole."""
    covers, count, kept = np.empty((sum(len(shape.rects) for shape in shapes if _covers(shape)), 4)), 0, []
    for shape in reversed(shapes):
        if shape.words and len(overlapping(covers[:count], tuple(grown(shape.rows[0], -0.02)))):
            continue
        kept.append(shape)
        if _covers(shape):
            covers[count : count + len(shape.rows)] = shape.rows
            count += len(shape.rows)
    return kept[::-1]


def _covers(shape: Shape) -> bool:
    return shape.kind == "text" or (shape.kind, shape.layer) == ("boxes", "Notes")


class PartFinder:
    """A map of the smallest part at each point."""

    def __init__(self, picture: Picture) -> None:
        self.rects = np.reshape([part.rect for part in picture.parts], (-1, 4))
        self._cell_px = max(math.sqrt(picture.width_px * picture.height_px / _MAX_MAP_CELLS), 0.5)
        self._map = np.full(self._cells(np.array([picture.width_px, picture.height_px])) + 1, NO_PART, np.int32)
        self._outer = np.full(len(self.rects) + 1, NO_PART)
        spans = np.hstack([self._cells(self.rects[:, :2]), self._cells(self.rects[:, :2] + self.rects[:, 2:]) + 1])
        for part in np.argsort(-self.rects[:, 2:].prod(axis=1), kind="stable").tolist():
            if self.rects[part, 2:].min() >= _MIN_PART_PX:
                left, upper, right, lower = spans[part].tolist()
                self._outer[part] = self.at(centres_of(self.rects[part, None]))[0]
                self._map[left:right, upper:lower] = part

    def _cells(self, points: Floats) -> Ints:
        return np.maximum(points / self._cell_px, 0).astype(int)

    def at(self, points: Floats) -> Ints:
        return self._map[tuple(np.minimum(self._cells(points), np.array(self._map.shape) - 1).T)]

    def holding(self, rects: Floats) -> Ints:
        """The smallest part that each rect lies in."""
        parts = self.at(centres_of(rects))
        while len(self.rects) and (is_out := (parts != NO_PART) & ~inside(rects, self.rects[parts], _SLACK_PX)).any():
            parts = np.where(is_out, self._outer[parts], parts)
        return parts

    def is_outline(self, rects: Floats, parts: Ints) -> Ints:
        """Whether each rect is that of its part."""
        return (parts != NO_PART) & inside(self.rects[parts], rects, _SLACK_PX)


class Group(NamedTuple):
    part: int  # NO_PART for shapes that stand alone
    shapes: list[Shape]


def layers_of(picture: Picture, finder: PartFinder) -> Iterator[tuple[str, list[Group]]]:
    """From the bottom up. A part is in the layer of its box, and takes along what is drawn on it."""
    layers: dict[str, list[Group]] = defaultdict(list)
    groups: dict[int, tuple[str, Group]] = {}
    for shape in picture.shapes:
        if shape.layer not in ("Backdrop", "Parts", "Labels", "Notes") or not picture.parts:
            layers[shape.layer].append(Group(NO_PART, [shape]))
            continue
        parts = finder.holding(shape.rects)
        for part in parts[finder.is_outline(shape.rects, parts)].tolist() if shape.kind == "boxes" else ():
            if part not in groups:
                groups[part] = shape.layer, Group(part, [])
                layers[shape.layer].append(groups[part][1])
        homes = {part: groups[part][0] if part in groups else "" for part in np.unique(parts).tolist()}
        is_alone = np.isin(parts, [part for part, home in homes.items() if not _joins(shape.layer, home)])
        parts = np.where(is_alone, NO_PART, parts)
        order = np.argsort(parts, kind="stable")
        for pieces in np.split(order, np.flatnonzero(np.diff(parts[order])) + 1):
            if (part := int(parts[pieces[0]])) == NO_PART:
                layers[shape.layer].append(Group(NO_PART, [shape.only(pieces)]))
            else:
                groups[part][1].shapes.append(shape.only(pieces))
    ranks = {name: rank for rank, name in enumerate(_LAYER_ORDER)}
    return iter(sorted(layers.items(), key=lambda item: ranks.get(item[0], len(ranks))))


def _joins(layer: str, home: str) -> bool:
    return layer == home or (layer, home) == ("Labels", "Parts")


def chains_of(shape: Shape) -> list[Floats]:
    """Its lines as runs of points: segments that follow end to start are one."""
    if shape.is_one_piece:
        return [shape.rows]
    breaks = np.flatnonzero(np.abs(shape.rows[1:, :2] - shape.rows[:-1, 2:]).max(axis=1, initial=0) > 0.01) + 1
    return [np.vstack([run[:1, :2], run[:, 2:]]) for run in np.split(shape.rows, breaks)]


def unique_ids(names: Sequence[str]) -> list[str]:
    """Fit for XML: "u0/gpu3" is u0-gpu3."""
    counts: dict[str, int] = defaultdict(int)
    ids = []
    for name in names:
        stem = "-".join("".join(c if c.isascii() and c.isalnum() else " " for c in name.lower()).split())
        stem = stem if stem[:1].isalpha() else f"part-{stem}"
        counts[stem] += 1
        ids.append(stem if counts[stem] == 1 else f"{stem}_{counts[stem]}")
    return ids
