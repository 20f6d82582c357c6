"""A report, as HTML or Markdown, on a scenario or on a comparison of two."""

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from ....model import Report, ShardscopeError, budget, compare
from ....model.engine.explain import explain, figures_of
from ....model.formats.atomic import write_atomically
from ....model.formats.tables import markdown_escaped, markdown_text, plain_line
from ....model.present.charts.chart_menu import ChartRequest, chart_of
from ....model.present.charts.marks import Chart
from ....model.present.inspection.headline import key_figures, verdict_sentence
from ....model.present.inspection.pairs import pair_title
from ....model.present.inspection.sections import Section, Table
from ....model.present.inspection.spec_sheet import overview, sources_section
from ....model.present.inspection.step_facts import memory_section, time_section
from ....model.present.inspection.summaries import assumptions_line, scenario_title
from .backends import format_of
from .figure import FigureOptions, figure_bytes
from .moves import moves_between
from .options import REPORT_FORMATS, SCREEN_WIDTH_MM
from .web_font import CSS_FAMILIES, font_faces

_MEDIA_TYPES = {"svg": "svg+xml", "png": "png"}
_STYLE = """
body { font-size: 15px; line-height: 1.5; color: #182030; max-width: 1000px; margin: 2em auto; padding: 0 1em; }
h2 { border-bottom: 1px solid #cfd5df; margin-top: 1.8em; }
img { max-width: 100%; height: auto; }
table { border-collapse: collapse; margin: 0.6em 0 1.2em; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: 3px 22px 3px 0; border-bottom: 1px solid #e9edf3; }
th { color: #5a667c; }
"""


class Heading(NamedTuple):
    level: int
    text: str


class Image(NamedTuple):
    description: str
    draw: Callable[[str], bytes]  # in the format given


Block = Heading | Image | Table | str | list[str]  # a string is a paragraph, and a list is bulleted


def _picture(report: Report, chart: Chart | None = None, before: Report | None = None) -> Iterator[Block]:
    if chart is None or chart.marks:
        options = FigureOptions(title="", key_figures=False, assumptions=False, width_mm=SCREEN_WIDTH_MM, scale=2)
        options = replace(options, chart=chart, before=before, carries_scenario=chart is None)
        yield Image(chart.title if chart else scenario_title(report), partial(figure_bytes, report, options))


def _section(section: Section, level: int, columns: tuple[str, str]) -> Iterator[Block]:
    yield Heading(level, section.title)
    if section.rows:
        yield Table(section.title, list(columns), [[row.label, row.value] for row in section.rows])
    if section.remark:
        yield section.remark


def _scenario_blocks(report: Report, level: int) -> Iterator[Block]:
    figures = key_figures(report)
    yield verdict_sentence(report)[0]
    if figures:
        yield Table("Key figures", [figure.name for figure in figures], [[figure.text for figure in figures]])
    yield from _picture(report)
    for section, columns, charts in (
        (time_section(report), ("Cause", "Time"), ("time", "timeline", "latency")),
        (memory_section(report), ("Part", "Memory"), ("memory",)),
    ):
        if section:
            yield from _section(section, level, columns)
            for name in charts:
                yield from _picture(report, chart_of(name, ChartRequest(report)))
    if report.scenario.budget.tokens and report.runnable:
        study = budget(report.scenario)
        yield from (Heading(level, "Budget"), study.summary, study.table)
    if report.scenario.model:
        notes = [
            note
            for key in ("step_time_s", "tpot_s", "mfu", "memory")
            if key in figures_of(report)
            for note in explain(report, key).assumptions
        ]
        yield Heading(level, "Assumptions")
        yield assumptions_line(report)
        yield [note for note in dict.fromkeys(notes) if note not in assumptions_line(report)]
    yield from _section(overview(report.cluster), level, ("System", ""))
    yield from _section(sources_section(report.cluster), level, ("Figures", "Source"))


