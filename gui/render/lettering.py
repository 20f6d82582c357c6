"""Measures, wraps and fits text."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QFont, QFontMetricsF, QStaticText

from ...model.present.diagram.chips import Forms
from .typeface import SIZE_ADJUST, typeface_at

MIN_TEXT_PX = 8  # at least 6 pt in a figure
LINE_SPACING = 1.2


class Fit(NamedTuple):
    """How a label fits its room. A label has several forms, from the fullest to the briefest, each of some lines."""

    form: int
    size_px: int


def on_one_line(texts: Iterable[str]) -> Forms:
    return tuple((text,) for text in texts)


def shortened(text: str, letters: int) -> str:
    return text if len(text) <= letters else f"{text[: letters - 1]}…"


@lru_cache(maxsize=128)
def font_of(size_px: int, bold: bool = False) -> QFont:
    return typeface_at(round(size_px * SIZE_ADJUST), bold)


@lru_cache(maxsize=16384)
def text_width(text: str, size_px: int, bold: bool = False) -> float:
    return QFontMetricsF(font_of(size_px, bold)).horizontalAdvance(text)


@lru_cache(maxsize=128)
def text_height(size_px: int, bold: bool) -> float:
    return QFontMetricsF(font_of(size_px, bold)).height()


@lru_cache(maxsize=4096)
def static_text(text: str, size_px: int, bold: bool) -> QStaticText:
    prepared = QStaticText(text)
    prepared.setTextFormat(Qt.TextFormat.PlainText)
    prepared.prepare(font=font_of(size_px, bold))
    return prepared


def elided(text: str, width_px: float, size_px: int, bold: bool = False) -> str:
    return QFontMetricsF(font_of(size_px, bold)).elidedText(text, Qt.TextElideMode.ElideRight, width_px)


def wrapped(text: str, width_px: float, size_px: int, bold: bool = False, max_lines: int | None = None) -> list[str]:
    """What does not fit in `max_lines` is elided."""

    def is_too_wide(line: str) -> bool:
        return text_width(line, size_px, bold) > width_px

    lines: list[str] = []
    for paragraph in text.split("\n"):
        lines.append("")
        for word in paragraph.split():
            if lines[-1] and is_too_wide(f"{lines[-1]} {word}"):
                lines.append("")
            if not is_too_wide(word):
                lines[-1] = f"{lines[-1]} {word}".lstrip()
                continue
            for letter in word:  # scripts without spaces break anywhere
                if is_too_wide(lines[-1] + letter):
                    lines.append("")
                lines[-1] += letter
    if max_lines and len(lines) > max_lines:
        lines[max_lines - 1 :] = [elided(" ".join(lines[max_lines - 1 :]), width_px, size_px, bold)]
    return lines


@lru_cache(maxsize=8192)
def fitting(forms: Forms, width_px: int, height_px: int, size_px: int, bold: bool = False) -> Fit | None:
    """The first form that fits at a readable size, and that size."""
    for index, lines in enumerate(forms):
        for size in range(size_px, max(size_px * 2 // 3, MIN_TEXT_PX) - 1, -1):
            is_low_enough = len(lines) * size * LINE_SPACING - 1 <= height_px
            if is_low_enough and all(text_width(line, size, bold) <= width_px for line in lines):
                return Fit(index, size)
    return None


@lru_cache(maxsize=512)
def fitting_all(
    labels: tuple[Forms, ...], width_px: int, height_px: int, size_px: int, bold: bool = False
) -> Fit | None:
    """The first form, and the largest size, in which every one of the labels fits: parts alike are labelled alike."""
    for index in range(len(labels[0])):
        fits = [fitting(forms[index : index + 1], width_px, height_px, size_px, bold) for forms in labels]
        if all(fits):
            return Fit(index, min(fit.size_px for fit in fits if fit))
    return None
