"""The strip over the canvas: where the view is, and what its colours show."""

from collections.abc import Mapping
from html import escape

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QLabel, QLayout, QSizePolicy, QWidget

from ....model.present.diagram.hall import has_elevation
from ....model.present.diagram.wires import Rect
from ....model.present.inspection.headline import traffic_name
from ...state.qt_objects import configured
from ..canvas.canvas import Canvas
from .widgets import Choice, action_button, row

_COLOURS = [(key, f"Colour by {key}") for key in ("stage", "group", "replica", "memory", "time")]


class CanvasBar(QWidget):
    def __init__(self, canvas: Canvas, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._canvas = canvas
        state = canvas.state
        self._places: list[tuple[str, Rect]] = []
        self.breadcrumb = configured(QLabel(), accessibleName="Breadcrumb", textFormat=Qt.TextFormat.RichText)
        self.breadcrumb.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.breadcrumb.linkActivated.connect(self._go_to_place)
        self.colours = Choice("Colour", _COLOURS, lambda key: state.set_look(colour_by=key))
        self.traffic = Choice("Traffic", on_choice=lambda cause: state.set_look(traffic=cause))
        self.views = Choice("View", on_choice=self._choose_view)
        self.views.setSizeAdjustPolicy(Choice.SizeAdjustPolicy.AdjustToContents)
        self.traffic.setSizeAdjustPolicy(Choice.SizeAdjustPolicy.AdjustToContents)
        # These come and go at the left, where they shift nothing.
        self._fit, self._rescue, self._reset = (action_button(actions[name]) for name in ("fit", "rescue", "reset"))
        buttons = (action_button(actions[name]) for name in ("tidy", "plan"))
        layout = row(
            self.breadcrumb,
            self._fit,
            self._rescue,
            self._reset,
            self.views,
            self.colours,
            self.traffic,
            *buttons,
            margins=(12, 2, 8, 3),
            spacing=4,
        )
        layout.setStretch(0, 1)
        layout.setSizeConstraints(QLayout.SizeConstraint.SetNoConstraint, QLayout.SizeConstraint.SetDefaultConstraint)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)  # it never sets the canvas's width
        self.setLayout(layout)
        canvas.view_changed.connect(self._show_place)
        for signal in (canvas.document.changed, state.look_changed, state.theme_changed):
            signal.connect(self.refresh, Qt.ConnectionType.QueuedConnection)  # after the canvas has its new scene

    def showEvent(self, event: object) -> None:
        self.refresh()

    def refresh(self) -> None:
        scene = self._canvas.scene
        self.colours.set_value(scene.look.colour_by)
        scenario, jobs = self._canvas.document.scenario, self._canvas.document.report.jobs
        present = [cause for job in jobs for cause in job.bandwidth or ()]
        causes = dict.fromkeys(filter(None, [*present, scene.look.traffic]))
        self.traffic.set_options([(None, "All traffic"), *((c, f"{traffic_name(c)} traffic") for c in causes)])
        self.traffic.setVisible(len(causes) > 1 or scene.look.traffic is not None)
        self.colours.setVisible(scenario.model is not None)
        self._reset.setVisible(bool(scenario.placement.moves))
        self.traffic.set_value(scene.look.traffic)
        is_rack = has_elevation(scenario.cluster.wiring)
        detailed = [(False, "Wiring"), (True, "Elevation")] if is_rack else [(False, "Detailed")]
        self.views.set_options([*detailed, (None, "Schematic")])
        self.views.set_value(None if self._canvas.is_schematic else scene.diagram.is_elevation)
        self._rescue.setVisible(bool(self._canvas.document.report.is_stranded.any()))
        self._show_place()

    def _choose_view(self, is_elevation: bool | None) -> None:
        state = self._canvas.state
        if is_elevation is None:
            state.set_look(view="schematic")
        else:
            is_rack = has_elevation(self._canvas.document.scenario.cluster.wiring)
            state.set_look(view=None, elevation=is_elevation if is_rack else state.look.elevation)

    def _show_place(self) -> None:
        self._fit.setVisible(not self._canvas.is_fitted)
        self._places = self._canvas.drawing.places_around(self._canvas.view)
        theme, metrics = self._canvas.state.theme, self.breadcrumb.fontMetrics()
        titles = [title for title, _ in self._places]
        for i in range(len(titles)):  # the outer places give way first
            spare = self.breadcrumb.width() - metrics.horizontalAdvance(" › ".join(titles)) - 4
            titles[i] = metrics.elidedText(
                titles[i],
                Qt.TextElideMode.ElideRight,
                max(metrics.horizontalAdvance(titles[i]) + min(spare, 0) + 2, 34),
            )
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
