"""Tables as CSV, Markdown or terminal text. A cell is always text: never a formula, markup or an escape code."""

import csv
import io
import re
from itertools import zip_longest
from textwrap import wrap

from ..present.inspection.sections import Section, Table

_WIDEST_TABLE, _WIDEST_CELL = 130, 42  # in a terminal; beyond the first, cells wrap at the second
_NUMBER = re.compile(r"[+-]?[\d,.]+(e[+-]?\d+)?%?")


def plain_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]", " ", text)


def csv_text(table: Table) -> str:
    def cell(text: str) -> str:
        text = "\n".join(map(plain_line, text.replace("\r\n", "\n").split("\n")))
        is_formula = text.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{text}" if is_formula and not _NUMBER.fullmatch(text) else text

    output = io.StringIO()
    csv.writer(output).writerows([cell(text) for text in row] for row in (table.columns, *table.rows))
    return output.getvalue()


def markdown_escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&~$!])", r"\\\1", plain_line(text))


def markdown_text(table: Table) -> str:
    lines = [" | ".join(map(markdown_escaped, row)) for row in (table.columns, *table.rows)]
    lines.insert(1, " | ".join("---" for _ in table.columns))
    return "".join(f"| {line} |\n" for line in lines)


def terminal_text(table: Table) -> str:
    rows = [[plain_line(text) for text in row] for row in ([table.columns] if any(table.columns) else []) + table.rows]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    if len(widths) > 2 and sum(widths) > _WIDEST_TABLE:
        rows = [line for row in rows for line in zip_longest(*(wrap(text, _WIDEST_CELL) for text in row), fillvalue="")]
        widths = [min(width, _WIDEST_CELL) for width in widths]
    lines = (
        "  " + "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip() for row in rows
    )
    return "\n".join([plain_line(table.title), *lines])


def section_table(section: Section) -> Table:
    return Table(section.title, ["", ""], [[row.label, row.value] for row in section.rows])
