"""The schematic view on the canvas."""

import numpy as np
from PySide6.QtGui import QPixmap

from ....model.core.arrays import Floats, Ints
from ....model.present.diagram.diagram import Hit, View
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import Rect, bounds
from ....model.present.inspection.facts import selected_devices
from ....model.present.inspection.sections import Selection
from ....model.present.playback.playback import Playback
from ....model.present.schematic.schematic import Schematic, schematic_of
from ....model.present.schematic.sheet import Page
from ...render.callouts import Callout, screen_callouts
from ...render.geometry import grown
from ...render.ink import Ink
from ...render.legend import schematic_entries
from ...render.legend_drawing import Entry
from ...render.lettering import text_width
from ...render.schematic import SchematicPainter, paint_schematic
from ...render.schematic_selection import paint_schematic_selection
from ...state.view_state import ViewState
from .drawing import Drawing
from .kept_picture import KeptPicture, Surface

_MARGIN_PX, _MIN_TEXT_PX = 12, 9
_AROUND_SELECTION_PX = 70
_MAX_OUTLINED_SINGLY = 16


class SchematicDrawing(Drawing):
    def __init__(self, schematic: Schematic, pictures: tuple[KeptPicture, KeptPicture] | None = None) -> None:
        self._schematic = schematic
        self._pictures = pictures or (KeptPicture(), KeptPicture())  # the hardware, and all of it
        self.scene, self.bounds, self.unfolded = schematic.scene, schematic.bounds, schematic.unfolded

    @classmethod
    def laid_out(cls, scene: Scene, width_px: float, height_px: float, unfolded: frozenset[int]) -> "SchematicDrawing":
        page = Page(max(width_px - 2 * _MARGIN_PX, 300), text_width, height_px - 2 * _MARGIN_PX, _MIN_TEXT_PX)
        return cls(schematic_of(scene, page, unfolded))

    def showing(self, scene: Scene) -> "SchematicDrawing":
        return SchematicDrawing(self._schematic.showing(scene), self._pictures)

    def fitting(self, width_px: float, height_px: float) -> View:
        view = View.fitting(self.bounds, width_px, height_px, margin_px=2, max_scale=1)
        return view._replace(x=round(view.x), y=round(view.y))

    def device_rects_px(self, view: View) -> Floats:
        return view.rects_px(self._schematic.device_rects)

    def chip_areas_px(self, view: View, devices: Ints) -> Floats:
        return view.rects_px(self._schematic.chip_areas[devices])

    def is_in_full(self, view: View, device: int) -> bool:
        return bool(self._schematic.is_in_full[device])

    def area_of(self, selection: Selection) -> Rect | None:
        devices = selected_devices(self.scene.report, selection)
        rects = [*self._schematic.device_rects[devices], *map(self._schematic.element_rect, selection.elements)]
        return bounds(rects, _AROUND_SELECTION_PX) if rects else None

    def hit(self, view: View, x_px: float, y_px: float) -> Hit:
        return self._schematic.hit(view, x_px, y_px)

    def nearest_device(self, view: View, x_px: float, y_px: float) -> int | None:
        return self._schematic.nearest_device(view, x_px, y_px)

    def neighbour(self, device: int, direction: tuple[int, int]) -> int:
        return self._schematic.neighbour(device, direction)

    def toggled(self, view: View, x_px: float, y_px: float) -> frozenset[int] | None:
        return self._schematic.toggled(view, x_px, y_px)

    def tip(self, view: View, x_px: float, y_px: float) -> str:
        return self._schematic.tip(view, x_px, y_px)

    def picture(self, view: View, surface: Surface) -> QPixmap:
        schematic, (hardware, whole) = self._schematic, self._pictures

        def paint(ink: Ink) -> None:
            under = hardware.of(view, surface, lambda ink: SchematicPainter(ink, schematic, view).paint_hardware())
            ink.painter.drawPixmap(0, 0, under)
            SchematicPainter(ink, schematic, view).paint_report()

        return whole.of((schematic, view), surface, paint)

    def outline(self, ink: Ink, view: View, devices: Ints, colour: str, dashed: bool = False) -> None:
        """Many are outlined a box or rack at a time."""
        rects, units = view.rects_px(self._schematic.device_rects[devices]), self._schematic.cluster.unit_of[devices]
        if len(devices) > _MAX_OUTLINED_SINGLY or not self._schematic.is_in_full[devices].all():
            rects = np.array([bounds(rects[units == unit]) for unit in np.unique(units)])
        ink.boxes(grown(rects, 1.5), None, colour, 3, 2, dashed)

    def paint_selection(self, ink: Ink, view: View, state: ViewState) -> None:
        paint_schematic_selection(ink, self._schematic, view, state.selection)

    def callouts(self, view: View) -> list[Callout]:
        schematic = self._schematic
        return screen_callouts(
            schematic.layout,
            self.scene,
            view,
            lambda element: bounds(view.rects_px(schematic.element_rect(element))),
            lambda ink: paint_schematic(ink, schematic, view),
        )

    def legend(self, view: View, playback: Playback | None) -> list[Entry]:
        return schematic_entries(self._schematic, view.scale)
