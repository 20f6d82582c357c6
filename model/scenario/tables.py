"""The tables of a scenario file, and how they are read and written."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from ..core.errors import ShardscopeError, quoted
from ..core.records import AS_TABLE, Amount, Count, Index, Positive, Record, read_record, write_record
from ..hardware.constants import STACK_ALIASES, StackChanges
from ..hardware.system import Faults, System, resolved
from ..network.algorithms import Operation
from ..workload.job import Job, Placement
from ..workload.model_config import ModelConfig
from ..workload.model_table import read_shape, write_shape

MAX_JOBS = 256
_JOB_TABLES = ("job_name", "model", "job", "stack", "placement")
MAX_OFFSET_PX = 10_000
OffsetPx = Annotated[int, Meta(ge=-MAX_OFFSET_PX, le=MAX_OFFSET_PX)]


class Note(Record, frozen=True):
    """A callout, pinned to a part or link."""

    at: str
    text: str
    offset: tuple[OffsetPx, OffsetPx] | None = None  # right and down from the part to the callout; None finds room


class BudgetInputs(Record, frozen=True):
    """Prices are the user's own, in any currency. The latency limits are what a serving job is planned for."""

    tokens: Annotated[float, Meta(ge=1, le=1e21)] | None = None
    price_per_gpu_hour: Amount | None = None  # of the scenario's own GPU
    storage_GBps: Positive | None = None
    max_tpot_ms: Positive | None = None
    max_ttft_ms: Positive | None = None
    min_global_batch: Count | None = None  # with either, the planner may vary the global batch
    max_global_batch: Count | None = None
    days: Positive | None = None  # in which the tokens are to be trained on
    gpu_hours_between_failures: Annotated[float, Meta(ge=1e-3, le=1e15)] | None = None
    restart_s: Amount | None = None
    checkpoint_interval_s: Positive | None = None
    spares: Index | None = None  # boxes, or trays of a rack
    repair_hours: Amount | None = None
    other_prices: Annotated[tuple[tuple[str, Amount], ...], AS_TABLE] = ()  # by the name of the GPU


class Measured(Record, frozen=True):
    """An nccl-tests run on the first GPUs of the system, or of each of its first hosts."""

    op: Operation
    gpus: Count
    points: tuple[
        tuple[Annotated[int, Meta(ge=1, le=2**60)], Annotated[float, Meta(ge=1e-3, le=1e15)]], ...
    ]  # bytes, µs
    gpus_per_host: Count | None = None


Transport = Literal["p2p", "shm", "gpudirect", "staged", "socket"]  # staged is RDMA by way of host memory


class Observed(Record, frozen=True):
    """What the real run showed. It changes no prediction; a diagnosis weighs it."""

    step_time_s: Annotated[float, Meta(ge=1e-6, le=1e7)] | None = None
    reserved_mib: Positive | None = None  # on the fullest GPU
    hosts: tuple[str, ...] = ()  # that the scheduler gave the job
    network: Literal["gpudirect", "staged", "rdma", "socket"] | None = None  # rdma is either of the first two
    nics: Count | None = None  # that NCCL found on a host
    rings: tuple[tuple[Index, ...], ...] = ()  # of GPUs. One that is whole ends where it began
    connections: tuple[tuple[Index, Index, Transport], ...] = ()  # from GPU to GPU
    nvlinks: tuple[Index, ...] = ()  # that are up, on each of the first GPUs
    copy_GBps: tuple[tuple[Amount, ...], ...] = ()  # from each of the first GPUs to each; 0 where none was measured


class HandedStep(Record, frozen=True):
    answer: str | None = None  # the text of the option chosen; empty if the answer was shown without a choice
    used_hint: bool = False
    saw_solution: bool = False
    scenario: str = ""  # as it was left at this step's goal, where that is not the file's own


class HandIn(Record, frozen=True):
    """A student's work on a lesson. It holds no verdict: marking works that out."""

    student: str = ""
    lesson: str = ""  # its title
    steps: tuple[HandedStep, ...] = ()


