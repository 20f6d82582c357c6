"""One frame of a playback, over the scene."""

import numpy as np

from ...model.core.arrays import Floats, Ints
from ...model.present.diagram.chips import interior_of
from ...model.present.diagram.diagram import View
from ...model.present.diagram.playback import Frame
from ...model.present.diagram.scene import Scene
from ...model.present.diagram.wires import overlapping
from .chips import chip_role
from .ink import CENTRE, Ink, by_key, centres_of, grown
from .lettering import MIN_TEXT_PX, fitting

_MAX_LABELS = 300
_FEW_CHUNKS = 24
_NUDGES = np.array(
    [(0, 0), *((np.cos(a) * r, np.sin(a) * r) for r in (1, 2, 3) for a in np.arange(6 * r) * np.pi / 3 / r)]
)


def paint_frame(ink: Ink, scene: Scene, view: View, frame: Frame, is_step: bool) -> None:
    """In a step a chip keeps its colour while it works. In a collective the slices have the colours instead."""
    level = scene.diagram.level(view)

    def areas(devices: Ints) -> tuple[Ints, Floats]:
        rects = view.rects_px(scene.diagram.rects_at(level)[devices])
        shown = overlapping(rects, (0, 0, view.width_px, view.height_px))
        return devices[shown], rects[shown] if level.is_far else interior_of(rects[shown]).chips

    ink.cells(grown(areas(scene.placement if is_step else scene.chips.device)[1], 0.5 * (not level.is_far)), "gpu")
    colours = np.zeros(len(scene.count_on), dtype=np.intp)
    colours[scene.placement] = scene.colour_of_rank
    longest = max((spell.label for spell in frame.spells), key=len, default="")
    for spell in frame.spells:
        devices, rects = areas(spell.devices)
        for colour, batch in by_key(colours[devices], rects):
            role, (width, height) = chip_role(scene, colour), batch[0, 2:].tolist()
            ink.boxes(batch, role, None, 0 if level.is_far else 3)
            fit = fitting(((longest,),), int(width), int(height + 0.5), int(np.clip(height * 0.55, 9, 26)), True)
            for x, y in centres_of(batch[: _MAX_LABELS // len(frame.spells)]).tolist() if fit else ():
                ink.text(spell.label, x, y, fit[1], f"on {role}", CENTRE, bold=True)  # pyright: ignore[reportOptionalSubscript]
    radius = float(np.clip(13 * view.scale, 7 if len(frame.chunks) <= _FEW_CHUNKS else 4, 12))
    points = view.points_px(np.array([chunk[:2] for chunk in frame.chunks]).reshape(-1, 2))
    for (x, y), (*_, colour, label) in zip(kept_apart(points, radius).tolist(), frame.chunks, strict=True):
        role = "text" if colour is None else f"c{colour}"
        ink.discs((x, y), radius, role, "canvas" if colour is None else "text", 1)
        if radius >= 7:
            size_px = max(int(radius * (1.2 if len(label) < 2 else 1)), MIN_TEXT_PX)
            ink.text(label, x, y, size_px, f"on {role}", CENTRE, bold=True)


def kept_apart(points: Floats, radius: float) -> Floats:
    """A dot that would hide an earlier one steps aside."""
    points = points.copy()
    for i in range(1, len(points)):
        spots = points[i] + 2 * radius * _NUDGES
        is_clear = np.abs((spots[:, None] - points[:i]) @ (1, 1j)).min(axis=1) >= 1.8 * radius
        points[i] = spots[is_clear.argmax()]
    return points
