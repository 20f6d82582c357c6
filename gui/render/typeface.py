"""The one font of the window and of every export. It comes in a package, so a figure is the same on any computer."""

from functools import cache
from importlib.resources import files

from PySide6.QtGui import QFont, QFontDatabase

FAMILY = "Source Sans Pro"
# Its letters are small for its em. Set this much larger, a line is about as long and as tall as in Helvetica.
SIZE_ADJUST = 1.12


def font_file(bold: bool) -> bytes:
    name = "SourceSansPro-Bold.ttf" if bold else "SourceSansPro-Regular.ttf"
    return (files("font_source_sans_pro") / "files" / name).read_bytes()


@cache
def load_typeface() -> None:
    for bold in (False, True):
        QFontDatabase.addApplicationFontFromData(font_file(bold))


def typeface_at(em_px: int, bold: bool = False) -> QFont:
    """Qt takes any letter that it lacks from the system's fonts."""
    font = QFont(FAMILY)
    font.setPixelSize(em_px)
    font.setBold(bold)
    font.setHintingPreference(QFont.HintingPreference.PreferVerticalHinting)  # widths that hold at any scale
    font.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)  # the same on a clear layer as on a solid one
    # Stating a spacing turns off ligatures, which hide "traffic" from a PDF's search. PySide6 6.8 lacks setFeature.
    font.setLetterSpacing(QFont.SpacingType.PercentageSpacing, 100)
    return font
