"""The feed-forward layer, plain or gated (Shazeer 2020, arXiv:2002.05202). Tensor parallelism divides its width."""

from dataclasses import dataclass

from ...core.terms import Num, let
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import Matmul, MemoryPass, MicroBatch, Op, Phase
from .layer import Layer, Matrix, Parameters, Saved, Syncs, weights_in


def mlp_matrices(model: ModelConfig, name: str, width: Num) -> list[Matrix]:
    return [
        Matrix(f"{name} up", model.hidden, 2 * width if model.gated_mlp else width),
        Matrix(f"{name} down", width, model.hidden),
    ]


def mlp_parameters(model: ModelConfig, width: Num) -> Num:
    matrices = mlp_matrices(model, "MLP", width)
    biases = sum(matrix.columns for matrix in matrices) if model.biases in ("mlp", "all") else 0
    return weights_in(matrices) + biases


def activation_elements(model: ModelConfig, tokens: Num, width: Num) -> Num:
    """The activation's input and output, and the gate if there is one. Training both moves and saves these."""
    return (3 if model.gated_mlp else 2) * tokens * width


def mlp_operations(model: ModelConfig, name: str, width: Num, batch: MicroBatch) -> list[Op]:
    operations: list[Op] = [Matmul(m.name, batch.tokens, m.rows, m.columns) for m in mlp_matrices(model, name, width)]
    if batch.is_training:  # serving fuses it into the products
        operations.append(MemoryPass(f"{name} activation", activation_elements(model, batch.tokens, width)))
    return operations


@dataclass(frozen=True)
class Mlp(Layer):
    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        return Parameters(let("MLP parameters", mlp_parameters(model, model.ffn / job.tp)))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        return mlp_operations(model, "MLP", model.ffn / job.tp, batch)

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        elements = activation_elements(model, batch.tokens, model.ffn / job.tp)
        saved = let("saved by an MLP", batch.element_bytes * elements, "bytes")
        return Saved(saved, workspace=saved)  # the gradients of the same tensors

    def syncs(self, model: ModelConfig, job: ParallelConfig, phase: Phase) -> Syncs:
        return Syncs(tensor_reductions=1)
