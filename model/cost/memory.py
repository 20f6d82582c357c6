"""What a shard keeps in its GPU's memory."""

from typing import NamedTuple

from ..core.terms import Num, floor, let, maximum, where
from ..core.units import GIB
from .data_parallel import gradient_bytes, parameters_held, parameters_owned
from .inputs import Inputs, micro_batch, over_the_layers
from .roofline import logit_bytes, served_weight_bytes

_ADAM_BYTES = 8  # two moments in fp32
_MASTER_WEIGHT_BYTES = 4
_GATHERED_LAYERS = 2  # under ZeRO-3: the one at work, and the next
_PREFILL_CHUNK_TOKENS = 8192


class Memory(NamedTuple):
    weights_bytes: Num
    gradients_bytes: Num
    optimizer_bytes: Num
    activations_bytes: Num
    kv_cache_bytes: Num
    reserve_bytes: Num


def _model_state(inputs: Inputs) -> tuple[Num, Num, Num]:
    """Weights, gradients and optimizer state (Rajbhandari et al. 2020, arXiv:1910.02054, sections 3 and 5)."""
    job, element_bytes, held = inputs.job, inputs.gpu.bytes_per_activation, parameters_held(inputs)
    layer = (held.in_layers + held.in_experts) / maximum(inputs.stage.layers_held, 1)
    is_sharded = job.zero_group > 1
    gathered = let("gathered parameters", (job.zero == 3) * is_sharded * (_GATHERED_LAYERS * layer + held.at_ends))
    weights = let("weights", element_bytes * (parameters_owned(inputs, held, 3) + gathered), "bytes")
    unreduced = let("gradients not yet reduced", (job.zero >= 2) * is_sharded * layer)
    gradients = let("gradients", gradient_bytes(inputs) * (parameters_owned(inputs, held, 2) + unreduced), "bytes")
    state_bytes = _ADAM_BYTES + (_MASTER_WEIGHT_BYTES if element_bytes < 4 else 0)
    note = "Adam, with FP32 master weights."
    return weights, gradients, let("optimizer", state_bytes * parameters_owned(inputs, held, 1), "bytes", note)


def _activations(inputs: Inputs, in_flight: Num) -> Num:
    """What the micro-batches in flight have saved, and what one layer needs while it works.

    After Korthikanti et al. 2022, arXiv:2205.05198, sections 4 and 5.
    """
    model, job, stage, batch = inputs.model, inputs.job, inputs.stage, micro_batch(inputs, "training")
    layer_input = batch.element_bytes * batch.tokens * model.hidden / job.sequence_shards
    layer_input = let("a layer's input", layer_input, "bytes")
    stored = working = 0
    for block, count in stage.blocks.items():
        layers = [layer.saved_bytes(model, job, batch) for layer in block.layers]
        saved = let(f"saved by each {block.name}", sum(layer.activations for layer in layers), "bytes")
        scores, workspace = sum(layer.scores for layer in layers), sum(layer.workspace for layer in layers)
        per_operation = layer_input + (saved - layer_input) / 3  # every second matmul's output, and attention's
        kept = where(job.recomputes_selectively, where(job.zero == 3, per_operation, saved), saved + scores)
        stored = stored + count * (job.recomputed_share * layer_input + (1 - job.recomputed_share) * kept)
        recomputed = saved + scores - where(job.recomputed_share > 0, layer_input, kept)
        working = maximum(working, (count > 0) * (recomputed + workspace))
    stored, working = let("stored for a micro-batch", stored, "bytes"), let("working layer", working, "bytes")
    logits = let("logits", stage.heads * logit_bytes(inputs) * batch.tokens * model.vocab / job.tp, "bytes")
    boundaries = let("pipeline buffers", (job.pp > 1) * 2 * in_flight * layer_input, "bytes")  # received, and to send
    return let("activations", in_flight * stored + boundaries + working + logits, "bytes")


def training_memory(inputs: Inputs, in_flight: Num) -> Memory:
    """`in_flight` is the most micro-batches whose activations the stage holds at once, which its schedule decides."""
    stack = inputs.stack
    weights, gradients, optimizer = _model_state(inputs)
    activations = _activations(inputs, in_flight)
    runtime = (stack.runtime_gib + (inputs.job.pp > 1) * stack.pipeline_runtime_gib) * GIB
    note = "The reserve is the CUDA context, NCCL's and the framework's buffers, and fragmentation."
    reserve = runtime + stack.fragmentation * (weights + gradients + optimizer + activations)
    return Memory(weights, gradients, optimizer, activations, 0, let("reserve", reserve, "bytes", note))


def serving_memory(inputs: Inputs) -> Memory:
    model, job, gpu, held = inputs.model, inputs.job, inputs.gpu, parameters_held(inputs)
    weights = (
        held.in_layers * served_weight_bytes(inputs, "layer")
        + held.in_experts * served_weight_bytes(inputs, "experts")
        + held.at_ends * served_weight_bytes(inputs, "head")
    )
    weights = let("weights", weights, "bytes", "Embeddings and the head are not quantized.")
    context = job.input_len + job.output_len
    elements = over_the_layers(inputs.stage, lambda layer: layer.cached_elements(model, job, context))
    request = let("KV cache of one request", elements * gpu.bytes_per_cached_element, "bytes")
    kv_cache = let("KV cache", job.batch * request, "bytes", "Room is kept for every request at its full length.")
    # A token holds its residual, Q, K and V, and the MLP's gate, input and product.
    mlp_width = maximum(model.ffn, model.experts_per_token * model.expert_ffn) / job.tp
    workspace = gpu.bytes_per_activation * _PREFILL_CHUNK_TOKENS * (4 * model.hidden + 3 * mlp_width)
    note = f"Prefill works on {_PREFILL_CHUNK_TOKENS:,} tokens at a time."
    reserve = let("reserve", inputs.serving.runtime_gib * GIB, "bytes")
    return Memory(weights, 0, 0, let("activations", workspace, "bytes", note), kv_cache, reserve)


def requests_that_fit(room_bytes: Num, request_bytes: Num) -> Num:
    return maximum(floor(room_bytes / request_bytes), 0)
