"""Which devices are alike as targets for some carried shards, so that one drop can stand for them all.

Each device gets a hash of what a drop there depends on: its hardware, how near it is to the shards and to their
groups, and the same for the shard that it holds, which would go the other way.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints, scrambled
from ..engine.outcome import PoolOutcome
from ..engine.report import Report
from ..network.cluster import Cluster

Hashes = NDArray[np.uint64]


def mixed(*columns: Ints) -> Hashes:
    """Of each row of the columns, which broadcast."""
    hashes = np.zeros(1, dtype=np.uint64)
    for column in columns:
        hashes = scrambled(hashes + column.astype(np.uint64))
    return hashes


def _bits(values: Floats) -> Ints:
    """Equal where the values differ only by rounding."""
    return values.astype(np.float32).view(np.uint32)


def _summed(labels: Ints, hashes: Hashes, count: int) -> Hashes:
    """For each label, the hash of the set of items that have it."""
    sums = np.zeros(count, dtype=np.uint64)
    np.add.at(sums, labels.ravel(), np.broadcast_to(hashes, labels.shape).ravel())
    return sums


def _regions(cluster: Cluster) -> list[Ints]:
    """Each device's NVLink domain, unit, leaf group, pod and rail."""
    fabric, units = cluster.fabric, cluster.unit_of
    return [cluster.domain_of, units, fabric.group_of_unit[units], fabric.pod_of_unit[units], cluster.rail_of + 1]


def _is_near(region: Ints, devices: Ints) -> Ints:
    """Which of all the devices share a region with any of these."""
    return (np.bincount(region[devices].ravel(), minlength=region.max() + 1) > 0)[region]


def _hardware(cluster: Cluster) -> Hashes:
    """GPUs on sound NVSwitches are alike. Any other is like only those at its place in units with the same links."""
    wiring = cluster.wiring
    is_regular = wiring.per_unit([len(unit.boards) for unit in wiring.kinds]) == 1
    is_regular &= cluster.variant_of_unit == wiring.kind_of_unit
    is_regular[list(cluster.health.links_of_unit)] = False
    links = wiring.kind_of_unit
    if cluster.health.of_element:
        sizes = np.diff(wiring.table_start, append=len(wiring.channel_table))
        places = np.arange(sizes.sum()) - wiring.table_start.repeat(sizes)
        links = np.add.reduceat(mixed(places, _bits(cluster.bytes_per_s[wiring.channel_table])), wiring.table_start)
    place = np.where(is_regular[cluster.unit_of], 0, cluster.endpoint_of + 1)
    return mixed(cluster.kind_of, _bits(cluster.speed), links[cluster.unit_of], place)


def _groups(pool: PoolOutcome) -> dict[str, Ints]:
    """The pool's own ranks in each group that has traffic, by kind."""
    mesh = pool.program.shards.mesh
    return {kind: mesh.groups(kind).members for kind in pool.timing.traffic.routed} if pool.timing else {}


def _rank_features(pool: PoolOutcome, carried: Ints, near_sources: Ints) -> Iterator[Ints]:
    """Of each of a pool's ranks. `carried` are those of its own that are being dragged."""
    mesh, timing = pool.program.shards.mesh, pool.timing
    yield mesh.stage_of
    yield _is_near(mesh.replica_of, carried)
    if timing is None:
        return
    stage_s = _bits(timing.stage_s[timing.program.phase]).ravel()[mesh.stage_replica_of]
    yield stage_s
    yield _summed(mesh.replica_of, mixed(mesh.stage_of, stage_s), mesh.dp)[mesh.replica_of]
    is_carried = _is_near(np.arange(mesh.ranks), carried)
    for kind, members in _groups(pool).items():
        transfers = zip(timing.program.transfers, timing.group_s, strict=True)
        times = (_bits(times_s) for each, times_s in transfers if each.exchange.groups == kind)
        nearness = np.bitwise_or.reduce(near_sources[pool.devices[members]], axis=1)
        yield _summed(members, mixed(is_carried[members].max(axis=1), nearness, *times)[:, None], mesh.ranks)


def device_hashes(report: Report, ranks: Ints) -> Hashes:
    cluster, sources, regions = report.cluster, report.placement[ranks], _regions(report.cluster)

    def nearness(devices: Ints) -> Ints:
        """A bit for each kind of region."""
        return np.packbits([_is_near(region, devices) for region in regions], axis=0)[0]

    near_sources, held, mates = nearness(sources), np.zeros(cluster.devices, dtype=np.uint64), []
    for job in report.jobs:
        for pool in job.pools:
            own = ranks - pool.first_rank
            carried = own[(own >= 0) & (own < len(pool.devices)) & (job is report)]
            features = _rank_features(pool, carried, near_sources)
            held += _summed(
                pool.devices, mixed(np.array([job.number]), np.array([pool.first_rank]), *features), len(held)
            )
            if len(carried):
                mates += (
                    pool.devices[members[np.isin(members, carried).any(axis=1)]] for members in _groups(pool).values()
                )
    return mixed(_hardware(cluster), held, near_sources, *map(nearness, mates))


def refined(report: Report, hashes: Hashes) -> Hashes:
    """Also by rail, and by what else stands in a device's leaf group, its unit and its shard's groups."""
    cluster = report.cluster
    hashes = mixed(hashes, cluster.rail_of + 1)
    for region in (cluster.fabric.group_of_unit[cluster.unit_of], cluster.unit_of):
        hashes = mixed(hashes, _summed(region, hashes, region.max() + 1)[region])
    for devices in (pool.devices[members] for pool in report.pools for members in _groups(pool).values()):
        hashes = mixed(hashes, _summed(devices, hashes[devices].sum(axis=1, keepdims=True), cluster.devices))
    return hashes
