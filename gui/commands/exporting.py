"""Figures, reports and graphs."""

from functools import partial

from ...model import ShardscopeError
from ...model.formats.graph import graphml_bytes
from ...model.present.charts.chart_menu import CHART_TITLES, chart_of
from ..render.export.figure import FigureOptions
from ..widgets.dialogs.base import show_error
from ..widgets.dialogs.export import ExportDialog, Subject, copy_figure
from ..widgets.dialogs.files import ask_where_to_save, write_when_made
from ..widgets.dialogs.report import ask_and_write_report
from ..widgets.workspace import Workspace
from .saving import suggested_stem


def export_figure(window: Workspace) -> None:
    request, subjects = (
        window.charts.request(),
        dict[str, Subject]({"The whole system": None, "The current view": window.canvas.view.world}),
    )
    if area := window.canvas.scene.area_of(window.state.selection):
        subjects["The selection"] = area
    subjects |= {f"Chart: {title.lower()}": partial(chart_of, name, request) for name, title in CHART_TITLES.items()}
    ExportDialog(window, window.document.report, window.state.look, subjects, suggested_stem(window)).open()


def export_report(window: Workspace) -> None:
    try:
        ask_and_write_report(window, [window.document.report], suggested_stem(window))
    except ShardscopeError as error:
        show_error(window, "Cannot export", str(error))


def export_graphml(window: Workspace) -> None:
    name, _ = ask_where_to_save(
        window, "Export the topology", f"{suggested_stem(window)}.graphml", "GraphML (*.graphml)"
    )
    try:
        if name:
            write_when_made(name, partial(graphml_bytes, window.document.scenario))
    except ShardscopeError as error:
        show_error(window, "Cannot export", str(error))


def copy_image(window: Workspace) -> None:
    options = FigureOptions(
        look=window.state.look,
        theme=window.state.theme.name,
        area=None if window.canvas.is_fitted else window.canvas.view.world,
    )
    copy_figure(window.document.report, options)
    window.document.noticed.emit("The figure is on the clipboard.")
