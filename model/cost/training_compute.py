"""The time that a stage computes for one micro-batch, forward and backward."""

from typing import Any, NamedTuple

from ..core.terms import Num, let, log2, sqrt, where
from ..workload import parameters
from ..workload.parameters import Matrix, attention_matrices, mlp_matrices
from .kernels import (
    Kernel,
    flash_attention,
    linear_flops_per_s,
    memory_pass,
    misalignment,
    smooth_max,
    total_s,
    training_matmul,
    unfused_attention,
    wide_flops_per_s,
)
from .precision import Inputs

_PASSES = 3  # forward, and a backward that costs twice as much
_FLASH_PASSES = 3.5  # its backward computes the scores again
_NORM_AND_RESIDUAL_PASSES = 10
_LOSS_PASSES = 2
_TWO_LN_2 = 1.386


class StageCompute(NamedTuple):
    """The whole, and the three stretches of it that communication can hide behind."""

    total_s: Num
    matmul_s: Num
    attention_s: Num
    expert_s: Num
    kernels: list[Kernel]  # one layer's forward pass, and the logits


def local_tokens(job: Any) -> Num:
    return let("tokens on a rank", job.micro_batch * job.seq_len / job.cp)


def sequence_shards(job: Any) -> Num:
    return where(job.sequence_parallel, job.tp, 1)


def routed_tokens(inputs: Inputs, tokens: Num) -> Num:
    """Token copies that reach the busiest rank's experts."""
    job = inputs.job
    copies = tokens / job.tp * inputs.model.experts_per_token * job.expert_tp * job.expert_imbalance
    return let("routed tokens on a rank", copies, note="Tokens spread evenly over experts, times job.expert_imbalance.")


def _linear(inputs: Inputs, matrices: list[Matrix], tokens: Num) -> list[Kernel]:
    rate = linear_flops_per_s(inputs.gpu)
    return [
        training_matmul(
            inputs,
            matrix,
            tokens / sequence_shards(inputs.job) if matrix.is_replicated else tokens,
            rate / misalignment(inputs.gpu, matrix.rows, matrix.columns),
        )
        for matrix in matrices
    ]


def _activation_passes(model: Any) -> int:
    return 3 if model.gated_mlp else 2


def _elementwise(inputs: Inputs, name: str, elements: Num) -> Kernel:
    return memory_pass(inputs, name, inputs.stack.elementwise_passes * inputs.gpu.bytes_per_activation * elements)


def _routed_experts(inputs: Inputs, tokens: Num) -> list[Kernel]:
    model, job = inputs.model, inputs.job
    routed, width = routed_tokens(inputs, tokens), model.expert_ffn / job.expert_tp
    rate = linear_flops_per_s(inputs.gpu) * inputs.kernels.expert_efficiency
    matmuls = [
        training_matmul(inputs, m, routed, rate, model.experts / job.ep) for m in mlp_matrices(model, "experts", width)
    ]
    return [
        *matmuls,
        _elementwise(inputs, "expert activation", _activation_passes(model) * routed * width),
        memory_pass(inputs, "token routing", inputs.kernels.routing_bytes * routed * model.hidden),
    ]


def _layer_s(inputs: Inputs, name: str, forward_s: Num, attention_s: Num, held: Num, launches: Num) -> Num:
    job, stack = inputs.job, inputs.stack
    # Under FSDP "selective" is a policy that keeps every second matmul; elsewhere it repeats only the attention scores.
    per_operation = job.recomputes_some * (job.zero == 3) * inputs.kernels.per_operation_recompute
    repeats_attention = job.recomputes_all + job.recomputes_some * (not job.flash_attention)
    attention_passes = (_FLASH_PASSES if job.flash_attention else _PASSES) + repeats_attention
    passes = _PASSES + job.recomputes_all + per_operation
    # Each micro-batch adds its gradients to the stored ones, or copies them out for ZeRO to reduce.
    accumulate_s = stack.gradient_bytes * held / inputs.gpu.memory_bytes_per_s
    gpu_s = let(f"{name} on the GPU", passes * forward_s + attention_passes * attention_s + accumulate_s, "s")
    launch_s = let(f"{name} launches", stack.launch_ms / 1000 * launches * passes / _PASSES, "s")
    return let(
        name, smooth_max(gpu_s, launch_s), "s", "A layer takes a smooth maximum of GPU time and CPU launch time."
    )


