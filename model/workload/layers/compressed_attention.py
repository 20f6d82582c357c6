"""DeepSeek-V4's attention: a short window of tokens, and beyond it one pooled key for each run of them.

All heads share one vector, which is both key and value. The output is projected in two steps, first by groups of heads.
"""

from dataclasses import dataclass

from ...core.terms import Num, let, minimum
from ..job import ParallelConfig
from ..model_config import INDEXED_RATIO, ModelConfig
from ..operations import DotProductAttention, MicroBatch, Op, Phase, Targets
from .attention import earlier_keys, keys_per_query, saved_with_scores
from .indexer import chosen_keys
from .layer import Layer, Matrix, Parameters, Saved, Syncs, weights_in
from .pooling import Pooling


@dataclass(frozen=True)
class CompressedAttention(Layer):
    ratio: int = 0  # the tokens that are pooled into one key; 0 for the window alone
    kernel_share = 1.25

    def _pooling(self, model: ModelConfig) -> Pooling:
        return Pooling("KV", model.head_dim, self.ratio)

    def _whole_matrices(self, model: ModelConfig) -> list[Matrix]:
        """Every tensor rank has all of these."""
        targets: Targets = (("q", model.q_lora_rank), ("k", model.head_dim))
        down = Matrix("latent down", model.hidden, model.q_lora_rank + model.head_dim, targets)
        return [down, self._pooling(model).matrix(model)] if self.ratio else [down]

    def _cut_matrices(self, model: ModelConfig, job: ParallelConfig) -> list[Matrix]:
        query_width, grouped_width = model.heads / job.tp * model.head_dim, model.o_groups / job.tp * model.o_lora_rank
        return [
            Matrix("query up", model.q_lora_rank, query_width, (("q", query_width),), "mla_up_proj"),
            Matrix("output by groups", query_width, model.o_lora_rank),  # the groups' matrices, one below the other
            Matrix("attention output", grouped_width, model.hidden, (("o", model.hidden),)),
        ]

    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        count = weights_in([*self._whole_matrices(model), *self._cut_matrices(model, job)])
        count = count + model.q_lora_rank + model.head_dim + model.heads / job.tp  # two norms, and the sinks
        return Parameters(
            let("attention parameters", count + (self._pooling(model).small_parameters if self.ratio else 0))
        )

    def _pooled_keys(self, model: ModelConfig, batch: MicroBatch) -> Num:
        if self.ratio == INDEXED_RATIO:
            return chosen_keys(model, batch, self.ratio)
        return let("pooled keys per query", earlier_keys(batch, self.ratio)) if self.ratio else 0

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        own_tokens = batch.tokens / job.sequence_shards if batch.is_training else batch.tokens
        attention = DotProductAttention(
            queries=batch.tokens,
            keys=keys_per_query(model, batch, is_windowed=True) + self._pooled_keys(model, batch),
            heads=model.heads / job.tp,
            key_dim=model.head_dim,
            value_dim=model.head_dim,
            kv_elements=model.head_dim,
            has_one_key=True,
            gathers_keys=True,
        )
        return [
            *(matrix.applied_to(own_tokens) for matrix in self._whole_matrices(model)),
            *(matrix.applied_to(batch.tokens) for matrix in self._cut_matrices(model, job)),
            attention,
        ]

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        down, *pooling = self._whole_matrices(model)
        whole = (2 * down.columns + sum(matrix.columns for matrix in pooling)) / job.sequence_shards
        up, _, output = self._cut_matrices(model, job)
        each_bytes = batch.element_bytes * batch.tokens
        saved = saved_with_scores(model, job, batch, each_bytes * (whole + 2 * up.columns + output.rows))
        return saved._replace(by_module=(*saved.by_module, ("mla_up_proj", each_bytes * up.columns)))

    def syncs(self, model: ModelConfig, job: ParallelConfig, phase: Phase) -> Syncs:
        """The window needs only the last few tokens of a neighbour, which are not counted."""
        return Syncs(tensor_reductions=1, kv_elements=model.head_dim / self.ratio if self.ratio else 0)

    def cached_elements(self, model: ModelConfig, job: ParallelConfig, context: Num) -> Num:
        return (minimum(model.sliding_window, context) + (context / self.ratio if self.ratio else 0)) * model.head_dim

    def state_bytes(self, model: ModelConfig, job: ParallelConfig) -> Num:
        return self._pooling(model).pending_bytes if self.ratio else 0
