"""A picture of a scene that is kept, and repainted only where the next scene differs from it."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPixmap, QRegion

from ...model.present.diagram.diagram import View
from ...model.present.diagram.scene import Scene
from .damage import Damage
from .ink import Ink
from .painter import Marks, marks_of
from .theme import Theme


class CachedScene:
    def __init__(self) -> None:
        self.pixmap = QPixmap()
        self._drawn: tuple[Scene, Marks] | None = None
        self._settings: tuple[Theme, QSize, float] | None = None
        self._layers: tuple[QPixmap, QPixmap] | None = None  # what no job changes: under the links, and over them

    def update(self, scene: Scene, view: View, theme: Theme, size: QSize, ratio: float) -> QRegion:
        """`size` is in device pixels, of which `ratio` make one of the view's. Returns what changed, in the view's."""
        marks = marks_of(scene, view)
        before, self._drawn = self._drawn, (scene, marks)
        is_alike, self._settings = self._settings == (theme, size, ratio), (theme, size, ratio)
        width, height = size.width() / ratio, size.height() / ratio
        changes = marks.changes_from(before[1]) if before and is_alike else None
        if changes is None:
            self._layers = None
            self.pixmap = self._painted(marks.paint, theme.colour("canvas"), self.pixmap)
            return QRegion(0, 0, int(width) + 1, int(height) + 1)
        return self._patch(marks, theme, Damage(changes, width, height)) if len(changes) else QRegion()

    def _painted(self, paint: Callable[[Ink], None], ground: QColor, old: QPixmap | None = None) -> QPixmap:
        assert self._settings
        theme, size, ratio = self._settings
        pixmap = old if old is not None and old.size() == size else QPixmap(size)
        pixmap.setDevicePixelRatio(ratio)
        pixmap.fill(ground)
        with QPainter(pixmap) as painter:
            paint(Ink(painter, theme))
        return pixmap

    def _patch(self, marks: Marks, theme: Theme, damage: Damage) -> QRegion:
        self._layers = self._layers or (
            self._painted(marks.paint_backdrop, theme.colour("canvas")),
            self._painted(marks.paint_hardware, QColor(Qt.GlobalColor.transparent)),
        )
        region = damage.region()
        with QPainter(self.pixmap) as painter:
            painter.setClipRegion(region)
            ink = Ink(painter, theme, damage=damage)
            for layer, paint_over_it in zip(self._layers, (marks.paint_links, marks.paint_gpus), strict=True):
                painter.drawPixmap(0, 0, layer)
                paint_over_it(ink)
        return region
