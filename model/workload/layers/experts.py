"""A mixture of experts: a router, routed experts, and perhaps shared ones (DeepSeekMoE, arXiv:2401.06066)."""

from dataclasses import dataclass

from ...core.terms import Num, let, where
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import Matmul, MemoryPass, MicroBatch, Op, Phase
from .layer import Layer, Parameters, Saved, Syncs
from .mlp import activation_elements, mlp_matrices, mlp_operations, mlp_parameters


def routed_tokens(model: ModelConfig, job: ParallelConfig, tokens: Num) -> Num:
    """The copies of tokens that reach the busiest rank's experts."""
    copies = tokens / job.tp * model.experts_per_token * job.expert_tp * job.expert_imbalance
    return let("routed tokens on a rank", copies, note="Tokens spread evenly over experts, times job.expert_imbalance.")


def _experts_at_work(model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Num:
    held = model.experts / job.ep
    if batch.is_training:
        return held
    # An expert is read unless every token passes it over, which each does with a chance of 1 − k/E.
    choosers = batch.tokens / job.tp * job.expert_tp * job.ep
    return let("experts read", held * (1 - (1 - model.experts_per_token / model.experts) ** choosers))


def _shared_width(model: ModelConfig, job: ParallelConfig) -> Num:
    return model.shared_experts * model.expert_ffn / job.tp


@dataclass(frozen=True)
class Experts(Layer):
    has_experts = True

    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters:
        has_bias = model.router_bias or model.biases == "all"
        router = model.experts * (model.hidden + has_bias)
        shared = model.shared_experts * mlp_parameters(model, model.expert_ffn / job.tp)
        expert = let("parameters of one expert", mlp_parameters(model, model.expert_ffn / job.expert_tp))
        return Parameters(let("router and shared experts", router + shared), model.experts / job.ep * expert)

    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        operations: list[Op] = []
        if model.shared_experts:
            operations += mlp_operations(model, "shared experts", _shared_width(model, job), batch)
        tokens, width = routed_tokens(model, job, batch.tokens), model.expert_ffn / job.expert_tp
        copies = _experts_at_work(model, job, batch)
        operations += [
            Matmul(m.name, tokens, m.rows, m.columns, "experts", copies) for m in mlp_matrices(model, "experts", width)
        ]
        if batch.is_training:
            operations.append(MemoryPass("expert activation", activation_elements(model, tokens, width), "experts"))
            operations.append(MemoryPass("token routing", tokens * model.hidden, "routing"))
        return operations

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        tokens = routed_tokens(model, job, batch.tokens)
        shared = activation_elements(model, batch.tokens, _shared_width(model, job))
        routed = activation_elements(model, tokens, model.expert_ffn / job.expert_tp)
        dispatched = 2 * tokens * model.hidden  # each copy of a token, and its result
        saved = let("saved by the experts", batch.element_bytes * (shared + routed + dispatched), "bytes")
        return Saved(saved, workspace=saved)

    def syncs(self, model: ModelConfig, job: ParallelConfig, phase: Phase) -> Syncs:
        if phase == "training":
            return Syncs(tensor_reductions=1 if model.shared_experts else 0, dispatches=1)
        # Experts that stay inside the tensor group already see every token, so one all-reduce sums their results.
        are_local = job.ep * job.expert_tp == job.tp
        return Syncs(tensor_reductions=where(are_local, 1, 0), dispatches=where(are_local, 0, 1))
