"""The batch, latency and throughput that a load gives. Every figure is for one group that decodes.

It all rests on Little's law: the requests in flight are their rate times the time that each stays. In one pool a
prefill stalls every request that is decoding. With two, the prefill pool is a queue of its own in front of the group.
"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.terms import Num, ceil, let, ln, maximum, minimum, sqrt, where
from ..workload.job import Job
from .inputs import Inputs
from .serving import Service, lockstep_factor, token_s

NEAR_CAPACITY = 0.85
OVERLOAD_REQUESTS = 1000  # a queue that grows without end is told after so many, unless `requests` says otherwise
_MIN_DECODING_SHARE = 1e-6  # only at a batch that is too small for the arrivals, which is then not the one chosen
# The 99th percentile of the time per token over its mean, in InferenceX's runs without drafts and with them.
_TPOT_TAIL, _DRAFTED_TPOT_TAIL = 1.05, 1.18


class Demand(NamedTuple):
    """One group's share of the load, which is either clients or a rate."""

    clients: "Num | None"
    requests_per_s: "Num | None"
    requests: "Num | None"  # in all, where the run has an end


class Paces(NamedTuple):
    """How long a group takes over its work."""

    batch: Num
    step_s: Num  # a decode step at that batch
    full_step_s: Num  # and at the limit
    limit: Num  # the most requests that can decode at once
    prefill_s: Num  # of a prompt on its own
    prompt_s: Num  # what each request takes of the group's time, or with two pools of the prefill pool's share for it
    transfer_s: Num = 0  # of a request's KV cache, from one pool to the other


def demand_of(job: Job, groups: Num) -> Demand:
    """An offline queue is a client for each request."""
    requests = job.requests and job.requests / groups
    if job.request_rate:
        return Demand(None, job.request_rate / groups, requests)
    clients = min(filter(None, (job.concurrency, job.requests)), default=None)
    return Demand(clients / groups if clients else job.batch, None, requests)


def _unqueued_s(inputs: Inputs, paces: Paces) -> Num:
    """The first token's time on an engine with room to spare."""
    note = "A new request waits for the step under way, and for one that is already planned."
    time_s = paces.prefill_s + let("waiting for steps", inputs.serving.waiting_steps * paces.step_s, "s", note)
    if inputs.job.role == "whole":
        return time_s
    return time_s + let("hand-over", inputs.serving.handover_ms / 1000 + paces.transfer_s, "s")


def _opening_share(demand: Demand) -> Num:
    if not demand.requests or demand.clients is None:
        return 0
    note = "A benchmark starts all its clients at once, and their first prompts queue."
    return let("share of requests in the opening burst", demand.clients / demand.requests, "share", note)


def running_batch(demand: Demand, clients: Num, limit: Num) -> Num:
    """The requests that one pool runs at once.

    Requests that start together end together, so an offline queue is worked off in equal waves.
    """
    waves = ceil(clients / limit)
    return let("requests running", where(_opening_share(demand) >= 1, clients / waves, minimum(clients, limit)))


def _burst_quantile(share: Num, above: float) -> Num:
    """How far into the burst a quantile lies, if the burst holds the slowest requests."""
    return maximum(1 - above / maximum(share, above), 0)


def _service(inputs: Inputs, ttfts_s: tuple[Num, Num, Num], tpot_s: Num, rate: Num, batch: Num) -> Service:
    mean_s, median_s, tail_s = ttfts_s
    tpot_s = let("time per output token", tpot_s, "s")
    return Service(
        let("time to first token", mean_s, "s"),
        let("median time to first token", median_s, "s"),
        let("99th percentile of the time to first token", tail_s, "s"),
        tpot_s,
        let("its 99th percentile", tpot_s * (_DRAFTED_TPOT_TAIL if inputs.job.draft_tokens else _TPOT_TAIL), "s"),
        let("throughput of a replica", rate * inputs.job.output_len, "tokens/s"),
        batch,
    )


def _drained(inputs: Inputs, rate: Num, opening_share: Num, running_share: Num) -> Num:
    """A run ends with a batch that dwindles, unless it was one wave."""
    return rate / (1 + inputs.serving.drain * opening_share * (1 - opening_share) * running_share)


