"""The tables of a lesson's file."""

from collections.abc import Mapping
from typing import Any, Literal

from ...core.errors import ShardscopeError
from ...core.migrations import migrated
from ...core.records import Record, read_record
from ...network.algorithms import Algorithm, Operation
from ..diagram.scene import ColourBy

Changes = dict[str, Any]  # to a scenario


class Option(Record, frozen=True):
    text: str
    right_if: str = ""
    right: bool = False  # where the model has no say


class Prediction(Record, frozen=True):
    question: str
    options: tuple[Option, ...]
    answer: str = ""


class Goal(Record, frozen=True):
    text: str
    met_if: str
    hint: str = ""
    done: str = "The goal is met."
    status: str = ""
    keep: tuple[str, ...] = ("system", "model")  # tables or keys that must stay as they were at the start


class StepTable(Record, frozen=True):
    text: str = ""
    prediction: Prediction | None = None
    goal: Goal | None = None
    controls: tuple[str, ...] = ()  # settings of the job that the goal offers
    chart: str | None = None
    colour_by: ColourBy = "stage"
    model_view: bool = False
    play: Literal["step", Operation] | None = None
    algorithm: Algorithm | None = None


_CHANGES_OF_A_STEP = ("start", "solution", "buttons")


class _Heading(Record, frozen=True):
    title: str


def _changes(keys: dict[str, Any], name: str, is_named: bool = False) -> Changes:
    """Takes one table of changes out of `keys`, or with `is_named` a table of such tables."""
    changes = keys.pop(name, {})
    tables = changes.values() if is_named and isinstance(changes, Mapping) else [changes]
    if not all(isinstance(each, Mapping) for each in tables):
        raise ShardscopeError(f"A lesson's {name} must hold tables of changes to its scenario.")
    return dict(changes)


def _only_step(keys: dict[str, Any]) -> dict[str, Any]:
    """A lesson of one step may have that step's keys at its top level. The lines of its `intro` stay lines."""
    step = {"chart": "time"} | {key: keys.pop(key) for key in list(keys) if key != "title"}
    if "intro" in step and "text" not in step:
        intro = step.pop("intro")
        step["text"] = intro.replace("\n", "  \n") if isinstance(intro, str) else intro
    return step


def read_step(table: Mapping[str, Any]) -> tuple[StepTable, Changes, Changes, dict[str, Changes]]:
    """The step's own keys, and then the changes of its start, of its solution and of each of its buttons."""
    keys = dict(table)
    start, solution, buttons = (_changes(keys, name, name == "buttons") for name in _CHANGES_OF_A_STEP)
    step = read_record(StepTable, keys)
    if not (step.text or step.prediction or step.goal):
        raise ShardscopeError("A step needs a text, a prediction or a goal.")
    if not step.goal and (step.controls or buttons or solution):
        raise ShardscopeError("Controls, buttons and a solution belong to a goal, and there is none.")
    return step, start, solution, buttons


def read_lesson(table: Mapping[str, Any]) -> tuple[str, Changes, dict[str, Changes], list[Any]]:
    """Its title, its scenario, its variants and its steps."""
    keys = migrated(table, steps=[], noun="lesson")
    scenario, variants = _changes(keys, "scenario"), _changes(keys, "variants", is_named=True)
    steps = keys.pop("steps") if "steps" in keys else [_only_step(keys)]
    if not (isinstance(steps, list) and steps and all(isinstance(step, Mapping) for step in steps)):
        raise ShardscopeError("A lesson's steps must be tables, each under a line [[steps]].")
    if misplaced := [key for key in keys if key in (*StepTable.__struct_fields__, *_CHANGES_OF_A_STEP, "intro")]:
        raise ShardscopeError(f"In a lesson with [[steps]], {misplaced[0]} belongs to a step, as steps.{misplaced[0]}.")
    return read_record(_Heading, keys).title, scenario, variants, steps
