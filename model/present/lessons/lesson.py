"""A lesson: a scenario, a prediction to make and a goal to reach, with every number taken from the model."""

from collections.abc import Mapping
from functools import cache, reduce
from typing import Any, NamedTuple

from ...core.catalog import own_table, readable, resource, resource_table, with_own_ids
from ...core.errors import ShardscopeError, quoted
from ...core.expressions import Lookup, value_of
from ...core.migrations import migrated
from ...core.records import Record, choose, read_record
from ...engine.evaluator import evaluate
from ...engine.report import Report
from ...scenario.records import Scenario
from ..diagram.scene import ColourBy
from .expressions import filled
from .figures import figure_of

_CHANGE_TABLES = ("scenario", "variants", "solution", "buttons")


class _Option(Record, frozen=True):
    text: str
    right_if: str


class _Prediction(Record, frozen=True):
    question: str
    options: tuple[_Option, ...]
    answer: str


class _Goal(Record, frozen=True):
    text: str
    met_if: str
    hint: str
    done: str
    status: str = ""
    keep: tuple[str, ...] = ("system", "model")  # tables or keys that must stay as they were at the start


class _Texts(Record, frozen=True):
    title: str
    intro: str
    prediction: _Prediction
    goal: _Goal
    controls: tuple[str, ...] = ()  # settings of the job that the lesson offers
    chart: str = "time"
    colour_by: ColourBy = "stage"


class Standing(NamedTuple):
    is_met: bool
    text: str


class Lesson:
    def __init__(self, table: Mapping[str, Any]) -> None:
        keys = migrated(table, steps=[], noun="lesson")
        scenario, variants, solution, buttons = (keys.pop(name, {}) for name in _CHANGE_TABLES)
        for name, tables in (("variants", variants), ("buttons", buttons), ("solution", {"": solution})):
            if not isinstance(tables, Mapping) or not all(isinstance(changes, Mapping) for changes in tables.values()):
                raise ShardscopeError(f"A lesson's {name} must hold tables of changes to its scenario.")
        self.texts = read_record(_Texts, keys)
        self.title = self.texts.title
        self.scenario = Scenario.from_dict(scenario)
        self.solution = self.scenario.changed(solution)
        self.buttons: dict[str, Mapping[str, Any]] = dict(buttons)
        self._scenarios = {"start": self.scenario, "solution": self.solution} | {
            name: self.scenario.changed(changes) for name, changes in variants.items()
        }
        self._report_of = cache(evaluate)

    def _lookup(self, report: Report | None) -> Lookup:
        """A bare name is of the live report; start.NAME, solution.NAME and VARIANT.NAME are of those scenarios."""

        def lookup(name: str) -> Any:
            head, _, rest = name.partition(".")
            if head in self._scenarios:
                return figure_of(self._report_of(self._scenarios[head]), rest)
            return figure_of(report or self._report_of(self.scenario), name)

        return lookup

    def text(self, template: str, report: Report | None = None) -> str:
        return filled(template, self._lookup(report))

    def right_options(self) -> list[bool]:
        return [bool(value_of(option.right_if, self._lookup(None))) for option in self.texts.prediction.options]

    def standing(self, report: Report) -> Standing:
        goal, now, start = self.texts.goal, report.scenario.to_dict(), self.scenario.to_dict()

        def setting(tables: dict[str, Any], key: str) -> Any:
            return reduce(
                lambda table, name: table.get(name) if isinstance(table, dict) else None, key.split("."), tables
            )

        if changed := next((key for key in goal.keep if setting(now, key) != setting(start, key)), None):
            return Standing(
                False,
                f"The goal is for the lesson's own {changed.rpartition('.')[2].replace('_', ' ')}. "
                "Reset brings it back.",
            )
        if not report.runnable:
            return Standing(False, report.problems[0])
        is_met = bool(value_of(goal.met_if, self._lookup(report)))
        return Standing(is_met, self.text(goal.done if is_met else goal.status, report))

    def checked(self) -> "Lesson":
        """Works out every text once, so that a mistake shows when the lesson opens and not in front of a class."""
        texts, goal = self.texts, self.texts.goal
        for template in (
            texts.intro,
            texts.prediction.question,
            texts.prediction.answer,
            goal.text,
            goal.hint,
            goal.done,
            goal.status,
        ):
            self.text(template)
        value_of(goal.met_if, self._lookup(self._report_of(self.solution)))
        if not any(self.right_options()):
            raise ShardscopeError(f"No option of the prediction in {quoted(self.title)} is right for this scenario.")
        return self


@cache
def _packaged_ids() -> list[str]:
    return sorted(entry.name.removesuffix(".toml") for entry in resource("lessons").iterdir())


def every_lesson_id() -> list[str]:
    return with_own_ids(_packaged_ids(), "lessons")


def lesson_table(name: str) -> dict[str, Any]:
    lesson_id = choose(name, every_lesson_id(), "lesson")
    return (
        resource_table("lessons", f"{lesson_id}.toml")
        if lesson_id in _packaged_ids()
        else own_table("lessons", lesson_id)
    )


def find_lesson(name: str) -> Lesson:
    return Lesson(lesson_table(name))


def lesson_ids() -> list[str]:
    return _packaged_ids() + readable(every_lesson_id()[len(_packaged_ids()) :], find_lesson)


def lesson_titles() -> dict[str, str]:
    """The packaged ones are numbered."""
    return {
        name: (f"{i}. " if name in _packaged_ids() else "") + lesson_table(name)["title"]
        for i, name in enumerate(lesson_ids(), 1)
    }


def lesson_source(name: str) -> bytes | None:
    """A packaged lesson's file, for a teacher to copy."""
    return resource("lessons", f"{name}.toml").read_bytes() if name in _packaged_ids() else None
