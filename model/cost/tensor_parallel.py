"""Tensor parallelism cuts each matrix, so that a layer ends with a sum over the group (arXiv:1909.08053, section 3).

The bytes do not shrink as the group grows, while the arithmetic does. That is why it is kept on NVLink.
"""

from ..workload.layers.layer import Syncs
from ..workload.operations import MicroBatch
from .exchange import Exchange, exchange, passes
from .inputs import Inputs


def tensor_exchanges(inputs: Inputs, batch: MicroBatch, syncs: Syncs) -> list[Exchange]:
    job, stage = inputs.job, inputs.stage
    size_bytes = batch.element_bytes * batch.tokens * inputs.model.hidden
    # The embedding is summed on the way in, and in training the gradient of the head's input on the way back.
    at_ends = stage.embeddings + stage.heads if batch.is_training else stage.embeddings
    count = passes(inputs, batch) * syncs.tensor_reductions + at_ends / inputs.model_copies
    if job.sequence_parallel and batch.is_training:
        # Each all-reduce becomes a reduce-scatter and an all-gather, which cost alike (arXiv:2205.05198, 4.2.2).
        return [exchange("tensor gather or scatter", "tp", "all_gather", job.tp, size_bytes, 2 * count, batch.phase)]
    return [exchange("tensor all-reduce", "tp", "all_reduce", job.tp, size_bytes, count, batch.phase)]
