"""The time that a stage computes for one micro-batch."""

from collections.abc import Callable
from typing import NamedTuple

from ..core.terms import Num, let, log2, norm3, sqrt
from ..workload.layers import Block
from ..workload.layers.embedding import Head
from ..workload.layers.layer import Layer
from ..workload.operations import DotProductAttention, Matmul, MemoryPass, Phase
from .data_parallel import parameters_held, parameters_owned
from .inputs import Inputs, micro_batch, over_the_blocks
from .roofline import Kernel, kernel_of

# A backward pass has two products for each of the forward pass's: one for the input's gradient, one for the weights'.
_PASSES = 3
_FLASH_PASSES = 3.5  # its backward pass computes the scores again: five products for the forward pass's two
_TWO_LN_2 = 1.386


class Work(NamedTuple):
    """The whole, and the three parts of it beside which traffic can run."""

    total_s: Num
    dense_s: Num = 0
    attention_s: Num = 0
    experts_s: Num = 0


class _Forward(NamedTuple):
    """One forward pass, by the kind of kernel."""

    dense_s: Num
    attention_s: Num
    experts_s: Num


def kernels_by_layer(inputs: Inputs, phase: Phase) -> dict[Layer, list[Kernel]]:
    """One forward pass of each kind of layer in the model."""
    batch = micro_batch(inputs, phase)
    layers = dict.fromkeys([*(layer for block in inputs.stage.blocks for layer in block.layers), Head()])
    return {
        layer: [kernel_of(inputs, operation, batch) for operation in layer.operations(inputs.model, inputs.job, batch)]
        for layer in layers
    }


def _forward(block: Block, kernels: dict[Layer, list[Kernel]]) -> _Forward:
    dense_s = attention_s = experts_s = 0
    for kernel in (kernel for layer in block.layers for kernel in kernels[layer]):
        match kernel.operation:
            case DotProductAttention():
                attention_s = attention_s + kernel.time_s
            case Matmul(weights="experts") | MemoryPass(kind="experts" | "routing"):
                experts_s = experts_s + kernel.time_s
            case _:
                dense_s = dense_s + kernel.time_s
    dense_s = let(f"{block.name} forward, attention and routed experts aside", dense_s, "s")
    return _Forward(dense_s, attention_s, let("routed experts forward", experts_s, "s"))


def _accumulation_s(inputs: Inputs, block: Block) -> Num:
    """Each micro-batch adds its gradients to the stored ones, or copies them out for ZeRO to reduce."""
    held = sum(sum(layer.parameters(inputs.model, inputs.job)) for layer in block.layers)
    return inputs.stack.gradient_bytes * held / inputs.gpu.memory_bytes_per_s


def _trained_block_s(inputs: Inputs, block: Block, forward: _Forward) -> tuple[Num, Num]:
    """Forward and backward: the block's time, and that of its kernels alone."""
    job, name = inputs.job, block.name
    # Under FSDP "selective" is a policy that keeps every second matmul; elsewhere it repeats only the attention scores.
    per_operation = job.recomputes_selectively * (job.zero == 3) * inputs.kernels.per_operation_recompute
    passes = _PASSES + job.recomputed_share + per_operation
    if job.flash_attention:
        attention_passes = _FLASH_PASSES + job.recomputed_share
    else:
        attention_passes = _PASSES + job.recomputed_share + job.recomputes_selectively
    gpu_s = passes * (forward.dense_s + forward.experts_s) + attention_passes * forward.attention_s
    gpu_s = let(f"{name} on the GPU", gpu_s + _accumulation_s(inputs, block), "s")
    launches = inputs.kernels.expert_launches if block.has_experts else 1
    launch_s = let(f"{name} launches", inputs.stack.launch_ms / 1000 * launches * passes / _PASSES, "s")
    note = "A layer takes a smooth maximum, the cube root of the sum of cubes, of GPU time and CPU launch time."
    return let(name, norm3(gpu_s, launch_s), "s", note), gpu_s


def _trained_head_s(kernels: dict[Layer, list[Kernel]]) -> Num:
    logits, loss = kernels[Head()]
    return let("logits and loss", _PASSES * logits.time_s + loss.time_s, "s")


