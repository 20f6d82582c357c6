"""The main window. It only wires the workspace's panels to the commands."""

from functools import partial

from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent

from ..model import Scenario
from .commands import deciding, editing, opening, saving, teaching, viewing
from .commands.actions import build_actions, refresh_actions
from .render.theme import DARK, Theme
from .state.background import Background
from .state.entry import commit_typing
from .widgets.stored_layout import store_layout
from .widgets.workspace import Workspace


class MainWindow(Workspace):
    def __init__(self, scenario: Scenario, theme: Theme = DARK) -> None:
        super().__init__(scenario, theme, build_actions)
        self.setAcceptDrops(True)
        self._connect()
        self._refresh()

    def _connect(self) -> None:
        document = self.document
        for signal in (
            document.changed,
            document.saved,
            document.typing_changed,
            document.history.indexChanged,
            document.history.cleanChanged,
            self.panels_changed,
            self.state.look_changed,
            self.state.selection_changed,
            self.state.theme_changed,
        ):
            signal.connect(self._refresh)
        document.noticed.connect(self.canvas.show_notice)
        document.refused.connect(partial(self.canvas.show_notice, colour="danger"))
        for signal in (self.inspector.followed, self.headline.explain_requested, self.charts.view.clicked):
            signal.connect(partial(viewing.follow, self))
        self.tidying.progressed.connect(partial(deciding.show_tidying, self))
        self.tidying.finished.connect(partial(deciding.finish_tidying, self))
        self.detecting.finished.connect(partial(opening.finish_detecting, self))
        for work in (self.tidying, self.detecting):
            work.failed.connect(document.refused)
        document.shown_changed.connect(self.tidying.cancel)
        self.player.time_changed.connect(self.charts.show_time)
        self.charts.view.scrubbed.connect(self.player.seek)
        self.lesson.page_changed.connect(partial(teaching.show_page, self))
        self.lesson.standing_changed.connect(partial(teaching.show_standing, self))
        for signal in (self.lesson.page_changed, self.lesson.standing_changed, self.player.opened_or_closed):
            signal.connect(self._refresh)
        for leave in (self.lesson.leave, self.player.stop, self.detecting.cancel):
            document.replaced.connect(leave)
        self.headline.bottleneck_requested.connect(self.commands["bottleneck"].trigger)
        self.canvas.note_requested.connect(self.commands["note"].trigger)
        self.canvas.menu_requested.connect(partial(editing.show_selection_menu, self))

    def _refresh(self) -> None:
        path = self.document.path
        name = path.name.replace("[*]", "[*][*]") if path else "Untitled"  # [*] is where Qt marks unsaved changes
        self.setWindowTitle(f"{name}[*] – Shardscope")
        self.setWindowModified(not self.document.history.isClean() or self.document.typing is not None)
        refresh_actions(self)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasUrls() or event.mimeData().hasText())

    def dropEvent(self, event: QDropEvent) -> None:
        if commit_typing(self):
            opening.take_mime(self, event.mimeData())

    def closeEvent(self, event: QCloseEvent) -> None:
        event.setAccepted(saving.may_discard(self))
        if event.isAccepted():
            for leave in (self.presenter.leave, self.lesson.leave, self.player.stop, self.recovery.clear):
                leave()
            for work in self.findChildren(Background):
                work.cancel()
            store_layout(self)
            self.document.history.blockSignals(True)  # it clears itself as it dies, after the window is gone
