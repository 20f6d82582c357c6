"""The single changes that would help most, each with its evaluated gain."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import ShardscopeError
from ..core.progress import Progress, unwatched
from ..core.units import gib_text, share_text
from ..engine.evaluator import Evaluator
from ..engine.report import Report
from ..scenario.edits import with_boundary
from ..scenario.pools import joins_other_pool, rebalanced
from ..scenario.records import Scenario
from .adapt import filling_the_system, rescued
from .planning.candidates import RECOMPUTES
from .planning.remedies import economies

_MAX_SUGGESTIONS = 3
_MAX_ROUTES_KEPT = 32
_MIN_GAIN = 0.005
_HIGH_MEMORY_FRACTION = 0.95
_MAX_TOKEN_SLOWDOWN = 1.25  # throughput is not worth a much slower token

Option = tuple[str, str, Callable[[], Scenario]]  # what it changes, its text, and how to make it


class Advice(NamedTuple):
    text: str
    gain: float | None  # in throughput, as a share; None where the job could not run before
    gain_text: str
    scenario: Scenario

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"scenario": self.scenario.to_dict()}


def _job_changes(report: Report) -> Iterator[tuple[str, str, dict[str, Any]]]:
    assert report.shards and report.program
    job, layout, formats = report.scenario.job, report.shards.layout, report.program.formats[0]
    degrees = ("tp", "pp", "dp") if job.is_serving else ("tp", "pp", "dp", "cp")
    for less in degrees:
        for more in degrees:
            if less != more and getattr(job, less) % 2 == 0:
                values = {less: getattr(job, less) // 2, more: getattr(job, more) * 2}
                yield "degrees", " and ".join(f"{key.upper()} {value}" for key, value in values.items()), values
    sizes = {"ep": "EP"} if report.shards.model.experts else {}
    if not job.has_load:
        sizes |= {"batch": "Batch"} if job.is_serving else {"micro_batch": "Micro-batch"}
    if job.pp > 1 and not job.is_serving and not report.shards.schedule.fixed_vpp:
        sizes["vpp"] = "Interleaving"
    for key, title in sizes.items():
        for value in {getattr(job, key) * 2, getattr(job, key) // 2} - {0}:
            yield key, f"{title} {value}", {key: value}
    if formats.weights in ("fp32", "tf32"):
        yield "precision", "16-bit precision", {"precision": "bf16"}
    elif formats.weights in ("bf16", "fp16"):
        smaller = "int8" if job.is_serving and not report.cluster.gpu_kinds[0].tflops.fp8 else "fp8"
        yield "precision", f"{smaller} precision", {"precision": smaller}
    if job.flash_attention is False:
        yield "attention", "Flash attention", {"flash_attention": None}
    if job.is_serving:
        if report.max_batch and not report.fits and not job.has_load:
            yield "batch", f"Batch {report.max_batch}", {"batch": report.max_batch}
        if report.program.inputs[0].engine.memory_fraction < _HIGH_MEMORY_FRACTION:
            share = _HIGH_MEMORY_FRACTION
            yield "memory", f"A memory share of {share}", {"memory_fraction": share}
        if job.has_load and formats.kv_cache in ("bf16", "fp16"):
            yield "cache", "An fp8 KV cache", {"kv_precision": "fp8"}
        return
    yield from (
        ("zero", f"ZeRO-{zero}", {"zero": zero}) for zero in range(4) if zero != job.zero and job.dp * job.cp > 1
    )
    yield from (("recompute", f"Recompute {kind}", {"recompute": kind}) for kind in RECOMPUTES if kind != job.recompute)
    if job.stack != "tuned":
        yield "stack", "The tuned stack", {"stack": "tuned"}
    if layout.tp > 1 and not layout.sequence_parallel:
        yield "sequence", "Sequence parallelism", {"sequence_parallel": None}
    if layout.schedule != "1f1b":
        yield "schedule", "The 1F1B schedule", {"schedule": "1f1b"}


def _pool_changes(report: Report) -> Iterator[Option]:
    """A tray or a box at a time, from where the pools meet, for the one that limits."""
    assert report.shards
    unit, first = report.cluster.wiring.kinds[0], report.shards.layout.ranks
    for gpus in (hosts * unit.gpus // unit.hosts for hosts in (1, 2, 4)):
        ranks = np.arange(first - gpus, first) if report.limited_by == "prefill" else np.arange(first, first + gpus)
        met = report.placement[-1:] if report.limited_by == "prefill" else report.placement[:1]
        if ranks[0] > 0 and ranks[-1] < report.gpus - 1 and joins_other_pool(report.scenario, ranks, met):
            yield "pools", f"{gpus} GPUs to the {report.limited_by} pool", partial(rebalanced, report.scenario, ranks)


def _options(report: Report) -> Iterator[Option]:
    scenario, shards = report.scenario, report.shards
    assert shards
    if scenario.placement.moves:
        yield "placement", "Put the shards back", partial(scenario.changed, {"placement": {"moves": None}})
    if report.is_stranded.any():
        yield "placement", "Move to spares", partial(rescued, scenario)
    if report.cluster.health.of_element:
        yield "faults", "Repair the faults", partial(scenario.changed, {"faults": None})
    # The batch is kept, so that a gain is never just a larger step.
    fixed = (
        scenario if scenario.job.is_serving else scenario.changed({"job": {"global_batch": shards.layout.global_batch}})
    )
    yield "fill", "Use the idle GPUs", lambda: filling_the_system(scenario).scenario
    size = int(report.cluster.wiring.gpus_of_unit.max())
    if (fill := 2 ** (size.bit_length() - 1)) < size:
        yield (
            "fill",
            f"Use {fill} GPUs of each {report.cluster.wiring.machine.unit_noun}",
            lambda: (
                filling_the_system(scenario.changed({"placement": {"gpus_per_unit": fill, "moves": None}})).scenario
            ),
        )
    if report.limited_by in ("prefill", "decode"):
        yield from _pool_changes(report)
    if report.timing and shards.layout.pp > 1:
        stage = report.timing.critical().stage
        for boundary, step in ((stage - 1, 1), (stage, -1)):
            if 0 <= boundary < shards.layout.pp - 1:
                layer = sum(shards.layers_per_stage[: boundary + 1]) + step
                yield (
                    "layers",
                    f"A layer from stage {stage + 1} to {stage + 1 - step}",
                    partial(with_boundary, scenario, boundary, layer),
                )
    for kind, text, keys in _job_changes(report):
        yield kind, text, partial((fixed if "dp" in keys or "micro_batch" in keys else scenario).changed, {"job": keys})


def _merit(before: Report, after: Report) -> tuple[tuple[bool, float], float | None, str] | None:
    """How a change ranks, its gain and that in words; None if it is no help."""
    if not (after.run and after.tokens_per_s) or ((host := after.memory_use.fullest_host) and host.overflows):
        return None
    if not before.run:
        return (after.fits, after.tokens_per_s), None, "runs" if after.fits else "runs, too full"
    gain = before.run.s_per_token / after.run.s_per_token - 1
    # In time for the same tokens, as a drag gives it, so that a minus is good news in both.
    gain_text = f"{'−' if gain >= 0 else '+'}{share_text(abs(gain / (1 + gain)))} time"
    if not before.fits:
        saved_bytes = before.fullest_bytes - after.fullest_bytes
        if after.fits:
            return (True, gain), gain, f"fits, {gain_text}"
        return ((False, saved_bytes), gain, f"−{gib_text(saved_bytes)}") if saved_bytes > 2**28 else None
    limit_ms = before.scenario.budget.max_tpot_ms
    slowest_s = max(limit_ms / 1000, before.tpot_s or 0) if limit_ms else _MAX_TOKEN_SLOWDOWN * (before.tpot_s or 0)
    is_slow = (after.tpot_s or 0) > slowest_s
    return ((True, gain), gain, gain_text) if after.fits and gain > _MIN_GAIN and not is_slow else None


def _best_of(
    options: list[Option], before: Report, evaluator: Evaluator, progress: Progress
) -> list[tuple[tuple[bool, float], Advice]]:
    """One of each kind, with its merit."""
    best: dict[str, tuple[tuple[bool, float], Advice]] = {}
    for done, (kind, text, change) in enumerate(options):
        progress(done / len(options))
        try:
            changed = change()
        except ShardscopeError:
            continue
        merit = changed != before.scenario and _merit(before, evaluator.evaluate(changed))
        if merit and (kind not in best or merit[0] > best[kind][0]):
            best[kind] = merit[0], Advice(text, *merit[1:], changed)
    return list(best.values())


def _economies(scenario: Scenario) -> Iterator[Option]:
    """They change what is trained or how, so they are offered only where no layout setting is enough."""
    for text, keys in economies(scenario.job):
        kind = "finetune" if "finetune" in keys else text
        yield kind, text[0].upper() + text[1:], partial(scenario.changed, {"job": keys})


def advise(scenario: Scenario, *, progress: Progress = unwatched) -> list[Advice]:
    """Up to three single changes, the best first. Those that make a job fit or run come before all."""
    evaluator = Evaluator(max_routes=_MAX_ROUTES_KEPT)
    before = evaluator.evaluate(scenario)
    found = _best_of(list(_options(before)) if before.shards else [], before, evaluator, progress)
    if before.runnable and not before.fits and not any(fits for (fits, _), _ in found):
        found += _best_of(list(_economies(scenario)), before, evaluator, unwatched)
    return [advice for _, advice in sorted(found, key=lambda entry: entry[0], reverse=True)[:_MAX_SUGGESTIONS]]
