"""Dialogs never block: each shows itself, calls back, and deletes itself when closed."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QLineEdit, QMenu, QMessageBox, QPushButton, QWidget

from ....model import ShardscopeError
from ....model.present.inspection.sections import Section
from ...render.theme import Theme
from ...state.entry import Entry, after_typing, commit_typing, outermost
from ...state.qt_objects import configured
from ..panels.sections_view import SectionsView
from ..panels.widgets import Item, column, label


class Dialog(QDialog):
    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.error = label(role="danger", wraps=True)
        self.error.hide()
        self.buttons = configured(QDialogButtonBox(), rejected=self.reject)

    def lay_out(
        self, *items: Item, size: tuple[int, int] | None = None, close_text: str = "Close", grows: Item = None
    ) -> None:
        if self.isWindow():
            self.buttons.addButton(close_text, QDialogButtonBox.ButtonRole.RejectRole).setAutoDefault(False)
        self.setLayout(column(*items, self.error, self.buttons, margins=(12, 12, 12, 12), spacing=8, grows=grows))
        for entry in self.findChildren(Entry):
            entry.refused.connect(self.show_refusal)
            entry.textEdited.connect(self.error.hide)
        if size and self.isWindow():
            room = self.screen().availableSize()
            self.resize(min(size[0], room.width() - 20), min(size[1], room.height() - 40))

    def add_button(self, text: str, act: Callable[[], Any], closes: bool = True) -> QPushButton:
        """A ShardscopeError from `act` is shown in the dialog, which stays open. It also stays if `act` gives False."""

        def clicked() -> None:
            if commit_typing(outermost(self), keeps_mistakes=True) and self.attempt(act) and closes:
                self.accept()

        pressed = self.buttons.addButton(text, QDialogButtonBox.ButtonRole.ActionRole)
        pressed.setDefault(closes)
        pressed.setAutoDefault(closes)
        pressed.clicked.connect(clicked)
        return pressed

    def attempt(self, act: Callable[[], Any]) -> bool:
        self.error.hide()
        try:
            return act() is not False
        except ShardscopeError as error:
            self.show_refusal(str(error))
            return False

    def show_refusal(self, text: str) -> None:
        self.error.setText(text)
        self.error.show()

    def reject(self) -> None:
        """Cancel drops a modal dialog's draft. What is typed in any other dialog is the document's."""
        if self.isModal():
            for entry in self.findChildren(Entry):
                entry.revert()
        if commit_typing(self):
            super().reject()


class Page(Dialog):
    """A dialog that stands in the side panel as a tab, beside the canvas, where every key of the window works."""

    is_wide = True  # whether the panel widens for it
    is_a_search = False  # for a layout, which would solve a lesson

    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent, title)
        self.setWindowFlags(Qt.WindowType.Widget)

    def add_saves(self, acts: Mapping[str, Callable[[], Any]]) -> None:
        """Behind one button, so that the page can be narrow."""
        self.saves = QMenu(self)
        for text, act in acts.items():
            self.saves.addAction(text, partial(after_typing, self, partial(self.attempt, act)))
        pressed = self.buttons.addButton("Save", QDialogButtonBox.ButtonRole.ActionRole)
        configured(pressed, menu=self.saves, autoDefault=False)


def ask_text(
    parent: QWidget, title: str, prompt: str, act: Callable[[str], Any], text: str = "", extra: QWidget | None = None
) -> Dialog:
    dialog, line = Dialog(parent, title), configured(QLineEdit(text), accessibleName=prompt)
    dialog.add_button(title, lambda: act(line.text()))
    dialog.lay_out(label(prompt, wraps=True), line, *([extra] if extra else []), close_text="Cancel")
    dialog.setMinimumWidth(420)
    line.selectAll()
    line.setFocus()
    dialog.open()
    return dialog


def sections_page(parent: QWidget, title: str, sections: Sequence[Section], theme: Theme) -> Page:
    page, view = Page(parent, title), SectionsView(title)
    view.show_sections(sections, theme, label_percent=34)
    page.lay_out(view)
    return page


def message_box(
    parent: QWidget, title: str, text: str, buttons: QMessageBox.StandardButton = QMessageBox.StandardButton.Ok
) -> QMessageBox:
    box = QMessageBox(QMessageBox.Icon.Warning, title, text, buttons, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    return box


def show_error(parent: QWidget, title: str, text: str) -> None:
    box = message_box(parent, title, text)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()
