"""The norms and residual connections around a block's two layers. Every tensor rank holds them whole."""

from dataclasses import dataclass

from ...core.terms import Num, let
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import MemoryPass, MicroBatch, Op
from .layer import Layer, Parameters, Saved

# Reads and writes of the hidden state: two for each norm and three for each sum. Serving fuses each sum into a norm.
_TRAINING_PASSES, _SERVING_PASSES = 10, 6


def norm_parameters(model: ModelConfig) -> Num:
    return 2 * model.hidden if model.has_norm_bias else model.hidden


@dataclass(frozen=True)
class Norms(Layer):
    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        return Parameters(let("norm parameters", model.norms_per_layer * norm_parameters(model)))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        passes = _TRAINING_PASSES / job.sequence_shards if batch.is_training else _SERVING_PASSES
        return [MemoryPass("norms and residuals", passes * batch.tokens * model.hidden)]

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        # The 10·s·b·h that only sequence parallelism divides (Korthikanti et al. 2022, arXiv:2205.05198, section 4).
        norm_inputs = 2 * batch.element_bytes
        layer_inputs = 2 * batch.element_bytes  # of the attention and of the MLP
        dropout_masks = 2 if batch.uses_dropout else 0  # one byte an element
        elements = batch.tokens * model.hidden / job.sequence_shards
        return Saved(let("inputs and masks saved", (norm_inputs + layer_inputs + dropout_masks) * elements, "bytes"))
