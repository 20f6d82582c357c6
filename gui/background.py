"""Work that can outlast a frame. It runs off the event loop, the latest request wins, and it can be cancelled."""

import threading
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QObject, Signal

from ..model import ShardscopeError
from ..model.progress import Progress
from .heap import return_freed_memory
from .qt_objects import timer

_POLL_MS = 25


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
        return_freed_memory()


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
        if run.is_alive():
            self.progressed.emit(run.share)
            return
        self.cancel()
        if isinstance(run.error, ShardscopeError):
            self.failed.emit(str(run.error))
        elif run.error:
            raise run.error
        else:
            self.finished.emit(run.result)
