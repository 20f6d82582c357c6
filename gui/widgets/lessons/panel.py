"""A lesson beside the canvas: predict, then reach the goal, which the live report checks."""

import re
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QPushButton, QScrollArea, QWidget

from ....model import ShardscopeError
from ....model.core.records import choose
from ....model.present.inspection.settings import job_settings
from ....model.present.lessons.lesson import Lesson
from ...state.document import Document
from ...state.qt_objects import configured
from ..panels.fields import DocumentForm
from ..panels.job_fields import JOB_FIELDS, MORE_FIELDS, with_job_setting
from ..panels.widgets import button, column, holding, label, row, set_role

_BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=(?:[mµ]?s|[GT]B/s|GiB|TFLOPS)\b)")


def _unbroken(text: str) -> str:
    """No line may break between a figure and its unit, or inside GB/s."""
    return _BEFORE_A_UNIT.sub("\u00a0", text).replace("B/s", "B/\u2060s")


class LessonPanel(QScrollArea):
    next_requested = Signal()
    closed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        configured(self, widgetResizable=True, frameShape=QFrame.Shape.NoFrame, accessibleName="Lesson")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._document = document
        self.lesson: Lesson | None = None
        self.is_met = False
        self.hide()
        document.shown_changed.connect(self._check)
        document.refused.connect(self._check)

    def show_lesson(self, lesson: Lesson, has_next: bool) -> None:
        """The lesson's scenario must already be open."""
        texts, fields = lesson.texts, {field.key: field for field in (*JOB_FIELDS, *MORE_FIELDS)}
        self.controls = DocumentForm(
            self._document, [fields[choose(key, fields, "control")] for key in texts.controls], with_job_setting
        )
        self.lesson = lesson
        self.options = [QPushButton(lesson.text(option.text).replace("&", "&&")) for option in texts.prediction.options]
        for index, option in enumerate(self.options):
            option.clicked.connect(partial(self._answer, index))
        self.verdict, self.status, self._hint = (
            label(wraps=True),
            label(wraps=True),
            label(lesson.text(texts.goal.hint), "warning", wraps=True),
        )
        self._fallback = label(role="warning", wraps=True)
        self._next = button("Next lesson", self.next_requested.emit)
        self._has_next = has_next
        extras = [
            button(
                text, partial(self._document.edit, text, lambda scenario, changes=changes: scenario.changed(changes))
            )
            for text, changes in lesson.buttons.items()
        ]
        helps = (
            button("Hint", self._hint.show),
            button("Reset", partial(self._document.commit, "Reset the lesson", lesson.scenario)),
        )
        helps += (button("Show me", partial(self._document.commit, "Show the solution", lesson.solution)),)
        self._intro = label(_unbroken(lesson.text(texts.intro)), wraps=True)
        self._question = holding(
            column(
                label("PREDICT", "heading"), label(lesson.text(texts.prediction.question), wraps=True), *self.options
            )
        )
        self._task = holding(
            column(
                self.verdict,
                label("GOAL", "heading"),
                label(_unbroken(lesson.text(texts.goal.text)), wraps=True),
                self.controls,
                *extras,
                self._fallback,
                self.status,
                self._hint,
                row(*helps, None),
                self._next,
            )
        )
        heading = row(label(lesson.title, "title", wraps=True), button("×", self.leave, "Leave the lesson", "flat"))
        self.setWidget(
            holding(column(heading, self._intro, self._question, self._task, None, margins=(12, 10, 10, 10), spacing=8))
        )
        for widget in (self._task, self._hint):
            widget.hide()
        self.show()
        self._check()

    def leave(self) -> None:
        if self.lesson:
            self.lesson = None
            self.hide()
            self.closed.emit()

    def _answer(self, index: int, *_: object) -> None:
        assert self.lesson
        right = self.lesson.right_options()
        opening = "Right." if right[index] else f"No. The answer is “{self.options[right.index(True)].text()}”."
        self.verdict.setText(_unbroken(f"{opening} {self.lesson.text(self.lesson.texts.prediction.answer)}"))
        set_role(self.verdict, "accent")
        self._question.hide()
        self._task.show()
        self._keep_in_view(self.status)

    def _keep_in_view(self, widget: QWidget) -> None:
        """On a projector the introduction gives way to the task."""
        content = self.widget()
        assert content
        self._intro.setVisible(
            not self._intro.isHidden() and content.heightForWidth(self.viewport().width()) <= self.viewport().height()
        )
        self.ensureWidgetVisible(widget)

    def _check(self) -> None:
        if self.lesson is None:
            return
        try:
            self.is_met, text = self.lesson.standing(self._document.shown)
        except ShardscopeError as error:  # a teacher's expression that names a GPU which is no longer there
            self.is_met, text = False, str(error)
        self.status.setText(_unbroken(f"✓ {text}" if self.is_met else text))
        self._fallback.setText(" ".join(self._document.shown.format_warnings))
        self._fallback.setVisible(bool(self._fallback.text()))
        set_role(self.status, "good" if self.is_met else "muted")
        if not self._document.is_previewing:
            self.controls.show_values(job_settings(self._document.report))
            self._next.setVisible(self.is_met and self._has_next)
            if self._task.isVisible():
                self._keep_in_view(self._next if self.is_met else self.status)
