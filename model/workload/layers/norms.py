"""The norms and residual connections around a block's layers. Every tensor rank holds them whole."""

from dataclasses import dataclass

from ...core.terms import Num, let
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import MemoryPass, MicroBatch, Op
from .layer import Layer, Parameters, Saved

# Reads and writes of the hidden state. Serving fuses each sum into a norm.
_SUM_PASSES, _FUSED_NORM_PASSES, _SERVING_PASSES = 3, 2, 3
# Unfused, a norm is six kernels, most of them in FP32: widen 3, square 4, mean 2, scale 4, narrow 3, and the weight 2.
_UNFUSED_NORM_PASSES = 18


def norm_parameters(model: ModelConfig) -> Num:
    return 2 * model.hidden if model.has_norm_bias else model.hidden


@dataclass(frozen=True)
class Norms(Layer):
    around: int = 2  # layers
    kernel_share = 0

    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        norms = model.norms_per_layer if self.around == 2 else self.around
        return Parameters(let("norm parameters", norms * norm_parameters(model)))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        if not batch.is_training:
            return [MemoryPass("norms and residuals", self.around * _SERVING_PASSES * batch.tokens * model.hidden)]
        elements = batch.tokens * model.hidden / job.sequence_shards
        norm_passes = _FUSED_NORM_PASSES if batch.fuses_norms else _UNFUSED_NORM_PASSES
        return [
            MemoryPass("norms", self.around * norm_passes * elements, module="layernorm"),
            MemoryPass("residuals", self.around * _SUM_PASSES * elements),
        ]

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        # The 10·s·b·h that only sequence parallelism divides (Korthikanti et al. 2022, arXiv:2205.05198, section 4).
        elements = batch.tokens * model.hidden / job.sequence_shards
        # Unfused, a norm keeps its input in FP32, and its result before the weight is applied.
        norm_inputs = self.around * (batch.element_bytes if batch.fuses_norms else 4 + batch.element_bytes)
        layer_inputs = self.around * batch.input_bytes  # of the attention and of the MLP
        dropout_masks = self.around if batch.uses_dropout else 0  # one byte an element
        saved = let("inputs and masks saved", (norm_inputs + layer_inputs + dropout_masks) * elements, "bytes")
        return Saved(saved, (("layernorm", layer_inputs * elements),))
