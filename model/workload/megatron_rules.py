"""What Megatron-LM insists on beyond the evaluator's own rules. Other frameworks allow more, so these only warn."""

from collections.abc import Iterator
from typing import Any

from .job import ParallelConfig
from .model_config import ModelConfig
from .rules import has_a_short_round


def _shards_a_pipeline(layout: ParallelConfig) -> Any:
    return (layout.zero > 1) & (layout.pp > 1)


def _splits_the_sequence_unevenly(layout: ParallelConfig) -> Any:
    return (layout.cp > 1) & (layout.seq_len % (2 * layout.cp) > 0)


def megatron_refuses(layout: ParallelConfig) -> Any:
    """The objections that the planner's own choices can raise, for one layout or for arrays of them."""
    has_no_schedule = (layout.pp > 1) & (layout.schedule not in ("1f1b", "gpipe"))
    return (
        has_no_schedule | has_a_short_round(layout) | _shards_a_pipeline(layout) | _splits_the_sequence_unevenly(layout)
    )


def megatron_objections(
    model: ModelConfig, layout: ParallelConfig, order: tuple[str, ...], checks_layers: bool
) -> Iterator[str]:
    """`checks_layers` is false where the flags spell out an uneven pipeline."""
    if checks_layers and model.layers % (layout.pp * layout.vpp):
        chunks = f" × {layout.vpp} chunks" if layout.vpp > 1 else ""
        yield f"{model.layers} layers do not divide by PP {layout.pp}{chunks}, which upstream Megatron rejects."
    if has_a_short_round(layout):
        yield f"Interleaving needs the {layout.num_microbatches} micro-batches to be a multiple of PP {layout.pp}."
    if _shards_a_pipeline(layout):
        yield f"ZeRO-{layout.zero} needs its FSDP, which does not run with a pipeline."
    if _splits_the_sequence_unevenly(layout):
        yield f"The sequence must be a multiple of 2 × CP = {2 * layout.cp}."
    if model.experts and layout.tp > 1 and not layout.sequence_parallel:
        yield "Training experts with tensor parallelism needs sequence parallelism."
    if model.experts and order[-1] != "pp" and layout.pp > 1 and layout.expert_dp != layout.dp:
        yield "With the pipeline before the replicas in the rank order, the experts' replicas must equal DP."
