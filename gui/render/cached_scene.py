"""A picture of a scene that is kept, and repainted only where the next scene differs from it."""

from PySide6.QtCore import QSize
from PySide6.QtGui import QPainter, QPixmap, QRegion

from ...model.present.diagram.diagram import View
from ...model.present.diagram.scene import Scene
from .damage import Damage
from .ink import Ink
from .painter import Marks, marks_of
from .theme import Theme

_MAX_PATCHED_SHARE = 0.6  # beyond this, clipping costs more than it saves


class CachedScene:
    def __init__(self) -> None:
        self.pixmap = QPixmap()
        self._drawn: tuple[Scene, Marks] | None = None
        self._settings: tuple[Theme, QSize, float] | None = None

    def update(self, scene: Scene, view: View, theme: Theme, size: QSize, ratio: float) -> QRegion:
        """`size` is in device pixels, of which `ratio` make one of the view's. Returns what changed, in the view's."""
        marks = marks_of(scene, view)
        before, self._drawn = self._drawn, (scene, marks)
        is_alike, self._settings = self._settings == (theme, size, ratio), (theme, size, ratio)
        width, height = size.width() / ratio, size.height() / ratio
        changes = marks.changes_from(before[1]) if before and is_alike else None
        damage = None if changes is None else Damage(changes, width, height)
        if damage and damage.share <= _MAX_PATCHED_SHARE:
            region = damage.region()
            if damage.share:
                with QPainter(self.pixmap) as painter:
                    painter.setClipRegion(region)
                    painter.fillRect(region.boundingRect(), theme.colour("canvas"))
                    marks.paint(Ink(painter, theme, damage=damage))
            return region
        if self.pixmap.size() != size:
            self.pixmap = QPixmap(size)
        self.pixmap.setDevicePixelRatio(ratio)
        self.pixmap.fill(theme.colour("canvas"))
        with QPainter(self.pixmap) as painter:
            marks.paint(Ink(painter, theme))
        return QRegion(0, 0, int(width) + 1, int(height) + 1)
