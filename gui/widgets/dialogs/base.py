"""Dialogs never block: each shows itself, calls back, and deletes itself when closed."""

from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QLayout, QLineEdit, QMessageBox, QPushButton, QWidget

from ....model import ShardscopeError
from ....model.present.inspection.sections import Section
from ...render.theme import Theme
from ...state.entry import Entry, commit_typing, outermost
from ...state.qt_objects import configured
from ..panels.sections_view import SectionsView
from ..panels.widgets import column, label

Buttons = QDialogButtonBox.StandardButton
_WINDOW_COMMANDS = ("undo", "redo", "save", "save_as", "quit", "palette")  # their keys work in a dialog too


class Dialog(QDialog):
    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.error = label(role="danger", wraps=True)
        self.error.hide()
        self.buttons = configured(QDialogButtonBox(), rejected=self.reject)

    def lay_out(
        self, *items: QWidget | QLayout | None, size: tuple[int, int] | None = None, close_text: str = "Close"
    ) -> None:
        self.buttons.addButton(close_text, QDialogButtonBox.ButtonRole.RejectRole).setAutoDefault(False)
        self.setLayout(column(*items, self.error, self.buttons, margins=(12, 12, 12, 12), spacing=8))
        for entry in self.findChildren(Entry):
            entry.refused.connect(self.show_refusal)
            entry.textEdited.connect(self.error.hide)
        if size:
            self.resize(
                min(size[0], self.screen().availableSize().width() - 20),
                min(size[1], self.screen().availableSize().height() - 40),
            )

    def add_button(self, text: str, act: Callable[[], Any], closes: bool = True) -> QPushButton:
        """A ShardscopeError from `act` is shown in the dialog, which stays open. So it does if `act` returns False."""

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

    def showEvent(self, arg__1: QShowEvent) -> None:
        if not self.isModal():  # a command must not run under a draft, which it would neither see nor save
            self.addActions([action for action in outermost(self).actions() if action.objectName() in _WINDOW_COMMANDS])
        super().showEvent(arg__1)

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


def show_sections(parent: QWidget, title: str, sections: Sequence[Section], theme: Theme) -> Dialog:
    dialog, view = Dialog(parent, title), SectionsView(title)
    view.show_sections(sections, theme, 28)
    dialog.lay_out(view, size=(760, 620))
    dialog.show()
    return dialog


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
