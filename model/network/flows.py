"""From groups of devices to the channels that their traffic crosses, for all the groups at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Flags, Floats, Ints, expand_ranges, scrambled, starts_of
from .cluster import Cluster
from .fabric import VIA_CORE
from .relays import Relays
from .stamping import Stamped, stamp
from .stencils import Side, Stencil, all_to_all_stencil, host_stencil, ring_stencil, send_stencil

Pattern = Literal["ring", "all_to_all", "send", "to_host", "from_host"]

# A stencil's key is a sum of hashes. Each ingredient is drawn from a range of its own (2**40 to 2**43, the last in
# relays.py), so that two different ingredients never hash alike.
_NEXT = scrambled(np.array([2**40]))[0] | np.uint64(1)
_DISTANCES = scrambled(2**41 + np.arange(VIA_CORE + 1))


@dataclass(frozen=True)
class Flows:
    """Each byte of a group puts `share[i]` bytes on `channel[i]`, for each of its entries. They lie group by group."""

    channel: Ints
    share: Floats
    sizes: Ints  # each group's number of entries
    traits: Floats  # [trait, group]: devices, domains, whether it leaves NVLink, is on switches, and has no route

    @property
    def group(self) -> Ints:
        return np.arange(len(self.sizes)).repeat(self.sizes)

    @cached_property
    def _ends(self) -> Ints:
        return self.sizes.cumsum()

    @property
    def has_no_route(self) -> Flags:
        return self.traits[-1] > 0

    def channels_of(self, group: int) -> Ints:
        return self.channel[self._ends[group] - self.sizes[group] : self._ends[group]]

    @cached_property
    def _by_channel(self) -> Ints:
        """Each entry as channel × groups + group, in order."""
        return np.sort(self.channel * len(self.sizes) + self.group)

    def users_of(self, channels: Ints) -> tuple[Ints, Ints]:
        """Each entry on any of these channels, as its channel and its group."""
        count = len(self.sizes)
        first, last = self._by_channel.searchsorted((channels * count, (channels + 1) * count))
        return np.divmod(self._by_channel[expand_ranges(first, last - first)], count)

    def entries_of(self, groups: Ints) -> Ints:
        sizes = self.sizes[groups]
        offsets = (self._ends[groups] - sizes.cumsum()).repeat(sizes)
        return np.arange(len(offsets)) + offsets

    def part(self, groups: slice, first_slot: int) -> "Flows":
        """One of the turns that `in_turns` joined."""
        entries = slice(self._ends[groups.start] - self.sizes[groups.start], self._ends[groups.stop - 1])
        return Flows(
            self.channel[entries] - first_slot, self.share[entries], self.sizes[groups], self.traits[:, groups]
        )

    def with_groups(self, groups: Ints, new: "Flows") -> "Flows":
        """The flows with new entries for these groups, which are in ascending order."""
        kept_from, kept_to = [0, *self._ends[groups].tolist()], (self._ends[groups] - self.sizes[groups]).tolist()
        new_ends = [0, *new._ends.tolist()]

        def spliced(old_values: Floats, new_values: Floats) -> Floats:
            pieces = []
            for i, end in enumerate(kept_to):
                pieces += old_values[kept_from[i] : end], new_values[new_ends[i] : new_ends[i + 1]]
            return np.concatenate([*pieces, old_values[kept_from[-1] :]])

        sizes, traits = self.sizes.copy(), self.traits.copy()
        sizes[groups], traits[:, groups] = new.sizes, new.traits
        return Flows(spliced(self.channel, new.channel), spliced(self.share, new.share), sizes, traits)

    def channel_bytes(self, hop_bytes: Floats, is_nvlink: Flags) -> Floats:
        """`hop_bytes` is [NVLink or other, group]."""
        on_nvlink, elsewhere = hop_bytes.repeat(self.sizes, axis=1)
        entry_bytes = self.share * np.where(is_nvlink.take(self.channel), on_nvlink, elsewhere)
        return np.bincount(self.channel, entry_bytes, len(is_nvlink)).astype(float, copy=False)


def in_turns(flows_of_turn: dict[int, Flows], channels: int) -> Flows:
    """The flows of several turns as one, with each turn's channels numbered after those of the turn before."""
    flows = flows_of_turn.values()
    return Flows(
        np.concatenate([each.channel + turn * channels for turn, each in flows_of_turn.items()]),
        np.concatenate([each.share for each in flows]),
        np.concatenate([each.sizes for each in flows]),
        np.concatenate([each.traits for each in flows], axis=1),
    )


class _Segments:
    """Each group cut into the runs of its members that stand in one domain."""

    def __init__(self, cluster: Cluster, members: Ints) -> None:
        self._cluster = cluster
        size = members.shape[1]
        positions = cluster.ring_position[members]
        positions.sort(axis=1)
        self.devices = cluster.in_ring_order[positions.ravel()]
        domains = cluster.domain_of[self.devices]
        begins = np.empty(len(domains), dtype=bool)
        np.not_equal(domains[1:], domains[:-1], out=begins[1:])
        begins[::size] = True
        self.start = begins.nonzero()[0]
        self.group = self.start // size
        self.unit = cluster.unit_of[self.devices[self.start]]
        self.hash = np.add.reduceat(cluster.hash_of[self.devices], self.start)
        self.per_group = np.bincount(self.group)
        self.first_of_group = starts_of(self.per_group)

    def side(self, segment: int, relays: Relays) -> Side:
        end = self.start[segment + 1] if segment + 1 < len(self.start) else None
        return side_of(self._cluster, self.devices[self.start[segment] : end], relays)


def side_of(cluster: Cluster, devices: Ints, relays: Relays) -> Side:
    return Side(relays.exits(int(cluster.unit_of[devices[0]])), tuple(cluster.endpoint_of[devices].tolist()))


