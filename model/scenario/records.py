"""The frozen inputs of an evaluation, and the pure edits on them."""

import zlib
from collections.abc import Mapping
from itertools import chain
from numbers import Integral
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from ..core.arrays import Ints
from ..core.errors import ShardscopeError, quoted
from ..core.migrations import FORMAT, migrated
from ..core.records import AS_TABLE, Amount, Count, Positive, Record, merged, read_record, write_record
from ..hardware.constants import Stack
from ..hardware.system import Faults, System, resolved
from ..network.algorithms import Operation
from ..network.cluster import Cluster, build_cluster
from ..network.parts import element_name, find_element
from ..workload.job import Job, Placement, axis_order
from ..workload.model_config import ModelConfig, read_shape, write_shape
from ..workload.shards import Shards, cut_into_shards

# A change to any of these gives the rank numbers another meaning.
_GRID_KEYS = {"kind", "tp", "pp", "cp", "dp", "rank_order"}


class Note(Record, frozen=True):
    """A callout, pinned to a part or link."""

    at: str
    text: str


class BudgetInputs(Record, frozen=True):
    """Prices are the user's own, in any currency. The latency limits are what a serving job is planned for."""

    tokens: Annotated[float, Meta(ge=1, le=1e21)] | None = None
    price_per_gpu_hour: Amount | None = None  # of the scenario's own GPU
    storage_GBps: Positive | None = None
    max_tpot_ms: Positive | None = None
    max_ttft_ms: Positive | None = None
    other_prices: Annotated[tuple[tuple[str, Amount], ...], AS_TABLE] = ()  # by the name of the GPU


class Measured(Record, frozen=True):
    """An nccl-tests run on the first GPUs of the system, or of each of its first hosts."""

    op: Operation
    gpus: Count
    points: tuple[
        tuple[Annotated[int, Meta(ge=1, le=2**60)], Annotated[float, Meta(ge=1e-3, le=1e15)]], ...
    ]  # bytes, µs
    gpus_per_host: Count | None = None


class Scenario(Record, frozen=True):
    """A system, and optionally a model, a job, a placement and faults. Build one with `from_dict` or `load`."""

    system: System
    title: str = ""
    model: ModelConfig | None = None
    job: Job = Job()
    stack: Stack = Stack()
    placement: Placement = Placement()
    faults: Faults = Faults()
    notes: tuple[Note, ...] = ()
    budget: BudgetInputs = BudgetInputs()
    measured: Measured | None = None

    @classmethod
    def from_dict(cls, tables: Mapping[str, Any]) -> Self:
        """Reads the tables of a scenario file. Raises ShardscopeError if they are malformed."""
        if not isinstance(tables, Mapping):
            raise ShardscopeError(f"A scenario must be a table, not {quoted(tables)}.")
        keys = migrated(tables)
        model = keys.pop("model", None)
        scenario = read_record(cls, keys)
        return _normalised(
            replace(scenario, system=resolved(scenario.system), model=None if model is None else read_shape(model))
        )

    def to_dict(self) -> dict[str, Any]:
        """The tables that `from_dict` reads, without the keys that stand at their default."""
        tables = write_record(self)
        if self.model:
            tables["model"] = write_shape(self.model)
        return {"format": FORMAT} | tables

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """With some keys changed, as in `changed({"job": {"tp": 4}})`. None restores a key's default.

        Moves are dropped when the ranks are renumbered, and hand-set stages when their number changes. A price
        stays with its GPU.
        """
        before = self.to_dict()
        if isinstance(changes.get("system"), Mapping) and {"preset", "machine"} & set(changes["system"]):
            before = merged(before, {"system": {"machine" if "preset" in changes["system"] else "preset": None}})
        job_changes = changes.get("job")
        if isinstance(job_changes, Mapping):
            altered = {key for key in _GRID_KEYS & set(job_changes) if job_changes[key] != getattr(self.job, key)}
            if altered:
                before = merged(before, {"placement": {"moves": None, "pinned": None}})
            if "pp" in altered:
                before = merged(before, {"job": {"layers_per_stage": None}})
        after = self.from_dict(merged(before, changes))
        if isinstance(changes.get("budget"), Mapping) and "price_per_gpu_hour" in changes["budget"]:
            return after
        return repriced(after, self)

    def move(self, rank: int, gpu: int) -> Self:
        """Puts a rank on a GPU, beside whatever is there already."""
        placement = _editable_placement(self, rank)
        if isinstance(gpu, bool) or not isinstance(gpu, Integral):
            raise ShardscopeError(f"A GPU is given by its number, not {quoted(gpu)}.")
        cluster_of(self).check_device(gpu)
        placement[rank] = gpu
        return with_placement(self, placement)

    def swap(self, rank: int, other_rank: int) -> Self:
        """Two ranks change places."""
        placement = _editable_placement(self, rank, other_rank)
        placement[rank], placement[other_rank] = placement[other_rank], placement[rank]
        return with_placement(self, placement)


def cluster_of(scenario: Scenario) -> Cluster:
    if not isinstance(scenario, Scenario):
        raise ShardscopeError(f"A Scenario is needed, not {quoted(scenario)}; Scenario.from_dict and load make one.")
    return build_cluster(scenario.system, scenario.faults)


