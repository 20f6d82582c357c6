"""Colours, and the look of the widgets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

from ...model.present.diagram.link_classes import Technology
from ...model.present.diagram.scene import RAMP_STEPS

# A colour has one meaning at a time. Chips are light fills with no orange, red, violet or grey among them: orange to
# red is a busy link or trouble, violet is the charts' time in traffic, and grey is hardware at rest.
_CATEGORIES = ("#8ccdf7", "#f4dc5a", "#63c9a0", "#f7bccf", "#5b8fd9", "#8a9a2b", "#d6f0b2", "#0c7a80")
LINK_WIDTHS_PX: dict[Technology, float] = {"nvlink": 2.0, "c2c": 1.8, "network": 1.4, "pcie": 1.0, "socket": 1.4}
_TINT_STEPS = {"pale": 2, "soft": 10}  # along a ramp from a part's fill to the colour
_MIN_LUMINANCE_UNDER_BLACK = 0.19  # where black and white ink have the same contrast


def _luminance(colour: QColor) -> float:
    """By the weights of ITU-R BT.709, with a gamma of 2.2."""
    return 0.2126 * colour.redF() ** 2.2 + 0.7152 * colour.greenF() ** 2.2 + 0.0722 * colour.blueF() ** 2.2


def _ramp(colours: tuple[str, ...]) -> list[QColor]:
    stops = np.array([QColor(stop).getRgb() for stop in colours])
    places, steps = np.linspace(0, 1, len(stops)), np.linspace(0, 1, RAMP_STEPS)
    return [QColor(*(round(np.interp(step, places, stops[:, band])) for band in range(3))) for step in steps]


@dataclass(frozen=True)
class Theme:
    name: str
    canvas: str
    window: str
    field: str
    border: str
    region: str
    unit: str
    tray: str
    gpu: str
    part: str
    gauge: str  # its empty part
    faint: str
    text: str
    muted: str
    accent: str
    good: str
    warning: str
    danger: str
    edge: str  # the outline of a part
    nvlink: str  # and the other link technologies
    c2c: str
    network: str
    pcie: str
    socket: str
    rails: tuple[str, ...]
    selection: str
    jobs: tuple[str, ...]  # the chips of the jobs that are not selected
    ramp_stops: tuple[str, ...]  # lightness runs one way, so the ramp reads without colour
    categories: tuple[str, ...] = _CATEGORIES
    chip_ramp_stops: tuple[str, ...] = ("#eef7c4", "#8fd6b4", "#3fa7c4", "#27479c")
    patterns_jobs: bool = False  # in place of colours

    @cached_property
    def ramp(self) -> list[QColor]:
        return _ramp(self.ramp_stops)

    @cached_property
    def shades(self) -> list[QColor]:
        """The categories, and then a darker shade of each; of a dark one, a lighter."""
        colours = [QColor(category) for category in self.categories]
        return [*colours, *(each.darker(160) if each.lightness() > 100 else each.lighter(150) for each in colours)]

    @cached_property
    def _palettes(self) -> dict[str, Sequence[str | QColor]]:
        return {
            "c": self.shades,
            "r": self.ramp,
            "m": _ramp(self.chip_ramp_stops),
            "job": self.jobs,
            "rail": self.rails,
        }

    @cached_property
    def _colours(self) -> dict[str, QColor]:
        return {}

    def colour(self, role: str) -> QColor:
        """A field's name, or a palette's with a number: "c3" (a category), "r3" (link load), "m3" (the chips' ramp),
        "job3" or "rail3". "on c3" is ink that reads on that colour; "pale nvlink" and "soft nvlink" are tints.
        """
        if role not in self._colours:
            self._colours[role] = self._worked_out(role)
        return self._colours[role]

    def _worked_out(self, role: str) -> QColor:
        prefix, _, base = role.partition(" ")
        if prefix == "on":
            return QColor("#0d0d0d" if _luminance(self.colour(base)) > _MIN_LUMINANCE_UNDER_BLACK else "#ffffff")
        if prefix in _TINT_STEPS:
            return _ramp((self.part, self.colour(base).name()))[_TINT_STEPS[prefix]]
        if numbered := re.fullmatch(r"(c|r|m|job|rail)(\d+)", role):
            palette = self._palettes[numbered[1]]
            return QColor(palette[int(numbered[2]) % len(palette)])
        return QColor(getattr(self, role or "text"))

    def blended(self, under: str, over: str, share: float) -> QColor:
        """That share of one colour, over another."""
        low, high = (np.array(self.colour(role).getRgb()) for role in (under, over))
        return QColor(*np.rint(low + share * (high - low)).astype(int).tolist())

    def faded(self, role: str, alpha: float) -> QColor:
        colour = QColor(self.colour(role))
        colour.setAlphaF(alpha)
        return colour


DARK = Theme(
    name="dark",
    canvas="#0d1016",
    window="#151922",
    field="#1e2430",
    border="#303849",
    region="#11151d",
    unit="#171c26",
    tray="#1d2330",
    gpu="#2a3243",
    part="#171c26",
    gauge="#0d1016",
    faint="#2f3748",
    text="#e6eaf2",
    muted="#929db2",
    accent="#6cb6ff",
    good="#4fd1a1",
    warning="#f2c14e",
    danger="#ff6b6b",
    edge="#6b7790",
    nvlink="#3f9e4d",
    c2c="#2a9d9a",
    network="#3d82e0",
    pcie="#76829a",
    socket="#b4bdd0",
    rails=("#2ba3c9", "#e0782a", "#a37cf2", "#b39a14", "#b0836a", "#7c8cf0", "#e0604a", "#7f9a35"),
    selection="#ff7ad9",
    jobs=("#8c8577", "#66738c", "#86707f", "#64806f", "#b0b4bd", "#5c564d"),
    ramp_stops=("#94744a", "#d9782d", "#ff9c45", "#ffcf8a", "#fff6e6"),
)
LIGHT = Theme(
    name="light",
    canvas="#ffffff",
    window="#f3f5f8",
    field="#ffffff",
    border="#cfd5df",
    region="#fafbfd",
    unit="#f4f6fa",
    tray="#e9edf3",
    gpu="#dbe1eb",
    part="#ffffff",
    gauge="#ffffff",
    faint="#d8dde6",
    text="#182030",
    muted="#5a667c",
    accent="#0b63c9",
    good="#087f5b",
    warning="#9a6700",
    danger="#cf222e",
    edge="#7b869b",
    nvlink="#2e8b3d",
    c2c="#0e8585",
    network="#1f66c7",
    pcie="#778296",
    socket="#333d54",
    rails=("#0b8bbd", "#d4650a", "#7a45d1", "#94800a", "#8a6248", "#1c2f87", "#a3321e", "#55661a"),
    selection="#c2188f",
    jobs=("#b5ad9e", "#8793a8", "#b39fae", "#93ab9c", "#5f6672", "#857b6b"),
    ramp_stops=("#a3834a", "#bf650d", "#cc3d17", "#a3123a", "#4d0618"),
)
PRINT = replace(
    LIGHT,
    name="print",
    border="#b8b8b8",
    region="#fcfcfc",
    unit="#f8f8f8",
    tray="#efefef",
    gpu="#ffffff",
    gauge="#dddddd",
    faint="#e8e8e8",
    text="#000000",
    muted="#555555",
    accent="#000000",
    good="#333333",
    warning="#333333",
    danger="#000000",
    edge="#707070",
    nvlink="#666666",
    c2c="#858585",
    network="#737373",
    pcie="#858585",
    socket="#5c5c5c",
    rails=("#737373",),
    selection="#000000",
    jobs=("#e6e6e6",),
    patterns_jobs=True,
    chip_ramp_stops=("#d9d9d9", "#1a1a1a"),
    ramp_stops=("#474747", "#000000"),
    categories=("#b8b8b8", "#4a4a4a", "#8f8f8f", "#1a1a1a", "#a3a3a3", "#333333", "#7a7a7a", "#616161"),
)
THEMES = {theme.name: theme for theme in (DARK, LIGHT, PRINT)}

TEXT_PX = 13
_STYLE = """
QToolTip {{ background: {field}; color: {text}; border: 1px solid {border}; padding: 5px; }}
QSplitter::handle {{ background: {border}; }}
QMenuBar {{ border-bottom: 1px solid {border}; }}
QMenu {{ border: 1px solid {border}; }}
QLabel[role="heading"] {{ color: {muted}; font-weight: bold; padding-top: 6px; qproperty-indent: 0; }}
QLabel[role="muted"] {{ color: {muted}; }}
QLabel[role="warning"] {{ color: {warning}; }}
QLabel[role="title"] {{ font-weight: bold; }}
QLabel[role="accent"] {{ color: {accent}; }}
QLabel[role="good"] {{ color: {good}; font-weight: bold; }}
QTextBrowser[role] {{ background: transparent; }}
QTextBrowser[role="note"] {{ color: {warning}; }}
QTextBrowser[role="status"] {{ color: {muted}; }}
QTextBrowser[role="good"] {{ color: {good}; }}
QFrame[role="banner"] {{ background: {field}; border: 1px solid {accent}; border-radius: 5px; margin: 2px 8px 4px; }}
QLabel[role="danger"] {{ color: {danger}; }}
QPushButton, QToolButton {{ background: {field}; border: 1px solid {border}; border-radius: 4px; padding: 3px 8px; }}
QPushButton:hover, QToolButton:hover, QPushButton:focus, QToolButton:focus {{ border-color: {accent}; }}
QPushButton:default, QToolButton:checked {{ border-color: {accent}; color: {accent}; }}
QPushButton:disabled, QToolButton:disabled {{ color: {muted}; background: transparent; }}
QToolButton[role="flat"] {{ background: transparent; border-color: transparent; color: {muted}; padding: 2px 3px; }}
QToolButton[role="flat"]:hover, QToolButton[role="flat"]:focus {{ color: {accent}; }}
QFileDialog QToolButton {{ padding: 0; background: {muted}; }}
QToolButton[role="small"] {{ padding: 0 2px; }}
QCheckBox::indicator:unchecked {{ border: 1px solid {muted}; border-radius: 2px; width: 11px; height: 11px; }}
QTableView::item {{ padding: 0 5px; }}
QListView::item {{ padding: 2px; }}
QTabBar::tab {{ background: transparent; color: {muted}; padding: 3px 9px; border-bottom: 2px solid transparent; }}
QTabBar::tab:selected {{ color: {text}; border-bottom-color: {accent}; }}
QTabBar::tab:hover, QTabBar::tab:focus {{ color: {accent}; }}
QScrollBar:vertical {{ background: transparent; width: 8px; }}
QScrollBar:horizontal {{ background: transparent; height: 8px; }}
QScrollBar::handle {{ background: {border}; border-radius: 4px; min-height: 24px; min-width: 24px; }}
QScrollBar::add-line, QScrollBar::sub-line {{ height: 0; width: 0; }}
QScrollBar::add-page, QScrollBar::sub-page {{ background: transparent; }}
QHeaderView::section {{
    background: {window}; color: {muted}; border: none; border-bottom: 1px solid {border}; padding: 3px 8px;
}}
"""


def apply_theme(theme: Theme, scale: float = 1.0) -> None:
    app, role = QApplication.instance(), QPalette.ColorRole
    assert isinstance(app, QApplication)
    palette = QPalette(theme.colour("field"), theme.colour("window"))
    roles = {
        "text": (role.WindowText, role.Text, role.ButtonText, role.ToolTipText),
        "field": (role.Base, role.ToolTipBase),
        "window": (role.AlternateBase,),
        "muted": (role.PlaceholderText,),
        "accent": (role.Highlight, role.Link, role.LinkVisited, role.Accent),
        "on accent": (role.HighlightedText,),
    }
    for name, targets in roles.items():
        for target in targets:
            palette.setColor(target, theme.colour(name))
    for target in roles["text"]:
        palette.setColor(QPalette.ColorGroup.Disabled, target, theme.faded("muted", 0.6))
    font = app.font()
    font.setPixelSize(round(TEXT_PX * scale))
    app.setFont(font)
    app.setPalette(palette)
    app.setStyleSheet(_STYLE.format_map(vars(theme)))