def domains_of(cluster: Cluster, devices: Ints) -> list[Ints]:
    """One group's devices in ring order, domain by domain."""
    segments = _Segments(cluster, devices[None, :])
    return np.split(segments.devices, segments.start[1:])


def route(cluster: Cluster, pattern: Pattern, members: Ints, relays: Relays) -> Flows:
    """`members` has a row of devices for each group; a send goes from the first column to the second."""
    if pattern == "send":
        return _route_sends(cluster, members, relays)
    if pattern in ("to_host", "from_host"):
        return _route_to_hosts(cluster, pattern, members[:, 0], relays)
    segments = _Segments(cluster, members)
    stamped = (_stamp_rings if pattern == "ring" else _stamp_all_to_all)(cluster, segments, relays)
    totals = np.add.reduceat(stamped.traits, segments.first_of_group, axis=1)
    sizes, devices, leaving_nvlink, on_one_board, without_route = totals
    domains = segments.per_group
    # In-switch reduction needs the same number of GPUs, two or more, on the switches of every domain.
    _, devices_of_segment, *_ = stamped.traits
    is_even = np.maximum.reduceat(devices_of_segment, segments.first_of_group) * domains == devices
    on_switches = is_even & (on_one_board == domains) & (devices > domains)
    traits = devices, domains, leaving_nvlink > 0, on_switches, without_route > 0
    return Flows(stamped.channel, stamped.share, sizes, np.array(traits, dtype=float))


def _hop_keys(own_keys: NDArray[np.uint64], distance: Ints) -> NDArray[np.uint64]:
    """The key of each hop's stencil. `own_keys` is [site, sender or receiver]."""
    return own_keys[:, 0] + own_keys[:, 1] * _NEXT + _DISTANCES[distance]


def _route_sends(cluster: Cluster, pairs: Ints, relays: Relays) -> Flows:
    units, domains = cluster.unit_of[pairs], cluster.domain_of[pairs]
    apart = domains[:, 0] != domains[:, 1]
    distance = cluster.fabric.distance(units) * apart

    def build(i: int) -> Stencil:
        sender, receiver = side_of(cluster, pairs[i, :1], relays), side_of(cluster, pairs[i, 1:], relays)
        return send_stencil(sender, receiver, int(distance[i]), cluster.fabric)

    keys = _hop_keys(cluster.hash_of[pairs] + relays.hash_of_unit[units], distance)
    stamped = stamp(cluster, "send", keys, build, units)
    sizes, _, leaves_nvlink, _, has_no_route = stamped.traits
    traits = 1 + (pairs[:, 0] != pairs[:, 1]), 1 + apart, leaves_nvlink, np.zeros(len(pairs)), has_no_route
    return Flows(stamped.channel, stamped.share, sizes, np.array(traits, dtype=float))


def _route_to_hosts(cluster: Cluster, pattern: Pattern, devices: Ints, relays: Relays) -> Flows:
    def build(i: int) -> Stencil:
        return host_stencil(side_of(cluster, devices[i : i + 1], relays), pattern == "to_host", cluster.fabric)

    stamped = stamp(cluster, pattern, cluster.hash_of[devices], build, cluster.unit_of[devices, None].repeat(2, axis=1))
    sizes, *_, has_no_route = stamped.traits
    traits = np.broadcast_arrays(2, 1, 1, 0, has_no_route)  # the CPU counts as a second device
    return Flows(stamped.channel, stamped.share, sizes, np.array(traits, dtype=float))


def _stamp_rings(cluster: Cluster, segments: _Segments, relays: Relays) -> Stamped:
    hops = np.arange(len(segments.start))[:, None] + (0, 1)  # each segment, and the one that follows it
    hops[segments.first_of_group + segments.per_group - 1, 1] = segments.first_of_group
    units = segments.unit[hops]
    distance = cluster.fabric.distance(units) * (hops[:, 0] != hops[:, 1])

    def build(i: int) -> Stencil:
        following = segments.side(hops[i, 1], relays) if distance[i] else None
        return ring_stencil(segments.side(i, relays), following, int(distance[i]), cluster.fabric)

    return stamp(cluster, "ring", _hop_keys(segments.hash[hops] + relays.hash_of_unit[units], distance), build, units)


def _stamp_all_to_all(cluster: Cluster, segments: _Segments, relays: Relays) -> Stamped:
    """Counts each segment's peers by rail and distance, which loads the links just as routing every pair would."""
    fabric, count = cluster.fabric, len(segments.start)
    rails = max(fabric.rails, 1)
    segment_of = np.repeat(np.arange(count), np.diff(segments.start, append=len(segments.devices)))
    slots = segment_of * rails + np.maximum(cluster.rail_of[segments.devices], 0)
    # The group's ranks on each rail: in the segment's own domain, under its leaves, in its pod, and anywhere.
    within = [np.bincount(slots, minlength=count * rails).reshape(count, rails)]
    for region in (fabric.group_of_unit[segments.unit], fabric.pod_of_unit[segments.unit], 0):
        begins = np.diff(segments.group * fabric.leaf_groups + region, prepend=-1) != 0
        within.append(np.add.reduceat(within[0], begins.nonzero()[0])[np.cumsum(begins) - 1])
    peers = np.diff(np.stack(within, axis=1), axis=1)
    own_keys = segments.hash + relays.hash_of_unit[segments.unit]
    keys = own_keys + peers.reshape(count, -1).astype(np.uint64) @ scrambled(2**42 + np.arange(3 * rails))

    def build(i: int) -> Stencil:
        return all_to_all_stencil(segments.side(i, relays), peers[i], fabric)

    return stamp(cluster, "all_to_all", keys, build, segments.unit[:, None].repeat(2, axis=1))
