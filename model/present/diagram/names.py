"""What each kind of part is called in a figure: its product where that is known, and otherwise what is true of it."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from ...core.catalog import resource_table
from ...core.units import GB, GIB, plural
from ...hardware.gpu import Gpu
from ...hardware.machine import Product
from ...network.unit import PART_NOUNS, Unit
from ...network.wiring import ClusterWiring

SWITCH_TRAYS = 9  # in an NVL72
# A GPU is sold as the first of these that is no less than the GiB that nvidia-smi shows.
_SOLD_SIZES_GB = (12, 16, 24, 32, 40, 48, 64, 80, 94, 96, 128, 141, 144, 180, 186, 192, 252, 270, 279, 288)


class Name(NamedTuple):
    full: str  # "H100 80 GB", "ConnectX-7", "400 Gb/s NIC"
    short: str  # "H100", "CX-7", "NIC"
    noun: str  # "GPU", "NIC": what goes before its number

    def counted(self, count: int) -> str:
        return f"{count:,} × {self.full}"


def counted(count: int, noun: str) -> str:
    """As `plural`, for a noun that may be "leaf"."""
    return plural(count, noun).replace("leafs", "leaves")


def gbps_text(gbps: float) -> str:
    return f"{gbps:,g} Gb/s"


@cache
def _catalog_sizes_mib() -> set[int]:
    return {entry["memory_mib"] for entry in resource_table("gpus.toml").values() if "memory_mib" in entry}


@lru_cache(maxsize=64)
def gpu_name(gpu: Gpu) -> Name:
    model = re.sub(r"^(Tesla|AMD) | SXM\d?\b| \(DGX Station\)| \d+ ?Gi?B\b", "", gpu.name)
    size_gib = gpu.memory_bytes / GIB
    sold_gb = next((size for size in _SOLD_SIZES_GB if size_gib <= size < 1.08 * size_gib), None)
    if (decimal_gb := round(gpu.memory_bytes / GB, 2)) in _SOLD_SIZES_GB:  # announced, so known only as it is sold
        sold_gb = int(decimal_gb)
    size = f"{sold_gb} GB" if sold_gb and gpu.memory_mib in _catalog_sizes_mib() else f"{size_gib:,.0f} GiB"
    return Name(f"{model} {size}", model, "GPU")


def _product_at(product: Product | None, gbps: float) -> str:
    return product.name if product and product.gbps == gbps else ""


def part_name(unit: Unit, kind: str) -> Name:
    """`kind` is one of PART_KINDS."""
    noun = PART_NOUNS[kind]
    match kind:
        case "gpu":
            return gpu_name(unit.gpu)
        case "cpu":
            return Name(unit.machine.cpu, re.split(r"[ ,]", unit.machine.cpu)[0], noun)
        case "nic":
            product = _product_at(unit.machine.nic, unit.nic_gbps)
            return Name(product or f"{gbps_text(unit.nic_gbps)} NIC", product.replace("ConnectX", "CX") or noun, noun)
        case "pcie":
            return Name(noun, "PCIe", noun)
        case _:
            is_nvlink = unit.gpu.link is None or unit.gpu.link.name.startswith("NVLink")
            return Name(noun, noun, noun) if is_nvlink else Name("GPU switch", "Switch", "Switch")


def switch_name(wiring: ClusterWiring, tier: str) -> Name:
    """`tier` is leaf, spine or core."""
    fabric, gbps = wiring.fabric, max(unit.nic_gbps for unit in wiring.kinds)
    product = _product_at(fabric.design.switch, gbps) if fabric.kind == fabric.design.kind else ""
    medium = "InfiniBand" if fabric.kind == "infiniband" else "Ethernet"
    return Name(product or f"{medium} switch", product or medium, tier.capitalize())


def tier_label(wiring: ClusterWiring, tier: str) -> str:
    """16 spines, Quantum-2"""
    return f"{tier_count(wiring, tier)}, {switch_name(wiring, tier).short}"


def tier_count(wiring: ClusterWiring, tier: str) -> str:
    fabric = wiring.fabric
    count = {"leaf": fabric.leaves, "spine": fabric.spines, "core": fabric.cores}[tier]
    return counted(count, tier)


def switch_trays(unit: Unit) -> int:
    """A box has none."""
    return min(SWITCH_TRAYS, unit.counts["nvswitch"]) if unit.hosts > 1 else 0


def switches_by_tray(unit: Unit) -> list[list[int]]:
    trays = switch_trays(unit)
    return [tray.tolist() for tray in np.array_split(np.array(unit.parts("nvswitch")), trays)] if trays else []


def trays_label(unit: Unit) -> str:
    """18 compute trays, 9 switch trays"""
    counts = (unit.hosts, "compute tray"), (switch_trays(unit), "switch tray")
    return ", ".join(plural(count, noun) for count, noun in counts if count)
