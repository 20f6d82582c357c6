"""What commands print."""

import argparse
import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

from ...model.formats.tables import csv_text, markdown_text, plain_line, section_table, terminal_text
from ...model.present.inspection.sections import Section, Table


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=lambda number: number.item()))


def print_text(text: str, indent: str = "") -> None:
    width = min(shutil.get_terminal_size().columns, 120) if text else 1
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
