"""Why the real run is slow: the measured step, the verdicts on the evidence, and a card for each cause."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase, QGuiApplication
from PySide6.QtWidgets import QLabel, QLayout, QScrollArea, QToolButton, QWidget

from ....model import Scenario
from ....model.analysis.diagnosis import Cause, Diagnosis, diagnosis_of
from ....model.core.units import seconds_text
from ....model.present.inspection.sections import Selection
from ....model.scenario.tables import Observed
from ...state.background import Background
from ...state.document import Document
from ...state.qt_objects import configured, timer
from ...state.view_state import ViewState
from ..panels.fields import Field
from ..panels.forms import DocumentForm
from ..panels.widgets import button, column, label, replace_content, row
from .base import Page

_STEP_TIME = Field("step_time_s", "Measured step", maximum=1e6, minimum=0, decimals=3, suffix=" s")
_REST_MS = 300
_INVITATION = (
    "Type the step time of the real run, or paste its Megatron-LM log. "
    "An NCCL log, nccl-tests or a bandwidth matrix then confirms causes or rules them out."
)


def _with_step_time(key: str, value: float, scenario: Scenario) -> Scenario:
    return scenario.changed({"observed": {key: value or None}})


def _selectable(text: str, role: str = "") -> QLabel:
    return configured(label(text, role, wraps=True), textInteractionFlags=Qt.TextInteractionFlag.TextSelectableByMouse)


class DiagnosisDialog(Page):
    def __init__(self, parent: QWidget, document: Document, state: ViewState, open_file: Callable[[], Any]) -> None:
        super().__init__(parent, "Diagnose")
        self._document, self._state = document, state
        self.diagnosis: Diagnosis | None = None
        self._diagnosed = document.scenario
        self.step_time = DocumentForm(document, [_STEP_TIME], _with_step_time)
        self.summary = _selectable("")
        self.show_buttons: list[QToolButton] = []
        self._cards = configured(QScrollArea(), widgetResizable=True, frameShape=QScrollArea.Shape.NoFrame)
        self._cards.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.add_button("Add evidence…", open_file, closes=False)
        self.add_button("Forget the run", self._forget, closes=False)
        self.lay_out(self.step_time, self.summary, self._cards)
        self.work, self._rest = Background(self), timer(self, _REST_MS, self._run, once=True)
        self.work.finished.connect(self._show)
        self.work.failed.connect(self.summary.setText)
        self.finished.connect(self.work.cancel)
        document.changed.connect(self._follow_document)
        self._start_over()
        self._run()

    def _follow_document(self) -> None:
        """While one of its causes is on show, the diagnosis stands."""
        scenario, causes = self._document.scenario, self.diagnosis.causes if self.diagnosis else []
        if causes and scenario in (self._diagnosed, *(cause.scenario for cause in causes)):
            for pressed, cause in zip(self.show_buttons, causes, strict=True):
                pressed.setText("Hide" if self._is_shown(cause) else "Show")
        else:
            self._start_over()
            self._rest.start()

    def _is_shown(self, cause: Cause) -> bool:
        return self._document.scenario == cause.scenario and cause.scenario != self._diagnosed

    def _start_over(self) -> None:
        self.work.cancel()
        self._diagnosed = self._document.scenario
        self._show(None)
        self.step_time.show_values({_STEP_TIME.key: self._diagnosed.observed.step_time_s or 0})

    def _run(self) -> None:
        scenario = self._diagnosed
        if scenario.measured or scenario.observed != Observed(hosts=scenario.observed.hosts):  # more than a host list
            self.work.start(partial(diagnosis_of, scenario))
        else:
            self.summary.setText(_INVITATION)

    def _show(self, diagnosis: Diagnosis | None) -> None:
        self.diagnosis, self.show_buttons = diagnosis, []
        self.summary.setText(diagnosis.summary if diagnosis else "Trying each cause…")
        parts: list[QWidget | QLayout] = []
        if diagnosis:
            parts += [_selectable(text, "muted") for text in diagnosis.verdicts]
            parts += map(self._card, diagnosis.causes)
            parts += [
                label(f"Ruled out: {cause.title}. {cause.evidence}", "muted", wraps=True)
                for cause in diagnosis.ruled_out
            ]
        cards = column(*parts, spacing=12)
        cards.addStretch()
        replace_content(self._cards, cards)

    def _card(self, cause: Cause) -> QLayout:
        show = button("Show", partial(self._toggle, cause), role="small")
        copy = button("Copy the check", partial(QGuiApplication.clipboard().setText, cause.check), role="small")
        show.setAccessibleName(f"Show on the canvas: {cause.title}")
        self.show_buttons.append(show)
        title = label(cause.title)
        title.setStyleSheet("font-weight: 600")
        heading = row(title, label(f"a step of {seconds_text(cause.step_time_s)}", "muted"), copy, show)
        heading.insertStretch(2)
        check = _selectable(cause.check, "muted")
        check.setStyleSheet(f"font-family: '{QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont).family()}'")
        evidence = [label(cause.evidence, "good", wraps=True)] if cause.evidence else []
        return column(heading, _selectable(cause.text), *evidence, check, spacing=3)

    def _toggle(self, cause: Cause) -> None:
        if self.diagnosis is None:  # the click has committed typed text, and so outdated the cause
            return
        if self._is_shown(cause):
            self._document.commit("Hide a cause", self._diagnosed)
            self._state.select(Selection())
        else:
            self._document.commit("Show a cause", cause.scenario)
            self._state.select(Selection(elements=(cause.part,)) if cause.part else Selection())
            self._document.noticed.emit(cause.text)

    def _forget(self) -> None:
        self._document.commit("Forget the run", self._diagnosed.changed({"observed": None, "measured": None}))
