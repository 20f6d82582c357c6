"""Export a figure, with a live preview."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QPixmap
from PySide6.QtWidgets import QLabel, QLineEdit, QSizePolicy, QWidget

from ....model import Report
from ....model.present.charts.marks import Chart
from ....model.present.diagram.scene import Look
from ...render.export.backends import format_of, render_image
from ...render.export.figure import FigureOptions, default_title, figure_bytes, figure_of
from ...render.export.options import FIGURE_FORMATS, LAYERS, MAX_WIDTH_MM, MIN_WIDTH_MM, SIZES, THEME_NAMES
from ...render.export.picture import Picture
from ...state.background import Background, wait_for
from ...state.qt_objects import configured
from ..panels.fields import Field
from ..panels.forms import Form
from ..panels.widgets import column, holding, label, row
from .base import Dialog
from .files import ask_where_to_save, write_when_made

Subject = Callable[[FigureOptions], FigureOptions]  # what it changes: an area, a chart, or an earlier report

_THEME_TITLES = dict(zip(THEME_NAMES, ("Light", "Dark", "Greyscale print", "Transparent"), strict=True))
_TICKS = {
    "key_figures": "Key figures",
    "legend": "Legend",
    "assumptions": "Assumptions line",
    "shards": "Shards",
    "load": "Link load",
    "rates": "Link rates",
    "pcie": "PCIe and CPUs",
    "network": "Network",
    "carries_scenario": "Carry the scenario",
}
_VIEW_TITLES = {None: "Whichever is legible", "detailed": "Detailed", "schematic": "Schematic"}
_FORMAT_TITLES = {name: "draw.io" if name == "drawio" else name.upper() for name in FIGURE_FORMATS}
_MAX_PREVIEW_ZOOM = 1.5


def copy_figure(report: Report, options: FigureOptions) -> None:
    image = wait_for("Drawing", lambda _: render_image(figure_of(report, options), options.scale), can_cancel=False)
    QGuiApplication.clipboard().setImage(image)


class ExportDialog(Dialog):
    def __init__(
        self, parent: QWidget, report: Report, start: FigureOptions, subjects: dict[str, Subject], stem: Path | str
    ) -> None:
        super().__init__(parent, "Export a figure")
        self._report, self._start, self._subjects, self._stem = report, start, subjects, stem
        self._picture: Picture | None = None
        self._values = {
            key: getattr(start.look, LAYERS[key]) if key in LAYERS else getattr(start, key) for key in _TICKS
        }
        self._values |= {"subject": next(iter(subjects)), "view": start.look.view, "format": "svg"}
        self._values |= {
            "theme": start.theme,
            "size": start.size,
            "width_mm": start.paper.width_mm,
            "scale": start.scale,
        }
        fields = [
            Field("subject", "Show", [(title, title) for title in subjects]),
            Field("view", "View", list(_VIEW_TITLES.items())),
            Field("size", "Size", [(name, size.title) for name, size in SIZES.items()]),
            Field("width_mm", "Width", minimum=MIN_WIDTH_MM, maximum=MAX_WIDTH_MM, decimals=1, suffix=" mm"),
            Field("theme", "Theme", list(_THEME_TITLES.items())),
            Field("format", "Format", list(_FORMAT_TITLES.items())),
            Field("scale", "PNG scale", minimum=0.25, maximum=12, decimals=2, suffix=" ×"),
            *(Field(key, title, is_tick_box=True) for key, title in _TICKS.items()),
        ]
        self.form = Form(fields, lambda field, value: self.choose(**{field.key: value}))
        self.title = configured(
            QLineEdit(), accessibleName="Title", placeholderText="No title", textEdited=self._show_preview
        )
        self.preview = configured(QLabel(), alignment=Qt.AlignmentFlag.AlignCenter, accessibleName="Preview")
        self.preview.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._measures = configured(label(role="muted"), alignment=Qt.AlignmentFlag.AlignCenter)
        self._carried = label(
            "An SVG or PNG that carries its scenario opens again in Shardscope. "
            "Anyone who has the image can read the scenario.",
            "muted",
            wraps=True,
        )
        controls = holding(column(label("Title"), self.title, self.form, self._carried, None))
        controls.setFixedWidth(self.fontMetrics().averageCharWidth() * 38)
        self.add_button("Copy as image", lambda: copy_figure(report, self.options()), closes=False)
        self.add_button("Save…", self._ask_and_save)
        page = column(self.preview, self._measures, grows=self.preview)
        self.lay_out(row(controls, page, spacing=14), size=(1120, 660))
        self._default_title = ""
        self.work = Background(self)
        self.work.finished.connect(self._take_picture)
        self.work.failed.connect(self.show_refusal)
        self.finished.connect(self.work.cancel)
        self.choose()

    def choose(self, **values: Any) -> None:
        """A field shows only while it applies, and the title follows the subject until one is typed."""
        if "size" in values:
            self._values["width_mm"] = SIZES[values["size"]].width_mm
        self._values |= values
        options, file_format = self.options(), self._values["format"]
        applies = dict.fromkeys(("legend", *LAYERS), options.shows_topology) | {
            "view": options.shows_topology and options.area is None,
            "scale": file_format == "png",
            "carries_scenario": file_format in ("svg", "png") and options.before is None,
        }
        self.form.show_values({key: value for key, value in self._values.items() if applies.get(key, True)})
        self._carried.setVisible(applies["carries_scenario"])
        if options.title is None:
            self._default_title = default_title(self._report, options)
            self.title.setText(self._default_title)
            self.title.setCursorPosition(0)
        self._show_preview()

    def options(self) -> FigureOptions:
        values, width_mm = self._values, self._values["width_mm"]
        options = replace(
            self._start,
            title=None if self.title.text() == self._default_title else self.title.text(),
            look=self._start.look._replace(view=values["view"], **{name: values[key] for key, name in LAYERS.items()}),
            width_mm=None if abs(width_mm - SIZES[values["size"]].width_mm) < 0.05 else width_mm,
            **{key: values[key] for key in (*_TICKS, "theme", "size", "scale") if key not in LAYERS},
        )
        return self._subjects[values["subject"]](options)

    def resizeEvent(self, arg__1: object) -> None:
        self._draw_preview()

    def _show_preview(self) -> None:
        """A large system takes a second to lay out, which must not hold up the typing of a title."""
        report, options = self._report, self.options()
        self.work.start(lambda _: figure_of(report, options))

    def _take_picture(self, picture: Picture) -> None:
        self._picture = picture
        self._measures.setText(f"{picture.width_mm:.0f} × {picture.height_mm:.0f} mm, with no type under 6 points")
        self._draw_preview()

    def _draw_preview(self) -> None:
        if picture := self._picture:
            ratio, room = self.devicePixelRatioF(), self.preview.size()
            scale = min(room.width() / picture.width_px, room.height() / picture.height_px) / picture.zoom
            pixmap = QPixmap.fromImage(render_image(picture, max(min(scale, _MAX_PREVIEW_ZOOM), 0.05) * ratio))
            pixmap.setDevicePixelRatio(ratio)
            self.preview.setPixmap(pixmap)

    def _ask_and_save(self) -> bool:
        kind, suffixes = self._values["format"], tuple(f".{each}" for each in FIGURE_FORMATS)
        name, _ = ask_where_to_save(
            self, "Export", f"{self._stem}.{kind}", f"{_FORMAT_TITLES[kind]} (*.{kind})", suffixes
        )
        if name:
            self.save_to(name)
        return bool(name)

    def save_to(self, name: str) -> None:
        report, options = self._report, self.options()
        write_when_made(name, lambda _: figure_bytes(report, options, format_of(name)))


def export_chart(parent: QWidget, report: Report, look: Look, chart: Chart) -> None:
    """One that is about more than this report, as a study's is."""
    start = FigureOptions(look=look, key_figures=False, assumptions=False, carries_scenario=False)
    ExportDialog(parent, report, start, {chart.title: partial(replace, chart=chart)}, "chart").open()


def export_comparison(parent: QWidget, before: Report, after: Report, look: Look, stem: Path | str) -> None:
    subjects: dict[str, Subject] = {"Before and after": partial(replace, before=before)}
    ExportDialog(parent, after, FigureOptions(look=look), subjects, stem).open()
