"""What a lesson shows for a prediction, and for a goal."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractButton, QWidget

from ....model import ShardscopeError
from ....model.core.records import choose
from ....model.present.inspection.settings import job_settings
from ....model.present.lessons.attempt import Attempt
from ....model.present.lessons.lesson import Standing, Step
from ...render.ink import Ink
from ...render.theme import Theme
from ...state.document import Document
from ...state.qt_objects import configured
from ..panels.fields import Field
from ..panels.forms import DocumentForm
from ..panels.job_fields import JOB_FIELDS, with_job_setting
from ..panels.prose import Prose
from ..panels.widgets import button, column, label, row, set_role


def fields_of(step: Step) -> list[Field]:
    return [JOB_FIELDS[choose(key, JOB_FIELDS, "control")] for key in step.table.controls]


class Option(QAbstractButton):
    """A button whose text wraps. Once the answer is out, it has a sign as well as a colour."""

    def __init__(self, number: int, text: str, theme: Theme, role: str) -> None:
        super().__init__()
        configured(self, accessibleName=text)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents, bool(role))
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus if role else Qt.FocusPolicy.TabFocus)
        self._theme, self.role = theme, role
        sign = label({"good": "✓", "danger": "×"}.get(role, str(number)), role or "accent")
        sign.setFixedWidth(self.fontMetrics().height())
        words = label(text, role, wraps=True)
        self.setLayout(row(sign, words, margins=(8, 4, 6, 4), spacing=2, grows=words))

    def keyPressEvent(self, e: QKeyEvent) -> None:
        if e.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.click()
        else:
            super().keyPressEvent(e)

    def paintEvent(self, e: QPaintEvent) -> None:
        is_judged = self.role in ("good", "danger")
        if is_judged:
            fill, outline = self._theme.faded(self.role, 0.14), self.role
        else:
            fill = None if self.role else "field"
            outline = "accent" if self.hasFocus() or self.underMouse() else "border"
        with QPainter(self) as painter:
            rect = 1, 1, self.width() - 2, self.height() - 2
            Ink(painter, self._theme).boxes(rect, fill, outline, 5, 2 if is_judged or self.hasFocus() else 1)


def _role_once_answered(is_right: bool, is_chosen: bool) -> str:
    if is_right:
        return "good"
    return "danger" if is_chosen else "muted"


class PredictionPage(QWidget):
    def __init__(self, attempt: Attempt, theme: Theme, on_answer: Callable[[int], Any]) -> None:
        super().__init__()
        step, chosen = attempt.step, attempt.chosen(attempt.page.step)
        assert step.prediction
        self.options = []
        for i, (option, is_right) in enumerate(zip(step.prediction.options, step.right_options(), strict=True)):
            role = "" if attempt.is_asking else _role_once_answered(is_right, is_chosen=i == chosen)
            self.options.append(Option(i + 1, step.text(option.text), theme, role))
            self.options[-1].clicked.connect(lambda _=False, i=i: on_answer(i))
        parts: list[QWidget] = [label("PREDICT", "heading"), Prose(step.text(step.prediction.question)), *self.options]
        if not attempt.is_asking:
            verdict = ""
            if chosen is not None:
                verdict = "**Right.** " if self.options[chosen].role == "good" else "**No.** "
            self.verdict = Prose(verdict + step.text(step.prediction.answer))
            parts.append(self.verdict)
        self.setLayout(column(*parts, spacing=5))


class GoalPage(QWidget):
    def __init__(self, attempt: Attempt, document: Document) -> None:
        super().__init__()
        self._attempt, self._document, step = attempt, document, attempt.step
        assert step.goal
        self.is_met = False
        self.controls = DocumentForm(document, fields_of(step), with_job_setting)
        self.status, self._warning = Prose(role="status"), label(role="warning", wraps=True)
        self.hint = Prose(step.text(step.goal.hint), "note")
        extras = [
            button(text, partial(document.edit, text, lambda scenario, changes=changes: scenario.changed(changes)))
            for text, changes in step.buttons.items()
        ]
        helps = [button("Hint", self.show_hint)] if step.goal.hint else []
        helps.append(button("Reset", partial(document.commit, "Reset the lesson", step.start)))
        if step.has_solution:
            helps.append(button("Show me", self.show_solution))
        goal = label("GOAL", "heading"), Prose(step.text(step.goal.text))
        self.setLayout(column(*goal, self.controls, *extras, self._warning, self.status, row(*helps, None), self.hint))
        self.hint.setVisible(attempt.marks[attempt.page.step].used_hint)

    def show_hint(self) -> None:
        self._attempt.note(used_hint=True)
        self.hint.show()

    def show_solution(self) -> None:
        if not self.is_met:
            self._attempt.note(saw_solution=True)
        self._document.commit("Show the solution", self._attempt.step.solution)

    def check(self) -> None:
        """A drop that is only hovered over shows how it would stand, but does not meet the goal."""
        document = self._document
        try:
            standing = self._attempt.step.standing(document.shown)
        except ShardscopeError as error:  # a teacher's expression that names a GPU which is no longer there
            standing = Standing(False, str(error))
        self.status.show_text(f"**✓** {standing.text}" if standing.is_met else standing.text)
        set_role(self.status, "good" if standing.is_met else "status")
        self._warning.setText(" ".join(document.shown.format_warnings))
        self._warning.setVisible(bool(self._warning.text()))
        if not document.is_previewing:
            self.is_met = standing.is_met
            self.controls.show_values(job_settings(document.report))
