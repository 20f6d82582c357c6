"""The model that Megatron-LM's flags describe."""

import ast
import re
from typing import Any

from ....workload.model_config import MAX_LAYERS
from ..settings import Settings

_UNSUPPORTED = {
    "hybrid-attention-ratio": "a hybrid whose layers are not listed",
    "encoder-num-layers": "an encoder-decoder model",
    "decoder-num-layers": "an encoder-decoder model",
    "experimental-attention-variant": "a model with linear or sparse attention; open its config.json for the shape",
    "linear-attention-type": "a model with linear attention; open its config.json for the shape",
}
PATTERN_FLAGS = ("hybrid-layer-pattern", "hybrid-override-pattern")
_LONGEST_EXPRESSION = 4 * MAX_LAYERS


def is_deepspeed_fork(flags: Settings) -> bool:
    return any(name in flags.values for name in ("deepspeed", "moe-expert-parallel-size", "expert-interval", "topk"))


def _listed(node: ast.expr) -> list[int]:
    """The value of an expression such as [0]*3+[1]*58. Raises ValueError for any other."""
    match node:
        case ast.List(items) if all(isinstance(item, ast.Constant) and item.value in (0, 1) for item in items):
            return [ast.literal_eval(item) for item in items]
        case ast.BinOp(left, ast.Add(), right) if len(both := _listed(left) + _listed(right)) <= MAX_LAYERS:
            return both
        case ast.BinOp(part, ast.Mult(), ast.Constant(int(times))) | ast.BinOp(
            ast.Constant(int(times)), ast.Mult(), part
        ):
            if len(once := _listed(part)) * times <= MAX_LAYERS:
                return once * times
    raise ValueError


def _layers_left_out(flags: Settings, name: str, layers: int) -> list[int]:
    """Those that a list of ones and zeros marks with a zero."""
    try:
        marks = _listed(ast.parse("".join(flags.listed(name))[:_LONGEST_EXPRESSION], mode="eval").body)
    except (ValueError, SyntaxError, RecursionError, MemoryError, OverflowError):
        marks = []
    if len(marks) != layers:
        raise flags.refusal(
            name, f"must be a number, or a list such as [0]*3+[1]*58 with an entry for each of the {layers} layers"
        )
    return [layer for layer, mark in enumerate(marks) if not mark]


def _dense_layers(flags: Settings, layers: int) -> list[int]:
    if is_deepspeed_fork(flags):
        period = flags.count("expert-interval") or 2
        return [layer for layer in range(layers) if (layer + 1) % period]
    if "moe-layer-freq" in flags and not flags.maybe("moe-layer-freq"):
        return _layers_left_out(flags, "moe-layer-freq", layers)
    return [layer for layer in range(layers) if layer % flags.number("moe-layer-freq", 1)]


def _expert_keys(flags: Settings, layers: int, ffn: int, has_pattern: bool) -> dict[str, Any]:
    experts, is_fork = flags.number("num-experts", 0), is_deepspeed_fork(flags)
    if len({word for word in flags.listed("num-experts") if word.isdecimal()}) > 1:
        raise flags.refusal("num-experts", "gives the layers different numbers of experts, which is not modelled")
    top_k = flags.number("topk", 1) if is_fork else flags.number("moe-router-topk", 2)
    width, shared = flags.number("moe-ffn-hidden-size", ffn), flags.number("moe-shared-expert-intermediate-size", 0)
    dense = _dense_layers(flags, layers)
    if not experts or (is_fork and experts == 1):  # the fork says dense with one expert
        return {}
    keys = {"experts": experts, "experts_per_token": top_k, "expert_ffn": width}
    if shared % max(width, 1):
        keys |= {"shared_experts": 1, "shared_expert_ffn": shared}
    else:
        keys["shared_experts"] = shared // max(width, 1)
    return keys | {
        "dense_layer_ids": [] if has_pattern else dense,
        "expert_latent": flags.number("moe-latent-size", 0),
        "expert_groups_per_token": flags.number("moe-router-group-topk", 0),
    }


def _window_keys(flags: Settings, layers: int) -> dict[str, Any]:
    """--window-size counts the keys before the query's own."""
    if not (window := re.match(r"[(\[]?([0-9]{1,9})", flags.text("window-size") or "")):
        return {}
    keys: dict[str, Any] = {"sliding_window": int(window[1]) + 1}
    if "window-attn-skip-freq" in flags and flags.maybe("window-attn-skip-freq") is None:
        return keys | {"full_attention_ids": _layers_left_out(flags, "window-attn-skip-freq", layers)}
    return keys | {"full_attention_every": flags.number("window-attn-skip-freq", 0)}


