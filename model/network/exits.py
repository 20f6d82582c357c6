"""How the GPUs of one unit reach the network."""

from ..core.caching import cached_on_owner
from .paths import Path, UnitPaths, reversed_path, unit_paths
from .unit import FABRIC, Unit


@cached_on_owner(max_size=1)
def own_nics(unit: Unit) -> list[list[int]]:
    """Each GPU's nearest NICs in the healthy unit, dealt out among the GPUs that are equally near."""
    healthy = unit_paths(unit, frozenset())
    sharers: dict[tuple[int, ...], list[int]] = {}
    for gpu in range(unit.gpus):
        hops = {nic: len(path) for nic in unit.parts("nic") if (path := healthy.host_path(gpu, nic))}
        sharers.setdefault(tuple(nic for nic in hops if hops[nic] == min(hops.values())), []).append(gpu)
    own: list[list[int]] = [[] for _ in range(unit.gpus)]
    for nics, gpus in sharers.items():
        for i, gpu in enumerate(gpus):
            first = i * len(nics) // len(gpus)
            own[gpu] = list(nics[first : max((i + 1) * len(nics) // len(gpus), first + 1)])
    return own


class Exits:
    """A GPU reaches another's NIC over NVLink where it can, as NCCL's PXN does.

    The GPU that relays must be on the same host and run a rank of the job, so `idle_gpus` never do.
    """

    def __init__(self, paths: UnitPaths, idle_gpus: frozenset[int]) -> None:
        self.paths = paths
        self.unit = unit = paths.unit
        self._relays: dict[int, list[int]] = {nic: [] for nic in paths.live_nics}
        for gpu, nics in enumerate(own_nics(unit)):
            for nic in nics:
                if nic in self._relays and gpu not in idle_gpus and unit.has_gpudirect:
                    self._relays[nic].append(gpu)

    @cached_on_owner(max_size=4096)
    def nic_path(self, gpu: int, nic: int) -> Path | None:
        """The path from a GPU out through a NIC's cable, if there is one."""
        unit, paths = self.unit, self.paths
        if nic not in self._relays or unit.host_of(nic) != unit.host_of(gpu):
            return None
        path = paths.host_path(gpu, nic) if unit.has_gpudirect else paths.path_through_memory(gpu, nic)
        if nic not in own_nics(unit)[gpu]:
            detours = ((paths.nvlink_path(gpu, relay), paths.host_path(relay, nic)) for relay in self._relays[nic])
            path = next((across + down for across, down in detours if across and down), path)
        return path and (*path, unit.channel_between[nic, FABRIC])

    @cached_on_owner(max_size=4096)
    def path_from_nic(self, gpu: int, nic: int) -> Path:
        return reversed_path(self.nic_path(gpu, nic) or ())

    @cached_on_owner(max_size=4096)
    def nic_on_rail(self, gpu: int, rail: int) -> int | None:
        """The host's NIC on a rail, if the GPU can reach it."""
        if rail >= self.unit.rails:
            return None
        nic = self.unit.parts("nic")[self.unit.host_of(gpu) * self.unit.rails + rail]
        return nic if self.nic_path(gpu, nic) else None

    @cached_on_owner(max_size=512)
    def nics_of(self, gpu: int) -> list[int]:
        """The NICs that a GPU uses: its own, or else the next best."""
        return [nic for nic in own_nics(self.unit)[gpu] if self.nic_path(gpu, nic)] or self._spare_nic(gpu)

    def _spare_nic(self, gpu: int) -> list[int]:
        unit = self.unit

        def remoteness(nic: int) -> tuple[bool, int, int]:
            path = self.nic_path(gpu, nic) or ()
            offset = (unit.index_in_kind(nic) - gpu * unit.counts["nic"] // unit.gpus) % unit.counts["nic"]
            return not self.paths.uses_nvlink(path), len(path), offset

        return sorted((nic for nic in self._relays if self.nic_path(gpu, nic)), key=remoteness)[:1]

    @cached_on_owner(max_size=4096)
    def nics_around(self, source: int, target: int) -> tuple[int, int] | None:
        """The two NICs by which GPUs without NVLink between them are joined faster than through their host, if any.

        NCCL makes the same choice (ncclTopoCheckNet), chiefly to keep off the link between two CPU sockets.
        """
        inside, nics = self.paths.path(source, target), self.nics_of(source)[:1] + self.nics_of(target)[:1]
        if not inside or self.paths.uses_nvlink(inside) or len(set(nics)) < 2:
            return None
        around = (*(self.nic_path(source, nics[0]) or ()), *(self.nic_path(target, nics[1]) or ()))
        rates = self.unit.healthy_bytes_per_s
        return (nics[0], nics[1]) if rates[list(around)].min() > rates[list(inside)].min() else None


@cached_on_owner(max_size=256)
def exits_of(paths: UnitPaths, idle_gpus: frozenset[int]) -> Exits:
    return Exits(paths, idle_gpus)
