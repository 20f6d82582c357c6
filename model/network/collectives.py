"""One collective on chosen GPUs, as nccl-tests would time it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.errors import ShardscopeError
from ..core.units import GB, ranges_text
from ..hardware.constants import Constants, fitted_constants
from .algorithms import (
    Algorithm,
    Cost,
    Operation,
    algorithm_costs,
    bus_factor,
    collective_time_s,
    cost_time_s,
    is_available,
    nccl_on,
    pattern_of,
)
from .channels import describe_limit, fabric_manager_warnings
from .cluster import Cluster
from .contention import equal_groups
from .flows import domains_of, side_of
from .relays import Relays
from .rings import ring_hops, rings_of

_NEEDS = {
    "nvls": " It needs Hopper or later, spread evenly over NVSwitches. Between boxes it runs only an all_reduce.",
    "pat": " It needs an all_gather or a reduce_scatter, with one GPU on each host.",
}

Hop = tuple[int, int]  # from one device to another


class CollectiveResult(NamedTuple):
    operation: Operation
    gpus: int
    size_bytes: int
    algorithm: Algorithm
    time_s: float
    limit: str
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        algbw_GBps = self.size_bytes / self.time_s / GB
        return {
            "op": self.operation,
            "gpus": self.gpus,
            "bytes": self.size_bytes,
            "algorithm": self.algorithm,
            "time_s": self.time_s,
            "algbw_GBps": algbw_GBps,
            "busbw_GBps": algbw_GBps * bus_factor(self.operation, self.gpus),
            "limit": self.limit,
            "warnings": self.warnings,
        }


class Collective:
    def __init__(
        self, cluster: Cluster, devices: Sequence[int], operation: Operation, constants: Constants | None = None
    ) -> None:
        for device in devices:
            cluster.check_device(device)
        self.cluster = cluster
        self.devices = np.array(list(dict.fromkeys(devices)))
        self.operation: Operation = operation
        if len(self.devices) < 2:
            raise ShardscopeError("A collective needs at least two GPUs.")
        if (cut_off := cluster.cut_off(self.devices)).any():
            raise ShardscopeError(
                f"These GPUs have failed or cannot be reached: {ranges_text(self.devices[cut_off].tolist())}."
            )
        ranks = np.arange(len(self.devices))
        # In sendrecv_perf every rank sends to the next, all at once.
        members = np.stack([ranks, np.roll(ranks, -1)], axis=1) if operation == "send_recv" else ranks[None, :]
        self.routed = equal_groups(cluster, pattern_of(operation), self.devices[members])
        self.topology = self.routed.worst_topology()
        if self.topology.is_cut:
            raise ShardscopeError("The faults leave no route between some of these GPUs.")
        self._nccl = nccl_on(cluster, constants or fitted_constants())
        costs = algorithm_costs(operation, len(ranks), self.topology, self._nccl)
        self._costs: dict[Algorithm, Cost] = {
            algorithm: cost for algorithm, cost in costs.items() if is_available(cost)
        }
        self.algorithms: list[Algorithm] = list(self._costs)

    def time_s(self, size_bytes: Any, algorithm: Algorithm) -> Any:
        return cost_time_s("", self._costs[algorithm], size_bytes, self.topology, self._nccl)

    def scaled_time_s(self, sizes_bytes: Floats, nvlink_rate: Floats, other_rate: Floats, latency: Floats) -> Floats:
        """The time by the fastest algorithm, were the link rates and the latency multiplied by these."""
        topology = self.topology._replace(
            nvlink_s_per_byte=self.topology.nvlink_s_per_byte / nvlink_rate,
            other_s_per_byte=self.topology.other_s_per_byte / other_rate,
        )
        nccl = self._nccl._replace(latency_scale=self._nccl.latency_scale * latency)
        return np.asarray(collective_time_s("", self.operation, sizes_bytes, len(self.devices), topology, nccl))

    def bus_GBps(self, sizes_bytes: Floats, algorithm: Algorithm) -> Floats:
        bytes_per_s = sizes_bytes / self.time_s(sizes_bytes, algorithm)
        return bytes_per_s * float(bus_factor(self.operation, len(self.devices))) / GB

    def run(self, size_bytes: int, algorithm: Algorithm | None = None) -> CollectiveResult:
        if algorithm is not None and algorithm not in self._costs:
            needs = _NEEDS.get(algorithm, "")
            raise ShardscopeError(
                f"{algorithm} cannot run this {self.operation}; {' or '.join(self._costs)} can.{needs}"
            )
        chosen = algorithm or min(self.algorithms, key=lambda name: self.time_s(size_bytes, name))
        topology = self.routed.topology
        slowest = int(
            np.maximum(np.asarray(topology.nvlink_s_per_byte), np.asarray(topology.other_s_per_byte)).argmax()
        )
        link = describe_limit(self.cluster, self.routed.busiest_channels(slowest))
        time_s = float(self.time_s(size_bytes, chosen))
        warnings = fabric_manager_warnings(self.cluster, self.devices)
        return CollectiveResult(self.operation, len(self.devices), size_bytes, chosen, time_s, str(link), warnings)

    def _domain_orders(self) -> list[list[Ints]]:
        """For each domain, its devices in the order of each of its rings."""
        orders = []
        for devices in domains_of(self.cluster, self.devices):
            side = side_of(self.cluster, devices, Relays(self.cluster))
            rings = rings_of(side.paths, side.endpoints)
            orders.append([devices[[side.endpoints.index(endpoint) for endpoint in order]] for order, _ in rings])
        return orders

    def rings(self) -> list[list[Hop]]:
        domains = self._domain_orders()
        orders = ([domain[i % len(domain)] for domain in domains] for i in range(max(map(len, domains))))
        return [ring_hops(tuple(np.concatenate(order).tolist())) for order in orders]

    def tree(self) -> list[Hop]:
        """Child to parent: a chain inside each domain, and a binary tree over the domains."""
        chains = [domain[0].tolist() for domain in self._domain_orders()]
        hops = [(child, parent) for chain in chains for parent, child in pairwise(chain)]
        return hops + [(chain[0], chains[(i - 1) // 2][0]) for i, chain in enumerate(chains) if i]
