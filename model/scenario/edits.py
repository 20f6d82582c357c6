"""Pure edits that the window's gestures make."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from ..core.arrays import Flags, Ints
from ..core.errors import ShardscopeError
from ..core.units import plural
from ..network.parts import Element, element_name
from ..workload.job import Job
from ..workload.model_config import ModelConfig
from ..workload.stages import even_split
from .records import Scenario, cluster_of, placed_shards, placement_of, with_placement, with_placements
from .seating import NO_PLACE
from .tables import MAX_JOBS, MAX_OFFSET_PX, JobEntry, Note, with_entries


def dropped(scenario: Scenario, ranks: Ints, targets: Ints, share: bool = False) -> Scenario:
    """Puts each rank on its target. Unless they are to share, any job's in the way take the places left free."""
    placed_shards(scenario)
    ends = np.cumsum([len(seats.devices) for seats in scenario.seating])
    placement = np.concatenate([seats.devices for seats in scenario.seating])
    ranks = ranks + ends[scenario.selected] - len(scenario.seats.devices)
    sources = placement[ranks]
    if not share:
        # Where the two sets overlap, a displaced rank follows the chain back to a device that was really left.
        came_from = dict(zip(targets.tolist(), sources.tolist(), strict=True))
        in_the_way = np.isin(placement, targets)
        in_the_way[ranks] = False
        for rank in np.flatnonzero(in_the_way):
            device = came_from[placement[rank]]
            for _ in came_from:
                if device not in came_from:
                    break
                device = came_from[device]
            placement[rank] = device
    placement[ranks] = targets
    return with_placements(scenario, np.split(placement, ends[:-1]))


def with_note(scenario: Scenario, element: Element, text: str) -> Scenario:
    """Pins a note to a part or link. Empty text removes the note. One that was dragged stays where it was put."""
    name = element_name(cluster_of(scenario).wiring, element)
    others = tuple(note for note in scenario.notes if note.at != name)
    offset = next((note.offset for note in scenario.notes if note.at == name), None)
    return replace(scenario, notes=(*others, Note(name, text.strip(), offset)) if text.strip() else others)


def with_note_moved(scenario: Scenario, index: int, offset_px: tuple[float, float] | None) -> Scenario:
    """Puts a note's callout at an offset from its part. None lets the callout find its own place again."""
    offset = offset_px and tuple(round(min(max(each, -MAX_OFFSET_PX), MAX_OFFSET_PX)) for each in offset_px)
    notes = list(scenario.notes)
    notes[index] = replace(notes[index], offset=offset)
    return replace(scenario, notes=tuple(notes))


def with_boundary(scenario: Scenario, boundary: int, first_layer: int) -> Scenario:
    """Moves the boundary after stage `boundary` so that this many layers lie before it.

    Only the first and last stages may be emptied, since they still hold the embedding and the head.
    """
    shards = placed_shards(scenario)
    ends = np.cumsum((0, *shards.layers_per_stage))
    before, after = shards.layers_per_stage[boundary : boundary + 2]
    least_before = 0 if boundary == 0 else min(before, 1)
    least_after = 0 if boundary + 2 == shards.layout.pp else min(after, 1)
    ends[boundary + 1] = np.clip(first_layer, ends[boundary] + least_before, ends[boundary + 2] - least_after)
    counts = tuple(np.diff(ends).tolist())
    is_default = counts == even_split(shards.model.layers, len(counts), shards.layout.usual_ends)
    return replace(scenario, job=replace(scenario.job, layers_per_stage=() if is_default else counts))


def with_default_placement(scenario: Scenario) -> Scenario:
    return replace(
        scenario, job=replace(scenario.job, layers_per_stage=()), placement=replace(scenario.placement, moves=())
    )


def with_health(scenario: Scenario, elements: Iterable[Element], health: float) -> Scenario:
    """0 fails the parts, 1 repairs them, and anything between slows them."""
    wiring = cluster_of(scenario).wiring
    names = {element_name(wiring, element) for element in elements}
    failed = set(scenario.faults.failed)
    slowed = dict.fromkeys(names, health if 0 < health < 1 else None)
    return scenario.changed(
        {"faults": {"failed": sorted(failed | names if health == 0 else failed - names), "slowed": slowed}}
    )


def with_mig(scenario: Scenario, gpu: int, profiles: tuple[str, ...]) -> Scenario:
    """Instances are renumbered by a split, so shards go back to their default places."""
    cluster = cluster_of(scenario)
    name = element_name(cluster.wiring, cluster.gpu_element(gpu))
    return without_moves(scenario).changed({"system": {"mig": {name: list(profiles) or None}}})


def without_moves(scenario: Scenario) -> Scenario:
    """Puts the shards of every job back in their default places."""
    entries = [replace(entry, placement=replace(entry.placement, moves=())) for entry in scenario.entries]
    return with_entries(scenario, entries, scenario.selected)


