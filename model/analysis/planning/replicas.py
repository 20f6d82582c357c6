"""The ways to cut one serving replica, and what each is estimated to do in one pool or in either of two.

A group is the TP × PP GPUs that serve one batch. A team is the groups that share one copy of the experts.
"""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ...core.arrays import Floats
from ...cost.kv_cache import engine_limit, serving_memory, usable_bytes
from ...cost.queueing import Demand, Paces, under_load
from ...cost.serving import decode_step, fixed_batch, prefills_s
from ...workload.defaults import default_redundant_experts
from ...workload.job import Role
from ...workload.rules import valid_tensor_degrees
from .candidates import Columns, Space, expanded
from .estimates import EstimatedSite

SHAPE_KEYS: tuple[str, ...] = ("fill", "tp", "pp", "dp", "ep", "expert_tp")
BATCH_STEP = 2**0.25
_BATCHES = sorted({round(BATCH_STEP**step) for step in range(65)})
_STAGE_COUNTS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)
_WIDE_EP = (2, 4, 8, 12, 16, 24, 32, 36, 48, 64, 72, 96, 128, 144, 192, 256, 288, 320)
_MAX_REDUNDANCY = 1.25  # experts held, over the model's own
_MAX_WIDE_TP, _MAX_WIDE_PP = 4, 2


def _expert_degrees(space: Space, tp: int, pp: int) -> list[int]:
    """Experts cut like the rest, dealt out within the tensor group, or dealt out over several groups."""
    experts = space.model.experts
    if not experts:
        return [1]
    wide = [ep for ep in _WIDE_EP if ep > tp and ep % tp == 0 and tp <= _MAX_WIDE_TP and pp <= _MAX_WIDE_PP]
    usual = [ep for ep in {tp, *wide} if experts + default_redundant_experts(experts, ep) <= _MAX_REDUNDANCY * experts]
    return [ep for ep in space.options("ep", sorted({1, *usual})) if max(ep, tp) % min(ep, tp) == 0]


def shapes(space: Space) -> Columns:
    """Every way to cut one team. Its `dp` is the number of its groups."""
    rows, stage_counts = [], [pp for pp in space.options("pp", _STAGE_COUNTS) if pp <= space.model.layers]
    for fill, tp, pp in product(space.unit_fills(), space.valid("tp", valid_tensor_degrees(space.model)), stage_counts):
        room = len(space.slots(fill))
        degrees = [ep for ep in _expert_degrees(space, tp, pp) if max(tp, ep) * pp <= room]
        rows += [(fill, tp, pp, max(ep // tp, 1), ep, max(tp // ep, 1)) for ep in degrees]
    return dict(zip(SHAPE_KEYS, np.array(rows, dtype=np.intp).reshape(-1, len(SHAPE_KEYS)).T, strict=True))


def with_batches(space: Space, rows: Columns) -> Columns:
    """Under a load, a pinned batch is a pinned load, which only routing can turn into a batch."""
    batches = _BATCHES if space.job.has_load else space.options("batch", _BATCHES)
    return expanded(rows, "batch", rows["pp"], lambda _: batches)


def estimated(space: Space, role: Role, rows: Columns, gpu_kind: int, capacity_bytes: Floats) -> dict[str, Any]:
    """For one group of each row. Under a load its batch is so many clients, none of whom waits for a place."""
    ones, (first_less, last_less) = np.ones_like(rows["tp"]), space.layout.usual_ends
    layouts = rows | {"cp": ones, "vpp": ones, "first_less": first_less * ones, "last_less": last_less * ones}
    if role == "prefill" or "ep" not in space.pinned:
        layouts["redundant_experts"] = default_redundant_experts(space.model.experts, rows["ep"])
    site = EstimatedSite(space._replace(layout=replace(space.layout, role=role)), layouts, gpu_kind)
    memory = serving_memory(site.by_stage)
    allowed_bytes = usable_bytes(site.by_stage, memory, site.of_each_stage(capacity_bytes))
    found = {"memory_bytes": site.longest_s(sum(memory)), "over_bytes": site.longest_s(sum(memory) - allowed_bytes)}
    if role == "prefill":
        return found | dict(zip(("prefill_s", "prompt_s"), prefills_s(site), strict=True))
    batch, step_s = rows["batch"], sum(decode_step(site).values())
    found["is_allowed"] = batch <= engine_limit(site.inputs) if space.job.has_load else batch > 0
    if role == "decode":
        return found | {"step_s": step_s}
    if space.job.has_load:
        service = under_load(
            site.inputs, Demand(batch, None, None), Paces(batch, step_s, step_s, batch, *prefills_s(site))
        )
    else:
        service = fixed_batch(site, step_s)
    found["compute_share"] = site.longest_s(site.work("decode").total_s) / step_s
    return found | {"time_s": service.tpot_s, "ttft_s": service.ttft_s, "tokens_per_s": service.tokens_per_s}
