"""What a kind of layer must say of itself. All of it is for one rank's slice of one layer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from ...core.terms import Num
from ...hardware.constants import Module
from ..job import ParallelConfig
from ..model_config import ModelConfig
from ..operations import Matmul, MicroBatch, Op, Phase, Targets


class Parameters(NamedTuple):
    """Routed experts have replicas of their own, so they are counted apart."""

    dense: Num
    experts: Num = 0


class Saved(NamedTuple):
    """Bytes for one micro-batch of training."""

    activations: Num = 0  # kept for the backward pass
    by_module: tuple[tuple[Module, Num], ...] = ()  # the parts of that which recomputing a module saves
    workspace: Num = 0  # held only while this layer is at work


class Syncs(NamedTuple):
    """What one forward pass needs from other ranks. The files on each kind of parallelism make messages of these."""

    tensor_reductions: Num = 0  # sums of the tensor group's partial results
    kv_elements: Num = 0  # for each token, fetched from the context group
    dispatches: Num = 0  # round trips of the tokens to their experts


class Layer(ABC):
    """A kind of layer. It holds no size: those come from the model, which may be traced or full of arrays."""

    has_experts: ClassVar[bool] = False
    kernel_share: ClassVar[float] = 0.5  # of the kernels that a block of attention and an MLP launches
    module: ClassVar[Module | None] = None  # by which the whole of it can be recomputed

    @abstractmethod
    def parameters(self, model: ModelConfig, job: ParallelConfig) -> Parameters: ...

    @abstractmethod
    def operations(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> list[Op]:
        """The operations of the forward pass."""

    def saved_bytes(self, model: ModelConfig, job: ParallelConfig, batch: MicroBatch) -> Saved:
        return Saved()

    def syncs(self, model: ModelConfig, job: ParallelConfig, phase: Phase) -> Syncs:
        return Syncs()

    def cached_elements(self, model: ModelConfig, job: ParallelConfig, context: Num) -> Num:
        """What serving keeps in the KV cache for a request of so many tokens."""
        return 0

    def state_bytes(self, model: ModelConfig, job: ParallelConfig) -> Num:
        """What serving keeps for a request, whatever its length and the cache's format."""
        return 0


class Matrix(NamedTuple):
    name: str
    rows: Num
    columns: Num
    targets: Targets = ()
    module: Module | None = None

    def applied_to(self, tokens: Num) -> Matmul:
        return Matmul(self.name, tokens, self.rows, self.columns, targets=self.targets, module=self.module)


def weights_in(matrices: Iterable[Matrix]) -> Num:
    return sum(matrix.rows * matrix.columns for matrix in matrices)
