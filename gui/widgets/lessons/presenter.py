"""Presenter mode: full screen, light, large, and nothing but the canvas, the key figures and the lesson."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray
from PySide6.QtWidgets import QSizePolicy

from ....model.present.lessons.library import lesson_ids
from ...render.key_names import with_native_keys
from ...render.theme import LIGHT, Theme
from ..panels.widgets import holding, label, row

if TYPE_CHECKING:
    from ..workspace import Workspace

_SCREEN_LINES_PX = 500  # the interface is scaled as if the screen were this tall


class Presenter:
    def __init__(self, window: "Workspace") -> None:
        self._window = window
        self._before: tuple[Theme, float, QByteArray] | None = None
        self.keys = label(role="muted")
        self.keys.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        way_out = label("Esc leaves presenter mode", "muted")
        self.foot = holding(row(self.keys, way_out, margins=(12, 2, 12, 3), grows=self.keys))
        self.foot.hide()

    @property
    def is_on(self) -> bool:
        return self._before is not None

    def toggle(self) -> None:
        if not self.leave():
            self._enter()

    def show_keys(self) -> None:
        attempt = self._window.lesson.attempt
        if attempt is None:
            text = with_native_keys("Ctrl+N opens a lesson  ·  S plays a step, and C a collective")
        elif attempt.is_asking and attempt.step.prediction:
            text = f"1 to {len(attempt.step.prediction.options)} answer  ·  PageDown shows the answer"
        elif self.is_about_to_solve:
            text = "PageDown shows the solution  ·  PageUp goes back"
        elif attempt.page.kind == "end":
            text = "PageDown opens the next lesson  ·  PageUp goes back"
        else:
            text = "PageDown goes on  ·  PageUp goes back"
        if attempt and self.is_on and self._window.lesson_id in (ids := lesson_ids()):
            text = f"Lesson {ids.index(self._window.lesson_id) + 1} of {len(ids)}  ·  {text}"
        self.keys.setText(text)

    @property
    def is_about_to_solve(self) -> bool:
        """A clicker cannot drag, so it shows the solution before it goes on."""
        lesson = self._window.lesson
        if not (self.is_on and lesson.attempt and lesson.goal and not lesson.is_met):
            return False
        return lesson.attempt.step.has_solution and self._window.document.scenario != lesson.attempt.step.solution

    def _enter(self) -> None:
        window = self._window
        self._before = window.state.theme, window.state.scale, window.saveGeometry()
        window.state.restyle(LIGHT, max(window.screen().size().height() / _SCREEN_LINES_PX, window.state.scale))
        window.setGeometry(window.screen().geometry())  # where no window manager answers the request below
        window.showFullScreen()
        window.arrange()
        window.canvas.setFocus()

    def leave(self) -> bool:
        before, self._before, window = self._before, None, self._window
        if before:
            theme, scale, geometry = before
            window.state.restyle(theme, scale)
            window.showNormal()
            window.restoreGeometry(geometry)
            window.arrange()
        return before is not None
