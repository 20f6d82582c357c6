"""The feed-forward layer, plain or gated (Shazeer 2020, arXiv:2002.05202). Tensor parallelism divides its width."""

from dataclasses import dataclass

from ...core.terms import Num, let
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import MemoryPass, MicroBatch, Op, Phase, Targets
from .layer import Layer, Matrix, Parameters, Saved, Syncs, weights_in


def mlp_matrices(model: ModelConfig, name: str, width: Num, token_width: Num) -> list[Matrix]:
    up: Targets = (("gate", width), ("up", width)) if model.gated_mlp else (("up", width),)
    return [
        Matrix(f"{name} up", token_width, len(up) * width, up),
        Matrix(f"{name} down", width, token_width, (("down", token_width),)),
    ]


def mlp_parameters(model: ModelConfig, width: Num, token_width: Num) -> Num:
    matrices = mlp_matrices(model, "MLP", width, token_width)
    biases = sum(matrix.columns for matrix in matrices) if model.biases in ("mlp", "all") else 0
    return weights_in(matrices) + biases


def activation_elements(model: ModelConfig, batch: MicroBatch, tokens: Num, width: Num) -> Num:
    """The elements that an activation reads and writes. Unfused, the gate's product is a second kernel."""
    if not model.gated_mlp:
        return 2 * tokens * width
    return (3 if batch.fuses_activations else 5) * tokens * width


def saved_by_activation(model: ModelConfig, batch: MicroBatch, tokens: Num, width: Num) -> tuple[Num, Num]:
    """Bytes of its inputs, and of its output. Unfused, a gate keeps the activation's result beside its two inputs."""
    gated_inputs = 2 if batch.fuses_activations else 3
    inputs = gated_inputs if model.gated_mlp else 1
    return inputs * batch.element_bytes * tokens * width, batch.input_bytes * tokens * width


def mlp_operations(model: ModelConfig, name: str, width: Num, batch: MicroBatch) -> list[Op]:
    operations: list[Op] = [
        matrix.applied_to(batch.tokens) for matrix in mlp_matrices(model, name, width, model.hidden)
    ]
    if batch.is_training:  # serving fuses it into the products
        operations.append(MemoryPass(f"{name} activation", activation_elements(model, batch, batch.tokens, width)))
    return operations


@dataclass(frozen=True)
class Mlp(Layer):
    module = "mlp"

    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        return Parameters(let("MLP parameters", mlp_parameters(model, model.ffn / job.tp, model.hidden)))

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        return mlp_operations(model, "MLP", model.ffn / job.tp, batch)

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        saved = let(
            "saved by an MLP", sum(saved_by_activation(model, batch, batch.tokens, model.ffn / job.tp)), "bytes"
        )
        return Saved(saved, workspace=saved)  # the gradients of the same tensors

    def syncs(self, model: ModelConfig, job: ParallelConfig, phase: Phase) -> Syncs:
        return Syncs(tensor_reductions=1)
