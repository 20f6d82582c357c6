"""The flags that a launch script passes, and how sure each value is."""

import re
from itertools import pairwise

from ...errors import ShardscopeError, quoted
from .shell import CONDITIONAL, FALLBACK, UNKNOWN, Script, bare


def _words(text: str, environment: dict[str, str]) -> list[str]:
    """What the script runs; failing that what it writes out or defines; and last what a mere fragment sets."""
    words, variables = [], {}
    for reads_everything in (False, True):
        script = Script(text, environment, reads_everything)
        commands = (command for command in script.commands if bare(command[0]) not in ("echo", "printf", ":"))
        words, variables = [word for command in commands for word in command], script.variables
        if any(bare(word).startswith("--num-layers") for word in words):
            return words
    return " ".join(variables.values()).split() + words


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
        words = _words(text, {name: value for name, value in known.items() if value})
        self.values: dict[str, str] = {}
        self.unsure: dict[str, str] = {}
        for word, following in pairwise([*words, ""]):
            if bare(word).startswith("--"):
                name, equals, value = bare(word)[2:].partition("=")
                marks = "".join(
                    mark for mark in (FALLBACK, CONDITIONAL) if mark in word and (equals or mark == CONDITIONAL)
                )
                self.values[name.replace("_", "-")] = marks + (
                    value if equals else "" if bare(following).startswith("--") else following
                )

    def refusal(self, name: str, reason: str) -> ShardscopeError:
        at = self._text.rfind(f"--{name}")
        return ShardscopeError(f"Line {self._text.count(chr(10), 0, max(at, 0)) + 1}: --{name} {reason}.")

    def text(self, name: str) -> str | None:
        if (value := self.values.get(name)) is None:
            return None
        if FALLBACK in value or CONDITIONAL in value:
            self.unsure[name] = value
        return bare(value).strip("'\"")

    def __contains__(self, name: str) -> bool:
        return self.text(name) is not None

    def maybe(self, *names: str) -> int | None:
        """None also where the value cannot be worked out."""
        text = next((text for name in names if (text := self.text(name)) is not None), "").replace("_", "")
        return int(text) if re.fullmatch("[0-9]{1,9}", text) else None

    def number(self, name: str, default: int | None = None) -> int:
        if name not in self and default is not None:
            return default
        if (value := self.maybe(name)) is None:
            text = self.text(name)
            reason = (
                "is missing"
                if text is None
                else "is known only when the script runs; write its value in"
                if UNKNOWN in text
                else f"must be a whole number, not {quoted(text)}"
            )
            raise self.refusal(name, reason)
        return value
