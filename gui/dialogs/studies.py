"""The planner, and the studies that plan again and again: each runs in the background with a progress bar."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QLayout, QProgressBar, QSplitter, QWidget

from ...model import Scenario, plan
from ...model.diagram.plan_chart import plan_chart
from ...model.progress import Progress
from ...model.search.planner import Plan
from ...model.studies.study import Study
from ..background import Background
from ..charts.plot import ChartView
from ..document import Document
from ..panels.fields import Field, Form
from ..panels.table_view import TableView
from ..panels.widgets import button, label, row
from ..qt_objects import configured
from ..view_state import ViewState
from .base import Dialog
from .export import export_chart

_LIMIT_FIELDS = [
    Field("tpot_ms", "Limit for each token", decimals=1, least=0.1, most=1e6, suffix=" ms"),
    Field("ttft_ms", "Limit for the first token", most=1e7, suffix=" ms"),
]
_USUAL_LIMITS = {"tpot_ms": 50, "ttft_ms": 10_000}
_TRAINING_PINS = {
    "tp": "TP",
    "pp": "PP",
    "dp": "DP",
    "cp": "CP",
    "ep": "EP",
    "vpp": "Interleaving",
    "zero": "ZeRO",
    "micro_batch": "Micro-batch",
    "recompute": "Recompute",
}
_SERVING_PINS = {"tp": "TP", "pp": "PP", "dp": "DP", "ep": "EP", "batch": "Batch"}


class StudyDialog(Dialog):
    """It studies the scenario as it was when it opened, or when "Run again" was last pressed."""

    def __init__(
        self,
        parent: QWidget,
        document: Document,
        state: ViewState,
        title: str,
        study: Callable[..., Any],
        *controls: QLayout,
        has_limits: int = 1,
    ) -> None:
        super().__init__(parent, title)
        self._document, self._state, self._study = document, state, study
        self.study: Study | None = None
        self.work = Background(self)
        self.summary, self.chart, self.table = label(wraps=True), ChartView(state.theme), TableView(title, sorts=True)
        self.summary.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._progress, self._cancel = (
            configured(QProgressBar(), textVisible=False, accessibleName="Progress"),
            button("Cancel", self._stop),
        )
        self.limits = [Form([field], lambda *_: self.run()) for field in _LIMIT_FIELDS[:has_limits]]
        for form in self.limits:
            form.show_values(_USUAL_LIMITS)
        panes = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=1)
        panes.addWidget(self.chart)
        panes.addWidget(self.table)
        panes.setSizes([300, 280])
        for text, act in (
            ("Run again", self.run),
            ("Save the table…", self.table.save),
            ("Export the chart…", self._export_chart),
        ):
            self.add_button(text, act, closes=False)
        self.lay_out(
            *controls,
            row(*self.limits, None, spacing=18),
            row(self._progress, self._cancel),
            self.summary,
            panes,
            size=(920, 700),
        )
        self.layout().setStretchFactor(panes, 1)  # pyright: ignore[reportOptionalMemberAccess, reportAttributeAccessIssue]
        self.work.progressed.connect(lambda share: self._progress.setValue(round(100 * share)))
        self.work.busy_changed.connect(self._show_busy)
        self.work.finished.connect(self._show_result)
        self.work.failed.connect(self.summary.setText)
        self.finished.connect(self.work.cancel)
        self.table.row_chosen.connect(self._apply_row)
        self.chart.clicked.connect(self.apply)
        state.theme_changed.connect(self._restyle)
        self.run()

    def arguments(self, scenario: Scenario) -> dict[str, Any]:
        values = (
            {key: value for form in self.limits for key, value in form.values().items()}
            if scenario.job.is_serving
            else {}
        )
        return {f"max_{key.removesuffix('_ms')}_s": value / 1000 for key, value in values.items()}

    def run(self) -> None:
        scenario, study = self._document.scenario, self._study
        arguments = self.arguments(scenario)
        for form in self.limits:
            form.setVisible(scenario.job.is_serving)
        self.summary.setText("Working…")
        self.work.start(lambda progress: study(scenario, progress=progress, **arguments))

    def _stop(self) -> None:
        self.work.cancel()
        self.summary.setText("Cancelled.")

    def _show_busy(self, is_busy: bool) -> None:
        self._progress.reset()
        for widget in (self._progress, self._cancel):
            widget.setVisible(is_busy)

    def _show_result(self, result: Any) -> None:
        self.study = study = result
        self.summary.setText(study.summary + " Click a row to apply it; Undo goes back." * any(study.scenarios))
        self.table.show_table(study.table)
        self._restyle()

    def _restyle(self) -> None:
        if self.study and self.study.chart:
            self.chart.show_chart(self.study.chart, self._state.theme)

    def _apply_row(self, index: int) -> None:
        if self.study and self.study.scenarios:
            self.apply(self.study.scenarios[index])

    def apply(self, subject: Any) -> None:
        if isinstance(subject, Scenario):
            self._document.commit("Apply a layout", subject)

    def _export_chart(self) -> None:
        if self.study and (chart := self.study.chart):
            export_chart(self, self._document.report, self._state.look, chart)


def _planned(scenario: Scenario, progress: Progress, **arguments: Any) -> tuple[Plan, Study]:
    found = plan(scenario, progress=progress, **arguments)
    return found, Study(found.summary, {}, found.table(), plan_chart(found, scenario.job.is_serving), list(found.best))


class PlannerDialog(StudyDialog):
    def __init__(self, parent: QWidget, document: Document, state: ViewState) -> None:
        titles = _TRAINING_PINS | _SERVING_PINS | {"gpus_per_unit": "GPUs per unit"}
        self.pins = {key: configured(QCheckBox(title), accessibleName=f"Pin {title}") for key, title in titles.items()}
        self.megatron_only = QCheckBox("Only layouts that Megatron-LM runs")
        self._plan: Plan | None = None
        super().__init__(
            parent,
            document,
            state,
            "Planner",
            _planned,
            row(label("Keep:"), *self.pins.values(), None),
            row(self.megatron_only),
            has_limits=2,
        )
        for box in (*self.pins.values(), self.megatron_only):
            box.clicked.connect(self.run)

    def arguments(self, scenario: Scenario) -> dict[str, Any]:
        offered = {*(_SERVING_PINS if scenario.job.is_serving else _TRAINING_PINS), "gpus_per_unit"}
        for key, box in self.pins.items():
            box.setVisible(key in offered)
        self.megatron_only.setVisible(not scenario.job.is_serving)
        pins = [key for key in offered if self.pins[key].isChecked()]
        return super().arguments(scenario) | {"pin": pins, "megatron_only": self.megatron_only.isChecked()}

    def _show_result(self, result: Any) -> None:
        self._plan = result[0]
        super()._show_result(result[1])

    def apply(self, subject: Any) -> None:
        found = self._plan
        self.attempt(
            lambda: StudyDialog.apply(
                self, found.scenario_at(subject) if found and isinstance(subject, int) else subject
            )
        )
