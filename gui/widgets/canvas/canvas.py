"""The canvas widget: it turns presses into selections and gestures."""

from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QFocusEvent,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QNativeGestureEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication

from ....model.present.diagram.diagram import Hit
from ....model.present.diagram.wires import containing
from ....model.present.inspection.cards import Line, chip_lines
from ....model.present.inspection.facts import groups_of_rank, selected_devices
from ....model.present.inspection.jobs import job_on, selection_of, shards_on
from ....model.present.inspection.places import find_place
from ....model.present.inspection.sections import Selection
from ....model.scenario.carrying import block_carry_of, carry_of
from ...render.callouts import Callout, callout_at
from ...render.cards import paint_card
from ...render.ink import Ink
from ...state.document import Document
from ...state.qt_objects import timer
from ...state.view_state import ViewState, holds
from .gestures import CalloutDrag, Gesture, MinimapPan, Modifiers, Pan, RubberBand
from .shard_drag import ShardDrag
from .viewport import Viewport

_EDGE_PX, _EDGE_STEP_PX = 26, 14
_NEAR_MISS_PX = 4
_ARROWS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, -1), Qt.Key.Key_Down: (0, 1)}


class _Shard(NamedTuple):
    job: int
    rank: int


class _Press(NamedTuple):
    """It becomes a click or a gesture."""

    position: QPointF
    hit: Hit
    modifiers: Modifiers


