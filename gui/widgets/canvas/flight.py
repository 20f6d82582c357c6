"""Chips flying from one placement to another, for as long as it takes to see where they went."""

import numpy as np
from PySide6.QtCore import QEasingCurve, QVariantAnimation

from ....model.core.arrays import Ints
from ...render.chips import chip_role
from ...render.ink import Ink, by_key
from .canvas import Canvas

_DURATION_MS = 750


class Flight(QVariantAnimation):
    """The edit is already made. Any further change ends the flight at once."""

    def __init__(self, canvas: Canvas, before: Ints) -> None:
        super().__init__(canvas)
        self._canvas = canvas
        self._ranks = np.flatnonzero(before != canvas.scene.report.placement)
        self._sources = before[self._ranks]
        self.setStartValue(0.0)
        self.setEndValue(1.0)
        self.setDuration(_DURATION_MS)
        self.setEasingCurve(QEasingCurve.Type.InOutCubic)
        self.valueChanged.connect(self._step)
        self.finished.connect(self._land)
        canvas.document.shown_changed.connect(self._land)
        canvas.layers.append(self._paint)
        self.start(QVariantAnimation.DeletionPolicy.DeleteWhenStopped)

    def _step(self) -> None:
        self._canvas.update()

    def _land(self) -> None:
        if self._paint in self._canvas.layers:
            self._canvas.layers.remove(self._paint)
        self.stop()
        self._canvas.update()

    def _paint(self, ink: Ink) -> None:
        scene, view, done = self._canvas.scene, self._canvas.view, self.currentValue()
        if not len(scene.placement):
            return
        drawing = self._canvas.drawing
        start, end = (drawing.chip_areas_px(view, devices) for devices in (self._sources, scene.placement[self._ranks]))
        ink.boxes(end, "gpu")
        chips = start + (end - start) * done
        chips[:, 1] -= np.abs(end[:, 0] - start[:, 0]) * 0.5 * done * (1 - done)
        for colour, batch in by_key(scene.colour_of_rank[self._ranks], chips):
            ink.boxes(batch, chip_role(scene, colour), None if drawing.is_far(view) else "canvas", 3)
