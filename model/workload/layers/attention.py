"""Multi-head and grouped-query attention (Ainslie et al. 2023, arXiv:2305.13245), with or without a window."""

from dataclasses import dataclass

from ...core.terms import Num, let, maximum, minimum
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import DotProductAttention, MicroBatch, Op, Phase
from .layer import Layer, Matrix, Parameters, Saved, Syncs, weights_in


def keys_per_query(model: ModelConfig, batch: MicroBatch, is_windowed: bool) -> Num:
    window = minimum(model.sliding_window, batch.context) if is_windowed else batch.context
    if batch.phase == "decode":
        return window
    if not is_windowed:
        return let("keys per query", batch.context / 2, note="Attention is causal: half of the scores are computed.")
    # The first queries of a sequence have not yet a whole window behind them.
    return let("keys per query in a window", window - window * window / (2 * batch.context))


def _score_bytes(model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Num:
    """Korthikanti's 5·a·s²·b: the softmax's output, and dropout's mask and result. Flash attention keeps none."""
    if job.flash_attention:
        return 0
    each_bytes = 2 * batch.element_bytes + 1 if batch.uses_dropout else batch.element_bytes
    return let("attention scores", each_bytes * model.heads / job.tp * batch.tokens * batch.context, "bytes")


def saved_with_scores(model: ModelConfig, job: ParallelConfig, batch: MicroBatch, saved_bytes: Num) -> Saved:
    scores = _score_bytes(model, job, batch)
    return Saved(let("saved by attention", saved_bytes, "bytes") + scores, (("core_attn", scores),))


def shared_attention_parameters(model: ModelConfig, job: ParallelConfig, matrices: list[Matrix]) -> Num:
    """The matrices, and the biases, head norms and sinks that any kind of attention may have."""
    count = weights_in(matrices)
    if model.biases in ("qkv", "attention", "all"):
        count = count + matrices[0].columns
    if model.biases in ("attention", "all"):
        count = count + model.hidden
    if model.qk_norm:
        count = count + 2 * model.head_dim
    if model.attention_sinks:
        count = count + model.heads / job.tp
    return count


def _kv_heads(model: ModelConfig, job: ParallelConfig) -> Num:
    note = "KV heads are replicated once TP exceeds their number."
    return let("KV heads held", maximum(model.kv_heads / job.tp, 1), note=note)


def _kv_elements(model: ModelConfig, job: ParallelConfig) -> Num:
    return let("keys and values of a token", 2 * _kv_heads(model, job) * model.head_dim)


def _matrices(model: ModelConfig, job: ParallelConfig) -> list[Matrix]:
    query_width = model.heads / job.tp * model.head_dim
    kv_width = _kv_elements(model, job)
    return [
        Matrix(
            "QKV", model.hidden, query_width + kv_width, (("q", query_width), ("k", kv_width / 2), ("v", kv_width / 2))
        ),
        Matrix("attention output", query_width, model.hidden, (("o", model.hidden),)),
    ]


@dataclass(frozen=True)
class Attention(Layer):
    is_windowed: bool = False

    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        return Parameters(let("attention parameters", shared_attention_parameters(model, job, _matrices(model, job))))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        heads = model.heads / job.tp
        attention = DotProductAttention(
            queries=batch.tokens,
            keys=keys_per_query(model, batch, self.is_windowed),
            heads=heads,
            key_dim=model.head_dim,
            value_dim=model.head_dim,
            kv_elements=_kv_elements(model, job),
            heads_per_kv=heads / _kv_heads(model, job),
        )
        return [*(matrix.applied_to(batch.tokens) for matrix in _matrices(model, job)), attention]

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        query_width, copies = model.heads / job.tp * model.head_dim, 2 if batch.copies_attention else 1
        elements = query_width + copies * (_kv_elements(model, job) + query_width)  # Q; then K, V and the output
        return saved_with_scores(model, job, batch, batch.element_bytes * batch.tokens * elements)

    def syncs(self, model: ModelConfig, job: ParallelConfig, phase: Phase) -> Syncs:
        return Syncs(tensor_reductions=1, kv_elements=_kv_elements(model, job))

    def cached_elements(self, model: ModelConfig, job: ParallelConfig, context: Num) -> Num:
        tokens = minimum(model.sliding_window, context) if self.is_windowed else context
        return tokens * _kv_elements(model, job)
