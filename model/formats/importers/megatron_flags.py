"""The flags that a launch script passes, and how sure each value is."""

import re
from itertools import pairwise, takewhile

from ...core.errors import ShardscopeError, quoted
from .shell import Script
from .shell_words import Doubt, Value, spaced, split


def _words(text: str, environment: dict[str, str]) -> tuple[list[Value], list[int]]:
    """What the script runs; failing that what it writes out or defines; and last what a mere fragment sets.

    With the lines that are not valid shell.
    """
    script = Script(text, environment)
    if not _names_a_model(_run_by(script)):
        script = Script(text, environment, reads_everything=True)
    words = _run_by(script)
    if not _names_a_model(words):
        words = split(spaced(script.variables.values.values())) + words
    return words, script.faulty_lines


def _run_by(script: Script) -> list[Value]:
    return [word for command in script.commands if command[0].text not in ("echo", "printf", ":") for word in command]


def _names_a_model(words: list[Value]) -> bool:
    return any(word.text.startswith("--num-layers") for word in words)


class Flags:
    """The last occurrence of a flag wins."""

    def __init__(self, text: str) -> None:
        self._text = text
        batch = dict(
            re.findall(
                r"^#SBATCH[ \t]+(--nodes|-N|--gpus-per-node|--gres)[= \t]+(?:gpu:)?(?:\w+:)?(\d{1,6})\b",
                text,
                re.MULTILINE,
            )
        )
        self.nodes, self.gpus_per_node = (
            batch.get("--nodes") or batch.get("-N"),
            batch.get("--gpus-per-node") or batch.get("--gres"),
        )
        known = dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), self.nodes) | dict.fromkeys(
            ("SLURM_GPUS_PER_NODE", "SLURM_GPUS_ON_NODE"), self.gpus_per_node
        )
        words, self.faulty_lines = _words(text, {name: value for name, value in known.items() if value})
        self._words = [word.text for word in words]
        self.values: dict[str, Value] = {}
        self.unsure: dict[str, Doubt] = {}
        for word, following in pairwise([*words, Value("")]):
            if not word.text.startswith("--"):
                continue
            name, equals, text = word.text[2:].partition("=")
            if equals:
                value = Value(text, word.doubt)
            elif following.text.startswith("--"):
                value = Value("", word.doubt)
            else:
                value = Value(following.text, word.doubt | following.doubt)
            self.values[name.replace("_", "-")] = value

    def refusal(self, name: str, reason: str) -> ShardscopeError:
        at = self._text.rfind(f"--{name}")
        message = f"Line {self._text.count(chr(10), 0, max(at, 0)) + 1}: --{name} {reason}."
        if self.faulty_lines:
            message += f" The script could not be read as shell at line {self.faulty_lines[0]}."
        return ShardscopeError(message)

    def text(self, name: str) -> str | None:
        if (value := self.values.get(name)) is None:
            return None
        if value.doubt & (Doubt.FALLBACK | Doubt.CONDITIONAL):
            self.unsure[name] = value.doubt
        return value.text.strip("'\"")

    def listed(self, name: str) -> list[str]:
        """The values of a flag that takes several."""
        if (first := self.text(name)) is None:
            return []
        last = max(at for at, word in enumerate(self._words) if word[2:].replace("_", "-").partition("=")[0] == name)
        if "=" in self._words[last]:
            return [first]
        return list(takewhile(str.isidentifier, self._words[last + 1 :]))

    def __contains__(self, name: str) -> bool:
        return self.text(name) is not None

    def maybe(self, *names: str) -> int | None:
        """None also where the value cannot be worked out."""
        text = next((text for name in names if (text := self.text(name)) is not None), "").replace("_", "")
        return int(text) if re.fullmatch("[0-9]{1,9}", text) else None

    def number(self, name: str, default: int | None = None) -> int:
        if name not in self and default is not None:
            return default
        if (value := self.maybe(name)) is not None:
            return value
        if name not in self:
            raise self.refusal(name, "is missing")
        if not self.values[name].is_known:
            raise self.refusal(name, "is known only when the script runs; write its value in")
        raise self.refusal(name, f"must be a whole number, not {quoted(self.text(name))}")
