"""Figures, reports and graphs."""

from dataclasses import replace
from functools import partial

from ...model import ShardscopeError
from ...model.formats.graph import graphml_bytes
from ...model.present.charts.chart_menu import CHART_TITLES, ChartRequest, chart_of
from ..render.export.figure import FigureOptions
from ..render.export.options import SCREEN_WIDTH_MM
from ..widgets.dialogs.base import show_error
from ..widgets.dialogs.export import ExportDialog, Subject, copy_figure
from ..widgets.dialogs.files import ask_where_to_save, write_when_made
from ..widgets.dialogs.report import ask_and_write_report
from ..widgets.workspace import Workspace
from .saving import suggested_stem


def _with_chart(name: str, request: ChartRequest, options: FigureOptions) -> FigureOptions:
    return replace(options, chart=chart_of(name, request._replace(width_px=options.width_px)))


def export_figure(window: Workspace) -> None:
    document, state, request = window.document, window.state, window.charts.request()
    subjects: dict[str, Subject] = {"The whole system": lambda options: options}
    if not window.canvas.is_schematic:  # which is always whole
        subjects["The current view"] = partial(replace, area=window.canvas.view.world)
    if state.selection and (area := window.canvas.scene.area_of(state.selection)):
        subjects["The selection"] = partial(replace, area=area)
    if document.baseline and document.baseline.scenario != document.scenario:
        subjects["Before and after"] = partial(replace, before=document.baseline)
    if len(document.report.placement):
        subjects["The model, cut into shards"] = partial(replace, shows_model=True)
    subjects |= {f"Chart: {title.lower()}": partial(_with_chart, name, request) for name, title in CHART_TITLES.items()}
    look = state.look._replace(view="schematic" if window.canvas.is_schematic else None)
    start = FigureOptions(look=look, selection=state.selection, unfolded=state.unfolded)
    ExportDialog(window, document.report, start, subjects, suggested_stem(window)).open()


def export_report(window: Workspace) -> None:
    try:
        ask_and_write_report(window, [window.document.report], suggested_stem(window))
    except ShardscopeError as error:
        show_error(window, "Cannot export", str(error))


def export_graphml(window: Workspace) -> None:
    suggestion = f"{suggested_stem(window)}.graphml"
    name, _ = ask_where_to_save(window, "Export the topology", suggestion, "GraphML (*.graphml)")
    try:
        if name:
            write_when_made(name, partial(graphml_bytes, window.document.scenario))
    except ShardscopeError as error:
        show_error(window, "Cannot export", str(error))


def copy_image(window: Workspace) -> None:
    canvas, state = window.canvas, window.state
    options = FigureOptions(
        look=state.look._replace(view="schematic" if canvas.is_schematic else "detailed"),
        theme=state.theme.name,
        width_mm=SCREEN_WIDTH_MM,
        scale=2,
        area=None if canvas.is_fitted or canvas.is_schematic else canvas.view.world,
        selection=state.selection,
        unfolded=state.unfolded,
    )
    copy_figure(window.document.report, options)
    window.document.noticed.emit("The figure is on the clipboard.")
