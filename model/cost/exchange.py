"""A message that a job sends: among which groups, by which collective, how large and how often."""

from typing import Literal, NamedTuple

from ..core.terms import Num, let
from ..network.algorithms import Operation, pattern_of
from ..network.flows import Pattern
from ..workload.layers.layer import Syncs
from ..workload.operations import MicroBatch, Phase
from .inputs import Inputs

Cause = Literal["tp", "cp", "ep", "pp", "dp", "offload"]
When = Phase | Literal["step"]  # for each micro-batch of a phase, or once a step

CAUSE_OF_GROUPS: dict[str, Cause] = {
    "tp": "tp",
    "expert_tp": "tp",
    "cp": "cp",
    "ep": "ep",
    "pp": "pp",
    "tied": "pp",
    "dp": "dp",
    "replica": "dp",
    "mirror": "dp",
    "expert_dp": "dp",
    "to_host": "offload",
    "from_host": "offload",
}


class Exchange(NamedTuple):
    name: str
    groups: str  # a kind of group of the rank mesh
    operation: Operation
    ranks: Num
    size_bytes: Num  # as nccl-tests counts it
    count: Num  # pyright: ignore[reportIncompatibleMethodOverride]
    when: When

    @property
    def cause(self) -> Cause:
        return CAUSE_OF_GROUPS[self.groups]

    @property
    def pattern(self) -> Pattern:
        return self.groups if self.groups in ("to_host", "from_host") else pattern_of(self.operation)


def exchange(
    name: str, groups: str, operation: Operation, ranks: Num, size_bytes: Num, count: Num, when: When
) -> Exchange:
    """`count` is for one stage, each time that `when` comes round. A group of one sends nothing."""
    size_bytes, count = let(f"{name} size", size_bytes, "bytes"), let(f"{name} count", count * (ranks > 1))
    return Exchange(name, groups, operation, ranks, size_bytes, count, when)


def passes(inputs: Inputs, batch: MicroBatch) -> Num:
    """How often a micro-batch goes through a stage's layers: forward, backward, and again where it is recomputed."""
    return (2 + inputs.job.recomputed_share) / inputs.model_copies if batch.is_training else 1


def syncs_of(inputs: Inputs, phase: Phase) -> Syncs:
    """Of one forward pass through all of a stage's layers."""
    total = Syncs()
    for block, count in inputs.stage.blocks.items():
        layers = [layer.syncs(inputs.model, inputs.job, phase) for layer in block.layers]
        total = Syncs(*(so_far + count * sum(needs) for so_far, *needs in zip(total, *layers, strict=True)))
    return total
