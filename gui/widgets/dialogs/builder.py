"""Build your own: a machine that starts from any system, and that can join the open cluster or the user's catalog."""

from typing import Any

from msgspec.structs import asdict, replace
from PySide6.QtCore import Qt
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QLabel, QLineEdit, QWidget

from ....model import Scenario, evaluate
from ....model.analysis.adapt import with_free_leaves, with_system
from ....model.core.records import write_record
from ....model.formats.own_catalog import save_own
from ....model.hardware.builder import STYLE_TITLES, Choices, choices_of, rebuilt
from ....model.hardware.gpu import Gpu, Peaks, find_gpu, gpu_ids
from ....model.hardware.machine import MAX_PARTS_OF_A_KIND, Machine, find_machine, machine_ids
from ...render.export.backends import render_image
from ...render.export.figure import FigureOptions, figure_of
from ...render.theme import Theme
from ...state.document import Document
from ...state.qt_objects import configured
from ..panels.fields import Field
from ..panels.forms import Form
from ..panels.widgets import Choice, column, holding, label, row
from .base import Dialog

_BOX_FIELDS = [
    Field("gpus", "GPUs in a box", maximum=MAX_PARTS_OF_A_KIND),
    Field("style", "Wiring", list(STYLE_TITLES.items())),
    Field("nics", "NICs", maximum=MAX_PARTS_OF_A_KIND),
    Field("nic_gbps", "NIC rate", maximum=12800, suffix=" Gb/s"),
    Field("count", "How many boxes", maximum=131072),
]
_PEAKS = ("fp32", "fp16", "bf16", "fp8", "fp4", "int8")
_GPU_FIELDS = [
    Field("memory_mib", "Memory", suffix=" MiB"),
    Field("memory_GBps", "Memory bandwidth", maximum=1e6, decimals=1, suffix=" GB/s"),
    *(Field(name, f"Dense {name}", minimum=0, maximum=1e6, decimals=2, suffix=" TFLOPS") for name in _PEAKS),
    Field("link_GBps", "One link, each way", maximum=1e4, decimals=2, suffix=" GB/s"),
]
_PREVIEW_PX = 620, 330


class BuilderDialog(Dialog):
    def __init__(self, parent: QWidget, document: Document, theme: Theme) -> None:
        super().__init__(parent, "Build your own")
        self._document, self._theme = document, theme
        own = document.scenario.system.box
        machines = [
            (own, f"The open system: {own.name}"),
            *((machine, machine.title) for machine in map(find_machine, machine_ids()) if not machine.superpod),
        ]
        self.start = Choice("Start from", machines, self._start_from).shrinkable()
        self.gpu = Choice("GPU", on_choice=self._show_gpu).shrinkable()
        self.name = configured(QLineEdit(), accessibleName="Name", editingFinished=self._show_preview)
        self.box, self.figures = (
            Form(fields, lambda *_: self._show_preview()) for fields in (_BOX_FIELDS, _GPU_FIELDS)
        )
        self._preview = configured(QLabel(), alignment=Qt.AlignmentFlag.AlignCenter, accessibleName="Preview")
        self._preview.setMinimumSize(*_PREVIEW_PX)
        self._saved = label(role="muted", wraps=True)
        self.add_button("Save to my catalog", self.save, closes=False)
        configured(self.add_button("Add to the open cluster", self.add), autoDefault=False, default=False)
        self.add_button("Use it", self.use)
        controls = column(
            row(label("Start from"), self.start, spacing=8),
            row(label("Name"), self.name, spacing=8),
            self.box,
            row(label("GPU"), self.gpu, spacing=8),
            self.figures,
            None,
        )
        self.start.setMinimumWidth(self.fontMetrics().averageCharWidth() * 30)
        left = holding(controls)
        titles = left.findChildren(QLabel)
        for title in titles:  # the fields of all its forms start at one edge
            title.setFixedWidth(max(each.sizeHint().width() for each in titles))
        self.lay_out(
            row(left, column(self._preview, self._saved), spacing=16),
            size=(1000, 540),
            close_text="Cancel",
        )
        self._start_from(own)

    def _start_from(self, machine: Machine) -> None:
        options: list[tuple[Any, str]] = [(gpu, find_gpu(gpu).name) for gpu in gpu_ids()]
        if isinstance(machine.gpu, Gpu):  # not from the catalog
            options.append((machine.gpu, machine.gpu.name))
        self.gpu.set_options(options)
        self.gpu.set_value(machine.gpu)
        self.name.setText(f"My {machine.name.removeprefix('My ')}")
        self.box.show_values(choices_of(machine)._asdict() | {"count": 1})
        self._show_gpu(machine.gpu)

    @property
    def _stock_gpu(self) -> Gpu:
        chosen = self.gpu.value()
        return find_gpu(chosen) if isinstance(chosen, str) else chosen

    def _show_gpu(self, _: object) -> None:
        gpu = self._stock_gpu
        self.figures.show_values(asdict(gpu) | asdict(gpu.tflops) | ({"link_GBps": gpu.link.GBps} if gpu.link else {}))
        if not gpu.link:
            self.box.editors["style"].set_value("pcie")
        self._show_preview()

    def machine(self) -> Machine:
        stock, values, box = self._stock_gpu, self.figures.values(), self.box.values()
        link = stock.link and stock.link.at(values["link_GBps"])
        gpu = replace(
            stock,
            memory_mib=values["memory_mib"],
            memory_GBps=values["memory_GBps"],
            tflops=replace(stock.tflops, **{name: values[name] for name in _PEAKS}),
            link=link,
        )
        if gpu != stock:
            sparse = stock.sparse_tflops if gpu.tflops == stock.tflops else Peaks()
            gpu = replace(
                gpu,
                name=f"{stock.name.removesuffix(' (changed)')} (changed)",
                sparse_tflops=sparse,
                mig=(),
                sources=(),
                unconfirmed=(),
            )
        choices = Choices(
            self.name.text().strip() or "My machine",
            self.gpu.value() if gpu == stock else gpu,
            box["gpus"],
            box["style"],
            box["nics"],
            box["nic_gbps"],
        )
        return rebuilt(self.start.value(), choices)

    def _units(self) -> dict[str, Any]:
        return {"machine": write_record(self.machine()), "count": self.box.value("count")}

    def _show_preview(self) -> None:
        def draw() -> None:
            report = evaluate(Scenario.from_dict({"system": self._units() | {"count": 1}}))
            picture = figure_of(report, FigureOptions(title="", legend=False, theme=self._theme.name))
            scale = min(_PREVIEW_PX[0] / picture.width_px, _PREVIEW_PX[1] / picture.height_px)
            pixmap = QPixmap.fromImage(render_image(picture, scale * self.devicePixelRatioF()))
            pixmap.setDevicePixelRatio(self.devicePixelRatioF())
            self._preview.setPixmap(pixmap)

        self.attempt(draw)

    def _commit(self, system: dict[str, Any]) -> None:
        self._document.apply("Build a system", lambda scenario: with_system(scenario, system))

    def use(self) -> None:
        self._commit(self._units())

    def add(self) -> None:
        system = self._document.scenario.to_dict()["system"]
        self._commit(with_free_leaves(system) | {"others": [*system.get("others", []), self._units()]})

    def save(self) -> None:
        self._saved.setText(f"Saved as {save_own('systems', self.machine())}. It now stands beside the presets.")
        self._document.changed.emit()
