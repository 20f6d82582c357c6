"""From groups of devices to the channels that their traffic crosses, for all the groups at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Flags, Floats, Ints, expand_ranges, scrambled, starts_of
from ..core.caching import Memo, cached_on_owner
from .cluster import Cluster
from .relays import Relays
from .stencils import Side, Stencil, all_to_all_stencil, ring_stencil, send_stencil

Pattern = Literal["ring", "all_to_all", "send"]

_MAX_STENCILS = 20_000
_MAX_UNSORTED_SITES = 24  # so few are looked up one by one in less time than it takes to find the distinct ones
_NEXT, _DISTANCE = scrambled(np.array([2**40, 2**41])) | np.uint64(1)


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

    def cross(self, is_chosen: Flags) -> Flags:
        """Which groups use any of the chosen channels."""
        does = np.zeros(len(self.sizes), dtype=bool)
        does[self._ends.searchsorted(is_chosen.take(self.channel).nonzero()[0], side="right")] = True
        return does

    def of_groups(self, groups: Ints) -> "Flows":
        sizes = self.sizes[groups]
        entries = expand_ranges(self._ends[groups] - sizes, sizes)
        return Flows(self.channel[entries], self.share[entries], sizes, self.traits[:, groups])

    def with_groups(self, groups: Ints, new: "Flows") -> "Flows":
        """With the entries of these groups, which ascend, replaced."""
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


class _Stamped(NamedTuple):
    """Stencils laid on sites. The first two hold the entries, site by site; the rest have one figure for each site."""

    channel: Ints
    share: Floats
    sizes: Ints
    devices: Ints
    leaves_nvlink: Ints
    on_one_board: Ints
    has_no_route: Ints


class _Segments:
    """Each group cut into the runs of its members that stand in one domain."""

    def __init__(self, cluster: Cluster, members: Ints) -> None:
        self._cluster = cluster
        size = members.shape[1]
        self.devices = cluster.in_ring_order[np.sort(cluster.ring_position[members], axis=1)].ravel()
        domains = cluster.domain_of[self.devices]
        begins = np.ones(len(domains), dtype=bool)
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
        return _route_sends(cluster, members[:, 0], members[:, 1], relays)
    segments = _Segments(cluster, members)
    stamped = (_stamp_rings if pattern == "ring" else _stamp_all_to_all)(cluster, segments, relays)
    totals = np.add.reduceat(np.array(stamped[2:]), segments.first_of_group, axis=1)
    sizes, devices, leaving_nvlink, on_one_board, without_route = totals
    domains = segments.per_group
    # In-switch reduction needs the same number of GPUs, two or more, on the switches of every domain.
    is_even = np.maximum.reduceat(stamped.devices, segments.first_of_group) * domains == devices
    on_switches = is_even & (on_one_board == domains) & (devices > domains)
    traits = devices, domains, leaving_nvlink > 0, on_switches, without_route > 0
    return Flows(stamped.channel, stamped.share, sizes, np.array(traits, dtype=float))


def _route_sends(cluster: Cluster, sources: Ints, targets: Ints, relays: Relays) -> Flows:
    units, next_units = cluster.unit_of[sources], cluster.unit_of[targets]
    apart = cluster.domain_of[sources] != cluster.domain_of[targets]
    distance = cluster.fabric.distance(units, next_units) * apart
    sender_keys = cluster.hash_of[sources] + relays.hash_of_unit[units]
    receiver_keys = cluster.hash_of[targets] + relays.hash_of_unit[next_units]
    keys = sender_keys + receiver_keys * _NEXT + distance.astype(np.uint64) * _DISTANCE

    def build(i: int) -> Stencil:
        sender, receiver = side_of(cluster, sources[i : i + 1], relays), side_of(cluster, targets[i : i + 1], relays)
        return send_stencil(sender, receiver, int(distance[i]), cluster.fabric)

    stamped = _stamp(cluster, "send", keys, build, units, next_units)
    traits = 1 + (sources != targets), 1 + apart, stamped.leaves_nvlink, np.zeros(len(keys)), stamped.has_no_route
    return Flows(stamped.channel, stamped.share, stamped.sizes, np.array(traits, dtype=float))


def _stamp_rings(cluster: Cluster, segments: _Segments, relays: Relays) -> _Stamped:
    following = np.arange(1, len(segments.start) + 1)
    following[segments.first_of_group + segments.per_group - 1] = segments.first_of_group
    spans_domains = (segments.per_group > 1)[segments.group]
    next_units = segments.unit[following]
    distance = cluster.fabric.distance(segments.unit, next_units) * spans_domains
    own_keys = segments.hash + relays.hash_of_unit[segments.unit]
    keys = own_keys + own_keys[following] * _NEXT + distance.astype(np.uint64) * _DISTANCE

    def build(i: int) -> Stencil:
        next_side = segments.side(following[i], relays) if spans_domains[i] else None
        return ring_stencil(segments.side(i, relays), next_side, int(distance[i]), cluster.fabric)

    return _stamp(cluster, "ring", keys, build, segments.unit, next_units)


def _stamp_all_to_all(cluster: Cluster, segments: _Segments, relays: Relays) -> _Stamped:
    """Counts each segment's peers by rail and distance, which loads the links just as routing every pair would."""
    fabric, count = cluster.fabric, len(segments.start)
    rails = max(fabric.rails, 1)
    segment_of = np.repeat(np.arange(count), np.diff(segments.start, append=len(segments.devices)))
    slots = segment_of * rails + np.maximum(cluster.rail_of[segments.devices], 0)
    within = [np.bincount(slots, minlength=count * rails).reshape(count, rails)]
    for region in (fabric.group_of_unit[segments.unit], fabric.pod_of_unit[segments.unit], 0):
        begins = np.diff(segments.group * fabric.leaf_groups + region, prepend=-1) != 0
        within.append(np.add.reduceat(within[0], begins.nonzero()[0])[np.cumsum(begins) - 1])
    peers = np.diff(np.stack(within, axis=1), axis=1)
    own_keys = segments.hash + relays.hash_of_unit[segments.unit]
    keys = own_keys + peers.reshape(count, -1).astype(np.uint64) @ scrambled(2**42 + np.arange(3 * rails))

    def build(i: int) -> Stencil:
        return all_to_all_stencil(segments.side(i, relays), peers[i], fabric)

    return _stamp(cluster, "all_to_all", keys, build, segments.unit, segments.unit)


