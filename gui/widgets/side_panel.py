"""The panel beside the canvas: the details of what is selected, and a tab for each study that is open."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabBar, QTabWidget, QWidget

from ..state.qt_objects import configured
from .dialogs.base import Page
from .panels.widgets import button


class SidePanel(QTabWidget):
    wanted_width_changed = Signal()
    emptied = Signal()  # of studies

    def __init__(self, details: QWidget) -> None:
        super().__init__()
        configured(self, accessibleName="Side panel", tabBarAutoHide=True, documentMode=True)
        configured(self.tabBar(), accessibleName="Details and studies", drawBase=False)
        self.is_wide = False
        self.addTab(details, "Details")

    @property
    def pages(self) -> list[Page]:
        return [page for index in range(self.count()) if isinstance(page := self.widget(index), Page)]

    def open_page(self, page: Page) -> None:
        """In place of an earlier one with its title."""
        earlier = [each for each in self.pages if each.windowTitle() == page.windowTitle()]
        index = self.addTab(page, page.windowTitle())
        close = button("×", page.reject, f"Close {page.windowTitle()}", "flat")
        self.tabBar().setTabButton(index, QTabBar.ButtonPosition.RightSide, close)
        page.finished.connect(lambda: self._remove(page))
        self.setCurrentIndex(index)
        for each in earlier:
            each.accept()
        self._fit_pages()

    def close_page(self) -> bool:
        """The one on show, if any."""
        page = self.currentWidget()
        if not (isinstance(page, Page) and self.isVisible()):
            return False
        page.reject()
        return True

    def _remove(self, page: Page) -> None:
        self.removeTab(self.indexOf(page))
        self._fit_pages()
        if not self.pages:
            self.emptied.emit()

    def _fit_pages(self) -> None:
        """The width holds while tabs are switched."""
        is_wide = any(page.is_wide for page in self.pages)
        if is_wide != self.is_wide:
            self.is_wide = is_wide
            self.wanted_width_changed.emit()
