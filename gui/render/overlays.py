"""What floats over the canvas: the minimap and notices."""

import numpy as np

from ...model.present.diagram.diagram import View
from ...model.present.diagram.scene import Scene
from ...model.present.diagram.wires import Rect
from .geometry import centres_of
from .ink import Ink
from .lettering import text_width, wrapped

_MINIMAP_PX = 150, 96
_MAX_MAPPED_UNITS, _MAX_MAPPED_ALARMS = 600, 12
_CARD_SIZE_PX, _CARD_LINE_PX = 12, 18


def paint_notice(ink: Ink, text: str, colour: str, view: View) -> None:
    """In the corner, which the spines in the middle leave free."""
    lines = wrapped(text, min(view.width_px - 60, 500), _CARD_SIZE_PX, max_lines=8)
    width = max(text_width(line, _CARD_SIZE_PX) for line in lines) + 28
    ink.boxes((10, 8, width, len(lines) * _CARD_LINE_PX + 14), "field", colour, 7)
    for i, line in enumerate(lines):
        ink.text(line, 24, 24 + i * _CARD_LINE_PX, _CARD_SIZE_PX)


def minimap_of(scene: Scene, view: View) -> tuple[Rect, View] | None:
    """Its frame, and the view that draws the hall into it. There is none while the whole hall is in sight."""
    whole = scene.diagram.hall.bounds
    x, y, width, height = view.rects_px(whole)
    if min(x, y) > -4 and x + width < view.width_px + 4 and y + height < view.height_px + 4:
        return None
    scale = min(_MINIMAP_PX[0] / whole[2], _MINIMAP_PX[1] / whole[3])
    size = whole[2] * scale + 12, whole[3] * scale + 12
    frame = (view.width_px - size[0] - 8, view.height_px - size[1] - 6, *size)
    return frame, View(
        whole[0] - (frame[0] + 6) / scale, whole[1] - (frame[1] + 6) / scale, scale, view.width_px, view.height_px
    )


def paint_minimap(ink: Ink, scene: Scene, view: View) -> None:
    minimap = minimap_of(scene, view)
    if minimap is None:
        return
    (frame, small), diagram, hall = minimap, scene.diagram, scene.diagram.hall
    ink.boxes(frame, ink.theme.faded("window", 0.94), "border", 5)
    outlines = hall.unit_rects
    if len(outlines) > _MAX_MAPPED_UNITS:
        outlines = np.array([region.rect for region in hall.regions if region.kind == "block"])
    ink.cells(small.rects_px(diagram.device_rects if len(outlines) < 4 else outlines), ink.theme.faded("muted", 0.5))
    alarmed = np.union1d(scene.overflowing, scene.stranded)[:_MAX_MAPPED_ALARMS]
    ink.discs(centres_of(small.rects_px(diagram.device_rects[alarmed])), 2, "danger")
    x, y, width, height = small.rects_px(view.world)
    low = np.clip((x, y), frame[:2], np.add(frame[:2], frame[2:]) - 3)
    high = np.clip((x + width, y + height), low + 3, np.add(frame[:2], frame[2:]))
    ink.boxes((*low, *(high - low)), ink.theme.faded("accent", 0.2), "accent")
