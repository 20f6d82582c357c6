"""A job's messages on one placement: groups to GPUs, to routes, to bytes on each channel, to time."""

from bisect import bisect_right
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np

from ..core.arrays import Floats, Ints, read_only
from ..core.caching import Memo
from ..core.terms import Num
from ..cost.exchange import CAUSE_OF_GROUPS, Exchange
from ..network.algorithms import hop_bytes
from ..network.cluster import Cluster
from ..network.contention import Contention, GroupTopology, Patch, Turn
from ..network.flows import Flows, in_turns, route
from ..network.relays import Relays
from .program import Program, Transfer

_MAX_TIMED_IN_TURN = 96  # more groups than this are timed together, in arrays
_MAX_KNOWN_TIMES = 4096


def _transfers_by_kind(program: Program) -> list[list[tuple[int, Transfer]]]:
    transfers = list(enumerate(program.transfers))
    return [[(i, each) for i, each in transfers if each.exchange.groups == kind] for kind in program.volumes]


class Traffic:
    """The groups of one kind run at the same time and share links; different kinds take turns. It never changes."""

    def __init__(self, program: Program, cluster: Cluster, placement: Ints, routes: Memo[Flows]) -> None:
        self.program = program
        self.cluster = cluster
        self.placement = placement
        self.s_per_byte = cluster.s_per_byte
        self.relays = Relays(cluster, placement)
        self._kinds = tuple(program.volumes)
        self._transfers_of_turn = _transfers_by_kind(program)
        self._known_s = Memo[float](_MAX_KNOWN_TIMES)
        self._contention: Contention | Patch | None = None
        self._own_s: list[Floats] = []
        self._cut_groups: set[int] = set()
        flows = {}
        for turn, (kind, (pattern, _)) in enumerate(program.volumes.items()):
            devices = placement[program.shards.mesh.groups(kind).members]
            key = cluster, pattern, devices.shape, devices.tobytes(), self.relays.hash_of_unit.tobytes()
            flows[turn] = routes.get(key, route, cluster, pattern, devices, self.relays)
        if flows:
            self._time_all(in_turns(flows, cluster.wiring.channels))
        # Like NCCL's, the routes are a rule and not an optimum, so the way round a failure might by luck be better.
        # No job is credited with that: its groups take at least as long as they did before anything failed.
        healthy = cluster.without_failures
        self.before_failures = Traffic(program, healthy, placement, routes) if healthy else None

    def _time_all(self, flows: Flows) -> None:
        volumes_bytes = [volume_bytes for _, volume_bytes in self.program.volumes.values()]
        self._contention = contention = Contention(self.cluster, volumes_bytes, flows, self.s_per_byte)
        self._cut_groups = set(
            np.flatnonzero(GroupTopology(*flows.traits, *contention.worst_s_per_byte).is_cut).tolist()
        )
        routed = self.routed
        self._own_s = [
            each.counts * self._one_s(each.exchange, each.size_bytes, routed[each.exchange.groups].topology)
            for each in self.program.transfers
        ]

    def _one_s(self, each: Exchange, size_bytes: Num, topology: GroupTopology) -> Any:
        return each.time_s(size_bytes, topology, self.program.nccl)

    def _whole(self) -> Contention | None:
        """A patch is applied only when this is asked for, which a step time does not do."""
        contention = self._contention
        if isinstance(contention, Patch):
            self._contention = contention = contention.base.with_patch(contention)
        return contention

    @property
    def routed(self) -> dict[str, Turn]:
        """The routes and link loads of each kind of group."""
        whole = self._whole()
        return {kind: Turn(whole, turn) for turn, kind in enumerate(self._kinds)} if whole else {}

    @property
    def group_s(self) -> list[Floats]:
        """For each of the program's transfers: each group's time, each time that its `when` comes round."""
        if self.before_failures is None:
            return self._own_s
        return [np.maximum(*both) for both in zip(self._own_s, self.before_failures.group_s, strict=True)]

    def moved(self, placement: Ints) -> "Traffic":
        """Only the groups that differ are routed, and only those whose busiest link changes are timed."""
        has_moved = placement != self.placement
        ranks = has_moved.nonzero()[0]
        if not len(ranks):
            return self
        whole, after = self._whole(), copy(self)
        after.placement = placement
        after.relays = self.relays.after_moves(self.placement[ranks], placement[ranks], placement)
        if after.relays is not self.relays:
            has_moved |= (after.relays.hash_of_unit != self.relays.hash_of_unit)[self.cluster.unit_of[placement]]
            ranks = has_moved.nonzero()[0]
        if whole and len(changed := self.program.shards.mesh.groups_with(self._kinds, ranks)):
            after._apply(whole.patched(changed, after._routed_anew(changed, whole.first_groups)))
        after.before_failures = self.before_failures and self.before_failures.moved(placement)
        return after

    def _routed_anew(self, groups: Ints, first_groups: list[int]) -> Flows:
        mesh, bounds, flows = self.program.shards.mesh, groups.searchsorted(first_groups).tolist(), {}
        for turn, (kind, (pattern, _)) in enumerate(self.program.volumes.items()):
            if len(own := groups[bounds[turn] : bounds[turn + 1]]):
                devices = self.placement[mesh.groups(kind).members[own - first_groups[turn]]]
                flows[turn] = route(self.cluster, pattern, devices, self.relays)
        return in_turns(flows, self.cluster.wiring.channels)

    def _apply(self, patch: Patch) -> None:
        self._contention, self._own_s = patch, [times_s.copy() for times_s in self._own_s]
        cut = patch.groups[GroupTopology(*patch.topologies).is_cut].tolist()
        if cut or self._cut_groups:
            self._cut_groups = self._cut_groups.difference(patch.groups.tolist()).union(cut)
        if len(patch.groups) > _MAX_TIMED_IN_TURN:
            self._time_together(patch)
        else:
            self._time_one_by_one(patch)

    def _time_together(self, patch: Patch) -> None:
        for (first, end), transfers in zip(pairwise(patch.base.first_groups), self._transfers_of_turn, strict=True):
            is_own = (first <= patch.groups) & (patch.groups < end)
            groups, topology = patch.groups[is_own] - first, GroupTopology(*patch.topologies[:, is_own])
            for i, each in transfers:
                self._own_s[i][groups] = each.counts[groups] * self._one_s(
                    each.exchange, each.size_bytes[groups], topology
                )

    def _time_one_by_one(self, patch: Patch) -> None:
        """A drag meets the same few topologies again and again, so most are known."""
        first_groups = patch.base.first_groups
        for number, fields in zip(patch.groups.tolist(), patch.topologies.T.tolist(), strict=True):
            turn, topology = bisect_right(first_groups, number) - 1, GroupTopology._make(fields)
            group = number - first_groups[turn]
            for i, each in self._transfers_of_turn[turn]:
                size_bytes = each.size_bytes.item(group)
                one_s = self._known_s.get((i, size_bytes, topology), self._one_s, each.exchange, size_bytes, topology)
                self._own_s[i][group] = each.counts.item(group) * one_s

    def slowed(self, link_shares: Floats) -> "Traffic":
        """The same routes, timed with only these shares of the channels."""
        whole, after = self._whole(), copy(self)
        after.s_per_byte = self.s_per_byte / link_shares
        if whole:
            after._time_all(whole.flows)
        after.before_failures = self.before_failures and self.before_failures.slowed(link_shares)
        return after

    def at_batch(self, batch: float) -> "Traffic":
        """The same routes, timed at another serving batch."""
        whole, after = self._whole(), copy(self)
        after.program = self.program.at_batch(batch)
        after._transfers_of_turn, after._known_s = _transfers_by_kind(after.program), Memo(_MAX_KNOWN_TIMES)
        if whole:
            after._time_all(whole.flows)
        after.before_failures = self.before_failures and self.before_failures.at_batch(batch)
        return after

    def cut_ranks(self) -> list[int]:
        """A rank of each group that has no route."""
        if not self._cut_groups:
            return []
        first_ranks = np.concatenate([self.program.shards.mesh.groups(kind).members[:, 0] for kind in self._kinds])
        return first_ranks[sorted(self._cut_groups)].tolist()

    def bytes_by_cause(self, steps_of_replica: Floats | None = None) -> dict[str, Floats]:
        """The bytes on every channel, in one step or in so many steps of each replica."""
        mesh, is_nvlink, loads = self.program.shards.mesh, self.cluster.wiring.channel_is_nvlink, {}
        for (kind, turn), transfers in zip(self.routed.items(), self._transfers_of_turn, strict=True):
            sent_bytes = np.zeros((2, len(turn.volume_bytes)))
            for _, each in transfers:
                if not each.repeats:
                    continue
                operation, ranks = each.exchange.operation, each.exchange.ranks
                nccl = each.exchange.sent_by(self.program.nccl)
                sent_bytes += hop_bytes(operation, each.size_bytes, ranks, turn.topology, nccl) * each.step_counts
            if steps_of_replica is not None:
                sent_bytes *= steps_of_replica[mesh.replica_of[mesh.groups(kind).members[:, 0]]]
            cause, channel_bytes = CAUSE_OF_GROUPS[kind], turn.flows.channel_bytes(sent_bytes, is_nvlink)
            loads[cause] = read_only(loads[cause] + channel_bytes if cause in loads else channel_bytes)
        return loads
