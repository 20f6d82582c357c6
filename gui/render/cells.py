"""GPUs from afar: a cell for each, in the colour of its chip."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...model.core.arrays import Floats, Ints
from ...model.core.caching import cached_on_owner
from ...model.network.unit import Unit
from ...model.present.diagram.diagram import Diagram, View
from ...model.present.diagram.link_classes import LinkClass, unit_link_classes
from ...model.present.diagram.scene import IDLE, Scene, load_steps
from .chips import chip_role
from .geometry import centres_of, corners_of, grown
from .hardware import hardware_in
from .ink import CENTRE, Ink, by_key
from .lettering import Fit, fitting
from .patterns import paint_pattern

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


def band_role(step: int) -> str:
    return "nvlink" if step == IDLE else f"r{step}"


class Bands(NamedTuple):
    """For the units of one kind: a band has the colour of its unit's busiest NVLink, and carries the unit's name."""

    unit: Unit
    owners: Ints
    rects: Floats
    steps: Ints
    fit: Fit | None  # its form is with the noun or without

    @property
    def link_class(self) -> LinkClass:
        return unit_link_classes(self.unit)[0].key

    def paint(self, ink: Ink) -> None:
        for step, rects in by_key(self.steps, self.rects):
            if self.fit:
                ink.boxes(rects, f"pale {band_role(step)}", band_role(step))
            else:
                ink.cells(rects * (1, 1, 1, 0.5 if rects[0, 3] > 2 else 1), band_role(step))
        if self.fit:
            noun = f"{self.unit.machine.unit_noun.capitalize()} " if self.fit.form == 0 else ""
            wanted = ink.touches(self.rects)
            owners, centres = self.owners[wanted].tolist(), centres_of(self.rects[wanted]).tolist()
            for owner, (x, y) in zip(owners, centres, strict=True):
                ink.text(f"{noun}{owner}", x, y, self.fit.size_px, "text", CENTRE)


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
    def bands(self) -> list[Bands]:
        diagram, bands = self.scene.diagram, []
        wiring, hardware = diagram.cluster.wiring, hardware_in(diagram, self.view, self.scene.shows_rails)
        for kind, owners in hardware.owners_by_kind:
            unit = wiring.kinds[kind]
            if len(pairs := np.flatnonzero(unit.channel_is_nvlink[::2])):
                loads = self.scene.pair_load[wiring.first_channel[owners, None] // 2 + pairs].max(axis=1)
                rects = hardware.copies(diagram.hall.drawings[kind].far_band, owners)
                last, (width, height) = wiring.units - 1, rects[0, 2:].tolist()
                forms = (f"{unit.machine.unit_noun.capitalize()} {last}",), (str(last),)
                fit = fitting(forms, int(width - 2), int(height), int(np.clip(height * 0.55, 9, 12)))
                bands.append(Bands(unit, owners, rects, load_steps(loads), fit))
        return bands

    @property
    def link_classes(self) -> list[LinkClass]:
        return [each.link_class for each in self.bands]

    @property
    def shows_load(self) -> bool:
        return any((each.steps != IDLE).any() for each in self.bands)

    @property
    def are_apart(self) -> bool:
        return bool(self.rects[:1, 2:].min(initial=np.inf) > _MIN_GAPPED_PX)

    @property
    def has_idle(self) -> bool:
        return bool((self.colours == _IDLE).any())

    def _marks(self) -> list[tuple[str, Floats]]:
        """What is ringed or outlined, by role."""
        diagram, far = self.scene.diagram, self.scene.diagram.far_device_rects
        marks = [("warning", far[self.shared])] if self.rings_shared else []
        owners = np.unique(diagram.cluster.unit_of[self.alarmed])
        marks.append(("danger", far[self.alarmed] if self.has_rings else diagram.hall.unit_rects[owners]))
        return [(role, self.view.rects_px(rects)) for role, rects in marks]

    def changes_from(self, before: "Cells") -> Floats:
        changed = [self.rects[self.colours != before.colours]]
        changed += [new.rects[new.steps != old.steps] for old, new in zip(before.bands, self.bands, strict=True)]
        old, new = (
            {(role, *rect) for role, rects in each._marks() for rect in rects.tolist()} for each in (before, self)
        )
        marks = np.array([mark[1:] for mark in old ^ new]).reshape(-1, 4)
        return np.vstack([*changed, grown(marks, RING_PX + 3)])

    def paint(self, ink: Ink) -> None:
        if not len(self.rects):
            return
        for bands in self.bands:
            bands.paint(ink)
        wanted = ink.touches(self.rects)
        rects, size = self.rects[wanted], self.rects[0, 2:]
        if ink.is_export:
            rects[:, 2:] -= min(size.min() * 0.16, 1)
        else:  # whole pixels, or the gaps between cells shimmer
            corners = np.rint(corners_of(rects) * ink.ratio)
            sizes = np.maximum(corners[:, 2:] - corners[:, :2] - (size * ink.ratio > _MIN_GAPPED_PX), 1)
            rects = np.hstack([corners[:, :2], sizes]) / ink.ratio
        for colour, batch in by_key(self.colours[wanted], rects):
            role = {_IDLE: self.idle_role, _ALARM: "danger"}.get(colour) or chip_role(self.scene, colour)
            ink.cells(batch, role)
            paint_pattern(ink, batch, role)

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
