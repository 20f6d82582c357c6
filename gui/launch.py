"""Starts Qt, and the window."""

import gc
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QFont, QFontInfo, QIcon
from PySide6.QtWidgets import QApplication

from ..model.core.catalog import resource
from ..model.formats.examples import example_scenario
from ..model.formats.own_catalog import catalog_complaints
from .heap import tune_the_heap
from .render.theme import TEXT_PX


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


def run_window(path: Path | None) -> int:
    app = application()
    app.setWindowIcon(QIcon(str(resource("icon.svg"))))
    from .commands.opening import open_path
    from .commands.saving import offer_recovery
    from .state.preferences import restore_layout, stored_theme
    from .widgets.dialogs.crash import report_crashes
    from .window import MainWindow

    window = MainWindow(example_scenario(), stored_theme())
    if window.height() >= window.screen().availableSize().height():  # its title bar would push it off the screen
        window.setWindowState(Qt.WindowState.WindowMaximized)
    restore_layout(window)
    report_crashes(window)
    if path:
        open_path(window, path)
    else:
        window.canvas.show_notice("Drag a chip to another GPU and watch the figures. ? shows more.")
    if complaints := catalog_complaints():
        window.document.refused.emit(" ".join(complaints))
    window.show()
    QTimer.singleShot(0, window, lambda: offer_recovery(window))
    gc.freeze()  # or a full collection walks every imported module in the middle of a drag
    gc.enable()
    return app.exec()
