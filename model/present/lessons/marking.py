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
    remarks = []
    for number, standing in enumerate(standings, 1):
        if not standing.is_met:
            text = standing.text or "The goal is not met."
            remarks.append(f"Goal {number}: {text}" if len(standings) > 1 else text)
    return Mark(
        file,
        attempt.student,
        met=all(met) if met else all(right),
        goals_met=sum(met),
        answers_right=sum(right),
        hints_used=sum(step.used_hint for step in attempt.marks),
        solutions_seen=sum(step.saw_solution for step in attempt.marks),
        remark=" ".join(remarks),
    )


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
    rows = []
    for mark in marks:
        counts = mark.goals_met, mark.answers_right, mark.hints_used, mark.solutions_seen
        rows.append([mark.file, mark.student, "yes" if mark.met else "no", *map(str, counts), mark.remark])
    return Table(lesson.title, ["File", "Student", "Met", *scores, "Hints used", "Solutions seen", "Remark"], rows)


def marks_dict(lesson: Lesson, marks: Sequence[Mark]) -> dict[str, Any]:
    attempt = Attempt(lesson)
    counts = {"goals": len(attempt.goals), "predictions": len(attempt.predictions)}
    return {"lesson": lesson.title, **counts, "rows": [mark._asdict() for mark in marks]}


def score_text(attempt: Attempt, mark: Mark) -> str:
    """As Markdown."""
    lines = {
        f"{mark.answers_right} of {plural(len(attempt.predictions), 'prediction')} right": attempt.predictions,
        f"{mark.goals_met} of {plural(len(attempt.goals), 'goal')} met": attempt.goals,
        f"{plural(mark.hints_used, 'hint')} used": mark.hints_used,
        f"{plural(mark.solutions_seen, 'solution')} shown": mark.solutions_seen,
    }
    return "\n".join(f"- {line}" for line, applies in lines.items() if applies)
