"""The time of one operation: its FLOPs at the arithmetic rate, and its bytes at the memory rate.

This is the roofline model (Williams, Waterman and Patterson 2009), with the rates that kernels really reach.
"""

from typing import NamedTuple

from ..core.terms import Num, is_ever, let, maximum, minimum, norm2, where
from ..workload.operations import DotProductAttention, KeySelection, Matmul, MemoryPass, MicroBatch, Op, Recurrence
from .inputs import Inputs
from .precision import Rates

_TENSOR_CORE_ALIGNMENT = 8
_TILE_ROWS = 64  # the fewest that the tensor cores multiply at a time
_SCORE_BYTES = 16  # an indexer's score is written in FP32, and read three times to find the best


class Kernel(NamedTuple):
    operation: Op
    name: str
    flops: Num
    moved_bytes: Num
    time_s: Num


def kernel_of(inputs: Inputs, operation: Op, batch: MicroBatch) -> Kernel:
    match operation:
        case Matmul():
            return _training_matmul(inputs, operation) if batch.is_training else _serving_matmul(inputs, operation)
        case MemoryPass():
            return _memory_pass(inputs, operation, batch)
        case Recurrence():
            return _recurrence(inputs, operation, batch)
        case KeySelection():
            return _key_selection(inputs, operation, batch)
        case DotProductAttention() if batch.phase == "decode":
            return _decode_attention(inputs, operation, batch)
        case DotProductAttention() if inputs.job.flash_attention:
            return _flash_attention(inputs, operation, batch)
        case DotProductAttention():
            return _unfused_attention(inputs, operation, batch)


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
    """The width of one weight in serving.

    The head and the embedding are never quantized, and some checkpoints quantize only the experts.
    """
    if _is_left_in_fp8(inputs, weights):
        return 1
    return inputs.gpu.bytes_per_weight if _is_quantized(inputs, weights) else inputs.gpu.bytes_per_activation


def _is_left_in_fp8(inputs: Inputs, weights: str) -> bool:
    """Whether these are the dense matrices that a checkpoint keeps in fp8, beside narrower experts."""
    is_left = weights == "layer" and not _is_quantized(inputs, weights)
    return is_left and inputs.model.dense_weights_fp8 and inputs.gpu.bytes_per_weight <= 1


def _is_quantized(inputs: Inputs, weights: str) -> bool:
    return weights == "experts" or (weights == "layer" and inputs.model.quantized_layers == "all")


def _serving_matmul(inputs: Inputs, matmul: Matmul) -> Kernel:
    """With few tokens it takes the time to read the weights, and with many the time to multiply them."""
    gpu, serving, name = inputs.gpu, inputs.serving, matmul.name
    rate = _quantized_flops_per_s(gpu) if _is_quantized(inputs, matmul.weights) else _unquantized_flops_per_s(gpu)
    if matmul.weights == "experts":
        rate = rate * serving.expert_efficiency
    elif _is_left_in_fp8(inputs, matmul.weights):
        rate = let("fp8 matmul rate", gpu.fp8_peak_flops_per_s * gpu.matmul_efficiency, "FLOP/s")
    weight_bytes = matmul.copies * matmul.rows * matmul.columns * served_weight_bytes(inputs, matmul.weights)
    token_bytes = gpu.bytes_per_activation * matmul.tokens * (matmul.rows + matmul.columns)
    flops, moved = matmul.flops, let(f"{name} bytes read", weight_bytes + token_bytes, "bytes")
    time_s = norm2(flops / rate, moved / gpu.memory_bytes_per_s)
    if gpu.widens_weights and _is_quantized(inputs, matmul.weights):
        time_s = time_s * serving.widening_slowdown
    return Kernel(matmul, name, flops, moved, let(f"{name} time", time_s, "s"))


def logit_bytes(inputs: Inputs) -> Num:
    """The bytes for each logit, with the copies that the loss makes of it."""
    return where(inputs.job.zero == 3, inputs.stack.fsdp_logit_bytes, inputs.stack.logit_bytes)


