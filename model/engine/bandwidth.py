"""The bandwidth that each kind of a job's traffic really gets."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.units import GB, bytes_text
from ..cost.exchange import CAUSE_OF_GROUPS
from ..cost.site import CAUSES
from ..network.channels import describe_limit
from ..network.parts import element_name
from .deployment import Deployment
from .run import Run
from .timing import Timing


class Bandwidth(NamedTuple):
    busbw_GBps: float  # of the slowest group, latency included, as nccl-tests would report it
    where: str  # the part or link that limits it, as [faults] names them
    text: str


def bandwidth_by_cause(run: Run) -> dict[str, Bandwidth]:
    """With two pools, each figure is the decode pool's, unless only the prefill pool has such traffic."""
    found: dict[str, Bandwidth] = {}
    for timing in run.timings:
        for cause, bandwidth in _of_a_pool(timing).items():
            found.setdefault(cause, bandwidth)
    if isinstance(run, Deployment) and (handover := run.handover) and handover.transfer_s:
        cluster = run.timing.traffic.cluster
        limit = describe_limit(cluster, handover.slowest_channels)
        text = f"A request's {bytes_text(handover.request_bytes)} of KV cache {limit.way}."
        rate_GBps = handover.rank_bytes / handover.transfer_s / GB
        found["kv"] = Bandwidth(rate_GBps, element_name(cluster.wiring, limit.element), text)
    return found


def _of_a_pool(timing: Timing) -> dict[str, Bandwidth]:
    """Where a cause has several kinds of group, the one that takes longest stands for it."""
    program, cluster = timing.program, timing.traffic.cluster
    kind_s: dict[str, Floats] = {}
    for transfer, times_s in zip(program.transfers, timing.group_s, strict=True):
        kind_s[transfer.exchange.groups] = kind_s.get(transfer.exchange.groups, 0) + transfer.repeats * times_s
    longest = {CAUSE_OF_GROUPS[kind]: kind for kind in sorted(kind_s, key=lambda kind: kind_s[kind].max())}
    found = {}
    for cause in (cause for cause in CAUSES if cause in longest):
        kind, routed = longest[cause], timing.traffic.routed[longest[cause]]
        sending = np.flatnonzero((kind_s[kind] > 0) & routed.has_links)
        if len(sending):
            rates = routed.volume_bytes[sending] / kind_s[kind][sending]
            group = int(sending[rates.argmin()])
            limit = describe_limit(cluster, routed.busiest_channels(group))
            text = f"{program.shards.group_name(kind, group)} {limit.way}."
            found[cause] = Bandwidth(float(rates.min() / GB), element_name(cluster.wiring, limit.element), text)
    return found
