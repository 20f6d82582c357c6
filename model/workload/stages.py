"""Which layers each pipeline stage holds."""

from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.arrays import Ints, starts_of
from .model_config import ModelConfig


@dataclass(frozen=True)
class Stages:
    """What the formulas read of a stage. Each field is one figure, or an array with one for each stage."""

    stage: Any
    is_first: Any
    is_last: Any
    dense_layers: Any
    expert_layers: Any
    windowed_layers: Any

    @property
    def layers_held(self) -> Any:
        return self.dense_layers + self.expert_layers

    def __getitem__(self, index: Any) -> "Stages":
        return Stages(*(getattr(self, field.name)[index] for field in fields(self)))


def even_split(layers: int, stages: int) -> tuple[int, ...]:
    """Layers left over go to the middle stages: the last has the logits to compute and the first the most to store."""
    first_served = [*range(1, stages - 1), 0, stages - 1]
    extra = set(first_served[: layers % stages])
    return tuple(layers // stages + (stage in extra) for stage in range(stages))


def chunk_sizes(layers_per_stage: tuple[int, ...], vpp: int) -> Ints:
    """Layers in [chunk, stage]. Chunks run through the stages in turn; the model's two ends get the short ones."""
    counts, chunk = np.array(layers_per_stage), np.arange(vpp)[:, None]
    sizes = counts // vpp + (chunk < counts % vpp)
    sizes[:, 0] = sizes[::-1, 0].copy()
    return sizes


def layer_ranges(layers_per_stage: tuple[int, ...], vpp: int) -> list[list[range]]:
    sizes = chunk_sizes(layers_per_stage, vpp)
    starts = starts_of(sizes.ravel()).reshape(sizes.shape)
    return [[range(a, a + n) for a, n in zip(*column, strict=True)] for column in zip(starts.T, sizes.T, strict=True)]


@lru_cache(maxsize=1024)
def stages_of(shape: ModelConfig, layers_per_stage: tuple[int, ...], vpp: int) -> Stages:
    count = len(layers_per_stage)
    stage = np.arange(count)
    stage_of_layer = np.repeat(np.tile(stage, vpp), chunk_sizes(layers_per_stage, vpp).ravel())
    moe = shape.moe_layers
    held = (np.bincount(stage_of_layer, kind, count) for kind in (~moe, moe, shape.windowed_layers))
    return Stages(stage, stage == 0, stage == count - 1, *held)
