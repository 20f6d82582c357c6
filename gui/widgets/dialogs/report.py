"""Asks where a report goes, and writes it."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QWidget

from ....model import Report
from ...render.export.report import report_bytes, storing_beside
from .files import ask_where_to_save, write_when_made

_WITH_IMAGE_FILES = "Markdown with a folder of images (*.md)"


def ask_and_write_report(parent: QWidget, reports: Sequence[Report], stem: Path | str) -> None:
    kinds = f"HTML (*.html);;Markdown (*.md);;{_WITH_IMAGE_FILES}"
    name, kind = ask_where_to_save(parent, "Save a report", f"{stem}.html", kinds, (".html", ".md"))
    if name:
        address_of = storing_beside(name) if kind == _WITH_IMAGE_FILES else None
        write_when_made(name, lambda _: report_bytes(reports, name, address_of))
