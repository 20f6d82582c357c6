"""The time of one operation: its FLOPs at the arithmetic rate, and its bytes at the memory rate.

This is the roofline model (Williams, Waterman and Patterson 2009), with the rates that kernels really reach.
"""

from typing import NamedTuple

from ..core.terms import Num, let, minimum, norm2, where
from ..workload.operations import DotProductAttention, Matmul, MemoryPass, MicroBatch, Op
from .inputs import Inputs
from .precision import Rates

_TENSOR_CORE_ALIGNMENT = 8


class Kernel(NamedTuple):
    operation: Op
    name: str
    flops: Num
    moved_bytes: Num
    time_s: Num


def kernel_of(inputs: Inputs, operation: Op, batch: MicroBatch) -> Kernel:
    match operation:
        case Matmul():
            return (_training_matmul if batch.is_training else _serving_matmul)(inputs, operation)
        case MemoryPass():
            return _memory_pass(inputs, operation, batch)
        case DotProductAttention() if batch.phase == "decode":
            return _decode_attention(inputs, operation)
        case DotProductAttention():
            return (_flash_attention if inputs.job.flash_attention else _unfused_attention)(inputs, operation, batch)


def _misalignment(gpu: Rates, *widths: Num) -> Num:
    """Tensor cores want sides that are multiples of 8 (NVIDIA's Matrix Multiplication Background User's Guide)."""
    is_ragged = sum(width % _TENSOR_CORE_ALIGNMENT for width in widths) > 0
    return where(is_ragged, gpu.misaligned_slowdown, 1)


def _quantized_flops_per_s(gpu: Rates) -> Num:
    rate = gpu.linear_peak_flops_per_s * gpu.matmul_efficiency * gpu.low_precision_efficiency
    return let("matmul rate", rate, "FLOP/s")


def _unquantized_flops_per_s(gpu: Rates) -> Num:
    return let("unquantized matmul rate", gpu.unquantized_peak_flops_per_s * gpu.matmul_efficiency, "FLOP/s")


def _training_matmul(inputs: Inputs, matmul: Matmul) -> Kernel:
    """The launch, the arithmetic and the operands add up. The last term is what makes small matrices inefficient."""
    gpu, name = inputs.gpu, matmul.name
    if matmul.weights == "head":
        rate = _unquantized_flops_per_s(gpu)
    elif matmul.weights == "experts":
        rate = _quantized_flops_per_s(gpu) * inputs.kernels.expert_efficiency
    else:
        rate = _quantized_flops_per_s(gpu) / _misalignment(gpu, matmul.rows, matmul.columns)
    elements = matmul.tokens * (matmul.rows + matmul.columns) + matmul.copies * matmul.rows * matmul.columns
    moved = let(f"{name} operands", gpu.bytes_per_activation * elements, "bytes")
    flops = matmul.flops
    passes = inputs.kernels.operand_passes
    if gpu.is_quantized and matmul.weights != "head":
        passes = passes + inputs.stack.quantizing_passes
    time_s = gpu.kernel_s + flops / rate + passes * moved / gpu.memory_bytes_per_s
    return Kernel(matmul, name, flops, moved, let(f"{name} time", time_s, "s"))


def served_weight_bytes(inputs: Inputs, weights: str) -> Num:
    """Of one weight. The head and the embedding are never quantized, and some checkpoints quantize only the experts."""
    return inputs.gpu.bytes_per_weight if _is_quantized(inputs, weights) else inputs.gpu.bytes_per_activation


def _is_quantized(inputs: Inputs, weights: str) -> bool:
    return weights == "experts" or (weights == "layer" and inputs.model.quantized_layers == "all")


def _serving_matmul(inputs: Inputs, matmul: Matmul) -> Kernel:
    """With few tokens it takes the time to read the weights, and with many the time to multiply them."""
    gpu, name = inputs.gpu, matmul.name
    rate = _quantized_flops_per_s(gpu) if _is_quantized(inputs, matmul.weights) else _unquantized_flops_per_s(gpu)
    if matmul.weights == "experts":
        rate = rate * inputs.kernels.expert_efficiency
    weight_bytes = matmul.copies * matmul.rows * matmul.columns * served_weight_bytes(inputs, matmul.weights)
    token_bytes = gpu.bytes_per_activation * matmul.tokens * (matmul.rows + matmul.columns)
    flops, moved = matmul.flops, let(f"{name} bytes read", weight_bytes + token_bytes, "bytes")
    time_s = norm2(flops / rate, moved / gpu.memory_bytes_per_s)
    return Kernel(matmul, name, flops, moved, let(f"{name} time", time_s, "s"))


