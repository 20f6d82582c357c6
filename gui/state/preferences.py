"""What lasts from one run to the next: the theme, the scale, the window's layout and the recent files."""

from pathlib import Path

from PySide6.QtCore import QSettings

from ...model.core.catalog import data_folder
from ..render.theme import DARK, LIGHT, Theme

_MAX_RECENT = 10
SCALE_STEP = 0.25
SCALES = tuple(1 + SCALE_STEP * step for step in range(5))


def preferences() -> QSettings:
    return QSettings(str(data_folder() / "preferences.ini"), QSettings.Format.IniFormat)


def recent_files() -> list[Path]:
    names = preferences().value("recent") or []
    return [Path(str(name)) for name in (names if isinstance(names, list) else [names])]


def note_recent(path: Path) -> None:
    preferences().setValue("recent", [str(each) for each in dict.fromkeys([path, *recent_files()])][:_MAX_RECENT])


def stored_theme() -> Theme:
    return LIGHT if preferences().value("theme") == LIGHT.name else DARK
