"""Keeps a job when the system or the model changes under it, altering as little as will make it run."""

import math
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from ..core.errors import ShardscopeError
from ..core.records import merged
from ..engine.evaluator import evaluate
from ..hardware.machine import Machine, find_machine
from ..network.wiring import MAX_GPUS
from ..scenario.edits import without_job, without_moves
from ..scenario.pools import growth_step, resized, with_pools, within
from ..scenario.prices import gpu_name, repriced
from ..scenario.records import Scenario, cluster_of, shards_of
from ..scenario.spares import blocks_moved_to_spares, free_slots, moved_to_spares
from ..workload.job import Job, Placement, Pool
from ..workload.model_config import ModelConfig
from ..workload.model_table import write_shape
from ..workload.rules import divisors, job_problems, valid_tensor_degrees
from ..workload.shards import Shards

_KEY_NAMES = {
    "global_batch": "global batch",
    "expert_tp": "expert TP",
    "zero_group": "ZeRO group",
    "vpp": "interleaving",
    "prefill": "prefill pool",
    "redundant_experts": "redundant experts",
}
_WIDEST_STARTING_TP = 8
_WIDEST_STARTING_EP = 64


class Adapted(NamedTuple):
    scenario: Scenario
    notice: str  # empty if nothing had to change


def gpus_per_count(machine: Machine) -> int:
    """The GPUs of what `system.count` counts: a box, a rack or a scalable unit."""
    return machine.parts.gpu * (machine.fabric.units_per_scalable_unit if machine.superpod else 1)


def max_count(machine: Machine) -> int:
    """Boxes without a NIC cannot be joined."""
    return MAX_GPUS // gpus_per_count(machine) if machine.parts.nic else 1


def _largest(options: list[int], limit: int) -> int:
    return max(option for option in options if option <= max(limit, 1))


def _slots(scenario: Scenario) -> int:
    return max(len(free_slots(scenario, scenario.placement.gpus_per_unit)), 1)


