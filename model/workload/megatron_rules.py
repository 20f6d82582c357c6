"""What Megatron-LM's flags insist on, for scripts that are read or written."""

from collections.abc import Iterator

from .frameworks import framework
from .job import ParallelConfig
from .model_config import ModelConfig


def megatron_objections(
    model: ModelConfig, layout: ParallelConfig, order: tuple[str, ...], checks_layers: bool
) -> Iterator[str]:
    """`checks_layers` is false where the flags spell out an uneven pipeline."""
    if checks_layers and model.layers % (layout.pp * layout.vpp):
        chunks = f" × {layout.vpp} chunks" if layout.vpp > 1 else ""
        yield f"{model.layers} layers do not divide by PP {layout.pp}{chunks}, which upstream Megatron rejects."
    yield from framework("megatron").objections(layout)
    if model.experts and layout.tp > 1 and not layout.sequence_parallel:
        yield "Training experts with tensor parallelism needs sequence parallelism."
    if model.experts and order[-1] != "pp" and layout.pp > 1 and layout.expert_dp != layout.dp:
        yield "With the pipeline before the replicas in the rank order, the experts' replicas must equal DP."
    if model.experts and model.biases in ("mlp", "all") and layout.expert_tp > 1:
        yield "Experts with biases need an expert TP of 1."
    instances = layout.dp * layout.cp // layout.zero_group
    if model.experts and layout.zero and layout.expert_dp % instances:
        yield f"The experts' {layout.expert_dp} replicas do not divide among {instances} instances of the optimizer."
