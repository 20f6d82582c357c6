"""An Ink that keeps what is drawn with it, so that it can be measured, cropped and written in any format."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np
from PySide6.QtGui import QColor

from ...model.core.arrays import Floats
from ...model.formats.tables import plain_line
from ...model.present.diagram.wires import Rect, bounds
from .geometry import centres_of, inside, pieces_of, rects_around, rects_at, segments_through, spans_inside
from .ink import CENTRE, LEFT, MIN_RADIUS_PX, Colour, Ink
from .lettering import text_width
from .theme import Theme

_TEXT_HEIGHT = 1.17  # from the ascenders to the descenders, in sizes

Kind = Literal["lines", "polyline", "polygon", "boxes", "discs", "text"]


class Words(NamedTuple):
    text: str
    size_px: int
    align: float
    bold: bool
    is_upright: bool  # or else it reads upward


class Shape(NamedTuple):
    """One call's worth. Rows are segments for lines, points for a polyline or polygon, and otherwise rects."""

    kind: Kind
    layer: str
    rows: Floats
    fill: QColor | None = None
    outline: QColor | None = None
    width_px: float = 1
    dashed: bool = False
    radius_px: float = 0
    words: Words | None = None

    @property
    def is_one_piece(self) -> bool:
        return self.kind in ("polyline", "polygon")

    @property
    def rects(self) -> Floats:
        """Around each of its pieces."""
        if self.is_one_piece:
            return np.array([bounds(rects_at(self.rows))])
        return rects_around(self.rows) if self.kind == "lines" else self.rows

    def moved(self, x: float, y: float) -> "Shape":
        if self.is_one_piece:
            return self._replace(rows=self.rows + (x, y))
        return self._replace(rows=self.rows + ((x, y, x, y) if self.kind == "lines" else (x, y, 0, 0)))

    def only(self, pieces: Any) -> "Shape":
        return self if self.is_one_piece else self._replace(rows=self.rows[pieces])


def extent_of(shapes: Iterable[Shape]) -> Rect:
    return bounds(np.vstack([shape.rects for shape in shapes] or [np.zeros(4)]))


def cut(shapes: Iterable[Shape], area: Rect) -> Iterator[Shape]:
    """Lines and boxes are cut at the edge. Whatever else crosses it is left out."""
    for shape in shapes:
        is_inside = inside(shape.rects, area)
        if is_inside.all():
            yield shape
            continue
        if shape.kind == "polyline":
            shape = shape._replace(kind="lines", rows=segments_through(shape.rows))
        if shape.kind == "lines":
            rows = pieces_of(shape.rows, *spans_inside(shape.rows, np.array(area)))
        elif shape.kind == "boxes":
            low = np.maximum(shape.rows[:, :2], area[:2])
            sizes = np.minimum(shape.rows[:, :2] + shape.rows[:, 2:], np.add(area[:2], area[2:])) - low
            rows = np.hstack([low, sizes])[(sizes > 0).all(axis=1)]
        else:
            rows = shape.rows[:0] if shape.is_one_piece else shape.rows[is_inside]
        if len(rows):
            yield shape._replace(rows=rows)


class Recorder(Ink):
    def __init__(self, theme: Theme) -> None:
        self.theme = theme
        self.is_export = True
        self.shapes: list[Shape] = []
        self._layer = "Parts"
        self._origin = 0.0, 0.0
        self._is_upright = True

    @contextmanager
    def at(self, x: float, y: float, degrees: float = 0) -> Iterator[None]:
        """Only text can be turned, and only to read upward."""
        assert degrees in (0, -90)
        before = self._origin, self._is_upright
        self._origin, self._is_upright = (self._origin[0] + x, self._origin[1] + y), not degrees
        yield
        self._origin, self._is_upright = before

    @contextmanager
    def layer(self, name: str) -> Iterator[None]:
        before, self._layer = self._layer, name
        yield
        self._layer = before

    @contextmanager
    def clipped(self, rect: Any) -> Iterator[None]:
        first = len(self.shapes)
        yield
        self.shapes[first:] = cut(self.shapes[first:], bounds(np.add(rect, (*self._origin, 0, 0))))

    def add(self, shapes: Iterable[Shape]) -> None:
        self.shapes += [shape.moved(*self._origin) for shape in shapes]

    def _keep(self, kind: Kind, rows: Any, fill: Colour, outline: Colour = None, **style: Any) -> None:
        rows = np.array(rows, dtype=float).reshape(-1, 2 if kind in ("polyline", "polygon") else 4)
        fill, outline = (None if colour is None else self._colour(colour) for colour in (fill, outline))
        if len(rows):
            self.add([Shape(kind, self._layer, rows, fill, outline, **style)])

    def lines(self, segments: Any, colour: Colour, width_px: float = 1, dashed: bool = False) -> None:
        self._keep("lines", segments, None, colour, width_px=width_px, dashed=dashed)

    def polyline(self, points: Floats, colour: Colour, width_px: float = 1, dashed: bool = False) -> None:
        self._keep("polyline", points, None, colour, width_px=width_px, dashed=dashed)

    def polygon(self, points: Any, fill: str | QColor) -> None:
        self._keep("polygon", points, fill)

    def cells(self, rects: Any, fill: str | QColor) -> None:
        self._keep("boxes", rects, fill)

    def boxes(
        self,
        rects: Any,
        fill: Colour,
        outline: Colour = None,
        radius_px: float = 0,
        width_px: float = 1,
        dashed: bool = False,
    ) -> None:
        radius_px = radius_px if radius_px >= MIN_RADIUS_PX else 0
        self._keep("boxes", rects, fill, outline, width_px=width_px, dashed=dashed, radius_px=radius_px)

    def discs(self, centres: Any, radius_px: float, fill: Colour, outline: Colour = None, width_px: float = 1) -> None:
        corners = np.reshape(centres, (-1, 2)) - radius_px
        rects = np.hstack([corners, np.full_like(corners, 2 * radius_px, float)])
        self._keep("discs", rects, fill, outline, width_px=width_px)

    def text(
        self,
        text: str,
        x: float,
        y: float,
        size_px: int,
        colour: Colour = "text",
        align: float = LEFT,
        bold: bool = False,
    ) -> float:
        text = text if text.isprintable() else plain_line(text)  # control characters are not valid in XML
        width, height = text_width(text, size_px, bold), _TEXT_HEIGHT * size_px
        left, upper = x - width * align, y - height / 2
        rect = (left, upper, width, height) if self._is_upright else (upper, -left - width, height, width)
        if text.strip():
            words = Words(text, size_px, align, bold, self._is_upright)
            self._keep("text", rect, colour or "text", words=words)
        return width


def replay(ink: Ink, shapes: Iterable[Shape]) -> None:
    for kind, _, rows, fill, outline, width_px, dashed, radius_px, words in shapes:
        if words:
            x, y = centres_of(rows[0]).tolist()
            with ink.at(x, y, 0 if words.is_upright else -90):
                ink.text(words.text, 0, 0, words.size_px, fill, CENTRE, words.bold)
        elif kind == "boxes":
            ink.boxes(rows, fill, outline, radius_px, width_px, dashed)
        elif kind == "discs":
            ink.discs(centres_of(rows), rows[0, 2] / 2, fill, outline, width_px)
        elif fill:
            ink.polygon(rows, fill)
        elif kind == "lines":
            ink.lines(rows, outline, width_px, dashed)
        else:
            ink.polyline(rows, outline, width_px, dashed)
