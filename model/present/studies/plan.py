"""The planner's answer, in words and as a table."""

from collections.abc import Iterable, Iterator
from typing import Any

from ...analysis.planning.candidates import PINNABLE
from ...analysis.planning.planner import Found, search, space_of
from ...analysis.planning.shortfall import gpus_needed
from ...core.progress import Progress, part_of, unwatched
from ...core.units import gib_text, number_text, plural, seconds_text, share_text
from ...engine.report import Report
from ...scenario.records import Scenario
from ...workload.frameworks import framework
from ...workload.rules import job_problems
from ..inspection.sections import Table

_SHORTLIST = 12
_POOR_MFU, _FEW_TOKENS_FOR_A_GPU = 0.15, 2048
_TITLES = {"vpp": "Chunks", "zero": "ZeRO", "micro_batch": "Micro", "recompute": "Recompute", "batch": "Batch"}


def _suits_megatron(report: Report) -> bool:
    assert report.shards
    return bool(framework("megatron").runs(report.shards.layout))


class Plan:
    """`best` holds Scenarios that fit, fastest first. `considered` counts the valid layouts that were costed."""

    def __init__(self, found: Found, gpus_needed: int | None) -> None:
        self.space, self.survey, self.reports = found
        self.scenario_at = found.scenario_at
        self.best: list[Scenario] = [report.scenario for report in self.reports]
        self.considered: int = self.survey.count
        self.over_bytes: float = found.over_bytes
        self.gpus_needed = gpus_needed  # only where nothing fits

    @property
    def _task(self) -> str:
        """What every layout has in common."""
        job, layout, program = self.space.job, self.space.layout, self.reports[0].program
        assert program
        precision = program.formats[0].weights
        if job.is_serving:
            return f"for {layout.input_len:,} tokens in and {layout.output_len:,} out, in {precision}"
        batch = f"{layout.global_batch:,} × {layout.seq_len:,} tokens"
        return f"for a global batch of {batch}, {precision}, {job.stack} stack"

    def _training_remarks(self) -> Iterator[str]:
        layout, best, gpus = self.space.layout, self.reports[0], self.space.max_gpus
        is_small = layout.global_batch * layout.seq_len < _FEW_TOKENS_FOR_A_GPU * gpus
        if is_small and ((best.mfu or 0) < _POOR_MFU or 2 * best.gpus <= gpus):
            yield "The global batch is too small to keep these GPUs busy."
        suited = next(filter(_suits_megatron, self.reports), None)
        if suited is None:
            yield "Megatron-LM would refuse all of these."
        elif suited is not best:
            slower = share_text((suited.step_time_s or 0) / (best.step_time_s or 1) - 1)
            yield f"Megatron-LM would refuse the fastest; the best that it runs takes {slower} longer."

    @property
    def summary(self) -> str:
        space, columns, searched = self.space, self.survey.columns, plural(self.considered, "layout")
        if not self.survey.is_complete:
            searched += ", the most promising of many more"
        if self.best:
            done = f"Costed {searched} {self._task}; the best {len(self.best)} were routed link by link."
            return done if space.job.is_serving else " ".join([done, *self._training_remarks()])
        if not self.considered:
            causes = list(job_problems(space.model, space.job, space.layout))
            if space.megatron_only and not space.job.is_serving:
                causes.append("Megatron-LM may be what refuses them: try without keeping to it.")
            return " ".join(["No layout is valid with these pinned settings on this system.", *causes[:1]])
        if self.over_bytes:
            enough = "More GPUs would not help with these settings."
            if self.gpus_needed:
                enough = f"{self.gpus_needed:,} of these GPUs would do."
            over = gib_text(self.over_bytes)
            return f"None of {searched} fits: the leanest is {over} over on its fullest GPU. {enough}"
        if columns["is_usable"].any() or not space.job.is_serving:
            return f"Of {searched}, none that was routed link by link runs within its limits around these faults."
        token, first = (seconds_text(columns[key][columns["over_bytes"] <= 0].min()) for key in ("time_s", "ttft_s"))
        return f"No layout meets the latency limit: the quickest take about {token} a token, and {first} to the first."

    def _row(self, report: Report, keys: list[str]) -> list[str]:
        is_serving, gpus = self.space.job.is_serving, f"{report.gpus:,}"
        if fill := report.scenario.placement.gpus_per_unit:
            gpus += f" ({fill} a {self.space.cluster.wiring.machine.unit_noun})"
        times_s = [report.tpot_s, report.ttft_s] if is_serving else [report.step_time_s]
        row = [seconds_text(time_s or 0) for time_s in times_s]
        row += [
            number_text(report.tokens_per_s or 0),
            share_text(report.mfu or 0),
            gib_text(report.fullest_bytes),
            gpus,
        ]
        row += [str(getattr(report.scenario.job, key)) for key in keys]
        return row if is_serving else [*row, "yes" if _suits_megatron(report) else "no"]

    def table(self) -> Table:
        is_serving = self.space.job.is_serving
        keys = ["tp", "pp", "dp", "ep"] if self.space.model.experts else ["tp", "pp", "dp"]
        keys += ["batch"] if is_serving else ["cp", "vpp", "zero", "micro_batch", "recompute"]
        columns = ["Per token", "First token"] if is_serving else ["Step"]
        columns += ["Tokens/s", "MFU", "Memory", "GPUs", *(_TITLES.get(key, key.upper()) for key in keys)]
        if not is_serving:
            columns.append("Megatron")
        return Table("Best layouts", columns, [self._row(report, keys) for report in self.reports])

    def to_dict(self) -> dict[str, Any]:
        best = []
        for report in self.reports:
            settings = {key: getattr(report.scenario.job, key) for key in PINNABLE[:-1]}
            best.append(settings | report.to_dict() | {"scenario": report.scenario.to_dict()})
        return {
            "considered": self.considered,
            "complete": self.survey.is_complete,
            "summary": self.summary,
            "over_bytes": round(self.over_bytes),
            "gpus_needed": self.gpus_needed,
            "best": best,
        }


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
    found = search(space_of(scenario, pin, gpus, megatron_only), (max_tpot_s, max_ttft_s), progress, _SHORTLIST)
    if not found.over_bytes:
        return Plan(found, None)
    # Nothing was routed, so the second half of the progress is still to come.
    return Plan(found, gpus_needed(scenario, found.space, part_of(progress, 1, 2)))
