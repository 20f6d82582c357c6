"""Up to three suggestions beside the bottleneck. They are worked out once the scenario has come to rest."""

from functools import partial

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QGridLayout, QSizePolicy, QWidget

from ....model import advise
from ....model.analysis.advice import Advice
from ...state.background import Background
from ...state.document import Document
from ...state.qt_objects import configured, timer
from .widgets import button, label

_REST_MS = 350
_ROWS = 3


class AdvicePanel(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__(accessibleName="Advice")
        self._document = document
        self.advice: list[Advice] = []
        self.work = Background(self)
        self._timer = timer(self, _REST_MS, self._start, once=True)
        self._is_stale = True
        grid = configured(QGridLayout(self), horizontalSpacing=6, verticalSpacing=1)
        grid.setContentsMargins(0, 4, 8, 2)
        grid.setColumnStretch(0, 1)
        self.rows = [
            (label(role="muted"), label(role="good"), button("Apply", partial(self._apply, i), role="small"))
            for i in range(_ROWS)
        ]
        for index, widgets in enumerate(self.rows):
            widgets[0].setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
            grid.setRowStretch(index, 1)
            for place, widget in enumerate(widgets):
                grid.addWidget(widget, index, place)
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Preferred)
        self.work.finished.connect(self._show)
        document.changed.connect(self._forget)
        document.shown_changed.connect(self._wait_for_rest)
        self._forget()

    def sizeHint(self) -> QSize:
        """The same whatever it shows, so that the figures beside it stay put."""
        return QSize(self.fontMetrics().horizontalAdvance("A layer from stage 10 to 11 +100% Apply") + 28, 0)

    def showEvent(self, event: object) -> None:
        self._wait_for_rest()

    def _forget(self) -> None:
        self._show([])
        self._is_stale = True

    def _wait_for_rest(self) -> None:
        """A drag gets the whole processor."""
        self.work.cancel()
        self._timer.start() if self._is_stale and not self._document.is_previewing else self._timer.stop()

    def _start(self) -> None:
        if self.isVisible():
            scenario = self._document.scenario
            self.work.start(lambda progress: advise(scenario, progress=progress))

    def _show(self, advice: list[Advice]) -> None:
        self.advice, self._is_stale = advice, False
        for index, (text, gain, apply) in enumerate(self.rows):
            each = advice[index] if index < len(advice) else None
            text.setText(each.text if each else "")
            gain.setText(each.gain_text if each else "")
            gain.setToolTip("The change in throughput")
            apply.setAccessibleName(f"Apply: {text.text()}")
            apply.setVisible(each is not None)

    def _apply(self, index: int) -> None:
        if self.advice:  # the click may have committed typed text, and so outdated the advice
            self._document.commit(self.advice[index].text, self.advice[index].scenario)
