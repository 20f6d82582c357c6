"""Serving: a decode step, a prefill pass, and the latency and throughput that follow. No traffic overlaps compute."""

from typing import NamedTuple

from ..core.terms import Num, let, minimum
from ..workload.operations import Phase
from .inputs import prompts_in_a_prefill, serving_microbatches
from .site import Site, Times


class Latency(NamedTuple):
    ttft_s: Num
    tpot_s: Num
    replica_tokens_per_s: Num


def _slowest_and_others(site: Site, phase: Phase) -> tuple[Times, Num]:
    return site.slowest_and_others({"compute": site.work(phase).total_s} | site.traffic_s(phase), phase)


def decode_step(site: Site) -> Times:
    """A token must pass every stage, and the slowest stage must serve every micro-batch. The longer of these counts."""
    job = site.inputs.job
    slowest, other_stages_s = _slowest_and_others(site, "decode")
    count = serving_microbatches(job, job.batch)
    times: Times = {cause: count * time_s for cause, time_s in slowest.items()}
    busy_s = (count - 1) * sum(slowest.values())  # while one micro-batch is on the other stages
    times["bubble"] = let("bubble", other_stages_s - minimum(other_stages_s, busy_s), "s")
    return site.with_link_waits(times)


def latency(site: Site, decode_step_s: Num) -> Latency:
    job = site.inputs.job
    slowest, other_stages_s = _slowest_and_others(site, "prefill")
    prompts = prompts_in_a_prefill(job)
    busy_s = serving_microbatches(job, prompts) * let("prefill on the slowest stage", sum(slowest.values()), "s")
    note = "The first token's time is one prefill, with no queueing."
    ttft_s = let("time to first token", busy_s + other_stages_s, "s", note)
    stalls_s = 0
    if job.is_continuous:  # Orca (Yu et al. 2022): requests join and leave the batch between steps
        note = "With continuous batching each new request's prefill shares the GPUs, and delays the others' tokens."
        stalls_s = (job.batch - prompts) * busy_s / prompts / job.output_len
        stalls_s = let("stalls for others' prefills", stalls_s, "s", note)
    tpot_s = let("time per output token", decode_step_s + stalls_s, "s")
    request_s = ttft_s + (job.output_len - 1) * decode_step_s + job.output_len * stalls_s
    rate = job.batch * job.output_len / let("time for a request", request_s, "s")
    return Latency(ttft_s, tpot_s, let("throughput of a replica", rate, "tokens/s"))
