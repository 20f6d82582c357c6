"""A decoder-only transformer's shape, and its presets."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from msgspec.structs import asdict, replace

from ..core.arrays import Flags
from ..core.catalog import own_table, readable, resource_table, with_base, with_own_ids
from ..core.errors import ShardscopeError, quoted
from ..core.records import Count, Index, Record, choose, read_record, write_record

MAX_LAYERS = 4096


class ModelConfig(Record, frozen=True, dict=True):
    layers: Annotated[int, Meta(ge=1, le=MAX_LAYERS)]
    hidden: Count
    heads: Count
    vocab: Count
    ffn: Count
    kv_heads: Count
    head_dim: Count
    gated_mlp: bool
    preset: str = ""
    name: str = ""
    context: Index = 0  # the longest sequence it was made for; 0 if unknown
    tied_embeddings: bool = False
    learned_positions: Index = 0
    biases: Literal["none", "qkv", "attention", "mlp", "all"] = "none"
    experts: Index = 0
    experts_per_token: Index = 0
    expert_ffn: Index = 0
    shared_experts: Index = 0
    dense_layers: Index = 0  # the first layers, which have no experts
    moe_every: Count = 1
    dense_layer_ids: tuple[Index, ...] = ()  # further layers without experts
    router_bias: bool = False
    q_lora_rank: Index = 0
    kv_lora_rank: Index = 0
    qk_nope: Index = 0
    qk_rope: Index = 0
    v_head_dim: Index = 0
    sliding_window: Index = 0
    full_attention_every: Index = 0
    full_attention_ids: tuple[Index, ...] = ()  # further layers without a window
    qk_norm: bool = False
    norms_per_layer: Index = 2
    norm_bias: bool | None = None  # LayerNorm rather than RMSNorm; by default where all else has a bias and no gate
    embedding_norm: bool = False
    final_norm: bool = True
    embedding_dim: Index = 0  # where the embedding is narrower than the model
    attention_sinks: bool = False
    weights_precision: Literal["fp8", "fp4", "int8", "int4"] | None = None  # as published, where that is narrow
    weight_bits: Annotated[float, Meta(ge=1, le=32)] | None = None  # in that format, with its scales
    weights_only: bool = False  # in that format the weights are widened before they are multiplied
    quantized_layers: Literal["all", "experts"] = "all"  # which matrices a narrow serving format applies to
    mtp_layers: Index = 0  # for multi-token prediction; they are in no total
    expert_groups_per_token: Index = 0  # the router keeps a token to so many groups of experts; 0 for no limit

    @property
    def title(self) -> str:
        return self.name or self.preset or "Custom model"

    @property
    def is_latent(self) -> bool:
        return self.kv_lora_rank > 0

    @property
    def has_norm_bias(self) -> bool:
        return self.biases == "all" and not self.gated_mlp if self.norm_bias is None else self.norm_bias

    @property
    def moe_layers(self) -> Flags:
        index = np.arange(self.layers)
        regular = (index >= self.dense_layers) & ((index + 1) % self.moe_every == 0)
        return regular & ~np.isin(index, self.dense_layer_ids) & (self.experts > 0)

    @property
    def windowed_layers(self) -> Flags:
        index = np.arange(self.layers)
        regular = (index + 1) % (self.full_attention_every or self.layers + 1) != 0
        return regular & ~np.isin(index, self.full_attention_ids) & (self.sliding_window > 0)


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


def _check(shape: ModelConfig) -> None:
    if shape.heads % shape.kv_heads:
        raise ShardscopeError(f"model.heads ({shape.heads}) must be a multiple of model.kv_heads ({shape.kv_heads}).")
    if shape.experts and not 1 <= shape.experts_per_token <= shape.experts:
        raise ShardscopeError(f"model.experts_per_token must be between 1 and the {shape.experts} experts.")
    if shape.is_latent and not (shape.qk_nope and shape.v_head_dim):
        raise ShardscopeError("Latent attention (model.kv_lora_rank) also needs model.qk_nope and model.v_head_dim.")


def write_shape(shape: ModelConfig) -> dict[str, Any]:
    """The shortest [model] table that reads back as this shape."""
    if not shape.preset:
        return write_record(shape)
    preset = asdict(preset_shape(shape.preset))
    changes = {key: value for key, value in asdict(shape).items() if value != preset[key]}
    return {"preset": shape.preset} | {key: list(v) if isinstance(v, tuple) else v for key, v in changes.items()}
