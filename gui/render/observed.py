"""The rings and connections of an NCCL log, over whichever drawing is on show."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...model.core.arrays import Floats, Ints
from ...model.scenario.tables import Observed
from .highlights import arrows
from .ink import CENTRE, Ink
from .legend import Entry
from .lettering import text_width


class _Style(NamedTuple):
    colour: str
    title: str  # in the legend
    tag: str = ""  # on a hop that should not be so


# The worst is drawn last.
_TRANSPORTS = {
    "ring": _Style("muted", "Ring of the log"),
    "p2p": _Style("accent", "Peer to peer"),
    "gpudirect": _Style("good", "GPUDirect RDMA"),
    "shm": _Style("warning", "Through host memory"),
    "staged": _Style("warning", "No GPUDirect", "no GPUDirect"),
    "socket": _Style("danger", "TCP socket", "socket"),
}
_MIN_GPU_PX = 16  # arrows would bury narrower GPUs, so there only the hops at fault are drawn
_BOW_PX = 9


@lru_cache(maxsize=1)  # every frame asks, and a large log has tens of thousands
def _hops(observed: Observed, devices: int) -> dict[str, Ints]:
    """By transport. A hop of a ring has none where the log lacks its connection."""
    known = {hop: "ring" for ring in observed.rings for hop in pairwise(ring)}
    known |= {(source, target): transport for source, target, transport in observed.connections}
    hops = {name: [hop for hop, own in known.items() if own == name and max(hop) < devices] for name in _TRANSPORTS}
    return {name: np.array(listed) for name, listed in hops.items() if listed}


def observed_entries(observed: Observed, devices: int) -> list[Entry]:
    styles = [_TRANSPORTS[name] for name in reversed(_hops(observed, devices))]
    return [Entry("line", style.title, style.colour, width_px=2) for style in styles]


def paint_observed(ink: Ink, observed: Observed, rects_px: Floats) -> None:
    tops = rects_px[:, :2] + rects_px[:, 2:] * (0.5, 0)  # clear of the chips' labels
    for name, hops in _hops(observed, len(tops)).items():
        colour, _, tag = _TRANSPORTS[name]
        starts, ends = tops[hops.T]
        is_drawn = (rects_px[hops[:, 0], 2] >= _MIN_GPU_PX) | bool(tag)
        if not is_drawn.any():
            continue
        middles = arrows(ink, starts[is_drawn], ends[is_drawn], colour, _BOW_PX)
        if tag:  # one is enough, since the others have its colour
            x, y = middles[(len(middles) - 1) // 2].tolist()
            width = text_width(tag, 11, bold=True) + 12
            ink.boxes((x - width / 2, y - 22, width, 16), colour, radius_px=4)
            ink.text(tag, x, y - 14, 11, "canvas", CENTRE, bold=True)
