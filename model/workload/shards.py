"""A job cut into shards, before any is put on a GPU or anything is costed."""

from functools import cached_property

import numpy as np
from msgspec.structs import asdict, replace

from ..core.arrays import Ints
from ..core.caching import interned
from ..core.units import plural
from .defaults import parallel_config
from .job import Job, Role, axis_order
from .mesh import GROUP_NOUNS, Degrees, RankMesh, rank_mesh
from .model_config import ModelConfig
from .rules import mesh_problems, of_the_prefill_pool
from .schedules import SCHEDULES
from .stages import Partition, even_split

_MAX_RANGES_IN_LABEL = 2


class Shards:
    """With two pools, `layout`, `mesh` and `partition` are those of the one that decodes, whose ranks come first."""

    def __init__(self, model: ModelConfig, job: Job, has_flash_attention: bool, role: Role = "whole") -> None:
        self.model = model
        self.job = job
        self.prefill = None
        if job.prefill_pool:
            self.prefill, role = cut_into_shards(model, _prefill_job(job), has_flash_attention, "prefill"), "decode"
        self.layout = parallel_config(job, model, has_flash_attention, role)
        self.schedule = SCHEDULES[self.layout.schedule]
        self.ranks = self.layout.ranks + (self.prefill.ranks if self.prefill else 0)
        self.problems = list(mesh_problems(model, job, self.layout))
        if self.prefill:
            self.problems += map(of_the_prefill_pool, self.prefill.problems)

    @property
    def pools(self) -> list[tuple["Shards", int]]:
        """The shards of each pool, with its first rank."""
        return [(self, 0), (self.prefill, self.layout.ranks)] if self.prefill else [(self, 0)]

    def pool_of(self, rank: int) -> tuple["Shards", int]:
        """The shards of a rank's pool, and the rank's number within it."""
        first = self.layout.ranks
        return (self.prefill, int(rank) - first) if self.prefill and rank >= first else (self, int(rank))

    @cached_property
    def stage_of(self) -> Ints:
        """The stage of every rank. Stages and replicas are numbered through both pools."""
        prefill = [self.prefill.mesh.stage_of + self.layout.pp] if self.prefill else []
        return np.concatenate([self.mesh.stage_of, *prefill])

    @cached_property
    def replica_of(self) -> Ints:
        prefill = [self.prefill.mesh.replica_of + self.layout.dp] if self.prefill else []
        return np.concatenate([self.mesh.replica_of, *prefill])

    @cached_property
    def mesh(self) -> RankMesh:
        layout = self.layout
        degrees = Degrees(layout.tp, layout.cp, layout.dp, layout.pp, layout.ep, layout.expert_tp, layout.zero_group)
        loops = bool(np.asarray(self.partition.stages.sends)[-1])
        return rank_mesh(degrees, axis_order(self.job.rank_order), loops, not self.job.is_serving)

    @cached_property
    def layers_per_stage(self) -> tuple[int, ...]:
        return self.job.layers_per_stage or even_split(self.model.layers, self.layout.pp, self.layout.usual_ends)

    @cached_property
    def partition(self) -> Partition:
        vpp = min(self.layout.vpp, self.model.layers + 1)  # more is refused, but the shards are still drawn
        return Partition(self.model, self.layers_per_stage, vpp, self.layout.schedule)

    def layers_label(self, stage: int) -> str:
        """A stage with no layer, or too many chunks to list, goes by its number."""
        if self.prefill and stage >= self.layout.pp:
            return self.prefill.layers_label(stage - self.layout.pp)
        runs = self.partition.layers_of_stage[stage]
        label = "L" + ",".join(map(_span, runs)) if 1 <= len(runs) <= _MAX_RANGES_IN_LABEL else f"Stage {stage + 1}"
        if self.layout.role == "whole":
            return label
        return self.layout.role.capitalize() + (f" {label}" if self.layout.pp > 1 else "")

    def experts_held(self, rank: int) -> range:
        """Of the model's own. They are dealt out first, and the last ranks are filled up with redundant copies."""
        first = int(self.mesh.expert_slice_of[rank]) * self._experts_on_a_rank
        return range(self.model.experts)[first : first + self._experts_on_a_rank]

    def copies_held(self, rank: int) -> int:
        return self._experts_on_a_rank - len(self.experts_held(rank))

    @property
    def _experts_on_a_rank(self) -> int:
        return (self.model.experts + self.layout.redundant_experts) // self.layout.ep

    def slice_labels(self, rank: int) -> list[str]:
        """What a rank holds of its layers, most telling first: T1/4 is the first of four tensor slices."""
        if self.prefill and rank >= self.layout.ranks:
            return self.prefill.slice_labels(rank - self.layout.ranks)
        mesh, layout = self.mesh, self.layout
        axes = ("T", mesh.tensor_of, layout.tp), ("C", mesh.context_of, layout.cp), ("D", mesh.replica_of, layout.dp)
        labels = [f"{letter}{index[rank] + 1}/{size}" for letter, index, size in axes if size > 1]
        if layout.ep > 1 and self._experts_on_a_rank:
            labels.insert(0, _experts_label(self.experts_held(rank), self.copies_held(rank)))
        return labels

    def label(self, rank: int) -> str:
        return "  ".join([self.layers_label(self.stage_of[rank]), *self.slice_labels(rank)])

    def group_name(self, kind: str, group: int) -> str:
        """Names a group by what its members' labels have in common, as in "The tensor group of stage 2, D3/4"."""
        members = self.mesh.groups(kind).members[group]
        stages = (self.mesh.stage_of[members] + 1).tolist()
        places = [label for label in self.slice_labels(members[0]) if label in self.slice_labels(members[-1])]
        if kind == "pp":
            return f"The hop from stage {stages[0]} to {stages[1]}" + (f" ({' '.join(places)})" if places else "")
        if self.layout.pp > 1 and stages[0] == stages[-1]:
            places.insert(0, f"stage {stages[0]}")
        if kind in ("ep", "expert_tp") and len(members) < self.mesh.ranks // self.layout.pp:  # they follow no label
            places.append(f"rank {members[0]}")
        pool = "" if self.layout.role == "whole" else f"{self.layout.role} "
        return f"The {pool}{GROUP_NOUNS[kind]}" + (f" of {', '.join(places)}" if places else "")

    def degrees_text(self) -> str:
        layout = self.layout
        degrees = {"TP": layout.tp, "CP": layout.cp, "PP": layout.pp, "DP": layout.dp, "EP": layout.ep}
        return " ".join(f"{name}{size}" for name, size in degrees.items() if size > 1) or plural(1, "GPU")

    def summary(self) -> str:
        if self.prefill:
            return f"prefill {self.prefill.degrees_text()}, decode {self.degrees_text()}"
        return self.degrees_text()


def _prefill_job(job: Job) -> Job:
    assert job.prefill
    return replace(job, prefill=None, layers_per_stage=(), redundant_experts=None, **asdict(job.prefill))


def _experts_label(experts: range, copies: int) -> str:
    if not experts:
        return "copies"
    return f"E{_span(experts)}+{copies}" if copies else f"E{_span(experts)}"


def _span(run: range) -> str:
    return f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0])


cut_into_shards = interned(Shards)
