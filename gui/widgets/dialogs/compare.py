"""The baseline beside the open scenario, which it follows."""

from PySide6.QtWidgets import QFileDialog, QHeaderView, QWidget

from ....model import Report, compare, evaluate, load
from ....model.present.inspection.summaries import scenario_title
from ...state.background import wait_for
from ...state.document import Document
from ...state.view_state import ViewState
from ..charts.plot import ChartView
from ..panels.table_view import TableView
from ..panels.widgets import label
from .base import Page
from .export import export_chart, export_comparison
from .report import ask_and_write_report


class CompareDialog(Page):
    """A is the pinned baseline, and B the open scenario."""

    def __init__(self, parent: QWidget, document: Document, state: ViewState) -> None:
        super().__init__(parent, "Compare")
        self._document, self._state = document, state
        self._names, self.summary = label(role="muted", wraps=True), label(wraps=True)
        self.chart, self.table = ChartView(state.theme), TableView("Comparison")
        self.chart.setFixedHeight(150)
        self.table.setWordWrap(True)
        self.add_button("Make this A", lambda: document.set_baseline(document.report), closes=False)
        self.add_button("Open a file as A…", self._open, closes=False)
        self.add_saves(
            {
                "The table…": self.table.save,
                "The chart…": lambda: export_chart(self, document.report, state.look, self.chart.chart),
                "A before-and-after figure…": lambda: export_comparison(
                    self, *self._reports(), state.look, "comparison"
                ),
                "A report…": lambda: ask_and_write_report(self, self._reports(), "comparison"),
            }
        )
        self.lay_out(self._names, self.summary, self.chart, self.table)
        for signal in (document.changed, state.theme_changed):
            signal.connect(self._refresh)
        document.set_baseline(document.baseline or document.report)

    def _reports(self) -> tuple[Report, Report]:
        return self._document.baseline or self._document.report, self._document.report

    def _open(self) -> None:
        name, _ = QFileDialog.getOpenFileName(
            self, "Open a scenario to compare with", "", "Scenarios (*.shardscope *.svg *.png)"
        )
        if name:
            self._document.set_baseline(wait_for("Reading", lambda _: evaluate(load(name))))

    def _refresh(self) -> None:
        first, second = self._reports()
        study = compare(first.scenario, second.scenario)
        self._names.setText(f"A, the baseline: {scenario_title(first)}.  B, in the window: {scenario_title(second)}.")
        self.summary.setText(
            "A is pinned. Change anything in the window, and B follows." if first is second else study.summary
        )
        self.table.show_table(study.table)
        self.table.horizontalHeader().setStretchLastSection(False)
        for place in (1, 2):
            self.table.horizontalHeader().setSectionResizeMode(place, QHeaderView.ResizeMode.Stretch)
        self.table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        if study.chart:
            self.chart.show_chart(study.chart, self._state.theme)
