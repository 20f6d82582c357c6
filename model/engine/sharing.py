"""Ranks of one job that stand on the same GPU, and so take turns."""

import numpy as np

from ..core.arrays import Flags, Floats, Ints
from ..workload.mesh import RankMesh


class Sharing:
    """Stages of one pipeline take turns pass by pass, which the simulation plays out. Other ranks add their times."""

    def __init__(self, mesh: RankMesh, placement: Ints, is_live: Flags) -> None:
        """`is_live` tells the replicas that run."""
        self._placement = placement
        self.lanes_of_replica: dict[int, tuple[int, ...]] = {}
        self._ranks = ranks = placement[:0]  # those that share
        is_shared = np.bincount(placement) > 1
        if is_shared.any():
            self._ranks = ranks = np.flatnonzero(is_shared[placement] & is_live[mesh.replica_of])
        if not len(ranks):
            return
        devices, replicas, stages = placement[ranks], mesh.replica_of[ranks], mesh.stage_of[ranks]
        # Ranks get equal labels where they have the same device; that and the pipeline; and those and the stage.
        self._on_device = np.unique(devices, return_inverse=True)[1]
        self._in_pipeline = np.unique(self._on_device * mesh.dp + replicas, return_inverse=True)[1]
        stage_keys = self._in_pipeline * mesh.pp + stages
        _, firsts, self._in_stage = np.unique(stage_keys, return_index=True, return_inverse=True)
        self._stages_beside = np.bincount(self._in_pipeline[firsts])[self._in_pipeline]
        self._join_lanes(mesh.pp, *(values[firsts].tolist() for values in (self._in_pipeline, replicas, stages)))

    def _join_lanes(self, stage_count: int, holders: list[int], replicas: list[int], stages: list[int]) -> None:
        """Each stage's lane is the first stage with which it shares a GPU, directly or through others."""
        first_stage: dict[int, int] = {}
        for holder, replica, stage in zip(holders, replicas, stages, strict=True):
            if (other := first_stage.setdefault(holder, stage)) != stage:
                lanes = self.lanes_of_replica.get(replica, range(stage_count))
                kept, joined = sorted((lanes[other], lanes[stage]))
                self.lanes_of_replica[replica] = tuple(kept if lane == joined else lane for lane in lanes)

    def pass_s(self, own_s: Floats) -> Floats:
        """Each rank's time for a micro-batch, from its time alone."""
        if not len(self._ranks):
            return own_s
        on_device, in_pipeline, in_stage = (
            np.bincount(labels, own_s[self._ranks])[labels]
            for labels in (self._on_device, self._in_pipeline, self._in_stage)
        )
        times_s = own_s.copy()
        times_s[self._ranks] = in_stage + (on_device - in_pipeline) / self._stages_beside
        return times_s

    def in_turn_s(self, own_s: Floats) -> Floats:
        """Each rank's time for work that all ranks do at the same moment, so that those on one GPU add up."""
        return np.bincount(self._placement, own_s)[self._placement] if len(self._ranks) else own_s
