"""The entries of a legend: how each kind is measured and drawn, and how they flow into rows."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from ...model.present.diagram.scene import RAMP_STEPS
from .faults import paint_failure_badges
from .hardware import speck_style
from .ink import CENTRE, Ink
from .lettering import MIN_TEXT_PX, elided, text_width
from .patterns import paint_pattern

LEGEND_HEIGHT = 18
_GAP_PX, _RAMP_PX, _SWATCH_PX, _SQUARE_PX = 15, 56, 16, 15

Kind = Literal[
    "swatches",
    "ramp",
    "words",
    "tag",
    "job",
    "line",
    "box",
    "speck",
    "gpu",
    "cell",
    "dashed",
    "hatch",
    "ring",
    "dot",
    "pin",
    "failed",
    "gauge",
]


class Entry(NamedTuple):
    kind: Kind
    text: str
    role: str = ""  # its colour; of a ramp, the letter of its palette
    items: tuple[tuple[str, str], ...] = ()  # of swatches, a name and a colour; of words, a word and its meaning
    after: str = ""  # the high end of a ramp, or the text on a tag
    width_px: float = 1  # of a line
    brief: str = ""  # for when the rows are too few


def _type_px(width: float) -> int:
    if width < 450:
        return MIN_TEXT_PX
    return 9 if width < 800 else 10


def _tag_width(text: str, size_px: int) -> float:
    return text_width(text, size_px) + 6


def _square_width(name: str, size_px: int) -> float:
    return _tag_width(name, min(size_px, 9)) + 1.5 if name.isalpha() or len(name) > 2 else _SQUARE_PX


@lru_cache(maxsize=512)
def _width(entry: Entry, size_px: int) -> float:
    words = text_width(entry.text, size_px)
    match entry.kind:
        case "swatches":
            return words + 4 + sum(_square_width(name, size_px) for name, _ in entry.items)
        case "ramp":
            return words + text_width(f"0{entry.after}", size_px) + _RAMP_PX + 12
        case "words":
            return sum(_tag_width(word, size_px) + text_width(text, size_px) + 11 for word, text in entry.items) - 8
        case "tag":
            return _tag_width(entry.after, size_px) + 4 + words
        case _:
            return _SWATCH_PX + 4 + words


def _flow(entries: Sequence[Entry], width: float, size_px: int) -> list[tuple[int, float, Entry]]:
    """Each entry's row and x. One that is wider than a row is split, shortened or cut."""
    ends: list[float] = []
    places = []
    for entry in (piece for whole in entries for piece in _narrowed(whole, width, size_px)):
        needed = _width(entry, size_px)
        row = next((row for row, end in enumerate(ends) if end + needed <= width), len(ends))
        if row == len(ends):
            ends.append(0.0)
        places.append((row, ends[row], entry))
        ends[row] += needed + _GAP_PX
    return places


def _narrowed(entry: Entry, width: float, size_px: int) -> list[Entry]:
    excess = _width(entry, size_px) - width
    if excess <= 0:
        return [entry]
    if entry.kind == "words":
        return [entry._replace(items=(item,)) for item in entry.items]
    if entry.kind == "swatches" and len(entry.items) > 9:
        return _narrowed(entry._replace(items=(*entry.items[:8], ("…", ""))), width, size_px)
    if entry.brief:
        return _narrowed(entry._replace(text=entry.brief, brief=""), width, size_px)
    return [entry._replace(text=elided(entry.text, text_width(entry.text, size_px) - excess, size_px))]


@lru_cache(maxsize=16)
def _fitted(
    entries: tuple[Entry, ...], width: float, rows: int, largest_px: int
) -> tuple[int, list[tuple[int, float, Entry]]]:
    """In the largest type that leaves nothing out, and failing that in briefer words."""
    brief = tuple(entry._replace(text=entry.brief or entry.text) for entry in entries)
    sizes = range(largest_px, MIN_TEXT_PX - 1, -1)
    tries = [*((entries, size) for size in sizes[:2]), *((brief, size) for size in sizes)]
    for chosen, size_px in tries:
        places = _flow(chosen, width, size_px)
        if all(row < rows for row, _, _ in places):
            return size_px, places
    return MIN_TEXT_PX, _flow(brief, width, MIN_TEXT_PX)


