"""Measures, wraps and fits text."""

from functools import lru_cache

from PySide6.QtCore import Qt
from PySide6.QtGui import QFont, QFontMetricsF, QStaticText

from ...model.present.diagram.chips import Forms
from .typeface import SIZE_ADJUST, typeface_at

MIN_TEXT_PX = 8  # at least 6 pt in a figure
LINE_SPACING = 1.2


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


def wrapped(text: str, width_px: float, size_px: int, bold: bool = False) -> list[str]:
    lines: list[str] = []
    for paragraph in text.split("\n"):
        lines.append("")
        for word in paragraph.split():
            if lines[-1] and text_width(f"{lines[-1]} {word}", size_px, bold) > width_px:
                lines.append("")
            for letter in f" {word}" if lines[-1] else word:  # scripts without spaces break anywhere
                if (
                    text_width(word, size_px, bold) > width_px
                    and text_width(lines[-1] + letter, size_px, bold) > width_px
                ):
                    lines.append("")
                lines[-1] += letter
    return lines


@lru_cache(maxsize=8192)
def fitting(forms: Forms, width_px: int, height_px: int, size_px: int, bold: bool = False) -> tuple[int, int] | None:
    """The first form that fits at a readable size, and that size."""
    for index, lines in enumerate(forms):
        for size in range(size_px, max(size_px * 2 // 3, MIN_TEXT_PX) - 1, -1):
            if len(lines) * size * LINE_SPACING - 1 <= height_px and all(
                text_width(t, size, bold) <= width_px for t in lines
            ):
                return index, size
    return None


@lru_cache(maxsize=512)
def fitting_all(
    labels: tuple[Forms, ...], width_px: int, height_px: int, size_px: int, bold: bool = False
) -> tuple[int, int] | None:
    """The first form, and the largest size, in which every one of the labels fits: parts alike are labelled alike."""
    for index in range(len(labels[0])):
        fits = [fitting(forms[index : index + 1], width_px, height_px, size_px, bold) for forms in labels]
        if all(fits):
            return index, min(fit[1] for fit in fits if fit)
    return None
