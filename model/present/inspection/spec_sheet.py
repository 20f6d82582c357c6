"""A system's counts and its spec sheet."""

from collections import defaultdict
from collections.abc import Callable
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np
from msgspec.structs import asdict

from ...core.caching import cached_on_owner
from ...core.catalog import resource_table
from ...core.units import GB, MIB, bytes_text, number_text, plural, rate_text
from ...hardware.gpu import Gpu
from ...hardware.machine import Machine
from ...network.cluster import Cluster
from ...network.paths import unit_paths
from ...network.unit import Link, Unit
from ..diagram.link_classes import has_only_planned_rate
from .sections import Row, Section

_MAX_SEARCHED_BISECTION = 12  # GPUs; a larger unit, or one with NVSwitches, is split down the middle
_FIGURE_NAMES = {
    "tflops": "peaks",
    "memory_mib": "memory size",
    "memory_GBps": "memory bandwidth",
    "tdp_w": "GPU power",
    "link": "link rates",
    "mig": "MIG",
    "nvlinks": "NVLink wiring",
    "host_links": "host wiring",
    "host_memory_GB": "host memory",
    "nic_gbps": "NICs",
    "power_kw": "power",
}


def nvlinks_between(unit: Unit, gpu: int, other: int) -> int:
    """Through a switch, all of the GPU's links count."""
    paths = unit_paths(unit, frozenset())
    path = paths.nvlink_path(gpu, other)
    return sum(unit.links[link].lanes for link in unit.channel_links[path[0]]) if path else 0


def system_counts(cluster: Cluster) -> dict[str, Any]:
    wiring, fabric = cluster.wiring, cluster.fabric
    first = wiring.kinds[0]

    def total(count: Callable[[Unit], int]) -> int:
        return int(wiring.per_unit([count(unit) for unit in wiring.kinds]).sum())

    domains = [[len(domain) for domain in unit_paths(unit, frozenset()).nvlink_domains] for unit in wiring.kinds]
    return {
        "name": wiring.title,
        "units": wiring.units,
        "gpus": wiring.gpus,
        "nics": total(lambda unit: unit.counts["nic"]),
        "nvswitches": total(lambda unit: unit.counts["nvswitch"]),
        "nvlinks": total(lambda unit: sum(link.lanes for link in unit.links if link.kind == "nvlink")),
        "nvlink_domains": sorted(size for kind in wiring.kind_of_unit for size in domains[kind]),
        "switched": first.counts["nvswitch"] > 0,
        "leaves": fabric.leaves,
        "spines": fabric.spines,
        "cores": fabric.cores,
        "pairs": [[a, b, nvlinks_between(first, a, b)] for a, b in combinations(range(first.gpus), 2)],
    }


def unit_bisection_bytes_per_s(unit: Unit) -> float:
    """Nominal and in one direction, over the worst split into halves. NVLink alone where it joins all the GPUs."""
    kind = "nvlink" if len(unit_paths(unit, frozenset()).nvlink_domains) == 1 else "host"
    graph, rates = nx.DiGraph(), unit.channel_rates(np.ones(len(unit.links)), usable=False)
    graph.add_nodes_from(range(unit.gpus))
    for channel, ends in enumerate(unit.channel_ends):
        if unit.links[unit.channel_links[channel][0]].kind in (kind, "nvlink"):
            graph.add_edge(*ends, capacity=round(rates[channel]))

    def cut(half: tuple[int, ...]) -> float:
        ends = graph.copy()
        ends.add_edges_from(("source", gpu) if gpu in half else (gpu, "sink") for gpu in range(unit.gpus))
        return nx.maximum_flow_value(ends, "source", "sink")

    size = unit.gpus // 2
    if unit.gpus > _MAX_SEARCHED_BISECTION or unit.boards:
        return cut(tuple(range(size)))
    return min(cut((0, *rest)) for rest in combinations(range(1, unit.gpus), size - 1))


