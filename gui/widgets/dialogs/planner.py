"""The two studies that have settings of their own: the best layout, and the least of each system."""

from typing import Any

from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from ....model import Scenario, plan, size
from ....model.core.progress import Progress
from ....model.hardware.machine import find_machine, machine_ids
from ....model.present.charts.plan_chart import plan_chart
from ....model.present.studies.sizing import served_rate
from ....model.present.studies.study import Study
from ...state.document import Document
from ...state.qt_objects import configured
from ...state.view_state import ViewState
from ..panels.budget_inputs import BudgetInputs, price_key
from ..panels.fields import Field
from ..panels.forms import DocumentForm
from ..panels.widgets import Ticks, holding, label, row
from .studies import StudyDialog

_PINS_IN_A_ROW = 6
_DEGREE_PINS = {"tp": "TP", "pp": "PP", "dp": "DP", "ep": "EP"}
_TRAINING_PINS = _DEGREE_PINS | {
    "cp": "CP",
    "zero": "ZeRO",
    "vpp": "Chunks",
    "micro_batch": "Micro-batch",
    "recompute": "Recompute",
    "schedule": "Schedule",
}
_SERVING_PINS = _DEGREE_PINS | {"batch": "Load", "prefill": "Pools"}
_DEADLINE_KEYS = ("tokens", "days", "max_global_batch")
_RATE_FIELD = Field("request_rate", "Requests a second", minimum=0, maximum=1e9, decimals=2)


def _system_ticks(name: str, none_title: str) -> Ticks:
    ticks = Ticks(name, [(preset, find_machine(preset).title) for preset in machine_ids()], none_title)
    ticks.set_value(())
    return ticks.shrinkable()


def _planned(scenario: Scenario, progress: Progress, **arguments: Any) -> Study:
    found = plan(scenario, progress=progress, **arguments)
    return Study(found.summary, {}, found.table(), plan_chart(found), [report.scenario for report in found.rows])


def _offered_pins(scenario: Scenario) -> list[str]:
    return [*(_SERVING_PINS if scenario.job.is_serving else _TRAINING_PINS), "gpus_per_unit"]


class PlannerDialog(StudyDialog):
    is_billed = False

    def __init__(self, parent: QWidget, document: Document, state: ViewState) -> None:
        titles = _TRAINING_PINS | _SERVING_PINS | {"gpus_per_unit": "GPUs per unit"}
        self.pins = {key: configured(QCheckBox(title), accessibleName=f"Pin {title}") for key, title in titles.items()}
        self.megatron_only = QCheckBox("Only what Megatron-LM runs")
        self.batch_range = BudgetInputs(document, ("min_global_batch", "max_global_batch"))
        self.systems = _system_ticks("Other systems", "no other system")
        self._beside = holding(row(label("Beside"), self.systems, grows=self.systems))
        self._grid = QGridLayout()
        self._grid.addWidget(label("Keep:"), 0, 0)
        controls = self._grid, row(self.batch_range, self.megatron_only), self._beside
        super().__init__(parent, document, state, "Planner", _planned, *controls)
        for box in (*self.pins.values(), self.megatron_only):
            box.clicked.connect(self.run)
        self.systems.activated.connect(self.run)

    def show_controls(self, scenario: Scenario) -> None:
        is_serving, offered = scenario.job.is_serving, _offered_pins(scenario)
        for key, box in self.pins.items():
            self._grid.removeWidget(box)
            if key in offered:
                line, place = divmod(offered.index(key), _PINS_IN_A_ROW)
                self._grid.addWidget(box, line, place + 1, 1, 2 if key == "gpus_per_unit" else 1)
            box.setVisible(key in offered)
        for widget in (self.megatron_only, self.batch_range):
            widget.setVisible(not is_serving)
        self._beside.setVisible(is_serving)

    def arguments(self, scenario: Scenario) -> dict[str, Any]:
        pins = [key for key in _offered_pins(scenario) if self.pins[key].isChecked()]
        systems = self.systems.value() if scenario.job.is_serving else ()
        return {"pin": pins, "megatron_only": self.megatron_only.isChecked(), "systems": systems}


def _with_rate(key: str, rate: float, scenario: Scenario) -> Scenario:
    if not rate:
        return scenario.changed({"job": {key: None}})
    return scenario.changed({"job": {key: rate, "concurrency": None, "requests": None}})  # a job has one kind of load


class SizeDialog(StudyDialog):
    def __init__(self, parent: QWidget, document: Document, state: ViewState) -> None:
        self.systems = _system_ticks("Systems", "this system")
        self.systems.set_value([document.scenario.system.preset])
        self.inputs = BudgetInputs(document, [*_DEADLINE_KEYS, *map(price_key, machine_ids())])
        self.rate = DocumentForm(document, [_RATE_FIELD], _with_rate)
        systems = row(label("Systems"), self.systems, grows=self.systems)
        super().__init__(parent, document, state, "Size", size, systems, self.inputs, self.rate)
        self.systems.activated.connect(self.run)

    def _request_rate(self, scenario: Scenario) -> float | None:
        if not scenario.job.is_serving:
            return None
        return scenario.job.request_rate or served_rate(self._document.report)

    def show_controls(self, scenario: Scenario) -> None:
        is_serving, prices = scenario.job.is_serving, [price_key(system) for system in self.systems.value()]
        self.inputs.show_only(prices if is_serving else [*_DEADLINE_KEYS, *prices])
        self.rate.show_values({"request_rate": self._request_rate(scenario) or 0} if is_serving else {})

    def arguments(self, scenario: Scenario) -> dict[str, Any]:
        return {"systems": self.systems.value(), "request_rate": self._request_rate(scenario)}
