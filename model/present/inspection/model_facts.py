"""A model in figures."""

from typing import Any

from ...core.units import bytes_text, count_text, plural
from ...workload.model_config import PATTERN_LETTERS, ModelConfig
from ...workload.totals import (
    active_parameters,
    cached_elements_per_token,
    index_elements_per_token,
    request_bytes,
    state_values,
    total_parameters,
)
from .sections import Row

_LONG_REQUEST_TOKENS = 32_768
_CACHED_ELEMENT_BYTES = 2  # the sizes here are at 16 bits


def model_counts(shape: ModelConfig) -> dict[str, Any]:
    return {
        "name": shape.title,
        "params_total": total_parameters(shape),
        "params_active": active_parameters(shape),
        "kv_bytes_per_token": round(_CACHED_ELEMENT_BYTES * cached_elements_per_token(shape)),
        "index_bytes_per_token": round(_CACHED_ELEMENT_BYTES * index_elements_per_token(shape)),
        "state_layers": int(shape.state_layers.sum()),
        "state_values": round(state_values(shape)),
        "moe_layers": int(shape.moe_layers.sum()),
        "mtp_layers": shape.mtp_layers,
        "windowed_layers": int(shape.windowed_layers.sum()),
        "window": shape.sliding_window or None,
        **{key: getattr(shape, key) for key in ("layers", "hidden", "ffn", "heads", "kv_heads", "vocab", "experts")},
    }


def model_line(shape: ModelConfig) -> str:
    active = f", {count_text(active_parameters(shape))} active" if shape.experts else ""
    return f"{count_text(total_parameters(shape))} parameters{active}, {shape.layers} layers"


def _attention_rows(shape: ModelConfig) -> list[Row]:
    kv = "latent" if shape.is_latent else plural(shape.kv_heads, "KV head")
    rows = [Row("Attention", f"{shape.heads} heads of {shape.head_dim}, {kv}")]
    if windowed := int(shape.windowed_layers.sum()):
        rows.append(Row("Window", f"{shape.sliding_window:,} tokens on {plural(windowed, 'layer')}"))
    if shape.full_kv_heads or shape.full_head_dim:
        kv = plural(shape.full_kv_heads or shape.kv_heads, "KV head")
        rows.append(Row("Without a window", f"{shape.heads} heads of {shape.full_head_dim or shape.head_dim}, {kv}"))
    if any(shape.compress_ratios):
        ratios = shape.layer_ratios.tolist()
        each = (
            f"{ratio} tokens a key on {plural(ratios.count(ratio), 'layer')}" for ratio in sorted(set(ratios) - {0})
        )
        rows.append(Row("Beyond the window", ", ".join(each)))
    if indexers := int(shape.indexed_layers.sum()):
        heads = f"{plural(indexers, 'indexer')} with {shape.index_heads} heads of {shape.index_head_dim}"
        rows.append(Row("Sparse attention", f"the best {shape.index_topk:,} keys, chosen by {heads}"))
    return rows


def _hybrid_rows(shape: ModelConfig) -> list[Row]:
    if shape.layer_pattern:
        counts = {noun: int(shape.layers_marked(letter).sum()) for letter, noun in PATTERN_LETTERS.items()}
    elif shape.linear_heads:
        linear = int(shape.state_layers.sum())
        counts = {"gated-delta": linear, "attention": shape.layers - linear}
    else:
        return []
    return [Row("Layers", ", ".join(f"{count} {noun}" for noun, count in counts.items() if count))]


def _cache_rows(shape: ModelConfig, counts: dict[str, Any]) -> list[Row]:
    cache = f"{bytes_text(counts['kv_bytes_per_token'])} a token at 16 bits"
    if counts["index_bytes_per_token"]:
        cache += f", and {bytes_text(counts['index_bytes_per_token'])} for the indexers"
    rows = [Row("KV cache", cache)]
    if counts["state_layers"]:
        rows.append(Row("State", f"{bytes_text(request_bytes(shape, 0))} a request, whatever its length"))
    tokens = min(_LONG_REQUEST_TOKENS, shape.context or _LONG_REQUEST_TOKENS)
    outgrows_window = counts["windowed_layers"] and tokens > shape.sliding_window
    if counts["state_layers"] or outgrows_window:  # then a request's size is not its tokens times the size of one
        rows.append(Row("One request", f"{bytes_text(request_bytes(shape, tokens))} at {tokens:,} tokens"))
    return rows


def model_rows(shape: ModelConfig) -> list[Row]:
    counts = model_counts(shape)
    streams = f" in {plural(shape.residual_streams, 'stream')}" if shape.residual_streams else ""
    rows = [
        Row("Parameters", f"{counts['params_total']:,}"),
        Row("Shape", f"{shape.layers} layers, {shape.hidden:,} wide{streams}, vocabulary {shape.vocab:,}"),
        *_hybrid_rows(shape),
        *_attention_rows(shape),
        *_cache_rows(shape, counts),
    ]
    if shape.experts:
        chosen = f"{shape.experts_per_token} of {shape.experts}"
        chosen += f", and {shape.shared_experts} shared" if shape.shared_experts else ""
        rows.append(Row("Experts", f"{chosen}; {counts['params_active']:,} parameters active"))
    if shape.mtp_layers:
        rows.append(Row("Multi-token prediction", f"{plural(shape.mtp_layers, 'further layer')}, not counted above"))
    return rows
