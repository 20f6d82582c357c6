"""Carries a chip, the selected chips, or all that a tray, box or rack holds."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from PySide6.QtCore import QPointF

from ....model import Scenario
from ....model.analysis.drop_map import DropMap
from ....model.core.arrays import Ints
from ....model.core.units import plural
from ....model.present.diagram.diagram import View
from ....model.present.inspection import cards
from ....model.present.inspection.sections import Selection
from ....model.scenario.carrying import Carry
from ...render.cards import paint_card
from ...render.chips import chip_role
from ...render.drop_map import paint_best, paint_drop_key, paint_drop_map
from ...render.geometry import grown
from ...render.ink import Ink
from ...render.lettering import text_width
from ...state.qt_objects import timer
from .gestures import Gesture, Modifiers

if TYPE_CHECKING:
    from .canvas import Canvas

_MAX_PREVIEWED_AT_ONCE = 1024  # devices; a larger system answers from the drop map, and is previewed in turns
_SLICE_S = 0.003  # of work on the drop map, between two looks at the pointer
_SLOW_SLICE_S, _REST_MS = 0.012, 120  # work that comes in longer pieces waits for the pointer to rest
_WAIT_MS = 20
_MAP_REDRAW_S = 0.1
_CARD_PX = 250
_MAX_UNCOVERED = 80


class ShardDrag(Gesture):
    """The drop is previewed as it hovers. Between frames, the drop map is worked out."""

    pans_at_edge = True

    def __init__(self, canvas: "Canvas", start: QPointF, carry: Carry, is_one_chip: bool) -> None:
        super().__init__(canvas, start)
        self._document = canvas.document
        self._report = canvas.document.report
        self._carry, self._ranks, self._is_one_chip = carry, carry.ranks, is_one_chip
        self._sources = self._report.placement[carry.ranks]
        canvas.state.unfolded = canvas.drawing.unfolded or canvas.state.unfolded  # and stays so after the drop
        self._maps: dict[bool, DropMap] = {}
        self.drop_map = self._map_for(shares=False)
        self._aim: int | None = None
        self._targets: Ints | None = None
        self._shares = False
        self.is_previewed = True  # whether the window shows the drop that the pointer is over
        self._previewing: Iterator[None] = iter(())
        self.card: list[cards.Line] = []
        unmoved = cards.outcome_lines(self._report, self._report, self._sources, self._sources)
        self._outcome_labels = [line[0] for line in unmoved]
        if carry.is_block and self._report.scenario.job.prefill_pool:  # a change of pool renumbers the ranks
            canvas.state.select(Selection())
        self._drawn_version, self._drawn_at_s, self._slice_s = 0, time.monotonic(), 0.0
        self._idle = timer(canvas, 0, self._work_between_frames, once=True)

    def _map_for(self, shares: bool) -> DropMap:
        if shares not in self._maps:
            self._maps[shares] = DropMap(self._report, self._carry, shares, self._document.evaluated)
        return self._maps[shares]

    def move(self, position: QPointF, modifiers: Modifiers) -> None:
        self.position, canvas = position, self.canvas
        shares = bool(modifiers & Modifiers.ShiftModifier)
        if shares != self.drop_map.shares:
            self.drop_map = self._map_for(shares)
            self._redraw_map()
        aim, is_beside_chip = canvas.drawing.aim(canvas.view, position.x(), position.y(), self._is_one_chip)
        shares = shares or is_beside_chip
        if aim is not None and not self._carry.shift_to[aim]:  # a drop there would move nothing
            aim = None
        if self._key_of(aim, shares) != self._key_of(self._aim, self._shares):
            self._aim, self._shares, self.is_previewed = aim, shares, False
            self._targets = None if aim is None else self._carry.landing(aim)
            self._previewing = self._preview()
            if self._report.cluster.devices <= _MAX_PREVIEWED_AT_ONCE:
                list(self._previewing)
            else:
                self.card = self._foreseen_card()
                canvas.repaint()
        self._idle.start(0 if self._slice_s < _SLOW_SLICE_S or not self.is_previewed else _REST_MS)

    def _key_of(self, aim: int | None, shares: bool) -> tuple[int, bool] | None:
        return None if aim is None else (int(self._carry.shift_to[aim]), shares)

    def _dropped(self, aim: int) -> Scenario:
        return self._carry.dropped(self._report.scenario, aim, self._shares)

    def _changes_pool(self, aim: int) -> bool:
        return self._carry.changes_pool(self._report.scenario, aim, self._shares)

    def _verb(self, targets: Ints) -> str:
        return cards.drop_verb(self._report, self._ranks, targets, self._shares)

    def _card_top(self, aim: int, targets: Ints) -> list[cards.Line]:
        if self._changes_pool(aim):
            heading = cards.pool_heading(self._report, self._ranks)
        else:
            heading = cards.drop_heading(self._report, self._verb(targets), targets)
        return [heading, *cards.pace_lines(self._report, self._map_for(self._shares).at(aim))]

    def _foreseen_card(self) -> list[cards.Line]:
        if self._aim is None or self._targets is None:
            return []
        return [*self._card_top(self._aim, self._targets), *([label, ("…", "muted")] for label in self._outcome_labels)]

    def _preview(self) -> Iterator[None]:
        """In turns that are each shorter than a frame."""
        card, after = [], self._report
        if self._aim is not None and self._targets is not None:
            after = self._document.evaluated(self._dropped(self._aim))
            self._map_for(self._shares).note(self._aim, after)
            yield
            card = self._card_top(self._aim, self._targets)
            card += cards.outcome_lines(self._report, after, self._sources, self._targets)
            _ = after.link_loads, after.bottleneck
            yield
        self.is_previewed, self.card = True, card
        self._document.preview_report(after)

    def _work_between_frames(self) -> None:
        if not self.is_previewed:
            next(self._previewing, None)
        if not (self.is_previewed and self._document.is_settled):  # the map waits until all else shows the drop
            self._idle.start(_WAIT_MS if self.is_previewed else 0)
            return
        drops, started_s, was_complete = self.drop_map, time.monotonic(), self.drop_map.is_complete
        has_more = any(time.monotonic() - started_s > _SLICE_S for _ in drops.work)
        self._slice_s = time.monotonic() - started_s
        is_due = not has_more or drops.is_complete != was_complete or started_s - self._drawn_at_s > _MAP_REDRAW_S
        if is_due and drops.version != self._drawn_version:
            self._redraw_map()
        if has_more:
            self._idle.start(0)

    @property
    def is_working(self) -> bool:
        return self._idle.isActive()

    def _redraw_map(self) -> None:
        self._drawn_version, self._drawn_at_s = self.drop_map.version, time.monotonic()
        self.canvas.redraw_marks()

    def finish(self) -> None:
        self._stop()
        if self._aim is None or self._targets is None:
            self._document.preview(None)
            return
        what = f"rank {self._ranks[0]}" if len(self._ranks) == 1 else plural(len(self._ranks), "shard")
        title = "Rebalance the pools" if self._changes_pool(self._aim) else f"{self._verb(self._targets)} {what}"
        self._document.commit(title, self._dropped(self._aim))
        if self.canvas.state.selection.devices:
            self.canvas.state.select(Selection())

    def cancel(self) -> None:
        self._stop()
        self._document.preview(None)

    def _stop(self) -> None:
        self._idle.stop()
        self._idle.deleteLater()
        for drops in self._maps.values():
            drops.work.close()

    def paint_marks(self, ink: Ink, view: View) -> None:
        drawing = self.canvas.drawing_at_rest
        paint_drop_map(ink, self.drop_map, drawing.scene, drawing.device_rects_px(view), view)

    def paint_key(self, ink: Ink, x: float, y: float, width: float) -> bool:
        paint_drop_key(ink, self.drop_map, x, y, width)
        return True

    def paint(self, ink: Ink) -> None:
        canvas, (x, y) = self.canvas, (self.position.x(), self.position.y())
        drawing, view = canvas.drawing, canvas.view
        rects_px = drawing.device_rects_px(view)
        if self._targets is not None and self.is_previewed and len(self._targets) <= _MAX_UNCOVERED:
            canvas.uncover(ink, rects_px[self._targets])
        drawing.outline(ink, view, self._sources, "muted", dashed=True)
        paint_best(ink, self.drop_map, rects_px, view)
        if self._targets is not None:
            drawing.outline(ink, view, self._targets, "text")
        if self._targets is None or len(self._ranks) > 1:  # a lone chip over a target is already drawn there
            self._paint_ghost(ink, x, y)
        if self.card:
            paint_card(ink, self.card, x, y, view, _CARD_PX)

    def _paint_ghost(self, ink: Ink, x: float, y: float) -> None:
        scene, shards = self.canvas.drawing_at_rest.scene, self._report.shards
        assert shards
        text = shards.label(self._ranks[0]) if len(self._ranks) == 1 else plural(len(self._ranks), "shard")
        width = text_width(text, 11) + 14
        role = chip_role(scene, int(scene.colour_of_rank[self._ranks[0]])) if scene.look.shards else "c0"
        ghost = min(x + 10, self.canvas.view.width_px - width - 3), max(y - 30, 3), width, 22
        ink.boxes(grown(ghost, 1.5), "canvas", None, 6)
        ink.boxes(ghost, role, None, 5)
        ink.text(text, ghost[0] + width / 2, ghost[1] + 11, 11, f"on {role}", 0.5)
