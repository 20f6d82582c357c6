"""The messages that a job exchanges: which groups, which collective, how large and how often."""

from typing import Literal, NamedTuple

from ..core.terms import Num, let, minimum, where
from ..network.algorithms import Operation
from ..workload.parameters import kv_elements_per_token, vocabulary_parameters
from .memory import gradient_bytes, parameters_held
from .precision import Inputs
from .training_compute import local_tokens, sequence_shards

Cause = Literal["tp", "cp", "ep", "pp", "dp"]
When = Literal["micro_batch", "step", "prefill"]

CAUSE_OF_GROUPS: dict[str, Cause] = {
    "tp": "tp",
    "expert_tp": "tp",
    "cp": "cp",
    "ep": "ep",
    "pp": "pp",
    "tied": "pp",
    "dp": "dp",
    "replica": "dp",
    "expert_dp": "dp",
}


class Exchange(NamedTuple):
    name: str
    groups: str
    operation: Operation
    ranks: Num
    size_bytes: Num
    times: Num  # on one stage, each `when`
    when: When


def _exchange(
    name: str, groups: str, operation: Operation, ranks: Num, size_bytes: Num, times: Num, when: When
) -> Exchange:
    size_bytes, times = let(f"{name} size", size_bytes, "bytes"), let(f"{name} count", times * (ranks > 1))
    return Exchange(name, groups, operation, ranks, size_bytes, times, when)


def _tensor_reductions(inputs: Inputs) -> Num:
    """In one forward pass: after attention, and after each MLP that tensor parallelism splits."""
    stage = inputs.stage
    return 2 * stage.dense_layers + (2 if inputs.model.shared_experts else 1) * stage.expert_layers


def _expert_exchanges(inputs: Inputs, tokens: Num, passes: Num, when: When) -> list[Exchange]:
    model, job = inputs.model, inputs.job
    if not model.experts:
        return []
    token_bytes = inputs.gpu.bytes_per_routed_element * tokens / job.tp * model.hidden
    copies = model.experts_per_token * job.expert_imbalance
    times = 2 * passes * inputs.stage.expert_layers  # out to the experts, and back
    gathered = token_bytes * job.expert_tp * where(job.ep > 1, copies, 1)
    return [
        _exchange("expert all-to-all", "ep", "all_to_all", job.ep, token_bytes * copies, times, when),
        _exchange("expert tensor gather", "expert_tp", "all_gather", job.expert_tp, gathered, times, when),
    ]


def _gradient_exchanges(inputs: Inputs, name: str, groups: str, ranks: Num, held: Num, layers: Num) -> list[Exchange]:
    zero = inputs.job.zero
    weights, gradients = (
        held * inputs.gpu.bytes_per_activation,
        held * gradient_bytes(inputs) * inputs.stack.gradient_traffic_passes,
    )
    layer_share, present = 1 / where(layers > 0, layers, 1), layers > 0
    return [
        _exchange(f"{name} all-reduce", groups, "all_reduce", ranks, gradients, (zero == 0) * present, "step"),
        _exchange(f"{name} reduce-scatter", groups, "reduce_scatter", ranks, gradients, (zero == 1) * present, "step"),
        _exchange(
            f"{name} weight gather", groups, "all_gather", ranks, weights, (zero > 0) * (zero < 3) * present, "step"
        ),
        _exchange(
            f"{name} layer scatter",
            groups,
            "reduce_scatter",
            ranks,
            gradients * layer_share,
            (zero >= 2) * layers,
            "micro_batch",
        ),
        _exchange(
            f"{name} layer gather",
            groups,
            "all_gather",
            ranks,
            weights * layer_share,
            (zero == 3) * 2 * layers,
            "micro_batch",
        ),
    ]


def training_exchanges(inputs: Inputs) -> list[Exchange]:
    """Every exchange that any layout could have; those that this one lacks happen zero times."""
    model, job, stage, width = inputs.model, inputs.job, inputs.stage, inputs.gpu.bytes_per_activation
    tokens, passes = local_tokens(job), 2 + job.recomputes_all
    hidden_bytes = width * tokens * model.hidden
    # The embedding is reduced on the way in, and the logits' gradient on the way back.
    reductions = passes * _tensor_reductions(inputs) + stage.is_first + stage.is_last
    keys_bytes = width * job.micro_batch * job.seq_len * kv_elements_per_token(model, job.tp)
    sent_bytes = hidden_bytes / (job.tp if inputs.stack.scatters_pipeline_sends else sequence_shards(job))
    held = parameters_held(inputs)
    replicas = job.dp * job.cp / job.zero_group
    tied_bytes = vocabulary_parameters(model, job.tp) * gradient_bytes(inputs)
    split = job.sequence_parallel
    exchanges = [
        _exchange(
            "tensor all-reduce", "tp", "all_reduce", job.tp, hidden_bytes, where(split, 0, reductions), "micro_batch"
        ),
        _exchange(
            "tensor gather or scatter", "tp", "all_gather", job.tp, hidden_bytes, split * 2 * reductions, "micro_batch"
        ),
        _exchange(
            "context KV exchange",
            "cp",
            "all_gather",
            job.cp,
            keys_bytes,
            (passes + 1) * stage.layers_held,
            "micro_batch",
        ),
        *_expert_exchanges(inputs, tokens, passes, "micro_batch"),
        _exchange(
            "pipeline send", "pp", "send_recv", minimum(job.pp, 2), sent_bytes, job.vpp - stage.is_last, "micro_batch"
        ),
        _exchange(
            "tied embedding all-reduce",
            "tied",
            "all_reduce",
            minimum(job.pp, 2),
            tied_bytes,
            stage.is_first * model.tied_embeddings,
            "step",
        ),
        *_gradient_exchanges(inputs, "gradient", "dp", job.zero_group, held.dense, stage.layers_held),
        _exchange(
            "replica all-reduce",
            "replica",
            "all_reduce",
            replicas,
            held.dense * gradient_bytes(inputs) / job.zero_group,
            1,
            "step",
        ),
    ]
    if model.experts:
        exchanges += _gradient_exchanges(
            inputs, "expert gradient", "expert_dp", job.expert_dp, held.in_experts, stage.expert_layers
        )
    return exchanges


def serving_exchanges(inputs: Inputs, tokens: Num, when: When) -> list[Exchange]:
    """For one forward pass over `tokens`."""
    model, job, stage = inputs.model, inputs.job, inputs.stage
    hidden_bytes = inputs.gpu.bytes_per_activation * tokens * model.hidden
    # Experts that stay inside the tensor group already see every token, so one all-reduce sums their results.
    is_local = job.ep * job.expert_tp == job.tp
    reductions = 2 * stage.dense_layers + (1 + is_local) * stage.expert_layers + stage.is_first
    return [
        _exchange("tensor all-reduce", "tp", "all_reduce", job.tp, hidden_bytes, reductions, when),
        *_expert_exchanges(inputs, tokens, where(is_local, 0, 1), when),
        _exchange("pipeline send", "pp", "send_recv", minimum(job.pp, 2), hidden_bytes, 1 - stage.is_last, when),
    ]
