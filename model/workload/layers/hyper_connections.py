"""A residual of several streams (mHC, Xie et al. 2025, arXiv:2512.24880). Every tensor rank holds its weights whole.

Before each of a block's two layers, a small matrix decides how the streams make that layer's input, how its result is
spread over them, and how they mix with one another.
"""

from dataclasses import dataclass

from ...core.terms import Num, let
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import Matmul, MemoryPass, MicroBatch, Op
from .layer import Layer, Parameters, Saved

_SITES = 2


def _mixing_weights(model: ModelConfig) -> Num:
    return model.residual_streams * (model.residual_streams + 2)


def merging_parameters(model: ModelConfig) -> Num:
    """The head's, which make one stream of them all: a matrix, its biases and a scale."""
    return model.residual_streams * (model.residual_width + 1) + 1 if model.residual_streams else 0


@dataclass(frozen=True)
class HyperConnections(Layer):
    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        each = _mixing_weights(model) * (model.residual_width + 1) + 3  # a matrix, its biases and three scales
        return Parameters(let("hyper-connection parameters", _SITES * each))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        tokens = batch.tokens / job.sequence_shards if batch.is_training else batch.tokens
        rows, columns = model.residual_width, _mixing_weights(model)
        # Like the head's, these weights are never quantized.
        mixing = Matmul("stream mixing", _SITES * tokens, rows, columns, weights="head", copies=_SITES)
        # The streams are read to make the input, and read and written to take up the result. `Norms` counts one stream.
        return [mixing, MemoryPass("residual streams", _SITES * tokens * 3 * model.residual_width)]

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        elements = _SITES * (model.residual_width + model.hidden)  # the streams, and the layer's result
        saved = batch.element_bytes * batch.tokens * elements / job.sequence_shards
        return Saved(let("residual streams saved", saved, "bytes"))
