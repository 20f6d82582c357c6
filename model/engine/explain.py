"""The derivation of a report's figures: the same formulas, run again on named values."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import ShardscopeError
from ..core.records import choose
from ..core.terms import Num, Step, Term, given, let, plain, steps_of, traced
from ..cost.memory import Memory, requests_that_fit, serving_memory, training_memory
from ..cost.serving import Latency, decode_step, latency
from ..cost.site import CAUSES, Times
from ..cost.training import trained_tokens_per_s, training_step
from ..workload.totals import MFU_CONVENTION
from .memory_use import TIGHT_SHARE
from .program import Program
from .report import Report
from .timing import Timing
from .titles import CAUSE_TITLES, PART_TITLES
from .tracing import TracedSite, traced_inputs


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
    tracer = _Tracer(report, report.memory_use.fullest_device if device is None else device)
    group, _, part = figure.partition(".")
    term = tracer.times[part] if group == "time_s" else tracer.memory_parts[part] if part else getattr(tracer, figure)
    term = term if isinstance(term, Term) else given(figures[figure], term, "bytes")
    steps, notes = steps_of(term)
    band = report.error_band
    notes += [band.text] if band and group not in ("memory", "max_batch") else []
    return Explanation(figure, figures[figure], float(term.value), term.value_text(), steps, [*notes, *report.warnings])


class _Tracer:
    """Each property is one of a report's figures, as a Term."""

    def __init__(self, report: Report, device: int) -> None:
        self._report = report
        self._device = device

    @cached_property
    def _timing(self) -> Timing:
        assert self._report.timing
        return self._report.timing

    @cached_property
    def times(self) -> Times:
        site = TracedSite(self._timing, self._timing.replica)
        times = decode_step(site) if self._timing.program.is_serving else training_step(site)
        named = {cause: f"{CAUSE_TITLES[cause].lower()} in the step" for cause in CAUSES if times.get(cause)}
        return {cause: let(name, times[cause], "s") for cause, name in named.items()}

    @property
    def step_time_s(self) -> Num:
        return let("step time", sum(self.times.values()), "s")

    def _latency(self, figure: str) -> Latency:
        """Of the replica that has the largest of this figure."""
        timing = self._timing
        assert timing.steps_of_replica is not None
        replica = int(np.flatnonzero(timing.is_live)[np.argmax(getattr(timing.replica_latency, figure))])
        step_s = given("decode step", timing.step_s / timing.steps_of_replica[replica], "s")
        return latency(TracedSite(timing, replica), step_s)

    @property
    def ttft_s(self) -> Num:
        return self._latency("ttft_s").ttft_s

    @property
    def tpot_s(self) -> Num:
        return self._latency("tpot_s").tpot_s

    @property
    def tokens_per_s(self) -> Num:
        timing = self._timing
        if not timing.program.is_serving:
            return trained_tokens_per_s(traced(timing.inputs.job), given("step time", timing.step_s, "s"))
        fastest = self._latency("replica_tokens_per_s").replica_tokens_per_s
        note = "Replicas that share no collective run each at its own pace."
        replicas = given("replicas, counted at the fastest one's pace", timing.tokens_per_s / plain(fastest), note=note)
        return let("throughput", replicas * fastest, "tokens/s")

    @property
    def mfu(self) -> Num:
        rate = given("throughput", self._timing.tokens_per_s, "tokens/s")
        work = given("model work for a token", self._report.flops_per_token, "FLOPs")
        peak = given("peak of the GPUs in use", self._report.peak_flops_per_s, "FLOP/s")
        return let("MFU", rate * work / peak, "share", MFU_CONVENTION)

    @cached_property
    def memory_parts(self) -> dict[str, Num]:
        shards = [
            _traced_memory(job.program, stage)
            for job in self._report.jobs
            if job.program and len(job.placement)
            for stage in job.program.shards.mesh.stage_of[job.ranks_on(self._device)]
        ]
        if len(shards) == 1:
            return shards[0]._asdict()
        sums = {part: sum(getattr(shard, part) for shard in shards) for part in Memory._fields}
        return {part: let(f"{PART_TITLES[part].lower()} of all its shards", sums[part], "bytes") for part in sums}

    @property
    def memory(self) -> Num:
        note = f"A GPU that is more than {TIGHT_SHARE:.0%} full is called tight."
        name = f"memory on {self._report.cluster.device_name(self._device)}"
        return let(name, sum(self.memory_parts.values()), "bytes", note)

    @property
    def max_batch(self) -> Num:
        use, batch = self._report.memory_use, self._report.scenario.job.batch
        device = int(use.batch_limits(batch).argmin())
        cache_bytes = use.own_cache_bytes()[device]
        room = given("capacity", self._report.cluster.memory_bytes[device], "bytes")
        room -= given("all but the KV cache", use.device_bytes[device] - cache_bytes, "bytes")
        each = given("KV cache of one request", cache_bytes / batch, "bytes")
        return let("largest batch", requests_that_fit(room, each), "requests")


def _traced_memory(program: Program, stage: int) -> Memory:
    inputs = traced_inputs(program, stage)
    if program.is_serving:
        return serving_memory(inputs)
    note = f"The micro-batches in flight are the most that the stage holds under {program.shards.schedule.title}."
    return training_memory(inputs, given("micro-batches in flight", program.in_flight[stage], note=note))
