"""Why a job cannot run on a model, and what is merely unwise."""

import math
from collections.abc import Iterator

from ..core.units import plural
from .defaults import default_redundant_experts
from .frameworks import framework, has_a_short_round
from .job import Job, ParallelConfig
from .model_config import ModelConfig
from .schedules import SCHEDULES
from .traits import undivided_by


def divisors(number: int) -> list[int]:
    small = [size for size in range(1, math.isqrt(number) + 1) if number % size == 0]
    return sorted({*small, *(number // size for size in small)})


def _instead(value: int, valid: list[int]) -> str:
    """The valid values on either side of this one, as in "4 or 8 do"."""
    below, above = [size for size in valid if size < value], [size for size in valid if size > value]
    near = below[-1:] + above[:1]
    return f"{' or '.join(map(str, near))} {'do' if len(near) > 1 else 'does'}"


def valid_tensor_degrees(model: ModelConfig) -> list[int]:
    return [tp for tp in divisors(model.heads) if not undivided_by(model, tp)]


def of_the_prefill_pool(sentence: str) -> str:
    return f"In the prefill pool: {sentence}"


def mesh_problems(model: ModelConfig, job: Job, layout: ParallelConfig) -> Iterator[str]:
    """The problems that leave the ranks without well-defined shards or groups."""
    per_stage = layout.tp * layout.cp * layout.dp
    if per_stage % (layout.ep * layout.expert_tp):
        yield (
            f"The {plural(per_stage, 'rank')} of a stage (TP × CP × DP) do not divide by "
            f"EP {layout.ep} × expert TP {layout.expert_tp}."
        )
    if (layout.dp * layout.cp) % layout.zero_group:
        yield f"DP × CP = {layout.dp * layout.cp} does not divide into ZeRO groups of {layout.zero_group}."
    if layout.pp > model.layers and not job.layers_per_stage:
        yield f"{plural(model.layers, 'layer')} cannot fill {layout.pp} pipeline stages."


def job_problems(model: ModelConfig, job: Job, layout: ParallelConfig) -> Iterator[str]:
    tensor_degrees = valid_tensor_degrees(model)
    if layout.tp not in tensor_degrees:
        heads = undivided_by(model, layout.tp)
        yield f"{heads} do not divide by TP {layout.tp}; {_instead(layout.tp, tensor_degrees)}."
    if job.is_serving and (model.experts + layout.redundant_experts) % layout.ep:
        least = default_redundant_experts(model.experts, layout.ep)
        yield (
            f"{model.experts} experts and {layout.redundant_experts} redundant ones do not divide by EP {layout.ep}; "
            f"{least} or {least + layout.ep} redundant ones do."
        )
    elif model.experts % layout.ep and not job.is_serving:
        yield (
            f"{model.experts} experts do not divide by EP {layout.ep}; {_instead(layout.ep, divisors(model.experts))}."
        )
    if layout.vpp > max(job.layers_per_stage, default=math.ceil(model.layers / layout.pp)):
        yield f"{plural(model.layers, 'layer')} on {layout.pp} stages cannot fill {layout.vpp} chunks a stage."
    if job.is_serving:
        if job.concurrency and job.request_rate:
            yield "A load is either clients (concurrency) or requests a second (request_rate), not both."
    else:
        yield from _training_problems(job, layout)


def _training_problems(job: Job, layout: ParallelConfig) -> Iterator[str]:
    step = layout.dp * layout.micro_batch
    if layout.global_batch % step:
        near = _instead(
            layout.global_batch, [step * n for n in (layout.num_microbatches, layout.num_microbatches + 1) if n]
        )
        yield (
            f"A global batch of {layout.global_batch} does not divide by DP {layout.dp} × micro-batch "
            f"{layout.micro_batch}; {near}."
        )
    if not SCHEDULES[layout.schedule].accepts(layout):
        yield (
            f"{SCHEDULES[layout.schedule].title} needs an even number of stages and of micro-batches, "
            f"not {layout.pp} and {layout.num_microbatches}."
        )
    if layout.seq_len % layout.cp:
        yield f"A sequence of {layout.seq_len} tokens does not divide by CP {layout.cp}."
    if job.precision in ("int8", "int4"):
        yield f"{job.precision} is for serving; train in fp32, tf32, fp16, bf16, fp8 or fp4."


def job_warnings(model: ModelConfig, job: Job, layout: ParallelConfig) -> Iterator[str]:
    if model.layers % (layout.pp * layout.vpp) and not job.layers_per_stage:
        parts = f"{layout.pp} stages" + (f" × {layout.vpp} chunks" if layout.vpp > 1 else "")
        yield f"{model.layers} layers do not divide evenly over {parts}; the fullest stage sets the pace."
    if job.flash_attention and not layout.flash_attention:
        yield "This GPU has no flash attention, so attention is unfused."
    tokens = layout.input_len + layout.output_len if job.is_serving else layout.seq_len
    context = model.context or model.learned_positions
    if context and tokens > context:
        yield f"A sequence of {tokens:,} tokens is beyond the model's context of {context:,}."
    if job.ep > 1 and not model.experts:
        yield f"EP {job.ep} has no effect: the model has no experts."
    if job.vpp > 1 and job.pp == 1 and not job.is_serving:
        yield "Interleaving has no effect without a pipeline."
    elif job.vpp not in (1, layout.vpp) and not job.is_serving:
        title = SCHEDULES[layout.schedule].title
        yield f"{title} has {plural(layout.vpp, 'chunk')} a stage, so vpp = {job.vpp} has no effect."
    if has_a_short_round(layout):
        yield (
            f"Interleaving wants the {layout.num_microbatches} micro-batches to be a multiple of PP {layout.pp}; "
            "the bubble grows."
        )
    if job.is_serving and job.precision is None and model.weights_precision:
        yield f"{model.title} is published in {model.weights_precision}, but the job's precision is left at 16 bits."
    if job.sparsity and not job.is_serving:
        yield "2:4 sparsity applies to serving only."
    if job.framework and not (job.engine or job.training_framework):
        yield f"{job.framework} is not a framework for {job.kind}, so it has no effect."
    yield from (_serving_warnings if job.is_serving else _training_warnings)(model, job, layout)


def _serving_warnings(model: ModelConfig, job: Job, layout: ParallelConfig) -> Iterator[str]:
    if job.cp > 1:
        yield "Context parallelism applies to training only."
    if job.has_load and job.batching == "static":
        yield "Under a load the engine batches continuously, so static batching has no effect."
    if job.cached_len > job.input_len:
        yield f"cached_len is {job.cached_len:,}, but a prompt has only {job.input_len:,} tokens."
    if job.accepted_length and job.accepted_length > layout.accepted_length:
        drafts = plural(job.speculative_tokens, "draft token")
        yield f"With {drafts} a step gains at most {layout.accepted_length:g}, not {job.accepted_length:g}."
    if job.redundant_experts and not model.experts:
        yield "redundant_experts has no effect: the model has no experts."
    if job.concurrency and job.requests and job.requests < job.concurrency:
        yield f"{plural(job.requests, 'request')} keep only so many of the {job.concurrency:,} clients busy."


def _training_warnings(model: ModelConfig, job: Job, layout: ParallelConfig) -> Iterator[str]:
    if job.training_framework:
        yield from framework(job.training_framework).objections(layout)
    if job.prefill:
        yield "A prefill pool applies to serving only."
    if layout.sharding < layout.zero and layout.zero_group > 1:
        yield f"With a pipeline, ZeRO-{job.zero} saves no more than ZeRO-1. Use it only if your framework needs it."
    if job.recompute_modules and job.recompute != "selective":
        yield "recompute_modules has no effect unless recompute is selective."
    if "step_in_backward" in job.features and layout.num_microbatches > 1:
        yield f"An update inside the backward pass cannot add up {layout.num_microbatches} micro-batches."
    if layout.ep > 1 and job.expert_imbalance == 1 and "balanced" not in job.features:
        yield "Tokens are taken to spread evenly over the experts. Real routing is slower by the busiest GPU's excess."
