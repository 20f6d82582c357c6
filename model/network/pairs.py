"""The route and the bandwidth between two GPUs, with nothing else on the links and every GPU free to relay."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.caching import cached_on_owner
from .channels import describe_channel, part_title
from .cluster import Cluster
from .fabric import Fabric
from .flows import route, side_of
from .parts import Element
from .paths import Path
from .relays import Relays
from .stencils import hop_stripes, stripes_around
from .unit import FABRIC

_MAX_WHOLE_MATRIX = 96
_SAMPLED_RUNS, _SAMPLED_RUN_GPUS = 9, 8


class Route(NamedTuple):
    channels: Ints
    stops: list[str]
    bytes_per_s: float  # usable, in one direction
    limit: str


def pair_bytes_per_s(cluster: Cluster, sources: Ints, targets: Ints) -> Floats:
    """The rate from each source to its target; 0 where there is no route, and from a device to itself."""
    flows = route(cluster, "send", np.stack([sources, targets], axis=1), Relays(cluster))
    s_per_byte = np.zeros(len(sources))
    np.maximum.at(s_per_byte, flows.group, flows.share * cluster.s_per_byte[flows.channel])
    works = ~flows.has_no_route & (s_per_byte > 0) & (s_per_byte < 1)
    return np.divide(1, s_per_byte, out=np.zeros(len(sources)), where=works)


@cached_on_owner(max_size=1)
def bandwidth_matrix(cluster: Cluster) -> tuple[Ints, Floats]:
    """The devices shown and the rates between them. A large cluster is sampled in runs, ever further apart."""
    devices = cluster.slots(None)
    if len(devices) > _MAX_WHOLE_MATRIX:
        reach = np.geomspace(1, len(devices) // _SAMPLED_RUN_GPUS - 1, _SAMPLED_RUNS - 1).astype(int)
        runs = np.maximum(np.append(0, reach), np.arange(_SAMPLED_RUNS))
        devices = devices[(runs[:, None] * _SAMPLED_RUN_GPUS + np.arange(_SAMPLED_RUN_GPUS)).ravel()]
    count = len(devices)
    return devices, pair_bytes_per_s(cluster, np.repeat(devices, count), np.tile(devices, count)).reshape(count, count)


def _switches_between(fabric: Fabric, leaf: int, far_leaf: int, stripe: int) -> list[Element]:
    """The fabric's switches from one leaf to another, both included."""
    if fabric.is_cable:
        return []
    if leaf == far_leaf:
        return [Element("leaf", leaf)]
    above = []
    if fabric.spines:
        spine, far_spine = (fabric.spines_of(each)[stripe % fabric.spines_per_set] for each in (leaf, far_leaf))
        above.append(Element("spine", spine))
        if spine != far_spine:
            if fabric.cores:
                above.append(Element("core", stripe % fabric.cores))
            above.append(Element("spine", far_spine))
    return [Element("leaf", leaf), *above, Element("leaf", far_leaf)]


def route_elements(
    cluster: Cluster,
    source: int,
    target: int,
    stripe: int = 0,
    relays: Relays | None = None,
    through: Iterable[int] = (),
) -> list[Element]:
    """The links and fabric switches on the way, in order.

    `stripe` chooses among those that share the traffic. A hop in a mesh may go `through` these GPUs of the unit.
    """
    wiring, fabric = cluster.wiring, cluster.fabric
    relays = relays or Relays(cluster)
    sender, receiver = side_of(cluster, np.array([source]), relays), side_of(cluster, np.array([target]), relays)
    owner, far_owner = int(cluster.unit_of[source]), int(cluster.unit_of[target])

    def links(unit: int, path: Path | None) -> list[Element]:
        pools = (wiring.unit(unit).channel_links[channel] for channel in path or ())
        return [Element("link", pool[stripe % len(pool)], unit) for pool in pools]

    if cluster.domain_of[source] != cluster.domain_of[target]:
        outbound, inbound = hop_stripes(sender, receiver, fabric)
        if not (outbound and inbound):
            return []
        out, back = outbound[0], inbound[0]
    elif relayed := sender.paths.relayed_paths(sender.gpus[0], receiver.gpus[0], through):
        return links(owner, relayed[stripe % len(relayed)])
    elif around := stripes_around(sender.exits, sender.endpoints[0], receiver.endpoints[0], fabric):
        out, back = around
    else:
        return links(owner, sender.paths.path(sender.endpoints[0], receiver.endpoints[0]))
    leaves = [
        int(fabric.group_of_unit[unit] * fabric.rails + wiring.unit(unit).rail_of(nic)) * fabric.planes
        + stripe % fabric.planes
        for unit, nic in ((owner, out.nic), (far_owner, back.nic))
    ]
    switches = _switches_between(fabric, leaves[0], leaves[1], stripe)
    inward = receiver.exits.path_from_nic(back.gpu, back.nic)
    return [*links(owner, sender.exits.nic_path(out.gpu, out.nic)), *switches, *links(far_owner, inward)]


def _stops(cluster: Cluster, source: int, target: int) -> list[str]:
    stops, part = [cluster.device_name(source)], cluster.gpu_element(cluster.gpu_of[source]).index
    for kind, index, owner in route_elements(cluster, source, target):
        if kind != "link":
            stops.append(kind)
            continue
        unit = cluster.wiring.unit(owner)
        first, second = unit.links[index].ends
        part = second if unit.node_of_part[first] == unit.node_of_part[part] else first
        if part != FABRIC:
            stops.append("NVSwitches" if part in unit.parts("nvswitch") else part_title(cluster.wiring, owner, part))
    return stops


def find_route(cluster: Cluster, source: int, target: int) -> Route | None:
    bytes_per_s = float(pair_bytes_per_s(cluster, np.array([source]), np.array([target]))[0])
    if not bytes_per_s:
        return None
    flows = route(cluster, "send", np.array([[source, target]]), Relays(cluster))
    slowest = describe_channel(cluster, int(flows.channel[(flows.share * cluster.s_per_byte[flows.channel]).argmax()]))
    return Route(flows.channel, _stops(cluster, source, target), bytes_per_s, str(slowest))
