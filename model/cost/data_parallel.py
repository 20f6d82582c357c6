"""Data parallelism repeats the model, so that the replicas sum their gradients. ZeRO divides their state among them.

Stage 1 divides the optimizer's state, stage 2 the gradients too, and stage 3 the weights too (arXiv:1910.02054,
sections 5 and 7). Up to stage 1 the traffic comes once a step, so that a large batch makes it cheap. From stage 2 it
comes with every micro-batch.
"""

from typing import NamedTuple

from ..core.terms import Num, let, maximum, where
from ..network.algorithms import Operation
from ..workload.layers.embedding import Embedding, Head, vocabulary_parameters
from .exchange import Exchange, When, exchange
from .inputs import Inputs, over_the_blocks, over_the_layers


class Held(NamedTuple):
    """The parameters of one rank, before ZeRO."""

    in_layers: Num
    at_ends: Num
    in_experts: Num

    @property
    def dense(self) -> Num:
        return self.in_layers + self.at_ends


def parameters_held(inputs: Inputs) -> Held:
    model, job, stage = inputs.model, inputs.job, inputs.stage
    of_layer = {layer: layer.parameters(model, job) for block in stage.blocks for layer in block.layers}
    at_ends = stage.embeddings * Embedding().parameters(model, job).dense
    at_ends = at_ends + stage.heads * Head().parameters(model, job).dense
    if model.tied_embeddings:  # a stage with both ends holds the matrix once
        at_ends = at_ends - stage.embeddings * stage.heads * vocabulary_parameters(model, job)
    return Held(
        let("layer parameters", over_the_layers(stage, lambda layer: of_layer[layer].dense)),
        let("end parameters", at_ends),
        let("expert parameters", over_the_layers(stage, lambda layer: of_layer[layer].experts)),
    )


def parameters_owned(inputs: Inputs, held: Held, from_zero_stage: int) -> Num:
    """The rank's share of a state that ZeRO divides from this stage on."""
    job = inputs.job
    sharded = held.dense / job.zero_group + held.in_experts / job.expert_dp
    return where(job.zero >= from_zero_stage, sharded, held.dense + held.in_experts)


def gradient_bytes(inputs: Inputs) -> Num:
    """FSDP keeps gradients in the weights' format; Megatron accumulates them in the stack's."""
    element_bytes = inputs.gpu.bytes_per_activation
    return where(inputs.job.zero == 3, element_bytes, maximum(inputs.stack.gradient_bytes, element_bytes))


def _zero_exchanges(inputs: Inputs, name: str, groups: str, ranks: Num, held: Num, layers: Num) -> list[Exchange]:
    zero, has_any, pieces = inputs.job.zero, held > 0, maximum(layers, 1)
    weights = held * inputs.gpu.bytes_per_activation
    gradients = held * gradient_bytes(inputs) * inputs.stack.gradient_traffic_passes
    by_layer = has_any * pieces / inputs.model_copies

    def each(what: str, operation: Operation, size_bytes: Num, count: Num, when: When) -> Exchange:
        return exchange(f"{name} {what}", groups, operation, ranks, size_bytes, count, when)

    return [
        each("all-reduce", "all_reduce", gradients, (zero == 0) * has_any, "step"),
        each("reduce-scatter", "reduce_scatter", gradients, (zero == 1) * has_any, "step"),
        each("weight gather", "all_gather", weights, (zero > 0) * (zero < 3) * has_any, "step"),
        each("layer scatter", "reduce_scatter", gradients / pieces, (zero >= 2) * by_layer, "training"),
        each("layer gather", "all_gather", weights / pieces, (zero == 3) * 2 * by_layer, "training"),  # in each pass
    ]


def data_exchanges(inputs: Inputs) -> list[Exchange]:
    job, stage, held = inputs.job, inputs.stage, parameters_held(inputs)
    exchanges = _zero_exchanges(inputs, "gradient", "dp", job.zero_group, held.dense, stage.layers_held)
    # Where ZeRO works in smaller groups, each shard is then summed across them (HSDP, arXiv:2304.11277, 3.2.2).
    replicas, shard_bytes = job.dp * job.cp / job.zero_group, held.dense * gradient_bytes(inputs) / job.zero_group
    exchanges.append(exchange("replica all-reduce", "replica", "all_reduce", replicas, shard_bytes, 1, "step"))
    if inputs.model.experts:
        layers = over_the_blocks(stage, lambda block: block.has_experts)
        exchanges += _zero_exchanges(inputs, "expert gradient", "expert_dp", job.expert_dp, held.in_experts, layers)
    if inputs.model_copies > 1:
        owned_bytes = parameters_owned(inputs, held, from_zero_stage=1) * gradient_bytes(inputs)
        exchanges.append(exchange("mirror all-reduce", "mirror", "all_reduce", 2, owned_bytes, 1, "step"))
    return exchanges
