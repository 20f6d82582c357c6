"""The typeface inside an SVG or an HTML file, for a browser on a computer that lacks it."""

import base64
import io
import string
from functools import lru_cache

from fontTools.subset import Options, Subsetter
from fontTools.ttLib import TTFont

from ..typeface import FAMILY, SIZE_ADJUST, font_file

CSS_FAMILIES = f"'{FAMILY}', Helvetica, Arial, sans-serif"
_ALWAYS_KEPT = frozenset(string.printable + "×±µ−–…→")  # so that most figures share one subset, which is slow to cut


def font_faces(text: str) -> str:
    """CSS rules that hold the regular and the bold font, cut down to the letters that the text needs.

    The rules enlarge it, so the sizes in the file are Helvetica's, and the text still fits where they are ignored.
    """
    letters = _ALWAYS_KEPT.union(text)
    return "\n".join(_font_face(letters, bold) for bold in (False, True))


@lru_cache(maxsize=16)
def _font_face(letters: frozenset[str], bold: bool) -> str:
    font = TTFont(io.BytesIO(font_file(bold)), recalcTimestamp=False)
    subsetter = Subsetter(Options(layout_features=["kern"], hinting=False))
    subsetter.populate(unicodes=map(ord, letters))
    subsetter.subset(font)
    font.flavor = "woff"
    file = io.BytesIO()
    font.save(file)
    url = f"data:font/woff;base64,{base64.b64encode(file.getvalue()).decode()}"
    return (
        f"@font-face {{ font-family: '{FAMILY}'; font-weight: {'bold' if bold else 'normal'}; "
        f"size-adjust: {SIZE_ADJUST:.0%}; src: url({url}); }}"
    )
