"""Paints the model view, in the colours of the chips."""

import numpy as np

from ...model.present.diagram.pieces import Piece, Pieces
from ...model.present.diagram.scene import Scene
from .chips import chip_role
from .geometry import grown
from .ink import CENTRE, LEFT, Ink, by_key

_MIN_STRIPE_PX = 3
_MAX_LABELLED = 400


def _stripes(piece: Piece) -> list[tuple[float, float, float, float]]:
    """Layers lie across a piece, and experts stand side by side."""
    x, y, width, height = piece.rect
    if piece.experts and width / piece.experts >= _MIN_STRIPE_PX:
        return [(at, y + 1, at, y + height - 1) for at in np.linspace(x, x + width, piece.experts + 1)[1:-1].tolist()]
    if piece.layers and height / piece.layers >= _MIN_STRIPE_PX:
        return [(x + 1, at, x + width - 1, at) for at in np.linspace(y, y + height, piece.layers + 1)[1:-1].tolist()]
    return []


def paint_pieces(ink: Ink, scene: Scene, layout: Pieces, text_px: int = 11) -> None:
    """Each piece names the GPU that holds it."""
    rects, ranks = np.array([piece.rect for piece in layout.pieces]), [piece.rank for piece in layout.pieces]
    gap_px = np.clip(rects[:, 2:].min() / 8, 0.2, 1)
    for colour, batch in by_key(scene.colour_of_rank[ranks], grown(rects, -gap_px)):
        ink.boxes(batch, chip_role(scene, colour), None, 2.5 if gap_px == 1 else 0)
    for piece in layout.pieces if len(ranks) <= _MAX_LABELLED else ():
        role = chip_role(scene, int(scene.colour_of_rank[piece.rank]))
        if stripes := _stripes(piece):
            ink.lines(np.array(stripes), ink.theme.faded(f"on {role}", 0.16))
        gpu = scene.report.cluster.gpu_of[scene.placement[piece.rank]]
        places = [] if piece.experts else [f"GPU {gpu}", str(gpu)]
        forms = [*((piece.label, place) for place in places[:1]), piece.label] if piece.label else places
        ink.label(forms, grown(np.array(piece.rect), -1), text_px, f"on {role}")
    for caption in layout.captions:
        if caption.is_heading:
            ink.label(caption.forms, caption.rect, text_px + 1, "text", LEFT)
        else:
            ink.label(caption.forms, caption.rect, text_px, "muted", CENTRE)
