"""A lesson: steps with a text, a prediction to make or a goal to reach. Every number is taken from the model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from ...core.errors import ShardscopeError
from ...core.expressions import Lookup, value_of
from ...core.records import choose
from ...engine.evaluator import evaluate
from ...engine.report import Report
from ...scenario.records import Scenario, forget_caches
from ..charts.chart_menu import CHART_TITLES
from .expressions import filled
from .figures import figure_of
from .tables import read_lesson, read_step

MAX_OPTIONS = 9  # one for each number key
# A goal is not met by editing these away, unless its own solution does so.
_CIRCUMSTANCES = ("stack", "faults", "jobs")


class Standing(NamedTuple):
    is_met: bool
    text: str


def _setting(scenario: Scenario, key: str) -> Any:
    """The value at a dotted key. The other jobs count without their placement, which a student may change."""
    value: Any = scenario.to_dict()
    value["jobs"] = [entry | {"placement": None} for entry in value.get("jobs", ())]
    for name in key.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


class Step:
    def __init__(
        self,
        table: Mapping[str, Any],
        before: Scenario,
        variants: dict[str, Scenario],
        report_of: Callable[[Scenario], Report],
    ) -> None:
        self.table, start, solution, self.buttons = read_step(table)
        self.prediction, self.goal = self.table.prediction, self.table.goal
        self.chart = self.table.chart and choose(self.table.chart, CHART_TITLES, "chart")
        self.start = before.changed(start)
        self.solution = self.start.changed(solution)
        self.has_solution = "solution" in table
        self.sets_the_canvas = bool(start or self.prediction or self.goal)
        self.scenarios = {"start": self.start, "solution": self.solution} | variants
        self._report_of = report_of
        touched = {name for changes in (solution, *self.buttons.values()) for name in changes}
        self._circumstances = [name for name in _CIRCUMSTANCES if solution and name not in touched]

    def _lookup(self, report: Report | None) -> Lookup:
        """A bare name is of the live report; start.NAME, solution.NAME and VARIANT.NAME are of those scenarios."""

        def lookup(name: str) -> Any:
            head, _, rest = name.partition(".")
            if head in self.scenarios:
                return figure_of(self._report_of(self.scenarios[head]), rest)
            return figure_of(report or self._report_of(self.start), name)

        return lookup

    def text(self, template: str, report: Report | None = None) -> str:
        return filled(template, self._lookup(report))

    def right_options(self) -> list[bool]:
        options = self.prediction.options if self.prediction else ()
        return [each.right or bool(each.right_if and value_of(each.right_if, self._lookup(None))) for each in options]

    def standing(self, report: Report) -> Standing:
        """Whether the scenario's first job meets the goal, even while another job is selected."""
        assert self.goal
        goal, report = self.goal, report.jobs[0]
        for key in (*goal.keep, *self._circumstances):
            if _setting(report.scenario, key) != _setting(self.start, key):
                name = key.rpartition(".")[2].replace("_", " ")
                return Standing(False, f"The goal is for the lesson's own {name}. Reset brings that back.")
        if not report.runnable:
            return Standing(False, report.problems[0])
        is_met = bool(value_of(goal.met_if, self._lookup(report)))
        return Standing(is_met, self.text(goal.done if is_met else goal.status, report))

    def check(self) -> None:
        templates = [self.table.text]
        if prediction := self.prediction:
            templates += [prediction.question, prediction.answer, *(option.text for option in prediction.options)]
            if len(prediction.options) > MAX_OPTIONS:
                raise ShardscopeError(f"A prediction can have up to {MAX_OPTIONS} options.")
            if not any(self.right_options()):
                raise ShardscopeError("No option of the prediction is right for this scenario.")
        if goal := self.goal:
            templates += [goal.text, goal.hint, goal.done, goal.status]
            value_of(goal.met_if, self._lookup(self._report_of(self.solution)))
        for template in templates:
            self.text(template)


@contextmanager
def _in_step(number: int, count: int) -> Iterator[None]:
    try:
        yield
    except ShardscopeError as error:
        raise ShardscopeError(f"Step {number}: {error}" if count > 1 else str(error)) from error


class Lesson:
    def __init__(self, table: Mapping[str, Any]) -> None:
        """Each step starts from the solution of the one before it."""
        self.table = table
        self.title, scenario, variants, steps = read_lesson(table)
        before = Scenario.from_dict(scenario)
        self._report_of = cache(evaluate)
        named = {name: before.changed(changes) for name, changes in variants.items()}
        self.steps: list[Step] = []
        for number, step in enumerate(steps, 1):
            with _in_step(number, len(steps)):
                self.steps.append(Step(step, before, named, self._report_of))
            before = self.steps[-1].solution
        self.scenario = self.steps[0].start

    def put_by(self) -> None:
        """Lets go of what it has worked out."""
        self._report_of.cache_clear()
        for step in self.steps:
            for scenario in step.scenarios.values():
                forget_caches(scenario)

    def checked(self) -> "Lesson":
        """Works out every text once, so that a mistake shows when the lesson opens and not in front of a class."""
        for number, step in enumerate(self.steps, 1):
            with _in_step(number, len(self.steps)):
                step.check()
        return self
