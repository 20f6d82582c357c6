"""The detailed view on the canvas."""

from PySide6.QtGui import QPixmap

from ....model.core.arrays import Floats, Ints
from ....model.present.diagram.chips import interior_of
from ....model.present.diagram.diagram import Hit, View
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import Rect
from ....model.present.inspection.facts import selected_devices
from ....model.present.inspection.sections import Selection
from ....model.present.playback.playback import Playback
from ...render.cached_scene import CachedScene
from ...render.callouts import Callout, callouts_of
from ...render.highlights import outline_devices, paint_collective, paint_selection
from ...render.ink import Ink
from ...render.legend import legend_entries
from ...render.legend_drawing import Entry
from ...render.overlays import minimap_of
from ...state.view_state import ViewState
from .drawing import Drawing
from .kept_picture import Surface


class DetailedDrawing(Drawing):
    def __init__(self, scene: Scene, cache: CachedScene) -> None:
        self.scene = scene
        self.bounds = scene.diagram.hall.bounds
        self._cache = cache

    def showing(self, scene: Scene) -> "DetailedDrawing":
        return DetailedDrawing(scene, self._cache)

    def fitting(self, width_px: float, height_px: float) -> View:
        return View.fitting(self.bounds, width_px, height_px)

    def is_far(self, view: View) -> bool:
        return self.scene.diagram.level(view).is_far

    def device_rects_px(self, view: View) -> Floats:
        diagram = self.scene.diagram
        return view.rects_px(diagram.rects_at(diagram.level(view)))

    def chip_areas_px(self, view: View, devices: Ints) -> Floats:
        diagram = self.scene.diagram
        rects = view.rects_px(diagram.rects_at(diagram.level(view))[devices])
        return rects if self.is_far(view) else interior_of(rects).chips

    def area_of(self, selection: Selection) -> Rect | None:
        return self.scene.area_of(selection)

    def hit(self, view: View, x_px: float, y_px: float) -> Hit:
        return self.scene.diagram.hit(view, x_px, y_px, self.scene.look.layers)

    def neighbour(self, device: int, direction: tuple[int, int]) -> int:
        return self.scene.diagram.neighbour(device, direction)

    def nearest_device(self, view: View, x_px: float, y_px: float) -> int | None:
        return self.scene.diagram.nearest_device(view, x_px, y_px)

    def is_in_full(self, view: View, device: int) -> bool:
        return not self.is_far(view)

    def minimap(self, view: View) -> tuple[Rect, View] | None:
        return minimap_of(self.scene, view)

    def places_around(self, view: View) -> list[tuple[str, Rect]]:
        return self.scene.diagram.places_around(view)

    def outline(self, ink: Ink, view: View, devices: Ints, colour: str, dashed: bool = False) -> None:
        outline_devices(ink, self.scene, view, devices, colour, dashed)

    def picture(self, view: View, surface: Surface) -> QPixmap:
        self._cache.update(self.scene, view, *surface)
        return self._cache.pixmap

    def paint_selection(self, ink: Ink, view: View, state: ViewState) -> None:
        scene = self.scene
        if state.collective:
            paint_collective(ink, scene, view, selected_devices(scene.report, state.selection), *state.collective)
        paint_selection(ink, scene, view, state.selection, shows_route=not state.collective)

    def callouts(self, view: View) -> list[Callout]:
        return callouts_of(self.scene, view)

    def legend(self, view: View, playback: Playback | None) -> list[Entry]:
        return legend_entries(self.scene, view, playback)
