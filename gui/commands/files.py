"""Open, save and export."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QMimeData, QUrl
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtWidgets import QFileDialog, QMessageBox

from ...model import ShardscopeError, save
from ...model.catalog import data_folder
from ...model.diagram.chart_menu import CHART_TITLES, chart_of
from ...model.files.atomic import write_atomically
from ...model.files.importers.nvidia_smi import detect_this_machine
from ...model.files.importers.reading import Answers, Reading
from ...model.files.opening import read_file, recognise
from ...model.files.scenario_file import SUFFIX
from ...model.inspection.headline import scenario_title
from ...model.network.graph import graphml_bytes
from ..dialogs.base import message_box, show_error
from ..dialogs.export import ExportDialog, Subject
from ..dialogs.importing import ImportDialog
from ..export.figure import FigureOptions, figure_of
from ..export.render import render_image
from ..export.report import ask_and_write_report

if TYPE_CHECKING:
    from ..window import MainWindow

Answer = QMessageBox.StandardButton
_OPEN_FILTER = f"Anything Shardscope reads (*);;Scenarios (*{SUFFIX})"


def ask(window: "MainWindow", title: str, text: str, buttons: Answer) -> Answer:
    """The few questions that must be answered before anything else happens."""
    box = message_box(window, title, text, buttons)
    answer = Answer(box.exec())
    box.deleteLater()
    return answer


def may_discard(window: "MainWindow") -> bool:
    if window.document.history.isClean():
        return True
    answer = ask(
        window,
        "Unsaved changes",
        "Save the changes to this scenario first?",
        Answer.Save | Answer.Discard | Answer.Cancel,
    )
    return save_scenario(window) if answer == Answer.Save else answer == Answer.Discard


def suggested_stem(window: "MainWindow") -> Path:
    path = window.document.path
    return (
        path.with_suffix("")
        if path
        else Path(
            re.sub(r"[^\w.]+", "-", scenario_title(window.document.report).lower()).strip("-.")[:80] or "scenario"
        )
    )


def take_in(window: "MainWindow", read: Callable[[], Reading], path: Path | None = None) -> None:
    """A whole scenario replaces the open one. Anything else is laid over it, as an edit that can be undone."""
    document = window.document
    try:
        reading = read()
    except ShardscopeError as error:
        show_error(window, "Cannot open", str(error))
        return

    def apply(answers: Answers) -> None:
        scenario, notice = reading.apply(document.scenario, answers)
        document.commit("Import", scenario)
        document.noticed.emit(f"{reading.summary}. {notice}".strip())
        if reading.format == "nccl-tests":
            window.charts.show_measured()

    if reading.scenario:
        if may_discard(window):
            document.start_over(reading.scenario, path if reading.format == "scenario" else None)
    elif reading.questions or reading.assumptions or reading.warnings:
        ImportDialog(window, reading, window.state.theme, apply).open()
    else:
        try:
            apply({})
        except ShardscopeError as error:
            show_error(window, "Cannot open", str(error))


def open_path(window: "MainWindow", path: Path) -> None:
    take_in(window, partial(read_file, path), path.absolute())


def open_file(window: "MainWindow") -> None:
    name, _ = QFileDialog.getOpenFileName(window, "Open", str(suggested_stem(window).parent), _OPEN_FILTER)
    if name:
        open_path(window, Path(name))


def take_mime(window: "MainWindow", data: QMimeData | None) -> None:
    files = [url.toLocalFile() for url in data.urls() if url.isLocalFile()] if data else []
    if files:
        open_path(window, Path(files[0]))
    elif data and data.text().strip():
        take_in(window, partial(recognise, data.text().encode(errors="replace")))
    else:
        window.document.refused.emit("There is no text or file to paste.")


def detect(window: "MainWindow") -> None:
    window.canvas.show_notice("Asking nvidia-smi…")
    window.detecting.start(lambda _: detect_this_machine())


def finish_detecting(window: "MainWindow", reading: Reading) -> None:
    window.canvas.clear_notice()
    take_in(window, lambda: reading)


def open_data_folder(window: "MainWindow") -> None:
    try:
        data_folder().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        show_error(window, "Cannot open", f"Cannot create {data_folder()}: {error.strerror}.")
        return
    window.document.noticed.emit(
        f"Your own gpus, systems, models and lessons go in folders of those names in {data_folder()}"
    )
    QDesktopServices.openUrl(QUrl.fromLocalFile(data_folder()))


def paste(window: "MainWindow") -> None:
    take_mime(window, QGuiApplication.clipboard().mimeData())


def save_to(window: "MainWindow", path: Path) -> bool:
    try:
        save(window.document.scenario, path)
    except ShardscopeError as error:
        show_error(window, "Cannot save", str(error))
        return False
    window.document.mark_saved(path.absolute())
    return True


def save_as(window: "MainWindow") -> bool:
    name, _ = QFileDialog.getSaveFileName(
        window, "Save as", f"{suggested_stem(window)}{SUFFIX}", f"Scenarios (*{SUFFIX})"
    )
    if name and not name.endswith(SUFFIX):
        name += SUFFIX  # the file dialog has not asked about this name
        if (
            Path(name).exists()
            and ask(window, "Save as", f"{Path(name).name} exists. Replace it?", Answer.Yes | Answer.No) != Answer.Yes
        ):
            return False
    return bool(name) and save_to(window, Path(name))


def save_scenario(window: "MainWindow") -> bool:
    document = window.document
    if document.path is None:
        return save_as(window)
    if document.has_changed_on_disk():
        text = (
            f"{document.path.name} has changed on disk since it was opened. Overwrite it? No saves under another name."
        )
        answer = ask(window, "Changed on disk", text, Answer.Yes | Answer.No | Answer.Cancel)
        if answer != Answer.Yes:
            return answer == Answer.No and save_as(window)
    return save_to(window, document.path)


def export_figure(window: "MainWindow") -> None:
    request, subjects = (
        window.charts.request(),
        dict[str, Subject]({"The whole system": None, "The current view": window.canvas.view.world}),
    )
    if area := window.canvas.scene.area_of(window.state.selection):
        subjects["The selection"] = area
    subjects |= {f"Chart: {title.lower()}": partial(chart_of, name, request) for name, title in CHART_TITLES.items()}
    ExportDialog(window, window.document.report, window.state.look, subjects, suggested_stem(window)).open()


def export_report(window: "MainWindow") -> None:
    try:
        ask_and_write_report(window, [window.document.report], suggested_stem(window))
    except ShardscopeError as error:
        show_error(window, "Cannot export", str(error))


def export_graphml(window: "MainWindow") -> None:
    name, _ = QFileDialog.getSaveFileName(
        window, "Export the topology", f"{suggested_stem(window)}.graphml", "GraphML (*.graphml)"
    )
    try:
        if name:
            write_atomically(name, graphml_bytes(window.document.scenario))
    except ShardscopeError as error:
        show_error(window, "Cannot export", str(error))


def copy_image(window: "MainWindow") -> None:
    options = FigureOptions(
        look=window.state.look,
        theme=window.state.theme.name,
        area=None if window.canvas.is_fitted else window.canvas.view.world,
    )
    QGuiApplication.clipboard().setImage(render_image(figure_of(window.document.report, options), options.scale))
    window.document.noticed.emit("The figure is on the clipboard.")
