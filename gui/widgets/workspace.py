"""The document and every panel that shows it, laid out. Commands act on this."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMainWindow, QSplitter, QWidget

from ...model import Scenario
from ..render.theme import Theme, apply_theme
from ..state.background import Background
from ..state.document import Document
from ..state.recovery import Recovery
from ..state.view_state import ViewState
from .canvas.canvas import Canvas
from .charts.tabs import ChartTabs
from .dialogs.base import Page
from .lessons.panel import LessonPanel
from .lessons.presenter import Presenter
from .lessons.tour import Tour
from .panels.canvas_bar import CanvasBar
from .panels.headline import Headline
from .panels.inspector import Inspector
from .panels.model_view import ModelView
from .panels.player import Player
from .panels.setup import SetupPanel
from .panels.stage_strip import StageStrip
from .panels.widgets import column, holding
from .side_panel import SidePanel

_SETUP_PX, _LESSON_PX, _DETAILS_PX, _STUDY_PX = 226, 264, 270, 540
_MAX_LEFT_SHARE, _MAX_SIDE_SHARE, _MAX_CHART_SHARE = 0.33, 0.4, 0.34  # of the window, however large the interface
_PRESENTED_CHART_SHARE, _MAX_CHART_STRETCH = 0.46, 1.5
_ABOVE_CHARTS_PX = 265  # for the key figures and a small canvas
_MIN_CHARTS_PX = 118  # for the tabs and two bars, since a drag adds one


class Workspace(QMainWindow):
    panels_changed = Signal()  # one has been shown or hidden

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
        self.advice = self.setup.advice
        self.side = SidePanel(self.inspector)
        self.player = Player(self.canvas)
        self.lesson = LessonPanel(document, state, self.commands)
        self.model_view = ModelView(self.canvas)
        self.tour = Tour(document, self.commands)
        self.lesson_id = ""
        self.presenter = Presenter(self)
        self.recovery = Recovery(document)
        self.tidying = Background(self)
        self.detecting = Background(self)
        self._set_aside: dict[QWidget, bool] = {}  # whether each was on show before a lesson or the presenter took over
        self._is_side_lent = False  # it was opened for a study, and closes with the last one
        self._lay_out()
        self.side.emptied.connect(self.take_back_side)
        state.selection_changed.connect(self._point_to_details)
        self.canvas.setFocus()

    def _lay_out(self) -> None:
        size = self.screen().availableSize()
        self.resize(min(size.width(), 1600), min(size.height(), 1000))
        self.views = QSplitter(childrenCollapsible=False, handleWidth=1)
        for view in (self.model_view, self.canvas):
            self.views.addWidget(view)
        self.views.setSizes([2000, 3000])  # in proportion
        strips_and_views = self.headline, self.canvas_bar, self.tour, self.views, self.stages, self.player
        middle = column(*strips_and_views, spacing=0, grows=self.views)
        self.rows = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=1)
        self.rows.addWidget(holding(middle))
        self.rows.addWidget(self.charts)
        self.rows.setStretchFactor(0, 1)
        self._wanted_chart_px = 0
        self.charts.installEventFilter(self)
        self.player.opened_or_closed.connect(self._follow_player)
        self.columns = QSplitter(childrenCollapsible=False, handleWidth=1)
        for panel in (self.setup, self.lesson, self.rows, self.side):
            self.columns.addWidget(panel)
        self.columns.setStretchFactor(2, 1)
        self.side.hide()
        self.side.wanted_width_changed.connect(self.share_out_width)
        self.share_out_width()
        self.setCentralWidget(holding(column(self.columns, self.presenter.foot, spacing=0, grows=self.columns)))

    def _taken_over(self) -> dict[QWidget, bool]:
        """The panels that a lesson or the presenter shows or hides."""
        attempt, is_presenting = self.lesson.attempt, self.presenter.is_on
        panels: dict[QWidget, bool] = {}
        if is_presenting:
            hidden = self.menuBar(), self.setup, self.charts, self.side, self.canvas_bar, self.tour
            panels = dict.fromkeys(hidden, False) | {self.presenter.foot: True}
        if attempt:
            step = attempt.step
            panels |= {self.lesson: True, self.setup: False, self.tour: False, self.model_view: step.table.model_view}
            is_a_drag = attempt.page.kind == "goal" and not step.table.controls
            needs_the_canvas = is_presenting and (is_a_drag or self.player.shows_a_collective)
            panels[self.charts] = bool(step.chart) and not (attempt.is_sealed or needs_the_canvas)
            panels[self.charts.tabs] = not is_presenting
            if attempt.is_sealed:
                panels[self.side] = False
        return panels

    def _follow_player(self) -> None:
        if self.presenter.is_on:
            self.arrange()

    def arrange(self) -> None:
        """Shows the panels that a lesson or the presenter wants, and puts back those that they have let go."""
        usual, taken = self._set_aside, self._taken_over()
        if self.side in usual | taken:
            self.take_back_side()  # so that what is set aside is the user's own choice
        self._set_aside = {panel: usual.get(panel, not panel.isHidden()) for panel in taken}
        for panel, is_shown in (usual | taken).items():
            panel.setVisible(is_shown)
        if self.side in usual and self.side not in taken and self.side.pages:
            self._lend_side()
        self.share_out_width()
        self._share_out_height()
        self.presenter.show_keys()
        self.panels_changed.emit()

    def share_out_width(self) -> None:
        scale, width = self.state.scale, self.width()
        setup, lesson = (round(min(size * scale, _MAX_LEFT_SHARE * width)) for size in (_SETUP_PX, _LESSON_PX))
        side = round(min((_STUDY_PX if self.side.is_wide else _DETAILS_PX) * scale, _MAX_SIDE_SHARE * width))
        sizes = {self.setup: setup, self.lesson: lesson, self.side: side}
        for panel, size in sizes.items():
            panel.setMinimumWidth(size - 20)
        shown = sum(size for panel, size in sizes.items() if not panel.isHidden())
        self.columns.setSizes([setup, lesson, width - shown, side])

    def _share_out_height(self) -> None:
        """The charts get the height that the one on show asks for. Beside a presenter's answer, they get most."""
        min_px, max_px = round(_MIN_CHARTS_PX * self.state.scale), round(_MAX_CHART_SHARE * self.height())
        if self.charts.tabs.isHidden():
            min_px -= self.charts.tabs.sizeHint().height()
        wanted_px = max(min(self.charts.sizeHint().height(), max_px), min_px)
        if self.presenter.is_on and self.lesson.attempt and not (self.lesson.goal or self.player.playback):
            wanted_px = round(min(_PRESENTED_CHART_SHARE * self.height(), _MAX_CHART_STRETCH * wanted_px))
            wanted_px = max(min(wanted_px, self.height() - round(_ABOVE_CHARTS_PX * self.state.scale)), min_px)
        if wanted_px != self._wanted_chart_px:
            self._wanted_chart_px = wanted_px
            self.charts.setMinimumHeight(min_px)
            self.rows.setSizes([self.columns.height() - wanted_px, wanted_px])

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Nothing shifts during a drag."""
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Show) and not self.document.is_previewing:
            self._share_out_height()
        return False

    def open_page(self, page: Page) -> None:
        self._lend_side()
        self.side.open_page(page)

    def _lend_side(self) -> None:
        if self.side.isHidden():
            self.show_panel(self.side)
            self._is_side_lent = True

    def take_back_side(self) -> None:
        """Closes the side panel, if only a study had opened it."""
        if self._is_side_lent and not self.side.isHidden():
            self.toggle_panel(self.side)
            self.canvas.setFocus()

    def show_panel(self, panel: QWidget, is_shown: bool = True) -> None:
        if panel.isHidden() == is_shown:
            self.toggle_panel(panel)

    def toggle_panel(self, panel: QWidget) -> None:
        panel.setVisible(panel.isHidden())
        if panel is self.side:
            self._is_side_lent = False
        if self.columns.indexOf(panel) >= 0:
            self.share_out_width()
        self.panels_changed.emit()

    def _point_to_details(self) -> None:
        """Opening the panel unasked would shift the canvas under the pointer."""
        if self.state.selection and self.side.isHidden() and self.canvas_bar.isVisible() and not self.canvas.gesture:
            self.state.selection_changed.disconnect(self._point_to_details)
            self.canvas.show_notice("Details, above, has the figures of whatever you select.")
