"""How the scenario is being looked at. None of this is saved with it, or undone."""

from typing import Any

from PySide6.QtCore import QObject, Signal

from ...model.network.algorithms import Algorithm, Operation
from ...model.present.diagram.scene import Look
from ...model.present.inspection.sections import Selection
from ..render.theme import Theme, apply_theme
from .document import Document


def holds(selection: Selection, part: Selection) -> bool:
    return all(set(inner) <= set(outer) for outer, inner in zip(selection, part, strict=True))


class ViewState(QObject):
    look_changed = Signal()
    selection_changed = Signal()
    pointed_changed = Signal()
    theme_changed = Signal()  # or the scale

    def __init__(self, document: Document, theme: Theme) -> None:
        super().__init__(document)
        self._document = document
        self.theme = theme
        self.scale = 1.0  # of the whole interface
        self._chosen_look = Look()
        self.is_sealed = False  # while a lesson awaits a prediction, no figure is on show
        self.pointed: tuple[int, ...] = ()  # the ranks under the pointer, on the canvas or in the model view
        self.unfolded = frozenset[int]()  # the hosts that the schematic draws in full, beside those that it must
        self.selection = Selection()
        self.collective: tuple[Operation, Algorithm | None] | None = None  # drawn over the selected GPUs
        self._wiring, self._job = document.report.cluster.wiring, document.report.number
        document.changed.connect(self._drop_stale_selection)

    @property
    def look(self) -> Look:
        look = self._chosen_look
        if not self.is_sealed:
            return look
        colour_by = "stage" if look.colour_by in ("memory", "time") else look.colour_by
        return look._replace(colour_by=colour_by, load=False, rates=False, memory=False)

    def set_look(self, **changes: Any) -> None:
        self._chosen_look = self._chosen_look._replace(**changes)
        self.look_changed.emit()

    def seal(self, is_sealed: bool) -> None:
        if is_sealed != self.is_sealed:
            self.select(Selection())
            self.is_sealed = is_sealed
            self.look_changed.emit()

    def point_at(self, ranks: tuple[int, ...]) -> None:
        if ranks != self.pointed:
            self.pointed = ranks
            self.pointed_changed.emit()

    def unfold(self, hosts: frozenset[int]) -> None:
        self.unfolded = hosts
        self.look_changed.emit()

    def restyle(self, theme: Theme, scale: float) -> None:
        self.theme, self.scale = theme, scale
        apply_theme(theme, scale)
        self.theme_changed.emit()

    def set_theme(self, theme: Theme) -> None:
        self.restyle(theme, self.scale)

    def set_scale(self, scale: float) -> None:
        self.restyle(self.theme, scale)

    def select(self, selection: Selection) -> None:
        if selection != self.selection and not self.is_sealed:
            self.selection = selection
            self.selection_changed.emit()

    def toggle(self, extra: Selection) -> None:
        """Adds to the selection, or takes away what is in it already. Links and GPUs are not mixed."""
        held = self.selection if bool(self.selection.elements) == bool(extra.elements) else Selection()
        if holds(held, extra):
            parts: Any = [[each for each in old if each not in new] for old, new in zip(held, extra, strict=True)]
        else:
            parts = [dict.fromkeys(old + new) for old, new in zip(held, extra, strict=True)]
        self.select(Selection(*map(tuple, parts)))

    def show_collective(self, collective: tuple[Operation, Algorithm | None] | None) -> None:
        if collective != self.collective:
            self.collective = collective
            self.selection_changed.emit()

    def _drop_stale_selection(self) -> None:
        self.point_at(())
        report, (ranks, devices, _) = self._document.report, self.selection
        is_gone = max(ranks, default=-1) >= len(report.placement) or max(devices, default=-1) >= report.cluster.devices
        is_other_system = report.cluster.wiring is not self._wiring
        is_other_jobs = bool(ranks) and report.number != self._job
        if is_other_system:
            self.unfolded = frozenset()
        self._wiring, self._job = report.cluster.wiring, report.number
        if is_gone or is_other_system or is_other_jobs:
            self.select(Selection())
