"""System, model and job: presets first, detail folded."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QScrollArea

from ....model import Scenario
from ....model.analysis.adapt import Adapted, with_free_leaves, with_model, with_system, with_system_preset
from ....model.core.records import merged
from ....model.core.units import plural
from ....model.hardware.gpu import find_gpu, gpu_ids
from ....model.hardware.machine import find_machine, machine_ids
from ....model.hardware.workstation import MAX_CARDS, WORKSTATION
from ....model.present.inspection.model_facts import model_line
from ....model.present.inspection.model_list import listed_models
from ....model.present.inspection.settings import fabric_settings, job_settings
from ....model.workload.model_config import model_ids, preset_shape
from ...state.document import Document
from ...state.qt_objects import configured
from .fields import DocumentForm, Field, named
from .job_fields import JOB_FIELDS, MORE_FIELDS, RANK_ORDERS, with_job_setting
from .widgets import Choice, action_button, column, folded, holding, label, row

_OWN = "\0"  # stands for a system or model that is not a preset
_MORE = "\1"
_FABRIC_FIELDS = [
    Field("kind", "Network", [("infiniband", "InfiniBand"), ("spectrum-x", "Spectrum-X"), ("tcp", "Plain TCP")]),
    Field("nic_gbps", "NIC rate", most=12800, least=1, suffix=" Gb/s"),
    Field("nics", "NICs a host", most=16),
    Field("oversubscription", "Oversubscribed", most=64, decimals=2, suffix=" : 1"),
]


def _with_count(key: str, value: Any, scenario: Scenario) -> Adapted:
    return with_system(scenario, with_free_leaves(scenario.to_dict()["system"]) | {key: value})


def _with_fabric_setting(key: str, value: Any, scenario: Scenario) -> Adapted:
    return with_system(scenario, merged(scenario.to_dict()["system"], {"fabric": {key: value}}))


class SetupPanel(QScrollArea):
    def __init__(self, document: Document, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        configured(self, widgetResizable=True, frameShape=QFrame.Shape.NoFrame, accessibleName="Setup")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._document = document
        self.system = Choice("System", on_choice=self.choose_system).shrinkable()
        cards = (
            Field("gpu", "Card", [(name, find_gpu(name).name) for name in gpu_ids()]),
            Field("cards", "Cards", most=MAX_CARDS),
        )
        self.count = DocumentForm(document, [Field("count", "Count", most=131072), *cards], _with_count)
        self.fabric = DocumentForm(document, _FABRIC_FIELDS, _with_fabric_setting)
        self._fabric_part = holding(folded("Fabric", self.fabric))
        self.model = Choice("Model", on_choice=self.choose_model).shrinkable()
        self.job, self.more = (DocumentForm(document, fields, with_job_setting) for fields in (JOB_FIELDS, MORE_FIELDS))
        self._model_line, self._usage = label(role="muted", wraps=True), label(role="muted")
        self._warnings = label(role="warning", wraps=True)
        self._job_part = holding(
            column(
                row(label("JOB", "heading"), None, self._link(actions["add_job"])),
                self.job,
                row(self._usage, None, action_button(actions["fill"])),
                folded("More settings", self.more),
                spacing=4,
            )
        )
        self.jobs = Choice("Job", on_choice=document.select_job).shrinkable()
        job_links = self._link(actions["rename_job"]), self._link(actions["remove_job"])
        self._jobs_part = holding(
            column(row(label("JOBS", "heading"), None, *job_links, spacing=0), self.jobs, spacing=4)
        )
        content = column(
            row(
                label("SYSTEM", "heading"),
                None,
                self._link(actions["build"]),
                self._link(actions["spec_sheet"]),
                spacing=0,
            ),
            self.system,
            self.count,
            self._fabric_part,
            self._jobs_part,
            row(label("MODEL", "heading"), None, self._link(actions["edit_shape"])),
            self.model,
            self._model_line,
            self._job_part,
            self._warnings,
            None,
            margins=(10, 2, 8, 8),
            spacing=4,
        )
        self.setWidget(holding(content))
        document.changed.connect(self.refresh)
        document.refused.connect(self.refresh)
        self.refresh()

    @staticmethod
    def _link(action: QAction) -> Any:
        widget = action_button(action)
        widget.setProperty("role", "flat")
        return widget

    def refresh(self) -> None:
        report, scenario = self._document.report, self._document.scenario
        cluster, shape = report.cluster, scenario.model
        is_own = not scenario.system.preset or bool(scenario.system.others)
        systems = [(name, find_machine(name).title) for name in machine_ids()]
        self.system.set_options(
            systems
            + [(_OWN, cluster.wiring.title if scenario.system.others else cluster.wiring.machine.title)] * is_own
        )
        self.system.set_value(_OWN if is_own else scenario.system.preset)
        box, is_workstation = scenario.system.box, scenario.system.preset == WORKSTATION
        self.count.show_values(
            {"gpu": box.gpu, "cards": box.parts.gpu} if is_workstation else {"count": scenario.system.count}
        )
        self._fabric_part.setVisible(bool(box.parts.nic))
        self.count.editors["count"].set_suffix(
            " " + plural(scenario.system.count, cluster.wiring.machine.count_noun).split(" ", 1)[1]
        )
        self.fabric.show_values(fabric_settings(report))
        self._jobs_part.setVisible(bool(scenario.jobs))
        self.jobs.set_options(enumerate(scenario.job_names))
        self.jobs.set_value(scenario.selected)
        self._list_models(is_whole=False)
        self._model_line.setText(model_line(shape) if shape else "")
        self._job_part.setVisible(shape is not None)
        self.more.editors["rank_order"].set_options(named(*dict.fromkeys([*RANK_ORDERS, scenario.job.rank_order])))
        for form in (self.job, self.more):
            form.show_values(job_settings(report))
        self._usage.setText(f"{report.gpus:,} of {cluster.devices:,} {'devices' if cluster.splits else 'GPUs'}")
        self._warnings.setText("\n\n".join(report.warnings))

    def _list_models(self, is_whole: bool) -> None:
        shape, names = self._document.scenario.model, listed_models(is_whole)
        is_preset = shape is not None and shape.preset in model_ids() and shape == preset_shape(shape.preset)
        options: list[tuple[str | None, str]] = [(name, preset_shape(name).title) for name in names]
        if shape and not (is_preset and shape.preset in names):
            is_changed = shape.preset in model_ids() and not is_preset
            options.append((_OWN, shape.title + " (changed)" * is_changed))
        self.model.set_options([*options, *[(_MORE, "More models…")] * (not is_whole), (None, "None: topology only")])
        self.model.set_value(shape and (shape.preset if is_preset and shape.preset in names else _OWN))

    def choose_system(self, preset: str) -> None:
        system = self._document.scenario.system
        if preset != _OWN and (preset != system.preset or system.others):
            self._document.edit("Change the system", lambda scenario: with_system_preset(scenario, preset))

    def choose_model(self, preset: str | None) -> None:
        if preset == _MORE:
            self._list_models(is_whole=True)
            self.model.showPopup()
        elif preset != _OWN:
            self._document.edit(
                "Change the model",
                lambda scenario: with_model(scenario, preset_shape(preset) if preset else None),
            )
