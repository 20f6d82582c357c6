"""A lesson beside the canvas, a page at a time."""

from collections.abc import Mapping

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QAction, QShortcut
from PySide6.QtWidgets import QFrame, QLayout, QScrollArea, QWidget

from ....model import ShardscopeError
from ....model.present.lessons.attempt import Attempt
from ....model.present.lessons.lesson import MAX_OPTIONS
from ....model.present.lessons.marking import mark_of, score_text
from ...state.document import Document
from ...state.preferences import note_finished
from ...state.qt_objects import configured
from ...state.view_state import ViewState
from ..panels.prose import Prose
from ..panels.widgets import action_button, button, column, label, replace_content, row
from .pages import GoalPage, PredictionPage


class LessonPanel(QWidget):
    page_changed = Signal()  # or the answer is out, or the lesson is left
    standing_changed = Signal()

    def __init__(self, document: Document, state: ViewState, actions: Mapping[str, QAction]) -> None:
        super().__init__(accessibleName="Lesson")
        self._document, self._state, self._actions = document, state, actions
        self.attempt: Attempt | None = None
        self.left: dict[str, Attempt] = {}  # by the lesson's title, so that a slip of the hand loses no answers
        self.prediction: PredictionPage | None = None
        self.goal: GoalPage | None = None
        self._title, self.place = label(role="title", wraps=True), label(role="muted")
        self._scroll = configured(QScrollArea(), widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        configured(self._scroll, focusPolicy=Qt.FocusPolicy.NoFocus, accessibleName="Page")
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        close = configured(button("×", self.leave, "Leave the lesson", "flat"), focusPolicy=Qt.FocusPolicy.NoFocus)
        self._turners = action_button(actions["page_back"]), action_button(actions["page_on"])
        heading = row(self._title, close, margins=(12, 8, 6, 0))
        foot = row(self._turners[0], None, self.place, None, self._turners[1], margins=(12, 0, 10, 8))
        self.setLayout(column(heading, self._scroll, foot, spacing=4))
        self._keys = [
            QShortcut(str(number + 1), self, lambda n=number: self.answer(n)) for number in range(MAX_OPTIONS)
        ]
        self.hide()
        for signal in (document.shown_changed, document.refused):
            signal.connect(self._check)
        state.theme_changed.connect(self._fill)

    @property
    def is_met(self) -> bool:
        return self.goal is not None and self.goal.is_met

    @property
    def has_open_goal(self) -> bool:
        """On this page, or still to come in this step."""
        attempt = self.attempt
        return attempt is not None and attempt.step.goal is not None and attempt.page.kind != "end" and not self.is_met

    def begin(self, attempt: Attempt) -> None:
        """Its scenario must already be open."""
        self.attempt = attempt
        self._show_page()

    def leave(self) -> None:
        if self.attempt:
            self.attempt.keep(self._document.scenario)
            self.attempt.put_by()
            self.left[self.attempt.lesson.title] = self.attempt
            self.attempt = self.prediction = self.goal = None
            self._scroll.setWidget(QWidget())
            self.page_changed.emit()

    def answer(self, option: int | None) -> None:
        if self.attempt and self.attempt.is_asking:
            self.attempt.answer(option)
            self._show_page()

    def turn(self, direction: int) -> None:
        attempt, self.goal = self.attempt, None
        assert attempt
        attempt.keep(self._document.scenario)
        attempt.place += direction
        self._state.seal(self._state.is_sealed or attempt.is_sealed)
        self._document.commit("Turn the page", attempt.scenario)
        self._show_page()

    def _show_page(self) -> None:
        self._fill()
        self.page_changed.emit()

    def _ending(self, attempt: Attempt) -> list[QWidget | QLayout]:
        try:
            mark = mark_of(attempt)
        except ShardscopeError as error:
            return [label(str(error), "danger", wraps=True)]
        is_finished = mark.goals_met == len(attempt.goals)
        if is_finished:
            note_finished(attempt.lesson.title)
        verdict = label("✓ Finished", "good") if is_finished else label("Not finished yet", "title")
        onwards = row(*(action_button(self._actions[name]) for name in ("hand_in", "next_lesson")), None)
        return [verdict, Prose(score_text(attempt, mark)), label(mark.remark, "muted", wraps=True), onwards]

    def _fill(self) -> None:
        if (attempt := self.attempt) is None:
            return
        step, kind = attempt.step, attempt.page.kind
        self.prediction = PredictionPage(attempt, self._state.theme, self.answer) if kind == "prediction" else None
        self.goal = GoalPage(attempt, self._document) if kind == "goal" else None
        has_text = kind != "end" and not (self.goal and step.prediction)
        parts: list[QWidget | QLayout] = [Prose(step.text(step.table.text))] if has_text and step.table.text else []
        if kind == "end":
            parts += self._ending(attempt)
        elif task := self.prediction or self.goal:
            parts.append(task)
        replace_content(self._scroll, column(*parts, None, margins=(12, 2, 10, 4), spacing=8))
        self._title.setText(attempt.lesson.title)
        self.place.setText(f"Page {attempt.place + 1} of {len(attempt.pages)}")
        for key in self._keys:
            key.setEnabled(attempt.is_asking)
        self._check()
        if self.prediction and not attempt.is_asking:
            bar = self._scroll.verticalScrollBar()
            QTimer.singleShot(50, self, lambda: bar.setValue(bar.maximum()))

    def follow_in_tab_order(self, widget: QWidget) -> None:
        page = self._scroll.widget()
        for each in (*(page.findChildren(QWidget) if page else ()), *self._turners[::-1]):
            if (
                each.focusPolicy() & Qt.FocusPolicy.TabFocus
                and each.window() is self.window()
                and not each.focusProxy()
            ):
                QWidget.setTabOrder(widget, each)
                widget = each

    def _check(self) -> None:
        if self.goal:
            was_met = self.is_met
            self.goal.check()
            if was_met != self.is_met:
                self.standing_changed.emit()
                QTimer.singleShot(50, self.goal, lambda goal=self.goal: self._scroll.ensureWidgetVisible(goal.status))
