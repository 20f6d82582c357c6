"""Users' text files, whatever saved them."""

import math
import re
from os import PathLike
from pathlib import Path

from .errors import ShardscopeError
from .units import MIB

MAX_FILE_BYTES = 16 * MIB
AnyPath = str | PathLike[str]

# Among all its code pages, the library takes a short file's few accents for another alphabet.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
# A terminal's colours, and the zero-width spaces and soft hyphens of web pages, mean nothing in any format here.
_INVISIBLE = re.compile(rb"\x1b\[[\d;]*m|" + "\u200b|\u2060|\xad".encode())


def read_bytes(path: AnyPath, limit_bytes: int = MAX_FILE_BYTES) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return within_limit(file.read(limit_bytes + 1), str(path), limit_bytes)
    except (OSError, UnicodeError) as error:
        raise ShardscopeError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def within_limit(data: bytes, name: str, limit_bytes: int = MAX_FILE_BYTES) -> bytes:
    if len(data) > limit_bytes:
        raise ShardscopeError(f"{name} is larger than the limit of {limit_bytes // MIB} MiB.")
    return data


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252, with any line ending, and without invisible marks."""
    from charset_normalizer import from_bytes

    # No threshold: tables and logs look like noise to a measure that was made for prose.
    match = from_bytes(
        _INVISIBLE.sub(b"", data), cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise ShardscopeError("This is not a text file.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def with_plain_spaces(text: str) -> str:
    """Web pages, chats and mail put no-break spaces into what is copied from them."""
    return re.sub("[\xa0\u2000-\u200a\u202f\u205f\u3000]", " ", text)


def read_text(path: AnyPath) -> str:
    return decode(read_bytes(path))


def file_stem(title: str, most_letters: int) -> str:
    """Empty if the title has nothing that a file's name can hold."""
    return re.sub(r"[^\w.]+", "-", title.lower()).strip("-.")[:most_letters]
