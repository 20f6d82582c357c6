"""One job's step on one placement."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Flags, Floats, Ints
from ..core.terms import Num
from ..cost.compute import Work
from ..cost.exchange import When
from ..cost.serving import decode_step, full_prefill
from ..cost.site import CAUSES, Times, by_cause
from ..cost.training import training_step
from ..network.link_loads import Load
from ..workload.operations import Phase
from .link_waits import LinkWait, link_wait
from .program import Transfer
from .sharing import Sharing
from .simulation import Pipeline
from .traffic import Traffic

_ROUNDING = 1e-10


class CriticalStage(NamedTuple):
    """The stage that sets the pace of the slowest pipeline."""

    stage: int
    replica: int
    times: dict[str, float]  # for one micro-batch by cause, with those of the stages that share its GPUs
    other_stages_s: float


class Timing:
    """Answers the cost model's questions (`cost/site.py`) with arrays that have an entry for each stage replica."""

    def __init__(self, traffic: Traffic, placement: Ints, is_live: Flags, gpu_speed: Floats) -> None:
        """`is_live` tells the replicas that run."""
        self.traffic = traffic
        self.placement = placement
        self.is_live = is_live
        self.gpu_speed = gpu_speed
        self.program = program = traffic.program
        self.inputs = program.inputs[0]
        self.group_s = traffic.group_s
        self._mesh = mesh = program.shards.mesh
        self._live = is_live.nonzero()[0]
        self._rank_speed = gpu_speed[placement]
        if len(self._live) < mesh.dp:
            self._rank_speed[~is_live[mesh.replica_of]] = np.inf  # so that they take no time
        self.sharing = Sharing(mesh, placement, is_live)
        self.stage_s: dict[Phase, Floats] = {}  # [stage, replica], for one micro-batch
        self._lane_times: dict[Phase, dict[str, Floats]] = {}
        self.link_wait: LinkWait | None = None
        self.steps_of_replica: Floats | None = None  # in serving, while the slowest takes one
        if program.is_serving:
            self._serve()
        else:
            self._train()
        self.step_s = sum(self.time_s.values())

    def _train(self) -> None:
        times = training_step(self)
        self.time_s = {cause: float(times.get(cause, 0.0)) for cause in CAUSES}

    def _serve(self) -> None:
        """The times are those of the slowest replica."""
        step = decode_step(self) if self.program.phase == "decode" else full_prefill(self)
        times = {cause: np.asarray(time_s) for cause, time_s in step.items()}
        self.steps_s: Floats = np.sum(list(times.values()), axis=0)  # of each replica that runs
        slowest = int(self.steps_s.argmax())
        self.replica = int(self._live[slowest])
        self.time_s = {cause: float(times[cause][slowest]) if cause in times else 0.0 for cause in CAUSES}
        self.steps_of_replica = self._steps_in(self.steps_s)

    def slowed(self, link_shares: Floats, gpu_shares: Floats) -> "Timing":
        """The same step with only these shares of the channels and devices."""
        return Timing(self.traffic.slowed(link_shares), self.placement, self.is_live, self.gpu_speed * gpu_shares)

    def _steps_in(self, steps_s: Floats) -> Floats:
        """How many steps each replica takes while the slowest takes one."""
        steps = np.zeros(self._mesh.dp)
        steps[self._live] = steps_s.max() / steps_s
        return steps

    def _alone_s(self, table_s: Floats) -> Floats:
        cluster = self.traffic.cluster
        if len(table_s) == 1:
            return table_s[0][self._mesh.stage_of] / self._rank_speed
        return table_s[cluster.kind_of[self.placement], self._mesh.stage_of] / self._rank_speed

    def rank_compute_s(self, phase: Phase) -> Floats:
        return self.sharing.pass_s(self._alone_s(self.program.compute_s(phase)))

    def work(self, phase: Phase) -> Work:
        """A stage replica waits for its slowest rank, and for those with which it shares a collective."""
        compute_s = self.rank_compute_s(phase)[self._mesh.ranks_of_stage_replica].max(axis=0)
        if (lockstep := self.program.lockstep) is not None:
            np.maximum.at(compute_s, lockstep, compute_s.copy())
            compute_s = compute_s[lockstep]
        return Work(compute_s) if self.program.is_serving else Work(compute_s, *(self.program.work_shares * compute_s))

    def transfers(self, when: When) -> Iterator[tuple[Transfer, Floats]]:
        pairs = zip(self.program.transfers, self.group_s, strict=True)
        return (pair for pair in pairs if pair[0].exchange.when == when)

    def traffic_s(self, when: When) -> Times:
        return by_cause((each.exchange, each.groups.longest_s(times_s)) for each, times_s in self.transfers(when))

    def update_s(self) -> Floats:
        return self.sharing.in_turn_s(self._alone_s(self.program.update_s))

    def longest_s(self, time_s: Num) -> float:
        return float(np.asarray(time_s).max())

    def _keep(self, stages: Times, phase: Phase) -> Floats:
        """Notes the stages' times, and gives each lane's at its first stage, as [stage, replica]."""
        shape = self._mesh.pp, self._mesh.dp
        times = {cause: np.asarray(time_s).reshape(shape) for cause, time_s in stages.items()}
        self.stage_s[phase] = lane_s = np.asarray(sum(times.values()))
        if self.sharing.lanes_of_replica:
            times = {cause: self._by_lane(time_s) for cause, time_s in times.items()}
            lane_s = self._by_lane(lane_s)
        self._lane_times[phase] = times
        return lane_s

    def _by_lane(self, stage_s: Floats) -> Floats:
        lane_s = stage_s.copy()
        for replica, lanes in self.sharing.lanes_of_replica.items():
            lane_s[:, replica] = np.bincount(lanes, stage_s[:, replica], len(lanes))
        return lane_s

    def pipeline_of(self, replica: int, whole: Pipeline) -> Pipeline:
        lanes = self.sharing.lanes_of_replica.get(replica)
        return whole.with_lanes(lanes) if lanes else whole

    def played(self, stages: Times) -> tuple[Times, float]:
        self._keep(stages, "training")
        stage_s, whole = self.stage_s["training"], self.program.pipeline
        # Sharing only ever adds waits, so a pipeline that shares can be played with the others too, and lose.
        self.pipeline_s, self.replica = whole.slowest(stage_s)
        replicas_by_lanes = defaultdict(list)
        for replica, lanes in self.sharing.lanes_of_replica.items():
            replicas_by_lanes[lanes].append(replica)
        for lanes, replicas in replicas_by_lanes.items():
            total_s, which = whole.with_lanes(lanes).slowest(stage_s[:, replicas])
            if total_s >= self.pipeline_s:
                self.pipeline_s, self.replica = total_s, replicas[which]
        busiest = self.critical("training").times
        idle_s = self.pipeline_s - whole.microbatches * sum(busiest.values())
        return dict(busiest), idle_s if idle_s > _ROUNDING * self.pipeline_s else 0.0

    def slowest_and_others(self, stages: Times, phase: Phase) -> tuple[Times, Floats]:
        lane_s = self._keep(stages, phase)[:, self._live]
        slowest = lane_s.argmax(axis=0)
        times: Times = {cause: time_s[slowest, self._live] for cause, time_s in self._lane_times[phase].items()}
        return times, lane_s.sum(axis=0) - lane_s.max(axis=0)

    def critical(self, phase: Phase | None = None, replica: int | None = None) -> CriticalStage:
        """The slowest stage of a replica in a phase; by default, of the slowest replica in the step's phase."""
        replica = self.replica if replica is None else replica
        times = {cause: time_s[:, replica] for cause, time_s in self._lane_times[phase or self.program.phase].items()}
        lane_s = np.asarray(sum(times.values()))
        stage = int(lane_s.argmax())
        busiest = {cause: float(time_s[stage]) for cause, time_s in times.items()}
        return CriticalStage(stage, replica, busiest, float(lane_s.sum() - lane_s[stage]))

    def with_link_waits(self, step: Times) -> Times:
        """Traffic of two kinds cannot both overlap compute if it shares a link: a step lasts as long as its links."""
        steps_s = np.asarray(sum(step.values()))
        steps_of_replica = self._steps_in(steps_s) if self.program.is_serving else None
        self.link_wait = link_wait(self.traffic, float(steps_s.max()), steps_of_replica, self.group_s)
        if self.link_wait is None:
            return step
        cause, stretch = self.link_wait
        wait_s = steps_s * (stretch[self._live] - 1) if self.program.is_serving else steps_s * (stretch[0] - 1)
        return {**step, cause: step.get(cause, 0.0) + wait_s}

    @cached_property
    def load(self) -> Load:
        return Load(self.traffic.bytes_by_cause(self.steps_of_replica), self.step_s)

    def gpu_busy_share(self) -> Floats:
        """The share of the time for which each device computes for this job."""
        busy_s = self._alone_s(self.program.compute_s(self.program.phase)) * self.program.microbatches
        if self.steps_of_replica is not None:
            busy_s *= self.steps_of_replica[self._mesh.replica_of]
        return np.bincount(self.placement, busy_s, self.traffic.cluster.devices) / self.step_s

    def slowest_group(self, transfer: Transfer, group_s: Floats, stage: int, replica: int) -> int | None:
        """The slowest of the groups that a stage replica waits for, if there is any."""
        groups = transfer.groups.of_stage_replica[:, stage * self._mesh.dp + replica]
        groups = groups[groups < len(group_s)]
        return int(groups[group_s[groups].argmax()]) if len(groups) else None
