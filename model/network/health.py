"""What the faults leave of each GPU, link and switch: 1 is healthy and 0 is dead."""

import numpy as np

from ..core.arrays import Floats
from ..hardware.system import Calibration, Faults
from .parts import Element, find_element
from .wiring import ClusterWiring


class Health:
    def __init__(self, wiring: ClusterWiring, faults: Faults) -> None:
        self._wiring = wiring
        fabric = wiring.fabric
        self.of_element = {find_element(wiring, name): speed for name, speed in faults.slowed}
        self.of_element |= {find_element(wiring, name): 0.0 for name in faults.failed}
        self.gpu_speed = np.ones(wiring.gpus)
        self.links_of_unit: dict[int, Floats] = {}
        self.leaves = np.ones(fabric.leaves)
        self.uplinks = np.ones((fabric.leaves, fabric.spines_per_set))  # from each leaf to each of its spines
        self.spine_uplinks = np.ones(fabric.spines)
        self.cores = np.ones(fabric.cores)
        for element, speed in self.of_element.items():
            self._apply(element, speed)
        if self.of_element and fabric.leaves:
            self._weaken_cables()

    def unit_links(self, owner: int) -> Floats:
        return self.links_of_unit.get(owner, np.ones(len(self._wiring.unit(owner).links)))

    def _scale_links(self, owner: int, links: list[int], speed: float) -> None:
        self.links_of_unit.setdefault(owner, self.unit_links(owner))[links] *= speed

    def _apply(self, element: Element, speed: float) -> None:
        kind, index, owner = element
        wiring, fabric = self._wiring, self._wiring.fabric
        match kind:
            case "part":
                unit = wiring.unit(owner)
                if index < unit.gpus:
                    self.gpu_speed[wiring.first_gpu[owner] + index] = speed
                if index >= unit.gpus or speed == 0:  # a throttled GPU computes slowly but keeps its links
                    self._scale_links(owner, unit.links_of_part[index], speed)
            case "link":
                self._scale_links(owner, [index], speed)
            case "leaf":
                self.leaves[index] *= speed
                self.uplinks[index] *= speed
            case "leaf uplinks":
                self.uplinks[index] *= speed
            case "uplink":
                self.uplinks[owner, index % fabric.spines_per_set] *= speed
            case "spine":
                self.uplinks[fabric.leaves_under(index), index % fabric.spines_per_set] *= speed
                self.spine_uplinks[index] *= speed
            case "spine uplinks":
                self.spine_uplinks[index] *= speed
            case "core":
                self.cores[index] *= speed

    def _weaken_cables(self) -> None:
        """A NIC is as well as its leaf. A leaf cut off from the spines is given up while another rail has a way out."""
        wiring, fabric = self._wiring, self._wiring.fabric
        shape = fabric.leaf_groups, fabric.rails, fabric.planes
        rails = self.leaves.reshape(shape).mean(axis=2)
        if fabric.leaf_groups > 1:
            has_way_up = np.reshape(self.uplinks.any(axis=1), shape).max(axis=2)
            rails[~has_way_up & has_way_up.any(axis=1, keepdims=True)] = 0
        for group, rail in np.argwhere(rails < 1):
            for owner in wiring.units_under(group):
                self._scale_links(owner, wiring.unit(owner).cables_on_rail(rail), rails[group, rail])

    def channel_rates(self, usable: bool) -> Floats:
        """Bytes a second on every channel of the cluster."""
        wiring, fabric = self._wiring, self._wiring.fabric
        healthy = [unit.channel_rates(np.ones(len(unit.links)), usable) for unit in wiring.kinds]
        rates = np.zeros(wiring.channels)
        rates[: wiring.first_leaf_channel] = np.concatenate([healthy[kind] for kind in wiring.kind_of_unit])
        for owner, links in self.links_of_unit.items():
            unit, first = wiring.unit(owner), wiring.first_channel[owner]
            rates[first : first + unit.channels] = unit.channel_rates(links, usable)
        uplink_rate = fabric.uplink_bytes_per_s * (fabric.efficiency if usable else 1)
        if fabric.spines:
            shares = self.uplinks.reshape(fabric.leaf_groups * fabric.rails, -1).mean(axis=1)
            rates[wiring.first_leaf_channel : wiring.first_core_channel] = np.repeat(
                np.repeat(uplink_rate, fabric.rails) * shares, 2
            )
        if fabric.cores:
            pod_rates = np.repeat(np.bincount(fabric.pod_of_group, uplink_rate), fabric.rails)
            shares = self.spine_uplinks.reshape(len(pod_rates), -1).mean(axis=1) * self.cores.mean()
            rates[wiring.first_core_channel :] = np.repeat(pod_rates * shares, 2)
        if usable and wiring.calibration != Calibration():
            rates *= np.where(wiring.channel_is_nvlink, wiring.calibration.nvlink, wiring.calibration.other_links)
        return rates
