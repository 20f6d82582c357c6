"""What holds a step back, in one sentence."""

from typing import NamedTuple

import numpy as np

from ..core.caching import cached_on_owner
from ..core.units import plural, share_text
from ..cost.compute import kernels_by_layer
from ..network.channels import describe_channel, describe_limit
from ..network.parts import element_name
from .capacity import load_sentence
from .deployment import Deployment
from .neighbours import NeighbourCost
from .program import Program
from .run import Run
from .timing import CriticalStage, Timing

# Below this share of the step, a cost is not worth naming ahead of the compute itself.
_NOTABLE_SHARE = 0.2
_MIN_MENTIONED_SHARE = 0.02


class Bottleneck(NamedTuple):
    kind: str  # a cause of time, or kv, straggler, shared_gpu, neighbour or problem
    where: str  # a part or link, as [faults] names them
    text: str
    brief: str = ""  # without the aside on the next largest cost, where it has one
    subject: str = ""  # what takes the time, for such an aside


def find_bottleneck(run: Run, neighbours: NeighbourCost | None) -> Bottleneck:
    if neighbours and neighbours.slowdown >= _MIN_MENTIONED_SHARE:  # it can be mended, as a straggler can
        return Bottleneck("neighbour", neighbours.where, neighbours.text)
    if not isinstance(run, Deployment):
        return _of_a_step(run.timing)
    found = _of_a_step(run.prefill if run.prefill and run.limited_by == "prefill" else run.timing)
    if run.handover and run.limited_by == "kv":
        cluster = run.timing.traffic.cluster
        link = describe_channel(cluster, run.handover.busiest_channel)
        found = Bottleneck("kv", element_name(cluster.wiring, link.element), f"The KV cache {link.way}.")
    if not (load := load_sentence(run)):
        return found
    return found._replace(text=f"{load} {found.brief or found.text}", brief=load)


def _of_a_step(timing: Timing) -> Bottleneck:
    program, cluster, critical = timing.program, timing.traffic.cluster, timing.critical()
    device = _slowest_device(timing, critical)
    where = element_name(cluster.wiring, cluster.gpu_element(cluster.gpu_of[device]))
    shares = {cause: time_s / timing.step_s for cause, time_s in timing.time_s.items()}
    compute_share = shares.pop("compute")
    kinds_in_use = cluster.kinds_among(timing.placement)
    unhindered_s = program.compute_s(program.phase)[kinds_in_use, critical.stage].min()
    shares["straggler"] = compute_share * (1 - unhindered_s / critical.times["compute"]) if compute_share else 0.0
    cause = max(shares, key=shares.__getitem__)
    if shares[cause] < _NOTABLE_SHARE and shares["straggler"] >= _MIN_MENTIONED_SHARE:
        cause = "straggler"  # it can be mended, which an ordinary overhead cannot
    step = _step_noun(timing)
    cost = f"{share_text(shares[cause])} of {step}"
    if cause == "straggler":
        found, is_notable = _straggler(timing, device, where, cost), shares[cause] >= _MIN_MENTIONED_SHARE
    else:
        found, is_notable = _overhead(timing, critical, cause, where, cost), shares[cause] >= _NOTABLE_SHARE
    if found and is_notable:
        return found
    work = "Reading weights and KV cache" if _is_memory_bound(program) else "Compute"
    text, aside = f"{work} takes {share_text(compute_share)} of {step}", ""
    if found and shares[cause] >= _MIN_MENTIONED_SHARE:
        aside = f"; next is {found.subject}, at {share_text(shares[cause])}"
    return Bottleneck("compute", where, f"{text}{aside}.", f"{text}.")


def _step_noun(timing: Timing) -> str:
    steps = timing.steps_of_replica
    is_behind_others = steps is not None and steps.max() > 1 + _MIN_MENTIONED_SHARE
    step = {"whole": "the step", "prefill": "a prefill", "decode": "a decode step"}[timing.program.layout.role]
    return f"{step} of replica {timing.replica + 1}, the slowest" if is_behind_others else step


