"""Text fields for keys of [budget]. An empty one leaves its key at the default."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QGridLayout, QWidget

from ....model import Scenario
from ....model.core.units import parse_count, without_currency
from ....model.hardware.system import System
from ....model.scenario.prices import gpu_name, price_changes
from ...state.document import Document
from ...state.entry import Entry
from ...state.qt_objects import configured
from .widgets import label

_PRICE_OF = "price of "  # and then a preset
_INPUTS = {
    "tokens": ("Tokens", "such as 1.4T"),
    "days": ("Days", "such as 60"),
    "price_per_gpu_hour": ("Price of a GPU-hour", "in any currency"),
    "storage_GBps": ("Storage rate, GB/s", "for checkpoints"),
    "gpu_hours_between_failures": ("GPU-hours between failures", "as for Llama 3"),
    "restart_s": ("Restart, s", "the usual"),
    "checkpoint_interval_s": ("Checkpoint every, s", "the best"),
    "spares": ("Spare boxes or trays", "enough"),
    "repair_hours": ("Repair, hours", "the usual"),
    "min_global_batch": ("Least global batch", "the job's"),
    "max_global_batch": ("Largest global batch", "the job's"),
}
_COLUMNS = 3


def price_key(preset: str) -> str:
    return _PRICE_OF + preset


def _with_input(key: str, text: str, scenario: Scenario) -> Scenario:
    value = parse_count(without_currency(text) if key.startswith("price") else text) if text.strip() else None
    if key.startswith(_PRICE_OF):
        return scenario.changed({"budget": price_changes(scenario, {key.removeprefix(_PRICE_OF): value})})
    return scenario.changed({"budget": {key: int(value) if value is not None and value % 1 == 0 else value}})


def _text_of(key: str, scenario: Scenario) -> str:
    if key.startswith(_PRICE_OF):
        budget = scenario.budget
        prices = {**dict(budget.other_prices), gpu_name(scenario.system): budget.price_per_gpu_hour}
        value = prices.get(gpu_name(System(key.removeprefix(_PRICE_OF))))
    else:
        value = getattr(scenario.budget, key)
    if value is None:
        return ""
    return f"{value / 1e12:.12g}T" if value >= 1e11 else f"{value:.12g}"


class BudgetInputs(QWidget):
    """`keys` are all that it may ever show."""

    def __init__(self, document: Document, keys: Sequence[str]) -> None:
        super().__init__()
        self._document, self._grid = document, configured(QGridLayout(self), horizontalSpacing=6, verticalSpacing=2)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self.entries: dict[str, Entry] = {}
        self._titles: dict[str, QWidget] = {}
        for key in keys:
            self._add(key)
        self.show_only(keys)
        document.changed.connect(self._refresh)

    def _add(self, key: str) -> None:
        title, hint = _INPUTS.get(key) or (f"{System(key.removeprefix(_PRICE_OF)).box.title}, a GPU-hour", "a price")
        document = self._document
        entry = Entry(title, lambda text: document.apply("Change the budget", partial(_with_input, key, text)))
        entry.textEdited.connect(lambda text: document.note_typing(partial(_with_input, key, text)))
        entry.settled.connect(document.forget_typing)
        entry.refused.connect(document.refused)
        entry.setPlaceholderText(hint)
        self.entries[key], self._titles[key] = entry, label(title, wraps=True)

    def show_only(self, keys: Sequence[str]) -> None:
        self._shown = keys
        order = [*keys, *(key for key in self.entries if key not in keys)]
        for place, key in enumerate(order):
            line, column = divmod(place, _COLUMNS)
            for offset, widget in enumerate((self._titles[key], self.entries[key])):
                self._grid.addWidget(widget, 2 * line + offset, column)
                widget.setVisible(key in keys)
        self._refresh()

    def _refresh(self) -> None:
        for key in self._shown:
            self.entries[key].show_value(_text_of(key, self._document.scenario))
            if key.endswith("global_batch"):
                batch = self._document.scenario.job.global_batch
                self.entries[key].setPlaceholderText(f"the job's {batch:,}" if batch else "the job's")
