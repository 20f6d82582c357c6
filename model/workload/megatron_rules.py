"""What Megatron-LM insists on beyond the evaluator's own rules. Other frameworks allow more, so these only warn."""

from collections.abc import Iterator

from .job import Layout
from .shape import Shape


def megatron_objections(shape: Shape, layout: Layout, order: tuple[str, ...], checks_layers: bool) -> Iterator[str]:
    """`checks_layers` is false where the flags spell out an uneven pipeline."""
    if checks_layers and shape.layers % (layout.pp * layout.vpp):
        yield (
            f"{shape.layers} layers do not divide by PP {layout.pp}"
            + f" × {layout.vpp} chunks" * (layout.vpp > 1)
            + ", which upstream Megatron rejects."
        )
    if layout.vpp > 1 and layout.micro_batches % layout.pp:
        yield f"Interleaving needs the {layout.micro_batches} micro-batches to be a multiple of PP {layout.pp}."
    if layout.cp > 1 and layout.seq_len % (2 * layout.cp):
        yield f"The sequence must be a multiple of 2 × CP = {2 * layout.cp}."
    if shape.experts and layout.tp > 1 and not layout.sequence_parallel:
        yield "Training experts with tensor parallelism needs sequence parallelism."
    if shape.experts and order[-1] != "pp" and layout.pp > 1 and layout.expert_dp != layout.dp:
        yield "With the pipeline before the replicas in the rank order, the experts' replicas must equal DP."
