"""The choices that the export dialog and the command line share. No Qt here: `--help` must work without it."""

from typing import NamedTuple


class Size(NamedTuple):
    title: str
    width_mm: float
    height_mm: float | None = None  # None follows the content
    zoom: float = 1.0  # of everything, type included


THEME_NAMES = ("light", "dark", "print", "transparent")
SIZES = {
    "page": Size("Page, 170 mm", 170),
    "column": Size("Column, 85 mm", 85),
    "slide": Size("Slide, 16:9", 25.4 * 40 / 3, 190.5, zoom=1.25),
}
MIN_WIDTH_MM, MAX_WIDTH_MM = 70, 1200
SCREEN_WIDTH_MM = 264  # 1,000 pixels, for what is not meant for paper
DEFAULT_SCALE = 3.0  # 288 pixels to the inch
VIEWS = ("detailed", "schematic")
# As typed, and as Look has them.
LAYERS = {"shards": "shards", "load": "load", "rates": "rates", "pcie": "host", "network": "network"}
FIGURE_FORMATS = ("svg", "png", "pdf", "drawio")
REPORT_FORMATS = ("html", "md")
SPEEDS = (0.25, 0.5, 1, 2, 4)  # of an animation
