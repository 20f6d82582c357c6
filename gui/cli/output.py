"""What commands print, and the check on the files that they write."""

import argparse
import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from ...model.formats.outputs import check_output
from ...model.formats.tables import csv_text, markdown_text, plain_line, section_table, terminal_text
from ...model.present.inspection.sections import Section, Table


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=lambda number: number.item()))


def print_text(text: str, indent: str = "") -> None:
    width = min(shutil.get_terminal_size().columns, 120)
    print(
        textwrap.fill(
            plain_line(text),
            max(width, 60),
            initial_indent=indent,
            subsequent_indent=indent,
            break_on_hyphens=False,
            break_long_words=False,
        )
    )


def print_note(text: str) -> None:
    print(f"note: {plain_line(text)}", file=sys.stderr)


def print_lines(text: str) -> None:
    """Unwrapped."""
    print("\n".join(map(plain_line, text.split("\n"))))


def print_table(table: Table) -> None:
    print(terminal_text(table), end="\n\n")


def print_sections(sections: Iterable[Section]) -> None:
    for section in sections:
        print(terminal_text(section_table(section)))
        if section.remark:
            print_text(section.remark, "  ")
        print()


def add_table_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--table", choices=("csv", "markdown"), help="print only the table, in this form")


def print_answer(arguments: argparse.Namespace, figures: Callable[[], Any], table: Table, summary: str) -> None:
    """In the form that the flags ask for."""
    if arguments.json:
        print_json(figures())
    elif arguments.table:
        print((csv_text if arguments.table == "csv" else markdown_text)(table), end="")
    else:
        if table.rows:
            print_table(table)
        print_text(summary)


def add_force_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="let -o replace an input, or a file of another kind")


def check_outputs(arguments: argparse.Namespace, outputs: list[str], kind: str, files: Sequence[str | None]) -> None:
    """Before any work, so that a refusal comes at once and nothing is half written."""
    if arguments.force:
        return
    names = [name for name in (*files, *getattr(arguments, "more", ()), arguments.system, arguments.model) if name]
    inputs = [*names, *(Path(name, "config.json") for name in names)]
    if "-" in names:
        inputs.append("/dev/stdin")
    for output in outputs:
        check_output(output, kind, inputs)
