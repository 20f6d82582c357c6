"""A decoder-only transformer's shape, and its presets."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from msgspec.structs import asdict, replace

from ..core.arrays import Flags, Ints
from ..core.catalog import own_table, readable, resource_table, with_base, with_own_ids
from ..core.errors import ShardscopeError, quoted
from ..core.records import Count, Index, Record, choose, read_record, write_record

MAX_LAYERS = 4096
PATTERN_LETTERS = {"M": "Mamba", "*": "attention", "-": "MLP", "E": "experts"}
INDEXED_RATIO = 4  # at the other ratio so few keys are left that a query meets them all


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
    dense_weights_fp8: bool = False  # where it applies to the experts alone, the other matrices are fp8
    # Attention that departs from the usual.
    attention_gate: bool = False  # a second query projection gates the output
    qk_norm_across_heads: bool = False  # one norm over all queries and one over all keys
    windowed_sinks: bool = False  # sinks in the windowed layers alone
    full_kv_heads: Index = 0  # these three are of the layers without a window, where they differ
    full_head_dim: Index = 0
    full_shares_kv: bool = False  # one projection gives both keys and values
    # Experts that depart from the usual.
    shared_expert_ffn: Index = 0  # where a shared expert is not as wide as a routed one
    shared_expert_gate: bool = False
    expert_latent: Index = 0  # tokens are projected down to this width on their way to the routed experts
    # Gated-delta layers, which stand wherever full_attention_every and full_attention_ids put no attention.
    linear_heads: Index = 0
    linear_key_heads: Index = 0
    linear_key_dim: Index = 0
    linear_value_dim: Index = 0
    # Layers of one part each, by a letter of PATTERN_LETTERS. The pattern repeats.
    layer_pattern: str = ""
    mamba_heads: Index = 0
    mamba_head_dim: Index = 0
    mamba_state_dim: Index = 0
    mamba_groups: Count = 1
    conv_kernel: Count = 4  # these two are of gated-delta and Mamba layers alike
    state_bits: Literal[16, 32] = 32
    # Sparse attention: an indexer chooses the keys that a query meets.
    index_topk: Index = 0
    index_heads: Index = 0
    index_head_dim: Index = 0
    shared_index_ids: tuple[Index, ...] = ()  # layers that take over the choice of the layer before
    # Compressed attention: the tokens that each layer pools into one key, or 0. The list repeats.
    compress_ratios: tuple[Literal[0, 4, 128], ...] = ()
    o_lora_rank: Index = 0
    o_groups: Count = 1
    residual_streams: Index = 0  # of hyper-connections; 0 for a plain residual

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
    def routed_width(self) -> int:
        """The width of a token on its way to an expert."""
        return self.expert_latent or self.hidden

    @property
    def residual_width(self) -> int:
        """The width of a token between two layers."""
        return max(self.residual_streams, 1) * self.hidden

    @property
    def shared_width(self) -> int:
        """The width of all shared experts together."""
        return self.shared_experts * (self.shared_expert_ffn or self.expert_ffn)

    def layers_marked(self, letter: str) -> Flags:
        return np.resize([each == letter for each in self.layer_pattern or " "], self.layers)

    @property
    def moe_layers(self) -> Flags:
        if self.layer_pattern:
            return self.layers_marked("E")
        index = np.arange(self.layers)
        regular = (index >= self.dense_layers) & ((index + 1) % self.moe_every == 0)
        return regular & ~np.isin(index, self.dense_layer_ids) & (self.experts > 0)

    @property
    def _full_attention_layers(self) -> Flags:
        index = np.arange(self.layers)
        regular = (index + 1) % (self.full_attention_every or self.layers + 1) == 0
        return regular | np.isin(index, self.full_attention_ids)

    @property
    def windowed_layers(self) -> Flags:
        attends = self.layers_marked("*") if self.layer_pattern else True
        return attends & ~self._full_attention_layers & (self.sliding_window > 0)

    @property
    def state_layers(self) -> Flags:
        """Which layers keep a recurrent state in place of a cache."""
        return self.layers_marked("M") | (~self._full_attention_layers & (self.linear_heads > 0))

    @property
    def layer_ratios(self) -> Ints:
        return np.resize(self.compress_ratios or [0], self.layers)

    @property
    def indexed_layers(self) -> Flags:
        """Which layers have an indexer of their own."""
        if self.compress_ratios:
            return self.layer_ratios == INDEXED_RATIO
        return ~np.isin(np.arange(self.layers), self.shared_index_ids) & (self.index_topk > 0)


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
