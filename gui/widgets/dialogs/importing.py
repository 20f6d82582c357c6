"""What was understood of a file, what had to be assumed, and the questions that it leaves open."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QWidget

from ....model import Scenario
from ....model.formats.importers.reading import Answers, ImportResult, Question
from ....model.present.inspection.sections import Row, Section
from ...render.theme import Theme
from ..panels.fields import Field, Form
from ..panels.sections_view import SectionsView
from .base import Dialog


def _field(question: Question, is_open: bool) -> Field:
    """One that has to be answered starts at a value that the import refuses."""
    choices = ((None, "Choose one"), *question.choices) if is_open and question.choices else question.choices
    return Field(question.key, question.text, choices, least=0 if is_open else 1)


class ImportDialog(Dialog):
    def __init__(
        self, parent: QWidget, reading: ImportResult, scenario: Scenario, theme: Theme, apply: Callable[[Answers], Any]
    ) -> None:
        super().__init__(parent, "Import")
        view = SectionsView("What was read")
        notes = (("Warnings", reading.warnings), ("Assumed", reading.assumptions))
        view.show_sections(
            [
                Section(reading.summary, reading.understood),
                *(Section(title, list(map(Row, texts))) for title, texts in notes if texts),
            ],
            theme,
            28,
        )
        questions = reading.asked(scenario)
        starts = {q.key: q.guess if q.default is None else q.default for q in questions}
        fields = [_field(question, is_open=starts[question.key] is None) for question in questions]
        self.form = Form(fields)
        self.form.show_values({q.key: starts[q.key] if q.choices else starts[q.key] or 0 for q in questions})
        self.add_button("Import", lambda: apply(self.form.values()))
        self.lay_out(view, self.form, size=(640, 380 + 30 * len(fields)), close_text="Cancel")
