"""One drawing of a system for a figure, in either view."""

from collections.abc import Callable
from typing import NamedTuple

from ....model.core.arrays import Floats
from ....model.network.parts import Element
from ....model.present.diagram.diagram import View
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import Rect
from ....model.present.inspection.sections import Selection
from ..legend_drawing import Entry
from ..recording import Shape, extent_of
from ..theme import Theme
from .picture import Part


class Framing(NamedTuple):
    theme: Theme
    width_px: float
    max_height_px: float
    text_px: int
    selection: Selection
    area: Rect | None
    unfolded: frozenset[int]
    min_gpu_px: float = 40  # smaller ones are better folded


class Panel(NamedTuple):
    scene: Scene
    shapes: list[Shape]
    parts: list[Part]
    device_rects: Floats
    rect_of: Callable[[Element], Rect]
    legend: list[Entry]
    view: View | None  # of the detailed view
    corner: tuple[float, float] = (0, 0)  # where the origin of its rects and its view lies among the shapes

    def moved(self, x: float, y: float) -> "Panel":
        return self._replace(
            shapes=[shape.moved(x, y) for shape in self.shapes],
            parts=[part.moved(x, y) for part in self.parts],
            corner=(self.corner[0] + x, self.corner[1] + y),
        )

    @property
    def height_px(self) -> float:
        return extent_of(self.shapes)[3]

    def at_top(self) -> "Panel":
        return self.moved(0, -extent_of(self.shapes)[1])
