"""Channels in words, and the channels of a named part or link."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Ints
from ..core.units import rate_text
from .cluster import Cluster
from .parts import Element
from .unit import FABRIC, PART_NOUNS
from .wiring import ClusterWiring


class ChannelInfo(NamedTuple):
    kind: str  # nic, nvlink, host, leaf or core
    element: Element  # the part or link that stands for it
    place: str  # that element, as the picture names it
    text: str  # to follow "crosses"
    rate: str
    links: int

    @property
    def is_switched(self) -> bool:
        return (self.kind, self.element.kind) == ("nvlink", "part")

    @property
    def way(self) -> str:
        """Words to follow the name of a group whose pace this channel sets."""
        return f"runs over NVLink ({self.rate} at {self.place})" if self.is_switched else f"crosses {self}"

    def __str__(self) -> str:
        return f"{self.text} ({self.place}{' and its like' if self.links > 1 else ''})"


def describe_channel(cluster: Cluster, channel: int, count: int = 1) -> ChannelInfo:
    """`count` is the number of its like that carry the same traffic beside it."""
    wiring, fabric, calibration = cluster.wiring, cluster.fabric, cluster.wiring.calibration
    scale = calibration.nvlink if wiring.channel_is_nvlink[channel] else calibration.other_links
    rate = rate_text(cluster.nominal_bytes_per_s[channel] * scale)
    remark = "" if scale == 1 else ", as calibrated"

    def at(element: Element, kind: str, one: str, several: str) -> ChannelInfo:
        text = one if count == 1 else f"{count} {several} of {rate} each"
        return ChannelInfo(kind, element, element_place(wiring, element), text + remark, rate, count)

    if channel >= wiring.first_core_channel:
        spine = (channel - wiring.first_core_channel) // 2 * fabric.planes * fabric.spines_per_set
        return at(Element("spine", spine), "core", f"the {rate} from its spines to the core", "trunks to the core")
    if channel >= wiring.first_leaf_channel:
        leaf = (channel - wiring.first_leaf_channel) // 2 * fabric.planes
        return at(Element("leaf", leaf), "leaf", f"one leaf's {rate} of uplinks", "leaves with uplinks")
    owner = _owner_of(wiring, channel)
    unit, local = wiring.unit(owner), channel - int(wiring.first_channel[owner])
    index = unit.channel_links[local][0]
    link = unit.links[index]
    if link.kind == "network":
        if unit.uses_sockets:
            remark += f", where sockets reach {rate_text(cluster.bytes_per_s[channel])}"
        return at(Element("part", link.first, owner), "nic", f"one {rate} NIC", "NICs")
    ends = sorted(unit.channel_ends[local])
    if ends[0] < unit.gpus and ends[1] in unit.boards:
        return at(Element("part", ends[0], owner), "nvlink", f"one GPU's {rate} of NVLinks", "GPUs' NVLinks")
    one, several = f"one {rate} {link.technology} link", f"{link.technology} links"
    return at(Element("link", index, owner), link.kind, one, several)


def describe_limit(cluster: Cluster, channels: Ints) -> ChannelInfo:
    """What sets a group's pace, from its busiest channels: the first, and those like it that stand beside it."""
    wiring, first = cluster.wiring, int(channels[0])
    if first >= wiring.first_leaf_channel:
        beside = channels[channels < first + 2 * cluster.fabric.rails]
    else:
        owner = _owner_of(wiring, first)
        beside = channels[channels < wiring.first_channel[owner] + wiring.unit(owner).channels]
    same_way = beside[beside % 2 == first % 2].tolist()  # a way in is not a second way out
    one = describe_channel(cluster, first)
    if one.is_switched:
        return one
    return describe_channel(cluster, first, sum(describe_channel(cluster, each).text == one.text for each in same_way))


def _owner_of(wiring: ClusterWiring, channel: int) -> int:
    return int(np.searchsorted(wiring.first_channel, channel, side="right")) - 1


def element_channels(wiring: ClusterWiring, element: Element) -> Ints:
    """The channels that lead away from a part, or along a link as it is named. Each one's reverse is `channel ^ 1`."""
    kind, index, owner = element
    fabric = wiring.fabric
    match kind:
        case "part" | "link":
            unit = wiring.unit(owner)
            links = unit.links_of_part[index] if kind == "part" else [index]
            local = []
            for i in links:
                is_reversed = kind == "part" and unit.links[i].first != index
                local.append(unit.link_channel[i] ^ 1 if is_reversed else unit.link_channel[i])
            return wiring.first_channel[owner] + np.unique(np.array(local, dtype=np.intp))
        case "leaf" | "leaf uplinks" | "uplink":
            return np.array([wiring.leaf_channel(owner if kind == "uplink" else index)])
        case "spine":
            return np.unique(wiring.leaf_channel(fabric.leaves_under(index))) + 1
        case "spine uplinks":
            return np.array([wiring.core_channel(index)])
        case _:
            return np.arange(wiring.first_core_channel + 1, wiring.channels, 2)


def part_title(wiring: ClusterWiring, owner: int, part: int) -> str:
    """GPUs go by their number in the cluster, other parts by their number in the unit."""
    if part == FABRIC:
        return "its peer" if wiring.fabric.is_cable else "leaf"
    unit = wiring.unit(owner)
    if part < unit.gpus:
        return f"GPU {wiring.first_gpu[owner] + part}"
    return f"{PART_NOUNS[unit.part_kinds[part]]} {unit.index_in_kind(part)}"


def element_title(wiring: ClusterWiring, element: Element) -> str:
    kind, index, owner = element
    match kind:
        case "part":
            return part_title(wiring, owner, index)
        case "link":
            return " – ".join(part_title(wiring, owner, end) for end in wiring.unit(owner).links[index].ends)
        case "uplink":
            return f"Leaf {owner} – spine {index}"
        case "leaf uplinks" | "spine uplinks":
            return f"Uplinks of {kind.split()[0]} {index}"
        case _:
            return f"{kind.capitalize()} {index}"


def element_place(wiring: ClusterWiring, element: Element) -> str:
    """Its title, with its box or rack where the title alone would not tell which."""
    title = element_title(wiring, element)
    if element.kind not in ("part", "link") or wiring.units == 1 or title.startswith("GPU"):
        return title
    return f"{title} of {wiring.unit(element.owner).machine.unit_noun} {element.owner}"


def fabric_manager_warnings(cluster: Cluster, devices: Ints) -> list[str]:
    """Routes use whatever NVLinks are left, which is more than NVIDIA's Fabric Manager allows by default."""
    for (kind, index, owner), health in cluster.health.of_element.items():
        if health == 0 and kind in ("part", "link"):
            unit = cluster.wiring.unit(owner)
            ends = unit.links[index].ends if kind == "link" else (index,)
            if any(end in unit.parts("nvswitch") for end in ends) and owner in cluster.unit_of[devices]:
                return [
                    "With a failed NVSwitch or NVLink, this is the best that the wiring allows. By default, Fabric "
                    "Manager takes a GPU with a dead link off NVLink, and a box with a dead switch starts no job."
                ]
    return []
