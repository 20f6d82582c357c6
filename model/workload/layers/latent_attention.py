"""Multi-head latent attention (DeepSeek-V2, arXiv:2405.04434, section 2.1)."""

from dataclasses import dataclass

from ...core.terms import Num, let, minimum
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import DotProductAttention, MicroBatch, Op, Phase, Targets
from .attention import keys_per_query, saved_with_scores, shared_attention_parameters
from .layer import Layer, Matrix, Parameters, Saved, Syncs


def _latent_elements(model: ModelConfig) -> Num:
    """Every head reads all of it, so tensor parallelism does not divide it."""
    return let("latent of a token", model.kv_lora_rank + model.qk_rope)


def _matrices(model: ModelConfig, job: ParallelConfig) -> list[Matrix]:
    heads = model.heads / job.tp
    query_width, kv_width = heads * (model.qk_nope + model.qk_rope), heads * (model.qk_nope + model.v_head_dim)
    # The projection into the latent counts as LoRA's k, and that out of it as its v.
    down: Targets = (("k", _latent_elements(model)),)
    if model.q_lora_rank:
        down = (*down, ("q", model.q_lora_rank))
    return [
        Matrix("latent down", model.hidden, model.q_lora_rank + _latent_elements(model), down),
        Matrix("query up", model.q_lora_rank or model.hidden, query_width, (("q", query_width),), "mla_up_proj"),
        Matrix("KV up", model.kv_lora_rank, kv_width, (("v", kv_width),), "mla_up_proj"),
        Matrix("attention output", heads * model.v_head_dim, model.hidden, (("o", model.hidden),)),
    ]


@dataclass(frozen=True)
class LatentAttention(Layer):
    is_windowed: bool = False

    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        latent_norms = model.q_lora_rank + model.kv_lora_rank
        count = shared_attention_parameters(model, job, _matrices(model, job), model.head_dim) + latent_norms
        return Parameters(let("attention parameters", count))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        down, *others = _matrices(model, job)
        # Each tensor rank has all of the first matrix, and in training applies it to its own part of the tokens.
        down_tokens = batch.tokens / job.sequence_shards if batch.is_training else batch.tokens
        products = [down.applied_to(down_tokens), *(matrix.applied_to(batch.tokens) for matrix in others)]
        return [*products, self.attention(model, job, batch)]

    def attention(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> DotProductAttention:
        # In a decode step the queries are folded into the latent space, so that the cache is never expanded.
        is_folded = batch.phase == "decode"
        return DotProductAttention(
            queries=batch.tokens,
            keys=keys_per_query(model, batch, self.is_windowed),
            heads=model.heads / job.tp,
            key_dim=_latent_elements(model) if is_folded else model.head_dim,
            value_dim=model.kv_lora_rank if is_folded else model.v_head_dim,
            kv_elements=_latent_elements(model),
            has_one_key=is_folded,
        )

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        latents = 2 * (model.q_lora_rank + model.kv_lora_rank) / job.sequence_shards  # before and after their norms
        expanded = model.heads / job.tp * (2 * model.head_dim + model.v_head_dim)  # Q, K and V
        output = model.heads / job.tp * model.v_head_dim
        each_bytes = batch.element_bytes * batch.tokens
        saved = saved_with_scores(model, job, batch, each_bytes * (latents + expanded + output))
        return saved._replace(by_module=(*saved.by_module, ("mla_up_proj", each_bytes * expanded)))

    def syncs(self, model: ModelConfig, job: ParallelConfig, phase: Phase) -> Syncs:
        return Syncs(tensor_reductions=1, kv_elements=_latent_elements(model))

    def cached_elements(self, model: ModelConfig, job: ParallelConfig, context: Num) -> Num:
        tokens = minimum(model.sliding_window, context) if self.is_windowed else context
        return tokens * _latent_elements(model)
