"""DualPipe (DeepSeek-V3, arXiv:2412.19437, section 3.2.1): two copies of the model, fed from opposite ends."""

from collections import deque

import numpy as np

from ...core.arrays import Ints
from ...core.terms import Flag, Num, maximum, minimum
from ..job import ParallelConfig
from .schedule import Action, Pass, Schedule


class _Queue:
    """One stage's actions. `near` is its chunk of the copy that enters at the nearer end, and `far` its other."""

    def __init__(self, is_in_first_half: bool) -> None:
        self.actions: list[Action] = []
        self.near, self.far = (0, 1) if is_in_first_half else (1, 0)
        self._forwards, self._backwards = [0, 1], [0, 1]  # the next micro-batch of each chunk
        self._put_off: deque[Action] = deque()

    def forward(self, chunk: int) -> None:
        self.actions.append(Action(Pass.FORWARD, self._forwards[chunk], chunk))
        self._forwards[chunk] += 2

    def backward(self, chunk: int, puts_weights_off: bool = False) -> None:
        kind = Pass.INPUT_GRADIENT if puts_weights_off else Pass.BACKWARD
        self.actions.append(Action(kind, self._backwards[chunk], chunk))
        if puts_weights_off:
            self._put_off.append(Action(Pass.WEIGHT_GRADIENT, self._backwards[chunk], chunk))
        self._backwards[chunk] += 2

    def weights(self) -> None:
        self.actions.append(self._put_off.popleft())


class DualPipe(Schedule):
    title = "DualPipe"
    fixed_vpp = 1
    copies = 2
    pairs_passes = True

    def routes(self, stages: int, vpp: int) -> Ints:
        return np.array([range(stages), range(stages)[::-1]])

    def orders(self, stages: int, vpp: int, microbatches: int) -> list[list[Action]]:
        return [self._actions(stage, stages, microbatches) for stage in range(stages)]

    def _actions(self, stage: int, stages: int, microbatches: int) -> list[Action]:
        queue = _Queue(stage < stages // 2)
        near, far = queue.near, queue.far
        from_end = min(stage, stages - 1 - stage)
        to_middle = stages // 2 - 1 - from_end
        for _ in range(2 * to_middle):  # the warm-up
            queue.forward(near)
        for _ in range(from_end + 1):
            queue.forward(near)
            queue.forward(far)
        for _ in range(to_middle):
            queue.backward(far, puts_weights_off=True)
            queue.weights()
            queue.forward(far)
        for _ in range(max(microbatches // 2, stages) - stages + from_end + 1):  # the steady state
            queue.forward(near)
            queue.backward(far)
            queue.forward(far)
            queue.backward(near)
        for _ in range(to_middle):  # the cool-down
            queue.backward(far)
            queue.forward(far)
            queue.backward(near)
        for i in range(2 * (from_end + 1)):
            queue.backward(near if i % 2 else far, puts_weights_off=i > from_end)
        for _ in range(to_middle):
            queue.weights()
            queue.backward(near, puts_weights_off=True)
        for _ in range(from_end + 1):
            queue.weights()
        return queue.actions

    def accepts(self, job: ParallelConfig) -> Flag:
        return (job.pp == 1) | ((job.pp % 2 == 0) & (job.num_microbatches % 2 == 0))

    def estimated_in_flight(self, job: ParallelConfig, stage: Num) -> Num:
        return minimum(job.num_microbatches, job.pp + 1) / 2

    def estimated_bubble_s(self, job: ParallelConfig, slowest_s: Num, other_stages_s: Num) -> Num:
        return maximum(job.pp / 2 - 1, 0) * slowest_s * 2 / 3  # F&B + B − 3W, where B is twice F and twice W
