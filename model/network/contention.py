"""How fast each of a set of concurrent groups moves its bytes when they share links."""

import math
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints, starts_of
from ..core.terms import Flag, Num
from .cluster import Cluster
from .flows import Flows, Pattern, route
from .relays import Relays

_DEAD_S_PER_BYTE = 1.0
# Loads are whole *quanta*, each so small a part of the largest volume. Such sums are exact in floating point, so taking a
# group off a link and putting it back leaves no trace, and a result never depends on the edits that led to it.
_LOAD_BITS = 36


class GroupTopology(NamedTuple):
    """What a collective's time depends on. Each field is one figure, or an array with one for each group."""

    devices: Num
    domains: Num  # the sets of them that reach each other without the network: boxes or racks
    leaves_nvlink: Num
    on_switches: Num
    has_no_route: Num
    nvlink_s_per_byte: Num  # on the busiest NVLink channel that the group uses, other groups' bytes included
    other_s_per_byte: Num  # the same for PCIe and the network

    @property
    def is_cut(self) -> Flag:
        """Whether the group lacks a route, or has one over a dead channel."""
        return (self.has_no_route > 0) | (self.other_s_per_byte > _DEAD_S_PER_BYTE)


class RoutedGroups:
    """Groups that communicate at the same time, on one placement. An edit leaves it as it is, and gives a `Patch`."""

    def __init__(self, cluster: Cluster, volume_bytes: Floats, flows: Flows, s_per_byte: Floats | None = None) -> None:
        """`volume_bytes` says how much each group moves. `s_per_byte` is the cluster's, unless others slow it."""
        self.cluster = cluster
        self.volume_bytes = volume_bytes
        self.flows = flows
        self.s_per_byte = cluster.s_per_byte if s_per_byte is None else s_per_byte
        # Negative on NVLink, so that one pass over a group's channels finds the worst of either kind.
        self._signed_s_per_byte = self.s_per_byte * cluster.wiring.channel_sign
        self._volume = volume_bytes / 2.0 ** (math.frexp(volume_bytes.max())[1] - _LOAD_BITS)  # in quanta
        self._per_volume = np.divide(1, self._volume, out=np.zeros(len(volume_bytes)), where=volume_bytes > 0)
        entry_load = np.rint(flows.share * self._volume.repeat(flows.sizes))
        self._load = np.bincount(flows.channel, entry_load, cluster.wiring.channels).astype(float, copy=False)
        self._worst_s_per_byte = self._worst(self._load, flows.channel, flows.sizes, self._per_volume)

    @property
    def topology(self) -> GroupTopology:
        return GroupTopology(*self.flows.traits, *self._worst_s_per_byte)

    def topology_of(self, group: int) -> GroupTopology:
        return GroupTopology(*self.flows.traits[:, group].tolist(), *self._worst_s_per_byte[:, group].tolist())

    def busiest_channels(self, group: int) -> Ints:
        """Those of a group's channels that set its pace; several, where traffic is striped evenly."""
        channels = self.flows.channels_of(group)
        busy = self._load[channels] * self.s_per_byte[channels]
        return np.unique(channels[busy >= busy.max(initial=0) * (1 - 1e-6)])

    def _worst(self, load: Floats, channels: Ints, sizes: Ints, per_volume: Floats) -> Floats:
        """[NVLink or other, group]: the time of the busiest channel, for each byte of the group's own."""
        busy, starts = load[channels] * self._signed_s_per_byte[channels], starts_of(sizes)
        if not sizes[-1]:  # reduceat needs somewhere for the last group to start
            busy = np.append(busy, 0.0)
        extremes = np.array([-np.minimum.reduceat(busy, starts), np.maximum.reduceat(busy, starts)])
        return np.maximum(extremes, 0) * (per_volume * (sizes > 0))

    @cached_property
    def _trial_load(self) -> Floats:
        """Changed and put back by each patch. To copy the loads of a large system would cost more than all the rest."""
        return self._load.copy()

    def patched(self, changed: Ints, new: Flows) -> "Patch":
        """With the `changed` groups, which ascend, on new routes. Only one thread may patch."""
        flows, load = self.flows, self._trial_load
        old_entries = flows.entries_of(changed)
        touched = np.concatenate([flows.channel[old_entries], new.channel])
        volumes = self._volume[changed]
        volumes = np.concatenate([-volumes, volumes]).repeat(np.concatenate([flows.sizes[changed], new.sizes]))
        difference = np.rint(np.concatenate([flows.share[old_entries], new.share]) * volumes)
        try:
            np.add.at(load, touched, difference)
            loads = load[touched]
            beside = self._paced_anew(load, touched[loads != self._load[touched]], changed)
            groups = np.concatenate([changed, beside])
            channels = np.concatenate([new.channel, flows.channel[flows.entries_of(beside)]])
            sizes = np.concatenate([new.sizes, flows.sizes[beside]])
            worst_s_per_byte = self._worst(load, channels, sizes, self._per_volume[groups])
        finally:
            load[touched] = self._load[touched]
        traits = np.concatenate([new.traits, flows.traits[:, beside]], axis=1)
        return Patch(self, changed, new, touched, loads, groups, np.concatenate([traits, worst_s_per_byte]))

    def _paced_anew(self, load: Floats, channels: Ints, changed: Ints) -> Ints:
        """The other groups whose busiest channel was one of these, or is now."""
        channels, groups = self.flows.users_of(channels)
        rates = self._signed_s_per_byte[channels]
        s_per_byte = np.maximum(load[channels], self._load[channels]) * np.abs(rates) * self._per_volume[groups]
        is_paced = np.zeros(len(self._volume), dtype=bool)
        is_paced[groups[s_per_byte >= self._worst_s_per_byte[(rates > 0) * 1, groups]]] = True
        is_paced[changed] = False
        return is_paced.nonzero()[0]

    def with_patch(self, patch: "Patch") -> "RoutedGroups":
        after = copy(self)
        after.__dict__.pop("_trial_load", None)
        after.flows = self.flows.with_groups(patch.changed, patch.new)
        after._load, after._worst_s_per_byte = self._load.copy(), self._worst_s_per_byte.copy()
        after._load[patch.channels] = patch.loads
        after._worst_s_per_byte[:, patch.groups] = patch.topologies[-2:]
        return after


class Patch(NamedTuple):
    base: RoutedGroups
    changed: Ints
    new: Flows  # of the changed groups
    channels: Ints  # on their old and new routes
    loads: Floats  # of those channels
    groups: Ints  # whose pace may differ: the changed ones, and some that share a link with them
    topologies: Floats  # [field of GroupTopology, one of those groups]


def equal_groups(cluster: Cluster, pattern: Pattern, devices: Ints) -> RoutedGroups:
    """Groups that all move the same number of bytes, with nothing else running."""
    flows = route(cluster, pattern, devices, Relays(cluster, devices.ravel()))
    return RoutedGroups(cluster, np.ones(len(devices)), flows)


def worst_topology(routed: RoutedGroups) -> GroupTopology:
    return GroupTopology(*(float(np.asarray(values).max()) for values in routed.topology))
