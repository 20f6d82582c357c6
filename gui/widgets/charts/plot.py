"""A live chart. Its pyqtgraph items are reused from one update to the next, and its ranges are set, not found."""

from collections import defaultdict
from html import escape
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QApplication, QToolTip, QWidget

from ....model.present.charts.marks import Bars, Chart, Dots, Heat, Line, Mark, Note, empty_chart
from ...render.chart_key import KEY_ROW_PX, heat_steps, paint_key
from ...render.ink import Ink
from ...render.lettering import font_of
from ...render.theme import TEXT_PX, Theme
from ..panels.widgets import column, label

_PICK_RADIUS_PX = 9


class _Bars(pg.BarGraphItem):
    """Bounded by the chart's ranges. pyqtgraph's own bounds, asked for dozens of times, cost a twentieth of a frame."""

    area = QRectF()

    def boundingRect(self) -> QRectF:
        return self.area


class ChartView(QWidget):
    clicked = Signal(object)  # the subject of a bar or dot
    scrubbed = Signal(float)  # the cursor is being dragged to this x

    def __init__(self, theme: Theme, key_rows: int = 1) -> None:
        super().__init__(accessibleName="Chart")
        self.chart = empty_chart("", "")
        self._theme = theme
        self._key_rows = key_rows
        self._scale = 1.0
        self._items: dict[type, list[Any]] = defaultdict(list)
        self._message = label(role="muted", wraps=True)
        self._message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.plot: Any = pg.PlotWidget(enableMenu=False)
        self.plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.plot.setMouseEnabled(False, False)
        self.plot.hideButtons()
        for side in ("left", "bottom"):
            self.plot.getAxis(side).enableAutoSIPrefix(False)
        self.plot.disableAutoRange()
        self.plot.viewport().installEventFilter(self)
        self._column = column(self.plot, self._message, spacing=0)
        self._cursor: Any = pg.InfiniteLine()
        self._cursor.setZValue(100)
        self._cursor.hide()
        self.plot.addItem(self._cursor, ignoreBounds=True)
        self.setLayout(self._column)
        self.setMinimumHeight(90)

    def show_chart(self, chart: Chart, theme: Theme) -> None:
        before, scale = self.chart, QApplication.font().pixelSize() / TEXT_PX
        is_restyled = theme is not self._theme or scale != self._scale or not before.marks
        self._scale = scale
        self._column.setContentsMargins(4, round(self._key_rows * KEY_ROW_PX * scale) + 2, 12, 0)
        self.chart, self._theme = chart, theme
        self.setAccessibleDescription(f"{chart.title}. {chart.caption}")
        if is_restyled:
            self.plot.setBackground(theme.colour("window"))
        self.plot.setVisible(bool(chart.marks))
        self._message.setVisible(not chart.marks)
        self._message.setText(chart.caption)
        for side, axis, old in (("bottom", chart.x, before.x), ("left", chart.y, before.y)):
            item = self.plot.getAxis(side)
            if is_restyled:
                item.setPen(theme.colour("border"))
                item.setTextPen(theme.colour("muted"))
                item.setStyle(tickFont=font_of(round(10 * scale)), tickLength=3, hideOverlappingLabels=False)
            if is_restyled or axis.title != old.title:
                item.setLabel(escape(axis.title) or None, color=theme.muted, **{"font-size": f"{round(10 * scale)}px"})
            if axis.ticks != old.ticks:
                item.setTicks([list(axis.ticks)])
        if (chart.x[1:3], chart.y[1:3]) != (before.x[1:3], before.y[1:3]):
            self.plot.invertY(chart.y.low > chart.y.high)
            self.plot.setRange(xRange=chart.x[1:3], yRange=sorted(chart.y[1:3]), padding=0)
        used: dict[type, int] = defaultdict(int)
        for depth, mark in enumerate(chart.marks):
            self._show_mark(mark, used[type(mark)], depth)
            used[type(mark)] += 1
        for kind, items in self._items.items():
            for item in items[used[kind] :]:
                item.hide()
        self.update()

    def _show_mark(self, mark: Mark, index: int, depth: int) -> None:
        pool, theme = self._items[type(mark)], self._theme
        if index == len(pool):
            makers = {
                Bars: lambda: _Bars(x0=[0], x1=[0], y0=[0], y1=[0]),
                Line: pg.PlotCurveItem,
                Dots: pg.ScatterPlotItem,
                Heat: pg.ImageItem,
                Note: pg.TextItem,
            }
            pool.append(makers[type(mark)]())
            self.plot.addItem(pool[-1], ignoreBounds=True)
        item = pool[index]
        item.setZValue(depth)
        item.show()
        match mark:
            case Bars():
                colour = theme.colour(mark.colour)
                style = {} if item.opts["brush"] is colour else {"brush": colour, "pen": pg.mkPen(None)}
                (_, left, right, _), (_, low, high, _) = self.chart.x, self.chart.y
                item.prepareGeometryChange()
                item.area = QRectF(left, min(low, high), right - left, abs(high - low))
                item.setOpts(x0=mark.x0, x1=mark.x1, y0=mark.y0, y1=mark.y1, **style)
            case Line():
                style = Qt.PenStyle.DashLine if mark.is_dashed else Qt.PenStyle.SolidLine
                pen = pg.mkPen(theme.colour(mark.colour), width=2 if len(mark.x) < 60 else 1, style=style)
                item.setData(np.asarray(mark.x), np.asarray(mark.y), pen=pen, antialias=len(mark.x) < 60)
            case Dots():
                item.setData(
                    np.asarray(mark.x), np.asarray(mark.y), size=mark.size_px, brush=theme.colour(mark.colour), pen=None
                )
            case Heat():
                table = np.array([colour.getRgb() for colour in (*theme.ramp, theme.colour("window"))], dtype=np.uint8)
                item.setImage(table[heat_steps(mark.shares).T], autoLevels=False, levels=None)
                item.setRect(QRectF(-0.5, -0.5, mark.shares.shape[1], mark.shares.shape[0]))
            case Note():
                item.setFont(font_of(round(11 * self._scale)))
                item.setText(mark.text, theme.colour(mark.colour))
                item.setAnchor(mark.anchor)
                item.setPos(mark.x, mark.y)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.scale(self._scale, self._scale)
            paint_key(
                Ink(painter, self._theme),
                self.chart,
                12,
                KEY_ROW_PX / 2 + 2,
                self.width() / self._scale - 24,
                self._key_rows,
            )

    def show_cursor(self, x: float | None) -> None:
        self._cursor.setVisible(x is not None)
        self._cursor.setPen(self._theme.colour("text"), width=2)
        self._cursor.setValue(x or 0)

    def under(self, position: QPointF) -> tuple[str, Any]:
        """The tip and the subject of the topmost mark at a point of the plot."""
        box = self.plot.getViewBox()
        point, pixel = box.mapSceneToView(self.plot.mapToScene(position.toPoint())), box.viewPixelSize()
        x, y = point.x(), point.y()
        for mark in reversed(self.chart.marks):
            if isinstance(mark, Dots) and len(mark.tips):
                distances = np.hypot((np.asarray(mark.x) - x) / pixel[0], (np.asarray(mark.y) - y) / pixel[1])
                if distances[nearest := int(distances.argmin())] <= _PICK_RADIUS_PX:
                    return mark.tips[nearest], mark.subjects[nearest] if len(mark.subjects) else None
            elif isinstance(mark, Bars) and np.any((mark.x0 <= x) & (x <= mark.x1) & (mark.y0 <= y) & (y <= mark.y1)):
                return mark.name, mark.subject
            elif isinstance(mark, Heat) and 0 <= round(y) < len(mark.shares) and 0 <= round(x) < len(mark.shares):
                return mark.tip(round(y), round(x)), None
        return "", None

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QMouseEvent) and event.type() in (QEvent.Type.MouseMove, QEvent.Type.MouseButtonPress):
            tip, subject = self.under(event.position())
            if self._cursor.isVisible() and event.buttons():
                self.scrubbed.emit(
                    self.plot.getViewBox().mapSceneToView(self.plot.mapToScene(event.position().toPoint())).x()
                )
            elif event.type() == QEvent.Type.MouseMove:
                QToolTip.showText(
                    event.globalPosition().toPoint(),
                    tip and f"<span style='white-space: pre'>{escape(tip)}</span>",
                    self,
                )
            elif subject is not None:
                self.clicked.emit(subject)
            return True
        return False
