"""The whole topology as a networkx graph, for other tools."""

import io
from collections.abc import Iterator
from itertools import product
from typing import Any

import networkx as nx

from ..files.tables import plain_line
from ..scenario import Scenario, cluster_of
from ..units import GB
from .cluster import Cluster
from .parts import Element
from .unit import FABRIC

Edge = tuple[str, str, dict[str, Any]]


def _edge(first: str, second: str, technology: str, links: float, bytes_per_s: float, health: float) -> Edge:
    return (
        first,
        second,
        {
            "technology": plain_line(technology),
            "links": float(links),
            "GBps": float(bytes_per_s / GB),
            "health": float(health),
        },
    )


def _unit_edges(cluster: Cluster, owner: int) -> Iterator[Edge]:
    unit, fabric = cluster.wiring.unit(owner), cluster.fabric
    for link, health in zip(unit.links, cluster.health.unit_links(owner).tolist(), strict=True):
        first, rate = f"u{owner}/{unit.part_names[link.first]}", link.lanes * link.bytes_per_s
        if link.second != FABRIC:
            yield _edge(first, f"u{owner}/{unit.part_names[link.second]}", link.technology, link.lanes, rate, health)
        elif fabric.is_cable and owner:
            yield _edge(first, f"u0/{unit.part_names[link.first]}", link.technology, 1, rate, health)
        elif fabric.leaves:
            leaf = (fabric.group_of_unit[owner] * fabric.rails + unit.rail_of(link.first)) * fabric.planes
            yield from (
                _edge(first, f"leaf{leaf + plane}", link.technology, 1, rate / fabric.planes, health)
                for plane in range(fabric.planes)
            )


def _fabric_edges(cluster: Cluster) -> Iterator[Edge]:
    """Uplinks are spread evenly, so one pair may have a fraction of a link."""
    fabric, health = cluster.fabric, cluster.health
    for leaf in range(fabric.leaves):
        rate = fabric.uplink_bytes_per_s[leaf // (fabric.rails * fabric.planes)] / fabric.planes / fabric.spines_per_set
        for i, spine in enumerate(fabric.spines_of(leaf)):
            yield _edge(
                f"leaf{leaf}",
                f"spine{spine}",
                fabric.name,
                fabric.uplinks / fabric.spines_per_set,
                rate,
                health.uplinks[leaf, i],
            )
    pairs = [
        (spine, core)
        for spine, core in product(range(fabric.spines), range(fabric.cores))
        if (spine - core) % min(fabric.spines_per_set, fabric.cores) == 0
    ]
    for spine, core in pairs:
        rate = fabric.uplink_bytes_per_s.sum() * fabric.rails / len(pairs)
        yield _edge(
            f"spine{spine}",
            f"core{core}",
            fabric.name,
            fabric.leaves * fabric.uplinks / len(pairs),
            rate,
            health.spine_uplinks[spine] * health.cores[core],
        )


def topology_graph(scenario: Scenario) -> "nx.Graph[str]":
    """Nodes have the names that [faults] uses. An edge's `GBps` is nominal, in one direction, for all its `links`."""
    cluster = cluster_of(scenario)
    wiring, fabric, faults = cluster.wiring, cluster.fabric, cluster.health.of_element
    graph = nx.Graph(name=plain_line(wiring.title))
    for owner in range(wiring.units):
        unit = wiring.unit(owner)
        for part, (name, kind) in enumerate(zip(unit.part_names, unit.part_kinds, strict=True)):
            gpu = {
                "gpu": int(wiring.first_gpu[owner]) + part,
                "model": plain_line(unit.gpu.name),
                "host": plain_line(wiring.host_name(owner, unit.host_of(part))),
            }
            graph.add_node(
                f"u{owner}/{name}",
                kind=kind,
                unit=owner,
                health=faults.get(Element("part", part, owner), 1.0),
                **(gpu if kind == "gpu" else {}),
            )
    kinds: Any = {"leaf": fabric.leaves, "spine": fabric.spines, "core": fabric.cores}
    graph.add_nodes_from(
        (f"{kind}{i}", {"kind": kind, "health": faults.get(Element(kind, i), 1.0)})
        for kind in kinds
        for i in range(kinds[kind])
    )
    for owner in range(wiring.units):
        graph.add_edges_from(_unit_edges(cluster, owner))
    graph.add_edges_from(_fabric_edges(cluster))
    return graph


def graphml_bytes(scenario: Scenario) -> bytes:
    output = io.BytesIO()
    nx.write_graphml_xml(topology_graph(scenario), output)
    return output.getvalue()
