"""Export a figure, with a live preview."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QPixmap
from PySide6.QtWidgets import QLabel, QLineEdit, QSizePolicy, QWidget

from ....model import Report
from ....model.present.charts.marks import Chart
from ....model.present.diagram.scene import Look
from ....model.present.diagram.wires import Rect
from ....model.present.inspection.headline import scenario_title
from ...render.export.backends import format_of, render_image
from ...render.export.figure import FigureOptions, figure_bytes, figure_of
from ...render.export.options import FIGURE_FORMATS, LAYERS, SIZES_PX, THEME_NAMES
from ...state.background import wait_for
from ...state.qt_objects import configured
from ..panels.fields import Field, Form
from ..panels.widgets import column, holding, label, row
from .base import Dialog
from .files import ask_where_to_save, write_when_made

Subject = Rect | Callable[[], Chart] | None  # an area of the hall, a chart, or the whole system

_THEME_TITLES = dict(zip(THEME_NAMES, ("Light", "Dark", "Greyscale print", "Transparent"), strict=True))
_TICKS = {
    "key_figures": "Key figures",
    "legend": "Legend",
    "assumptions": "Assumptions line",
    "shards": "Shards",
    "load": "Link load",
    "pcie": "PCIe and CPUs",
    "network": "Network",
    "carries_scenario": "Carry the scenario",
}


def copy_figure(report: Report, options: FigureOptions) -> None:
    image = wait_for("Drawing", lambda _: render_image(figure_of(report, options), options.scale), can_cancel=False)
    QGuiApplication.clipboard().setImage(image)


class ExportDialog(Dialog):
    def __init__(
        self,
        parent: QWidget,
        report: Report,
        look: Look,
        subjects: dict[str, Subject],
        stem: Path | str,
        describes_scenario: bool = True,
    ) -> None:
        super().__init__(parent, "Export a figure")
        self._report, self._look, self._subjects, self._stem = report, look, subjects, stem
        fields = [
            Field("subject", "Show", [(title, title) for title in subjects]),
            Field("format", "Format", [(name, name.upper()) for name in FIGURE_FORMATS]),
            Field("theme", "Theme", list(_THEME_TITLES.items())),
            Field("size", "Size", [(name, name.capitalize()) for name in SIZES_PX]),
            Field("scale", "PNG scale", least=0.25, most=12, decimals=2, suffix=" ×"),
            *(Field(key, title, most=True) for key, title in _TICKS.items()),
        ]
        self.form = Form(fields, lambda *_: self._show_preview())
        layers = {key: getattr(look, name) for key, name in LAYERS.items()}
        self.form.show_values(
            dict.fromkeys(_TICKS, describes_scenario)
            | layers
            | {"subject": next(iter(subjects)), "format": "svg", "theme": "light", "size": "page", "scale": 2}
        )
        self.title = configured(
            QLineEdit(scenario_title(report)),
            accessibleName="Title",
            placeholderText="No title",
            textChanged=self._show_preview,
        )
        self.preview = configured(QLabel(), alignment=Qt.AlignmentFlag.AlignCenter, accessibleName="Preview")
        self.preview.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        carried = label(
            "An SVG or PNG that carries its scenario opens again in Shardscope. "
            "Anyone who has the image can read the scenario.",
            "muted",
            wraps=True,
        )
        controls = holding(column(label("Title"), self.title, self.form, carried, None))
        controls.setFixedWidth(self.fontMetrics().averageCharWidth() * 38)
        self.add_button("Copy as image", lambda: copy_figure(report, self.options()), closes=False)
        self.add_button("Save…", self._ask_and_save)
        self.lay_out(row(controls, self.preview, spacing=14), size=(1120, 660))

    def options(self) -> FigureOptions:
        values, subject = self.form.values(), self._subjects[self.form.value("subject")]
        options = FigureOptions(
            title=None if self.title.text() == scenario_title(self._report) else self.title.text(),
            look=self._look._replace(**{name: values[key] for key, name in LAYERS.items()}),
            **{
                key: values[key]
                for key in ("legend", "key_figures", "assumptions", "theme", "size", "scale", "carries_scenario")
            },
        )
        return replace(options, chart=subject()) if callable(subject) else replace(options, area=subject)

    def resizeEvent(self, arg__1: object) -> None:
        self._show_preview()

    def _show_preview(self) -> None:
        picture, ratio = figure_of(self._report, self.options()), self.devicePixelRatioF()
        scale = max(min(self.preview.width() / picture.width_px, self.preview.height() / picture.height_px, 1), 0.1)
        pixmap = QPixmap.fromImage(render_image(picture, scale * ratio))
        pixmap.setDevicePixelRatio(ratio)
        self.preview.setPixmap(pixmap)

    def _ask_and_save(self) -> bool:
        kind = self.form.value("format")
        suffixes = tuple(f".{each}" for each in FIGURE_FORMATS)
        name, _ = ask_where_to_save(self, "Export", f"{self._stem}.{kind}", f"{kind.upper()} (*.{kind})", suffixes)
        if name:
            self.save_to(name)
        return bool(name)

    def save_to(self, name: str) -> None:
        report, options = self._report, self.options()
        write_when_made(name, lambda _: figure_bytes(report, options, format_of(name)))


def export_chart(parent: QWidget, report: Report, look: Look, chart: Chart) -> None:
    """One that is about more than this report, as a study's is."""
    ExportDialog(parent, report, look, {chart.title: lambda: chart}, "chart", describes_scenario=False).open()
