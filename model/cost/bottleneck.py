"""What holds a step back, in one sentence."""

from typing import NamedTuple

import numpy as np

from ..network.channels import describe_channel
from ..network.parts import element_name
from ..units import number_text, plural, share_text
from ..workload.grid import GROUP_NOUNS
from .timing import Timing
from .traffic import CAUSE_OF_GROUPS

# Below this share of the step, a cost is not worth naming ahead of the compute itself.
_NOTABLE_SHARE = 0.12


class Bottleneck(NamedTuple):
    kind: str  # a cause of time, or straggler, shared_gpu or problem
    where: str  # a part or link, as [faults] names them
    text: str


def find_bottleneck(timing: Timing) -> Bottleneck:
    costing, pace = timing.costing, timing.pace
    shards, cluster = costing.shards, costing.shards.cluster
    ranks = shards.grid.ranks_of_cell[:, pace.cell]
    if "ep" in timing.routed:
        experts = shards.grid.groups("ep")
        ranks = experts.members[[g for g in experts.of_cell[:, pace.cell] if g < len(experts.members)]].ravel()
    rank = int(ranks[timing.rank_compute_s[ranks].argmax()])
    device, stage = int(timing.placement[rank]), pace.cell // shards.layout.dp
    gpu, where = cluster.device_name(device), element_name(cluster.wiring, cluster.gpu_element(cluster.gpu_of[device]))
    unhindered_s = costing.compute_s[np.bincount(cluster.kind_of[timing.placement]) .nonzero()[0], stage].min()
    shares = {cause: time_s / timing.step_s for cause, time_s in timing.time_s.items()}
    compute_share = shares.pop("compute")
    shares["straggler"] = compute_share * (1 - unhindered_s / pace.slowest["compute"])
    cause = max(shares, key=shares.__getitem__)
    cost = f"{share_text(shares[cause])} of the step"
    if shares[cause] < _NOTABLE_SHARE:
        return _compute_bound(timing, where, stage, compute_share)
    if cause == "straggler":
        sharers = int((timing.placement == device).sum())
        if sharers > 1:
            return Bottleneck("shared_gpu", where, f"{gpu} runs {sharers} shards in turn, and waiting for it takes {cost}.")
        speed = cluster.speed[device]
        reason = f"runs at {share_text(speed)} of its speed" if speed < 1 else f"is a slower {cluster.gpu_kinds[cluster.kind_of[device]].name}"
        return Bottleneck("straggler", where, f"{gpu} {reason}, and waiting for it takes {cost}.")
    if cause == "bubble":
        layout = shards.layout
        fill = plural(min(layout.pp, layout.batch) if costing.is_serving else layout.micro_batches, "micro-batch")
        return Bottleneck("bubble", where, f"The pipeline bubble takes {cost}: {layout.pp} stages have only {fill} to fill them.")
    if cause == "optimizer":
        return Bottleneck("optimizer", where, f"The optimizer's update takes {cost}: the batch is small for so many weights.")
    return _traffic_bound(timing, cause, cost) or _compute_bound(timing, where, stage, compute_share)


def _compute_bound(timing: Timing, where: str, stage: int, share: float) -> Bottleneck:
    costing = timing.costing
    slowest = f"; stage {stage + 1} is the slowest" if costing.shards.layout.pp > 1 else ""
    kernels, rates = costing.compute[0].kernels, costing.inputs[0].gpu
    flops, moved = (sum(float(np.max(kernel[field])) for kernel in kernels[:-1]) for field in (1, 2))
    if costing.is_serving and flops / moved < rates.linear_peak_flops_per_s / rates.memory_bytes_per_s:
        reading = f"reading weights and KV cache at {number_text(rates.memory_bytes_per_s / 1e9)} GB/s"
        return Bottleneck("compute", where, f"The GPUs spend {share_text(share)} of the step on their own work, mostly {reading}{slowest}.")
    return Bottleneck("compute", where, f"The GPUs' own compute takes {share_text(share)} of the step{slowest}.")


def _traffic_bound(timing: Timing, cause: str, cost: str) -> Bottleneck | None:
    costing = timing.costing
    candidates = [
        (costing.repeats(traffic.exchange) * group_s[group], traffic.exchange.groups, group)
        for traffic, group_s in zip(costing.traffic, timing.group_s, strict=True)
        if CAUSE_OF_GROUPS[traffic.exchange.groups] == cause and (group := timing.slowest_group(traffic, group_s)) is not None
    ]
    if not candidates:
        return None
    _, kind, group = max(candidates)
    channel = timing.busiest_channel(kind, group)
    if channel is None:
        return None
    link = describe_channel(costing.shards.cluster, channel)
    text = f"{GROUP_NOUNS[kind].capitalize()} {group} crosses {link.text} ({link.where}), and its traffic takes {cost}."
    return Bottleneck(cause, link.where, text)
