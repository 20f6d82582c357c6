"""Data parallelism repeats the model, so that the replicas sum their gradients. ZeRO divides their state among them.

Stage 1 divides the optimizer's state, stage 2 the gradients too, and stage 3 the weights too (arXiv:1910.02054,
sections 5 and 7). Up to stage 1 the traffic comes once a step, so that a large batch makes it cheap. From stage 2 it
comes with every micro-batch.
"""

from ..core.terms import Flag, Num, maximum, where
from ..network.algorithms import Operation
from .exchange import Exchange, exchange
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
    can_scatter = not stack.all_reduces_gradients and job.optimizer != "muon"
    scatters = (zero == 1) & can_scatter
    all_reduces = (zero == 0) | ((zero == 1) & (not can_scatter))
    gathers_updates = (zero == 1) | (zero == 2)

    def once(what: str, operation: Operation, size_bytes: Num, happens: Flag) -> Exchange:
        return exchange(f"{name} {what}", groups, operation, ranks, size_bytes, where(happens, 1, 0), "step")

    def each_layer(what: str, operation: Operation, size_bytes: Num, times: int, happens: Flag) -> Exchange:
        count = where(happens, times * by_layer, 0)
        return exchange(f"{name} {what}", groups, operation, ranks, size_bytes / pieces, count, "training")

    return [
        once("all-reduce", "all_reduce", gradients, all_reduces & is_trained),
        once("reduce-scatter", "reduce_scatter", gradients, scatters & is_trained),
        once("weight gather", "all_gather", updated, gathers_updates & is_trained),
        each_layer("layer scatter", "reduce_scatter", gradients, 1, (zero >= 2) & is_trained),
        each_layer("layer gather", "all_gather", gathered, 2, (zero == 3) & (gathered > 0)),  # forward, and backward
    ]


def data_exchanges(inputs: Inputs) -> list[Exchange]:
    job, stage, held = inputs.job, inputs.stage, parameters_held(inputs)
    stored, trained = weight_bytes(inputs, held), parameters_trained(inputs, held)
    width = reduced_gradient_bytes(inputs)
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
