"""Predictions against published measurements, or against a user's own."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QFileDialog, QWidget

from ....model import Scenario
from ....model.analysis.validation.compare import Prediction, predict
from ....model.analysis.validation.runs import published_predictions
from ....model.core.text import read_text
from ....model.formats.own_runs import measurements_from_csv
from ....model.present.charts.validation_chart import FIGURE_UNITS, plotted_figure, validation_chart
from ....model.present.validation import score_table, verdict_line
from ...render.theme import Theme
from ...state.background import Background
from ..charts.plot import ChartView
from ..panels.table_view import TableView
from ..panels.widgets import Choice, label, row
from .base import Page


class ValidationDialog(Page):
    def __init__(self, parent: QWidget, theme: Theme, open_run: Callable[[Scenario], Any]) -> None:
        super().__init__(parent, "Validation")
        self._theme = theme
        self.figure = Choice("Figure", on_choice=self._plot)
        self.chart, self.errors = ChartView(theme, key_rows=2), TableView("Errors")
        self._verdicts = label(role="muted", wraps=True)
        self.errors.setMaximumHeight(230)
        self.chart.clicked.connect(lambda run: open_run(run.scenario))
        self._predictions: list[Prediction] = []
        self.work = Background(self)
        self.work.finished.connect(self._show)
        self.work.failed.connect(self._show_failure)
        self.finished.connect(self.work.cancel)
        self.add_button("Open my own CSV…", self._open_csv, closes=False)
        self.lay_out(
            row(self.figure, label("Click a dot to open that run.", "muted"), None),
            self.chart,
            self.errors,
            self._verdicts,
        )
        self.show_runs(published_predictions, are_published=True)

    def show_runs(self, predicted: Callable[[], list[Prediction]], are_published: bool) -> None:
        self._verdicts.setText("Working…")
        self.work.start(lambda _: (predicted(), are_published))

    def _show_failure(self, text: str) -> None:
        self._verdicts.setText(verdict_line(self._predictions))
        self.show_refusal(text)

    def _show(self, result: tuple[list[Prediction], bool]) -> None:
        self._predictions, are_published = result
        present = {plotted_figure(prediction) for prediction in self._predictions}
        self.figure.set_options((figure, figure.capitalize()) for figure in FIGURE_UNITS if figure in present)
        self.errors.show_table(score_table(self._predictions, are_published))
        self._verdicts.setText(verdict_line(self._predictions))
        self._plot(self.figure.value())

    def _plot(self, figure: str) -> None:
        self.chart.show_chart(validation_chart(self._predictions, figure), self._theme)

    def _open_csv(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, "Open measurements", "", "CSV (*.csv *.tsv *.txt);;All files (*)")
        if name:
            self.show_runs(lambda: predict(measurements_from_csv(read_text(name))), are_published=False)
