"""System, model and job: presets first, detail folded."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QLayout, QScrollArea, QWidget

from ....model import Report, Scenario
from ....model.analysis.adapt import Adapted, with_free_leaves, with_model, with_system, with_system_preset
from ....model.core.records import merged
from ....model.core.units import plural
from ....model.hardware.gpu import find_gpu, gpu_ids
from ....model.hardware.machine import find_machine, machine_ids
from ....model.hardware.workstation import MAX_CARDS, WORKSTATION
from ....model.present.inspection.layout_words import batch_words, layout_sentence, memory_words
from ....model.present.inspection.model_facts import model_line
from ....model.present.inspection.model_list import listed_models
from ....model.present.inspection.settings import fabric_settings, job_settings
from ....model.workload.model_table import model_ids, preset_shape
from ...state.document import Document
from ...state.qt_objects import configured
from .advice import AdvicePanel
from .fields import Field, named
from .forms import DocumentForm
from .job_fields import FOLDED_FIELDS, MAIN_FIELDS, RANK_ORDERS, with_job_setting
from .widgets import Choice, Fold, action_button, column, holding, label, row

_OWN = "\0"  # stands for a system or model that is not a preset
_MORE = "\1"  # the last entry of a list, which leads on to more
_FABRIC_FIELDS = [
    Field("kind", "Kind", [("infiniband", "InfiniBand"), ("spectrum-x", "Spectrum-X"), ("tcp", "Plain TCP")]),
    Field("nic_gbps", "NIC rate", maximum=12800, suffix=" Gb/s"),
    Field("nics", "NICs a host", maximum=16),
    Field("oversubscription", "Oversubscribed", maximum=64, decimals=2, suffix=" : 1"),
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
        self._document, self._actions = document, actions
        self._had_fitted = True
        self.advice = AdvicePanel(document)
        self._suggestions = Fold("Suggestions", holding(column(self.advice)))  # which hides itself in a drag
        self._warnings = label(role="warning", wraps=True)
        parts = self._system_part(), self._jobs_part(), self._model_part(), self._job_part()
        self.setWidget(
            holding(column(*parts, self._warnings, self._suggestions, None, margins=(10, 2, 8, 8), spacing=4))
        )
        self.folds = {fold.title: fold for fold in self.findChildren(Fold)}
        document.changed.connect(self.refresh)
        document.refused.connect(self.refresh)
        for form in self._job_forms:  # an edit that changes nothing must not stay on show
            form.applied.connect(self.refresh)
        self.refresh()

    def _heading(self, title: str, *commands: str) -> QLayout:
        return row(label(title, "heading"), None, *map(self._link, commands), spacing=0)

    def _link(self, command: str) -> QWidget:
        link = action_button(self._actions[command])
        link.setProperty("role", "flat")
        return link

    def _system_part(self) -> QLayout:
        self.system = Choice("System", on_choice=self.choose_system).shrinkable()
        fields = [
            Field("count", "Count", maximum=131072),
            Field("gpu", "Card", [(name, find_gpu(name).name) for name in gpu_ids()]),
            Field("cards", "Cards", maximum=MAX_CARDS),
        ]
        self.count = DocumentForm(self._document, fields, _with_count)
        self.fabric = DocumentForm(self._document, _FABRIC_FIELDS, _with_fabric_setting)
        self._network = Fold("Network", self.fabric)
        return column(self._heading("SYSTEM", "spec_sheet"), self.system, self.count, self._network, spacing=4)

    def _jobs_part(self) -> QWidget:
        self.jobs = Choice("Job", on_choice=self._document.select_job).shrinkable()
        self._several_jobs = holding(column(self._heading("JOBS", "rename_job", "remove_job"), self.jobs, spacing=4))
        return self._several_jobs

    def _model_part(self) -> QLayout:
        self.model = Choice("Model", on_choice=self.choose_model).shrinkable()
        self._model_line = label(role="muted", wraps=True)
        return column(self._heading("MODEL", "edit_shape"), self.model, self._model_line, spacing=4)

    def _job_part(self) -> QWidget:
        main = DocumentForm(self._document, MAIN_FIELDS, with_job_setting)
        folded = {title: DocumentForm(self._document, each, with_job_setting) for title, each in FOLDED_FIELDS.items()}
        self._job_forms = [main, *folded.values()]
        self.editors = {key: editor for form in self._job_forms for key, editor in form.editors.items()}
        self._layout_line, self._usage = label(role="muted", wraps=True), label(role="muted", wraps=True)
        usage = row(self._usage, self._link("fill"), grows=self._usage)
        folds = [Fold(title, form) for title, form in folded.items()]
        self._job = holding(column(self._heading("JOB"), main, self._layout_line, usage, *folds, spacing=4))
        return self._job

    def refresh(self) -> None:
        report, scenario = self._document.report, self._document.scenario
        self._show_system(report)
        self._several_jobs.setVisible(bool(scenario.jobs))
        self.jobs.set_options(enumerate(scenario.job_names))
        self.jobs.set_value(scenario.selected)
        self._list_models(is_whole=False)
        self._model_line.setText(model_line(scenario.model) if scenario.model else "")
        self._show_job(report)
        self._warnings.setText("\n\n".join(report.warnings))
        self._warnings.setVisible(bool(report.warnings))

    def _show_system(self, report: Report) -> None:
        system, wiring = report.scenario.system, report.cluster.wiring
        options = [(name, find_machine(name).title) for name in machine_ids()]
        is_own = not system.preset or bool(system.others)
        if is_own:
            options.append((_OWN, wiring.title if system.others else wiring.machine.title))
        self.system.set_options([*options, (_MORE, "Build your own…")])
        self.system.set_value(_OWN if is_own else system.preset)
        if system.preset == WORKSTATION:
            self.count.show_values({"gpu": system.box.gpu, "cards": system.box.parts.gpu})
        else:
            self.count.show_values({"count": system.count})
        _, _, noun = plural(system.count, wiring.machine.count_noun).partition(" ")
        self.count.editors["count"].set_suffix(f" {noun}")
        self._network.setVisible(bool(system.box.parts.nic))
        self.fabric.show_values(fabric_settings(report))

    def _show_job(self, report: Report) -> None:
        scenario, cluster = report.scenario, report.cluster
        for part in (self._job, self._suggestions):
            part.setVisible(scenario.model is not None)
        self.editors["rank_order"].set_options(named(*dict.fromkeys([*RANK_ORDERS, scenario.job.rank_order])))
        settings = job_settings(report)
        for form in self._job_forms:
            form.show_values(settings)
        self._layout_line.setText(layout_sentence(report))
        self.folds["Batch"].summary.setText(batch_words(report))
        self.folds["Memory"].summary.setText(memory_words(report))
        self._usage.setText(f"{report.gpus:,} of {cluster.devices:,} {'devices' if cluster.splits else 'GPUs'}")
        fits = report.fits or scenario.model is None
        if self._had_fitted and not fits:  # the suggestions are then ways to make it fit
            self._suggestions.set_open(True)
        self._had_fitted = fits

    def _list_models(self, is_whole: bool) -> None:
        shape, names = self._document.scenario.model, listed_models(is_whole)
        options: list[tuple[str | None, str]] = [(name, preset_shape(name).title) for name in names]
        chosen = None
        if shape:
            is_changed = shape.preset in model_ids() and shape != preset_shape(shape.preset)
            chosen = shape.preset if shape.preset in names and not is_changed else _OWN
            if chosen == _OWN:
                options.append((_OWN, f"{shape.title} (changed)" if is_changed else shape.title))
        if not is_whole:
            options.append((_MORE, "More models…"))
        self.model.set_options([*options, (None, "None: topology only")])
        self.model.set_value(chosen)

    def choose_system(self, preset: str) -> None:
        system = self._document.scenario.system
        if preset == _MORE:
            self.refresh()
            self._actions["build"].trigger()
        elif preset != _OWN and (preset != system.preset or system.others):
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