def _latent_keys(flags: Settings) -> dict[str, Any]:
    if "multi-latent-attention" not in flags:
        return {}
    latent = {
        "q_lora_rank": ("q-lora-rank", 0),
        "kv_lora_rank": ("kv-lora-rank", 32),
        "qk_nope": ("qk-head-dim", 128),
        "qk_rope": ("qk-pos-emb-head-dim", 64),
        "v_head_dim": ("v-head-dim", 128),
    }
    keys = {key: flags.number(*flag) for key, flag in latent.items()}
    return keys | {"head_dim": keys["qk_nope"] + keys["qk_rope"]}


def layer_pattern(flags: Settings) -> str:
    """A bar ends a pipeline stage, and the layers for multi-token prediction follow a slash."""
    return (flags.text(*PATTERN_FLAGS) or "").partition("/")[0]


def _mamba_keys(flags: Settings, pattern: str, hidden: int) -> dict[str, Any]:
    if not pattern:
        if "is-hybrid-model" in flags:
            raise flags.refusal(
                "is-hybrid-model", "makes this a hybrid, but no --hybrid-layer-pattern lists its layers"
            )
        return {}
    if not re.fullmatch(r"[M*E-]+", pattern):
        name = next(name for name in PATTERN_FLAGS if name in flags)
        raise flags.refusal(name, "makes this a hybrid with layers other than M, *, E and -, which are not modelled")
    head_dim = flags.count("mamba-head-dim") or 64
    flags.pass_over(["is-hybrid-model"])
    return {
        "layer_pattern": pattern,
        "mamba_head_dim": head_dim,
        "mamba_heads": flags.number("mamba-num-heads", 2 * hidden // head_dim),
        "mamba_state_dim": flags.number("mamba-state-dim", 128),
        "mamba_groups": flags.number("mamba-num-groups", 8),
    }


def _check_is_a_decoder(flags: Settings) -> None:
    for name, what in _UNSUPPORTED.items():
        if name in flags:
            raise flags.refusal(
                name, f"makes this {what}. Only decoders, with their layers listed, are read from flags"
            )


def shape_keys(flags: Settings) -> dict[str, Any]:
    """Without the vocabulary, which the tokenizer may set."""
    _check_is_a_decoder(flags)
    pattern = layer_pattern(flags).replace("|", "")
    layers = flags.number("num-layers", len(pattern) or None)
    hidden, heads = flags.number("hidden-size"), flags.number("num-attention-heads")
    if not 0 < layers <= MAX_LAYERS or not heads:
        raise flags.refusal("num-layers" if heads else "num-attention-heads", "is out of range")
    is_narrowed, positions = bool(flags.listed("swiglu", "quick-geglu")), flags.maybe("max-position-embeddings") or 0
    has_other_positions = flags.listed(
        "use-rotary-position-embeddings", "no-position-embedding", "use-alibi-position-embeddings"
    )
    learns_positions = flags.text("position-embedding-type") in (None, "learned_absolute", "absolute")
    # A gated MLP has three matrices, so Megatron-LM narrows it to two thirds of 4 × hidden, in steps of 64.
    ffn = flags.number("ffn-hidden-size", 8 * hidden // 3 // 64 * 64 if is_narrowed else 4 * hidden)
    groups = flags.number("num-query-groups", 1)
    remaining_biases = "qkv" if "add-qkv-bias" in flags else "none"
    keys = {
        "layers": layers,
        "hidden": hidden,
        "heads": heads,
        "ffn": ffn,
        "kv_heads": groups if "group-query-attention" in flags else flags.number("num-key-value-heads", heads),
        "head_dim": flags.number("kv-channels", hidden // heads),
        "gated_mlp": "glu-activation" in flags or is_narrowed,
        "context": positions,
        "learned_positions": positions if learns_positions and not has_other_positions else 0,
        "tied_embeddings": "untie-embeddings-and-output-weights" not in flags,
        "biases": remaining_biases if "disable-bias-linear" in flags else "all",
        "norm_bias": (flags.text("normalization") or "").lower() != "rmsnorm",
        "qk_norm": "qk-layernorm" in flags and "multi-latent-attention" not in flags,
        "embedding_norm": "embed-layernorm" in flags,
        "attention_sinks": flags.text("softmax-type") == "learnable",
        "attention_gate": "attention-output-gate" in flags,
        "mtp_layers": flags.number("mtp-num-layers", 0),
    }
    parts = _window_keys(flags, layers) | _latent_keys(flags) | _mamba_keys(flags, pattern, hidden)
    return keys | parts | _expert_keys(flags, layers, ffn, bool(pattern))
