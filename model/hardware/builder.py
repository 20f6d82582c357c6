"""A machine from a few choices: the GPU, how many, how they are wired, and the NICs."""

import math
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..core.errors import ShardscopeError
from ..core.units import plural
from .gpu import Gpu, find_gpu
from .machine import MAX_PARTS_OF_A_KIND, FabricDesign, Machine, Parts, Wiring

WiringStyle = Literal["switch", "mesh", "pairs", "pcie"]
STYLE_TITLES = {"switch": "NVSwitch", "mesh": "Direct mesh", "pairs": "Bridged pairs", "pcie": "PCIe only"}
GPUS_IN_A_TRAY = 4
_MAX_BOX = 16
_MAX_SWITCHES_IN_A_BOX = 6
_SWITCHES_FOR_18_LINKS = 4  # as in the DGX H100
# The PCIe generation of each architecture's usual host, and the GB/s that NCCL plans with between its sockets.
_HOSTS = {
    "pascal": (3, 6),
    "volta": (3, 10),
    "ampere": (4, 16),
    "ada": (4, 16),
    "blackwell-ultra": (6, 40),
    "blackwell-ultra-hgx": (6, 40),
    "rubin": (6, 40),
}
_USUAL_HOST = 5, 22
_LATEST_PCIE = 6


class Choices(NamedTuple):
    name: str
    gpu: str | Gpu
    gpus: int
    style: WiringStyle
    nics: int
    nic_gbps: float
    hosts: int = 0  # 0 makes a box of up to 16 GPUs, and beyond that a rack of four-GPU trays


def run(kind: str, first: int, count: int = 1) -> str:
    return f"{kind}{first}" + (f"-{first + count - 1}" if count > 1 else "")


def usual_host(gpu: Gpu, nic_gbps: float = 0) -> tuple[int, float]:
    """The PCIe generation, never too slow for the NICs, and the rate between sockets."""
    generation, socket_GBps = _HOSTS.get(gpu.architecture, _USUAL_HOST)
    # 16 lanes of PCIe 3 carry 100 Gb/s, and each generation doubles that.
    needed = 3 + math.ceil(math.log2(max(nic_gbps, 100) / 100))
    return min(max(generation, needed), _LATEST_PCIE), socket_GBps


def switch_wiring(gpus: str, links: int, switches: int, first_switch: int = 0) -> list[Wiring]:
    """Each GPU's links, spread as evenly as they go."""
    each, wider = divmod(links, switches)
    runs = ((first_switch, wider, each + 1), (first_switch + wider, switches - wider, each))
    return [Wiring(gpus, run("nvswitch", first, count), "all", count=lanes) for first, count, lanes in runs if count]


def usual_switches(links: int, gpus: int) -> int:
    """The NVSwitches of the DGX whose GPUs have that many links. A rack has a switch for each link."""
    if gpus > _MAX_BOX:
        return links
    return _SWITCHES_FOR_18_LINKS if links == 18 else min(links, _MAX_SWITCHES_IN_A_BOX)


