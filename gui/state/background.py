"""Work that can outlast a frame. It runs off the event loop, the latest request wins, and it can be cancelled."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QEventLoop, QObject, Qt, Signal
from PySide6.QtWidgets import QApplication, QLabel, QProgressBar, QProgressDialog

from ...model import ShardscopeError
from ...model.core.progress import Progress
from ..render.heap import return_freed_memory
from .qt_objects import timer

_POLL_MS = 25
_BLOCKING_S = 0.04  # most work ends within this, and needs no event loop
_QUIET_WAIT_S = 0.5  # a dialog for less would only flash

_Result = TypeVar("_Result")


class _Cancelled(Exception):
    pass


class _Run(threading.Thread):
    """It touches nothing of Qt's, so the widgets that wait for it may go away at any time."""

    def __init__(self, work: Callable[[Progress], Any]) -> None:
        super().__init__(daemon=True)
        self._work = work
        self.is_cancelled = False
        self.share = 0.0
        self.result: Any = None
        self.error: Exception | None = None

    def _progress(self, share: float) -> None:
        if self.is_cancelled:
            raise _Cancelled
        self.share = share

    def run(self) -> None:
        try:
            self.result = self._work(self._progress)
        except Exception as error:  # raised again on the event loop
            self.error = error
        if time.thread_time() > _BLOCKING_S:
            return_freed_memory()


class _Wait(QEventLoop):
    depth = 0  # how many commands are waiting

    def until_done(self, run: _Run, on_poll: Callable[[], Any], flags: QEventLoop.ProcessEventsFlag) -> None:
        """Or until `on_poll` returns True."""

        def check() -> None:
            if on_poll() or not run.is_alive():
                self.quit()

        poll = timer(self, 10, check)
        poll.start()
        _Wait.depth += 1
        try:
            self.exec(flags)
        finally:
            _Wait.depth -= 1
            poll.stop()
            poll.timeout.disconnect()  # Python cannot collect a cycle through Qt, and this one holds the result


def wait_for(title: str, work: Callable[[Progress], _Result], can_cancel: bool = True) -> _Result:
    """For work that a command cannot go on without. The window keeps painting, and long work can be cancelled.

    Keys and clicks are held back at first, and arrive in order once the command is done.
    """
    run, flags = _Run(work), QEventLoop.ProcessEventsFlag
    quiet_until_s = time.monotonic() + _QUIET_WAIT_S
    run.start()
    run.join(_BLOCKING_S)
    if run.is_alive():
        _Wait().until_done(run, lambda: can_cancel and time.monotonic() > quiet_until_s, flags.ExcludeUserInputEvents)
    if run.is_alive():
        _wait_with_progress(run, title)
    if run.error:
        raise run.error
    return run.result


def _wait_with_progress(run: _Run, title: str) -> None:
    dialog = QProgressDialog(f"{title}…", "Cancel", 0, 0, QApplication.activeWindow())
    dialog.setWindowTitle("Shardscope")
    dialog.setWindowModality(Qt.WindowModality.ApplicationModal)
    text, bar = dialog.findChild(QLabel), dialog.findChild(QProgressBar)
    assert text and bar
    text.setTextFormat(Qt.TextFormat.PlainText)
    dialog.show()

    def on_poll() -> bool:
        if run.share:
            bar.setRange(0, 100)
            bar.setValue(round(100 * run.share))
        return not dialog.isVisible()

    _Wait().until_done(run, on_poll, QEventLoop.ProcessEventsFlag.AllEvents)
    dialog.hide()
    dialog.deleteLater()
    if run.is_alive():
        run.is_cancelled = True
        raise ShardscopeError("Cancelled.")


class Background(QObject):
    progressed = Signal(float)
    finished = Signal(object)
    failed = Signal(str)
    busy_changed = Signal(bool)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._run: _Run | None = None
        self._timer = timer(self, _POLL_MS, self._poll)

    @property
    def is_busy(self) -> bool:
        return self._run is not None

    def start(self, work: Callable[[Progress], Any]) -> None:
        self.cancel()
        self._run = _Run(work)
        self._run.start()
        self._timer.start()
        self.busy_changed.emit(True)

    def cancel(self) -> bool:
        run, self._run = self._run, None
        if run:
            run.is_cancelled = True
            self._timer.stop()
            self.busy_changed.emit(False)
        return run is not None

    def _poll(self) -> None:
        run = self._run
        assert run
        if run.is_alive() or _Wait.depth:  # a result must not land in the middle of a command
            self.progressed.emit(run.share)
            return
        self.cancel()
        if isinstance(run.error, ShardscopeError):
            self.failed.emit(str(run.error))
        elif run.error:
            raise run.error
        else:
            self.finished.emit(run.result)