def stage_compute(inputs: Inputs) -> StageCompute:
    model, job, stage = inputs.model, inputs.job, inputs.stage
    tokens = local_tokens(job)
    attention = (flash_attention if job.flash_attention else unfused_attention)(inputs, tokens, job.seq_len)
    norms = _elementwise(
        inputs, "norms and residuals", _NORM_AND_RESIDUAL_PASSES * tokens * model.hidden / sequence_shards(job)
    )
    projections = _linear(inputs, attention_matrices(model, job.tp), tokens)

    def mlp(name: str, width: Num) -> list[Kernel]:
        activation = _elementwise(inputs, f"{name} activation", _activation_passes(model) * tokens * width)
        return [*_linear(inputs, mlp_matrices(model, name, width), tokens), activation]

    dense = mlp("MLP", model.ffn / job.tp)
    dense_s = total_s("dense layer forward, attention aside", [norms, *projections, *dense])
    held = parameters.dense_layer_parameters(model, job.tp)
    layers_s = stage.dense_layers * _layer_s(inputs, "dense layer", dense_s, attention.time_s, held, 1)
    matmul_s, expert_s, kernels = stage.dense_layers * dense_s, 0, dense
    if model.experts:
        shared = mlp("shared experts", model.shared_experts * model.expert_ffn / job.tp) if model.shared_experts else []
        routed = _routed_experts(inputs, tokens)
        common_s = total_s("expert layer forward, attention and routed experts aside", [norms, *projections, *shared])
        routed_s = total_s("routed experts forward", routed)
        held = parameters.moe_layer_parameters(model, job.tp)
        held += model.experts / job.ep * parameters.expert_parameters(model, job.expert_tp)
        layer_s = _layer_s(
            inputs, "expert layer", common_s + routed_s, attention.time_s, held, inputs.kernels.expert_launches
        )
        layers_s = layers_s + stage.expert_layers * layer_s
        matmul_s, expert_s = matmul_s + stage.expert_layers * common_s, stage.expert_layers * routed_s
        kernels = [*shared, *routed]
    vocabulary = Matrix("logits", model.hidden, model.vocab / job.tp)
    logits = training_matmul(inputs, vocabulary, tokens, wide_flops_per_s(inputs.gpu))
    loss = memory_pass(inputs, "loss", _LOSS_PASSES * logit_bytes(inputs) * tokens * vocabulary.columns)
    head_s = let("logits and loss", _PASSES * logits.time_s + loss.time_s, "s")
    # The expected maximum of n normal draws lies about √(2 ln n) deviations above their mean.
    note = "Replicas never run at quite the same speed, and a step waits for the slowest."
    jitter = let("slowest replica", 1 + inputs.kernels.replica_spread * sqrt(_TWO_LN_2 * log2(job.dp)), note=note)
    return StageCompute(
        let("compute for a micro-batch", (layers_s + stage.is_last * head_s) * jitter, "s"),
        let("matmul stretch", _PASSES * matmul_s, "s"),
        let("attention stretch", _PASSES * stage.layers_held * attention.time_s, "s"),
        let("expert stretch", _PASSES * expert_s, "s"),
        [*projections, attention, *kernels, logits],
    )


def logit_bytes(inputs: Inputs) -> Num:
    return where(inputs.job.zero == 3, inputs.stack.fsdp_logit_bytes, inputs.stack.logit_bytes)
