"""What is selected: what it is, what it holds and what it carries. It follows a drag, a moment behind the canvas."""

from ....model.present.inspection.facts import facts_about
from ....model.present.inspection.sections import Section
from ...state.background import Background
from ...state.document import Document
from ...state.view_state import ViewState
from .sections_view import SectionsView

_MAX_PARTS_AT_ONCE = 500  # the facts about more, or the cost of more faults, outlast a few frames


class Inspector(SectionsView):
    def __init__(self, document: Document, state: ViewState) -> None:
        super().__init__("Selection")
        self._document = document
        self._state = state
        self._work = Background(self)
        self._work.finished.connect(self._show)
        self.viewport().setAutoFillBackground(False)
        for signal in (document.shown_settled, state.selection_changed, state.theme_changed):
            signal.connect(self._refresh)

    def showEvent(self, event: object) -> None:
        self._refresh()

    def _refresh(self) -> None:
        self._work.cancel()
        if not self.isVisible():
            return
        report, selection, baseline = self._document.shown, self._state.selection, self._document.reference
        faults = report.scenario.faults
        if len(selection.elements) + len(faults.failed) + len(faults.slowed) > _MAX_PARTS_AT_ONCE:
            self._show([Section("Working…", [])])
            self._work.start(lambda _: facts_about(report, selection, baseline))
        else:
            self._show(facts_about(report, selection, baseline))

    def _show(self, sections: list[Section]) -> None:
        self.show_sections(sections, self._state.theme, label_percent=46)
