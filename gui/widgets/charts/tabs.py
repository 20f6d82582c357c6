"""The charts under the canvas. Only the one on show is worked out."""

from typing import get_args

from PySide6.QtWidgets import QTabBar, QWidget

from ....model.analysis.calibration import calibrated, measured_devices
from ....model.analysis.dominant import dominant_collective
from ....model.network.algorithms import Operation
from ....model.present.charts.chart_menu import CHART_TITLES, ChartRequest, chart_of
from ....model.present.charts.marks import Chart, empty_chart
from ....model.present.inspection.facts import selected_devices
from ....model.present.inspection.sections import Selection
from ....model.present.playback.collective import ALGORITHM_TITLES
from ...state.background import Background
from ...state.document import Document
from ...state.qt_objects import configured
from ...state.view_state import ViewState
from ..panels.widgets import Choice, button, column, holding, row
from .plot import ChartView

_ALGORITHMS = [(None, "As NCCL chooses"), *((name, ALGORITHM_TITLES[name]) for name in ("ring", "tree", "nvls"))]
_MAX_GPUS_AT_ONCE = 1024  # for the bandwidth chart, whose routes take half a second on a new large system


class ChartTabs(QWidget):
    def __init__(self, document: Document, state: ViewState) -> None:
        super().__init__()
        self._document = document
        self._state = state
        self._time_s: float | None = None  # of the step that is playing
        self._names = list(CHART_TITLES)
        self.tabs = configured(QTabBar(), accessibleName="Charts", drawBase=False, expanding=False)
        for title in CHART_TITLES.values():
            self.tabs.addTab(title)
        self.operation = Choice(
            "Collective", [(name, name.replace("_", "-")) for name in get_args(Operation)], self._choose
        )
        self.algorithm = Choice("Algorithm", _ALGORITHMS, self._choose)
        self.calibrate = button(
            "Calibrate",
            lambda: document.edit("Calibrate", calibrated),
            "Scale this system's links to the measured points",
        )
        self._choices = holding(row(self.calibrate, self.operation, self.algorithm))
        self.view = ChartView(state.theme)
        self._work = Background(self)
        self._work.finished.connect(self._show_routed)
        self._routed_cluster: object = None
        # The tabs are at the foot, where they stay under the pointer when a taller chart opens.
        self.setLayout(column(self.view, row(self.tabs, None, self._choices, margins=(4, 0, 8, 2)), spacing=0))
        self.tabs.currentChanged.connect(self._choose)
        for signal in (document.shown_settled, state.theme_changed):
            signal.connect(self._refresh)
        state.selection_changed.connect(self._follow_selection)
        self._choose()

    @property
    def name(self) -> str:
        return self._names[self.tabs.currentIndex()]

    def show_chart(self, name: str) -> None:
        self.tabs.setCurrentIndex(self._names.index(name))

    def show_measured(self) -> None:
        """The curve and the GPUs that the scenario's measured points belong to."""
        if measured := self._document.scenario.measured:
            self.operation.set_value(measured.op)
            self._state.select(Selection(devices=tuple(measured_devices(self._document.scenario))))
            self.show_chart("collective")
            self._choose()

    def show_time(self, time_s: float | None) -> None:
        self._time_s = time_s
        self.view.show_cursor(time_s if self.name == "timeline" else None)

    def request(self) -> ChartRequest:
        document = self._document
        devices = selected_devices(document.shown, self._state.selection)
        if not devices and document.scenario.measured:
            devices = measured_devices(document.scenario)
        elif len(devices) < 2 and self.name == "collective":
            devices = dominant_collective(document.shown).devices
        operation, algorithm = self.operation.value(), self.algorithm.value()
        return ChartRequest(document.shown, document.reference, document.is_previewing, devices, operation, algorithm)

    def showEvent(self, event: object) -> None:
        self._refresh()

    def _choose(self, *_: object) -> None:
        is_collective = self.name == "collective"
        self._choices.setVisible(is_collective)
        self.show_time(self._time_s)
        self._state.show_collective((self.operation.value(), self.algorithm.value()) if is_collective else None)
        self._refresh()

    def _follow_selection(self) -> None:
        if self.name == "collective":
            self._refresh()

    def _refresh(self) -> None:
        self._work.cancel()
        if self.isVisible():
            latency, is_serving = self._names.index("latency"), self._document.scenario.job.is_serving
            if self.tabs.isTabVisible(latency) != is_serving:  # setting it twice makes Qt forget to close the gap
                self.tabs.setTabVisible(latency, is_serving)
                self.tabs.updateGeometry()
            self.calibrate.setVisible(self._document.scenario.measured is not None)
            self._draw(self.name, self.request())

    def _draw(self, name: str, request: ChartRequest) -> None:
        cluster = request.report.cluster
        if name == "bandwidth" and cluster.devices > _MAX_GPUS_AT_ONCE and cluster is not self._routed_cluster:
            self._show(empty_chart("Bandwidth", "Working…"))
            self._work.start(lambda _: (chart_of(name, request), cluster))
        else:
            self._show(chart_of(name, request))

    def _show_routed(self, result: tuple[Chart, object]) -> None:
        chart, self._routed_cluster = result
        self._show(chart)

    def _show(self, chart: Chart) -> None:
        self.view.show_chart(chart, self._state.theme)
