"""The open scenario as a framework's settings, or as a table of ranks and hosts."""

from PySide6.QtGui import QFontDatabase, QGuiApplication
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from ....model import Scenario, ShardscopeError, framework_settings, placement_table
from ....model.formats.frameworks.targets import TARGETS, nearest_target
from ....model.formats.tables import csv_text
from ....model.present.inspection.sections import Table
from ...state.background import Background
from ...state.document import Document
from ...state.qt_objects import configured
from ..panels.table_view import save_table
from ..panels.widgets import Choice
from .base import Page


def _placement_with_text(scenario: Scenario) -> tuple[Table, str]:
    table = placement_table(scenario)
    return table, csv_text(table)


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
        self._table = Table("Placement", [], [])
        self.add_button("Copy", lambda: QGuiApplication.clipboard().setText(self.text.toPlainText()), closes=False)
        self._save = self.add_button("Save the table…", lambda: save_table(self, self._table), closes=False)
        self.lay_out(self.target, self.text)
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
            self.work.start(lambda _: _placement_with_text(scenario))
            return
        try:
            self.text.setPlainText(framework_settings(scenario, target))
        except ShardscopeError as error:
            self.text.setPlainText(str(error))

    def _show_placement(self, result: tuple[Table, str]) -> None:
        self._table, text = result  # as text, since a table widget is slow with thousands of rows
        self.text.setPlainText(text)
        self._save.setVisible(True)
