"""No link carries more than its capacity: a step waits where one would have to."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from .traffic import Traffic


class LinkWait(NamedTuple):
    cause: str  # the one with the most bytes on the busiest link
    stretch: Floats  # the factor by which each replica's step grows


def link_wait(
    traffic: Traffic, step_s: float, steps_of_replica: Floats | None, group_s: list[Floats]
) -> LinkWait | None:
    """None if every link keeps up."""
    program, mesh = traffic.program, traffic.program.shards.mesh

    def replica_of_group(kind: str) -> Ints:
        return mesh.replica_of[mesh.groups(kind).members[:, 0]]

    # A link is busy for no longer than the groups that use it, which mostly settles the matter.
    bound_s = 0.0
    for transfer, times_s in zip(program.transfers, group_s, strict=True):
        if steps_of_replica is not None:
            times_s = times_s * steps_of_replica[replica_of_group(transfer.exchange.groups)]
        bound_s += transfer.repeats * times_s.max()
    if bound_s <= step_s:
        return None
    stretch_of_team = np.ones(mesh.dp)
    overloads: list[tuple[float, str]] = []
    for each in filter(None, (traffic, traffic.before_failures)):
        loads = each.bytes_by_cause(steps_of_replica)
        busy_share = sum(loads.values()) * each.s_per_byte / step_s
        channel = int(busy_share.argmax())
        if busy_share[channel] > 1:
            overloads.append((busy_share[channel], max(loads, key=lambda cause: loads[cause][channel])))
            for kind, routed in each.routed.items():
                teams = program.team_of_replica[replica_of_group(kind)]
                np.maximum.at(stretch_of_team, teams[routed.flows.group], busy_share[routed.flows.channel])
    if not overloads:
        return None
    _, cause = max(overloads)
    return LinkWait(cause, stretch_of_team[program.team_of_replica])