def _training_work(inputs: Inputs) -> Work:
    stage, kernels, copies = inputs.stage, kernels_by_layer(inputs, "training"), inputs.model_copies
    forward = {block: _forward(block, kernels) for block in stage.blocks}
    layers_s = over_the_blocks(stage, lambda block: _trained_block_s(inputs, block, forward[block])[0])
    # The expected maximum of n normal draws lies about √(2 ln n) deviations above their mean.
    note = "Replicas never run at quite the same speed, and a step waits for the slowest."
    spread = inputs.kernels.replica_spread * sqrt(_TWO_LN_2 * log2(inputs.job.dp))
    total_s = (layers_s + stage.heads * _trained_head_s(kernels)) * let("slowest replica", 1 + spread, note=note)

    def all_passes_s(name: str, of_block: Callable[[Block], Num]) -> Num:
        return let(name, _PASSES * over_the_blocks(stage, of_block) / copies, "s")

    return Work(
        let("compute for a micro-batch", total_s / copies, "s"),
        all_passes_s("dense work", lambda block: forward[block].dense_s),
        all_passes_s("attention's work", lambda block: forward[block].attention_s),
        all_passes_s("the experts' work", lambda block: forward[block].experts_s),
    )


def training_passes_s(inputs: Inputs) -> tuple[Num, Num, Num]:
    """The forward pass, the input's gradient and the weights' gradient: F, B and W (Qi et al. 2023, table 1).

    W has one product for each weight matrix, and adds its result up. Attention has no weights, and recomputation must
    come first, so both fall to B.
    """
    stage, kernels = inputs.stage, kernels_by_layer(inputs, "training")
    logits, loss = kernels[Head()]
    total_s = stage.heads * _trained_head_s(kernels)
    forward_s, weights_s = stage.heads * (logits.time_s + loss.time_s / 2), stage.heads * logits.time_s
    for block, count in stage.blocks.items():
        forward = _forward(block, kernels)
        block_s, gpu_s = _trained_block_s(inputs, block, forward)
        products_s = sum(k.time_s for layer in block.layers for k in kernels[layer] if isinstance(k.operation, Matmul))
        total_s = total_s + count * block_s
        forward_s = forward_s + count * sum(forward) * block_s / gpu_s
        weights_s = weights_s + count * (products_s + _accumulation_s(inputs, block)) * block_s / gpu_s
    return forward_s, total_s - forward_s - weights_s, weights_s


def _serving_work(inputs: Inputs, phase: Phase) -> Work:
    serving, kernels = inputs.serving, kernels_by_layer(inputs, phase)

    def block_s(block: Block) -> Num:
        count = serving.kernels_per_expert_layer if block.has_experts else serving.kernels_per_layer
        gpu_s = sum(kernel.time_s for layer in block.layers for kernel in kernels[layer])
        gpu_s = let(f"{block.name}'s kernels", gpu_s, "s") + count * inputs.gpu.kernel_s
        if phase == "decode":  # it is replayed from a CUDA graph, so the CPU sets no floor
            return let(block.name, gpu_s, "s")
        launch_s = serving.prefill_launch_ms / 1000 * count / serving.kernels_per_layer
        return let(block.name, norm3(gpu_s, launch_s), "s")

    (logits,) = kernels[Head()]
    total_s = over_the_blocks(inputs.stage, block_s) + inputs.stage.heads * logits.time_s
    return Work(let(f"{phase} compute on a stage", total_s, "s"))


def stage_work(inputs: Inputs, phase: Phase) -> Work:
    return _training_work(inputs) if phase == "training" else _serving_work(inputs, phase)


def optimizer_s(inputs: Inputs) -> Num:
    """Adam reads and writes each parameter's state, and is bound by memory."""
    owned = let("parameters updated", parameters_owned(inputs, parameters_held(inputs), from_zero_stage=1))
    return let("optimizer step", inputs.kernels.optimizer_bytes * owned / inputs.gpu.memory_bytes_per_s, "s")
