"""What every formula reads, and a rank's micro-batch."""

from collections.abc import Callable
from typing import NamedTuple

from ..core.terms import Num, let, maximum, minimum
from ..hardware.constants import Constants, Kernels, Serving, Stack, StackChanges
from ..hardware.gpu import Gpu
from ..network.algorithms import Dispatch, Nccl, nccl_on
from ..network.cluster import Cluster
from ..workload.job import Job, ParallelConfig
from ..workload.layers import Block
from ..workload.layers.layer import Layer
from ..workload.model_config import ModelConfig
from ..workload.operations import MicroBatch, Phase
from ..workload.schedules import SCHEDULES
from ..workload.stages import Stages, with_prediction_layers
from .precision import Rates, rates_for


class Inputs(NamedTuple):
    model: ModelConfig
    job: ParallelConfig
    stage: Stages
    gpu: Rates
    stack: Stack
    kernels: Kernels
    serving: Serving

    @property
    def model_copies(self) -> int:
        """In one pipeline. A micro-batch passes through one of them."""
        return SCHEDULES[self.job.schedule].copies


def stack_of(job: Job, changes: StackChanges, constants: Constants) -> Stack:
    return constants.stack(job.stack, job.training_framework, job.features, changes)


def nccl_for(cluster: Cluster, model: ModelConfig, job: Job, constants: Constants) -> Nccl:
    nccl = nccl_on(cluster, constants, job.is_serving)
    if job.dispatcher == "alltoall" or not model.experts:
        return nccl
    return nccl._replace(dispatch=Dispatch(model.experts_per_token, model.expert_groups_per_token))


def inputs_on(
    gpu: Gpu, model: ModelConfig, job: Job, layout: ParallelConfig, stages: Stages, stack: Stack, constants: Constants
) -> Inputs:
    rates = rates_for(gpu, model, job, stack, constants)
    stages = with_prediction_layers(model, stages, layout.mtp_layers)
    return Inputs(model, layout, stages, rates, stack, constants.kernels, constants.serving)


def serving_microbatches(job: ParallelConfig, requests: Num) -> Num:
    """A pipeline keeps its stages busy by cutting the requests into this many micro-batches."""
    return let("micro-batches", minimum(job.pp, requests))


def prompts_in_a_prefill(job: ParallelConfig) -> Num:
    """A static batch is prefilled together, and so are the requests that continuous batching admits in one step."""
    if not job.is_continuous:
        return job.batch
    return let("prompts in a prefill", maximum(job.batch / job.output_len, 1))


def micro_batch(inputs: Inputs, phase: Phase) -> MicroBatch:
    job, element_bytes = inputs.job, inputs.gpu.bytes_per_activation
    if phase == "training":
        tokens = let("tokens on a rank", job.micro_batch * job.seq_len / job.cp)
        stack = inputs.stack
        return MicroBatch(
            phase,
            tokens,
            job.micro_batch,
            job.seq_len,
            element_bytes,
            uses_dropout=stack.dropout,
            input_bytes=inputs.gpu.bytes_per_saved_input,
            fuses_norms=stack.fuses_norms,
            fuses_activations=stack.fuses_activations,
            copies_attention=stack.copies_attention,
        )
    if phase == "prefill":
        prompts = prompts_in_a_prefill(job)
        prompts = prompts / serving_microbatches(job, prompts)
        tokens = let("prompt tokens in a micro-batch", prompts * job.input_len)
        return MicroBatch(phase, tokens, prompts, job.input_len, element_bytes)
    requests = let("requests in a micro-batch", job.batch / serving_microbatches(job, job.batch))
    return MicroBatch(phase, requests, requests, let("mean context", job.input_len + job.output_len / 2), element_bytes)


def over_the_blocks(stage: Stages, of_block: Callable[[Block], Num]) -> Num:
    """Summed over the blocks that a stage holds."""
    return sum(count * of_block(block) for block, count in stage.blocks.items())


def over_the_layers(stage: Stages, of_layer: Callable[[Layer], Num]) -> Num:
    return over_the_blocks(stage, lambda block: sum(of_layer(layer) for layer in block.layers))
