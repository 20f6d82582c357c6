"""Starts Qt, for the window or for an export."""

from PySide6.QtWidgets import QApplication

from .heap import tune_the_heap
from .theme import TEXT_PX
from .typeface import load_typeface, typeface_at


def application() -> QApplication:
    tune_the_heap()
    existing = QApplication.instance()
    app = existing if isinstance(existing, QApplication) else QApplication(["shardscope"])
    app.setApplicationName("Shardscope")
    app.setDesktopFileName("shardscope")
    app.setStyle("Fusion")
    load_typeface()
    app.setFont(typeface_at(TEXT_PX))
    return app
