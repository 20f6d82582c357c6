"""The indexer of sparse attention (DeepSeek-V3.2, arXiv:2512.02556, section 2.1).

It scores every earlier token with a few narrow heads, and attention then meets only the best. So the cost still grows
with the square of the sequence, but from a small base. Every tensor rank needs the same choice, and works it out whole.
"""

from dataclasses import dataclass

from ...core.terms import Num, let
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import KeySelection, MicroBatch, Op, Phase
from .attention import earlier_keys
from .layer import Layer, Matrix, Parameters, Saved, Syncs, weights_in
from .pooling import Pooling


def chosen_keys(model: ModelConfig, batch: MicroBatch, ratio: int = 1) -> Num:
    return let("keys chosen for a query", earlier_keys(batch, ratio, at_most=model.index_topk))


@dataclass(frozen=True)
class Indexer(Layer):
    ratio: int = 1  # the tokens that are pooled into one key
    kernel_share = 0.75

    def _pooling(self, model: ModelConfig) -> Pooling:
        return Pooling("index", model.index_head_dim, self.ratio)

    def _matrices(self, model: ModelConfig) -> list[Matrix]:
        keys = (
            self._pooling(model).matrix(model)
            if self.ratio > 1
            else Matrix("index key", model.hidden, model.index_head_dim)
        )
        return [
            Matrix("index query", model.q_lora_rank or model.hidden, model.index_heads * model.index_head_dim),
            keys._replace(columns=keys.columns + model.index_heads),  # and a weight for each head
        ]

    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        small = self._pooling(model).small_parameters if self.ratio > 1 else 2 * model.index_head_dim  # a LayerNorm
        return Parameters(let("indexer parameters", weights_in(self._matrices(model)) + small))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        keys = earlier_keys(batch, self.ratio)
        if batch.is_training:
            note = "The indexer learns from the chosen keys alone, so only one pass in three scores them all."
            keys = let("keys scored in a pass", (keys + 2 * chosen_keys(model, batch, self.ratio)) / 3, note=note)
        selection = KeySelection(batch.tokens, keys, model.index_heads, model.index_head_dim)
        return [*(matrix.applied_to(batch.tokens) for matrix in self._matrices(model)), selection]

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        results = batch.element_bytes * sum(matrix.columns for matrix in self._matrices(model))
        positions = 4 * chosen_keys(model, batch, self.ratio)  # in 32 bits
        return Saved(let("saved by the indexer", batch.tokens * (results + positions), "bytes"))

    def syncs(self, model: ModelConfig, job: ParallelConfig, phase: Phase) -> Syncs:
        return Syncs(kv_elements=model.index_head_dim / self.ratio)

    def cached_elements(self, model: ModelConfig, job: ParallelConfig, context: Num) -> Num:
        return context / self.ratio * model.index_head_dim

    def state_bytes(self, model: ModelConfig, job: ParallelConfig) -> Num:
        return self._pooling(model).pending_bytes if self.ratio > 1 else 0
