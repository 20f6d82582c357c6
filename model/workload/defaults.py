"""A job with its defaults filled in."""

from dataclasses import replace
from typing import Any

from ..core.terms import where
from .job import Job, ParallelConfig, Role, ScheduleName
from .model_config import ModelConfig
from .schedules import SCHEDULES
from .totals import unrouted_share

_DEFAULT_SEQ_LEN = 4096
_DEFAULT_MICROBATCHES = 16
# The chance that the first draft token is accepted, and by how much it falls for each one after. That gives 1.85, 2.39
# and 2.69 tokens a step for 1 to 3 drafts, as DeepSeek-R1 gets on InferenceX's prompts.
_FIRST_ACCEPTANCE, _LATER_ACCEPTANCE, _DECAY = 0.85, 0.64, 0.86


def default_expert_tp(tp: Any, ranks_per_stage: Any, ep: Any) -> Any:
    """The tensor degree, where the stage's ranks allow it."""
    return where(ranks_per_stage % (tp * ep) == 0, tp, 1)


def schedule_name(job: Job) -> ScheduleName:
    """Without a pipeline, only GPipe differs from running each micro-batch forward and back in turn."""
    if job.is_serving or (job.pp == 1 and job.schedule != "gpipe"):
        return "1f1b"
    return job.schedule


def default_accepted_length(draft_tokens: int) -> float:
    gained, chance = 1.0, _FIRST_ACCEPTANCE
    for draft in range(draft_tokens):
        gained += chance
        chance *= _LATER_ACCEPTANCE * _DECAY**draft
    return round(gained, 2)


def default_redundant_experts(experts: int, ep: Any) -> Any:
    """The fewest copies with which every rank holds as many experts."""
    return -experts % ep


def _serving_fields(job: Job, model: ModelConfig, ep: int, role: Role) -> dict[str, Any]:
    drafts, redundant = job.speculative_tokens, job.redundant_experts if model.experts else None
    return {
        "role": role,
        "has_load": job.has_load,
        "is_continuous": job.batching == "continuous" or job.has_load,
        "cached_len": min(job.cached_len, job.input_len - 1),  # the last token is always run, for its logits
        "draft_tokens": drafts,
        "mtp_layers": min(drafts, 1),
        "accepted_length": min(job.accepted_length or default_accepted_length(drafts), 1 + drafts),
        "redundant_experts": default_redundant_experts(model.experts, ep) if redundant is None else redundant,
        "overlaps_two_batches": "ep_overlap" in job.features,
        "sends_tokens_once": True,
        "unrouted_share": unrouted_share(model),
    }


def parallel_config(job: Job, model: ModelConfig, has_flash_attention: bool, role: Role = "whole") -> ParallelConfig:
    cp = 1 if job.is_serving else job.cp
    ep = job.ep if model.experts else 1
    vpp = 1 if job.is_serving or job.pp == 1 else SCHEDULES[schedule_name(job)].fixed_vpp or job.vpp
    context = model.context or model.learned_positions or _DEFAULT_SEQ_LEN
    expert_tp = job.expert_tp if model.experts else None
    zero_group = job.zero_group if job.zero else None
    layout = ParallelConfig(
        tp=job.tp,
        pp=job.pp,
        cp=cp,
        dp=job.dp,
        ep=ep,
        expert_tp=expert_tp or default_expert_tp(job.tp, job.tp * cp * job.dp, ep),
        vpp=vpp,
        zero=job.zero,
        zero_group=zero_group or job.dp * cp,
        micro_batch=job.micro_batch,
        global_batch=job.global_batch or _DEFAULT_MICROBATCHES * job.dp * job.micro_batch,
        seq_len=job.seq_len or min(_DEFAULT_SEQ_LEN, context),
        recomputed_share=job.recompute_share if job.recompute == "full" else 0.0,
        recomputes_selectively=job.recompute == "selective",
        recompute_modules=job.recompute_modules,
        finetune="full" if job.is_serving else job.finetune,
        lora_rank=job.lora_rank,
        lora_targets=job.lora_targets,
        optimizer=job.optimizer,
        offload=() if job.is_serving else job.offload,
        mtp_layers=max(model.mtp_layers, 1) if "mtp" in job.features else 0,
        sends_tokens_once=job.dispatcher != "alltoall",
        sequence_parallel=job.tp > 1 and job.sequence_parallel is not False,
        flash_attention=has_flash_attention and job.flash_attention is not False,
        schedule=schedule_name(job),
        expert_imbalance=job.expert_imbalance,
        batch=job.batch,
        input_len=job.input_len,
        output_len=job.output_len,
    )
    return replace(layout, **_serving_fields(job, model, ep, role)) if job.is_serving else layout
