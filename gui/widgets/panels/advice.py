"""Up to three suggestions, worked out while they are on show and the scenario is at rest."""

from functools import partial
from typing import NamedTuple

from PySide6.QtWidgets import QGridLayout, QLabel, QToolButton, QWidget

from ....model import advise
from ....model.analysis.advice import Advice
from ...state.background import Background
from ...state.document import Document
from ...state.qt_objects import configured, timer
from .widgets import button, label

_REST_MS = 350
_ROWS = 3


class _Row(NamedTuple):
    text: QLabel
    gain: QLabel
    apply: QToolButton


class AdvicePanel(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__(accessibleName="Advice")
        self._document = document
        self.advice: list[Advice] = []
        self.work = Background(self)
        self._timer = timer(self, _REST_MS, self._start, once=True)
        self._is_stale = True
        self._is_off = False
        grid = configured(QGridLayout(self), horizontalSpacing=5, verticalSpacing=2)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setColumnStretch(0, 1)
        self._status = label(role="muted", wraps=True)
        grid.addWidget(self._status, 0, 0, 1, 2)
        self.rows = [self._row(index) for index in range(_ROWS)]
        for index, (text, gain, apply) in enumerate(self.rows):
            grid.addWidget(text, 2 * index + 1, 0)
            grid.addWidget(gain, 2 * index + 2, 0)
            grid.addWidget(apply, 2 * index + 1, 1, 2, 1)
        self.work.finished.connect(self._show)
        self.work.failed.connect(self._status.setText)
        document.changed.connect(self._forget)
        document.shown_changed.connect(self._wait_for_rest)
        self._forget()

    def _row(self, index: int) -> _Row:
        gain = label(role="good")
        gain.setToolTip("The change in the time that the same tokens take")
        return _Row(label(wraps=True), gain, button("Apply", partial(self._apply, index), role="small"))

    def showEvent(self, event: object) -> None:
        self._wait_for_rest()

    def switch_off(self, is_off: bool) -> None:
        if is_off != self._is_off:
            self._is_off = is_off
            self._wait_for_rest()

    def _forget(self) -> None:
        self._show([])
        self._status.setText("Working…")
        self._is_stale = True

    def _wait_for_rest(self) -> None:
        """A drag gets the whole processor, and the advice, which is not about the drop, steps aside."""
        self.setHidden(self._document.is_previewing or self._is_off)
        self.work.cancel()
        if self._is_stale and not self.isHidden():
            self._timer.start()
        else:
            self._timer.stop()

    def _start(self) -> None:
        if self.isVisible():
            scenario = self._document.scenario
            self.work.start(lambda progress: advise(scenario, progress=progress))

    def _show(self, advice: list[Advice]) -> None:
        self.advice, self._is_stale = advice, False
        self._status.setText("No single change helps. Plan tries whole layouts.")
        self._status.setVisible(not advice)
        for index, (text, gain, apply) in enumerate(self.rows):
            each = advice[index] if index < len(advice) else None
            text.setText(each.text if each else "")
            gain.setText(each.gain_text if each else "")
            apply.setAccessibleName(f"Apply: {text.text()}")
            for widget in (text, gain, apply):
                widget.setVisible(each is not None)

    def _apply(self, index: int) -> None:
        if self.advice:  # the click may have committed typed text, and so outdated the advice
            self._document.commit(self.advice[index].text, self.advice[index].scenario)
