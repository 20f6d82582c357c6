"""Typed text, which counts as soon as anything else is asked of the window, with or without Enter."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QLineEdit, QWidget

from ...model import ShardscopeError

_NUMBER_MARKS = "kme.,"


class Entry(QLineEdit):
    """`take` is given the text, and refuses it with a ShardscopeError. A mistake stays on show, to be mended."""

    refused = Signal(str)
    settled = Signal()  # what was typed has been taken or dropped

    def __init__(self, name: str, take: Callable[[str], Any], openers: str | None = None) -> None:
        """Where `openers` are given, any other key is the window's until one of them has been typed."""
        super().__init__()
        self.setAccessibleName(name)
        self._take = take
        self._openers = openers
        self._value_text = ""
        self._is_typed = False  # a spin box clears Qt's own flag at Enter
        self.textEdited.connect(self._note_typing)
        self.editingFinished.connect(self.commit)

    def _note_typing(self) -> None:
        self._is_typed = True

    def enter(self, text: str) -> None:
        """As if it were typed, but a refusal leaves nothing to mend."""
        self.setText(text)
        self._is_typed = True
        if not self.commit():
            self.revert()

    def show_value(self, text: str) -> None:
        """Never over what is being typed."""
        self._value_text = text
        if not self._is_typed and text != self.text():
            self.setText(text)

    def commit(self) -> bool:
        if not self._is_typed:
            return True
        typed = self.text()
        self._is_typed = False  # `take` may move the focus, which would commit again
        try:
            self._take(typed)
        except ShardscopeError as error:
            self.refused.emit(f"{self.accessibleName()}: {error}")
            self.setText(typed)
            self._is_typed = True
            return False
        self.revert()
        return True

    def revert(self) -> None:
        self._is_typed = False
        self.setText(self._value_text)
        self.settled.emit()

    def _is_for_the_window(self, text: str) -> bool:
        """So that S plays a step though a number field still has the focus. A k after 32 is the field's."""
        if self._openers is None or self._is_typed or not (text and text.isprintable()):
            return False
        return text.lower() not in self._openers + ("" if self.hasSelectedText() else _NUMBER_MARKS)

    def event(self, arg__1: QEvent) -> bool:
        if isinstance(arg__1, QKeyEvent) and arg__1.type() != QEvent.Type.KeyRelease:
            is_offer = arg__1.type() == QEvent.Type.ShortcutOverride
            if arg__1.key() == Qt.Key.Key_Escape and self._is_typed:
                if not is_offer:
                    self.revert()
                arg__1.accept()
                return True
            if is_offer and self._is_for_the_window(arg__1.text()):
                arg__1.ignore()
                return False
            is_history = arg__1.matches(QKeySequence.StandardKey.Undo) or arg__1.matches(QKeySequence.StandardKey.Redo)
            if is_history and not self.window().isModal():  # a modal dialog holds a draft, not the document
                arg__1.ignore()
                return False
        return super().event(arg__1)


def commit_typing(parent: QWidget, keeps_mistakes: bool = False) -> bool:
    """Whether all that was typed under `parent` has been taken. If not, the user has heard why.

    A mistake is dropped unless it is to be kept, so that it stops one command and not every one after it.
    """
    is_taken = True
    for entry in parent.findChildren(Entry):
        if not entry.commit():
            is_taken = False
            if not (keeps_mistakes and entry.isVisible()):
                entry.revert()
    return is_taken


def outermost(widget: QWidget) -> QWidget:
    """The main window, from any of its panels or dialogs."""
    while parent := widget.parentWidget():
        widget = parent
    return widget


def after_typing(widget: QWidget, act: Callable[[], Any]) -> None:
    """Acts once all that was typed in the widget's main window has been taken."""
    if commit_typing(outermost(widget)):
        act()
