"""NCCL's topology XML: a dump, or a cloud's skeleton."""

import re
from collections import Counter
from typing import NamedTuple

from ...errors import ShardscopeError
from ...units import plural
from .found_machine import FoundMachine, HostLink
from .reading import Reading
from .xml_tree import Node, parse_xml

_GPUS_BY_DEVICE_ID = {
    "0x15f9": "p100",
    "0x1b38": "p40",
    "0x1db1": "v100-16gb",
    "0x1db5": "v100",
    "0x1db8": "v100-sxm3",
    "0x20b0": "a100-40gb",
    "0x20b2": "a100",
    "0x20b5": "a100-pcie",
    "0x20f1": "a100-pcie-40gb",
    "0x2330": "h100",
    "0x2331": "h100-pcie",
    "0x2321": "h100-nvl",
    "0x2335": "h200",
    "0x2901": "b200",
    "0x2204": "rtx-3090",
    "0x2230": "rtx-a6000",
    "0x2684": "rtx-4090",
    "0x26b9": "l40s",
}
_LIKELY_BY_SM = {
    60: "p100",
    61: "p40",
    70: "v100",
    80: "a100",
    86: "rtx-3090",
    89: "rtx-4090",
    90: "h100",
    100: "b200",
    103: "b300",
}
_GENERATIONS = {8: 3, 16: 4, 32: 5, 64: 6}  # by GT/s; anything slower is a virtual bridge or an idle link
_NVSWITCH_CLASS, _CPU_CLASS = "0x068000", "0x068001"
_BROADCOM_SWITCHES = ("0xc010", "0xc030")
_USUAL_NET_MBPS = 10_000
_MOST_LINKS = 72


class _Device(NamedTuple):
    pci: Node
    above: tuple[Node, ...]  # its cpu, then the bridges down to it

    @property
    def bus_id(self) -> str:
        return self.pci.attributes.get("busid", "").lower()

    @property
    def gpu(self) -> Node | None:
        """Partitions of one GPU each repeat its links, so the first speaks for all."""
        return next((child for child in self.pci.children if child.tag == "gpu"), None)


def _devices(node: Node, above: tuple[Node, ...]) -> tuple[list[_Device], list[_Device]]:
    """The GPUs and the NICs. A child element is trusted over the class."""
    gpus, nics = [], []
    for pci in (child for child in node.children if child.tag == "pci"):
        tags, kind = {child.tag for child in pci.children}, pci.attributes.get("class", "")[:4]
        if "gpu" in tags or (kind == "0x03" and "nic" not in tags):
            gpus.append(_Device(pci, above))
        elif "nic" in tags or kind == "0x02":
            nics.append(_Device(pci, above))
        is_second_half = (
            pci.attributes.get("device") in _BROADCOM_SWITCHES and node.attributes.get("device") in _BROADCOM_SWITCHES
        )
        inner = _devices(pci, above if is_second_half else (*above, pci))
        gpus, nics = gpus + inner[0], nics + inner[1]
    return gpus, nics


def _net_speeds_gbps(node: Node) -> dict[str, float]:
    nets = (net for nic in node.children if nic.tag == "nic" for net in nic.find("net"))
    return {
        net.attributes.get("name") or f"line {net.line}": (max(net.number("speed"), 0) or _USUAL_NET_MBPS) / 1000
        for net in nets
    }


def _link_up(node: Node, part: str, parent: str) -> HostLink:
    c2c = next(node.find("c2c"), None) if part.startswith("gpu") else None
    speed = re.match(r"\s*(\d{1,3})", node.attributes.get("link_speed", ""))
    generation, width = _GENERATIONS.get(int(speed[1]), 0) if speed else 0, node.number("link_width")
    c2c_GBps = max(c2c.number("count") * c2c.number("bw") / 1000, 0) if c2c else 0.0
    return HostLink(part, parent, generation, width if generation and 0 < width <= 32 else 16, c2c_GBps)


def _host_links(gpus: list[_Device], nics: list[_Device]) -> list[HostLink]:
    """A bridge with a single device under it shares nothing, and is left out."""
    devices = [
        (f"{kind}{i}", device) for kind, group in (("gpu", gpus), ("nic", nics)) for i, device in enumerate(group)
    ]
    served = Counter(id(node) for _, device in devices for node in device.above)
    names: dict[int, str] = {}
    counts, links = Counter[str](), []
    for part, device in devices:
        parent = ""
        for depth, node in enumerate(device.above):
            if depth and (
                served[id(node)] == 1 or (depth > 1 and served[id(node)] == served[id(device.above[depth - 1])])
            ):
                continue
            if id(node) not in names:
                kind = "pcie" if depth else "cpu"
                names[id(node)] = f"{kind}{counts[kind]}"
                counts[kind] += 1
                links += [_link_up(node, names[id(node)], parent)] * bool(depth)
            parent = names[id(node)]
        links.append(_link_up(device.pci, part, parent))
    return links


