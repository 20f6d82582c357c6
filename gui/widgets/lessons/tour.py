"""A short tour, in a bar over the canvas. It waits for the first drag."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame

from ....model.core.units import seconds_text
from ...render.key_names import with_native_keys
from ...state.document import Document
from ...state.preferences import preferences
from ..panels.widgets import action_button, button, label, row

_OFFER = "New to Shardscope? A tour takes a minute."
_CHIPS = (
    "The model is cut into shards, one for each GPU: the coloured chips. "
    "Chips of one colour hold the same layers, and talk to each other all the time."
)
_DRAG = "Now drag a chip onto a GPU in the other box, and watch the figures above while you hover."
_DROPPED = with_native_keys(
    "{change} The sentence under the figures says why, and busy links glow. Ctrl+Z undoes the move."
)
_ONWARDS = "That is all there is to it. The lessons teach the ideas, and the examples show larger systems."
_TEXTS = _OFFER, _CHIPS, _DRAG, _DROPPED, _ONWARDS


class Tour(QFrame):
    def __init__(self, document: Document, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self.setAccessibleName("Tour")
        self.setProperty("role", "banner")
        self._document, self._before, self._place = document, document.report, 0
        self.text = label(wraps=True)
        self.onward = button("Next", lambda: self._show(self._place + 1))
        self._links = [action_button(actions[name]) for name in ("lessons", "examples", "manual")]
        close = button("×", self.end, "End the tour", "flat")
        self.setLayout(row(self.text, self.onward, *self._links, close, margins=(8, 3, 4, 3), grows=self.text))
        self.hide()
        self._is_on = False
        document.changed.connect(self._follow)
        document.replaced.connect(self.end)

    def offer(self) -> bool:
        """Only at the first launch."""
        if is_first := not preferences().contains("toured"):
            preferences().setValue("toured", True)
            self._show(0)
        return is_first

    def start(self) -> None:
        self._show(1)

    def end(self) -> None:
        self._is_on = False
        self.hide()

    def _show(self, place: int, change: str = "") -> None:
        self._is_on, self._place, self._before, text = True, place, self._document.report, _TEXTS[place]
        self.text.setText(text.format(change=change).strip())
        self.text.setMinimumHeight(2 * self.fontMetrics().lineSpacing() if place else 0)
        self.onward.setText("Next" if place else "Take the tour")
        self.onward.setVisible(text not in (_DRAG, _ONWARDS))
        for link in self._links:
            link.setVisible(text == _ONWARDS)
        self.show()

    def _follow(self) -> None:
        before, after = self._before, self._document.report
        self._before = after
        has_moved = after.shards is before.shards and after.scenario.placement != before.scenario.placement
        if self._is_on and _TEXTS[self._place] in (_CHIPS, _DRAG) and has_moved:
            was, now = (seconds_text(each.step_time_s) if each.step_time_s else "" for each in (before, after))
            change = f"A step took {was}, and now takes {now}." if was != now else f"A step still takes {now}."
            self._show(_TEXTS.index(_DROPPED), change if was and now else "")
