"""The whole topology as a networkx graph or as GraphML, for other tools."""

import io
from collections.abc import Iterable, Iterator
from functools import cache
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.errors import ShardscopeError
from ..core.progress import Progress, part_of, unwatched
from ..core.units import GB
from ..network.cluster import Cluster
from ..network.fabric import Fabric
from ..network.parts import Element
from ..network.unit import FABRIC, Unit
from ..scenario.records import Scenario, cluster_of
from .tables import plain_line

if TYPE_CHECKING:
    import networkx as nx

MAX_GRAPHML_EDGES = 5_000_000  # about a gigabyte of text
_NODE_KEYS = {"kind": "string", "unit": "long", "health": "double", "gpu": "long", "model": "string", "host": "string"}
_EDGE_KEYS = {"technology": "string", "links": "double", "GBps": "double", "health": "double"}


class _Links(NamedTuple):
    """What joins two parts."""

    technology: str
    lanes: float
    bytes_per_s: float
    health: float

    def attributes(self) -> dict[str, Any]:
        values = plain_line(self.technology), float(self.lanes), float(self.bytes_per_s / GB), float(self.health)
        return dict(zip(_EDGE_KEYS, values, strict=True))


Node = tuple[str, dict[str, Any]]
Edge = tuple[str, str, _Links]


def _unit_nodes(cluster: Cluster, owner: int) -> Iterator[Node]:
    wiring, faults = cluster.wiring, cluster.health.of_element
    unit, first_gpu = wiring.unit(owner), int(wiring.first_gpu[owner])
    for part, (name, kind) in enumerate(zip(unit.part_names, unit.part_kinds, strict=True)):
        attributes = {"kind": kind, "unit": owner, "health": faults.get(Element("part", part, owner), 1.0)}
        if kind == "gpu":
            attributes["gpu"] = first_gpu + part
            attributes["model"] = plain_line(unit.gpu.name)
            attributes["host"] = plain_line(wiring.host_name(owner, unit.host_of(part)))
        yield f"u{owner}/{name}", attributes


def _switch_nodes(cluster: Cluster) -> Iterator[Node]:
    fabric, faults = cluster.fabric, cluster.health.of_element
    counts: Any = {"leaf": fabric.leaves, "spine": fabric.spines, "core": fabric.cores}
    for kind, count in counts.items():
        for index in range(count):
            yield f"{kind}{index}", {"kind": kind, "health": faults.get(Element(kind, index), 1.0)}


def _inner_edges(unit: Unit, healths: Iterable[float], prefix: str) -> Iterator[Edge]:
    for link, health in zip(unit.links, healths, strict=True):
        if link.second != FABRIC:
            links = _Links(link.technology, link.lanes, link.lanes * link.bytes_per_s, health)
            yield prefix + unit.part_names[link.first], prefix + unit.part_names[link.second], links


def _nic_edges(cluster: Cluster, owner: int) -> Iterator[Edge]:
    unit, fabric = cluster.wiring.unit(owner), cluster.fabric
    for link, health in zip(unit.links, cluster.health.unit_links(owner).tolist(), strict=True):
        if link.second != FABRIC:
            continue
        nic, rate = unit.part_names[link.first], link.lanes * link.bytes_per_s
        if fabric.is_cable and owner:
            yield f"u{owner}/{nic}", f"u0/{nic}", _Links(link.technology, 1, rate, health)
        elif fabric.leaves:
            first_leaf = (int(fabric.group_of_unit[owner]) * fabric.rails + unit.rail_of(link.first)) * fabric.planes
            for leaf in range(first_leaf, first_leaf + fabric.planes):
                yield f"u{owner}/{nic}", f"leaf{leaf}", _Links(link.technology, 1, rate / fabric.planes, health)