class Canvas(Viewport):
    menu_requested = Signal(QPoint)
    note_requested = Signal()  # on what is selected

    def __init__(self, document: Document, state: ViewState) -> None:
        super().__init__(document, state)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleDescription(
            "Arrow keys choose a GPU, M moves its shard, and the menu key offers faults and notes."
        )
        self.tip: tuple[list[Line], QPointF] | None = None
        self._press: _Press | None = None
        self._modifiers = Modifiers.NoModifier
        self._space_is_down = False
        self._has_just_folded = False  # then something else lies under the second click of a double one
        self._edge_timer = timer(self, 16, self._pan_at_edge)
        document.changed.connect(self.cancel_gesture)
        self.view_changed.connect(self._hide_tip)

    def _hit(self, position: QPointF) -> Hit:
        return Hit() if self.state.is_sealed else self.drawing.hit(self.view, position.x(), position.y())

    def _callout_at(self, position: QPointF) -> Callout | None:
        return callout_at(self.drawing_at_rest.callouts(self.view), position.x(), position.y())

    def _shard_at(self, hit: Hit, position: QPointF) -> _Shard | None:
        if hit.device is None or not (shards := shards_on(self.document.report, hit.device)):
            return None
        x, _, width, _ = self.drawing.chip_areas_px(self.view, np.array([hit.device]))[0]
        return _Shard(*shards[int(np.clip((position.x() - x) / width, 0, 0.999) * len(shards))])

    def _choose_at(self, hit: Hit, position: QPointF) -> Selection:
        """What lies under the pointer. If that is another job's, that job is selected first."""
        if callout := self._callout_at(position):
            return find_place(self.document.report, self.document.scenario.notes[callout.note].at)
        if shard := self._shard_at(hit, position):
            self.document.select_job(shard.job)
            return Selection((shard.rank,))
        if hit.device is not None:
            return Selection(devices=(hit.device,))
        devices = np.flatnonzero(np.isin(self.document.report.cluster.gpu_of, hit.carries or ()))
        self.document.select_job(job_on(self.document.report, devices).number)
        return selection_of(self.document.report, devices)._replace(elements=hit.elements)

    def _gesture_from(self, start: QPointF, hit: Hit, modifiers: Modifiers) -> Gesture:
        if callout := self._callout_at(start):
            return CalloutDrag(self, start, callout)
        if not modifiers & Modifiers.ControlModifier and (ranks := self._choose_at(hit, start).ranks):
            scenario, selected = self.document.scenario, self.state.selection.ranks
            if hit.device is None:
                return ShardDrag(self, start, block_carry_of(scenario, np.array(ranks), hit.carries or range(0)), False)
            ranks = selected if ranks[0] in selected else ranks
            return ShardDrag(self, start, carry_of(scenario, np.array(ranks), hit.device), len(ranks) == 1)
        if modifiers & (Modifiers.ShiftModifier | Modifiers.ControlModifier):
            return RubberBand(self, start)
        if hit.device is None and (chip := self._chip_beside(start)):
            return self._gesture_from(chip, self._hit(chip), modifiers)
        return Pan(self, start)

    def _chip_beside(self, position: QPointF) -> QPointF | None:
        """Its middle. A drag that starts in the thin gap between two GPUs is meant for one of them."""
        device = self.drawing.nearest_device(self.view, position.x(), position.y())
        if device is None or self.drawing.is_far(self.view):
            return None
        rect = QRectF(*self.drawing.device_rects_px(self.view)[device])
        is_beside = rect.adjusted(-_NEAR_MISS_PX, 0, _NEAR_MISS_PX, 0).contains(position)
        return rect.center() if is_beside and self._hit(rect.center()).device == device else None

    def _show_tip(self, position: QPointF) -> None:
        if self.gesture or self.state.is_sealed or self._callout_at(position):
            return
        if shard := self._shard_at(self._hit(position), position):
            self.tip = chip_lines(self.document.report.jobs[shard.job], shard.rank), position
        elif text := self.drawing.tip(self.view, position.x(), position.y()):
            self.tip = [[(line, "text")] for line in text.splitlines()], position
        self.update()

    def _hide_tip(self) -> None:
        if self.tip:
            self.tip = None
            self.update()

    def _paint_overlays(self, ink: Ink) -> None:
        super()._paint_overlays(ink)
        if self.tip:
            paint_card(ink, self.tip[0], self.tip[1].x(), self.tip[1].y(), self.view)

    def leaveEvent(self, event: QEvent) -> None:
        self.state.point_at(())
        self._hide_tip()

    def _begin(self, gesture: Gesture) -> None:
        self.gesture, self._press = gesture, None
        self.setCursor(gesture.cursor)
        if gesture.pans_at_edge:
            self.clear_notice()
            self._edge_timer.start()

    def carry_in(self, ranks: tuple[int, ...], event: QMouseEvent) -> None:
        """Follows a drag that began on another widget, for as long as it is over the canvas."""
        place = self.mapFromGlobal(event.globalPosition())
        position, self._modifiers = place / self.magnification, event.modifiers()
        if not self.rect().contains(place.toPoint()):
            self.cancel_gesture()
            return
        if self.gesture is None:
            carry = carry_of(self.document.scenario, np.array(ranks), int(self.document.report.placement[ranks[0]]))
            self._begin(ShardDrag(self, position, carry, len(ranks) == 1))
        assert self.gesture
        self.gesture.move(position, self._modifiers)
        self.update()

    def finish_gesture(self) -> bool:
        if gesture := self._end_gesture():
            gesture.finish()
        return gesture is not None

    def _end_gesture(self) -> Gesture | None:
        gesture, self.gesture, self._press = self.gesture, None, None
        self._edge_timer.stop()
        self.unsetCursor()
        self._hide_tip()
        if gesture:
            self.redraw_marks()
        return gesture

    def cancel_gesture(self) -> bool:
        if gesture := self._end_gesture():
            gesture.cancel()
        return gesture is not None

    def _pan_at_edge(self) -> None:
        assert self.gesture
        position, size = np.array(self.gesture.position.toTuple()), np.array([self.view.width_px, self.view.height_px])
        hall = self.view.rects_px(self.drawing.bounds)
        goes_back = (position < _EDGE_PX) & (hall[:2] < 0)  # along x and y, while there is more to see that way
        goes_on = (position > size - _EDGE_PX) & (hall[:2] + hall[2:] > size)
        step = goes_back.astype(int) - goes_on.astype(int)
        if step.any():
            self.set_view(self.view.panned(*(step * _EDGE_STEP_PX).tolist()))
            self.gesture.move(self.gesture.position, self._modifiers)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position, minimap = event.position() / self.magnification, self.minimap
        if self.cancel_gesture() or event.button() == Qt.MouseButton.RightButton:
            return
        if event.button() == Qt.MouseButton.MiddleButton or self._space_is_down:
            self._begin(Pan(self, position))
        elif minimap and len(containing(np.array([minimap[0]]), position.x(), position.y())):
            self._begin(MinimapPan(self, position, minimap[1]))
            self.mouseMoveEvent(event)
        else:
            self._press = _Press(position, self._hit(position), event.modifiers())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position, self._modifiers = event.position() / self.magnification, event.modifiers()
        if not event.buttons():  # a dialog that opened after the press has taken the release
            self._press = None
        if self._press and (position - self._press.position).manhattanLength() >= QApplication.startDragDistance() / 2:
            self._begin(self._gesture_from(*self._press))
        if self.gesture:
            self.gesture.move(position, self._modifiers)
            self.update()
        elif not self._press and not self._space_is_down:
            self._hover(position)

    def _hover(self, position: QPointF) -> None:
        hit = self._hit(position)
        if self.tip:  # once one is up, the next chip's follows at once
            self._hide_tip()
            self._show_tip(position)
        shard = self._shard_at(hit, position)
        self.state.point_at((shard.rank,) if shard and shard.job == self.document.report.number else ())
        under = hit.device if hit.device is not None else hit.carries or []
        if self.document.report.memory_use.device_bytes[under].any() or self._callout_at(position):
            self.setCursor(Qt.CursorShape.OpenHandCursor)
        elif hit != Hit():
            self.setCursor(Qt.CursorShape.PointingHandCursor)
        else:
            self.setCursor(Qt.CursorShape.ArrowCursor)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        press = self._press
        if not self.finish_gesture() and press:
            self._click(*press)

    def _toggled_at(self, position: QPointF) -> frozenset[int] | None:
        return None if self._callout_at(position) else self.drawing.toggled(self.view, position.x(), position.y())

    def _click(self, position: QPointF, hit: Hit, modifiers: Modifiers) -> None:
        adds = modifiers & (Modifiers.ControlModifier | Modifiers.ShiftModifier)
        unfolded = None if adds else self._toggled_at(position)
        self._has_just_folded = unfolded is not None
        if unfolded is not None:
            self.state.unfold(unfolded)
        elif adds:
            self.state.toggle(self._choose_at(hit, position))
        else:
            self.state.select(self._choose_at(hit, position))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """On a chip it selects the chip's nearest group, on a callout it edits the note, and from afar it zooms in."""
        position, ranks = event.position() / self.magnification, self.state.selection.ranks
        device = self.drawing.nearest_device(self.view, position.x(), position.y())
        if self._has_just_folded:
            return
        if self._callout_at(position):
            self.note_requested.emit()
        elif device is not None and self.drawing.is_far(self.view):
            self.go_to(tuple(self.scene.diagram.hall.unit_rects[self.scene.diagram.cluster.unit_of[device]]))
        elif len(ranks) == 1 and event.button() == Qt.MouseButton.LeftButton and not event.modifiers():
            group = next(iter(groups_of_rank(self.document.report, ranks[0]).values()), np.array(ranks))
            self.state.select(Selection(tuple(group.tolist())))
        else:
            self.mousePressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if event.reason() == QContextMenuEvent.Reason.Mouse:
            position = QPointF(event.pos()) / self.magnification
            under = self._choose_at(self._hit(position), position)
            if not (under and holds(self.state.selection, under)):
                self.state.select(under)
        if not self.state.is_sealed:
            self.menu_requested.emit(event.globalPos())

    def wheelEvent(self, event: QWheelEvent) -> None:
        is_trackpad = event.phase() != Qt.ScrollPhase.NoScrollPhase  # a wheel's clicks have no beginning or end
        if is_trackpad and not event.modifiers() & Modifiers.ControlModifier:
            step = QPointF(event.pixelDelta()) / self.magnification
            if not step.isNull():  # as when fingers only touch down, which must leave a fitted view fitted
                self.set_view(self.view.panned(step.x(), step.y()))
        else:
            self.zoom(1.0018 ** event.angleDelta().y(), event.position() / self.magnification)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self.zoom(1 + event.value(), event.position() / self.magnification)
            return True
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            self._show_tip(QPointF(event.pos()) / self.magnification)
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

    def _choose_neighbour(self, direction: tuple[int, int], adds: bool) -> None:
        chosen = selected_devices(self.document.report, self.state.selection)
        device = self.drawing.neighbour(chosen[-1], direction) if chosen else 0
        selection = selection_of(self.document.report, np.array([device]))
        if adds:
            self.state.toggle(selection)
        else:
            self.state.select(selection)
        x, y, _, _ = self.drawing.device_rects_px(self.view)[device]
        is_in_sight = 8 < x < self.view.width_px - 8 and 8 < y < self.view.height_px - 8
        if not is_in_sight:
            self.set_view(self.view.panned(self.view.width_px / 2 - x, self.view.height_px / 2 - y))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if direction := _ARROWS.get(Qt.Key(event.key())):
            self._choose_neighbour(direction, adds=bool(event.modifiers() & Modifiers.ShiftModifier))
        else:
            self._key_changed(event, is_down=True)

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        self._key_changed(event, is_down=False)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._space_is_down = False
        self.cancel_gesture()
