"""What a log, an nccl-tests run or a bandwidth matrix says, held against the wiring."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.errors import ShardscopeError
from ..core.units import GB, bytes_text, plural
from ..network.collectives import Collective
from ..network.pairs import pair_bytes_per_s
from ..scenario.records import Scenario
from .calibration import MIN_TELLING_BYTES, measured_devices

# Below this share of what the wiring allows, a rate is slow. Healthy runs scatter by about a fifth.
SLOW_SHARE = 0.7
_FAST_SHARE = 2.0  # a copy beats NCCL's rate, but by far less than this
_SLOW_MEMORY_SHARE = 0.85  # of the other GPUs' memory bandwidth
_MAX_NAMED = 3


class Verdict(NamedTuple):
    text: str
    gpu: int | None = None  # where one is to blame


class ModelledRun(NamedTuple):
    """An nccl-tests run on the scenario's system, at the run's largest message."""

    collective: Collective
    size_bytes: int
    share: float  # the measured rate over the modelled one


def log_verdicts(scenario: Scenario) -> Iterator[Verdict]:
    observed, unit = scenario.observed, scenario.cluster.wiring.kinds[0]
    texts = {
        "socket": "The NCCL log shows TCP sockets between hosts, in place of RDMA.",
        "staged": "The NCCL log shows RDMA without GPUDirect, so traffic is copied through host memory.",
        "gpudirect": "The NCCL log shows RDMA with GPUDirect between hosts.",
        "rdma": "The NCCL log shows RDMA between hosts, but no connection that would tell of GPUDirect.",
    }
    if observed.network:
        yield Verdict(texts[observed.network])
    if observed.network and observed.nics and observed.nics < unit.rails:
        yield Verdict(f"NCCL found {plural(observed.nics, 'NIC')} on a host, where this system has {unit.rails}.")
    if unit.boards and (copied := [each for each in observed.connections if each[2] == "shm"]):
        source, target, _ = copied[0]
        yield Verdict(f"GPU {source} reaches GPU {target} through host memory, although this system has NVLink.")


def modelled_run(scenario: Scenario) -> ModelledRun | None:
    """None where nothing was measured, or the system cannot hold the run."""
    measured = scenario.measured
    if measured is None or len(devices := measured_devices(scenario)) < measured.gpus:
        return None
    size_bytes, time_us = max(measured.points)
    try:
        collective = Collective(scenario.cluster, devices, measured.op)
        return ModelledRun(collective, size_bytes, collective.run(size_bytes).time_s * 1e6 / time_us)
    except ShardscopeError:
        return None


def _tier_of(scenario: Scenario, collective: Collective) -> str:
    """The slowest that it uses."""
    units = scenario.cluster.wiring.unit_of_gpu[scenario.cluster.gpu_of[collective.devices]]
    if np.ptp(units):
        return scenario.cluster.fabric.name
    return "PCIe" if collective.topology.other_s_per_byte else "NVLink"


def collective_verdicts(scenario: Scenario) -> Iterator[Verdict]:
    if scenario.measured is None:
        return
    if not (modelled := modelled_run(scenario)):
        yield Verdict(f"This system cannot hold the nccl-tests run of {scenario.measured.gpus} GPUs.")
        return
    collective, size_bytes, share = modelled
    if size_bytes < MIN_TELLING_BYTES:
        yield Verdict(f"nccl-tests stopped at {bytes_text(size_bytes)}, too small to tell a link's rate.")
        return
    expected_GBps = collective.run(size_bytes).to_dict()["busbw_GBps"]
    rates = f"nccl-tests reached {expected_GBps * share:.3g} GB/s, {share:.0%} of the wiring's {expected_GBps:.3g}"
    if share < SLOW_SHARE:
        state = "slow"
    elif share > 1 / SLOW_SHARE:
        state = "faster than this system's"
    else:
        state = "healthy"
    yield Verdict(f"{_tier_of(scenario, collective)} is {state}: {rates}.")


def _tier_verdict(pairs: Ints, rates: Floats, expected_GBps: float, tier: str) -> Verdict:
    shares, wired = rates / expected_GBps, f"the {expected_GBps:.3g} GB/s that the wiring gives"
    usual, is_slow = float(np.median(shares)), shares < SLOW_SHARE
    if usual > _FAST_SHARE:
        return Verdict(f"Pairs on {tier} copy at {usual:.1f} times {wired}, so they are wired otherwise.")
    if not is_slow.any():
        return Verdict(f"{tier} is healthy: its slowest pair copies at {shares.min():.0%} of {wired}.")
    if is_slow.all() and len(pairs) > 2:
        return Verdict(f"{tier} is slow between all its pairs, at {usual:.0%} of {wired}.")
    slow, share = pairs[is_slow], float(np.median(shares[is_slow]))
    if len(common := set.intersection(*map(set, slow.tolist()))) == 1:
        return Verdict(f"GPU {min(common)} is slow on {tier}, at {share:.0%} of {wired}.", min(common))
    both_ways = list(dict.fromkeys(tuple(sorted(pair)) for pair in slow[np.argsort(shares[is_slow])].tolist()))
    named = ", ".join(f"{a} and {b}" for a, b in both_ways[:_MAX_NAMED])
    more = f" and {len(both_ways) - _MAX_NAMED} more pairs" if len(both_ways) > _MAX_NAMED else ""
    return Verdict(f"{tier} is slow between GPUs {named}{more}, at {share:.0%} of {wired}.", both_ways[0][0])


def matrix_verdicts(scenario: Scenario) -> Iterator[Verdict]:
    """One for each rate that the wiring has between these GPUs."""
    cluster, rates = scenario.cluster, np.array(scenario.observed.copy_GBps)
    if not rates.size:
        return
    if len(rates) > cluster.wiring.gpus:
        yield Verdict(f"The matrix has {len(rates)} GPUs, but this system only {cluster.wiring.gpus}.")
        return
    memory, pairs = np.diag(rates), np.argwhere((rates > 0) & ~np.eye(len(rates), dtype=bool))
    if memory.all() and (share := memory.min() / np.median(memory)) < _SLOW_MEMORY_SHARE:
        gpu = int(memory.argmin())
        yield Verdict(f"GPU {gpu} reads its own memory at {share:.0%} of the others' rate.", gpu)
    if not len(pairs):
        return
    expected = np.round(pair_bytes_per_s(cluster, pairs[:, 0], pairs[:, 1]) / GB, 1)
    for rate in np.unique(expected[expected > 0])[::-1]:
        own = pairs[expected == rate]
        tier = _tier_of(scenario, Collective(cluster, own[0].tolist(), "send_recv"))
        yield _tier_verdict(own, rates[own[:, 0], own[:, 1]], float(rate), tier)


def nvlink_verdicts(scenario: Scenario) -> Iterator[Verdict]:
    active, unit = scenario.observed.nvlinks, scenario.cluster.wiring.kinds[0]
    wired = [
        sum(unit.links[link].lanes for link in unit.links_of_part[gpu] if unit.links[link].kind == "nvlink")
        for gpu in range(min(unit.gpus, len(active)))
    ]
    short = [gpu for gpu, links in enumerate(wired) if active[gpu] < links]
    for gpu in short[:_MAX_NAMED]:
        yield Verdict(f"GPU {gpu} has {active[gpu]} of its {wired[gpu]} NVLinks up.", gpu)
    if len(short) > _MAX_NAMED:
        yield Verdict(f"NVLinks are down on {plural(len(short) - _MAX_NAMED, 'more GPU')}.")
    if not active or short:
        return
    if not any(wired):
        yield Verdict("This system has no NVLink to hold the status against.")
    elif len(active) < (on_a_host := unit.machine.gpus_on_a_host):
        yield Verdict(f"The status lists only {len(active)} of a host's {on_a_host} GPUs. Their NVLinks are all up.")
    else:
        yield Verdict("Every NVLink of the wiring is up.")


def verdicts(scenario: Scenario) -> list[Verdict]:
    return [
        *log_verdicts(scenario),
        *collective_verdicts(scenario),
        *matrix_verdicts(scenario),
        *nvlink_verdicts(scenario),
    ]
