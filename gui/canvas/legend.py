"""The key to the colours, in one row."""

import numpy as np

from ...model.cost.explain import CAUSE_TITLES
from ...model.diagram.scene import RAMP_STEPS, Scene
from .ink import Ink, text_width

LEGEND_HEIGHT = 22
_SIZE = 10
_GAP = 18


def paint_ramp(ink: Ink, x: float, y: float, low: str, high: str, width: float = 80) -> float:
    """Returns the x after it."""
    x += ink.text(low, x, y, _SIZE, "muted") + 4
    for step in range(RAMP_STEPS):
        ink.cells([(x + step * width / RAMP_STEPS, y - 4, width / RAMP_STEPS + 0.3, 8)], f"r{step}")
    return x + width + 4 + ink.text(high, x + width + 4, y, _SIZE, "muted")


def paint_legend(ink: Ink, scene: Scene, x: float, y: float, width: float) -> None:
    """Entries that would not fit are left out whole."""
    end, look = x + width, scene.look
    has_shards = len(scene.placement) > 0
    if has_shards:
        x += ink.text(scene.legend_title, x, y, _SIZE) + 6
        if scene.uses_ramp:
            x = paint_ramp(ink, x, y, "0", "100%", 56)
        for category, name in enumerate(scene.legend_categories):
            if name == "…":
                x += ink.text(name, x, y, _SIZE, "muted")
            else:
                ink.boxes((x, y - 7, 14, 14), f"c{category}", "border", 3)
                ink.text(name, x + 7, y, 9, f"on c{category}", 0.5)
                x += 16
        x += _GAP
    if scene.report.runnable and look.load and x + 260 < end:
        title = f"Link busy with {CAUSE_TITLES[look.traffic].lower()}" if look.traffic else "Link busy"
        x = paint_ramp(ink, x + ink.text(title, x, y, _SIZE) + 6, y, "0", "100% of the step") + _GAP
    for name, is_wanted in (
        ("Over memory", len(scene.overflowing)),
        ("Failed", 0 in scene.faults.values()),
        ("Memory used", has_shards),
        ("NVLink domain", any(panel.role == "domain" for drawing in scene.diagram.hall.drawings for panel in drawing.panels)),
    ):
        if is_wanted and x + 28 + text_width(name, _SIZE) < end:
            _paint_swatch(ink, name, np.array([[x, y - 6, 22, 12]]))
            x += 27 + ink.text(name, x + 27, y, _SIZE) + _GAP


def _paint_swatch(ink: Ink, name: str, rect: np.ndarray) -> None:
    match name:
        case "Over memory":
            ink.hatch(rect, "danger", 5)
            ink.boxes(rect, None, "danger")
        case "Failed":
            ink.crosses(rect[:, :2] + (14, 6), 4)
        case "Memory used":
            ink.cells(rect + np.array([0, 4, 0, -7]), "faint")
            ink.cells(rect + np.array([0, 4, -8, -7]), "good")
        case _:
            ink.boxes(rect, None, "good", 3, dashed=True)
