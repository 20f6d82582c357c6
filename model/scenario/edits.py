"""Pure edits that the window's gestures make."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from ..core.arrays import Ints
from ..core.errors import ShardscopeError
from ..network.parts import Element, element_name
from ..workload.job import Job
from ..workload.model_config import ModelConfig
from ..workload.stages import even_split
from .records import Scenario, cluster_of, placed_shards, with_placements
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


def with_pins(scenario: Scenario, ranks: Iterable[int], pinned: bool) -> Scenario:
    before = set(scenario.placement.pinned)
    return scenario.changed({"placement": {"pinned": sorted(before | set(ranks) if pinned else before - set(ranks))}})
