"""System, model and job: presets first, detail folded."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QScrollArea

from ...model import Scenario
from ...model.adapt import with_free_leaves, with_model, with_system, with_system_preset
from ...model.hardware.machine import find_machine, machine_ids
from ...model.inspection.model_facts import model_line
from ...model.inspection.settings import fabric_settings, job_settings
from ...model.records import merged
from ...model.units import plural
from ...model.workload.job import MEGATRON_ORDER
from ...model.workload.shape import is_popular, model_ids, preset_shape
from ..document import Document
from .fields import Field, Form, named
from .widgets import Choice, action_button, column, folded, holding, label, row

_OWN = "\0"  # stands for a system or model that is not a preset
_FABRIC_FIELDS = [
    Field("kind", "Network", [("infiniband", "InfiniBand"), ("spectrum-x", "Spectrum-X"), ("tcp", "Plain TCP")]),
    Field("nic_gbps", "NIC rate", most=12800, least=1, suffix=" Gb/s"),
    Field("nics", "NICs a host", most=16),
    Field("oversubscription", "Oversubscribed", most=64, decimals=2, suffix=" : 1"),
]
_JOB_FIELDS = [
    Field("kind", "Kind", [("training", "Training"), ("serving", "Serving")]),
    Field("tp", "Tensor (TP)", most=1024, doubles=True),
    Field("pp", "Pipeline (PP)", most=4096),
    Field("dp", "Data (DP)", most=131072),
    Field("cp", "Context (CP)", most=4096, doubles=True),
    Field("ep", "Experts (EP)", most=4096, doubles=True),
    Field("precision", "Precision", named("fp32", "tf32", "fp16", "bf16", "fp8", "fp4", "int8", "int4")),
    Field("global_batch", "Global batch", doubles=True),
    Field("micro_batch", "Micro-batch", doubles=True),
    Field("seq_len", "Sequence", doubles=True),
    Field("zero", "ZeRO", [(0, "0: off"), (1, "1: optimizer"), (2, "2: gradients"), (3, "3: FSDP")]),
    Field("recompute", "Recompute", named("none", "selective", "full")),
    Field("batch", "Batch", doubles=True),
    Field("input_len", "Input tokens", doubles=True),
    Field("output_len", "Output tokens", doubles=True),
    Field("batching", "Batching", named("continuous", "static")),
]
_MORE_FIELDS = [
    Field("stack", "Stack", named("classic", "standard", "tuned")),
    Field("vpp", "Interleaving", most=4096),
    Field("schedule", "Schedule", [("1f1b", "1F1B"), ("gpipe", "GPipe")]),
    Field("zero_group", "ZeRO group", most=131072, doubles=True),
    Field("expert_tp", "Expert TP", most=1024, doubles=True),
    Field("expert_imbalance", "Imbalance", most=1000, decimals=2, suffix=" ×"),
    Field("kv_precision", "KV cache", named("fp32", "fp16", "bf16", "fp8", "fp4", "int8", "int4")),
    Field("rank_order", "Rank order", named(MEGATRON_ORDER)),
    Field("gpus_per_unit", "GPUs per unit", most=4096),
    Field("sequence_parallel", "Sequence parallelism", most=True),
    Field("flash_attention", "Flash attention", most=True),
    Field("sparsity", "2:4 sparsity", most=True),
]
_RANK_ORDERS = (MEGATRON_ORDER, "tp-cp-ep-pp-dp", "dp-tp-cp-ep-pp", "pp-tp-cp-ep-dp", "cp-tp-ep-dp-pp")


class SetupPanel(QScrollArea):
    def __init__(self, document: Document, actions: Mapping[str, QAction]) -> None:
        super().__init__(widgetResizable=True, frameShape=QFrame.Shape.NoFrame, accessibleName="Setup")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._document = document
        self.system = Choice("System", on_choice=self._choose_system).shrinkable()
        self.count = Form(
            [Field("count", "Count", most=131072)],
            lambda _, count: self._change_system("Change the count", {"count": count}),
        )
        self.fabric = Form(
            _FABRIC_FIELDS,
            lambda field, value: self._change_system("Change the fabric", {"fabric": {field.key: value}}),
        )
        self.model = Choice("Model", on_choice=self._choose_model).shrinkable()
        self.job, self.more = Form(_JOB_FIELDS, self._change_job), Form(_MORE_FIELDS, self._change_job)
        self._model_line, self._usage = label(role="muted", wraps=True), label(role="muted")
        self._warnings = label(role="warning", wraps=True)
        self._job_part = holding(
            column(
                label("JOB", "heading"),
                self.job,
                row(self._usage, None, action_button(actions["fill"])),
                folded("More settings", self.more),
                spacing=4,
            )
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
            folded("Fabric", self.fabric),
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
        cluster, shape = report.detail.cluster, scenario.model
        is_own = not scenario.system.preset or bool(scenario.system.others)
        systems = [(name, find_machine(name).title) for name in machine_ids()]
        self.system.set_options(
            systems
            + [(_OWN, cluster.wiring.title if scenario.system.others else cluster.wiring.machine.title)] * is_own
        )
        self.system.set_value(_OWN if is_own else scenario.system.preset)
        self.count.show_values({"count": scenario.system.count})
        self.count.editors["count"].setSuffix(
            " " + plural(scenario.system.count, cluster.wiring.machine.count_noun).split(" ", 1)[1]
        )
        self.fabric.show_values(fabric_settings(report))
        models = [(name, preset_shape(name).title) for name in model_ids() if is_popular(name)]
        is_listed = shape is None or (shape.preset in dict(models) and shape == preset_shape(shape.preset))
        own = (
            []
            if shape is None or is_listed
            else [(_OWN, shape.title + (" (changed)" if shape.preset in dict(models) else ""))]
        )
        self.model.set_options([(None, "None: topology only"), *models, *own])
        self.model.set_value(shape and (shape.preset if is_listed else _OWN))
        self._model_line.setText(model_line(shape) if shape else "")
        self._job_part.setVisible(shape is not None)
        self.more.editors["rank_order"].set_options(named(*dict.fromkeys([*_RANK_ORDERS, scenario.job.rank_order])))
        for form in (self.job, self.more):
            form.show_values(job_settings(report))
        self._usage.setText(f"{report.gpus:,} of {cluster.devices:,} GPUs")
        self._warnings.setText("\n\n".join(report.warnings))

    def _choose_system(self, preset: str) -> None:
        system = self._document.scenario.system
        if preset != _OWN and (preset != system.preset or system.others):
            self._document.edit("Change the system", lambda scenario: with_system_preset(scenario, preset))

    def _change_system(self, label_text: str, changes: dict[str, Any]) -> None:
        system = merged(self._document.scenario.to_dict()["system"], changes)
        self._document.edit(
            label_text,
            lambda scenario: with_system(scenario, with_free_leaves(system) if "count" in changes else system),
        )

    def _choose_model(self, preset: str | None) -> None:
        if preset != _OWN:
            self._document.edit(
                "Change the model",
                lambda scenario: with_model(scenario, preset_shape(preset) if preset else None),
            )

    def _change_job(self, field: Field, value: Any) -> None:
        def change(scenario: Scenario) -> Scenario:
            if field.key == "gpus_per_unit":
                return scenario.changed({"placement": {field.key: value, "moves": None}})
            return scenario.changed({"job": {field.key: value}})

        self._document.edit(f"Change {field.title}", change)
