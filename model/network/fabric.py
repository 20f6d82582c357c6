"""The rail-optimised leaf, spine and core switches that join units.

A *rail* is the NICs at one position in every host. A *leaf group* is the units that share a leaf on each rail. With two
tiers every leaf meets every spine of its plane. With three, each rail of each *pod* has spines of its own, and cores
join those.
"""

import math

import numpy as np

from ..core.arrays import Ints
from ..core.catalog import resource_table
from ..core.errors import ShardscopeError
from ..core.units import GB, MICROSECOND
from ..hardware.machine import FabricDesign, FabricKind
from ..hardware.system import FabricChoice
from .unit import Unit

SAME_LEAF, VIA_SPINE, VIA_CORE = 1, 2, 3


def _next_divisor(least: float, number: int) -> int:
    """Each leaf gives every spine the same number of links, so the spines must divide its uplinks."""
    return next((size for size in range(max(math.ceil(least), 1), number) if number % size == 0), number)


def _labels(sizes: tuple[int, ...], count: int, usual_size: int) -> Ints:
    return np.repeat(np.arange(len(sizes)), sizes) if sizes else np.arange(count) // usual_size


class Fabric:
    def __init__(
        self, design: FabricDesign, kind: FabricKind, kinds: list[Unit], kind_of_unit: Ints, choice: FabricChoice
    ) -> None:
        medium, units = resource_table("network.toml")["fabrics"][kind], len(kind_of_unit)
        if choice.leaf_sizes:
            if sum(choice.leaf_sizes) != units or sum(choice.pod_sizes) not in (0, len(choice.leaf_sizes)):
                raise ShardscopeError(
                    f"system.fabric.leaf_sizes must add up to the {units} units, "
                    "and pod_sizes to the number of leaf_sizes."
                )
            design = FabricDesign(design.switch_ports, max(choice.leaf_sizes), design.kind, planes=design.planes)
        self.design = design
        self.kind: FabricKind = kind
        self.name: str = medium["name"]
        self.hop_s: float = medium["hop_us"] * MICROSECOND
        self.efficiency: float = medium["efficiency"]
        self.oversubscription = choice.oversubscription
        self.rails = max(unit.rails for unit in kinds)
        self.planes = design.planes
        self.exists = units > 1 and self.rails > 0
        self.is_cable = design.cabled_pair and units == 2 and self.exists
        self.group_of_unit = _labels(choice.leaf_sizes, units, design.units_per_leaf)
        self.group_sizes = np.bincount(self.group_of_unit)
        self.leaf_groups = len(self.group_sizes)
        self.leaves = self.leaf_groups * self.rails * self.planes if self.exists and not self.is_cable else 0
        hosts = np.array([unit.hosts for unit in kinds])[kind_of_unit]
        downlinks = np.bincount(self.group_of_unit, hosts)
        self.uplinks = math.ceil(downlinks.max() / self.oversubscription)
        # Nominal, for each leaf group: of all its planes on one rail.
        self.uplink_bytes_per_s = downlinks * max(unit.nic_gbps for unit in kinds) * GB / 8 / self.oversubscription
        self._count_upper_tiers(choice.pod_sizes if choice.leaf_sizes else ())

    def _count_upper_tiers(self, pod_sizes: tuple[int, ...]) -> None:
        design, ports = self.design, self.design.switch_ports
        two_tier_spines = self.leaves / self.planes * self.uplinks / ports
        self.by_rail = design.spines_by_rail or two_tier_spines > self.uplinks or len(pod_sizes) > 1
        if design.spines_by_rail:
            groups_per_pod = max(design.units_per_scalable_unit // design.units_per_leaf, 1)
        else:
            groups_per_pod = ports // 2 if self.by_rail else self.leaf_groups
        self.pod_of_group = _labels(pod_sizes, self.leaf_groups, groups_per_pod)
        self.pod_of_unit = self.pod_of_group[self.group_of_unit]
        self.pods = int(self.pod_of_group[-1]) + 1
        self.spine_sets = (self.pods * self.rails if self.by_rail else 1) * self.planes
        by_rail_spines = np.bincount(self.pod_of_group).max() * self.uplinks / (ports / 2)
        self.spines_per_set = _next_divisor(by_rail_spines if self.by_rail else two_tier_spines, self.uplinks)
        self.spines = self.spine_sets * self.spines_per_set if self.leaves > self.planes else 0
        has_core = self.spines and self.by_rail and (self.pods > 1 or not design.spines_by_rail)
        self.cores = math.ceil(self.leaves * self.uplinks / ports) if has_core else 0
        self.rails_joined = not self.by_rail or self.cores > 0

    def spine_set_of(self, leaf: Ints) -> Ints:
        plane, rail, group = leaf % self.planes, leaf // self.planes % self.rails, leaf // (self.planes * self.rails)
        return (self.pod_of_group[group] * self.rails + rail) * self.planes + plane if self.by_rail else plane

    def spines_of(self, leaf: int) -> range:
        if not self.spines:
            return range(0)
        first = int(self.spine_set_of(np.array(leaf))) * self.spines_per_set
        return range(first, first + self.spines_per_set)

    def leaves_under(self, spine: int) -> Ints:
        return np.flatnonzero(self.spine_set_of(np.arange(self.leaves)) == spine // self.spines_per_set)

    def distance(self, units: Ints) -> Ints:
        """How high same-rail traffic climbs, between the two units of each row."""
        leaves, pods = self.group_of_unit[units], self.pod_of_unit[units]
        return SAME_LEAF + (leaves[:, 0] != leaves[:, 1]) + (pods[:, 0] != pods[:, 1])
