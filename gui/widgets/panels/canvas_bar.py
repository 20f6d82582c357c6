"""The strip over the canvas: where the view is, and what its colours show."""

from collections.abc import Mapping
from html import escape

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QLabel, QMenu, QPushButton, QSizePolicy, QWidget

from ....model.present.diagram.hall import has_elevation
from ....model.present.diagram.wires import Rect
from ....model.present.inspection.headline import traffic_name
from ...state.qt_objects import configured
from ..canvas.canvas import Canvas
from .widgets import action_button, row

_COLOURINGS = ("stage", "group", "replica", "memory", "time")
_MIN_PLACE_PX = 34


class CanvasBar(QWidget):
    def __init__(self, canvas: Canvas, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._canvas = canvas
        state = canvas.state
        self._places: list[tuple[str, Rect]] = []
        self.breadcrumb = configured(QLabel(), accessibleName="Breadcrumb", textFormat=Qt.TextFormat.RichText)
        self.breadcrumb.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.breadcrumb.linkActivated.connect(self._go_to_place)
        self.look_menu = QMenu(self)
        self.look_menu.aboutToShow.connect(self._fill_look_menu)
        self.look_button = configured(QPushButton(), accessibleName="Show", menu=self.look_menu)
        self.look_button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)  # as tall as the rest
        # These come and go at the left, where they shift nothing.
        self._fit, self._rescue, self._reset, self._tidy = passing = [
            action_button(actions[name]) for name in ("fit", "rescue", "reset", "tidy")
        ]
        lasting = self.look_button, action_button(actions["plan"]), action_button(actions["show_side"])
        layout = row(self.breadcrumb, *passing, *lasting, margins=(12, 2, 8, 3), spacing=4, grows=self.breadcrumb)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)  # it never sets the canvas's width
        self.setLayout(layout)
        canvas.view_changed.connect(self._show_place)
        for signal in (canvas.document.changed, state.look_changed, state.theme_changed):
            signal.connect(self.refresh, Qt.ConnectionType.QueuedConnection)  # after the canvas has its new scene

    def showEvent(self, event: object) -> None:
        self.refresh()

    def refresh(self) -> None:
        report, traffic = self._canvas.document.report, self._canvas.scene.look.traffic
        self.look_button.setText(f"Showing {traffic_name(traffic)} traffic" if traffic else "Show")
        for widget in (self._reset, self._tidy):
            widget.setVisible(bool(report.scenario.placement.moves))
        self._rescue.setVisible(bool(report.is_stranded.any()))
        self._show_place()

    def _fill_look_menu(self) -> None:
        canvas, look = self._canvas, self._canvas.scene.look
        self.look_menu.clear()
        if has_elevation(canvas.document.scenario.cluster.wiring):
            is_elevation = canvas.scene.diagram.is_elevation
            self._offer("Wiring", not (canvas.is_schematic or is_elevation), view=None, elevation=False)
            self._offer("Rack elevation", is_elevation and not canvas.is_schematic, view=None, elevation=True)
        else:
            self._offer("Every part", not canvas.is_schematic, view=None)
        self._offer("Schematic", canvas.is_schematic, view="schematic")
        if canvas.document.scenario.model is not None:
            self.look_menu.addSeparator()
            for key in _COLOURINGS:
                self._offer(f"Colour by {key}", look.colour_by == key, colour_by=key)
        present = [cause for job in canvas.document.report.jobs for cause in job.bandwidth or ()]
        causes = dict.fromkeys(filter(None, [*present, look.traffic]))
        if len(causes) > 1 or look.traffic:
            self.look_menu.addSeparator()
            self._offer("All traffic", look.traffic is None, traffic=None)
            for cause in causes:
                self._offer(f"{traffic_name(cause)} traffic", look.traffic == cause, traffic=cause)

    def _offer(self, title: str, is_chosen: bool, **look: object) -> None:
        action = self.look_menu.addAction(title, lambda: self._canvas.state.set_look(**look))
        configured(action, checkable=True, checked=is_chosen)

    def _show_place(self) -> None:
        self._fit.setVisible(not self._canvas.is_fitted)
        self._places = self._canvas.drawing.places_around(self._canvas.view)
        theme, metrics = self._canvas.state.theme, self.breadcrumb.fontMetrics()
        titles = [title for title, _ in self._places]
        for i, title in enumerate(titles):  # the outer places give way first
            excess_px = max(metrics.horizontalAdvance(" › ".join(titles)) + 4 - self.breadcrumb.width(), 0)
            room_px = max(metrics.horizontalAdvance(title) + 2 - excess_px, _MIN_PLACE_PX)
            titles[i] = metrics.elidedText(title, Qt.TextElideMode.ElideRight, room_px)
        links = (
            f"<a href='{i}' style='color: {theme.muted}; text-decoration: none'>{escape(title)}</a>"
            for i, title in enumerate(titles)
        )
        self.breadcrumb.setText(" › ".join(links))

    def _go_to_place(self, index: str) -> None:
        if int(index):
            self._canvas.go_to(self._places[int(index)][1])
        else:
            self._canvas.fit()
