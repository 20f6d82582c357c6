"""The GPUs that are free, and the edits that move stranded shards onto them."""

import numpy as np

from ..core.arrays import Flags, Ints
from ..core.errors import ShardscopeError
from ..core.units import plural
from .records import Scenario, placement_of, with_placement
from .seating import NO_PLACE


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
