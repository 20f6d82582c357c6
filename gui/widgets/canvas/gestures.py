"""One class for each thing that a press can turn into. Each can be cancelled."""

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QPointF, Qt

from ....model import Scenario
from ....model.core.arrays import Ints
from ....model.core.units import gib_text, plural, ranges_text
from ....model.present.diagram.chips import interior_of
from ....model.present.diagram.diagram import View
from ....model.present.diagram.wires import containing, middle, overlapping
from ....model.present.inspection.headline import changes_between, key_figures
from ....model.present.inspection.jobs import selection_of
from ....model.present.inspection.sections import Selection
from ....model.scenario.edits import block_carried_to, carried_to, dropped
from ...render.chips import chip_role
from ...render.highlights import outline_devices
from ...render.ink import Ink, grown
from ...render.lettering import text_width
from ...render.overlays import CardLine, paint_card

if TYPE_CHECKING:
    from .canvas import Canvas

Modifiers = Qt.KeyboardModifier


class Gesture:
    cursor = Qt.CursorShape.ClosedHandCursor
    pans_at_edge = False

    def __init__(self, canvas: "Canvas", start: QPointF) -> None:
        self.canvas = canvas
        self.start = self.position = start

    def move(self, position: QPointF, modifiers: Modifiers) -> None:
        self.position = position

    def finish(self) -> None:
        pass

    def cancel(self) -> None:
        pass

    def paint(self, ink: Ink) -> None:
        pass


class Pan(Gesture):
    def move(self, position: QPointF, modifiers: Modifiers) -> None:
        step = position - self.position
        self.position = position
        self.canvas.set_view(self.canvas.view.panned(step.x(), step.y()))


class MinimapPan(Gesture):
    def __init__(self, canvas: "Canvas", start: QPointF, minimap: View) -> None:
        super().__init__(canvas, start)
        self._minimap = minimap

    def move(self, position: QPointF, modifiers: Modifiers) -> None:
        view, (x, y) = self.canvas.view, self._minimap.to_world(position.x(), position.y())
        self.canvas.set_view(view._replace(x=view.x + x - middle(view.world)[0], y=view.y + y - middle(view.world)[1]))


class RubberBand(Gesture):
    cursor = Qt.CursorShape.CrossCursor

    @property
    def _rect_px(self) -> tuple[float, float, float, float]:
        size = self.position - self.start
        return (
            min(self.start.x(), self.position.x()),
            min(self.start.y(), self.position.y()),
            abs(size.x()),
            abs(size.y()),
        )

    def finish(self) -> None:
        diagram, view = self.canvas.scene.diagram, self.canvas.view
        self.canvas.state.select(
            selection_of(
                self.canvas.document.report,
                overlapping(view.rects_px(diagram.rects_at(diagram.level(view))), self._rect_px),
            )
        )

    def paint(self, ink: Ink) -> None:
        ink.boxes(self._rect_px, ink.theme.faded("accent", 0.14), "accent")


