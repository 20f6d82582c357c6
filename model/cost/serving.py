"""Serving: a decode step, a prefill pass, and the latency and throughput of a fixed batch."""

from typing import NamedTuple

from ..core.terms import Num, is_ever, let, ln, maximum, minimum, sqrt
from ..workload.job import ParallelConfig
from ..workload.operations import Phase
from .inputs import prompts_in_a_full_prefill, prompts_in_a_prefill, serving_microbatches
from .site import ServingSite, Times, exposed_s


class Service(NamedTuple):
    """What the requests of one group get."""

    ttft_s: Num
    ttft_p50_s: Num
    ttft_p99_s: Num
    tpot_s: Num
    tpot_p99_s: Num
    tokens_per_s: Num
    batch: Num  # the requests that are decoding, on average
    utilisation: Num = 0  # arrivals over capacity, where they come at a rate


def _slowest_and_others(site: ServingSite, phase: Phase) -> tuple[Times, Num]:
    times = {"compute": site.work(phase).total_s} | site.traffic_s(phase)
    if site.inputs.job.overlaps_two_batches and "ep" in times:
        times["ep"] = exposed_s("expert traffic", times["ep"], times["compute"], site.inputs.serving.batch_overlap)
    return site.slowest_and_others(times, phase)


def decode_step(site: ServingSite) -> Times:
    """A token must pass every stage, and the slowest stage must serve every micro-batch. The longer of these counts."""
    job = site.inputs.job
    slowest, other_stages_s = _slowest_and_others(site, "decode")
    count = serving_microbatches(job, job.batch)
    times: Times = {cause: count * time_s for cause, time_s in slowest.items()}
    busy_s = (count - 1) * sum(slowest.values())  # while one micro-batch is on the other stages
    times["bubble"] = let("bubble", other_stages_s - minimum(other_stages_s, busy_s), "s")
    return site.with_link_waits(times)


def full_prefill(site: ServingSite) -> Times:
    """The time of a prefill that fills the engine's budget of tokens.

    One follows another through a pipeline, so the slowest stage sets the pace.
    """
    slowest, _ = _slowest_and_others(site, "full_prefill")
    return site.with_link_waits(slowest) if site.inputs.job.role == "prefill" else slowest


def _prefill_s(site: ServingSite) -> tuple[Num, Num]:
    """A prefill's time from end to end, and the part of it for which the slowest stage is busy."""
    job = site.inputs.job
    slowest, other_stages_s = _slowest_and_others(site, "prefill")
    slowest_s = let("prefill on the slowest stage", sum(slowest.values()), "s")
    busy_s = serving_microbatches(job, prompts_in_a_prefill(job)) * slowest_s
    return let("one prefill", busy_s + other_stages_s, "s"), busy_s


def prefills_s(site: ServingSite) -> tuple[Num, Num]:
    """The time to prefill one prompt on its own, and its share of the time of a full pass."""
    note = "Prompts share their passes, and with them the reading of the weights and the launching of kernels."
    share_s = sum(full_prefill(site).values()) / prompts_in_a_full_prefill(site.inputs)
    share_s = let("a prompt's share of a full prefill", share_s, "s", note)
    return let("prefill of a lone prompt", maximum(_prefill_s(site)[0], share_s), "s"), share_s


def lockstep_factor(job: ParallelConfig, batch: Num) -> Num:
    """By how much a prefill's stall grows where groups share experts, and so take their steps together.

    The experts' work is spread over them all, but the rest waits for the group that has the most prompts in that step.
    """
    groups = job.ep * job.expert_tp / job.tp
    if not is_ever(groups > 1):
        return 1
    prompts = let("prompts in a group's step", batch * job.accepted_length / job.output_len)
    # The largest of n Poisson counts: their sum while that is small, and then √(2 ln n) deviations above the mean.
    most = minimum(groups, 1 + sqrt(2 * ln(maximum(groups, 1)) / prompts))
    note = "Groups that share experts step together, so a prefill on one stalls them all."
    return let("stall of groups in lockstep", 1 + job.unrouted_share * (maximum(most, 1) - 1), note=note)


def token_s(job: ParallelConfig, step_s: Num) -> Num:
    """The decode time for each output token.

    With drafts a step gains several tokens (Leviathan, Kalman and Matias 2023, arXiv:2211.17192).
    """
    return let("decode step for each token gained", step_s / job.accepted_length, "s") if job.draft_tokens else step_s


def fixed_batch(site: ServingSite, step_s: Num) -> Service:
    """The service of one pool with no load, where the batch is always full and nothing queues."""
    job = site.inputs.job
    (whole_s, busy_s), prompts, each_s = _prefill_s(site), prompts_in_a_prefill(job), token_s(job, step_s)
    ttft_s = let("time to first token", whole_s, "s", "With no load given, the first token's time has no queueing.")
    stalls_s = 0
    if job.is_continuous:  # Orca (Yu et al. 2022): requests join and leave the batch between steps
        note = "With continuous batching each new request's prefill shares the GPUs, and delays the others' tokens."
        stalls_s = (job.batch - prompts) * busy_s / prompts / job.output_len * lockstep_factor(job, job.batch)
        stalls_s = let("stalls for others' prefills", stalls_s, "s", note)
    tpot_s = let("time per output token", each_s + stalls_s, "s")
    request_s = let("time for a request", ttft_s + (job.output_len - 1) * each_s + job.output_len * stalls_s, "s")
    rate = let("throughput of a replica", job.batch * job.output_len / request_s, "tokens/s")
    return Service(ttft_s, ttft_s, ttft_s, tpot_s, tpot_s, rate, job.batch)
