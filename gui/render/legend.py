"""The key to the colours."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...model.engine.titles import CAUSE_TITLES
from ...model.present.diagram.scene import RAMP_STEPS, Scene
from .ink import CENTRE, Ink
from .lettering import text_width

LEGEND_HEIGHT = 22
_SIZE, _GAP, _RAMP_PX, _SWATCH_PX = 10, 18, 72, 27

Entry = tuple[float, Callable[[Ink, float, float], object]]  # its width, and how to paint it at x, y


def _paint_ramp(ink: Ink, x: float, y: float, low: str, high: str) -> None:
    x += ink.text(low, x, y, _SIZE, "muted") + 4
    for step in range(RAMP_STEPS):
        ink.cells([(x + step * _RAMP_PX / RAMP_STEPS, y - 4, _RAMP_PX / RAMP_STEPS + 0.3, 8)], f"r{step}")
    ink.text(high, x + _RAMP_PX + 4, y, _SIZE, "muted")


def _ramp_entry(title: str, high: str) -> Entry:
    def paint(ink: Ink, x: float, y: float) -> None:
        _paint_ramp(ink, x + ink.text(title, x, y, _SIZE) + 6, y, "0", high)

    return text_width(f"{title}0{high}", _SIZE) + _RAMP_PX + 14, paint


def _category_entry(title: str, names: list[str]) -> Entry:
    def paint(ink: Ink, x: float, y: float) -> None:
        x += ink.text(title, x, y, _SIZE) + 6
        for category, name in enumerate(names):
            if name != "…":
                ink.boxes((x + 16 * category, y - 7, 14, 14), f"c{category}", "border", 3)
            ink.text(name, x + 16 * category + 7, y, 9, "muted" if name == "…" else f"on c{category}", CENTRE)

    return text_width(title, _SIZE) + 4 + 16 * len(names), paint


def _job_entry(number: int, name: str) -> Entry:
    def paint(ink: Ink, x: float, y: float) -> None:
        ink.boxes((x, y - 7, 14, 14), f"job{number}", None, 3)
        ink.text(name, x + 19, y, _SIZE)

    return 19 + text_width(name, _SIZE), paint


def _paint_swatch(name: str, ink: Ink, x: float, y: float) -> None:
    rect = np.array([[x, y - 6, 22, 12]])
    match name:
        case "Over memory":
            ink.hatch(rect, "danger", 5)
            ink.boxes(rect, None, "danger")
        case "Failed":
            ink.crosses(np.array([[x + 14, y]]), 4)
        case "Memory used":
            ink.cells([(x, y - 2, 22, 5)], "faint")
            ink.cells([(x, y - 2, 14, 5)], "muted")
        case _:
            ink.boxes(rect, None, "good", 3, dashed=True)
            ink.lines([(x + 5, y, x + 17, y)], "good")
    ink.text(name, x + _SWATCH_PX, y, _SIZE)


def _entries(scene: Scene) -> list[Entry]:
    look, has_shards, entries = scene.look, len(scene.placement) > 0, []
    if has_shards:
        title = scene.legend_title
        entries.append(
            _ramp_entry(title, "100%") if scene.uses_ramp else _category_entry(title, scene.legend_categories)
        )
    entries += [_job_entry(number, name) for number, name in scene.other_jobs.items()]
    if scene.report.runnable and look.load:
        entries.append(
            _ramp_entry(
                f"Link busy with {CAUSE_TITLES[look.traffic].lower()}" if look.traffic else "Link busy",
                "100% of the step",
            )
        )
    link = scene.diagram.cluster.wiring.kinds[0].gpu.link
    swatches = {
        "Over memory": len(scene.overflowing),
        "Failed": 0 in scene.faults.values(),
        "Memory used": has_shards,
        f"{link.name.partition(' ')[0] if link else 'NVLink'} domain, idle link": any(
            panel.role == "domain" for drawing in scene.diagram.hall.drawings for panel in drawing.panels
        ),
    }
    return entries + [
        (_SWATCH_PX + text_width(name, _SIZE), partial(_paint_swatch, name))
        for name, is_wanted in swatches.items()
        if is_wanted
    ]


def _flowed(scene: Scene, width: float) -> list[tuple[int, float, Entry]]:
    """Each entry's row and x."""
    places, row, x = [], 0, 0.0
    for entry in _entries(scene):
        if x and x + entry[0] > width:
            row, x = row + 1, 0.0
        places.append((row, x, entry))
        x += entry[0] + _GAP
    return places


def legend_rows(scene: Scene, width: float) -> int:
    return max((row + 1 for row, _, _ in _flowed(scene, width)), default=0)


def paint_legend(ink: Ink, scene: Scene, x: float, y: float, width: float, rows: int = 1) -> None:
    """Entries beyond the last row are left out whole."""
    for row, offset, (_, paint) in _flowed(scene, width):
        if row < rows:
            paint(ink, x + offset, y + row * LEGEND_HEIGHT)
