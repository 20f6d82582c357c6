"""Form fields, each bound to one key of a scenario's tables."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import QLocale, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QFormLayout, QWidget

from ...model.inspection.glossary import definition
from ..qt_objects import configured
from .widgets import Choice, label


class Field(NamedTuple):
    key: str
    title: str
    options: Sequence[tuple[Any, str]] = ()  # a choice; otherwise a number, or a tick box if `most` is True
    most: float | bool = 2**31 - 1
    least: float = 1
    decimals: int = 0
    suffix: str = ""
    doubles: bool = False  # the arrows go by powers of two


def named(*values: str) -> list[tuple[str, str]]:
    return [(value, value) for value in values]


class NumberBox(QDoubleSpinBox):
    def __init__(self, field: Field) -> None:
        super().__init__()
        configured(
            self, accessibleName=field.title, decimals=field.decimals, keyboardTracking=False, suffix=field.suffix
        )
        self.setRange(field.least, field.most)
        self.setLocale(QLocale.c())
        self.setSingleStep(0.1 if field.decimals else 1)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumWidth(48)
        self._doubles = field.doubles

    def stepBy(self, steps: int) -> None:
        if self._doubles and self.value() >= 1:
            value = int(self.value())
            self.setValue(2 ** value.bit_length() if steps > 0 else 2 ** (value - 1).bit_length() // 2)
        else:
            super().stepBy(steps)

    def textFromValue(self, val: float) -> str:
        return f"{val:.{self.decimals()}f}".rstrip("0").rstrip(".") if self.decimals() else f"{val:.0f}"

    def wheelEvent(self, event: QWheelEvent) -> None:
        super().wheelEvent(event) if self.hasFocus() else event.ignore()


class Form(QWidget):
    def __init__(self, fields: Sequence[Field], on_change: Callable[[Field, Any], Any] = lambda *_: None) -> None:
        super().__init__()
        self._layout = QFormLayout(self, horizontalSpacing=8, verticalSpacing=3)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.editors: dict[str, Any] = {}
        for field in fields:
            self._add(field, on_change)

    def _add(self, field: Field, on_change: Callable[[Field, Any], Any]) -> None:
        def changed() -> None:
            on_change(field, self.value(field.key))

        if field.most is True:
            editor = configured(QCheckBox(field.title), accessibleName=field.title)
            editor.clicked.connect(changed)
            self._layout.addRow(editor)
        else:
            editor = Choice(field.title, field.options).shrinkable() if field.options else NumberBox(field)
            (editor.activated if isinstance(editor, Choice) else editor.valueChanged).connect(changed)
            title = label(field.title)
            title.setToolTip(definition(field.key))
            title.setBuddy(editor)
            self._layout.addRow(title, editor)
        editor.setToolTip(definition(field.key))
        self.editors[field.key] = editor

    def value(self, key: str) -> Any:
        editor = self.editors[key]
        if isinstance(editor, NumberBox):
            return editor.value() if editor.decimals() else int(editor.value())
        return editor.isChecked() if isinstance(editor, QCheckBox) else editor.value()

    def values(self) -> dict[str, Any]:
        return {key: self.value(key) for key in self.editors}

    def show_values(self, values: dict[str, Any]) -> None:
        """A field without a value does not apply, and is hidden."""
        for key, editor in self.editors.items():
            self._layout.setRowVisible(editor, key in values)
            if key in values:
                editor.blockSignals(True)
                setter = (
                    editor.set_value
                    if isinstance(editor, Choice)
                    else editor.setChecked
                    if isinstance(editor, QCheckBox)
                    else editor.setValue
                )
                setter(values[key])
                editor.blockSignals(False)
