"""What a file turned out to be, what it cannot say, and how it goes into a scenario."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...adapt import Adapted
from ...inspection.sections import Row
from ...scenario import Scenario

Answers = Mapping[str, Any]


class Question(NamedTuple):
    """Something that the file cannot say. On the command line, `key` is a flag."""

    key: str
    text: str
    default: Any  # None if it has to be answered
    choices: tuple[tuple[Any, str], ...] = ()  # value and title; a question without choices takes a number


@dataclass
class Reading:
    format: str
    summary: str
    facts: dict[str, Any]  # what `inspect` prints
    apply: Callable[[Scenario, Answers], Adapted]  # lays the file over the scenario that is open
    understood: list[Row] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    scenario: Scenario | None = None  # where the file is a whole one