def _clients_of_one_pool(inputs: Inputs, demand: Demand, clients: Num, paces: Paces) -> Service:
    output_len, opening, each_s = inputs.job.output_len, _opening_share(demand), token_s(inputs.job, paces.step_s)
    batch = running_batch(demand, clients, paces.limit)
    note = "Each new request's prefill shares the GPUs, and delays the others' tokens."
    stall_s = paces.prompt_s * where(opening >= 1, 1, lockstep_factor(inputs.job, batch))  # a wave is in step anyway
    stalls_s = let("stalls for others' prefills", maximum(batch - 1, 0) * stall_s, "s", note)
    # Pollaczek and Khinchine's wait behind other prefills, ρ·p / 2(1 − ρ), where ρ is the share of time in prefill.
    behind_s = minimum(stalls_s / (output_len * each_s + paces.prefill_s), batch - 1) * paces.prompt_s / 2
    first_s = let("first token, once admitted", _unqueued_s(inputs, paces) + maximum(behind_s, 0), "s")
    stay_s = let("time for a request", paces.prefill_s + (output_len - 1) * each_s + stalls_s, "s")
    stay_s = stay_s + where(clients > batch, 0, first_s - paces.prefill_s)  # or another takes its place at once
    place_s = let("wait for a place", (clients / batch - 1) * stay_s, "s")
    # In the burst the j-th prompt waits for those before it. They then stall it half as much while it decodes.
    burst_s = maximum(batch - 1, 0) * paces.prompt_s
    mean_s = first_s + place_s + opening * (burst_s - place_s) / 2
    median_s = first_s + place_s + _burst_quantile(opening, 0.5) * (burst_s - place_s)
    tail_s = first_s + place_s + maximum(_burst_quantile(opening, 0.01) * burst_s, paces.step_s)
    running = batch / clients
    tpot_s = each_s + stalls_s * (1 - opening * running / 2) / output_len
    rate = _drained(inputs, batch / stay_s, opening, running)
    return _service(inputs, (mean_s, median_s, tail_s), tpot_s, rate, batch)


def _clients_of_two_pools(inputs: Inputs, demand: Demand, clients: Num, paces: Paces) -> Service:
    opening, each_s = _opening_share(demand), token_s(inputs.job, paces.step_s)
    first_s, decode_s = _unqueued_s(inputs, paces), let("time decoding", inputs.job.output_len * each_s, "s")
    # A prompt waits P·ρ / 2(1 − ρ) for the prefill pool, and the clients' round trips decide its busy share ρ.
    round_s, work_s = first_s + decode_s, clients * paces.prompt_s
    root = sqrt((round_s - work_s) ** 2 + 2 * work_s * paces.prefill_s)
    busy = let("busy share of the prefill pool", 2 * work_s / (round_s + work_s + root), "share")
    rate = let("requests a second", minimum(busy / paces.prompt_s, paces.limit / decode_s))
    steady_s = let("first token in steady service", clients / rate - decode_s, "s")
    burst_s = let("the opening burst's prefills", maximum(work_s - paces.prefill_s, 0), "s")
    longest_s = maximum(first_s + burst_s, steady_s)
    mean_s = steady_s + opening * ((first_s + longest_s) / 2 - steady_s)
    median_s = steady_s + _burst_quantile(opening, 0.5) * (longest_s - steady_s)
    tail_s = steady_s + maximum(_burst_quantile(opening, 0.01) * (longest_s - steady_s), paces.step_s)
    batch = rate * decode_s
    rate = _drained(inputs, minimum(rate, clients / (mean_s + decode_s)), opening, batch / clients)
    return _service(inputs, (mean_s, median_s, tail_s), each_s, rate, batch)


class _Wait(NamedTuple):
    """Those who have to wait do so for an exponential time."""

    chance: Num
    if_any_s: Num

    def quantile_s(self, above: float) -> Num:
        return self.if_any_s * ln(maximum(self.chance / above, 1))


def _stall_s(inputs: Inputs, paces: Paces, batch: Num) -> Num:
    return paces.prompt_s * lockstep_factor(inputs.job, batch) if inputs.job.role == "whole" else 0


