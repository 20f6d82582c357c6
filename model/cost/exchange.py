"""A message that a job sends: among which groups, by which collective, how large and how often."""

from typing import Literal, NamedTuple

from ..core.terms import Num, let
from ..network.algorithms import Dispatch, Nccl, Operation, collective_time_s, pattern_of
from ..network.contention import GroupTopology
from ..network.flows import Pattern
from ..workload.layers.layer import Syncs
from ..workload.operations import MicroBatch, Phase
from .inputs import Inputs, batch_halves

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
    dispatch: Dispatch | None = None  # where an all-to-all is not NCCL's own

    def time_s(self, size_bytes: Num, topology: GroupTopology, nccl: Nccl) -> Num:
        """The time of one message."""
        return collective_time_s(self.name, self.operation, size_bytes, self.ranks, topology, self.sent_by(nccl))

    def sent_by(self, nccl: Nccl) -> Nccl:
        return nccl._replace(dispatch=self.dispatch) if self.dispatch else nccl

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
    return (2 + inputs.job.recomputed_share) / inputs.model_copies if batch.is_training else batch_halves(inputs.job)


def syncs_of(inputs: Inputs, phase: Phase) -> Syncs:
    """What one forward pass through all of a stage's layers needs from other ranks."""
    total = Syncs()
    for block, count in inputs.stage.blocks.items():
        layers = [layer.syncs(inputs.model, inputs.job, phase) for layer in block.layers]
        total = Syncs(*(so_far + count * sum(needs) for so_far, *needs in zip(total, *layers, strict=True)))
    return total
