"""A pipeline's schedule, played out pass by pass.

A pass starts when the one before it on its GPUs has ended, and the one whose result it needs. The order is fixed before
any time is known, so a slower stage never makes a shorter step. A *round* is as many micro-batches as there are stages.
"""

import heapq
from collections import defaultdict
from functools import cached_property
from itertools import chain

import numpy as np

from ..core.arrays import Floats, Ints, starts_of
from ..core.caching import cached_on_owner
from ..workload.schedules.schedule import Pass, Schedule

_MIN_ROUNDS = 4  # the last two are in the steady state of every schedule
_USUAL_PASSES = 2000  # beyond these and the least rounds, the steady state is repeated and not played
_MAX_PASSES = 500_000
_MAX_KNOWN_PIPELINES = 4096
_MAX_PLAYED_IN_TURN = 16  # more pipelines than this are played side by side, in arrays


def microbatches_to_play(microbatches: int, stages: int, chunks: int) -> int:
    """How many micro-batches are played: all of them, or all but some whole rounds."""
    each = 2 * chunks
    enough = max(_MIN_ROUNDS * stages, _USUAL_PASSES // each)
    played = microbatches - max(microbatches - enough, 0) // stages * stages
    return min(played, max(_MAX_PASSES // each, 2))


class Order:
    """The passes of a step, each after all that it waits for.

    `after` and `needs` hold places in this order, counted from 1; 0 stands for the start of the step.
    """

    def __init__(self, table: Ints, needs: Ints, lane_of_stage: Ints) -> None:
        self.table = table
        self.stage, self.kind, self.microbatch, self.chunk = table  # the chunk is counted through the whole model
        self.needs = needs
        lanes = lane_of_stage[self.stage]
        by_lane = np.argsort(lanes, kind="stable")
        begins = np.diff(lanes[by_lane], prepend=-1) != 0
        after = np.zeros(len(lanes), dtype=np.intp)
        after[by_lane[1:]] = by_lane[:-1] + 1
        self.first_of_lane, self.last_of_lane = by_lane[begins], by_lane[np.roll(begins, -1)]
        after[self.first_of_lane] = 0
        self._waits = list(zip(after.tolist(), needs.tolist(), strict=True))

    def reordered(self, places: list[int], lane_of_stage: Ints) -> "Order":
        return _in_order(self.table, self.needs, places, lane_of_stage)

    def end_times_s(self, durations_s: Floats) -> Floats:
        """When each pass ends. Both the durations and the result are [pass, pipeline]."""
        if durations_s.shape[1] <= _MAX_PLAYED_IN_TURN:
            return np.array([self._played(each) for each in durations_s.T.tolist()]).T[1:]
        ends = [np.zeros(durations_s.shape[1])]
        for (after, needs), duration_s in zip(self._waits, durations_s, strict=True):
            ends.append(np.maximum(ends[after], ends[needs]) + duration_s)
        return np.array(ends[1:])

    def _played(self, durations_s: list[float]) -> list[float]:
        ends = [0.0]
        for (after, needs), duration_s in zip(self._waits, durations_s, strict=True):
            free_s, ready_s = ends[after], ends[needs]
            ends.append((free_s if free_s > ready_s else ready_s) + duration_s)
        return ends


def _in_order(table: Ints, needs: Ints, places: list[int], lane_of_stage: Ints) -> Order:
    chosen = np.array(places)
    new_place = np.zeros(len(chosen) + 1, dtype=np.intp)
    new_place[chosen + 1] = np.arange(1, len(chosen) + 1)
    return Order(table[:, chosen], new_place[needs[chosen]], lane_of_stage)


def _listed_passes(schedule: Schedule, stages: int, vpp: int, microbatches: int, forward_only: bool) -> Ints:
    """Rows of stage, kind, micro-batch and chunk, stage by stage."""
    routes, actions = schedule.routes(stages, vpp), schedule.orders(stages, vpp, microbatches)
    chunks_of_stage = (np.argsort(routes, axis=None, kind="stable") % routes.shape[1]).reshape(stages, -1)
    stage = np.arange(stages).repeat([len(each) for each in actions])
    listed = np.fromiter(chain.from_iterable(chain.from_iterable(actions)), np.intp, 3 * len(stage))
    kind, microbatch, own_chunk = listed.reshape(-1, 3).T
    is_kept = microbatch < microbatches
    if forward_only:
        is_kept &= kind == Pass.FORWARD
    return np.array([stage, kind, microbatch, chunks_of_stage[stage, own_chunk]])[:, is_kept]


def _needed_passes(table: Ints) -> Ints:
    """A forward pass needs the chunk before, a backward pass the chunk after, and a weight gradient its own input's."""
    _, kind, microbatch, chunk = table
    places, last_chunk = np.arange(1, len(kind) + 1), chunk.max()
    is_forward, is_weights = kind == Pass.FORWARD, kind == Pass.WEIGHT_GRADIENT
    # Along a micro-batch's way there and back, each pass needs the one before it.
    leg = np.where(is_forward, chunk, 2 * last_chunk + 1 - chunk) + 1
    place_of_leg = np.zeros((microbatch.max() + 1, leg.max() + 1), dtype=np.intp)
    place_of_leg[microbatch[~is_weights], leg[~is_weights]] = places[~is_weights]
    return place_of_leg[microbatch, np.where(is_weights, leg, leg - 1)]


def _waiting_for_pairs(table: Ints, needed: Ints) -> Ints:
    """The result of a paired forward pass leaves when the backward pass beside it has ended."""
    stage, kind = table[:2]
    is_paired = (kind[:-1] == Pass.FORWARD) & (kind[1:] == Pass.BACKWARD) & (stage[:-1] == stage[1:])
    return needed + (np.r_[False, is_paired, False][needed] & (kind == Pass.FORWARD))


def order_of(schedule: Schedule, stages: int, vpp: int, microbatches: int, forward_only: bool) -> Order:
    """An order in which the schedule's passes can be played, with each stage on GPUs of its own."""
    table = _listed_passes(schedule, stages, vpp, microbatches, forward_only)
    needed = _needed_passes(table)
    if schedule.pairs_passes and microbatches >= 2 * stages:  # with fewer there is no steady state to pair
        needed = _waiting_for_pairs(table, needed)
    ends = np.bincount(table[0]).cumsum().tolist()
    # Up and down the stages, each runs as many of its passes as can run, until all have.
    heads, needs, places = [0, *ends[:-1]], needed.tolist(), []
    is_done = [True] + [False] * len(needs)
    sweep = [*range(stages), *reversed(range(stages))]
    while (done_before := len(places)) < len(needs):
        for stage in sweep:
            head, end = heads[stage], ends[stage]
            while head < end and is_done[needs[head]]:
                places.append(head)
                head += 1
                is_done[head] = True
            heads[stage] = head
        assert len(places) > done_before, f"the stages of {schedule.title} wait for each other"
    return _in_order(table, needed, places, np.arange(stages))


def sharing_lanes(order: Order, lane_of_stage: Ints, durations_s: Floats) -> Order:
    """Stages that share a GPU form one *lane*, which runs one pass at a time: whichever was ready first."""
    stage_of, needs, lane_of = order.stage.tolist(), order.needs.tolist(), lane_of_stage.tolist()
    queues: list[list[int]] = [[] for _ in lane_of]
    for place in reversed(range(len(stage_of))):
        queues[stage_of[place]].append(place)
    free_s, ends_s, places = [0.0] * len(lane_of), {0: 0.0}, []
    ready: list[tuple[float, int]] = []
    waiting: dict[int, list[int]] = defaultdict(list)

    def offer(stage: int, not_before_s: float) -> None:
        if queues[stage] and (needed := needs[queues[stage][-1]]) in ends_s:
            heapq.heappush(ready, (max(not_before_s, ends_s[needed]), stage))
        elif queues[stage]:
            waiting[needs[queues[stage][-1]]].append(stage)

    for stage in range(len(lane_of)):
        offer(stage, 0.0)
    while ready:
        ready_s, stage = heapq.heappop(ready)
        place, lane = queues[stage].pop(), lane_of[stage]
        free_s[lane] = ends_s[place + 1] = max(ready_s, free_s[lane]) + durations_s[place]
        places.append(place)
        for other in waiting.pop(place + 1, ()):
            offer(other, 0.0)
        offer(stage, free_s[lane])
    return order.reordered(places, lane_of_stage)


class Pipeline:
    """An order, and the share of its stage's time for one micro-batch that each pass takes."""

    def __init__(self, order: Order, shares: Floats, microbatches: int, overlaps_steps: bool) -> None:
        """`shares` is [kind of pass, chunk]."""
        self.order = order
        self.shares = shares
        self.microbatches = microbatches
        self.overlaps_steps = overlaps_steps
        self.stages = int(order.stage.max()) + 1
        self.played = int(order.microbatch.max()) + 1
        self._share_of_pass = shares[order.kind, order.chunk][:, None]
        self._lane_of_stage = np.arange(self.stages)
        self._known_s: dict[bytes, float] = {}  # by the stages' times

    @cached_on_owner(max_size=32)
    def with_lanes(self, lanes: tuple[int, ...]) -> "Pipeline":
        order = sharing_lanes(self.order, np.array(lanes), self._share_of_pass[:, 0])
        shared = Pipeline(order, self.shares, self.microbatches, overlaps_steps=False)
        shared._lane_of_stage = np.array(lanes)
        return shared

    def pass_times_s(self, stage_s: Floats) -> tuple[Floats, Floats]:
        """Each played pass's start and end, as [pass, pipeline], from each [stage, pipeline]'s time a micro-batch."""
        durations_s = stage_s[self.order.stage] * self._share_of_pass
        ends_s = self.order.end_times_s(durations_s)
        return ends_s - durations_s, ends_s

    def played_s(self, starts_s: Floats, ends_s: Floats) -> Floats:
        order = self.order
        if self.overlaps_steps:
            return (ends_s[order.last_of_lane] - starts_s[order.first_of_lane]).max(axis=0)
        return ends_s[order.last_of_lane].max(axis=0)

    def total_s(self, stage_s: Floats) -> Floats:
        """Each pipeline's time from its first pass to its last, with the rounds that were not played."""
        starts_s, ends_s = self.pass_times_s(stage_s)
        if self.played == self.microbatches:
            return self.played_s(starts_s, ends_s)
        lane_s = np.zeros_like(stage_s)
        np.add.at(lane_s, self._lane_of_stage, stage_s)
        each_s = lane_s.max(axis=0)
        if self._steady_round:  # uneven chunks can keep even the busiest stage waiting in every round
            start, end = self._steady_round
            each_s = np.maximum(each_s, (ends_s[end] - ends_s[start]) / self.stages)
        return self.played_s(starts_s, ends_s) + (self.microbatches - self.played) * each_s

    @cached_property
    def _steady_round(self) -> tuple[int, int] | None:
        """The first passes of the last two whole rounds."""
        order, rounds = self.order, self.played // self.stages
        if rounds < _MIN_ROUNDS:
            return None
        entries = (order.kind == Pass.FORWARD) & (order.chunk == 0)
        first, second = ((entries & (order.microbatch == (rounds - i) * self.stages)).argmax() for i in (2, 1))
        return int(first), int(second)

    def slowest(self, stage_s: Floats) -> tuple[float, int]:
        """The longest total, and whose it is. Only new pipelines that could be the slowest are played."""
        # A pipeline that is nowhere slower than the one with the largest sum cannot take longer than that one.
        likeliest = int(stage_s.sum(axis=0).argmax())
        rivals = np.flatnonzero((stage_s > stage_s[:, likeliest, None]).any(axis=0)).tolist()
        pipelines, known_s = np.ascontiguousarray(stage_s.T), self._known_s
        distinct = {pipelines[each].tobytes(): each for each in [*reversed(rivals), likeliest]}
        if len(known_s) > _MAX_KNOWN_PIPELINES:
            known_s = self._known_s = {}
        if new := [key for key in distinct if key not in known_s]:
            known_s |= zip(new, self.total_s(stage_s[:, [distinct[key] for key in new]]).tolist(), strict=True)
        slowest = max(distinct, key=known_s.__getitem__)
        return known_s[slowest], distinct[slowest]

    def peak_in_flight(self, chunk_shares: Floats) -> Floats:
        """The most that each stage holds at once, in micro-batches of all its chunks.

        A pass keeps its inputs until its weights' gradient.
        """
        order = self.order
        change = np.select([order.kind == Pass.FORWARD, order.kind == Pass.INPUT_GRADIENT], [1, 0], -1)
        by_stage = np.argsort(order.stage, kind="stable")
        held = (change * chunk_shares[order.chunk])[by_stage].cumsum()  # each stage ends with none
        return np.maximum.reduceat(held, starts_of(np.bincount(order.stage))).round(9)
