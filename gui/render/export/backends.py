"""A picture as the bytes of a file."""

import math

from PySide6.QtCore import QBuffer, QIODevice, QMarginsF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QImage, QPageSize, QPaintDevice, QPainter, QPdfWriter

from ....model import ShardscopeError
from ....model.core.errors import quoted
from ..ink import Ink
from ..recording import replay
from .drawio import drawio_bytes
from .options import FIGURE_FORMATS
from .picture import Picture
from .svg import svg_bytes

_POINTS_PER_MM = 72 / 25.4
_PDF_DOTS_PER_POINT = 10
_MAX_PIXELS = 250_000_000


def format_of(file_name: str, formats: tuple[str, ...] = FIGURE_FORMATS) -> str:
    suffix = file_name.rpartition(".")[2].lower()
    if suffix not in formats or "." not in file_name:
        raise ShardscopeError(f"Cannot tell a format from {quoted(file_name)}: end the name in .{', .'.join(formats)}.")
    return suffix


def _paint_on(device: QPaintDevice, picture: Picture, scale: float) -> None:
    with QPainter(device) as painter:
        painter.scale(scale, scale)
        if picture.background is not None:
            painter.fillRect(QRectF(0, 0, picture.width_px + 2, picture.height_px + 2), picture.background)
        replay(Ink(painter, picture.theme, is_export=True), picture.shapes)


def render_image(picture: Picture, scale: float) -> QImage:
    """It knows its size on paper."""
    zoom = picture.zoom * scale
    size = QSize(round(picture.width_px * zoom), round(picture.height_px * zoom)) if 0.05 <= scale <= 1000 else QSize()
    if size.isEmpty() or size.width() * size.height() > _MAX_PIXELS:
        raise ShardscopeError(
            f"A scale of {scale:g} is out of range: from 0.05, up to {_MAX_PIXELS // 10**6} million pixels."
        )
    image = QImage(size, QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(Qt.GlobalColor.transparent)
    _paint_on(image, picture, zoom)
    dots_per_metre = round(size.width() / picture.width_mm * 1000)
    image.setDotsPerMeterX(dots_per_metre)
    image.setDotsPerMeterY(dots_per_metre)
    return image


def _write_pdf(picture: Picture, buffer: QBuffer) -> None:
    width_pt = round(picture.width_mm * _POINTS_PER_MM)  # Qt writes a page's size in whole points
    size = QSizeF(width_pt, math.ceil(picture.height_px * width_pt / picture.width_px - 1e-6))
    writer = QPdfWriter(buffer)
    writer.setResolution(72 * _PDF_DOTS_PER_POINT)
    writer.setTitle(picture.title)
    writer.setCreator("Shardscope")
    writer.setPageSize(QPageSize(size, QPageSize.Unit.Point, matchPolicy=QPageSize.SizeMatchPolicy.ExactMatch))
    writer.setPageMargins(QMarginsF(0, 0, 0, 0))
    _paint_on(writer, picture, _PDF_DOTS_PER_POINT * width_pt / picture.width_px)


def render(picture: Picture, file_format: str, scale: float) -> bytes:
    """`scale` is for a PNG."""
    if file_format == "svg":
        return svg_bytes(picture)
    if file_format == "drawio":
        return drawio_bytes(picture)
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    if file_format == "png":
        render_image(picture, scale).save(buffer, "PNG")  # pyright: ignore[reportCallIssue, reportArgumentType]
    else:
        _write_pdf(picture, buffer)
    return bytes(buffer.data().data())