def _title(reports: Sequence[Report]) -> str:
    return pair_title(*reports) if len(reports) == 2 else scenario_title(reports[0])


def _blocks(reports: Sequence[Report]) -> Iterator[Block]:
    yield Heading(1, _title(reports))
    if len(reports) == 1:
        yield from _scenario_blocks(reports[0], 2)
        return
    study = compare(*(report.scenario for report in reports))
    yield from (f"{study.table.title}.", study.summary, *_picture(reports[0], study.chart), study.table)
    if len(moves_between(*reports)):
        yield from _picture(reports[1], before=reports[0])
    for letter, report in zip("AB", reports, strict=True):
        yield Heading(2, f"{letter}: {scenario_title(report)}")
        yield from _scenario_blocks(report, 3)


def _data_url(image: Image, file_format: str) -> str:
    return f"data:image/{_MEDIA_TYPES[file_format]};base64,{base64.b64encode(image.draw(file_format)).decode()}"


def _html(block: Block, address_of: Callable[[Image], str]) -> str:
    def tagged(tag: str, *texts: str) -> str:
        return "".join(f"<{tag}>{escape(plain_line(text))}</{tag}>" for text in texts)

    match block:
        case Heading():
            return tagged(f"h{block.level}", block.text)
        case Image():
            return f'<p><img alt="{escape(block.description)}" src="{address_of(block)}"></p>'
        case Table():
            return (
                f"<table><tr>{tagged('th', *block.columns)}</tr>"
                + "".join(f"<tr>{tagged('td', *row)}</tr>" for row in block.rows)
                + "</table>"
            )
        case list():
            return f"<ul>{tagged('li', *block)}</ul>"
    return tagged("p", block)


def _markdown(block: Block, address_of: Callable[[Image], str]) -> str:
    match block:
        case Heading():
            return f"{'#' * block.level} {markdown_escaped(block.text)}"
        case Image():
            return f"![{markdown_escaped(block.description)}]({address_of(block)})"
        case Table():
            return markdown_text(block).rstrip()
        case list():
            return "\n".join(f"- {markdown_escaped(text)}" for text in block)
    return markdown_escaped(block)


def report_bytes(reports: Sequence[Report], file_name: str, address_of: Callable[[Image], str] | None = None) -> bytes:
    """Of one report or two. The images are inside the file, unless `address_of` keeps them elsewhere."""
    if format_of(file_name, REPORT_FORMATS) == "md":
        address_of = address_of or partial(_data_url, file_format="png")  # most renderers refuse an inline SVG
        return ("\n\n".join(_markdown(block, address_of) for block in _blocks(reports)) + "\n").encode()
    address_of = address_of or partial(_data_url, file_format="svg")
    body = "\n".join(_html(block, address_of) for block in _blocks(reports))
    style = f"{font_faces(body)}\nbody {{ font-family: {CSS_FAMILIES}; }}{_STYLE}"
    head = f'<meta charset="utf-8"><title>{escape(_title(reports))}</title><style>{style}</style>'
    return f'<!DOCTYPE html>\n<html lang="en">{head}\n{body}\n</html>\n'.encode()


def storing_beside(name: str) -> Callable[[Image], str]:
    """Image files go in a folder beside the report. They are named by their content, so an older report stays whole."""
    folder = Path(name).with_name(f"{Path(name).stem}-images")

    def stored(image: Image) -> str:
        svg = image.draw("svg")
        file = folder / f"{hashlib.sha256(svg).hexdigest()[:12]}.svg"
        try:
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise ShardscopeError(f"Cannot make the folder {folder}: {error.strerror}. Nothing was changed.") from error
        write_atomically(file, svg)
        return quote(f"{folder.name}/{file.name}")

    return stored


def write_report(reports: Sequence[Report], name: str, with_image_files: bool = False) -> None:
    write_atomically(name, report_bytes(reports, name, storing_beside(name) if with_image_files else None))
