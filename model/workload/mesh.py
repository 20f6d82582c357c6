"""The mesh of ranks, and the groups that are slices of it.

A *stage replica* is the ranks of one stage of one replica, which work in lockstep. Its number is stage * dp + replica.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints, starts_of
from ..core.caching import cached_on_owner, interned

GROUP_NOUNS = {
    "tp": "tensor group",
    "cp": "context group",
    "ep": "expert group",
    "expert_tp": "expert tensor group",
    "pp": "pipeline hop",
    "tied": "tied-embedding pair",
    "mirror": "pair of mirrored stages",
    "dp": "data-parallel group",
    "replica": "replica group",
    "expert_dp": "expert data-parallel group",
    "to_host": "upload to the host",
    "from_host": "download from the host",
}


class Groups(NamedTuple):
    members: Ints  # [group, member]: ranks
    stage: Ints  # whose sizes the group's messages have
    of_stage_replica: Ints  # [i, stage replica]: the groups that each waits for

    def longest_s(self, group_s: Floats) -> Floats:
        """For each stage replica, the longest time among the groups that it waits for."""
        return np.concatenate([group_s, (0.0,)])[self.of_stage_replica].max(axis=0)


class Degrees(NamedTuple):
    tp: int
    cp: int
    dp: int
    pp: int
    ep: int
    expert_tp: int
    zero_group: int


class RankMesh:
    def __init__(self, degrees: Degrees, order: tuple[str, ...], loops: bool, sends_back: bool) -> None:
        """`loops` says that the last stage sends on to the first, and `sends_back` that gradients come back."""
        self.tp, self.cp, self.dp, self.pp, self.ep, self.expert_tp, self.zero_group = degrees
        self._order = order
        self._loops = loops
        self._sends_back = sends_back
        self.ranks = self.tp * self.cp * self.dp * self.pp
        sizes = {"pp": self.pp, "dp": self.dp, "cp": self.cp, "tp": self.tp}
        self.dense = self._arrange(np.arange(self.ranks), sizes)  # [stage, replica, context, tensor]
        self.stage_of, self.replica_of, self.context_of, self.tensor_of = self._coordinates(self.dense)
        self.stage_replica_of = self.stage_of * self.dp + self.replica_of
        self.ranks_of_stage_replica = np.ascontiguousarray(self.dense.reshape(self.pp * self.dp, -1).T)
        self._groups: dict[str, Groups] = {}

    def _arrange(self, ranks: Ints, sizes: dict[str, int]) -> Ints:
        slowest_first = [axis for axis in self._order[::-1] if axis in sizes]
        return ranks.reshape([sizes[axis] for axis in slowest_first]).transpose([slowest_first.index(a) for a in sizes])

    def _coordinates(self, grid: Ints) -> tuple[Ints, ...]:
        return np.unravel_index(np.argsort(grid, axis=None), grid.shape)

    @cached_property
    def experts(self) -> Ints:
        """[stage, expert replica, expert slice, expert tensor]: a second mesh over each stage's ranks."""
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
            case "mirror":  # DualPipe has each stage's weights on the stage at the other end too
                half = self.pp // 2
                return np.stack([self.dense[:half].ravel(), self.dense[::-1][:half].ravel()], axis=1)
            case "to_host" | "from_host":
                return np.arange(self.ranks)[:, None]
            case "pipeline":
                return along(self.dense, 0)
            case _:  # "pp": each hop is a group of two
                hops = self.pp if self._loops else self.pp - 1
                forward = np.stack([self.dense[:hops].ravel(), np.roll(self.dense, -1, axis=0)[:hops].ravel()], axis=1)
                return np.concatenate([forward, forward[:, ::-1]]) if self._sends_back else forward

    def groups(self, kind: str) -> Groups:
        if kind not in self._groups:
            members = self.members(kind)
            stage = self.stage_of[members[:, 0]]
            if kind == "pp" and self._sends_back:
                stage = np.tile(stage[: len(stage) // 2], 2)
            waiting = self.stage_replica_of[members[:, :1] if kind == "pp" else members]
            self._groups[kind] = Groups(members, stage, _groups_by_label(waiting, self.pp * self.dp))
        return self._groups[kind]

    def groups_with(self, kinds: tuple[str, ...], ranks: Ints) -> Ints:
        """The groups that have any of these ranks, in order. They are numbered through all the kinds."""
        table, count = self._groups_of_ranks(kinds)
        has_one = np.zeros(count + 1, dtype=bool)
        has_one[table[:, ranks]] = True
        return has_one[:-1].nonzero()[0]

    @cached_on_owner(max_size=4)
    def _groups_of_ranks(self, kinds: tuple[str, ...]) -> tuple[Ints, int]:
        members = [self.groups(kind).members for kind in kinds]
        tables, first, count = [], 0, sum(map(len, members))
        for each in members:
            table = _groups_by_label(each, self.ranks)
            tables.append(np.where(table < len(each), table + first, count))
            first += len(each)
        return np.concatenate(tables), count

    def lockstep_labels(self, kinds: Iterable[str]) -> Ints:
        """For each stage replica, the lowest one to which groups of these kinds tie it, directly or through others."""
        labels = np.arange(self.pp * self.dp)
        tied = [self.stage_replica_of[self.groups(kind).members] for kind in kinds]
        while any((labels[groups] != labels[groups[:, :1]]).any() for groups in tied):
            for groups in tied:
                np.minimum.at(labels, groups, labels[groups].min(axis=1, keepdims=True))
        return labels


def _groups_by_label(labels: Ints, label_count: int) -> Ints:
    """The groups that have each label, as [i, label], from each group's labels.

    Gaps in the table hold the number after the last group.
    """
    count = len(labels)
    keys = np.sort(labels * count + np.arange(count)[:, None], axis=None)
    label, group = np.divmod(keys[np.diff(keys, prepend=-1) > 0], count)
    sizes = np.bincount(label, minlength=label_count)
    table = np.full((sizes.max(), label_count), count)
    table[np.arange(len(label)) - starts_of(sizes)[label], label] = group
    return table


rank_mesh = interned(RankMesh)
