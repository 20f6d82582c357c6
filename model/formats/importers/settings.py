"""Another program's flags or keys. They remember which were read, so that the rest can be named."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from fnmatch import translate
from functools import cache
from typing import Any

from ...core.catalog import resource_table
from ...core.errors import ShardscopeError, quoted
from .shell_words import Doubt, Value

_MAX_NAMED = 24
_LONGEST_NAME = 200
_UNSTATED = ("", "~", "null", "none", "auto")
_ON, _OFF = ("", "true", "yes", "on", "1"), ("false", "no", "off", "0")


@cache
def _harmless(tool: str) -> re.Pattern[str]:
    lists = resource_table("harmless_settings.toml")
    return re.compile("|".join(map(translate, f"{lists['any']} {lists[tool]}".split())))


def is_harmless(tool: str, name: str) -> bool:
    """Whether a setting is known to change neither a step's time nor a GPU's memory."""
    return len(name) <= _LONGEST_NAME and bool(_harmless(tool).match(name.replace("_", "-").lower()))


def _without_bare_word(first: Value, rest: list[Value]) -> list[Value]:
    """A flag's own empty word gives way to the words after it, and passes its doubt on to them."""
    if first.text or not rest:
        return [first, *rest]
    return [Value(word.text, word.doubt | first.doubt) for word in rest]


def flags_of(words: Sequence[Value], dashes: str = "--") -> dict[str, list[Value]]:
    """The words after each flag, by its name with hyphens. The last occurrence wins."""
    flags: dict[str, list[Value]] = {}
    values: list[Value] = []
    for word in words:
        if not re.match(f"{dashes}-?[A-Za-z]", word.text):
            values.append(word)
            continue
        name, equals, text = word.text.lstrip("-").partition("=")
        # A bare flag holds one empty word, which keeps its doubt.
        flags[name.replace("_", "-")] = values = [Value(text, word.doubt)]
        if equals and text[:1] not in ("", "{", "[", "("):  # only JSON or a list goes on in the next words
            values = []
    return {name: _without_bare_word(first, rest) for name, (first, *rest) in flags.items()}


def keys_of(table: Mapping[str, Any], prefix: str = "") -> dict[str, list[Value]]:
    """By their dotted names, without those that leave the choice to the program."""
    keys: dict[str, list[Value]] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            keys |= keys_of(value, prefix if key == "<<" else f"{prefix}{key}.")
        elif str(value).strip().lower() not in _UNSTATED and value != []:
            keys[f"{prefix}{key}"] = [
                Value(str(item).strip()) for item in (value if isinstance(value, list) else [value])
            ]
    return keys


class Settings:
    def __init__(self, values: dict[str, list[Value]], source: str, dashes: str = "") -> None:
        """`source` is the text, in which a refusal finds its line."""
        self.values = values
        self.source = source
        self.dashes = dashes
        self.faulty_lines: list[int] = []
        self._read: set[str] = set()
        self._passed_over: set[str] = set()

    def with_values(self, values: Mapping[str, list[Value]]) -> "Settings":
        other = deepcopy(self)
        other.values |= values
        return other

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            self.values.pop(name, None)

    def refusal(self, name: str, reason: str) -> ShardscopeError:
        at = self.source.replace("_", "-").rfind(self.dashes + name.rpartition(".")[2].replace("_", "-"))
        line = self.source.count("\n", 0, max(at, 0)) + 1
        message = f"Line {line}: {self.dashes}{name} {reason}."
        if self.faulty_lines:
            message += f" The script could not be read as shell at line {self.faulty_lines[0]}."
        return ShardscopeError(message)

    def listed(self, *names: str) -> list[str]:
        """The words of the first of these that is set. A bare flag has one, which is empty."""
        self._read.update(names)
        words = next((self.values[name] for name in names if name in self.values), [])
        return [word.text.strip("'\"") for word in words]

    def text(self, *names: str) -> str | None:
        return next(iter(self.listed(*names)), None)

    def __contains__(self, name: str) -> bool:
        return self.text(name) is not None

    def is_unknown(self, name: str) -> bool:
        """Whether it is set, to something that only a run would tell."""
        return name in self.values and not self.values[name][0].is_known

    def is_on(self, *names: str, default: bool = False) -> bool:
        if (text := self.text(*names)) is None:
            return default
        if text.lower() not in (*_ON, *_OFF):
            raise self.refusal(self._first(names), f"must be true or false, not {quoted(text)}")
        return text.lower() in _ON

    def maybe(self, *names: str) -> int | None:
        """None also where the value cannot be worked out."""
        text = (self.text(*names) or "").replace("_", "")
        return int(float(text)) if re.fullmatch(r"[0-9]{1,9}(\.0{1,9})?", text) else None

    def number(self, name: str, default: int | None = None) -> int:
        if name not in self and default is not None:
            return default
        if (value := self.maybe(name)) is not None:
            return value
        if name not in self:
            raise self.refusal(name, "is missing")
        if self.is_unknown(name):
            raise self.refusal(name, "is known only when the script runs; write its value in")
        raise self.refusal(name, f"must be a whole number, not {quoted(self.text(name))}")

    def count(self, *names: str) -> int | None:
        """None where it is not set, or is the -1 that leaves it to the program."""
        if self.text(*names) in (None, "-1"):
            return None
        if not (value := self.number(self._first(names))):
            raise self.refusal(self._first(names), "must be at least 1")
        return value

    def share(self, name: str) -> float | None:
        if (text := self.text(name)) is None:
            return None
        if not re.fullmatch(r"0?\.[0-9]{1,20}|1(\.0*)?", text) or float(text) < 0.01:
            raise self.refusal(name, f"must be a share from 0.01 to 1, not {quoted(text)}")
        return float(text)

    def choice(self, name: str, meanings: Mapping[str, Any]) -> Any:
        """A value that has no meaning here counts as not read, and so is named."""
        if name in self.values and (text := self.values[name][0].text.strip("'\"").lower()) in meanings:
            self._read.add(name)
            return meanings[text]
        return None

    def pass_over(self, names: Iterable[str]) -> None:
        """Settings that need no mention here: another program's, or ones that follow from those that are read."""
        self._passed_over.update(names)

    def doubt_of(self, name: str) -> Doubt:
        return self.values[name][0].doubt if name in self.values else Doubt.NONE

    def warnings(self, tool: str) -> Iterator[str]:
        """Once all has been read. `tool` names a list of harmless settings."""
        read = [name for name in self.values if name in self._read]
        known = self._read | self._passed_over
        named = {
            "Set by the environment, so the script's fallback is used": [
                name for name in read if Doubt.FALLBACK in self.doubt_of(name)
            ],
            "Set under a condition that only a run would decide, so its first branch is used": [
                name for name in read if Doubt.CONDITIONAL in self.doubt_of(name)
            ],
            "Not modelled, so the figures are those of the job without them": [
                name
                for name, words in self.values.items()
                if name not in known and words[0].text.lower() != "false" and not is_harmless(tool, name)
            ],
        }
        for text, names in named.items():
            listed = [self.dashes + name[:_LONGEST_NAME] for name in names[:_MAX_NAMED]]
            more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
            if names:
                yield f"{text}: {', '.join(listed)}{more}."
        for line in self.faulty_lines:
            yield f"Line {line} could not be read as shell, so what it sets or passes may be missing."

    def _first(self, names: Sequence[str]) -> str:
        return next(name for name in names if name in self.values)
