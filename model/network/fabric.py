"""The rail-optimised leaf, spine and core switches that join units.

A *rail* is the NICs at one position in every host. A *leaf group* is the units that share a leaf on each rail. With two
tiers every leaf meets every spine of its plane. With three, each rail of each *pod* has spines of its own, and cores
join those.
"""

import math

import numpy as np

from ..arrays import Ints
from ..catalog import resource_table
from ..hardware.machine import FabricDesign, FabricKind
from ..units import GB, MICROSECOND
from .unit import Unit

SAME_LEAF, VIA_SPINE, VIA_CORE = 1, 2, 3


def _next_divisor(least: float, number: int) -> int:
    """Each leaf gives every spine the same number of links, so the spines must divide its uplinks."""
    return next((size for size in range(max(math.ceil(least), 1), number) if number % size == 0), number)


class Fabric:
    def __init__(
        self, design: FabricDesign, kind: FabricKind, kinds: list[Unit], units: int, oversubscription: float
    ) -> None:
        medium = resource_table("network.toml")["fabrics"][kind]
        self.design = design
        self.kind = kind
        self.name: str = medium["name"]
        self.hop_s: float = medium["hop_us"] * MICROSECOND
        self.efficiency: float = medium["efficiency"]
        self.oversubscription = oversubscription
        self.rails = max(unit.rails for unit in kinds)
        self.planes = design.planes
        self.exists = units > 1 and self.rails > 0
        self.is_cable = design.cabled_pair and units == 2
        self.leaf_groups = math.ceil(units / design.units_per_leaf)
        self.leaves = self.leaf_groups * self.rails * self.planes if self.exists and not self.is_cable else 0
        downlinks = min(units, design.units_per_leaf) * max(unit.hosts for unit in kinds)
        self.uplinks = math.ceil(downlinks / oversubscription)
        # Nominal, for all the planes of one leaf group on one rail.
        self.uplink_bytes_per_s = downlinks * max(unit.nic_gbps for unit in kinds) * GB / 8 / oversubscription
        self._count_upper_tiers()

    def _count_upper_tiers(self) -> None:
        design, ports = self.design, self.design.switch_ports
        two_tier_spines = self.leaves / self.planes * self.uplinks / ports
        self.by_rail = design.spines_by_rail or two_tier_spines > self.uplinks
        if design.spines_by_rail:
            self.groups_per_pod = max(design.units_per_scalable_unit // design.units_per_leaf, 1)
        else:
            self.groups_per_pod = ports // 2 if self.by_rail else self.leaf_groups
        self.pods = math.ceil(self.leaf_groups / self.groups_per_pod)
        self.spine_sets = (self.pods * self.rails if self.by_rail else 1) * self.planes
        by_rail_spines = min(self.groups_per_pod, self.leaf_groups) * self.uplinks / (ports / 2)
        self.spines_per_set = _next_divisor(by_rail_spines if self.by_rail else two_tier_spines, self.uplinks)
        self.spines = self.spine_sets * self.spines_per_set if self.leaves > self.planes else 0
        has_core = self.spines and self.by_rail and (self.pods > 1 or not design.spines_by_rail)
        self.cores = math.ceil(self.leaves * self.uplinks / ports) if has_core else 0
        self.rails_joined = not self.by_rail or self.cores > 0

    def spine_set_of(self, leaf: Ints) -> Ints:
        plane, rail, group = leaf % self.planes, leaf // self.planes % self.rails, leaf // (self.planes * self.rails)
        return (group // self.groups_per_pod * self.rails + rail) * self.planes + plane if self.by_rail else plane

    def spines_of(self, leaf: int) -> range:
        first = int(self.spine_set_of(np.array(leaf))) * self.spines_per_set
        return range(first, first + self.spines_per_set) if self.spines else range(0)

    def leaves_under(self, spine: int) -> Ints:
        return np.flatnonzero(self.spine_set_of(np.arange(self.leaves)) == spine // self.spines_per_set)

    def distance(self, units: Ints, others: Ints) -> Ints:
        """How high same-rail traffic between units climbs."""
        groups, other_groups = units // self.design.units_per_leaf, others // self.design.units_per_leaf
        return (
            SAME_LEAF
            + (groups != other_groups)
            + (groups // self.groups_per_pod != other_groups // self.groups_per_pod)
        )
