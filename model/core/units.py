"""Figures as people read and type them. Inside, everything is bytes, seconds and FLOPs."""

import math
import re
import unicodedata
from collections.abc import Iterable

from .errors import ShardscopeError, quoted

MIB = 2**20
GIB = 2**30
GB = 1e9
TERA = 1e12
MICROSECOND = 1e-6

_BINARY = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
_POWER_OF_SIZE_PREFIX = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}
_SCALE_OF_COUNT_SUFFIX = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}
_SIZE = re.compile(r"(\d+\.?\d*(?:e\d{1,2})?)\s*(?:([kmgt])(ib|b|i)?|b)?")


def number_text(value: float) -> str:
    """Three significant figures, or the whole number with separators."""
    if not math.isfinite(value):
        return "∞"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def bytes_text(size_bytes: float) -> str:
    power = min(int(math.log2(max(abs(size_bytes), 1)) // 10), len(_BINARY) - 1)
    return f"{number_text(size_bytes / 1024**power)} {_BINARY[power]}"


def gib_text(size_bytes: float) -> str:
    return f"{size_bytes / GIB:,.1f} GiB"


def seconds_text(time_s: float) -> str:
    if time_s == 0 or abs(time_s) >= 0.9995:
        return f"{number_text(time_s)} s"
    return f"{number_text(time_s * 1e3)} ms" if abs(time_s) >= 0.9995e-3 else f"{number_text(time_s * 1e6)} µs"


def rate_text(bytes_per_s: float) -> str:
    if bytes_per_s >= 10 * TERA:
        return f"{number_text(bytes_per_s / TERA)} TB/s"
    return f"{number_text(bytes_per_s / GB)} GB/s"


def share_text(share: float) -> str:
    return f"{share:.1%}" if 0 < abs(share) < 0.0995 else f"{share:.0%}"


def count_text(count: float) -> str:
    """A parameter count, such as 70.6 B."""
    for scale, letter in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if count >= scale:
            return f"{number_text(count / scale)} {letter}"
    return number_text(count)


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f"{count} {noun}"
    ending = "es" if noun.endswith(("x", "ch")) else "s"
    return f"{count:,} {noun}{ending}"


def ranges_text(numbers: Iterable[int], most: int = 6) -> str:
    """The numbers as runs, such as "0-3, 6"."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    texts = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:most]]
    return ", ".join(texts) + (", …" if len(runs) > most else "")


def parse_bytes(text: str) -> int:
    """1GiB and 1G are binary, as in nccl-tests; 1GB is decimal."""
    match = _SIZE.fullmatch(text.strip().lower().replace("_", ""))
    if match:
        number, prefix, suffix = match.groups()
        size = float(number) * (1000 if suffix == "b" else 1024) ** _POWER_OF_SIZE_PREFIX[prefix]
        if 1 <= size <= 2**60:
            return round(size)
    raise ShardscopeError(f"{quoted(text)} is not a size of one byte or more. Write it like 4096, 64KiB or 1GiB.")


def parse_count(text: str) -> float:
    """1.4T, 300B, 2e9 or 1,000,000. A comma that could be a decimal point is refused."""
    match = re.fullmatch(
        r"(\d{1,3}(?:,\d{3})+|\d*)(\.\d*)?(e\+?\d{1,2})? ?([kmbt]?)", text.strip().lower().replace("_", "")
    )
    if not match or not re.search(r"\d", match[1] + (match[2] or "")):
        raise ShardscopeError(f"{quoted(text)} is not a number. Write it like 2.5, 300B or 1.4T.")
    whole, fraction, exponent, suffix = match.groups(default="")
    return float(whole.replace(",", "") + fraction + exponent) * _SCALE_OF_COUNT_SUFFIX[suffix]


def without_currency(price: str) -> str:
    """$3.50 and 3.50 EUR are both 3.50."""
    signless = "".join(letter for letter in price if unicodedata.category(letter) != "Sc")
    return re.sub(r"^[A-Z]{3}(?=[\s\d])|(?<=[\s\d])[A-Z]{3}$", "", signless.strip()).strip() or price


def parse_ranges(text: str, count: int) -> list[int]:
    """The GPU numbers in "0-3,6", out of `count`."""
    numbers: dict[int, None] = {}
    for item in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", item)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ShardscopeError(f"{quoted(text)} is not a list of GPUs. Write it like 0-3,6.")
        last = int(match[2] or match[1])
        if last >= count:
            raise ShardscopeError(f"GPU {last} does not exist: this system has GPUs 0 to {count - 1}.")
        numbers.update(dict.fromkeys(range(int(match[1]), last + 1)))
    return list(numbers)


def money_text(amount: float) -> str:
    if amount >= 1000:
        return f"{amount:,.0f}"
    return f"{amount:,.2f}" if amount >= 0.1 else f"{amount:.2g}"
