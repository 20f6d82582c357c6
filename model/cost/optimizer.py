"""The optimizer: the width of a gradient, the state for each parameter, and the time of the update."""

from typing import NamedTuple

from ..core.terms import Num, let, maximum, minimum, where
from ..core.units import GB
from ..workload.job import OptimizerName
from ..workload.layers.layer import Layer
from ..workload.operations import Matmul
from .finetuning import ADAPTER_BYTES
from .inputs import Inputs, micro_batch, over_the_layers
from .parameters import Held, owned, parameters_held, parameters_trained

_MASTER_WEIGHT_BYTES = 4
_NEWTON_SCHULZ_STEPS = 5


class Optimizer(NamedTuple):
    title: str
    matrix_moment_bytes: float
    end_moment_bytes: float  # for the embedding and the head
    has_master_weights: bool


OPTIMIZERS: dict[OptimizerName, Optimizer] = {
    "adam": Optimizer("Adam", 8, 8, True),  # two moments in FP32 (arXiv:1910.02054, section 3.1)
    "adam-bf16": Optimizer("16-bit Adam", 4, 4, False),
    "adam-8bit": Optimizer("8-bit Adam", 2, 2, False),  # arXiv:2110.02861
    "muon": Optimizer("Muon", 4, 8, True),  # one momentum for a matrix, and Adam for the ends (arXiv:2502.16982)
}


def trained_weight_bytes(inputs: Inputs) -> Num:
    return ADAPTER_BYTES if inputs.job.is_frozen else inputs.gpu.bytes_per_activation


def _master_bytes(inputs: Inputs) -> Num:
    has_master = OPTIMIZERS[inputs.job.optimizer].has_master_weights and trained_weight_bytes(inputs) < 4
    return _MASTER_WEIGHT_BYTES if has_master else 0


def gradient_bytes(inputs: Inputs) -> Num:
    """The width of a stored gradient.

    It is that of the weight, unless gradients are added up for master weights, which FSDP does not do.
    """
    width = trained_weight_bytes(inputs)
    if not _master_bytes(inputs):
        return width
    # A pipeline that was asked for FSDP adds its whole gradients up in the format in which they will be reduced.
    stored = where(inputs.job.zero == 3, inputs.stack.fsdp_gradient_bytes, 0)
    return where(inputs.job.sharding == 3, width, maximum(maximum(inputs.stack.gradient_bytes, stored), width))


def reduced_gradient_bytes(inputs: Inputs) -> Num:
    """The width of a gradient as it is sent to the other replicas."""
    stored = gradient_bytes(inputs)
    return where(inputs.job.zero == 3, maximum(inputs.stack.fsdp_gradient_bytes, stored), stored)


def state_bytes(inputs: Inputs, trained: Held) -> Num:
    """The rank's share of the master weights and the moments."""
    optimizer, master = OPTIMIZERS[inputs.job.optimizer], _master_bytes(inputs)
    matrix, end = master + optimizer.matrix_moment_bytes, master + optimizer.end_moment_bytes
    each = Held(matrix * trained.in_layers, end * trained.at_ends, matrix * trained.in_experts)
    note = f"The optimizer is {optimizer.title}{', with FP32 master weights' if master else ''}."
    return let("optimizer state", owned(inputs, each, 1), "bytes", note)


def update_temporary_bytes(inputs: Inputs, trained: Held) -> Num:
    """Copies of the rank's parameters that exist only during the update. Quantized moments need a fused kernel."""
    if inputs.job.optimizer == "adam-8bit" or inputs.stack.updates_in_backward:
        return 0
    width = _master_bytes(inputs) or trained_weight_bytes(inputs)
    return let("the update's temporaries", inputs.stack.update_copies * width * owned(inputs, trained, 1), "bytes")


def _orthogonalizing_s(inputs: Inputs) -> Num:
    """Each Newton-Schulz step on an a × b matrix, with a ≤ b, is 4a²b + 2a³ FLOPs. The replicas share the matrices."""
    job, gpu, batch = inputs.job, inputs.gpu, micro_batch(inputs, "training")

    def flops(layer: Layer) -> Num:
        total = 0
        for matmul in (each for each in layer.operations(inputs.model, job, batch) if isinstance(each, Matmul)):
            short, long = minimum(matmul.rows, matmul.columns), maximum(matmul.rows, matmul.columns)
            sharers = where(job.zero > 0, job.expert_dp if matmul.weights == "experts" else job.zero_group, 1)
            total = total + matmul.copies * (4 * short * short * long + 2 * short * short * short) / sharers
        return total

    work = let("Newton-Schulz work", _NEWTON_SCHULZ_STEPS * over_the_layers(inputs.stage, flops), "FLOPs")
    return work / (gpu.unquantized_peak_flops_per_s * gpu.matmul_efficiency)


def optimizer_s(inputs: Inputs) -> Num:
    """It reads the gradients, reads and writes its state, and writes the weights. So it is bound by memory."""
    job, trained = inputs.job, parameters_trained(inputs, parameters_held(inputs))
    updated = let("parameters updated", owned(inputs, trained, 1))
    moved = 2 * state_bytes(inputs, trained) + (gradient_bytes(inputs) + trained_weight_bytes(inputs)) * updated
    moved = let("bytes of the update", moved + 2 * update_temporary_bytes(inputs, trained), "bytes")
    if "optimizer" in job.offload:
        time_s = moved / let("the host's rate for each GPU", inputs.kernels.host_update_GBps * GB, "bytes/s")
    else:
        time_s = moved / inputs.gpu.memory_bytes_per_s
    if job.optimizer == "muon" and not job.is_frozen:
        time_s = time_s + _orthogonalizing_s(inputs)
    return let("optimizer step", time_s, "s")