def _read_nvlinks(found: FoundMachine, gpus: list[_Device]) -> list[str]:
    """Returns the warnings."""
    place, switches, oddities = {device.bus_id: i for i, device in enumerate(gpus)}, set(), set()
    for i, device in enumerate(gpus):
        direct = Counter[int]()
        for link in device.gpu.find("nvlink") if device.gpu else ():
            target, kind, count = (
                link.attributes.get("target", "").lower(),
                link.attributes.get("tclass", ""),
                link.number("count", 1),
            )
            if not 0 < count <= _MOST_LINKS:
                raise ShardscopeError(
                    f"Line {link.line}: an nvlink's count must be from 1 to {_MOST_LINKS}, not {count}."
                )
            if kind == _NVSWITCH_CLASS or target.startswith("fffffff"):
                found.switch_links[i] = found.switch_links.get(i, 0) + count
                switches.add(target)
            elif place.get(target, i) != i:
                direct[place[target]] += count
            else:
                oddities.add("self" if target == device.bus_id else "cpu" if kind == _CPU_CLASS else "outside")
        for other, count in direct.items():  # listed from both ends
            pair = min(i, other), max(i, other)
            found.pair_links[pair] = max(found.pair_links.get(pair, 0), count)
    found.switches = len(switches) * (not any(target.startswith("fffffff") for target in switches))
    is_skeleton = not any(device.gpu and set(device.gpu.attributes) - {"dev"} for device in gpus)
    found.knows_nvlink = bool(found.pair_links or found.switch_links) or not (is_skeleton or "self" in oddities)
    warnings = {
        "The file is a skeleton, which says nothing about NVLink.": is_skeleton and not found.knows_nvlink,
        "A self-targeted nvlink points at its own GPU; such links were dropped.": "self" in oddities,
        "Some NVLinks go to GPUs that the job did not use, which are not in the file.": "outside" in oddities,
        "NVLinks to a CPU were left out.": "cpu" in oddities,
    }
    return [text for text, applies in warnings.items() if applies]


def _in_order(gpus: list[_Device]) -> list[_Device]:
    is_numbered = all(device.gpu and "dev" in device.gpu.attributes for device in gpus)
    return sorted(
        gpus, key=lambda device: (device.gpu.number("dev") if is_numbered and device.gpu else 0, device.bus_id)
    )


def read_nccl_xml(text: str) -> Reading:
    root = parse_xml(text)
    if root.tag != "system":
        kind = "an NCCL graph dump" if root.tag == "graphs" else f"XML with the root <{root.tag[:40]}>"
        raise ShardscopeError(f"Line {root.line}: this is {kind}, not a topology. NCCL_TOPO_DUMP_FILE writes one.")
    if xgmi := next(root.find("xgmi"), None):
        raise ShardscopeError(
            f"Line {xgmi.line}: this is an RCCL topology with xGMI links, which is not read. "
            "See the mi300x-server preset."
        )
    hosts: dict[str, tuple[list[_Device], list[_Device]]] = {}
    for cpu in root.find("cpu"):
        for known, more in zip(
            hosts.setdefault(cpu.attributes.get("host_hash", ""), ([], [])), _devices(cpu, (cpu,)), strict=True
        ):
            known += more
    populated = [(_in_order(gpus), nics) for gpus, nics in hosts.values() if gpus]
    if not populated:
        bare = [pci for pci in root.find("pci") if "class" not in pci.attributes]
        cause = (
            f"lists {plural(len(bare), 'bus id')} with no class, so GPUs cannot be told from NICs"
            if bare
            else "has no GPU"
        )
        raise ShardscopeError(
            f"Line {(bare or [root])[0].line}: the file {cause}. Use an NCCL_TOPO_DUMP_FILE dump, "
            "or `nvidia-smi topo -m`."
        )
    gpus, nics = populated[0]
    if any(len(others) != len(gpus) for others, _ in populated):
        raise ShardscopeError(
            f"Line {root.line}: the hosts in this file have different numbers of GPUs, "
            "so they are not one kind of machine."
        )
    cards = [_net_speeds_gbps(device.pci) for device in nics]
    fastest = max((speed for ports in cards for speed in ports.values()), default=None)
    # Slower cards serve storage and management.
    in_use = [device for device, ports in zip(nics, cards, strict=True) if not ports or max(ports.values()) == fastest]
    virtual = {name: speed for cpu in root.find("cpu") for name, speed in _net_speeds_gbps(cpu).items()}
    found = FoundMachine(len(gpus), {}, _host_links(gpus, in_use), shows_switches=True, hosts=len(populated))
    models = {_GPUS_BY_DEVICE_ID.get(device.pci.attributes.get("device", "").lower()) for device in gpus}
    found.gpu = next(iter(models)) if len(models) == 1 else None
    found.likely_gpu = _LIKELY_BY_SM.get(gpus[0].gpu.number("sm") if gpus[0].gpu else 0)
    found.nic_gbps = fastest or (max(virtual.values()) if virtual and not nics else None)
    warnings = _read_nvlinks(found, gpus)
    nets = [net for device in in_use for net in device.pci.find("net")]
    has_no_rdma = any(
        nodes and all(node.attributes.get("gdr") == "0" for node in nodes) for nodes in (nets, [*root.find("gpu")])
    )
    warnings += [
        "GPUDirect RDMA is off (gdr=0), so the network is slower than modelled; calibrate it with nccl-tests."
    ] * bool(nets and has_no_rdma)
    assumptions = [f"Only the {len(in_use)} fastest of the {len(nics)} NICs carry the GPUs' traffic."] * (
        len(in_use) < len(nics)
    )
    assumptions += ["Each card counts as one port."] * any(len(ports) > 1 for ports in cards)
    assumptions += [f"All {len(populated)} hosts are taken to be like the first."] * (len(populated) > 1)
    count = len({name for ports in cards for name in ports}) + sum(not ports for ports in cards)
    return found.reading(
        "nccl-xml",
        {"nics": count * len(populated), "virtual_nets": len(virtual), "nic_gbps": fastest},
        assumptions,
        warnings,
    )
