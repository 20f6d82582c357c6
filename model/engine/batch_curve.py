"""A serving pool at other batches than its own, on the routes that it has. A load's batch is read off this curve."""

from dataclasses import replace

import numpy as np

from ..core.arrays import Floats
from ..core.terms import Num
from ..cost.compute import Work, stage_work
from ..cost.exchange import When
from ..cost.inputs import Inputs
from ..cost.serving import decode_step, prefills_s
from ..cost.site import Times, by_cause, exchanges_of
from ..network.algorithms import Nccl
from ..network.contention import GroupTopology
from ..workload.operations import Phase
from .timing import Timing

BATCHES = 2 ** (np.arange(-16, 33) / 2)  # a step's time is straight enough between two of these


class SlowestReplica:
    """Answers the cost model's questions (`cost/site.py`) with arrays whose last axis is the stage.

    The replica has the job's slowest GPU and its worst-placed groups.
    """

    def __init__(self, inputs: Inputs, nccl: Nccl, topologies: dict[str, GroupTopology], slowdown: float) -> None:
        self.inputs = inputs
        self.nccl = nccl
        self._topologies = topologies
        self._slowdown = slowdown

    def at(self, batches: Floats) -> "SlowestReplica":
        inputs = self.inputs._replace(job=replace(self.inputs.job, batch=batches[..., None]))
        return SlowestReplica(inputs, self.nccl, self._topologies, self._slowdown)

    def work(self, phase: Phase) -> Work:
        return Work(self._slowdown * stage_work(self.inputs, phase).total_s)

    def traffic_s(self, when: When) -> Times:
        assert when != "step"
        return by_cause(
            (each, each.count * each.time_s(each.size_bytes, self._topologies[each.groups], self.nccl))
            for each in exchanges_of(self.inputs, when)
        )

    def slowest_and_others(self, stages: Times, phase: Phase) -> tuple[Times, Num]:
        stage_s = np.asarray(sum(stages.values()))
        slowest_s = stage_s.max(axis=-1, keepdims=True)
        return {"stage": slowest_s}, stage_s.sum(axis=-1, keepdims=True) - slowest_s

    def with_link_waits(self, step: Times) -> Times:
        return step


def slowest_replica(timing: Timing) -> SlowestReplica:
    kind, slowdown, topologies = _key_of(timing)
    return SlowestReplica(timing.program.inputs[kind], timing.program.nccl, dict(topologies), slowdown)


def _key_of(timing: Timing) -> tuple[int, float, tuple[tuple[str, GroupTopology], ...]]:
    """The kind of GPU, its slowdown and the topologies. Rounding hides at which batch they were found."""
    program, traffic = timing.program, timing.traffic
    devices = timing.placement[timing.is_live[program.shards.mesh.replica_of]]
    kinds = traffic.cluster.kinds_among(devices)
    kind = min(kinds, key=lambda each: program.inputs[each].gpu.memory_bytes_per_s)
    slowdown = (np.bincount(devices)[devices] / timing.gpu_speed[devices]).max()
    worst = ((name, np.array(turn.worst_topology(), np.float32).tolist()) for name, turn in traffic.routed.items())
    return kind, float(np.float32(slowdown)), tuple((name, GroupTopology(*fields)) for name, fields in worst)


def steps_s(site: SlowestReplica, batches: Floats) -> Floats:
    return np.asarray(sum(decode_step(site.at(batches)).values()))[..., 0]


def curve_of(timing: Timing) -> tuple[Floats, tuple[Num, Num] | None]:
    """The step at each of `BATCHES`; and in one pool, a prompt's prefill on its own and in a full pass."""

    def worked_out() -> tuple[Floats, tuple[Num, Num] | None]:
        site = slowest_replica(timing)
        return steps_s(site, BATCHES), prefills_s(site) if site.inputs.job.role == "whole" else None

    return timing.program.curves.get(_key_of(timing), worked_out)
