"""What there is to say of whatever is selected."""

import numpy as np

from ...core.arrays import Ints
from ...core.units import bytes_text, plural, ranges_text, rate_text, share_text
from ...engine.report import Report
from ...engine.titles import CAUSE_TITLES
from ...network.channels import element_channels, element_title
from ...network.pairs import find_route
from ...network.parts import Element, element_name
from ...workload.mesh import GROUP_NOUNS
from .fault_cost import fault_sections
from .jobs import job_sections
from .sections import OtherJob, Row, Section, Selection
from .spec_sheet import overview
from .step_facts import device_memory, step_sections

_MAX_LISTED = 6
_MAX_NAMED_GROUPS = 4


def selected_devices(report: Report, selection: Selection) -> list[int]:
    return list(dict.fromkeys([*report.placement[list(selection.ranks)].tolist(), *selection.devices]))


def groups_of_rank(report: Report, rank: int) -> dict[str, Ints]:
    """By title: the groups of more than one rank that this rank is in."""
    assert report.shards
    pool, own = report.shards.pool_of(rank)
    grid, layout, first, rank, found = pool.mesh, pool.layout, rank - own, own, {}
    for kind in ("tp", "cp", *(("ep",) if layout.ep > 1 else ()), "dp", "pipeline"):
        members = grid.members(kind)
        group = int(np.flatnonzero((members == rank).any(axis=1))[0])
        found[GROUP_NOUNS.get(kind, kind).capitalize()] = members[group]
    if layout.pp > 1:
        found[f"Stage {grid.stage_of[rank] + 1}"] = grid.dense[grid.stage_of[rank]].ravel()
    if layout.dp > 1:
        found[f"Replica {grid.replica_of[rank] + 1}"] = grid.dense[:, grid.replica_of[rank]].ravel()
    if report.shards.prefill:
        found[f"{layout.role.capitalize()} pool"] = np.arange(layout.ranks)
    return {title: first + ranks for title, ranks in found.items() if len(ranks) > 1}


def facts_about(report: Report, selection: Selection, baseline: Report | None = None) -> list[Section]:
    devices, cluster = selected_devices(report, selection), report.cluster
    if selection.elements:
        about, *rest = _elements(report, selection.elements)
        return [about, *fault_sections(report, selection.elements), *rest]
    if len(devices) == 1:
        about, *rest = _device(report, devices[0], selection.ranks)
        return [about, *fault_sections(report, [cluster.gpu_element(int(cluster.gpu_of[devices[0]]))]), *rest]
    if devices:
        return [*([_route(report, *devices)] if len(devices) == 2 else []), _many(report, devices, selection.ranks)]
    return [
        *job_sections(report),
        *fault_sections(report, cluster.health.of_element),
        *(
            section._replace(remark="") for section in step_sections(report, baseline)
        ),  # the headline has the error band
        overview(cluster),
    ]


def _health_row(health: float) -> list[Row]:
    return [] if health == 1 else [Row("State", f"slowed to {share_text(health)}" if health else "failed")]


def _device(report: Report, device: int, chosen: tuple[int, ...]) -> list[Section]:
    cluster = report.cluster
    element, ranks = cluster.gpu_element(cluster.gpu_of[device]), report.ranks_on(device).tolist()
    rows = [
        Row("Kind", cluster.gpu_kinds[cluster.kind_of[device]].name),
        Row("Name", element_name(cluster.wiring, element)),
    ]
    rows += _health_row(float(cluster.speed[device]))
    if report.timing and ranks:
        rows.append(Row("Computes for", f"{share_text(report.gpu_busy_share()[device])} of the step"))
    others = [job for job in report.jobs if job is not report and len(job.ranks_on(device))]
    rows += [Row(job.name, plural(len(job.ranks_on(device)), "shard"), OtherJob(job.number)) for job in others]
    sections = [Section(cluster.device_name(device), rows, "" if ranks or others else "Idle.")]
    sections += [_shard(report, rank) for rank in (chosen or ranks)[:_MAX_LISTED]]
    if ranks or others:
        sections.append(device_memory(report, device, "Memory"))
    return [*sections, _traffic(report, element_channels(cluster.wiring, element))]


def _shard(report: Report, rank: int) -> Section:
    assert report.shards
    shards, own = report.shards.pool_of(rank)
    runs = shards.partition.layers_of_stage[shards.mesh.stage_of[own]]
    rows = [Row("Layers", ranges_text(layer for run in runs for layer in run) if runs else "none")]
    if shards.model.experts:
        rows.append(Row("Experts", ranges_text(shards.experts_held(own))))
    for title, ranks in groups_of_rank(report, rank).items():
        rows.append(
            Row(
                title,
                f"GPUs {ranges_text(report.cluster.gpu_of[report.placement[ranks]].tolist(), 3)}",
                Selection(tuple(ranks.tolist())),
            )
        )
    remark = "Pinned." if rank in report.scenario.placement.pinned else ""
    if report.is_stranded[rank]:
        remark = "It cannot run here."
    return Section(f"Rank {rank}: {shards.label(own)}", rows, remark)


