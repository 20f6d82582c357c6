"""What every formula reads, and a rank's micro-batch."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from ..core.terms import Num, let, maximum, minimum, where
from ..core.units import GIB
from ..hardware.constants import Constants, Engine, Kernels, Serving, Stack, StackChanges
from ..network.cluster import Cluster
from ..scenario.tables import JobEntry
from ..workload.job import Job, ParallelConfig
from ..workload.layers import Block
from ..workload.layers.layer import Layer
from ..workload.model_config import ModelConfig
from ..workload.operations import MicroBatch, Phase
from ..workload.schedules import SCHEDULES
from ..workload.stages import Stages, with_prediction_layers
from .precision import Rates, rates_for

_LARGE_GPU_BYTES = 70 * GIB
_MAX_FULL_PREFILL_TOKENS = 32_768  # a larger budget is hardly ever filled, and gains nothing if it is


class Inputs(NamedTuple):
    model: ModelConfig
    job: ParallelConfig
    stage: Stages
    gpu: Rates
    stack: Stack
    kernels: Kernels
    serving: Serving
    engine: Engine

    @property
    def model_copies(self) -> int:
        """The copies of the model in one pipeline. A micro-batch passes through one of them."""
        return SCHEDULES[self.job.schedule].copies


def stack_of(job: Job, changes: StackChanges, constants: Constants) -> Stack:
    return constants.stack(job.stack, job.training_framework, job.features, changes)


def engine_of(cluster: Cluster, job: Job, constants: Constants) -> Engine:
    """The job's serving engine, with the limits that the job sets in place of its own."""
    is_small = min(gpu.memory_bytes for gpu in cluster.gpu_kinds) < _LARGE_GPU_BYTES
    limits = {key: getattr(job, key) for key in ("memory_fraction", "max_step_tokens", "max_requests")}
    return replace(constants.engine(job.engine, is_small), **{key: value for key, value in limits.items() if value})


def inputs_on(
    cluster: Cluster, gpu_kind: int, entry: JobEntry, layout: ParallelConfig, stages: Stages, constants: Constants
) -> Inputs:
    model, job = entry.model, entry.job
    assert model
    stack = stack_of(job, entry.stack, constants)
    rates = rates_for(cluster.gpu_kinds[gpu_kind], model, job, stack, constants)
    stages = with_prediction_layers(model, stages, layout.mtp_layers)
    engine = engine_of(cluster, job, constants)
    return Inputs(model, layout, stages, rates, stack, constants.kernels, constants.serving, engine)


def serving_microbatches(job: ParallelConfig, requests: Num) -> Num:
    """A pipeline keeps its stages busy by cutting the requests into this many micro-batches."""
    return let("micro-batches", maximum(minimum(job.pp, requests), 1))


def batch_halves(job: ParallelConfig) -> Num:
    """With two-batch overlap, one half of a micro-batch computes while the other travels to its experts."""
    return where(job.ep * job.expert_tp > job.tp, 2, 1) if job.overlaps_two_batches else 1


def new_tokens(job: ParallelConfig) -> Num:
    """The tokens of a prompt that a prefill has to compute."""
    if not job.cached_len:
        return job.input_len
    return let("prompt tokens not in the prefix cache", job.input_len - job.cached_len)


def prompts_in_a_prefill(job: ParallelConfig) -> Num:
    """A static batch is prefilled together, and so are the requests that continuous batching admits in one step."""
    if job.has_load or job.role != "whole":
        return 1
    if not job.is_continuous:
        return job.batch
    return let("prompts in a prefill", maximum(job.batch / job.output_len, 1))


def prompts_in_a_full_prefill(inputs: Inputs) -> Num:
    """Less than one, where a long prompt goes in chunks (Agrawal et al. 2024, arXiv:2403.02310)."""
    tokens = minimum(inputs.engine.max_step_tokens, _MAX_FULL_PREFILL_TOKENS)
    return let("prompts in a full prefill", tokens / new_tokens(inputs.job))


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
    if phase == "decode":
        requests = job.batch / serving_microbatches(job, job.batch) / batch_halves(job)
        requests = let("requests in a micro-batch", requests)
        tokens = let("tokens checked", requests * (1 + job.draft_tokens)) if job.draft_tokens else requests
        context = let("mean context", job.input_len + job.output_len / 2)
        return MicroBatch(phase, tokens, requests, context, element_bytes)
    if phase == "prefill":
        prompts = prompts_in_a_prefill(job)
        prompts = prompts / serving_microbatches(job, prompts) / batch_halves(job)
    else:
        prompts = prompts_in_a_full_prefill(inputs) / batch_halves(job)
    tokens = let("prompt tokens in a micro-batch", prompts * new_tokens(job))
    return MicroBatch(phase, tokens, prompts, job.input_len, element_bytes, job.cached_len)


def over_the_blocks(stage: Stages, of_block: Callable[[Block], Num]) -> Num:
    """Summed over the blocks that a stage holds."""
    return sum(count * of_block(block) for block, count in stage.blocks.items())


def over_the_layers(stage: Stages, of_layer: Callable[[Layer], Num]) -> Num:
    return over_the_blocks(stage, lambda block: sum(of_layer(layer) for layer in block.layers))
