"""A box or a rack as the catalog describes it: parts, wiring rules and its reference fabric."""

from functools import cache
from typing import Literal

from msgspec import field

from ..catalog import resource, resource_table, with_base
from ..records import Amount, Count, Index, Positive, Record, choose, read_record
from .gpu import Gpu, Sources, find_gpu

FabricKind = Literal["infiniband", "spectrum-x", "tcp"]


class Parts(Record, frozen=True):
    gpu: Count
    nvswitch: Index = 0
    pcie: Index = 0
    cpu: Index = 0
    nic: Index = 0


class Wiring(Record, frozen=True):
    """Links between two runs of parts, such as "gpu0-7" and "pcie0-3", or between listed pairs of GPUs.

    `join` deals the first run out evenly over the second, joins all with all, or pairs neighbours in the first.
    A host link is PCIe of some generation and width unless it has a name and rates of its own.
    """

    first: str = field(default="", name="from")
    second: str = field(default="", name="to")
    join: Literal["even", "all", "neighbours"] = "even"
    pairs: tuple[tuple[Index, Index], ...] = ()
    count: Count = 1
    generation: Index = 0
    width: Count = 16
    name: str = ""
    GBps: Amount = 0.0
    usable_GBps: Amount = 0.0


class FabricDesign(Record, frozen=True):
    """The rules from which the switch counts follow at any size."""

    switch_ports: Count
    units_per_leaf: Count
    kind: FabricKind = "infiniband"
    units_per_scalable_unit: Index = 0
    units_per_rack: Count = 1
    planes: Count = 1
    spines_by_rail: bool = False
    cabled_pair: bool = False


class Machine(Record, frozen=True):
    name: str
    year: Count
    gpu: str
    cpu: str
    parts: Parts
    nic_gbps: Positive
    host_links: tuple[Wiring, ...]
    fabric: FabricDesign
    nvlinks: tuple[Wiring, ...] = ()
    ethernet_fabric: FabricDesign | None = None
    hosts: Count = 1
    power_kw: Amount = 0.0
    announced: bool = False
    superpod: str = ""  # its name, where `count` is in scalable units
    sources: Sources = ()
    unconfirmed: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return (self.superpod or self.name) + (" (announced)" if self.announced else "")

    @property
    def gpu_spec(self) -> Gpu:
        return find_gpu(self.gpu)

    @property
    def unit_noun(self) -> str:
        return "rack" if self.hosts > 1 else "box"

    @property
    def count_noun(self) -> str:
        return "scalable unit" if self.superpod else self.unit_noun


@cache
def _file_ids() -> list[str]:
    return sorted(entry.name.removesuffix(".toml") for entry in resource("systems").iterdir())


def machine_id(name: str) -> str:
    return choose(name, _file_ids(), "system")


@cache
def find_machine(name: str) -> Machine:
    table = with_base(machine_id(name), lambda entry: resource_table("systems", f"{entry}.toml"))
    return read_record(Machine, table, name)


def machine_ids() -> list[str]:
    """Boxes, then racks, then SuperPODs, each oldest first."""

    def order(name: str) -> tuple[bool, int, bool, int, str]:
        machine = find_machine(name)
        return bool(machine.superpod), machine.hosts, machine.parts.gpu == 1, machine.year, name

    return sorted(_file_ids(), key=order)
