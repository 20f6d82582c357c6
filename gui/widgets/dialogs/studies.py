"""The page of a study that plans, once or many times. It runs in the background, with a progress bar."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict
from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLayout, QProgressBar, QSplitter, QWidget

from ....model import Scenario
from ....model.analysis.adapt import with_layout_of
from ....model.present.charts.marks import empty_chart
from ....model.present.inspection.sections import Table
from ....model.present.studies.study import Study, question_of, with_usual_limits
from ...state.background import Background
from ...state.document import Document
from ...state.entry import commit_typing, outermost
from ...state.qt_objects import configured, timer
from ...state.view_state import ViewState
from ..charts.plot import ChartView
from ..panels.fields import Field
from ..panels.forms import DocumentForm
from ..panels.table_view import TableView
from ..panels.widgets import button, label, row
from .base import Page
from .export import export_chart

_LIMIT_FIELDS = [
    Field("max_tpot_ms", "Each token within", decimals=1, minimum=0.1, maximum=1e6, suffix=" ms"),
    Field("max_ttft_ms", "The first within", maximum=1e7, suffix=" ms"),
]
_OUT_OF_DATE = "Out of date: the scenario has changed."
_HOW_TO_APPLY = "Click a row to apply it; Undo goes back."
_REST_MS = 600


def _with_limit(key: str, limit_ms: float, scenario: Scenario) -> Scenario:
    return scenario.changed({"budget": {key: limit_ms}})


class StudyDialog(Page):
    """It follows the document. Once the scenario asks another question, the result is marked out of date and cannot be
    applied; the study runs again when the scenario has come to rest, if it is on show.
    """

    is_billed = True  # whether prices and failures are part of its question
    is_a_search = True

    def __init__(
        self,
        parent: QWidget,
        document: Document,
        state: ViewState,
        title: str,
        study: Callable[..., Any],
        *controls: QWidget | QLayout,
    ) -> None:
        super().__init__(parent, title)
        self._document, self._state, self._study = document, state, study
        self.study: Study | None = None
        self._answered: list[Scenario] = []  # the question that was studied, and those that its rows have led to
        self._out_of_date = label(_OUT_OF_DATE, "warning", wraps=True)
        self.work = Background(self)
        self.summary, self.chart, self.table = label(wraps=True), ChartView(state.theme), TableView(title, sorts=True)
        self.summary.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._progress = configured(QProgressBar(), textVisible=False, accessibleName="Progress")
        self._cancel = button("Cancel", self._stop)
        self.limits = [DocumentForm(document, [field], _with_limit) for field in _LIMIT_FIELDS]
        for form in self.limits:
            form.applied.connect(self.run)
        panes = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=1)
        panes.addWidget(self.chart)
        panes.addWidget(self.table)
        panes.setSizes([300, 280])
        self.add_button("Run again", self.run, closes=False)
        self.add_saves({"The table…": self.table.save, "The chart…": self._export_chart})
        self._rest = timer(self, _REST_MS, self._run_if_outdated, once=True)
        self.lay_out(
            *controls,
            row(*self.limits, spacing=12),
            row(self._progress, self._cancel),
            self._out_of_date,
            self.summary,
            panes,
            grows=panes,
        )
        self.work.progressed.connect(lambda share: self._progress.setValue(round(100 * share)))
        self.work.busy_changed.connect(self._show_busy)
        self.work.finished.connect(self._show_result)
        self.work.failed.connect(self.summary.setText)
        self.finished.connect(self.work.cancel)
        self.table.row_chosen.connect(self._apply_row)
        self.chart.clicked.connect(self.apply)
        state.theme_changed.connect(self._restyle)
        document.changed.connect(self._follow_document)
        self.run()

    def show_controls(self, scenario: Scenario) -> None:
        """A study that has controls of its own shows those that apply to the scenario."""

    def arguments(self, scenario: Scenario) -> dict[str, Any]:
        """What those controls ask of the study."""
        return {}

    def run(self) -> None:
        scenario, study = with_usual_limits(self._document.scenario), self._study
        self.show_controls(scenario)
        arguments = self.arguments(scenario)
        self.study, self._answered = None, [question_of(scenario, self.is_billed)]
        self.table.show_table(Table(self.windowTitle(), [], []))
        self.chart.show_chart(empty_chart("", ""), self._state.theme)
        self._follow_document()
        self.summary.setText("Working…")
        self.work.start(lambda progress: study(scenario, progress=progress, **arguments))

    @property
    def is_current(self) -> bool:
        return question_of(self._document.scenario, self.is_billed) in self._answered

    def _follow_document(self) -> None:
        scenario = with_usual_limits(self._document.scenario)
        for form in self.limits:
            form.setVisible(scenario.job.is_serving)
            if scenario.job.is_serving:
                form.show_values(asdict(scenario.budget))
        self._out_of_date.setVisible(not self.is_current)
        self.table.setEnabled(self.is_current)
        self._rest.start()

    def _run_if_outdated(self) -> None:
        if self._document.is_previewing:  # a drag gets the whole processor
            self._rest.start()
        elif self.isVisible() and not self.is_current:
            self.run()

    def showEvent(self, arg__1: QShowEvent) -> None:
        self._rest.start()

    def _stop(self) -> None:
        self.work.cancel()
        self.summary.setText("Cancelled.")

    def _show_busy(self, is_busy: bool) -> None:
        self._progress.reset()
        for widget in (self._progress, self._cancel):
            widget.setVisible(is_busy)

    def _show_result(self, study: Study) -> None:
        self.study = study
        self.summary.setText(f"{study.summary} {_HOW_TO_APPLY}" if any(study.scenarios) else study.summary)
        self.table.show_table(study.table)
        self._restyle()

    def _restyle(self) -> None:
        if self.study and self.study.chart:
            self.chart.show_chart(self.study.chart, self._state.theme)

    def _apply_row(self, index: int) -> None:
        if self.study and self.study.scenarios:
            self.apply(self.study.scenarios[index])

    def apply(self, subject: Scenario | Callable[[], Scenario] | None) -> None:
        """That of a row, or of a mark in the chart."""
        if commit_typing(outermost(self)) and self.study and self.is_current:
            self.attempt(lambda: self._lay_out_as(subject() if callable(subject) else subject))

    def _lay_out_as(self, planned: Scenario | None) -> None:
        if planned:
            self._document.apply("Apply a layout", lambda scenario: with_layout_of(scenario, planned))
            self._answered.append(question_of(self._document.scenario, self.is_billed))
            self._follow_document()

    def _export_chart(self) -> None:
        if self.study and (chart := self.study.chart):
            export_chart(self, self._document.report, self._state.look, chart)
