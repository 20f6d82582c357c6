"""A collective on the diagram: each GPU's buffer, and the slices that travel between them."""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...analysis.dominant import dominant_collective
from ...core.arrays import Floats, Ints
from ...core.errors import ShardscopeError
from ...core.units import GIB, bytes_text, seconds_text
from ...engine.report import Report
from ...network.algorithms import Algorithm, Operation
from ...network.collectives import Collective
from ..diagram.diagram import Diagram
from ..diagram.scene import SHADES
from ..diagram.wires import Rect
from .playback import Buffers, CollectiveFrame, Dot, Playback
from .rounds import Round, script_of
from .tracks import Tracks, point_along

MAX_PLAYED_GPUS = 144
ALGORITHM_TITLES = {"ring": "Ring", "tree": "Tree", "nvls": "In-switch", "pat": "PAT", "direct": "Direct"}
_MAX_RINGS = 8
_SWITCH_STRIPES = 4
_ARRIVAL = 0.7  # of a round. In the rest, the result stands still
_ROUND_S, _MAX_SCREEN_S = 2.0, 60.0
_MARGIN, _MARGIN_FOR_SWITCHES = 14, 44


class Way(NamedTuple):
    """How a collective is carried out, and which of its rings is shown."""

    algorithm: Algorithm | None = None  # None is the fastest
    ring: int | None = 0  # None is all of them


class _Leg(NamedTuple):
    track: Floats
    colour: int | None
    label: str
    start: float = 0  # of the time in which the round's data travels
    end: float = 1