def nvlink_wiring(style: WiringStyle, count: int, gpu: Gpu) -> tuple[int, list[Wiring]]:
    """The number of NVSwitches, and the NVLinks."""
    everyone = run("gpu", 0, count)
    if style == "pcie" or count == 1:
        return 0, []
    if gpu.link is None:
        raise ShardscopeError(f"The {gpu.name} has no NVLink, so it can only be wired by PCIe.")
    if style == "switch":
        switches = usual_switches(gpu.link.count, count)
        return switches, switch_wiring(everyone, gpu.link.count, switches)
    if style == "pairs":
        return 0, [Wiring(everyone, join="neighbours", count=gpu.link.count)]
    if count - 1 > gpu.link.count:
        raise ShardscopeError(
            f"A mesh of {count} GPUs needs {count - 1} links on each, but the {gpu.name} has {gpu.link.count}."
        )
    return 0, [Wiring(everyone, everyone, "all", count=gpu.link.count // (count - 1))]


def _pcie_switches(gpus: int, nics: int, hosts: int) -> int:
    """One for each GPU that has a NIC to itself, or else for each two. A rack's GPUs, or a lone one, need none."""
    if hosts > 1 or gpus == 1:
        return 0
    return gpus if nics >= gpus else gpus // 2


def _host_wiring(parts: Parts, hosts: int, generation: int, socket_GBps: float) -> list[Wiring]:
    cpus = run("cpu", 0, parts.cpu)
    parents = run("pcie", 0, parts.pcie) if parts.pcie else cpus
    links = [Wiring(run("gpu", 0, parts.gpu), parents, generation=generation)]
    if parts.nic:
        links.append(Wiring(run("nic", 0, parts.nic), parents, generation=generation))
    if parts.pcie:
        links.append(Wiring(parents, cpus, generation=generation))
    if parts.cpu > hosts:
        links.append(Wiring(cpus, join="neighbours", name="Socket", GBps=socket_GBps))
    return links


def build_machine(choices: Choices) -> Machine:
    gpu = find_gpu(choices.gpu) if isinstance(choices.gpu, str) else choices.gpu
    count, nics = choices.gpus, choices.nics
    hosts = choices.hosts or (count // GPUS_IN_A_TRAY if count > _MAX_BOX else 1)
    if not 1 <= count <= MAX_PARTS_OF_A_KIND or nics > MAX_PARTS_OF_A_KIND:
        raise ShardscopeError(f"A unit holds 1 to {MAX_PARTS_OF_A_KIND} GPUs, and no more NICs than that.")
    if hosts > 1 and (choices.style != "switch" or count % hosts or nics % hosts):
        raise ShardscopeError(
            f"More than {_MAX_BOX} GPUs make a rack of {plural(hosts, 'tray')}: it needs NVSwitches, "
            "and its GPUs and NICs must divide among them."
        )
    sockets = 2 if count // hosts >= 4 else 1
    nvswitches, nvlinks = nvlink_wiring(choices.style, count, gpu)
    parts = Parts(
        gpu=count, nvswitch=nvswitches, pcie=_pcie_switches(count, nics, hosts), cpu=hosts * sockets, nic=nics
    )
    return Machine(
        name=choices.name,
        gpu=choices.gpu,
        parts=parts,
        host_links=tuple(_host_wiring(parts, hosts, *usual_host(gpu, choices.nic_gbps))),
        nic_gbps=choices.nic_gbps,
        fabric=FabricDesign(switch_ports=64, units_per_leaf=max(32 // hosts, 1)),
        nvlinks=tuple(nvlinks),
        hosts=hosts,
    ).standing_alone()


def _style_of(machine: Machine) -> WiringStyle:
    if machine.parts.nvswitch:
        return "switch"
    if not machine.nvlinks:
        return "pcie"
    wiring, *others = machine.nvlinks
    if others or wiring.join == "all":
        return "mesh"
    return "pairs" if wiring.join == "neighbours" or 2 * len(wiring.pairs) <= machine.parts.gpu else "mesh"


def choices_of(machine: Machine) -> Choices:
    """The nearest choices to a machine."""
    parts = machine.parts
    return Choices(machine.name, machine.gpu, parts.gpu, _style_of(machine), parts.nic, machine.nic_gbps)


def _link_count(gpu: Gpu) -> int:
    return gpu.link.count if gpu.link else 0


def rebuilt(machine: Machine, choices: Choices) -> Machine:
    """The machine keeps its own wiring, cube mesh and all, unless a choice or the GPU's links call for another."""
    before = choices_of(machine)
    changed = replace(
        machine,
        name=choices.name,
        gpu=choices.gpu,
        nic_gbps=choices.nic_gbps,
        superpod="",
        announced=False,
        power_kw=0,
        sources=(),
        unconfirmed=(),
    )
    is_alike = (
        (choices.gpus, choices.style, choices.nics) == (before.gpus, before.style, before.nics)
        and (_link_count(machine.gpu_spec) == _link_count(changed.gpu_spec) or choices.style == "pcie")
        and choices.nic_gbps <= before.nic_gbps
    )
    return changed.standing_alone() if is_alike else build_machine(choices)
