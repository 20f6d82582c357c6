"""NCCL's topology XML: a dump, or a cloud's skeleton."""

import re
from collections import Counter
from typing import NamedTuple

from ...core.errors import ShardscopeError
from ...core.phrases import applying
from ...core.units import plural
from .found_machine import FoundMachine, HostLink
from .reading import Importer, ImportResult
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
    "0x2324": "h800",
    "0x2329": "h20",
    "0x2342": "gh200",
    "0x2348": "gh200-144gb",
    "0x2901": "b200",
    "0x2909": "b200",
    "0x2941": "gb200",
    "0x3182": "b300",
    "0x31c2": "gb300",
    "0x31c3": "gb300",
    "0x2e12": "gb10",
    "0x2b85": "rtx-5090",
    "0x2bb1": "rtx-pro-6000-workstation",
    "0x2bb5": "rtx-pro-6000",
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
    120: "rtx-5090",
    121: "gb10",
}
_GENERATIONS = {8: 3, 16: 4, 32: 5, 64: 6}  # by GT/s; anything slower is a virtual bridge or an idle link
_NVSWITCH_CLASS, _CPU_CLASS = "0x068000", "0x068001"
_HIDDEN_SWITCH = "fffffff"  # how the bus id of an NVSwitch starts when the host cannot see it
_BROADCOM_SWITCHES = ("0xc010", "0xc030")
_USUAL_NET_MBPS = 10_000
_MAX_LINKS = 72
_OPENING = re.compile(r"\s*<(?:\?xml|!--|!DOCTYPE|system|graphs)")
_QUOTED = re.compile(r"<system[\s>].*</system>", re.DOTALL)  # among other text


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
            repeats_its_parent = depth > 1 and served[id(node)] == served[id(device.above[depth - 1])]
            if depth and (served[id(node)] == 1 or repeats_its_parent):
                continue
            if id(node) not in names:
                kind = "pcie" if depth else "cpu"
                names[id(node)] = f"{kind}{counts[kind]}"
                counts[kind] += 1
                if depth:
                    links.append(_link_up(node, names[id(node)], parent))
            parent = names[id(node)]
        links.append(_link_up(device.pci, part, parent))
    return links


def _read_nvlinks(found: FoundMachine, gpus: list[_Device]) -> list[str]:
    """Returns the warnings."""
    place, switches, oddities = {device.bus_id: i for i, device in enumerate(gpus)}, set(), set()
    for i, device in enumerate(gpus):
        direct = Counter[int]()
        for link in device.gpu.find("nvlink") if device.gpu else ():
            target, kind = link.attributes.get("target", "").lower(), link.attributes.get("tclass", "")
            count = link.number("count", 1)
            if not 0 < count <= _MAX_LINKS:
                raise ShardscopeError(
                    f"Line {link.line}: an nvlink's count must be from 1 to {_MAX_LINKS}, not {count}."
                )
            if kind == _NVSWITCH_CLASS or target.startswith(_HIDDEN_SWITCH):
                found.switch_links[i] = found.switch_links.get(i, 0) + count
                switches.add(target)
            elif place.get(target, i) != i:
                direct[place[target]] += count
            elif target == device.bus_id:
                oddities.add("self")
            else:
                oddities.add("cpu" if kind == _CPU_CLASS else "outside")
        for other, count in direct.items():  # listed from both ends
            pair = min(i, other), max(i, other)
            found.pair_links[pair] = max(found.pair_links.get(pair, 0), count)
    found.switches = 0 if any(target.startswith(_HIDDEN_SWITCH) for target in switches) else len(switches)
    is_skeleton = not any(device.gpu and set(device.gpu.attributes) - {"dev"} for device in gpus)
    found.knows_nvlink = bool(found.pair_links or found.switch_links) or not (is_skeleton or "self" in oddities)
    warnings = {
        "The file is a skeleton, which says nothing about NVLink.": is_skeleton and not found.knows_nvlink,
        "A self-targeted nvlink points at its own GPU; such links were dropped.": "self" in oddities,
        "Some NVLinks go to GPUs that the job did not use, which are not in the file.": "outside" in oddities,
        "NVLinks to a CPU were left out.": "cpu" in oddities,
    }
    return applying(warnings)


def _in_order(gpus: list[_Device]) -> list[_Device]:
    is_numbered = all(device.gpu and "dev" in device.gpu.attributes for device in gpus)
    return sorted(
        gpus, key=lambda device: (device.gpu.number("dev") if is_numbered and device.gpu else 0, device.bus_id)
    )


