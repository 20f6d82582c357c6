"""The canvas widget: it keeps the view and a picture of the scene, and hands presses to gestures."""

import time
from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QFocusEvent,
    QKeyEvent,
    QMouseEvent,
    QNativeGestureEvent,
    QPainter,
    QPaintEvent,
    QPixmap,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QSizePolicy, QWidget

from ....model.present.diagram.diagram import Hit, View
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import Rect, containing
from ....model.present.inspection.facts import groups_of_rank, selected_devices
from ....model.present.inspection.jobs import job_on, selection_of, shards_on
from ....model.present.inspection.sections import Selection
from ...render.callouts import callouts_of, paint_callouts
from ...render.highlights import paint_collective, paint_selection
from ...render.ink import Ink
from ...render.legend import paint_legend
from ...render.legend_drawing import LEGEND_HEIGHT
from ...render.overlays import minimap_of, paint_minimap, paint_notice
from ...render.painter import paint_scene
from ...state.document import Document
from ...state.qt_objects import timer
from ...state.view_state import ViewState
from .gestures import Gesture, MinimapPan, Modifiers, Pan, RubberBand, ShardDrag

_MAX_SCALE = 14.0
_LIVE_REDRAW_S = 0.009  # a scene slower than this is stretched while the view moves, and redrawn when it rests
_SETTLE_MS = 110
_EDGE_PX, _EDGE_STEP_PX = 26, 14
_ARROWS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, -1), Qt.Key.Key_Down: (0, 1)}


