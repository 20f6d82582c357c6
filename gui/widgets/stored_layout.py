"""The look and the layout of the window, from one run to the next."""

from PySide6.QtCore import QByteArray

from ..state.preferences import SCALES, preferences
from .workspace import Workspace

_PANELS = ("setup", "charts", "side")


def store_layout(window: Workspace) -> None:
    window.take_back_side()
    stored = preferences()
    stored.setValue("theme", window.state.theme.name)
    stored.setValue("scale", str(window.state.scale))
    stored.setValue("geometry", window.saveGeometry())
    stored.setValue("hidden", " ".join(name for name in _PANELS if getattr(window, name).isHidden()))
    stored.setValue("unfolded", ",".join(title for title, fold in window.setup.folds.items() if fold.is_open))
    if not window.side.is_wide:  # no study is open at the next start
        stored.setValue("columns", window.columns.saveState())


def restore_layout(window: Workspace) -> None:
    """Whatever cannot be read stays at its default. The theme is read before the window is made."""
    stored = preferences()
    for scale in SCALES:
        if str(scale) == stored.value("scale") and scale != window.state.scale:
            window.state.set_scale(scale)
            window.share_out_width()
    if stored.contains("hidden"):
        for name in _PANELS:
            window.show_panel(getattr(window, name), name not in str(stored.value("hidden")))
    for key, restore in (("geometry", window.restoreGeometry), ("columns", window.columns.restoreState)):
        if isinstance(state := stored.value(key), QByteArray):
            restore(state)
    for title, fold in window.setup.folds.items():
        if title in str(stored.value("unfolded")):
            fold.set_open(True)
