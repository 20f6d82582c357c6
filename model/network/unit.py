"""One box or rack, wired link by link.

Timing works on *channels*: one direction of the links that traffic stripes over as one. The NVSwitches of a board
count as a single node, so a GPU's 18 NVLinks make two channels. Channel `c ^ 1` is the reverse of channel `c`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.caching import interned
from ..core.catalog import resource_table
from ..core.errors import ShardscopeError, quoted
from ..core.units import GB
from ..hardware.gpu import Gpu
from ..hardware.machine import FabricKind, Machine, Wiring

PART_KINDS = ("gpu", "nvswitch", "pcie", "cpu", "nic")
PART_NOUNS = {"gpu": "GPU", "nvswitch": "NVSwitch", "pcie": "PCIe switch", "cpu": "CPU", "nic": "NIC"}
FABRIC = -1  # the far end of a NIC's cable

LinkKind = Literal["nvlink", "host", "network"]


class Link(NamedTuple):
    """The `lanes` parallel links between two parts. Rates are for one lane in one direction."""

    first: int
    second: int
    kind: LinkKind
    technology: str
    lanes: int
    bytes_per_s: float
    usable_bytes_per_s: float

    @property
    def ends(self) -> tuple[int, int]:
        return self.first, self.second


class Unit:
    def __init__(
        self, machine: Machine, gpu: Gpu, fabric_kind: FabricKind, nic_gbps: float, nics: int, gpudirect: bool = True
    ) -> None:
        self.machine = machine
        self.gpu = gpu
        self.nic_gbps = nic_gbps
        self.uses_sockets = "host_GBps" in resource_table("network.toml")["fabrics"][fabric_kind]
        self.has_gpudirect = gpudirect and not self.uses_sockets
        self.counts = {kind: getattr(machine.parts, kind) for kind in PART_KINDS} | {"nic": nics}
        self.gpus = self.counts["gpu"]
        self.hosts = machine.hosts
        self.rails = nics // self.hosts
        if self.gpus % self.hosts or nics % self.hosts:
            raise ShardscopeError(
                f"The GPUs and NICs of {machine.name} do not divide evenly among its {self.hosts} hosts."
            )
        self.part_kinds = [kind for kind in PART_KINDS for _ in range(self.counts[kind])]
        self.part_names = [f"{kind}{index}" for kind in PART_KINDS for index in range(self.counts[kind])]
        self.part_by_name = {name: part for part, name in enumerate(self.part_names)}
        self._first_part = {kind: sum(self.counts[k] for k in PART_KINDS[:i]) for i, kind in enumerate(PART_KINDS)}
        self.rail_of_part = {nic: index % self.rails for index, nic in enumerate(self.parts("nic"))}
        self.links = [*self._nvlinks(), *self._host_links(), *self._cables(fabric_kind)]
        self.links_of_part: list[list[int]] = [[] for _ in self.part_names]
        for index, link in enumerate(self.links):
            for end in {link.first, link.second} - {FABRIC}:
                self.links_of_part[end].append(index)
        self._pool_into_channels()
        self.healthy_bytes_per_s = self.channel_rates(np.ones(len(self.links)))
        for part in range(self.gpus):
            uplinks = [self.part_kinds[end] for end in self.neighbours(part, "host") if end not in self.parts("nic")]
            if uplinks not in (["pcie"], ["cpu"]):
                raise ShardscopeError(
                    f"gpu{part} of {machine.name} needs exactly one host link, to a PCIe switch or a CPU."
                )

    def parts(self, kind: str) -> range:
        return range(self._first_part[kind], self._first_part[kind] + self.counts[kind])

    def index_in_kind(self, part: int) -> int:
        return part - self._first_part[self.part_kinds[part]]

    def host_of(self, part: int) -> int:
        return self.index_in_kind(part) * self.hosts // self.counts[self.part_kinds[part]]

    def rail_of(self, nic: int) -> int:
        return self.rail_of_part[nic]

    def cables_on_rail(self, rail: int) -> list[int]:
        """The links from NICs to the fabric, which come last."""
        if rail >= self.rails:
            return []
        first_cable = len(self.links) - self.counts["nic"]
        return list(range(first_cable + rail, len(self.links), self.rails))

    def neighbours(self, part: int, kind: LinkKind) -> list[int]:
        links = (self.links[index] for index in self.links_of_part[part])
        return [link.second if link.first == part else link.first for link in links if link.kind == kind]

    def channel_rates(self, link_health: Floats, usable: bool = True) -> Floats:
        """Bytes a second on each channel, given the share of each link that works."""
        rates = self._usable_rates if usable else self._nominal_rates
        forward = np.bincount(self.link_channel // 2, rates * link_health, self.channels // 2)
        return np.repeat(forward, 2)

    def _run(self, text: str) -> list[int]:
        match = re.fullmatch(r"([a-z]+)(\d{1,4})(?:-(\d{1,4}))?", text)
        if match and match[1] in PART_KINDS:
            first, last = int(match[2]), int(match[3] or match[2])
            if first <= last < getattr(self.machine.parts, match[1]):
                return [self._first_part[match[1]] + index for index in range(first, last + 1)]
        raise ShardscopeError(f"The wiring of {self.machine.name} names {quoted(text)}, which is not among its parts.")

    def _pairs(self, wiring: Wiring) -> list[tuple[int, int]]:
        if wiring.pairs:
            pairs = [(self._run(f"gpu{a}")[0], self._run(f"gpu{b}")[0]) for a, b in wiring.pairs]
        elif wiring.join == "neighbours":
            run = self._run(wiring.first)
            pairs = list(zip(run[::2], run[1::2], strict=False))
        else:
            firsts, seconds = self._run(wiring.first), self._run(wiring.second)
            if wiring.join == "all":
                return [(a, b) for a, b in product(firsts, seconds) if a < b or (a > b and b not in firsts)]
            pairs = [(part, seconds[i * len(seconds) // len(firsts)]) for i, part in enumerate(firsts)]
        if any(a == b for a, b in pairs):
            raise ShardscopeError(f"The wiring of {self.machine.name} links a part to itself.")
        return pairs

    def _nvlinks(self) -> Iterator[Link]:
        for wiring in self.machine.nvlinks:
            peer = self.gpu.link
            if peer is None:
                raise ShardscopeError(f"{self.machine.name} is wired with NVLinks, but the {self.gpu.name} has none.")
            for a, b in self._pairs(wiring):
                yield Link(a, b, "nvlink", peer.name, wiring.count, peer.GBps * GB, peer.usable_GBps * GB)

    def _host_links(self) -> Iterator[Link]:
        nic_slots: dict[int, list[Link]] = defaultdict(list)
        for wiring in self.machine.host_links:
            technology, rate_GBps, usable_GBps = _host_rates(wiring)
            for a, b in self._pairs(wiring):
                link = Link(a, b, "host", technology, wiring.count, rate_GBps * GB, usable_GBps * GB)
                if max(a, b) >= self._first_part["nic"]:
                    nic_slots[max(a, b) - self._first_part["nic"]].append(link._replace(second=min(a, b)))
                else:
                    yield link
        # Fewer or more NICs than the machine came with are spread evenly over its slots.
        for index, nic in enumerate(self.parts("nic")):
            slots = nic_slots[index * self.machine.parts.nic // self.counts["nic"]]
            if not slots:
                raise ShardscopeError(f"NIC {index} of {self.machine.name} has no host link to plug into.")
            yield from (slot._replace(first=nic) for slot in slots)

    def _cables(self, fabric_kind: FabricKind) -> Iterator[Link]:
        fabric = resource_table("network.toml")["fabrics"][fabric_kind]
        rate = self.nic_gbps * GB / 8
        # Sockets are served by the host's cores, which its NICs share.
        usable_rate = min(rate * fabric["efficiency"], fabric.get("host_GBps", np.inf) * GB / max(self.rails, 1))
        for nic in self.parts("nic"):
            yield Link(nic, FABRIC, "network", fabric["name"], 1, rate, usable_rate)

    def _pool_into_channels(self) -> None:
        boards: dict[frozenset[int], int] = {}
        self.node_of_part = {part: part for part in (*range(len(self.part_names)), FABRIC)}
        for switch in self.parts("nvswitch"):
            served = frozenset(part for part in self.neighbours(switch, "nvlink") if part < self.gpus)
            self.node_of_part[switch] = boards.setdefault(served, switch)
        self.boards = {node: sorted(served) for served, node in boards.items()}
        self.channel_between: dict[tuple[int, int], int] = {}
        self.channel_ends: list[tuple[int, int]] = []
        self.channel_links: list[list[int]] = []
        link_channels = []
        for index, link in enumerate(self.links):
            ends = self.node_of_part[link.first], self.node_of_part[link.second]
            if ends not in self.channel_between:
                pooled: list[int] = []
                for direction in (ends, (ends[1], ends[0])):
                    self.channel_between[direction] = len(self.channel_ends)
                    self.channel_ends.append(direction)
                    self.channel_links.append(pooled)
            link_channels.append(self.channel_between[ends])
            self.channel_links[link_channels[-1]].append(index)
        self.channels = len(self.channel_ends)
        self.link_channel = np.array(link_channels, dtype=np.intp)  # in the direction first to second
        self.channel_is_nvlink = np.array([self.links[links[0]].kind == "nvlink" for links in self.channel_links])
        self._usable_rates = np.array([link.lanes * link.usable_bytes_per_s for link in self.links])
        self._nominal_rates = np.array([link.lanes * link.bytes_per_s for link in self.links])


def _host_rates(wiring: Wiring) -> tuple[str, float, float]:
    if wiring.GBps:
        return wiring.name or "Host link", wiring.GBps, wiring.usable_GBps or wiring.GBps
    rates = resource_table("network.toml")["pcie"].get(str(wiring.generation))
    if rates is None:
        raise ShardscopeError(f"The host link from {quoted(wiring.first)} needs a PCIe generation (1 to 6) or GBps.")
    nominal, usable = (rate * wiring.width / 16 for rate in rates)
    return f"PCIe {wiring.generation} x{wiring.width}", nominal, wiring.usable_GBps or usable


wired_unit = interned(Unit)
