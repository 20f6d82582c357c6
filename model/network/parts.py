"""The names of parts and links: u0/gpu3, leaf2, u0/gpu3--u0/nvswitch1, u0/nic3--leaf, leaf2--spine0."""

import re
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..core.errors import ShardscopeError, nearest_choice, quoted
from .unit import FABRIC

if TYPE_CHECKING:
    from .wiring import ClusterWiring

JOIN = "--"


class Element(NamedTuple):
    """A part or link of the cluster.

    In a unit, `owner` is the unit and `index` the part or link. An "uplink" goes from leaf `owner` to spine `index`.
    "leaf uplinks" and "spine uplinks" are all that switch `index` has.
    """

    kind: Literal["part", "link", "leaf", "spine", "core", "uplink", "leaf uplinks", "spine uplinks"]
    index: int  # pyright: ignore[reportIncompatibleMethodOverride]
    owner: int = 0


def element_name(wiring: "ClusterWiring", element: Element) -> str:
    kind, index, owner = element
    match kind:
        case "part":
            return f"u{owner}/{wiring.unit(owner).part_names[index]}"
        case "link":
            link = wiring.unit(owner).links[index]
            ends = ("leaf" if end == FABRIC else element_name(wiring, Element("part", end, owner)) for end in link.ends)
            return JOIN.join(ends)
        case "uplink":
            return f"leaf{owner}{JOIN}spine{index}"
        case "leaf uplinks":
            return f"leaf{index}{JOIN}spines"
        case "spine uplinks":
            return f"spine{index}{JOIN}cores"
        case _:
            return f"{kind}{index}"


def find_element(wiring: "ClusterWiring", name: str) -> Element:
    ends = name.lower().replace(" ", "").split(JOIN)
    if len(ends) == 1:
        return _find_part(wiring, ends[0])
    if len(ends) == 2:
        link = _find_link(wiring, *ends) or _find_link(wiring, *ends[::-1])
        if link:
            return link
    raise ShardscopeError(f"This system has no link {quoted(name)}. Links are named like u0/gpu0{JOIN}u0/nvswitch1.")


def _find_part(wiring: "ClusterWiring", name: str) -> Element:
    fabric = wiring.fabric
    if match := re.fullmatch(r"(leaf|spine|core)(\d{1,9})", name):
        count = {"leaf": fabric.leaves, "spine": fabric.spines, "core": fabric.cores}[match[1]]
        if int(match[2]) < count:
            return Element(match[1], int(match[2]))  # pyright: ignore[reportArgumentType]
        there = f"they go from {match[1]}0 to {match[1]}{count - 1}" if count else "it has none"
        raise ShardscopeError(f"This system has no {name}: {there}.")
    if match := re.fullmatch(r"u(\d{1,9})/(\w+)", name):
        owner = int(match[1])
        if owner >= wiring.units:
            raise ShardscopeError(f"This system has no {quoted(name)}: its last unit is u{wiring.units - 1}.")
        unit = wiring.unit(owner)
        if match[2] in unit.part_by_name:
            return Element("part", unit.part_by_name[match[2]], owner)
        raise ShardscopeError(f"This system has no {quoted(name)}. {nearest_choice(match[2], unit.part_names)}")
    raise ShardscopeError(f"{quoted(name)} is not the name of a part. Parts are named like u0/gpu3, u0/nic1 or leaf2.")


def _find_link(wiring: "ClusterWiring", first_name: str, second_name: str) -> Element | None:
    if first_name in ("leaf", "spines", "cores"):
        return None
    first = _find_part(wiring, first_name)
    if (first.kind, second_name) == ("leaf", "spines") and wiring.fabric.spines:
        return Element("leaf uplinks", first.index)
    if (first.kind, second_name) == ("spine", "cores") and wiring.fabric.cores:
        return Element("spine uplinks", first.index)
    if second_name in ("spines", "cores"):
        return None
    second = Element("part", FABRIC, first.owner) if second_name == "leaf" else _find_part(wiring, second_name)
    if (first.kind, second.kind) == ("leaf", "spine") and second.index in wiring.fabric.spines_of(first.index):
        return Element("uplink", second.index, first.index)
    if first.kind == second.kind == "part" and first.owner == second.owner:
        unit = wiring.unit(first.owner)
        for index in unit.links_of_part[first.index]:
            if unit.links[index].ends == (first.index, second.index):
                return Element("link", index, first.owner)
    return None
