"""A model as layers: the embedding, a run of blocks, and the head. Each kind of layer has one file here."""

from typing import NamedTuple

from ...core.arrays import Flags
from ...core.caching import cached_on_owner
from ..model_config import ModelConfig
from .attention import Attention
from .experts import Experts
from .latent_attention import LatentAttention
from .layer import Layer
from .mlp import Mlp
from .norms import Norms


class Block(NamedTuple):
    """What a configuration file calls a layer: the unit of a pipeline's cuts and of recomputation."""

    name: str
    layers: tuple[Layer, ...]

    @property
    def has_experts(self) -> bool:
        return any(layer.has_experts for layer in self.layers)


def _block(is_latent: bool, is_windowed: bool, has_experts: bool) -> Block:
    attention = LatentAttention(is_windowed) if is_latent else Attention(is_windowed)
    name = "expert layer" if has_experts else "dense layer"
    return Block(f"windowed {name}" if is_windowed else name, (Norms(), attention, Experts() if has_experts else Mlp()))


@cached_on_owner(max_size=1)
def blocks_of(model: ModelConfig) -> dict[Block, Flags]:
    """Each kind of block in the model, and which of its layers are of that kind."""
    windowed, experts = model.windowed_layers, model.moe_layers
    kinds = sorted(set(zip(windowed.tolist(), experts.tolist(), strict=True)))
    return {_block(model.is_latent, *kind): (windowed == kind[0]) & (experts == kind[1]) for kind in kinds}
