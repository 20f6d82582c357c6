"""Zero-bubble schedules (Qi et al. 2023, arXiv:2401.10241), which put weight gradients off to fill the gaps.

These are the paper's hand-made orders, ZB-H1, ZB-H2 and ZB-V. Its optimizer step needs no barrier (section 4), so a
step is as long as a stage's own work and waits.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ...core.arrays import Ints
from ...core.terms import Num, maximum, minimum
from ..job import ParallelConfig
from .schedule import Action, Pass, Schedule

_F, _B, _W = Pass.FORWARD, Pass.INPUT_GRADIENT, Pass.WEIGHT_GRADIENT


def _with_late_weights(warmup: int, delay: int, microbatches: int) -> Iterator[Action]:
    """1F1B after `warmup` forward passes, with each weight gradient put off by `delay` micro-batches."""
    for microbatch in range(min(warmup, microbatches)):
        yield Action(_F, microbatch)
    for microbatch in range(microbatches):
        yield Action(_F, microbatch + warmup)
        yield Action(_B, microbatch)
        if microbatch >= delay:
            yield Action(_W, microbatch - delay)
    for microbatch in range(max(microbatches - delay, 0), microbatches):
        yield Action(_W, microbatch)


class ZeroBubble1P(Schedule):
    title = "ZB-1p"
    fixed_vpp = 1
    overlaps_steps = True

    def orders(self, stages: int, vpp: int, microbatches: int) -> list[list[Action]]:
        return [list(_with_late_weights(stages - 1 - stage, stage, microbatches)) for stage in range(stages)]

    def estimated_in_flight(self, job: ParallelConfig, stage: Num) -> Num:
        return minimum(job.num_microbatches, job.pp)

    def estimated_bubble_s(self, job: ParallelConfig, slowest_s: Num, other_stages_s: Num) -> Num:
        return other_stages_s / 3  # F + B − W, where the three are equal


class ZeroBubble2P(ZeroBubble1P):
    title = "ZB-2p"

    def orders(self, stages: int, vpp: int, microbatches: int) -> list[list[Action]]:
        return [list(_with_late_weights(2 * (stages - 1 - s), 2 * s + 1, microbatches)) for s in range(stages)]

    def estimated_in_flight(self, job: ParallelConfig, stage: Num) -> Num:
        return minimum(job.num_microbatches, 2 * job.pp)

    def estimated_bubble_s(self, job: ParallelConfig, slowest_s: Num, other_stages_s: Num) -> Num:
        """Zero, given enough micro-batches. With fewer, the first stage waits for the first backward pass."""
        return maximum(2 * job.pp - 1 - job.num_microbatches, 0) * slowest_s / 3


class ZeroBubbleV(ZeroBubble2P):
    """The model goes down the stages and comes back up, so that the first stage also holds the last chunk."""

    title = "ZB-V"
    fixed_vpp = 2

    def routes(self, stages: int, vpp: int) -> Ints:
        return np.array([[*range(stages), *reversed(range(stages))]])

    def orders(self, stages: int, vpp: int, microbatches: int) -> list[list[Action]]:
        return [list(self._actions(stage, stages, max(microbatches, 2 * stages - 1))) for stage in range(stages)]

    def _actions(self, stage: int, stages: int, count: int) -> Iterator[Action]:
        done = Counter[tuple[Pass, int]]()

        def take(*passes: tuple[Pass, int]) -> Iterator[Action]:
            for kind, chunk in passes:
                yield Action(kind, done[kind, chunk], chunk)
                done[kind, chunk] += 1

        for _ in range(2 * (stages - stage) - 1):  # the warm-up, until the first micro-batch comes back up
            yield from take((_F, 0))
        for _ in range(stage):
            yield from take((_F, 1), (_F, 0))
        for _ in range(stages - stage):
            yield from take((_F, 1), (_B, 1), (_W, 1))
        while done[_F, 1] < count:  # the steady state
            yield from take((_F, 0), (_B, 0), (_W, 0), (_F, 1), (_B, 1), (_W, 1))
        for _ in range(stage):  # the cool-down
            yield from take((_B, 0), (_B, 1))
        for _ in range(stages - stage):
            yield from take((_B, 0), (_W, 0))
        for chunk in (1, 0):
            while done[_W, chunk] < count:
                yield from take((_W, chunk))

    def estimated_in_flight(self, job: ParallelConfig, stage: Num) -> Num:
        return minimum(job.num_microbatches, job.pp)

    def estimated_bubble_s(self, job: ParallelConfig, slowest_s: Num, other_stages_s: Num) -> Num:
        return super().estimated_bubble_s(job, slowest_s, other_stages_s) / 2