def fabric_bisection_bytes_per_s(cluster: Cluster) -> float:
    wiring, fabric = cluster.wiring, cluster.fabric
    nic_rates = np.array([unit.counts["nic"] * unit.nic_gbps * GB / 8 for unit in wiring.kinds])[wiring.kind_of_unit]
    slower_half = np.sort(nic_rates)[: wiring.units // 2]
    oversubscription = fabric.oversubscription if fabric.leaf_groups > 1 else 1
    return float(slower_half.sum()) / oversubscription


def _both_ways(bytes_per_s: float) -> str:
    return f"{rate_text(bytes_per_s)} each way, {rate_text(2 * bytes_per_s)} both ways"


def _mark(record: Gpu | Machine, *figures: str) -> str:
    return " (unconfirmed)" if set(figures) & set(record.unconfirmed) else ""


def _peak_rows(gpu: Gpu, gpus: int) -> list[Row]:
    rows = []
    for name, dense in asdict(gpu.tflops).items():
        if dense:
            text = f"{dense:,g} {'TOPS' if name == 'int8' else 'TFLOPS'} dense{_mark(gpu, 'tflops', f'tflops.{name}')}"
            if sparse := getattr(gpu.sparse_tflops, name):
                text += f", {sparse:,g} sparse{_mark(gpu, 'sparse_tflops')}"
            title = name.replace("_", " ").upper().replace("TENSOR", "tensor")
            rows.append(Row(title, f"{text}; {number_text(dense * gpus)} dense in all"))
    return rows


def _gpu_sections(unit: Unit, gpus: int) -> list[Section]:
    gpu = unit.gpu
    memory = f"{gpu.memory_mib:,} MiB ({bytes_text(gpu.memory_mib * MIB)}){_mark(gpu, 'memory_mib')}"
    rows = [
        Row("Memory", f"{memory}; {bytes_text(gpu.memory_bytes * gpus)} in all"),
        Row("Memory bandwidth", rate_text(gpu.memory_GBps * GB) + _mark(gpu, "memory_GBps")),
        Row("Power", f"{gpu.tdp_w:,g} W" if gpu.tdp_w else "not published"),
    ]
    if gpu.link and unit.machine.nvlinks:
        rows.append(Row(f"One {gpu.link.name} link", _both_ways(gpu.link.GBps * GB)))
        rows.append(Row(f"All {gpu.link.count} links", _both_ways(gpu.link.count * gpu.link.GBps * GB)))
    if gpu.mig:
        if "mig.memory_mib" in gpu.unconfirmed:
            rows.append(Row("MIG sizes", "scaled from the H100's (unconfirmed)"))
        rows.append(Row("MIG profiles", ", ".join(profile.name for profile in gpu.mig) + _mark(gpu, "mig")))
    return [Section(f"Each {gpu.name}", rows), Section(f"Peaks of the {gpu.name}", _peak_rows(gpu, gpus))]


def _host_rate_text(unit: Unit, link: Link) -> str:
    if has_only_planned_rate(unit, link):
        return f"{rate_text(link.bytes_per_s)} for NCCL; its rated speed is not known"
    return _both_ways(link.bytes_per_s)


def _unit_section(unit: Unit) -> Section:
    machine = unit.machine
    rows = [Row("CPUs", f"{unit.counts['cpu']} × {machine.cpu}{_mark(machine, 'cpu')}")]
    if machine.host_memory_GB is not None:
        size = f"{machine.host_memory_GB:,g} GB" if machine.host_memory_GB else "shared with the GPU"
        rows.append(Row("Host memory", size + _mark(machine, "host_memory_GB")))
    rates = {link.technology: _host_rate_text(unit, link) for link in unit.links if link.kind == "host"}
    rows += [Row(name, rate + _mark(machine, "host_links")) for name, rate in rates.items()]
    if unit.counts["nic"]:
        nics = f"{unit.counts['nic']} × {unit.nic_gbps:g} Gb/s{_mark(machine, 'nic_gbps')}"
        rows.append(Row("NICs", f"{nics}; one is {_both_ways(unit.nic_gbps * GB / 8)}"))
    if unit.gpus > 1:
        rows.append(Row("Bisection", _both_ways(unit_bisection_bytes_per_s(unit)) + _mark(machine, "nvlinks")))
    power = f"{machine.power_kw:g} kW{_mark(machine, 'power_kw')}" if machine.power_kw else "not published"
    remark = "Announced, not shipped: its figures may change." if machine.announced else ""
    return Section(f"Each {machine.name}", [*rows, Row("Power", power)], remark)


@cached_on_owner(max_size=1)  # the panel asks for it at each target of a drag
def overview(cluster: Cluster) -> Section:
    wiring, fabric, counts = cluster.wiring, cluster.fabric, system_counts(cluster)
    sizes, repeats = np.unique(counts["nvlink_domains"], return_counts=True)
    gpus = np.bincount(wiring.kind_of_unit) * [unit.gpus for unit in wiring.kinds]
    kinds = (f"{count:,} × {unit.gpu.name}" for count, unit in zip(gpus, wiring.kinds, strict=True))
    rows = [Row("GPUs", " + ".join(kinds))]
    if counts["nvlinks"]:
        domains = (f"{count:,} × {plural(size, 'GPU')}" for size, count in zip(sizes, repeats, strict=True))
        rows.append(Row("NVLink domains", ", ".join(domains)))
        rows.append(Row("Links, switches", f"{counts['nvlinks']:,}, {counts['nvswitches']:,}"))
    if fabric.exists:
        blocking = f", {fabric.oversubscription:g}:1" if fabric.oversubscription > 1 else ""
        kind = f"{fabric.name}, {plural(fabric.rails, 'rail')}{blocking}{_mark(wiring.machine, 'fabric')}"
        switches = "one direct cable" if fabric.is_cable else f"{fabric.leaves:,}, {fabric.spines:,}, {fabric.cores:,}"
        rows += [Row("Fabric", kind), Row("Leaf, spine, core", switches)]
    return Section(wiring.title, rows)


def sources_section(cluster: Cluster) -> Section:
    citations = resource_table("sources.toml")
    figures_of_source: dict[str, list[str]] = defaultdict(list)
    for unit in cluster.wiring.kinds:
        for figure, keys in (*unit.gpu.sources, *unit.machine.sources):
            for key in keys.split():
                figures_of_source[key].append(_FIGURE_NAMES.get(figure, figure))
    rows = [Row(", ".join(dict.fromkeys(names)), citations.get(key, key)) for key, names in figures_of_source.items()]
    return Section("Sources", rows, "" if rows else "The figures of this system are its author's own.")


def spec_sheet(cluster: Cluster) -> list[Section]:
    wiring, summary = cluster.wiring, overview(cluster)
    kinds = list(zip(wiring.kinds, np.bincount(wiring.kind_of_unit).tolist(), strict=True))
    rows = list(summary.rows)  # a copy, since the overview is cached
    if cluster.fabric.exists:
        rows.append(Row("Fabric bisection", _both_ways(fabric_bisection_bytes_per_s(cluster))))
        if all(unit.machine.power_kw for unit in wiring.kinds):
            power_kw = sum(unit.machine.power_kw * count for unit, count in kinds)
            rows.append(Row("Power", f"{number_text(power_kw)} kW, switches aside"))
    sections = [summary._replace(rows=rows)]
    for unit, count in kinds:
        sections += [*_gpu_sections(unit, count * unit.gpus), _unit_section(unit)]
    return [*sections, sources_section(cluster)]
