"""A new lesson's file, from a scenario as it was at the start and as the teacher has solved it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...analysis.serving_load import LOAD_KEYS
from ...core.errors import ShardscopeError
from ...engine.evaluator import evaluate
from ...scenario.records import Scenario
from .lesson import Lesson

# A student may not meet a goal by asking less of the job.
_WORKLOAD_KEYS = ("kind", "seq_len", "global_batch", "input_len", "output_len", "cached_len", *LOAD_KEYS)


class Aim(NamedTuple):
    title: str
    text: str
    met_if: str
    status: str
    chart: str = "time"


AIMS = {
    "speed": Aim(
        "As fast as my solution",
        "Reach {solution.tokens_per_s * 0.98} tokens/s, with everything in memory.",
        "fits and tokens_per_s >= solution.tokens_per_s * 0.98",
        "It makes {tokens_per_s} tokens/s, and a step takes {step_time_s:time}.",
    ),
    "fit": Aim(
        "Fits in memory",
        "Make it fit in memory.",
        "fits",
        "The fullest GPU needs {memory.total_bytes:gib} of {memory.capacity_bytes:gib}.",
        "memory",
    ),
}


class Draft(NamedTuple):
    title: str
    text: str
    aim: str | None = None
    hint: str = ""
    controls: tuple[str, ...] = ()
    question: str = ""
    options: str = ""  # a line for each, with a star before the right ones


def _changes_between(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """A key that is gone is None."""
    changes = {}
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if old != new:
            is_table = isinstance(old, dict) or isinstance(new, dict)
            changes[key] = _changes_between(old or {}, new or {}) if is_table else new
    return changes


def _spelled_out(changes: dict[str, Any], record: Any) -> dict[str, Any]:
    """TOML has no None, so a key that is back at its default is given that default."""
    spelled = {}
    for key, change in changes.items():
        value = getattr(record, key, None)
        if isinstance(change, dict):
            value = _spelled_out(change, value)
        elif change is not None:
            value = change
        if value is None:
            raise ShardscopeError(f"A lesson's solution cannot take {key} away. Give it a value instead.")
        spelled[key] = list(value) if isinstance(value, tuple) else value
    return spelled


def _prediction(draft: Draft) -> dict[str, Any]:
    lines = [line.strip() for line in draft.options.splitlines() if line.strip()]
    options = [{"text": line[1:].strip(), "right": True} if line[0] == "*" else {"text": line} for line in lines]
    if not draft.question.strip() or len(options) < 2 or not any("right" in option for option in options):
        raise ShardscopeError("A prediction needs a question and two answers or more, with a * before the right one.")
    return {"question": draft.question.strip(), "options": options}


def _goal(draft: Draft, aim: Aim, changes: dict[str, Any]) -> dict[str, Any]:
    free = {*draft.controls, *changes.get("job", ())}
    keep = [name for name in ("system", "model") if name not in changes]
    keep += [f"job.{key}" for key in _WORKLOAD_KEYS if key not in free] if free else ["job"]
    return {"text": aim.text, "met_if": aim.met_if, "status": aim.status, "hint": draft.hint, "keep": keep}


def drafted(draft: Draft, start: Scenario, solved: Scenario) -> dict[str, Any]:
    """The tables of the lesson's file. It is refused unless the solution meets the goal and the start does not."""
    if not draft.title.strip():
        raise ShardscopeError("A lesson needs a title.")
    step: dict[str, Any] = {"text": draft.text}
    if draft.question.strip() or draft.options.strip():
        step["prediction"] = _prediction(draft)
    if draft.aim:
        changes = _changes_between(start.to_dict(), solved.to_dict())
        if "job" in changes and solved.placement.moves:  # a new layout drops the moves
            changes["placement"] = changes.get("placement", {}) | solved.to_dict()["placement"]
        aim, solution = AIMS[draft.aim], _spelled_out(changes, solved.selecting(0))
        step |= {"chart": aim.chart, "controls": list(draft.controls), "goal": _goal(draft, aim, changes)}
        step["solution"] = solution
    table = {"format": 1, "title": draft.title.strip(), "scenario": start.to_dict(), "steps": [step]}
    (made,) = Lesson(table).checked().steps
    if made.goal and made.standing(evaluate(made.start)).is_met:
        raise ShardscopeError("The start already meets the goal. Improve on it in the window, and then save.")
    if made.goal and not (standing := made.standing(evaluate(made.solution))).is_met:
        raise ShardscopeError(f"What is on the canvas does not meet the goal yet. {standing.text}")
    return table
