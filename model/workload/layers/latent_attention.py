"""Multi-head latent attention (DeepSeek-V2, arXiv:2405.04434, section 2.1)."""

from dataclasses import dataclass

from ...core.terms import Num, let, minimum
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import DotProductAttention, Matmul, MicroBatch, Op, Phase
from .attention import keys_per_query, score_bytes, shared_attention_parameters
from .layer import Layer, Matrix, Parameters, Saved, Syncs


def _latent_elements(model: ModelConfig) -> Num:
    """Every head reads all of it, so tensor parallelism does not divide it."""
    return let("latent of a token", model.kv_lora_rank + model.qk_rope)


def _matrices(model: ModelConfig, job: ParallelConfig) -> list[Matrix]:
    heads = model.heads / job.tp
    return [
        Matrix("latent down", model.hidden, model.q_lora_rank + _latent_elements(model)),
        Matrix("query up", model.q_lora_rank or model.hidden, heads * (model.qk_nope + model.qk_rope)),
        Matrix("KV up", model.kv_lora_rank, heads * (model.qk_nope + model.v_head_dim)),
        Matrix("attention output", heads * model.v_head_dim, model.hidden),
    ]


@dataclass(frozen=True)
class LatentAttention(Layer):
    is_windowed: bool = False

    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        latent_norms = model.q_lora_rank + model.kv_lora_rank
        count = shared_attention_parameters(model, job, _matrices(model, job)) + latent_norms
        return Parameters(let("attention parameters", count))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        down, *others = _matrices(model, job)
        # Each tensor rank has all of the first matrix, and in training applies it to its own part of the tokens.
        down_tokens = batch.tokens / job.sequence_shards if batch.is_training else batch.tokens
        # In a decode step the queries are folded into the latent space, so that the cache is never expanded.
        is_folded = batch.phase == "decode"
        attention = DotProductAttention(
            queries=batch.tokens,
            keys=keys_per_query(model, batch, self.is_windowed),
            heads=model.heads / job.tp,
            key_dim=_latent_elements(model) if is_folded else model.head_dim,
            value_dim=model.kv_lora_rank if is_folded else model.v_head_dim,
            kv_elements=_latent_elements(model),
            has_one_key=is_folded,
        )
        return [
            Matmul(down.name, down_tokens, down.rows, down.columns),
            *(Matmul(m.name, batch.tokens, m.rows, m.columns) for m in others),
            attention,
        ]

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        latents = 2 * (model.q_lora_rank + model.kv_lora_rank) / job.sequence_shards  # before and after their norms
        heads = 2 * model.heads / job.tp * (model.head_dim + model.v_head_dim)  # Q and K, V and the output
        saved = let("saved by attention", batch.element_bytes * batch.tokens * (latents + heads), "bytes")
        return Saved(saved, score_bytes(model, job, batch))

    def syncs(self, model: ModelConfig, job: ParallelConfig, phase: Phase) -> Syncs:
        return Syncs(tensor_reductions=1, kv_elements=_latent_elements(model))

    def cached_elements(self, model: ModelConfig, job: ParallelConfig, context: Num) -> Num:
        tokens = minimum(model.sliding_window, context) if self.is_windowed else context
        return tokens * _latent_elements(model)
