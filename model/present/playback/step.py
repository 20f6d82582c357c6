"""A whole step, with its micro-batches going down the pipeline."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats
from ...core.errors import ShardscopeError
from ...core.units import seconds_text
from ...engine.report import Report
from ...engine.timeline import timeline_of
from ...engine.titles import PASS_TITLES
from ...workload.schedules.schedule import Pass
from ..diagram.diagram import Diagram
from .playback import BusyInterval, Dot, Playback, StepFrame
from .tracks import Tracks, point_along

_MAX_PLAYED_STAGES = 128
_MAX_GRADIENT_TRIPS = 96
_MAX_SENDERS = 8
_MAX_SENDERS_OF_ALL_STAGES = 128
_PASS_LETTERS = {Pass.FORWARD: "F", Pass.BACKWARD: "B", Pass.INPUT_GRADIENT: "B", Pass.WEIGHT_GRADIENT: "W"}
_PASS_MEANINGS = {"F": "forward pass of micro-batch 1", "B": "backward", "W": "weight gradients"}
_SEND_SHARE = 0.45  # of a pass: a real send is too brief to see


class Trip(NamedTuple):
    start_s: float
    end_s: float
    track: Callable[[], Floats]
    label: str

    def dot(self, time_s: float) -> Dot:
        return Dot(*point_along(self.track(), (time_s - self.start_s) / (self.end_s - self.start_s)), None, self.label)


class StepPlayback(Playback):
    def __init__(
        self,
        trips: list[Trip],
        spells: list[BusyInterval],
        captions: dict[float, str],
        duration_s: float,
        true_s: Callable[[float], float],
    ) -> None:
        """A caption holds from its time on. `true_s` allows for the repeats that are cut out."""
        self._trips, self._spells, self._captions, self._true_s = trips, spells, captions, true_s
        self._trip_times = np.array([trip[:2] for trip in trips]).reshape(-1, 2)
        self._starts = sorted(captions)
        self.stops = [*self._starts, duration_s]
        self.duration_s = duration_s
        self.screen_s = float(np.clip(len(captions) * 0.25, 2.5, 24))

    @cached_property
    def pass_meanings(self) -> tuple[tuple[str, str], ...]:
        """For the legend: a label of each kind that the chips show, and what it says."""
        letters = {spell.label[0] for spell in self._spells}
        return tuple((f"{letter}1", text) for letter, text in _PASS_MEANINGS.items() if letter in letters)

    def frame(self, time_s: float) -> StepFrame:
        moving = np.flatnonzero((self._trip_times[:, 0] <= time_s) & (time_s < self._trip_times[:, 1]))
        caption = self._captions[self._starts[bisect_right(self._starts, time_s) - 1]]
        return StepFrame(
            f"{seconds_text(self._true_s(time_s))}: {caption}",
            [self._trips[i].dot(time_s) for i in moving],
            [spell for spell in self._spells if spell.start_s <= time_s < spell.end_s],
        )


def play_step(diagram: Diagram, report: Report) -> StepPlayback:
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
        if next_stage != stage:
            senders, receivers = (devices[each, line.replica, :senders_shown].tolist() for each in (stage, next_stage))
            sent_s = end_s - _SEND_SHARE * (end_s - start_s)
            for i, hop in enumerate(zip(senders, receivers, strict=True)):
                trips.append(Trip(sent_s, end_s, partial(tracks.between, *hop, i), str(micro_batch + 1)))
    end_s = float(line.end_s.max())
    duration_s = end_s + line.tail_s
    if duration_s > end_s:
        spells.append(BusyInterval(end_s, duration_s, devices.ravel(), "Update"))
        captions[end_s] = "The optimizer updates the weights"
        if "dp" in timing.traffic.routed:
            captions[end_s] = "Replicas sum their gradients, and the optimizer updates the weights"
            rings = np.sort(timing.placement[shards.mesh.members("dp")])
            hops = np.stack([rings, np.roll(rings, -1, axis=1)], axis=2).reshape(-1, 2)[:_MAX_GRADIENT_TRIPS].tolist()
            trips += [Trip(end_s, duration_s, partial(tracks.between, *hop, i), "∑") for i, hop in enumerate(hops)]
    return StepPlayback(trips, spells, captions, duration_s, line.true_s)
