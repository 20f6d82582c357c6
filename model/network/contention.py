"""How fast each of a set of concurrent groups moves its bytes when they share links."""

from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Flags, Floats, Ints, starts_of
from .cluster import Cluster
from .flows import Flows, Pattern, route

# Beyond this share of changed groups, patching costs more than routing everything once.
_MAX_CHANGED_SHARE = 0.4
_DEAD_S_PER_BYTE = 1.0
_ROUNDING = 1e-9


class GroupTopology(NamedTuple):
    """What a collective's time depends on. Each field is one figure, or an array with one for each group."""

    devices: Any
    domains: Any
    leaves_nvlink: Any
    on_switches: Any
    has_no_route: Any
    nvlink_s_per_byte: Any  # on the busiest NVLink channel that the group uses, other groups' bytes included
    other_s_per_byte: Any  # the same for PCIe and the network

    @property
    def is_cut(self) -> bool:
        """Whether any group lacks a route, or has one over a dead channel."""
        return bool(np.any(self.has_no_route) or np.max(self.other_s_per_byte) > _DEAD_S_PER_BYTE)

    def of_group(self, group: int) -> "GroupTopology":
        return GroupTopology(*(float(field[group]) for field in self))


class Routed(NamedTuple):
    """The groups of one phase on one placement."""

    topology: GroupTopology
    busy_s: Floats  # of each channel, for the groups' weights
    base: Flows
    changed: Ints  # the groups whose entries in `base` are void, and stand in `patch` instead
    patch: Flows | None

    def entries(self) -> tuple[Ints, Ints, Floats]:
        """Channel, group and share."""
        if self.patch is None:
            return self.base[:3]
        kept = ~np.isin(self.base.group, self.changed)
        return (
            np.concatenate([self.base.channel[kept], self.patch.channel]),
            np.concatenate([self.base.group[kept], self.patch.group]),
            np.concatenate([self.base.share[kept], self.patch.share]),
        )

    def patched_loads(self, hop_bytes: Floats, is_nvlink: Flags, base_hop_bytes: Floats, base_loads: Floats) -> Floats:
        """Bytes on every channel, from those of the base placement. Only the groups that differ are added up anew."""
        is_resized = (hop_bytes != base_hop_bytes).any(axis=0)
        is_resized[self.changed] = False
        resized = is_resized.nonzero()[0]
        loads = base_loads - self.base.of_groups(np.concatenate([self.changed, resized])).channel_bytes(
            base_hop_bytes, is_nvlink
        )
        loads[loads <= base_loads * _ROUNDING] = 0
        if len(resized):
            loads += self.base.of_groups(resized).channel_bytes(hop_bytes, is_nvlink)
        if self.patch is not None:
            loads += self.patch.channel_bytes(hop_bytes, is_nvlink)
        return loads

    def channels_of(self, group: int) -> Ints:
        flows = self.patch if self.patch is not None and group in self.changed else self.base
        first, last = np.searchsorted(flows.group, (group, group + 1))
        return flows.channel[first:last]


class Phase:
    """Groups that communicate at the same time, routed once for a base placement and patched for the ranks that move.

    The base is the same whatever edits came before, so a result never depends on history.
    """

    def __init__(self, cluster: Cluster, pattern: Pattern, members: Ints, weights: Floats, placement: Ints) -> None:
        self._cluster = cluster
        self.pattern: Pattern = pattern
        self.members = members
        self.weights = weights
        self._per_weight = np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)[:, None]
        self._flows = flows = route(cluster, pattern, placement[members])
        self._busy_s = np.bincount(flows.channel, flows.share * weights[flows.group], cluster.wiring.channels)
        self._busy_s = self._busy_s * cluster.s_per_byte
        buckets = self._buckets(flows)
        order = np.argsort(buckets, kind="stable")
        self._sorted_channels = flows.channel[order]
        sizes = np.bincount(buckets)
        self._used_buckets = sizes.nonzero()[0]
        self._bucket_starts = starts_of(sizes[self._used_buckets])
        self.at_base = self._finish(self._busy_s, flows.traits, np.empty(0, dtype=np.intp), None)

    def _buckets(self, flows: Flows) -> Ints:
        return 2 * flows.group + ~self._cluster.wiring.channel_is_nvlink[flows.channel]

    def on(self, placement: Ints, has_moved: Flags) -> Routed:
        changed = np.bincount(has_moved[self.members].ravel().nonzero()[0] // self.members.shape[1]).nonzero()[0]
        if not len(changed):
            return self.at_base
        members = self.members[changed]
        if len(changed) > _MAX_CHANGED_SHARE * len(self.members) and members.size > 512:
            return Phase(self._cluster, self.pattern, self.members, self.weights, placement).at_base
        old, new = self._flows.of_groups(changed), route(self._cluster, self.pattern, placement[members])
        busy_s, group = self._busy_s.copy(), changed[new.group]
        channel = np.concatenate([old.channel, new.channel])
        weighted = np.concatenate([-old.share * self.weights[old.group], new.share * self.weights[group]])
        np.add.at(busy_s, channel, weighted * self._cluster.s_per_byte[channel])
        traits = old.traits.copy()
        traits[:, changed] = new.traits
        return self._finish(busy_s, traits, changed, Flows(new.channel, group, new.share, traits))

    def _finish(self, busy_s: Floats, traits: Floats, changed: Ints, patch: Flows | None) -> Routed:
        worst = np.zeros((len(self.weights), 2))
        if len(self._sorted_channels):
            worst.ravel()[self._used_buckets] = np.maximum.reduceat(
                busy_s.take(self._sorted_channels, mode="clip"), self._bucket_starts
            )
        if patch is not None:
            worst[changed] = 0
            np.maximum.at(worst.ravel(), self._buckets(patch), busy_s[patch.channel])
        return Routed(GroupTopology(*traits, *(worst * self._per_weight).T), busy_s, self._flows, changed, patch)
