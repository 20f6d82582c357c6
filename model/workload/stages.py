"""Which layers each pipeline stage holds."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.terms import Num
from .job import ScheduleName
from .layers import Block, blocks_of
from .model_config import ModelConfig
from .schedules import SCHEDULES


@dataclass(frozen=True)
class Stages:
    """What the formulas read of a stage, or of a chunk. Each figure may be an array, with one entry for each."""

    index: Num
    blocks: dict[Block, Num]  # how many of each kind
    embeddings: Num  # 1 or 0
    heads: Num
    sends: Num  # hops to the next stage that a micro-batch makes

    @property
    def layers_held(self) -> Num:
        return sum(self.blocks.values())

    def mapped(self, change: Callable[[Any], Num]) -> "Stages":
        blocks = {block: change(count) for block, count in self.blocks.items()}
        return Stages(change(self.index), blocks, change(self.embeddings), change(self.heads), change(self.sends))


def even_split(layers: int, stages: int) -> tuple[int, ...]:
    """Layers left over go to the middle stages: the last has the logits to compute and the first the most to store."""
    first_served = [*range(1, stages - 1), 0, stages - 1]
    extra = set(first_served[: layers % stages])
    return tuple(layers // stages + (stage in extra) for stage in range(stages))


class Partition:
    """A model cut into chunks, and those dealt out to the stages as a schedule has it."""

    def __init__(self, model: ModelConfig, layers_per_stage: tuple[int, ...], vpp: int, schedule: ScheduleName) -> None:
        self.model = model
        self.stage_count = len(layers_per_stage)
        self.routes = SCHEDULES[schedule].routes(self.stage_count, vpp)
        counts = np.array(layers_per_stage)
        sizes = counts // vpp + (np.arange(vpp)[:, None] < counts % vpp)  # [chunk, stage]
        sizes[:, 0] = sizes[::-1, 0].copy()  # the model's two ends get the short chunks
        self.chunk_sizes: list[int] = [int(sizes[chunk, stage]) for stage, chunk in self.routes[0]]
        self.chunk_ends = list(accumulate(self.chunk_sizes))

    @cached_property
    def chunk_ranges(self) -> list[range]:
        """The layers of each chunk, in the model's order."""
        return [range(end - size, end) for end, size in zip(self.chunk_ends, self.chunk_sizes, strict=True)]

    @cached_property
    def layers_of_stage(self) -> list[list[range]]:
        found: list[list[range]] = [[] for _ in range(self.stage_count)]
        for route in self.routes:
            for slot, layers in zip(route, self.chunk_ranges, strict=True):
                if layers:
                    found[slot.stage].append(layers)
        return found

    @cached_property
    def chunks(self) -> Stages:
        """In the model's order."""
        index = np.arange(len(self.chunk_sizes))
        chunk_of_layer = np.repeat(index, self.chunk_sizes)
        kinds = blocks_of(self.model).items()
        blocks: dict[Block, Num] = {block: np.bincount(chunk_of_layer, is_it, len(index)) for block, is_it in kinds}
        return Stages(index, blocks, (index == 0) * 1.0, (index == index[-1]) * 1.0, 0 * index)

    @cached_property
    def stages(self) -> Stages:
        stage_of_chunk = np.array([[slot.stage for slot in route] for route in self.routes])
        held = self.chunks.mapped(
            lambda values: np.bincount(stage_of_chunk.ravel(), np.tile(values, len(self.routes)), self.stage_count)
        )
        return dataclasses.replace(held, index=np.arange(self.stage_count), sends=self._sends(stage_of_chunk))

    def _sends(self, stage_of_chunk: Ints) -> Floats:
        """A hop between neighbours counts for the lower one, and a loop back to the first stage for the last."""
        sources, targets = stage_of_chunk[:, :-1].ravel(), stage_of_chunk[:, 1:].ravel()
        hops = np.where(np.abs(sources - targets) == 1, np.minimum(sources, targets), sources)[sources != targets]
        return np.bincount(hops, minlength=self.stage_count) / len(self.routes)
