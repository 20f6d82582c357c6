"""The derivation of a report's figures: the same formulas, run again on named values."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import ShardscopeError
from ..core.records import choose
from ..core.terms import Num, Step, Term, given, let, plain, steps_of, traced
from ..cost.kv_cache import requests_that_fit, serving_memory
from ..cost.memory import Memory, training_memory
from ..cost.queueing import Demand, Paces, under_load
from ..cost.serving import Service, decode_step, fixed_batch, prefills_s
from ..cost.site import CAUSES, Times
from ..cost.training import trained_tokens_per_s, training_step
from ..workload.totals import MFU_CONVENTION
from .deployment import Deployment
from .memory_use import TIGHT_SHARE
from .program import Program
from .report import Report
from .timing import Timing
from .titles import CAUSE_TITLES, PART_TITLES
from .tracing import TracedSite, traced_inputs

_LATENCIES = {
    "ttft_s": "Time to first token",
    "ttft_p50_s": "Median time to first token",
    "ttft_p99_s": "99th percentile of the time to first token",
    "tpot_s": "Time per output token",
    "tpot_p99_s": "99th percentile of the time per token",
}
_DEMAND = "clients", "arrivals a second", "requests"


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
            latencies = _LATENCIES if report.scenario.job.has_load else ("ttft_s", "tpot_s")
            figures |= {key: _LATENCIES[key] for key in latencies}
        figures |= {f"time_s.{cause}": CAUSE_TITLES[cause] for cause, time_s in report.time_s.items() if time_s}
    if report.memory:
        figures["memory"] = "Memory"
        if report.scenario.job.is_serving:
            figures["max_batch"] = "Largest batch"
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
    if part:
        term = (tracer.times if group == "time_s" else tracer.memory_parts)[part]
    else:
        term = tracer.latency(figure) if figure in _LATENCIES else getattr(tracer, figure)
    term = term if isinstance(term, Term) else given(figures[figure], term, "bytes")
    steps, notes = steps_of(term)
    band = report.error_band
    if band and group not in ("memory", "max_batch"):
        notes.append(band.text)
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

    def _service(self, figure: str) -> Service:
        """The traced service of the replica on which this figure is largest."""
        run = self._report.deployment
        assert run
        which = int(run.of_replica[Service._fields.index(figure)].argmax())
        site = TracedSite(run.timing, int(np.flatnonzero(run.timing.is_live)[which]))
        step_s = given("decode step", run.timing.steps_s[which], "s")
        if not (run.prefill or run.timing.program.layout.has_load):
            return fixed_batch(site, step_s)
        demand = (
            each and given(f"{name} for each group", each) for name, each in zip(_DEMAND, run.demand, strict=True)
        )
        full_step_s = given("decode step when full", np.asarray(run.paces.full_step_s)[which], "s")
        limit = given("places on a group", run.limit)
        paces = Paces(site.inputs.job.batch, step_s, full_step_s, limit, *self._prefills_s(run, site))
        return under_load(site.inputs, Demand(*demand), paces)  # pyright: ignore[reportArgumentType]

    def _prefills_s(self, run: Deployment, site: TracedSite) -> tuple[Num, ...]:
        if not run.prefill:
            return prefills_s(site)
        which = int(np.argmax(np.asarray(prefills_s(run.prefill)[0])))
        alone_s, _ = prefills_s(TracedSite(run.prefill, int(np.flatnonzero(run.prefill.is_live)[which])))
        each_s = given("time for a request on a group's share of the prefill pool", run.paces.prompt_s, "s")
        return alone_s, each_s, given("KV transfer", run.paces.transfer_s, "s")

    def latency(self, figure: str) -> Num:
        return getattr(self._service(figure), figure)

    @property
    def tokens_per_s(self) -> Num:
        timing = self._timing
        if not timing.program.is_serving:
            return trained_tokens_per_s(traced(timing.inputs.job), given("step time", timing.step_s, "s"))
        fastest, total = self._service("tokens_per_s").tokens_per_s, self._report.tokens_per_s or 0
        note = "Replicas that share no collective run each at its own pace."
        replicas = given("replicas, counted at the fastest one's pace", total / plain(fastest), note=note)
        return let("throughput", replicas * fastest, "tokens/s")

    @property
    def mfu(self) -> Num:
        rate = given("throughput", self._report.tokens_per_s or 0, "tokens/s")
        work = given("model work for a token", self._report.flops_per_token, "FLOPs")
        peak = given("peak of the GPUs in use", self._report.peak_flops_per_s, "FLOP/s")
        return let("MFU", rate * work / peak, "share", MFU_CONVENTION)

    @cached_property
    def memory_parts(self) -> dict[str, Num]:
        shards = [
            _traced_memory(program, stage)
            for program, _, devices, _ in self._report.evaluation.pools
            for stage in program.shards.mesh.stage_of[devices == self._device]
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
        use = self._report.memory_use
        device, room_bytes, each_bytes = use.cache_room
        usable = given("memory that the engine may use", use.usable_bytes[device], "bytes")
        room = usable - given("all but the KV cache", use.usable_bytes[device] - room_bytes, "bytes")
        each = given("KV cache of one request", each_bytes, "bytes")
        return let("largest batch", requests_that_fit(room, each), "requests")


def _traced_memory(program: Program, stage: int) -> Memory:
    inputs = traced_inputs(program, stage)
    if program.is_serving:
        return serving_memory(inputs)
    note = f"The micro-batches in flight are the most that the stage holds under {program.shards.schedule.title}."
    return training_memory(inputs, given("micro-batches in flight", program.in_flight[stage], note=note))
