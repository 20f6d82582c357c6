"""Users' text files, whatever saved them."""

import codecs
import csv
import io
from os import PathLike
from pathlib import Path

from ..errors import ShardscopeError
from ..units import MIB

MOST_FILE_BYTES = 16 * MIB
AnyPath = str | PathLike[str]

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: AnyPath, limit_bytes: int = MOST_FILE_BYTES) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return within_limit(file.read(limit_bytes + 1), str(path), limit_bytes)
    except (OSError, UnicodeError) as error:
        raise ShardscopeError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def within_limit(data: bytes, name: str, limit_bytes: int = MOST_FILE_BYTES) -> bytes:
    if len(data) > limit_bytes:
        raise ShardscopeError(f"{name} is larger than the limit of {limit_bytes // MIB} MiB.")
    return data


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark, and with any line ending."""
    encoding = next((name for mark, name in _BOMS if data.startswith(mark)), "utf-8-sig")
    head = data[:400]
    if encoding == "utf-8-sig" and head.count(0) > len(head) // 4:
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        text = data.decode(encoding)
    except UnicodeError:
        text = data.decode("cp1252" if encoding == "utf-8-sig" else encoding, errors="replace")
    if "\0" in text:
        raise ShardscopeError("This is not a text file.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: AnyPath) -> str:
    return decode(read_bytes(path))


def table_rows(text: str, known_column: str) -> list[tuple[int, dict[str, str]]]:
    """The line number and cells of each row of a CSV, under the first line that names `known_column`."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise ShardscopeError(f"Line {reader.line_num} is not valid CSV: {error}.") from error
        for index, (_, cells) in enumerate(lines):
            header = [cell.lower().replace(" ", "_").replace("-", "_") for cell in cells]
            if known_column in header and len(header) > 1:
                rows = [
                    (line, row)
                    for line, row in lines[index + 1 :]
                    if any(row) and row != cells and not row[0].startswith("#")
                ]
                for line, row in rows:
                    if any(row[len(header) :]):
                        raise ShardscopeError(f"Line {line} has {len(row)} cells, but the header has {len(header)}.")
                return [(line, dict(zip(header, row, strict=False))) for line, row in rows]
    raise ShardscopeError(f"The file has no header line with a {known_column!r} column.")
