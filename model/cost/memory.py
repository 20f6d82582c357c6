"""What a shard keeps in its GPU's memory."""

from typing import NamedTuple

from ..core.terms import Num, let, maximum, minimum, where
from ..core.units import GIB
from ..workload import parameters
from ..workload.parameters import kv_elements_per_token, kv_heads_held, value_dim
from .precision import Inputs
from .training_compute import local_tokens, logit_bytes, routed_tokens, sequence_shards

_ADAM_BYTES = 8
_MASTER_WEIGHT_BYTES = 4
_GATHERED_LAYERS = 2
_PREFILL_CHUNK_TOKENS = 8192


class Memory(NamedTuple):
    weights_bytes: Num
    gradients_bytes: Num
    optimizer_bytes: Num
    activations_bytes: Num
    kv_cache_bytes: Num
    reserve_bytes: Num


class Held(NamedTuple):
    """The parameters of one rank, before ZeRO. Routed experts have replicas of their own, so they are kept apart."""

    in_layers: Num
    at_ends: Num
    in_experts: Num

    @property
    def dense(self) -> Num:
        return self.in_layers + self.at_ends


def parameters_held(inputs: Inputs) -> Held:
    model, job, stage = inputs.model, inputs.job, inputs.stage
    in_layers = stage.dense_layers * parameters.dense_layer_parameters(model, job.tp)
    in_layers = in_layers + stage.expert_layers * parameters.moe_layer_parameters(model, job.tp)
    at_ends = stage.is_first * parameters.input_parameters(model, job.tp)
    at_ends = at_ends + stage.is_last * parameters.output_parameters(model, job.tp, has_own_copy=job.pp > 1)
    in_experts = stage.expert_layers * model.experts / job.ep * parameters.expert_parameters(model, job.expert_tp)
    return Held(
        let("layer parameters", in_layers), let("end parameters", at_ends), let("expert parameters", in_experts)
    )


def parameters_owned(inputs: Inputs, held: Held, from_zero_stage: int) -> Num:
    """The rank's share of a state that ZeRO divides from this stage on."""
    job = inputs.job
    sharded = held.dense / job.zero_group + held.in_experts / job.expert_dp
    return where(job.zero >= from_zero_stage, sharded, held.dense + held.in_experts)


def gradient_bytes(inputs: Inputs) -> Num:
    """FSDP keeps gradients as wide as the weights; Megatron accumulates them in the stack's format."""
    width = inputs.gpu.bytes_per_activation
    return where(inputs.job.zero == 3, width, maximum(inputs.stack.gradient_bytes, width))


def _saved_by_layer(inputs: Inputs, is_moe: bool) -> tuple[Num, Num, Num]:
    """Bytes that one layer saves for a micro-batch: kept by default, the attention scores, and its MLP's workspace."""
    model, job, width = inputs.model, inputs.job, inputs.gpu.bytes_per_activation
    tokens, heads = local_tokens(job), model.heads / job.tp
    kv_heads = heads if model.is_latent else kv_heads_held(model, job.tp)
    whole = (4 * width + 2 * inputs.stack.dropout) * model.hidden + 2 * width * (model.q_lora_rank + model.kv_lora_rank)
    attention = width * (heads + kv_heads) * (model.head_dim + value_dim(model))
    mlp_width = model.shared_experts * model.expert_ffn if is_moe else model.ffn
    mlp = width * (3 if model.gated_mlp else 2) * tokens * mlp_width / job.tp
    if is_moe:  # with the dispatched copy of each token, and its result
        per_copy = (3 if model.gated_mlp else 2) * model.expert_ffn / job.expert_tp + 2 * model.hidden
        mlp = mlp + width * routed_tokens(inputs, tokens) * per_copy
    scores = 0 if job.flash_attention else (width + (width + 1) * inputs.stack.dropout) * heads * tokens * job.seq_len
    kind = "expert" if is_moe else "dense"
    saved = let(f"saved by a {kind} layer", tokens * (whole / sequence_shards(job) + attention) + mlp, "bytes")
    return saved, let("attention scores", scores, "bytes"), let(f"{kind} MLP workspace", mlp, "bytes")


def _micro_batches_in_flight(inputs: Inputs) -> Num:
    job, stage = inputs.job, inputs.stage
    if job.is_gpipe:
        return let(
            "micro-batches in flight",
            job.num_microbatches,
            note="GPipe holds every micro-batch until the backward pass.",
        )
    interleaved = job.pp + (job.pp - 1 - 2 * stage.stage) / job.vpp
    return let(
        "micro-batches in flight", minimum(job.num_microbatches, where(job.vpp > 1, interleaved, job.pp - stage.stage))
    )


