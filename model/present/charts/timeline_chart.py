"""The slowest pipeline's passes, stage by stage, with each stage's traffic in a lane beneath them."""

from functools import partial

import numpy as np

from ...core.arrays import Flags, Floats
from ...core.units import seconds_text
from ...cost.exchange import When
from ...cost.site import CAUSES
from ...engine.report import Report
from ...engine.timeline import MAX_PASSES_A_STAGE, Timeline, timeline_of
from ...engine.timing import Timing
from ...engine.titles import CAUSE_TITLES, PASS_TITLES
from ...workload.schedules.schedule import Pass
from ..inspection.sections import Explain
from .marks import CAUSE_COLOURS, Axis, Bars, Chart, Mark, Ticks, empty_chart, rows_axis, time_axis

_PASSES = {  # the letters are those of Qi et al. 2023, arXiv:2401.10241
    Pass.FORWARD: ("F", "c6"),
    Pass.BACKWARD: ("B", "c0"),
    Pass.INPUT_GRADIENT: ("B", "c9"),
    Pass.WEIGHT_GRADIENT: ("W", "text"),
}
_PASS_PX = 22  # the mean width at which even the short passes have room for their numbers
_MAX_STAGES_WITH_LANES, _MAX_STRIPES = 32, 400
# The top and bottom of a bar within its stage's row.
_PASS_BAND, _LANE_BAND = (-0.46, 0.16), (0.2, 0.4)
_LONE_BAND = -0.42, 0.42  # for passes with no lane beneath them
_WHOLE_BAND = -0.5, 0.5  # where there are too many stages for gaps


def _pass_bars(line: Timeline, kind: Pass, band: tuple[float, float], is_serving: bool) -> Bars:
    chosen, (letter, colour) = line.kind == kind, _PASSES[kind]
    columns = line.stage, line.start_s, line.end_s, line.microbatch + 1
    stages, starts_s, ends_s, numbers = (values[chosen] for values in columns)
    title = "Decode" if is_serving else PASS_TITLES[kind]

    def tip(i: int) -> str:
        return f"{title}: micro-batch {numbers[i]} on stage {stages[i] + 1}, {seconds_text(ends_s[i] - starts_s[i])}"

    is_lettered = (line.kind == Pass.WEIGHT_GRADIENT).any() and kind != Pass.BACKWARD
    name = f"{letter}: {title.lower()}" if is_lettered else title
    return Bars(
        name, colour, starts_s, ends_s, stages + band[0], stages + band[1], None, lambda i: [str(numbers[i])], tip
    )


def _stripes(line: Timeline, band: tuple[float, float]) -> Bars:
    """On the passes of every second chunk of a stage."""
    keys = line.stage * (line.chunk.max() + 1) + line.chunk
    held, place = np.unique(keys, return_inverse=True)
    is_second = (place - np.searchsorted(held, keys - line.chunk)) % 2 == 1
    upper = line.stage[is_second] + band[0] + 0.05
    return Bars("", "canvas", line.start_s[is_second], line.end_s[is_second], upper, upper + 0.05)


def _traffic_s(timing: Timing, when: When, replica: int) -> dict[str, Floats]:
    """For each stage."""
    layout = timing.program.shards.layout
    return {
        cause: np.asarray(time_s).reshape(layout.pp, layout.dp)[:, replica]
        for cause, time_s in timing.traffic_s(when).items()
    }


def _spread_s(line: Timeline, stage_s: Floats, takes_part: Flags) -> Floats:
    """A stage's time for one micro-batch, shared equally among its passes that take part."""
    passes = np.bincount(line.stage, takes_part, len(stage_s)) / line.microbatches_shown
    return takes_part * (stage_s / np.maximum(passes, 1e-9))[line.stage]


def _lane_spans(timing: Timing, line: Timeline, update_starts_s: Floats) -> dict[str, Floats]:
    """For each kind of traffic, the starts, the ends and the stages of its bars.

    A pass has collectives in every layer. They are summed and drawn at the end of the pass, with its send last.
    """
    each = _traffic_s(timing, timing.program.phase, line.replica)
    causes = sorted(each, key=lambda cause: cause == "pp")
    sends, computes = line.next_stage != line.stage, line.kind != Pass.WEIGHT_GRADIENT
    lengths_s = {cause: _spread_s(line, each[cause], sends if cause == "pp" else computes) for cause in causes}
    rest_s, spans = sum(lengths_s.values()), {}
    for cause, length_s in lengths_s.items():
        starts_s = np.maximum(line.end_s - rest_s, line.start_s)  # kinds that are longer in all than the pass overlap
        spans[cause], rest_s = np.array([starts_s, starts_s + length_s, line.stage]), rest_s - length_s
    once = {} if timing.program.is_serving else _traffic_s(timing, "step", line.replica)
    for cause, length_s in once.items():
        span = np.array([update_starts_s - length_s, update_starts_s, np.arange(len(length_s))])
        spans = {cause: np.hstack([spans.pop(cause, np.empty((3, 0))), span])} | spans  # drawn beneath the others
    return spans


