"""Serving: a prefill pass, a decode step, and the latency and throughput that follow."""

from typing import Any, NamedTuple

from ..core.terms import Num, floor, let, maximum, minimum
from ..workload.parameters import Matrix, attention_matrices, kv_heads_held, mlp_matrices
from .kernels import (
    Kernel,
    attention_flops,
    flash_attention,
    linear_flops_per_s,
    memory_pass,
    serving_matmul,
    smooth_max,
    total_s,
    unfused_attention,
    wide_flops_per_s,
)
from .memory import cached_tokens, kv_bytes, layer_weight_bytes
from .precision import Inputs
from .training import Times
from .training_compute import StageCompute, routed_tokens

_ELEMENTWISE_PASSES = 6


class Latency(NamedTuple):
    ttft_s: Num
    tpot_s: Num
    tokens_per_s: Num


def waves(job: Any, requests: Num) -> Num:
    """A pipeline keeps its stages busy by cutting the requests into this many micro-batches."""
    return let("micro-batches", minimum(job.pp, requests))


def prefill_requests(job: Any) -> Num:
    """A static batch is prefilled together, and so are the requests that continuous batching admits in one step."""
    return let("prompts in a prefill", maximum(job.batch / job.output_len, 1)) if job.is_continuous else job.batch


def _kv_reads(inputs: Inputs) -> Num:
    model = inputs.model
    if model.is_latent or not inputs.stack.repeated_kv_reads:
        return 1
    sharers = model.heads / inputs.job.tp / kv_heads_held(model, inputs.job.tp)
    note = "Older engines fetch a grouped KV head again for each query head, and the L2 cache saves only some of that."
    return let("reads of each KV head", 1 + inputs.stack.repeated_kv_reads * (sharers - 1), note=note)


def _decode_attention(inputs: Inputs, requests: Num) -> Kernel:
    model, job, gpu, layers = inputs.model, inputs.job, inputs.gpu, inputs.stage.layers_held
    context = let("mean context", job.input_len + job.output_len / 2)
    keys = cached_tokens(inputs, context) / layers
    flops = attention_flops(model, requests, keys, job.tp)
    if model.is_latent:  # queries are folded into the latent space, so the cache is never expanded
        flops = 2 * requests * keys * model.heads / job.tp * (2 * model.kv_lora_rank + model.qk_rope)
    moved = let("KV read in a layer", requests * _kv_reads(inputs) * kv_bytes(inputs, context) / layers, "bytes")
    # One query row for each head fills little of a tensor core; latent attention puts all its heads on one key.
    efficiency = gpu.attention_efficiency if model.is_latent else inputs.serving.decode_attention_efficiency
    time_s = smooth_max(flops / (gpu.wide_peak_flops_per_s * efficiency), moved / gpu.memory_bytes_per_s, 2)
    return Kernel("attention", flops, moved, let("attention time", time_s, "s"))


def _routed_experts(inputs: Inputs, tokens: Num) -> list[Kernel]:
    model, job = inputs.model, inputs.job
    choosers = tokens / job.tp * job.expert_tp * job.ep
    touched = let(
        "experts read", model.experts / job.ep * (1 - (1 - model.experts_per_token / model.experts) ** choosers)
    )
    rate = linear_flops_per_s(inputs.gpu) * inputs.kernels.expert_efficiency
    return [
        serving_matmul(inputs, matrix, routed_tokens(inputs, tokens), rate, inputs.gpu.bytes_per_weight, touched)
        for matrix in mlp_matrices(model, "experts", model.expert_ffn / job.expert_tp)
    ]


