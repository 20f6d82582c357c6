"""Small widgets and layouts that the panels and dialogs share."""

from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeyEvent, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QScrollArea,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from ...state.entry import after_typing
from ...state.qt_objects import configured


def label(text: str = "", role: str = "", wraps: bool = False) -> QLabel:
    """Plain text always: a name from a user's file must not be read as markup."""
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wraps)
    widget.setProperty("role", role)
    if wraps:  # or one long word, such as a model's name, sets the least width of the whole window
        widget.setMinimumWidth(1)
    return widget


def set_role(widget: QWidget, role: str) -> None:
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().polish(widget)


def button(text: str, on_click: Callable[[], Any], tip: str = "", role: str = "") -> QToolButton:
    name = text if len(text) > 2 else tip  # a screen reader cannot make much of × or ›
    widget = configured(QToolButton(), text=text.replace("&", "&&"), toolTip=tip, accessibleName=name)
    widget.setProperty("role", role)
    # A click on a tool button leaves the focus, and so the typed text, where it is.
    widget.clicked.connect(lambda: after_typing(widget, on_click))
    return widget


def action_button(action: QAction) -> QToolButton:
    widget = configured(QToolButton(), accessibleName=action.iconText())
    widget.setDefaultAction(action)
    return widget


class Choice(QComboBox):
    """A drop-down of values with titles."""

    def __init__(
        self, name: str, options: Iterable[tuple[Any, str]] = (), on_choice: Callable[[Any], Any] | None = None
    ) -> None:
        super().__init__()
        configured(self, accessibleName=name, maxVisibleItems=32, focusPolicy=Qt.FocusPolicy.StrongFocus)
        self._values: list[Any] = []
        self.set_options(options)
        if on_choice:
            self.activated.connect(lambda: on_choice(self.value()))

    def set_options(self, options: Iterable[tuple[Any, str]]) -> None:
        pairs = list(options)
        if pairs != [(value, self.itemText(i)) for i, value in enumerate(self._values)]:
            self._values = [value for value, _ in pairs]
            self.clear()
            self.addItems([title for _, title in pairs])
            self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)

    def value(self) -> Any:
        return self._values[self.currentIndex()] if self.currentIndex() >= 0 else None

    def set_value(self, value: Any) -> None:
        self.setCurrentIndex(self._values.index(value) if value in self._values else -1)

    def shrinkable(self) -> Self:
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(4)
        return self

    def wheelEvent(self, e: QWheelEvent) -> None:
        """Scrolling a panel must not change whatever passes under the pointer."""
        if self.hasFocus():
            super().wheelEvent(e)
        else:
            e.ignore()


class Ticks(Choice):
    """A drop-down in which any number of the options are ticked. Its first line sums them up."""

    def __init__(self, name: str, options: Iterable[tuple[str, str]], none_title: str) -> None:
        super().__init__(name)
        self._titles, self._none_title = dict(options), none_title
        self._ticked: list[str] = []
        self.activated.connect(self._toggle)

    def value(self) -> list[str]:
        return self._ticked

    def set_value(self, value: Iterable[str]) -> None:
        self._ticked = ticked = [key for key in self._titles if key in value]
        listed = ", ".join(self._titles[key] for key in ticked)
        summary = "all" if len(ticked) == len(self._titles) else listed or self._none_title
        marked = ((key, f"{'☑' if key in ticked else '☐'} {title}") for key, title in self._titles.items())
        self.set_options([(None, summary), *marked])
        self.setCurrentIndex(0)

    def _toggle(self, index: int) -> None:
        if index:
            self.set_value(set(self._ticked) ^ {list(self._titles)[index - 1]})

    def keyPressEvent(self, e: QKeyEvent) -> None:
        """A key would tick an option unseen."""
        if e.key() in (Qt.Key.Key_Space, Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.showPopup()
        else:
            e.ignore()

    def wheelEvent(self, e: QWheelEvent) -> None:
        e.ignore()


Item = QWidget | QLayout | None  # None is a stretch
_Box = TypeVar("_Box", bound=QBoxLayout)
_NO_MARGINS = 0, 0, 0, 0


def _filled(layout: _Box, items: Iterable[Item], margins: tuple[int, ...], spacing: int, grows: Item) -> _Box:
    layout.setContentsMargins(*margins)
    layout.setSpacing(spacing)
    for item in items:
        stretch = 1 if item is grows else 0
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item, stretch)
        else:
            layout.addWidget(item, stretch)
    return layout


def row(*items: Item, margins: tuple[int, ...] = _NO_MARGINS, spacing: int = 6, grows: Item = None) -> QHBoxLayout:
    """`grows` is the item that takes the spare room."""
    return _filled(QHBoxLayout(), items, margins, spacing, grows)


def column(*items: Item, margins: tuple[int, ...] = _NO_MARGINS, spacing: int = 6, grows: Item = None) -> QVBoxLayout:
    return _filled(QVBoxLayout(), items, margins, spacing, grows)


def holding(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def replace_content(area: QScrollArea, layout: QLayout) -> None:
    if earlier := area.takeWidget():
        earlier.deleteLater()  # a click on it may still be under way
    area.setWidget(holding(layout))


class Fold(QWidget):
    """A title that shows or hides what is under it. It starts closed, with a summary beside the title."""

    def __init__(self, title: str, content: QWidget) -> None:
        super().__init__()
        self.title, self._content = title, content
        self._handle = button(title, lambda: self.set_open(not self.is_open), role="flat")
        configured(self._handle, toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextBesideIcon, iconSize=QSize(9, 9))
        self.summary = label(wraps=True)
        self.summary.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        heading = row(self._handle, self.summary, grows=self.summary)
        heading.setAlignment(self._handle, Qt.AlignmentFlag.AlignLeft)
        self.setLayout(column(heading, content, spacing=2))
        self.set_open(False)

    @property
    def is_open(self) -> bool:
        return not self._content.isHidden()

    def set_open(self, is_open: bool) -> None:
        self._content.setVisible(is_open)
        self.summary.setVisible(not is_open)
        self._handle.setArrowType(Qt.ArrowType.DownArrow if is_open else Qt.ArrowType.RightArrow)
