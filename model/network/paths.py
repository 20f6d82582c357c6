"""Routes inside one unit, around whatever has failed in it."""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

import networkx as nx

from ..core.caching import cached_on_owner
from .unit import Unit

Path = tuple[int, ...]  # channels, in order


def reversed_path(path: Path) -> Path:
    return tuple(channel ^ 1 for channel in reversed(path))


class UnitPaths:
    """An *endpoint* is a GPU or a MIG instance, numbered `gpu + instance * unit.gpus`.

    Like NCCL, routes take no notice of a link that is merely slow.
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

    def _channels(self, nodes: list[int] | None) -> Path | None:
        return None if nodes is None else tuple(self.unit.channel_between[hop] for hop in pairwise(nodes))

    def _host_routes_from(self, gpu: int) -> dict[int, list[int]]:
        if gpu not in self._host_routes:
            self._host_routes[gpu] = nx.single_source_shortest_path(self._host_graph, gpu)
        return self._host_routes[gpu]

    def host_path(self, gpu: int, part: int) -> Path | None:
        return self._channels(self._host_routes_from(gpu).get(part))

    def _route_to_cpu(self, gpu: int) -> list[int] | None:
        routes = self._host_routes_from(gpu)
        return min((routes[cpu] for cpu in self.unit.parts("cpu") if cpu in routes), key=len, default=None)

    def path_to_memory(self, gpu: int) -> Path | None:
        """The path to the GPU's nearest CPU."""
        return self._channels(self._route_to_cpu(gpu))

    def path_through_memory(self, gpu: int, part: int) -> Path | None:
        """The path to a part by way of the memory of the GPU's nearest CPU."""
        to_cpu = self._route_to_cpu(gpu)
        onward = to_cpu and self._host_routes_from(to_cpu[-1]).get(part)
        return self._channels(to_cpu + onward[1:]) if to_cpu and onward else None

    @cached_on_owner(max_size=8192)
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
        return self.path_through_memory(gpu, gpu)

    def relayed_paths(self, source: int, target: int, members: Iterable[int]) -> list[Path]:
        """Two NVLinks of a mesh in a row, through another member of the group. NCCL prefers these to PCIe."""
        lanes = self.direct_lanes
        if not lanes or source == target or (source, target) in lanes:
            return []
        relays = [gpu for gpu in members if (source, gpu) in lanes and (gpu, target) in lanes]
        return [self._channels([source, gpu, target]) or () for gpu in relays]

    @cached_property
    def nvlink_domains(self) -> list[list[int]]:
        components = nx.connected_components(self._nvlink_graph)
        return sorted(filter(None, (sorted(n for n in nodes if n < self.unit.gpus) for nodes in components)))

    @cached_property
    def domain_of(self) -> list[int]:
        """The GPUs of one *domain* all reach each other without the network. A healthy unit is one domain."""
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

    def uses_nvlink(self, path: Path | None) -> bool:
        return bool(path and self.unit.channel_is_nvlink[path[0]])


@cached_on_owner(max_size=256)
def unit_paths(unit: Unit, dead_links: frozenset[int]) -> UnitPaths:
    return UnitPaths(unit, dead_links)
