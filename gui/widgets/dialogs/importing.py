"""What was understood of a file, what had to be assumed, and the questions that it leaves open."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QWidget

from ....model import Scenario
from ....model.formats.importers.reading import Answers, ImportResult, Question
from ....model.present.inspection.sections import Row, Section
from ...render.theme import Theme
from ..panels.fields import Field
from ..panels.forms import Form
from ..panels.sections_view import SectionsView
from .base import Dialog


def _field(question: Question) -> Field:
    if question.default is not None or question.guess is not None:
        return Field(question.key, question.text, question.choices)
    choices = ((None, "Choose one"), *question.choices) if question.choices else ()
    return Field(question.key, question.text, choices, minimum=0)


def _first_value(question: Question) -> Any:
    """A question that has to be answered starts at a value that the import refuses."""
    value = question.guess if question.default is None else question.default
    return 0 if value is None and not question.choices else value


class ImportDialog(Dialog):
    def __init__(
        self, parent: QWidget, reading: ImportResult, scenario: Scenario, theme: Theme, apply: Callable[[Answers], Any]
    ) -> None:
        super().__init__(parent, "Import")
        view = SectionsView("What was read")
        sections = [Section(reading.summary, reading.understood)]
        for title, texts in (("Warnings", reading.warnings), ("Assumed", reading.assumptions)):
            if texts:
                sections.append(Section(title, [Row(text) for text in texts]))
        view.show_sections(sections, theme, label_percent=28)
        questions = reading.asked(scenario)
        fields = [_field(question) for question in questions]
        self.form = Form(fields)
        self.form.show_values({question.key: _first_value(question) for question in questions})
        self.add_button("Import", lambda: apply(self.form.values()))
        self.lay_out(view, self.form, size=(640, 380 + 30 * len(fields)), close_text="Cancel")
