"""The canvas as it is seen: the view, and the pictures that are kept between frames."""

import time
from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QPixmap, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from ....model.core.arrays import Floats
from ....model.present.diagram.diagram import View
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import Rect
from ....model.present.playback.playback import Playback
from ...render.cached_scene import CachedScene
from ...render.callouts import paint_callouts
from ...render.ink import Ink
from ...render.legend_drawing import LEGEND_HEIGHT, paint_entries
from ...render.observed import observed_entries, paint_observed
from ...render.overlays import paint_minimap, paint_notice
from ...state.document import Document
from ...state.qt_objects import timer
from ...state.view_state import ViewState
from .detailed import DetailedDrawing
from .drawing import Drawing
from .gestures import Gesture
from .kept_picture import KeptPicture, Surface
from .schematic import SchematicDrawing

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
        self._detailed_cache = CachedScene()
        self.drawing_at_rest: Drawing = self._laid_out()  # of the document's own report
        self.drawing = self.drawing_at_rest  # of the one on show
        self.playback: Playback | None = None  # that the legend is to key
        self.gesture: Gesture | None = None
        self.layers: list[Callable[[Ink], None]] = []  # animations, drawn over the picture
        self.is_fitted = True
        self._picture = QPixmap()
        self._marks, self._legend = KeptPicture(is_opaque=False), KeptPicture()
        self._pictured_view = self.view
        self._is_picture_stale = True
        self._picture_s = 0.0
        self._notice: tuple[str, str] | None = None
        self._settle_timer = timer(self, _SETTLE_MS, self._redraw, once=True)
        self._notice_timer = timer(self, 0, self.clear_notice, once=True)
        document.changed.connect(self.clear_notice)
        document.shown_changed.connect(self._take_report)
        state.look_changed.connect(self._lay_out)
        state.selection_changed.connect(self.redraw_marks)
        state.theme_changed.connect(self._restyle)

    @property
    def scene(self) -> Scene:
        return self.drawing.scene

    @property
    def is_schematic(self) -> bool:
        return isinstance(self.drawing, SchematicDrawing)

    @property
    def minimap(self) -> tuple[Rect, View] | None:
        return None if self.is_fitted else self.drawing.minimap(self.view)

    def _laid_out(self) -> Drawing:
        scene = Scene(self.document.report, self.state.look)
        if scene.look.view == "schematic":
            return SchematicDrawing.laid_out(scene, *self._size_px(), self.state.unfolded)
        return DetailedDrawing(scene, self._detailed_cache)

    def _lay_out(self) -> None:
        bounds, self.drawing_at_rest = self.drawing.bounds, self._laid_out()
        self._take_report()
        if self.drawing.bounds != bounds:
            self.fit()
        self._redraw()

    def _take_report(self) -> None:
        """Neither a preview nor the choice of another job moves anything."""
        report, shown, at_rest = self.document.report, self.document.shown, self.drawing_at_rest
        if at_rest.scene.report.evaluation is not report.evaluation:
            self._lay_out()
            return
        if at_rest.scene.report is not report:
            self.drawing_at_rest = at_rest = at_rest.showing(Scene(report, self.state.look))
            self._marks.forget()
        self.drawing = at_rest if shown is report else at_rest.showing(Scene(shown, self.state.look))
        self._is_picture_stale = True
        self.update()

    def _redraw(self) -> None:
        self._is_picture_stale = True
        self.redraw_marks()

    def redraw_marks(self) -> None:
        self._marks.forget()
        self._legend.forget()
        self.update()

    def _size_px(self) -> tuple[float, float]:
        return self.width() / self.magnification, self.height() / self.magnification - _LEGEND_ROWS * LEGEND_HEIGHT

    def _restyle(self) -> None:
        if self.magnification != self.state.scale:
            self.magnification = self.state.scale
            self._lay_out()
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
        """All of the system, or as much as a playback needs."""
        area, size = self.playback and self.playback.area, self._size_px()
        view = View.fitting(area, *size, margin_px=4, max_scale=3) if area else self.drawing.fitting(*size)
        self.set_view(view, is_fitted=True)
        self._redraw()

    def show_playback(self, playback: Playback | None) -> None:
        area_before, area = (each.area if each else None for each in (self.playback, playback))
        self.playback = playback
        if area != area_before and (self.is_fitted or area):
            self.fit()
        self.redraw_marks()

    def go_to(self, rect: Rect, max_scale: float = 3.0) -> None:
        self.set_view(View.fitting(rect, *self._size_px(), margin_px=24, max_scale=max_scale))
        self._redraw()

    def zoom(self, factor: float, at: QPointF | None = None) -> None:
        min_scale = self.drawing.fitting(*self._size_px()).scale * 0.6
        factor = float(np.clip(self.view.scale * factor, min_scale, _MAX_SCALE)) / self.view.scale
        x, y = (self.view.width_px / 2, self.view.height_px / 2) if at is None else (at.x(), at.y())
        self.set_view(self.view.zoomed(factor, x, y))

    def show_notice(self, text: str, colour: str = "accent") -> None:
        self._notice = text, colour
        self._notice_timer.start(3500 + 45 * len(text))
        self.update()

    def clear_notice(self) -> None:
        self._notice = None
        self.update()

    def _surface(self, size: QSize) -> Surface:
        ratio = self.devicePixelRatioF()
        return Surface(self.state.theme, size * ratio, ratio * self.magnification)

    def _paint_marks(self, ink: Ink) -> None:
        view, at_rest = self._pictured_view, self.drawing_at_rest
        if self.gesture:
            self.gesture.paint_marks(ink, view)
        if (observed := at_rest.scene.report.scenario.observed).rings or observed.connections:
            paint_observed(ink, observed, at_rest.device_rects_px(view))
        if not (self.playback and self.playback.area):
            at_rest.paint_selection(ink, view, self.state)
        lifted = self.gesture.lifted_note if self.gesture else None
        paint_callouts(ink, [callout for callout in at_rest.callouts(view) if callout.note != lifted])

    def _pictures(self) -> tuple[QPixmap, QPixmap]:
        started_s, surface = time.perf_counter(), self._surface(self.size())
        is_new_view = self._pictured_view != self.view and (self._is_picture_stale or self._picture_s < _LIVE_REDRAW_S)
        if is_new_view or self._is_picture_stale:
            self._pictured_view, self._is_picture_stale = self.view, False
            self._picture = self.drawing.picture(self.view, surface)
            self._settle_timer.stop()
        marks = self._marks.of(self._pictured_view, surface, self._paint_marks)
        if is_new_view:
            self._picture_s = time.perf_counter() - started_s
        return self._picture, marks

    def paintEvent(self, event: QPaintEvent) -> None:
        pictures = self._pictures()
        with QPainter(self) as painter:
            painter.scale(self.magnification, self.magnification)
            if self._pictured_view == self.view:
                for pixmap in pictures:
                    painter.drawPixmap(0, 0, pixmap)
            else:
                painter.fillRect(self.rect(), self.state.theme.colour("canvas"))
                x, y, width, height = self.view.rects_px(self._pictured_view.world).tolist()
                height *= 1 + _LEGEND_ROWS * LEGEND_HEIGHT / self._pictured_view.height_px
                for pixmap in pictures:
                    painter.drawPixmap(QRectF(x, y, width, height), pixmap, QRectF(pixmap.rect()))
                self._settle_timer.start()
            self._paint_overlays(Ink(painter, self.state.theme))
            painter.drawPixmap(QPointF(0, round(self.view.height_px)), self._legend_picture())

    def uncover(self, ink: Ink, rects_px: Floats) -> None:
        """Shows the scene there without its marks."""
        if self._pictured_view != self.view:
            return
        for rect in rects_px:
            source = QRectF(*(rect * self._picture.devicePixelRatio()).tolist()).toAlignedRect()
            ink.painter.drawPixmap(QPointF(source.topLeft()) / self._picture.devicePixelRatio(), self._picture, source)

    def _paint_overlays(self, ink: Ink) -> None:
        view = self.view
        for paint_layer in self.layers:
            paint_layer(ink)
        if self.minimap:
            paint_minimap(ink, self.scene, view)
        if self.gesture:
            self.gesture.paint(ink)
        elif self._notice:
            paint_notice(ink, *self._notice, view)

    def _legend_picture(self) -> QPixmap:
        report, width = self.drawing.scene.report, self.view.width_px - 16
        entries = observed_entries(report.scenario.observed, report.cluster.devices)
        entries += self.drawing.legend(self._pictured_view, self.playback)

        def paint(ink: Ink) -> None:
            has_own_key = self.gesture and self.gesture.paint_key(ink, 12, LEGEND_HEIGHT / 2, width)
            rows_taken = 1 if has_own_key else 0
            paint_entries(ink, entries, 12, (0.5 + rows_taken) * LEGEND_HEIGHT, width, _LEGEND_ROWS - rows_taken)

        size = QSize(self.width(), round(_LEGEND_ROWS * LEGEND_HEIGHT * self.magnification) + 2)
        return self._legend.of(entries, self._surface(size), paint)

    def resizeEvent(self, event: QResizeEvent) -> None:
        width_px, height_px = self._size_px()
        if self.is_schematic:  # it is laid out for the page
            self._lay_out()
        if self.is_fitted:
            self.fit()
        else:
            self.set_view(self.view._replace(width_px=width_px, height_px=height_px))
            self._redraw()
