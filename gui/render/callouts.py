"""Notes, as callouts that stand in free space near their parts, or where they were dragged to."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ...model.core.arrays import Floats
from ...model.core.caching import cached_on_owner
from ...model.network.parts import Element, find_element
from ...model.present.diagram.diagram import View
from ...model.present.diagram.scene import Scene
from ...model.present.diagram.wires import Rect, bounds, containing, middle, overlapping
from ...model.scenario.records import Scenario
from ...model.scenario.tables import Note
from .geometry import grown, inside, lengths_of, outline_segments, pieces_of, segments_through, spans_inside
from .ink import Ink
from .lettering import text_width, wrapped
from .links import element_segments, is_link
from .painter import paint_scene
from .recording import Recorder, Shape
from .room import Room, leaders
from .theme import LIGHT, THEMES

MAX_CALLOUTS = 64
_SCREEN_SIZE_PX, _WIDTH_SIZES, _MAX_LINES = 11, 16, 14
_LONG_NOTE_LETTERS, _MAX_LETTERS = 160, 2000  # a long note gets a wider box
_REACHES_PX = (10, 20, 34, 52)
_NUDGES_PX, _NUDGE_COST = (3, 7, 12, 18, 26), 14
_CANDIDATES, _FINALISTS = 900, 200
# What it costs to cover a square pixel, where a pixel of leader costs 1. A leader pays for what it crosses too.
_COSTS = {"Backdrop": 0.012, "Links": 1.0, "Parts": 1.5, "leader": 8.0, "text": 20.0, "callout": 60.0}
_FRAME_FILLS = {fill for theme in THEMES.values() for fill in (theme.region, theme.unit, theme.tray)}

Offset = tuple[float, float]


class Callout(NamedTuple):
    note: int  # its place among the scenario's
    anchor: Rect
    box: Rect
    lines: tuple[str, ...]
    size_px: int
    gaps: tuple[tuple[float, float], ...] = ()  # where its leader passes behind words, as shares of its length

    @property
    def offset(self) -> Offset:
        (x, y), (anchor_x, anchor_y) = middle(self.box), middle(self.anchor)
        return x - anchor_x, y - anchor_y

    def dragged(self, right_px: float, down_px: float) -> "Callout":
        x, y, width, height = self.box
        return self._replace(box=(x + right_px, y + down_px, width, height), gaps=())


def unplaced(notes: Sequence[Note], anchors: Mapping[int, Rect], size_px: int) -> list[Callout]:
    """Each on top of its part."""
    callouts = []
    for index, anchor in list(anchors.items())[:MAX_CALLOUTS]:
        text = notes[index].text[:_MAX_LETTERS]
        width_px = _WIDTH_SIZES * size_px * (1.8 if len(text) > _LONG_NOTE_LETTERS else 1)
        lines = wrapped(text, width_px, size_px, max_lines=_MAX_LINES)
        width, height = max(text_width(line, size_px) for line in lines) + size_px, (1.3 * len(lines) + 0.6) * size_px
        x, y = middle(anchor)
        callouts.append(Callout(index, anchor, (x - width / 2, y - height / 2, width, height), tuple(lines), size_px))
    return callouts


def room_among(shapes: Iterable[Shape], width_px: float, height_px: float) -> Room:
    room, words = Room(width_px, height_px), []
    for shape in shapes:
        if shape.words:
            words.append(shape.rows)
        elif shape.kind == "lines":
            room.take_lines(shape.rows, _COSTS["Links"])
        elif shape.kind == "polyline":
            room.take_lines(segments_through(shape.rows), _COSTS["Links"])
        elif shape.fill:
            is_backdrop = shape.layer == "Backdrop" or shape.fill.name() in _FRAME_FILLS
            room.take(shape.rects, _COSTS["Backdrop" if is_backdrop else "Parts"])
            if is_backdrop and shape.outline:
                room.take_lines(outline_segments(shape.rects), _COSTS["Links"])
    room.take(words, _COSTS["text"])
    return room


def _at(callout: Callout, offset: Offset, size: tuple[float, float]) -> Callout:
    x, y, width, height = callout.dragged(*offset).box
    return callout._replace(
        box=(max(min(x, size[0] - width - 1), 1), max(min(y, size[1] - height - 1), 1), width, height)
    )


def _in_free_space(callout: Callout, room: Room, wish: Rect | None) -> Callout:
    size = np.array(callout.box[2:])
    step = np.sqrt(room.size.prod() / _CANDIDATES)
    across, down = (np.linspace(1, max(free - 1, 1), int(max(free, 0) / step) + 2) for free in room.size - size)
    corners = np.stack(np.meshgrid(across, down), axis=2).reshape(-1, 2)
    rects = np.vstack(
        [room.around(callout.anchor, size, _REACHES_PX), np.hstack([corners, np.full_like(corners, size)])]
    )
    if wish:
        rects = np.vstack([wish, room.around((*middle(wish), 0, 0), (0, 0), _NUDGES_PX) + (*-size / 2, *size), rects])
        rects = rects[inside(rects, (0, 0, *room.size))]
        costs = room.cost_of(rects) + _NUDGE_COST * np.hypot(*(rects[:, :2] - wish[:2]).T)
        return callout._replace(box=bounds(rects[costs.argmin()]) if len(rects) else wish)
    lines = leaders(callout.anchor, rects)
    slant = np.abs(lines[:, 2:] - lines[:, :2]).min(axis=1)
    costs = room.cost_of(grown(rects, 2)) + np.abs(lengths_of(lines) - _REACHES_PX[0]) + 0.3 * slant
    finalists = np.argsort(costs, kind="stable")[:_FINALISTS]
    best = finalists[(costs[finalists] + room.cost_along(lines[finalists], 40)).argmin()]
    return callout._replace(box=bounds(rects[best]))


def placed(
    callouts: list[Callout],
    offsets: Mapping[int, Offset],
    size: tuple[float, float],
    shapes: list[Shape],
    may_nudge: bool = False,
) -> list[Callout]:
    """Those with an offset keep it, as far as the edges allow. The others find room, each clear of those before.

    An offset that was chosen in another view or at another scale may now cover something, and is nudged off it.
    """
    room, done = room_among(shapes, *size), []
    room.take([grown(callout.anchor, 2) for callout in callouts], _COSTS["Parts"] * 2)
    for callout in sorted(callouts, key=lambda callout: callout.note not in offsets):
        wish = _at(callout, offsets[callout.note], size) if callout.note in offsets else None
        done.append(wish if wish and not may_nudge else _in_free_space(callout, room, wish and wish.box))
        _take(room, done[-1])
    words = grown(np.reshape([shape.rows for shape in shapes if shape.words], (-1, 4)), 0.5)
    return [_behind(callout, words) for callout in done]


def _behind(callout: Callout, words: Floats) -> Callout:
    enters, leaves = spans_inside(_leader(callout.anchor, callout.box), words)
    gaps = sorted(zip(enters[enters < leaves].tolist(), leaves[enters < leaves].tolist(), strict=True))
    return callout._replace(gaps=tuple(gap for gap in gaps if gap[0] > 0 and gap[1] < 1))


def _take(room: Room, callout: Callout) -> None:
    room.take(callout.box, _COSTS["callout"])
    room.take_lines(_leader(callout.anchor, callout.box), _COSTS["leader"])


def saved_offsets(notes: Sequence[Note]) -> dict[int, Offset]:
    return {index: note.offset for index, note in enumerate(notes) if note.offset}


def anchors_of(scenario: Scenario, rect_of: Callable[[Element], Rect], area: Rect) -> dict[int, Rect]:
    """Of the notes whose parts lie in the area."""
    rects = [rect_of(find_element(scenario.cluster.wiring, note.at)) for note in scenario.notes]
    return {index: rects[index] for index in overlapping(np.reshape(rects, (-1, 4)), area).tolist()}


def detailed_anchor(scene: Scene, view: View, element: Element) -> Rect:
    diagram, wiring, level = scene.diagram, scene.diagram.cluster.wiring, scene.diagram.level(view)
    if element.kind == "part" and element.index < wiring.unit(element.owner).gpus:
        devices = diagram.cluster.gpu_of == wiring.first_gpu[element.owner] + element.index
        return bounds(view.rects_px(diagram.rects_at(level)[devices]))
    if is_link(element) and len(spots := element_segments(scene.diagram, view, (element,))[1]):
        return bounds(np.append(spots[0], (0, 0)))
    return bounds(view.rects_px(diagram.element_rect(element)))


@cached_on_owner(max_size=1)
def _kept(layout: object, *key: object) -> tuple[dict[int, Callout], dict[View, list[Callout]]]:
    """A store that lasts as long as the key does: where each note was placed, and the callouts of the last view."""
    return {}, {}


def screen_callouts(
    layout: object, scene: Scene, view: View, rect_of: Callable[[Element], Rect], paint: Callable[[Ink], None]
) -> list[Callout]:
    """They are kept on the `layout` of either view: a drag costs nothing, and a pan carries them along."""
    scenario, size = scene.report.scenario, (view.width_px, view.height_px)
    if not scenario.notes:
        return []
    known, by_view = _kept(layout, scenario.notes, scene.look, view.scale, size)
    if view not in by_view:
        callouts = unplaced(scenario.notes, anchors_of(scenario, rect_of, (0, 0, *size)), _SCREEN_SIZE_PX)
        offsets = {note: callout.offset for note, callout in known.items()} | saved_offsets(scenario.notes)
        if any(callout.note not in known for callout in callouts):
            paint(recorder := Recorder(LIGHT))
            known |= {callout.note: callout for callout in placed(callouts, offsets, size, recorder.shapes)}
        by_view.clear()
        by_view[view] = [
            _at(callout, known[callout.note].offset, size)._replace(gaps=known[callout.note].gaps)
            for callout in callouts
        ]
    return by_view[view]


def callouts_of(scene: Scene, view: View) -> list[Callout]:
    """In the detailed view."""
    anchor = partial(detailed_anchor, scene, view)
    return screen_callouts(scene.diagram, scene, view, anchor, lambda ink: paint_scene(ink, scene, view))


def callout_at(callouts: Sequence[Callout], x_px: float, y_px: float) -> Callout | None:
    found = containing(np.reshape([callout.box for callout in callouts], (-1, 4)), x_px, y_px)
    return callouts[found[-1]] if len(found) else None


def paint_callouts(ink: Ink, callouts: Sequence[Callout], fill: str = "field") -> None:
    with ink.layer("Notes"):
        for callout in callouts:
            ink.lines(_leader_pieces(callout.anchor, callout.box, callout.gaps), "text", 0.9)
        ink.discs([_leader(each.anchor, each.box)[:2] for each in callouts], 2.2, "text", "canvas", 0.6)
        for _, _, box, texts, size_px, _ in callouts:
            ink.boxes(box, fill, "text", 3, 0.8)
            for i, text in enumerate(texts):
                ink.text(text, box[0] + size_px / 2, box[1] + (0.95 + 1.3 * i) * size_px, size_px, f"on {fill}")


@lru_cache(maxsize=2 * MAX_CALLOUTS)
def _leader(anchor: Rect, box: Rect) -> Floats:
    return leaders(anchor, np.array([box]))[0]


@lru_cache(maxsize=2 * MAX_CALLOUTS)
def _leader_pieces(anchor: Rect, box: Rect, gaps: tuple[tuple[float, float], ...]) -> Floats:
    starts = np.maximum.accumulate([0, *(end for _, end in gaps)])
    return pieces_of(_leader(anchor, box), starts, np.array([*(start for start, _ in gaps), 1]))
