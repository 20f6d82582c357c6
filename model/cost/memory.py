"""What a shard keeps in its GPU's memory.

The state is that of Rajbhandari et al. 2020 (arXiv:1910.02054, sections 3 and 5). Not all of it exists at once, so the
peak is that of the fullest moment of a step.
"""

from typing import NamedTuple

from ..core.terms import Num, let, maximum, minimum, where
from ..core.units import GIB
from ..workload.layers.embedding import vocabulary_parameters
from .activations import Activations, activations_of
from .finetuning import ADAPTER_BYTES
from .inputs import Inputs
from .offload import has_gradients_on_host
from .optimizer import (
    gradient_bytes,
    reduced_gradient_bytes,
    state_bytes,
    trained_weight_bytes,
    update_temporary_bytes,
)
from .parameters import Held, owned, parameters_held, parameters_trained, weight_bytes

_LAYERS_AT_HAND = 2  # of what is gathered or fetched layer by layer: the one at work, and the next
# Each of these holds all the tokens of a micro-batch, however many tensor ranks there are.
_TENSOR_BUFFERS = 3  # a layer's whole input, that input's gradient, and its output before the sum
_OVERLAP_BUFFERS = 12  # Transformer Engine's, where it overlaps that traffic


class Memory(NamedTuple):
    weights_bytes: Num
    gradients_bytes: Num
    optimizer_bytes: Num
    activations_bytes: Num
    kv_cache_bytes: Num
    reserve_bytes: Num


class _Moment(NamedTuple):
    """The bytes that come and go during a step, as they stand at one moment of it."""

    gradients: Num
    activations: Num
    temporaries: Num = 0


class _Gradients(NamedTuple):
    """In bytes."""

    stored: Num  # all of them, at the end of a step
    early: Num  # those that exist before the last backward pass
    unreduced: Num  # those on their way to the other replicas, during a backward pass


def _weights(inputs: Inputs, held: Held, trained: Held) -> Num:
    job, gpu, stored = inputs.job, inputs.gpu, weight_bytes(inputs, held)
    at_hand = _LAYERS_AT_HAND * stored.in_a_layer(inputs) + stored.at_ends
    if "weights" in job.offload:
        resident = let("weights at hand", at_hand, "bytes")
    else:
        gathered = let("gathered weights", (job.sharding == 3) * (job.zero_group > 1) * at_hand, "bytes")
        resident = owned(inputs, stored, 3) + gathered
    if job.is_frozen:
        resident = resident + ADAPTER_BYTES * owned(inputs, trained, 3)
    elif gpu.is_quantized:
        cache = (job.sharding < 3) * inputs.stack.fp8_cache_bytes * (held.in_layers + held.in_experts)
        resident = resident + let("quantized copies of the weights", cache, "bytes")
    return let("weights", resident, "bytes")


def _gradients(inputs: Inputs, trained: Held) -> _Gradients:
    job, stack, width, layer = inputs.job, inputs.stack, trained_weight_bytes(inputs), trained.in_a_layer(inputs)
    # A unit's whole gradient, and the copy of it that is being reduced.
    end = minimum(trained.at_ends, vocabulary_parameters(inputs.model, job))
    unit = maximum(layer, (job.sharding == 3) * end)
    unreduced = (job.sharding >= 2) * (job.zero_group > 1) * (width + reduced_gradient_bytes(inputs)) * unit
    if stack.updates_in_backward:
        one_layer = let("gradients of one layer", maximum(unreduced, width * maximum(layer, end)), "bytes")
        return _Gradients(stored=0, early=0, unreduced=one_layer)
    stored = where(has_gradients_on_host(inputs), 0, gradient_bytes(inputs) * owned(inputs, trained, 2))
    stored = stored + stack.gradient_copy_bytes * (trained.dense + trained.in_experts)
    if stack.transformer_engine:  # it keeps a placeholder for the gradient of each shape of matrix
        stored = stored + (job.sharding < 2) * width * trained.in_layers / maximum(inputs.stage.layers_held, 1)
    buckets = let("buckets for gradients", (job.dp * job.cp > 1) * (job.zero > 0) * stack.bucket_gib * GIB, "bytes")
    stored = let(
        "stored gradients", stored + minimum(buckets, 2 * width * (trained.dense + trained.in_experts)), "bytes"
    )
    are_kept = (job.num_microbatches > 1) | ((job.zero < 3) & stack.keeps_gradients)
    return _Gradients(stored, where(are_kept, stored, 0), let("gradients not yet reduced", unreduced, "bytes"))


def _stored_activations(inputs: Inputs, each: Activations, in_flight: Num) -> tuple[Num, Num]:
    """The bytes stored for one micro-batch; and for the others in flight, with the buffers for traffic."""
    job, stack, own = inputs.job, inputs.stack, each.stored
    buffers = let("pipeline buffers", (job.pp > 1) * in_flight * each.boundary, "bytes")  # outputs are freed once sent
    count = _TENSOR_BUFFERS
    if stack.transformer_engine and job.sequence_parallel:
        count = where(stack.tp_overlap > 0, _OVERLAP_BUFFERS, count)
    buffers = buffers + let("tensor buffers", (job.tp > 1) * count * job.sequence_shards * each.boundary, "bytes")
    if "activations" in job.offload:
        return own * minimum(_LAYERS_AT_HAND / maximum(inputs.stage.layers_held, 1), 1), buffers
    return own, (in_flight - 1) * own + buffers


def _fullest(moments: dict[str, _Moment]) -> _Moment:
    fullest, most = _Moment(0, 0), 0
    for when, moment in moments.items():
        note = f"The peak comes {when}."
        named = moment._replace(activations=let("activations", moment.activations, "bytes", note))
        is_fuller = (total := sum(moment)) > most
        fullest = _Moment(*(where(is_fuller, new, old) for new, old in zip(named, fullest, strict=True)))
        most = maximum(total, most)
    return fullest


def runtime_bytes(inputs: Inputs) -> Num:
    """What PyTorch's allocator never sees: the CUDA context, and NCCL's buffers."""
    return (inputs.stack.runtime_gib + (inputs.job.pp > 1) * inputs.stack.pipeline_runtime_gib) * GIB


def training_memory(inputs: Inputs, in_flight: Num) -> Memory:
    """`in_flight` is the most micro-batches whose activations the stage holds at once, which its schedule decides."""
    held, each = parameters_held(inputs), activations_of(inputs)
    trained = parameters_trained(inputs, held)
    gradients = _gradients(inputs, trained)
    own, others = _stored_activations(inputs, each, in_flight)
    is_on_gpu = "optimizer" not in inputs.job.offload
    temporaries = update_temporary_bytes(inputs, trained) if is_on_gpu else 0
    state = state_bytes(inputs, trained) if is_on_gpu else 0
    peak = _fullest(
        {
            "at the loss": _Moment(gradients.early, own + others + each.logits),
            "as a backward pass begins": _Moment(gradients.early + gradients.unreduced, own + others + each.working),
            "as a backward pass ends": _Moment(gradients.stored + gradients.unreduced, others + each.working),
            "in the optimizer's update": _Moment(gradients.stored, 0, temporaries),
        }
    )
    parts = (
        _weights(inputs, held, trained),
        let("gradients", peak.gradients, "bytes"),
        let("optimizer", state + peak.temporaries, "bytes"),
        peak.activations,
    )
    note = "The reserve is the CUDA context, NCCL's buffers, and the blocks that the allocator has cached."
    reserve = runtime_bytes(inputs) + inputs.stack.fragmentation * sum(parts)
    return Memory(*parts, 0, let("reserve", reserve, "bytes", note))
