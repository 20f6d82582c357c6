"""Slurm's host lists: a[0-3,12],b7."""

import math
import re
from itertools import product

from ...core.errors import ShardscopeError, quoted

MAX_NAMES = 131_072
_LONGEST_NAME = 255
_ITEM = re.compile(r"(?:[^,\[\]]|\[[^\[\]]*\])++")


def _spans(bracket: str) -> list[tuple[int, int, int]]:
    """First, last and width: leading zeros fix the width."""
    spans = []
    for span in bracket.split(","):
        match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", span)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ShardscopeError(f"{quoted(span)} is not a range of numbers.")
        spans.append((int(match[1]), int(match[2] or match[1]), len(match[1])))
    return spans


def expand_host_list(text: str, room: int = MAX_NAMES) -> list[str]:
    """The size is checked before anything is expanded."""
    if _ITEM.sub("", text).strip(","):
        raise ShardscopeError(f"The brackets of {quoted(text)} do not match.")
    names: list[str] = []
    for item in _ITEM.findall(text):
        pieces = re.split(r"\[(.*?)\]", item)
        brackets = [_spans(piece) for piece in pieces[1::2]]
        if sum(map(len, pieces[::2])) + len(brackets) > _LONGEST_NAME:
            raise ShardscopeError(f"A name is longer than the limit of {_LONGEST_NAME} characters.")
        if len(names) + math.prod(sum(last - first + 1 for first, last, _ in spans) for spans in brackets) > room:
            raise ShardscopeError(f"The host lists expand to more than the limit of {MAX_NAMES:,} names.")
        numbers = (
            [str(n).zfill(width) for first, last, width in spans for n in range(first, last + 1)] for spans in brackets
        )
        names += [
            "".join(text + number for text, number in zip(pieces[::2], (*chosen, ""), strict=True))
            for chosen in product(*numbers)
        ]
    return names
