"""GPipe (Huang et al. 2019, arXiv:1811.06965): every forward pass, and then every backward pass."""

from ...core.terms import Num
from ..job import ParallelConfig
from .one_f_one_b import OneFOneB, in_rounds
from .schedule import Action, Pass


class GPipe(OneFOneB):
    title = "GPipe"

    def orders(self, stages: int, vpp: int, microbatches: int) -> list[list[Action]]:
        forwards = in_rounds(Pass.FORWARD, stages, vpp, microbatches)
        return [forwards + in_rounds(Pass.BACKWARD, stages, vpp, microbatches)] * stages

    def estimated_in_flight(self, job: ParallelConfig, stage: Num) -> Num:
        return job.num_microbatches
