"""The detailed view, in the terms that the canvas asks of any view."""

from ....model.core.arrays import Floats, Ints
from ....model.present.diagram.chips import interior_of
from ....model.present.diagram.diagram import Hit, View
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import Rect, containing
from ....model.present.inspection.facts import selected_devices
from ....model.present.inspection.sections import Selection
from ...render.callouts import Callout, callouts_of
from ...render.highlights import outline_devices, paint_collective, paint_selection
from ...render.ink import Ink
from ...render.painter import paint_scene
from ...state.view_state import ViewState


class DetailedDrawing:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.bounds: Rect = scene.diagram.hall.bounds

    def fitting(self, width_px: float, height_px: float) -> View:
        return View.fitting(self.bounds, width_px, height_px)

    def is_far(self, view: View) -> bool:
        return self.scene.diagram.level(view).is_far

    def device_rects_px(self, view: View) -> Floats:
        diagram = self.scene.diagram
        return view.rects_px(diagram.rects_at(diagram.level(view)))

    def chip_areas_px(self, view: View, devices: Ints) -> Floats:
        rects = self.device_rects_px(view)[devices]
        return rects if self.is_far(view) else interior_of(rects).chips

    def area_of(self, selection: Selection) -> Rect | None:
        return self.scene.area_of(selection)

    def hit(self, view: View, x_px: float, y_px: float) -> Hit:
        return self.scene.diagram.hit(view, x_px, y_px, self.scene.look.layers)

    def neighbour(self, device: int, direction: tuple[int, int]) -> int:
        return self.scene.diagram.neighbour(device, direction)

    def aim(self, view: View, x_px: float, y_px: float, is_one_chip: bool) -> tuple[int | None, bool]:
        """The device that a drag is aimed at, and whether the pointer is on its free space and not on its chips."""
        device = self.scene.diagram.nearest_device(view, x_px, y_px)
        if device is None or self.is_far(view) or not is_one_chip:
            return device, False
        rect = view.rects_px(self.scene.diagram.device_rects[[device]])
        if not len(containing(rect, x_px, y_px, 3)):
            return None, False
        _, upper, _, height = interior_of(rect).chips[0]
        return device, bool(len(containing(rect, x_px, y_px)) and not upper - 2 <= y_px <= upper + height + 1)

    def outline(self, ink: Ink, view: View, devices: Ints, colour: str, dashed: bool = False) -> None:
        outline_devices(ink, self.scene, view, devices, colour, dashed)

    def paint(self, ink: Ink, view: View) -> None:
        paint_scene(ink, self.scene, view)

    def paint_selection(self, ink: Ink, view: View, state: ViewState) -> None:
        scene = self.scene
        if state.collective:
            paint_collective(ink, scene, view, selected_devices(scene.report, state.selection), *state.collective)
        paint_selection(ink, scene, view, state.selection, shows_route=not state.collective)

    def callouts(self, view: View) -> list[Callout]:
        return callouts_of(self.scene, view)
