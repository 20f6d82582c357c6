"""Starts Qt, for the window or for an export."""

from PySide6.QtGui import QFont, QFontInfo
from PySide6.QtWidgets import QApplication

from .heap import tune_the_heap
from .theme import TEXT_PX


def application() -> QApplication:
    tune_the_heap()
    existing = QApplication.instance()
    app = existing if isinstance(existing, QApplication) else QApplication(["shardscope"])
    app.setApplicationName("Shardscope")
    app.setDesktopFileName("shardscope")
    app.setStyle("Fusion")
    font = QFont(QFontInfo(app.font()).family())  # by its real name, which is what an SVG records
    font.setPixelSize(TEXT_PX)
    font.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    app.setFont(font)
    return app
