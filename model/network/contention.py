"""How fast each of a set of groups moves its bytes when they share links.

The groups come in *turns*: those of one turn communicate at the same time, and different turns do not meet. So loads
are kept by *slot*, which is a channel in a turn: turn × channels + channel.
"""

import math
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..core.arrays import Flags, Floats, Ints, starts_of
from ..core.terms import Flag, Num
from .cluster import Cluster
from .flows import Flows, Pattern, route
from .relays import Relays

_DEAD_S_PER_BYTE = 1.0
# Loads are whole quanta, each so small a part of a turn's largest volume. Such sums are exact in floating point, so
# taking a group off a link and putting it back leaves no trace, and a result never depends on the edits that led to it.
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


class Contention:
    """Groups are numbered through all the turns. An edit leaves this as it is, and gives a `Patch`."""

    def __init__(self, cluster: Cluster, volumes_bytes: Sequence[Floats], flows: Flows, s_per_byte: Floats) -> None:
        """`volumes_bytes` says how much each group of each turn moves, and `flows` are by slot."""
        self.cluster = cluster
        self.volumes_bytes = volumes_bytes
        self.flows = flows
        self.first_groups = [0, *accumulate(map(len, volumes_bytes))]
        # Negative on NVLink, so that one pass over a group's slots finds the worst of either kind.
        self._signed_s_per_byte = np.tile(s_per_byte * cluster.wiring.channel_sign, len(volumes_bytes))
        self._volume = np.concatenate(
            [each * 2.0 ** (_LOAD_BITS - math.frexp(each.max())[1]) for each in volumes_bytes]
        )
        self._per_volume = np.divide(1, self._volume, out=np.zeros(len(self._volume)), where=self._volume > 0)
        entry_load = np.rint(flows.share * self._volume.repeat(flows.sizes))
        self._load = np.bincount(flows.channel, entry_load, len(self._signed_s_per_byte)).astype(float, copy=False)
        self.worst_s_per_byte = self._worst(self._load, flows.channel, flows.sizes, self._per_volume)

    def busy(self, slots: Ints) -> Floats:
        """How busy each slot is, in a unit that is good only for comparing those of one turn."""
        return self._load[slots] * np.abs(self._signed_s_per_byte[slots])

    def _worst(self, load: Floats, slots: Ints, sizes: Ints, per_volume: Floats) -> Floats:
        """[NVLink or other, group]: the time of the busiest channel, for each byte of the group's own."""
        busy, starts = load[slots] * self._signed_s_per_byte[slots], starts_of(sizes)
        if not sizes[-1]:  # reduceat needs somewhere for the last group to start
            busy = np.append(busy, 0.0)
        extremes = np.array([-np.minimum.reduceat(busy, starts), np.maximum.reduceat(busy, starts)])
        return np.maximum(extremes, 0) * (per_volume * (sizes > 0))

    @cached_property
    def _trial_load(self) -> Floats:
        """Changed and put back by each patch. To copy the loads of a large system would cost more than all the rest."""
        return self._load.copy()

    def patched(self, changed: Ints, new: Flows) -> "Patch":
        """What changes when the `changed` groups, in ascending order, take new routes. Only one thread may patch."""
        flows, load = self.flows, self._trial_load
        old_entries, volumes = flows.entries_of(changed), self._volume[changed]
        touched = np.concatenate([flows.channel[old_entries], new.channel])
        volumes = np.concatenate([-volumes, volumes]).repeat(np.concatenate([flows.sizes[changed], new.sizes]))
        difference = np.rint(np.concatenate([flows.share[old_entries], new.share]) * volumes)
        loads_before = load[touched]
        try:
            np.add.at(load, touched, difference)
            loads = load[touched]
            beside = self._paced_anew(load, touched[loads != loads_before], changed)
            groups = np.concatenate([changed, beside])
            slots = np.concatenate([new.channel, flows.channel[flows.entries_of(beside)]])
            sizes = np.concatenate([new.sizes, flows.sizes[beside]])
            worst_s_per_byte = self._worst(load, slots, sizes, self._per_volume[groups])
        finally:
            load[touched] = loads_before
        traits = np.concatenate([new.traits, flows.traits[:, beside]], axis=1)
        return Patch(self, changed, new, touched, loads, groups, np.concatenate([traits, worst_s_per_byte]))

    def _paced_anew(self, load: Floats, slots: Ints, changed: Ints) -> Ints:
        """The other groups whose busiest slot was one of these, or is now."""
        if not len(slots):
            return slots
        slots, groups = self.flows.users_of(slots)
        rates = self._signed_s_per_byte[slots]
        s_per_byte = np.maximum(load[slots], self._load[slots]) * np.abs(rates) * self._per_volume[groups]
        is_paced = np.zeros(len(self._volume), dtype=bool)
        nvlink_or_other = (rates > 0).astype(np.intp)
        is_paced[groups[s_per_byte >= self.worst_s_per_byte[nvlink_or_other, groups]]] = True
        is_paced[changed] = False
        return is_paced.nonzero()[0]

    def with_patch(self, patch: "Patch") -> "Contention":
        after = copy(self)
        after.__dict__.pop("_trial_load", None)
        after.flows = self.flows.with_groups(patch.changed, patch.new)
        after._load, after.worst_s_per_byte = self._load.copy(), self.worst_s_per_byte.copy()
        after._load[patch.slots] = patch.loads
        after.worst_s_per_byte[:, patch.groups] = patch.topologies[-2:]
        return after


class Patch(NamedTuple):
    base: Contention
    changed: Ints
    new: Flows  # of the changed groups
    slots: Ints  # on their old and new routes
    loads: Floats  # of those slots
    groups: Ints  # whose pace may differ: the changed ones, and some that share a link with them
    topologies: Floats  # [field of GroupTopology, one of those groups]


class Turn:
    """The groups of one turn, in their own numbering and by channel."""

    def __init__(self, contention: Contention, turn: int) -> None:
        self._contention = contention
        self.cluster = contention.cluster
        self.volume_bytes = contention.volumes_bytes[turn]
        self._groups = slice(*contention.first_groups[turn : turn + 2])
        self._first_slot = turn * self.cluster.wiring.channels
        self.has_links: Flags = contention.flows.sizes[self._groups] > 0

    @cached_property
    def flows(self) -> Flows:
        return self._contention.flows.part(self._groups, self._first_slot)

    @property
    def topology(self) -> GroupTopology:
        whole = self._contention
        return GroupTopology(*whole.flows.traits[:, self._groups], *whole.worst_s_per_byte[:, self._groups])

    def topology_of(self, group: int) -> GroupTopology:
        return GroupTopology(*(float(np.asarray(values)[group]) for values in self.topology))

    def worst_topology(self) -> GroupTopology:
        return GroupTopology(*(float(np.asarray(values).max()) for values in self.topology))

    def busiest_channels(self, group: int) -> Ints:
        """Those of a group's channels that set its pace; several, where traffic is striped evenly."""
        slots = self._contention.flows.channels_of(self._groups.start + group)
        busy = self._contention.busy(slots)
        return np.unique(slots[busy >= busy.max(initial=0) * (1 - 1e-6)]) - self._first_slot


def equal_groups(cluster: Cluster, pattern: Pattern, devices: Ints) -> Turn:
    """Groups that all move the same number of bytes, with nothing else running."""
    flows = route(cluster, pattern, devices, Relays(cluster, devices.ravel()))
    return Turn(Contention(cluster, [np.ones(len(devices))], flows, cluster.s_per_byte), 0)
