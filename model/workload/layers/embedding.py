"""The model's two ends. Tensor parallelism divides the vocabulary (Shoeybi et al. 2019, arXiv:1909.08053)."""

from dataclasses import dataclass

from ...core.terms import Num, let
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import Matmul, MemoryPass, MicroBatch, Op
from .hyper_connections import merging_parameters
from .layer import Layer, Parameters
from .norms import norm_parameters


def vocabulary_parameters(model: ModelConfig, job: ParallelConfig) -> Num:
    return let("vocabulary matrix", model.vocab * (model.embedding_dim or model.hidden) / job.tp)


def _projection_parameters(model: ModelConfig) -> Num:
    return model.embedding_dim * model.hidden if model.embedding_dim not in (0, model.hidden) else 0


@dataclass(frozen=True)
class Embedding(Layer):
    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        positions = model.learned_positions * model.hidden
        norm = norm_parameters(model) if model.embedding_norm else 0
        count = vocabulary_parameters(model, job) + positions + norm + _projection_parameters(model)
        return Parameters(let("embedding parameters", count))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        return []  # a look-up, too brief to count


@dataclass(frozen=True)
class Head(Layer):
    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        """As if the embedding were not tied."""
        norm = norm_parameters(model) if model.final_norm else 0
        count = vocabulary_parameters(model, job) + norm + _projection_parameters(model) + merging_parameters(model)
        return Parameters(let("output parameters", count))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        words = model.vocab / job.tp
        if not batch.is_training:  # only the last token of each sequence is asked what comes next
            asked = batch.tokens if batch.phase == "decode" else batch.sequences  # every draft is checked
            return [Matmul("logits", asked, model.hidden, words, "head")]
        return [
            Matmul("logits", batch.tokens, model.hidden, words, "head"),
            MemoryPass("loss", 2 * batch.tokens * words, "loss"),  # one pass forward, and one back
        ]
