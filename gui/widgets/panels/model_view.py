"""The model beside the cluster. A piece and its GPU light each other, and a piece can be dragged onto a GPU."""

from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QApplication, QWidget

from ....model.present.diagram.pieces import Pieces, model_pieces
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import containing
from ....model.present.inspection.sections import Selection
from ...render.chips import chip_role
from ...render.geometry import grown
from ...render.ink import Ink
from ...render.pieces import paint_pieces
from ..canvas.canvas import Canvas

_MARGIN_PX = 8


class _Held(NamedTuple):
    ranks: tuple[int, ...]
    taken_at: QPointF


class ModelView(QWidget):
    def __init__(self, canvas: Canvas) -> None:
        super().__init__(accessibleName="Model view", mouseTracking=True, minimumWidth=160)
        self._canvas, self._document, self._state = canvas, canvas.document, canvas.state
        self._kept: tuple[tuple, Pieces] | None = None
        self._focus = -1  # a rank whose replica is to be on show
        self._held: _Held | None = None
        self._carried_to: QPointF | None = None
        self.hide()
        canvas.layers.append(self._light_the_gpus)
        for signal in (self._document.shown_settled, self._state.look_changed, self._state.theme_changed):
            signal.connect(self.update)
        for signal in (self._state.pointed_changed, self._state.selection_changed):
            signal.connect(self._follow)
        self._document.changed.connect(self.cancel_gesture)

    def pieces(self) -> Pieces | None:
        report, scale = self._document.report, self._state.scale
        if report.shards is None or not len(report.placement):
            return None
        width_px, height_px = (max(side / scale - 2 * _MARGIN_PX, 80) for side in (self.width(), self.height()))
        key = report.shards, width_px, height_px, self._focus
        if self._kept is None or self._kept[0] != key:
            self._kept = key, model_pieces(*key)
        return self._kept[1]

    def _follow(self) -> None:
        if self.isVisible():
            ranks, layout = self._state.pointed or self._state.selection.ranks, self.pieces()
            if ranks and layout and all(piece.rank != ranks[0] for piece in layout.pieces):
                self._focus = ranks[0]
            self.update()
            self._canvas.update()

    def _light_the_gpus(self, ink: Ink) -> None:
        if self.isVisible() and self._state.pointed and not self._canvas.gesture:
            devices = self._document.report.placement[list(self._state.pointed)]
            self._canvas.drawing.outline(ink, self._canvas.view, devices, "accent")
            ink.boxes(self._canvas.drawing.device_rects_px(self._canvas.view)[devices], ink.theme.faded("accent", 0.25))

    def _place_of(self, event: QMouseEvent) -> QPointF:
        return event.position() / self._state.scale - QPointF(_MARGIN_PX, _MARGIN_PX)

    def _ranks_at(self, place: QPointF) -> tuple[int, ...]:
        if (layout := self.pieces()) is None:
            return ()
        things = [(piece.rect, (piece.rank,)) for piece in layout.pieces] + [each[1:3] for each in layout.captions]
        under = containing(np.array([rect for rect, _ in things]), place.x(), place.y())
        return things[under[0]][1] if len(under) else ()

    def paintEvent(self, event: QPaintEvent) -> None:
        layout, report, shown = self.pieces(), self._document.report, self._document.shown
        is_cut_alike = shown.shards is report.shards and len(shown.placement)  # a hovered drop may change the pools
        scene = Scene(shown if is_cut_alike else report, self._state.look._replace(shards=True))
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), self._state.theme.colour("canvas"))
            painter.scale(self._state.scale, self._state.scale)
            painter.translate(_MARGIN_PX, _MARGIN_PX)
            ink = Ink(painter, self._state.theme)
            if layout is None:
                ink.text("No model is placed.", 4, 12, 12, "muted")
                return
            paint_pieces(ink, scene, layout)
            if pointed := set(self._state.pointed):
                others = [piece.rect for piece in layout.pieces if piece.rank not in pointed]
                ink.cells(np.array(others), ink.theme.faded("canvas", 0.45))
            for ranks, colour in ((self._state.selection.ranks, "selection"), (self._state.pointed, "accent")):
                lit = set(ranks)
                rects = np.array([piece.rect for piece in layout.pieces if piece.rank in lit]).reshape(-1, 4)
                ink.boxes(grown(rects, -1.5), None, "canvas", 2, 2)
                ink.boxes(grown(rects, 0.5), None, colour, 3, 2.5)
            if self._held and self._carried_to is not None:
                role = chip_role(scene, int(scene.colour_of_rank[self._held.ranks[0]]))
                ink.boxes((self._carried_to.x() - 16, self._carried_to.y() - 11, 32, 22), role, "text", 3)

    def cancel_gesture(self) -> bool:
        was_carrying, self._held, self._carried_to = self._carried_to is not None, None, None
        self.update()
        return was_carrying

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.cancel_gesture()
        self._canvas.cancel_gesture()
        place = self._place_of(event)
        if event.button() == Qt.MouseButton.LeftButton and not self._state.is_sealed:
            ranks = self._ranks_at(place)
            self._held = _Held(ranks, place) if ranks else None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        place = self._place_of(event)
        if self._held is None or not event.buttons():
            self._state.point_at(self._ranks_at(place))
            self.setCursor(Qt.CursorShape.OpenHandCursor if self._state.pointed else Qt.CursorShape.ArrowCursor)
        elif (
            self._carried_to is not None
            or (place - self._held.taken_at).manhattanLength() >= QApplication.startDragDistance() / 2
        ):
            self._carried_to = place
            self._canvas.carry_in(self._held.ranks, event)
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        held = self._held
        if self.cancel_gesture():
            self._canvas.finish_gesture()
        elif held:
            self._state.select(Selection(held.ranks))

    def leaveEvent(self, event: QEvent) -> None:
        self._state.point_at(())