def _valid_job_keys(job: Job, shape: ModelConfig, slots: int) -> dict[str, Any]:
    """Replicas are given up first, then context and pipeline stages, and tensor parallelism last."""
    tp = _largest(valid_tensor_degrees(shape), min(job.tp, slots))
    pp = min(job.pp, shape.layers, slots // tp)
    cp = 1 if job.is_serving else _largest(divisors(job.cp), slots // (tp * pp))
    dp = min(job.dp, slots // (tp * pp * cp))
    # A serving engine copies experts until they divide evenly, so their number does not limit its EP.
    ep_sizes = divisors(tp * dp if job.is_serving and shape.experts else shape.experts or 1)
    ep = _largest([size for size in ep_sizes if tp * cp * dp % size == 0], job.ep)
    step = dp * job.micro_batch
    return {
        "tp": tp,
        "pp": pp,
        "cp": cp,
        "dp": dp,
        "ep": ep,
        "vpp": min(job.vpp, shape.layers // pp),
        "expert_tp": job.expert_tp if tp * cp * dp % (ep * (job.expert_tp or 1)) == 0 else None,
        "zero_group": job.zero_group if dp * cp % (job.zero_group or 1) == 0 else None,
        "schedule": job.schedule if job.schedule != "dualpipe" or pp % 2 == 0 else "1f1b",
        "global_batch": job.global_batch and max(round(job.global_batch / step), 1) * step,
        "redundant_experts": None if (shape.experts + (job.redundant_experts or 0)) % ep else job.redundant_experts,
    }


def _valid_keys(shards: Shards, slots: int) -> dict[str, Any]:
    """Of both pools, where there are two."""
    job = within(shards.job, shards, slots)
    if not job.prefill_pool:
        return _valid_job_keys(job, shards.model, slots) | {"prefill": job.prefill}
    keys = _valid_job_keys(replace(job, **asdict(job.prefill_pool)), shards.model, slots - 1)
    pool = Pool(**{key: keys[key] for key in Pool.__struct_fields__})
    return _valid_job_keys(job, shards.model, slots - pool.ranks) | {"prefill": pool}


def _setting_text(key: str, value: Any) -> str:
    if isinstance(value, Pool):
        return f"TP{value.tp} DP{value.dp} EP{value.ep}"
    return str(value or ("none" if key == "prefill" else "default"))


def _title_is_outdated(scenario: Scenario, before: Scenario) -> bool:
    """Whether it names the old system or model, which would then stand on every figure and report."""
    old, names = before.system.box, []
    if cluster_of(scenario).wiring.title != cluster_of(before).wiring.title:
        names += [old.name, old.gpu_spec.name.split(" ")[0]]
    if before.model and before.model.title != (scenario.model and scenario.model.title):
        names.append(before.model.title)
    return any(name and name.lower() in scenario.title.lower() for name in names)


def _cannot_run(scenario: Scenario, shards: Shards, max_ranks: int | None) -> bool:
    return bool(
        scenario.seats.problems
        or (max_ranks and shards.ranks > max_ranks)
        or any(any(job_problems(pool.model, pool.job, pool.layout)) for pool, _ in shards.pools)
        or shards.layout.ep != shards.job.ep
    )


def _with_valid_job(scenario: Scenario, max_ranks: int | None) -> Adapted:
    shards = shards_of(scenario)
    if not shards or not _cannot_run(scenario, shards, max_ranks):
        return Adapted(scenario, "")
    keys = _valid_keys(shards, max_ranks or _slots(scenario))
    changes = {key: value for key, value in keys.items() if value != getattr(scenario.job, key)}
    tables = {key: asdict(value) if isinstance(value, Pool) else value for key, value in changes.items()}
    listed = ", ".join(
        f"{_KEY_NAMES.get(key, key.upper())} {_setting_text(key, getattr(shards.job, key))} → "
        f"{_setting_text(key, value)}"
        for key, value in changes.items()
    )
    return Adapted(scenario.changed({"job": tables}), f"The job was adapted: {listed}." if changes else "")


def _adapted(scenario: Scenario, before: Scenario, max_ranks: int | None = None) -> Adapted:
    """With a job that can run, and a notice of all that differs from `before` without having been asked for."""
    scenario, notice = _with_valid_job(scenario, max_ranks)
    notes = [notice] if notice else []
    if before.placement.moves and not scenario.placement.moves:
        notes.append("Shards went back to their default places.")
    if before.job.layers_per_stage != scenario.job.layers_per_stage:
        notes.append("The layers were spread evenly over the stages.")
    if (before.faults, before.system.mig, before.notes) != (scenario.faults, scenario.system.mig, scenario.notes):
        notes.append("The old system's faults, MIG splits and notes were cleared; Undo brings them back.")
    scenario = repriced(scenario, before)
    if before.budget.price_per_gpu_hour is not None and scenario.budget.price_per_gpu_hour is None:
        notes.append(
            f"The price stays with the {gpu_name(before.system)}; the {gpu_name(scenario.system)} has none yet."
        )
    if _title_is_outdated(scenario, before):
        scenario = replace(scenario, title="")
        notes.append("The title named what has changed, and was cleared.")
    return Adapted(scenario, " ".join(notes))


def with_system(scenario: Scenario, system: dict[str, Any]) -> Adapted:
    """`system` is a whole [system] table."""
    try:
        kept = scenario.rebuilt(scenario.own_tables() | {"system": system})
        if cluster_of(kept).wiring.kinds[0].counts == cluster_of(scenario).wiring.kinds[0].counts:
            return _adapted(kept, scenario)
    except ShardscopeError:
        pass  # the moves or faults name parts that are gone; if the system itself is at fault, the next reading says so
    tables = without_moves(scenario).own_tables()
    bare = {key: value for key, value in tables.items() if key not in ("placement", "faults", "notes")}
    return _adapted(scenario.rebuilt(bare | {"system": {k: v for k, v in system.items() if k != "mig"}}), scenario)


def with_free_leaves(system: dict[str, Any]) -> dict[str, Any]:
    """A [system] table whose number of units may change: leaves that were listed one by one go back to the design's."""
    return merged(system, {"fabric": {"leaf_sizes": None, "pod_sizes": None}})


def with_count(scenario: Scenario, count: int) -> Adapted:
    """This many of the system's first kind of unit, and nothing else."""
    system = {
        key: value
        for key, value in scenario.to_dict()["system"].items()
        if key in ("preset", "machine", "gpu", "cards", "fabric", "calibration")
    }
    return with_system(scenario, with_free_leaves(system) | {"count": count})


def with_cards(scenario: Scenario, cards: int) -> Adapted:
    """In a workstation."""
    return with_system(scenario, scenario.to_dict()["system"] | {"cards": cards})


def with_room_for(scenario: Scenario, gpus: int) -> Adapted:
    wiring = cluster_of(scenario).wiring
    if gpus <= wiring.gpus:
        return Adapted(scenario, "")
    counted_gpus = int(wiring.gpus_of_unit[wiring.kind_of_unit == 0].sum())
    grown = with_count(scenario, math.ceil(gpus * scenario.system.count / counted_gpus)).scenario
    return Adapted(grown, f"The system grew to {cluster_of(grown).wiring.title}, to have {gpus:,} GPUs.")


def with_system_preset(scenario: Scenario, preset: str) -> Adapted:
    """With the count that comes nearest to the present number of GPUs and still has room for the job."""
    gpus, machine = cluster_of(scenario).wiring.gpus, find_machine(preset)
    used_gpus = min(sum(entry.job.ranks for entry in scenario.entries), gpus) if scenario.model else 1
    count = max(round(gpus / gpus_per_count(machine)), math.ceil(used_gpus / gpus_per_count(machine)))
    return with_system(scenario, {"preset": preset, "count": min(count, max_count(machine))})


def with_layout_of(scenario: Scenario, planned: Scenario) -> Adapted:
    """Takes the system, the job and the placement of a study's row, and leaves the rest as it is now."""
    moved = Adapted(scenario, "")
    if planned.system != scenario.system:
        unplaced = replace(scenario, job=Job(), placement=Placement())
        moved = with_system(unplaced, planned.to_dict()["system"])
    laid_out = replace(moved.scenario, model=scenario.model, job=planned.job, placement=planned.placement)
    return Adapted(laid_out, moved.notice)


def with_model(scenario: Scenario, shape: ModelConfig | None) -> Adapted:
    tables = {key: value for key, value in scenario.own_tables().items() if key != "model"}
    if shape is None:
        return Adapted(without_job(scenario) if scenario.jobs else scenario.rebuilt(tables), "")
    if sum(scenario.job.layers_per_stage) != shape.layers:
        tables.get("job", {}).pop("layers_per_stage", None)
    changed = scenario.rebuilt(tables | {"model": write_shape(shape)})
    if scenario.model is None and scenario.job == Job():
        return Adapted(with_starting_job(changed), "")
    return _adapted(changed, scenario)


def with_kind(scenario: Scenario, kind: str) -> Adapted:
    """Serving starts as vLLM, in the weights' published format. Training needs one that can be trained in."""
    job, published = scenario.job, scenario.model and scenario.model.weights_precision
    if kind == "serving":
        precision, framework = published or job.precision, "vllm"
    else:
        precision, framework = None if job.precision in ("int8", "int4") else job.precision, None
    if kind == job.kind:
        framework = job.framework
    notice = f"The precision is now {precision or 'the default'}." if precision != job.precision else ""
    changed = scenario.changed({"job": {"kind": kind, "precision": precision, "framework": framework}})
    return Adapted(changed, notice)


def with_starting_job(scenario: Scenario) -> Scenario:
    """An ordinary layout over the whole system: the least model parallelism that fits, and replicas for the rest."""
    shape, slots = scenario.model, _slots(scenario)
    assert shape
    widest = min(_WIDEST_STARTING_TP, slots, cluster_of(scenario).wiring.kinds[0].gpus)
    degrees = [(tp, 1) for tp in valid_tensor_degrees(shape) if tp <= widest]
    tp = degrees[-1][0]
    degrees += [(tp, 2**power) for power in range(1, 8) if 2**power <= min(slots // tp, shape.layers)]
    candidate = scenario
    for tp, pp in degrees:
        dp = slots // (tp * pp)
        ep = _largest([size for size in divisors(shape.experts or 1) if tp * dp % size == 0], _WIDEST_STARTING_EP)
        candidate = scenario.changed({"job": {"tp": tp, "pp": pp, "dp": dp, "ep": ep}})
        if evaluate(candidate).fits:
            break
    return candidate


def rescued(scenario: Scenario) -> Scenario:
    """Moves stranded shards to spare GPUs: alone, or with the rest of their tensor group where that is faster."""
    options = [moved_to_spares(scenario)]
    if scenario.job.tp > 1 and not scenario.placement.pinned:
        options.append(moved_to_spares(blocks_moved_to_spares(scenario, scenario.job.tp)))
    reports = [evaluate(option) for option in options]
    return min(reports, key=lambda report: (not report.fits, -(report.tokens_per_s or 0))).scenario


def _with_limiting_pool_grown(scenario: Scenario, shards: Shards, gpus: int) -> Scenario:
    """The GPUs go to whichever pool serves fewer requests."""
    if shards.problems or gpus <= 0:
        return scenario
    prefill_limits, pools = evaluate(scenario).limited_by == "prefill", []
    for pool, _ in shards.pools:
        layout, step = pool.layout, growth_step(pool)
        is_limiting = (layout.role == "prefill") == prefill_limits
        more_replicas = gpus // (layout.tp * layout.pp * step) * step if is_limiting else 0
        pools.append(resized(pool, layout.dp + more_replicas))
    return with_pools(scenario, *pools)


def filling_the_system(scenario: Scenario) -> Adapted:
    """As many replicas as there is room for, on the GPUs that are alive and no smaller than those in use."""
    job, cluster = scenario.job, cluster_of(scenario)
    used = scenario.seats.devices
    slots = free_slots(scenario, scenario.placement.gpus_per_unit)
    min_bytes = cluster.memory_bytes[used].min() if len(used) else 0
    sound = int((cluster.can_join(slots) & (cluster.memory_bytes >= min_bytes))[slots].sum())
    if (shards := shards_of(scenario)) and shards.prefill:
        filled = _with_limiting_pool_grown(scenario, shards, sound - shards.ranks)
    else:
        filled = scenario.changed({"job": {"dp": max(sound // (job.ranks // job.dp), 1)}})
    adapted = _adapted(filled, scenario, sound)
    if sound in (0, len(slots)) or not filled.model:
        return adapted
    return adapted._replace(scenario=moved_to_spares(adapted.scenario, min_bytes))
