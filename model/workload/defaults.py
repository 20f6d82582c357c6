"""A job with its defaults filled in."""

from typing import Any

from ..core.terms import where
from .job import Job, ParallelConfig, ScheduleName
from .model_config import ModelConfig
from .schedules import SCHEDULES

_DEFAULT_SEQ_LEN = 4096
_DEFAULT_MICROBATCHES = 16


def default_expert_tp(tp: Any, ranks_per_stage: Any, ep: Any) -> Any:
    """The tensor degree, where the stage's ranks allow it."""
    return where(ranks_per_stage % (tp * ep) == 0, tp, 1)


def schedule_name(job: Job) -> ScheduleName:
    """Without a pipeline, only GPipe differs from running each micro-batch forward and back in turn."""
    if job.is_serving or (job.pp == 1 and job.schedule != "gpipe"):
        return "1f1b"
    return job.schedule


def parallel_config(job: Job, model: ModelConfig, has_flash_attention: bool) -> ParallelConfig:
    cp = 1 if job.is_serving else job.cp
    ep = job.ep if model.experts else 1
    vpp = 1 if job.is_serving or job.pp == 1 else SCHEDULES[schedule_name(job)].fixed_vpp or job.vpp
    context = model.context or model.learned_positions or _DEFAULT_SEQ_LEN
    return ParallelConfig(
        tp=job.tp,
        pp=job.pp,
        cp=cp,
        dp=job.dp,
        ep=ep,
        expert_tp=(model.experts and job.expert_tp) or default_expert_tp(job.tp, job.tp * cp * job.dp, ep),
        vpp=vpp,
        zero=job.zero,
        zero_group=(job.zero and job.zero_group) or job.dp * cp,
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
        mtp_layers=max(model.mtp_layers, 1) if "mtp" in job.features and not job.is_serving else 0,
        sends_tokens_once=job.dispatcher != "alltoall",
        sequence_parallel=job.tp > 1 and job.sequence_parallel is not False,
        flash_attention=has_flash_attention and job.flash_attention is not False,
        schedule=schedule_name(job),
        expert_imbalance=job.expert_imbalance,
        batch=job.batch,
        input_len=job.input_len,
        output_len=job.output_len,
        is_continuous=job.batching == "continuous",
    )
