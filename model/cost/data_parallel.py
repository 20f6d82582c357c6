"""Data parallelism repeats the model, so that the replicas sum their gradients. ZeRO divides their state among them.

Stage 1 divides the optimizer's state, stage 2 the gradients too, and stage 3 the weights too (arXiv:1910.02054,
sections 5 and 7). Up to stage 1 the traffic comes once a step, so that a large batch makes it cheap. From stage 2 it
comes with every micro-batch.
"""

from ..core.terms import Num, maximum
from ..network.algorithms import Operation
from .exchange import Exchange, When, exchange
from .inputs import Inputs, over_the_blocks
from .optimizer import reduced_gradient_bytes, trained_weight_bytes
from .parameters import owned, parameters_held, parameters_trained, weight_bytes


def _zero_exchanges(
    inputs: Inputs, name: str, groups: str, ranks: Num, held_bytes: Num, trained: Num, layers: Num
) -> list[Exchange]:
    job, stack, zero = inputs.job, inputs.stack, inputs.job.sharding
    is_trained, pieces = trained > 0, maximum(layers, 1)
    updated = trained * trained_weight_bytes(inputs)
    gathered = held_bytes + updated if job.is_frozen else held_bytes
    gradients = trained * reduced_gradient_bytes(inputs) * stack.gradient_traffic_passes
    by_layer = pieces / inputs.model_copies
    # Muon needs each matrix's whole gradient.
    scatters = (zero == 1) * (not stack.all_reduces_gradients and job.optimizer != "muon")

    def each(what: str, operation: Operation, size_bytes: Num, count: Num, when: When) -> Exchange:
        return exchange(f"{name} {what}", groups, operation, ranks, size_bytes, count, when)

    return [
        each("all-reduce", "all_reduce", gradients, ((zero < 2) * 1 - scatters) * is_trained, "step"),
        each("reduce-scatter", "reduce_scatter", gradients, scatters * is_trained, "step"),
        each("weight gather", "all_gather", updated, (zero > 0) * (zero < 3) * is_trained, "step"),
        each("layer scatter", "reduce_scatter", gradients / pieces, (zero >= 2) * is_trained * by_layer, "training"),
        each("layer gather", "all_gather", gathered / pieces, (zero == 3) * (gathered > 0) * 2 * by_layer, "training"),
    ]


def data_exchanges(inputs: Inputs) -> list[Exchange]:
    job, stage, held = inputs.job, inputs.stage, parameters_held(inputs)
    stored, trained, width = (
        weight_bytes(inputs, held),
        parameters_trained(inputs, held),
        reduced_gradient_bytes(inputs),
    )
    exchanges = _zero_exchanges(
        inputs, "gradient", "dp", job.zero_group, stored.dense, trained.dense, stage.layers_held
    )
    # Where ZeRO works in smaller groups, each shard is then summed across them (HSDP, arXiv:2304.11277, 3.2.2).
    replicas, shard_bytes = job.dp * job.cp / job.zero_group, trained.dense * width / job.zero_group
    exchanges.append(exchange("replica all-reduce", "replica", "all_reduce", replicas, shard_bytes, 1, "step"))
    if inputs.model.experts:
        layers = over_the_blocks(stage, lambda block: block.has_experts)
        exchanges += _zero_exchanges(
            inputs, "expert gradient", "expert_dp", job.expert_dp, stored.in_experts, trained.in_experts, layers
        )
    if inputs.model_copies > 1:
        owned_bytes = owned(inputs, trained, from_zero_stage=1) * width
        exchanges.append(exchange("mirror all-reduce", "mirror", "all_reduce", 2, owned_bytes, 1, "step"))
    return exchanges
