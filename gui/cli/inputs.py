"""The files that a command reads, and the flags that answer what they leave open."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from ...model import Scenario, ShardscopeError
from ...model.core.text import MAX_FILE_BYTES
from ...model.core.toml import typed_value
from ...model.formats.importers.nvidia_smi import detect_this_machine
from ...model.formats.importers.reading import ImportResult
from ...model.formats.opening import read_file, recognise
from ...model.hardware.machine import machine_id
from ...model.hardware.workstation import WORKSTATION
from .output import print_note
from .scenario_flags import ANSWER_FLAGS, JOB_FLAGS, THIS_MACHINE, flag, key_and_value

_INSTEAD_OF_AN_ANSWER = {
    "nic_gbps": "--set system.fabric.nic_gbps=RATE changes any system's NICs.",
    "gpu": f"--system chooses a preset with another GPU, and --system {WORKSTATION} takes any.",
}
FILE_SUFFIXES = (
    ".json",
    ".shardscope",
    ".xml",
    ".txt",
    ".conf",
    ".toml",
    ".sh",
    ".slurm",
    ".log",
    ".yaml",
    ".yml",
    ".py",
    ".md",
    ".svg",
    ".png",
)


def reading_of(name: str) -> ImportResult:
    """A dash is standard input."""
    if name == THIS_MACHINE:
        return detect_this_machine()
    if name != "-":
        return read_file(name)
    if sys.stdin is None:
        raise ShardscopeError("- stands for standard input, which is closed.")
    return recognise(sys.stdin.buffer.read(MAX_FILE_BYTES + 1))


def names_file(name: str) -> bool:
    path = Path(name)
    looks_like_one = name in ("-", THIS_MACHINE) or len(path.parts) > 1 or path.suffix in FILE_SUFFIXES
    return looks_like_one or os.path.isfile(path) or os.path.isfile(path / "config.json")


class Imports:
    """Lays files over a scenario, and keeps track of the flags that answered their questions."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        given = [(key, getattr(arguments, key, None)) for key in ANSWER_FLAGS]
        given += [key_and_value(each.lstrip("-"), "--answer", "num-layers=32") for each in arguments.answer]
        self.answers = {key: typed_value(text) for key, text in given if text is not None}
        # A flag such as --tp also answers a file's question. It has an effect even if no file asks.
        flags = ((key, getattr(arguments, key, None)) for key in JOB_FLAGS)
        self.job_answers = {key: typed_value(text) for key, text in flags if text is not None}
        self._count = arguments.count
        self._asked: set[str] | None = None  # None until a file has been read

    def note_questions(self, reading: ImportResult) -> None:
        self._asked = {*(self._asked or ()), *(question.key for question in reading.questions)}

    def laid_over(self, scenario: Scenario, reading: ImportResult) -> Scenario:
        answers = self.job_answers | self.answers
        adapted = reading.apply(scenario, answers)
        self.note_questions(reading)
        defaults = (
            f"{q.text}: {q.default}, unless {q.flag} says otherwise."
            for q in reading.asked(scenario)
            if q.key not in answers
        )
        for text in (*reading.warnings, *reading.assumptions, *defaults):
            print_note(text)
        if adapted.notice:
            print_note(adapted.notice)
        count = adapted.scenario.system.count
        if self._count is not None and count not in (scenario.system.count, typed_value(self._count)):
            print_note(f"--count {self._count} overrules the size that the file needs.")
        return adapted.scenario

    def with_card(self, system: Any) -> Any:
        """--gpu chooses a workstation's card, unless a file has asked for it."""
        if "gpu" not in self.answers or "gpu" in (self._asked or ()) or not isinstance(system, dict):
            return system
        if not system.get("preset") or machine_id(str(system["preset"])) != WORKSTATION:
            return system
        return system | {"gpu": str(self.answers.pop("gpu"))}

    def check_answers(self) -> None:
        for key in (key for key in self.answers if key not in (self._asked or ())):
            instead, name = _INSTEAD_OF_AN_ANSWER.get(key, ""), flag(key) if key in ANSWER_FLAGS else f"--answer {key}"
            if self._asked is None:
                raise ShardscopeError(f"{name} is for an imported file, and none is given. {instead}".strip())
            print_note(f"{name} has no effect: no file here leaves that open. {instead}".strip())
