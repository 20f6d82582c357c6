"""What sets a place apart from its siblings, and so must never be folded away."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Ints
from ...core.caching import cached_on_owner
from ...engine.report import Report
from ...network.cluster import Cluster
from ...network.parts import Element, find_element
from ...network.unit import FABRIC, PART_NOUNS
from ...network.wiring import ClusterWiring

KINDS = ("failed", "slowed", "bottleneck", "note", "moved", "split", "kept")  # the gravest first
MOODS = {"failed": "danger", "slowed": "warning"}  # colour roles; the other kinds are plain text
_CAUSES = {
    "bubble": "pipeline bubble",
    "optimizer": "optimizer",
    "compute": "compute",
    "straggler": "slower GPU",
    "shared_gpu": "shared GPU",
    "neighbour": "another job",
}


class Sites:
    """One numbering of everywhere that a difference can be: each host, unit, leaf group and pod, and the core."""

    def __init__(self, wiring: ClusterWiring) -> None:
        self._wiring = wiring
        # Units of one family are of one kind, though a system may list that kind more than once.
        self.family_of_unit = wiring.per_unit([wiring.kinds.index(unit) for unit in wiring.kinds])
        self.hosts_of_unit = wiring.per_unit([unit.hosts for unit in wiring.kinds])
        self.unit_of_host = np.repeat(np.arange(wiring.units), self.hosts_of_unit)
        self.hosts = len(self.unit_of_host)
        self.gpus_of_host = (wiring.gpus_of_unit // self.hosts_of_unit)[self.unit_of_host]
        self.host_of_gpu = np.repeat(np.arange(self.hosts), self.gpus_of_host)
        self.first_gpu = np.cumsum(self.gpus_of_host) - self.gpus_of_host
        self.first_unit = self.hosts
        self.first_group = self.first_unit + wiring.units
        self.first_pod = self.first_group + wiring.fabric.leaf_groups
        self.core = self.first_pod + wiring.fabric.pods
        self.unit_of_site = np.concatenate(
            [self.unit_of_host, np.arange(wiring.units), np.full(self.core + 1 - self.first_group, -1)]
        )

    def of(self, element: Element) -> int:
        (kind, index, owner), wiring, fabric = element, self._wiring, self._wiring.fabric
        if kind in ("part", "link"):
            unit = wiring.unit(owner)
            ends = [index] if kind == "part" else sorted(unit.links[index][:2])
            hosted = [end for end in ends if end != FABRIC and end not in unit.parts("nvswitch")]
            return int(wiring.first_host[owner]) + unit.host_of(hosted[0]) if hosted else self.first_unit + owner
        if kind in ("leaf", "leaf uplinks", "uplink"):
            return self.first_group + (owner if kind == "uplink" else index) // (fabric.rails * fabric.planes)
        return self.core if kind == "core" else self.first_pod + index // (fabric.spines // fabric.pods)


@cached_on_owner(max_size=1)
def sites_of(wiring: ClusterWiring) -> Sites:
    return Sites(wiring)


class Topic(NamedTuple):
    """Differences of one kind, in one kind of thing. Moved shards have devices; all else has elements."""

    kind: str
    noun: str
    sites: Ints
    elements: Sequence[Element] = ()
    devices: Ints = np.empty(0, dtype=np.intp)
    detail: str = ""


def _noun_of(wiring: ClusterWiring, element: Element) -> str:
    if element.kind == "part":
        return PART_NOUNS[wiring.unit(element.owner).part_kinds[element.index]]
    return element.kind if element.kind in ("leaf", "spine", "core") else "link"


def _topics(wiring: ClusterWiring, kind: str, elements: Iterable[Element], detail: str = "") -> list[Topic]:
    by_noun: dict[str, list[Element]] = defaultdict(list)
    for element in sorted(set(elements)):
        by_noun[_noun_of(wiring, element)].append(element)
    site_of = sites_of(wiring).of
    return [
        Topic(kind, noun, np.array([site_of(each) for each in alike]), alike, detail=detail)
        for noun, alike in by_noun.items()
    ]


@cached_on_owner(max_size=1)
def _of_cluster(cluster: Cluster) -> list[Topic]:
    faults, wiring = cluster.health.of_element, cluster.wiring
    return [
        *_topics(wiring, "failed", (element for element, speed in faults.items() if speed == 0)),
        *_topics(wiring, "slowed", (element for element, speed in faults.items() if 0 < speed < 1)),
        *_topics(wiring, "split", map(cluster.gpu_element, cluster.splits)),
    ]


@cached_on_owner(max_size=2)
def _of_notes(wiring: ClusterWiring, names: tuple[str, ...]) -> list[Topic]:
    return _topics(wiring, "note", (find_element(wiring, name) for name in names))


def _of_moves(report: Report) -> list[Topic]:
    cluster, arrived, left = report.cluster, [], []
    is_empty = np.ones(cluster.devices, dtype=bool)
    for seats in report.scenario.seating:
        is_moved = seats.devices != seats.default
        arrived.append(seats.devices[is_moved])
        left.append(seats.default[is_moved & (seats.default >= 0)])
        is_empty[seats.devices] = False
    homes, host_of = np.concatenate(left), sites_of(cluster.wiring).host_of_gpu
    return [
        Topic("moved", "shard", host_of[cluster.gpu_of[devices]], devices=devices, detail=way)
        for way, devices in (("to", np.sort(np.concatenate(arrived))), ("from", np.sort(homes[is_empty[homes]])))
        if len(devices)
    ]


def differences_of(report: Report, kept: Iterable[Element] = ()) -> list[Topic]:
    wiring, bottleneck = report.cluster.wiring, report.bottleneck if report.runnable else None
    topics = [
        *_of_cluster(report.cluster),
        *_of_notes(wiring, tuple(note.at for note in report.scenario.notes)),
        *_of_moves(report),
        *_topics(wiring, "kept", kept),
    ]
    if bottleneck and bottleneck.where:
        cause = _CAUSES.get(bottleneck.kind, f"{bottleneck.kind.upper()} traffic")
        topics += _topics(wiring, "bottleneck", [find_element(wiring, bottleneck.where)], cause)
    return sorted(topics, key=lambda topic: KINDS.index(topic.kind))
