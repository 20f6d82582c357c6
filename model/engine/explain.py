"""The working behind a report's figures: the same formulas, run again on named values."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import ShardscopeError
from ..core.records import choose
from ..core.terms import Num, Step, Term, Traced, given, let, plain, steps_of
from ..cost import serving, training
from ..cost.memory import Memory, serving_memory, training_memory
from ..cost.precision import Inputs
from ..cost.traffic import CAUSE_OF_GROUPS, When
from ..cost.training_compute import StageCompute, stage_compute
from ..cost.work import MFU_CONVENTION
from ..network.algorithms import Nccl, collective_time_s
from ..network.channels import describe_channel
from ..network.contention import GroupTopology
from ..workload.mesh import GROUP_NOUNS
from .costing import exchanges_of
from .report import TIGHT_SHARE, Report
from .timing import CAUSES, Pace

CAUSE_TITLES = {
    "compute": "Compute",
    "tp": "Tensor traffic",
    "cp": "Context traffic",
    "ep": "Expert traffic",
    "pp": "Pipeline traffic",
    "dp": "Data traffic",
    "bubble": "Bubble",
    "optimizer": "Optimizer",
}
PART_TITLES = dict(
    zip(Memory._fields, ("Weights", "Gradients", "Optimizer", "Activations", "KV cache", "Reserve"), strict=True)
)


class Explanation(NamedTuple):
    figure: str
    title: str
    value: float
    value_text: str
    steps: list[Step]  # the result first, then what it was made from
    assumptions: list[str]

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"steps": [step._asdict() for step in self.steps]}


def figures_of(report: Report) -> dict[str, str]:
    """The figures that a report can explain, named by their keys in `to_dict()`, with their titles."""
    figures = {}
    if report.time_s:
        figures |= {"step_time_s": "Step time", "tokens_per_s": "Throughput", "mfu": "MFU"}
        if report.scenario.job.is_serving:
            figures |= {"ttft_s": "Time to first token", "tpot_s": "Time per output token"}
        figures |= {f"time_s.{cause}": CAUSE_TITLES[cause] for cause, time_s in report.time_s.items() if time_s}
    if report.memory:
        figures |= {"memory": "Memory"} | ({"max_batch": "Largest batch"} if report.scenario.job.is_serving else {})
        figures |= {f"memory.{part}": title for part, title in PART_TITLES.items() if report.memory[part]}
    return figures


def explain(report: Report, figure: str, device: int | None = None) -> Explanation:
    """Memory is that of `device`, or of the fullest GPU."""
    figures = figures_of(report)
    if not figures:
        raise ShardscopeError(f"There is nothing to explain. {report.problems[0]}")
    figure = choose(figure, figures, "figure")
    tracer = _Tracer(report, report.detail.fullest_device if device is None else device)
    group, _, part = figure.partition(".")
    term = tracer.times[part] if group == "time_s" else tracer.memory_parts[part] if part else getattr(tracer, figure)
    term = term if isinstance(term, Term) else given(figures[figure], term, "bytes")
    steps, notes = steps_of(term)
    band = report.error_band
    notes += [band.text] if band and group not in ("memory", "max_batch") else []
    return Explanation(figure, figures[figure], float(term.value), term.value_text(), steps, [*notes, *report.warnings])


class _Tracer:
    def __init__(self, report: Report, device: int) -> None:
        assert report.detail.costing
        self._report = report
        self._detail = report.detail
        self._costing = report.detail.costing
        self._device = device
        self._job = Traced(self._costing.shards.layout)

    @property
    def _timing(self) -> Any:
        return self._detail.timing

    def _inputs(self, stage: int, rank: int | None = None) -> Inputs:
        kind = 0 if rank is None else self._detail.cluster.kind_of[self._detail.placement[rank]]
        inputs = self._costing.inputs[kind]
        return Inputs(*map(Traced, inputs._replace(stage=inputs.stage[stage])))

    def _slowed(self, value_s: Num, actual_s: float) -> Num:
        ratio = actual_s / plain(value_s)
        return value_s if np.isclose(ratio, 1) else value_s * given("slowdown from a shared or slow GPU", ratio)

    def _communication(self, when: When, cell: int) -> training.Times:
        times: training.Times = {}
        library = self._costing.library
        library = Nccl(
            given("latency scale", library.latency_scale),
            given("network hop", library.network_hop_s, "s"),
            *library[2:],
        )
        once_cells = {cause: int(s.argmax()) for cause, s in self._timing.cell_communication("step").items()}
        for traffic, group_s in self._timing.exchanges(when):
            kind = traffic.exchange.groups
            cause = CAUSE_OF_GROUPS[kind]
            group = self._timing.slowest_group(traffic, group_s, once_cells[cause] if when == "step" else cell)
            if group is None:
                continue
            exchanges = exchanges_of(self._inputs(traffic.groups.stage[group]), self._costing.is_serving)
            exchange = next(e for e in exchanges if (e.name, e.when) == (traffic.exchange.name, when))
            each_s = collective_time_s(
                exchange.name,
                exchange.operation,
                exchange.size_bytes,
                exchange.ranks,
                self._reach(kind, group),
                library,
            )
            times[cause] = times.get(cause, 0) + exchange.times * each_s
        return {
            cause: let(f"{CAUSE_TITLES[cause].lower()} before overlap", time_s, "s") for cause, time_s in times.items()
        }

    def _reach(self, kind: str, group: int) -> GroupTopology:
        topology, channel = (
            self._timing.routed[kind].topology.of_group(group),
            self._timing.busiest_channel(kind, group),
        )
        link = channel is not None and describe_channel(self._detail.cluster, channel)
        note = f"The busiest link of {GROUP_NOUNS[kind]} {group} is {link}." if link else ""
        return topology._replace(
            devices=given("GPUs in the group", topology.devices, note=note),
            domains=given("boxes or racks spanned", topology.domains),
            nvlink_s_per_byte=topology.nvlink_s_per_byte
            and given("NVLink time per byte", topology.nvlink_s_per_byte, "s/byte"),
            other_s_per_byte=topology.other_s_per_byte
            and given("PCIe or network time per byte", topology.other_s_per_byte, "s/byte"),
        )

    def _slowest_stage(self, pace: Pace, when: When) -> training.Times:
        grid = self._costing.shards.mesh
        stage = pace.cell // grid.dp
        inputs = self._inputs(stage, int(grid.ranks_of_cell[0, pace.cell]))
        formula = (
            serving.prefill_compute
            if when == "prefill"
            else serving.decode_compute
            if self._costing.is_serving
            else stage_compute
        )
        compute = formula(inputs)
        whose = "The prefill's" if when == "prefill" else "The decode step's" if self._costing.is_serving else "The"
        note = f"{whose} figures are those of stage {stage + 1} of {grid.pp}, the slowest." if grid.pp > 1 else ""
        total_s = let("compute on the slowest stage", self._slowed(compute.total_s, pace.slowest["compute"]), "s", note)
        communication = self._communication(when, pace.cell)
        if self._costing.is_serving:
            return {"compute": total_s} | communication
        actual = self._costing.stretch_shares[:, pace.cell] * pace.slowest["compute"]
        stretches = (
            stretch and self._slowed(stretch, actual_s) for stretch, actual_s in zip(compute[1:4], actual, strict=True)
        )
        return training.micro_batch_times(inputs, StageCompute(total_s, *stretches, kernels=[]), communication)

    @cached_property
    def times(self) -> training.Times:
        timing, pace = self._timing, self._timing.pace
        slowest = self._slowest_stage(pace, "micro_batch")
        others_s = given("the other stages' times, summed", pace.other_stages_s, "s")
        if self._costing.is_serving:
            times = serving.decode_times(self._job, slowest, others_s)
        else:
            rank = int(timing.rank_second_pass_s.argmax())
            inputs = self._inputs(self._costing.shards.mesh.stage_of[rank], rank)
            update_s = self._slowed(training.optimizer_s(inputs), timing.rank_second_pass_s[rank])
            times = training.step_times(inputs, slowest, others_s, self._communication("step", pace.cell), update_s)
        if timing.overrun:
            cause, wait_s = timing.overrun
            times[cause] = times.get(cause, 0) + given("wait for a link that is busy all the time", wait_s, "s")
        return {
            cause: let(f"{CAUSE_TITLES[cause].lower()} in the step", times[cause], "s")
            for cause in CAUSES
            if times.get(cause)
        }

    @cached_property
    def step_time_s(self) -> Num:
        return let("step time", sum(self.times.values()), "s")

    @cached_property
    def _latency(self) -> serving.Latency:
        pace = self._timing.prefill_pace
        prefill_s = let("prefill on the slowest stage", sum(self._slowest_stage(pace, "prefill").values()), "s")
        others_s = pace.other_stages_s and given("prefill on the other stages", pace.other_stages_s, "s")
        return serving.latency(self._job, given("decode step", self._timing.step_s, "s"), prefill_s, others_s)

    @property
    def ttft_s(self) -> Num:
        return self._latency.ttft_s

    @property
    def tpot_s(self) -> Num:
        return self._latency.tpot_s

    @property
    def tokens_per_s(self) -> Num:
        if self._costing.is_serving:
            return self._latency.tokens_per_s
        return let(
            "throughput", training.tokens_per_s(self._job, given("step time", self._timing.step_s, "s")), "tokens/s"
        )

    @property
    def mfu(self) -> Num:
        rate = given("throughput", self._report.tokens_per_s, "tokens/s")
        work = given("model work for a token", self._detail.flops_per_token, "FLOPs")
        return let(
            "MFU",
            rate * work / given("peak of the GPUs in use", self._detail.peak_flops_per_s, "FLOP/s"),
            "share",
            MFU_CONVENTION,
        )

    @cached_property
    def memory_parts(self) -> dict[str, Num]:
        formula = serving_memory if self._costing.is_serving else training_memory
        shards = [
            formula(self._inputs(stage))
            for stage in self._costing.shards.mesh.stage_of[self._detail.ranks_on(self._device)]
        ]
        parts = {part: [getattr(shard, part) for shard in shards] for part in Memory._fields}
        return {
            p: sizes[0] if len(sizes) == 1 else let(f"{PART_TITLES[p].lower()} of all its shards", sum(sizes), "bytes")
            for p, sizes in parts.items()
        }

    @property
    def memory(self) -> Num:
        note = f"A GPU that is more than {TIGHT_SHARE:.0%} full is called tight."
        return let(
            f"memory on {self._detail.cluster.device_name(self._device)}",
            sum(self.memory_parts.values()),
            "bytes",
            note,
        )

    @property
    def max_batch(self) -> Num:
        device = int(self._detail.batch_limits().argmin())
        memory = self._detail.memory_of(device)
        room = given("capacity", self._detail.cluster.memory_bytes[device], "bytes")
        room -= given("all but the KV cache", sum(memory) - memory.kv_cache_bytes, "bytes")
        each = given("KV cache of one request", memory.kv_cache_bytes / self._costing.shards.layout.batch, "bytes")
        return let("largest batch", serving.requests_that_fit(room, each), "requests")
