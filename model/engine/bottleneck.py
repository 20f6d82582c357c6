"""What holds a step back, in one sentence."""

from typing import NamedTuple

import numpy as np

from ..core.units import plural, share_text
from ..cost.traffic import CAUSE_OF_GROUPS
from ..network.channels import describe_channel
from ..network.parts import element_name
from ..workload.mesh import GROUP_NOUNS
from .timing import Timing

# Below this share of the step, a cost is not worth naming ahead of the compute itself.
_NOTABLE_SHARE = 0.2
_MIN_MENTIONED_SHARE = 0.02


class Bottleneck(NamedTuple):
    kind: str  # a cause of time, or straggler, shared_gpu or problem
    where: str  # a part or link, as [faults] names them
    text: str
    brief: str = ""  # without the aside on the next largest cost, where it has one
    subject: str = ""  # what takes the time, for such an aside


def find_bottleneck(timing: Timing) -> Bottleneck:
    costing, pace = timing.costing, timing.pace
    cluster, stage = costing.shards.cluster, pace.cell // costing.shards.layout.dp
    device = _slowest_device(timing)
    where = element_name(cluster.wiring, cluster.gpu_element(cluster.gpu_of[device]))
    shares = {cause: time_s / timing.step_s for cause, time_s in timing.time_s.items()}
    compute_share = shares.pop("compute")
    unhindered_s = costing.compute_s[np.flatnonzero(np.bincount(cluster.kind_of[timing.placement])), stage].min()
    shares["straggler"] = compute_share * (1 - unhindered_s / pace.slowest["compute"])
    cause = max(shares, key=shares.__getitem__)
    if shares[cause] < _NOTABLE_SHARE and shares["straggler"] >= _MIN_MENTIONED_SHARE:
        cause = "straggler"  # it can be mended, which an ordinary overhead cannot
    cost = f"{share_text(shares[cause])} of the step"
    found = _straggler(timing, device, where, cost) if cause == "straggler" else _overhead(timing, cause, where, cost)
    if found and shares[cause] >= (_MIN_MENTIONED_SHARE if cause == "straggler" else _NOTABLE_SHARE):
        return found
    text = (
        f"{'Reading weights and KV cache' if _is_memory_bound(timing) else 'Compute'} takes "
        f"{share_text(compute_share)} of the step"
    )
    aside = ""
    if found and shares[cause] >= _MIN_MENTIONED_SHARE:
        aside = f"; next is {found.subject}, at {share_text(shares[cause])}"
    return Bottleneck("compute", where, f"{text}{aside}.", f"{text}.")


def _slowest_device(timing: Timing) -> int:
    grid, cell = timing.costing.shards.mesh, timing.pace.cell
    ranks = grid.ranks_of_cell[:, cell]
    if "ep" in timing.routed:
        experts = grid.groups("ep")
        ranks = experts.members[[group for group in experts.of_cell[:, cell] if group < len(experts.members)]].ravel()
    return int(timing.placement[ranks[timing.rank_compute_s[ranks].argmax()]])


def _is_memory_bound(timing: Timing) -> bool:
    kernels, rates = timing.costing.compute[0].kernels, timing.costing.inputs[0].gpu
    if not timing.costing.is_serving:
        return False
    flops, moved_bytes = np.sum([(np.max(kernel.flops), np.max(kernel.moved_bytes)) for kernel in kernels[:-1]], axis=0)
    return flops / (rates.linear_peak_flops_per_s * rates.matmul_efficiency) < moved_bytes / rates.memory_bytes_per_s


def _straggler(timing: Timing, device: int, where: str, cost: str) -> Bottleneck:
    cluster, sharers = timing.costing.shards.cluster, int((timing.placement == device).sum())
    if sharers > 1:
        kind, reason = "shared_gpu", f"runs {sharers} shards in turn"
    elif cluster.speed[device] < 1:
        kind, reason = "straggler", f"runs at {share_text(cluster.speed[device])} of its speed"
    else:
        kind, reason = "straggler", f"is a slower {cluster.gpu_kinds[cluster.kind_of[device]].name}"
    return Bottleneck(kind, where, f"{cluster.device_name(device)} {reason}, and waiting for it takes {cost}.")


def _overhead(timing: Timing, cause: str, where: str, cost: str) -> Bottleneck | None:
    costing, layout = timing.costing, timing.costing.shards.layout
    if cause == "bubble":
        fill = plural(min(layout.pp, layout.batch) if costing.is_serving else layout.num_microbatches, "micro-batch")
        text = f"The pipeline bubble takes {cost}: {layout.pp} stages have only {fill} to fill them."
        return Bottleneck(cause, where, text, subject="the pipeline bubble")
    if cause == "optimizer":
        text = f"The optimizer's update takes {cost}: the batch is small for so many weights."
        return Bottleneck(cause, where, text, subject="the optimizer")
    candidates = [
        (costing.repeats(traffic.exchange) * group_s[group], traffic.exchange.groups, group)
        for traffic, group_s in zip(costing.traffic, timing.group_s, strict=True)
        if CAUSE_OF_GROUPS[traffic.exchange.groups] == cause
        and (group := timing.slowest_group(traffic, group_s)) is not None
    ]
    if not candidates:
        return None
    _, kind, group = max(candidates)
    channel = timing.busiest_channel(kind, group)
    if channel is None:
        return None
    link = describe_channel(costing.shards.cluster, channel)
    is_switched = (link.kind, link.element.kind) == ("nvlink", "part")
    way = f"runs over NVLink ({link.rate} at {link.place})" if is_switched else f"crosses {link}"
    text = f"{GROUP_NOUNS[kind].capitalize()} {group} {way}, and its traffic takes {cost}."
    place = f"the NVLinks of {link.place}" if is_switched else link.place
    where = element_name(costing.shards.cluster.wiring, link.element)
    return Bottleneck(cause, where, text, subject=f"{cause.upper()} traffic on {place}")