class JobEntry(Record, frozen=True):
    """One of [[jobs]]."""

    name: str = ""
    model: ModelConfig | None = None
    job: Job = Job()
    stack: StackChanges = StackChanges()
    placement: Placement = Placement()


class ScenarioTables(Record, frozen=True):
    """The first job's tables stand at the top level."""

    system: System
    title: str = ""
    job_name: str = ""
    model: ModelConfig | None = None
    job: Job = Job()
    stack: StackChanges = StackChanges()
    placement: Placement = Placement()
    jobs: tuple[JobEntry, ...] = ()
    faults: Faults = Faults()
    notes: tuple[Note, ...] = ()
    budget: BudgetInputs = BudgetInputs()
    measured: Measured | None = None
    observed: Observed = Observed()
    hand_in: HandIn | None = None


def with_current_names(tables: Mapping[str, Any]) -> dict[str, Any]:
    """The tables with the old names of [stack] keys replaced."""
    keys = dict(tables)
    if isinstance(stack := keys.get("stack"), Mapping):
        for old, new in STACK_ALIASES.items():
            if old in stack and new in stack:
                raise ShardscopeError(f"stack.{old} is the old name of stack.{new}: give only one of them.")
        keys["stack"] = {STACK_ALIASES.get(key, key): value for key, value in stack.items()}
    return keys


def _without_model(tables: Mapping[str, Any]) -> dict[str, Any]:
    """A model is read apart, since a preset fills in its keys."""
    return {key: value for key, value in with_current_names(tables).items() if key != "model"}


def _read_entry(tables: Any, place: str) -> JobEntry:
    entry = read_record(JobEntry, _without_model(tables) if isinstance(tables, Mapping) else tables, place)
    if tables.get("model") is None:
        raise ShardscopeError(f'{place} needs a model, as in model = {{ preset = "llama3.1-8b" }}.')
    try:
        return replace(entry, model=read_shape(tables["model"]))
    except ShardscopeError as error:
        raise ShardscopeError(f"In {place}: {error}") from error


def read_tables(keys: Mapping[str, Any]) -> ScenarioTables:
    listed = keys.get("jobs", ())
    if not isinstance(listed, list | tuple):
        raise ShardscopeError(f"jobs must be a list of tables, each headed [[jobs]], not {quoted(listed)}.")
    if len(listed) > MAX_JOBS:
        raise ShardscopeError(f"jobs lists {len(listed):,} jobs; the limit is {MAX_JOBS}.")
    tables = read_record(ScenarioTables, _without_model(keys) | {"jobs": ()})
    model = None if keys.get("model") is None else read_shape(keys["model"])
    tables = replace(tables, system=resolved(tables.system), model=model)
    others = [_read_entry(entry, f"jobs[{i}]") for i, entry in enumerate(listed)]
    if others and not any(name in keys for name in _JOB_TABLES):  # then the list has them all
        return with_entries(tables, others, 0)
    if others and model is None:
        raise ShardscopeError("The first job has no model. Each of several jobs needs one.")
    return replace(tables, jobs=tuple(others))


def write_tables(tables: ScenarioTables) -> dict[str, Any]:
    """The tables of a file, without the keys that stand at their default."""

    def written(record: ScenarioTables | JobEntry) -> dict[str, Any]:
        keys = write_record(record)
        return keys | {"model": write_shape(record.model)} if record.model else keys

    return written(tables) | ({"jobs": [written(entry) for entry in tables.jobs]} if tables.jobs else {})


def with_entries(tables: Any, entries: Sequence[JobEntry], on_top: int) -> Any:
    """The tables with these jobs in place of their own, and job `on_top` at the top level."""
    top, others = entries[on_top], (*entries[:on_top], *entries[on_top + 1 :])
    own = {"model": top.model, "job": top.job, "stack": top.stack, "placement": top.placement}
    return replace(tables, job_name=top.name, jobs=others, **own)
