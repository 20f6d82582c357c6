"""Writing a file from the window: none is replaced unasked."""

import re
from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from ....model.core.progress import Progress
from ....model.formats.atomic import write_atomically
from ...state.background import wait_for
from . import questions
from .questions import Answer


def ask_where_to_save(
    parent: QWidget, title: str, suggestion: str, kinds: str, suffixes: tuple[str, ...] = ()
) -> tuple[str, str]:
    """The name, which is empty if the user backs out, and the chosen one of `kinds`.

    A name that ends in none of `suffixes` is given the chosen kind's.
    """
    name, kind = QFileDialog.getSaveFileName(parent, title, suggestion, kinds)
    if not name or not suffixes or name.lower().endswith(suffixes):
        return name, kind
    name += re.findall(r"\*(\.\w+)", kind or kinds)[0]
    if Path(name).exists():  # the file dialog has not asked about this name
        text = f"{Path(name).name} exists. Replace it?"
        if questions.ask(parent, title, text, Answer.Yes | Answer.No, Answer.No) != Answer.Yes:
            return "", kind
    return name, kind


def write_when_made(name: str, make: Callable[[Progress], bytes]) -> None:
    """Both happen off the event loop. Only the making can be cancelled, so a cancelled file is never written."""
    data = wait_for(f"Making {Path(name).name}", make)
    wait_for("Writing", lambda _: write_atomically(name, data), can_cancel=False)
