"""The time of one collective, by each of NCCL's algorithms. Sizes count as in nccl-tests.

Each algorithm has a latency α and a time for each byte β (Thakur, Rabenseifner and Gropp 2005). The delays are from
src/graph/tuning.cc of NCCL 2.30, for its low-latency protocol.
"""

from typing import Literal, NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.terms import Num, is_ever, let, log2, maximum, minimum, sqrt, where
from ..core.units import MICROSECOND
from ..hardware.constants import Collectives, Constants
from .cluster import Cluster
from .contention import GroupTopology
from .flows import Pattern

Operation = Literal["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "send_recv"]
Algorithm = Literal["ring", "tree", "nvls", "pat", "direct"]

_START_S = 6.6 * MICROSECOND
_NVLINK_HOP_S = 0.6 * MICROSECOND
_PCIE_HOP_S = 1.0 * MICROSECOND
_PROXY_HOP_S = 1.0 * MICROSECOND  # the least for any hop of a ring over many boxes; runs on two show no sign of it
_TREE_HOP_FACTOR = 5.0 / 2.7  # a network hop of a tree, or of a ring with one rank on each host, against a ring's
_TREE_NETWORK_EFFICIENCY = 0.92
_PAT_STEP_S, _PAT_HOP_FACTOR, _PAT_EFFICIENCY = 2.8 * MICROSECOND, 4.0 / 2.7, 0.75
_IN_SWITCH_S = 25 * MICROSECOND
_IN_SWITCH_CHANNELS = 8
_NEVER_S = 1e30  # the latency of an algorithm that a group cannot use


class Dispatch(NamedTuple):
    """An all-to-all that knows its messages for tokens, and sends each once to a rank of its own domain."""

    choices: int  # of experts, for each token
    max_domains: int  # that the router lets a token reach; 0 for no limit
    forwards: bool = True  # whether a token crosses the network once for each domain, or once for each choice
    kernel_s: "Num | None" = None  # the fixed time of a kernel that writes to its peers directly, not through NCCL
    network_s: Num = 0.0  # and what it takes more where they are in other domains


class Nccl(NamedTuple):
    """How NCCL behaves on these GPUs and this fabric."""

    latency_scale: Num
    network_hop_s: Num
    in_switch_efficiency: float
    has_gpudirect: bool
    tuning: Collectives
    dispatch: Dispatch | None = None
    network_reduce_s: Num = 0.0  # what an engine's all-reduce loses where its own kernels cannot reach


class Cost(NamedTuple):
    """One algorithm's fixed delay, and the bytes it puts on each hop for a byte of the message."""

    latency_s: Num
    nvlink_bytes: Num
    other_bytes: Num
    nvlink_efficiency: Num = 1.0
    other_efficiency: Num = 1.0
    is_chunked: bool = True


def pattern_of(operation: Operation) -> Pattern:
    if operation == "send_recv":
        return "send"
    return "all_to_all" if operation == "all_to_all" else "ring"


def nccl_on(cluster: Cluster, constants: Constants, is_serving: bool = False) -> Nccl:
    """The oldest GPU in the cluster decides what NCCL can do."""
    kinds = [constants.architecture(gpu.architecture) for gpu in cluster.gpu_kinds]
    latency_scale = max(kind.collective_latency_scale for kind in kinds) * cluster.wiring.calibration.latency
    in_switch_efficiency = min(kind.in_switch_efficiency for kind in kinds)
    has_gpudirect = cluster.wiring.kinds[0].has_gpudirect
    nccl = Nccl(latency_scale, cluster.fabric.hop_s, in_switch_efficiency, has_gpudirect, constants.collectives)
    if not is_serving:
        return nccl
    return nccl._replace(  # inference engines bring their own kernels for small messages
        latency_scale=latency_scale * constants.serving.collective_latency_share,
        network_reduce_s=constants.serving.network_reduce_us * MICROSECOND,
    )


def bus_factor(operation: Operation, ranks: Num) -> Num:
    """Bus bandwidth over algorithm bandwidth, as nccl-tests defines it."""
    if operation in ("broadcast", "send_recv"):
        return 1.0
    return (2 if operation == "all_reduce" else 1) * (ranks - 1) / ranks


def places_reached(places: Num, choices: Num) -> Num:
    """How many of so many equally likely places get at least one of a token's choices."""
    return places * (1 - (1 - 1 / places) ** choices)


def _share_between_domains(dispatch: Dispatch | None, ranks: Num, domains: Num) -> Num:
    """Of the copies that go to ranks, the share that must cross the network."""
    if dispatch is None:
        return 1.0
    if not dispatch.forwards:
        return where(domains > 1, dispatch.choices / places_reached(ranks, dispatch.choices), 1.0)
    reached = minimum(places_reached(domains, dispatch.choices), dispatch.max_domains or dispatch.choices)
    return where(domains > 1, minimum(reached / places_reached(ranks, dispatch.choices), 1), 1.0)


def _direct(operation: Operation, ranks: Num, topology: GroupTopology, nccl: Nccl, hop_s: Num) -> Cost:
    latency_s, tuning = _START_S + 2 * where(topology.domains > 1, nccl.network_hop_s, hop_s), nccl.tuning
    if operation == "send_recv":
        return Cost(latency_s, 1.0, 1.0, tuning.send_efficiency)
    efficiencies = tuning.all_to_all_nvlink_efficiency, tuning.all_to_all_network_efficiency
    network_share = _share_between_domains(nccl.dispatch, ranks, topology.domains)
    cost = Cost(latency_s, 1 / ranks, network_share / ranks, *efficiencies)
    if nccl.dispatch and nccl.dispatch.kernel_s is not None:
        latency_s = (nccl.dispatch.kernel_s + (topology.domains > 1) * nccl.dispatch.network_s) / nccl.latency_scale
        return cost._replace(latency_s=latency_s, is_chunked=False)
    return cost


def _ring(operation: Operation, topology: GroupTopology, nccl: Nccl, hop_s: Num) -> Cost:
    """A reduce-scatter or an all-gather is one lap, and an all-reduce is one of each."""
    gpus, domains = topology.devices, topology.domains
    inner_s = (gpus - domains) * where(domains > 2, _PROXY_HOP_S, hop_s)
    outer_s = (domains - 1) * where(gpus > domains, nccl.network_hop_s, _TREE_HOP_FACTOR * nccl.network_hop_s)
    hop_bytes = bus_factor(operation, gpus)
    return Cost(_START_S + (2 if operation == "all_reduce" else 1) * (inner_s + outer_s), hop_bytes, hop_bytes)


def _climb_s(topology: GroupTopology, nccl: Nccl) -> Num:
    """The delay up a binary tree over the domains, and down again."""
    return log2(topology.domains) * (2 * _TREE_HOP_FACTOR * nccl.network_hop_s)


def _tree(topology: GroupTopology, nccl: Nccl, hop_s: Num) -> Cost:
    """A chain inside each domain, and a double binary tree over them: each byte goes up once and down once."""
    latency_s = _START_S + 2 * (topology.devices / topology.domains - 1) * hop_s + _climb_s(topology, nccl)
    return Cost(latency_s, 2.0, 2.0, nccl.tuning.tree_efficiency, _TREE_NETWORK_EFFICIENCY)


def _in_switch_all_reduce(topology: GroupTopology, nccl: Nccl) -> Cost:
    """Each GPU sends its data to the switch once, and takes back its own slice of the sum as well."""
    domains, per_domain = topology.domains, maximum(topology.devices / topology.domains, 2)
    channels = minimum(per_domain, _IN_SWITCH_CHANNELS)
    port_bytes = bus_factor("all_reduce", topology.devices) * (channels + 1) / (2 * (channels - 1))
    ring_share = where(domains > 1, 1 - 1 / per_domain, 1.0)  # of each byte that a ring keeps on NVLink
    # Between domains the slices go by a tree. Only between two does each byte cross once.
    network_bytes = where(domains > 2, 2.0, 1.0)
    is_possible = (topology.on_switches > 0) & ((domains == 1) | nccl.has_gpudirect)
    latency_s = where(is_possible, _IN_SWITCH_S / nccl.latency_scale + _climb_s(topology, nccl), _NEVER_S)
    return Cost(latency_s, port_bytes / ring_share, network_bytes, nccl.in_switch_efficiency)


def _in_switch_gather(topology: GroupTopology, nccl: Nccl) -> Cost:
    """The switch copies each slice to every GPU of one domain, the sender too."""
    is_possible = (topology.on_switches > 0) & (topology.domains == 1)
    return Cost(where(is_possible, _IN_SWITCH_S / nccl.latency_scale, _NEVER_S), 1.0, 1.0, nccl.in_switch_efficiency)


def _pat(operation: Operation, topology: GroupTopology, nccl: Nccl) -> Cost:
    """Parallel aggregated trees, for groups with one rank on each host."""
    gpus = topology.devices
    latency_s = _START_S + log2(gpus) * _PAT_HOP_FACTOR * nccl.network_hop_s + gpus * _PAT_STEP_S
    hop_bytes = bus_factor(operation, gpus)
    return Cost(where(gpus == topology.domains, latency_s, _NEVER_S), hop_bytes, hop_bytes, 1.0, _PAT_EFFICIENCY)


def algorithm_costs(operation: Operation, ranks: Num, topology: GroupTopology, nccl: Nccl) -> dict[Algorithm, Cost]:
    """The cost of each algorithm that can run on any of the groups."""
    hop_s = where(topology.leaves_nvlink > 0, _PCIE_HOP_S, _NVLINK_HOP_S)
    if operation in ("all_to_all", "send_recv"):
        return {"direct": _direct(operation, ranks, topology, nccl, hop_s)}
    costs: dict[Algorithm, Cost] = {"ring": _ring(operation, topology, nccl, hop_s)}
    can_use_switches = nccl.in_switch_efficiency and is_ever(topology.on_switches)
    if operation == "all_reduce":
        costs["tree"] = _tree(topology, nccl, hop_s)
        if can_use_switches:
            costs["nvls"] = _in_switch_all_reduce(topology, nccl)
    elif operation != "broadcast":
        if can_use_switches:
            costs["nvls"] = _in_switch_gather(topology, nccl)
        if nccl.has_gpudirect and is_ever(topology.devices == topology.domains):
            costs["pat"] = _pat(operation, topology, nccl)
    return costs


def cost_time_s(name: str, cost: Cost, size_bytes: Num, topology: GroupTopology, nccl: Nccl) -> Num:
    latency_s = let(f"{name} latency", nccl.latency_scale * cost.latency_s, "s")
    s_per_byte = maximum(
        topology.nvlink_s_per_byte * (cost.nvlink_bytes / cost.nvlink_efficiency),
        topology.other_s_per_byte * (cost.other_bytes / cost.other_efficiency),
    )
    note = (
        "A group moves its bytes at the pace of the busiest link it uses, with the bytes of concurrent groups counted."
    )
    transfer_s = let(f"{name} transfer", size_bytes * s_per_byte, "s", note)
    # A message goes in chunks; the best chunk size costs the geometric mean of latency and transfer on top of both.
    chunking_s = nccl.tuning.pipelining * sqrt(latency_s * transfer_s) if cost.is_chunked else 0
    return latency_s + transfer_s + chunking_s


def collective_time_s(
    name: str, operation: Operation, size_bytes: Num, ranks: Num, topology: GroupTopology, nccl: Nccl
) -> Num:
    """The time of one message by the fastest algorithm, which is the one that NCCL chooses."""
    costs = algorithm_costs(operation, ranks, topology, nccl)
    best_s, *others_s = (
        cost_time_s(f"{name} ({key})", cost, size_bytes, topology, nccl) for key, cost in costs.items()
    )
    for time_s in others_s:
        best_s = where(time_s < best_s, time_s, best_s)
    if operation == "all_reduce":
        best_s = best_s + (topology.domains > 1) * nccl.network_reduce_s
    return let(f"one {name}", best_s * (topology.devices > 1), "s")


def hop_bytes(operation: Operation, size_bytes: Floats, ranks: Num, topology: GroupTopology, nccl: Nccl) -> Floats:
    """[NVLink or other, group]: what one message puts on each hop, by the algorithm that each group picks."""
    costs = list(algorithm_costs(operation, ranks, topology, nccl).values())
    if len(costs) == 1:
        return np.array([costs[0].nvlink_bytes * size_bytes, costs[0].other_bytes * size_bytes])
    chosen = np.argmin([np.asarray(cost_time_s("", cost, size_bytes, topology, nccl)) for cost in costs], axis=0)
    shares = [np.asarray(cost.nvlink_bytes) for cost in costs], [np.asarray(cost.other_bytes) for cost in costs]
    return np.array([np.choose(chosen, each) for each in shares]) * size_bytes


def is_available(cost: Cost) -> bool:
    return float(cost.latency_s) < _NEVER_S
