"""The middle of a figure: one drawing, or one from before and one from after, and their legend."""

from collections.abc import Sequence
from typing import NamedTuple

from ....model import Report
from ....model.core.units import plural
from ....model.present.diagram.diagram import View
from ....model.present.diagram.scene import Look, Scene
from ....model.present.inspection.headline import job_verdict
from ....model.present.inspection.pairs import pair_names
from ..legend_drawing import LEGEND_HEIGHT, Entry, paint_entries
from ..lettering import MIN_TEXT_PX
from ..recording import Recorder, Shape
from .moves import bundles_of, moves_between, outline_moved, paint_arrows
from .notes import with_notes
from .panel import Framing, Panel
from .picture import Part
from .views import is_detailed, panels_of
from .words import paint_paragraph

_GUTTER_PX = 16
_MIN_HALF_PX = 285
_MAX_STACK_PX = 700  # with its words, a page's height
_SLACKS_PX = (2, 8, 32)  # by how much more than its excess a drawing is shrunk, at each try
_HALVES = ("before", "after")  # in the names of the parts


class Body(NamedTuple):
    shapes: list[Shape]
    parts: list[Part]
    height_px: float
    hall: tuple[float, float, View] | None = None


def _with_moves(panels: list[Panel], framing: Framing) -> list[Panel]:
    moves, marked = moves_between(*(panel.scene.report for panel in panels)), []
    for panel, is_after in zip(panels, (False, True), strict=True):
        panel, ink = panel.at_top(), Recorder(framing.theme)
        rects, unit_of = panel.device_rects + (*panel.corner, 0, 0), panel.scene.report.cluster.unit_of
        bundles = bundles_of(moves, rects, unit_of)
        with ink.layer("Moves"):
            outline_moved(ink, bundles, is_after)
            if is_after and bundles:
                paint_arrows(ink, bundles, panel.shapes, (framing.width_px, panel.height_px))
        marked.append(panel._replace(shapes=panel.shapes + ink.shapes))
    return marked


def _caption(reports: Sequence[Report], half: int, framing: Framing, has_verdict: bool) -> tuple[list[Shape], float]:
    ink, report, size_px = Recorder(framing.theme), reports[half], framing.text_px
    title = pair_names(*reports)[half]
    if half and (moved := len(moves_between(*reports))):
        title += f": {plural(moved, 'shard')} moved"
    with ink.layer("Heading"):
        ink.lines([(0, 1, framing.width_px, 1)], "border", 0.8)
        y = paint_paragraph(ink, title, 4, framing.width_px, size_px + 1, "text", 2, bold=True)
        if has_verdict and report.scenario.model:
            sentence, mood = job_verdict(report)
            y = paint_paragraph(ink, sentence, y, framing.width_px, size_px, mood, 8)
    return ink.shapes, y + 6


def _pair(scenes: Sequence[Scene], framing: Framing, has_verdicts: bool, is_fixed: bool) -> tuple[Body, list[Panel]]:
    """One above the other if the detailed view is legible so. With moves it may be tight, since it shows them all."""
    has_moves = len(moves_between(*(scene.report for scene in scenes))) > 0
    half = framing._replace(width_px=(framing.width_px - _GUTTER_PX) / 2)
    stacked = framing._replace(max_height_px=framing.max_height_px * (0.5 if is_fixed else 0.6))
    stacked = stacked._replace(min_gpu_px=0) if has_moves else stacked
    is_abreast = half.width_px >= _MIN_HALF_PX and (is_fixed or not is_detailed(scenes, stacked))
    framing = half if is_abreast else stacked
    captions = [_caption([scene.report for scene in scenes], i, framing, has_verdicts) for i in range(2)]
    tallest_px = max(height for _, height in captions)
    framing = framing._replace(max_height_px=max(framing.max_height_px - tallest_px, 40))
    panels = [with_notes(panel, framing) for panel in _with_moves(panels_of(scenes, framing), framing)]
    is_too_tall = sum(panel.height_px for panel in panels) > max(_MAX_STACK_PX, 1.3 * framing.width_px)
    if is_too_tall and has_moves and not is_abreast:  # the later drawing's arrows are enough
        panels[0] = panels[0]._replace(shapes=[], parts=[], legend=panels[1].legend)
    shapes, parts, y, height_px = [], [], 0.0, 0.0
    for i, (panel, (caption, caption_px)) in enumerate(zip(panels, captions, strict=True)):
        x, top = 0.0, y + caption_px
        if is_abreast:  # the drawings stand level, whatever is above them
            x = i * (framing.width_px + _GUTTER_PX)
            top = tallest_px + max(each.corner[1] for each in panels) - panel.corner[1]
        shapes += [*(shape.moved(x, y) for shape in caption), *panel.moved(x, top).shapes]
        parts += [Part(f"{_HALVES[i]} {name}", rect).moved(x, top) for name, rect in panel.parts]
        height_px = max(height_px, top + panel.height_px)
        if not is_abreast:
            y = height_px + _GUTTER_PX / 2 if panel.shapes else height_px
    return Body(shapes, parts, height_px), panels


def _single(scene: Scene, framing: Framing) -> tuple[Body, list[Panel]]:
    panel = with_notes(panels_of([scene], framing)[0], framing)
    return Body(panel.shapes, panel.parts, panel.height_px, panel.view and (*panel.corner, panel.view)), [panel]


def _one_legend(legends: Sequence[list[Entry]]) -> list[Entry]:
    """Of rows of colours the longest stays, and of chips' words the last. A tag must hold for every drawing."""
    kept: dict[object, Entry] = {}
    for entry in (entry for legend in legends[::-1] for entry in legend):
        key = (entry.kind, entry.text) if entry.kind in ("swatches", "words") else entry
        is_longer = entry.kind == "swatches" and len(entry.items) > len(kept.get(key, entry).items)
        if (key not in kept or is_longer) and (entry.kind != "tag" or all(entry in legend for legend in legends)):
            kept[key] = entry
    return list(kept.values())


def _with_legend(body: Body, panels: list[Panel], framing: Framing) -> Body:
    ink, entries = Recorder(framing.theme), _one_legend([panel.legend for panel in panels])
    top, size_px = body.height_px + 4, max(framing.text_px - 1, MIN_TEXT_PX)
    with ink.layer("Legend"):
        rows = paint_entries(ink, entries, 0, top + LEGEND_HEIGHT / 2, framing.width_px, size_px=size_px)
    return body._replace(shapes=body.shapes + ink.shapes, height_px=top + rows * LEGEND_HEIGHT) if rows else body


def body_of(
    reports: Sequence[Report], look: Look, framing: Framing, has_legend: bool, has_verdicts: bool, is_fixed: bool
) -> Body:
    """On a page of fixed height, the drawing is made smaller by what its legend and notes turn out to take."""
    scenes, room_px = [Scene(report, look) for report in reports], framing.max_height_px

    def drawn(max_height_px: float) -> Body:
        own = framing._replace(max_height_px=max_height_px)
        body, panels = _single(scenes[0], own) if len(scenes) == 1 else _pair(scenes, own, has_verdicts, is_fixed)
        return _with_legend(body, panels, own) if has_legend else body

    allowed_px, body = room_px, drawn(room_px)
    for slack_px in _SLACKS_PX:
        excess_px = body.height_px - room_px
        if not is_fixed or excess_px <= 0:
            break
        allowed_px = max(min(allowed_px, body.height_px) - excess_px - slack_px, 40)
        body = drawn(allowed_px)
    return body
