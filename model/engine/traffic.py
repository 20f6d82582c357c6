"""A job's messages on one placement: groups to GPUs, to routes, to bytes on each channel, to time."""

from copy import copy
from typing import Any

import numpy as np

from ..core.arrays import Floats, Ints, read_only
from ..core.caching import Memo
from ..core.terms import Num
from ..cost.exchange import CAUSE_OF_GROUPS, Exchange
from ..network.algorithms import collective_time_s, hop_bytes
from ..network.cluster import Cluster
from ..network.contention import GroupTopology, Patch, RoutedGroups
from ..network.flows import Flows, route
from ..network.relays import Relays
from .program import Program, Transfer

_MAX_TIMED_IN_TURN = 48  # more groups than this are timed together, in arrays
_MAX_KNOWN_TIMES = 4096


class Traffic:
    """The groups of one kind run at the same time and share links; different kinds take turns. It never changes."""

    def __init__(self, program: Program, cluster: Cluster, placement: Ints, routes: Memo[Flows]) -> None:
        self.program = program
        self.cluster = cluster
        self.placement = placement
        self.s_per_byte = cluster.s_per_byte
        self.relays = Relays(cluster, placement)
        self._known_s = Memo[float](_MAX_KNOWN_TIMES)
        routed = {}
        for kind, (pattern, volume_bytes) in program.volumes.items():
            devices = placement[program.shards.mesh.groups(kind).members]
            key = cluster, pattern, devices.shape, devices.tobytes(), self.relays.hash_of_unit.tobytes()
            flows = routes.get(key, route, cluster, pattern, devices, self.relays)
            routed[kind] = RoutedGroups(cluster, volume_bytes, flows)
        self._time_all(routed)
        # Like NCCL's, the routes are a rule and not an optimum, so the way round a failure might by luck be better.
        # No job is credited with that: its groups take at least as long as they did before anything failed.
        healthy = cluster.without_failures
        self.before_failures = Traffic(program, healthy, placement, routes) if healthy else None

    def _time_all(self, routed: dict[str, RoutedGroups]) -> None:
        self._routes: dict[str, RoutedGroups | Patch] = dict(routed)
        self._is_cut = {kind: np.asarray(groups.topology.is_cut) for kind, groups in routed.items()}
        self._own_s = []
        for transfer in self.program.transfers:
            topology = routed[transfer.exchange.groups].topology
            self._own_s.append(transfer.counts * self._one_s(transfer.exchange, transfer.size_bytes, topology))

    def _one_s(self, each: Exchange, size_bytes: Num, topology: GroupTopology) -> Any:
        return collective_time_s(each.name, each.operation, size_bytes, each.ranks, topology, self.program.nccl)

    def _patched_s(self, transfer: Transfer, patch: Patch) -> Floats:
        """A few groups are looked up one by one, since a drag meets the same few topologies again and again."""
        each, size_bytes = transfer.exchange, transfer.size_bytes[patch.groups]
        if len(size_bytes) > _MAX_TIMED_IN_TURN:
            return transfer.counts[patch.groups] * self._one_s(each, size_bytes, GroupTopology(*patch.topologies))

        def one_s(size: float, fields: list[float]) -> float:
            return self._one_s(each, size, GroupTopology(*fields))

        pairs = zip(size_bytes.tolist(), patch.topologies.T.tolist(), strict=True)
        times_s = [self._known_s.get((each.name, size, *fields), one_s, size, fields) for size, fields in pairs]
        return transfer.counts[patch.groups] * times_s

    @property
    def routed(self) -> dict[str, RoutedGroups]:
        """By kind of group. A patch is applied only when this is asked for, which a step time does not."""
        routed = {
            kind: each.base.with_patch(each) if isinstance(each, Patch) else each for kind, each in self._routes.items()
        }
        self._routes = dict(routed)
        return routed

    @property
    def group_s(self) -> list[Floats]:
        """For each of the program's transfers: each group's time, each time that its `when` comes round."""
        if self.before_failures is None:
            return self._own_s
        return [np.maximum(*both) for both in zip(self._own_s, self.before_failures.group_s, strict=True)]

    def moved(self, placement: Ints) -> "Traffic":
        """Only the groups that differ are routed, and only those that share a link with them are timed."""
        has_moved = placement != self.placement
        ranks, mesh = has_moved.nonzero()[0], self.program.shards.mesh
        if not len(ranks):
            return self
        routed, after = self.routed, copy(self)
        after.placement = placement
        after.relays = self.relays.after_moves(self.placement[ranks], placement[ranks], placement)
        if after.relays is not self.relays:
            has_moved |= (after.relays.hash_of_unit != self.relays.hash_of_unit)[self.cluster.unit_of[placement]]
            ranks = has_moved.nonzero()[0]
        after._routes, after._is_cut, after._own_s = dict(routed), dict(self._is_cut), list(self._own_s)
        for kind, (pattern, _) in self.program.volumes.items():
            if len(changed := mesh.groups_with(kind, ranks)):
                devices = placement[mesh.groups(kind).members[changed]]
                after._take(kind, routed[kind].patched(changed, route(self.cluster, pattern, devices, after.relays)))
        after.before_failures = self.before_failures and self.before_failures.moved(placement)
        return after

    def _take(self, kind: str, patch: Patch) -> None:
        self._routes[kind] = patch
        self._is_cut[kind] = self._is_cut[kind].copy()
        self._is_cut[kind][patch.groups] = GroupTopology(*patch.topologies).is_cut
        for i, transfer in enumerate(self.program.transfers):
            if transfer.exchange.groups == kind:
                self._own_s[i] = self._own_s[i].copy()
                self._own_s[i][patch.groups] = self._patched_s(transfer, patch)

    def slowed(self, link_shares: Floats) -> "Traffic":
        """With only these shares of the channels."""
        after = copy(self)
        after.s_per_byte = s_per_byte = self.s_per_byte / link_shares
        routed = self.routed.items()
        after._time_all(
            {kind: RoutedGroups(self.cluster, each.volume_bytes, each.flows, s_per_byte) for kind, each in routed}
        )
        after.before_failures = self.before_failures and self.before_failures.slowed(link_shares)
        return after

    def cut_ranks(self) -> list[int]:
        """A rank of each group that has no route."""
        mesh, kinds = self.program.shards.mesh, (kind for kind, is_cut in self._is_cut.items() if is_cut.any())
        return [rank for kind in kinds for rank in mesh.groups(kind).members[self._is_cut[kind], 0].tolist()]

    def bytes_by_cause(self, steps_of_replica: Floats | None = None) -> dict[str, Floats]:
        """On every channel, in one step or in so many steps of each replica."""
        mesh, is_nvlink, loads = self.program.shards.mesh, self.cluster.wiring.channel_is_nvlink, {}
        for kind, routed in self.routed.items():
            sent_bytes = np.zeros((2, len(routed.volume_bytes)))
            for transfer in self.program.transfers:
                each = transfer.exchange
                if each.groups == kind and transfer.repeats:
                    one = hop_bytes(each.operation, transfer.size_bytes, each.ranks, routed.topology, self.program.nccl)
                    sent_bytes += one * transfer.step_counts
            if steps_of_replica is not None:
                sent_bytes *= steps_of_replica[mesh.replica_of[mesh.groups(kind).members[:, 0]]]
            cause = CAUSE_OF_GROUPS[kind]
            loads[cause] = read_only(loads.get(cause, 0) + routed.flows.channel_bytes(sent_bytes, is_nvlink))
        return loads
