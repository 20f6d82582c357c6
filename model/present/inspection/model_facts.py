"""A model in figures."""

from typing import Any

from ...core.units import bytes_text, count_text
from ...workload.model_config import ModelConfig
from ...workload.totals import active_parameters, cached_elements_per_token, total_parameters
from .sections import Row


def model_counts(shape: ModelConfig) -> dict[str, Any]:
    return {
        "name": shape.title,
        "params_total": total_parameters(shape),
        "params_active": active_parameters(shape),
        "kv_bytes_per_token": round(2 * cached_elements_per_token(shape)),
        "windowed_layers": int(shape.windowed_layers.sum()),
        "window": shape.sliding_window or None,
        **{key: getattr(shape, key) for key in ("layers", "hidden", "ffn", "heads", "kv_heads", "vocab", "experts")},
    }


def model_line(shape: ModelConfig) -> str:
    active = f", {count_text(active_parameters(shape))} active" if shape.experts else ""
    return f"{count_text(total_parameters(shape))} parameters{active}, {shape.layers} layers"


def model_rows(shape: ModelConfig) -> list[Row]:
    counts = model_counts(shape)
    attention = "latent" if shape.is_latent else f"{shape.kv_heads} KV heads"
    rows = [
        Row("Parameters", f"{counts['params_total']:,}"),
        Row("Shape", f"{shape.layers} layers, {shape.hidden:,} wide, vocabulary {shape.vocab:,}"),
        Row("Attention", f"{shape.heads} heads of {shape.head_dim}, {attention}"),
        Row("KV cache", f"{bytes_text(counts['kv_bytes_per_token'])} a token at 16 bits"),
    ]
    if shape.experts:
        rows.append(
            Row(
                "Experts",
                f"{shape.experts_per_token} of {shape.experts}; {counts['params_active']:,} parameters active",
            )
        )
    if counts["windowed_layers"]:
        rows.append(Row("Window", f"{shape.sliding_window:,} tokens on {counts['windowed_layers']} layers"))
    return rows
