"""GPUs from afar: a cell for each, in the colour of its chip."""

from functools import cached_property

import numpy as np

from ...model.core.arrays import Floats, Ints
from ...model.core.caching import cached_on_owner
from ...model.network.unit import Unit
from ...model.present.diagram.diagram import Diagram, View
from ...model.present.diagram.link_classes import LinkClass, unit_link_classes
from ...model.present.diagram.scene import IDLE, Scene, load_steps
from .chips import chip_role
from .hardware import hardware_in
from .ink import CENTRE, Ink, by_key, centres_of, grown
from .lettering import fitting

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

    @cached_property
    def _bands(self) -> list[tuple[Unit, Ints, Floats, Ints]]:
        """For each kind of unit that has NVLinks: its owners in view, their bands, and their busiest NVLink's load."""
        diagram, bands = self.scene.diagram, []
        wiring, hardware = diagram.cluster.wiring, hardware_in(diagram, self.view, self.scene.shows_rails)
        for kind, owners in hardware.owners_by_kind:
            unit = wiring.kinds[kind]
            if len(pairs := np.flatnonzero(unit.channel_is_nvlink[::2])):
                loads = self.scene.pair_load[wiring.first_channel[owners, None] // 2 + pairs].max(axis=1)
                bands.append(
                    (unit, owners, hardware.copies(diagram.hall.drawings[kind].far_band, owners), load_steps(loads))
                )
        return bands

    @property
    def bands(self) -> list[tuple[Unit, LinkClass]]:
        return [(unit, unit_link_classes(unit)[0].key) for unit, *_ in self._bands]

    @property
    def link_classes(self) -> list[LinkClass]:
        return [link_class for _, link_class in self.bands]

    @property
    def shows_load(self) -> bool:
        return any((steps != IDLE).any() for *_, steps in self._bands)

    @property
    def has_idle(self) -> bool:
        return bool((self.colours == _IDLE).any())

    def _paint_bands(self, ink: Ink) -> None:
        """A band stands for a unit's NVLinks, and carries its name."""
        for unit, owners, rects, steps in self._bands:
            width, height = rects[0, 2:].tolist()
            last, noun = self.scene.diagram.cluster.wiring.units - 1, unit.machine.unit_noun.capitalize()
            fit = fitting(
                ((f"{noun} {last}",), (str(last),)), int(width - 2), int(height), int(np.clip(height * 0.55, 9, 13))
            )
            for step, batch in by_key(steps, rects):
                role = "nvlink" if step == IDLE else f"r{step}"
                if fit:
                    ink.boxes(batch, f"pale {role}", role)
                else:
                    ink.cells(batch * (1, 1, 1, 0.5 if height > 3 else 1), role)
            for i in np.flatnonzero(ink.touches(rects)).tolist() if fit else ():
                x, y = centres_of(rects[i]).tolist()
                ink.text(f"{noun} {owners[i]}" if fit[0] == 0 else str(owners[i]), x, y, fit[1], "text", CENTRE)  # pyright: ignore[reportOptionalSubscript]

    def _marks(self) -> list[tuple[str, Floats]]:
        """What is ringed or outlined, by role."""
        diagram, far = self.scene.diagram, self.scene.diagram.far_device_rects
        marks = [("warning", far[self.shared])] * self.rings_shared
        owners = np.unique(diagram.cluster.unit_of[self.alarmed])
        marks.append(("danger", far[self.alarmed] if self.has_rings else diagram.hall.unit_rects[owners]))
        return [(role, self.view.rects_px(rects)) for role, rects in marks]

    def changes_from(self, before: "Cells") -> Floats:
        changed = [self.rects[self.colours != before.colours]]
        changed += [new[2][new[3] != old[3]] for old, new in zip(before._bands, self._bands, strict=True)]
        old, new = (
            {(role, *rect) for role, rects in each._marks() for rect in rects.tolist()} for each in (before, self)
        )
        marks = np.array([mark[1:] for mark in old ^ new]).reshape(-1, 4)
        return np.vstack([*changed, grown(marks, RING_PX + 3)])

    def paint(self, ink: Ink) -> None:
        if not len(self.rects):
            return
        self._paint_bands(ink)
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

    def paint_alarms(self, ink: Ink) -> None:
        for role, rects in self._marks():
            if role == "danger" and not self.has_rings:
                ink.hatch(rects, role, 7)
                ink.boxes(rects, None, role, 0, 1.5)
            else:
                ink.discs(centres_of(rects), RING_PX, None, "canvas", 5)
                ink.discs(centres_of(rects), RING_PX, None, role, 2.5)
