"""An unexpected exception: the user gets a report to copy, and keeps their document."""

import platform
import sys
import traceback
from importlib.metadata import version
from types import TracebackType

from PySide6.QtCore import QTimer, qVersion
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QPlainTextEdit

from ....model.formats.scenario_file import scenario_text
from ...state.qt_objects import configured
from ..panels.widgets import label
from ..workspace import Workspace
from .base import Dialog


class CrashDialog(Dialog):
    def __init__(self, window: Workspace, trace: str) -> None:
        super().__init__(window, "Something went wrong")
        versions = (
            f"Shardscope {version('shardscope')}, Python {platform.python_version()}, Qt {qVersion()}, "
            f"{platform.platform()}"
        )
        self.report = configured(QPlainTextEdit(), readOnly=True, accessibleName="Report", tabChangesFocus=True)
        self.report.setPlainText(
            f"{versions}\n\n{trace}\nThe open scenario:\n\n{scenario_text(window.document.scenario)}"
        )
        self.add_button(
            "Copy the report", lambda: QGuiApplication.clipboard().setText(self.report.toPlainText()), closes=False
        )
        text = (
            "Shardscope hit an error that it did not expect. Your scenario is intact: you can go on, or save it. "
            "The report below includes it."
        )
        self.lay_out(label(text, wraps=True), self.report, size=(720, 460))


def report_crashes(window: Workspace) -> None:
    seen: set[str] = set()

    def show(trace: str) -> None:
        window.canvas.cancel_gesture()
        CrashDialog(window, trace).show()

    def hook(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
        trace = "".join(traceback.format_exception(kind, error, frames))
        if issubclass(kind, KeyboardInterrupt):
            QGuiApplication.exit(130)
        elif trace not in seen:  # an error in painting comes back with every frame
            seen.add(trace)
            sys.__excepthook__(kind, error, frames)
            QTimer.singleShot(0, window, lambda: show(trace))
        window.recovery.keep()

    sys.excepthook = hook
