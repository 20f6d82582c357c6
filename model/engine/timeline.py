"""The slowest pipeline's schedule, played out pass by pass."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..cost import serving
from .timing import Timing

_MAX_PASSES = 2400
_MAX_MICRO_BATCHES = 48


class Timeline(NamedTuple):
    """One entry for each pass of a micro-batch through a chunk of a stage."""

    stage: Ints
    micro_batch: Ints
    is_backward: Ints
    start_s: Floats
    end_s: Floats
    is_sent: Ints  # whether its result goes on to another chunk
    replica: int
    micro_batches_shown: int
    num_microbatches: int


def _stage_order(stage: int, stages: int, chunks: int, count: int, warm_up_all: bool) -> list[tuple[int, int, int]]:
    """(is backward, micro-batch, chunk) in the order of Megatron's 1F1B schedules."""
    rounds = -(-count // stages)
    forward = [
        (0, r * stages + i, c)
        for r in range(rounds)
        for c in range(chunks)
        for i in range(stages if chunks > 1 else min(stages, count - r * stages))
    ]
    backward = [(1, micro_batch, chunks - 1 - chunk) for _, micro_batch, chunk in forward]
    warm_up = (stages - stage - 1) * (2 if chunks > 1 else 1) + (chunks - 1) * stages
    warm_up = len(forward) if warm_up_all else min(warm_up, len(forward))
    steady = [entry for pair in zip(forward[warm_up:], backward, strict=False) for entry in pair]
    return [entry for entry in forward[:warm_up] + steady + backward[len(forward) - warm_up :] if entry[1] < count]


def timeline_of(timing: Timing) -> Timeline:
    """A long steady state is shortened; it would only repeat."""
    layout, is_serving = timing.costing.shards.layout, timing.costing.is_serving
    stages, chunks, replica = layout.pp, layout.vpp, timing.pace.cell % layout.dp
    total = int(serving.waves(layout, layout.batch)) if is_serving else layout.num_microbatches
    count = min(total, max(min(_MAX_PASSES // (2 * stages * chunks), _MAX_MICRO_BATCHES) // stages, 1) * stages)
    chunk_s = (timing.pace.cell_s[replica :: layout.dp] / chunks).tolist()
    forward_share = 1.0 if is_serving else 1 / (3 + layout.recomputes_all)
    orders = [_stage_order(stage, stages, chunks, count, layout.is_gpipe or is_serving) for stage in range(stages)]
    queues = [[entry for entry in order[::-1] if not (is_serving and entry[0])] for order in orders]
    free_s, passes = [0.0] * stages, []
    done_s: dict[tuple[int, int, int], float] = {}
    last = stages * chunks - 1
    waiting = list(range(stages))
    while waiting:
        stage = waiting.pop()
        while queues[stage]:
            is_backward, micro_batch, chunk = queues[stage][-1]
            depth = chunk * stages + stage
            before = (
                (0, micro_batch, depth - 1)
                if not is_backward
                else (int(depth < last), micro_batch, min(depth + 1, last))
            )
            if before[2] >= 0 and before not in done_s:
                break
            start_s = max(free_s[stage], done_s.get(before, 0.0))
            free_s[stage] = start_s + chunk_s[stage] * (1 - forward_share if is_backward else forward_share)
            done_s[is_backward, micro_batch, depth] = free_s[stage]
            passes.append(
                (stage, micro_batch, is_backward, start_s, free_s[stage], depth != (0 if is_backward else last))
            )
            queues[stage].pop()
            waiting.append((stage + (-1 if is_backward else 1)) % stages)
    table = np.array(passes).T
    stage_of_pass, micro_batch_of_pass, goes_back = table[:3].astype(int)
    return Timeline(
        stage_of_pass, micro_batch_of_pass, goes_back, table[3], table[4], table[5] > 0, replica, count, total
    )


def tail_s(timing: Timing) -> float:
    """What follows the last pass: the gradients' exchange and the update."""
    if timing.costing.is_serving:
        return 0.0
    per_micro_batch = timing.costing.shards.layout.num_microbatches * timing.pace.slowest.get("dp", 0.0)
    return timing.time_s["optimizer"] + max(timing.time_s["dp"] - per_micro_batch, 0.0)


class Cut(NamedTuple):
    """Where a timeline leaves out its repeats, and how long they take."""

    at_s: float
    skipped_s: float

    def true_s(self, shown_s: float) -> float:
        return shown_s + self.skipped_s * (shown_s > self.at_s)


NO_CUT = Cut(np.inf, 0.0)


def cut_of(timing: Timing, line: Timeline) -> Cut:
    if line.micro_batches_shown == line.num_microbatches or timing.costing.is_serving:
        return NO_CUT
    end_s = float(line.end_s.max())
    return Cut(end_s / 2, max(timing.step_s - end_s - tail_s(timing), 0.0))
