"""How near a deployment is to its capacity, and which of its parts sets that, in words."""

from collections.abc import Iterator

from ..core.units import number_text, plural, share_text
from ..cost.queueing import NEAR_CAPACITY, OVERLOAD_REQUESTS
from .deployment import Deployment

_MATCHED = 1.1  # pools whose capacities are this close cannot be told apart
_PARTS = {
    "prefill": "The prefill pool limits",
    "decode": "The decode pool limits",
    "kv": "The links between the pools limit",
}


def _limit_text(run: Deployment) -> str:
    reason = "the KV cache holds" if run.limit >= run.cache_limit else "the engine runs"
    return f"{reason} {plural(int(run.limit), 'request')}" + (" on each group" if run.groups > 1 else "")


def _pools_sentence(run: Deployment) -> str:
    capacities, limit = run.capacities_per_s, run.limited_by
    prefill, decode = (number_text(capacities[pool]) for pool in ("prefill", "decode"))
    assert limit
    if limit == "kv":
        return f"{_PARTS[limit]} it to {number_text(capacities[limit])} requests a second."
    if max(capacities["prefill"], capacities["decode"]) < _MATCHED * capacities[limit]:
        return f"The pools are matched: prefill can serve {prefill} requests a second, and decode {decode}."
    own, other = (prefill, f"decode {decode}") if limit == "prefill" else (decode, f"prefill {prefill}")
    return f"{_PARTS[limit]}: it can serve {own} requests a second, and {other}."


def load_sentence(run: Deployment) -> str:
    """Empty where one pool has room for all its load."""
    job, utilisation = run.timing.program.shards.job, float(run.service.utilisation)
    is_overloaded = job.request_rate and utilisation > 1
    arrivals = f"Overloaded: {number_text(job.request_rate or 0)} requests arrive each second"
    if run.prefill:
        return f"{arrivals}. {_pools_sentence(run)}" if is_overloaded else _pools_sentence(run)
    if is_overloaded:
        return f"{arrivals}, and it can serve {number_text(run.requests_per_s)}."
    if job.concurrency and run.demand.clients and run.demand.clients > run.limit:
        waiting = share_text(1 - run.limit / float(run.demand.clients))
        return f"{waiting} of the clients wait for a place: {_limit_text(run)}."
    return ""


def load_warnings(run: Deployment) -> Iterator[str]:
    job, utilisation = run.timing.program.shards.job, float(run.service.utilisation)
    if utilisation > 1:
        requests = job.requests or round((OVERLOAD_REQUESTS + run.limit) * run.groups)
        yield f"It is overloaded, so its queue grows without end. First tokens are timed over {requests:,} requests."
    elif utilisation > NEAR_CAPACITY:
        yield (
            f"It runs at {share_text(utilisation)} of its capacity, where a small error in the step's time makes a "
            "large one in the first token's."
        )
