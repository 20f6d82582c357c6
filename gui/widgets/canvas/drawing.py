"""What the canvas asks of a view of the system, whether detailed or schematic."""

from abc import ABC, abstractmethod

import numpy as np
from PySide6.QtGui import QPixmap

from ....model.core.arrays import Floats, Ints
from ....model.present.diagram.diagram import Hit, View
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import Rect, containing
from ....model.present.inspection.sections import Selection
from ....model.present.playback.playback import Playback
from ...render.callouts import Callout
from ...render.ink import Ink
from ...render.legend_drawing import Entry
from ...state.view_state import ViewState
from .kept_picture import Surface

_NEAR_A_DEVICE_PX = 3


class Drawing(ABC):
    scene: Scene
    bounds: Rect
    unfolded: frozenset[int] = frozenset()

    @abstractmethod
    def showing(self, scene: Scene) -> "Drawing":
        """Another report on the same system, with nothing moved."""

    @abstractmethod
    def fitting(self, width_px: float, height_px: float) -> View: ...

    @abstractmethod
    def device_rects_px(self, view: View) -> Floats: ...

    @abstractmethod
    def chip_areas_px(self, view: View, devices: Ints) -> Floats: ...

    @abstractmethod
    def is_in_full(self, view: View, device: int) -> bool:
        """Whether it has a frame around its chips, and is not just a cell."""

    @abstractmethod
    def area_of(self, selection: Selection) -> Rect | None: ...

    @abstractmethod
    def hit(self, view: View, x_px: float, y_px: float) -> Hit: ...

    @abstractmethod
    def nearest_device(self, view: View, x_px: float, y_px: float) -> int | None: ...

    @abstractmethod
    def neighbour(self, device: int, direction: tuple[int, int]) -> int: ...

    @abstractmethod
    def picture(self, view: View, surface: Surface) -> QPixmap:
        """It is kept, and shared with the drawings that `showing` makes: only what differs is painted again."""

    @abstractmethod
    def outline(self, ink: Ink, view: View, devices: Ints, colour: str, dashed: bool = False) -> None: ...

    @abstractmethod
    def paint_selection(self, ink: Ink, view: View, state: ViewState) -> None: ...

    @abstractmethod
    def callouts(self, view: View) -> list[Callout]: ...

    @abstractmethod
    def legend(self, view: View, playback: Playback | None) -> list[Entry]: ...

    def is_far(self, view: View) -> bool:
        """Whether it takes a zoom to see the parts."""
        return False

    def minimap(self, view: View) -> tuple[Rect, View] | None:
        return None

    def places_around(self, view: View) -> list[tuple[str, Rect]]:
        """The breadcrumb."""
        return [(self.scene.report.cluster.wiring.title, self.bounds)]

    def toggled(self, view: View, x_px: float, y_px: float) -> frozenset[int] | None:
        """What is unfolded after a click here, if the click unfolds or folds anything."""
        return None

    def tip(self, view: View, x_px: float, y_px: float) -> str:
        """Of what is not a chip."""
        return ""

    def aim(self, view: View, x_px: float, y_px: float, is_one_chip: bool) -> tuple[int | None, bool]:
        """The device that a drag is aimed at, and whether the pointer is over or under its chips, on free space."""
        device = self.nearest_device(view, x_px, y_px)
        if device is None or not (is_one_chip and self.is_in_full(view, device)):
            return device, False
        rect = self.device_rects_px(view)[[device]]
        if not len(containing(rect, x_px, y_px, _NEAR_A_DEVICE_PX)):
            return None, False
        _, upper, _, height = self.chip_areas_px(view, np.array([device]))[0]
        return device, bool(len(containing(rect, x_px, y_px)) and not upper - 2 <= y_px <= upper + height + 1)
