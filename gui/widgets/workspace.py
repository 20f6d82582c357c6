"""The document and every panel that shows it, laid out. Commands act on this."""

from collections.abc import Callable

from PySide6.QtCore import QByteArray, QEvent, QObject, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMainWindow, QSplitter, QWidget

from ...model import Scenario
from ..render.theme import Theme, apply_theme
from ..state.background import Background
from ..state.document import Document
from ..state.preferences import SCALES, preferences
from ..state.recovery import Recovery
from ..state.view_state import ViewState
from .canvas.canvas import Canvas
from .charts.tabs import ChartTabs
from .lessons.panel import LessonPanel
from .lessons.presenter import Presenter
from .panels.advice import AdvicePanel
from .panels.canvas_bar import CanvasBar
from .panels.headline import Headline
from .panels.inspector import Inspector
from .panels.player import Player
from .panels.setup import SetupPanel
from .panels.stage_strip import StageStrip
from .panels.widgets import column, holding, row

_SETUP_PX, _LESSON_PX, _INSPECTOR_PX, _CHARTS_PX = 226, 264, 270, 150
_ROOM_FOR_INSPECTOR_PX = 1560
_PANELS = ("setup", "charts", "inspector")


class Workspace(QMainWindow):
    def __init__(
        self, scenario: Scenario, theme: Theme, build_actions: Callable[["Workspace"], dict[str, QAction]]
    ) -> None:
        super().__init__()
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

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Where the header is short of room, the advice gives way to the key figures."""
        if event.type() == QEvent.Type.Resize:
            room, wanted = self.rows.width() - self.headline.min_width(), self.advice.sizeHint().width()
            self.advice.setMaximumWidth(min(room, wanted) if room > 0.8 * wanted else 0)
        return False

    def toggle_panel(self, panel: QWidget) -> None:
        self._inspector_was_offered |= panel is self.inspector
        panel.setVisible(panel.isHidden())

    def store_layout(self) -> None:
        values = {"theme": self.state.theme.name, "scale": str(self.state.scale), "geometry": self.saveGeometry()}
        values |= {"rows": self.rows.saveState(), "columns": self.columns.saveState()}
        values["hidden"] = " ".join(name for name in _PANELS if getattr(self, name).isHidden())
        stored = preferences()
        for key, value in values.items():
            stored.setValue(key, value)

    def restore_layout(self) -> None:
        """Whatever cannot be read stays at its default."""
        stored = preferences()
        if scale := next((scale for scale in SCALES[1:] if str(scale) == stored.value("scale")), None):
            self.state.set_scale(scale)
        restorers = {
            "geometry": self.restoreGeometry,
            "rows": self.rows.restoreState,
            "columns": self.columns.restoreState,
        }
        for key, restore in restorers.items():
            if isinstance(state := stored.value(key), QByteArray):
                restore(state)
        if stored.contains("hidden"):
            for name in _PANELS:
                getattr(self, name).setVisible(name not in str(stored.value("hidden")))
