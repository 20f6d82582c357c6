"""Unsaved work outlives a kill. Each running copy keeps its own file in the data folder, under a lock."""

import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QLockFile, QObject

from ...model import Scenario, ShardscopeError, load
from ...model.core.catalog import data_folder
from ...model.core.text import read_text
from ...model.formats.atomic import write_atomically
from ...model.formats.scenario_file import SUFFIX, scenario_from_text, scenario_text
from .background import Background
from .document import Document, edited
from .qt_objects import timer

_DELAY_MS = 250


def _folder() -> Path:
    return data_folder() / "recovery"


def _lock_for(file: Path) -> QLockFile:
    lock = QLockFile(str(file.with_suffix(".lock")))
    lock.setStaleLockTime(0)  # a lock is stale only when its process has gone, however old it is
    return lock


class Orphan(NamedTuple):
    """Work left by a copy that died. Its lock is held, so no other copy offers it too."""

    scenario: Scenario
    path: Path | None
    digest: str | None  # of that file, when the dead copy last read or wrote it
    file: Path
    lock: QLockFile

    def discard(self) -> None:
        with suppress(OSError):
            self.file.unlink()
        self.lock.unlock()


def orphans() -> Iterator[Orphan]:
    for file in sorted(_folder().glob(f"*{SUFFIX}")):
        lock = _lock_for(file)
        # A kill can leave a lock empty, which Qt takes for a live one. It does not remove one that is really held.
        if not (lock.tryLock(0) or (lock.removeStaleLockFile() and lock.tryLock(0))):
            continue
        try:
            text = read_text(file)
            path, digest = json.loads(text.partition("\n")[0].removeprefix("#"))
            orphan = Orphan(scenario_from_text(text), path and Path(path), digest, file, lock)
        except (ValueError, TypeError):  # from a newer release, or already taken by another copy: leave it be
            lock.unlock()
            continue
        with suppress(ShardscopeError):
            if orphan.path and load(orphan.path) == orphan.scenario:
                orphan.discard()
                continue
        yield orphan


class Recovery(QObject):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._document = document
        self._file = _folder() / f"{secrets.token_hex(8)}{SUFFIX}"
        self._lock = _lock_for(self._file)
        self._has_complained = False
        self._timer = timer(self, _DELAY_MS, self.keep, once=True)
        self._typing = Background(self)
        self._typing.finished.connect(self._write)
        for signal in (document.changed, document.history.cleanChanged, document.typing_changed):
            signal.connect(self._schedule)
        document.saved.connect(self.keep)

    def _schedule(self) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def keep(self) -> bool:
        """Whether the document is now safe from a kill. Text that is being typed follows, and stays in its field."""
        scenario, typing = self._document.scenario, self._document.typing
        self._typing.cancel()
        if self._document.history.isClean():
            self.clear()
        if typing:
            self._typing.start(lambda _: edited(scenario, typing).scenario)
        return self._document.history.isClean() or self._write(scenario)

    def _write(self, scenario: Scenario) -> bool:
        document = self._document
        try:
            _folder().mkdir(parents=True, exist_ok=True)
            if not (self._lock.isLocked() or self._lock.tryLock(0)):
                raise OSError(0, "its lock cannot be made")
            origin = json.dumps([document.path and str(document.path), document.digest])
            write_atomically(self._file, f"#{origin}\n{scenario_text(scenario)}".encode())
        except (OSError, ShardscopeError) as error:
            if not self._has_complained:
                document.refused.emit(f"Unsaved work cannot be kept for recovery, so save often. {error}")
            self._has_complained = True
            return False
        return True

    def clear(self) -> None:
        self._timer.stop()
        self._typing.cancel()
        with suppress(OSError):
            self._file.unlink()
        self._lock.unlock()
