"""A mixture of experts: a router, routed experts, and perhaps shared ones (DeepSeekMoE, arXiv:2401.06066)."""

from dataclasses import dataclass

from ...core.terms import Num, let, ln, minimum, sqrt, where
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import MemoryPass, MicroBatch, Op, Phase
from .layer import Layer, Matrix, Parameters, Saved, Syncs, weights_in
from .mlp import activation_elements, mlp_matrices, mlp_operations, mlp_parameters, saved_by_activation


def routed_tokens(model: ModelConfig, job: ParallelConfig, tokens: Num) -> Num:
    """The copies of tokens that reach the busiest rank's experts."""
    copies = tokens / job.tp * model.experts_per_token * job.expert_tp * job.expert_imbalance
    return let("routed tokens on a rank", copies, note="Tokens spread evenly over experts, times job.expert_imbalance.")


def _experts_held(model: ModelConfig, job: ParallelConfig) -> Num:
    return (model.experts + job.redundant_experts) / job.ep


def _experts_at_work(model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Num:
    held = _experts_held(model, job)
    if batch.is_training:
        return held
    # An expert is read unless every token passes it over, which each does with a chance of 1 − k/E.
    choosers = batch.tokens / job.tp * job.expert_tp * job.ep
    idle = (1 - model.experts_per_token / (held * job.ep)) ** choosers
    # All ranks wait for the one that has most to read, and the largest of n draws lies about √(ln n) deviations up.
    excess = sqrt(held * idle * (1 - idle) * ln(job.ep))
    return let("experts read on the busiest rank", minimum(held * (1 - idle) + excess, held))


def _shared_width(model: ModelConfig, job: ParallelConfig) -> Num:
    return model.shared_width / job.tp


def _latent_matrices(model: ModelConfig) -> list[Matrix]:
    """Each rank applies the whole of these to the tokens that it dispatches."""
    if not model.expert_latent:
        return []
    return [
        Matrix("into the experts' latent", model.hidden, model.expert_latent),
        Matrix("out of the experts' latent", model.expert_latent, model.hidden),
    ]


@dataclass(frozen=True)
class Experts(Layer):
    has_experts = True
    module = "moe"

    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        router_biases = 1 if model.router_bias or model.biases == "all" else 0
        router = model.experts * (model.hidden + router_biases) + weights_in(_latent_matrices(model))
        shared = mlp_parameters(model, (model.shared_expert_ffn or model.expert_ffn) / job.tp, model.hidden)
        shared = model.shared_experts * shared + model.shared_expert_gate * model.hidden
        expert = mlp_parameters(model, model.expert_ffn / job.expert_tp, model.routed_width)
        expert = let("parameters of one expert", expert)
        return Parameters(let("router and shared experts", router + shared), _experts_held(model, job) * expert)

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        operations: list[Op] = [matrix.applied_to(batch.tokens / job.tp) for matrix in _latent_matrices(model)]
        if model.shared_experts:
            operations += mlp_operations(model, "shared experts", _shared_width(model, job), batch)
        tokens, width = routed_tokens(model, job, batch.tokens), model.expert_ffn / job.expert_tp
        copies = _experts_at_work(model, job, batch)
        for matrix in mlp_matrices(model, "experts", width, model.routed_width):
            operations.append(matrix.applied_to(tokens)._replace(weights="experts", copies=copies))
        if batch.is_training:
            activation = activation_elements(model, batch, tokens, width)
            operations.append(MemoryPass("expert activation", activation, "experts", "moe_act"))
        return [*operations, MemoryPass("token routing", tokens * model.routed_width, "routing")]

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        tokens = routed_tokens(model, job, batch.tokens)
        shared = sum(saved_by_activation(model, batch, batch.tokens, _shared_width(model, job)))
        shared = shared + batch.input_bytes * batch.tokens / job.tp * model.expert_latent
        inputs, output = saved_by_activation(model, batch, tokens, model.expert_ffn / job.expert_tp)
        # The router's weight is applied with the activation, so that an expert's result need not be kept.
        saved = let(
            "saved by the experts", shared + inputs + output + batch.input_bytes * tokens * model.routed_width, "bytes"
        )
        in_transit = let("copies of tokens in transit", 2 * batch.element_bytes * tokens * model.routed_width, "bytes")
        return Saved(saved, (("moe_act", output),), workspace=shared + inputs + output + in_transit)

    def syncs(self, model: ModelConfig, job: ParallelConfig, phase: Phase) -> Syncs:
        if phase == "training":
            return Syncs(tensor_reductions=1 if model.shared_experts else 0, dispatches=1)
        # Experts that stay inside the tensor group already see every token, so one all-reduce sums their results.
        are_local = job.ep * job.expert_tp == job.tp
        return Syncs(tensor_reductions=where(are_local, 1, 0), dispatches=where(are_local, 0, 1))