def paint_entries(
    ink: Ink, entries: Sequence[Entry], x: float, y: float, width: float, rows: int = 99, size_px: int | None = None
) -> int:
    """`y` is the middle of the first row. Entries beyond the last row are left out whole. Returns the rows used."""
    size_px, places = _fitted(tuple(entries), width, rows, size_px or _type_px(width))
    for row, offset, entry in places:
        if row < rows:
            _paint_entry(ink, entry, x + offset, y + row * LEGEND_HEIGHT, size_px)
    return min(max((row + 1 for row, _, _ in places), default=0), rows)


def _paint_tag(ink: Ink, text: str, role: str, x: float, y: float, size_px: int) -> float:
    width = _tag_width(text, size_px)
    ink.boxes((x, y - 6.5, width, 13), role, None, 3)
    ink.text(text, x + width / 2, y, size_px, f"on {role}", CENTRE)
    return width


def _paint_entry(ink: Ink, entry: Entry, x: float, y: float, size_px: int) -> None:
    match entry.kind:
        case "swatches":
            x += ink.text(entry.text, x, y, size_px) + 5
            for name, role in entry.items:
                width = _square_width(name, size_px) - 1.5
                if role:
                    ink.boxes((x, y - 6.5, width, 13), role, None, 3)
                ink.text(name, x + width / 2, y, min(size_px, 9), f"on {role}" if role else "muted", CENTRE)
                x += width + 1.5
        case "ramp":
            x += ink.text(entry.text, x, y, size_px) + 6
            x += ink.text("0", x, y, size_px, "muted") + 3
            for step in range(RAMP_STEPS):
                ink.cells(
                    [(x + step * _RAMP_PX / RAMP_STEPS, y - 3, _RAMP_PX / RAMP_STEPS + 0.3, 6)], f"{entry.role}{step}"
                )
            ink.text(entry.after, x + _RAMP_PX + 3, y, size_px, "muted")
        case "words":
            for word, meaning in entry.items:
                x += _paint_tag(ink, word, entry.role, x, y, size_px) + 3
                x += ink.text(meaning, x, y, size_px) + 8
        case "tag":
            ink.text(entry.text, x + _paint_tag(ink, entry.after, entry.role, x, y, size_px) + 4, y, size_px)
        case _:
            _paint_swatch(ink, entry, x, y)
            ink.text(entry.text, x + _SWATCH_PX + 4, y, size_px)


def _paint_swatch(ink: Ink, entry: Entry, x: float, y: float) -> None:
    rect, centre, role = np.array([[x, y - 5, _SWATCH_PX, 10]]), np.array([[x + _SWATCH_PX / 2, y]]), entry.role
    match entry.kind:
        case "line":
            ink.lines([(x, y, x + _SWATCH_PX, y)], role, entry.width_px)
        case "box":
            ink.boxes(rect, f"pale {role}", role, 2.5)
        case "speck":
            ink.boxes((x, y - 3.5, _SWATCH_PX, 7), *speck_style(role), 2)
        case "gpu":
            ink.boxes(rect, "gpu", "edge", 2.5)
        case "job":
            ink.cells(rect, role)
            paint_pattern(ink, rect, role)
        case "cell":
            ink.cells([(x + 5, y - 5, 8, 10)], role)
        case "dashed":
            ink.boxes(rect, None, role, 2.5, dashed=True)
        case "hatch":
            ink.hatch(rect, role, 5)
            ink.boxes(rect, None, role)
        case "ring":
            ink.discs(centre, 5, None, role, 2)
        case "dot":
            ink.discs(centre, 5, role, "text")
        case "pin":
            ink.discs(centre, 2.8, "text", "canvas")
        case "failed":
            paint_failure_badges(ink, centre)
        case _:
            ink.cells([(x, y - 2, _SWATCH_PX, 4)], "faint")
            ink.cells([(x, y - 2, 0.6 * _SWATCH_PX, 4)], "muted")
