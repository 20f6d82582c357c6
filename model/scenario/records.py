"""The scenario: a system, the jobs on it and where their shards stand."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, Self

from msgspec.structs import asdict, replace

from ..core.arrays import Ints
from ..core.errors import ShardscopeError, quoted
from ..core.migrations import FORMAT, migrated
from ..core.records import merged
from ..network.cluster import Cluster, build_cluster
from ..workload.job import Pool
from ..workload.shards import Shards, cut_into_shards
from .checks import check_rank, checked_entry, with_parts_spelt
from .prices import repriced
from .seating import Allocator, Seats
from .tables import JobEntry, ScenarioTables, read_tables, with_current_names, with_entries, write_tables

# A change to any of these gives the rank numbers another meaning.
_MESH_KEYS = {"kind", "tp", "pp", "cp", "dp", "rank_order"}


class Scenario(ScenarioTables, frozen=True, dict=True):
    """A system, and optionally a model, a job, a placement and faults. Build one with `from_dict` or `load`.

    Of several jobs, one is *selected*: its tables stand at the top level, so that every edit, search and report is
    about it. That is the first, unless `selecting` says otherwise, and it is not saved.
    """

    selected: int = 0

    @classmethod
    def from_dict(cls, tables: Mapping[str, Any]) -> Self:
        """Reads the tables of a scenario file. Raises ShardscopeError if they are malformed."""
        if not isinstance(tables, Mapping):
            raise ShardscopeError(f"A scenario must be a table, not {quoted(tables)}.")
        return _normalised(cls(**asdict(read_tables(migrated(tables)))))

    def to_dict(self) -> dict[str, Any]:
        """The tables that `from_dict` reads, without the keys that stand at their default."""
        return {"format": FORMAT} | self.selecting(0).own_tables()

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """With some keys changed, as in `changed({"job": {"tp": 4}})`. None restores a key's default.

        Moves are dropped when the ranks are renumbered, and hand-set stages when their number changes. A price
        stays with its GPU.
        """
        before, changes = self.own_tables(), with_current_names(changes)
        if isinstance(changes.get("system"), Mapping):  # a preset and a machine take each other's place
            if "preset" in changes["system"]:
                before = merged(before, {"system": {"machine": None}})
            elif "machine" in changes["system"]:
                before = merged(before, {"system": {"preset": None}})
        job_changes = changes.get("job")
        if isinstance(job_changes, Mapping):
            altered = {key for key in _MESH_KEYS & set(job_changes) if job_changes[key] != getattr(self.job, key)}
            if altered or _prefill_mesh(self.job.prefill, job_changes) != _prefill_mesh(self.job.prefill, {}):
                before = merged(before, {"placement": {"moves": None, "pinned": None}})
            if "pp" in altered:
                before = merged(before, {"job": {"layers_per_stage": None}})
        after = self.rebuilt(merged(before, changes))
        if isinstance(changes.get("budget"), Mapping) and "price_per_gpu_hour" in changes["budget"]:
            return after
        return repriced(after, self)

    def move(self, rank: int, gpu: int) -> Self:
        """Puts a rank on a GPU, beside whatever is there already."""
        placement = _editable_placement(self, rank)
        if isinstance(gpu, bool) or not isinstance(gpu, Integral):
            raise ShardscopeError(f"A GPU is given by its number, not {quoted(gpu)}.")
        self.cluster.check_device(gpu)
        placement[rank] = gpu
        return with_placement(self, placement)

    def swap(self, rank: int, other_rank: int) -> Self:
        """Two ranks change places."""
        placement = _editable_placement(self, rank, other_rank)
        placement[rank], placement[other_rank] = placement[other_rank], placement[rank]
        return with_placement(self, placement)

    def selecting(self, job: int) -> Self:
        """The same scenario, with edits and searches aimed at another of its jobs. The first is job 0."""
        if isinstance(job, bool) or not isinstance(job, Integral) or not 0 <= job <= len(self.jobs):
            raise ShardscopeError(f"Job {quoted(job)} does not exist: the scenario has jobs 0 to {len(self.jobs)}.")
        return self if job == self.selected else replace(with_entries(self, self.entries, job), selected=int(job))

    # The rest is not public.

    def own_tables(self) -> dict[str, Any]:
        """The tables with the selected job at the top level, for `rebuilt`."""
        return {key: value for key, value in write_tables(self).items() if key != "selected"}

    def rebuilt(self, own_tables: Mapping[str, Any]) -> Self:
        tables = read_tables(migrated(own_tables))
        return _normalised(type(self)(**asdict(tables), selected=min(self.selected, len(tables.jobs))))

    @cached_property
    def entries(self) -> tuple[JobEntry, ...]:
        """All the jobs, in their order."""
        top = JobEntry(self.job_name, self.model, self.job, self.stack, self.placement)
        return (*self.jobs[: self.selected], top, *self.jobs[self.selected :])

    @property
    def job_names(self) -> list[str]:
        return [entry.name or f"Job {number}" for number, entry in enumerate(self.entries, 1)]

    @cached_property
    def cluster(self) -> Cluster:
        return build_cluster(self.system, self.faults)

    @cached_property
    def seating(self) -> tuple[Seats, ...]:
        allocator, cluster = Allocator(self.cluster), self.cluster
        return tuple(
            allocator.seat(allocator.offer(_shards_of(cluster, entry), entry.placement)) for entry in self.entries
        )

    @property
    def seats(self) -> Seats:
        return self.seating[self.selected]


def _prefill_mesh(pool: Pool | None, job_changes: Mapping[str, Any]) -> list[Any] | None:
    changes = job_changes.get("prefill", {} if pool else None)
    if not isinstance(changes, Mapping):
        return None
    return [changes.get(key, getattr(pool, key, 1)) for key in ("tp", "pp", "dp")]


def _shards_of(cluster: Cluster, entry: JobEntry) -> Shards | None:
    return entry.model and cut_into_shards(entry.model, entry.job, cluster.has_flash_attention)


def check_is_scenario(scenario: object) -> None:
    if not isinstance(scenario, Scenario):
        raise ShardscopeError(f"A Scenario is needed, not {quoted(scenario)}; Scenario.from_dict and load make one.")


def cluster_of(scenario: Scenario) -> Cluster:
    check_is_scenario(scenario)
    return scenario.cluster


def shards_of(scenario: Scenario) -> Shards | None:
    check_is_scenario(scenario)
    return scenario.seats.shards


def placed_shards(scenario: Scenario) -> Shards:
    """The shards, for an edit that needs them to stand somewhere."""
    shards, problems = shards_of(scenario), scenario.seats.problems
    if shards is None or problems:
        raise ShardscopeError(f"There are no shards to move. {problems[0] if shards else 'The scenario has no model.'}")
    return shards


def placement_of(scenario: Scenario) -> Ints:
    """The device of each of the selected job's ranks. Raises ShardscopeError if they cannot be laid out."""
    placed_shards(scenario)
    return scenario.seats.devices


