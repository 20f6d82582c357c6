"""A table of text that sorts by its numbers, and can be copied or saved."""

import re
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QGuiApplication
from PySide6.QtWidgets import QAbstractItemView, QFileDialog, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from ....model import ShardscopeError
from ....model.formats.atomic import write_atomically
from ....model.formats.tables import csv_text, markdown_text
from ....model.present.inspection.sections import Table
from ...state.qt_objects import configured
from ..dialogs.base import show_error

_SCALES = {"ms": 1e-3, "µs": 1e-6}


def _sort_key(text: str) -> tuple[float, str]:
    match = re.match(r"([+−-]?[\d,]*\.?\d+) ?(\S*)", text)
    if not match:
        return float("inf"), text
    return float(match[1].replace(",", "").replace("−", "-")) * _SCALES.get(match[2], 1), text


def save_table(parent: QWidget, table: Table) -> None:
    name, kind = QFileDialog.getSaveFileName(parent, "Save the table", "table.csv", "CSV (*.csv);;Markdown (*.md)")
    if not name:
        return
    is_markdown = Path(name).suffix.lower() == ".md" or (not Path(name).suffix and "md" in kind)
    try:
        write_atomically(name, markdown_text(table).encode() if is_markdown else csv_text(table).encode("utf-8-sig"))
    except ShardscopeError as error:
        show_error(parent, "Cannot save", str(error))


class _Cell(QTableWidgetItem):
    def __lt__(self, other: QTableWidgetItem) -> bool:
        return _sort_key(self.text()) < _sort_key(other.text())


class TableView(QTableWidget):
    row_chosen = Signal(int)  # its place in the table as given, however it is sorted

    def __init__(self, name: str, sorts: bool = False) -> None:
        super().__init__()
        configured(self, accessibleName=name)
        self.table = Table(name, [], [])
        self._sorts = sorts
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setAlternatingRowColors(True)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setMinimumSectionSize(28)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        for text, act in (("Copy as Markdown", self.copy), ("Save as CSV or Markdown…", self.save)):
            self.addAction(configured(QAction(text, self), triggered=act))
        for signal in (self.itemClicked, self.itemActivated):
            signal.connect(lambda item: self.row_chosen.emit(item.data(Qt.ItemDataRole.UserRole)))

    def show_table(self, table: Table) -> None:
        self.table = table
        self.setSortingEnabled(False)
        self.clear()
        self.setColumnCount(len(table.columns))
        self.setRowCount(len(table.rows))
        self.setHorizontalHeaderLabels(table.columns)
        for index, texts in enumerate(table.rows):
            for place, text in enumerate(texts):
                cell = _Cell(text)
                cell.setData(Qt.ItemDataRole.UserRole, index)
                self.setItem(index, place, cell)
        self.horizontalHeader().resizeSections(QHeaderView.ResizeMode.ResizeToContents)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(self._sorts)

    def copy(self) -> None:
        QGuiApplication.clipboard().setText(markdown_text(self.table))

    def save(self) -> None:
        save_table(self, self.table)