def _lanes(timing: Timing, line: Timeline, update_starts_s: Floats) -> list[Bars]:
    bars = []
    for cause, span in _lane_spans(timing, line, update_starts_s).items():
        starts_s, ends_s, rows = span[:, span[1] > span[0]]
        title, band = CAUSE_TITLES[cause], (rows + _LANE_BAND[0], rows + _LANE_BAND[1])
        tip = partial(_lane_tip, title, ends_s - starts_s)
        subject = Explain(f"time_s.{cause}") if cause in CAUSES and timing.time_s[cause] else None
        if len(rows):
            bars.append(Bars(title, CAUSE_COLOURS[cause], starts_s, ends_s, *band, subject, tip=tip))
    return bars


def _lane_tip(title: str, lengths_s: Floats, i: int) -> str:
    return f"{title}: {seconds_text(lengths_s[i])} on the links"


def _ticks(line: Timeline, last_s: float, low_s: float, high_s: float) -> Ticks:
    """Where the steady state is cut out, the ticks after the cut show the true time, and the last is the step time."""
    at_s, clearance_s = line.cut_at_s, (high_s - low_s) / 16
    if not line.cut_s or high_s <= at_s:
        return time_axis(high_s, low_s).ticks
    before = time_axis(at_s, low_s, 6).ticks if low_s < at_s else ()
    after = time_axis(high_s + line.cut_s, max(low_s, at_s) + line.cut_s, 6).ticks
    fixed = (at_s, "…"), (last_s, seconds_text(line.true_s(last_s)))
    ticks = [*before, *((time_s - line.cut_s, text) for time_s, text in after)]
    ticks = [tick for tick in ticks if all(abs(tick[0] - time_s) > clearance_s for time_s, _ in fixed)]
    return tuple(sorted([*ticks, *fixed]))


def _caption(line: Timeline, has_lanes: bool, has_stripes: bool) -> str:
    sentences = ["Numbers are micro-batches."]
    if line.microbatches > line.microbatches_shown:
        sentences = [f"{line.microbatches_shown} of the {line.microbatches:,} micro-batches are shown."]
    if has_stripes:
        sentences.append("A stripe marks a stage's every second chunk.")
    if has_lanes:
        sentences.append("Thin bars are time on the links, summed for each pass.")
    if line.stage_start_s.any():
        sentences.append("Each stage starts its next step without waiting for the others.")
    return " ".join(sentences)


def timeline_chart(report: Report, width_px: float | None = None) -> Chart:
    """A narrow figure shows fewer micro-batches. In the window they are those of the playback."""
    timing = report.timing
    if timing is None:
        return empty_chart("Pipeline timeline", report.problems[0])
    line = timeline_of(timing, MAX_PASSES_A_STAGE if width_px is None else int(width_px / _PASS_PX))
    rows, ends_s = np.arange(len(line.stage_start_s)), line.stage_start_s + line.shown_s
    update_s = min(timing.time_s["optimizer"], line.tail_s)
    has_room = len(rows) <= _MAX_STAGES_WITH_LANES
    lanes = _lanes(timing, line, ends_s + line.tail_s - update_s) if has_room else []
    band = _LONE_BAND if has_room else _WHOLE_BAND
    if lanes:
        band = _PASS_BAND
    is_serving, shards = timing.program.is_serving, timing.program.shards
    marks: list[Mark] = []
    if len(rows) > 1:
        subject = Explain("time_s.bubble") if timing.time_s["bubble"] else None
        spans = line.stage_start_s, ends_s, rows + band[0], rows + band[1]
        marks.append(Bars("Idle", CAUSE_COLOURS["bubble"], *spans, subject))
    marks += [_pass_bars(line, kind, band, is_serving) for kind in _PASSES if (line.kind == kind).any()]
    stripes = _stripes(line, band)
    has_stripes = 0 < len(stripes.x0) <= _MAX_STRIPES
    if has_stripes:
        marks.append(stripes)
    if update_s:
        spans = ends_s + line.tail_s - update_s, ends_s + line.tail_s, rows + band[0], rows + band[1]
        marks.append(Bars("Update", "c0", *spans, Explain("time_s.optimizer"), is_hatched=has_room))
    last_s = float(ends_s.max()) + line.tail_s
    ticks_between = partial(_ticks, line, last_s)
    title = "Pipeline timeline"
    if len(rows) > 1 and not is_serving:
        is_interleaved = shards.layout.vpp > 1 and not shards.schedule.fixed_vpp
        title += f", {'interleaved ' if is_interleaved else ''}{shards.schedule.title}"
    return Chart(
        title,
        Axis("", 0, last_s, ticks_between(0, last_s), ticks_between),
        rows_axis([str(stage + 1) for stage in rows], "Stage"),
        [*marks, *lanes],
        _caption(line, bool(lanes), has_stripes),
        row_px=30,
    )