class ShardDrag(Gesture):
    """Carries a chip, the selected chips, or all that a tray, box or rack holds. The drop is previewed as it hovers."""

    pans_at_edge = True

    def __init__(self, canvas: "Canvas", start: QPointF, ranks: Ints, grabbed: int | range) -> None:
        super().__init__(canvas, start)
        self._ranks = ranks
        self._grabbed = grabbed
        self._document = canvas.document
        self._sources = self._document.report.placement[ranks]
        self._targets: Ints | None = None
        self._shares = False
        self._dropped: Scenario | None = None
        self._card: list[CardLine] = []

    def _hovered(self, modifiers: Modifiers) -> tuple[int | None, bool]:
        """The device aimed at, and whether to share it."""
        diagram, view, (x, y) = self.canvas.scene.diagram, self.canvas.view, (self.position.x(), self.position.y())
        device, level = diagram.nearest_device(view, x, y), diagram.level(view)
        shares = bool(modifiers & Modifiers.ShiftModifier)
        if device is None or level.is_far or len(self._ranks) > 1 or isinstance(self._grabbed, range):
            return device, shares
        rect = view.rects_px(diagram.device_rects[[device]])
        if not len(containing(rect, x, y, 3)):
            return None, False
        _, upper, _, height = interior_of(rect).chips[0]
        is_on_free_space = len(containing(rect, x, y)) and not upper - 2 <= y <= upper + height + 1
        return device, shares or bool(is_on_free_space)

    def move(self, position: QPointF, modifiers: Modifiers) -> None:
        self.position = position
        scenario, (device, shares) = self._document.scenario, self._hovered(modifiers)
        targets = None
        if device is not None:
            carry = block_carried_to if isinstance(self._grabbed, range) else carried_to
            targets = carry(scenario, self._ranks, self._grabbed, device)  # pyright: ignore[reportArgumentType]
            targets = None if np.array_equal(targets, self._sources) else targets
        if shares != self._shares or not np.array_equal(targets, self._targets):  # pyright: ignore[reportArgumentType]
            self._targets, self._shares = targets, shares
            self._dropped = None if targets is None else dropped(scenario, self._ranks, targets, shares)
            self._document.preview(self._dropped)
            self._card = self._describe()

    @property
    def _verb(self) -> str:
        report = self._document.report
        others = (job.placement for job in report.jobs if job is not report)
        placement = np.concatenate([np.delete(report.placement, self._ranks), *others])
        is_occupied = self._targets is not None and np.isin(self._targets, placement).any()
        return "Move" if not is_occupied else "Share" if self._shares else "Swap"

    def _describe(self) -> list[CardLine]:
        if self._targets is None:
            return []
        before, after = self._document.report, self._document.shown
        fullest = int(self._targets[after.memory_use.fill[self._targets].argmax()])
        cluster = after.cluster
        units = set(cluster.unit_of[self._targets].tolist())
        where = f" of {cluster.wiring.machine.unit_noun} {min(units)}" * (len(units) == 1 < cluster.wiring.units)
        many = f"GPUs {ranges_text(cluster.gpu_of[self._targets].tolist(), 2)}{where}"
        place = cluster.device_name(fullest) if len(self._ranks) == 1 else many
        lines: list[CardLine] = [
            [({"Move": "Move to ", "Share": "Share ", "Swap": "Swap with "}[self._verb] + place, "text")]
        ]
        if after.runnable:
            pace, change = key_figures(after)[0], changes_between(after, before).get(key_figures(after)[0].key)
            earlier = f"{key_figures(before)[0].text} → " if change and change.mood != "muted" else ""
            lines.append(
                [
                    ("Token  " if after.tpot_s else "Step  ", "muted"),
                    (f"{earlier}{pace.text}  ", "text"),
                    *([change] if change else []),
                ]
            )
        else:
            lines.append([("The job could not run", "danger")])
        used, over = after.memory_use.device_bytes[fullest], after.memory_use.fill[fullest] > 1
        state = self.canvas.scene.memory_texts(fullest)[0] if over else f"{after.memory_use.fill[fullest]:.0%} full"
        sizes = f"{gib_text(before.memory_use.device_bytes[fullest]).split()[0]} → {gib_text(used)}  "
        return [*lines, [("Memory  ", "muted"), (sizes, "text"), (state, "danger" if over else "muted")]]

    def finish(self) -> None:
        if self._dropped is not None:
            what = f"rank {self._ranks[0]}" if len(self._ranks) == 1 else plural(len(self._ranks), "shard")
            self._document.commit(f"{self._verb} {what}", self._dropped)
            if self.canvas.state.selection.devices:
                self.canvas.state.select(Selection())

    def cancel(self) -> None:
        self._document.preview(None)

    def paint(self, ink: Ink) -> None:
        scene, view, (x, y) = self.canvas.scene, self.canvas.view, (self.position.x(), self.position.y())
        outline_devices(ink, scene, view, self._sources, "muted", dashed=True)
        if self._targets is not None:
            outline_devices(ink, scene, view, self._targets, "text")
        assert scene.report.shards
        text = scene.report.shards.label(self._ranks[0]) if len(self._ranks) == 1 else plural(len(self._ranks), "shard")
        width = text_width(text, 11) + 14
        role = chip_role(scene, int(scene.colour_of_rank[self._ranks[0]])) if scene.look.shards else "c0"
        if self._targets is None or len(self._ranks) > 1:  # a lone chip over a target is already drawn there
            ghost = min(x + 10, view.width_px - width - 3), max(y - 30, 3), width, 22
            ink.boxes(grown(ghost, 1.5), "canvas", None, 6)
            ink.boxes(ghost, role, None, 5)
            ink.text(text, ghost[0] + width / 2, ghost[1] + 11, 11, f"on {role}", 0.5)
        if self._card:
            paint_card(ink, self._card, x, y, view)
