"""What one table of a scenario says of another. Equal scenarios are given equal spellings."""

from numbers import Integral

from msgspec.structs import replace

from ..core.errors import ShardscopeError, quoted
from ..hardware.system import Faults
from ..network.cluster import Cluster
from ..network.parts import element_name, find_element
from ..workload.job import axis_order
from ..workload.model_config import MAX_LAYERS
from .tables import JobEntry, ScenarioTables


def check_rank(rank: object, ranks: int) -> None:
    if isinstance(rank, bool) or not isinstance(rank, Integral) or not 0 <= int(rank) < ranks:
        raise ShardscopeError(f"Rank {quoted(rank)} does not exist: the job has ranks 0 to {ranks - 1}.")


def checked_entry(cluster: Cluster, entry: JobEntry) -> JobEntry:
    job, model = entry.job, entry.model
    axis_order(job.rank_order)
    if job.layers_per_stage and len(job.layers_per_stage) != job.pp:
        raise ShardscopeError(f"job.layers_per_stage lists {len(job.layers_per_stage)} stages, but job.pp is {job.pp}.")
    if job.layers_per_stage and model and sum(job.layers_per_stage) != model.layers:
        raise ShardscopeError(
            f"job.layers_per_stage adds up to {sum(job.layers_per_stage)}, but the model has {model.layers} layers."
        )
    if len(job.layers_per_stage) > MAX_LAYERS + 2:
        raise ShardscopeError(f"job.layers_per_stage lists more than {MAX_LAYERS + 2:,} stages.")
    moves: dict[int, int] = {}
    for rank, gpu in entry.placement.moves:
        check_rank(rank, job.ranks)
        cluster.check_device(gpu)
        if moves.setdefault(rank, gpu) != gpu:
            raise ShardscopeError(f"placement.moves puts rank {rank} on both GPU {moves[rank]} and GPU {gpu}.")
    for rank in entry.placement.pinned:
        check_rank(rank, job.ranks)
    pinned = tuple(sorted(set(entry.placement.pinned)))
    return replace(entry, placement=replace(entry.placement, moves=tuple(sorted(moves.items())), pinned=pinned))


def with_parts_spelt(cluster: Cluster, tables: ScenarioTables) -> ScenarioTables:
    """Faults, MIG splits and notes name their parts as the cluster does."""
    if tables.measured and not tables.measured.points:
        raise ShardscopeError("measured.points needs at least one [bytes, microseconds] pair.")

    if any(len(row) != len(tables.observed.copy_GBps) for row in tables.observed.copy_GBps):
        raise ShardscopeError("observed.copy_GBps needs as many rates in each row as it has rows.")

    def spelt(name: str) -> str:
        return element_name(cluster.wiring, find_element(cluster.wiring, name))

    faults = Faults(
        tuple(sorted({spelt(name) for name in tables.faults.failed})),
        tuple(sorted({spelt(name): speed for name, speed in tables.faults.slowed if speed < 1}.items())),
    )
    mig = tuple(sorted({spelt(name): split for name, split in tables.system.mig}.items()))
    notes = tuple(replace(note, at=spelt(note.at)) for note in tables.notes)
    return replace(tables, system=replace(tables.system, mig=mig), faults=faults, notes=notes)