def _traffic(report: Report, channels: Ints, share: float = 1.0) -> Section:
    if not (report.link_loads.of_job and len(channels)):
        return Section("Traffic", [], "None: no job is running.")
    rows, names = [], report.scenario.job_names
    for job, load in report.link_loads.of_job.items():
        for cause, loads in load.bytes_by_cause.items():
            out, back = share * loads[channels].sum(), share * loads[channels ^ 1].sum()
            label = f"{names[job]}: {CAUSE_TITLES[cause].lower()}" if len(names) > 1 else CAUSE_TITLES[cause]
            if out and np.isclose(out, back):
                rows.append(Row(label, f"{bytes_text(out)} each way"))
            elif out or back:
                rows.append(Row(label, f"{bytes_text(out)} out, {bytes_text(back)} in"))
    busy = report.link_loads.busy_share()[np.concatenate([channels, channels ^ 1])].max()
    return Section(
        "Traffic in a step",
        [*rows, Row("Busiest link", f"busy for {share_text(busy)}")] if rows else [],
        "" if rows else "None.",
    )


def _link_rows(report: Report, element: Element) -> tuple[list[Row], float]:
    """With the link's share of its channel."""
    cluster = report.cluster
    unit, health = cluster.wiring.unit(element.owner), cluster.health.unit_links(element.owner)
    link, channel = (
        unit.links[element.index],
        cluster.wiring.first_channel[element.owner] + unit.link_channel[element.index],
    )
    rate = link.lanes * link.bytes_per_s
    usable = link.lanes * link.usable_bytes_per_s * health[element.index]
    rows = [
        Row("Kind", f"{link.lanes} × {link.technology}"),
        Row("Each way", f"{rate_text(rate)}, {rate_text(usable)} usable"),
        Row("Both ways", rate_text(2 * rate)),
    ]
    return rows, usable * cluster.s_per_byte[channel]


def _elements(report: Report, elements: tuple[Element, ...]) -> list[Section]:
    cluster, element = report.cluster, elements[0]
    wiring, fabric = cluster.wiring, cluster.fabric
    channels = np.unique(np.concatenate([element_channels(wiring, each) for each in elements]))
    if len(elements) > 1:
        rows = [
            Row(element_title(wiring, each), "", Selection(elements=(each,))) for each in elements[: 3 * _MAX_LISTED]
        ]
        busy = report.link_loads.busy_share()[np.concatenate([channels, channels ^ 1])].max()
        return [
            Section(f"{len(elements):,} links and parts", [Row("Busiest link", f"busy for {share_text(busy)}"), *rows])
        ]
    rows = [Row("Name", element_name(wiring, element)), *_health_row(cluster.health.of_element.get(element, 1.0))]
    # Traffic is striped, so one link or switch of a pool carries the pool's bytes in proportion to its rate.
    if element.kind == "link":
        more, share = _link_rows(report, element)
        rows += more
    elif element.kind == "part":
        unit, health = wiring.unit(element.owner), cluster.health.unit_links(element.owner)
        links = unit.links_of_part[element.index]
        rates = [unit.links[link].lanes * unit.links[link].bytes_per_s for link in links]
        rows += [
            Row("Ports", str(sum(unit.links[link].lanes for link in links))),
            Row("All ports", f"{rate_text(sum(rates))} each way"),
        ] * (unit.part_kinds[element.index] != "nic")
        rows += [
            Row("Network", f"{rate_text(rate)} each way")
            for link, rate in zip(links, rates, strict=True)
            if unit.links[link].kind == "network"
        ]
        share = float(np.dot(rates, health[links]) / max(cluster.nominal_bytes_per_s[channels].sum(), 1))
    else:
        peers = {
            "spine": fabric.spines_per_set,
            "uplink": fabric.spines_per_set,
            "spine uplinks": fabric.spines_per_set,
            "core": fabric.cores,
        }
        share = cluster.health.of_element.get(element, 1.0) / peers.get(element.kind, 1) / fabric.planes
        rows += [
            Row("Kind", fabric.name),
            Row(
                "Uplinks" if element.kind == "leaf" else "Rate",
                f"{rate_text(share * cluster.nominal_bytes_per_s[channels].sum())} each way",
            ),
        ]
        if element.kind == "leaf":
            rows.append(Row("Rail", str(element.index // fabric.planes % fabric.rails)))
            channels = wiring.leaf_cables(element.index) ^ 1
    return [Section(element_title(wiring, element), rows), _traffic(report, channels, share), _users(report, channels)]


def _users(report: Report, channels: Ints) -> Section:
    """A few groups are named as their chips are, and more are counted."""
    rows = []
    for program, first, _, timing in report.pools:
        for kind, routed in timing.traffic.routed.items() if timing else ():
            groups = np.unique(routed.flows.group[np.isin(routed.flows.channel // 2, channels // 2)])
            members = first + program.shards.mesh.groups(kind).members
            if len(groups) > _MAX_NAMED_GROUPS:
                named = {plural(len(groups), GROUP_NOUNS[kind]): np.unique(members[groups])}
            else:
                named = {program.shards.group_name(kind, group): members[group] for group in groups.tolist()}
            rows += [Row(name, "", Selection(tuple(ranks.tolist()))) for name, ranks in named.items()]
    handover = report.deployment and report.deployment.handover
    if handover and handover.channel_bytes[np.concatenate([channels, channels ^ 1])].any():
        rows.append(Row("The KV cache, between the pools"))
    nobody = f"No group of {report.name}." if report.scenario.jobs else "No group."
    return Section("Used by", rows, "" if rows else nobody)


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
