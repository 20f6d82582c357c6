import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog
from shardscope.gui.render.application import application
from shardscope.gui.state.entry import Entry
from shardscope.gui.widgets.dialogs import questions
from shardscope.gui.window import MainWindow
from shardscope.model import save
from shardscope.model.present.diagram.wires import middle

NO_KEYS = Qt.KeyboardModifier.NoModifier
LEFT = Qt.MouseButton.LeftButton


class Driver:
    """Works a window through mouse and key events, as a user would."""

    def __init__(self, window):
        self.window, self.canvas, self.document = window, window.canvas, window.document

    def point(self, world):
        QApplication.processEvents()
        return QPoint(*(round(value * self.canvas.magnification) for value in middle(self.canvas.view.rects_px(world))))

    def gpu(self, device):
        QApplication.processEvents()
        x, y = middle(self.canvas.drawing.device_rects_px(self.canvas.view)[device])
        return QPoint(round(x * self.canvas.magnification), round(y * self.canvas.magnification))

    def hover(self, point, keys=NO_KEYS, widget=None):
        widget = widget or self.canvas
        QApplication.sendEvent(
            widget,
            QMouseEvent(
                QEvent.Type.MouseMove,
                QPointF(point),
                widget.mapToGlobal(QPointF(point)),
                Qt.MouseButton.NoButton,
                LEFT,
                keys,
            ),
        )
        QApplication.processEvents()

    def carry(self, start, end, keys=NO_KEYS, widget=None):
        QTest.mousePress(widget or self.canvas, LEFT, keys, start)
        self.hover(end, keys, widget)

    def release(self, widget=None):
        QTest.mouseRelease(widget or self.canvas, LEFT)

    def drag(self, start, end, keys=NO_KEYS, widget=None):
        self.carry(start, end, keys, widget)
        self.release(widget)

    def click(self, point, keys=NO_KEYS):
        QTest.mouseClick(self.canvas, LEFT, keys, point)

    def press(self, keys):
        QApplication.processEvents()  # a dialog that has just closed may still be about to take the focus away
        self.window.activateWindow()
        assert QTest.qWaitForWindowActive(self.window)
        QTest.keySequence(self.window, keys)
        QApplication.processEvents()

    def type_in(self, field, text):
        """Over what is there, and without Enter."""
        field.window().activateWindow()
        assert QTest.qWaitForWindowActive(field.window())
        field.setFocus()
        field.selectAll()
        QTest.keyClicks(field, text)

    def press_at_focus(self, keys):
        QTest.keySequence(QApplication.focusWidget(), keys)
        QApplication.processEvents()

    def run(self, command):
        assert self.window.commands[command].isEnabled()
        self.window.commands[command].trigger()
        QApplication.processEvents()

    def looks(self):
        """The entries of the Show menu."""
        menu = self.window.canvas_bar.look_menu
        menu.aboutToShow.emit()
        return {action.text(): action for action in menu.actions() if action.text()}

    @property
    def dialog(self):
        return [dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible()][-1]

    def answer(self, text):
        QTest.keyClicks(self.dialog.focusWidget(), text)
        QTest.keyClick(self.dialog.focusWidget(), Qt.Key.Key_Return)

    @property
    def placement(self):
        return self.document.report.placement.tolist()


@pytest.fixture(scope="session")
def qapp():
    return application()


@pytest.fixture
def open_window(qtbot):
    windows = []

    def start(scenario, size=(1366, 768), is_plain=False):
        windows.append(window := MainWindow(scenario))
        window.resize(*size)
        if not is_plain:  # as someone who knows the app keeps it
            window.toggle_panel(window.side)
            for title in ("Batch", "Memory", "Suggestions"):
                window.setup.folds[title].set_open(True)
        window.show()
        qtbot.waitExposed(window)
        return Driver(window)

    yield start
    for window in windows:
        for entry in window.findChildren(Entry):
            entry.revert()
        window.document.history.setClean()
        window.close()
        window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def answering(monkeypatch):
    """Returns the titles of the questions asked."""

    def prepare(*answers):
        asked, left = [], list(answers)
        monkeypatch.setattr(questions, "ask", lambda _window, title, *_: asked.append(title) or left.pop(0))
        return asked

    return prepare


@pytest.fixture
def stored(scenario_of, tmp_path):
    (tmp_path / "work").mkdir()
    save(scenario_of(tp=2), path := tmp_path / "work" / "mine.shardscope")
    return path


@pytest.fixture
def choose_file(monkeypatch):
    def choose(path):
        for name in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, name, lambda *_: (str(path), ""))
        return path

    return choose
