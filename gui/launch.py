"""Opens the window."""

import gc
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QIcon

from ..model.core.catalog import resource
from ..model.formats.examples import example_scenario
from ..model.formats.own_catalog import catalog_complaints
from .commands.opening import open_path
from .commands.saving import offer_recovery
from .render.application import application
from .state.preferences import stored_theme
from .widgets.dialogs.crash import report_crashes
from .widgets.stored_layout import restore_layout
from .window import MainWindow


def run_window(path: Path | None) -> int:
    app = application()
    app.setWindowIcon(QIcon(str(resource("icon.svg"))))

    window = MainWindow(example_scenario(), stored_theme())
    if window.height() >= window.screen().availableSize().height():  # its title bar would push it off the screen
        window.setWindowState(Qt.WindowState.WindowMaximized)
    restore_layout(window)
    report_crashes(window)
    if path:
        open_path(window, path)
    elif not window.tour.offer():
        window.canvas.show_notice("Drag a chip to another GPU and watch the figures. ? shows more.")
    if complaints := catalog_complaints():
        window.document.refused.emit(" ".join(complaints))
    window.show()
    QTimer.singleShot(0, window, lambda: offer_recovery(window))
    gc.freeze()  # or a full collection walks every imported module in the middle of a drag
    gc.enable()
    return app.exec()
