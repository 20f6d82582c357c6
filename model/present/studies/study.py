"""The answer to one question, in the forms that the window, the terminal and scripts need."""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from ...scenario.edits import without_moves
from ...scenario.records import Scenario
from ...scenario.tables import BudgetInputs
from ..charts.marks import Chart
from ..inspection.sections import Table

_USUAL_TPOT_MS, _USUAL_TTFT_MS = 50, 10_000
_PLANNED_FOR = ("max_tpot_ms", "max_ttft_ms", "min_global_batch", "max_global_batch")


@dataclass
class Study:
    """`summary` is the conclusion in words, and `figures` the numbers behind it."""

    summary: str
    figures: dict[str, Any]
    table: Table
    chart: Chart | None = None
    scenarios: list[Scenario | None] = field(default_factory=list)  # one for each row, where rows are scenarios

    def to_dict(self) -> dict[str, Any]:
        return {"summary": self.summary, **self.figures}


def with_usual_limits(scenario: Scenario) -> Scenario:
    """The latency limits of a chat service, where a serving job has none of its own."""
    if not scenario.job.is_serving:
        return scenario
    tpot_ms, ttft_ms = scenario.budget.max_tpot_ms or _USUAL_TPOT_MS, scenario.budget.max_ttft_ms or _USUAL_TTFT_MS
    return replace(scenario, budget=replace(scenario.budget, max_tpot_ms=tpot_ms, max_ttft_ms=ttft_ms))


def question_of(scenario: Scenario, is_billed: bool = False) -> Scenario:
    """The part of a scenario that a study depends on. A study stays valid for as long as this does not change.

    Only a study that shows a bill depends on the prices and the other keys of [budget].
    """
    budget = with_usual_limits(scenario).budget
    scenario = without_moves(scenario)
    return replace(
        scenario,
        title="",
        notes=(),
        measured=None,
        placement=replace(scenario.placement, pinned=()),
        budget=budget if is_billed else BudgetInputs(**{key: getattr(budget, key) for key in _PLANNED_FOR}),
    )
