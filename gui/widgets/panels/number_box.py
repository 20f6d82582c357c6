"""A number field that reads all of what is typed, or refuses it. Qt's own drops the keys that it does not expect."""

import re
from collections.abc import Callable
from decimal import Decimal
from string import digits
from typing import Any

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QAbstractSpinBox

from ....model import ShardscopeError
from ....model.core.errors import quoted
from ...state.entry import Entry
from .fields import Field

_NUMBER = re.compile(r"(-?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:e[+-]?\d{1,2})?) ?([km]?)", re.ASCII)
_MULTIPLES = {"": 1, "k": 1024, "m": 1024**2}


def read_number(text: str, field: Field) -> float:
    """As in a context of 32k, k is 1,024. A whole number has no decimal point: 1.000 is a thousand to many."""
    match = _NUMBER.fullmatch(text.strip().lower())
    if not match or (match[2] and field.decimals):
        examples = "2 or 0.5" if field.decimals else "4096 or 32k"
        raise ShardscopeError(f"{quoted(text)} is not a number. Write it like {examples}.")
    value = Decimal(match[1].replace(",", "")) * _MULTIPLES[match[2]]
    has_bare_point = "." in match[1] and "e" not in match[1] and not match[2]
    if not field.decimals and (has_bare_point or value != int(value)):
        raise ShardscopeError(f"{quoted(text)} is not a whole number. Write it like 1024, 1,024 or 1k.")
    if not field.minimum <= float(value) <= field.maximum:
        raise ShardscopeError(f"{quoted(text)} is out of range: from {field.minimum:,.10g} to {field.maximum:,.10g}.")
    return float(value) if field.decimals else int(value)


def _next_power_of_two(value: int, is_up: bool) -> int:
    """Down from 1 it is 0."""
    return 2 ** value.bit_length() if is_up else 2 ** (value - 1).bit_length() // 2


class NumberBox(QAbstractSpinBox):
    def __init__(self, field: Field, on_change: Callable[[], Any]) -> None:
        super().__init__()
        self._field, self._on_change = field, on_change
        self._value, self._suffix = field.minimum, field.suffix
        self.entry = Entry(field.title, self._take, digits + "." if field.decimals else digits)
        self.setLineEdit(self.entry)
        self.setAccessibleName(field.title)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumWidth(48)
        self.editingFinished.connect(self.entry.commit)
        self.entry.cursorPositionChanged.connect(self._keep_cursor_before_suffix)
        self.show_value(field.minimum)

    def value(self) -> float:
        return self._value

    def typed_value(self) -> float:
        return read_number(self.entry.text().strip().removesuffix(self._suffix.strip()).strip(), self._field)

    def show_value(self, value: float) -> None:
        """The maximum limits what can be typed. A larger value that a file or a default gives is shown as it is."""
        value = max(value, self._field.minimum)
        self._value = value if self._field.decimals else round(value)
        self.entry.show_value(self._text_of(self._value))

    def set_suffix(self, suffix: str) -> None:
        self._suffix = suffix
        self.show_value(self._value)

    def enter(self, value: float) -> None:
        self.entry.enter(self._text_of(value))

    def _within_range(self, value: float) -> float:
        return min(max(value, self._field.minimum), self._field.maximum)

    def _text_of(self, value: float) -> str:
        return f"{value:.7g}{self._suffix}" if self._field.decimals else f"{value:.0f}{self._suffix}"

    def _take(self, _text: str) -> None:
        before, self._value = self._value, self.typed_value()
        try:
            if self._value != before:
                self._on_change()
        except ShardscopeError:
            self._value = before
            raise
        self.show_value(self._value)

    def _keep_cursor_before_suffix(self) -> None:
        text = self.entry.text()
        end = len(text.removesuffix(self._suffix))
        if self.entry.cursorPosition() > end and not self.entry.hasSelectedText():
            self.entry.setCursorPosition(end)

    def stepEnabled(self) -> QAbstractSpinBox.StepEnabledFlag:
        flags = self.StepEnabledFlag.StepNone
        if self._value < self._field.maximum:
            flags |= self.StepEnabledFlag.StepUpEnabled
        if self._value > self._field.minimum:
            flags |= self.StepEnabledFlag.StepDownEnabled
        return flags

    def stepBy(self, steps: int) -> None:
        if not self.entry.commit():
            return
        if self._field.doubles and self._value >= 1:
            value = _next_power_of_two(int(self._value), is_up=steps > 0)
        else:
            value = self._value + steps * (0.1 if self._field.decimals else 1)
        self.enter(self._within_range(round(value, 6)))
        self.selectAll()

    def sizeHint(self) -> QSize:
        return super().sizeHint() + QSize(self.fontMetrics().horizontalAdvance(self._text_of(self._field.maximum)), 0)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.hasFocus():
            super().wheelEvent(event)
        else:
            event.ignore()