def _leaf_edges(cluster: Cluster, leaf: int) -> Iterator[Edge]:
    """Uplinks are spread evenly, so one pair may have a fraction of a link."""
    fabric = cluster.fabric
    group_bytes_per_s = float(fabric.uplink_bytes_per_s[leaf // (fabric.rails * fabric.planes)])
    count, rate = fabric.uplinks / fabric.spines_per_set, group_bytes_per_s / fabric.planes / fabric.spines_per_set
    for index, spine in enumerate(fabric.spines_of(leaf)):
        yield f"leaf{leaf}", f"spine{spine}", _Links(fabric.name, count, rate, cluster.health.uplinks[leaf, index])


def _cores_above(fabric: Fabric, spine: int) -> range:
    stride = min(fabric.spines_per_set, fabric.cores)
    return range(spine % stride, fabric.cores, stride) if fabric.cores else range(0)


def _core_edge_count(fabric: Fabric) -> int:
    return sum(len(_cores_above(fabric, spine)) for spine in range(fabric.spines))


def _spine_edges(cluster: Cluster, spine: int, core_edges: int) -> Iterator[Edge]:
    fabric, health = cluster.fabric, cluster.health
    if not core_edges:
        return
    count = fabric.leaves * fabric.uplinks / core_edges
    rate = float(fabric.uplink_bytes_per_s.sum()) * fabric.rails / core_edges
    for core in _cores_above(fabric, spine):
        links = _Links(fabric.name, count, rate, health.spine_uplinks[spine] * health.cores[core])
        yield f"spine{spine}", f"core{core}", links


def _switch_edges(cluster: Cluster) -> list[Iterator[Edge]]:
    """Those that lead up from each leaf and each spine."""
    fabric = cluster.fabric
    core_edges = _core_edge_count(fabric)
    from_leaves = [_leaf_edges(cluster, leaf) for leaf in range(fabric.leaves)]
    return from_leaves + [_spine_edges(cluster, spine, core_edges) for spine in range(fabric.spines)]


def topology_graph(scenario: Scenario) -> "nx.Graph[str]":
    """Nodes have the names that [faults] uses. An edge's `GBps` is nominal, in one direction, for all its `links`."""
    import networkx as nx

    cluster = cluster_of(scenario)
    wiring = cluster.wiring
    graph, edges = nx.Graph(name=plain_line(wiring.title)), []
    for owner in range(wiring.units):
        graph.add_nodes_from(_unit_nodes(cluster, owner))
        edges.append(_inner_edges(wiring.unit(owner), cluster.health.unit_links(owner).tolist(), f"u{owner}/"))
        edges.append(_nic_edges(cluster, owner))
    graph.add_nodes_from(_switch_nodes(cluster))
    for some in edges + _switch_edges(cluster):
        graph.add_edges_from((first, second, links.attributes()) for first, second, links in some)
    return graph


def _check_size(cluster: Cluster) -> None:
    wiring, fabric = cluster.wiring, cluster.fabric
    of_kinds = [sum(fabric.planes if link.second == FABRIC else 1 for link in unit.links) for unit in wiring.kinds]
    edges = int(wiring.per_unit(of_kinds).sum()) + fabric.leaves * len(fabric.spines_of(0)) + _core_edge_count(fabric)
    if edges > MAX_GRAPHML_EDGES:
        raise ShardscopeError(
            f"This system has {edges:,} edges, and GraphML is limited to {MAX_GRAPHML_EDGES:,}. Export fewer units."
        )


def _graphml_opening(title: str) -> str:
    keys = "".join(
        f'<key id="{prefix}{name}" for="{holder}" attr.name="{name}" attr.type="{kind}"/>\n'
        for holder, prefix, kinds in (
            ("graph", "", {"name": "string"}),
            ("node", "n-", _NODE_KEYS),
            ("edge", "", _EDGE_KEYS),
        )
        for name, kind in kinds.items()
    )
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
        f'{keys}<graph edgedefault="undirected">\n{_data({"name": plain_line(title)})}\n'
    )


def _data(attributes: dict[str, Any], prefix: str = "") -> str:
    return "".join(
        [
            f'<data key="{prefix}{key}">{escape(value) if isinstance(value, str) else value}</data>'
            for key, value in attributes.items()
        ]
    )


def _nodes_xml(nodes: Iterable[Node]) -> bytes:
    return "".join(f'<node id="{name}">{_data(attributes, "n-")}</node>\n' for name, attributes in nodes).encode()


def graphml_bytes(scenario: Scenario, progress: Progress = unwatched) -> bytes:
    """Written a unit at a time. Through networkx, the graph and its XML tree take ten times the memory of the text."""
    cluster = cluster_of(scenario)
    _check_size(cluster)
    wiring, output = cluster.wiring, io.BytesIO()
    links_xml = cache(lambda links: _data(links.attributes()))

    def edges_xml(edges: Iterable[Edge]) -> bytes:
        by_ends = {(first, second): links for first, second, links in edges}
        lines = (f'<edge source="{a}" target="{b}">{links_xml(links)}</edge>\n' for (a, b), links in by_ends.items())
        return "".join(lines).encode()

    @cache
    def healthy_unit_xml(kind: int) -> bytes:
        """With a null byte, which no name holds, in place of the unit's own prefix."""
        unit = wiring.kinds[kind]
        return edges_xml(_inner_edges(unit, [1.0] * len(unit.links), "\0"))

    output.write(_graphml_opening(wiring.title).encode())
    output.write(_nodes_xml(_switch_nodes(cluster)))
    for owner in range(wiring.units):
        part_of(progress, 0, 3)(owner / wiring.units)
        output.write(_nodes_xml(_unit_nodes(cluster, owner)))
    for owner in range(wiring.units):
        part_of(progress, 1, 3)(owner / wiring.units)
        healths = cluster.health.unit_links(owner)
        if (healths == 1).all():
            output.write(healthy_unit_xml(int(wiring.kind_of_unit[owner])).replace(b"\0", b"u%d/" % owner))
        else:
            output.write(edges_xml(_inner_edges(wiring.unit(owner), healths.tolist(), f"u{owner}/")))
        output.write(edges_xml(_nic_edges(cluster, owner)))
    switches = _switch_edges(cluster)
    for done, edges in enumerate(switches):
        part_of(progress, 2, 3)(done / len(switches))
        output.write(edges_xml(edges))
    output.write(b"</graph>\n</graphml>\n")
    return output.getvalue()