def _topology(text: str) -> Node:
    if not _OPENING.match(text) and (quoted_xml := _QUOTED.search(text)):
        text = "\n" * text.count("\n", 0, quoted_xml.start()) + quoted_xml[0]  # which keeps the line numbers
    root = parse_xml(text)
    if root.tag != "system":
        kind = "an NCCL graph dump" if root.tag == "graphs" else f"XML with the root <{root.tag[:40]}>"
        raise ShardscopeError(f"Line {root.line}: this is {kind}, not a topology. NCCL_TOPO_DUMP_FILE writes one.")
    if xgmi := next(root.find("xgmi"), None):
        raise ShardscopeError(
            f"Line {xgmi.line}: this is an RCCL topology with xGMI links, which is not read. "
            "See the mi300x-server preset."
        )
    return root


def _hosts(root: Node) -> list[tuple[list[_Device], list[_Device]]]:
    """The GPUs and the NICs of each host that has GPUs."""
    by_hash: dict[str, tuple[list[_Device], list[_Device]]] = {}
    for cpu in root.find("cpu"):
        gpus, nics = by_hash.setdefault(cpu.attributes.get("host_hash", ""), ([], []))
        more_gpus, more_nics = _devices(cpu, (cpu,))
        gpus += more_gpus
        nics += more_nics
    hosts = [(_in_order(gpus), nics) for gpus, nics in by_hash.values() if gpus]
    if not hosts:
        line, cause = root.line, "has no GPU"
        if bare := [pci for pci in root.find("pci") if "class" not in pci.attributes]:
            line = bare[0].line
            cause = f"lists {plural(len(bare), 'bus id')} with no class, so GPUs cannot be told from NICs"
        raise ShardscopeError(
            f"Line {line}: the file {cause}. Use an NCCL_TOPO_DUMP_FILE dump, or `nvidia-smi topo -m`."
        )
    if len({len(gpus) for gpus, _ in hosts}) > 1:
        raise ShardscopeError(
            f"Line {root.line}: the hosts in this file have different numbers of GPUs, "
            "so they are not one kind of machine."
        )
    return hosts


def _gpu_model(gpus: list[_Device]) -> str | None:
    models = {_GPUS_BY_DEVICE_ID.get(device.pci.attributes.get("device", "").lower()) for device in gpus}
    return models.pop() if len(models) == 1 else None


def _lacks_gpudirect(root: Node, nics: list[_Device]) -> bool:
    def is_off(nodes: list[Node]) -> bool:
        return bool(nodes) and all(node.attributes.get("gdr") == "0" for node in nodes)

    nets = [net for device in nics for net in device.pci.find("net")]
    return bool(nets) and (is_off(nets) or is_off(list(root.find("gpu"))))


def _assumptions(cards: list[dict[str, float]], nics_in_use: int, hosts: int) -> list[str]:
    assumptions = []
    if nics_in_use < len(cards):
        assumptions.append(f"Only the {nics_in_use} fastest of the {len(cards)} NICs carry the GPUs' traffic.")
    if any(len(ports) > 1 for ports in cards):
        assumptions.append("Each card counts as one port.")
    if hosts > 1:
        assumptions.append(f"All {hosts} hosts are taken to be like the first.")
    return assumptions


def _read_xml(text: str, _name: str) -> ImportResult:
    root = _topology(text)
    hosts = _hosts(root)
    gpus, nics = hosts[0]
    cards = [_net_speeds_gbps(device.pci) for device in nics]
    fastest = max((speed for ports in cards for speed in ports.values()), default=None)
    # Slower cards serve storage and management.
    in_use = [device for device, ports in zip(nics, cards, strict=True) if not ports or max(ports.values()) == fastest]
    virtual = {name: speed for cpu in root.find("cpu") for name, speed in _net_speeds_gbps(cpu).items()}
    found = FoundMachine(len(gpus), {}, _host_links(gpus, in_use), shows_switches=True, hosts=len(hosts))
    found.gpu = _gpu_model(gpus)
    found.likely_gpu = _LIKELY_BY_SM.get(gpus[0].gpu.number("sm") if gpus[0].gpu else 0)
    found.nic_gbps = fastest if nics else max(virtual.values(), default=None)
    warnings = _read_nvlinks(found, gpus)
    if _lacks_gpudirect(root, in_use):
        warnings.append(
            "GPUDirect RDMA is off (gdr=0), which slows the network. To model it, set system.fabric.gpudirect = false."
        )
    count = len({name for ports in cards for name in ports}) + cards.count({})
    facts = {"nics": count * len(hosts), "virtual_nets": len(virtual), "nic_gbps": fastest}
    return found.reading("nccl-xml", facts, _assumptions(cards, len(in_use), len(hosts)), warnings)


def _looks_like_xml(text: str) -> bool:
    return bool(_OPENING.match(text) or _QUOTED.search(text))


IMPORTER = Importer("NCCL topology XML", _looks_like_xml, _read_xml)
