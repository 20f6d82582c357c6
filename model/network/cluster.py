"""A system with its faults and MIG splits, as the arrays that routing works on.

A *device* is what a shard can stand on: a GPU, or a MIG instance. Devices have their GPUs' numbers. The first instance
of a split GPU keeps that number, and the others are numbered after the last GPU.
"""

from copy import copy
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from ..core.arrays import Flags, Floats, Ints, distinct, read_only, scrambled, starts_of
from ..core.caching import interned
from ..core.errors import ShardscopeError, quoted
from ..hardware.constants import fitted_constants
from ..hardware.gpu import Gpu, MigProfile
from ..hardware.mig import instance_of, split_profiles
from ..hardware.system import Faults, System
from .exits import exits_of
from .health import Health
from .parts import Element, find_element
from .paths import UnitPaths, unit_paths
from .wiring import ClusterWiring, wired_cluster

_DEAD_BYTES_PER_S = 1e-9  # keeps 0 / 0 out of the arithmetic; anything routed here takes "for ever"
_MAX_ENDPOINTS = 2**12  # in one unit


class Cluster:
    def __init__(self, system: System, faults: Faults) -> None:
        self.wiring: ClusterWiring = wired_cluster(replace(system, mig=()))
        self.inputs = system, faults
        self.health = Health(self.wiring, faults)
        self.fabric = self.wiring.fabric
        if self.fabric.leaf_groups == 1 and self.fabric.spines and not self.health.uplinks.any(axis=1).all():
            self.fabric = copy(self.fabric)  # a leaf has lost its way up, so traffic changes rail over NVLink alone
            self.fabric.rails_joined = False
        self.splits = self._read_splits(system)
        self.bytes_per_s = self.health.channel_rates(usable=True)
        self.s_per_byte = 1 / np.maximum(self.bytes_per_s, _DEAD_BYTES_PER_S)
        self._find_variants()
        self._number_devices()
        self._find_gpu_kinds()

    def _read_splits(self, system: System) -> dict[int, tuple[MigProfile, ...]]:
        splits = {}
        for name, profiles in system.mig:
            kind, part, owner = find_element(self.wiring, name)
            if kind != "part" or part >= self.wiring.unit(owner).gpus:
                raise ShardscopeError(f"system.mig names {quoted(name)}, which is not a GPU.")
            splits[int(self.wiring.first_gpu[owner]) + part] = split_profiles(self.wiring.unit(owner).gpu, profiles)
        return dict(sorted(splits.items()))

    @cached_property
    def links_off_under_mig(self) -> dict[int, list[int]]:
        """By unit: a split GPU has no NVLink."""
        off: dict[int, list[int]] = {}
        for _, part, owner in map(self.gpu_element, self.splits):
            unit = self.wiring.unit(owner)
            off.setdefault(owner, []).extend(i for i in unit.links_of_part[part] if unit.links[i].kind == "nvlink")
        return off

    def _find_variants(self) -> None:
        """Units that have lost the same links route alike, so their routes are worked out once."""
        wiring = self.wiring
        dead = {owner: set(np.flatnonzero(links == 0).tolist()) for owner, links in self.health.links_of_unit.items()}
        for owner, links in self.links_off_under_mig.items():
            dead.setdefault(owner, set()).update(links)
        variants = {(kind, frozenset[int]()): kind for kind in range(len(wiring.kinds))}
        self.variant_of_unit = wiring.kind_of_unit.copy()
        for owner, links in sorted(dead.items()):
            key = int(wiring.kind_of_unit[owner]), frozenset(links)
            self.variant_of_unit[owner] = variants.setdefault(key, len(variants))
        self.variants: list[UnitPaths] = [unit_paths(wiring.kinds[kind], links) for kind, links in variants]

    def _number_devices(self) -> None:
        wiring = self.wiring
        extras = [(gpu, i) for gpu, profiles in self.splits.items() for i in range(1, len(profiles))]
        extra_gpus, extra_instances = np.array(extras, dtype=np.intp).reshape(-1, 2).T
        self.gpu_of = np.concatenate([np.arange(wiring.gpus), extra_gpus])
        self.instance_of = np.concatenate([np.zeros(wiring.gpus, dtype=np.intp), extra_instances])
        self.devices = len(self.gpu_of)
        self.unit_of = wiring.unit_of_gpu[self.gpu_of]
        self._local_gpu = self.gpu_of - wiring.first_gpu[self.unit_of]
        self.endpoint_of = self._local_gpu + self.instance_of * wiring.gpus_of_unit[self.unit_of]
        self.hash_of = scrambled(self.variant_of_unit[self.unit_of] * _MAX_ENDPOINTS + self.endpoint_of)
        self.domain_of = wiring.first_gpu[self.unit_of] + self._per_device([p.domain_of for p in self.variants])
        # Rings follow the topology, whatever the order of the ranks.
        self.in_ring_order = np.lexsort((self.instance_of, self.gpu_of, self.domain_of))
        self.ring_position = np.argsort(self.in_ring_order)
        self.speed = self.health.gpu_speed[self.gpu_of]

    def _find_gpu_kinds(self) -> None:
        """Each model of GPU is a kind, and so is each MIG profile."""
        wiring = self.wiring
        kinds = dict.fromkeys(unit.gpu for unit in wiring.kinds)
        self.kind_of = wiring.per_unit([list(kinds).index(unit.gpu) for unit in wiring.kinds])[self.unit_of]
        for device in np.flatnonzero(np.isin(self.gpu_of, list(self.splits))):
            profile = self.splits[self.gpu_of[device]][self.instance_of[device]]
            instance = instance_of(wiring.unit(self.unit_of[device]).gpu, profile)
            kinds[instance] = None
            self.kind_of[device] = list(kinds).index(instance)
        self.gpu_kinds: list[Gpu] = list(kinds)
        self.memory_bytes = np.array([float(gpu.memory_bytes) for gpu in self.gpu_kinds])[self.kind_of]

    def _per_device(self, by_variant: list[list[int]]) -> Ints:
        starts = starts_of(np.array([len(values) for values in by_variant]))
        return np.concatenate(by_variant)[starts[self.variant_of_unit[self.unit_of]] + self._local_gpu]

    @cached_property
    def rail_of(self) -> Ints:
        """The rail on which each device receives, or -1 if it cannot reach the network."""
        if not self.fabric.exists:
            return np.full(self.devices, -1)
        by_variant = []
        for paths in self.variants:
            nics = map(exits_of(paths, frozenset()).nics_of, range(paths.unit.gpus))
            by_variant.append([paths.unit.rail_of(own[0]) if own else -1 for own in nics])
        return self._per_device(by_variant)

    @cached_property
    def nominal_bytes_per_s(self) -> Floats:
        return self.health.channel_rates(usable=False)

    @cached_property
    def has_flash_attention(self) -> bool:
        return all(fitted_constants().architecture(gpu.architecture).has_flash_attention for gpu in self.gpu_kinds)

    @cached_property
    def is_dead(self) -> Flags:
        return self.speed == 0

    def kinds_among(self, devices: Ints) -> list[int]:
        """The kinds of GPU that these devices are, as places in `gpu_kinds`."""
        return distinct(self.kind_of[devices]).tolist()

    def paths(self, unit: int) -> UnitPaths:
        return self.variants[self.variant_of_unit[unit]]

    def gpu_element(self, gpu: int) -> Element:
        owner = int(self.wiring.unit_of_gpu[gpu])
        return Element("part", gpu - int(self.wiring.first_gpu[owner]), owner)

    def device_name(self, device: int) -> str:
        gpu = int(self.gpu_of[device])
        if gpu not in self.splits:
            return f"GPU {gpu}"
        return f"GPU {gpu}.{self.instance_of[device]} ({self.splits[gpu][self.instance_of[device]].name})"

    def check_device(self, device: int) -> None:
        if not 0 <= device < self.devices:
            raise ShardscopeError(f"GPU {device} does not exist: this system has GPUs 0 to {self.devices - 1}.")

    @cached_property
    def _in_order(self) -> Ints:
        return read_only(np.lexsort((self.instance_of, self.gpu_of)))

    def slots(self, gpus_per_unit: int | None, is_taken: Flags | None = None) -> Ints:
        """The devices that ranks fill by default, in order: those of the first so many free GPUs in each unit."""
        free = self._in_order if is_taken is None else self._in_order[~is_taken[self._in_order]]
        if not gpus_per_unit:
            return free
        gpus_so_far, units = np.cumsum(np.diff(self.gpu_of[free], prepend=-1) > 0), self.unit_of[free]
        return free[gpus_so_far - gpus_so_far[np.searchsorted(units, units)] < gpus_per_unit]

    @cached_property
    def without_failures(self) -> "Cluster | None":
        """The cluster with its failed parts mended and its slow ones kept; None if nothing has failed."""
        system, faults = self.inputs
        return build_cluster(system, Faults(slowed=faults.slowed)) if faults.failed else None

    @cached_property
    def component_of(self) -> Ints:
        """0 in the domains that reach the network, and a number of its own in each that does not."""
        has_a_way_out = np.bincount(self.domain_of, self.rail_of >= 0) > 0
        return np.where(has_a_way_out[self.domain_of], 0, self.domain_of + 1)

    def _main_component(self, devices: Ints) -> int:
        alive = devices[~self.is_dead[devices]]
        components = self.component_of[alive if len(alive) else ~self.is_dead]
        return int(np.bincount(components, minlength=1).argmax())

    def can_join(self, devices: Ints) -> Flags:
        """Which of all the devices are alive and have a way to the greater part of these."""
        return ~self.is_dead & (self.component_of == self._main_component(devices))

    def cut_off(self, devices: Ints) -> Flags:
        """Which of a job's devices cannot take part in it."""
        return self.is_dead[devices] | (self.component_of[devices] != self._main_component(devices))


build_cluster = interned(Cluster)