def with_job_added(scenario: Scenario, model: ModelConfig, job: Job) -> Scenario:
    """It comes last, and is selected."""
    if scenario.model is None:
        return replace(scenario, model=model, job=job)
    if len(scenario.jobs) >= MAX_JOBS:
        raise ShardscopeError(f"A scenario has at most {MAX_JOBS} further jobs.")
    entries = [*scenario.entries, JobEntry(model=model, job=job)]
    return replace(with_entries(scenario, entries, len(entries) - 1), selected=len(entries) - 1)


def without_job(scenario: Scenario) -> Scenario:
    """Removes the selected job. The others stay where they stand, and the one before it is selected."""
    if not scenario.jobs:
        return with_entries(scenario, [JobEntry()], 0)
    selected = max(scenario.selected - 1, 0)
    rest = replace(with_entries(scenario, scenario.jobs, selected), selected=selected)
    before = [seats for job, seats in enumerate(scenario.seating) if job != scenario.selected]
    pairs = zip(before, rest.seating, strict=True)
    return with_placements(rest, [old.devices if len(old.devices) else new.devices for old, new in pairs])


def held_by_others(scenario: Scenario) -> Flags:
    """Which devices hold a shard of a job that is not selected."""
    is_held = np.zeros(scenario.cluster.devices, dtype=bool)
    for job, seats in enumerate(scenario.seating):
        is_held[seats.devices] |= job != scenario.selected
    return is_held


def free_slots(scenario: Scenario, gpus_per_unit: int | None) -> Ints:
    """The devices that the selected job would fill, leaving room for the jobs that follow it."""
    cluster = scenario.cluster
    if not scenario.jobs:
        return cluster.slots(gpus_per_unit)
    is_taken = np.zeros(cluster.devices, dtype=bool)
    for seats in scenario.seating[: scenario.selected]:
        is_taken[seats.default[seats.default != NO_PLACE]] = True
    later_ranks = sum(len(seats.devices) for seats in scenario.seating[scenario.selected + 1 :])
    return cluster.slots(gpus_per_unit, is_taken)[: max(int((~is_taken).sum()) - later_ranks, 0)]


def with_pins(scenario: Scenario, ranks: Iterable[int], pinned: bool) -> Scenario:
    before = set(scenario.placement.pinned)
    return scenario.changed({"placement": {"pinned": sorted(before | set(ranks) if pinned else before - set(ranks))}})


def moved_to_spares(scenario: Scenario, min_bytes: float = 0) -> Scenario:
    """Moves the shards that cannot run, or have less memory than this, to the nearest idle GPUs that are as large."""
    cluster, placement = scenario.cluster, placement_of(scenario).copy()
    is_sound = cluster.can_join(placement) & (cluster.memory_bytes >= min_bytes)
    stranded = np.flatnonzero(~is_sound[placement])
    spares = np.setdiff1d(np.flatnonzero(is_sound & ~held_by_others(scenario)), placement)
    if len(spares) < len(stranded):
        raise ShardscopeError(
            f"{plural(len(stranded), 'shard')} cannot run, but the system has {plural(len(spares), 'spare GPU')}. "
            "Add a box or rack, shrink the job, or Shift-drag the shards to share GPUs."
        )
    for rank in stranded:
        lacking_bytes = np.maximum(cluster.memory_bytes[placement[rank]] - cluster.memory_bytes[spares], 0)
        nearest = int((lacking_bytes + np.abs(cluster.unit_of[spares] - cluster.unit_of[placement[rank]])).argmin())
        placement[rank], spares = spares[nearest], np.delete(spares, nearest)
    return with_placement(scenario, placement)


def off_failed_gpus(scenario: Scenario) -> Scenario:
    return moved_to_spares(scenario) if scenario.faults.failed else scenario


def blocks_moved_to_spares(scenario: Scenario, size: int) -> Scenario:
    """Moves what each aligned block of GPUs holds to an idle block, if one of its GPUs is out of action or slowed.

    A block for which there is no spare stays.
    """
    cluster, placement = scenario.cluster, placement_of(scenario)
    order, is_used = cluster.slots(None), np.bincount(placement, minlength=cluster.devices) > 0
    is_sound = cluster.can_join(placement) & (cluster.speed == 1)
    blocks = np.concatenate(
        [
            devices[: len(devices) // size * size].reshape(-1, size)
            for devices in np.split(order, np.flatnonzero(np.diff(cluster.unit_of[order])) + 1)
        ]
    )
    spares = blocks[(is_sound & ~is_used & ~held_by_others(scenario))[blocks].all(axis=1)]
    destination = np.arange(cluster.devices)
    for block in blocks[(is_used & ~is_sound)[blocks].any(axis=1)][: len(spares)]:
        nearest = int(np.abs(cluster.unit_of[spares[:, 0]] - cluster.unit_of[block[0]]).argmin())
        destination[block], spares = spares[nearest], np.delete(spares, nearest, axis=0)
    return with_placement(scenario, destination[placement])
