"""How fast each of a set of concurrent groups moves its bytes when they share links."""

import math
from copy import copy
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.terms import Flag, Num
from .cluster import Cluster
from .flows import Flows, Pattern, route
from .relays import Relays

# Beyond this share of changed groups, patching costs more than routing everything once.
_MAX_CHANGED_SHARE = 0.4
_MIN_INDEXED_ENTRIES = 4000  # with fewer, it is quicker to go over every group than to find those affected
_DEAD_S_PER_BYTE = 1.0
# Loads are whole multiples of so small a part of the largest volume. Such sums are exact in floating point, so taking a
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
    """Groups that communicate at the same time, on one placement. It never changes: an edit gives another."""

    def __init__(self, cluster: Cluster, pattern: Pattern, devices: Ints, volume_bytes: Floats, flows: Flows) -> None:
        """`devices` has a row for each group, and `volume_bytes` says how much each group moves."""
        self.cluster = cluster
        self.pattern: Pattern = pattern
        self.devices = devices
        self.volume_bytes = volume_bytes
        self.flows = flows
        self.s_per_byte = cluster.s_per_byte
        self._quantum_bytes = 2.0 ** (math.frexp(volume_bytes.max())[1] - _LOAD_BITS)
        self._per_byte = np.divide(1, volume_bytes, out=np.zeros(len(volume_bytes)), where=volume_bytes > 0)
        entry_bytes = self._entry_bytes(flows, volume_bytes)
        self.load_bytes = np.bincount(flows.channel, entry_bytes, cluster.wiring.channels).astype(float, copy=False)
        self._worst_s_per_byte = self._busiest(flows, self._per_byte)

    @property
    def topology(self) -> GroupTopology:
        return GroupTopology(*self.flows.traits, *self._worst_s_per_byte)

    def topology_of(self, groups: Ints | slice | int) -> GroupTopology:
        return GroupTopology(*self.flows.traits[:, groups], *self._worst_s_per_byte[:, groups])

    def busy_s(self, channels: Ints) -> Floats:
        return self.load_bytes[channels] * self.s_per_byte[channels]

    def busiest_channels(self, group: int) -> Ints:
        """Those of a group's channels that set its pace; several, where traffic is striped evenly."""
        channels = self.flows.channels_of(group)
        busy_s = self.busy_s(channels)
        return np.unique(channels[busy_s >= busy_s.max(initial=0) * (1 - 1e-6)])

    def moved(self, changed: Ints, devices: Ints, relays: Relays) -> tuple["RoutedGroups", Ints]:
        """With the `changed` groups on other devices. Also gives the groups whose pace may differ now."""
        if not len(changed):
            return self, changed
        everywhere = np.arange(len(self.devices))
        all_devices = self.devices.copy()
        all_devices[changed] = devices
        if len(changed) > _MAX_CHANGED_SHARE * len(everywhere):
            flows = route(self.cluster, self.pattern, all_devices, relays)
            return RoutedGroups(self.cluster, self.pattern, all_devices, self.volume_bytes, flows), everywhere
        old, new = self.flows.of_groups(changed), route(self.cluster, self.pattern, devices, relays)
        after = copy(self)
        after.devices = all_devices
        after.flows = self.flows.with_groups(changed, new)
        after.load_bytes = self.load_bytes.copy()
        np.subtract.at(after.load_bytes, old.channel, self._entry_bytes(old, self.volume_bytes[changed]))
        np.add.at(after.load_bytes, new.channel, self._entry_bytes(new, self.volume_bytes[changed]))
        if len(after.flows.channel) < _MIN_INDEXED_ENTRIES:
            after._worst_s_per_byte = after._busiest(after.flows, self._per_byte)
            return after, everywhere
        is_affected = after.flows.cross(after.load_bytes != self.load_bytes)
        is_affected[changed] = True
        affected = is_affected.nonzero()[0]
        after._worst_s_per_byte = self._worst_s_per_byte.copy()
        after._worst_s_per_byte[:, affected] = after._busiest(after.flows.of_groups(affected), self._per_byte[affected])
        return after, affected

    def at_rates(self, s_per_byte: Floats) -> "RoutedGroups":
        """On the same routes, with only what others leave of each link."""
        after = copy(self)
        after.s_per_byte = s_per_byte
        after._worst_s_per_byte = after._busiest(self.flows, self._per_byte)
        return after

    def _entry_bytes(self, flows: Flows, volume_bytes: Floats) -> Floats:
        return np.rint(flows.share * (volume_bytes / self._quantum_bytes).repeat(flows.sizes)) * self._quantum_bytes

    def _busiest(self, flows: Flows, per_byte: Floats) -> Floats:
        """[NVLink or other, group]: the time of the busiest channel, for each byte of the group's own."""
        count = len(per_byte)
        worst_s = np.zeros(2 * count)
        slot = flows.group + count * ~self.cluster.wiring.channel_is_nvlink[flows.channel]
        np.maximum.at(worst_s, slot, self.busy_s(flows.channel))
        return worst_s.reshape(2, count) * per_byte


def equal_groups(cluster: Cluster, pattern: Pattern, devices: Ints) -> RoutedGroups:
    """Groups that all move the same number of bytes, with nothing else running."""
    flows = route(cluster, pattern, devices, Relays(cluster, devices.ravel()))
    return RoutedGroups(cluster, pattern, devices, np.ones(len(devices)), flows)


def worst_topology(routed: RoutedGroups) -> GroupTopology:
    return GroupTopology(*(float(np.asarray(values).max()) for values in routed.topology))
