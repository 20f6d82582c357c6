"""The page that a schematic is laid out for, and the shapes that are put on it. Every length is in pixels."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...network.parts import Element
from ..diagram.link_classes import Technology
from ..diagram.wires import Point, Rect, middle

Measure = Callable[[str, int, bool], float]  # the width of a text, at a size, bold or not
LEFT, CENTRE, RIGHT = 0.0, 0.5, 1.0
LINE_EM = 1.25
_BREAK = re.compile(r"(?<!×) (?!×|[GT]i?[Bb]\b)")  # a count keeps its sign, and a figure its unit


class Page(NamedTuple):
    width_px: float
    measure: Measure
    height_px: float = math.inf  # a wish: type shrinks to meet it, but never below the minimum
    min_text_px: int = 8
    max_text_px: int = 14


class Part(NamedTuple):
    id: str
    title: str
    kind: str  # a kind of part or switch; or pod, group, unit, tray, fold, lot, cell or bus
    rect: Rect
    fill: str | None
    outline: str | None
    elements: tuple[Element, ...] = ()
    is_stack: bool = False  # it stands for several alike


class Link(NamedTuple):
    source: str
    target: str  # empty for a cable that leads nowhere
    points: tuple[Point, ...]
    technology: Technology
    colour: str
    weight: float = 1.0  # times the technology's width
    elements: tuple[Element, ...] = ()


class Label(NamedTuple):
    text: str
    rect: Rect
    size_px: int
    colour: str = "text"
    bold: bool = False


class Mark(NamedTuple):
    kind: str  # a kind of difference; or fold, unfold or dot
    x: float
    y: float
    radius_px: float
    colour: str = ""


class Sheet:
    """`em` is the size of its type, by which all else is spaced."""

    def __init__(self, page: Page, em: int) -> None:
        self.em = em
        self.small_px = max(round(0.88 * em), page.min_text_px)
        self.title_px = round(1.1 * em)
        self.line_px = LINE_EM * em
        self._measure = page.measure
        self.parts: list[Part] = []
        self.links: list[Link] = []
        self.labels: list[Label] = []
        self.marks: list[Mark] = []
        self.keys: list[Link] = []  # the stroke beside the label of each class of link

    def width(self, text: str, bold: bool = False, size_px: int = 0) -> float:
        return self._measure(text, size_px or self.em, bold)

    def label(
        self,
        text: str,
        x: float,
        y: float,
        colour: str = "text",
        align: float = LEFT,
        bold: bool = False,
        size: int = 0,
    ) -> Label:
        """Centred on y."""
        size = size or self.em
        width = self._measure(text, size, bold)
        return Label(text, (x - align * width, y - 0.6 * size, width, 1.2 * size), size, colour, bold)

    def write(
        self,
        text: str,
        x: float,
        y: float,
        colour: str = "text",
        align: float = LEFT,
        bold: bool = False,
        size: int = 0,
    ) -> Rect:
        self.labels.append(self.label(text, x, y, colour, align, bold, size))
        return self.labels[-1].rect

    def first_fitting(self, forms: Iterable[str], width: float, bold: bool = False, size_px: int = 0) -> str:
        return next((form for form in forms if self.width(form, bold, size_px) <= width), "")

    def alike(
        self, rects: Sequence[Sequence[float]], forms: Sequence[Sequence[str]], colour: str, margin_em: float
    ) -> list[Label]:
        """For each rect, the fullest of its forms that every one of them has room for. A number needs no margin."""
        for texts in zip(*forms, strict=False):
            margin, pairs = self.em * (0.05 if texts[0].isdigit() else margin_em), list(zip(texts, rects, strict=True))
            if all(self.width(text, False, self.small_px) + margin <= rect[2] for text, rect in pairs):
                return [self.label(text, *middle(rect), colour, CENTRE, size=self.small_px) for text, rect in pairs]
        return []

    def name_alike(self, rects: Sequence[Rect], forms: Sequence[Sequence[str]], colour: str = "text") -> None:
        self.labels += self.alike(rects, forms, colour, 0.35)

    def elided(self, text: str, width: float, bold: bool = False) -> str:
        if self.width(text, bold) <= width:
            return text
        kept = text[: int(4 * width / self.em)]
        while kept and self.width(f"{kept}…", bold) > width:
            kept = kept[:-1]
        return f"{kept.rstrip()}…"

    def wrapped(self, phrases: Iterable[str], width: float, bold: bool = False) -> list[str]:
        """Lines break between phrases, and within one only if it is too long for a line."""
        lines: list[str] = []
        for phrase in phrases:
            for piece in [phrase] if self.width(phrase, bold) <= width else _BREAK.split(phrase):
                if lines and self.width(f"{lines[-1]} {piece}", bold) <= width:
                    lines[-1] += f" {piece}"
                else:
                    lines.append(self.elided(piece, width, bold))
        return lines


def packed(
    wishes: Sequence[float], widths: Sequence[float], left: float, right: float, weights: Sequence[float] = ()
) -> list[float]:
    """Centres for things in a row, in order, as near their wishes as they can be without overlapping."""
    offsets, total = [], 0.0
    for width in widths:
        offsets.append(total + width / 2)
        total += width
    runs: list[tuple[float, float, int]] = []  # neighbours that push one another move as one: shift, weight, number
    for wish, offset, weight in zip(wishes, offsets, weights or [1.0] * len(wishes), strict=True):
        shift, count = wish - offset, 1
        while runs and runs[-1][0] > shift:
            earlier, its_weight, its_count = runs.pop()
            shift = (shift * weight + earlier * its_weight) / (weight + its_weight)
            weight, count = weight + its_weight, count + its_count
        runs.append((shift, weight, count))
    shifts = [max(min(shift, right - total), left) for shift, _, count in runs for _ in range(count)]
    return [shift + offset for shift, offset in zip(shifts, offsets, strict=True)]


def spread(count: int, left: float, right: float) -> list[float]:
    """The centres of so many equal columns."""
    return [left + (i + 0.5) * (right - left) / count for i in range(count)]


def rounded(points: Sequence[Point], radius: float) -> tuple[Point, ...]:
    """A path of level and upright runs, with its corners taken in three short steps."""
    path = [points[0]]
    for (x0, y0), (x, y), (x1, y1) in zip(points, points[1:], points[2:], strict=False):
        before, after = math.hypot(x - x0, y - y0), math.hypot(x1 - x, y1 - y)
        reach = min(radius, before / 2, after / 2)
        if reach < 0.5:
            path.append((x, y))
            continue
        back, on = ((x0 - x) / before, (y0 - y) / before), ((x1 - x) / after, (y1 - y) / after)
        for a, b in ((1, 0), (0.5, 0.134), (0.134, 0.5), (0, 1)):  # a quarter circle, every 30 degrees
            path.append((x + reach * (a * back[0] + b * on[0]), y + reach * (a * back[1] + b * on[1])))
    return (*path, points[-1])
