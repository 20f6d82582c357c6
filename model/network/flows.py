"""From groups of devices to the channels that their traffic crosses, for all the groups at once."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Flags, Floats, Ints, expand_ranges, scrambled, starts_of
from .cluster import Cluster
from .stencils import Side, Stencil, all_to_all_stencil, ring_stencil, send_stencil

Pattern = Literal["ring", "all_to_all", "send"]
# The rows of Flows.traits.
DEVICES, DOMAINS, LEAVES_NVLINK, ON_SWITCHES, HAS_NO_ROUTE = range(5)

_MAX_STENCILS = 20_000
_NEXT, _DISTANCE = scrambled(np.array([2**40, 2**41])) | np.uint64(1)


class Flows(NamedTuple):
    """Entry i says that each byte of group `group[i]` puts `share[i]` bytes on `channel[i]`; groups ascend."""

    channel: Ints
    group: Ints
    share: Floats
    traits: Floats  # one column for each group

    def of_groups(self, groups: Ints) -> "Flows":
        first = np.searchsorted(self.group, groups)
        entries = expand_ranges(first, np.searchsorted(self.group, groups + 1) - first)
        return Flows(self.channel[entries], self.group[entries], self.share[entries], self.traits)

    def channel_bytes(self, hop_bytes: Floats, is_nvlink: Flags) -> Floats:
        """`hop_bytes` is [NVLink or other, group]."""
        slot = self.group + hop_bytes.shape[1] * ~is_nvlink[self.channel]
        return np.bincount(self.channel, self.share * hop_bytes.ravel()[slot], len(is_nvlink)).astype(float, copy=False)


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

    def side(self, segment: int) -> Side:
        end = self.start[segment + 1] if segment + 1 < len(self.start) else None
        return side_of(self._cluster, self.devices[self.start[segment] : end])


def side_of(cluster: Cluster, devices: Ints) -> Side:
    return Side(cluster.paths(int(cluster.unit_of[devices[0]])), tuple(cluster.endpoint_of[devices].tolist()))


def domains_of(cluster: Cluster, devices: Ints) -> list[Ints]:
    """One group's devices in ring order, domain by domain."""
    segments = _Segments(cluster, devices[None, :])
    return np.split(segments.devices, segments.start[1:])


def route(cluster: Cluster, pattern: Pattern, members: Ints) -> Flows:
    """`members` has a row of devices for each group; a send goes from the first column to the second."""
    if pattern == "send":
        return _route_sends(cluster, members[:, 0], members[:, 1])
    segments = _Segments(cluster, members)
    stamp = _stamp_rings if pattern == "ring" else _stamp_all_to_all
    channel, segment, share, traits = stamp(cluster, segments)
    totals = np.add.reduceat(traits, segments.first_of_group)
    domains = segments.per_group
    # In-switch reduction needs the same number of GPUs, two or more, on the switches of every domain.
    evenly_split = np.maximum.reduceat(traits[:, 0], segments.first_of_group) * domains == totals[:, 0]
    on_switches = evenly_split & (totals[:, 2] == domains) & (totals[:, 0] > domains)
    rows = totals[:, 0], domains, totals[:, 1] > 0, on_switches, totals[:, 3] > 0
    return Flows(channel, segments.group[segment], share, np.array(rows, dtype=float))


def _route_sends(cluster: Cluster, sources: Ints, targets: Ints) -> Flows:
    units, next_units = cluster.unit_of[sources], cluster.unit_of[targets]
    apart = cluster.domain_of[sources] != cluster.domain_of[targets]
    distance = cluster.fabric.distance(units, next_units) * apart
    keys = cluster.hash_of[sources] + cluster.hash_of[targets] * _NEXT + distance.astype(np.uint64) * _DISTANCE

    def build(i: int) -> Stencil:
        sender, receiver = side_of(cluster, sources[i : i + 1]), side_of(cluster, targets[i : i + 1])
        return send_stencil(sender, receiver, int(distance[i]), cluster.fabric)

    channel, group, share, traits = _stamp(cluster, "send", keys, build, units, next_units)
    rows = 1 + (sources != targets), 1 + apart, traits[:, 1], np.zeros(len(keys)), traits[:, 3]
    return Flows(channel, group, share, np.array(rows, dtype=float))


def _stamp_rings(cluster: Cluster, segments: _Segments) -> tuple[Ints, Ints, Floats, Ints]:
    following = np.arange(1, len(segments.start) + 1)
    following[segments.first_of_group + segments.per_group - 1] = segments.first_of_group
    spans_domains = (segments.per_group > 1)[segments.group]
    next_units = segments.unit[following]
    distance = cluster.fabric.distance(segments.unit, next_units) * spans_domains
    keys = segments.hash + segments.hash[following] * _NEXT + distance.astype(np.uint64) * _DISTANCE

    def build(i: int) -> Stencil:
        next_side = segments.side(following[i]) if spans_domains[i] else None
        return ring_stencil(segments.side(i), next_side, int(distance[i]), cluster.fabric)

    return _stamp(cluster, "ring", keys, build, segments.unit, next_units)


def _stamp_all_to_all(cluster: Cluster, segments: _Segments) -> tuple[Ints, Ints, Floats, Ints]:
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
    keys = segments.hash + peers.reshape(count, -1).astype(np.uint64) @ scrambled(2**42 + np.arange(3 * rails))

    def build(i: int) -> Stencil:
        return all_to_all_stencil(segments.side(i), peers[i], fabric)

    return _stamp(cluster, "all_to_all", keys, build, segments.unit, segments.unit)


def _stamp(
    cluster: Cluster,
    pattern: Pattern,
    keys: NDArray[np.uint64],
    build: Callable[[int], Stencil],
    units: Ints,
    next_units: Ints,
) -> tuple[Ints, Ints, Floats, Ints]:
    """Lays a stencil on each site. Returns each entry's channel, site and share, and each site's traits."""
    if len(cluster.stencils) > _MAX_STENCILS:
        cluster.stencils = {}
    known = cluster.stencils
    distinct, examples, which = np.unique(keys, return_index=True, return_inverse=True)
    stencils = [
        known.get((pattern, key)) or known.setdefault((pattern, key), build(example))
        for key, example in zip(distinct.tolist(), examples.tolist(), strict=True)
    ]
    channels, shares, in_next_units, traits = zip(*stencils, strict=True)
    sizes = np.array([len(channel) for channel in channels])
    site_sizes = sizes[which]
    entry = expand_ranges(starts_of(sizes)[which], site_sizes)
    site = np.repeat(np.arange(len(keys)), site_sizes)
    table_starts = cluster.wiring.table_start[np.concatenate([units, next_units])]
    slot = table_starts[site + len(keys) * np.concatenate(in_next_units)[entry]] + np.concatenate(channels)[entry]
    return cluster.wiring.channel_table[slot], site, np.concatenate(shares)[entry], np.array(traits)[which]
