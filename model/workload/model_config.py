"""A decoder-only transformer's shape."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ..core.arrays import Flags, Ints
from ..core.records import Count, Index, Record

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
