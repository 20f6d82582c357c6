"""Forms of fields: one that holds a draft, and one that edits the document."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFormLayout, QWidget

from ....model import Scenario, ShardscopeError
from ....model.analysis.adapt import Adapted
from ....model.present.inspection.glossary import definition
from ...state.document import Document
from ...state.qt_objects import configured
from .fields import Field
from .number_box import NumberBox
from .widgets import Choice, Ticks, label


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

        editor: QCheckBox | Choice | NumberBox
        if field.is_tick_box:
            editor = configured(QCheckBox(field.title), accessibleName=field.title, clicked=chosen)
        elif field.unticked:
            editor = configured(Ticks(field.title, field.options, field.unticked).shrinkable(), activated=chosen)
        elif field.options:
            editor = configured(Choice(field.title, field.options).shrinkable(), activated=chosen)
        else:
            editor = NumberBox(field, changed)
            editor.entry.refused.connect(self.refused)
        if field.is_tick_box:
            self._layout.addRow(editor)
        else:
            self._layout.addRow(configured(label(field.title), toolTip=definition(field.key), buddy=editor), editor)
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