def gpu_name(system: System) -> str:
    """What a price is for. A mix of GPUs has one price for them all."""
    return " + ".join(sorted({units.box.gpu_spec.name for units in (system, *system.others)}))


def repriced(scenario: Any, before: Scenario) -> Any:
    """After a change of GPU, the old GPU's price is put by, and the new one has its own price or none."""
    old_gpu, new_gpu = gpu_name(before.system), gpu_name(scenario.system)
    if old_gpu == new_gpu:
        return scenario
    prices = dict(scenario.budget.other_prices)
    if before.budget.price_per_gpu_hour is not None:
        prices[old_gpu] = before.budget.price_per_gpu_hour
    price = prices.pop(new_gpu, None)
    budget = replace(scenario.budget, price_per_gpu_hour=price, other_prices=tuple(sorted(prices.items())))
    return replace(scenario, budget=budget)


def shards_of(scenario: Scenario) -> Shards | None:
    cluster = cluster_of(scenario)
    if scenario.model is None:
        return None
    return cut_into_shards(cluster, scenario.model, scenario.job, scenario.placement.gpus_per_unit)


def placed_shards(scenario: Scenario) -> Shards:
    """The shards, for an edit that needs them to stand somewhere."""
    shards = shards_of(scenario)
    if shards is None or shards.problems:
        raise ShardscopeError(
            f"There are no shards to move. {shards.problems[0] if shards else 'The scenario has no model.'}"
        )
    return shards


def with_placement(scenario: Any, placement: Ints) -> Any:
    return _with_moves(scenario, placed_shards(scenario).moves(placement))


def _with_moves(scenario: Any, moves: tuple[tuple[int, int], ...]) -> Any:
    return replace(scenario, placement=replace(scenario.placement, moves=moves))


class Packed:
    """A scenario in little memory. An undo history holds hundreds of them, with up to thousands of moves each."""

    def __init__(self, scenario: Scenario) -> None:
        self._rest = _with_moves(scenario, ())
        pairs = np.fromiter(chain.from_iterable(scenario.placement.moves), np.int32).reshape(-1, 2)
        self._steps = zlib.compress(np.diff(pairs, axis=0, prepend=0).astype(np.int32).tobytes(), 1)

    def unpacked(self) -> Scenario:
        ranks, devices = np.frombuffer(zlib.decompress(self._steps), np.int32).reshape(-1, 2).cumsum(axis=0).T
        return _with_moves(self._rest, tuple(zip(ranks.tolist(), devices.tolist(), strict=True)))


def _check_rank(rank: object, ranks: int) -> None:
    if isinstance(rank, bool) or not isinstance(rank, Integral) or not 0 <= int(rank) < ranks:
        raise ShardscopeError(f"Rank {quoted(rank)} does not exist: the job has ranks 0 to {ranks - 1}.")


def _editable_placement(scenario: Scenario, *ranks: int) -> Ints:
    shards = placed_shards(scenario)
    for rank in ranks:
        _check_rank(rank, shards.ranks)
    return shards.placement(scenario.placement.moves).copy()


def _normalised(scenario: Any) -> Any:
    """Checks what one table says of another, and gives equal scenarios equal spellings."""
    cluster, job = cluster_of(scenario), scenario.job
    axis_order(job.rank_order)
    if job.layers_per_stage and len(job.layers_per_stage) != job.pp:
        raise ShardscopeError(f"job.layers_per_stage lists {len(job.layers_per_stage)} stages, but job.pp is {job.pp}.")
    if job.layers_per_stage and scenario.model and sum(job.layers_per_stage) != scenario.model.layers:
        raise ShardscopeError(
            f"job.layers_per_stage adds up to {sum(job.layers_per_stage)}, "
            f"but the model has {scenario.model.layers} layers."
        )
    if scenario.measured and not scenario.measured.points:
        raise ShardscopeError("measured.points needs at least one [bytes, microseconds] pair.")
    moves: dict[int, int] = {}
    for rank, gpu in scenario.placement.moves:
        _check_rank(rank, job.ranks)
        cluster.check_device(gpu)
        if moves.setdefault(rank, gpu) != gpu:
            raise ShardscopeError(f"placement.moves puts rank {rank} on both GPU {moves[rank]} and GPU {gpu}.")
    for rank in scenario.placement.pinned:
        _check_rank(rank, job.ranks)
    shards = shards_of(scenario)
    ordered = tuple(sorted(moves.items()))
    if shards and not shards.problems:
        ordered = shards.moves(shards.placement(ordered))
    placement = replace(scenario.placement, moves=ordered, pinned=tuple(sorted(set(scenario.placement.pinned))))

    def spelt(name: str) -> str:
        return element_name(cluster.wiring, find_element(cluster.wiring, name))

    faults = Faults(
        tuple(sorted({spelt(name) for name in scenario.faults.failed})),
        tuple(sorted({spelt(name): speed for name, speed in scenario.faults.slowed if speed < 1}.items())),
    )
    system = replace(
        scenario.system, mig=tuple(sorted({spelt(name): split for name, split in scenario.system.mig}.items()))
    )
    notes = tuple(Note(spelt(note.at), note.text) for note in scenario.notes)
    return replace(scenario, system=system, placement=placement, faults=faults, notes=notes)
