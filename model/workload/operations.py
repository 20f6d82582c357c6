"""What a rank does in a pass, in sizes alone. `cost/` turns these into seconds."""

from typing import Literal, NamedTuple

from ..core.terms import Num, let
from ..hardware.constants import Module
from .job import LoraTarget

# A prefill is that of a prompt on its own, or of a static batch. A full prefill fills the engine's budget of tokens.
Phase = Literal["training", "prefill", "full_prefill", "decode"]
Targets = tuple[tuple[LoraTarget, Num], ...]  # the projections that a matrix fuses, by LoRA's names, and their columns


class MicroBatch(NamedTuple):
    """What one rank works on in one pass."""

    phase: Phase
    tokens: Num
    sequences: Num
    context: Num  # the tokens of a whole sequence; in a decode step, those in its cache
    element_bytes: Num = 2  # of an activation
    cached: Num = 0  # of a prompt's tokens, those that a prefill finds in the prefix cache
    uses_dropout: bool = False
    input_bytes: Num = 2  # of an element that a matrix saves for its gradient, which may be quantized
    fuses_norms: bool = True
    fuses_activations: bool = True
    copies_attention: bool = False  # whether keys, values and the output are copied to change their layout

    @property
    def is_training(self) -> bool:
        return self.phase == "training"


class Matmul(NamedTuple):
    """`tokens` are shared among `copies` weight matrices of this shape."""

    name: str
    tokens: Num
    rows: Num
    columns: Num
    weights: Literal["layer", "experts", "head"] = "layer"  # each may have a number format of its own
    copies: Num = 1
    targets: Targets = ()
    module: Module | None = None  # by which it can be recomputed

    @property
    def flops(self) -> Num:
        return let(f"{self.name} work", 2 * self.tokens * self.rows * self.columns, "FLOPs")


class DotProductAttention(NamedTuple):
    queries: Num
    keys: Num  # that a query meets, on average
    heads: Num
    key_dim: Num
    value_dim: Num
    kv_elements: Num  # for each token
    heads_per_kv: Num = 1
    has_one_key: bool = False  # all heads share it, so that they fill a tensor core even for one query
    module: Module | None = "core_attn"
    gathers_keys: bool = False  # each query has keys of its own, so that only its heads can be multiplied together

    @property
    def flops(self) -> Num:
        """Two products, QKᵀ and the weighted sum of V, at two FLOPs for each multiply-add."""
        products = self.queries * self.keys * self.heads * (self.key_dim + self.value_dim)
        return let("attention work", 2 * products, "FLOPs")


class KeySelection(NamedTuple):
    """An indexer scores keys for each query, and finds the best."""

    queries: Num
    keys: Num  # that a query scores, on average
    heads: Num
    key_dim: Num
    module: Module | None = None

    @property
    def flops(self) -> Num:
        return let("indexer's work", 2 * self.queries * self.keys * self.heads * self.key_dim, "FLOPs")


class Recurrence(NamedTuple):
    """Each token updates its sequence's state, and reads from it."""

    name: str
    tokens: Num
    products: Num  # multiply-adds for a token
    state_bytes: Num  # of a sequence
    chunk_elements: Num  # read and written for a token, where a sequence is worked on in chunks
    module: Module | None = None

    @property
    def flops(self) -> Num:
        return let(f"{self.name} work", 2 * self.tokens * self.products, "FLOPs")


class MemoryPass(NamedTuple):
    """Work that is bound by memory. `elements` counts every read and write."""

    name: str
    elements: Num
    kind: Literal["elementwise", "experts", "routing", "loss"] = "elementwise"
    module: Module | None = None

    @property
    def flops(self) -> Num:
        return 0


Op = Matmul | DotProductAttention | KeySelection | Recurrence | MemoryPass
