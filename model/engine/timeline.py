"""The slowest pipeline's passes, as the simulation that gave the step time plays them."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..workload.schedules.schedule import Pass
from .timing import Timing

_MAX_PASSES = 2400
_MAX_ROUND, _MIN_MICROBATCHES = 48, 4
MAX_PASSES_A_STAGE = 48  # as many as a window has room to number


class Timeline(NamedTuple):
    """The arrays have an entry for each pass. A long steady state is cut out: it would only repeat."""

    stage: Ints
    kind: Ints  # a Pass
    microbatch: Ints
    chunk: Ints  # counted through the whole model
    start_s: Floats
    end_s: Floats
    next_stage: Ints  # where its result goes; its own stage if nowhere
    replica: int
    microbatches_shown: int
    microbatches: int
    stage_start_s: Floats  # when each stage's step begins: with the first's, unless steps overlap
    shown_s: float  # from then to the end of the passes
    cut_s: float  # the length of what is cut out
    tail_s: float  # what follows the passes: the gradients' exchange and the update

    @property
    def cut_at_s(self) -> float:
        return self.shown_s / 2

    def true_s(self, shown_s: float) -> float:
        return shown_s + self.cut_s if shown_s > self.cut_at_s else shown_s


def _microbatches_to_show(microbatches: int, stages: int, vpp: int, max_passes_a_stage: int) -> int:
    room = max(min(_MAX_PASSES // stages, max_passes_a_stage) // (2 * vpp), _MIN_MICROBATCHES)
    if microbatches <= room:
        return microbatches
    # Whole rounds, and two so that the steady state shows, unless even one would be too much to draw.
    rounds = max(room // stages, 2 if 4 * stages * stages * vpp <= _MAX_PASSES else 1)
    return min(rounds * stages, microbatches) if stages <= _MAX_ROUND else room


def timeline_of(timing: Timing, max_passes_a_stage: int = MAX_PASSES_A_STAGE) -> Timeline:
    program, layout, replica = timing.program, timing.program.layout, timing.replica
    shown = _microbatches_to_show(program.microbatches, layout.pp, layout.vpp, max_passes_a_stage)
    pipeline = timing.pipeline_of(replica, program.pipeline_of(shown))
    starts_s, ends_s = pipeline.pass_times_s(timing.stage_s[program.phase][:, [replica]])
    order, shown_s = pipeline.order, float(pipeline.played_s(starts_s, ends_s)[0])
    next_stage = order.stage.copy()
    is_onward = (order.needs > 0) & (order.kind != Pass.WEIGHT_GRADIENT)
    next_stage[order.needs[is_onward] - 1] = order.stage[is_onward]
    cut_s = tail_s = 0.0
    if not program.is_serving:
        if shown < program.microbatches:
            cut_s = max(timing.pipeline_s - shown_s, 0.0)
        tail_s = max(timing.step_s - timing.pipeline_s, 0.0)
    return Timeline(
        stage=order.stage,
        kind=order.kind,
        microbatch=order.microbatch,
        chunk=order.chunk,
        start_s=starts_s[:, 0],
        end_s=ends_s[:, 0],
        next_stage=next_stage,
        replica=replica,
        microbatches_shown=shown,
        microbatches=program.microbatches,
        stage_start_s=starts_s[order.first_of_lane, 0] if pipeline.overlaps_steps else np.zeros(layout.pp),
        shown_s=shown_s,
        cut_s=cut_s,
        tail_s=tail_s,
    )
