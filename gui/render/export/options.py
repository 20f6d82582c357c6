"""The choices that the export dialog and the command line share. No Qt here: `--help` must work without it."""

THEME_NAMES = ("light", "dark", "print", "transparent")
# Width and height; a height of 0 follows the content.
SIZES_PX = {"page": (1000, 0), "slide": (1280, 720), "column": (500, 0)}
LAYERS = {"shards": "shards", "load": "load", "pcie": "host", "network": "network"}  # as typed, and as Look has them
FIGURE_FORMATS = ("svg", "png", "pdf")
REPORT_FORMATS = ("html", "md")
