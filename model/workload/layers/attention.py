"""Multi-head and grouped-query attention (Ainslie et al. 2023, arXiv:2305.13245), with or without a window."""

from dataclasses import dataclass
from typing import NamedTuple

from ...core.terms import Num, let, maximum, minimum
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import DotProductAttention, MemoryPass, MicroBatch, Op, Phase, Targets
from .layer import Layer, Matrix, Parameters, Saved, Syncs, weights_in


def earlier_keys(batch: MicroBatch, ratio: int = 1, at_most: Num = 0) -> Num:
    """The keys that a query meets, on average, where `ratio` tokens make one key."""
    keys, cached = batch.context / ratio, batch.cached / ratio
    if batch.phase == "decode":
        return minimum(at_most, keys) if at_most else keys
    if not at_most:
        return (keys + cached) / 2

    def scores_up_to(position: Num) -> Num:
        met = minimum(at_most, position)  # the first queries of a sequence have not yet that many keys behind them
        return met * (position - met / 2)

    return (scores_up_to(keys) - (scores_up_to(cached) if cached else 0)) / (keys - cached)


def keys_per_query(model: ModelConfig, batch: MicroBatch, is_windowed: bool) -> Num:
    if is_windowed:
        return let("keys per query in a window", earlier_keys(batch, at_most=model.sliding_window))
    if batch.phase == "decode":
        return batch.context
    return let("keys per query", earlier_keys(batch), note="Attention is causal: half of the scores are computed.")


def _score_bytes(model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Num:
    """Korthikanti's 5·a·s²·b: the softmax's output, and dropout's mask and result. Flash attention keeps none."""
    if job.flash_attention:
        return 0
    each_bytes = 2 * batch.element_bytes + 1 if batch.uses_dropout else batch.element_bytes
    return let("attention scores", each_bytes * model.heads / job.tp * batch.tokens * batch.context, "bytes")


def saved_with_scores(model: ModelConfig, job: ParallelConfig, batch: MicroBatch, saved_bytes: Num) -> Saved:
    scores = _score_bytes(model, job, batch)
    return Saved(let("saved by attention", saved_bytes, "bytes") + scores, (("core_attn", scores),))


def shared_attention_parameters(model: ModelConfig, job: ParallelConfig, matrices: list[Matrix], key_dim: Num) -> Num:
    """The matrices, and the biases, head norms and sinks that any kind of attention may have."""
    count = weights_in(matrices)
    if model.biases in ("qkv", "attention", "all"):
        count = count + matrices[0].columns
    if model.biases in ("attention", "all"):
        count = count + model.hidden
    if model.qk_norm:
        count = count + 2 * key_dim
    if model.attention_sinks:
        count = count + model.heads / job.tp
    return count


class _Heads(NamedTuple):
    """The heads on one rank, and their sizes."""

    queries: Num
    kv: Num
    key_dim: Num
    value_dim: Num

    @property
    def kv_elements(self) -> Num:
        return let("keys and values of a token", self.kv * (self.key_dim + self.value_dim))


@dataclass(frozen=True)
class Attention(Layer):
    is_windowed: bool = False

    def _heads(self, model: ModelConfig, job: ParallelConfig) -> _Heads:
        kv_heads, key_dim = model.kv_heads, model.head_dim
        if not self.is_windowed:
            kv_heads, key_dim = model.full_kv_heads or kv_heads, model.full_head_dim or key_dim
        note = "KV heads are replicated once TP exceeds their number."
        held = let("KV heads held", maximum(kv_heads / job.tp, 1), note=note)
        return _Heads(model.heads / job.tp, held, key_dim, model.v_head_dim or key_dim)

    def _matrices(self, model: ModelConfig, heads: _Heads) -> list[Matrix]:
        output_width = heads.queries * heads.value_dim
        query_width = heads.queries * heads.key_dim + model.attention_gate * output_width
        inputs: Targets = (("q", query_width), ("k", heads.kv * heads.key_dim))
        if self.is_windowed or not model.full_shares_kv:
            inputs = (*inputs, ("v", heads.kv * heads.value_dim))
        return [
            Matrix("QKV", model.hidden, sum(columns for _, columns in inputs), inputs),
            Matrix("attention output", output_width, model.hidden, (("o", model.hidden),)),
        ]

    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        heads = self._heads(model, job)
        count = shared_attention_parameters(model, job, self._matrices(model, heads), heads.key_dim)
        if model.qk_norm_across_heads:
            count = count + (heads.queries + heads.kv) * heads.key_dim
        if model.windowed_sinks and self.is_windowed and not model.attention_sinks:
            count = count + heads.queries
        return Parameters(let("attention parameters", count))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        heads = self._heads(model, job)
        operations: list[Op] = [matrix.applied_to(batch.tokens) for matrix in self._matrices(model, heads)]
        if model.attention_gate:  # it reads the output and the gate, and writes their product
            operations.append(MemoryPass("attention gate", 3 * batch.tokens * heads.queries * heads.value_dim))
        attention = DotProductAttention(
            queries=batch.tokens,
            keys=keys_per_query(model, batch, self.is_windowed),
            heads=heads.queries,
            key_dim=heads.key_dim,
            value_dim=heads.value_dim,
            kv_elements=heads.kv_elements,
            heads_per_kv=heads.queries / heads.kv,
        )
        return [*operations, attention]

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        heads, copies = self._heads(model, job), 2 if batch.copies_attention else 1
        output_width = heads.queries * heads.value_dim
        elements = heads.queries * heads.key_dim + copies * (heads.kv_elements + output_width)
        elements = elements + model.attention_gate * 2 * output_width  # the gate, and the product
        return saved_with_scores(model, job, batch, batch.element_bytes * batch.tokens * elements)

    def syncs(self, model: ModelConfig, job: ParallelConfig, phase: Phase) -> Syncs:
        return Syncs(tensor_reductions=1, kv_elements=self._heads(model, job).kv_elements)

    def cached_elements(self, model: ModelConfig, job: ParallelConfig, context: Num) -> Num:
        tokens = minimum(model.sliding_window, context) if self.is_windowed else context
        return tokens * self._heads(model, job).kv_elements
