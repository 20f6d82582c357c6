"""The parameters of one rank: those that it holds, those that it trains, and its share of them under ZeRO."""

from collections.abc import Callable
from typing import NamedTuple

from ..core.terms import Num, let, where
from ..workload.layers.embedding import Embedding, Head, vocabulary_parameters
from ..workload.layers.layer import Layer, Parameters
from .finetuning import adapter_parameters
from .inputs import Inputs, over_the_layers


class Held(NamedTuple):
    """A rank's parameters, or their bytes, before ZeRO divides them."""

    in_layers: Num
    at_ends: Num
    in_experts: Num

    @property
    def dense(self) -> Num:
        return self.in_layers + self.at_ends

    def in_a_layer(self, inputs: Inputs) -> Num:
        """The mean over the stage's layers."""
        return (self.in_layers + self.in_experts) / where(inputs.stage.layers_held > 0, inputs.stage.layers_held, 1)


def _in_layers(inputs: Inputs, parameters: Callable[[Layer], Parameters]) -> tuple[Num, Num]:
    stage = inputs.stage
    of_layer = {layer: parameters(layer) for block in stage.blocks for layer in block.layers}
    return (
        over_the_layers(stage, lambda layer: of_layer[layer].dense),
        over_the_layers(stage, lambda layer: of_layer[layer].experts),
    )


def parameters_held(inputs: Inputs) -> Held:
    model, job, stage = inputs.model, inputs.job, inputs.stage
    dense, experts = _in_layers(inputs, lambda layer: layer.parameters(model, job))
    at_ends = stage.embeddings * Embedding().parameters(model, job).dense
    at_ends = at_ends + stage.heads * Head().parameters(model, job).dense
    if model.tied_embeddings:  # a stage with both ends holds the matrix once
        at_ends = at_ends - stage.embeddings * stage.heads * vocabulary_parameters(model, job)
    return Held(let("layer parameters", dense), let("end parameters", at_ends), let("expert parameters", experts))


def parameters_trained(inputs: Inputs, held: Held) -> Held:
    """The parameters that have gradients and optimizer state."""
    if not inputs.job.is_frozen:
        return held
    dense, experts = _in_layers(inputs, lambda layer: adapter_parameters(inputs, layer))
    return Held(let("adapter parameters", dense), 0, let("experts' adapter parameters", experts))


def owned(inputs: Inputs, held: Held, from_zero_stage: int) -> Num:
    """The rank's share of a state that ZeRO divides from this stage on."""
    job = inputs.job
    sharded = held.dense / job.zero_group + held.in_experts / job.expert_dp
    return where(job.sharding >= from_zero_stage, sharded, held.dense + held.in_experts)


def weight_bytes(inputs: Inputs, held: Held) -> Held:
    """The bytes of these weights in training.

    QLoRA quantizes the layers' matrices, and leaves the embedding and the head as they are.
    """
    gpu = inputs.gpu
    narrow, wide = gpu.bytes_per_weight, gpu.bytes_per_activation
    return Held(narrow * held.in_layers, wide * held.at_ends, narrow * held.in_experts)
