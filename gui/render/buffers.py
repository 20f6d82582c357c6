"""A collective's buffers, as cells on the GPUs, and the arrows between them."""

import math

import numpy as np

from ...model.core.arrays import Floats
from ...model.present.diagram.diagram import View
from ...model.present.diagram.scene import Scene
from ...model.present.diagram.wires import overlapping
from ...model.present.playback.playback import Buffers
from .geometry import grown
from .ink import Ink, by_key

_MIN_CELL_PX, _MIN_APART_PX, _MIN_LABELLED_PX, _MIN_NAMED_PX = 2.5, 5, 11, 26
_MAX_CELLS = 6000
_MAX_BOLD_TRACKS = 24


def _grid(width: float, height: float, cells: int, rows: int) -> tuple[int, int]:
    """Columns and lines that make the cells largest. Each of the `rows` of a buffer begins a line."""
    each = cells // rows

    def merit(grid: tuple[int, int]) -> float:
        """Cells may be a little taller than wide, and full lines look better."""
        columns, lines = grid
        return min(1.25 * width / columns, height / lines) * (1 if each % columns else 1.2)

    return max(((columns, rows * math.ceil(each / columns)) for columns in range(each, 0, -1)), key=merit)


def _header_px(height: float) -> float:
    return float(np.clip(0.26 * height, 11, 20)) if height >= _MIN_NAMED_PX else 2


def _cell_rects(areas: Floats, cells: int, rows: int) -> Floats:
    """Indexed by GPU, and then by cell."""
    width, height = areas[0, 2:].tolist()
    (columns, lines), each = _grid(width, height, cells, rows), cells // rows
    row, place = np.divmod(np.arange(cells), each)
    gap = min(0.1 * height, 5) * (rows - 1)
    size = np.array([width / columns, (height - gap) / lines])
    column, line = place % columns, place // columns + row * (lines // rows)
    corners = np.column_stack([column, line]) * size + np.outer(row, (0, gap))
    return np.concatenate([areas[:, None, :2] + corners, np.broadcast_to(size, (len(areas), cells, 2))], axis=2)


def _filled(rects: Floats, shares: Floats) -> Floats:
    x, y, width, height = rects.T
    return np.column_stack([x, y + height * (1 - shares), width, height * shares])


def paint_buffers(ink: Ink, scene: Scene, view: View, buffers: Buffers) -> None:
    level = scene.diagram.level(view)
    rects = view.rects_px(scene.diagram.rects_at(level)[buffers.devices])
    shown = overlapping(rects, (0, 0, view.width_px, view.height_px))
    if not len(shown):
        return
    rects, parts, colours = rects[shown], buffers.parts[shown], buffers.colours[shown].ravel()
    header = _header_px(rects[0, 3])
    ink.boxes(rects, "gpu", "edge", 0 if level.is_far else 4)
    for device, (x, y, width, _) in zip(buffers.devices[shown].tolist(), rects.tolist(), strict=True):
        if header > 2:
            ink.label([f"GPU {device}", str(device)], (x, y + 1, width, header - 1), min(header - 2, 13))
    areas = rects + np.array([2, header, -4, -header - 2])
    cells = _cell_rects(areas, parts.shape[1], buffers.rows).reshape(-1, 4)
    if (size_px := float(cells[0, 2:].min())) < _MIN_CELL_PX or len(cells) > _MAX_CELLS:
        done = (parts[:, -parts.shape[1] // buffers.rows :] == buffers.whole).mean(axis=1)
        ink.cells(_filled(grown(rects, -1), done), "accent")
        return
    are_apart = size_px > _MIN_APART_PX
    cells, parts = grown(cells, -min(0.06 * size_px, 1.5) if are_apart else 0), parts.ravel()
    ink.cells(cells, "gauge")
    for colour, batch in by_key(colours[parts > 0], np.column_stack([cells, parts / buffers.whole])[parts > 0]):
        ink.cells(batch[:, :4], ink.theme.faded(f"c{colour}", 0.3))
        ink.cells(_filled(batch[:, :4], batch[:, 4]), f"c{colour}")
    if are_apart:
        ink.boxes(cells[buffers.is_fresh[shown].ravel() > 0], None, "text", 0, 1.5)
    if size_px >= _MIN_LABELLED_PX and buffers.whole > 1:
        for rect, count, colour in zip(cells.tolist(), parts.tolist(), colours.tolist(), strict=True):
            if count:
                role = f"on c{colour}" if count > buffers.whole / 2 else "text"
                text = "∑" if count == buffers.whole else str(count)
                ink.label([text], grown(np.array(rect), 2), min(0.8 * size_px, 15), role, bold=True)


def paint_tracks(ink: Ink, view: View, tracks: list[tuple[Floats, int | None]]) -> None:
    """Each keeps to the right of its link, so that the two directions stay apart."""
    width_px = 2.5 if len(tracks) <= _MAX_BOLD_TRACKS else 1.3
    for track, colour in sorted(tracks, key=lambda each: each[1] is not None):
        points = view.points_px(track)
        points = points[np.append(True, np.hypot(*np.diff(points, axis=0).T) > 1)]
        if len(points) < 2:
            continue
        steps = np.diff(points, axis=0)
        headings = steps / np.hypot(*steps.T)[:, None]
        rights = headings[:, ::-1] * (-1, 1)
        points = points + width_px * (np.vstack([rights, rights[-1:]]) + np.vstack([rights[:1], rights])) / 2
        role, head = "muted" if colour is None else f"c{colour}", 3 * width_px + 4
        neck = points[-1] - headings[-1] * head
        tip = np.array([points[-1], *(neck + side * rights[-1] * head for side in (0.5, -0.5)), points[-1]])
        shaft = np.vstack([points[:-1], (neck + points[-1]) / 2])
        is_edged = len(tracks) <= _MAX_BOLD_TRACKS and colour is not None  # the slices' colours are pale
        if is_edged:
            ink.polyline(shaft, "on c0", width_px + 1.8)
            ink.polyline(tip, "on c0", 1.8)
        ink.polyline(shaft, role, width_px)
        ink.polygon(tip, role)