def _forward(inputs: Inputs, name: str, requests: Num, tokens: Num, attention: Kernel, launch_s: Num) -> StageCompute:
    model, job, stage, gpu, serving = inputs.model, inputs.job, inputs.stage, inputs.gpu, inputs.serving
    rate = wide_flops_per_s(gpu) if model.quantized_layers == "experts" else linear_flops_per_s(gpu)

    def linear(matrices: list[Matrix]) -> list[Kernel]:
        return [serving_matmul(inputs, matrix, tokens, rate, layer_weight_bytes(inputs)) for matrix in matrices]

    def layer_s(kind: str, kernels: list[Kernel], count: Num) -> Num:
        gpu_s = total_s(f"{kind} layer's kernels", [*common, *kernels]) + count * gpu.kernel_s
        return let(f"{kind} layer", smooth_max(gpu_s, launch_s * count / serving.kernels_per_layer), "s")

    norms = memory_pass(
        inputs, "norms and residuals", _ELEMENTWISE_PASSES * gpu.bytes_per_activation * tokens * model.hidden
    )
    common = [*linear(attention_matrices(model, job.tp)), attention, norms]
    mlp = linear(mlp_matrices(model, "MLP", model.ffn / job.tp))
    layers_s = stage.dense_layers * layer_s("dense", mlp, serving.kernels_per_layer)
    if model.experts:
        shared = mlp_matrices(model, "shared experts", model.shared_experts * model.expert_ffn / job.tp)
        mlp = [*linear(shared if model.shared_experts else []), *_routed_experts(inputs, tokens)]
        layers_s = layers_s + stage.expert_layers * layer_s("expert", mlp, serving.kernels_per_expert_layer)
    vocabulary = Matrix("logits", model.hidden, model.vocab / job.tp)
    logits = serving_matmul(inputs, vocabulary, requests, wide_flops_per_s(gpu), gpu.bytes_per_activation)
    total = let(f"{name} compute on a stage", layers_s + stage.is_last * logits.time_s, "s")
    return StageCompute(total, 0, 0, 0, [*common[:-1], *mlp, logits])


def decode_tokens(job: Any) -> Num:
    return let("requests in a micro-batch", job.batch / waves(job, job.batch))


def prefill_tokens(job: Any) -> Num:
    requests = prefill_requests(job)
    return let("prompt tokens in a micro-batch", requests / waves(job, requests) * job.input_len)


def decode_compute(inputs: Inputs) -> StageCompute:
    requests = decode_tokens(inputs.job)
    return _forward(inputs, "decode", requests, requests, _decode_attention(inputs, requests), 0)


def prefill_compute(inputs: Inputs) -> StageCompute:
    job = inputs.job
    tokens = prefill_tokens(job)
    attention = (flash_attention if job.flash_attention else unfused_attention)(inputs, tokens, job.input_len)
    return _forward(
        inputs, "prefill", tokens / job.input_len, tokens, attention, inputs.serving.prefill_launch_ms / 1000
    )


def decode_times(job: Any, slowest: Times, other_stages_s: Num) -> Times:
    """A token must pass every stage, and the slowest stage must serve every micro-batch."""
    count = waves(job, job.batch)
    times = {cause: count * time_s for cause, time_s in slowest.items()}
    busy_s = (count - 1) * sum(slowest.values())
    return times | {"bubble": let("bubble", other_stages_s - minimum(other_stages_s, busy_s), "s")}


def requests_that_fit(room_bytes: Num, request_bytes: Num) -> Num:
    return maximum(floor(room_bytes / request_bytes), 0)


def latency(job: Any, step_s: Num, slowest_prefill_s: Num, other_prefill_s: Num) -> Latency:
    prompts = prefill_requests(job)
    busy_s = waves(job, prompts) * slowest_prefill_s
    note = "The first token's time is one prefill, with no queueing."
    ttft_s = let("time to first token", busy_s + other_prefill_s, "s", note)
    note = "With continuous batching each new request's prefill shares the GPUs, and delays the others' tokens."
    stalls_s = let("stalls for others' prefills", (job.batch - prompts) * busy_s / prompts / job.output_len, "s", note)
    tpot_s = let("time per output token", step_s + job.is_continuous * stalls_s, "s")
    stalled_s = job.is_continuous * job.output_len * stalls_s
    request_s = let("time for a request", ttft_s + (job.output_len - 1) * step_s + stalled_s, "s")
    return Latency(ttft_s, tpot_s, let("throughput", job.dp * job.batch * job.output_len / request_s, "tokens/s"))
