"""The main window. It only wires the document, the canvas and the panels together."""

from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QMainWindow, QSplitter, QWidget

from ..model import Scenario
from .commands import deciding, editing, opening, saving, teaching, viewing
from .commands.table import build_actions, refresh_actions
from .render.theme import DARK, Theme, apply_theme
from .state.background import Background
from .state.document import Document
from .state.entry import commit_typing
from .state.preferences import store_layout
from .state.qt_objects import configured
from .state.recovery import Recovery
from .state.view_state import ViewState
from .widgets.canvas.canvas import Canvas
from .widgets.charts.tabs import ChartTabs
from .widgets.lessons.panel import LessonPanel
from .widgets.lessons.presenter import Presenter
from .widgets.panels.advice import AdvicePanel
from .widgets.panels.canvas_bar import CanvasBar
from .widgets.panels.headline import Headline
from .widgets.panels.inspector import Inspector
from .widgets.panels.player import Player
from .widgets.panels.setup import SetupPanel
from .widgets.panels.stage_strip import StageStrip
from .widgets.panels.widgets import column, holding, row

_SETUP_PX, _LESSON_PX, _INSPECTOR_PX, _CHARTS_PX = 226, 264, 270, 150
_ROOM_FOR_INSPECTOR_PX = 1560


class MainWindow(QMainWindow):
    def __init__(self, scenario: Scenario, theme: Theme = DARK) -> None:
        super().__init__()
        configured(self, acceptDrops=True)
        apply_theme(theme)
        self.document = document = Document(scenario, self)
        self.state = state = ViewState(document, theme)
        self.commands = build_actions(self)
        self.canvas = Canvas(document, state)
        self.headline = Headline(document, state)
        self.canvas_bar = CanvasBar(self.canvas, self.commands)
        self.stages = StageStrip(document, state)
        self.setup = SetupPanel(document, self.commands)
        self.charts = ChartTabs(document, state)
        self.inspector = Inspector(document, state)
        self.advice = AdvicePanel(document)
        self.player = Player(self.canvas)
        self.lesson = LessonPanel(document)
        self.lesson_id = ""
        self.presenter = Presenter(self)
        self.recovery = Recovery(document)
        self.tidying = Background(self)
        self.detecting = Background(self)
        self._inspector_was_offered = False
        self._lay_out()
        self._connect()
        self._refresh()
        self.canvas.setFocus()

    def _lay_out(self) -> None:
        size = self.screen().availableSize()
        self.resize(min(size.width(), 1600), min(size.height(), 1000))
        self.rows = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=1)
        middle = column(
            row(self.headline, self.advice), self.canvas_bar, self.canvas, self.stages, self.player, spacing=0
        )
        middle.setStretchFactor(self.canvas, 1)
        self.rows.addWidget(holding(middle))
        self.rows.installEventFilter(self)
        self.rows.addWidget(self.charts)
        self.rows.setStretchFactor(0, 1)
        self.rows.setSizes([self.height(), max(_CHARTS_PX, self.height() // 3 - 110)])
        self.columns = QSplitter(childrenCollapsible=False, handleWidth=1)
        for panel in (self.setup, self.lesson, self.rows, self.inspector):
            self.columns.addWidget(panel)
        self.columns.setStretchFactor(2, 1)
        self.share_out_width()
        self.inspector.setMinimumWidth(_INSPECTOR_PX - 30)
        self.inspector.setVisible(self.width() >= _ROOM_FOR_INSPECTOR_PX)
        self.setCentralWidget(self.columns)

    def share_out_width(self) -> None:
        setup, lesson, inspector = (round(size * self.state.scale) for size in (_SETUP_PX, _LESSON_PX, _INSPECTOR_PX))
        self.setup.setMinimumWidth(setup - 14)
        self.lesson.setMinimumWidth(lesson - 20)
        shown = sum(
            size
            for size, panel in ((setup, self.setup), (lesson, self.lesson), (inspector, self.inspector))
            if not panel.isHidden()
        )
        self.columns.setSizes([setup, lesson, self.width() - shown, inspector])

    def _connect(self) -> None:
        document = self.document
        for signal in (
            document.changed,
            document.saved,
            document.typing_changed,
            document.history.indexChanged,
            document.history.cleanChanged,
            self.state.look_changed,
        ):
            signal.connect(self._refresh)
        self.state.selection_changed.connect(self._follow_selection)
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
        self.lesson.next_requested.connect(partial(teaching.next_lesson, self))
        self.lesson.closed.connect(lambda: self.setup.setVisible(not self.presenter.is_on))
        for leave in (self.lesson.leave, self.player.stop, self.detecting.cancel):
            document.replaced.connect(leave)
        self.headline.bottleneck_requested.connect(self.commands["bottleneck"].trigger)
        self.canvas.menu_requested.connect(partial(editing.show_selection_menu, self))

    def _refresh(self) -> None:
        path = self.document.path
        self.setWindowTitle(f"{path.name.replace('[*]', '[*][*]') if path else 'Untitled'}[*] – Shardscope")
        self.setWindowModified(not self.document.history.isClean() or self.document.typing is not None)
        refresh_actions(self)

    def _follow_selection(self) -> None:
        """A small screen leaves the selection panel closed until there is something to put in it."""
        is_busy = self.presenter.is_on or self.lesson.lesson or self.canvas.is_opening_menu
        if self.state.selection and not (self._inspector_was_offered or is_busy):
            self._inspector_was_offered = True
            self.inspector.show()
            self.share_out_width()
        self._refresh()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Where the header is short of room, the advice gives way to the key figures."""
        if event.type() == QEvent.Type.Resize:
            room, wanted = self.rows.width() - self.headline.min_width(), self.advice.sizeHint().width()
            self.advice.setMaximumWidth(min(room, wanted) if room > 0.8 * wanted else 0)
        return False

    def toggle_panel(self, panel: QWidget) -> None:
        self._inspector_was_offered |= panel is self.inspector
        panel.setVisible(panel.isHidden())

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
