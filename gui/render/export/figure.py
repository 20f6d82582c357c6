"""A figure for a document: a title, key figures, the topology or a chart, a legend and the assumptions."""

import math
from dataclasses import dataclass, field

from ....model import Report, ShardscopeError
from ....model.core.units import plural
from ....model.formats.embedded import png_with_scenario, svg_with_scenario
from ....model.formats.scenario_file import scenario_text
from ....model.present.charts.marks import Chart
from ....model.present.diagram.pieces import model_pieces
from ....model.present.diagram.scene import Look, Scene
from ....model.present.diagram.wires import Rect
from ....model.present.inspection.headline import job_verdict
from ....model.present.inspection.pairs import pair_names, pair_title
from ....model.present.inspection.sections import Selection
from ....model.present.inspection.summaries import assumptions_line, job_summary, scenario_title
from ..callouts import MAX_CALLOUTS
from ..charts.frame import Frame, wanted_height_px
from ..charts.painter import paint_chart
from ..pieces import paint_pieces
from ..recording import Recorder
from ..theme import THEMES
from .backends import render
from .body import Body, body_of
from .options import DEFAULT_SCALE, MAX_WIDTH_MM, MIN_WIDTH_MM, SIZES, THEME_NAMES, Size
from .panel import Framing
from .picture import Picture, width_px_of, without_hidden_words
from .words import Type, paint_key_figures, paint_paragraph, type_for

_MAX_TITLE_LINES, _MAX_LINES = 3, 12
_MAX_HEIGHT_WIDTHS = 1.15


@dataclass(frozen=True)
class FigureOptions:
    title: str | None = None  # None is the scenario's own; empty is no title
    legend: bool = True
    key_figures: bool = True
    assumptions: bool = True
    look: Look = field(default_factory=Look)
    theme: str = THEME_NAMES[0]
    size: str = "page"
    width_mm: float | None = None  # in place of the size's own; a slide keeps its shape
    scale: float = DEFAULT_SCALE
    area: Rect | None = None  # of the hall; None is all of it
    selection: Selection = field(default_factory=Selection)
    unfolded: frozenset[int] = frozenset()  # in the schematic
    chart: Chart | None = None  # in place of the topology
    shows_model: bool = False  # likewise
    before: Report | None = None  # to stand beside the report
    carries_scenario: bool = True

    @property
    def shows_topology(self) -> bool:
        return not (self.chart or self.shows_model)

    @property
    def paper(self) -> Size:
        size, width_mm = SIZES[self.size], self.width_mm
        if width_mm is None:
            return size
        if not MIN_WIDTH_MM <= width_mm <= MAX_WIDTH_MM:
            raise ShardscopeError(f"A figure can be from {MIN_WIDTH_MM} to {MAX_WIDTH_MM:,} mm wide, not {width_mm:g}.")
        return Size("", width_mm, size.height_mm and size.height_mm * width_mm / size.width_mm)

    @property
    def width_px(self) -> int:
        return width_px_of(self.paper.width_mm, self.paper.zoom)


def default_title(report: Report, options: FigureOptions) -> str:
    if options.before:
        return pair_title(options.before, report)
    title = scenario_title(report)
    return f"{options.chart.title}: {title}" if options.chart else title


def _paint_heading(ink: Recorder, report: Report, options: FigureOptions, width: float, sizes: Type) -> float:
    title = default_title(report, options) if options.title is None else options.title
    y = paint_paragraph(ink, title, 0, width, sizes.title, "text", _MAX_TITLE_LINES, bold=True)
    if options.key_figures and report.scenario.model is not None:
        y = paint_key_figures(ink, report, options.before, y + 3 if y else 0, width, sizes)
        if options.before is None:  # or else each half has its own
            sentence, mood = job_verdict(report)
            y = paint_paragraph(ink, sentence, y, width, sizes.body, mood, _MAX_LINES)
    return y + 0.8 * sizes.body if y else 0


def _footnote(report: Report, options: FigureOptions) -> str:
    reports = [each for each in (options.before, report) if each and each.scenario.model and options.assumptions]
    lines = [assumptions_line(each) for each in reports]
    if len(reports) == 2 and job_summary(reports[0]) != job_summary(reports[1]):
        first, second = pair_names(*reports)
        lines[0] = f"{first}: {job_summary(reports[0])}. {second}:"
    else:
        lines = lines[-1:]
    if (left_out := len(report.scenario.notes) - MAX_CALLOUTS) > 0 and options.shows_topology:
        lines.append(f"Up to {MAX_CALLOUTS} notes are drawn, which leaves out {plural(left_out, 'note')}.")
    return " ".join(lines)


