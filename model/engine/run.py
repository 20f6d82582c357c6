"""A job that runs. This is all there is to training; `deployment.py` adds what serving needs."""

from functools import cached_property

from ..core.arrays import Floats
from ..cost.training import trained_tokens_per_s
from ..network.link_loads import Load
from .timing import Timing


class Run:
    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        self.tokens_per_s = float(trained_tokens_per_s(timing.inputs.job, timing.step_s))

    @property
    def timings(self) -> list[Timing]:
        """One for each pool."""
        return [self.timing]

    @property
    def s_per_token(self) -> float:
        """What a placement is judged by."""
        return 1 / self.tokens_per_s

    @cached_property
    def load(self) -> Load:
        return self.timing.load

    def gpu_busy_share(self) -> Floats:
        return self.timing.gpu_busy_share()

    def slowed(self, link_shares: Floats, gpu_shares: Floats) -> "Run":
        """The same run with only these shares of the channels and devices."""
        return Run(self.timing.slowed(link_shares, gpu_shares))
