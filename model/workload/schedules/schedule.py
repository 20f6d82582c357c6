"""A pipeline schedule as data: which stage holds each chunk of the model, and what each stage does in what order."""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import ClassVar, NamedTuple

import numpy as np

from ...core.arrays import Ints
from ...core.terms import Flag, Num
from ..job import ParallelConfig


class Pass(IntEnum):
    FORWARD = 0
    BACKWARD = 1  # the whole of it
    INPUT_GRADIENT = 2  # the part of a backward pass that the stage before waits for, B in the literature
    WEIGHT_GRADIENT = 3  # the part that nothing waits for, W


class Action(NamedTuple):
    kind: Pass
    microbatch: int
    chunk: int = 0  # among those of the stage, in the order of the routes


class Schedule(ABC):
    title: ClassVar[str]
    fixed_vpp: ClassVar[int | None] = None  # where the job may not choose it
    copies: ClassVar[int] = 1  # of the model in one pipeline
    overlaps_steps: ClassVar[bool] = False  # whether a stage starts its next step without waiting for the others
    pairs_passes: ClassVar[bool] = False  # whether a forward pass and the whole backward pass after it run as one

    def routes(self, stages: int, vpp: int) -> Ints:
        """[copy of the model, chunk]: the stage that holds each chunk. Micro-batches take the copies in turn."""
        return (np.arange(stages * vpp) % stages)[None, :]

    @abstractmethod
    def orders(self, stages: int, vpp: int, microbatches: int) -> list[list[Action]]:
        """Each stage's actions, in order.

        Actions on micro-batches beyond the count are dropped, so a schedule may round it up.
        """

    def accepts(self, job: ParallelConfig) -> Flag:
        return True

    @abstractmethod
    def estimated_in_flight(self, job: ParallelConfig, stage: Num) -> Num:
        """For the planner: the peak of a stage's saved activations, in micro-batches of all that it holds."""

    @abstractmethod
    def estimated_bubble_s(self, job: ParallelConfig, slowest_s: Num, other_stages_s: Num) -> Num:
        """For the planner: the idle time in a step, from the stages' times for one micro-batch."""
