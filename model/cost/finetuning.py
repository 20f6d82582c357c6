"""LoRA freezes the model, and trains two thin matrices beside each targeted one (Hu et al. 2021, arXiv:2106.09685).

So gradients and optimizer state all but vanish. Activations do not, since the gradient still passes every layer.
QLoRA also stores the frozen matrices in four bits (Dettmers et al. 2023, arXiv:2305.14314).
"""

from collections.abc import Iterable, Iterator

from ..core.terms import Num, let
from ..workload.layers.layer import Layer, Parameters
from ..workload.operations import Matmul, Op
from .inputs import Inputs, micro_batch

ADAPTER_BYTES = 4  # of an adapter's weight, and of its gradient: both stay in FP32


def _adapted(inputs: Inputs, operations: Iterable[Op]) -> Iterator[tuple[Matmul, Num]]:
    """Each matmul that has adapters, with the sum of their input and output widths."""
    for matmul in (each for each in operations if isinstance(each, Matmul)):
        if widths := [matmul.rows + columns for name, columns in matmul.targets if name in inputs.job.lora_targets]:
            yield matmul, sum(widths)


def adapter_parameters(inputs: Inputs, layer: Layer) -> Parameters:
    dense = experts = 0
    for matmul, widths in _adapted(inputs, layer.operations(inputs.model, inputs.job, micro_batch(inputs, "training"))):
        count = matmul.copies * inputs.job.lora_rank * widths
        dense, experts = (dense, experts + count) if matmul.weights == "experts" else (dense + count, experts)
    return Parameters(dense, experts)


def adapters_forward_s(inputs: Inputs, operations: Iterable[Op]) -> Num:
    """They read and write as much as the frozen matrices do, for little arithmetic. Unfused, they do so many times."""
    gpu = inputs.gpu
    elements = sum(matmul.tokens * widths for matmul, widths in _adapted(inputs, operations))
    moved_s = inputs.stack.adapter_passes * gpu.bytes_per_activation * elements / gpu.memory_bytes_per_s
    arithmetic_s = 2 * inputs.job.lora_rank * elements / (gpu.unquantized_peak_flops_per_s * gpu.matmul_efficiency)
    return let("adapters forward", moved_s + arithmetic_s, "s")


def dequantizing_s(inputs: Inputs, parameters: Num) -> Num:
    """QLoRA widens each matrix for every pass: it reads the narrow weights, and writes the wide ones."""
    if inputs.job.finetune != "qlora":
        return 0
    moved = (inputs.gpu.bytes_per_weight + inputs.gpu.bytes_per_activation) * parameters
    return let("widening the weights", moved / inputs.gpu.memory_bytes_per_s, "s")
