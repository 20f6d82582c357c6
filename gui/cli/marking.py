"""The command mark, which checks students' scenarios against a lesson."""

import argparse
from pathlib import Path
from typing import Any

from ...model import ShardscopeError, load
from ...model.formats.opening import read_file
from ...model.present.lessons.lesson import Lesson
from ...model.present.lessons.library import find_lesson
from ...model.present.lessons.marking import mark_file, marks_dict, marks_table
from .output import add_table_flag, print_answer


def add_commands(command: Any) -> None:
    parser = command("mark", _mark, "mark scenarios against a lesson")
    parser.add_argument("lesson", metavar="LESSON", help="its file, or its id as `list` prints it")
    parser.add_argument("files", nargs="+", metavar="FILE", help="handed in, or any other scenario")
    add_table_flag(parser)


def _lesson(name: str) -> Lesson:
    if not (Path(name).suffix or Path(name).is_file()):
        return find_lesson(name).checked()
    reading = read_file(Path(name))
    if reading.lesson is None:
        raise ShardscopeError(f"{name} is not a lesson. The lesson comes first, and then the students' files.")
    return reading.lesson


def _mark(arguments: argparse.Namespace) -> None:
    lesson = _lesson(arguments.lesson)
    marks = [mark_file(lesson, file, load) for file in arguments.files]
    summary = f"{sum(mark.met for mark in marks)} of {len(marks)} met what the lesson asks."
    print_answer(arguments, lambda: marks_dict(lesson, marks), marks_table(lesson, marks), summary)
