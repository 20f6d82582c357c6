"""The canvas as it is seen: the view, and the pictures that are kept between frames."""

import time
from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QPainter,
    QPaintEvent,
    QPixmap,
    QResizeEvent,
)
from PySide6.QtWidgets import QSizePolicy, QWidget

from ....model.core.arrays import Floats
from ....model.present.diagram.diagram import View
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import Rect
from ...render.callouts import paint_callouts
from ...render.ink import Ink
from ...render.legend import paint_legend
from ...render.legend_drawing import LEGEND_HEIGHT
from ...render.overlays import paint_minimap, paint_notice
from ...state.document import Document
from ...state.qt_objects import timer
from ...state.view_state import ViewState
from .detailed import DetailedDrawing
from .gestures import Gesture

_MAX_SCALE = 14.0
_LIVE_REDRAW_S = 0.009  # a scene slower than this is stretched while the view moves, and redrawn when it rests
_SETTLE_MS = 110
_LEGEND_ROWS = 2


class Viewport(QWidget):
    """It keeps two pictures: the scene, and over it the marks, which a new target of a drag leaves alone."""

    view_changed = Signal()

    def __init__(self, document: Document, state: ViewState) -> None:
        super().__init__(accessibleName="Topology")
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(320, 200)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.document = document
        self.state = state
        self.view = View(0, 0, 1, 800, 500)
        self.magnification = 1.0  # of text and lines; the view counts pixels before it
        self.drawing = self.drawing_at_rest = DetailedDrawing(Scene(document.shown, state.look))
        self.gesture: Gesture | None = None
        self.layers: list[Callable[[Ink], None]] = []  # animations, drawn over the picture
        self.is_fitted = True
        self._picture, self._marks = QPixmap(), QPixmap()
        self._pictured_view = self.view
        self._is_picture_stale = self._are_marks_stale = True
        self._picture_s = 0.0
        self._notice: tuple[str, str] | None = None
        self._settle_timer = timer(self, _SETTLE_MS, self._redraw, once=True)
        self._notice_timer = timer(self, 0, self.clear_notice, once=True)
        document.changed.connect(self.clear_notice)
        for signal in (document.shown_changed, state.look_changed):
            signal.connect(self._take_scene)
        state.selection_changed.connect(self.redraw_marks)
        state.theme_changed.connect(self._restyle)

    @property
    def scene(self) -> Scene:
        return self.drawing.scene

    def _take_scene(self) -> None:
        document, bounds, at_rest = self.document, self.drawing.bounds, self.drawing_at_rest.scene
        if at_rest.report is not document.report or at_rest.look != self.state.look:
            self.drawing_at_rest = DetailedDrawing(Scene(document.report, self.state.look))
            self._are_marks_stale = True
        is_previewing = document.is_previewing
        self.drawing = (
            DetailedDrawing(Scene(document.shown, self.state.look)) if is_previewing else self.drawing_at_rest
        )
        if self.drawing.bounds != bounds:
            self.fit()
        self._is_picture_stale = True
        self.update()

    def _redraw(self) -> None:
        self._is_picture_stale = True
        self.redraw_marks()

    def redraw_marks(self) -> None:
        self._are_marks_stale = True
        self.update()

    def _size_px(self) -> tuple[float, float]:
        return self.width() / self.magnification, self.height() / self.magnification - _LEGEND_ROWS * LEGEND_HEIGHT

    def _restyle(self) -> None:
        if self.magnification != self.state.scale:
            self.magnification = self.state.scale
            self.fit()
        self._redraw()

    def set_view(self, view: View, is_fitted: bool = False) -> None:
        """Some of the hall always stays in sight."""
        x, y, width, height = self.drawing.bounds
        seen = view.world
        self.view = view._replace(
            x=float(np.clip(view.x, x - 0.85 * seen[2], x + width - 0.15 * seen[2])),
            y=float(np.clip(view.y, y - 0.85 * seen[3], y + height - 0.15 * seen[3])),
        )
        self.is_fitted = is_fitted
        self.view_changed.emit()
        self.update()

    def fit(self) -> None:
        self.set_view(self.drawing.fitting(*self._size_px()), is_fitted=True)
        self._redraw()

    def go_to(self, rect: Rect, max_scale: float = 3.0) -> None:
        self.set_view(View.fitting(rect, *self._size_px(), margin_px=24, max_scale=max_scale))
        self._redraw()

    def zoom(self, factor: float, at: QPointF | None = None) -> None:
        least = self.drawing.fitting(*self._size_px()).scale * 0.6
        factor = float(np.clip(self.view.scale * factor, least, _MAX_SCALE)) / self.view.scale
        x, y = (self.view.width_px / 2, self.view.height_px / 2) if at is None else (at.x(), at.y())
        self.set_view(self.view.zoomed(factor, x, y))

    def show_notice(self, text: str, colour: str = "accent") -> None:
        self._notice = text, colour
        self._notice_timer.start(3500 + 45 * len(text))
        self.update()

    def clear_notice(self) -> None:
        self._notice = None
        self.update()

    def _drawn(self, pixmap: QPixmap, background: QColor, paint: Callable[[Ink], None]) -> QPixmap:
        ratio = self.devicePixelRatioF()
        if pixmap.size() != self.size() * ratio:
            pixmap = QPixmap(self.size() * ratio)
        pixmap.setDevicePixelRatio(ratio * self.magnification)
        pixmap.fill(background)
        with QPainter(pixmap) as painter:
            paint(Ink(painter, self.state.theme))
        return pixmap

    def _paint_marks(self, ink: Ink) -> None:
        if self.gesture:
            self.gesture.paint_marks(ink)
        self.drawing_at_rest.paint_selection(ink, self.view, self.state)
        lifted = self.gesture.lifted_note if self.gesture else None
        paint_callouts(ink, [callout for callout in self.drawing_at_rest.callouts(self.view) if callout.note != lifted])

    def _bring_pictures_up_to_date(self) -> None:
        started_s, has_moved = time.perf_counter(), self._pictured_view != self.view
        if has_moved and (self._is_picture_stale or self._are_marks_stale or self._picture_s < _LIVE_REDRAW_S):
            self._pictured_view, self._is_picture_stale, self._are_marks_stale = self.view, True, True
            self._settle_timer.stop()
        is_whole = self._is_picture_stale and self._are_marks_stale
        if self._is_picture_stale:
            background = self.state.theme.colour("canvas")
            self._picture = self._drawn(self._picture, background, lambda ink: self.drawing.paint(ink, self.view))
        if self._are_marks_stale:
            self._marks = self._drawn(self._marks, QColor(Qt.GlobalColor.transparent), self._paint_marks)
        self._is_picture_stale = self._are_marks_stale = False
        if is_whole:
            self._picture_s = time.perf_counter() - started_s

    def paintEvent(self, event: QPaintEvent) -> None:
        self._bring_pictures_up_to_date()
        with QPainter(self) as painter:
            painter.scale(self.magnification, self.magnification)
            if self._pictured_view == self.view:
                for pixmap in (self._picture, self._marks):
                    painter.drawPixmap(0, 0, pixmap)
            else:
                painter.fillRect(self.rect(), self.state.theme.colour("canvas"))
                x, y, width, height = self.view.rects_px(self._pictured_view.world).tolist()
                height *= 1 + _LEGEND_ROWS * LEGEND_HEIGHT / self._pictured_view.height_px
                for pixmap in (self._picture, self._marks):
                    painter.drawPixmap(QRectF(x, y, width, height), pixmap, QRectF(pixmap.rect()))
                self._settle_timer.start()
            self._paint_overlays(Ink(painter, self.state.theme))

    def uncover(self, ink: Ink, rects_px: Floats) -> None:
        """Shows the scene there without its marks."""
        for rect in rects_px if self._pictured_view == self.view else ():
            source = QRectF(*(rect * self._picture.devicePixelRatio()).tolist()).toAlignedRect()
            ink.painter.drawPixmap(QPointF(source.topLeft()) / self._picture.devicePixelRatio(), self._picture, source)

    def _paint_overlays(self, ink: Ink) -> None:
        view = self.view
        for paint_layer in self.layers:
            paint_layer(ink)
        paint_minimap(ink, self.scene, view)
        if self.gesture:
            self.gesture.paint(ink)
        elif self._notice:
            paint_notice(ink, *self._notice, view)
        ink.cells([(0, view.height_px, view.width_px + 1, _LEGEND_ROWS * LEGEND_HEIGHT + 1)], "canvas")
        y, width = view.height_px + LEGEND_HEIGHT / 2, view.width_px - 16
        taken = bool(self.gesture and self.gesture.paint_key(ink, 12, y, width))
        paint_legend(ink, self.scene, view, 12, y + taken * LEGEND_HEIGHT, width, _LEGEND_ROWS - taken)

    def resizeEvent(self, event: QResizeEvent) -> None:
        width_px, height_px = self._size_px()
        if self.is_fitted:
            self.fit()
        else:
            self.set_view(self.view._replace(width_px=width_px, height_px=height_px))
            self._redraw()
