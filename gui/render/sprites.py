"""One frame of a playback, over the scene."""

import numpy as np

from ...model.present.diagram.chips import interior_of
from ...model.present.diagram.diagram import View
from ...model.present.diagram.playback import Frame
from ...model.present.diagram.scene import Scene
from ...model.present.diagram.wires import overlapping
from .ink import CENTRE, Ink

_MAX_LABELS = 300
_FEW_CHUNKS = 24


def paint_frame(ink: Ink, scene: Scene, view: View, frame: Frame, is_step: bool) -> None:
    level = scene.diagram.level(view)

    def chips(devices: np.ndarray) -> np.ndarray:
        rects = view.rects_px(scene.diagram.rects_at(level)[devices])
        rects = rects[overlapping(rects, (0, 0, view.width_px, view.height_px))]
        return rects if level.is_far else interior_of(rects).chips

    if is_step:  # a stage that waits is in the bubble, and goes dark
        ink.boxes(chips(scene.placement), ink.theme.faded("gpu", 0.88))
    for spell in frame.spells:
        rects, role = chips(spell.devices), f"c{spell.colour}"
        ink.boxes(rects, role, None, 0 if level.is_far else 3)
        for rect in rects.tolist()[: _MAX_LABELS // len(frame.spells) * (not level.is_far)]:
            ink.label([spell.label], rect, min(rect[3] * 0.55, 26), f"on {role}", bold=True)
    radius = float(np.clip(13 * view.scale, 7 if len(frame.chunks) <= _FEW_CHUNKS else 4, 12))
    for x, y, colour, label in frame.chunks:
        centre = view.points_px(np.array([x, y]))
        ink.discs(centre, radius, f"c{colour}", "text", 1)
        if radius >= 7:
            ink.text(
                label,
                centre[0],
                centre[1],
                int(radius * (1.2 if len(label) < 2 else 1)),
                f"on c{colour}",
                CENTRE,
                bold=True,
            )
