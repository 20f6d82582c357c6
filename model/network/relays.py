"""Which GPUs may pass on a job's traffic for others: those that run one of its ranks."""

import numpy as np

from ..core.arrays import Ints, scrambled
from ..core.caching import cached_on_owner
from .cluster import Cluster
from .exits import Exits, exits_of


class Relays:
    def __init__(self, cluster: Cluster, devices: Ints | None = None) -> None:
        """Without `devices`, every GPU may."""
        self._cluster = cluster
        wiring = cluster.wiring
        self._is_idle = np.zeros(wiring.gpus, dtype=bool)
        if devices is not None:
            self._is_idle[:] = True
            self._is_idle[cluster.gpu_of[devices]] = False
        idle = self._is_idle.nonzero()[0]
        units = wiring.unit_of_gpu[idle]
        self.hash_of_unit = np.zeros(wiring.units, dtype=np.uint64)  # equal where the same GPUs are idle
        np.add.at(self.hash_of_unit, units, scrambled(2**43 + idle - wiring.first_gpu[units]))

    def after_moves(self, left: Ints, entered: Ints, placement: Ints) -> "Relays":
        """The same object where the ranks have only changed places."""
        return self if sorted(left.tolist()) == sorted(entered.tolist()) else Relays(self._cluster, placement)

    @cached_on_owner(max_size=4096)
    def exits(self, unit: int) -> Exits:
        gpus = self._cluster.wiring.gpus_in(range(unit, unit + 1))
        idle_gpus = frozenset(self._is_idle[gpus.start : gpus.stop].nonzero()[0].tolist())
        return exits_of(self._cluster.paths(unit), idle_gpus)
