"""Which layers each pipeline stage holds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from ..core.arrays import Floats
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


def with_prediction_layers(model: ModelConfig, stages: Stages, count: int) -> Stages:
    """Multi-token prediction puts more layers, like the last one, beside the head (arXiv:2412.19437, section 2.2)."""
    if not count:
        return stages
    last = next(block for block, is_block in blocks_of(model).items() if is_block[-1])
    return replace(stages, blocks=stages.blocks | {last: stages.blocks[last] + count * stages.heads})


def even_split(layers: int, stages: int, ends: tuple[int, int] = (0, 0)) -> tuple[int, ...]:
    """Layers left over go to the middle stages: the last has the logits to compute and the first the most to store.

    `ends` is how many layers the embedding and the head each count as, as far as their stages have any to give up.
    """
    slots, first_served = layers + sum(ends), [*range(1, stages - 1), 0, stages - 1]
    extra = set(first_served[: slots % stages])
    split = [slots // stages + (1 if stage in extra else 0) for stage in range(stages)]
    split[0] -= ends[0]
    split[-1] -= ends[1]
    if min(split) < 0:
        return even_split(layers, stages, (max(ends[0] - 1, 0), max(ends[1] - 1, 0)))
    return tuple(split)


class Partition:
    """A model cut into chunks, and those dealt out to the stages as a schedule has it."""

    def __init__(self, model: ModelConfig, layers_per_stage: tuple[int, ...], vpp: int, schedule: ScheduleName) -> None:
        self.model = model
        self.stage_count = len(layers_per_stage)
        self.routes = SCHEDULES[schedule].routes(self.stage_count, vpp)
        route, counts = self.routes[0], np.array(layers_per_stage)
        place = np.arange(len(route)) // self.stage_count  # of each chunk among its stage's
        place = np.where(route == 0, vpp - 1 - place, place)  # the model's two ends get the short chunks
        self.chunk_sizes: list[int] = (counts[route] // vpp + (place < counts[route] % vpp)).tolist()

    @cached_property
    def chunk_ranges(self) -> list[range]:
        """The layers of each chunk, in the model's order."""
        return [
            range(end - size, end) for end, size in zip(accumulate(self.chunk_sizes), self.chunk_sizes, strict=True)
        ]

    @cached_property
    def layers_of_stage(self) -> list[list[range]]:
        found: list[list[range]] = [[] for _ in range(self.stage_count)]
        for route in self.routes.tolist():
            for stage, layers in zip(route, self.chunk_ranges, strict=True):
                if layers:
                    found[stage].append(layers)
        return found

    @cached_property
    def chunks(self) -> Stages:
        """What each chunk holds, in the model's order."""
        index = np.arange(len(self.chunk_sizes))
        chunk_of_layer = index.repeat(self.chunk_sizes)
        kinds = blocks_of(self.model).items()
        blocks: dict[Block, Num] = {block: np.bincount(chunk_of_layer, is_it, len(index)) for block, is_it in kinds}
        is_first, is_last = index == 0, index == index[-1]
        return Stages(index, blocks, is_first.astype(float), is_last.astype(float), sends=np.zeros_like(index))

    def sum_by_stage(self, of_chunk: Floats) -> Floats:
        return np.bincount(self.routes.ravel(), np.concatenate([of_chunk] * len(self.routes)), self.stage_count)

    @cached_property
    def stages(self) -> Stages:
        held = self.chunks.mapped(self.sum_by_stage)
        return Stages(np.arange(self.stage_count), held.blocks, held.embeddings, held.heads, self._sends())

    def _sends(self) -> Floats:
        """A hop between neighbours counts for the lower one, and a loop back to the first stage for the last."""
        sources, targets = self.routes[:, :-1], self.routes[:, 1:]
        hops = np.where(sources == targets + 1, targets, sources)[sources != targets]
        return np.bincount(hops, minlength=self.stage_count) / len(self.routes)
