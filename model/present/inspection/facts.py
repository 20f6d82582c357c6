"""The details of a selection: a GPU, several GPUs, some links, or with nothing selected the whole job."""

import numpy as np

from ...core.arrays import Ints
from ...core.units import plural, ranges_text, rate_text, share_text
from ...engine.report import Report
from ...network.channels import element_channels
from ...network.pairs import find_route
from ...network.parts import element_name
from ...workload.mesh import GROUP_NOUNS
from .fault_cost import fault_sections
from .jobs import job_sections
from .link_facts import element_sections, health_rows, traffic_section
from .sections import OtherJob, Row, Section, Selection
from .spec_sheet import overview
from .step_facts import device_memory, step_sections
from .summaries import copies_text

_MAX_LISTED = 6


def selected_devices(report: Report, selection: Selection) -> list[int]:
    return list(dict.fromkeys([*report.placement[list(selection.ranks)].tolist(), *selection.devices]))


def groups_of_rank(report: Report, rank: int) -> dict[str, Ints]:
    """By title: the groups of more than one rank that this rank is in."""
    assert report.shards
    pool, own = report.shards.pool_of(rank)
    mesh, layout, first_rank = pool.mesh, pool.layout, rank - own
    kinds = ("tp", "cp", "ep", "dp", "pipeline") if layout.ep > 1 else ("tp", "cp", "dp", "pipeline")
    found = {}
    for kind in kinds:
        members = mesh.members(kind)
        group = int(np.flatnonzero((members == own).any(axis=1))[0])
        found[GROUP_NOUNS.get(kind, kind).capitalize()] = members[group]
    if layout.pp > 1:
        found[f"Stage {mesh.stage_of[own] + 1}"] = mesh.dense[mesh.stage_of[own]].ravel()
    if layout.dp > 1:
        found[f"Replica {mesh.replica_of[own] + 1}"] = mesh.dense[:, mesh.replica_of[own]].ravel()
    if report.shards.prefill:
        found[f"{layout.role.capitalize()} pool"] = np.arange(layout.ranks)
    return {title: first_rank + ranks for title, ranks in found.items() if len(ranks) > 1}


def facts_about(report: Report, selection: Selection, baseline: Report | None = None) -> list[Section]:
    devices, cluster = selected_devices(report, selection), report.cluster
    if selection.elements:
        about, *rest = element_sections(report, selection.elements)
        return [about, *fault_sections(report, selection.elements), *rest]
    if len(devices) == 1:
        about, *rest = _device(report, devices[0], selection.ranks)
        return [about, *fault_sections(report, [cluster.gpu_element(int(cluster.gpu_of[devices[0]]))]), *rest]
    if len(devices) == 2:
        return [_route(report, *devices), _many(report, devices, selection.ranks)]
    if devices:
        return [_many(report, devices, selection.ranks)]
    # The remark is the error band, which the key figures already give.
    step = [section._replace(remark="") for section in step_sections(report, baseline)]
    return [*job_sections(report), *fault_sections(report, cluster.health.of_element), *step, overview(cluster)]


def _device(report: Report, device: int, chosen: tuple[int, ...]) -> list[Section]:
    cluster = report.cluster
    element, ranks = cluster.gpu_element(cluster.gpu_of[device]), report.ranks_on(device).tolist()
    rows = [
        Row("Kind", cluster.gpu_kinds[cluster.kind_of[device]].name),
        Row("Name", element_name(cluster.wiring, element)),
    ]
    rows += health_rows(float(cluster.speed[device]))
    if report.timing and ranks:
        rows.append(Row("Computes for", f"{share_text(report.gpu_busy_share()[device])} of the step"))
    others = [job for job in report.jobs if job is not report and len(job.ranks_on(device))]
    rows += [Row(job.name, plural(len(job.ranks_on(device)), "shard"), OtherJob(job.number)) for job in others]
    sections = [Section(cluster.device_name(device), rows, "" if ranks or others else "Idle.")]
    sections += [_shard(report, rank) for rank in (chosen or ranks)[:_MAX_LISTED]]
    if ranks or others:
        sections.append(device_memory(report, device, "Memory"))
    return [*sections, traffic_section(report, element_channels(cluster.wiring, element))]


def _shard(report: Report, rank: int) -> Section:
    assert report.shards
    shards, own = report.shards.pool_of(rank)
    runs = shards.partition.layers_of_stage[shards.mesh.stage_of[own]]
    rows = [Row("Layers", ranges_text(layer for run in runs for layer in run) if runs else "none")]
    if shards.model.experts:
        copies = shards.copies_held(own)
        held = ranges_text(shards.experts_held(own)), copies_text(copies) if copies else ""
        rows.append(Row("Experts", ", and ".join(filter(None, held))))
    for title, ranks in groups_of_rank(report, rank).items():
        gpus = report.cluster.gpu_of[report.placement[ranks]].tolist()
        rows.append(Row(title, f"GPUs {ranges_text(gpus, 3)}", Selection(tuple(ranks.tolist()))))
    remark = "Pinned." if rank in report.scenario.placement.pinned else ""
    if report.is_stranded[rank]:
        remark = "It cannot run here."
    return Section(f"Rank {rank}: {shards.label(own)}", rows, remark)


def _route(report: Report, source: int, target: int) -> Section:
    route = find_route(report.cluster, source, target)
    if route is None:
        return Section("Route", [], "There is no route between these GPUs.")
    return Section(
        "Route",
        [Row("Bandwidth", f"{rate_text(route.bytes_per_s)} usable, each way"), Row("Limit", route.limit)],
        " → ".join(route.stops),
    )


def _many(report: Report, devices: list[int], ranks: tuple[int, ...]) -> Section:
    cluster = report.cluster
    fullest = devices[int(report.memory_use.fill[devices].argmax())]
    rows = [
        Row("GPUs", ranges_text(devices)),
        Row("Spread over", plural(len(set(cluster.unit_of[devices].tolist())), cluster.wiring.machine.unit_noun)),
        Row(
            "Fullest",
            f"{cluster.device_name(fullest)}, {share_text(report.memory_use.fill[fullest])}",
            Selection(devices=(fullest,)),
        ),
    ]
    title = plural(len(ranks), "shard") if ranks else plural(len(devices), "GPU")
    return Section(title, rows, "Drag any of them to move them all." if ranks else "")
