"""One Open for a file, a drop, a paste or this machine."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QMimeData, QUrl
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtWidgets import QFileDialog

from ...model import Scenario, ShardscopeError
from ...model.core.catalog import data_folder
from ...model.formats.importers.nvidia_smi import detect_this_machine
from ...model.formats.importers.reading import Answers, ImportResult
from ...model.formats.opening import place_in_order, read_file, recognise
from ...model.formats.scenario_file import SUFFIX
from ...model.present.inspection.summaries import scenario_title
from ..state.background import wait_for
from ..state.preferences import note_recent
from ..widgets.dialogs.base import show_error
from ..widgets.dialogs.diagnosis import DiagnosisDialog
from ..widgets.dialogs.importing import ImportDialog
from ..widgets.workspace import Workspace
from .saving import may_discard, suggested_stem
from .teaching import resume, start_lesson

_DIAGNOSED_FORMATS = ("megatron-log", "nccl-log", "p2p-matrix", "nvlink-status")
_OPEN_FILTER = f"Anything Shardscope reads (*);;Scenarios (*{SUFFIX})"


def take_in(
    window: Workspace,
    read: Callable[[], ImportResult],
    path: Path | None = None,
    then: Callable[[], Any] = lambda: None,
) -> None:
    """A whole scenario replaces the open one. Anything else is laid over it, as an edit that can be undone."""
    try:
        reading = wait_for("Reading", lambda _: read())
        if path:
            note_recent(path)
        if reading.lesson:
            start_lesson(window, reading.lesson)
            return
    except ShardscopeError as error:
        show_error(window, "Cannot open", str(error))
        return

    if reading.scenario is None:
        _lay_over(window, reading, then)
        return
    digest = window.document.digest
    if not may_discard(window):
        return
    if path and window.document.digest != digest:  # the answer was Save, perhaps to this very file
        take_in(window, read, path, then)
        return
    _start_over(window, reading.scenario, path if reading.format == "scenario" else None)
    then()


def _start_over(window: Workspace, scenario: Scenario, path: Path | None) -> None:
    document = window.document
    document.start_over(scenario, path)
    if scenario.hand_in:
        resume(window, scenario)
    elif document.baseline:
        document.noticed.emit(f"Changes are from the baseline, {scenario_title(document.baseline)}.")


def _lay_over(window: Workspace, reading: ImportResult, then: Callable[[], Any]) -> None:
    """At once, unless there is something to ask or to warn of."""
    document = window.document

    def apply(answers: Answers) -> None:
        scenario, notice = reading.apply(document.scenario, answers)
        window.lesson.leave()
        document.commit("Import", scenario)
        document.noticed.emit(f"{reading.summary}. {notice}".strip())
        if reading.format == "nccl-tests":
            window.show_panel(window.charts)
            window.charts.show_measured()
        if reading.format in _DIAGNOSED_FORMATS:
            open_diagnosis(window)
        then()

    if reading.questions or reading.assumptions or reading.warnings:
        ImportDialog(window, reading, document.scenario, window.state.theme, apply).open()
        return
    try:
        apply({})
    except ShardscopeError as error:
        show_error(window, "Cannot open", str(error))


def open_path(window: Workspace, path: Path) -> None:
    take_in(window, partial(read_file, path), path.absolute())


def open_paths(window: Workspace, paths: list[Path]) -> None:
    """Several files add up, in the order in which they build on each other."""
    if len(paths) == 1:
        open_path(window, paths[0])
        return
    try:
        readings = wait_for("Reading", lambda _: sorted(map(read_file, paths), key=place_in_order))
    except ShardscopeError as error:
        show_error(window, "Cannot open", str(error))
        return

    def take_next() -> None:
        if readings:
            take_in(window, partial(readings.pop, 0), then=take_next)

    take_next()


def open_diagnosis(window: Workspace) -> None:
    window.open_page(DiagnosisDialog(window, window.document, window.state, partial(open_file, window)))


def open_file(window: Workspace) -> None:
    name, _ = QFileDialog.getOpenFileName(window, "Open", str(suggested_stem(window).parent), _OPEN_FILTER)
    if name:
        open_path(window, Path(name))


def take_mime(window: Workspace, data: QMimeData | None) -> None:
    files = [url.toLocalFile() for url in data.urls() if url.isLocalFile()] if data else []
    if files:
        open_paths(window, [Path(file) for file in files])
    elif data and data.text().strip():
        take_in(window, partial(recognise, data.text().encode(errors="replace")))
    else:
        window.document.refused.emit("There is no text or file to paste.")


def detect(window: Workspace) -> None:
    window.canvas.show_notice("Asking nvidia-smi…")
    window.detecting.start(lambda _: detect_this_machine())


def finish_detecting(window: Workspace, reading: ImportResult) -> None:
    window.canvas.clear_notice()
    take_in(window, lambda: reading)


def open_data_folder(window: Workspace) -> None:
    try:
        data_folder().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        show_error(window, "Cannot open", f"Cannot create {data_folder()}: {error.strerror}.")
        return
    window.document.noticed.emit(
        f"Your own gpus, systems, models and lessons go in folders of those names in {data_folder()}"
    )
    QDesktopServices.openUrl(QUrl.fromLocalFile(data_folder()))


def paste(window: Workspace) -> None:
    take_mime(window, QGuiApplication.clipboard().mimeData())
