"""GPUs from afar: a cell for each, in the colour of its chip."""

import numpy as np

from ...model.core.arrays import Floats, Ints
from ...model.core.caching import cached_on_owner
from ...model.present.diagram.diagram import Diagram, View
from ...model.present.diagram.scene import Scene
from .chips import chip_role
from .ink import Ink, by_key, centres_of, grown

RING_PX = 10
_MAX_RINGS = 48
_IDLE, _ALARM = -1, 99
_MIN_GAPPED_PX = 3.4


@cached_on_owner(max_size=2)
def _cells_in(diagram: Diagram, view: View) -> tuple[Ints, Floats]:
    in_view = np.zeros(diagram.cluster.wiring.units, dtype=bool)
    in_view[diagram.level(view).units] = True
    shown = np.flatnonzero(in_view[diagram.cluster.unit_of])
    return shown, view.rects_px(diagram.far_device_rects[shown])


class Cells:
    def __init__(self, scene: Scene, view: View) -> None:
        self.scene = scene
        self.view = view
        self.shown, self.rects = _cells_in(scene.diagram, view)
        self.alarmed = np.union1d(scene.overflowing, scene.stranded)
        self.shared = np.flatnonzero(scene.count_on > 1)
        colours = np.full(len(scene.count_on), _IDLE)
        colours[scene.chips.device] = scene.colour_of_chip
        colours[scene.placement] = scene.colour_of_rank
        # A few red cells among thousands would be lost, so each gets a ring. Of more, their units are marked, and the
        # cells keep their own colours.
        self.has_rings = len(self.alarmed) <= _MAX_RINGS
        self.rings_shared = 0 < len(self.shared) <= _MAX_RINGS
        if self.has_rings:
            colours[self.alarmed] = _ALARM
        self.colours = colours[self.shown]

    def _marks(self) -> list[tuple[str, Floats]]:
        """What is ringed or outlined, by role."""
        diagram, far = self.scene.diagram, self.scene.diagram.far_device_rects
        marks = [("warning", far[self.shared])] * self.rings_shared
        owners = np.unique(diagram.cluster.unit_of[self.alarmed])
        marks.append(("danger", far[self.alarmed] if self.has_rings else diagram.hall.unit_rects[owners]))
        return [(role, self.view.rects_px(rects)) for role, rects in marks]

    def changes_from(self, before: "Cells") -> Floats:
        changed = [self.rects[self.colours != before.colours]]
        old, new = (
            {(role, *rect) for role, rects in each._marks() for rect in rects.tolist()} for each in (before, self)
        )
        marks = np.array([mark[1:] for mark in old ^ new]).reshape(-1, 4)
        return np.vstack([*changed, grown(marks, RING_PX + 3)])

    def paint(self, ink: Ink) -> None:
        if not len(self.rects):
            return
        wanted = ink.touches(self.rects)
        rects, size = self.rects[wanted], self.rects[0, 2:]
        if ink.is_export:
            rects[:, 2:] -= min(size.min() * 0.16, 1)
        else:  # whole pixels, or the gaps between cells shimmer
            corners = np.rint(np.hstack([rects[:, :2], rects[:, :2] + rects[:, 2:]]))
            rects = np.hstack(
                [corners[:, :2], np.maximum(corners[:, 2:] - corners[:, :2] - (size > _MIN_GAPPED_PX), 1)]
            )
        for colour, batch in by_key(self.colours[wanted], rects):
            ink.cells(batch, {_IDLE: self.idle_role, _ALARM: "danger"}.get(colour) or chip_role(self.scene, colour))

    @property
    def idle_role(self) -> str:
        """With no chips to show, the GPUs are the subject."""
        return "faint" if len(self.scene.chips.device) else "edge"

    def paint_marks(self, ink: Ink) -> None:
        for role, rects in self._marks():
            if role == "danger" and not self.has_rings:
                ink.hatch(rects, role, 7)
                ink.boxes(rects, None, role, 0, 1.5)
            else:
                ink.discs(centres_of(rects), RING_PX, None, "canvas", 5)
                ink.discs(centres_of(rects), RING_PX, None, role, 2.5)
