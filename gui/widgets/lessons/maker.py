"""A lesson made from the scenario on the canvas."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QFormLayout, QLineEdit, QPlainTextEdit, QWidget

from ....model.core.toml import toml_text
from ....model.formats.own_catalog import new_own_file
from ....model.present.lessons.drafting import AIMS, Draft, drafted
from ...state.document import Document
from ...state.qt_objects import configured
from ..dialogs.base import Page
from ..panels.job_fields import JOB_FIELDS
from ..panels.widgets import Choice, Ticks, label

_INSTRUCTIONS = (
    "The lesson starts from the scenario as it was when this page opened. "
    "Now solve it in the window: what is there when you save is the solution."
)


class LessonMaker(Page):
    def __init__(self, parent: QWidget, document: Document, on_made: Callable[[Path], Any]) -> None:
        super().__init__(parent, "New lesson")
        self._document, self._start, self._on_made = document, document.scenario, on_made
        self.title, self.hint = QLineEdit(document.scenario.title), QLineEdit()
        self.question = configured(QLineEdit(), placeholderText="Optional")
        self.text = configured(QPlainTextEdit(), placeholderText="Markdown. {step_time_s:time} is the step time.")
        self.options = configured(QPlainTextEdit(), placeholderText="One to a line, with * before the right one")
        self.aim = Choice("Goal", [*((name, aim.title) for name, aim in AIMS.items()), (None, "None")])
        self.controls = Ticks("Controls", [(key, field.title) for key, field in JOB_FIELDS.items()], "Dragging only")
        self.controls.set_value([])
        form = QFormLayout()
        editors = {"Title": self.title, "Text": self.text, "Question": self.question, "Answers": self.options}
        editors |= {"Goal": self.aim, "Controls": self.controls.shrinkable(), "Hint": self.hint}
        for title, editor in editors.items():
            form.addRow(title, configured(editor, accessibleName=title))
        for editor in (self.text, self.options):
            editor.setTabChangesFocus(True)
        self.add_button("Save and try it", self._save)
        self.lay_out(label(_INSTRUCTIONS, wraps=True), form, close_text="Cancel")

    def _save(self) -> None:
        draft = Draft(
            self.title.text(),
            self.text.toPlainText(),
            self.aim.value(),
            self.hint.text(),
            tuple(self.controls.value()),
            self.question.text(),
            self.options.toPlainText(),
        )
        table = drafted(draft, self._start, self._document.scenario)
        self._on_made(new_own_file("lessons", draft.title, toml_text(table).encode()))
