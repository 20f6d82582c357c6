"""The ranks that cannot run where they stand."""

import numpy as np

from ..core.arrays import Flags, Ints
from ..core.units import plural, ranges_text
from ..network.cluster import Cluster


def stranded_ranks(cluster: Cluster, placement: Ints, team_of_replica: Ints, replica_of: Ints) -> Flags:
    """Which ranks stand on a dead GPU, or have no way to the greater part of the ranks that they work with."""
    is_stranded = cluster.is_dead[placement]
    components = cluster.component_of[placement]
    if components.any():
        team_of_rank = team_of_replica[replica_of]
        teams = np.unique(team_of_rank * (components.max() + 1) + components) // (components.max() + 1)
        for team in np.flatnonzero(np.bincount(teams) > 1):
            is_stranded[team_of_rank == team] = cluster.cut_off(placement[team_of_rank == team])
    return is_stranded


def stranding_sentences(cluster: Cluster, placement: Ints, is_stranded: Flags) -> list[str]:
    is_dead, sentences = cluster.is_dead[placement], []
    for ranks, one, many in (
        (is_dead, "has failed", "have failed"),
        (is_stranded & ~is_dead, "is unreachable", "are unreachable"),
    ):
        if ranks.any():
            devices = set(placement[ranks].tolist())
            subject = f"GPU {min(devices)} {one}" if len(devices) == 1 else f"GPUs {ranges_text(devices)} {many}"
            sentences.append(f"{subject}, so {plural(int(ranks.sum()), 'shard')} cannot run.")
    return sentences
