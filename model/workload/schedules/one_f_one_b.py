"""1F1B (PipeDream-Flush, arXiv:2006.09503), and its interleaved form (Narayanan et al. 2021, arXiv:2104.04473)."""

from ...core.terms import Num, minimum, where
from ..job import ParallelConfig
from .schedule import Action, Pass, Schedule


def in_rounds(kind: Pass, stages: int, vpp: int, microbatches: int) -> list[Action]:
    """A stage takes a round of `stages` micro-batches through one chunk before it turns to the next chunk."""
    round_size = stages if vpp > 1 else 1
    chunks = range(vpp) if kind == Pass.FORWARD else range(vpp)[::-1]
    return [
        Action(kind, microbatch, chunk)
        for first in range(0, microbatches, round_size)
        for chunk in chunks
        for microbatch in range(first, first + round_size)
    ]


def _one_f_one_b(forwards: list[Action], backwards: list[Action], warmup: int) -> list[Action]:
    steady = max(len(forwards) - warmup, 0)
    actions = forwards[:warmup]
    for pair in zip(forwards[warmup:], backwards[:steady], strict=True):  # the steady state: one of each
        actions += pair
    return actions + backwards[steady:]  # the cool-down


class OneFOneB(Schedule):
    title = "1F1B"

    def orders(self, stages: int, vpp: int, microbatches: int) -> list[list[Action]]:
        forwards = in_rounds(Pass.FORWARD, stages, vpp, microbatches)
        backwards = in_rounds(Pass.BACKWARD, stages, vpp, microbatches)
        orders = []
        for later_stages in reversed(range(stages)):
            # A stage runs ahead until the first backward pass can have come back to it.
            warmup = later_stages if vpp == 1 else 2 * later_stages + (vpp - 1) * stages
            orders.append(_one_f_one_b(forwards, backwards, warmup))
        return orders

    def estimated_in_flight(self, job: ParallelConfig, stage: Num) -> Num:
        interleaved = job.pp + (job.pp - 1 - 2 * stage) / job.vpp
        return minimum(job.num_microbatches, where(job.vpp > 1, interleaved, job.pp - stage))

    def estimated_bubble_s(self, job: ParallelConfig, slowest_s: Num, other_stages_s: Num) -> Num:
        # The pipeline fills and drains through every stage but the slowest, a chunk at a time. In a short last round,
        # each later chunk waits for the micro-batches that are missing.
        missing = -job.num_microbatches % job.pp
        return (other_stages_s + (job.vpp - 1) * missing * slowest_s) / job.vpp
