"""The few questions that must be answered before anything else happens."""

from PySide6.QtWidgets import QMessageBox, QWidget

from .base import message_box

Answer = QMessageBox.StandardButton


def ask(
    parent: QWidget, title: str, text: str, buttons: Answer, default: Answer, titles: dict[Answer, str] | None = None
) -> Answer:
    """Enter gives `default`, which must lose nothing."""
    box = message_box(parent, title, text, buttons)
    box.setDefaultButton(default)
    for button, button_title in (titles or {}).items():
        box.button(button).setText(button_title)
    answer = Answer(box.exec())
    box.deleteLater()
    return answer
