"""The command palette and the examples gallery."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QKeyEvent, QPixmap
from PySide6.QtWidgets import QLineEdit, QListView, QListWidget, QListWidgetItem, QWidget

from ....model import evaluate
from ....model.formats.examples import example_scenario, example_titles
from ...render.export.backends import render_image
from ...render.export.figure import FigureOptions, figure_of
from ...render.theme import Theme
from ...state.qt_objects import configured, timer
from ..panels.widgets import label
from .base import Dialog

_THUMBNAIL = QSize(272, 153)


class Palette(Dialog):
    def __init__(self, parent: QWidget, entries: dict[str, Callable[[], Any]]) -> None:
        super().__init__(parent, "Commands")
        self._entries = entries
        self.line = configured(
            QLineEdit(),
            placeholderText="A command, system, model, lesson or example",
            accessibleName="Search",
            textChanged=self._filter,
        )
        self.found = configured(QListWidget(), accessibleName="Matches", focusPolicy=Qt.FocusPolicy.NoFocus)
        self.line.returnPressed.connect(self._run)
        self.found.itemClicked.connect(self._run)
        self.nothing = label("No match. Try fewer words, or part of one.", "muted")
        self.lay_out(self.line, self.nothing, self.found, size=(540, 420))
        self._filter("")

    def _filter(self, text: str) -> None:
        words = text.lower().split()
        self.found.clear()
        matches = [title for title in self._entries if all(word in title.lower() for word in words)]
        self.found.addItems(sorted(matches, key=len) if words else matches)
        self.found.setCurrentRow(0)
        self.nothing.setVisible(not self.found.count())

    def keyPressEvent(self, arg__1: QKeyEvent) -> None:
        if arg__1.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown):
            self.found.keyPressEvent(arg__1)
        else:
            super().keyPressEvent(arg__1)

    def _run(self) -> None:
        if self.found.count():
            act = self._entries[self.found.currentItem().text()]
            self.hide()
            act()  # before closing: a command that waits runs an event loop, which could delete this dialog
            self.accept()


class Gallery(Dialog):
    def __init__(self, parent: QWidget, theme: Theme, open_example: Callable[[str], bool]) -> None:
        super().__init__(parent, "Examples")
        self._theme = theme
        titles = example_titles()
        self._names, self._drawn = list(titles), 0
        self.examples = configured(
            QListWidget(),
            accessibleName="Examples",
            viewMode=QListView.ViewMode.IconMode,
            iconSize=_THUMBNAIL,
            wordWrap=True,
        )
        self.examples.setGridSize(_THUMBNAIL + QSize(20, 3 * self.fontMetrics().height()))
        self.examples.setMovement(QListView.Movement.Static)
        self.examples.setResizeMode(QListView.ResizeMode.Adjust)
        blank = QPixmap(_THUMBNAIL)
        blank.fill(theme.colour("canvas"))
        for title in titles.values():
            QListWidgetItem(QIcon(blank), title, self.examples)
        self.examples.setCurrentRow(0)
        open_button = self.add_button("Open", lambda: open_example(self._names[self.examples.currentRow()]))
        self.examples.itemDoubleClicked.connect(open_button.click)
        self.lay_out(self.examples, size=(930, 680))
        self._timer = timer(self, 10, self._draw_next)  # one at a time, so that the dialog opens at once
        self._timer.start()

    def _draw_next(self) -> None:
        options = FigureOptions(
            title="", legend=False, key_figures=False, assumptions=False, theme=self._theme.name, size="slide"
        )
        picture = figure_of(evaluate(example_scenario(self._names[self._drawn])), options)
        image = render_image(picture, 2 * _THUMBNAIL.width() / picture.width_px)
        self.examples.item(self._drawn).setIcon(QIcon(QPixmap.fromImage(image)))
        self._drawn += 1
        if self._drawn == len(self._names):
            self._timer.stop()
