"""The classes of link in a system, each with its technology, count, rate and label."""

from collections import Counter, defaultdict
from typing import Literal, NamedTuple

import numpy as np

from ...core.arrays import Ints
from ...core.caching import cached_on_owner
from ...core.units import GB, rate_text
from ...network.unit import Link, Unit
from ...network.wiring import ClusterWiring
from .names import gbps_text

Technology = Literal["nvlink", "c2c", "pcie", "socket", "network"]
TECHNOLOGIES: tuple[Technology, ...] = ("nvlink", "c2c", "pcie", "socket", "network")
# gpu: a GPU's NVLinks. board: those between NVSwitches. cable: from NICs. leaf and spine: their uplinks.
Tier = Literal["gpu", "board", "host", "cable", "leaf", "spine"]


class LinkClass(NamedTuple):
    tier: Tier
    technology: Technology  # the theme has a colour and a width of this name
    name: str  # "NVLink 4", "PCIe 5 x16", "400 Gb/s InfiniBand"
    lanes: int
    bytes_per_s: float  # nominal, of all those lanes together, in one direction
    per: str = ""  # what has that many: "GPU", "box", "leaf"; empty for a single link
    links: tuple[int, ...] = ()  # in its unit; the fabric's classes have none
    is_planned: bool = False  # the only rate known is the one that NCCL plans with

    @property
    def key(self) -> "LinkClass":
        """The same for two kinds of unit that have this class in common."""
        return self._replace(links=())

    @property
    def counted(self) -> str:
        return f"{self.lanes:,} × {self.name}" if self.lanes > 1 else self.name

    @property
    def rate(self) -> str:
        return f"{rate_text(self.bytes_per_s)} {'for NCCL' if self.is_planned else 'each way'}"

    @property
    def label(self) -> str:
        """18 × NVLink 4, 450 GB/s each way"""
        return f"{self.counted}, {self.rate}"

    @property
    def full_label(self) -> str:
        """18 × NVLink 4, 450 GB/s each way per GPU"""
        return f"{self.label} per {self.per}" if self.per and self.lanes > 1 else self.label


def technology_of(unit: Unit, link: Link) -> Technology:
    if link.kind != "host":
        return link.kind
    if link.technology.startswith("PCIe"):
        return "pcie"
    ends = {unit.part_kinds[link.first], unit.part_kinds[link.second]}
    if ends == {"cpu"}:
        return "socket"
    return "c2c" if ends == {"cpu", "gpu"} else "pcie"


def has_only_planned_rate(unit: Unit, link: Link) -> bool:
    """Between most CPUs, the catalog has only the rate that NCCL plans with, which may be far below the link's own."""
    return technology_of(unit, link) == "socket" and link.usable_bytes_per_s == link.bytes_per_s


def _tier_of(unit: Unit, link: Link) -> Tier:
    if link.kind == "nvlink":
        return "gpu" if min(link.first, link.second) < unit.gpus else "board"
    return "host" if link.kind == "host" else "cable"


@cached_on_owner(max_size=1)
def unit_link_classes(unit: Unit) -> tuple[LinkClass, ...]:
    """Every link of the unit is in exactly one."""
    alike: dict[tuple[Tier, Technology, str, float, int], list[int]] = defaultdict(list)
    for index, link in enumerate(unit.links):
        tier = _tier_of(unit, link)
        lanes = link.lanes if tier == "host" else 0  # the others are counted over their class
        alike[tier, technology_of(unit, link), link.technology, link.bytes_per_s, lanes].append(index)
    classes = []
    for (tier, technology, name, lane_bytes_per_s, lanes), links in alike.items():
        per = ""
        if tier == "gpu":
            lanes, per = _most_lanes_at_a_gpu(unit, links), "GPU"
        elif tier != "host":
            lanes, per = sum(unit.links[index].lanes for index in links), unit.machine.unit_noun
        if tier == "cable":
            name = f"{gbps_text(unit.nic_gbps)} {name}"
        is_planned = has_only_planned_rate(unit, unit.links[links[0]])
        classes.append(
            LinkClass(tier, technology, name, lanes, lanes * lane_bytes_per_s, per, tuple(links), is_planned)
        )
    return tuple(classes)


def _most_lanes_at_a_gpu(unit: Unit, links: list[int]) -> int:
    lanes: Counter[int] = Counter()
    for link in (unit.links[index] for index in links):
        lanes.update({end: link.lanes for end in (link.first, link.second) if end < unit.gpus})
    return max(lanes.values())


def fabric_link_classes(wiring: ClusterWiring) -> tuple[LinkClass, ...]:
    """The uplinks of a leaf and of a spine, where the system has those tiers. Of unequal leaves, the fullest."""
    fabric, classes = wiring.fabric, []
    gbps = max(unit.nic_gbps for unit in wiring.kinds) / fabric.planes
    name = f"{gbps_text(gbps)} {fabric.name}"
    if fabric.spines:
        leaf_bytes_per_s = float(fabric.uplink_bytes_per_s.max()) / fabric.planes
        classes.append(LinkClass("leaf", "network", name, fabric.uplinks, leaf_bytes_per_s, "leaf"))
    if fabric.cores:
        lanes = len(fabric.leaves_under(0)) * fabric.uplinks // fabric.spines_per_set
        classes.append(LinkClass("spine", "network", name, lanes, lanes * gbps * GB / 8, "spine"))
    return tuple(classes)


@cached_on_owner(max_size=1)
def pairs_by_class(wiring: ClusterWiring) -> dict[LinkClass, Ints]:
    """The pairs of channels (channel numbers, halved) of each class in the whole system, by its key."""
    pairs: dict[LinkClass, list[Ints]] = defaultdict(list)
    for kind, unit in enumerate(wiring.kinds):
        first_pairs = wiring.first_channel[wiring.kind_of_unit == kind, None] // 2
        for each in unit_link_classes(unit):
            pairs[each.key].append((first_pairs + np.unique(unit.link_channel[list(each.links)] // 2)).ravel())
    ends = {
        "leaf": (wiring.first_leaf_channel, wiring.first_core_channel),
        "spine": (wiring.first_core_channel, wiring.channels),
    }
    for each in fabric_link_classes(wiring):
        pairs[each].append(np.arange(ends[each.tier][0] // 2, ends[each.tier][1] // 2))
    return {each: np.concatenate(runs) for each, runs in pairs.items()}
