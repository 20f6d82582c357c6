"""What a word of a shell script stands for, and how sure that is."""

import re
from collections.abc import Iterable
from enum import Flag, auto
from typing import NamedTuple


class Doubt(Flag):
    NONE = 0
    UNKNOWN = auto()  # only a run would tell
    FALLBACK = auto()  # the environment may say otherwise
    CONDITIONAL = auto()  # set in a branch that only a run would decide


class Value(NamedTuple):
    text: str
    doubt: Doubt = Doubt.NONE

    @property
    def is_known(self) -> bool:
        return Doubt.UNKNOWN not in self.doubt


# One variable often holds many flags, so its pieces each keep their own doubt.
Pieces = list[Value]
UNKNOWN = Value("?", Doubt.UNKNOWN)
SPACE = Value(" ")


def joined(pieces: Pieces) -> Value:
    doubt = Doubt.NONE
    for each in {piece.doubt for piece in pieces}:
        doubt |= each
    return Value("".join(piece.text for piece in pieces), doubt)


def spaced(values: Iterable[Pieces]) -> Pieces:
    return [piece for pieces in values for piece in (SPACE, *pieces)]


def doubted(pieces: Pieces, doubt: Doubt) -> Pieces:
    return [Value(piece.text, piece.doubt | doubt) for piece in pieces] if doubt else pieces


def split(pieces: Pieces) -> list[Value]:
    """At every space, quoted or not, since scripts pass "--flag value" on to another shell."""
    words: list[Pieces] = [[]]
    for piece in pieces:
        for part in re.findall(r"\s+|\S+", piece.text):
            if part.isspace():
                words.append([])
            else:
                words[-1].append(Value(part, piece.doubt))
    return [joined(word) for word in words if word]
