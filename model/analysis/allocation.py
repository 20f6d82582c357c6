"""Places a job on the hosts that a scheduler gave it."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Ints
from ..core.errors import ShardscopeError, quoted
from ..core.units import plural
from ..network.wiring import ClusterWiring
from ..scenario.records import Scenario, placement_of, with_placement


def host_numbers(wiring: ClusterWiring) -> dict[str, int]:
    """By name."""
    hosts = ((owner, host) for owner in range(len(wiring.kind_of_unit)) for host in range(wiring.unit(owner).hosts))
    return {wiring.host_name(owner, host): number for number, (owner, host) in enumerate(hosts)}


def host_of_each_gpu(wiring: ClusterWiring) -> Ints:
    unit = wiring.unit_of_gpu
    gpus_on_a_host = wiring.per_unit([kind.machine.gpus_on_a_host for kind in wiring.kinds])[unit]
    return wiring.first_host[unit] + (np.arange(wiring.gpus) - wiring.first_gpu[unit]) // gpus_on_a_host


def on_hosts(scenario: Scenario, names: Sequence[str]) -> Scenario:
    """The ranks go to the hosts in equal runs, as Slurm's block distribution deals them."""
    cluster, ranks = scenario.cluster, len(placement_of(scenario))
    numbers = host_numbers(cluster.wiring)
    if unknown := [name for name in names if name not in numbers]:
        raise ShardscopeError(
            f"The system lacks {plural(len(unknown), 'host')} of the list, such as {quoted(unknown[0])}. "
            "Open the topology of the same cluster first."
        )
    devices = cluster.slots(None)
    host_of = host_of_each_gpu(cluster.wiring)[cluster.gpu_of[devices]]
    on_each = -(-ranks // len(names))
    starts = np.searchsorted(host_of, np.arange(len(numbers) + 1))
    chosen = np.concatenate([devices[starts[numbers[name]] : starts[numbers[name] + 1]][:on_each] for name in names])
    if len(chosen) < ranks:
        raise ShardscopeError(
            f"The job has {ranks:,} ranks, but its {plural(len(names), 'host')} can take only {len(chosen):,}."
        )
    return with_placement(scenario, chosen[:ranks])
