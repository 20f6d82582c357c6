"""Asks for the values that a script takes from its arguments or its environment."""

from collections.abc import Callable, Iterable, Mapping

from ...analysis.adapt import Adapted
from ...scenario.records import Scenario
from .reading import Answers, ImportResult, Question, joined_notices, rows_of
from .settings import Settings
from .shell_words import Value


def open_flags(flags: Settings, numbers: Mapping[str, str | None], needed: Iterable[str] = ()) -> dict[str, Question]:
    """`numbers` gives each flag the key of [job] that answers it, if any. A negative value is a placeholder."""
    missing = [name for name in needed if name not in flags.values or flags.values[name][0].text.startswith("-")]
    return {
        name: Question(key or name, f"--{name}", None, has_flag=bool(key))
        for name, key in numbers.items()
        if name in missing or flags.is_unknown(name)
    }


def asking_for(
    flags: Settings, unknown: Mapping[str, Question], read: Callable[[Settings], ImportResult], kind: str, summary: str
) -> ImportResult:
    """The file is read once the answers are in, and its warnings then come with the result."""

    def apply(scenario: Scenario, answers: Answers) -> Adapted:
        reading = read(flags.with_values({name: [Value(str(answers[each.key]))] for name, each in unknown.items()}))
        scenario, notice = reading.apply(scenario, answers)
        return Adapted(scenario, joined_notices(notice, *reading.warnings))

    names = ", ".join(f"--{name}" for name in unknown)
    warning = f"Missing, or known only when the script runs: {names}."
    if flags.faulty_lines:
        warning += f" The script could not be read as shell at line {flags.faulty_lines[0]}."
    rows = rows_of({"Flags": len(flags.values)})
    return ImportResult(kind, summary, {}, apply, rows, [], [warning], list(unknown.values()))
