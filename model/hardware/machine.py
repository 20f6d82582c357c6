"""A box or a rack as the catalog describes it: parts, wiring rules and its reference fabric."""

from functools import cache
from typing import Annotated, Any, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from ..core.catalog import blamed_on_own_file, own_table, readable, resource, resource_table, with_base, with_own_ids
from ..core.records import Amount, Count, Index, Positive, Record, choose, read_record
from .gpu import Gpu, Sources, check_gpu, find_gpu, packaged_gpu_id

FabricKind = Literal["infiniband", "spectrum-x", "tcp"]
MAX_PARTS_OF_A_KIND = 288
PartCount = Annotated[int, Meta(ge=0, le=MAX_PARTS_OF_A_KIND)]


class Parts(Record, frozen=True):
    gpu: Annotated[int, Meta(ge=1, le=MAX_PARTS_OF_A_KIND)]
    nvswitch: Annotated[int, Meta(ge=0, le=72)] = 0
    pcie: PartCount = 0
    cpu: PartCount = 0
    nic: PartCount = 0


class Wiring(Record, frozen=True):
    """Links between two runs of parts, such as "gpu0-7" and "pcie0-3", or between listed pairs of GPUs.

    `join` deals the first run out evenly over the second, joins all with all, or pairs neighbours in the first.
    A host link is PCIe of some generation and width unless it has a name and rates of its own.
    """

    first: str = field(default="", name="from")
    second: str = field(default="", name="to")
    join: Literal["even", "all", "neighbours"] = "even"
    pairs: tuple[tuple[Index, Index], ...] = ()
    count: Annotated[int, Meta(ge=1, le=1024)] = 1
    generation: Index = 0
    width: Count = 16
    name: str = ""
    GBps: Amount = 0.0
    usable_GBps: Amount = 0.0


class Product(Record, frozen=True):
    """The name of a NIC or a switch. It holds only at this rate: at another, the part is another product."""

    name: str
    gbps: Positive


class FabricDesign(Record, frozen=True):
    """The rules from which the switch counts follow at any size."""

    switch_ports: Annotated[int, Meta(ge=2, le=4096)]
    units_per_leaf: Count
    kind: FabricKind = "infiniband"
    units_per_scalable_unit: Index = 0
    units_per_rack: Count = 1
    planes: Annotated[int, Meta(ge=1, le=8)] = 1
    spines_by_rail: bool = False
    cabled_pair: bool = False
    switch: Product | None = None


class Machine(Record, frozen=True):
    name: str
    gpu: str | Gpu  # an id of the catalog, or the figures themselves
    parts: Parts
    host_links: tuple[Wiring, ...]
    cpu: str = "CPU"
    year: Index = 0
    nic_gbps: Positive = 100.0
    fabric: FabricDesign = FabricDesign(switch_ports=64, units_per_leaf=32)
    nvlinks: tuple[Wiring, ...] = ()
    ethernet_fabric: FabricDesign | None = None
    hosts: Count = 1
    power_kw: Amount = 0.0
    announced: bool = False
    superpod: str = ""  # its name, where `count` is in scalable units
    sources: Sources = ()
    unconfirmed: tuple[str, ...] = ()
    host_memory_GB: Amount | None = None  # of all its hosts together; None where it is not known
    nic: Product | None = None

    @property
    def title(self) -> str:
        return (self.superpod or self.name) + (" (announced)" if self.announced else "")

    @property
    def gpus_on_a_host(self) -> int:
        return self.parts.gpu // self.hosts

    @property
    def gpu_spec(self) -> Gpu:
        return find_gpu(self.gpu) if isinstance(self.gpu, str) else self.gpu

    def standing_alone(self) -> "Machine":
        """The machine with a user's own GPU written in, so that a scenario needs nothing from their data folder."""
        gpu = packaged_gpu_id(self.gpu) if isinstance(self.gpu, str) else None
        return replace(self, gpu=gpu or check_gpu(self.gpu_spec))

    @property
    def unit_noun(self) -> str:
        return "rack" if self.hosts > 1 else "box"

    @property
    def count_noun(self) -> str:
        return "scalable unit" if self.superpod else self.unit_noun


@cache
def _packaged_ids() -> list[str]:
    return sorted(entry.name.removesuffix(".toml") for entry in resource("systems").iterdir())


def every_machine_id() -> list[str]:
    return with_own_ids(_packaged_ids(), "systems")


def machine_id(name: str) -> str:
    return choose(name, every_machine_id(), "system")


def is_packaged_machine(name: str) -> bool:
    return name in _packaged_ids()


def _entry(name: str) -> dict[str, Any]:
    entry_id = machine_id(name)
    if is_packaged_machine(entry_id):
        return resource_table("systems", f"{entry_id}.toml")
    return own_table("systems", entry_id)


def _read_machine(entry_id: str) -> Machine:
    with blamed_on_own_file("systems", entry_id, is_packaged_machine(entry_id)):
        return read_record(Machine, with_base(entry_id, _entry)).standing_alone()


_packaged_machine = cache(_read_machine)


def find_machine(name: str) -> Machine:
    entry_id = name if is_packaged_machine(name) else machine_id(name)
    return _packaged_machine(entry_id) if is_packaged_machine(entry_id) else _read_machine(entry_id)


def machine_ids() -> list[str]:
    """Boxes, then desktops, then racks, then SuperPODs, each oldest first; then the user's own."""

    def order(name: str) -> tuple[bool, int, bool, int, str]:
        machine = find_machine(name)
        return bool(machine.superpod), machine.hosts, machine.parts.gpu <= 2, machine.year, name

    return sorted(_packaged_ids(), key=order) + readable(every_machine_id()[len(_packaged_ids()) :], find_machine)
