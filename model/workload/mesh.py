"""The rank grid, and the groups that are slices of it.

A *cell* is the ranks of one stage of one replica, which work in lockstep. Cells are numbered stage * dp + replica.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..core.arrays import Ints
from .job import ParallelConfig

GROUP_NOUNS = {
    "tp": "tensor group",
    "cp": "context group",
    "ep": "expert group",
    "expert_tp": "expert tensor group",
    "pp": "pipeline hop",
    "tied": "tied-embedding pair",
    "dp": "data-parallel group",
    "replica": "replica group",
    "expert_dp": "expert data-parallel group",
}


class Groups(NamedTuple):
    members: Ints  # [group, member]: ranks
    stage: Ints  # whose sizes the group's messages have
    of_cell: Ints  # [i, cell]: the groups that each cell waits for


class RankMesh:
    def __init__(self, degrees: tuple[int, ...], order: tuple[str, ...], wraps: bool, sends_back: bool) -> None:
        self.tp, self.cp, self.dp, self.pp, self.ep, self.expert_tp, self.zero_group = degrees
        self._order = order
        self._wraps = wraps
        self._sends_back = sends_back
        self.ranks = self.tp * self.cp * self.dp * self.pp
        sizes = {"pp": self.pp, "dp": self.dp, "cp": self.cp, "tp": self.tp}
        self.dense = self._arrange(np.arange(self.ranks), sizes)  # [stage, replica, context, tensor]
        self.stage_of, self.replica_of, self.context_of, self.tensor_of = self._coordinates(self.dense)
        self.cell_of = self.stage_of * self.dp + self.replica_of
        self.ranks_of_cell = np.ascontiguousarray(self.dense.reshape(self.pp * self.dp, -1).T)
        self._groups: dict[str, Groups] = {}

    def _arrange(self, ranks: Ints, sizes: dict[str, int]) -> Ints:
        slowest_first = [axis for axis in self._order[::-1] if axis in sizes]
        return ranks.reshape([sizes[axis] for axis in slowest_first]).transpose([slowest_first.index(a) for a in sizes])

    def _coordinates(self, grid: Ints) -> tuple[Ints, ...]:
        return np.unravel_index(np.argsort(grid, axis=None), grid.shape)

    @cached_property
    def experts(self) -> Ints:
        """[stage, expert replica, expert slice, expert tensor]: a second grid over each stage's ranks."""
        sizes = {"dp": self.ranks // (self.pp * self.ep * self.expert_tp), "ep": self.ep, "tp": self.expert_tp}
        return np.stack([self._arrange(np.sort(ranks, axis=None), sizes) for ranks in self.dense])

    @cached_property
    def expert_slice_of(self) -> Ints:
        return self._coordinates(self.experts)[2]

    def members(self, kind: str) -> Ints:
        def along(grid: Ints, axis: int) -> Ints:
            return np.moveaxis(grid, axis, -1).reshape(-1, grid.shape[axis])

        match kind:
            case "tp" | "cp":
                return along(self.dense, 3 if kind == "tp" else 2)
            case "ep" | "expert_tp" | "expert_dp":
                return along(self.experts, {"expert_dp": 1, "ep": 2, "expert_tp": 3}[kind])
            case "dp" | "replica":  # context-parallel ranks hold the same weights, so they reduce together
                return along(self.dense.reshape(self.pp, -1, self.zero_group, self.tp), 2 if kind == "dp" else 1)
            case "tied":
                return along(self.dense[[0, -1]], 0)
            case "pipeline":
                return along(self.dense, 0)
            case _:
                hops = self.pp if self._wraps else self.pp - 1
                forward = np.stack([self.dense[:hops].ravel(), np.roll(self.dense, -1, axis=0)[:hops].ravel()], axis=1)
                return np.concatenate([forward, forward[:, ::-1]]) if self._sends_back else forward

    def groups(self, kind: str) -> Groups:
        if kind not in self._groups:
            members = self.members(kind)
            stage = self.stage_of[members[:, 0]]
            if kind == "pp" and self._sends_back:
                stage = np.tile(stage[: len(stage) // 2], 2)
            self._groups[kind] = Groups(
                members, stage, self._groups_of_cells(members[:, :1] if kind == "pp" else members)
            )
        return self._groups[kind]

    def _groups_of_cells(self, waiting: Ints) -> Ints:
        """Gaps in the table hold the number after the last group."""
        count, cells = len(waiting), self.pp * self.dp
        cell, group = np.divmod(np.unique(self.cell_of[waiting] * count + np.arange(count)[:, None]), count)
        sizes = np.bincount(cell, minlength=cells)
        table = np.full((sizes.max(), cells), count)
        table[np.arange(len(cell)) - (np.cumsum(sizes) - sizes)[cell], cell] = group
        return table


_cached_grid = lru_cache(maxsize=64)(RankMesh)


def rank_mesh(layout: ParallelConfig, order: tuple[str, ...], is_training: bool) -> RankMesh:
    degrees = layout.tp, layout.cp, layout.dp, layout.pp, layout.ep, layout.expert_tp, layout.zero_group
    return _cached_grid(degrees, order, layout.vpp > 1, is_training)
