"""Batched drawing in pixel coordinates, for the screen and for every export."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from pyqtgraph.Qt.internals import PrimitiveArray  # private, so only this module touches it
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPen, QPixmap

from ...model.core.arrays import Flags, Floats
from ...model.formats.tables import plain_line
from .damage import Damage
from .geometry import corners_of, outline_segments
from .lettering import LINE_SPACING, MIN_TEXT_PX, fitting, font_of, static_text, text_height, text_width
from .theme import Theme

Colour = str | QColor | None
LEFT, CENTRE, RIGHT = 0.0, 0.5, 1.0
_MAX_ROUNDED_BOXES, _MAX_ROUNDED_AREA = 260, 500_000
MIN_RADIUS_PX = 1.6  # smaller corners are squared off
_MAX_UNSIFTED = 8  # so few are drawn sooner than they are tested against the damage
_MAX_STAMP_AREA, _STAMP_MARGIN_PX = 60_000, 2


class Ink:
    """On screen, hairlines are cosmetic, which is several times faster. Exports need real pen widths."""

    _damage: Damage | None = None

    def __init__(self, painter: QPainter, theme: Theme, is_export: bool = False, damage: Damage | None = None) -> None:
        """With `damage`, the painter is clipped to it, and what lies outside may be skipped."""
        self._damage = damage
        self.painter = painter
        self.ratio = painter.deviceTransform().m11()  # device pixels in one of ours
        self.theme = theme
        self.is_export = is_export
        self._text_style: tuple[Colour, int, bool] | None = None  # what the painter is set to, if it is set for text
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)

    @contextmanager
    def at(self, x: float, y: float, degrees: float = 0) -> Iterator[None]:
        """Moves the origin for a while."""
        self.painter.save()
        self.painter.translate(x, y)
        self.painter.rotate(degrees)
        yield
        self.painter.restore()
        self._text_style = None

    @contextmanager
    def layer(self, name: str) -> Iterator[None]:
        """What is drawn meanwhile is one layer of the picture, such as "Links". Layers do not nest."""
        yield

    @contextmanager
    def clipped(self, rect: Any) -> Iterator[None]:
        self.painter.save()
        self.painter.setClipRect(QRectF(*rect), Qt.ClipOperation.IntersectClip)
        yield
        self.painter.restore()
        self._text_style = None

    def touches(self, rects: Floats) -> Flags:
        """Which of these lie in what is being repainted. Whoever loops over thousands asks first."""
        return self._damage.touches(rects) if self._damage else np.ones(len(rects), dtype=bool)

    def _colour(self, colour: str | QColor) -> QColor:
        return self.theme.colour(colour) if isinstance(colour, str) else colour

    def _set_pen(self, colour: Colour, width_px: float = 1, dashed: bool = False) -> None:
        self._text_style = None
        if colour is None:
            self.painter.setPen(Qt.PenStyle.NoPen)
            return
        pen = QPen(self._colour(colour), width_px if self.is_export else max(width_px, 1))
        pen.setCosmetic(not self.is_export and (width_px < 1 or width_px == self.ratio == 1))
        if dashed:
            pen.setDashPattern([4, 3])
        pen.setCapStyle(Qt.PenCapStyle.FlatCap if dashed or width_px <= 1 else Qt.PenCapStyle.SquareCap)
        self.painter.setPen(pen)

    def lines(self, segments: Any, colour: Colour, width_px: float = 1, dashed: bool = False) -> None:
        if len(segments) and colour and not (self.is_export or dashed):
            segments = self._level_lines(np.asarray(segments, dtype=float), colour, width_px)
        if len(segments):
            self._set_pen(colour, width_px, dashed)
            batch = _batch(QLineF, segments)  # Qt gets a bare pointer, so the batch must outlive the call
            self.painter.drawLines(*batch.drawargs())

    def _level_lines(self, segments: Floats, colour: str | QColor, width_px: float) -> Floats:
        """Upright and level lines are filled as whole pixels, which is crisp and quick. Returns the others."""
        starts, sizes = np.minimum(segments[:, :2], segments[:, 2:]), np.abs(segments[:, 2:] - segments[:, :2])
        is_level = (sizes[:, 0] < 0.01) | (sizes[:, 1] < 0.01)
        if is_level.any():
            width, limit = max(round(width_px * self.ratio), 1), 2.0**14  # far off, yet in the rasteriser's range
            rects = np.concatenate([starts, starts + sizes], axis=1)[is_level] * self.ratio - width / 2
            rects = np.rint(np.minimum(np.maximum(rects, -limit), limit))
            rects[:, 2:] += width - rects[:, :2]
            self.cells(rects / self.ratio, colour)
        return segments[~is_level]

    def polyline(self, points: Floats, colour: Colour, width_px: float = 1, dashed: bool = False) -> None:
        self._set_pen(colour, width_px, dashed)
        self.painter.drawPolyline([QPointF(*point) for point in points.tolist()])

    def polygon(self, points: Any, fill: str | QColor) -> None:
        self._set_pen(None)
        self.painter.setBrush(self._colour(fill))
        self.painter.drawPolygon([QPointF(*point) for point in np.asarray(points).tolist()])

    def cells(self, rects: Any, fill: str | QColor) -> None:
        """Square-cornered and unoutlined: the fast way to fill thousands."""
        if len(rects):
            self._set_pen(None)
            self.painter.setBrush(self._colour(fill))
            self.painter.setRenderHint(QPainter.RenderHint.Antialiasing, self.is_export)
            if len(rects) == 1:
                self.painter.drawRect(QRectF(*rects[0]))
            else:
                batch = _batch(QRectF, rects)
                self.painter.drawRects(*batch.drawargs())
            self.painter.setRenderHint(QPainter.RenderHint.Antialiasing)

    def boxes(
        self,
        rects: Any,
        fill: Colour,
        outline: Colour = None,
        radius_px: float = 0,
        width_px: float = 1,
        dashed: bool = False,
    ) -> None:
        rects = np.asarray(rects, dtype=float).reshape(-1, 4)
        if not len(rects):
            return
        is_square = radius_px < MIN_RADIUS_PX or len(rects) > _MAX_ROUNDED_BOXES
        # Rounded corners are slow over a large area, and nobody looks at the corners of one.
        if not self.is_export and rects[0, 2] * rects[0, 3] > max(_MAX_ROUNDED_AREA / len(rects), _MAX_STAMP_AREA):
            is_square = True
            device = self.painter.window()
            corners = corners_of(rects).clip(-9, max(device.width(), device.height()) + 9)
            rects = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
        is_stamped = rects[0, 2] * rects[0, 3] < _MAX_STAMP_AREA and not (self.is_export or dashed)
        if self._damage and len(rects) > _MAX_UNSIFTED:
            rects = rects[self._damage.touches(rects)]
        if not len(rects):
            return
        if is_square:
            if fill is not None:
                self.cells(rects, fill)
            if outline is not None:
                self.lines(outline_segments(rects), outline, width_px, dashed)
            return
        if is_stamped:
            fill_rgba, outline_rgba = (None if each is None else self._colour(each).rgba() for each in (fill, outline))
            for x, y, width, height in rects.round().astype(int).tolist():
                if width < 0 or height < 0:  # what is left inside the margins of a tiny part
                    continue
                stamp = _stamp(width, height, fill_rgba, outline_rgba, round(radius_px), width_px, self.ratio)
                self.painter.drawPixmap(x - _STAMP_MARGIN_PX, y - _STAMP_MARGIN_PX, stamp)
            return
        self._set_pen(outline, width_px, dashed)
        self.painter.setBrush(Qt.BrushStyle.NoBrush if fill is None else self._colour(fill))
        for rect in rects.tolist():
            self.painter.drawRoundedRect(QRectF(*rect), radius_px, radius_px)

    def discs(self, centres: Any, radius_px: float, fill: Colour, outline: Colour = None, width_px: float = 1) -> None:
        self._set_pen(outline, width_px)
        self.painter.setBrush(Qt.BrushStyle.NoBrush if fill is None else self._colour(fill))
        for x, y in np.asarray(centres).reshape(-1, 2).tolist():
            self.painter.drawEllipse(QPointF(x, y), radius_px, radius_px)

    def crosses(self, centres: Floats, radius_px: Any, colour: Colour = "danger", width_px: float = 2) -> None:
        arms = [
            np.hstack([centres - np.multiply(radius_px, (1, sign)), centres + np.multiply(radius_px, (1, sign))])
            for sign in (1, -1)
        ]
        self.lines(np.vstack(arms), colour, width_px)

    def hatch(self, rects: Floats, colour: Colour, gap_px: float = 6) -> None:
        """As plain lines, because pattern brushes do not survive in SVG."""
        if len(rects):
            x, y, width, height = (column[:, None] for column in rects.T)
            gap = np.maximum(gap_px, (width + height) / 40)
            reach = gap * np.arange(1, int(((width + height) / gap).max()) + 1)
            ends = (
                x + np.maximum(reach - height, 0),
                y + np.minimum(reach, height),
                x + np.minimum(reach, width),
                y + np.maximum(reach - width, 0),
            )
            self.lines(np.stack(ends, axis=2)[reach < width + height], colour)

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
        """Centred on y. Returns its width."""
        text = text if text.isprintable() else plain_line(text)  # control characters are not valid in SVG
        width = text_width(text, size_px, bold)
        if self._text_style != (colour, size_px, bold):
            self._text_style = colour, size_px, bold
            self.painter.setPen(self._colour(colour or "text"))
            self.painter.setFont(font_of(size_px, bold))
        left, upper = x - width * align, y - text_height(size_px, bold) / 2
        if self.is_export:
            self.painter.drawText(QPointF(left, upper + QFontMetricsF(font_of(size_px, bold)).ascent()), text)
        else:
            self.painter.drawStaticText(round(left), round(upper), static_text(text, size_px, bold))
        return width

    def label(
        self,
        forms: Sequence[str | tuple[str, ...]],
        rect: Any,
        size_px: float,
        colour: Colour = "text",
        align: float = CENTRE,
        bold: bool = False,
    ) -> float:
        """The first of the forms that fits in the rect, or nothing: a label is never cut. Returns its width."""
        x, y, width, height = rect
        shapes = tuple((form,) if isinstance(form, str) else form for form in forms)
        fit = fitting(shapes, int(width - 1), int(height + 0.5), max(int(size_px), MIN_TEXT_PX), bold)
        if fit is None:
            return 0.0
        return self.paragraph(shapes[fit.form], x + width * align, y + height / 2, fit.size_px, colour, align, bold)

    def paragraph(
        self,
        lines: Sequence[str],
        x: float,
        y: float,
        size_px: int,
        colour: Colour,
        align: float = CENTRE,
        bold: bool = False,
    ) -> float:
        first_y = y - (len(lines) - 1) * size_px * LINE_SPACING / 2
        return max(
            self.text(line, x, first_y + i * size_px * LINE_SPACING, size_px, colour, align, bold)
            for i, line in enumerate(lines)
        )


@lru_cache(maxsize=256)
def _stamp(
    width: int, height: int, fill: int | None, outline: int | None, radius_px: int, pen_px: float, ratio: float
) -> QPixmap:
    """Copying a rounded box takes a fifth of the time of drawing it."""
    stamp = QPixmap(*(math.ceil((side + 2 * _STAMP_MARGIN_PX) * ratio) for side in (width, height)))
    stamp.setDevicePixelRatio(ratio)
    stamp.fill(Qt.GlobalColor.transparent)
    with QPainter(stamp) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen if outline is None else QPen(QColor.fromRgba(outline), pen_px))
        painter.setBrush(Qt.BrushStyle.NoBrush if fill is None else QColor.fromRgba(fill))
        inset = 0 if outline is None else 0.5  # so that a thin outline lies on whole pixels
        corner = _STAMP_MARGIN_PX + inset
        painter.drawRoundedRect(QRectF(corner, corner, width - 2 * inset, height - 2 * inset), radius_px, radius_px)
    return stamp


def _batch(kind: type, rows: Any) -> Any:
    batch = PrimitiveArray(kind, 4)
    batch.resize(len(rows))
    batch.ndarray()[:] = rows
    return batch


def by_key(keys: Any, rows: Floats) -> list[tuple[int, Floats]]:
    """The rows in batches of one key, in ascending order of it."""
    order = np.argsort(keys.astype(np.int16), kind="stable")
    ordered = keys[order]
    starts = np.flatnonzero(np.diff(ordered, prepend=ordered[:1] - 1))
    return list(zip(ordered[starts].tolist(), np.split(rows[order], starts[1:]), strict=False))
