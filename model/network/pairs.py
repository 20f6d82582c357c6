"""The route and the bandwidth between two GPUs, with nothing else on the links."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from .channels import describe_channel, part_title
from .cluster import Cluster
from .fabric import VIA_CORE, VIA_SPINE
from .flows import HAS_NO_ROUTE, route, side_of
from .paths import Path, reversed_path
from .stencils import hop_stripes

_LARGEST_WHOLE_MATRIX = 96
_SAMPLED_RUNS, _SAMPLED_RUN_GPUS = 9, 8


class Route(NamedTuple):
    channels: Ints
    stops: list[str]
    bytes_per_s: float  # usable, in one direction
    limit: str


def pair_bytes_per_s(cluster: Cluster, sources: Ints, targets: Ints) -> Floats:
    """0 where there is no route, and from a device to itself."""
    flows = route(cluster, "send", np.stack([sources, targets], axis=1))
    s_per_byte = np.zeros(len(sources))
    np.maximum.at(s_per_byte, flows.group, flows.share * cluster.s_per_byte[flows.channel])
    works = (flows.traits[HAS_NO_ROUTE] == 0) & (s_per_byte > 0) & (s_per_byte < 1)
    return np.divide(1, s_per_byte, out=np.zeros(len(sources)), where=works)


@lru_cache(maxsize=4)
def bandwidth_matrix(cluster: Cluster) -> tuple[Ints, Floats]:
    """The devices shown and the rates between them. A large cluster is sampled in runs, ever further apart."""
    devices = cluster.slots(None)
    if len(devices) > _LARGEST_WHOLE_MATRIX:
        reach = np.geomspace(1, len(devices) // _SAMPLED_RUN_GPUS - 1, _SAMPLED_RUNS - 1).astype(int)
        runs = np.maximum(np.append(0, reach), np.arange(_SAMPLED_RUNS))
        devices = devices[(runs[:, None] * _SAMPLED_RUN_GPUS + np.arange(_SAMPLED_RUN_GPUS)).ravel()]
    count = len(devices)
    return devices, pair_bytes_per_s(cluster, np.repeat(devices, count), np.tile(devices, count)).reshape(count, count)


def _stops(cluster: Cluster, owner: int, path: Path | None) -> list[str]:
    unit = cluster.wiring.unit(owner)
    nodes = (unit.channel_ends[channel][1] for channel in path or ())
    return ["NVSwitches" if node in unit.boards else part_title(cluster.wiring, owner, node) for node in nodes]


def find_route(cluster: Cluster, source: int, target: int) -> Route | None:
    pair = np.array([source]), np.array([target])
    bytes_per_s = float(pair_bytes_per_s(cluster, *pair)[0])
    if not bytes_per_s:
        return None
    flows = route(cluster, "send", np.array([[source, target]]))
    sender, receiver = side_of(cluster, pair[0]), side_of(cluster, pair[1])
    owner, far_owner = int(cluster.unit_of[source]), int(cluster.unit_of[target])
    if cluster.island_of[source] == cluster.island_of[target]:
        stops = _stops(cluster, owner, sender.paths.path(sender.endpoints[0], receiver.endpoints[0]))
    else:
        (out, *_), (back, *_) = hop_stripes(sender, receiver, cluster.fabric)
        climbs = (flows.channel >= cluster.wiring.first_leaf_channel).any() + (
            flows.channel >= cluster.wiring.first_core_channel
        ).any() * 1
        between = {VIA_SPINE - 1: ["spine", "leaf"], VIA_CORE - 1: ["spine", "core", "spine", "leaf"]}.get(
            int(climbs), []
        )
        stops = _stops(cluster, owner, sender.paths.nic_path(out.gpu, out.nic))[
            : -1 if cluster.fabric.is_cable else None
        ]
        stops += between + _stops(cluster, far_owner, reversed_path(receiver.paths.nic_path(back.gpu, back.nic) or ()))
    slowest = describe_channel(cluster, int(flows.channel[(flows.share * cluster.s_per_byte[flows.channel]).argmax()]))
    return Route(flows.channel, [cluster.device_name(source), *stops], bytes_per_s, f"{slowest.text} ({slowest.where})")
