"""The time that a stage computes for one micro-batch."""

from collections.abc import Callable
from typing import NamedTuple

from ..core.terms import Num, let, ln, maximum, norm2, norm3, norm6, sqrt, where
from ..core.units import MICROSECOND
from ..workload.layers import Block
from ..workload.layers.embedding import Head
from ..workload.layers.layer import Layer
from ..workload.operations import DotProductAttention, Matmul, MemoryPass, Phase
from .finetuning import adapters_forward_s, dequantizing_s
from .inputs import Inputs, batch_halves, micro_batch, over_the_blocks
from .recomputation import by_module, by_operation, recomputed_modules
from .roofline import Kernel, kernel_of

# A backward pass has two products for each of the forward pass's: one for the input's gradient, one for the weights'.
_PASSES = 3
_FLASH_PASSES = 3.5  # its backward pass computes the scores again: five products for the forward pass's two


class Work(NamedTuple):
    """The whole, and the three parts of it beside which traffic can run."""

    total_s: Num
    dense_s: Num = 0
    attention_s: Num = 0
    experts_s: Num = 0


class _Forward(NamedTuple):
    """One forward pass of a block, by the kind of kernel."""

    dense_s: Num
    attention_s: Num
    experts_s: Num
    products_s: Num  # the part of dense_s and experts_s that is products with weights
    modules_s: Num  # the part of them that recomputing by module repeats

    @property
    def total_s(self) -> Num:
        return self.dense_s + self.attention_s + self.experts_s


def kernels_by_layer(inputs: Inputs, phase: Phase) -> dict[Layer, list[Kernel]]:
    """One forward pass of each kind of layer in the model."""
    batch = micro_batch(inputs, phase)
    layers = dict.fromkeys([*(layer for block in inputs.stage.blocks for layer in block.layers), Head()])
    return {
        layer: [kernel_of(inputs, operation, batch) for operation in layer.operations(inputs.model, inputs.job, batch)]
        for layer in layers
    }


def _forward(inputs: Inputs, block: Block, kernels: dict[Layer, list[Kernel]]) -> _Forward:
    dense_s = attention_s = experts_s = products_s = modules_s = 0
    modules = recomputed_modules(inputs)
    for layer in block.layers:
        for kernel in kernels[layer]:
            match kernel.operation:
                case DotProductAttention():
                    attention_s = attention_s + kernel.time_s
                    continue
                case Matmul(weights="experts") | MemoryPass(kind="experts" | "routing"):
                    experts_s = experts_s + kernel.time_s
                case _:
                    dense_s = dense_s + kernel.time_s
            if isinstance(kernel.operation, Matmul):
                products_s = products_s + kernel.time_s
            if layer.module in modules or kernel.operation.module in modules:
                modules_s = modules_s + kernel.time_s
    if inputs.job.is_frozen:
        dense_s = dense_s + adapters_forward_s(inputs, (k.operation for layer in block.layers for k in kernels[layer]))
    dense_s = let(f"{block.name} forward, attention and routed experts aside", dense_s, "s")
    products_s = let(f"{block.name}'s products with weights", products_s, "s")
    return _Forward(dense_s, attention_s, let("routed experts forward", experts_s, "s"), products_s, modules_s)


def _parameters(inputs: Inputs, block: Block) -> Num:
    return sum(sum(layer.parameters(inputs.model, inputs.job)) for layer in block.layers)


def _accumulation_s(inputs: Inputs, block: Block) -> Num:
    """The time to add a block's weight gradients to the stored ones, or to copy them out for ZeRO."""
    if inputs.job.is_frozen:
        return 0
    width = inputs.stack.gradient_bytes + inputs.stack.gradient_copy_bytes
    return width * _parameters(inputs, block) / inputs.gpu.memory_bytes_per_s


def _block_on_gpu_s(inputs: Inputs, block: Block, forward: _Forward) -> Num:
    job = inputs.job
    repeats = job.recomputed_share + by_operation(inputs) * inputs.kernels.per_operation_recompute
    if job.flash_attention:
        attention_passes = _FLASH_PASSES + job.recomputed_share
    else:
        repeats_scores = by_operation(inputs) + by_module(inputs) * ("core_attn" in recomputed_modules(inputs))
        attention_passes = _PASSES + job.recomputed_share + repeats_scores
    gpu_s = (_PASSES + repeats) * (forward.dense_s + forward.experts_s) + attention_passes * forward.attention_s
    gpu_s = gpu_s + by_module(inputs) * forward.modules_s + _accumulation_s(inputs, block)
    if job.is_frozen:  # no product for the weights' gradient, and QLoRA widens the weights for each other pass
        gpu_s = gpu_s - forward.products_s + (2 + repeats) * dequantizing_s(inputs, _parameters(inputs, block))
    return let(f"{block.name} on the GPU", gpu_s, "s")


def _with_the_host_s(inputs: Inputs, block: Block, gpu_s: Num) -> Num:
    """The CPU launches kernels ahead of the GPU, so a layer takes about the longer of their two times."""
    job, stack, kernels, name = inputs.job, inputs.stack, inputs.kernels, block.name
    share = (1 - stack.graphed_share) * (_PASSES + job.recomputed_share) / _PASSES
    launch_s = let(f"{name} launches", stack.launch_ms / 1000 * block.kernel_share * share, "s")
    note = "A layer takes a smooth maximum of the GPU's time and the CPU's time to launch its kernels."
    block_s = norm6(gpu_s, launch_s)
    if block.has_experts:  # the CPU must wait to learn each expert's tokens, so less of its time is hidden
        launches = 1 + kernels.launches_per_expert * inputs.model.experts / job.ep
        block_s = norm2(
            block_s, let("the host's work for experts", stack.expert_launch_ms / 1000 * launches * share, "s")
        )
    return let(name, block_s, "s", note)


