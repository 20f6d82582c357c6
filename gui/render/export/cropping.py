"""A crop that cuts through no part."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....model.core.arrays import Floats
from ....model.present.diagram.wires import Rect, overlapping
from ..geometry import grown, inside
from ..recording import Shape, cut

_REACH, _CLEARANCE = 60, 4  # in the hall's units, of which a selection's margin is 70


def clean_area(area: Rect, parts: Floats, whole: Rect) -> Rect:
    """Each edge moves to the nearest gap between the parts, if there is one within reach."""
    low = np.maximum(area[:2], whole[:2])
    edges = np.array([low, np.maximum(np.minimum(np.add(area[:2], area[2:]), np.add(whole[:2], whole[2:])), low + 1)])
    near = parts[overlapping(parts, tuple(grown(area, 2 * _REACH)))]
    starts, ends = near[:, :2], near[:, :2] + near[:, 2:]
    for side, axis in ((0, 1), (1, 1), (0, 0), (1, 0)):
        beside = (starts[:, 1 - axis] < edges[1, 1 - axis]) & (ends[:, 1 - axis] > edges[0, 1 - axis])
        first, last = np.sort(starts[beside, axis]), np.sort(ends[beside, axis])
        places = np.concatenate([[edges[side, axis]], first - _CLEARANCE, last + _CLEARANCE])
        outward = (places - edges[side, axis]) * (1 if side else -1)
        is_near = (outward > -min(_REACH, (edges[1, axis] - edges[0, axis]) / 3)) & (outward < 2 * _REACH)
        crossed = np.searchsorted(first, places) - np.searchsorted(last, places, side="right")
        edges[side, axis] = places[np.lexsort((np.abs(outward), crossed, ~is_near))[0]]
    return (*edges[0].tolist(), *(edges[1] - edges[0]).tolist())


def cropped(shapes: Sequence[Shape], area: Rect, parts: Floats) -> Iterator[Shape]:
    """A part that the edge still crosses is left out, with all that is drawn on it."""
    crossed = parts[overlapping(parts, area)]
    crossed = crossed[~inside(crossed, area)]
    for shape in shapes:
        if shape.layer not in ("Backdrop", "Links") and len(crossed):
            is_lost = np.any([inside(shape.rects, part, 2) for part in crossed], axis=0)
            if is_lost.all():
                continue
            shape = shape.only(~is_lost)
        yield from cut([shape], area)
