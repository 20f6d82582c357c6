"""The planner's answer, in words and as a table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...analysis.planning.candidates import SEARCHED
from ...analysis.planning.frontier import Frontier, frontiers
from ...analysis.planning.planner import Found, is_run, search, space_of
from ...analysis.planning.remedies import Remedy, remedies
from ...analysis.planning.serving_search import at_the_rate_asked
from ...analysis.planning.serving_survey import ServingSurvey
from ...analysis.planning.shortfall import gpus_needed
from ...core.errors import ShardscopeError
from ...core.progress import Progress, part_of, unwatched
from ...core.units import gib_text, number_text, plural, seconds_text, share_text
from ...engine.report import Report
from ...hardware.workstation import MAX_CARDS, WORKSTATION
from ...scenario.records import Scenario
from ...workload.frameworks import framework, frameworks_that_run
from ...workload.job import FrameworkName
from ...workload.rules import job_problems
from ..inspection.sections import Table
from .plan_tables import serving_table, training_table

_SHORTLIST = 12
_MIN_NOTED_LEAD = 1.01
_POOR_MFU = 0.15
_FEW_TOKENS_FOR_A_GPU = 2048  # in a step


def _frameworks(report: Report) -> list[FrameworkName]:
    assert report.shards
    return [] if report.shards.job.is_serving else frameworks_that_run(report.shards.layout)


def _lag_text(slower: Report, faster: Report) -> str:
    return share_text((faster.tokens_per_s or 0) / (slower.tokens_per_s or 1) - 1)


class Plan:
    """`best` holds Scenarios that fit: the one to choose, then the others from the fastest down.

    `considered` counts the valid layouts that were costed.
    """

    def __init__(
        self, found: Found, gpus_needed: int | None = None, remedies: Sequence[Remedy] = (), systems: Sequence[str] = ()
    ) -> None:
        self.space, self.survey, self._fullest = found  # under arrivals, each at the most that it can take
        self.reports = [at_the_rate_asked(report, self.space.job.request_rate) for report in self._fullest]
        self.scenario_at = found.scenario_at
        self.best: list[Scenario] = [report.scenario for report in self.reports]
        self.considered: int = self.survey.count
        self.over_bytes: float = found.over_bytes
        self.gpus_needed = gpus_needed  # these two only where nothing fits
        self.remedies = list(remedies)
        self.frontiers: list[Frontier] = (
            frontiers(self.survey, systems) if isinstance(self.survey, ServingSurvey) else []
        )

    @property
    def rows(self) -> list[Report]:
        """The report of each row of the table."""
        return self.reports or [remedy.report for remedy in self.remedies]

    @property
    def _task(self) -> str:
        """What every layout has in common."""
        job, layout, program = self.space.job, self.space.layout, self.reports[0].program
        assert program
        precision = program.formats[0].weights
        if job.is_serving:
            return f"for {layout.input_len:,} tokens in and {layout.output_len:,} out, in {precision}"
        sizes = " to ".join(f"{size:,}" for size in dict.fromkeys(self.space.batch_range or [layout.global_batch]))
        batch = f"{sizes} × {layout.seq_len:,} tokens"
        return f"for a global batch of {batch}, {precision}, {job.stack} stack"

    def _training_remarks(self) -> Iterator[str]:
        layout, best, gpus = self.space.layout, self.reports[0], self.space.max_gpus
        is_small = self.space.max_global_batch * layout.seq_len < _FEW_TOKENS_FOR_A_GPU * gpus
        if is_small and ((best.mfu or 0) < _POOR_MFU or 2 * best.gpus <= gpus):
            yield "The global batch is too small to keep these GPUs busy."
        fastest = max(self.reports, key=lambda report: report.tokens_per_s or 0)
        fastest_run = max(filter(is_run, self.reports), key=lambda report: report.tokens_per_s or 0, default=None)
        if fastest_run is None:
            yield "The known frameworks would refuse all of these."
            return
        if fastest_run is not best:
            yield f"The first takes {_lag_text(best, fastest_run)} longer than one that leaves its GPUs nearly full."
        if (fastest.tokens_per_s or 0) > _MIN_NOTED_LEAD * (fastest_run.tokens_per_s or 0):
            lag = _lag_text(fastest_run, fastest)
            yield f"No known framework runs the fastest; the best that one runs takes {lag} longer."

    def _serving_remarks(self) -> Iterator[str]:
        asked, most = self.space.job.request_rate, self._fullest[0].scenario.job.request_rate
        if asked and most and most < asked:
            yield f"The best takes only {number_text(most)} of the {number_text(asked)} requests a second."
        if len(self.frontiers) > 1:
            rates = ((each.name, each.within(each.survey.limits)) for each in self.frontiers)
            listed = "; ".join(f"{name}, {number_text(rate) if rate else 'none'}" for name, rate in rates)
            yield f"Estimated tokens/s a GPU within the limits: {listed}."

    def _shortfall(self) -> str:
        if self.gpus_needed:
            enough = f"{self.gpus_needed:,} of these GPUs would do."
        elif self.space.scenario.system.preset == WORKSTATION:
            enough = f"Nor would {MAX_CARDS} cards do."
        else:
            enough = "More GPUs would not help with these settings."
        if self.remedies:
            enough += f" On these, it fits with {', or with '.join(remedy.text for remedy in self.remedies)}."
        return f"the leanest is {gib_text(self.over_bytes)} over on its fullest GPU. {enough}"

    @property
    def summary(self) -> str:
        space, columns, searched = self.space, self.survey.columns, plural(self.considered, "layout")
        if not self.survey.is_complete:
            searched += ", the most promising of many more"
        if self.best:
            done = f"Costed {searched} {self._task}; the best {len(self.best)} were routed link by link."
            return " ".join([done, *(self._serving_remarks() if space.job.is_serving else self._training_remarks())])
        if not self.considered:
            causes = list(job_problems(space.model, space.job, space.layout))
            causes += [f"{framework(name).name} may be what refuses them." for name in space.frameworks]
            return " ".join(["No layout is valid with these pinned settings on this system.", *causes[:1]])
        if self.over_bytes:
            return f"None of {searched} fits: {self._shortfall()}"
        if space.layout.offload and not columns["is_usable"].any():
            return f"None of {searched} fits: those that the GPUs could hold offload more than the host's memory."
        if columns["is_usable"].any() or not space.job.is_serving:
            return f"Of {searched}, none that was routed link by link runs within its limits around these faults."
        token, first = (seconds_text(columns[key][columns["over_bytes"] <= 0].min()) for key in ("time_s", "ttft_s"))
        return f"No layout meets the latency limit: the quickest take about {token} a token, and {first} to the first."

    def table(self) -> Table:
        if self.space.job.is_serving:
            return serving_table(self.space, self.reports, self._fullest)
        table = training_table(self.space, self.rows)
        if not self.remedies:
            return table
        rows = [[remedy.text, *row] for remedy, row in zip(self.remedies, table.rows, strict=True)]
        return Table("Ways to make it fit", ["With", *table.columns], rows)

    def to_dict(self) -> dict[str, Any]:
        def figures(report: Report) -> dict[str, Any]:
            settings = {key: getattr(report.scenario.job, key) for key in SEARCHED}
            return (
                settings | report.to_dict() | {"frameworks": _frameworks(report), "scenario": report.scenario.to_dict()}
            )

        return {
            "considered": self.considered,
            "complete": self.survey.is_complete,
            "summary": self.summary,
            "over_bytes": round(self.over_bytes),
            "gpus_needed": self.gpus_needed,
            "best": [figures(report) for report in self.reports],
            "remedies": [{"text": remedy.text} | figures(remedy.report) for remedy in self.remedies],
            "frontiers": [frontier.to_dict() for frontier in self.frontiers],
        }


def plan(
    scenario: Scenario,
    *,
    pin: Iterable[str] = (),
    max_tpot_s: float | None = None,
    max_ttft_s: float | None = None,
    gpus: int | None = None,
    megatron_only: bool = False,
    systems: Iterable[str] = (),
    progress: Progress = unwatched,
) -> Plan:
    """Searches layouts for the scenario's model, system, global batch, precision and stack.

    `pin` names the settings that keep the scenario's values, and `gpus` caps how many GPUs may be used. For serving,
    the best layout has the highest throughput within the latency limits, which default to those in the scenario's
    [budget], and the presets in `systems` are estimated beside it. For training, the search keeps to the job's
    framework, and `megatron_only` to what Megatron-LM runs. The global batch varies if [budget] gives it a range.
    `progress` is called with the share done.
    """
    space = space_of(scenario, pin, gpus, megatron_only)
    others = [systems] if isinstance(systems, str) else list(systems)
    if others and not space.job.is_serving:
        raise ShardscopeError("Only a serving plan is set beside other systems. For training, use size or compare.")
    found = search(space, (max_tpot_s, max_ttft_s), progress, _SHORTLIST)
    if not found.over_bytes:
        return Plan(found, systems=others)
    # Nothing was routed, so the second half of the progress is still to come.
    needed = gpus_needed(scenario, space, part_of(progress, 2, 4))
    return Plan(found, needed, remedies(space, part_of(progress, 3, 4)), others)
