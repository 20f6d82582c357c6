"""One frame of a playback, over the scene."""

import numpy as np

from ...model.core.arrays import Floats, Ints
from ...model.present.diagram.chips import interior_of
from ...model.present.diagram.diagram import View
from ...model.present.diagram.scene import Scene
from ...model.present.diagram.wires import overlapping
from ...model.present.playback.playback import Dot, Frame, StepFrame
from .buffers import paint_buffers, paint_tracks
from .chips import chip_role
from .geometry import centres_of, grown
from .ink import CENTRE, Ink, by_key
from .lettering import MIN_TEXT_PX, fitting

_MAX_LABELS = 300
_FEW_DOTS = 24
_VEIL = 0.72  # over all that a collective does not use
# No step, and then three rings of steps, in dots' widths.
_NUDGES = np.array(
    [(0, 0), *((np.cos(a) * r, np.sin(a) * r) for r in (1, 2, 3) for a in np.arange(6 * r) * np.pi / 3 / r)]
)


def paint_frame(ink: Ink, scene: Scene, view: View, frame: Frame) -> None:
    if isinstance(frame, StepFrame):
        _paint_passes(ink, scene, view, frame)
    else:
        ink.cells([(0, 0, view.width_px, view.height_px)], ink.theme.faded("canvas", _VEIL))
        paint_buffers(ink, scene, view, frame.buffers)
        paint_tracks(ink, view, frame.arrows)
    _paint_dots(ink, view, frame.dots, keeps_apart=isinstance(frame, StepFrame))


def _paint_passes(ink: Ink, scene: Scene, view: View, frame: StepFrame) -> None:
    """A chip keeps its colour while it works."""
    level = scene.diagram.level(view)

    def areas(devices: Ints) -> tuple[Ints, Floats]:
        rects = view.rects_px(scene.diagram.rects_at(level)[devices])
        shown = overlapping(rects, (0, 0, view.width_px, view.height_px))
        return devices[shown], rects[shown] if level.is_far else interior_of(rects[shown]).chips

    ink.cells(grown(areas(scene.placement)[1], 0 if level.is_far else 0.5), "gpu")
    colours = np.zeros(len(scene.count_on), dtype=np.intp)
    colours[scene.placement] = scene.colour_of_rank
    longest = max((spell.label for spell in frame.spells), key=len, default="")
    for spell in frame.spells:
        devices, rects = areas(spell.devices)
        for colour, batch in by_key(colours[devices], rects):
            role, (width, height) = chip_role(scene, colour), batch[0, 2:].tolist()
            ink.boxes(batch, role, None, 0 if level.is_far else 3)
            fit = fitting(((longest,),), int(width), int(height + 0.5), int(np.clip(height * 0.55, 9, 26)), True)
            if fit:
                for x, y in centres_of(batch[: _MAX_LABELS // len(frame.spells)]).tolist():
                    ink.text(spell.label, x, y, fit.size_px, f"on {role}", CENTRE, bold=True)


def _paint_dots(ink: Ink, view: View, dots: list[Dot], keeps_apart: bool) -> None:
    least_px, most_px = (7, 12) if len(dots) <= _FEW_DOTS else (4, 8)
    radius = float(np.clip(13 * view.scale, least_px, most_px))
    points = view.points_px(np.array([dot[:2] for dot in dots]).reshape(-1, 2))
    for (x, y), dot in zip((kept_apart(points, radius) if keeps_apart else points).tolist(), dots, strict=True):
        role = "text" if dot.colour is None else f"c{dot.colour}"
        ink.discs((x, y), radius * (1 if dot.label else 0.65), role, "canvas" if dot.colour is None else "text", 1)
        if radius >= 7 and dot.label:
            size_px = max(int(radius * (1.2 if len(dot.label) < 2 else 1)), MIN_TEXT_PX)
            ink.text(dot.label, x, y, size_px, f"on {role}", CENTRE, bold=True)


def kept_apart(points: Floats, radius: float) -> Floats:
    """A dot that would hide an earlier one steps aside."""
    points = points.copy()
    for i in range(1, len(points)):
        spots = points[i] + 2 * radius * _NUDGES
        is_clear = np.linalg.norm(spots[:, None] - points[:i], axis=2).min(axis=1) >= 1.8 * radius
        points[i] = spots[is_clear.argmax()]
    return points
