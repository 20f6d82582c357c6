"""Jobs on one cluster, which share links and perhaps GPUs."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.units import share_text
from ..network.channels import describe_channel
from ..network.link_loads import LinkLoads, share_left
from ..network.parts import element_name
from .outcome import Evaluation, Outcome
from .run import Run

_MIN_NOTED_SLOWDOWN = 0.0005


def _link_busy_share(run: Run) -> Floats:
    return LinkLoads(run.timing.traffic.cluster, {0: run.load}).busy_share()


def side_by_side(outcomes: list[Outcome]) -> list[Outcome]:
    """Each job gets what the others would leave of each link and GPU, were they to run at their own full pace."""
    alone = {job: outcome.alone for job, outcome in enumerate(outcomes) if outcome.alone}
    if len(alone) < 2:
        return outcomes
    link_use = np.array([_link_busy_share(run) for run in alone.values()])
    gpu_use = np.array([run.gpu_busy_share() for run in alone.values()])
    together = list(outcomes)
    for row, (job, run) in enumerate(alone.items()):
        link_shares, gpu_shares = share_left(link_use, row), share_left(gpu_use, row)
        if (link_shares[link_use[row] > 0] < 1).any() or (gpu_shares[outcomes[job].seats.devices] < 1).any():
            together[job] = outcomes[job]._replace(run=run.slowed(link_shares, gpu_shares))
    return together


class NeighbourCost(NamedTuple):
    slowdown: float  # the share by which the same tokens take longer
    step_time_alone_s: float
    where: str  # the part or link that is shared, as [faults] names them; empty if it costs nothing
    text: str


def neighbour_cost(evaluation: Evaluation, job: int) -> NeighbourCost | None:
    """None for a job that is alone or does not run."""
    run, alone = evaluation.outcomes[job].run, evaluation.outcomes[job].alone
    if len(evaluation.outcomes) == 1 or run is None or alone is None:
        return None
    timing, timing_alone = run.timing, alone.timing
    slowdown = max(run.s_per_token / alone.s_per_token - 1, 0.0)
    if slowdown < _MIN_NOTED_SLOWDOWN:
        return NeighbourCost(slowdown, timing_alone.step_s, "", "The other jobs cost it nothing.")
    cluster = evaluation.scenario.cluster
    others = {other: each.alone for other, each in enumerate(evaluation.outcomes) if each.alone and other != job}
    gpu_delay = alone.gpu_busy_share() * (timing_alone.gpu_speed / np.maximum(timing.gpu_speed, 1e-12) - 1)
    link_delay = _link_busy_share(alone) * (timing.traffic.s_per_byte / timing_alone.traffic.s_per_byte - 1)
    if gpu_delay.max() >= link_delay.max():
        device = int(gpu_delay.argmax())
        element, place = cluster.gpu_element(int(cluster.gpu_of[device])), cluster.device_name(device)
        culprit = max(others, key=lambda other: others[other].gpu_busy_share()[device])
    else:
        channel = int(link_delay.argmax())
        link = describe_channel(cluster, channel)
        element, place = link.element, str(link)
        culprit = max(others, key=lambda other: _link_busy_share(others[other])[channel])
    name = evaluation.scenario.job_names[culprit]
    text = f"It shares {place} with {name}, and takes {share_text(slowdown)} longer than it would alone."
    return NeighbourCost(slowdown, timing_alone.step_s, element_name(cluster.wiring, element), text)
