"""The number formats that a job gets on a GPU, and the rates that follow."""

from dataclasses import dataclass
from typing import NamedTuple

from ..core.units import GB, MICROSECOND, TERA, number_text
from ..hardware.constants import Architecture, Constants, Stack
from ..hardware.gpu import Gpu
from ..workload.job import Job
from ..workload.model_config import ModelConfig

# The 4-bit formats carry a scale for each block of weights: one byte in 16 (NVFP4), or 2.5 in 128 (AWQ, GPTQ).
BYTES_PER_ELEMENT = {"fp32": 4, "tf32": 4, "fp16": 2, "bf16": 2, "fp8": 1, "int8": 1, "fp4": 4.5 / 8, "int4": 4.16 / 8}
_NF4_BITS = 4.127  # QLoRA's, with a scale for each 64 weights, itself quantized (arXiv:2305.14314, section 3)
_HALVINGS = {"fp8": 1, "int8": 1, "fp4": 2}  # of 16 bits; each costs the matmuls a factor of their efficiency


class Formats(NamedTuple):
    weights: str  # as stored
    linear: str  # the arithmetic of the layers' matrices
    unquantized: str  # the arithmetic of attention and the logits
    kv_cache: str
    is_sparse: bool
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Rates:
    """What the formulas read of a GPU."""

    linear_peak_flops_per_s: float
    unquantized_peak_flops_per_s: float
    fp8_peak_flops_per_s: float  # or the unquantized one, on a GPU without fp8
    memory_bytes_per_s: float
    matmul_efficiency: float
    low_precision_efficiency: float
    attention_efficiency: float
    attention_half_rate_tokens: float
    kernel_s: float
    misaligned_slowdown: float
    bytes_per_activation: float
    is_quantized: bool  # whether the layers' arithmetic is
    widens_weights: bool  # as it reads them, having no arithmetic in their format
    bytes_per_weight: float
    bytes_per_saved_input: float
    bytes_per_cached_element: float
    bytes_per_routed_element: float


def best_16_bit_format(gpu: Gpu) -> str:
    """bf16 or fp16; or fp32, on a GPU that is no faster in either."""
    return next((name for name in ("bf16", "fp16") if getattr(gpu.tflops, name) > gpu.tflops.fp32), "fp32")


def _is_as_published(model: ModelConfig, job: Job) -> bool:
    return job.is_serving and job.precision is not None and job.precision == model.weights_precision


def _peak_tflops(gpu: Gpu, name: str) -> float:
    return getattr(gpu.tflops, name, 0.0)


def _high_precision_format(gpu: Gpu, wanted: str) -> str:
    if wanted in ("tf32", "fp16", "bf16") and _peak_tflops(gpu, wanted) > gpu.tflops.fp32:
        return wanted
    return "fp32" if wanted in ("fp32", "tf32") else best_16_bit_format(gpu)


def _linear_format(gpu: Gpu, job: Job, wanted: str, is_weights_only: bool) -> str:
    fallback = _high_precision_format(gpu, wanted)
    if BYTES_PER_ELEMENT[wanted] >= 2:
        return fallback
    if _peak_tflops(gpu, wanted) > _peak_tflops(gpu, fallback) and not is_weights_only:
        return wanted
    if job.is_serving:  # the weights stay quantized, and are expanded as they are read
        return "int8" if wanted == "int4" and fallback == "fp32" and gpu.tflops.int8 else fallback
    return "fp8" if wanted == "fp4" and gpu.tflops.fp8 else fallback


def formats_for(gpu: Gpu, model: ModelConfig, job: Job, constants: Constants) -> Formats:
    wanted = job.precision or best_16_bit_format(gpu)
    is_weights_only = wanted == "int4" or (_is_as_published(model, job) and model.weights_only)
    linear, warnings = _linear_format(gpu, job, wanted, is_weights_only), []
    if linear != wanted and not is_weights_only:
        peak = _peak_tflops(gpu, wanted)
        lack = f"runs {wanted} at only {number_text(peak)} TFLOPS" if peak else f"has no {wanted} arithmetic"
        warnings.append(f"The {gpu.name} {lack}, so it computes in {linear}.")
    is_sparse = job.is_serving and job.sparsity and getattr(gpu.sparse_tflops, linear) > 0
    if job.is_serving and job.sparsity and not is_sparse:
        warnings.append(f"The {gpu.name} has no 2:4 sparsity in {linear}, so the weights are taken as dense.")
    is_cache_quantized = wanted in ("fp8", "fp4") and constants.engine(job.engine, False).quantizes_cache
    kv_cache = job.kv_precision or ("fp8" if is_cache_quantized else "fp16")
    return Formats(wanted, linear, _high_precision_format(gpu, wanted), kv_cache, is_sparse, tuple(warnings))


