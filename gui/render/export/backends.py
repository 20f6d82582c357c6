"""A picture as the bytes of an SVG, PNG or PDF."""

import re
from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QBuffer, QIODevice, QMarginsF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QImage, QPageSize, QPaintDevice, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgGenerator

from ....model import ShardscopeError
from ....model.core.errors import quoted
from ....model.formats.tables import plain_line
from ....model.present.diagram.diagram import View
from ..ink import Ink
from ..theme import Theme
from .options import FIGURE_FORMATS

_DOTS_PER_INCH = 96
_MAX_PIXELS = 250_000_000


class Picture(NamedTuple):
    title: str
    width_px: int
    height_px: int
    theme: Theme
    paint: Callable[[Ink], None]
    is_transparent: bool = False
    hall: tuple[float, float, View] | None = None  # where the topology stands in it, if it shows that


def format_of(file_name: str, formats: tuple[str, ...] = FIGURE_FORMATS) -> str:
    suffix = file_name.rpartition(".")[2].lower()
    if suffix not in formats or "." not in file_name:
        raise ShardscopeError(f"Cannot tell a format from {quoted(file_name)}: end the name in .{', .'.join(formats)}.")
    return suffix


def _paint_on(device: QPaintDevice, picture: Picture, scale: float = 1.0) -> None:
    with QPainter(device) as painter:
        painter.scale(scale, scale)
        if not picture.is_transparent:
            painter.fillRect(QRectF(0, 0, picture.width_px + 1, picture.height_px + 1), picture.theme.colour("canvas"))
        picture.paint(Ink(painter, picture.theme, is_export=True))


def render_image(picture: Picture, scale: float) -> QImage:
    size = (
        QSize(round(picture.width_px * scale), round(picture.height_px * scale)) if 0.05 <= scale <= 1000 else QSize()
    )
    if size.isEmpty() or size.width() * size.height() > _MAX_PIXELS:
        raise ShardscopeError(
            f"A scale of {scale:g} is out of range: from 0.05, up to {_MAX_PIXELS // 10**6} million pixels."
        )
    image = QImage(size, QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(Qt.GlobalColor.transparent)
    _paint_on(image, picture, scale)
    dots_per_metre = round(_DOTS_PER_INCH * scale / 0.0254)
    image.setDotsPerMeterX(dots_per_metre)
    image.setDotsPerMeterY(dots_per_metre)
    return image


def render(picture: Picture, file_format: str, scale: float = 2.0) -> bytes:
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    if file_format == "png":
        render_image(picture, scale).save(buffer, "PNG")  # pyright: ignore[reportCallIssue, reportArgumentType]
    elif file_format == "pdf":
        writer = QPdfWriter(buffer)
        writer.setResolution(_DOTS_PER_INCH)
        writer.setTitle(picture.title)
        writer.setCreator("Shardscope")
        points = QSizeF(picture.width_px, picture.height_px) * 72 / _DOTS_PER_INCH
        writer.setPageSize(QPageSize(points, QPageSize.Unit.Point, matchPolicy=QPageSize.SizeMatchPolicy.ExactMatch))
        writer.setPageMargins(QMarginsF(0, 0, 0, 0))
        _paint_on(writer, picture)
    else:
        generator = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)  # the version that can clip
        generator.setOutputDevice(buffer)
        generator.setResolution(_DOTS_PER_INCH)
        generator.setSize(QSize(picture.width_px, picture.height_px))
        generator.setViewBox(QRectF(0, 0, picture.width_px, picture.height_px))
        generator.setTitle(plain_line(picture.title))
        generator.setDescription("Drawn by Shardscope")
        _paint_on(generator, picture)
    data = bytes(buffer.data().data())
    return _tidied(data) if file_format == "svg" else data


def _tidied(svg: bytes) -> bytes:
    """Qt writes an empty group at each change of pen, and names one font with nothing to fall back on."""
    svg = re.sub(rb"<g [^<>]*>\s*</g>\s*", b"", svg).replace(b' vector-effect="none"', b"")
    return re.sub(rb'(<[^<>]*?font-family="[^"<>]*)"', rb'\1, Verdana, sans-serif"', svg)
