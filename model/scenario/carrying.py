"""Where shards land when they are carried together, for every GPU that they might be carried to."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Ints
from .edits import dropped
from .pools import joins_other_pool, rebalanced
from .records import Scenario, placement_of


class Carry(NamedTuple):
    """The shards keep their arrangement: all of them shift by the same number of places along `order`."""

    ranks: Ints
    order: Ints  # of the devices
    held: Ints  # each rank's place in that order
    shift_to: Ints  # by the device that is aimed at; 0 leaves the shards where they are
    is_block: bool = False  # a whole tray, box or rack, which can also go over to a serving job's other pool

    def landing(self, target: int) -> Ints:
        """A device for each rank."""
        return self.order[self.held + self.shift_to[target]]

    def changes_pool(self, scenario: Scenario, target: int, shares: bool) -> bool:
        return self.is_block and not shares and joins_other_pool(scenario, self.ranks, self.landing(target))

    def dropped(self, scenario: Scenario, target: int, shares: bool) -> Scenario:
        if self.changes_pool(scenario, target, shares):
            return rebalanced(scenario, self.ranks)
        return dropped(scenario, self.ranks, self.landing(target), shares)


def carry_of(scenario: Scenario, ranks: Ints, grabbed: int) -> Carry:
    """The device `grabbed` follows the pointer.

    A run of GPUs that fills an aligned block, as a tensor group or a tray does, lands on an aligned block.
    """
    cluster, order = scenario.cluster, scenario.cluster.slots(None)
    position = np.argsort(order)
    held = position[placement_of(scenario)[ranks]]
    first, span, shifts = int(held.min()), int(held.max() - held.min()) + 1, position - position[grabbed]
    if span == len(np.unique(held)):
        unit_first = position[cluster.wiring.first_gpu[cluster.unit_of]]
        unit_gpus = cluster.wiring.gpus_of_unit[cluster.unit_of]
        is_part_of_a_unit = (unit_gpus % span == 0) & (first % span == 0)
        is_whole_units = (span % unit_gpus == 0) & (first % unit_gpus == 0)
        to_block = unit_first + (position - unit_first) // span * span - first
        to_unit = unit_first - unit_first[grabbed]
        shifts = np.select([is_part_of_a_unit, is_whole_units], [to_block, to_unit], shifts)
    return Carry(ranks, order, held, np.clip(shifts, -first, len(order) - first - span))


def block_carry_of(scenario: Scenario, ranks: Ints, block: range) -> Carry:
    """Their tray, box or rack, which has the GPUs `block`, goes to the one under the pointer."""
    cluster, wiring = scenario.cluster, scenario.cluster.wiring
    origin = np.where(len(block) <= wiring.gpus_of_unit, wiring.first_gpu, 0)[cluster.unit_of]
    first = np.minimum(origin + (cluster.gpu_of - origin) // len(block) * len(block), wiring.gpus - len(block))
    held = cluster.gpu_of[placement_of(scenario)[ranks]]
    return Carry(ranks, np.arange(wiring.gpus), held, first - block.start, is_block=True)
