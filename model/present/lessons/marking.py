"""Marks for students' files. Every goal is worked out anew from the scenario."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...core.errors import ShardscopeError, quoted
from ...core.units import plural
from ...engine.evaluator import evaluate
from ...scenario.records import Scenario
from ..inspection.sections import Table
from .attempt import Attempt
from .lesson import Lesson


class Mark(NamedTuple):
    file: str
    student: str = ""
    met: bool = False  # every goal; in a lesson with none, every prediction
    goals_met: int = 0
    answers_right: int = 0
    hints_used: int = 0
    solutions_seen: int = 0
    remark: str = ""


def mark_of(attempt: Attempt, file: str = "") -> Mark:
    standings = [attempt.lesson.steps[i].standing(evaluate(attempt.work[i])) for i in attempt.goals]
    met, right = [each.is_met for each in standings], [attempt.is_right(i) for i in attempt.predictions]
    remarks = (
        f"Goal {number}: " * (len(standings) > 1) + (each.text or "The goal is not met.")
        for number, each in enumerate(standings, 1)
        if not each.is_met
    )
    hints, seen = (sum(getattr(mark, key) for mark in attempt.marks) for key in ("used_hint", "saw_solution"))
    return Mark(file, attempt.student, all(met or right), sum(met), sum(right), hints, seen, " ".join(remarks))


def mark_file(lesson: Lesson, file: str, read: Callable[[str], Scenario]) -> Mark:
    """One file that cannot be read must not hold up the marks of a class."""
    try:
        scenario = read(file)
        attempt = Attempt.handed_in(lesson, scenario)
        mark = mark_of(attempt, file)
    except ShardscopeError as error:
        return Mark(file, remark=f"Cannot be marked: {error}")
    if (hand_in := scenario.hand_in) and len(hand_in.steps) != len(lesson.steps):
        doubt = (
            f"Handed in for {quoted(hand_in.lesson)} with {plural(len(hand_in.steps), 'step')}, so no answer counts."
        )
        return mark._replace(remark=f"{doubt} {mark.remark}".strip())
    if hand_in and hand_in.lesson.split() != lesson.title.split():
        return mark._replace(remark=f"Handed in for {quoted(hand_in.lesson)}. {mark.remark}".strip())
    return mark


def marks_table(lesson: Lesson, marks: Sequence[Mark]) -> Table:
    attempt = Attempt(lesson)
    scores = f"Goals met of {len(attempt.goals)}", f"Answers right of {len(attempt.predictions)}"
    rows = [[*mark[:2], "yes" if mark.met else "no", *map(str, mark[3:])] for mark in marks]
    return Table(lesson.title, ["File", "Student", "Met", *scores, "Hints used", "Solutions seen", "Remark"], rows)


def marks_dict(lesson: Lesson, marks: Sequence[Mark]) -> dict[str, Any]:
    attempt = Attempt(lesson)
    counts = {"goals": len(attempt.goals), "predictions": len(attempt.predictions)}
    return {"lesson": lesson.title, **counts, "rows": [mark._asdict() for mark in marks]}


def score_text(attempt: Attempt, mark: Mark) -> str:
    """As Markdown."""
    lines = [
        f"{mark.answers_right} of {plural(len(attempt.predictions), 'prediction')} right" * bool(attempt.predictions),
        f"{mark.goals_met} of {plural(len(attempt.goals), 'goal')} met" * bool(attempt.goals),
        f"{plural(mark.hints_used, 'hint')} used" * bool(mark.hints_used),
        f"{plural(mark.solutions_seen, 'solution')} shown" * bool(mark.solutions_seen),
    ]
    return "\n".join(f"- {line}" for line in lines if line)
