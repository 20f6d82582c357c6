"""The open scenario: its report, its undo history, and the preview that a drag shows in its place."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from ..model import Report, Scenario, ShardscopeError, evaluate
from ..model.adapt import Adapted
from ..model.scenario import Packed

_UNDO_STEPS = 500


def _digest(path: Path | None) -> str | None:
    try:
        return path and hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return None


class _Change(QUndoCommand):
    def __init__(self, label: str, before: Scenario, after: Scenario, show: Callable[[Scenario], None]) -> None:
        super().__init__(label)
        self._before, self._after, self._show = Packed(before), Packed(after), show

    def undo(self) -> None:
        self._show(self._before.unpacked())

    def redo(self) -> None:
        self._show(self._after.unpacked())


class Document(QObject):
    changed = Signal()  # the scenario itself
    shown_changed = Signal()  # the report on show, which may be a preview
    noticed = Signal(str)
    refused = Signal(str)
    replaced = Signal()  # by another document altogether
    saved = Signal()  # or opened: the path has changed

    def __init__(self, scenario: Scenario, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.history = QUndoStack(self, undoLimit=_UNDO_STEPS)
        self.path: Path | None = None
        self.digest: str | None = None  # of that file, as it was last read or written
        self.report: Report = evaluate(scenario)
        self.shown: Report = self.report
        self.baseline: Report | None = None

    @property
    def scenario(self) -> Scenario:
        return self.report.scenario

    @property
    def is_previewing(self) -> bool:
        return self.shown is not self.report

    def preview(self, scenario: Scenario | None) -> None:
        """None, or the scenario itself, ends the preview."""
        wanted = scenario or self.scenario
        if wanted != self.shown.scenario:
            self.shown = self.report if wanted == self.scenario else evaluate(wanted)
            self.shown_changed.emit()

    def commit(self, label: str, scenario: Scenario) -> None:
        if scenario == self.scenario:
            self.preview(None)
            return
        if scenario != self.shown.scenario:
            self.shown = evaluate(scenario)  # before the history hears of it, in case this raises
        self.history.push(_Change(label, self.scenario, scenario, self._show))

    def edit(self, label: str, change: Callable[[Scenario], Scenario | Adapted]) -> bool:
        """Applies a pure edit. If it is refused, the user hears why and nothing changes."""
        try:
            result = change(self.scenario)
        except ShardscopeError as error:
            self.refused.emit(str(error))
            return False
        scenario, notice = result if isinstance(result, Adapted) else (result, "")
        self.commit(label, scenario)
        if notice:
            self.noticed.emit(notice)
        return True

    def start_over(self, scenario: Scenario, path: Path | None) -> None:
        """The baseline stays for another of the user's files, which they may want to compare with it."""
        self.replaced.emit()
        self.baseline = self.baseline if path else None
        self._show(scenario)
        self.history.clear()
        self.mark_saved(path)

    def mark_saved(self, path: Path | None) -> None:
        self.path, self.digest = path, _digest(path)
        self.history.setClean()
        self.saved.emit()

    def has_changed_on_disk(self) -> bool:
        """A file that is gone has nothing left to lose."""
        return _digest(self.path) not in (self.digest, None)

    def set_baseline(self, report: Report | None) -> None:
        self.baseline = report
        self.changed.emit()
        self.shown_changed.emit()

    def _show(self, scenario: Scenario) -> None:
        self.report = self.shown = self.shown if self.shown.scenario == scenario else evaluate(scenario)
        self.changed.emit()
        self.shown_changed.emit()
