"""What a micro-batch leaves in memory until its backward pass (Korthikanti et al. 2022, arXiv:2205.05198)."""

from typing import NamedTuple

from ..core.terms import Num, let, maximum, where
from ..workload.layers import Block
from ..workload.operations import MicroBatch
from .inputs import Inputs, micro_batch
from .recomputation import by_module, by_operation, recomputed_modules
from .roofline import logit_bytes


class Activations(NamedTuple):
    """Bytes on a stage, for one micro-batch."""

    stored: Num
    working: Num  # more, while one block runs its backward pass
    logits: Num
    boundary: Num  # one block's input


def _block_bytes(inputs: Inputs, block: Block, batch: MicroBatch, block_input: Num) -> tuple[Num, Num]:
    """What it stores, and what more it needs while it works."""
    job, modules = inputs.job, recomputed_modules(inputs)
    whole = scores = freed = workspace = 0
    for layer in block.layers:
        saved = layer.saved_bytes(inputs.model, job, batch)
        whole, workspace = whole + saved.activations, maximum(workspace, saved.workspace)
        scores = scores + sum(size for module, size in saved.by_module if module == "core_attn")
        parts = sum(size for module, size in saved.by_module if module in modules)
        freed = freed + (saved.activations if layer.module in modules else parts)
    whole = let(f"saved by each {block.name}", whole, "bytes")
    # Every second matmul's output and attention's come to a third of the rest.
    freed = by_module(inputs) * freed + by_operation(inputs) * (scores + (whole - scores - block_input) * 2 / 3)
    stored = job.recomputed_share * block_input + (1 - job.recomputed_share) * (whole - freed)
    return stored, where(job.recomputed_share > 0, whole - block_input, freed) + workspace


def _logits(inputs: Inputs, batch: MicroBatch) -> Num:
    """The bytes of the logits and of the loss's copies of them. A chunked loss copies one chunk at a time."""
    each_bytes = logit_bytes(inputs)
    if inputs.stack.loss_chunks > 1:
        each_bytes = batch.element_bytes + maximum(each_bytes - batch.element_bytes, 0) / inputs.stack.loss_chunks
    # Each head for a further token keeps its own logits, while the copies are made for one at a time.
    each_bytes = each_bytes + inputs.job.mtp_layers * batch.element_bytes
    return let("logits", inputs.stage.heads * each_bytes * batch.tokens * inputs.model.vocab / inputs.job.tp, "bytes")


def activations_of(inputs: Inputs) -> Activations:
    batch = micro_batch(inputs, "training")
    block_input = batch.element_bytes * batch.tokens * inputs.model.residual_width / inputs.job.sequence_shards
    block_input = let("a layer's input", block_input, "bytes")
    stored = working = 0
    for block, count in inputs.stage.blocks.items():
        kept, needed = _block_bytes(inputs, block, batch, block_input)
        stored, working = stored + count * kept, maximum(working, (count > 0) * needed)
    stored, working = let("stored for a micro-batch", stored, "bytes"), let("working layer", working, "bytes")
    return Activations(stored, working, _logits(inputs, batch), block_input)