def _chart_body(chart: Chart, framing: Framing, is_fixed: bool) -> Body:
    ink, width, room_px = Recorder(framing.theme), framing.width_px, framing.max_height_px
    height = wanted_height_px(chart, width, 0.9 * width, framing.text_px)
    if is_fixed:
        height = min(1.6 * height, room_px)
    paint_chart(ink, Frame(chart, (0, 0, width, height), framing.text_px))
    return Body(ink.shapes, [], height)


def _model_body(scene: Scene, framing: Framing, is_fixed: bool) -> Body:
    if (shards := scene.report.shards) is None or not len(scene.placement):
        raise ShardscopeError("There is no model to draw. " + " ".join(scene.report.problems[:1]))
    height_px = framing.max_height_px if is_fixed else max(0.55 * framing.width_px, 260)
    ink, layout = Recorder(framing.theme), model_pieces(shards, framing.width_px, height_px)
    with ink.layer("Model"):
        paint_pieces(ink, scene, layout, framing.text_px)
    return Body(ink.shapes, [], layout.height_px)


def _compose(report: Report, options: FigureOptions, paper: Size) -> Picture:
    theme, width_px = THEMES.get(options.theme, THEMES["light"]), width_px_of(paper.width_mm, paper.zoom)
    sizes, margin = type_for(width_px), round(width_px * (0.025 if paper.height_mm else 0.014))
    width, heading, foot = width_px - 2 * margin, Recorder(theme), Recorder(theme)
    with heading.layer("Heading"), foot.layer("Footnote"):
        heading_px = _paint_heading(heading, report, options, width, sizes)
        foot_px = paint_paragraph(foot, _footnote(report, options), 4, width, sizes.small, "muted", _MAX_LINES)
    if not foot.shapes:
        foot_px = 0
    page_px = round(width_px * paper.height_mm / paper.width_mm) if paper.height_mm else 0
    room_px = max(page_px - 2 * margin - heading_px - foot_px, 60) if page_px else _MAX_HEIGHT_WIDTHS * width
    framing = Framing(theme, width, room_px, sizes.body, options.selection, options.area, options.unfolded)
    if options.chart:
        body = _chart_body(options.chart, framing, bool(page_px))
    elif options.shows_model:
        body = _model_body(Scene(report, options.look._replace(shards=True)), framing, bool(page_px))
    else:
        reports = [each for each in (options.before, report) if each]
        body = body_of(reports, options.look, framing, options.legend, options.key_figures, bool(page_px))
    height_px = max(math.ceil(2 * margin + heading_px + body.height_px + foot_px - 0.5), page_px)
    top = (height_px + heading_px - foot_px - body.height_px) / 2
    shapes = [
        shape.moved(margin, y)
        for block, y in ((heading, margin), (body, top), (foot, height_px - margin - foot_px))
        for shape in block.shapes
    ]
    return Picture(
        options.title or default_title(report, options),
        width_px,
        height_px,
        paper.width_mm,
        paper.zoom,
        theme,
        None if options.theme == "transparent" else theme.colour("canvas"),
        without_hidden_words(shapes),
        [part.moved(margin, top) for part in body.parts],
        body.hall and (body.hall[0] + margin, body.hall[1] + top, body.hall[2]),
    )


def figure_of(report: Report, options: FigureOptions) -> Picture:
    """A slide that is too full for its large type takes the ordinary one."""
    picture = _compose(report, options, paper := options.paper)
    if paper.height_mm and paper.zoom > 1 and picture.height_mm > paper.height_mm + 0.5:
        return _compose(report, options, paper._replace(zoom=1))
    return picture


def figure_bytes(report: Report, options: FigureOptions, file_format: str) -> bytes:
    """A before-and-after figure carries neither of its scenarios."""
    data = render(figure_of(report, options), file_format, options.scale)
    embed = {"png": png_with_scenario, "svg": svg_with_scenario}.get(file_format)
    carries = options.carries_scenario and options.before is None
    return embed(data, scenario_text(report.scenario)) if embed and carries else data
