"""The layouts that each framework runs. They are data, in resources/frameworks.toml."""

from collections.abc import Iterator
from functools import cache, reduce
from typing import Any, get_args

import numpy as np

from ..core.catalog import resource_table
from ..core.records import Record, read_record
from ..core.terms import Flag
from .job import EngineName, FrameworkName, ParallelConfig, ScheduleName
from .schedules import SCHEDULES

FRAMEWORK_NAMES: tuple[FrameworkName, ...] = get_args(FrameworkName)
_PARALLELISM = {
    "tp": "tensor parallelism",
    "cp": "context parallelism",
    "ep": "expert parallelism",
    "pp": "pipeline",
    "vpp": "interleaved pipeline",
}


def has_a_short_round(layout: ParallelConfig) -> Any:
    """Interleaving works in rounds of PP micro-batches."""
    is_interleaved = (layout.vpp > 1) & (SCHEDULES[layout.schedule].fixed_vpp is None)
    return is_interleaved & (layout.num_microbatches % layout.pp > 0)


class Framework(Record, frozen=True):
    name: str
    parallelism: tuple[str, ...]  # besides data parallelism
    schedules: tuple[ScheduleName, ...]
    zero: tuple[int, ...]
    zero_with_pipeline: tuple[int, ...]
    lacks: tuple[str, ...]  # among the values of finetune, optimizer and offload

    def _rules(self, layout: ParallelConfig) -> Iterator[tuple[Any, str]]:
        """Whether each is broken, by one layout or by arrays of them, and its words with the layout as `job`."""
        for key, noun in _PARALLELISM.items():
            if key not in self.parallelism:
                yield getattr(layout, key) > 1, f"has no {noun}"
        asked = {layout.finetune: "finetune", layout.optimizer: "optimizer"} | dict.fromkeys(layout.offload, "offload")
        for value, key in asked.items():
            yield value in self.lacks, f'has no {key} = "{value}"'
        is_sharded = layout.dp * layout.cp > 1
        yield is_sharded & ~np.isin(layout.zero, self.zero), "has no ZeRO-{job.zero}"
        if "pp" in self.parallelism:
            has_pipeline, title = layout.pp > 1, SCHEDULES[layout.schedule].title
            is_refused = np.isin(layout.zero, [zero for zero in self.zero if zero not in self.zero_with_pipeline])
            yield has_pipeline & is_sharded & is_refused, "does not run ZeRO-{job.zero} with a pipeline"
            yield has_pipeline & (layout.schedule not in self.schedules), f"has no {title} schedule"
        if "vpp" in self.parallelism:
            rounds = "interleaves only where the {job.num_microbatches} micro-batches are a multiple of PP {job.pp}"
            yield has_a_short_round(layout), rounds
        if "cp" in self.parallelism:  # each rank takes a piece from either end, to balance causal attention
            is_uneven = (layout.cp > 1) & (layout.seq_len % (2 * layout.cp) > 0)
            yield is_uneven, "needs the sequence to be a multiple of twice CP {job.cp}"

    def runs(self, layout: ParallelConfig) -> Flag:
        return np.logical_not(reduce(np.logical_or, (is_broken for is_broken, _ in self._rules(layout))))

    def objections(self, layout: ParallelConfig) -> list[str]:
        return [f"{self.name} {words.format(job=layout)}." for is_broken, words in self._rules(layout) if is_broken]


@cache
def framework(name: FrameworkName) -> Framework:
    table = resource_table("frameworks.toml")["frameworks"][name]
    return read_record(Framework, {key: table[key] for key in Framework.__struct_fields__})


def engine_name(name: EngineName) -> str:
    return resource_table("frameworks.toml")["engines"][name]["name"]


def frameworks_that_run(layout: ParallelConfig) -> list[FrameworkName]:
    return [name for name in FRAMEWORK_NAMES if framework(name).runs(layout)]
