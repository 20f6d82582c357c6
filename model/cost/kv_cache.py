"""What a serving shard keeps in its GPU's memory, and how many requests an engine has room for."""

from ..core.terms import Num, floor, let, maximum, minimum
from ..core.units import GIB
from .inputs import Inputs, over_the_layers, prompts_in_a_full_prefill
from .memory import Memory
from .parameters import parameters_held
from .roofline import served_weight_bytes

_MAX_WORKSPACE_TOKENS = 16_384
_MAX_PEERS = 3  # more add no channels, and so no buffers


def cache_bytes(inputs: Inputs, context: Num) -> Num:
    """The KV cache and recurrent state of one request that has so many tokens."""
    model, job = inputs.model, inputs.job
    elements = over_the_layers(inputs.stage, lambda layer: layer.cached_elements(model, job, context))
    state = over_the_layers(inputs.stage, lambda layer: layer.state_bytes(model, job))
    return elements * inputs.gpu.bytes_per_cached_element + let("state of one request", state, "bytes")


def _longest_context(inputs: Inputs) -> Num:
    return inputs.job.input_len + (0 if inputs.job.role == "prefill" else inputs.job.output_len)


def request_bytes(inputs: Inputs) -> Num:
    """What each further request adds to the cache."""
    job, context, note = inputs.job, _longest_context(inputs), "Room is kept for every request at its full length."
    if job.has_load and job.role != "prefill" and not inputs.engine.reserves_output:
        context = job.input_len + job.output_len / 2
        note = "Blocks are given out as a request grows (Kwon et al. 2023), so on average it holds half of its output."
    size_bytes = cache_bytes(inputs, context)
    if job.cached_len:
        shared_bytes = cache_bytes(inputs, job.cached_len) - cache_bytes(inputs, 0)
        own_bytes = cache_bytes(inputs, context - job.cached_len)  # a window soon leaves the prefix behind
        size_bytes = maximum(size_bytes - let("a shared prefix, stored once", shared_bytes, "bytes"), own_bytes)
    return let("KV cache of one request", size_bytes, "bytes", note)


def engine_runtime_bytes(inputs: Inputs) -> Num:
    """The CUDA context and graphs, and the buffers for traffic."""
    job, engine = inputs.job, inputs.engine
    peers = minimum(maximum(job.tp, job.ep * job.expert_tp) - 1, _MAX_PEERS)
    return (engine.runtime_gib + peers * engine.peer_gib) * GIB


def _workspace_bytes(inputs: Inputs) -> Num:
    model, job, engine = inputs.model, inputs.job, inputs.engine
    # A token holds its residual, Q, K and V, and the MLP's gate, input and product.
    mlp_width = maximum(model.ffn, model.experts_per_token * model.expert_ffn) / job.tp
    tokens = let("tokens in a step", minimum(engine.max_step_tokens, _MAX_WORKSPACE_TOKENS))
    routed_width = 2 * model.experts_per_token * model.routed_width  # a copy for each of its experts, in and out
    layers = inputs.gpu.bytes_per_activation * tokens * (4 * model.hidden + 3 * mlp_width + routed_width)
    sampler = engine.sampler_bytes * minimum(engine.max_requests, tokens) * model.vocab
    return let("activations", layers + inputs.stage.heads * let("the sampler's logits", sampler, "bytes"), "bytes")


def serving_memory(inputs: Inputs) -> Memory:
    job, held = inputs.job, parameters_held(inputs)
    weights = (
        held.in_layers * served_weight_bytes(inputs, "layer")
        + held.in_experts * served_weight_bytes(inputs, "experts")
        + held.at_ends * served_weight_bytes(inputs, "head")
    )
    weights = let("weights", weights, "bytes", "Embeddings and the head are not quantized.")
    requests = prompts_in_a_full_prefill(inputs) if job.role == "prefill" else job.batch
    kv_cache = maximum(requests, 1) * request_bytes(inputs)
    if job.has_load or job.cached_len:  # there must be room for the shared prefix, and for one request to finish
        kv_cache = kv_cache + cache_bytes(inputs, _longest_context(inputs)) - request_bytes(inputs)
    reserve = let("reserve", engine_runtime_bytes(inputs), "bytes")
    return Memory(weights, 0, 0, _workspace_bytes(inputs), let("KV cache", kv_cache, "bytes"), reserve)


def usable_bytes(inputs: Inputs, memory: Memory, capacity_bytes: Num) -> Num:
    """How much of a GPU the engine lets itself fill. Each means something else by its share."""
    share = inputs.engine.memory_fraction
    if inputs.engine.fraction_of == "static":  # of the whole, for all but the activations
        return minimum(share * capacity_bytes + memory.activations_bytes, capacity_bytes)
    if inputs.engine.fraction_of == "free":  # of what is left for the cache
        fixed_bytes = memory.weights_bytes + memory.activations_bytes + memory.reserve_bytes
        return minimum(fixed_bytes + share * (capacity_bytes - fixed_bytes), capacity_bytes)
    return share * capacity_bytes


def requests_that_fit(room_bytes: Num, each_bytes: Num) -> Num:
    return maximum(floor(room_bytes / each_bytes), 0)


def engine_limit(inputs: Inputs) -> Num:
    """The most requests that it runs on a group, whatever the memory. Each takes its tokens from a step's budget."""
    by_tokens = floor(inputs.engine.max_step_tokens / (1 + inputs.job.draft_tokens)) * inputs.job.pp
    return maximum(minimum(inputs.engine.max_requests, by_tokens), 1)
