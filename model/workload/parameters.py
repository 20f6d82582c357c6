"""Exact parameter counts, for the whole model or for one tensor-parallel slice of it."""

from typing import Any, NamedTuple

from ..core.terms import Num, let, maximum
from .model_config import ModelConfig


class Matrix(NamedTuple):
    """A weight matrix as one rank holds it."""

    name: str
    rows: Num
    columns: Num
    is_replicated: bool = False


def kv_heads_held(model: Any, tp: Num) -> Num:
    return let(
        "KV heads held", maximum(model.kv_heads / tp, 1), note="KV heads are replicated once TP exceeds their number."
    )


def value_dim(model: Any) -> Num:
    return model.v_head_dim if model.is_latent else model.head_dim


def attention_matrices(model: Any, tp: Num) -> list[Matrix]:
    heads = model.heads / tp
    output = Matrix("attention output", heads * value_dim(model), model.hidden)
    if not model.is_latent:
        return [Matrix("QKV", model.hidden, (heads + 2 * kv_heads_held(model, tp)) * model.head_dim), output]
    return [
        Matrix("latent down", model.hidden, model.q_lora_rank + model.kv_lora_rank + model.qk_rope, is_replicated=True),
        Matrix("query up", model.q_lora_rank or model.hidden, heads * (model.qk_nope + model.qk_rope)),
        Matrix("KV up", model.kv_lora_rank, heads * (model.qk_nope + model.v_head_dim)),
        output,
    ]


def mlp_matrices(model: Any, name: str, width: Num) -> list[Matrix]:
    return [
        Matrix(f"{name} up", model.hidden, (2 if model.gated_mlp else 1) * width),
        Matrix(f"{name} down", width, model.hidden),
    ]


def _size(matrices: list[Matrix]) -> Num:
    return sum(matrix.rows * matrix.columns for matrix in matrices)


def _norm(model: Any) -> Num:
    return (2 if model.has_norm_bias else 1) * model.hidden


def _mlp(model: Any, width: Num) -> Num:
    matrices = mlp_matrices(model, "MLP", width)
    return _size(matrices) + (sum(matrix.columns for matrix in matrices) if model.biases in ("mlp", "all") else 0)


def attention_parameters(model: Any, tp: Num) -> Num:
    """With the layer's norms, which every tensor rank holds whole."""
    matrices = attention_matrices(model, tp)
    count = _size(matrices) + model.norms_per_layer * _norm(model)
    count += matrices[0].columns * (model.biases in ("qkv", "attention", "all"))
    count += model.hidden * (model.biases in ("attention", "all"))
    count += (model.q_lora_rank + model.kv_lora_rank) * model.is_latent
    count += 2 * model.head_dim * model.qk_norm + model.heads / tp * model.attention_sinks
    return let("attention and norm parameters", count)


def dense_layer_parameters(model: Any, tp: Num) -> Num:
    return let("parameters of a dense layer", attention_parameters(model, tp) + _mlp(model, model.ffn / tp))


def moe_layer_parameters(model: Any, tp: Num) -> Num:
    """All but the routed experts."""
    if not model.experts:
        return 0
    router = model.experts * (model.hidden + (model.router_bias or model.biases == "all"))
    shared = model.shared_experts * _mlp(model, model.expert_ffn / tp)
    return let("parameters of an expert layer, routed experts aside", attention_parameters(model, tp) + router + shared)


def expert_parameters(model: Any, expert_tp: Num) -> Num:
    return let("parameters of one expert", _mlp(model, model.expert_ffn / expert_tp)) if model.experts else 0


def vocabulary_parameters(model: Any, tp: Num) -> Num:
    return let("vocabulary matrix", model.vocab * (model.embedding_dim or model.hidden) / tp)


def _projection(model: Any) -> Num:
    return model.embedding_dim * model.hidden if model.embedding_dim not in (0, model.hidden) else 0


def input_parameters(model: Any, tp: Num) -> Num:
    extras = model.learned_positions * model.hidden + _norm(model) * model.embedding_norm + _projection(model)
    return let("embedding parameters", vocabulary_parameters(model, tp) + extras)


def output_parameters(model: Any, tp: Num, has_own_copy: Any) -> Num:
    """A tied head needs its own copy of the embedding only on another pipeline stage."""
    head = vocabulary_parameters(model, tp) * (has_own_copy if model.tied_embeddings else True)
    return let("output parameters", head + _norm(model) * model.final_norm + _projection(model))


def _whole_model(shape: ModelConfig, experts: int) -> int:
    moe = int(shape.moe_layers.sum())
    count = (shape.layers - moe) * dense_layer_parameters(shape, 1)
    count += moe * (moe_layer_parameters(shape, 1) + experts * expert_parameters(shape, 1))
    return round(count + input_parameters(shape, 1) + output_parameters(shape, 1, has_own_copy=False))


def total_parameters(shape: ModelConfig) -> int:
    return _whole_model(shape, shape.experts)


def active_parameters(shape: ModelConfig) -> int:
    """Those that one token meets, both embeddings included."""
    return _whole_model(shape, shape.experts_per_token)


def kv_elements_per_token(model: Any, tp: Num) -> Num:
    """In one layer. Tensor parallelism does not divide a latent cache."""
    elements = model.kv_lora_rank + model.qk_rope if model.is_latent else 2 * kv_heads_held(model, tp) * model.head_dim
    return let("cached elements per token and layer", elements)
