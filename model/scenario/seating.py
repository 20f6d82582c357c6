"""Which GPU each rank of each job stands on."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from ..core.arrays import Ints, read_only
from ..network.cluster import Cluster
from ..workload.job import Placement
from ..workload.shards import Shards

_NO_DEVICES = read_only(np.empty(0, dtype=np.intp))
NO_PLACE = -1


class Seats(NamedTuple):
    """Both arrays are by rank, and empty if the ranks cannot be laid out."""

    shards: Shards | None
    default: Ints = _NO_DEVICES  # NO_PLACE where no GPU is free, so that only a move can seat the rank
    devices: Ints = _NO_DEVICES
    problems: tuple[str, ...] = ()

    @property
    def moves(self) -> tuple[tuple[int, int], ...]:
        ranks = (self.devices != self.default).nonzero()[0]
        return tuple(zip(ranks.tolist(), self.devices[ranks].tolist(), strict=True))


def _padded(default: Ints, ranks: int) -> Ints:
    return default if len(default) == ranks else np.append(default, np.full(ranks - len(default), NO_PLACE))


class Allocator:
    """Seats jobs in their order. Each starts at the first GPU that those before it leave free."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._seated: list[Seats] = []

    def _default(self, ranks: int, gpus_per_unit: int | None) -> Ints:
        """The default device of each rank, for as many ranks as there is room for."""
        cluster = self._cluster
        if not self._seated:
            return cluster.slots(gpus_per_unit)[:ranks]
        is_taken, is_used = np.zeros((2, cluster.devices), dtype=bool)
        for seats in self._seated:
            is_used[seats.devices] = True
            is_taken[seats.default[seats.default != NO_PLACE]] = True
        default = cluster.slots(gpus_per_unit, is_taken)[:ranks]
        # Where an earlier job has moved onto one of these, that rank alone steps aside, so that the rest stay put.
        displaced = np.flatnonzero(is_used[default])
        is_used[default] = True
        spares = cluster.slots(None, is_used)[: len(displaced)]
        default[displaced[: len(spares)]] = spares
        return default

    def offer(self, shards: Shards | None, placement: Placement) -> Seats:
        """The seats that the next job would get."""
        if shards is None:
            return Seats(None)
        default, problems = self._default(shards.ranks, placement.gpus_per_unit), list(shards.problems)
        room = len(default)
        if room < shards.ranks and sum(rank >= room for rank, _ in placement.moves) < shards.ranks - room:
            problems.append(self._shortage(shards.ranks, room, placement.gpus_per_unit))
        if problems:
            return Seats(shards, problems=tuple(problems))
        devices = default = _padded(default, shards.ranks)
        if moves := placement.moves:
            ranks, targets = np.fromiter(chain.from_iterable(moves), np.intp, 2 * len(moves)).reshape(-1, 2).T
            devices = default.copy()
            devices[ranks] = targets
        return Seats(shards, read_only(default), read_only(devices))

    def offer_at(self, shards: Shards, gpus_per_unit: int | None, devices: Ints) -> Seats:
        default = _padded(self._default(shards.ranks, gpus_per_unit), shards.ranks)
        return Seats(shards, read_only(default), read_only(devices.copy()))

    def seat(self, seats: Seats) -> Seats:
        self._seated.append(seats)
        return seats

    def _shortage(self, ranks: int, room: int, gpus_per_unit: int | None) -> str:
        has = "the jobs before it leave" if self._seated else "the system has"
        limit = f" at {gpus_per_unit} to a unit" if gpus_per_unit and room < self._cluster.devices else ""
        return f"The job needs {ranks:,} GPUs, but {has} {room:,}{limit}."
