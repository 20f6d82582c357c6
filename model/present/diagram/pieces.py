"""The model as it is cut: layers from top to bottom, slices side by side, and the whole again for each replica."""

import math
from typing import NamedTuple

from ...core.units import plural
from ...workload.shards import Shards
from .wires import Rect

_LINE_PX, _GUTTER_PX, _GAP_PX = 15, 50, 9
_GOOD_PIECE_PX, _LEAST_PIECE_PX, _MOST_PIECE_PX = (40, 30), (24, 14), (200, 150)
_MAX_REPLICAS = 64
_EXPERTS_WIDTH_PX = 52  # for a label such as E192-255
_EXPERT_SHARE = 0.55  # of a piece's height


class Piece(NamedTuple):
    rect: Rect
    rank: int
    label: str  # empty where there is nothing to tell it from
    layers: int = 0  # drawn as stripes across it
    experts: int = 0  # and these as stripes down it


class Caption(NamedTuple):
    forms: tuple[str | tuple[str, ...], ...]  # the longest that fits is drawn
    rect: Rect
    ranks: tuple[int, ...] = ()  # that it stands for
    is_heading: bool = False


class Pieces(NamedTuple):
    pieces: list[Piece]
    captions: list[Caption]
    height_px: float


def cut_text(shards: Shards) -> str:
    layout, model = shards.layout, shards.model
    counts = {"stages": layout.pp, "tensor slices": layout.tp}
    cuts = [f"{count} {noun}" for noun, count in counts.items() if count > 1]
    text = plural(model.layers, "layer")
    if cuts:
        text += f", cut into {' × '.join(cuts)}"
    if layout.ep > 1:
        copies = f" and {layout.redundant_experts} redundant ones" if layout.redundant_experts else ""
        text += f", with {model.experts} experts (E){copies} dealt out {layout.ep} ways"
    elif not cuts:
        text += ", uncut"
    if layout.cp > 1:
        text += f"; {layout.cp} copies share each sequence"
    if layout.dp > 1:
        text += f"; {layout.dp:,} replicas"
        if shards.job.zero == 3:
            text += ", which store a share of the weights each"
    return text if layout.role == "whole" else f"{layout.role.capitalize()}: {text}"


class _Grid(NamedTuple):
    replicas: int
    across: int
    width: float  # of one replica
    height: float


def _header_px(shards: Shards) -> int:
    """Over each replica, for its name."""
    return _LINE_PX if shards.layout.dp > 1 else 0


def _grid(shards: Shards, rows: int, width: float, height: float) -> _Grid:
    """As many replicas as stay legible, side by side if they can be."""
    layout = shards.layout
    columns = layout.tp * layout.cp
    rows *= 2 if layout.ep > 1 else 1

    def option(count: int, across: int) -> _Grid:
        down = math.ceil(count / across)
        room = height - _LINE_PX if count < layout.dp else height  # the last line counts the replicas left out
        each_width = min((width - _GUTTER_PX + _GAP_PX) / across - _GAP_PX, columns * _MOST_PIECE_PX[0])
        each_height = min(room / down - _header_px(shards) - 4, rows * _MOST_PIECE_PX[1])
        return _Grid(count, across, each_width, max(each_height, 1))

    def fullness(grid: _Grid, piece_px: tuple[float, float]) -> float:
        return min(grid.width / columns / piece_px[0], grid.height / rows / piece_px[1])

    alone = option(1, 1)
    least_width_px = _EXPERTS_WIDTH_PX if layout.ep > 1 else _LEAST_PIECE_PX[0]
    wanted_px = min(least_width_px, alone.width / columns), min(_LEAST_PIECE_PX[1], 0.8 * alone.height / rows)
    for count in range(min(layout.dp, _MAX_REPLICAS), 1, -1):
        options = (option(count, across) for across in range(count, 0, -1) if count == layout.dp or not count % across)
        best = max(options, key=lambda grid: min(fullness(grid, _GOOD_PIECE_PX), 1))
        if fullness(best, wanted_px) >= 1:
            return best
    return alone


