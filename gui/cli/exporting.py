"""The command export, and the flags of a figure, which compare has too."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ...model import Report, ShardscopeError, evaluate
from ...model.core.records import choose
from ...model.core.units import parse_ranges
from ...model.formats.atomic import write_atomically
from ...model.formats.graph import graphml_bytes
from ...model.network.algorithms import Operation
from ...model.present.charts.chart_menu import CHART_TITLES, ChartRequest, chart_of
from ...model.present.diagram.scene import ColourBy, Look, Scene
from ...model.present.inspection.facts import selected_devices
from ...model.present.inspection.places import find_place
from ...model.present.inspection.sections import Selection
from ...model.present.playback.collective import CollectivePlayback, Way
from ...model.present.playback.step import play_step
from ..render.export.options import (
    DEFAULT_SCALE,
    FIGURE_FORMATS,
    LAYERS,
    REPORT_FORMATS,
    SIZES,
    SPEEDS,
    THEME_NAMES,
    VIEWS,
)
from .given_scenario import scenario_from
from .output import add_force_flag, check_outputs, print_json, print_lines
from .qt_guard import require_qt
from .scenario_flags import add_scenario_flags


def add_commands(command: Any) -> None:
    parser = command("export", _export, "draw a figure, with no display")
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="scenarios; with several, the output's name needs {name}"
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FIG.svg",
        help=".svg, .png, .pdf or .drawio; .html or .md for a report; .gif for an animation; .graphml for the topology",
    )
    add_force_flag(parser)
    add_report_flags(parser)
    group = add_figure_flags(parser)
    group.add_argument("--area", metavar="PLACE", help='GPUs such as 0-15, or "rack 3", or "bottleneck"')
    group.add_argument("--highlight", metavar="PLACE", help="as for --area; two GPUs show the route between them")
    group.add_argument(
        "--chart", choices=(*CHART_TITLES, "model"), help="in place of the topology; model shows how it is cut"
    )
    group.add_argument(
        "--no-scenario", action="store_true", help="leave out the scenario, which an SVG or PNG otherwise carries"
    )
    group.add_argument(
        "--play",
        choices=("step", *get_args(Operation)),
        default="step",
        help="what a GIF shows; a collective runs on --area",
    )
    group.add_argument("--algorithm", choices=("ring", "tree", "nvls"), help="of the collective in a GIF or a chart")
    group.add_argument("--speed", type=float, choices=SPEEDS, default=1, help="of a GIF")
    add_scenario_flags(parser)


def add_figure_flags(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("figure")
    group.add_argument("--title", help="an empty one leaves the title out")
    group.add_argument("--theme", choices=THEME_NAMES, default=THEME_NAMES[0])
    group.add_argument("--size", choices=SIZES, default="page", help="170 mm wide, 85 mm wide, or 16:9")
    group.add_argument("--width-mm", type=float, metavar="MM", help="the printed width, in place of the size's own")
    group.add_argument(
        "--scale",
        type=float,
        default=DEFAULT_SCALE,
        help=f"a PNG's resolution, in units of 96 pixels to the inch; by default {DEFAULT_SCALE:g}",
    )
    group.add_argument("--view", choices=VIEWS, help="by default the detailed one, if it is legible at that width")
    group.add_argument(
        "--layers", default=",".join(LAYERS), metavar="LIST", help=f"some of {','.join(LAYERS)}; by default all"
    )
    group.add_argument("--colour-by", choices=get_args(ColourBy), default="stage")
    group.add_argument("--traffic", choices=("tp", "pp", "dp", "cp", "ep"), help="show this traffic alone")
    group.add_argument("--rack-view", choices=("wiring", "elevation"))
    for name, meaning in (("legend", "legend"), ("key-figures", "key figures"), ("assumptions", "assumptions line")):
        group.add_argument(f"--no-{name}", action="store_true", help=f"leave out the {meaning}")
    return group


def add_report_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--image-files", action="store_true", help="keep a report's images in a folder beside it, as GitHub needs"
    )


def _selection(place: str | None, report: Report) -> Selection:
    if not place:
        return Selection()
    if place.strip()[:1].isdigit():
        return Selection(devices=tuple(parse_ranges(place, report.cluster.devices)))
    return find_place(report, place)


def _chosen_devices(arguments: argparse.Namespace, report: Report) -> Sequence[int]:
    return selected_devices(report, _selection(arguments.area, report)) or range(report.cluster.devices)


def figure_options(arguments: argparse.Namespace, **more: Any) -> Any:
    """From the flags of `add_figure_flags`. Qt must have been started."""
    from ..render.export.figure import FigureOptions

    layers = {choose(name, LAYERS, "layer") for name in arguments.layers.split(",") if name.strip()}
    elevation = arguments.rack_view and arguments.rack_view == "elevation"
    shown: dict[str, Any] = {field: name in layers for name, field in LAYERS.items()}
    return FigureOptions(
        title=arguments.title,
        legend=not arguments.no_legend,
        key_figures=not arguments.no_key_figures,
        assumptions=not arguments.no_assumptions,
        look=Look(arguments.colour_by, arguments.traffic, elevation, view=arguments.view, **shown),
        theme=arguments.theme,
        size=arguments.size,
        width_mm=arguments.width_mm,
        scale=arguments.scale,
        **more,
    )


def _options(arguments: argparse.Namespace, report: Report) -> Any:
    options = figure_options(
        arguments, selection=_selection(arguments.highlight, report), carries_scenario=not arguments.no_scenario
    )
    if arguments.chart == "model":
        options = replace(options, shows_model=True)
    elif arguments.chart:
        request = ChartRequest(
            report,
            devices=_chosen_devices(arguments, report),
            operation="all_reduce" if arguments.play == "step" else arguments.play,
            algorithm=arguments.algorithm,
            width_px=options.width_px,
        )
        options = replace(options, chart=chart_of(arguments.chart, request))
    if arguments.area and arguments.view == "schematic":
        raise ShardscopeError("--area crops the detailed view. To open a place in the schematic, use --highlight.")
    return replace(
        options, area=arguments.area and Scene(report, options.look).area_of(_selection(arguments.area, report))
    )


def _animation(arguments: argparse.Namespace, report: Report) -> bytes:
    from ..render.export.animation import gif_bytes, shoot

    if arguments.view == "schematic":
        raise ShardscopeError("A GIF plays on the detailed view: leave out --view schematic.")
    options = _options(arguments, report)
    diagram = Scene(report, options.look).diagram
    if arguments.play == "step":
        return gif_bytes(shoot(report, play_step(diagram, report), options, arguments.speed))
    playback = CollectivePlayback(diagram, _chosen_devices(arguments, report), arguments.play, Way(arguments.algorithm))
    return gif_bytes(shoot(report, playback, replace(options, area=None), arguments.speed))


def _export(arguments: argparse.Namespace) -> None:
    files = arguments.files or [None]
    outputs = [arguments.output.replace("{name}", Path(file or "figure").stem) for file in files]
    if len(set(outputs)) < len(outputs):
        raise ShardscopeError(
            "Several scenarios need different outputs: put {name} in the name, as in -o 'figures/{name}.svg'."
        )
    reports = [evaluate(scenario_from(arguments, file)) for file in files]
    require_qt(for_window=False)
    from ..render.export.backends import format_of
    from ..render.export.figure import figure_bytes
    from ..render.export.report import write_report

    kind = format_of(arguments.output, (*FIGURE_FORMATS, *REPORT_FORMATS, "graphml", "gif"))
    check_outputs(arguments, outputs, kind, files)
    for report, output in zip(reports, outputs, strict=True):
        if kind in FIGURE_FORMATS:
            write_atomically(output, figure_bytes(report, _options(arguments, report), kind))
        elif kind == "gif":
            write_atomically(output, _animation(arguments, report))
        elif kind in REPORT_FORMATS:
            write_report([report], output, arguments.image_files)
        else:
            write_atomically(output, graphml_bytes(report.scenario))
    if arguments.json:
        print_json({"written": outputs})
    else:
        print_lines("\n".join(f"Wrote {output}" for output in outputs))
