"""A quick guess at each group's topology, from its size and stride alone. The shortlist is then routed."""

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.caching import cached_on_owner
from ...network.cluster import Cluster
from ...network.contention import GroupTopology, equal_groups
from ...network.flows import Pattern
from ...network.wiring import ClusterWiring
from ...workload.job import AXES, ParallelConfig, axis_order


def group_shape(kind: str, layout: ParallelConfig, rank_order: str) -> tuple[Ints, Ints]:
    """The size of a kind of group, and the distance between its ranks."""
    sizes = {"tp": layout.tp, "cp": layout.cp, "dp": layout.dp, "pp": layout.pp, "ep": 1}
    if kind in ("ep", "expert_tp", "expert_dp"):
        sizes |= {"tp": layout.expert_tp, "cp": 1, "ep": layout.ep, "dp": layout.expert_dp}
    order, ones = axis_order(rank_order), np.ones_like(layout.tp)
    strides = {
        axis: np.prod([ones * sizes[faster] for faster in order[: order.index(axis)]] or [ones], axis=0)
        for axis in AXES
    }
    if kind == "dp":
        stride = np.where(layout.cp > 1, np.minimum(strides["cp"], strides["dp"]), strides["dp"])
        return ones * layout.dp * layout.cp, stride
    if kind in ("tied", "mirror"):
        return 2 * ones, strides["pp"] * np.maximum(layout.pp - 1, 1)
    if kind in ("to_host", "from_host"):
        return ones, ones
    axis = kind.removeprefix("expert_")
    return ones * sizes[axis], strides[axis]


@cached_on_owner(max_size=128)
def _routed_in_a_box(cluster: Cluster, pattern: Pattern, size: int, stride: int, ranks: int) -> GroupTopology:
    members = np.moveaxis(np.arange(ranks).reshape(-1, size, stride), 1, 2).reshape(-1, size)
    if pattern == "send":
        members = np.stack([members[:, :-1].ravel(), members[:, 1:].ravel()], axis=1)
    return equal_groups(cluster, pattern, cluster.slots(None)[members]).worst_topology()


def _port_s_per_byte(wiring: ClusterWiring) -> float:
    """Through all of the first GPU's NVLinks, or through its other links where those are faster."""
    unit = wiring.kinds[0]
    rates = {True: 0.0, False: 0.0}  # by whether they are NVLink
    for channel, ends in enumerate(unit.channel_ends):
        if ends[0] == 0:
            rates[bool(unit.channel_is_nvlink[channel])] += unit.healthy_bytes_per_s[channel]
    return 1 / (max(rates.values()) * wiring.calibration.nvlink)


def _nic_s_per_byte(wiring: ClusterWiring, fill: Ints) -> Floats:
    """For one GPU, while all that are in use in its unit share the NICs. Without a NIC it is all but infinite."""
    unit = wiring.kinds[0]
    nics, bytes_per_s = unit.counts["nic"], unit.healthy_bytes_per_s[unit.link_channel[-1]]
    gpus_per_nic = np.maximum(fill / max(nics, 1e-9), min(unit.gpus / max(nics, 1), 1))
    return gpus_per_nic / (bytes_per_s * wiring.calibration.other_links)


def estimated_topology(
    cluster: Cluster, pattern: Pattern, size: Ints, stride: Ints, ranks: Ints, fill: Ints, both_ways: bool
) -> GroupTopology:
    """Of the worst group, with NVLink inside a unit and the member's share of the NICs between units."""
    if pattern in ("to_host", "from_host"):
        counts, which = np.unique(np.minimum(ranks, fill), return_inverse=True)
        return GroupTopology(*np.array([_routed_in_a_box(cluster, pattern, 1, 1, n) for n in counts.tolist()])[which].T)
    wiring, fabric, unit = cluster.wiring, cluster.fabric, cluster.wiring.kinds[0]
    port_s, nic_s = _port_s_per_byte(wiring), _nic_s_per_byte(wiring, fill)
    span = size * stride
    leaves_unit = (ranks > fill) & (fill % span != 0) & (size > 1)
    # Where groups and units are out of step, some group has only a few members on one side of a boundary.
    fewest = np.where(leaves_unit, np.clip(np.gcd(span, fill) // stride, 1, size), size)
    usual = np.clip(fill / stride, 1, size)
    domains = np.where(leaves_unit, np.maximum(np.ceil(size / usual), 2), 1)
    # How many times a member's bytes cross its own port (`inside`) and its NIC (`outside`).
    if pattern == "ring":
        inside, outside = np.where(leaves_unit, 1 - 1 / usual, 1), leaves_unit / fewest
    elif pattern == "all_to_all":
        inside, outside = size - 1.0, leaves_unit * (size - fewest)
        outside = outside * np.where(span > fill * fabric.design.units_per_leaf, fabric.oversubscription, 1)
    else:
        sharing = 1 + (size > 2) * both_ways
        inside, outside = sharing * (stride < fill), leaves_unit * np.where(stride >= fill, sharing, 1)
    has_switch = len(unit.boards) > 0
    devices = np.minimum(size, 2) if pattern == "send" else size
    on_switches = has_switch & (usual > 1) & (fewest == usual)
    fields = np.array(
        np.broadcast_arrays(
            devices, domains, not unit.machine.nvlinks, on_switches, 0, inside * port_s, outside * nic_s
        ),
        dtype=float,
    )
    if not has_switch:  # a mesh or a PCIe tree has no single rate, but it is small enough to route
        covered = np.minimum(ranks, fill) // span * span
        chosen = np.flatnonzero(~leaves_unit & (size > 1) & (covered > 0))
        keys, which = np.unique(np.stack([size, stride, covered])[:, chosen], axis=1, return_inverse=True)
        routed = np.array([_routed_in_a_box(cluster, pattern, *key) for key in keys.T.tolist()]).reshape(
            -1, len(fields)
        )
        fields[:, chosen] = routed[which].T
    return GroupTopology(*fields)
