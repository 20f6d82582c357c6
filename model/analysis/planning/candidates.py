"""Every valid way to split a job over a system, as columns of arrays."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Ints, expand_ranges, starts_of
from ...network.cluster import Cluster
from ...workload.job import Job, ParallelConfig, default_expert_tp
from ...workload.model_config import ModelConfig
from ...workload.rules import divisors, valid_tensor_degrees
from ...workload.stages import Stages, even_split, stages_of

PINNABLE = ("tp", "pp", "cp", "ep", "dp", "vpp", "zero", "micro_batch", "recompute", "batch", "gpus_per_unit")
GRID_KEYS = ("fill", "tp", "cp", "pp", "dp", "ep")
RECOMPUTES = ("none", "selective", "full")
_SERVING_BATCHES = sorted({round(2 ** (step / 4)) for step in range(65)})
_MAX_BATCHES_BETWEEN = 128
_MIN_TOKENS_ON_A_RANK = 64
_USUAL_CHUNKS = {2, 3, 4}

Columns = dict[str, Ints]


def select(columns: Columns, index: Any) -> Columns:
    return {key: values[index] for key, values in columns.items()}


def batches_after(batch: int) -> Ints:
    """Those up to the next of the batches first tried: all of them, or an even sample of a great many."""
    following = next((size for size in _SERVING_BATCHES if size > batch), batch)
    return np.arange(batch + 1, following, max((following - batch) // _MAX_BATCHES_BETWEEN, 1))


def _expand(columns: Columns, key: str, by: Ints, options: Any) -> Columns:
    """Repeats each row for every value that `options` gives for its entry of `by`."""
    distinct, which = np.unique(by, return_inverse=True)
    lists = [options(value) for value in distinct.tolist()]
    sizes = np.array([len(values) for values in lists], dtype=np.intp)
    values = np.concatenate([*lists, []]).astype(np.intp)[expand_ranges(starts_of(sizes)[which], sizes[which])]
    return select(columns, np.repeat(np.arange(len(by)), sizes[which])) | {key: values}


class Space(NamedTuple):
    """What is searched. `layout` is the scenario's own, with the values that pinned settings keep."""

    cluster: Cluster
    shape: ModelConfig
    job: Job
    layout: ParallelConfig
    gpus_per_unit: int | None
    pinned: Collection[str]
    max_gpus: int
    megatron_only: bool

    def options(self, key: str, free: Sequence[Any]) -> list[Any]:
        return [getattr(self.layout, key, None) or getattr(self.job, key)] if key in self.pinned else list(free)

    def _valid(self, key: str, valid: Sequence[int]) -> list[int]:
        return [value for value in self.options(key, valid) if value in valid]

    def unit_fills(self) -> list[int]:
        """All of each unit, or the power of two below that, which keeps groups inside it."""
        size = int(self.cluster.wiring.gpus_of_unit.max())
        if "gpus_per_unit" in self.pinned:
            return [min(self.gpus_per_unit or size, size)]
        return sorted({size, 2 ** (size.bit_length() - 1) if self.cluster.wiring.units > 1 else size}, reverse=True)

    def slots(self, fill: int) -> Ints:
        slots = self.cluster.slots(fill)
        return slots[self.cluster.can_join(slots)[slots]][: self.max_gpus]

    def _stops(self, fill: int) -> list[int]:
        """A job may do better by stopping short of another kind of GPU, or of the first that is slowed."""
        slots = self.slots(fill)
        firsts = np.unique(self.cluster.kind_of[slots], return_index=True)[1]
        return [*firsts.tolist(), *np.flatnonzero(self.cluster.speed[slots] < 1)[:1].tolist()]

    def grids(self) -> Columns:
        """The degrees, and the GPUs used in each unit."""
        shape, layout, is_serving = self.shape, self.layout, self.job.is_serving
        contexts = (
            [1]
            if is_serving
            else [
                cp
                for cp in divisors(layout.seq_len)
                if cp == 1 or layout.seq_len // cp >= _MIN_TOKENS_ON_A_RANK or "cp" in self.pinned
            ]
        )
        stage_counts = self._valid("pp", range(1, shape.layers + 1))
        replicas = None if is_serving else self._valid("dp", divisors(layout.global_batch))
        rows, fills = [], self.unit_fills()
        for fill in fills:
            room, stops = len(self.slots(fill)), self._stops(fill)
            for tp, cp in product(self._valid("tp", valid_tensor_degrees(shape)), self._valid("cp", contexts)):
                for pp in (pp for pp in stage_counts if tp * cp * pp <= room):
                    most = room // (tp * cp * pp)
                    filling = {most, 2 ** (most.bit_length() - 1), *(stop // (tp * cp * pp) for stop in stops)} - {0}
                    counts = self.options("dp", sorted(filling)) if replicas is None else replicas
                    # A job that fits in one part-filled unit stands just where it would in a full one.
                    rows += [
                        (fill, tp, cp, pp, dp)
                        for dp in counts
                        if dp <= most and (fill == fills[0] or tp * cp * pp * dp > fill)
                    ]
        grids: dict[str, Any] = dict(
            zip(("fill", "tp", "cp", "pp", "dp"), np.array(rows, dtype=np.intp).reshape(-1, 5).T, strict=True)
        )
        experts = self._valid("ep", divisors(shape.experts or 1))
        return _expand(
            grids,
            "ep",
            grids["tp"] * grids["cp"] * grids["dp"],
            lambda ranks: [ep for ep in experts if ranks % ep == 0],
        )

    def chunk_counts(self, pp: int) -> list[int]:
        if pp == 1 or self.job.is_serving:
            return [1]
        fullest = -(-self.shape.layers // pp)
        usual = sorted({*divisors(fullest), *(vpp for vpp in _USUAL_CHUNKS if vpp <= fullest)})
        return [vpp for vpp in self.options("vpp", usual) if vpp <= fullest]

    def with_batches(self, grids: Columns) -> Columns:
        """Each grid with each interleaving and batch size."""
        rows = _expand(grids, "vpp", grids["pp"], self.chunk_counts)
        if self.job.is_serving:
            return _expand(rows, "batch", rows["pp"], lambda _: self.options("batch", _SERVING_BATCHES))
        return _expand(
            rows,
            "micro_batch",
            rows["dp"],
            lambda dp: self._valid("micro_batch", divisors(self.layout.global_batch // dp)),
        )

    def variants(self) -> tuple[list[int], list[str]]:
        """The ZeRO stages and kinds of recomputation: broadcast, not listed, since most formulas ignore them."""
        if self.job.is_serving:
            return [self.job.zero], [self.job.recompute]
        return self.options("zero", range(4)), self.options("recompute", RECOMPUTES)

    def is_distinct(self, rows: Columns) -> Any:
        """[zero, recompute, row]: false for the layouts that only repeat another."""
        zeros, recomputes = (np.array(values) for values in self.variants())
        zero, shards = zeros[:, None, None], rows["dp"] * rows["cp"] > 1
        selective_is_idle = (
            (recomputes[:, None] == "selective") & (zero < 3) & (self.layout.flash_attention and len(recomputes) > 1)
        )
        return ~selective_is_idle & (shards | (zero == 1) | (len(zeros) == 1))

    def layout_of(self, rows: Columns) -> ParallelConfig:
        zeros, recomputes = (np.array(values) for values in self.variants())
        tp, per_stage = rows["tp"], rows["tp"] * rows["cp"] * rows["dp"]
        values = {key: column for key, column in rows.items() if key != "fill"} | {
            "expert_tp": default_expert_tp(tp, per_stage, rows["ep"]),
            "zero_group": rows["dp"] * rows["cp"],
            "zero": zeros[:, None, None],
            "recomputes_all": self.job.recompute_share * (recomputes[:, None] == "full"),
            "recomputes_some": recomputes[:, None] == "selective",
            "sequence_parallel": (tp > 1) & (self.job.sequence_parallel is not False),
        }
        return replace(self.layout, **values)


@lru_cache(maxsize=4096)
def _stage_kinds(shape: ModelConfig, pp: int, vpp: int) -> Any:
    """One row for each distinct stage: the first of its kind, which stores the most, and how many there are."""
    stages = stages_of(shape, even_split(shape.layers, pp), vpp)
    kinds: dict[tuple[float, ...], list[float]] = {}
    for row in zip(*(values.tolist() for values in vars(stages).values()), strict=True):
        kinds.setdefault(row[1:], [*row, 0])[-1] += 1
    return np.array(list(kinds.values()))


def by_stage(shape: ModelConfig, rows: Columns) -> tuple[Columns, Stages, Ints, Ints]:
    """Each row repeated for its distinct stages; those stages; how often each occurs; and where each row starts."""
    keys, which = np.unique(rows["pp"] * (shape.layers + 1) + rows["vpp"], return_inverse=True)
    tables = [_stage_kinds(shape, *divmod(key, shape.layers + 1)) for key in keys.tolist()]
    sizes = np.array([len(table) for table in tables])
    stage, is_first, is_last, *layers, repeats = np.concatenate(tables)[
        expand_ranges(starts_of(sizes)[which], sizes[which])
    ].T.copy()
    repeated = select(rows, np.repeat(np.arange(len(which)), sizes[which]))
    return repeated, Stages(stage, is_first > 0, is_last > 0, *layers), repeats, starts_of(sizes[which])
