"""Edits of a serving job's two pools: making them, and handing GPUs from one to the other."""

from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from ..core.arrays import Ints
from ..core.errors import ShardscopeError
from ..workload.job import Job, Pool
from ..workload.shards import Shards
from .records import Scenario, placed_shards, with_placement
from .spares import free_slots, held_by_others

_FIRST_PREFILL_SHARE = 1 / 3


def _is_one_team(shards: Shards) -> bool:
    return 1 < shards.layout.team_size == shards.layout.dp


def growth_step(shards: Shards) -> int:
    """The groups by which a pool grows or shrinks. Experts that are spread over all of it follow its size."""
    return 1 if _is_one_team(shards) and shards.layout.tp % shards.layout.expert_tp == 0 else shards.layout.team_size


def growth_gpus(shards: Shards) -> int:
    return growth_step(shards) * shards.layout.tp * shards.layout.pp


def resized(shards: Shards, groups: int) -> Pool:
    """The degrees of one pool with so many groups, a multiple of `growth_step`."""
    layout = shards.layout
    ep = layout.tp * groups // layout.expert_tp if shards.layout.team_size > growth_step(shards) else layout.ep
    return Pool(layout.tp, layout.pp, groups, ep, layout.expert_tp if ep > 1 and layout.tp > 1 else None)


def with_pools(scenario: Scenario, decode: Pool, prefill: Pool | None) -> Scenario:
    """Redundant experts that no longer divide go back to the fewest that do."""
    job, experts = scenario.job, scenario.model.experts if scenario.model else 0
    keys: dict[str, Any] = asdict(decode) | {"prefill": prefill and asdict(prefill)}
    if (experts + (job.redundant_experts or 0)) % decode.ep:
        keys["redundant_experts"] = None
    return scenario.changed({"job": keys})


def with_prefill_pool(scenario: Scenario, has_pool: bool) -> Scenario:
    """A new pool is cut like the other, and takes idle GPUs or else a third of the job's."""
    if not has_pool:
        return scenario.changed({"job": {"prefill": None}})
    shards = placed_shards(scenario)
    layout, step = shards.layout, growth_step(shards)
    room = len(free_slots(scenario, scenario.placement.gpus_per_unit)) // growth_gpus(shards)
    own = layout.dp // step
    if room < 2:
        raise ShardscopeError(
            f"A prefill pool needs {growth_gpus(shards):,} more GPUs. Grow the system, or lower TP first."
        )
    taken = min(room - own, own) if room > own else max(round(own * _FIRST_PREFILL_SHARE), 1)
    return with_pools(scenario, resized(shards, step * min(own, room - taken)), resized(shards, step * taken))


def _groups(shards: Shards, devices: Ints) -> Ints:
    """[group, stage, tensor slice]: the devices of one pool."""
    return devices[shards.mesh.dense[:, :, 0].swapaxes(0, 1)]


def _spares(scenario: Scenario, beside: int, count: int) -> Ints:
    """The nearest idle devices."""
    cluster, placement = scenario.cluster, scenario.seats.devices
    idle = np.setdiff1d(np.flatnonzero(cluster.can_join(placement) & ~held_by_others(scenario)), placement)
    return idle[np.argsort(np.abs(idle - beside), kind="stable")[:count]]


def joins_other_pool(scenario: Scenario, ranks: Ints, targets: Ints) -> bool:
    """Whether these are ranks of one pool, and the targets hold only the other's. The last that decode cannot leave."""
    shards, placement = scenario.seats.shards, scenario.seats.devices
    if not (shards and shards.prefill):
        return False
    first, met = shards.layout.ranks, np.flatnonzero(np.isin(placement, targets))
    if not len(met) or (ranks.min() < first) != (ranks.max() < first):
        return False
    if ranks.min() >= first:
        return bool(met.max() < first)
    leaving = np.unique(shards.mesh.replica_of[ranks] // growth_step(shards))
    return bool(met.min() >= first) and len(leaving) * growth_step(shards) < shards.layout.dp


def gpus_that_leave(shards: Shards, ranks: Ints) -> int:
    """These ranks' GPUs, and the rest of the groups that cannot do without them."""
    is_decode = ranks[0] < shards.layout.ranks
    pool = shards if is_decode or not shards.prefill else shards.prefill
    groups = shards.replica_of[ranks] - (0 if is_decode else shards.layout.dp)
    return len(np.unique(groups // growth_step(pool))) * growth_gpus(pool)


def _shrunk(groups: Ints, leaving: Ints, step: int) -> tuple[Ints, Ints]:
    """The groups that stay when these leave, `step` at a time, and the devices that are freed."""
    leaves = np.isin(np.arange(len(groups)) // step, leaving // step)
    return groups[~leaves], np.setdiff1d(groups[leaves], groups[~leaves])


def _grown(groups: Ints, devices: Ints, step: int) -> Ints:
    """The groups with as many more as these devices fill, `step` at a time, in the order of their devices."""
    shape, size = groups.shape[1:], step * groups[0].size
    joining = devices[: len(devices) // size * size].reshape(-1, *shape)
    teams = np.concatenate([groups, joining]).reshape(-1, step, *shape)
    return teams[np.argsort(teams[:, 0, 0, 0], kind="stable")].reshape(-1, *shape)


def rebalanced(scenario: Scenario, ranks: Ints) -> Scenario:
    """The GPUs of these ranks join the other pool, with the rest of any group that needs them.

    Idle GPUs make up a group that is short of some. If there are none, those left over stand idle.
    """
    shards, placement = placed_shards(scenario), scenario.seats.devices
    pools = [pool for pool, _ in shards.pools]  # decode, then prefill
    groups = [_groups(pool, placement[first:]) for pool, first in shards.pools]
    leaving = shards.replica_of[ranks]
    if ranks[0] < shards.layout.ranks:
        giver, taker = 0, 1
    else:
        giver, taker, leaving = 1, 0, leaving - shards.layout.dp
    groups[giver], freed = _shrunk(groups[giver], leaving, growth_step(pools[giver]))

    step = growth_step(pools[taker])
    missing = -len(freed) % (step * groups[taker][0].size)
    freed = np.sort(np.append(freed, _spares(scenario, int(placement[ranks[0]]), missing)))
    groups[taker] = _grown(groups[taker], freed, step)
    decode, prefill = (resized(pool, len(own)) if len(own) else None for pool, own in zip(pools, groups, strict=True))
    assert decode
    return _seated(with_pools(scenario, decode, prefill), groups)


def _seated(scenario: Scenario, groups: list[Ints]) -> Scenario:
    scenario = scenario.changed({"placement": {"gpus_per_unit": None}}) if scenario.seats.problems else scenario
    shards = placed_shards(scenario)
    placement = np.empty(shards.ranks, dtype=np.intp)
    for (pool, first), devices in zip(shards.pools, groups, strict=False):
        placement[first + pool.mesh.dense[:, :, 0].swapaxes(0, 1)] = devices
    return with_placement(scenario, placement)


def within(job: Job, shards: Shards, slots: int) -> Job:
    """The job with both pools cut down in proportion to fit so many GPUs.

    If that is not enough, the prefill pool goes.
    """
    if not shards.prefill or shards.ranks <= slots:
        return job
    decode, prefill = (
        resized(pool, max(pool.layout.dp * slots // shards.ranks // growth_step(pool), 1) * growth_step(pool))
        for pool, _ in shards.pools
    )
    if decode.ranks + prefill.ranks > slots:
        return replace(job, prefill=None)
    return replace(job, **asdict(decode), prefill=prefill)
