"""A report's step once more, on named values, so that it can show how it came about."""

import dataclasses

import numpy as np

from ..core.terms import Num, given, let, maximum, plain, traced
from ..cost.compute import Work, stage_work
from ..cost.exchange import When
from ..cost.inputs import Inputs
from ..cost.optimizer import optimizer_s
from ..cost.site import Times, by_cause, exchanges_of
from ..network.channels import describe_limit
from ..network.contention import GroupTopology
from ..workload.operations import Phase
from .program import Program, Transfer
from .timing import Timing
from .titles import CAUSE_TITLES


def traced_inputs(program: Program, stage: int, gpu_kind: int = 0) -> Inputs:
    inputs = program.inputs[gpu_kind]
    one = inputs.stage.mapped(lambda values: float(values[stage]))
    named = dataclasses.replace(
        one,
        blocks={block: given(f"{block.name}s", count) for block, count in one.blocks.items() if count},
        sends=given("hops to the next stage", one.sends),
    )
    return Inputs(
        model=traced(inputs.model),
        job=traced(inputs.job),
        stage=named,
        gpu=traced(inputs.gpu),
        stack=traced(inputs.stack),
        kernels=traced(inputs.kernels),
        serving=traced(inputs.serving),
        engine=traced(inputs.engine),
    )


def _slowed(value_s: Num, actual_s: float) -> Num:
    if not plain(value_s) or np.isclose(ratio := actual_s / plain(value_s), 1):
        return value_s
    return value_s * given("slowdown from a shared or slow GPU", ratio)


class TracedSite:
    """Answers the cost model's questions (`cost/site.py`) for the one stage that sets a replica's pace."""

    def __init__(self, timing: Timing, replica: int) -> None:
        self._timing = timing
        self._program = timing.program
        self._mesh = timing.program.shards.mesh
        self._replica = replica
        self.inputs = traced_inputs(timing.program, 0)

    def _on_rank(self, rank: int) -> Inputs:
        gpu_kind = int(self._timing.traffic.cluster.kind_of[self._timing.placement[rank]])
        return traced_inputs(self._program, self._mesh.stage_of[rank], gpu_kind)

    def work(self, phase: Phase) -> Work:
        stage, mesh = self._timing.critical(phase, self._replica).stage, self._mesh
        column = stage * mesh.dp + self._replica
        work = stage_work(self._on_rank(mesh.ranks_of_stage_replica[0, column]), phase)
        actual = (np.asarray(part_s) + np.zeros(mesh.pp * mesh.dp) for part_s in self._timing.work(phase))
        total_s, *parts_s = (_slowed(part_s, each[column]) for part_s, each in zip(work, actual, strict=True))
        whose = {"training": "The", "decode": "The decode step's"}.get(phase, "The prefill's")
        note = f"{whose} figures are those of stage {stage + 1} of {mesh.pp}, the slowest." if mesh.pp > 1 else ""
        return Work(let("compute on the slowest stage", total_s, "s", note), *parts_s)

    def traffic_s(self, when: When) -> Times:
        timing, found = self._timing, []
        for transfer, group_s in timing.transfers(when):
            if when == "step":
                waiting = int(np.argmax(np.asarray(timing.traffic_s(when)[transfer.exchange.cause])))
                group = timing.slowest_group(transfer, group_s, *divmod(waiting, self._mesh.dp))
            else:
                stage = timing.critical(when, self._replica).stage
                group = timing.slowest_group(transfer, group_s, stage, self._replica)
            if group is not None and group_s[group]:
                found.append((transfer.exchange, self._transfer_s(transfer, group, group_s[group])))
        totals = by_cause(found).items()
        return {cause: let(f"{CAUSE_TITLES[cause].lower()} before overlap", time_s, "s") for cause, time_s in totals}

    def _transfer_s(self, transfer: Transfer, group: int, actual_s: float) -> Num:
        name, when, nccl = transfer.exchange.name, transfer.exchange.when, self._program.nccl
        inputs = traced_inputs(self._program, transfer.groups.stage[group])
        each = next(e for e in exchanges_of(inputs, "training" if when == "step" else when) if e.name == name)
        nccl = nccl._replace(
            latency_scale=given("latency scale", nccl.latency_scale),
            network_hop_s=given("network hop", nccl.network_hop_s, "s"),
        )
        topology = self._topology(each.groups, group)
        time_s = each.count * each.time_s(each.size_bytes, topology, nccl)
        if np.isclose(plain(time_s), actual_s, rtol=1e-9, atol=0):
            return time_s
        note = "The way round a failure is never taken to be faster than the way that it replaces."
        return maximum(time_s, given(f"{name} before the failure", actual_s, "s", note))

    def _topology(self, kind: str, group: int) -> GroupTopology:
        routed = self._timing.traffic.routed[kind]
        topology, channels = routed.topology_of(group), routed.busiest_channels(group)
        note = ""
        if len(channels):
            note = f"{self._program.shards.group_name(kind, group)} {describe_limit(routed.cluster, channels).way}."
        nvlink, other = topology.nvlink_s_per_byte, topology.other_s_per_byte
        return topology._replace(
            devices=given("GPUs in the group", topology.devices, note=note),
            domains=given("boxes or racks spanned", topology.domains),
            nvlink_s_per_byte=nvlink and given("NVLink time per byte", nvlink, "s/byte"),
            other_s_per_byte=other and given("PCIe or network time per byte", other, "s/byte"),
        )

    def update_s(self) -> Num:
        actual_s = self._timing.update_s()
        return _slowed(optimizer_s(self._on_rank(int(actual_s.argmax()))), actual_s.max())

    def longest_s(self, time_s: Num) -> Num:
        return time_s  # only the longest was traced

    def _with_its_lane(self, stage: Times, phase: Phase) -> Times:
        times = dict(stage)
        for cause, lane_s in self._timing.critical(phase, self._replica).times.items():
            if (others_s := lane_s - plain(times.get(cause, 0))) > 1e-7 * lane_s:
                times[cause] = times.get(cause, 0) + given("that of the stages on the same GPU", others_s, "s")
        return times

    def played(self, stages: Times) -> tuple[Times, Num]:
        busiest, title = self._with_its_lane(stages, "training"), self._program.shards.schedule.title
        if not self._timing.time_s["bubble"]:
            return busiest, 0
        note = f"The {title} schedule was played out pass by pass, as the timeline shows it."
        pipeline_s = given("time from the first pass to the last", self._timing.pipeline_s, "s", note)
        busy_s = self.inputs.job.num_microbatches * let("slowest stage", sum(busiest.values()), "s")
        return busiest, let("bubble", pipeline_s - busy_s, "s")

    def slowest_and_others(self, stages: Times, phase: Phase) -> tuple[Times, Num]:
        others_s = self._timing.critical(phase, self._replica).other_stages_s
        return self._with_its_lane(stages, phase), others_s and given(f"{phase} on the other stages", others_s, "s")

    def with_link_waits(self, step: Times) -> Times:
        if self._timing.link_wait is None:
            return step
        cause, stretch = self._timing.link_wait
        wait_s = plain(sum(step.values())) * (stretch[self._replica] - 1)
        return step | {cause: step.get(cause, 0) + given("wait for a link that is busy all the time", wait_s, "s")}
