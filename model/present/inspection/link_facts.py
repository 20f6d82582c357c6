"""The details of a selected link, switch, CPU or NIC: its rates, its traffic, and the groups that use it."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Ints
from ...core.units import bytes_text, plural, rate_text, share_text
from ...engine.report import Report
from ...engine.titles import CAUSE_TITLES
from ...network.channels import element_channels, element_title
from ...network.cluster import Cluster
from ...network.parts import Element, element_name
from ...workload.mesh import GROUP_NOUNS
from ..diagram.link_classes import has_only_planned_rate
from .sections import Row, Section, Selection

_MAX_LISTED_ELEMENTS = 18
_MAX_NAMED_GROUPS = 4


def health_rows(health: float) -> list[Row]:
    if health == 1:
        return []
    return [Row("State", f"slowed to {share_text(health)}" if health else "failed")]


def _with_reverses(channels: Ints) -> Ints:
    return np.concatenate([channels, channels ^ 1])


def _busiest_row(report: Report, channels: Ints) -> Row:
    return Row("Busiest link", f"busy for {share_text(report.link_loads.busy_share()[_with_reverses(channels)].max())}")


def traffic_section(report: Report, channels: Ints, share: float = 1.0) -> Section:
    """`share` is the part of the channels' bytes that the selected link or switch carries."""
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
    if not rows:
        return Section("Traffic in a step", [], "None.")
    return Section("Traffic in a step", [*rows, _busiest_row(report, channels)])


def _users_section(report: Report, channels: Ints) -> Section:
    """A few groups are named as their chips are, and more are counted."""
    rows = []
    for pool in report.pools:
        if not pool.timing:
            continue
        shards = pool.program.shards
        for kind, routed in pool.timing.traffic.routed.items():
            groups = np.unique(routed.flows.group[np.isin(routed.flows.channel // 2, channels // 2)])
            members = pool.first_rank + shards.mesh.groups(kind).members
            if len(groups) > _MAX_NAMED_GROUPS:
                named = {plural(len(groups), GROUP_NOUNS[kind]): np.unique(members[groups])}
            else:
                named = {shards.group_name(kind, group): members[group] for group in groups.tolist()}
            rows += [Row(name, "", Selection(tuple(ranks.tolist()))) for name, ranks in named.items()]
    handover = report.deployment and report.deployment.handover
    if handover and handover.channel_bytes[_with_reverses(channels)].any():
        rows.append(Row("The KV cache, between the pools"))
    nobody = f"No group of {report.name}." if report.scenario.jobs else "No group."
    return Section("Used by", rows, "" if rows else nobody)


# Traffic is striped over the links and switches of a channel, so each carries the bytes in proportion to its rate.
# The next three functions give an element's rows, and its share of the bytes on its channels.


def _link_rows(cluster: Cluster, element: Element) -> tuple[list[Row], float]:
    unit, health = cluster.wiring.unit(element.owner), cluster.health.unit_links(element.owner)
    link = unit.links[element.index]
    channel = cluster.wiring.first_channel[element.owner] + unit.link_channel[element.index]
    rate = link.lanes * link.bytes_per_s
    usable = link.lanes * link.usable_bytes_per_s * health[element.index]
    rows = [Row("Kind", f"{link.lanes} × {link.technology}")]
    if has_only_planned_rate(unit, link):
        rows += [Row("For NCCL", rate_text(usable)), Row("Rated speed", "not known")]
    else:
        rows += [
            Row("Each way", f"{rate_text(rate)}, {rate_text(usable)} usable"),
            Row("Both ways", rate_text(2 * rate)),
        ]
    return rows, usable * cluster.s_per_byte[channel]


def _part_rows(cluster: Cluster, element: Element, channels: Ints) -> tuple[list[Row], float]:
    unit, health = cluster.wiring.unit(element.owner), cluster.health.unit_links(element.owner)
    indices = unit.links_of_part[element.index]
    links = [unit.links[index] for index in indices]
    rates = [link.lanes * link.bytes_per_s for link in links]
    ports, port_bytes_per_s, rows = 0, 0.0, []
    for link, rate in zip(links, rates, strict=True):
        if has_only_planned_rate(unit, link):
            rows.append(Row(link.technology, f"{rate_text(rate)} for NCCL"))
        elif link.kind == "network":
            rows.append(Row("Network", f"{rate_text(rate)} each way"))
        else:
            ports, port_bytes_per_s = ports + link.lanes, port_bytes_per_s + rate
    if unit.part_kinds[element.index] != "nic":
        rows = [Row("Ports", str(ports)), Row("All ports", f"{rate_text(port_bytes_per_s)} each way"), *rows]
    return rows, float(np.dot(rates, health[indices]) / max(cluster.nominal_bytes_per_s[channels].sum(), 1))


def _fabric_rows(cluster: Cluster, element: Element, channels: Ints) -> tuple[list[Row], float]:
    fabric = cluster.fabric
    peers = dict.fromkeys(("spine", "uplink", "spine uplinks"), fabric.spines_per_set) | {"core": fabric.cores}
    share = cluster.health.of_element.get(element, 1.0) / peers.get(element.kind, 1) / fabric.planes
    rate = f"{rate_text(share * cluster.nominal_bytes_per_s[channels].sum())} each way"
    if element.kind == "leaf":
        rail = element.index // fabric.planes % fabric.rails
        return [Row("Kind", fabric.name), Row("Uplinks", rate), Row("Rail", str(rail))], share
    return [Row("Kind", fabric.name), Row("Rate", rate)], share


def element_sections(report: Report, elements: Sequence[Element]) -> list[Section]:
    cluster, wiring = report.cluster, report.cluster.wiring
    channels = np.unique(np.concatenate([element_channels(wiring, each) for each in elements]))
    if len(elements) > 1:
        listed = elements[:_MAX_LISTED_ELEMENTS]
        rows = [Row(element_title(wiring, each), "", Selection(elements=(each,))) for each in listed]
        return [Section(f"{len(elements):,} links and parts", [_busiest_row(report, channels), *rows])]
    element = elements[0]
    if element.kind == "link":
        rate_rows, share = _link_rows(cluster, element)
    elif element.kind == "part":
        rate_rows, share = _part_rows(cluster, element, channels)
    else:
        rate_rows, share = _fabric_rows(cluster, element, channels)
    if element.kind == "leaf":  # all its traffic passes the NICs' cables, and only some of it the uplinks
        channels = wiring.leaf_cables(element.index) ^ 1
    health = cluster.health.of_element.get(element, 1.0)
    rows = [Row("Name", element_name(wiring, element)), *health_rows(health), *rate_rows]
    return [
        Section(element_title(wiring, element), rows),
        traffic_section(report, channels, share),
        _users_section(report, channels),
    ]
