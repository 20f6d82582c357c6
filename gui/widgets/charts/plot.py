"""A live chart: the exports' painter, in a pyqtgraph view that zooms and pans it."""

from dataclasses import replace
from functools import cache
from html import escape
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QApplication, QGraphicsItem, QToolTip

from ....model.present.charts.marks import Axis, Chart, empty_chart
from ...render.charts.frame import Frame, wanted_height_px
from ...render.charts.painter import mark_at, paint_chart
from ...render.ink import Ink
from ...render.theme import TEXT_PX, Theme

_SIDE_PX, _TOP_PX = 12, 3
_MAX_PLOT_PX = 190
_MAX_ZOOM = 200


@cache
def _on_panel(theme: Theme) -> Theme:
    return replace(theme, canvas=theme.window)


class _ChartItem(QGraphicsItem):
    def __init__(self, frame: Frame, theme: Theme) -> None:
        super().__init__()
        self.frame, self.theme = frame, theme

    def boundingRect(self) -> QRectF:
        return QRectF(*self.frame.rect).adjusted(-_SIDE_PX, -_TOP_PX, _SIDE_PX, _TOP_PX)

    def paint(self, painter: QPainter, option: object, widget: object = None) -> None:
        paint_chart(Ink(painter, _on_panel(self.theme)), self.frame)


def _zoomed(axis: Axis, span: list[float]) -> Axis:
    if axis.ticks_between is None:
        return axis
    low, high = sorted(span, reverse=axis.low > axis.high)
    return axis._replace(low=low, high=high, ticks=axis.ticks_between(*span))


class ChartView(pg.GraphicsView):
    clicked = Signal(object)  # the subject of a bar or dot
    scrubbed = Signal(float)  # the cursor is being dragged to this x

    def __init__(self, theme: Theme, key_rows: int = 1) -> None:
        self.chart = empty_chart("", "")
        self._item = _ChartItem(Frame(self.chart, (0, 0, 1, 1)), theme)
        self._box: Any = pg.ViewBox(enableMenu=False, defaultPadding=0)
        self._cursor: Any = pg.QtWidgets.QGraphicsLineItem(self._item)
        self._cursor_x: float | None = None
        self._key_rows = key_rows
        self._is_zoomed = False
        super().__init__(background=theme.window)
        self.setAccessibleName("Chart")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._box.disableAutoRange()
        self._box.sigRangeChangedManually.connect(self._zoom)
        self.addItem(self._item)
        self.addItem(self._box)

    def show_chart(self, chart: Chart, theme: Theme) -> None:
        """A zoomed chart stays zoomed while only its figures change."""
        before, hint = self.chart, self.sizeHint()
        if theme is not self._item.theme:
            self.setBackground(theme.colour("window"))
        self.chart, self._item.theme = chart, theme
        self._is_zoomed &= (chart.title, chart.rows) == (before.title, before.rows)
        self.setAccessibleDescription(f"{chart.title}. {chart.caption}")
        self._lay_out()
        if self.sizeHint() != hint:
            self.updateGeometry()

    def sizeHint(self) -> QSize:
        width_px = self._item.frame.rect[2]
        height_px = wanted_height_px(self.chart, width_px, _MAX_PLOT_PX, key_rows=self._key_rows) + 2 * _TOP_PX
        return QSize(480, round(height_px * self._item.scale()))

    def minimumSizeHint(self) -> QSize:
        return QSize(160, min(self.sizeHint().height(), 90))

    def _zoom(self) -> None:
        self._is_zoomed = True
        self._lay_out()

    def _lay_out(self) -> None:
        chart, scale = self.chart, QApplication.font().pixelSize() / TEXT_PX
        zooms = [axis.ticks_between is not None for axis in (chart.x, chart.y)]
        self._box.setVisible(any(zooms))
        if any(zooms):
            (left, right), (low, high) = sorted(chart.x[1:3]), sorted(chart.y[1:3])
            self._box.setMouseEnabled(*zooms)
            self._box.invertY(chart.y.low > chart.y.high)
            self._box.setLimits(xMin=left, xMax=right, yMin=low, yMax=high, minXRange=(right - left) / _MAX_ZOOM)
            if self._is_zoomed:
                across, down = self._box.viewRange()
                chart = chart._replace(x=_zoomed(chart.x, across), y=_zoomed(chart.y, down))
            else:
                self._box.setRange(xRange=(left, right), yRange=(low, high))
        rect = _SIDE_PX, _TOP_PX, max(self.width() / scale - 2 * _SIDE_PX, 100), self.height() / scale - 2 * _TOP_PX
        self._item.prepareGeometryChange()
        self._item.frame = Frame(chart, rect, key_rows=self._key_rows)
        self._item.setScale(scale)
        self._item.update()
        if any(zooms):
            self._box.setGeometry(QRectF(*(side * scale for side in self._item.frame.area)))
        self.show_cursor(self._cursor_x)

    def resizeEvent(self, ev: QResizeEvent | None) -> None:
        super().resizeEvent(ev)
        self._lay_out()

    def show_cursor(self, x: float | None) -> None:
        """While it runs, the chart beneath it is kept as a picture."""
        frame, modes = self._item.frame, QGraphicsItem.CacheMode
        if (x is None) != (self._cursor_x is None):
            self._item.setCacheMode(modes.NoCache if x is None else modes.DeviceCoordinateCache)
        self._cursor_x = x
        self._cursor.setVisible(x is not None and bool(frame.chart.x.low <= x <= frame.chart.x.high))
        if x is not None:
            self._cursor.setPen(pg.mkPen(self._item.theme.colour("accent"), width=2))
            self._cursor.setLine(float(frame.across(x)), frame.upper, float(frame.across(x)), frame.lower)

    def under(self, position: QPointF) -> tuple[str, Any]:
        """The tip and the subject of the topmost mark at a point."""
        return mark_at(self._item.frame, *self._item.mapFromScene(position).toTuple())

    def _scrubs(self, event: QMouseEvent) -> bool:
        if self._cursor_x is None or not event.buttons():
            return False
        self.scrubbed.emit(self._item.frame.values_at(*self._item.mapFromScene(event.position()).toTuple())[0])
        return True

    def mousePressEvent(self, ev: QMouseEvent) -> None:
        if not self._scrubs(ev):
            super().mousePressEvent(ev)
            if (subject := self.under(ev.position())[1]) is not None:
                self.clicked.emit(subject)

    def mouseMoveEvent(self, ev: QMouseEvent) -> None:
        if not self._scrubs(ev):
            super().mouseMoveEvent(ev)
            tip = self.under(ev.position())[0]
            text = tip and f"<span style='white-space: pre'>{escape(tip)}</span>"
            QToolTip.showText(ev.globalPosition().toPoint(), text, self)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._is_zoomed = False
        self._lay_out()
