"""Pages that follow the scenario as it changes: the comparison, the budget and the settings to take away."""

from html import escape

from PySide6.QtGui import QFontDatabase, QGuiApplication
from PySide6.QtWidgets import QFileDialog, QHeaderView, QPlainTextEdit, QWidget

from ....model import (
    Report,
    ShardscopeError,
    budget,
    compare,
    evaluate,
    framework_settings,
    load,
    placement_table,
)
from ....model.formats.frameworks.targets import TARGETS, nearest_target
from ....model.formats.tables import csv_text
from ....model.present.inspection.sections import Table
from ....model.present.inspection.summaries import scenario_title
from ....model.scenario.prices import gpu_name
from ...state.background import Background, wait_for
from ...state.document import Document
from ...state.qt_objects import configured
from ...state.view_state import ViewState
from ..charts.plot import ChartView
from ..panels.budget_inputs import BudgetInputs
from ..panels.table_view import TableView
from ..panels.widgets import Choice, Fold, label
from .base import Page
from .export import export_chart, export_comparison
from .report import ask_and_write_report

_MAIN_INPUTS = ("tokens", "price_per_gpu_hour", "storage_GBps")
_FAILURE_INPUTS = ("gpu_hours_between_failures", "restart_s", "checkpoint_interval_s", "spares", "repair_hours")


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


class BudgetDialog(Page):
    def __init__(self, parent: QWidget, document: Document) -> None:
        super().__init__(parent, "Budget")
        self._document = document
        main, failures = BudgetInputs(document, _MAIN_INPUTS), BudgetInputs(document, _FAILURE_INPUTS)
        self.inputs, self._failures = main.entries | failures.entries, Fold("Failures", failures)
        self.summary, self.table = label(wraps=True), TableView("Budget")
        self.add_button("Save the table…", self.table.save, closes=False)
        self.lay_out(main, self._failures, self.summary, self.table)
        document.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        scenario = self._document.scenario
        self.inputs["price_per_gpu_hour"].setToolTip(f"<p>For the {escape(gpu_name(scenario.system))}</p>")
        self._failures.setVisible(not scenario.job.is_serving)
        try:
            study = budget(self._document.scenario)
        except ShardscopeError as error:
            self.summary.setText(str(error))
            self.table.show_table(Table("Budget", [], []))
            return
        self.summary.setText(study.summary)
        self.table.show_table(study.table)


class TakeAwayDialog(Page):
    def __init__(self, parent: QWidget, document: Document) -> None:
        super().__init__(parent, "Flags")
        self._document = document
        self.target = Choice(
            "For",
            [*((name, target.title) for name, target in TARGETS.items()), ("placement", "Rank, host and GPU table")],
            self._refresh,
        )
        self.target.set_value(nearest_target(document.scenario))
        self.text = configured(QPlainTextEdit(), readOnly=True, accessibleName="Settings", tabChangesFocus=True)
        self.text.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self._table = TableView("Placement")
        self.add_button("Copy", lambda: QGuiApplication.clipboard().setText(self.text.toPlainText()), closes=False)
        self._save = self.add_button("Save the table…", self._table.save, closes=False)
        self.lay_out(self.target, self.text, self._table)
        self._table.hide()  # it only saves: the text shows thousands of rows faster
        self.work = Background(self)
        self.work.finished.connect(self._show_placement)
        self.work.failed.connect(self.text.setPlainText)
        self.finished.connect(self.work.cancel)
        document.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self, *_: object) -> None:
        scenario, target = self._document.scenario, self.target.value()
        self._save.setVisible(False)
        self.work.cancel()
        if target == "placement":
            self.text.clear()
            self.work.start(lambda _: (table := placement_table(scenario), csv_text(table)))
            return
        try:
            self.text.setPlainText(framework_settings(scenario, target))
        except ShardscopeError as error:
            self.text.setPlainText(str(error))

    def _show_placement(self, result: tuple[Table, str]) -> None:
        self._table.table, text = result
        self.text.setPlainText(text)
        self._save.setVisible(True)
