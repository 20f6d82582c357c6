"""A CSV as people and spreadsheets save it: its header, its rows, and how it spells numbers."""

import csv
import io
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from .errors import ShardscopeError, quoted

_DELIMITERS = ",;\t|"
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # thousands, or three decimals
_SPACER = re.compile(r"(?<=\d)[\s'’_](?=\d{3}(?!\d))")
_NUMBERS = {
    ".": re.compile(r"\+?(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?(?:[eE][+-]?\d+)?"),
    ",": re.compile(r"\+?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d*)?(?:[eE][+-]?\d+)?"),
}


class Sheet(NamedTuple):
    header: list[str]
    rows: list[tuple[int, list[str]]]  # with the line of each
    above: list[tuple[int, list[str]]]  # what stands over the header
    delimiter: str


def column_name(cell: str) -> str:
    """ "Step time (s)" is step_time_s."""
    return re.sub(r"[\s_()\[\]-]+", "_", cell.lower()).strip("_#")


def read_sheet(text: str, known_column: str) -> Sheet:
    """The header is the first line that names `known_column`."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise ShardscopeError(f"Line {reader.line_num} is not valid CSV: {error}.") from error
        headers = [
            i for i, (_, cells) in enumerate(lines) if len(cells) > 1 and known_column in map(column_name, cells)
        ]
        if not headers:
            continue
        # A header that is commented out counts only where there is no other.
        index = next((i for i in headers if not lines[i][1][0].startswith("#")), headers[0])
        header = lines[index][1]
        rows = [(line, row) for line, row in lines[index + 1 :] if "".join(row).strip("-:\x1a") and row != header]
        return Sheet(header, rows, lines[:index], delimiter)
    raise ShardscopeError(f"The file has no header line with a {known_column!r} column.")


def _value(cell: str, decimal_mark: str) -> float | None:
    text = _SPACER.sub("", cell)
    if not _NUMBERS[decimal_mark].fullmatch(text) or not re.match(r"\+?[.,]?\d", text):
        return None
    return float(text.replace("," if decimal_mark == "." else ".", "").replace(",", "."))


class Numbers:
    """Reads 115.228 by the decimal mark that the file's other numbers show, and refuses to guess where none does."""

    def __init__(self, cells: Iterable[str], delimiter: str) -> None:
        readable = ([mark for mark in _NUMBERS if _value(cell, mark) is not None] for cell in cells)
        self._marks = {marks[0] for marks in readable if len(marks) == 1}
        self._delimiter = delimiter
        self.assumed: list[str] = []

    def read(self, cell: str, column: str, is_whole: bool = False) -> float:
        if _EITHER_WAY.fullmatch(cell):
            value = _value(cell, self._mark_for(cell, column, is_whole))
        else:
            value = next((value for mark in _NUMBERS if (value := _value(cell, mark)) is not None), None)
        if value is None or not math.isfinite(value):
            raise ShardscopeError(f"{column} must be a plain number such as 1234.5, not {quoted(cell)}.")
        return value

    def _mark_for(self, cell: str, column: str, is_whole: bool) -> str:
        if is_whole and not cell.endswith("000"):
            return "," if "." in cell else "."  # 8.192 tokens can only be thousands
        if len(self._marks) == 1:
            return next(iter(self._marks))
        whole, fraction = cell[:-4], cell[-3:]
        # Semicolons come from the countries that write a decimal comma.
        if "." in cell and not self._marks and self._delimiter != ";":
            if self._delimiter != ",":
                self.assumed.append(f"{column} {cell} is read with a decimal point, not as {whole}{fraction}.")
            return "."
        raise ShardscopeError(
            f"{column} {cell} is ambiguous: write {whole}{fraction} for thousands, or {cell}0 for a decimal."
        )
