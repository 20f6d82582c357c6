"""Routes inside one unit, around whatever has failed in it."""

from functools import cached_property, lru_cache
from itertools import pairwise

import networkx as nx

from .unit import FABRIC, Unit

Path = tuple[int, ...]  # channels, in order


def reversed_path(path: Path) -> Path:
    return tuple(channel ^ 1 for channel in reversed(path))


class UnitPaths:
    """An *endpoint* is a GPU or a MIG instance, numbered `gpu + instance * unit.gpus`.

    Like NCCL, routes take no notice of a link that is merely slow, and no GPU relays for two others.
    """

    def __init__(self, unit: Unit, dead_links: frozenset[int]) -> None:
        self.unit = unit
        self._host_graph = nx.Graph()
        self._host_graph.add_nodes_from(range(len(unit.part_names)))
        self._nvlink_graph = nx.Graph()
        self._nvlink_graph.add_nodes_from(range(unit.gpus))
        self.live_nics: list[int] = []
        self.direct_lanes: dict[tuple[int, int], int] = {}
        for index, link in enumerate(unit.links):
            if index in dead_links:
                continue
            if link.kind == "network":
                self.live_nics.append(link.first)
            elif link.kind == "host":
                self._host_graph.add_edge(link.first, link.second)
            else:
                self._nvlink_graph.add_edge(unit.node_of_part[link.first], unit.node_of_part[link.second])
                if max(link.first, link.second) < unit.gpus:
                    lanes = self.direct_lanes.get((link.first, link.second), 0) + link.lanes
                    self.direct_lanes[link.first, link.second] = self.direct_lanes[link.second, link.first] = lanes
        self._switch_routes = dict(nx.all_pairs_shortest_path(self._nvlink_graph.subgraph(unit.boards)))
        self.board_of = [
            next((node for node in self._nvlink_graph[gpu] if node in unit.boards), None) for gpu in range(unit.gpus)
        ]
        self._host_routes: dict[int, dict[int, list[int]]] = {}
        self._nic_paths: dict[tuple[int, int], Path | None] = {}

    def _channels(self, nodes: list[int] | None) -> Path | None:
        return None if nodes is None else tuple(self.unit.channel_between[hop] for hop in pairwise(nodes))

    def _host_routes_from(self, gpu: int) -> dict[int, list[int]]:
        if gpu not in self._host_routes:
            self._host_routes[gpu] = nx.single_source_shortest_path(self._host_graph, gpu)
        return self._host_routes[gpu]

    def host_path(self, gpu: int, part: int) -> Path | None:
        return self._channels(self._host_routes_from(gpu).get(part))

    def nvlink_path(self, source: int, target: int) -> Path | None:
        if (source, target) in self.direct_lanes:
            return self._channels([source, target])
        switches = self._switch_routes.get(self.board_of[source], {}).get(self.board_of[target])
        return self._channels([source, *switches, target]) if switches else None

    def path(self, source: int, target: int) -> Path | None:
        """Between two endpoints: NVLink where there is one, else through the host."""
        gpu, other = source % self.unit.gpus, target % self.unit.gpus
        if gpu != other:
            return self.nvlink_path(gpu, other) or self.host_path(gpu, other)
        if source == target:
            return ()
        # Two instances of one GPU have no peer access, so they meet in host memory.
        to_cpu = min(filter(None, (self.host_path(gpu, cpu) for cpu in self.unit.parts("cpu"))), key=len, default=None)
        return to_cpu and to_cpu + reversed_path(to_cpu)

    @cached_property
    def nvlink_domains(self) -> list[list[int]]:
        components = nx.connected_components(self._nvlink_graph)
        return sorted(filter(None, (sorted(n for n in nodes if n < self.unit.gpus) for nodes in components)))

    @cached_property
    def domain_of(self) -> list[int]:
        """GPUs of one domain all reach each other without the network. A healthy unit is one domain."""
        domains: list[list[int]] = []
        labels = []
        for gpu in range(self.unit.gpus):
            for label, members in enumerate(domains):
                if all(self._adjacent(gpu, member) for member in members):
                    members.append(gpu)
                    labels.append(label)
                    break
            else:
                labels.append(len(domains))
                domains.append([gpu])
        return labels

    def _adjacent(self, gpu: int, other: int) -> bool:
        if self.unit.hosts > 1 and (self.board_of[gpu] is None) != (self.board_of[other] is None):
            return False  # or a GPU without NVLink would pull its tray out of the rack's domain
        same_board = self.board_of[gpu] is not None and self.board_of[gpu] == self.board_of[other]
        return same_board or self.path(gpu, other) is not None

    @cached_property
    def _owners(self) -> dict[int, list[int]]:
        return {nic: [gpu for gpu, own in enumerate(own_nics(self.unit)) if nic in own] for nic in self.live_nics}

    def nic_path(self, gpu: int, nic: int) -> Path | None:
        """From a GPU out through a NIC's cable. Another GPU's NIC is reached over NVLink if it can be (PXN)."""
        if (gpu, nic) not in self._nic_paths:
            self._nic_paths[gpu, nic] = self._find_nic_path(gpu, nic)
        return self._nic_paths[gpu, nic]

    def _find_nic_path(self, gpu: int, nic: int) -> Path | None:
        if nic not in self._owners:
            return None
        path = self.host_path(gpu, nic)
        if gpu not in self._owners[nic]:
            detours = ((self.nvlink_path(gpu, owner), self.host_path(owner, nic)) for owner in self._owners[nic])
            path = next((across + down for across, down in detours if across and down), path)
        return path and (*path, self.unit.channel_between[nic, FABRIC])

    def uses_nvlink(self, path: Path | None) -> bool:
        return bool(path and self.unit.channel_is_nvlink[path[0]])

    def nic_on_rail(self, gpu: int, rail: int) -> int | None:
        """The nearest live NIC of a rail that the GPU can reach."""
        if rail >= self.unit.rails:
            return None
        nics = self.unit.parts("nic")[rail :: self.unit.rails]
        host = self.unit.host_of(gpu)
        return next((nic for nic in (*nics[host:], *nics[:host]) if self.nic_path(gpu, nic)), None)

    @cached_property
    def nics_of(self) -> list[list[int]]:
        """The NICs that each GPU uses: its own, or else the next best."""
        return [
            [nic for nic in own if self.nic_path(gpu, nic)] or self._spare_nic(gpu)
            for gpu, own in enumerate(own_nics(self.unit))
        ]

    def _spare_nic(self, gpu: int) -> list[int]:
        unit = self.unit

        def remoteness(nic: int) -> tuple[bool, bool, int, int]:
            path = self.nic_path(gpu, nic) or ()
            offset = (unit.index_in_kind(nic) - gpu * unit.counts["nic"] // unit.gpus) % unit.counts["nic"]
            return unit.host_of(nic) != unit.host_of(gpu), not self.uses_nvlink(path), len(path), offset

        return sorted((nic for nic in self.live_nics if self.nic_path(gpu, nic)), key=remoteness)[:1]


@lru_cache(maxsize=32)
def own_nics(unit: Unit) -> list[list[int]]:
    """Each GPU's nearest NICs in the healthy unit, dealt out among the GPUs that are equally near."""
    healthy = unit_paths(unit, frozenset())
    sharers: dict[tuple[int, ...], list[int]] = {}
    for gpu in range(unit.gpus):
        hops = {nic: len(path) for nic in unit.parts("nic") if (path := healthy.host_path(gpu, nic))}
        sharers.setdefault(tuple(nic for nic in hops if hops[nic] == min(hops.values())), []).append(gpu)
    own: list[list[int]] = [[] for _ in range(unit.gpus)]
    for nics, gpus in sharers.items():
        for i, gpu in enumerate(gpus):
            first = i * len(nics) // len(gpus)
            own[gpu] = list(nics[first : max((i + 1) * len(nics) // len(gpus), first + 1)])
    return own


unit_paths = lru_cache(maxsize=256)(UnitPaths)
