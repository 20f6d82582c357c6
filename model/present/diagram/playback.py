"""A collective or a whole step as things that move over the diagram. Time is the model's, in seconds."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.errors import ShardscopeError
from ...core.units import GIB, plural, seconds_text
from ...engine.report import Report
from ...engine.timeline import timeline_of
from ...engine.titles import PASS_TITLES
from ...network.algorithms import Algorithm, Operation
from ...network.collectives import Collective, Hop
from ...network.flows import domains_of
from .diagram import Diagram
from .scene import CATEGORIES
from .tracks import Tracks, point_along

MAX_PLAYED_GPUS = 144
_MAX_PLAYED_STAGES = 128
_MAX_CHUNKS = 96
_MAX_RINGS = 6
_MAX_SENDERS = 8
_MAX_SENDERS_OF_ALL_STAGES = 128
_PASS_LETTERS = "FBBW"
_PASS_MEANINGS = {"F": "forward pass of micro-batch 1", "B": "backward", "W": "weight gradients"}
_SEND_SHARE = 0.45  # of a pass: a real send is too brief to see


class Trip(NamedTuple):
    start_s: float
    end_s: float
    track: Callable[[], Floats]
    colour: int | None  # a collective's slices have colours; in a step, colour stays the chips' own
    label: str


class BusyInterval(NamedTuple):
    """Some devices at work."""

    start_s: float
    end_s: float
    devices: Ints
    label: str


class Frame(NamedTuple):
    chunks: list[tuple[float, float, int | None, str]]  # x, y, colour, label
    spells: list[BusyInterval]
    caption: str


class Playback:
    def __init__(
        self,
        trips: list[Trip],
        spells: list[BusyInterval],
        captions: list[tuple[float, str]],
        duration_s: float,
        true_s: Callable[[float], float] = float,
    ) -> None:
        """A caption holds from its time on. A single step stops there, or in a collective halfway through the hop."""
        self._trips, self._spells, self._captions = trips, spells, captions
        self._trip_times = np.array([trip[:2] for trip in trips]).reshape(-1, 2)
        self._true_s = true_s  # where repeats are cut out
        self._starts = [time_s for time_s, _ in captions]
        ends = [*self._starts, duration_s]
        self.stops = ends if spells else [0.0, *((a + b) / 2 for a, b in pairwise(ends)), duration_s]
        self.duration_s = duration_s
        self.is_step = bool(spells)
        self.screen_s = float(np.clip(len(captions) * (0.25 if spells else 0.9), 2.5, 24))  # how long it takes to watch

    @cached_property
    def pass_meanings(self) -> tuple[tuple[str, str], ...]:
        """For the legend: a label of each kind that the chips show, and what it says."""
        letters = {spell.label[0] for spell in self._spells}
        return tuple((f"{letter}1", text) for letter, text in _PASS_MEANINGS.items() if letter in letters)

    def frame(self, time_s: float) -> Frame:
        moving = (
            self._trips[i]
            for i in np.flatnonzero((self._trip_times[:, 0] <= time_s) & (time_s < self._trip_times[:, 1]))
        )
        chunks = [
            (*point_along(trip.track(), (time_s - trip.start_s) / (trip.end_s - trip.start_s)), trip.colour, trip.label)
            for trip in moving
        ]
        caption = self._captions[bisect_right(self._starts, time_s) - 1][1]
        return Frame(
            chunks,
            [spell for spell in self._spells if spell.start_s <= time_s < spell.end_s],
            f"{seconds_text(self._true_s(time_s))}: {caption}",
        )

    def stop_from(self, time_s: float, direction: int) -> float:
        place = (
            bisect_right(self.stops, time_s * (1 + 1e-9))
            if direction > 0
            else bisect_left(self.stops, time_s * (1 - 1e-9)) - 1
        )
        return self.stops[int(np.clip(place, 0, len(self.stops) - 1))]


Move = tuple[Callable[[], Floats], int]  # a track, and the chunk on it
Round = tuple[str, list[Move]]


def _ring_rounds(collective: Collective, tracks: Tracks) -> Iterator[Round]:
    count, operation = len(collective.devices), collective.operation
    rings = collective.rings()[: max(min(_MAX_CHUNKS // count, _MAX_RINGS), 1)]
    phases = {
        "all_reduce": ("Reduce-scatter", "All-gather"),
        "all_gather": ("All-gather",),
        "reduce_scatter": ("Reduce-scatter",),
    }.get(operation, ("Broadcast",))
    for step in range(len(phases) * (count - 1)):
        sending = range(step + 1 if operation == "broadcast" else count)
        moves = [
            (partial(tracks.between, *ring[i], i + step), (step - i if operation == "broadcast" else i - step) % count)
            for ring in rings
            for i in sending
        ]
        yield (
            f"{phases[step // (count - 1)]}, hop {step % (count - 1) + 1} of {count - 1}, "
            f"on {plural(len(rings), 'ring')}",
            moves,
        )


def _tree_rounds(hops: list[Hop], tracks: Tracks) -> Iterator[Round]:
    parent = dict(hops)

    def depth(device: int) -> int:
        return 1 + depth(parent[device]) if device in parent else 0

    levels = range(max(map(depth, parent), default=0), 0, -1)
    for level in levels:
        yield (
            "Sums climb the tree",
            [(partial(tracks.between, *hop, level), 0) for hop in hops if depth(hop[0]) == level],
        )
    for level in reversed(levels):
        yield (
            "The total comes back down",
            [(partial(tracks.between, *hop[::-1], level), 1) for hop in hops if depth(hop[0]) == level],
        )


def _switch_rounds(collective: Collective, tracks: Tracks) -> Iterator[Round]:
    domains = [domain.tolist() for domain in domains_of(collective.cluster, collective.devices)]
    stripes = range(max(min(_MAX_CHUNKS // len(collective.devices), 4), 1))
    lines = [
        (tracks.to_switch(device, domain[i - 1], stripe), stripe)
        for domain in domains
        for i, device in enumerate(domain)
        for stripe in stripes
    ]
    yield (
        "Every GPU sends its data to the switches, which add it up",
        [(partial(np.array, line), stripe) for line, stripe in lines],
    )
    yield from _tree_rounds([(domain[0], domains[(i - 1) // 2][0]) for i, domain in enumerate(domains) if i], tracks)
    yield "The switches send the sum to every GPU", [(partial(np.flipud, line), stripe) for line, stripe in lines]


def _direct_rounds(collective: Collective, tracks: Tracks) -> Iterator[Round]:
    devices = collective.devices.tolist()
    for shift in range(1, 2 if collective.operation == "send_recv" else len(devices)):
        yield (
            f"Each GPU sends to the one {plural(shift, 'place')} on",
            [
                (partial(tracks.between, device, devices[(i + shift) % len(devices)], i), i)
                for i, device in enumerate(devices)
            ],
        )


def _pat_rounds(collective: Collective, tracks: Tracks) -> Iterator[Round]:
    devices = collective.devices.tolist()
    shifts = [2**power for power in range((len(devices) - 1).bit_length())]
    for shift in shifts if collective.operation == "reduce_scatter" else reversed(shifts):
        targets = devices[shift:] + devices[:shift]
        moves: list[Move] = [
            (partial(tracks.between, *hop, i), i) for i, hop in enumerate(zip(devices, targets, strict=True))
        ]
        yield f"Each GPU sends a bundle of slices to the one {plural(shift, 'place')} on", moves


def play_collective(
    diagram: Diagram, devices: Sequence[int], operation: Operation, algorithm: Algorithm | None
) -> Playback:
    """Of 1 GiB."""
    if len(devices) > MAX_PLAYED_GPUS:
        raise ShardscopeError(f"A collective can be played on up to {MAX_PLAYED_GPUS} GPUs: select some.")
    collective, tracks = Collective(diagram.cluster, devices, operation), Tracks(diagram, np.array(devices), operation)
    result = collective.run(GIB, algorithm)
    makers = {"ring": _ring_rounds, "nvls": _switch_rounds, "pat": _pat_rounds, "direct": _direct_rounds}
    rounds = list(
        _tree_rounds(collective.tree(), tracks)
        if result.algorithm == "tree"
        else makers[result.algorithm](collective, tracks)
    )
    times = np.linspace(0, result.time_s, len(rounds) + 1).tolist()
    trips = [
        Trip(times[i], times[i + 1], track, chunk % CATEGORIES, str(chunk + 1))
        for i, (_, moves) in enumerate(rounds)
        for track, chunk in moves
    ]
    return Playback(
        trips, [], [(time_s, caption) for time_s, (caption, _) in zip(times, rounds, strict=False)], result.time_s
    )


def play_step(diagram: Diagram, report: Report) -> Playback:
    """The slowest pipeline's timeline. The other replicas keep step with it."""
    timing = report.timing
    if timing is None:
        raise ShardscopeError(f"There is no step to play. {report.problems[0]}")
    if (stages := report.scenario.job.pp) > _MAX_PLAYED_STAGES:
        raise ShardscopeError(f"A step can be played with up to {_MAX_PLAYED_STAGES} pipeline stages, not {stages:,}.")
    line, tracks, shards = timeline_of(timing), Tracks(diagram, timing.placement, "send_recv"), timing.program.shards
    devices = timing.placement[shards.mesh.dense].reshape(shards.layout.pp, shards.layout.dp, -1)
    trips, spells, captions = [], [], {}
    senders_shown = min(_MAX_SENDERS, _MAX_SENDERS_OF_ALL_STAGES // stages)
    columns = line.stage, line.kind, line.microbatch, line.start_s, line.end_s, line.next_stage
    for stage, kind, micro_batch, start_s, end_s, next_stage in zip(*(each.tolist() for each in columns), strict=True):
        label = f"{_PASS_LETTERS[kind]}{micro_batch + 1}"
        spells.append(BusyInterval(start_s, end_s, devices[stage].ravel(), label))
        captions[round(start_s, 12)] = f"{PASS_TITLES[kind]}: micro-batch {micro_batch + 1} on stage {stage + 1}"
        senders, receivers = (devices[each, line.replica, :senders_shown].tolist() for each in (stage, next_stage))
        for i, hop in enumerate(zip(senders, receivers, strict=True) if next_stage != stage else ()):
            trips.append(
                Trip(
                    end_s - _SEND_SHARE * (end_s - start_s),
                    end_s,
                    partial(tracks.between, *hop, i),
                    None,
                    str(micro_batch + 1),
                )
            )
    end_s = float(line.end_s.max())
    duration_s = end_s + line.tail_s
    if duration_s > end_s:
        captions[end_s] = (
            "Replicas sum their gradients, and the optimizer updates the weights"
            if "dp" in timing.traffic.routed
            else "The optimizer updates the weights"
        )
        spells.append(BusyInterval(end_s, duration_s, devices.ravel(), "Update"))
        rings = (
            np.sort(timing.placement[shards.mesh.members("dp")])
            if "dp" in timing.traffic.routed
            else np.empty((0, 1), dtype=int)
        )
        hops = np.stack([rings, np.roll(rings, -1, axis=1)], axis=2).reshape(-1, 2)[:_MAX_CHUNKS].tolist()
        trips += [Trip(end_s, duration_s, partial(tracks.between, *hop, i), None, "∑") for i, hop in enumerate(hops)]
    return Playback(trips, spells, sorted(captions.items()), duration_s, line.true_s)
