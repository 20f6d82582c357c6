"""Form fields, each bound to one key of a scenario's tables."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFormLayout, QWidget

from ....model import Scenario, ShardscopeError
from ....model.analysis.adapt import Adapted
from ....model.present.inspection.glossary import definition
from ...state.document import Document
from ...state.qt_objects import configured
from .number_box import NumberBox
from .widgets import Choice, Ticks, label


class Field(NamedTuple):
    key: str
    title: str
    options: Sequence[tuple[Any, str]] = ()  # a choice; otherwise a number, or a tick box if `most` is True
    most: float | bool = 2**31 - 1
    least: float = 1
    decimals: int = 0
    suffix: str = ""
    doubles: bool = False  # the arrows go by powers of two
    unticked: str = ""  # any number of the options can be ticked, and with none it reads so


def named(*values: str) -> list[tuple[str, str]]:
    return [(value, value) for value in values]


class Form(QWidget):
    """`on_change` may refuse a value with a ShardscopeError."""

    refused = Signal(str)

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

        def chosen() -> None:
            try:
                changed()
            except ShardscopeError as error:
                self.refused.emit(str(error))

        if field.most is True:
            editor = configured(QCheckBox(field.title), accessibleName=field.title)
            editor.clicked.connect(chosen)
            self._layout.addRow(editor)
        else:
            if field.options:
                editor = (
                    Ticks(field.title, field.options, field.unticked)
                    if field.unticked
                    else Choice(field.title, field.options)
                ).shrinkable()
                editor.activated.connect(chosen)
            else:
                editor = NumberBox(field, changed)
                editor.entry.refused.connect(self.refused)
            title = label(field.title)
            title.setToolTip(definition(field.key))
            title.setBuddy(editor)
            self._layout.addRow(title, editor)
        editor.setToolTip(definition(field.key))
        self.editors[field.key] = editor

    def value(self, key: str) -> Any:
        editor = self.editors[key]
        return editor.isChecked() if isinstance(editor, QCheckBox) else editor.value()

    def values(self) -> dict[str, Any]:
        return {key: self.value(key) for key in self.editors}

    def show_values(self, values: dict[str, Any]) -> None:
        """A field without a value does not apply, and is hidden."""
        for key, editor in self.editors.items():
            self._layout.setRowVisible(editor, key in values)
            if key not in values:
                continue
            if isinstance(editor, Choice):
                editor.set_value(values[key])
            elif isinstance(editor, QCheckBox):
                editor.setChecked(values[key])
            else:
                editor.show_value(values[key])


class DocumentForm(Form):
    """Each field edits the document. `change` is given the field's key, its value and the scenario."""

    applied = Signal()

    def __init__(
        self, document: Document, fields: Sequence[Field], change: Callable[[str, Any, Scenario], Scenario | Adapted]
    ) -> None:
        def apply(field: Field, value: Any) -> None:
            document.apply(f"Change {field.title}", partial(change, field.key, value))
            self.applied.emit()

        super().__init__(fields, apply)
        self._document, self._change = document, change
        self.refused.connect(document.refused)
        for key, editor in self.editors.items():
            if isinstance(editor, NumberBox):
                editor.entry.textEdited.connect(partial(self._note_typing, key))
                editor.entry.settled.connect(document.forget_typing)

    def _note_typing(self, key: str, _text: str) -> None:
        try:
            self._document.note_typing(partial(self._change, key, self.editors[key].typed_value()))
        except ShardscopeError:
            self._document.forget_typing()
