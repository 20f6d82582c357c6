"""Pure edits that the window's gestures make."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from ..core.arrays import Ints
from ..core.errors import ShardscopeError
from ..core.units import plural
from ..network.parts import Element, element_name
from ..workload.stages import even_split
from .records import Note, Scenario, cluster_of, placed_shards, with_placement


def dropped(scenario: Scenario, ranks: Ints, targets: Ints, share: bool = False) -> Scenario:
    """Puts each rank on its target. Unless they are to share, those in the way take the places left free."""
    placement = placed_shards(scenario).placement(scenario.placement.moves).copy()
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
    return with_placement(scenario, placement)


def carried_to(scenario: Scenario, ranks: Ints, grabbed: int, target: int) -> Ints:
    """Where ranks land when the device `grabbed` is carried to `target` and they keep their arrangement.

    A run of GPUs that fills an aligned block, as a tensor group or a tray does, lands on an aligned block.
    """
    cluster = cluster_of(scenario)
    order = cluster.slots(None)
    position = np.argsort(order)
    held = position[placed_shards(scenario).placement(scenario.placement.moves)[ranks]]
    first, span, shift = int(held.min()), int(held.max() - held.min()) + 1, int(position[target] - position[grabbed])
    unit_first = int(position[cluster.wiring.first_gpu[cluster.unit_of[target]]])
    unit_gpus = int(cluster.wiring.gpus_of_unit[cluster.unit_of[target]])
    is_run = span == len(np.unique(held))
    if is_run and unit_gpus % span == 0 and first % span == 0:
        shift = unit_first + (int(position[target]) - unit_first) // span * span - first
    elif is_run and span % unit_gpus == 0 and first % unit_gpus == 0:
        shift = unit_first - int(position[cluster.wiring.first_gpu[cluster.unit_of[grabbed]]])
    return order[held + np.clip(shift, -first, len(order) - first - span)]


def block_carried_to(scenario: Scenario, ranks: Ints, block: range, target: int) -> Ints:
    """Where ranks land when their tray, box or rack is carried to the one that holds `target`."""
    cluster = cluster_of(scenario)
    wiring, owner = cluster.wiring, cluster.unit_of[target]
    origin = int(wiring.first_gpu[owner]) if len(block) <= wiring.gpus_of_unit[owner] else 0
    first = origin + (int(cluster.gpu_of[target]) - origin) // len(block) * len(block)
    held = placed_shards(scenario).placement(scenario.placement.moves)[ranks]
    return held if first == block.start else cluster.gpu_of[held] - block.start + min(first, wiring.gpus - len(block))


def with_note(scenario: Scenario, element: Element, text: str) -> Scenario:
    """Empty text removes the note."""
    name = element_name(cluster_of(scenario).wiring, element)
    others = tuple(note for note in scenario.notes if note.at != name)
    return replace(scenario, notes=(*others, Note(name, text.strip())) if text.strip() else others)


def with_boundary(scenario: Scenario, boundary: int, first_layer: int) -> Scenario:
    """Moves the boundary after stage `boundary` so that this many layers lie before it. No stage is emptied."""
    shards = placed_shards(scenario)
    ends = np.cumsum((0, *shards.layers_per_stage))
    ends[boundary + 1] = np.clip(first_layer, ends[boundary] + 1, ends[boundary + 2] - 1)
    counts = tuple(np.diff(ends).tolist())
    is_default = counts == even_split(shards.model.layers, len(counts))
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
    return scenario.changed({"system": {"mig": {name: list(profiles) or None}}, "placement": {"moves": None}})


def with_pins(scenario: Scenario, ranks: Iterable[int], pinned: bool) -> Scenario:
    before = set(scenario.placement.pinned)
    return scenario.changed({"placement": {"pinned": sorted(before | set(ranks) if pinned else before - set(ranks))}})


def moved_to_spares(scenario: Scenario, min_bytes: float = 0) -> Scenario:
    """Moves the shards that cannot run, or have less memory than this, to the nearest idle GPUs that are as large."""
    shards = placed_shards(scenario)
    cluster, placement = shards.cluster, shards.placement(scenario.placement.moves).copy()
    is_sound = cluster.can_join(placement) & (cluster.memory_bytes >= min_bytes)
    stranded, spares = np.flatnonzero(~is_sound[placement]), np.setdiff1d(np.flatnonzero(is_sound), placement)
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


def blocks_moved_to_spares(scenario: Scenario, size: int) -> Scenario:
    """Moves what each aligned block of GPUs holds to an idle block, if one of its GPUs is out of action or slowed.

    A block for which there is no spare stays.
    """
    shards = placed_shards(scenario)
    cluster, placement = shards.cluster, shards.placement(scenario.placement.moves)
    order, is_used = cluster.slots(None), np.bincount(placement, minlength=cluster.devices) > 0
    is_sound = cluster.can_join(placement) & (cluster.speed == 1)
    blocks = np.concatenate(
        [
            devices[: len(devices) // size * size].reshape(-1, size)
            for devices in np.split(order, np.flatnonzero(np.diff(cluster.unit_of[order])) + 1)
        ]
    )
    spares, destination = blocks[(is_sound & ~is_used)[blocks].all(axis=1)], np.arange(cluster.devices)
    for block in blocks[(is_used & ~is_sound)[blocks].any(axis=1)][: len(spares)]:
        nearest = int(np.abs(cluster.unit_of[spares[:, 0]] - cluster.unit_of[block[0]]).argmin())
        destination[block], spares = spares[nearest], np.delete(spares, nearest, axis=0)
    return with_placement(scenario, destination[placement])