def _between_passes_s(inputs: Inputs) -> Num:
    """The GPU idles while the CPU fetches a batch, waits for a neighbouring stage, or starts a backward pass."""
    stack = inputs.stack
    return let("the host between passes", (1 - stack.graphed_share) * stack.microbatch_ms / 1000, "s")


def _trained_head_s(inputs: Inputs, kernels: dict[Layer, list[Kernel]]) -> Num:
    logits, loss = kernels[Head()]
    passes = _PASSES - 1 if inputs.job.is_frozen else _PASSES
    return let("logits and loss", (1 + inputs.job.mtp_layers) * (passes * logits.time_s + loss.time_s), "s")


def _training_work(inputs: Inputs) -> Work:
    stage, kernels, copies = inputs.stage, kernels_by_layer(inputs, "training"), inputs.model_copies
    forward = {block: _forward(inputs, block, kernels) for block in stage.blocks}
    layers_s = over_the_blocks(
        stage, lambda block: _with_the_host_s(inputs, block, _block_on_gpu_s(inputs, block, forward[block]))
    )
    # The expected maximum of n normal draws lies about √(2 ln n) deviations above their mean.
    note = "Replicas never run at quite the same speed, and a step waits for the slowest."
    spread = inputs.kernels.replica_spread * sqrt(2 * ln(inputs.job.dp))
    pace = let("slowest replica", 1 + spread, note=note)
    total_s = (layers_s + stage.heads * _trained_head_s(inputs, kernels)) * pace / copies + _between_passes_s(inputs)

    def all_passes_s(name: str, of_block: Callable[[Block], Num]) -> Num:
        return let(name, _PASSES * over_the_blocks(stage, of_block) / copies, "s")

    return Work(
        let("compute for a micro-batch", total_s, "s"),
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
    heads = stage.heads * (1 + inputs.job.mtp_layers)
    total_s, forward_s = stage.heads * _trained_head_s(inputs, kernels), heads * (logits.time_s + loss.time_s / 2)
    weights_s = (0 if inputs.job.is_frozen else heads) * logits.time_s
    for block, count in stage.blocks.items():
        forward = _forward(inputs, block, kernels)
        gpu_s = _block_on_gpu_s(inputs, block, forward)
        block_s = _with_the_host_s(inputs, block, gpu_s)
        total_s = total_s + count * block_s
        forward_s = forward_s + count * forward.total_s * block_s / gpu_s
        if not inputs.job.is_frozen:
            weights_s = weights_s + count * (forward.products_s + _accumulation_s(inputs, block)) * block_s / gpu_s
    return forward_s, total_s - forward_s - weights_s, weights_s


def _launch_s(inputs: Inputs, phase: Phase) -> Num:
    """The CPU's time for a layer of a prefill. Only a short one can be replayed from CUDA graphs."""
    is_graphed = micro_batch(inputs, phase).tokens <= inputs.engine.graphed_tokens
    return where(is_graphed, inputs.serving.graphed_launch_ms, inputs.engine.prefill_launch_ms) / 1000


def _serving_work(inputs: Inputs, phase: Phase) -> Work:
    job, stage, serving, kernels = inputs.job, inputs.stage, inputs.serving, kernels_by_layer(inputs, phase)

    def block_s(block: Block) -> Num:
        count = serving.kernels_per_expert_layer if block.has_experts else serving.kernels_per_layer
        count = count + (block.kernel_share - 1) * serving.kernels_per_layer
        gpu_s = sum(kernel.time_s for layer in block.layers for kernel in kernels[layer])
        gpu_s = let(f"{block.name}'s kernels", gpu_s, "s") + count * inputs.gpu.kernel_s
        if phase == "decode":  # it is replayed from a CUDA graph, so the CPU sets no floor
            return let(block.name, gpu_s, "s")
        return let(block.name, norm3(gpu_s, _launch_s(inputs, phase) * count / serving.kernels_per_layer), "s")

    (logits,) = kernels[Head()]
    layers_s, head_s = over_the_blocks(stage, block_s), logits.time_s
    if phase == "decode" and job.draft_tokens:
        note = "Each draft token takes a layer and the logits. The first such layer is counted among the stage's."
        layer_s = layers_s / maximum(stage.layers_held, 1)
        drafts_s = job.draft_tokens * (logits.time_s + serving.draft_ms / 1000) + (job.draft_tokens - 1) * layer_s
        head_s = head_s + let("drafting", drafts_s, "s", note)
    total_s = batch_halves(job) * (layers_s + stage.heads * head_s)
    if phase == "decode":
        requests = batch_halves(job) * micro_batch(inputs, phase).sequences
        engine_s = inputs.engine.step_ms / 1000 + requests * inputs.engine.sequence_us * MICROSECOND
        total_s = total_s + stage.heads * let("sampling and scheduling", engine_s, "s")
    return Work(let(f"{phase.replace('_', ' ')} compute on a stage", total_s, "s"))


def stage_work(inputs: Inputs, phase: Phase) -> Work:
    return _training_work(inputs) if phase == "training" else _serving_work(inputs, phase)
