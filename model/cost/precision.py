"""The number formats that a job gets on a GPU, and the rates that follow."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.units import GB, MICROSECOND, TERA, number_text
from ..hardware.constants import Constants, Stack
from ..hardware.gpu import Gpu
from ..workload.job import Job
from ..workload.model_config import ModelConfig

# The 4-bit formats carry a scale for each block of weights: one byte in 16 (NVFP4), or 2.5 in 128 (AWQ, GPTQ).
BYTES_PER_ELEMENT = {"fp32": 4, "tf32": 4, "fp16": 2, "bf16": 2, "fp8": 1, "int8": 1, "fp4": 4.5 / 8, "int4": 4.16 / 8}
_HALVINGS = {"fp8": 1, "int8": 1, "fp4": 2}


class Formats(NamedTuple):
    weights: str  # as stored
    linear: str  # the arithmetic of the layers' matrices
    wide: str  # the arithmetic of attention and the logits
    kv_cache: str
    is_sparse: bool
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Rates:
    """What the formulas read of a GPU."""

    linear_peak_flops_per_s: float
    wide_peak_flops_per_s: float
    memory_bytes_per_s: float
    matmul_efficiency: float
    narrow_format_efficiency: float
    attention_efficiency: float
    attention_half_rate_tokens: float
    kernel_s: float
    misaligned_slowdown: float
    bytes_per_activation: float
    bytes_per_weight: float
    bytes_per_cached_element: float
    bytes_per_routed_element: float


class Inputs(NamedTuple):
    """Everything that the formulas read. Each may be swapped for its traced twin, to show the working."""

    model: Any  # ModelConfig
    job: Any  # ParallelConfig
    stage: Any  # Stages
    gpu: Any  # Rates
    stack: Any  # Stack
    kernels: Any  # constants.Kernels
    serving: Any  # constants.Serving


def best_wide_format(gpu: Gpu) -> str:
    return next((name for name in ("bf16", "fp16") if getattr(gpu.tflops, name) > gpu.tflops.fp32), "fp32")


def _is_as_published(shape: ModelConfig, job: Job) -> bool:
    return job.is_serving and job.precision is not None and job.precision == shape.weights_precision


def formats_for(gpu: Gpu, shape: ModelConfig, job: Job) -> Formats:
    wide = best_wide_format(gpu)
    wanted = job.precision or wide
    is_weights_only = _is_as_published(shape, job) and shape.weights_only and wanted != "int4"
    warnings = []

    def peak(name: str) -> float:
        return getattr(gpu.tflops, name, 0.0)

    if wanted in ("fp32", "tf32", "fp16", "bf16"):
        usable = wanted == "fp32" or peak(wanted) > peak("fp32")
        linear = wide = wanted if usable else "fp32" if wanted == "tf32" else wide
    elif peak(wanted) > peak(wide) and not is_weights_only:
        linear = wanted
    elif job.is_serving:  # the weights stay narrow and are widened as they are read
        linear = "int8" if wanted == "int4" and wide == "fp32" and peak("int8") else wide
    else:
        linear = "fp8" if wanted == "fp4" and peak("fp8") else wide
    if linear != wanted and wanted != "int4" and not is_weights_only:
        lack = (
            f"runs {wanted} at only {number_text(peak(wanted))} TFLOPS"
            if peak(wanted)
            else f"has no {wanted} arithmetic"
        )
        warnings.append(f"The {gpu.name} {lack}, so it computes in {linear}.")
    is_sparse = job.is_serving and job.sparsity and getattr(gpu.sparse_tflops, linear) > 0
    if job.is_serving and job.sparsity and not is_sparse:
        warnings.append(f"The {gpu.name} has no 2:4 sparsity in {linear}, so the weights are taken as dense.")
    kv_cache = job.kv_precision or ("fp8" if wanted in ("fp8", "fp4") else "fp16")
    return Formats(wanted, linear, wide, kv_cache, is_sparse, tuple(warnings))


def rates_for(gpu: Gpu, shape: ModelConfig, job: Job, stack: Stack, constants: Constants) -> Rates:
    formats = formats_for(gpu, shape, job)
    architecture = constants.architecture(gpu.architecture)
    tuning = constants.serving if job.is_serving else constants.kernels
    speedup = constants.serving.matmul_speedup if job.is_serving else stack.matmul_speedup or 1.0
    vendor_attention = job.is_serving or stack.vendor_attention
    activation_bytes = max(BYTES_PER_ELEMENT[formats.weights], 2)
    weight_bytes = BYTES_PER_ELEMENT[formats.weights] if job.is_serving else activation_bytes
    if _is_as_published(shape, job) and shape.weight_bits:
        weight_bytes = shape.weight_bits / 8
    sends_narrow = formats.linear in ("fp8", "fp4") and (job.is_serving or stack.narrow_dispatch)
    return Rates(
        linear_peak_flops_per_s=getattr(gpu.sparse_tflops if formats.is_sparse else gpu.tflops, formats.linear) * TERA,
        wide_peak_flops_per_s=getattr(gpu.tflops, formats.wide) * TERA,
        memory_bytes_per_s=gpu.memory_GBps * GB * tuning.memory_efficiency,
        matmul_efficiency=min(architecture.matmul_efficiency * speedup, 1.0),
        narrow_format_efficiency=constants.kernels.narrow_efficiency ** _HALVINGS.get(formats.linear, 0),
        attention_efficiency=architecture.attention_efficiency
        if vendor_attention
        else architecture.portable_attention_efficiency,
        attention_half_rate_tokens=architecture.attention_half_rate_tokens,
        kernel_s=architecture.kernel_us * MICROSECOND,
        misaligned_slowdown=architecture.misaligned_slowdown,
        bytes_per_activation=activation_bytes,
        # A 2:4 matrix keeps half of its weights, and two bits of position for each that it keeps.
        bytes_per_weight=weight_bytes / 2 + 1 / 8 if formats.is_sparse else weight_bytes,
        bytes_per_cached_element=BYTES_PER_ELEMENT[formats.kv_cache],
        # Tokens go out to the experts in fp8, and their results come back wide.
        bytes_per_routed_element=(1 + activation_bytes) / 2 if sends_narrow else activation_bytes,
    )