@cached_on_owner(max_size=3)
def _known_stencils(cluster: Cluster, pattern: Pattern) -> Memo[Stencil]:
    return Memo(_MAX_STENCILS)


def _stamp(
    cluster: Cluster,
    pattern: Pattern,
    keys: NDArray[np.uint64],
    build: Callable[[int], Stencil],
    units: Ints,
    next_units: Ints,
) -> _Stamped:
    """Lays on each site the stencil of its key, which `build` makes from one such site."""
    known = _known_stencils(cluster, pattern)
    if len(keys) <= _MAX_UNSORTED_SITES:
        distinct, examples, which = keys, range(len(keys)), np.arange(len(keys))
    else:
        distinct, examples, which = np.unique(keys, return_index=True, return_inverse=True)
    stencils = [known.get(key, build, example) for key, example in zip(distinct.tolist(), examples, strict=True)]
    channels, shares, in_next_units, traits = zip(*stencils, strict=True)
    sizes = np.array([len(channel) for channel in channels])
    site_sizes = sizes[which]
    entry = expand_ranges(starts_of(sizes)[which], site_sizes)
    table_start = cluster.wiring.table_start
    own_start, next_start = table_start[units].repeat(site_sizes), table_start[next_units].repeat(site_sizes)
    slot = np.where(np.concatenate(in_next_units)[entry], next_start, own_start) + np.concatenate(channels)[entry]
    channel = cluster.wiring.channel_table[slot]
    return _Stamped(channel, np.concatenate(shares)[entry], site_sizes, *np.array(traits)[which].T)