class CollectivePlayback(Playback):
    def __init__(
        self,
        diagram: Diagram,
        devices: Sequence[int],
        operation: Operation,
        way: Way,
        size_bytes: int = GIB,
        about: str = "",
    ) -> None:
        """`about` says whose collective it is."""
        if len(devices) > MAX_PLAYED_GPUS:
            raise ShardscopeError(f"A collective can be played on up to {MAX_PLAYED_GPUS} GPUs: select some.")
        self.collective = collective = Collective(diagram.cluster, sorted(devices), operation)
        result = collective.run(size_bytes, way.algorithm)
        self._rings = collective.rings()[:_MAX_RINGS] if "ring" in collective.algorithms else []
        is_ring = result.algorithm == "ring"
        has_that_ring = is_ring and len(self._rings) > 1 and (way.ring is None or way.ring < len(self._rings))
        self.way = Way(result.algorithm, way.ring if has_that_ring else 0)
        self._tracks = Tracks(diagram, collective.devices, operation)
        self._script = script = script_of(collective, result.algorithm, self.way.ring or 0)
        ending = f"{script.ending}. With {bytes_text(size_bytes)}, that takes {seconds_text(result.time_s)}."
        if is_ring and len(self._rings) > 1:
            ending += " Each ring does the same with its share of the data."
        self._rounds = [Round(f"{about} {script.opening}".strip(), []), *script.rounds, Round(ending, [])]
        self._before = list(accumulate(self._rounds, lambda held, each: each.arrived(held), initial=script.start))
        self._legs = cache(self._legs_of)
        self.duration_s = result.time_s
        self.screen_s = min(len(self._rounds) * _ROUND_S, _MAX_SCREEN_S)
        round_s = result.time_s / len(self._rounds)
        self.stops = [
            0.0,
            *((i + (1 + _ARRIVAL) / 2) * round_s for i in range(1, len(self._rounds) - 1)),
            result.time_s,
        ]
        self.area = self._area_in(diagram)

    def _area_in(self, diagram: Diagram) -> Rect:
        """Round the GPUs, and the tracks of a sample of the rounds."""
        corners = diagram.device_rects[self.collective.devices]
        sampled = (self._legs(i) for i in {1, 2, len(self._rounds) // 2})
        points = np.vstack(
            [corners[:, :2], corners[:, :2] + corners[:, 2:], *(leg.track for legs in sampled for leg in legs)]
        )
        (x, y), (width, height) = points.min(axis=0).tolist(), np.ptp(points, axis=0).tolist()
        has_switches = any(unit.counts["nvswitch"] for unit in diagram.cluster.wiring.kinds)
        margin = _MARGIN_FOR_SWITCHES if has_switches else _MARGIN
        return x - margin, y - margin, width + 2 * margin, height + 2 * margin

    @property
    def ways(self) -> dict[Way, str]:
        rings = len(self._rings)
        titles = {Way("ring", i): f"Ring {i + 1}" if rings > 1 else "Ring" for i in range(rings)}
        if rings > 1:
            titles[Way("ring", None)] = f"{rings} rings at once"
        return titles | {Way(each): ALGORITHM_TITLES[each] for each in self.collective.algorithms if each != "ring"}

    @property
    def is_direct(self) -> bool:
        """Then data has the colour of its sender, and not of its slice."""
        return self.way.algorithm == "direct"

    @property
    def adds(self) -> bool:
        return self.collective.operation in ("all_reduce", "reduce_scatter")

    @property
    def cells(self) -> int:
        """In each GPU's buffer."""
        return self._script.start.shape[1]

    @cached_property
    def _colours(self) -> Ints:
        gpu, cell = np.meshgrid(*map(np.arange, self._script.start.shape), indexing="ij")
        if not self.is_direct:
            return cell % SHADES
        half = cell.shape[1] // 2
        sender = cell - half if half > 1 else (gpu - 1) % len(gpu)
        return np.where(cell < half, gpu, sender) % SHADES

    def _legs_of(self, index: int) -> list[_Leg]:
        each, devices = self._rounds[index], self.collective.devices.tolist()
        if each.is_in_switch:
            return self._switch_legs(each)
        cells_of: dict[tuple[int, int], list[int]] = {}
        for source, cell, target, _ in each.sends:
            if source != target:
                cells_of.setdefault((source, target), []).append(cell)
        legs = []
        for (source, target), cells in cells_of.items():
            track = self._tracks.between(devices[source], devices[target], source)[1:-1]
            if self.is_direct:
                legs.append(_Leg(track, source % SHADES, ""))
            elif len(cells) == 1:
                legs.append(_Leg(track, cells[0] % SHADES, str(cells[0] + 1)))
            else:
                legs.append(_Leg(track, None, ""))
        if self.way.ring is None and each.sends:  # the other rings, without colour
            for number, ring in enumerate(self._rings[1:], 1):
                legs += [_Leg(self._tracks.between(*hop, i + number)[1:-1], None, "") for i, hop in enumerate(ring)]
        return legs

    def _switch_legs(self, each: Round) -> list[_Leg]:
        """All the way to the switch, and then on. Slices that share a link are shown as the first of them."""
        devices, halves = self.collective.devices.tolist(), {}
        for source, cell, target, _ in each.sends:
            if source != target:
                stripe = cell % _SWITCH_STRIPES
                halves.setdefault((source, stripe, True), (target, cell))
                halves.setdefault((target, stripe, False), (source, cell))
                if not each.is_copy:  # the owner's own part is added in the switch too
                    halves.setdefault((target, stripe, True), (source, cell))
        legs = []
        for (gpu, stripe, is_up), (peer, cell) in halves.items():
            track = self._tracks.to_switch(devices[gpu], devices[peer], stripe)[1:]
            times = (0, 0.5) if is_up else (0.5, 1)
            legs.append(_Leg(track if is_up else track[::-1], cell % SHADES, str(cell + 1), *times))
        return legs

    def frame(self, time_s: float) -> CollectiveFrame:
        place = time_s / self.duration_s * len(self._rounds)
        index = min(int(place), len(self._rounds) - 1)
        each, share = self._rounds[index], (place - index) / _ARRIVAL
        parts = self._before[index + 1] if share >= 1 else each.left(self._before[index])
        is_fresh = np.zeros(parts.shape, dtype=np.intp)
        is_fresh[tuple(each.columns()[2:])] = share >= 1
        legs, devices = self._legs(index), self.collective.devices
        dots = [
            Dot(*point_along(leg.track, (share - leg.start) / (leg.end - leg.start)), leg.colour, leg.label)
            for leg in legs
            if leg.start <= share < leg.end
        ]
        arrows = [(leg.track, leg.colour) for leg in legs if leg.start <= share]
        whole, rows = len(devices) if self.adds else 1, 2 if self.is_direct else 1
        return CollectiveFrame(
            each.caption, dots, arrows, Buffers(devices, parts, whole, self._colours, is_fresh, rows)
        )


def play_collective(
    diagram: Diagram, report: Report, way: Way, operation: Operation | None = None, devices: Sequence[int] = ()
) -> CollectivePlayback:
    """The operation and the GPUs are those of the job's dominant collective, where none are given."""
    own = dominant_collective(report)
    operation, is_own_group = operation or own.operation, len(devices) < 2
    devices = own.devices[:MAX_PLAYED_GPUS] if is_own_group else devices
    if not (is_own_group and own.group and operation == own.operation):
        return CollectivePlayback(diagram, devices, operation, way)
    cut = f", on the first of its {len(own.devices):,} GPUs" if len(own.devices) > MAX_PLAYED_GPUS else ""
    about = f"The {operation.replace('_', '-')} of the {own.group.removeprefix('The ')}{cut}."
    return CollectivePlayback(diagram, devices, operation, way, own.size_bytes, about)
