"""What lasts from one run to the next: the theme, the scale, the window's layout and the recent files."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, QSettings

from ...model.core.catalog import data_folder
from ..render.theme import DARK, LIGHT, Theme

if TYPE_CHECKING:
    from ..window import MainWindow

_MAX_RECENT = 10
_PANELS = ("setup", "charts", "inspector")
SCALES = (1.0, 1.25, 1.5, 1.75, 2.0)


def _settings() -> QSettings:
    return QSettings(str(data_folder() / "preferences.ini"), QSettings.Format.IniFormat)


def recent_files() -> list[Path]:
    names = _settings().value("recent") or []
    return [Path(str(name)) for name in (names if isinstance(names, list) else [names])]


def note_recent(path: Path) -> None:
    _settings().setValue("recent", [str(each) for each in dict.fromkeys([path, *recent_files()])][:_MAX_RECENT])


def stored_theme() -> Theme:
    return LIGHT if _settings().value("theme") == LIGHT.name else DARK


def store_layout(window: "MainWindow") -> None:
    settings = _settings()
    values = {"theme": window.state.theme.name, "scale": str(window.state.scale), "geometry": window.saveGeometry()}
    values |= {name: getattr(window, name).saveState() for name in ("rows", "columns")}
    for key, value in (
        values | {"hidden": " ".join(name for name in _PANELS if getattr(window, name).isHidden())}
    ).items():
        settings.setValue(key, value)


def restore_layout(window: "MainWindow") -> None:
    """Whatever cannot be read stays at its default."""
    settings = _settings()
    if scale := next((scale for scale in SCALES[1:] if str(scale) == settings.value("scale")), None):
        window.state.set_scale(scale)
    for key, restore in (
        ("geometry", window.restoreGeometry),
        ("rows", window.rows.restoreState),
        ("columns", window.columns.restoreState),
    ):
        if isinstance(state := settings.value(key), QByteArray):
            restore(state)
    if settings.contains("hidden"):
        for name in _PANELS:
            getattr(window, name).setVisible(name not in str(settings.value("hidden")))
