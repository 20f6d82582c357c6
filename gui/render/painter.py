"""Draws a scene. The screen and every export go through here."""

import weakref

import numpy as np

from ...model.core.arrays import Floats
from ...model.core.caching import cached_on_owner
from ...model.present.diagram.diagram import View
from ...model.present.diagram.scene import Busiest, Scene
from .cells import Cells
from .devices import Devices
from .faults import faults_in
from .geometry import grown
from .hardware import hardware_in
from .ink import Ink
from .links import Links
from .plates import Plate, plates_in
from .words import paint_words

_MAX_TAGS = 3
_MIN_TAGGED_SHARE = 0.1  # of the busiest link's load


class Marks:
    """All that one view of a scene draws. What no job changes is shared by every scene of the same diagram."""

    def __init__(self, scene: Scene, view: View) -> None:
        self.scene, self.view = scene, view
        self.hardware = hardware_in(scene.diagram, view, scene.shows_rails)
        self.plates = plates_in(scene.diagram, view, scene.shows_rails, scene.look.rates)
        self._faults = faults_in(scene.diagram, view)
        self.links = Links(scene, view)
        self.gpus = Cells(scene, view) if scene.diagram.level(view).is_far else Devices(scene, view)
        self.tags: list[Plate] = []
        self.untagged: list[Busiest] = []  # their rates have found no room, so the legend gives them
        drawn = {*self.links.lines.drawn_classes, *self.gpus.link_classes}
        rated = scene.busiest if scene.look.rates else ()
        worth_telling = [each for each in rated if each.link_class in drawn][:_MAX_TAGS]
        for busiest in (each for each in worth_telling if each.load >= _MIN_TAGGED_SHARE * worth_telling[0].load):
            if tag := self.plates.tag(busiest, self.links, self.tags):
                self.tags.append(tag)
            else:
                self.untagged.append(busiest)

    def changes_from(self, before: "Marks") -> Floats | None:
        """The rects in which the two pictures differ; None if they are not of the same things."""
        if self.plates is not before.plates or self.scene.style != before.scene.style:
            return None
        tags = np.array([tag.rect for tag in {*self.tags} ^ {*before.tags}]).reshape(-1, 4)
        gpus = self.gpus.changes_from(before.gpus)  # pyright: ignore[reportArgumentType]
        return np.vstack([gpus, grown(tags, 2), self.links.changes_from(before.links)])

    def paint(self, ink: Ink) -> None:
        for paint_layer in (self.paint_backdrop, self.paint_links, self.paint_hardware, self.paint_gpus):
            paint_layer(ink)

    # From the bottom up. The first and the third are the same whatever the job.

    def paint_backdrop(self, ink: Ink) -> None:
        with ink.layer("Backdrop"):
            self.hardware.paint_backdrop(ink)

    def paint_links(self, ink: Ink) -> None:
        with ink.layer("Links"):
            self.links.paint(ink)
            self._faults.paint_links(ink)

    def paint_hardware(self, ink: Ink) -> None:
        with ink.layer("Parts"):
            self.hardware.paint_parts(ink)
        with ink.layer("Labels"):
            paint_words(ink, self.hardware.captions)
            self.plates.paint(ink)

    def paint_gpus(self, ink: Ink) -> None:
        with ink.layer("Parts"):
            self.gpus.paint(ink)
        with ink.layer("Faults"):
            self.gpus.paint_alarms(ink)
            self._faults.paint(ink)
        with ink.layer("Labels"):
            for tag in self.tags:
                tag.paint(ink)

    def repaint_plates(self, ink: Ink, segments: Floats) -> None:
        """Those that lines drawn over the picture have crossed."""
        for plate in (*self.plates.classes.values(), *self.tags):
            if plate.is_crossed_by(segments):
                plate.paint(ink)


@cached_on_owner(max_size=2)
def marks_of(scene: Scene, view: View) -> Marks:
    """They last as long as the scene. They hold it weakly, so that a drag's reports are freed as it leaves them."""
    return Marks(weakref.proxy(scene), view)


def paint_scene(ink: Ink, scene: Scene, view: View) -> None:
    marks_of(scene, view).paint(ink)


def is_legible(scene: Scene, view: View) -> bool:
    """Whether every GPU or chip, and every switch, has room for a label in the smallest type."""
    marks = marks_of(scene, view)
    return isinstance(marks.gpus, Devices) and marks.gpus.is_legible and not marks.hardware.has_blank_switches
