"""The single changes that would help most, each with its evaluated gain."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import ShardscopeError
from ..core.progress import Progress, unwatched
from ..core.units import MIB, gib_text, share_text
from ..engine.evaluator import Evaluator
from ..engine.report import Report
from ..scenario.edits import with_boundary
from ..scenario.pools import joins_other_pool, rebalanced
from ..scenario.records import Scenario
from .adapt import filling_the_system, rescued
from .planning.candidates import RECOMPUTES, floor_power_of_two
from .planning.remedies import economies

_MAX_SUGGESTIONS = 3
_MAX_ROUTES_KEPT = 32
_MIN_GAIN = 0.005
_MIN_SAVED_BYTES = 256 * MIB
_HIGH_MEMORY_FRACTION = 0.95
_MAX_TOKEN_SLOWDOWN = 1.25  # throughput is not worth a much slower token


class _Option(NamedTuple):
    kind: str  # what it changes; only the best of each kind is suggested
    text: str
    make: Callable[[], Scenario]


class _Merit(NamedTuple):
    fits: bool
    size: float  # ranks changes that agree in `fits`: the gain, the bytes saved, or the throughput
    gain: float | None
    gain_text: str


_JobChange = tuple[str, str, dict[str, Any]]  # the kind, the text, and the keys of [job]


class Advice(NamedTuple):
    text: str
    gain: float | None  # in throughput, as a share; None where the job could not run before
    gain_text: str
    scenario: Scenario

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"scenario": self.scenario.to_dict()}


def _layout_changes(report: Report) -> Iterator[_JobChange]:
    """One degree halved and another doubled, or one size halved or doubled."""
    assert report.shards
    job = report.scenario.job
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


def _kernel_changes(report: Report) -> Iterator[_JobChange]:
    assert report.program
    job, formats = report.scenario.job, report.program.formats[0]
    if formats.weights in ("fp32", "tf32"):
        yield "precision", "16-bit precision", {"precision": "bf16"}
    elif formats.weights in ("bf16", "fp16"):
        smaller = "int8" if job.is_serving and not report.cluster.gpu_kinds[0].tflops.fp8 else "fp8"
        yield "precision", f"{smaller} precision", {"precision": smaller}
    if job.flash_attention is False:
        yield "attention", "Flash attention", {"flash_attention": None}


def _serving_changes(report: Report) -> Iterator[_JobChange]:
    assert report.program
    job = report.scenario.job
    if report.max_batch and not report.fits and not job.has_load:
        yield "batch", f"Batch {report.max_batch}", {"batch": report.max_batch}
    if report.program.inputs[0].engine.memory_fraction < _HIGH_MEMORY_FRACTION:
        yield "memory", f"A memory share of {_HIGH_MEMORY_FRACTION}", {"memory_fraction": _HIGH_MEMORY_FRACTION}
    if job.has_load and report.program.formats[0].kv_cache in ("bf16", "fp16"):
        yield "cache", "An fp8 KV cache", {"kv_precision": "fp8"}


def _training_changes(report: Report) -> Iterator[_JobChange]:
    assert report.shards
    job, layout = report.scenario.job, report.shards.layout
    for zero in range(4):
        if zero != job.zero and job.dp * job.cp > 1:
            yield "zero", f"ZeRO-{zero}", {"zero": zero}
    for recompute in RECOMPUTES:
        if recompute != job.recompute:
            yield "recompute", f"Recompute {recompute}", {"recompute": recompute}
    if job.stack != "tuned":
        yield "stack", "The tuned stack", {"stack": "tuned"}
    if layout.tp > 1 and not layout.sequence_parallel:
        yield "sequence", "Sequence parallelism", {"sequence_parallel": None}
    if layout.schedule != "1f1b":
        yield "schedule", "The 1F1B schedule", {"schedule": "1f1b"}


def _job_options(report: Report) -> Iterator[_Option]:
    assert report.shards
    scenario = same_batch = report.scenario
    if scenario.job.is_serving:
        of_this_kind = _serving_changes(report)
    else:  # the global batch is kept, so that a gain is never just a larger step
        same_batch = scenario.changed({"job": {"global_batch": report.shards.layout.global_batch}})
        of_this_kind = _training_changes(report)
    for kind, text, keys in (*_layout_changes(report), *_kernel_changes(report), *of_this_kind):
        start = same_batch if "dp" in keys or "micro_batch" in keys else scenario
        yield _Option(kind, text, partial(start.changed, {"job": keys}))


def _pool_options(report: Report) -> Iterator[_Option]:
    """Gives the pool that limits the job one, two or four hosts of the other, from where the two meet."""
    assert report.shards
    if report.limited_by not in ("prefill", "decode"):
        return
    unit, decode_ranks = report.cluster.wiring.kinds[0], report.shards.layout.ranks
    for gpus in (hosts * unit.gpus // unit.hosts for hosts in (1, 2, 4)):
        if report.limited_by == "prefill":
            ranks, target = np.arange(decode_ranks - gpus, decode_ranks), report.placement[-1:]
        else:
            ranks, target = np.arange(decode_ranks, decode_ranks + gpus), report.placement[:1]
        if ranks[0] > 0 and ranks[-1] < report.gpus - 1 and joins_other_pool(report.scenario, ranks, target):
            text = f"{gpus} GPUs to the {report.limited_by} pool"
            yield _Option("pools", text, partial(rebalanced, report.scenario, ranks))


def _filled(scenario: Scenario, gpus_per_unit: int | None = None) -> Scenario:
    if gpus_per_unit:
        scenario = scenario.changed({"placement": {"gpus_per_unit": gpus_per_unit, "moves": None}})
    return filling_the_system(scenario).scenario


def _placement_options(report: Report) -> Iterator[_Option]:
    scenario, wiring = report.scenario, report.cluster.wiring
    if scenario.placement.moves:
        yield _Option("placement", "Put the shards back", partial(scenario.changed, {"placement": {"moves": None}}))
    if report.is_stranded.any():
        yield _Option("placement", "Move to spares", partial(rescued, scenario))
    if report.cluster.health.of_element:
        yield _Option("faults", "Repair the faults", partial(scenario.changed, {"faults": None}))
    yield _Option("fill", "Use the idle GPUs", partial(_filled, scenario))
    unit_gpus = int(wiring.gpus_of_unit.max())
    if (fill := floor_power_of_two(unit_gpus)) < unit_gpus:
        yield _Option("fill", f"Use {fill} GPUs of each {wiring.machine.unit_noun}", partial(_filled, scenario, fill))


def _layer_options(report: Report) -> Iterator[_Option]:
    """Moves one layer from the slowest stage to the one before or after it."""
    assert report.shards
    if not report.timing or report.shards.layout.pp == 1:
        return
    stage = report.timing.critical().stage
    for boundary, step in ((stage - 1, 1), (stage, -1)):
        if 0 <= boundary < report.shards.layout.pp - 1:
            layer = sum(report.shards.layers_per_stage[: boundary + 1]) + step
            text = f"A layer from stage {stage + 1} to {stage + 1 - step}"
            yield _Option("layers", text, partial(with_boundary, report.scenario, boundary, layer))


def _economies(scenario: Scenario) -> Iterator[_Option]:
    """They change what is trained or how, so they are offered only where no layout setting is enough."""
    for text, keys in economies(scenario.job):
        kind = "finetune" if "finetune" in keys else text
        yield _Option(kind, text[0].upper() + text[1:], partial(scenario.changed, {"job": keys}))


def _slows_tokens(before: Report, after: Report) -> bool:
    limit_ms, before_s = before.scenario.budget.max_tpot_ms, before.tpot_s or 0
    allowed_s = max(limit_ms / 1000, before_s) if limit_ms else _MAX_TOKEN_SLOWDOWN * before_s
    return (after.tpot_s or 0) > allowed_s


def _merit(before: Report, after: Report) -> _Merit | None:
    """None if the change is no help."""
    host = after.memory_use.fullest_host
    if not (after.run and after.tokens_per_s) or (host and host.overflows):
        return None
    if not before.run:
        return _Merit(after.fits, after.tokens_per_s, None, "runs" if after.fits else "runs, too full")
    gain = before.run.s_per_token / after.run.s_per_token - 1
    # In time for the same tokens, as a drag gives it, so that a minus is good news in both.
    gain_text = f"{'−' if gain >= 0 else '+'}{share_text(abs(gain / (1 + gain)))} time"
    if before.fits:
        helps = after.fits and gain > _MIN_GAIN and not _slows_tokens(before, after)
        return _Merit(True, gain, gain, gain_text) if helps else None
    if after.fits:
        return _Merit(True, gain, gain, f"fits, {gain_text}")
    saved_bytes = before.fullest_bytes - after.fullest_bytes
    return _Merit(False, saved_bytes, gain, f"−{gib_text(saved_bytes)}") if saved_bytes > _MIN_SAVED_BYTES else None


class _Ranked(NamedTuple):
    rank: tuple[bool, float]  # a merit's `fits` and `size`
    advice: Advice


def _best_of_each_kind(
    options: list[_Option], before: Report, evaluator: Evaluator, progress: Progress
) -> list[_Ranked]:
    best: dict[str, _Ranked] = {}
    for done, option in enumerate(options):
        progress(done / len(options))
        try:
            changed = option.make()
        except ShardscopeError:
            continue
        if changed == before.scenario or not (merit := _merit(before, evaluator.evaluate(changed))):
            continue
        rank = merit.fits, merit.size
        if option.kind not in best or rank > best[option.kind].rank:
            best[option.kind] = _Ranked(rank, Advice(option.text, merit.gain, merit.gain_text, changed))
    return list(best.values())


def advise(scenario: Scenario, *, progress: Progress = unwatched) -> list[Advice]:
    """Up to three single changes, the best first. Those that make a job fit or run come before all."""
    evaluator = Evaluator(max_routes=_MAX_ROUTES_KEPT)
    before = evaluator.evaluate(scenario)
    if not before.shards:
        return []
    options = [*_placement_options(before), *_pool_options(before), *_layer_options(before), *_job_options(before)]
    found = _best_of_each_kind(options, before, evaluator, progress)
    if before.runnable and not before.fits and not any(fits for (fits, _), _ in found):
        found += _best_of_each_kind(list(_economies(scenario)), before, evaluator, unwatched)
    return [each.advice for each in sorted(found, key=lambda each: each.rank, reverse=True)[:_MAX_SUGGESTIONS]]
