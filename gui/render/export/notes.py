"""A figure's notes: callouts, or where those would be a thicket, numbers and a list."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ....model.core.units import ranges_text
from ....model.network.channels import element_place
from ....model.network.parts import Element, find_element
from ....model.present.diagram.wires import Rect, bounds
from ....model.scenario.records import Scenario
from ....model.scenario.tables import Note
from ..callouts import MAX_CALLOUTS, anchors_of, paint_callouts, placed, saved_offsets, unplaced
from ..lettering import text_width
from ..recording import Recorder, extent_of
from .panel import Framing, Panel
from .picture import Part
from .words import paint_paragraph

_MAX_BAND_PX = 400
_WIDTH_A_CALLOUT_PX, _FEW_CALLOUTS = 75, 6
_COLUMN_PX, _MAX_LISTED_LINES = 190, 14


def _with_callouts(
    panel: Panel, notes: Sequence[Note], anchors: dict[int, Rect], framing: Framing, fill: str = "field"
) -> Panel:
    """They may stand above and below the drawing too: as much of that room as they use is added to it."""
    sizes = np.array([callout.box[2:] for callout in unplaced(notes, anchors, framing.text_px)]) + 8
    offsets = saved_offsets(notes)
    needed_px = sizes[:, 1].max() + 0.7 * sizes.prod(axis=1).sum() / framing.width_px
    wished_px = max((abs(down) + sizes[:, 1].max() for _, down in offsets.values()), default=0)
    band_px = max(needed_px, min(wished_px, _MAX_BAND_PX, (framing.max_height_px - panel.height_px) / 2))
    size, panel = (framing.width_px, panel.height_px + 2 * band_px), panel.moved(0, band_px)
    lowered = {index: bounds(np.add(anchor, (0, band_px, 0, 0))) for index, anchor in anchors.items()}
    callouts = placed(unplaced(notes, lowered, framing.text_px), offsets, size, panel.shapes, may_nudge=True)
    ink = Recorder(framing.theme)
    paint_callouts(ink, callouts, fill)
    parts = [Part(f"Note {callout.note + 1}", callout.box) for callout in callouts]
    return panel._replace(shapes=panel.shapes + ink.shapes, parts=panel.parts + parts).at_top()


def _with_list(panel: Panel, scenario: Scenario, listed: list[int], framing: Framing) -> Panel:
    ink, wiring, size_px = Recorder(framing.theme), scenario.cluster.wiring, framing.text_px
    columns = max(int(framing.width_px // (_COLUMN_PX * size_px / 9)), 1)
    width, indent, y = framing.width_px / columns, text_width("00", size_px, True) + 5, panel.height_px + 5
    with ink.layer("Notes"):
        for first in range(0, len(listed), columns):
            ends = []
            for column, index in enumerate(listed[first : first + columns]):
                note = scenario.notes[index]
                text = f"{element_place(wiring, find_element(wiring, note.at))}: {note.text}"
                with ink.at(column * width, 0):
                    paint_paragraph(ink, str(first + column + 1), y, indent, size_px, "text", 1, bold=True)
                with ink.at(column * width + indent, 0):
                    ends.append(paint_paragraph(ink, text, y, width - indent - 6, size_px, "text", _MAX_LISTED_LINES))
            y = max(ends)
    return panel._replace(shapes=panel.shapes + ink.shapes)


def with_notes(panel: Panel, framing: Framing) -> Panel:
    scenario, panel = panel.scene.report.scenario, panel.at_top()

    def rect_of(element: Element) -> Rect:
        return bounds(np.add(panel.rect_of(element), (*panel.corner, 0, 0)))

    anchors = anchors_of(scenario, rect_of, extent_of(panel.shapes)) if scenario.notes else {}
    if len(anchors) <= max(framing.width_px / _WIDTH_A_CALLOUT_PX, _FEW_CALLOUTS):
        return _with_callouts(panel, scenario.notes, anchors, framing) if anchors else panel
    listed, numbers_at = list(anchors)[:MAX_CALLOUTS], defaultdict(list)
    for number, index in enumerate(listed, 1):
        numbers_at[anchors[index]].append(number)
    badges = [Note("", ranges_text(numbers, MAX_CALLOUTS)) for numbers in numbers_at.values()]
    panel = _with_callouts(panel, badges, dict(enumerate(numbers_at)), framing, fill="text")
    return _with_list(panel, scenario, listed, framing)
