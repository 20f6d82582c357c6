"""Presenter mode: full screen, light, large, and nothing but the canvas, the key figures and the lesson."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray
from PySide6.QtWidgets import QWidget

from ...render.theme import LIGHT, Theme

if TYPE_CHECKING:
    from ..workspace import Workspace

_SCREEN_LINES_PX = 500  # the interface is scaled as if the screen were this tall


class Presenter:
    def __init__(self, window: "Workspace") -> None:
        self._window = window
        self._before: tuple[Theme, float, QByteArray, list[QWidget]] | None = None

    @property
    def is_on(self) -> bool:
        return self._before is not None

    def toggle(self) -> None:
        if not self.leave():
            self._enter()

    def _enter(self) -> None:
        window = self._window
        panels = window.menuBar(), window.setup, window.charts, window.side, window.canvas_bar
        self._before = (
            window.state.theme,
            window.state.scale,
            window.saveGeometry(),
            [panel for panel in panels if not panel.isHidden()],
        )
        for panel in panels:
            panel.hide()
        window.state.set_theme(LIGHT)
        window.state.set_scale(max(window.screen().size().height() / _SCREEN_LINES_PX, window.state.scale))
        window.setGeometry(window.screen().geometry())  # where no window manager answers the request below
        window.showFullScreen()
        window.share_out_width()
        window.canvas.setFocus()

    def leave(self) -> bool:
        before, self._before, window = self._before, None, self._window
        if before:
            theme, scale, geometry, panels = before
            window.state.set_theme(theme)
            window.state.set_scale(scale)
            window.showNormal()
            window.restoreGeometry(geometry)
            for panel in panels:
                panel.setVisible(panel is not window.setup or window.lesson.isHidden())
            window.setup.setVisible(window.lesson.isHidden())
            window.share_out_width()
        return before is not None
