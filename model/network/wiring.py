"""A system as built: its units, its fabric, and the numbering of all their GPUs and channels."""

from collections.abc import Iterable

import numpy as np

from ..core.arrays import Ints, expand_ranges, starts_of
from ..core.caching import interned
from ..core.errors import ShardscopeError
from ..core.units import plural
from ..hardware.machine import Machine
from ..hardware.system import System
from .fabric import Fabric
from .unit import Unit, wired_unit

MAX_GPUS = 131_072
# After its own channels, a unit sees these four on each rail, shared with its neighbours.
LEAF_UP, LEAF_DOWN, CORE_UP, CORE_DOWN = range(4)
FABRIC_CHANNELS_PER_RAIL = 4


class ClusterWiring:
    def __init__(self, system: System) -> None:
        self.machine = machine = system.box
        kind = system.fabric.kind or machine.fabric.kind
        design = machine.ethernet_fabric if kind != "infiniband" and machine.ethernet_fabric else machine.fabric
        runs = [(machine, system.count * (design.units_per_scalable_unit if machine.superpod else 1))]
        runs += [(other.box, other.count) for other in system.others]
        self.gpus = sum(box.parts.gpu * count for box, count in runs)
        if self.gpus > MAX_GPUS:
            raise ShardscopeError(f"This system would have {self.gpus:,} GPUs; the limit is {MAX_GPUS:,}.")

        def wire(box: Machine) -> Unit:
            nics = system.fabric.nics * box.hosts if system.fabric.nics else box.parts.nic
            nic_gbps = system.fabric.nic_gbps or box.nic_gbps
            return wired_unit(box, box.gpu_spec, kind, nic_gbps, nics, system.fabric.gpudirect)

        self.kinds = [wire(box) for box, _ in runs]
        self.kind_of_unit = np.repeat(np.arange(len(runs)), [count for _, count in runs])
        self.units = len(self.kind_of_unit)
        self.fabric = Fabric(design, kind, self.kinds, self.kind_of_unit, system.fabric)
        self.gpus_of_unit = self.per_unit([unit.gpus for unit in self.kinds])
        self.first_gpu = starts_of(self.gpus_of_unit)
        self.unit_of_gpu = np.repeat(np.arange(self.units), self.gpus_of_unit)
        self.title = machine.title if system.count == 1 else f"{system.count:,} × {machine.title}"
        if machine.superpod:
            self.title = f"{machine.title}, {plural(system.count, 'scalable unit')}"
        self.title += "".join(f" + {other.count:,} × {other.box.name}" for other in system.others)
        self.host_names = system.hosts
        self.calibration = system.calibration
        self.first_host = starts_of(self.per_unit([unit.hosts for unit in self.kinds]))
        self._number_channels()

    def unit(self, index: int) -> Unit:
        return self.kinds[self.kind_of_unit[index]]

    def per_unit(self, values_by_kind: list[int]) -> Ints:
        return np.array(values_by_kind, dtype=np.intp)[self.kind_of_unit]

    def gpus_in(self, units: range) -> range:
        return range(self.first_gpu[units[0]], self.first_gpu[units[-1]] + self.gpus_of_unit[units[-1]])

    def leaf_channel(self, leaf: Ints | int) -> Ints | int:
        """The upward channel of a leaf's pooled uplinks."""
        return self.first_leaf_channel + 2 * (leaf // self.fabric.planes)

    def core_channel(self, spine: Ints | int) -> Ints | int:
        """The upward channel from the spines of one pod and rail."""
        return self.first_core_channel + 2 * (spine // self.fabric.spines_per_set // self.fabric.planes)

    def host_name(self, owner: int, host: int = 0) -> str:
        index = self.first_host[owner] + host
        if index < len(self.host_names):
            return self.host_names[index]
        return f"rack{owner}-tray{host}" if self.unit(owner).hosts > 1 else f"box{owner}"

    def units_under(self, leaf_group: int) -> range:
        return range(*np.searchsorted(self.fabric.group_of_unit, (leaf_group, leaf_group + 1)))

    def cable_channels(self, owners: Iterable[int], rail: int) -> Ints:
        """The channels from the NICs of these units on one rail, up to their leaf."""
        return np.concatenate(
            [self.first_channel[u] + self.unit(u).link_channel[self.unit(u).cables_on_rail(rail)] for u in owners]
        )

    def leaf_cables(self, leaf: int) -> Ints:
        group, rail = divmod(leaf // self.fabric.planes, self.fabric.rails)
        return self.cable_channels(self.units_under(group), rail)

    def _number_channels(self) -> None:
        """`channel_table[table_start[unit] + local]` turns a unit's own numbering into the cluster's."""
        fabric = self.fabric
        own = self.per_unit([unit.channels for unit in self.kinds])
        self.first_channel = starts_of(own)
        self.first_leaf_channel = int(own.sum())
        self.first_core_channel = self.first_leaf_channel + 2 * fabric.leaf_groups * fabric.rails
        self.channels = self.first_core_channel + 2 * fabric.pods * fabric.rails
        self.channel_is_nvlink = np.zeros(self.channels, dtype=bool)
        self.channel_is_nvlink[: self.first_leaf_channel] = np.concatenate(
            [self.kinds[kind].channel_is_nvlink for kind in self.kind_of_unit]
        )
        self.channel_sign = np.where(self.channel_is_nvlink, -1.0, 1.0)
        shared = FABRIC_CHANNELS_PER_RAIL * fabric.rails
        self.table_start = starts_of(own + shared)
        self.channel_table = np.empty(self.first_leaf_channel + shared * self.units, dtype=np.intp)
        self.channel_table[expand_ranges(self.table_start, own)] = np.arange(self.first_leaf_channel)
        group = fabric.group_of_unit[:, None]
        rail = np.arange(fabric.rails)
        leaf_up = self.first_leaf_channel + 2 * (group * fabric.rails + rail)
        core_up = self.first_core_channel + 2 * (fabric.pod_of_group[group] * fabric.rails + rail)
        slots = (self.table_start + own)[:, None] + np.arange(shared)
        self.channel_table[slots] = np.stack([leaf_up, leaf_up + 1, core_up, core_up + 1], axis=2).reshape(slots.shape)


wired_cluster = interned(ClusterWiring)
