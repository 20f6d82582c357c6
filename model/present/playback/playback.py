"""Something that plays over the diagram. Time is the model's, in seconds."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats, Ints
from ..diagram.wires import Rect


class Dot(NamedTuple):
    x: float
    y: float
    colour: int | None
    label: str


class BusyInterval(NamedTuple):
    """Some devices at work."""

    start_s: float
    end_s: float
    devices: Ints
    label: str


class StepFrame(NamedTuple):
    caption: str
    dots: list[Dot]
    spells: list[BusyInterval]


class Buffers(NamedTuple):
    """The tables are [GPU, cell]."""

    devices: Ints
    parts: Ints  # how many GPUs' data is summed in each cell
    whole: int  # parts of a full cell
    colours: Ints
    is_fresh: Ints  # has just received
    rows: int  # two where a GPU sends from one buffer and receives into another


class CollectiveFrame(NamedTuple):
    caption: str
    dots: list[Dot]
    arrows: list[tuple[Floats, int | None]]  # a track and its colour
    buffers: Buffers


Frame = StepFrame | CollectiveFrame


class Playback(ABC):
    duration_s: float
    screen_s: float  # how long it takes to watch
    stops: list[float]  # where a single step ends
    area: Rect | None = None  # of the hall, if it plays in a part of it

    @abstractmethod
    def frame(self, time_s: float) -> Frame: ...

    def stop_from(self, time_s: float, direction: int) -> float:
        if direction > 0:
            place = bisect_right(self.stops, time_s * (1 + 1e-9))
        else:
            place = bisect_left(self.stops, time_s * (1 - 1e-9)) - 1
        return self.stops[int(np.clip(place, 0, len(self.stops) - 1))]