def _memory_pass(inputs: Inputs, operation: MemoryPass, batch: MicroBatch) -> Kernel:
    if operation.kind == "experts" and inputs.stack.fuses_experts:  # it happens inside the matmuls
        each_bytes = 0
    elif operation.kind == "routing":
        each_bytes = (inputs.kernels if batch.is_training else inputs.serving).routing_bytes
    elif operation.kind == "loss":
        each_bytes = logit_bytes(inputs)
    elif batch.is_training:
        each_bytes = inputs.stack.elementwise_passes * batch.element_bytes
    else:
        each_bytes = batch.element_bytes
    name = operation.name
    moved = let(f"{name} bytes", each_bytes * operation.elements, "bytes")
    return Kernel(operation, name, 0, moved, let(f"{name} time", moved / inputs.gpu.memory_bytes_per_s, "s"))


def _recurrence(inputs: Inputs, recurrence: Recurrence, batch: MicroBatch) -> Kernel:
    """It is bound by memory: in a decode step by the states, and otherwise by what one kernel hands to the next."""
    gpu, name = inputs.gpu, recurrence.name
    if batch.phase == "decode":
        moved = 2 * batch.sequences * recurrence.state_bytes  # read, and written back
    else:
        moved = batch.element_bytes * recurrence.tokens * recurrence.chunk_elements
    flops, moved = recurrence.flops, let(f"{name} bytes", moved, "bytes")
    time_s = norm2(flops / _unquantized_flops_per_s(gpu), moved / gpu.memory_bytes_per_s)
    return Kernel(recurrence, name, flops, moved, let(f"{name} time", time_s, "s"))


def _key_selection(inputs: Inputs, selection: KeySelection, batch: MicroBatch) -> Kernel:
    """The scores are multiplied in fp8, and go through memory. In a decode step each request also reads its keys."""
    gpu, flops = inputs.gpu, selection.flops
    key_elements = (batch.sequences if batch.phase == "decode" else 0) * selection.keys * selection.key_dim
    key_bytes = key_elements * gpu.bytes_per_cached_element
    score_bytes = _SCORE_BYTES * selection.queries * selection.keys
    scoring_s = norm2(flops / (gpu.fp8_peak_flops_per_s * gpu.attention_efficiency), key_bytes / gpu.memory_bytes_per_s)
    time_s = let("indexer's time", scoring_s + score_bytes / gpu.memory_bytes_per_s, "s")
    return Kernel(selection, "indexer", flops, key_bytes + score_bytes, time_s)


def _padding(attention: DotProductAttention) -> Num:
    """A query with keys of its own has only its heads to fill a tile with. So more TP makes it no quicker."""
    return maximum(_TILE_ROWS / attention.heads, 1) if attention.gathers_keys else 1


def _flash_attention(inputs: Inputs, attention: DotProductAttention, batch: MicroBatch) -> Kernel:
    """The scores never leave the chip, so it is bound by arithmetic (Dao 2023, arXiv:2307.08691)."""
    gpu = inputs.gpu
    # The kernel needs long rows to reach its rate, and context parallelism hands it one piece of a sequence at a time.
    row_tokens = let("tokens in a kernel's row", minimum(2 * attention.keys, batch.context / inputs.job.cp))
    filling = row_tokens / (row_tokens + gpu.attention_half_rate_tokens) / _padding(attention)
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


def _decode_attention(inputs: Inputs, attention: DotProductAttention, batch: MicroBatch) -> Kernel:
    """Each request reads its whole cache for one query (Pope et al. 2022, arXiv:2211.05102, section 2)."""
    gpu, reads = inputs.gpu, 1
    if is_ever(inputs.stack.repeated_kv_reads):
        note = "Older engines fetch a grouped KV head again for each query head, and the L2 cache saves only some."
        repeats = inputs.stack.repeated_kv_reads * (attention.heads_per_kv - 1)
        reads = let("reads of each KV head", 1 + repeats, note=note)
    readers = attention.queries if attention.gathers_keys else batch.sequences  # a request's drafts share its keys
    cache_bytes = readers * attention.keys * attention.kv_elements * gpu.bytes_per_cached_element
    flops, moved = attention.flops, let("KV read in a layer", reads * cache_bytes, "bytes")
    # One query row for each head fills little of a tensor core.
    efficiency = inputs.serving.decode_attention_efficiency
    if inputs.job.draft_tokens:
        efficiency = minimum(efficiency * (1 + inputs.job.draft_tokens), gpu.attention_efficiency)
    if attention.has_one_key:
        efficiency = gpu.attention_efficiency
    efficiency = efficiency / _padding(attention)
    time_s = norm2(flops / (gpu.unquantized_peak_flops_per_s * efficiency), moved / gpu.memory_bytes_per_s)
    return Kernel(attention, "attention", flops, moved, let("attention time", time_s, "s"))
