"""What lasts from one run to the next: the theme, the scale, the layout, recent files and finished lessons."""

from pathlib import Path

from PySide6.QtCore import QSettings

from ...model.core.catalog import data_folder
from ..render.theme import DARK, LIGHT, Theme

_MAX_RECENT = 10
SCALE_STEP = 0.25
SCALES = tuple(1 + SCALE_STEP * step for step in range(5))


def preferences() -> QSettings:
    return QSettings(str(data_folder() / "preferences.ini"), QSettings.Format.IniFormat)


def _texts(key: str) -> list[str]:
    texts = preferences().value(key) or []
    return [str(text) for text in (texts if isinstance(texts, list) else [texts])]


def recent_files() -> list[Path]:
    return [Path(name) for name in _texts("recent")]


def note_recent(path: Path) -> None:
    preferences().setValue("recent", [str(each) for each in dict.fromkeys([path, *recent_files()])][:_MAX_RECENT])


def stored_theme() -> Theme:
    return LIGHT if preferences().value("theme") == LIGHT.name else DARK


def finished_lessons() -> list[str]:
    """Their titles."""
    return _texts("finished")


def note_finished(title: str) -> None:
    preferences().setValue("finished", list(dict.fromkeys([*finished_lessons(), title])))
