"""The time of one collective, by ring, tree or in-switch reduction. Sizes count as in nccl-tests."""

from typing import Any, Literal, NamedTuple

from ..core.terms import Num, let, log2, maximum, minimum, sqrt, where
from ..core.units import MICROSECOND
from ..hardware.constants import Constants
from .cluster import Cluster
from .contention import GroupTopology
from .flows import Pattern

Operation = Literal["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "send_recv"]
Algorithm = Literal["ring", "tree", "nvls", "direct"]

# NCCL 2.30's latency table, for its low-latency protocol.
_START_S = 6.6 * MICROSECOND
_NVLINK_HOP_S = 0.6 * MICROSECOND
_PCIE_HOP_S = 1.0 * MICROSECOND
_TREE_HOP_FACTOR = 5.0 / 2.7
_IN_SWITCH_S = 25 * MICROSECOND
_IN_SWITCH_CHANNELS = 8
_NEVER_S = 1e30


class Nccl(NamedTuple):
    """How NCCL behaves on these GPUs and this fabric."""

    latency_scale: Num
    network_hop_s: Num
    in_switch_efficiency: Num
    tuning: Any  # constants.Collectives


class Cost(NamedTuple):
    """One algorithm's fixed delay, and the bytes it puts on each hop for a byte of the message."""

    latency_s: Num
    nvlink_bytes: Num
    other_bytes: Num
    nvlink_efficiency: Num = 1.0
    other_efficiency: Num = 1.0


def pattern_of(operation: Operation) -> Pattern:
    return "send" if operation == "send_recv" else "all_to_all" if operation == "all_to_all" else "ring"


def library_for(cluster: Cluster, constants: Constants, is_serving: bool = False) -> Nccl:
    """The oldest GPU in the cluster decides what NCCL can do."""
    kinds = [constants.architecture(gpu.architecture) for gpu in cluster.gpu_kinds]
    return Nccl(
        # Inference engines bring their own kernels for small messages.
        max(kind.collective_latency_scale for kind in kinds)
        * (constants.serving.collective_latency_share if is_serving else 1)
        * cluster.wiring.calibration.latency,
        cluster.fabric.hop_s,
        min(kind.in_switch_efficiency for kind in kinds),
        constants.collectives,
    )


def bus_factor(operation: Operation, ranks: Num) -> Num:
    """Bus bandwidth over algorithm bandwidth, as nccl-tests defines it."""
    if operation in ("broadcast", "send_recv"):
        return 1.0
    return (2 if operation == "all_reduce" else 1) * (ranks - 1) / ranks


def algorithm_costs(operation: Operation, ranks: Num, topology: GroupTopology, library: Nccl) -> dict[Algorithm, Cost]:
    tuning, domains, network_hop_s = library.tuning, topology.domains, library.network_hop_s
    hop_s = where(topology.leaves_nvlink > 0, _PCIE_HOP_S, _NVLINK_HOP_S)
    if operation in ("all_to_all", "send_recv"):
        latency_s = _START_S + where(domains > 1, 2 * network_hop_s, 2 * hop_s)
        if operation == "send_recv":
            return {"direct": Cost(latency_s, 1.0, 1.0, tuning.send_efficiency)}
        efficiencies = tuning.all_to_all_nvlink_efficiency, tuning.all_to_all_network_efficiency
        return {"direct": Cost(latency_s, 1 / ranks, 1 / ranks, *efficiencies)}
    gpus = topology.devices
    ring_bytes = bus_factor(operation, gpus)
    lap_s = (gpus - domains) * hop_s + (domains - 1) * network_hop_s
    if operation != "all_reduce":
        return {"ring": Cost(_START_S + lap_s, ring_bytes, ring_bytes)}
    per_domain = gpus / domains
    climb_s = log2(domains) * (2 * _TREE_HOP_FACTOR * network_hop_s)
    tree_s = _START_S + 2 * (per_domain - 1) * hop_s + climb_s
    costs: dict[Algorithm, Cost] = {
        "ring": Cost(_START_S + 2 * lap_s, ring_bytes, ring_bytes),
        "tree": Cost(tree_s, 2.0, 2.0, tuning.tree_efficiency, 0.92),
    }
    if library.in_switch_efficiency:
        # Each GPU sends its data to the switch once, and takes back its own slice of the sum as well.
        channels = minimum(maximum(per_domain, 2), _IN_SWITCH_CHANNELS)
        port_bytes = ring_bytes * (channels + 1) / (2 * (channels - 1))
        ring_share = where(domains > 1, 1 - 1 / maximum(per_domain, 2), 1.0)  # of each byte that a ring keeps on NVLink
        latency_s = where(topology.on_switches > 0, _IN_SWITCH_S / library.latency_scale + climb_s, _NEVER_S)
        costs["nvls"] = Cost(
            latency_s, port_bytes / ring_share, bus_factor(operation, domains), library.in_switch_efficiency
        )
    return costs


def cost_time_s(name: str, cost: Cost, size_bytes: Num, topology: GroupTopology, library: Nccl) -> Num:
    latency_s = let(f"{name} latency", library.latency_scale * cost.latency_s, "s")
    s_per_byte = maximum(
        topology.nvlink_s_per_byte * (cost.nvlink_bytes / cost.nvlink_efficiency),
        topology.other_s_per_byte * (cost.other_bytes / cost.other_efficiency),
    )
    note = (
        "A group moves its bytes at the pace of the busiest link it uses, with the bytes of concurrent groups counted."
    )
    transfer_s = let(f"{name} transfer", size_bytes * s_per_byte, "s", note)
    # A message goes in chunks; the best chunk size costs the geometric mean of latency and transfer on top of both.
    return latency_s + transfer_s + library.tuning.pipelining * sqrt(latency_s * transfer_s)


def collective_time_s(
    name: str, operation: Operation, size_bytes: Num, ranks: Num, topology: GroupTopology, library: Nccl
) -> Num:
    """By the fastest algorithm, as NCCL chooses."""
    best_s = None
    for algorithm, cost in algorithm_costs(operation, ranks, topology, library).items():
        time_s = cost_time_s(f"{name} ({algorithm})", cost, size_bytes, topology, library)
        best_s = time_s if best_s is None else where(time_s < best_s, time_s, best_s)
    return let(f"one {name}", best_s * (topology.devices > 1), "s")


def is_available(cost: Cost) -> bool:
    return cost.latency_s < _NEVER_S