def _bytes_per_weight(model: ModelConfig, job: Job, formats: Formats) -> float:
    """Of the layers' matrices. Training keeps them in 16 bits or more, whatever it computes in, but for QLoRA."""
    if not job.is_serving:
        return _NF4_BITS / 8 if job.finetune == "qlora" else max(BYTES_PER_ELEMENT[formats.weights], 2)
    dense_bytes = BYTES_PER_ELEMENT[formats.weights]
    if _is_as_published(model, job) and model.weight_bits:
        dense_bytes = model.weight_bits / 8
    # A 2:4 matrix keeps half of its weights, and two bits of position for each that it keeps.
    return dense_bytes / 2 + 1 / 8 if formats.is_sparse else dense_bytes


def _attention_efficiency(architecture: Architecture, job: Job, stack: Stack, formats: Formats) -> float:
    has_vendor_kernel = job.is_serving or stack.vendor_attention
    efficiency = architecture.attention_efficiency if has_vendor_kernel else architecture.flash_attention_efficiency
    computes_in_fp8 = job.is_serving and formats.kv_cache == "fp8"
    return efficiency * (architecture.fp8_attention_speedup if computes_in_fp8 else stack.attention_speedup)


def rates_for(gpu: Gpu, model: ModelConfig, job: Job, stack: Stack, constants: Constants) -> Rates:
    formats = formats_for(gpu, model, job, constants)
    architecture = constants.architecture(gpu.architecture)
    if job.is_serving:
        memory_efficiency, kernel_us = architecture.serving_memory_efficiency, architecture.serving_kernel_us
        matmul_efficiency = architecture.serving_matmul_efficiency
    else:
        memory_efficiency, kernel_us = constants.kernels.memory_efficiency, architecture.kernel_us
        matmul_efficiency = architecture.matmul_efficiency * stack.matmul_speedup

    is_quantized, linear_bytes = formats.linear in ("fp8", "fp4"), BYTES_PER_ELEMENT[formats.linear]
    activation_bytes = sent_bytes = max(BYTES_PER_ELEMENT[formats.weights], 2)
    if is_quantized and job.is_serving:
        sent_bytes = linear_bytes
    elif is_quantized and stack.fp8_dispatch:
        sent_bytes = BYTES_PER_ELEMENT["fp8"]
    return Rates(
        linear_peak_flops_per_s=getattr(gpu.sparse_tflops if formats.is_sparse else gpu.tflops, formats.linear) * TERA,
        unquantized_peak_flops_per_s=getattr(gpu.tflops, formats.unquantized) * TERA,
        fp8_peak_flops_per_s=(gpu.tflops.fp8 or getattr(gpu.tflops, formats.unquantized)) * TERA,
        memory_bytes_per_s=gpu.memory_GBps * GB * memory_efficiency,
        matmul_efficiency=min(matmul_efficiency, 1.0),
        low_precision_efficiency=constants.kernels.low_precision_efficiency ** _HALVINGS.get(formats.linear, 0),
        attention_efficiency=_attention_efficiency(architecture, job, stack, formats),
        attention_half_rate_tokens=architecture.attention_half_rate_tokens,
        kernel_s=kernel_us * MICROSECOND,
        misaligned_slowdown=architecture.misaligned_slowdown,
        bytes_per_activation=activation_bytes,
        is_quantized=is_quantized,
        widens_weights=job.is_serving and BYTES_PER_ELEMENT[formats.weights] < linear_bytes,
        bytes_per_weight=_bytes_per_weight(model, job, formats),
        bytes_per_saved_input=linear_bytes if is_quantized and stack.transformer_engine else activation_bytes,
        bytes_per_cached_element=BYTES_PER_ELEMENT[formats.kv_cache],
        # Tokens go out to the experts quantized, and their results come back in 16 bits.
        bytes_per_routed_element=(sent_bytes + activation_bytes) / 2,
    )
