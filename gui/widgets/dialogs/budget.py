"""The days, energy and cost of the open scenario, which it follows."""

from html import escape

from PySide6.QtWidgets import QWidget

from ....model import ShardscopeError, budget
from ....model.present.inspection.sections import Table
from ....model.scenario.prices import gpu_name
from ...state.document import Document
from ..panels.budget_inputs import BudgetInputs
from ..panels.table_view import TableView
from ..panels.widgets import Fold, label
from .base import Page

_MAIN_INPUTS = ("tokens", "price_per_gpu_hour", "storage_GBps")
_FAILURE_INPUTS = ("gpu_hours_between_failures", "restart_s", "checkpoint_interval_s", "spares", "repair_hours")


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
            study = budget(scenario)
        except ShardscopeError as error:
            self.summary.setText(str(error))
            self.table.show_table(Table("Budget", [], []))
            return
        self.summary.setText(study.summary)
        self.table.show_table(study.table)