def _pieces_of(shards: Shards, own: int, rank: int, rect: Rect, run: range) -> list[Piece]:
    label = " ".join(each for each in shards.slice_labels(own) if each[0] in "TC")
    (x, y, width, height), layers = rect, len(run)
    experts = len(shards.experts_held(own)) + shards.copies_held(own)
    shows_experts = shards.layout.ep > 1 and experts and shards.model.moe_layers[run.start : run.stop].any()
    if not shows_experts or height < _LINE_PX:
        return [Piece(rect, rank, label, layers)]
    upper = height * (1 - _EXPERT_SHARE)
    return [
        Piece((x, y, width, upper), rank, label, layers),
        Piece((x, y + upper, width, height - upper), rank, shards.slice_labels(own)[0], experts=experts),
    ]


def _runs_in_order(shards: Shards) -> list[tuple[range, int]]:
    """Each run of layers with its stage, from the first layer down."""
    stages = shards.layout.pp
    rows = [(run, stage) for stage, runs in enumerate(shards.partition.layers_of_stage) for run in runs]
    rows.sort(key=lambda row: row[0].start)
    for stage in sorted(set(range(stages)) - {stage for _, stage in rows}):  # it has only an end of the model
        rows.insert(stage if stage < stages - 1 else len(rows), (range(0), stage))
    return rows


def _run_label(run: range) -> str:
    if not run:
        return "no layer"
    return f"L{run[0]}-{run[-1]}" if len(run) > 1 else f"L{run[0]}"


def _pool(shards: Shards, first: int, area: Rect, focus: int) -> Pieces:
    """The replica of the rank `focus` is among those shown."""
    left, top, width, height = area
    layout, ranks = shards.layout, shards.mesh.dense.reshape(shards.layout.pp, shards.layout.dp, -1)
    rows = _runs_in_order(shards)
    grid = _grid(shards, len(rows), width, height)
    replicas = list(range(grid.replicas))
    if 0 <= focus - first < layout.ranks:
        replicas[-1] = max(replicas[-1], int(shards.mesh.replica_of[focus - first]))
    header, weights = _header_px(shards), [max(len(run), 1) for run, _ in rows]
    pieces, captions, y = [], [], top
    for place, replica in enumerate(replicas):
        down, across = divmod(place, grid.across)
        x, y = left + _GUTTER_PX + across * (grid.width + _GAP_PX), top + down * (grid.height + header + 4) + header
        if header:
            names = f"Replica {replica + 1}", f"D{replica + 1}", str(replica + 1)
            captions.append(
                Caption(names, (x, y - header, grid.width, header), tuple((first + ranks[:, replica]).ravel().tolist()))
            )
        for (run, stage), weight in zip(rows, weights, strict=True):
            row_height, members = grid.height * weight / sum(weights), ranks[stage, replica].tolist()
            piece_width = grid.width / len(members)
            for column, own in enumerate(members):
                pieces += _pieces_of(
                    shards, own, first + own, (x + column * piece_width, y, piece_width, row_height), run
                )
            if not across:
                layers = _run_label(run)
                forms = ((f"Stage {stage + 1}", layers), layers) if layout.pp > 1 else (layers,)
                captions.append(
                    Caption(forms, (left, y, _GUTTER_PX - 3, row_height), tuple(first + own for own in members))
                )
            y += row_height
    if more := layout.dp - grid.replicas:
        captions.append(Caption((f"and {plural(more, 'more replica')}",), (left, y + 2, width, _LINE_PX)))
        y += _LINE_PX
    return Pieces(pieces, captions, y + 4 - top)


def model_pieces(shards: Shards, width_px: float, height_px: float, focus: int = -1) -> Pieces:
    """Each pool has a part of the height. The one that reads prompts comes first."""
    pieces, captions, y = [], [], 0.0
    pools = shards.pools[::-1]
    for done, (pool, first) in enumerate(pools):
        text = cut_text(pool)
        cut = text.find(" ", len(text) // 2)
        forms = text, (text[:cut], text[cut + 1 :])
        captions.append(Caption(forms, (0, y, width_px, 2 * _LINE_PX - 2), is_heading=True))
        y += 2 * _LINE_PX
        share_px = (height_px - y + 2 * _LINE_PX) / (len(pools) - done)  # with its heading
        own = _pool(pool, first, (0, y, width_px, share_px - 2 * _LINE_PX), focus)
        pieces, captions, y = pieces + own.pieces, captions + own.captions, y + own.height_px
    return Pieces(pieces, captions, y)
