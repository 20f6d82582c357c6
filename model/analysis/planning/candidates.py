"""Every valid way to split a job over a system, as columns of arrays.

A grid is one choice of the parallel degrees and of the fill, which is the number of GPUs used in each box or rack. A
row is a grid with a micro-batch and an interleaving, and with the layers that its first and last stage give up
(`first_less`, `last_less`). Each row stands for a layout at every ZeRO stage and kind of recomputation.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Floats, Ints, expand_ranges, starts_of
from ...core.caching import cached_on_owner
from ...network.cluster import Cluster
from ...scenario.records import Scenario
from ...scenario.spares import free_slots
from ...workload.defaults import default_expert_tp
from ...workload.frameworks import FRAMEWORK_NAMES, framework
from ...workload.job import FrameworkName, Job, ParallelConfig, Placement, ScheduleName
from ...workload.layers import blocks_of
from ...workload.model_config import ModelConfig
from ...workload.rules import divisors, valid_tensor_degrees
from ...workload.schedules import SCHEDULES
from ...workload.schedules.schedule import Schedule
from ...workload.stages import Partition, Stages, even_split
from ...workload.totals import head_in_layers

SEARCHED = ("tp", "pp", "cp", "ep", "dp", "vpp", "zero", "micro_batch", "recompute", "batch", "schedule")
PINNABLE = (*SEARCHED, "gpus_per_unit", "prefill")
GRID_KEYS = ("fill", "tp", "cp", "pp", "dp", "ep")
RECOMPUTES = ("none", "selective", "full")
_MIN_TOKENS_ON_A_RANK = 64
_USUAL_CHUNKS = {2, 3, 4}
_MAX_HEAD_LAYERS = 8

Columns = dict[str, Ints]


def floor_power_of_two(count: int) -> int:
    return 2 ** (count.bit_length() - 1)


def select(columns: Columns, index: Any) -> Columns:
    return {key: values[index] for key, values in columns.items()}


def joined(parts: list[Columns]) -> Columns:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]} if parts else {}


def expanded(columns: Columns, key: str, by: Ints, options: Any) -> Columns:
    """Repeats each row for every value that `options` gives for its entry of `by`."""
    distinct, which = np.unique(by, return_inverse=True)
    lists = [options(value) for value in distinct.tolist()]
    sizes = np.array([len(values) for values in lists], dtype=np.intp)
    values = np.concatenate([*lists, []]).astype(np.intp)[expand_ranges(starts_of(sizes)[which], sizes[which])]
    return select(columns, np.repeat(np.arange(len(by)), sizes[which])) | {key: values}


class Space(NamedTuple):
    """What is searched. `layout` is the scenario's own, with the values that pinned settings keep."""

    scenario: Scenario
    model: ModelConfig
    layout: ParallelConfig
    pinned: Collection[str]
    max_gpus: int
    frameworks: tuple[FrameworkName, ...]  # that must all run a layout
    batch_range: tuple[int, int] | None = None  # where the global batch may vary

    @property
    def cluster(self) -> Cluster:
        return self.scenario.cluster

    @property
    def job(self) -> Job:
        return self.scenario.job

    @property
    def schedule(self) -> Schedule:
        return SCHEDULES[self.layout.schedule]

    @property
    def gpus_offered(self) -> int:
        return len(self.slots(self.unit_fills()[0]))

    @property
    def max_global_batch(self) -> int:
        return self.batch_range[1] if self.batch_range else self.layout.global_batch

    def with_schedule(self, name: ScheduleName) -> "Space":
        return self._replace(layout=replace(self.layout, schedule=name))

    def schedules(self) -> list[ScheduleName]:
        """A job keeps one that it names. The usual one, 1F1B, stands for any."""
        if "schedule" in self.pinned or self.layout.schedule != "1f1b":
            return [self.layout.schedule]
        allowed = [set(framework(name).schedules) for name in self.frameworks]
        names: list[ScheduleName] = [
            name for name in SCHEDULES if name != "gpipe" and all(name in each for each in allowed)
        ]
        return [name for name in names if "vpp" not in self.pinned or SCHEDULES[name].fixed_vpp in (None, self.job.vpp)]

    def options(self, key: str, free: Sequence[Any]) -> list[Any]:
        """The values to try for a setting: the job's own if it is pinned."""
        return [getattr(self.layout, key, None) or getattr(self.job, key)] if key in self.pinned else list(free)

    def valid(self, key: str, values: Sequence[int]) -> list[int]:
        return [value for value in self.options(key, values) if value in values]

    def unit_fills(self) -> list[int]:
        """All of each unit, or the power of two below that, which keeps groups inside it."""
        size = int(self.cluster.wiring.gpus_of_unit.max())
        if "gpus_per_unit" in self.pinned:
            return [min(self.scenario.placement.gpus_per_unit or size, size)]
        return sorted({size, floor_power_of_two(size) if self.cluster.wiring.units > 1 else size}, reverse=True)

    def placement_of(self, fill: int) -> Placement:
        return Placement(None if fill == self.cluster.wiring.gpus_of_unit.max() else fill)

    def weakest_gpus(self, fills: Ints, ranks: Ints) -> tuple[Ints, Floats]:
        """The slowest kind, and the least memory, among the GPUs that so many ranks fill."""
        cluster = self.cluster
        by_speed = np.argsort([max(gpu.tflops.fp16, gpu.tflops.fp32) for gpu in cluster.gpu_kinds])
        kind, capacity = np.zeros(len(ranks), dtype=np.intp), np.zeros(len(ranks))
        for fill in self.unit_fills():
            slots, chosen = self.slots(fill), fills == fill
            slowest = np.minimum.accumulate(np.argsort(by_speed)[cluster.kind_of[slots]])
            kind[chosen] = by_speed[slowest][ranks[chosen] - 1]
            capacity[chosen] = np.minimum.accumulate(cluster.memory_bytes[slots])[ranks[chosen] - 1]
        return kind, capacity

    def slots(self, fill: int) -> Ints:
        slots = free_slots(self.scenario, fill)
        return slots[self.cluster.can_join(slots)[slots]][: self.max_gpus]

    def stops(self, fill: int) -> list[int]:
        """A job may do better by stopping short of another kind of GPU, or of the first that is slowed."""
        slots = self.slots(fill)
        firsts = np.unique(self.cluster.kind_of[slots], return_index=True)[1]
        return [*firsts.tolist(), *np.flatnonzero(self.cluster.speed[slots] < 1)[:1].tolist()]

    def grids(self) -> Columns:
        """For training: the degrees, and the GPUs used in each unit."""
        model, layout = self.model, self.layout
        contexts = [
            cp
            for cp in divisors(layout.seq_len)
            if cp == 1 or layout.seq_len // cp >= _MIN_TOKENS_ON_A_RANK or "cp" in self.pinned
        ]
        stage_counts = self.valid("pp", [pp for pp in range(1, model.layers + 1) if pp % self.schedule.copies == 0])
        degrees = list(product(self.valid("tp", valid_tensor_degrees(model)), self.valid("cp", contexts), stage_counts))
        dividing = [] if self.batch_range else self.valid("dp", divisors(layout.global_batch))
        rows, fills = [], self.unit_fills()
        for fill in fills:
            room, stops = len(self.slots(fill)), self.stops(fill)
            # A job that fits in one part-filled unit stands just where it would in a full one.
            min_gpus = 1 if fill == fills[0] else fill + 1
            for tp, cp, pp in degrees:
                replica_gpus = tp * cp * pp
                if replica_gpus > room:
                    continue
                counts = self._filling_replicas(replica_gpus, room, stops) if self.batch_range else dividing
                rows += [(fill, tp, cp, pp, dp) for dp in counts if min_gpus <= replica_gpus * dp <= room]
        columns = np.array(rows, dtype=np.intp).reshape(-1, 5).T
        grids: dict[str, Any] = dict(zip(("fill", "tp", "cp", "pp", "dp"), columns, strict=True))
        experts = self.valid("ep", divisors(model.experts or 1))
        return expanded(
            grids,
            "ep",
            grids["tp"] * grids["cp"] * grids["dp"],
            lambda ranks: [ep for ep in experts if ranks % ep == 0],
        )

    def _filling_replicas(self, replica_gpus: int, room: int, stops: list[int]) -> list[int]:
        """The values of `dp` to try where the global batch may vary, and so need not divide by it."""
        fitting, max_batch = room // replica_gpus, self.max_global_batch
        counts = {fitting, floor_power_of_two(fitting), *(stop // replica_gpus for stop in stops)} - {0}
        with_equal_shares = max_batch // math.ceil(max_batch / fitting)
        return self.options("dp", sorted({min(dp, max_batch) for dp in counts} | {with_equal_shares}))

    def chunk_counts(self, pp: int) -> list[int]:
        if pp == 1:
            return [1]
        fullest = math.ceil(self.model.layers / pp)
        if fixed := self.schedule.fixed_vpp:
            return [fixed] if fixed <= fullest else []
        usual = sorted({*divisors(fullest), *(vpp for vpp in _USUAL_CHUNKS if vpp <= fullest)})
        return [vpp for vpp in self.options("vpp", usual) if vpp <= fullest]

    def with_batches(self, grids: Columns) -> Columns:
        """Each grid with each interleaving and batch size."""
        return self.with_chunks(expanded(grids, "micro_batch", grids["dp"], self._micro_batches))

    def _micro_batches(self, dp: int) -> list[int]:
        most = self.max_global_batch // dp
        if self.batch_range:
            return self.options("micro_batch", [2**power for power in range(most.bit_length())])
        return self.valid("micro_batch", divisors(most))

    def with_chunks(self, rows: Columns) -> Columns:
        """Each row with each interleaving, its layers spread evenly, and the largest global batch that suits it."""
        rows = expanded(rows, "vpp", rows["pp"], self.chunk_counts)
        for key, layers in zip(("first_less", "last_less"), self.layout.usual_ends, strict=True):
            rows[key] = np.full(len(rows["pp"]), layers)
        if not self.batch_range:
            return rows
        in_a_round = np.where(rows["vpp"] > 1, rows["pp"], self.schedule.copies)
        step = rows["dp"] * rows["micro_batch"] * in_a_round
        rows["global_batch"] = self.batch_range[1] // step * step
        return select(rows, rows["global_batch"] >= self.batch_range[0])

    def with_uneven_ends(self, rows: Columns) -> Columns:
        """Each row again with fewer layers on the last stage, for its head, and on the first, which is fullest."""
        head = int(np.clip(round(head_in_layers(self.model)), 1, _MAX_HEAD_LAYERS))
        ends = np.array(sorted({(0, 0), (0, 1), (1, 1), (0, head), (1, head)}))
        more = select(rows, np.arange(len(rows["pp"])).repeat(len(ends)))
        first_less, last_less = np.tile(ends, (len(rows["pp"]), 1)).T
        more |= {"first_less": more["first_less"] + first_less, "last_less": more["last_less"] + last_less}
        keys = zip(*(more[key].tolist() for key in ("pp", "first_less", "last_less")), strict=True)
        first_with_split: dict[tuple[int, tuple[int, ...]], int] = {}  # different ends may give a row the same split
        for index, (pp, first, last) in enumerate(keys):
            split = even_split(self.model.layers, pp, (first, last))
            first_with_split.setdefault((index // len(ends), split), index)
        return select(more, list(first_with_split.values()))

    def variants(self) -> tuple[list[int], list[str]]:
        """The ZeRO stages and kinds of recomputation: broadcast, not listed, since most formulas ignore them."""
        if self.job.is_serving:
            return [self.job.zero], [self.job.recompute]
        return self.options("zero", range(4)), self.options("recompute", RECOMPUTES)

    def verdicts(self, rows: Columns) -> tuple[Any, Any]:
        """[zero, 1, row]: whether each layout is worth listing, and whether some framework runs it."""
        layout, (zeros, _) = self.layout_of(rows), self.variants()
        shape, zero = (len(zeros), 1, len(rows["pp"])), np.array(zeros)[:, None, None]
        runs = {
            name: np.broadcast_to(framework(name).runs(layout), shape) for name in self.frameworks or FRAMEWORK_NAMES
        }
        if self.frameworks:
            is_run = np.all(list(runs.values()), axis=0)
            is_listed = self.schedule.accepts(layout) & is_run
        else:
            is_run, is_listed = np.any(list(runs.values()), axis=0), self.schedule.accepts(layout)
        if len(zeros) > 1:  # with a pipeline, ZeRO-2 and ZeRO-3 are only other frameworks' names for ZeRO-1
            repeats = np.where(rows["pp"] > 1, (zero == 2) | ((zero == 3) & (is_run[1] | ~is_run[3])), False)
            is_listed = is_listed & np.where(rows["dp"] * rows["cp"] > 1, ~repeats, zero == 1)
        return np.broadcast_to(is_listed, shape), is_run

    def layout_of(self, rows: Columns) -> ParallelConfig:
        zeros, recomputes = (np.array(values) for values in self.variants())
        tp, per_stage = rows["tp"], rows["tp"] * rows["cp"] * rows["dp"]
        values = {
            "expert_tp": default_expert_tp(tp, per_stage, rows["ep"]),
            "zero_group": rows["dp"] * rows["cp"],
            "zero": zeros[:, None, None],
            "recomputed_share": self.job.recompute_share * (recomputes[:, None] == "full"),
            "recomputes_selectively": recomputes[:, None] == "selective",
            "sequence_parallel": self.job.sequence_parallel is not False,
        }
        own = {key: column for key, column in rows.items() if key not in ("fill", "first_less", "last_less")}
        return replace(self.layout, **values | own)

    def by_stage(self, rows: Columns) -> tuple[Columns, Stages, Ints, Ints]:
        """Each row repeated for its distinct stages; those stages; how often each occurs; and where each row starts."""
        cuts = np.stack([rows[key] for key in ("pp", "vpp", "first_less", "last_less")])
        codes = np.ravel_multi_index(cuts, cuts.max(axis=1) + 1)
        _, firsts, which = np.unique(codes, return_index=True, return_inverse=True)
        tables = [_stage_kinds(self.model, self.layout.schedule, *cut) for cut in cuts[:, firsts].T.tolist()]
        sizes = np.array([len(table) for table in tables])
        chosen = np.concatenate(tables)[expand_ranges(starts_of(sizes)[which], sizes[which])]
        index, embeddings, heads, sends, *counts, repeats = chosen.T.copy()
        stages = Stages(index, dict(zip(blocks_of(self.model), counts, strict=True)), embeddings, heads, sends)
        return select(rows, np.arange(len(which)).repeat(sizes[which])), stages, repeats, starts_of(sizes[which])


@cached_on_owner(max_size=4096)
def _stage_kinds(
    model: ModelConfig, schedule: ScheduleName, pp: int, vpp: int, first_less: int, last_less: int
) -> Floats:
    """One row for each distinct stage: the first of its kind, which stores the most, and how many there are."""
    split = even_split(model.layers, pp, (first_less, last_less))
    stages = Partition(model, split, vpp, schedule if pp > 1 else "1f1b").stages
    columns = stages.index, stages.embeddings, stages.heads, stages.sends, *stages.blocks.values()
    kinds: dict[tuple[float, ...], list[float]] = {}
    for row in np.array(columns).T.tolist():
        kinds.setdefault(tuple(row[1:]), [*row, 0])[-1] += 1
    return np.array(list(kinds.values()))