def with_placement(scenario: Any, placement: Ints) -> Any:
    """The other jobs stay where they are."""
    placements = [seats.devices for seats in scenario.seating]
    placements[scenario.selected] = placement
    return with_placements(scenario, placements)


def with_placements(scenario: Any, placements: Sequence[Ints]) -> Any:
    """Places every job. The placement of one that cannot be laid out is empty."""
    allocator, entries, seating = Allocator(scenario.cluster), [], []
    for entry, seats, devices in zip(scenario.entries, scenario.seating, placements, strict=True):
        if seats.problems:  # the moves of the jobs before it may have made room
            seats = allocator.offer(seats.shards, entry.placement)
        elif seats.shards:
            seats = allocator.offer_at(seats.shards, entry.placement.gpus_per_unit, devices)
            entry = replace(entry, placement=replace(entry.placement, moves=seats.moves))
        entries.append(entry)
        seating.append(allocator.seat(seats))
    placed = with_entries(scenario, entries, scenario.selected)
    placed.__dict__.update(cluster=scenario.cluster, seating=tuple(seating))  # or a drag would work these out again
    return placed


def _editable_placement(scenario: Scenario, *ranks: int) -> Ints:
    placement = placement_of(scenario)
    for rank in ranks:
        check_rank(rank, len(placement))
    return placement.copy()


def _normalised(scenario: Any) -> Any:
    cluster, entries = scenario.cluster, []
    for name, entry in zip(scenario.job_names, scenario.entries, strict=True):
        try:
            entries.append(checked_entry(cluster, entry))
        except ShardscopeError as error:
            raise ShardscopeError(f"In {quoted(name)}: {error}" if scenario.jobs else str(error)) from error
    checked = with_entries(with_parts_spelt(cluster, scenario), entries, scenario.selected)
    return with_placements(checked, [seats.devices for seats in checked.seating])  # drops the moves that change nothing


def forget_caches(scenario: Scenario) -> None:
    """For one that is put by: its cluster would keep alive every route and drawing that was ever made of it."""
    vars(scenario).clear()
