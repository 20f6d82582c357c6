"""What is selected: what it is, what it holds and what it carries."""

from ...model.inspection.facts import facts_about
from ..document import Document
from ..view_state import ViewState
from .sections_view import SectionsView


class Inspector(SectionsView):
    def __init__(self, document: Document, state: ViewState) -> None:
        super().__init__("Selection")
        self._document = document
        self._state = state
        self.viewport().setAutoFillBackground(False)
        for signal in (document.changed, state.selection_changed, state.theme_changed):
            signal.connect(self._refresh)

    def showEvent(self, event: object) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if self.isVisible():
            self.show_sections(
                facts_about(self._document.report, self._state.selection, self._document.baseline),
                self._state.theme,
                46,
            )