def logit_bytes(inputs: Inputs) -> Num:
    """For each logit, with the copies that the loss makes of it."""
    return where(inputs.job.zero == 3, inputs.stack.fsdp_logit_bytes, inputs.stack.logit_bytes)


def _memory_pass(inputs: Inputs, operation: MemoryPass, batch: MicroBatch) -> Kernel:
    if operation.kind == "experts" and inputs.stack.fuses_experts:  # it happens inside the matmuls
        each_bytes = 0
    elif operation.kind == "routing":
        each_bytes = inputs.kernels.routing_bytes
    elif operation.kind == "loss":
        each_bytes = logit_bytes(inputs)
    elif batch.is_training:
        each_bytes = inputs.stack.elementwise_passes * batch.element_bytes
    else:
        each_bytes = batch.element_bytes
    name = operation.name
    moved = let(f"{name} bytes", each_bytes * operation.elements, "bytes")
    return Kernel(operation, name, 0, moved, let(f"{name} time", moved / inputs.gpu.memory_bytes_per_s, "s"))


def _flash_attention(inputs: Inputs, attention: DotProductAttention, batch: MicroBatch) -> Kernel:
    """The scores never leave the chip, so it is bound by arithmetic (Dao 2023, arXiv:2307.08691)."""
    gpu = inputs.gpu
    # The kernel needs long rows to reach its rate, and context parallelism hands it one piece of a sequence at a time.
    row_tokens = let("tokens in a kernel's row", minimum(2 * attention.keys, batch.context / inputs.job.cp))
    filling = row_tokens / (row_tokens + gpu.attention_half_rate_tokens)
    rate = let("attention rate", gpu.unquantized_peak_flops_per_s * gpu.attention_efficiency * filling, "FLOP/s")
    moved = batch.element_bytes * attention.queries * (2 * attention.heads * attention.key_dim + attention.kv_elements)
    flops = attention.flops
    return Kernel(attention, "attention", flops, moved, let("attention time", gpu.kernel_s + flops / rate, "s"))


def _unfused_attention(inputs: Inputs, attention: DotProductAttention, batch: MicroBatch) -> Kernel:
    """Every score is computed, masked or not, and goes through memory."""
    gpu, flops = inputs.gpu, attention._replace(keys=batch.context).flops
    scores = attention.queries * batch.context * attention.heads
    moved = let("score traffic", inputs.kernels.score_bytes * scores, "bytes")
    time_s = flops * _misalignment(gpu, attention.key_dim) / _unquantized_flops_per_s(gpu)
    time_s = time_s + moved / gpu.memory_bytes_per_s
    return Kernel(attention, "attention", flops, moved, let("attention time", time_s, "s"))


def _decode_attention(inputs: Inputs, attention: DotProductAttention) -> Kernel:
    """Each request reads its whole cache for one query (Pope et al. 2022, arXiv:2211.05102, section 2)."""
    gpu, reads = inputs.gpu, 1
    if inputs.stack.repeated_kv_reads:
        note = "Older engines fetch a grouped KV head again for each query head, and the L2 cache saves only some."
        repeats = inputs.stack.repeated_kv_reads * (attention.heads_per_kv - 1)
        reads = let("reads of each KV head", 1 + repeats, note=note)
    cache_bytes = attention.queries * attention.keys * attention.kv_elements * gpu.bytes_per_cached_element
    flops, moved = attention.flops, let("KV read in a layer", reads * cache_bytes, "bytes")
    # One query row for each head fills little of a tensor core.
    efficiency = gpu.attention_efficiency if attention.has_one_key else inputs.serving.decode_attention_efficiency
    time_s = norm2(flops / (gpu.unquantized_peak_flops_per_s * efficiency), moved / gpu.memory_bytes_per_s)
    return Kernel(attention, "attention", flops, moved, let("attention time", time_s, "s"))
