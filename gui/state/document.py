"""The open scenario: its report, its undo history, and the preview that a drag shows in its place."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from ...model import Report, Scenario, ShardscopeError
from ...model.analysis.adapt import Adapted
from ...model.engine.evaluator import Evaluator
from ...model.present.diagram.scene import Look, Scene
from ...model.scenario.packed import Packed
from .background import wait_for
from .qt_objects import timer

_UNDO_STEPS = 500
_SETTLE_MS = 16

Edit = Callable[[Scenario], Scenario | Adapted]


def edited(scenario: Scenario, change: Edit) -> Adapted:
    result = change(scenario)
    return result if isinstance(result, Adapted) else Adapted(result, "")


def _ready_to_show(scenario: Scenario) -> tuple[Report, Evaluator]:
    """The report, with the slow parts of its picture in their caches, and an evaluator that is ready for a drag."""
    evaluator = Evaluator()
    report = evaluator.evaluate(scenario)
    Scene(report, Look()).prepare()
    return report, evaluator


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
    shown_settled = Signal()  # the same, but a frame later during a drag: for what is slow and not under the pointer
    noticed = Signal(str)
    refused = Signal(str)
    replaced = Signal()  # by another document altogether
    saved = Signal()  # or opened: the path has changed
    typing_changed = Signal()

    def __init__(self, scenario: Scenario, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.history = QUndoStack(self, undoLimit=_UNDO_STEPS)
        self.path: Path | None = None
        self.digest: str | None = None  # of that file, as it was last read or written
        self._evaluator = Evaluator()
        self.report: Report = self._evaluator.evaluate(scenario)
        self.shown: Report = self.report
        self._baseline: Report | None = None
        self.typing: Edit | None = None  # what a field would do if its text were committed now
        self._settling = timer(self, _SETTLE_MS, self.shown_settled.emit, once=True)
        self.shown_changed.connect(self._settle)

    @property
    def scenario(self) -> Scenario:
        return self.report.scenario

    @property
    def is_previewing(self) -> bool:
        return self.shown is not self.report

    @property
    def baseline(self) -> Report | None:
        """Among several jobs, the one that has the selected job's name."""
        jobs = self._baseline.jobs if self._baseline else []
        if len(jobs) == 1 == len(self.report.jobs):
            return jobs[0]
        return next((job for job in jobs if job.name == self.report.name), None)

    @property
    def reference(self) -> Report | None:
        """What the figures on show are set against."""
        return self.report if self.is_previewing else self.baseline

    def evaluated(self, scenario: Scenario) -> Report:
        """It is quick for one that differs from the open scenario by a drop."""
        return self._evaluator.evaluate(scenario)

    def select_job(self, number: int) -> None:
        """Edits, figures and studies are then about that job. This is no change, and is neither saved nor undone."""
        if number != self.report.number:
            self.report = self.shown = self.report.jobs[number]
            self.changed.emit()
            self.shown_changed.emit()

    def preview(self, scenario: Scenario | None) -> None:
        """None, or the scenario itself, ends the preview."""
        wanted = scenario or self.scenario
        if wanted != self.shown.scenario:
            self.preview_report(self.report if wanted == self.scenario else self.evaluated(wanted))

    def preview_report(self, report: Report) -> None:
        self.shown = report
        self.shown_changed.emit()

    @property
    def is_settled(self) -> bool:
        return not self._settling.isActive()

    def _settle(self) -> None:
        if not self.is_previewing:
            self._settling.stop()
            self.shown_settled.emit()
        elif self.is_settled:
            self._settling.start()

    def commit(self, label: str, scenario: Scenario) -> None:
        if scenario == self.scenario:
            self.preview(None)
            return
        if scenario != self.shown.scenario:
            self.shown = self._evaluator.evaluate(scenario)  # before the history hears of it, in case this raises
        self.history.push(_Change(label, self.scenario, scenario, self._show))

    def apply(self, label: str, change: Edit) -> None:
        """Applies a pure edit, or raises ShardscopeError and changes nothing."""
        before = self.scenario

        def work(_progress: object) -> tuple[tuple[Report, Evaluator] | None, str]:
            scenario, notice = edited(before, change)
            ready = None if scenario == before else _ready_to_show(scenario)
            return ready, notice

        ready, notice = wait_for(label, work)
        if ready:
            self.shown, self._evaluator = ready
        self.commit(label, self.shown.scenario if ready else before)
        if notice:
            self.noticed.emit(notice)

    def edit(self, label: str, change: Edit) -> bool:
        """Applies a pure edit. If it is refused, the user hears why and nothing changes."""
        try:
            self.apply(label, change)
        except ShardscopeError as error:
            self.refused.emit(str(error))
            return False
        return True

    def note_typing(self, change: Edit) -> None:
        self.typing = change
        self.typing_changed.emit()

    def forget_typing(self) -> None:
        if self.typing:
            self.typing = None
            self.typing_changed.emit()

    def start_over(self, scenario: Scenario, path: Path | None) -> None:
        """The baseline stays for another of the user's files, which they may want to compare with it."""
        self.replaced.emit()
        self._baseline = self._baseline if path else None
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
        self._baseline = report
        self.changed.emit()
        self.shown_changed.emit()

    def _show(self, scenario: Scenario) -> None:
        if self.shown.scenario != scenario:
            self.shown, self._evaluator = wait_for("Working", lambda _: _ready_to_show(scenario), can_cancel=False)
        self.report = self.shown
        self.changed.emit()
        self.shown_changed.emit()
