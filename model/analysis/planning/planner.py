"""The best way to split a job over a system."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...core.errors import ShardscopeError
from ...core.progress import Progress, part_of, unwatched
from ...core.records import choose
from ...core.units import gib_text, number_text, plural, seconds_text, share_text
from ...engine.evaluator import Evaluator
from ...engine.report import Report
from ...present.inspection.sections import Table
from ...scenario.edits import moved_to_spares
from ...scenario.records import Scenario, shards_of
from ...workload.megatron_rules import megatron_refuses
from ...workload.rules import job_problems
from .candidates import GRID_KEYS, PINNABLE, Space
from .shortfall import gpus_needed
from .survey import Survey

_SHORTLIST, _FRONT_POINTS = 12, 5
_ESTIMATE_SLACK = 0.99  # a layout is still routed if its estimate is this close behind the best routed one
_ROUTED_RANKS = 150_000  # in all; routing costs time in proportion to the ranks
_MAX_ROUTED, _MAX_ROUTES_KEPT = 300, 64
_POOR_MFU, _FEW_TOKENS_FOR_A_GPU = 0.15, 2048


def _suits_megatron(report: Report) -> bool:
    assert report.shards
    return not megatron_refuses(report.shards.layout)


class Plan:
    """`best` holds Scenarios that fit, fastest first. `considered` counts the valid layouts that were costed."""

    def __init__(self, scenario: Scenario, space: Space, survey: Survey, reports: list[Report]) -> None:
        self._scenario = scenario
        self.space = space
        self.survey = survey
        self.reports = reports
        self.best: list[Scenario] = [report.scenario for report in reports]
        self.considered: int = survey.count
        self.gpus_needed: int | None = None  # only where nothing fits

    def scenario_at(self, index: int) -> Scenario:
        """Any layout of the survey, with its shards off the GPUs that have failed."""
        scenario = self._scenario.changed(self.survey.changes_for(index))
        return moved_to_spares(scenario) if scenario.faults.failed else scenario

    @cached_property
    def over_bytes(self) -> float:
        """By how much the leanest layout overflows a GPU; 0 if one fits."""
        return max(float(self.survey.columns["over_bytes"].min()), 0.0) if self.considered else 0.0

    @property
    def _task(self) -> str:
        """What every layout has in common."""
        job, layout, program = self.space.job, self.space.layout, self.reports[0].program
        assert program
        precision = program.formats[0].weights
        if job.is_serving:
            return f"for {layout.input_len:,} tokens in and {layout.output_len:,} out, in {precision}"
        return (
            f"for a global batch of {layout.global_batch:,} × {layout.seq_len:,} tokens, {precision}, {job.stack} stack"
        )

    @property
    def _hint(self) -> str:
        layout, best = self.space.layout, self.reports[0]
        is_small = layout.global_batch * layout.seq_len < _FEW_TOKENS_FOR_A_GPU * self.space.max_gpus
        is_starved = is_small and ((best.mfu or 0) < _POOR_MFU or 2 * best.gpus <= self.space.max_gpus)
        return " The global batch is too small to keep these GPUs busy." * (
            is_starved and not self.space.job.is_serving
        )

    @property
    def _caveat(self) -> str:
        if self.space.job.is_serving or _suits_megatron(self.reports[0]):
            return ""
        other = next(filter(_suits_megatron, self.reports), None)
        if other is None:
            return " Megatron-LM would refuse all of these."
        slower = share_text((other.step_time_s or 0) / (self.reports[0].step_time_s or 1) - 1)
        return f" Megatron-LM would refuse the fastest; the best that it runs takes {slower} longer."

    @property
    def summary(self) -> str:
        searched = plural(self.considered, "layout") + (
            "" if self.survey.is_complete else ", the most promising of many more"
        )
        if self.best:
            routed = f"the best {len(self.best)} were routed link by link"
            return f"Costed {searched} {self._task}; {routed}.{self._hint}{self._caveat}"
        if not self.considered:
            causes = job_problems(self.space.model, self.space.job, self.space.layout)
            if self.space.megatron_only and not self.space.job.is_serving:
                causes = chain(causes, ["Megatron-LM may be what refuses them: try without keeping to it."])
            return f"No layout is valid with these pinned settings on this system. {next(causes, '')}".strip()
        if self.over_bytes:
            enough = (
                f"{self.gpus_needed:,} of these GPUs would do."
                if self.gpus_needed
                else "More GPUs would not help with these settings."
            )
            return (
                f"None of {searched} fits: the leanest is {gib_text(self.over_bytes)} over on its fullest GPU. {enough}"
            )
        fitting = self.survey.columns["over_bytes"] <= 0
        if self.survey.columns["is_usable"].any() or not self.space.job.is_serving:
            return f"Of {searched}, none that was routed link by link runs within its limits around these faults."
        quickest = (seconds_text(self.survey.columns[key][fitting].min()) for key in ("time_s", "ttft_s"))
        return "No layout meets the latency limit: the quickest take about {} a token, and {} to the first.".format(
            *quickest
        )

    def table(self) -> Table:
        is_serving = self.space.job.is_serving
        keys = [
            "tp",
            "pp",
            "dp",
            *["ep"] * bool(self.space.model.experts),
            *(["batch"] if is_serving else ["cp", "vpp", "zero", "micro_batch", "recompute"]),
        ]
        titles = {"vpp": "Chunks", "zero": "ZeRO", "micro_batch": "Micro", "recompute": "Recompute", "batch": "Batch"}
        rows = []
        for report in self.reports:
            fill = report.scenario.placement.gpus_per_unit
            times = [
                seconds_text(time_s or 0)
                for time_s in ((report.tpot_s, report.ttft_s) if is_serving else (report.step_time_s,))
            ]
            figures = [
                *times,
                number_text(report.tokens_per_s or 0),
                share_text(report.mfu or 0),
                gib_text(report.memory_use.device_bytes.max()),
            ]
            rows.append(
                [
                    *figures,
                    f"{report.gpus:,}" + (f" ({fill} a {self.space.cluster.wiring.machine.unit_noun})" if fill else ""),
                    *(str(getattr(report.scenario.job, key)) for key in keys),
                    *([] if is_serving else ["yes" if _suits_megatron(report) else "no"]),
                ]
            )
        columns = [*(["Per token", "First token"] if is_serving else ["Step"]), "Tokens/s", "MFU", "Memory", "GPUs"]
        return Table(
            "Best layouts",
            columns + [titles.get(key, key.upper()) for key in keys] + ["Megatron"] * (not is_serving),
            rows,
        )

    def to_dict(self) -> dict[str, Any]:
        best = [
            {key: getattr(r.scenario.job, key) for key in PINNABLE[:-1]}
            | r.to_dict()
            | {"scenario": r.scenario.to_dict()}
            for r in self.reports
        ]
        shortfall = {"over_bytes": round(self.over_bytes), "gpus_needed": self.gpus_needed}
        return {
            "considered": self.considered,
            "complete": self.survey.is_complete,
            "summary": self.summary,
            **shortfall,
            "best": best,
        }


def space_of(scenario: Scenario, pin: Iterable[str], gpus: int | None, megatron_only: bool = False) -> Space:
    shards = shards_of(scenario)
    if shards is None:
        raise ShardscopeError("There is nothing to plan: the scenario has no model.")
    if not shards.job.is_serving and shards.job.precision in ("int8", "int4"):
        raise ShardscopeError(f"{shards.job.precision} is for serving, so no training layout can use it.")
    if gpus is not None and gpus < 1:
        raise ShardscopeError(f"A plan needs at least one GPU, not {gpus}.")
    pinned = {choose(key, PINNABLE, "setting to pin") for key in ([pin] if isinstance(pin, str) else pin)}
    # The job's own layout forgets its schedule where it has no pipeline, but the layouts searched may have one.
    layout = (
        shards.layout if shards.job.is_serving else dataclasses.replace(shards.layout, schedule=shards.job.schedule)
    )
    return Space(scenario, shards.model, layout, pinned, gpus or scenario.cluster.devices, megatron_only)


def plan(
    scenario: Scenario,
    *,
    pin: Iterable[str] = (),
    max_tpot_s: float | None = None,
    max_ttft_s: float | None = None,
    gpus: int | None = None,
    megatron_only: bool = False,
    progress: Progress = unwatched,
) -> Plan:
    """Searches layouts for the scenario's model, system, global batch, precision and stack.

    `pin` names the settings that keep the scenario's values, and `gpus` caps how many GPUs may be used. For serving,
    the best layout has the highest throughput within the latency limits, which default to those in the scenario's
    [budget]. For training, `megatron_only` leaves out what Megatron-LM would refuse. `progress` is called with the
    share done.
    """
    found = search(
        scenario, space_of(scenario, pin, gpus, megatron_only), (max_tpot_s, max_ttft_s), progress, _SHORTLIST
    )
    if found.over_bytes:  # nothing was routed, so the second half of the progress is still to come
        found.gpus_needed = gpus_needed(scenario, found.space, part_of(progress, 1, 2))
    return found


def _best_of_each_layout(survey: Survey, ranked: list[int]) -> list[int]:
    layouts = zip(*(survey.columns[key][ranked].tolist() for key in GRID_KEYS), strict=True)
    return sorted(dict(reversed([*zip(layouts, ranked, strict=True)])).values(), key=survey.columns["s_per_token"].item)


def _with_a_smaller_batch(scenario: Scenario, accepted: Callable[[Scenario], Report | None]) -> Report | None:
    """The largest that passes, where routing finds a layout slower or fuller than its estimate. It is mostly near."""
    too_large, enough, best, cut = scenario.job.batch, 0, None, 1
    while too_large - enough > 1:
        batch = max(too_large - cut, (enough + too_large) // 2)
        if report := accepted(replace(scenario, job=replace(scenario.job, batch=batch))):
            enough, best = batch, report
        else:
            too_large = batch
        cut *= 4
    return best


def _limit_s(given_s: float | None, saved_ms: float | None) -> float:
    if given_s is not None:
        return given_s
    return math.inf if saved_ms is None else saved_ms / 1000


def search(
    scenario: Scenario, space: Space, limits_s: tuple[float | None, float | None], progress: Progress, wanted: int
) -> Plan:
    if any(limit is not None and not limit > 0 for limit in limits_s):
        raise ShardscopeError("A latency limit must be above zero.")
    tpot_s = ttft_s = math.inf
    if space.job.is_serving:
        tpot_s = _limit_s(limits_s[0], scenario.budget.max_tpot_ms)
        ttft_s = _limit_s(limits_s[1], scenario.budget.max_ttft_ms)
    survey = Survey(space, scenario.stack, tpot_s, ttft_s, part_of(progress, 0, 2))
    found = Plan(scenario, space, survey, [])
    if not survey.count:
        return found
    estimates, usable = survey.columns["s_per_token"], np.flatnonzero(survey.columns["is_usable"])
    allowance = int(np.clip(_ROUTED_RANKS // space.max_gpus, 8, _MAX_ROUTED))
    reports: dict[int, Report] = {}
    tried: set[int] = set()
    evaluator = Evaluator(max_routes=_MAX_ROUTES_KEPT)

    def accepted(layout: Scenario) -> Report | None:
        progress(0.5 + 0.5 * len(tried) / (len(tried) + wanted))
        report = evaluator.evaluate(layout)
        is_quick = (report.tpot_s or 0) <= tpot_s and (report.ttft_s or 0) <= ttft_s
        return report if report.runnable and report.fits and is_quick else None

    def route(index: int) -> None:
        if index not in tried:
            tried.add(index)
            try:
                layout = found.scenario_at(index)
            except ShardscopeError:  # too few spares for the GPUs that have failed
                return
            may_shrink = space.job.is_serving and "batch" not in space.pinned
            if report := accepted(layout) or (may_shrink and _with_a_smaller_batch(layout, accepted)):
                reports[index] = report

    ranked = usable[np.argsort(estimates[usable], kind="stable")].tolist()
    for index in _best_of_each_layout(survey, ranked) if space.job.is_serving else ranked:
        best_rate = max((report.tokens_per_s or 0 for report in reports.values()), default=0)
        if len(tried) >= allowance or (len(reports) >= wanted and estimates[index] * _ESTIMATE_SLACK * best_rate > 1):
            break
        route(index)
    if wanted > 1 and not space.job.is_serving and len(suited := usable[survey.columns["suits_megatron"][usable]]):
        route(int(suited[estimates[suited].argmin()]))
    front = survey.pareto_front()
    for place in np.linspace(
        0,
        len(front) - 1,
        _FRONT_POINTS * bool(len(front) and wanted > 1 and len(tried) < allowance and not space.job.is_serving),
    ):
        route(int(front[round(place)]))
    return Plan(scenario, space, survey, sorted(reports.values(), key=lambda report: -(report.tokens_per_s or 0)))
