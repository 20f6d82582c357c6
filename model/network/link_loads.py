"""One table of what every job puts on every channel."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from .cluster import Cluster


class Load(NamedTuple):
    """One job's traffic."""

    bytes_by_cause: dict[str, Floats]  # in a step, on every channel
    step_s: float


def share_left(busy_shares: Floats, mine: int) -> Floats:
    """The share of each link or GPU that one of its users gets. `busy_shares` is [user, link], each user on its own.

    It gets what the others leave, as in a processor-sharing queue (Kleinrock 1967), and never less than an equal share.
    """
    others = np.delete(busy_shares, mine, axis=0)
    return np.maximum(1 - others.sum(axis=0), 1 / (1 + (others > 0).sum(axis=0)))


class LinkLoads:
    def __init__(self, cluster: Cluster, loads: Mapping[int, Load]) -> None:
        """`loads` has an entry for each job that runs, by its number."""
        self._cluster = cluster
        self.of_job = loads

    def step_bytes(self, job: int, cause: str | None = None) -> Floats:
        """The bytes that a job's step puts on every channel, for one cause or for all."""
        by_cause = self.of_job[job].bytes_by_cause if job in self.of_job else {}
        total = np.zeros(self._cluster.wiring.channels)
        for name, size_bytes in by_cause.items():
            if cause in (None, name):
                total += size_bytes
        return total

    def bytes_per_s(self, cause: str | None = None) -> Floats:
        """The mean rate of all the jobs together."""
        total = np.zeros(self._cluster.wiring.channels)
        for job, load in self.of_job.items():
            total += self.step_bytes(job, cause) / load.step_s
        return total

    def busy_share(self, cause: str | None = None) -> Floats:
        """The share of the time for which each channel is busy."""
        return self.bytes_per_s(cause) * self._cluster.s_per_byte
