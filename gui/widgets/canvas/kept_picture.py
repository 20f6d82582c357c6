"""A picture that is painted once and shown in many frames."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPixmap

from ...render.ink import Ink
from ...render.theme import Theme


class Surface(NamedTuple):
    theme: Theme
    size: QSize  # in device pixels
    ratio: float  # of those to the view's pixels


class KeptPicture:
    def __init__(self, is_opaque: bool = True) -> None:
        self._is_opaque = is_opaque
        self._pixmap = QPixmap()
        self._key: object = None

    def forget(self) -> None:
        self._key = None

    def of(self, subject: object, surface: Surface, paint: Callable[[Ink], object]) -> QPixmap:
        """It is painted again only if the subject or the surface differs from the last."""
        if self._key != (subject, surface):
            self._key = subject, surface
            if self._pixmap.size() != surface.size:
                self._pixmap = QPixmap(surface.size)
            self._pixmap.setDevicePixelRatio(surface.ratio)
            self._pixmap.fill(surface.theme.colour("canvas") if self._is_opaque else Qt.GlobalColor.transparent)
            with QPainter(self._pixmap) as painter:
                paint(Ink(painter, surface.theme))
        return self._pixmap