def _arrivals(inputs: Inputs, demand: Demand, arrivals: Num, paces: Paces) -> Service:
    job, is_one_pool = inputs.job, inputs.job.role == "whole"
    full_s = job.output_len * token_s(job, paces.full_step_s) / paces.limit + _stall_s(inputs, paces, paces.limit)
    full_s = let("the group's time for each request, when it is full", full_s, "s")
    capacity = let("requests a second that it can serve", 1 / maximum(full_s, paces.prompt_s))
    requests = demand.requests or OVERLOAD_REQUESTS + paces.limit
    rate = let("requests served a second", minimum(arrivals, capacity))
    busy = let("share of the time in prefill", rate * paces.prompt_s, "share")
    stalled = let("share of the time stalled", rate * _stall_s(inputs, paces, paces.batch), "share")
    tpot_s = token_s(job, paces.step_s) / maximum(1 - stalled, _MIN_DECODING_SHARE)
    # At capacity a queue grows only as the root of its arrivals, so a run never shows the steady state's infinity.
    fullest = 1 - 1 / sqrt(maximum(requests, 4))
    pass_s = paces.prompt_s if is_one_pool else paces.prefill_s
    for_prefill = _Wait(busy, pass_s / (2 * (1 - minimum(busy, fullest))))
    # Sakasegawa's approximation (1977) for many servers, halved since requests take about the same time.
    taken = minimum(rate * full_s, fullest)
    for_a_place = _Wait(taken ** (sqrt(2 * paces.limit + 2) - 1), full_s / (2 * (1 - taken)))
    note = "Past capacity there is no steady state: the queue grows for as long as requests come."
    last_s = let("the last request's wait", maximum(requests - paces.limit, 0) * (1 / rate - 1 / arrivals), "s", note)
    first_s, waits = _unqueued_s(inputs, paces), (for_prefill, for_a_place)
    mean_s = first_s + let("queueing", sum(wait.chance * wait.if_any_s for wait in waits), "s") + last_s / 2
    median_s = first_s + sum(wait.quantile_s(0.5) for wait in waits) + last_s / 2
    tail_s = first_s + paces.step_s + sum(wait.quantile_s(0.01) for wait in waits) + 0.99 * last_s
    service = _service(inputs, (mean_s, median_s, tail_s), tpot_s, rate, rate * job.output_len * tpot_s)
    return service._replace(utilisation=let("arrivals over capacity", arrivals / capacity, "share"))


def _fixed_batch_in_two_pools(inputs: Inputs, paces: Paces) -> Service:
    each_s, first_s = token_s(inputs.job, paces.step_s), _unqueued_s(inputs, paces)
    rate = let("requests a second", minimum(inputs.job.batch / (inputs.job.output_len * each_s), 1 / paces.prompt_s))
    service = _service(inputs, (first_s, first_s, first_s), each_s, rate, inputs.job.batch)
    return service._replace(tpot_p99_s=service.tpot_s)


def under_load(inputs: Inputs, demand: Demand, paces: Paces) -> Service:
    if not inputs.job.has_load:
        return _fixed_batch_in_two_pools(inputs, paces)
    if demand.clients is None:
        assert demand.requests_per_s is not None
        return _arrivals(inputs, demand, demand.requests_per_s, paces)
    serve = _clients_of_one_pool if inputs.job.role == "whole" else _clients_of_two_pools
    return serve(inputs, demand, demand.clients, paces)


def settled_batch(batches: Floats, implied: Floats) -> Floats:
    """The first batch that is as large as the one that its own step time implies. Both lie along the last axis."""
    excess = implied - batches
    is_enough = excess <= 0
    after = np.where(is_enough.any(axis=-1), is_enough.argmax(axis=-1), len(batches) - 1)[..., None]
    before = np.maximum(after - 1, 0)
    above, below = np.take_along_axis(excess, before, -1), np.take_along_axis(excess, after, -1)
    # Between the last batch that is too small and the first that is enough, the excess is taken to be a straight line.
    share = np.clip(above / np.maximum(above - below, 1e-12), 0, 1)
    return (batches[before] + share * (batches[after] - batches[before]))[..., 0]
