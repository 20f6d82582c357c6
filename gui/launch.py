"""Starts Qt, and the window."""

import gc
from pathlib import Path

from PySide6.QtGui import QFont, QFontInfo, QIcon
from PySide6.QtWidgets import QApplication

from ..model import Scenario
from ..model.catalog import resource
from ..model.files.own_catalog import catalog_complaints
from ..model.files.scenario_file import scenario_from_text

_TEXT_PX = 12


def application() -> QApplication:
    existing = QApplication.instance()
    app = existing if isinstance(existing, QApplication) else QApplication(["shardscope"])
    app.setApplicationName("Shardscope")
    app.setDesktopFileName("shardscope")
    app.setStyle("Fusion")
    font = QFont(QFontInfo(app.font()).family())  # by its real name, which is what an SVG records
    font.setPixelSize(_TEXT_PX)
    font.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    app.setFont(font)
    return app


def welcome_scenario() -> Scenario:
    return scenario_from_text(resource("examples", "welcome.shardscope").read_text(encoding="utf-8"))


def run_window(path: Path | None) -> int:
    app = application()
    app.setWindowIcon(QIcon(str(resource("icon.svg"))))
    from .commands.files import open_path
    from .window import MainWindow

    window = MainWindow(welcome_scenario())
    if path:
        open_path(window, path)
    else:
        window.canvas.show_notice("Drag a chip onto another GPU and watch the figures change. Press ? for more.")
    if complaints := catalog_complaints():
        window.document.refused.emit(" ".join(complaints))
    window.show()
    gc.freeze()  # or a full collection walks every imported module in the middle of a drag
    return app.exec()
