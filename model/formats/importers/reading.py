"""What a file turned out to be, what it cannot say, and how it goes into a scenario."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...analysis.adapt import Adapted
from ...core.errors import ShardscopeError, quoted
from ...core.records import MAX_COUNT, choose
from ...present.inspection.sections import Row
from ...present.lessons.lesson import Lesson
from ...scenario.records import Scenario

Answers = Mapping[str, Any]


class Question(NamedTuple):
    """Something that the file cannot say. On the command line, `key` is a flag."""

    key: str
    text: str
    default: Any  # None if it has to be answered. It may be a function of the open scenario, and so may `guess`
    choices: tuple[tuple[Any, str], ...] = ()  # value and title; a question without choices takes a number
    guess: Any = None  # what the window offers first where there is no default
    unusable: tuple[tuple[str, str], ...] = ()  # what would be a choice, and the reason that it is not
    has_flag: bool = True

    @property
    def flag(self) -> str:
        return f"--{self.key.replace('_', '-')}" if self.has_flag else f"--answer {self.key}=VALUE"

    def about(self, scenario: Scenario) -> "Question":
        default, guess = (each(scenario) if callable(each) else each for each in (self.default, self.guess))
        return self._replace(default=default, guess=guess)

    def checked(self, answer: Any) -> Any:
        if answer is None:
            raise ShardscopeError(f"{self.text}: the file does not say. On the command line, give {self.flag}.")
        if self.choices:
            values = {str(value): value for value, _ in self.choices}
            if isinstance(answer, int) and quoted(answer) not in values:
                raise ShardscopeError(f"{self.text} must be one of {', '.join(values)}, not {quoted(answer)}.")
            reasons = dict(self.unusable)
            chosen = choose(str(answer), [*values, *reasons], self.text)
            if chosen in reasons:
                raise ShardscopeError(reasons[chosen])
            return values[chosen]
        if isinstance(answer, bool) or not isinstance(answer, int) or not 1 <= answer <= MAX_COUNT:
            raise ShardscopeError(f"{self.text} must be a whole number from 1 up, not {quoted(answer)}.")
        return answer


@dataclass
class ImportResult:
    format: str
    summary: str
    facts: dict[str, Any]  # what `inspect` prints
    lay_over: Callable[[Scenario, Answers], Adapted]
    understood: list[Row] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    scenario: Scenario | None = None  # where the file is a whole one
    lesson: Lesson | None = None
    nccl_log: "ImportResult | None" = None  # of the NCCL lines in another log

    def apply(self, scenario: Scenario, answers: Answers) -> Adapted:
        """Lays the file over a scenario. A question that is not answered takes its default, if it has one."""
        given = {key: value for key, value in answers.items() if value is not None}
        return self.lay_over(scenario, {q.key: q.checked(given.get(q.key, q.default)) for q in self.asked(scenario)})

    def asked(self, scenario: Scenario) -> list[Question]:
        return [question.about(scenario) for question in self.questions]


class Importer(NamedTuple):
    """One format. `IMPORTERS` in opening.py lists them."""

    description: str  # as a warning names it
    looks_like: Callable[[str], bool]
    read: Callable[[str, str], ImportResult]  # from the text, and a name to title it with


def stated(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def rows_of(values: Mapping[str, Any]) -> list[Row]:
    """Of those that the file states."""
    return [
        Row(title, f"{value:,}" if isinstance(value, int) else str(value)) for title, value in stated(values).items()
    ]


def joined_notices(*notices: str | None) -> str:
    return " ".join(filter(None, notices))
