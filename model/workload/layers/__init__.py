"""A model as layers: the embedding, a run of blocks, and the head. Each kind of layer has one file here."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Flags
from ...core.caching import cached_on_owner
from ..model_config import ModelConfig
from .attention import Attention
from .compressed_attention import CompressedAttention
from .experts import Experts
from .gated_delta import GatedDelta
from .hyper_connections import HyperConnections
from .indexer import Indexer
from .latent_attention import LatentAttention
from .layer import Layer
from .mamba import Mamba
from .mlp import Mlp
from .norms import Norms
from .sparse_attention import SparseAttention


class Block(NamedTuple):
    """What a configuration file calls a layer: the unit of a pipeline's cuts and of recomputation."""

    name: str
    layers: tuple[Layer, ...]

    @property
    def has_experts(self) -> bool:
        return any(layer.has_experts for layer in self.layers)

    @property
    def kernel_share(self) -> float:
        return sum(layer.kernel_share for layer in self.layers)


class _Kind(NamedTuple):
    """All that can differ from one block of a model to the next."""

    is_windowed: bool
    has_experts: bool
    has_state: bool
    has_indexer: bool
    ratio: int  # of compressed attention, or 0
    letter: str  # in the model's layer_pattern, if it has one


def _mixer(model: ModelConfig, kind: _Kind) -> tuple[str, tuple[Layer, ...]]:
    """The layers through which a token learns of the others, and the word that they add to a block's name."""
    if kind.has_state:
        return ("Mamba", (Mamba(),)) if kind.letter else ("gated-delta", (GatedDelta(),))
    indexer = (Indexer(kind.ratio or 1),) if kind.has_indexer else ()
    if kind.ratio:
        return f"{kind.ratio}:1 compressed", (*indexer, CompressedAttention(kind.ratio))
    word = "windowed" if kind.is_windowed else ""
    if model.compress_ratios:
        return word, (CompressedAttention(),)
    if model.index_topk:
        return "indexing" if indexer else "sparse", (*indexer, SparseAttention())
    return word, (LatentAttention(kind.is_windowed) if model.is_latent else Attention(kind.is_windowed),)


def _block(model: ModelConfig, kind: _Kind) -> Block:
    word, mixer = _mixer(model, kind)
    name, feed_forward = ("expert layer", Experts()) if kind.has_experts else ("dense layer", Mlp())
    if kind.letter in ("M", "*"):
        return Block(f"{word or 'attention'} layer", (Norms(1), *mixer))
    if kind.letter:
        return Block(name, (Norms(1), feed_forward))
    streams = (HyperConnections(),) if model.residual_streams else ()
    return Block(f"{word} {name}".strip(), (Norms(), *streams, *mixer, feed_forward))


@cached_on_owner(max_size=1)
def blocks_of(model: ModelConfig) -> dict[Block, Flags]:
    """Each kind of block in the model, and which of its layers are of that kind."""
    letters = np.resize(list(model.layer_pattern) or [""], model.layers)
    columns = (
        model.windowed_layers,
        model.moe_layers,
        model.state_layers,
        model.indexed_layers,
        model.layer_ratios,
        letters,
    )
    kinds = [_Kind(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
    return {_block(model, kind): np.array([each == kind for each in kinds]) for kind in sorted(set(kinds))}
