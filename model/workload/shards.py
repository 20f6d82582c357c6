"""A job cut into shards and laid on a cluster, before any shard is moved or anything is costed."""

from functools import cached_property, lru_cache
from itertools import chain

import numpy as np

from ..core.arrays import Ints
from ..core.units import plural
from ..hardware.constants import fitted_constants
from ..network.cluster import Cluster
from .job import Job, axis_order, lay_out
from .mesh import RankMesh, rank_mesh
from .model_config import ModelConfig
from .rules import grid_problems
from .stages import Stages, even_split, layer_ranges, stages_of

_MAX_RANGES_IN_LABEL = 2


class Shards:
    def __init__(self, cluster: Cluster, shape: ModelConfig, job: Job, gpus_per_unit: int | None) -> None:
        self.cluster = cluster
        self.model = shape
        self.job = job
        architectures = (fitted_constants().architecture(gpu.architecture) for gpu in cluster.gpu_kinds)
        self.layout = lay_out(job, shape, all(kind.has_flash_attention for kind in architectures))
        self.ranks: int = self.layout.ranks
        slots = cluster.slots(gpus_per_unit)
        self.problems = list(grid_problems(shape, self.layout))
        if self.ranks > len(slots):
            limit = f" at {gpus_per_unit} to a unit" if len(slots) < cluster.devices else ""
            self.problems.append(f"The job needs {self.ranks:,} GPUs, but the system has {len(slots):,}{limit}.")
        self.default_placement: Ints = slots[: 0 if self.problems else self.ranks]
        self.default_placement.flags.writeable = False

    @cached_property
    def mesh(self) -> RankMesh:
        return rank_mesh(self.layout, axis_order(self.job.rank_order), not self.job.is_serving)

    @cached_property
    def layers_per_stage(self) -> tuple[int, ...]:
        return self.job.layers_per_stage or even_split(self.model.layers, self.layout.pp)

    @cached_property
    def _chunks(self) -> int:
        return min(self.layout.vpp, self.model.layers)

    @cached_property
    def stages(self) -> Stages:
        return stages_of(self.model, self.layers_per_stage, self._chunks)

    @cached_property
    def layer_ranges(self) -> list[list[range]]:
        return [[run for run in runs if run] for runs in layer_ranges(self.layers_per_stage, self._chunks)]

    def placement(self, moves: tuple[tuple[int, int], ...]) -> Ints:
        """The device of each rank; empty if the ranks cannot be laid out."""
        if not moves or self.problems:
            return self.default_placement
        placement = self.default_placement.copy()
        ranks, devices = np.fromiter(chain.from_iterable(moves), np.intp, 2 * len(moves)).reshape(-1, 2).T
        placement[ranks] = devices
        return placement

    def moves(self, placement: Ints) -> tuple[tuple[int, int], ...]:
        ranks = np.flatnonzero(placement != self.default_placement)
        return tuple(zip(ranks.tolist(), placement[ranks].tolist(), strict=True))

    def layers_label(self, stage: int) -> str:
        """A stage with too many chunks to list goes by its number."""
        runs = self.layer_ranges[stage]
        return f"Stage {stage + 1}" if len(runs) > _MAX_RANGES_IN_LABEL else "L" + ",".join(map(_span, runs))

    def experts_held(self, rank: int) -> range:
        count = self.model.experts // self.layout.ep
        first = int(self.mesh.expert_slice_of[rank]) * count
        return range(first, first + count)

    def slice_labels(self, rank: int) -> list[str]:
        """What a rank holds of its layers, most telling first: T1/4 is the first of four tensor slices."""
        grid, layout = self.mesh, self.layout
        axes = ("T", grid.tensor_of, layout.tp), ("C", grid.context_of, layout.cp), ("D", grid.replica_of, layout.dp)
        labels = [f"{letter}{index[rank] + 1}/{size}" for letter, index, size in axes if size > 1]
        if layout.ep > 1 and self.experts_held(rank):
            labels.insert(0, f"E{_span(self.experts_held(rank))}")
        return labels

    def label(self, rank: int) -> str:
        return "  ".join([self.layers_label(self.mesh.stage_of[rank]), *self.slice_labels(rank)])

    def summary(self) -> str:
        layout = self.layout
        degrees = {"TP": layout.tp, "CP": layout.cp, "PP": layout.pp, "DP": layout.dp, "EP": layout.ep}
        return " ".join(f"{name}{size}" for name, size in degrees.items() if size > 1) or plural(1, "GPU")


def _span(run: range) -> str:
    return f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0])


cut_into_shards = lru_cache(maxsize=16)(Shards)
