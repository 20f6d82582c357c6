"""A figure for a document: a title, key figures, the topology or a chart, a legend and the assumptions."""

from dataclasses import dataclass, field

import numpy as np
from PySide6.QtCore import QRectF

from ....model import Report
from ....model.formats.embedded import png_with_scenario, svg_with_scenario
from ....model.formats.scenario_file import scenario_text
from ....model.present.charts.marks import Chart
from ....model.present.diagram.diagram import View
from ....model.present.diagram.scene import Look, Scene
from ....model.present.diagram.wires import Rect
from ....model.present.inspection.headline import assumptions_line, key_figures, scenario_title, verdict_sentence
from ..charts.frame import Frame, wanted_height_px
from ..charts.painter import paint_chart
from ..highlights import paint_notes
from ..ink import Ink
from ..key_figures import FIGURES_HEIGHT, paint_figures
from ..legend import LEGEND_HEIGHT, legend_rows, paint_legend
from ..lettering import wrapped
from ..painter import paint_scene
from ..theme import THEMES
from .backends import Picture, render
from .options import SIZES_PX, THEME_NAMES

_MARGIN = 22
_MAX_TITLE_LINES = 3
_ROOM_FOR_NOTES = 120  # half above the picture and half below


@dataclass(frozen=True)
class FigureOptions:
    title: str | None = None  # None is the scenario's own; empty is no title
    legend: bool = True
    key_figures: bool = True
    assumptions: bool = True
    look: Look = field(default_factory=Look)
    theme: str = THEME_NAMES[0]
    size: str = "page"
    scale: float = 2.0
    area: Rect | None = None  # of the hall; None is all of it
    chart: Chart | None = None  # in place of the topology
    carries_scenario: bool = True


def figure_of(report: Report, options: FigureOptions) -> Picture:
    scene, (width, fixed_height) = Scene(report, options.look), SIZES_PX[options.size]
    inner = width - 2 * _MARGIN
    own_title = f"{options.chart.title}: {scenario_title(report)}" if options.chart else scenario_title(report)
    title = own_title if options.title is None else options.title
    title_size = 22 if inner > 600 else 16
    title_lines = wrapped(title, inner, title_size, bold=True)[:_MAX_TITLE_LINES] if title else []
    shows_figures = options.key_figures and report.scenario.model is not None
    sentence, mood = verdict_sentence(report)
    sentence_lines = wrapped(sentence, inner, 12) if shows_figures else []
    footnote = wrapped(assumptions_line(report), inner, 10) if options.assumptions and report.scenario.model else []
    figures_height = FIGURES_HEIGHT * bool(shows_figures and key_figures(report))
    header = _MARGIN - 6 + len(title_lines) * 1.35 * title_size + figures_height + 17 * len(sentence_lines) + 8
    legend_height = LEGEND_HEIGHT * legend_rows(scene, inner) * (options.legend and not options.chart)
    footer = legend_height + 14 * len(footnote) + _MARGIN - 4
    area = options.area or scene.diagram.hall.bounds
    natural = min(inner * area[3] / area[2], 1.6 * area[3], 1.1 * width) + 12
    natural += _ROOM_FOR_NOTES * bool(report.scenario.notes and not options.area)
    if chart := options.chart:
        natural = wanted_height_px(chart, inner, 0.9 * inner)
    body = fixed_height - header - footer if fixed_height else max(natural, 140)
    view = View.fitting(area, inner + 12, body, margin_px=6, max_scale=np.inf if options.area else 1.6)

    def paint(ink: Ink) -> None:
        y = _MARGIN - 6.0
        for line in title_lines:
            ink.text(line, _MARGIN, y + 0.65 * title_size, title_size, bold=True)
            y += 1.35 * title_size
        if figures_height:
            paint_figures(ink, report, None, _MARGIN, y, inner)
        for i, line in enumerate(sentence_lines):
            ink.text(line, _MARGIN, y + figures_height + 10 + 17 * i, 12, mood)
        if options.chart:
            paint_chart(ink, Frame(options.chart, (_MARGIN, header, inner, body)))
        else:
            with ink.at(_MARGIN - 6, header):
                if options.area:
                    ink.painter.setClipRect(QRectF(0, 0, view.width_px, body))
                paint_scene(ink, scene, view)
                paint_notes(ink, scene, view)
        if legend_height:
            paint_legend(ink, scene, _MARGIN, header + body + LEGEND_HEIGHT / 2 + 2, inner, rows=4)
        for i, line in enumerate(footnote):
            ink.text(line, _MARGIN, header + body + legend_height + 11 + 14 * i, 10, "muted")

    theme = THEMES.get(options.theme, THEMES["light"])
    return Picture(
        title or scenario_title(report),
        width,
        round(header + body + footer),
        theme,
        paint,
        options.theme == "transparent",
        None if options.chart else (_MARGIN - 6, header, view),
    )


def figure_bytes(report: Report, options: FigureOptions, file_format: str) -> bytes:
    data = render(figure_of(report, options), file_format, options.scale)
    embed = {"png": png_with_scenario, "svg": svg_with_scenario}.get(file_format)
    return embed(data, scenario_text(report.scenario)) if embed and options.carries_scenario else data
