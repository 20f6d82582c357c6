"""A job's messages on one placement: groups to GPUs, to routes, to bytes on each channel, to time."""

from copy import copy

import numpy as np

from ..core.arrays import Floats, Ints, read_only
from ..core.caching import Memo
from ..cost.exchange import CAUSE_OF_GROUPS
from ..network.algorithms import collective_time_s, hop_bytes
from ..network.cluster import Cluster
from ..network.contention import RoutedGroups
from ..network.flows import Flows, route
from ..network.relays import Relays
from .program import Program, Transfer


class Traffic:
    """The groups of one kind run at the same time and share links; different kinds take turns. It never changes."""

    def __init__(self, program: Program, cluster: Cluster, placement: Ints, routes: Memo[Flows]) -> None:
        self.program = program
        self.cluster = cluster
        self.placement = placement
        self.s_per_byte = cluster.s_per_byte
        self.relays = Relays(cluster, placement)
        self.routed: dict[str, RoutedGroups] = {}
        for kind, (pattern, volume_bytes) in program.volumes.items():
            devices = placement[program.shards.mesh.groups(kind).members]
            key = cluster, pattern, devices.shape, devices.tobytes(), self.relays.hash_of_unit.tobytes()
            flows = routes.get(key, route, cluster, pattern, devices, self.relays)
            self.routed[kind] = RoutedGroups(cluster, pattern, devices, volume_bytes, flows)
        self._own_s = [self._times_s(transfer) for transfer in program.transfers]
        # Like NCCL's, the routes are a rule and not an optimum, so the way round a failure might by luck be better.
        # No job is credited with that: its groups take at least as long as they did before anything failed.
        healthy = cluster.without_failures
        self.before_failures = Traffic(program, healthy, placement, routes) if healthy else None

    def _times_s(self, transfer: Transfer, groups: Ints | slice = slice(None)) -> Floats:
        each, topology = transfer.exchange, self.routed[transfer.exchange.groups].topology_of(groups)
        size_bytes = transfer.size_bytes[groups]
        each_s = collective_time_s(each.name, each.operation, size_bytes, each.ranks, topology, self.program.nccl)
        return transfer.counts[groups] * np.asarray(each_s)

    @property
    def group_s(self) -> list[Floats]:
        """For each of the program's transfers: each group's time, each time that its `when` comes round."""
        if self.before_failures is None:
            return self._own_s
        return [np.maximum(*both) for both in zip(self._own_s, self.before_failures.group_s, strict=True)]

    def moved(self, placement: Ints) -> "Traffic":
        """Only the groups that differ are routed, and only those that share a link with them are timed."""
        has_moved = placement != self.placement
        if not has_moved.any():
            return self
        after = copy(self)
        after.placement = placement
        after.relays = self.relays.after_moves(self.placement[has_moved], placement[has_moved], placement)
        if after.relays is not self.relays:
            has_moved |= (after.relays.hash_of_unit != self.relays.hash_of_unit)[self.cluster.unit_of[placement]]
        ranks, mesh = has_moved.nonzero()[0], self.program.shards.mesh
        after.routed, affected = {}, {}
        for kind, routed in self.routed.items():
            changed = mesh.groups_with(kind, ranks)
            devices = placement[mesh.groups(kind).members[changed]]
            after.routed[kind], affected[kind] = routed.moved(changed, devices, after.relays)
        after._own_s = [times_s.copy() for times_s in self._own_s]
        for transfer, times_s in zip(self.program.transfers, after._own_s, strict=True):
            if len(groups := affected[transfer.exchange.groups]):
                times_s[groups] = after._times_s(transfer, groups)
        after.before_failures = self.before_failures and self.before_failures.moved(placement)
        return after

    def slowed(self, link_shares: Floats) -> "Traffic":
        """With only these shares of the channels."""
        after = copy(self)
        after.s_per_byte = self.s_per_byte / link_shares
        after.routed = {kind: routed.at_rates(after.s_per_byte) for kind, routed in self.routed.items()}
        after._own_s = [after._times_s(transfer) for transfer in self.program.transfers]
        after.before_failures = self.before_failures and self.before_failures.slowed(link_shares)
        return after

    def cut_ranks(self) -> Ints:
        """A rank of each group that has no route."""
        mesh = self.program.shards.mesh
        cut = [mesh.groups(kind).members[routed.topology.is_cut, 0] for kind, routed in self.routed.items()]
        return np.concatenate([np.empty(0, dtype=np.intp), *cut])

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
