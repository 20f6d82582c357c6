"""Reading, checking and writing a [model] table, and the presets that it may name."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from msgspec.structs import asdict, replace

from ..core.catalog import own_table, readable, resource_table, with_base, with_own_ids
from ..core.errors import ShardscopeError, quoted
from ..core.records import choose, read_record, write_record
from .model_config import INDEXED_RATIO, PATTERN_LETTERS, ModelConfig


def every_model_id() -> list[str]:
    return with_own_ids(list(resource_table("models.toml")), "models")


def model_ids() -> list[str]:
    packaged = list(resource_table("models.toml"))
    return packaged + readable(every_model_id()[len(packaged) :], preset_shape)


def is_popular(model_id: str) -> bool:
    """The others are the stand-ins and cut-down models of published benchmarks."""
    return not resource_table("models.toml").get(model_id, {}).get("benchmark", False)


def _entry(name: str) -> dict[str, Any]:
    model_id = choose(name, every_model_id(), "model")
    return resource_table("models.toml").get(model_id) or {"name": model_id} | own_table("models", model_id)


@cache
def _packaged_shape(model_id: str) -> ModelConfig:
    return read_shape({"preset": model_id})


def preset_shape(model_id: str) -> ModelConfig:
    return _packaged_shape(model_id) if model_id in resource_table("models.toml") else read_shape({"preset": model_id})


def read_shape(table: Any) -> ModelConfig:
    """A [model] table: a preset, a shape, or a preset with changes."""
    if not isinstance(table, Mapping):
        raise ShardscopeError(f"model must be a table with a preset or a shape, not {quoted(table)}.")
    keys = dict(table)
    if keys.get("preset", "") != "":
        preset = choose(str(keys["preset"]), every_model_id(), "model")
        entry = {key: value for key, value in with_base(preset, _entry).items() if key not in ("source", "benchmark")}
        # A user's own model keeps no preset, and so is written into a scenario whole.
        keys = entry | keys | {"preset": preset if preset in resource_table("models.toml") else ""}
    # A first reading checks the keys, from which the ones left out then follow.
    shape = read_record(ModelConfig, {"ffn": 1, "kv_heads": 1, "head_dim": 1, "gated_mlp": True} | keys, "model")
    if "head_dim" not in keys and not shape.is_latent and shape.hidden % shape.heads:
        raise ShardscopeError(
            f"model.hidden ({shape.hidden}) does not divide by {shape.heads} heads: give model.head_dim."
        )
    implied = {
        "ffn": 4 * shape.hidden,
        "gated_mlp": "ffn" in keys,
        "kv_heads": shape.heads,
        "head_dim": shape.qk_nope + shape.qk_rope if shape.is_latent else shape.hidden // shape.heads,
    }
    shape = replace(shape, **{key: value for key, value in implied.items() if key not in keys})
    if shape.experts and not shape.expert_ffn:
        shape = replace(shape, expert_ffn=shape.ffn)
    _check(shape)
    return shape


# A key that would be left without effect, or that no model has with these others, is refused.
_NEEDS = {
    "linear_heads": ("linear_key_heads", "linear_key_dim", "linear_value_dim"),
    "mamba_heads": ("layer_pattern", "mamba_head_dim", "mamba_state_dim"),
    "linear_key_heads": ("linear_heads",),
    "mamba_head_dim": ("mamba_heads",),
    "index_topk": ("index_heads", "index_head_dim"),
    "compress_ratios": ("sliding_window", "q_lora_rank", "o_lora_rank"),
    "o_lora_rank": ("compress_ratios",),
}
_EXCLUDES = {
    "linear_heads": ("sliding_window", "layer_pattern", "compress_ratios"),
    "compress_ratios": ("kv_lora_rank", "layer_pattern", "full_attention_every", "full_attention_ids"),
    "kv_lora_rank": ("attention_gate", "full_kv_heads", "full_head_dim", "full_shares_kv"),
    "layer_pattern": ("index_topk", "residual_streams"),
    "shared_index_ids": ("compress_ratios",),
}


def _check(shape: ModelConfig) -> None:
    if shape.heads % shape.kv_heads:
        raise ShardscopeError(f"model.heads ({shape.heads}) must be a multiple of model.kv_heads ({shape.kv_heads}).")
    if shape.experts and not 1 <= shape.experts_per_token <= shape.experts:
        raise ShardscopeError(f"model.experts_per_token must be between 1 and the {shape.experts} experts.")
    if shape.is_latent and not (shape.qk_nope and shape.v_head_dim):
        raise ShardscopeError("Latent attention (model.kv_lora_rank) also needs model.qk_nope and model.v_head_dim.")
    if shape.full_kv_heads and shape.heads % shape.full_kv_heads:
        raise ShardscopeError(
            f"model.heads ({shape.heads}) must be a multiple of model.full_kv_heads ({shape.full_kv_heads})."
        )
    if unknown := set(shape.layer_pattern) - set(PATTERN_LETTERS):
        letters = ", ".join(f"{letter} for {noun}" for letter, noun in PATTERN_LETTERS.items())
        raise ShardscopeError(f"model.layer_pattern has {quoted(min(unknown))}; its letters are {letters}.")
    for key, others in _NEEDS.items():
        if getattr(shape, key) and (missing := [other for other in others if not getattr(shape, other)]):
            raise ShardscopeError(f"model.{key} also needs {_listed(missing)}.")
    for key, others in _EXCLUDES.items():
        if getattr(shape, key) and (given := [other for other in others if getattr(shape, other)]):
            raise ShardscopeError(f"model.{key} does not go with {_listed(given)}.")
    _check_layers(shape)


def _listed(keys: list[str]) -> str:
    return " and ".join(f"model.{key}" for key in keys)


def _check_layers(shape: ModelConfig) -> None:
    for letter, key in (("M", "mamba_heads"), ("E", "experts")):
        if letter in shape.layer_pattern and not getattr(shape, key):
            raise ShardscopeError(f"model.layer_pattern has {letter}, which needs model.{key}.")
    for whole, part in (("linear_heads", "linear_key_heads"), ("mamba_heads", "mamba_groups"), ("heads", "o_groups")):
        if getattr(shape, whole) % (getattr(shape, part) or 1):
            raise ShardscopeError(f"model.{whole} must be a multiple of model.{part} ({getattr(shape, part)}).")
    if shape.index_topk and not (shape.is_latent or shape.compress_ratios):
        raise ShardscopeError("model.index_topk needs latent attention (model.kv_lora_rank) or model.compress_ratios.")
    if shape.index_topk and shape.is_latent and shape.sliding_window:
        raise ShardscopeError("Sparse attention (model.index_topk) does not go with model.sliding_window.")
    if INDEXED_RATIO in shape.compress_ratios and not shape.index_topk:
        raise ShardscopeError(f"A ratio of {INDEXED_RATIO} in model.compress_ratios also needs model.index_topk.")
    if shape.compress_ratios and shape.kv_heads > 1:
        raise ShardscopeError("Compressed attention (model.compress_ratios) has one KV head: give model.kv_heads = 1.")


def write_shape(shape: ModelConfig) -> dict[str, Any]:
    """The shortest [model] table that reads back as this shape."""
    if not shape.preset:
        return write_record(shape)
    preset = asdict(preset_shape(shape.preset))
    changes = {key: value for key, value in asdict(shape).items() if value != preset[key]}
    return {"preset": shape.preset} | {key: list(v) if isinstance(v, tuple) else v for key, v in changes.items()}
