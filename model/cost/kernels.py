"""What one kernel costs: a matrix product, attention, or a pass over memory."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ..core.terms import Num, let, minimum, where
from ..workload.parameters import Matrix, kv_elements_per_token, value_dim
from .precision import Inputs

_TENSOR_CORE_ALIGNMENT = 8


class Kernel(NamedTuple):
    name: str
    flops: Num
    moved_bytes: Num
    time_s: Num


def total_s(name: str, kernels: Iterable[Kernel]) -> Num:
    return let(name, sum(kernel.time_s for kernel in kernels), "s")


def smooth_max(first: Num, second: Num, sharpness: int = 3) -> Num:
    """Two limits that partly overlap. It has no corner, so figures do not jump during a drag."""
    return (first**sharpness + second**sharpness) ** (1 / sharpness)


def misalignment(gpu: Any, *widths: Num) -> Num:
    is_ragged = sum(width % _TENSOR_CORE_ALIGNMENT for width in widths) > 0
    return where(is_ragged, gpu.misaligned_slowdown, 1)


def linear_flops_per_s(gpu: Any) -> Num:
    return let(
        "matmul rate", gpu.linear_peak_flops_per_s * gpu.matmul_efficiency * gpu.narrow_format_efficiency, "FLOP/s"
    )


def wide_flops_per_s(gpu: Any) -> Num:
    return let("wide matmul rate", gpu.wide_peak_flops_per_s * gpu.matmul_efficiency, "FLOP/s")


def training_matmul(inputs: Inputs, matrix: Matrix, tokens: Num, flops_per_s: Num, copies: Num = 1) -> Kernel:
    """`tokens` are shared among `copies` matrices of this shape. Operands count as wide whatever the arithmetic."""
    gpu, (name, rows, columns, _) = inputs.gpu, matrix
    flops = let(f"{name} work", 2 * tokens * rows * columns, "FLOPs")
    moved = let(
        f"{name} operands", gpu.bytes_per_activation * (tokens * (rows + columns) + copies * rows * columns), "bytes"
    )
    time_s = gpu.kernel_s + flops / flops_per_s + inputs.kernels.operand_passes * moved / gpu.memory_bytes_per_s
    return Kernel(name, flops, moved, let(f"{name} time", time_s, "s"))


def serving_matmul(
    inputs: Inputs, matrix: Matrix, tokens: Num, flops_per_s: Num, weight_bytes: Num, copies: Num = 1
) -> Kernel:
    gpu, (name, rows, columns, _) = inputs.gpu, matrix
    flops = let(f"{name} work", 2 * tokens * rows * columns, "FLOPs")
    moved = copies * rows * columns * weight_bytes + gpu.bytes_per_activation * tokens * (rows + columns)
    moved = let(f"{name} bytes read", moved, "bytes")
    return Kernel(
        name, flops, moved, let(f"{name} time", smooth_max(flops / flops_per_s, moved / gpu.memory_bytes_per_s, 2), "s")
    )


def memory_pass(inputs: Inputs, name: str, moved_bytes: Num) -> Kernel:
    moved = let(f"{name} bytes", moved_bytes, "bytes")
    return Kernel(name, 0, moved, let(f"{name} time", moved / inputs.gpu.memory_bytes_per_s, "s"))


def keys_per_query(inputs: Inputs, seq_len: Num) -> Num:
    """The mean over a causal sequence, and over the stage's windowed and full layers."""
    model, stage = inputs.model, inputs.stage
    if not model.sliding_window:
        return let("keys per query", seq_len / 2, note="Attention is causal: half of the scores are computed.")
    window = minimum(model.sliding_window, seq_len)
    windowed = stage.windowed_layers / stage.layers_held
    return let("keys per query", (1 - windowed) * seq_len / 2 + windowed * (window - window * window / (2 * seq_len)))


def attention_flops(model: Any, tokens: Num, keys: Num, tp: Num) -> Num:
    return let("attention work", 2 * tokens * keys * model.heads / tp * (model.head_dim + value_dim(model)), "FLOPs")


def flash_attention(inputs: Inputs, tokens: Num, seq_len: Num) -> Kernel:
    model, gpu, tp = inputs.model, inputs.gpu, inputs.job.tp
    keys = keys_per_query(inputs, seq_len)
    flops = attention_flops(model, tokens, keys, tp)
    # The kernel needs long rows to reach its rate, and context parallelism hands it one piece of a sequence at a time.
    row_tokens = let("tokens in a kernel's row", minimum(2 * keys, seq_len / inputs.job.cp))
    filling = row_tokens / (row_tokens + gpu.attention_half_rate_tokens)
    rate = let("attention rate", gpu.wide_peak_flops_per_s * gpu.attention_efficiency * filling, "FLOP/s")
    moved = (
        gpu.bytes_per_activation * tokens * (2 * model.heads / tp * model.head_dim + kv_elements_per_token(model, tp))
    )
    return Kernel("attention", flops, moved, let("attention time", gpu.kernel_s + flops / rate, "s"))


def unfused_attention(inputs: Inputs, tokens: Num, seq_len: Num) -> Kernel:
    """Every score is computed, masked or not, and goes through memory."""
    model, gpu, tp = inputs.model, inputs.gpu, inputs.job.tp
    flops = attention_flops(model, tokens, seq_len, tp)
    moved = let("score traffic", inputs.kernels.score_bytes * tokens * seq_len * model.heads / tp, "bytes")
    time_s = flops * misalignment(gpu, model.head_dim) / wide_flops_per_s(gpu) + moved / gpu.memory_bytes_per_s
    return Kernel("attention", flops, moved, let("attention time", time_s, "s"))