def _activations(inputs: Inputs) -> Num:
    model, job, stage, width = inputs.model, inputs.job, inputs.stage, inputs.gpu.bytes_per_activation
    tokens = local_tokens(job)
    layer_input = let("a layer's input", width * tokens * model.hidden / sequence_shards(job), "bytes")
    stored, working = 0, 0
    for is_moe, layers in ((False, stage.dense_layers), (True, stage.expert_layers))[: 2 if model.experts else 1]:
        saved, scores, workspace = _saved_by_layer(inputs, is_moe)
        per_operation = layer_input + (saved - layer_input) / 3  # every second matmul's output, and attention's
        selective = where(job.zero == 3, per_operation, saved)
        otherwise = where(job.recomputes_some, selective, saved + scores)
        kept = where(job.recomputes_all > 0, layer_input, otherwise)
        stored = stored + layers * (job.recomputes_all * layer_input + (1 - job.recomputes_all) * otherwise)
        working = maximum(working, (layers > 0) * (saved + scores - kept + workspace))
    logits = let("logits", stage.is_last * logit_bytes(inputs) * tokens * model.vocab / job.tp, "bytes")
    in_flight = _micro_batches_in_flight(inputs)
    boundaries = let("pipeline buffers", (job.pp > 1) * 2 * in_flight * layer_input, "bytes")
    stored, working = let("stored for a micro-batch", stored, "bytes"), let("working layer", working, "bytes")
    return let("activations", in_flight * stored + boundaries + working + logits, "bytes")


def training_memory(inputs: Inputs) -> Memory:
    job, stack, width = inputs.job, inputs.stack, inputs.gpu.bytes_per_activation
    held = parameters_held(inputs)
    layer = (held.in_layers + held.in_experts) / inputs.stage.layers_held
    gathered = let(
        "gathered parameters", (job.zero == 3) * (job.zero_group > 1) * (_GATHERED_LAYERS * layer + held.at_ends)
    )
    weights = let("weights", width * (parameters_owned(inputs, held, 3) + gathered), "bytes")
    unreduced = let("gradients not yet reduced", (job.zero >= 2) * (job.zero_group > 1) * layer)
    gradients = let("gradients", gradient_bytes(inputs) * (parameters_owned(inputs, held, 2) + unreduced), "bytes")
    state_bytes = _ADAM_BYTES + _MASTER_WEIGHT_BYTES * (width < 4)
    optimizer = let(
        "optimizer", state_bytes * parameters_owned(inputs, held, 1), "bytes", "Adam, with FP32 master weights."
    )
    activations = _activations(inputs)
    runtime = (stack.runtime_gib + (job.pp > 1) * stack.pipeline_runtime_gib) * GIB
    note = "The reserve is the CUDA context, NCCL's and the framework's buffers, and fragmentation."
    reserve = let(
        "reserve", runtime + stack.fragmentation * (weights + gradients + optimizer + activations), "bytes", note
    )
    return Memory(weights, gradients, optimizer, activations, 0, reserve)


def layer_weight_bytes(inputs: Inputs) -> Num:
    """Of the matrices outside the routed experts, when serving."""
    return (
        inputs.gpu.bytes_per_activation if inputs.model.quantized_layers == "experts" else inputs.gpu.bytes_per_weight
    )


def cached_tokens(inputs: Inputs, context: Num) -> Num:
    """Summed over the stage's layers. A windowed layer stops growing at its window."""
    stage = inputs.stage
    windowed = stage.windowed_layers * minimum(context, inputs.model.sliding_window)
    return let("cached tokens over the layers", (stage.layers_held - stage.windowed_layers) * context + windowed)


def kv_bytes(inputs: Inputs, context: Num) -> Num:
    elements = kv_elements_per_token(inputs.model, inputs.job.tp)
    return let(
        "KV cache of one request",
        cached_tokens(inputs, context) * elements * inputs.gpu.bytes_per_cached_element,
        "bytes",
    )


def serving_memory(inputs: Inputs) -> Memory:
    model, job, gpu = inputs.model, inputs.job, inputs.gpu
    held = parameters_held(inputs)
    weights = held.in_layers * layer_weight_bytes(inputs) + held.in_experts * gpu.bytes_per_weight
    weights = let(
        "weights", weights + held.at_ends * gpu.bytes_per_activation, "bytes", "Embeddings and the head stay wide."
    )
    note = "Room is kept for every request at its full length."
    kv_cache = let("KV cache", job.batch * kv_bytes(inputs, job.input_len + job.output_len), "bytes", note)
    mlp_width = maximum(model.ffn, model.experts_per_token * model.expert_ffn) / job.tp
    workspace = gpu.bytes_per_activation * _PREFILL_CHUNK_TOKENS * (4 * model.hidden + 3 * mlp_width)
    activations = let(
        "activations", workspace, "bytes", f"Prefill works on {_PREFILL_CHUNK_TOKENS:,} tokens at a time."
    )
    return Memory(weights, 0, 0, activations, kv_cache, let("reserve", inputs.serving.runtime_gib * GIB, "bytes"))