def _slowest_device(timing: Timing, critical: CriticalStage) -> int:
    """The slowest device among those of the ranks that the critical stage waits for."""
    mesh, lockstep = timing.program.shards.mesh, timing.program.lockstep
    own = critical.stage * mesh.dp + critical.replica
    ranks = mesh.ranks_of_stage_replica[:, [own] if lockstep is None else lockstep == lockstep[own]].T.ravel()
    times_s = timing.sharing.in_turn_s(timing.rank_compute_s(timing.program.phase))
    return int(timing.placement[ranks[times_s[ranks].argmax()]])


@cached_on_owner(max_size=1)
def _is_memory_bound(program: Program) -> bool:
    if program.phase != "decode":
        return False
    gpu, kernels = program.inputs[0].gpu, kernels_by_layer(program.inputs[0], "decode")
    blocks = program.shards.partition.stages.blocks
    commonest = max(blocks, key=lambda block: np.sum(np.asarray(blocks[block])))
    of_block = [kernel for layer in commonest.layers for kernel in kernels[layer]]
    flops = sum(float(kernel.flops) for kernel in of_block)
    moved_bytes = sum(float(kernel.moved_bytes) for kernel in of_block)
    return flops / (gpu.linear_peak_flops_per_s * gpu.matmul_efficiency) < moved_bytes / gpu.memory_bytes_per_s


def _straggler(timing: Timing, device: int, where: str, cost: str) -> Bottleneck:
    cluster, sharers = timing.traffic.cluster, int((timing.placement == device).sum())
    if sharers > 1:
        kind, reason = "shared_gpu", f"runs {sharers} shards in turn"
    elif timing.gpu_speed[device] < 1:
        kind, reason = "straggler", f"runs at {share_text(timing.gpu_speed[device])} of its speed"
    else:
        kind, reason = "straggler", f"is a slower {cluster.gpu_kinds[cluster.kind_of[device]].name}"
    return Bottleneck(kind, where, f"{cluster.device_name(device)} {reason}, and waiting for it takes {cost}.")


def _overhead(timing: Timing, critical: CriticalStage, cause: str, where: str, cost: str) -> Bottleneck | None:
    program, cluster = timing.program, timing.traffic.cluster
    if cause == "bubble":
        stages, fill = program.shards.layout.pp, plural(program.microbatches, "micro-batch")
        text = f"The pipeline bubble takes {cost}: {stages} stages have only {fill} to fill them."
        return Bottleneck(cause, where, text, subject="the pipeline bubble")
    if cause == "optimizer":
        is_on_host = "optimizer" in program.shards.layout.offload
        reason = "it runs on the CPU" if is_on_host else "the batch is small for so many weights"
        text = f"The optimizer's update takes {cost}: {reason}."
        return Bottleneck(cause, where, text, subject="the optimizer")
    candidates = []
    for transfer, group_s in zip(program.transfers, timing.group_s, strict=True):
        if transfer.exchange.when == "step":
            group = int(group_s.argmax())
        else:
            group = timing.slowest_group(transfer, group_s, critical.stage, critical.replica)
        if transfer.exchange.cause == cause and group is not None:
            candidates.append((transfer.repeats * group_s[group], transfer.exchange.groups, group))
    if not candidates:
        return None
    _, kind, group = max(candidates)
    channels = timing.traffic.routed[kind].busiest_channels(group)
    if not len(channels):
        return None
    link = describe_limit(cluster, channels)
    text = f"{program.shards.group_name(kind, group)} {link.way}, and its traffic takes {cost}."
    place = f"the NVLinks of {link.place}" if link.is_switched else link.place
    where = element_name(cluster.wiring, link.element)
    noun = cause if cause == "offload" else cause.upper()
    return Bottleneck(cause, where, text, subject=f"{noun} traffic on {place}")