class Canvas(QWidget):
    view_changed = Signal()
    menu_requested = Signal(QPoint)

    def __init__(self, document: Document, state: ViewState) -> None:
        super().__init__(accessibleName="Topology", mouseTracking=True, focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.setAccessibleDescription(
            "Arrow keys choose a GPU, M moves its shard, and the menu key offers faults and notes."
        )
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(320, 200)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.document = document
        self.state = state
        self.scene = Scene(document.shown, state.look)
        self.view = View(0, 0, 1, 800, 500)
        self.magnification = 1.0  # of text and lines; the view counts pixels before it
        self.gesture: Gesture | None = None
        self.layers: list[Callable[[Ink], None]] = []  # animations, drawn over the picture
        self.is_fitted = True
        self.is_opening_menu = False  # nothing should shift under the pointer meanwhile
        self._picture = QPixmap()
        self._picture_view: View | None = None
        self._picture_s = 0.0
        self._press: tuple[QPointF, Hit, Modifiers] | None = None
        self._modifiers = Modifiers.NoModifier
        self._space_is_down = False
        self._notice: tuple[str, str] | None = None
        self._settle_timer = timer(self, _SETTLE_MS, self._redraw, once=True)
        self._edge_timer = timer(self, 16, self._pan_at_edge)
        self._notice_timer = timer(self, 0, self.clear_notice, once=True)
        document.changed.connect(self.cancel_gesture)
        document.changed.connect(self.clear_notice)
        for signal in (document.shown_changed, state.look_changed):
            signal.connect(self._take_scene)
        state.selection_changed.connect(self._redraw)
        state.theme_changed.connect(self._restyle)

    def _take_scene(self) -> None:
        hall, self.scene = self.scene.diagram.hall, Scene(self.document.shown, self.state.look)
        if self.scene.diagram.hall.bounds != hall.bounds:
            self.fit()
        self._redraw()

    def _redraw(self) -> None:
        self._picture_view = None
        self.update()

    def _size_px(self) -> tuple[float, float]:
        return self.width() / self.magnification, self.height() / self.magnification - 2 * LEGEND_HEIGHT

    def _restyle(self) -> None:
        if self.magnification != self.state.scale:
            self.magnification = self.state.scale
            self.fit()
        self._redraw()

    def set_view(self, view: View, is_fitted: bool = False) -> None:
        """Some of the hall always stays in sight."""
        x, y, width, height = self.scene.diagram.hall.bounds
        seen = view.world
        self.view = view._replace(
            x=float(np.clip(view.x, x - 0.85 * seen[2], x + width - 0.15 * seen[2])),
            y=float(np.clip(view.y, y - 0.85 * seen[3], y + height - 0.15 * seen[3])),
        )
        self.is_fitted = is_fitted
        self.view_changed.emit()
        self.update()

    def fit(self) -> None:
        self.set_view(View.fitting(self.scene.diagram.hall.bounds, *self._size_px()), is_fitted=True)
        self._redraw()

    def go_to(self, rect: Rect, max_scale: float = 3.0) -> None:
        self.set_view(View.fitting(rect, *self._size_px(), margin_px=24, max_scale=max_scale))
        self._redraw()

    def zoom(self, factor: float, at: QPointF | None = None) -> None:
        least = View.fitting(self.scene.diagram.hall.bounds, *self._size_px()).scale * 0.6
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

    def _draw_picture(self) -> None:
        started, ratio, state = time.perf_counter(), self.devicePixelRatioF(), self.state
        if self._picture.size() != self.size() * ratio:
            self._picture = QPixmap(self.size() * ratio)
        self._picture.setDevicePixelRatio(ratio * self.magnification)
        self._picture.fill(state.theme.colour("canvas"))
        with QPainter(self._picture) as painter:
            ink = Ink(painter, state.theme)
            paint_scene(ink, self.scene, self.view)
            if state.collective and self.gesture is None:
                paint_collective(
                    ink, self.scene, self.view, selected_devices(self.scene.report, state.selection), *state.collective
                )
            paint_selection(ink, self.scene, self.view, state.selection, shows_route=not state.collective)
            paint_callouts(ink, callouts_of(self.scene, self.view))
        self._picture_view, self._picture_s = self.view, time.perf_counter() - started
        self._settle_timer.stop()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._picture_view is None or (self._picture_view != self.view and self._picture_s < _LIVE_REDRAW_S):
            self._draw_picture()
        assert self._picture_view
        with QPainter(self) as painter:
            painter.scale(self.magnification, self.magnification)
            if self._picture_view == self.view:
                painter.drawPixmap(0, 0, self._picture)
            else:
                painter.fillRect(self.rect(), self.state.theme.colour("canvas"))
                x, y, width, height = self.view.rects_px(self._picture_view.world).tolist()
                height *= 1 + 2 * LEGEND_HEIGHT / self._picture_view.height_px
                painter.drawPixmap(QRectF(x, y, width, height), self._picture, QRectF(self._picture.rect()))
                self._settle_timer.start()
            self._paint_overlays(Ink(painter, self.state.theme))

    def _paint_overlays(self, ink: Ink) -> None:
        view = self.view
        for paint_layer in self.layers:
            paint_layer(ink)
        paint_minimap(ink, self.scene, view)
        if self.gesture:
            self.gesture.paint(ink)
        elif self._notice:
            paint_notice(ink, *self._notice, view)
        ink.cells([(0, view.height_px, view.width_px + 1, 2 * LEGEND_HEIGHT + 1)], "canvas")
        paint_legend(ink, self.scene, view, 12, view.height_px + LEGEND_HEIGHT / 2, view.width_px - 16, rows=2)

    def resizeEvent(self, event: QResizeEvent) -> None:
        width_px, height_px = self._size_px()
        if self.is_fitted:
            self.fit()
        else:
            self.set_view(self.view._replace(width_px=width_px, height_px=height_px))
            self._redraw()

    def _hit(self, position: QPointF) -> Hit:
        return self.scene.diagram.hit(self.view, position.x(), position.y(), self.state.look.layers)

    def _choose_at(self, hit: Hit, position: QPointF) -> Selection:
        """What lies under the pointer. If that is another job's, that job is selected first."""
        report, diagram = self.document.report, self.scene.diagram
        if hit.device is None:
            devices = np.flatnonzero(np.isin(diagram.cluster.gpu_of, hit.carries or ()))
            self.document.select_job(job_on(report, devices).number)
            return selection_of(self.document.report, devices)._replace(elements=hit.elements)
        if not (shards := shards_on(report, hit.device)):
            return Selection(devices=(hit.device,))
        x, _, width, _ = self.view.rects_px(diagram.rects_at(diagram.level(self.view))[hit.device])
        job, rank = shards[int(np.clip((position.x() - x) / width, 0, 0.999) * len(shards))]
        self.document.select_job(job)
        return Selection((rank,))

    def _gesture_from(self, start: QPointF, hit: Hit, modifiers: Modifiers) -> Gesture:
        if not modifiers & Modifiers.ControlModifier and (ranks := self._choose_at(hit, start).ranks):
            selected = self.state.selection.ranks
            if hit.device is None:
                return ShardDrag(self, start, np.array(ranks), hit.carries or range(0))
            return ShardDrag(self, start, np.array(selected if ranks[0] in selected else ranks), hit.device)
        return (RubberBand if modifiers & (Modifiers.ShiftModifier | Modifiers.ControlModifier) else Pan)(self, start)

    def _begin(self, gesture: Gesture) -> None:
        self.gesture, self._press = gesture, None
        self.setCursor(gesture.cursor)
        if gesture.pans_at_edge:
            self.clear_notice()
            self._edge_timer.start()

    def _end_gesture(self) -> Gesture | None:
        gesture, self.gesture, self._press = self.gesture, None, None
        self._edge_timer.stop()
        self.unsetCursor()
        self.update()
        return gesture

    def cancel_gesture(self) -> bool:
        if gesture := self._end_gesture():
            gesture.cancel()
        return gesture is not None

    def _pan_at_edge(self) -> None:
        assert self.gesture
        position, size = np.array(self.gesture.position.toTuple()), np.array([self.view.width_px, self.view.height_px])
        hall = self.view.rects_px(self.scene.diagram.hall.bounds)
        step = ((position < _EDGE_PX) & (hall[:2] < 0)).astype(int) - (
            (position > size - _EDGE_PX) & (hall[:2] + hall[2:] > size)
        )
        if step.any():
            self.set_view(self.view.panned(*(step * _EDGE_STEP_PX).tolist()))
            self.gesture.move(self.gesture.position, self._modifiers)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position, minimap = event.position() / self.magnification, minimap_of(self.scene, self.view)
        if self.cancel_gesture() or event.button() == Qt.MouseButton.RightButton:
            return
        if event.button() == Qt.MouseButton.MiddleButton or self._space_is_down:
            self._begin(Pan(self, position))
        elif minimap and len(containing(np.array([minimap[0]]), position.x(), position.y())):
            self._begin(MinimapPan(self, position, minimap[1]))
            self.mouseMoveEvent(event)
        else:
            self._press = position, self._hit(position), event.modifiers()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position, self._modifiers = event.position() / self.magnification, event.modifiers()
        if not event.buttons():  # a dialog that opened after the press has taken the release
            self._press = None
        if self._press and (position - self._press[0]).manhattanLength() >= QApplication.startDragDistance() / 2:
            self._begin(self._gesture_from(*self._press))
        if self.gesture:
            self.gesture.move(position, self._modifiers)
            self.update()
        elif not self._press and not self._space_is_down:
            hit = self._hit(position)
            under = hit.device if hit.device is not None else hit.carries or []
            holds = self.document.report.memory_use.device_bytes[under].any()
            shapes = Qt.CursorShape
            self.setCursor(
                shapes.OpenHandCursor if holds else shapes.PointingHandCursor if hit != Hit() else shapes.ArrowCursor
            )

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        press = self._press
        if gesture := self._end_gesture():
            gesture.finish()
        elif press:
            adds = press[2] & (Modifiers.ControlModifier | Modifiers.ShiftModifier)
            (self.state.toggle if adds else self.state.select)(self._choose_at(press[1], press[0]))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """On a chip it selects the chip's nearest group; from afar it zooms in."""
        position, diagram, ranks = event.position() / self.magnification, self.scene.diagram, self.state.selection.ranks
        device = diagram.nearest_device(self.view, position.x(), position.y())
        if device is not None and diagram.level(self.view).is_far:
            self.go_to(tuple(diagram.hall.unit_rects[diagram.cluster.unit_of[device]]))
        elif len(ranks) == 1 and event.button() == Qt.MouseButton.LeftButton and not event.modifiers():
            group = next(iter(groups_of_rank(self.document.report, ranks[0]).values()), np.array(ranks))
            self.state.select(Selection(tuple(group.tolist())))
        else:
            self.mousePressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if event.reason() == QContextMenuEvent.Reason.Mouse:
            position = QPointF(event.pos()) / self.magnification
            under = self._choose_at(self._hit(position), position)
            if (
                not all(set(part) <= set(held) for part, held in zip(under, self.state.selection, strict=True))
                or not under
            ):
                self.is_opening_menu = True
                self.state.select(under)
                self.is_opening_menu = False
        self.menu_requested.emit(event.globalPos())

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom(1.0018 ** event.angleDelta().y(), event.position() / self.magnification)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self.zoom(1 + event.value(), event.position() / self.magnification)
            return True
        return super().event(event)

    def _key_changed(self, event: QKeyEvent, is_down: bool) -> None:
        if event.key() == Qt.Key.Key_Space and not event.isAutoRepeat():
            self._space_is_down = is_down
            self.setCursor(Qt.CursorShape.OpenHandCursor if is_down else Qt.CursorShape.ArrowCursor)
        elif event.key() == Qt.Key.Key_Shift and self.gesture:
            self._modifiers = Modifiers.ShiftModifier if is_down else Modifiers.NoModifier
            self.gesture.move(self.gesture.position, self._modifiers)
            self.update()
        else:
            event.ignore()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if direction := _ARROWS.get(Qt.Key(event.key())):
            chosen = selected_devices(self.document.report, self.state.selection)
            device = self.scene.diagram.neighbour(chosen[-1], direction) if chosen else 0
            (self.state.toggle if event.modifiers() & Modifiers.ShiftModifier else self.state.select)(
                selection_of(self.document.report, np.array([device]))
            )
            rect = self.scene.diagram.device_rects[device]
            if not len(containing(np.array([self.view.world]), rect[0], rect[1], -8 / self.view.scale)):
                self.go_to(tuple(rect), self.view.scale)
        else:
            self._key_changed(event, is_down=True)

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        self._key_changed(event, is_down=False)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._space_is_down = False
        self.cancel_gesture()
