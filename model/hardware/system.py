"""The [system] and [faults] tables of a scenario."""

from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from ..core.errors import ShardscopeError
from ..core.records import AS_TABLE, Count, Record
from .gpu import packaged_gpu_id
from .machine import FabricKind, Machine, find_machine, is_packaged_machine, machine_id
from .workstation import MAX_CARDS, WORKSTATION, workstation

Ratio = Annotated[float, Meta(ge=0.01, le=100)]


class FabricChoice(Record, frozen=True):
    """Departures from the reference fabric."""

    kind: FabricKind | None = None
    nic_gbps: Annotated[float, Meta(ge=0.1, le=12800)] | None = None
    nics: Annotated[int, Meta(ge=1, le=16)] | None = None  # in each box, or in each tray of a rack
    oversubscription: Annotated[float, Meta(ge=1, le=64)] = 1.0
    gpudirect: bool = True  # without it, what a NIC carries passes through host memory
    leaf_sizes: tuple[Count, ...] = ()  # the units under each set of leaves
    pod_sizes: tuple[Count, ...] = ()  # the sets of leaves under each set of spines


class Calibration(Record, frozen=True):
    """Measured over modelled."""

    nvlink: Ratio = 1.0
    other_links: Ratio = 1.0
    latency: Ratio = 1.0


class Units(Record, frozen=True):
    """Some boxes or racks of one kind: a preset, or a machine written out whole."""

    preset: str = ""
    count: Count = 1
    machine: Machine | None = None
    gpu: str = ""  # these two are a workstation's
    cards: Annotated[int, Meta(ge=1, le=MAX_CARDS)] | None = None

    @property
    def box(self) -> Machine:
        if self.gpu or self.cards:
            return workstation(self.gpu, self.cards)
        return self.machine or find_machine(self.preset)


class System(Units, frozen=True):
    others: tuple[Units, ...] = ()
    fabric: FabricChoice = FabricChoice()
    hosts: tuple[str, ...] = ()
    calibration: Calibration = Calibration()
    mig: Annotated[tuple[tuple[str, tuple[str, ...]], ...], AS_TABLE] = ()


class Faults(Record, frozen=True):
    failed: tuple[str, ...] = ()
    slowed: Annotated[tuple[tuple[str, Annotated[float, Meta(ge=0.01, le=1)]], ...], AS_TABLE] = ()


def _resolved_units(units: Any) -> Any:
    if bool(units.preset) == bool(units.machine):
        raise ShardscopeError(
            'A system needs either a preset, as in preset = "dgx-h100", or a machine table, but not both.'
        )
    preset = units.preset and machine_id(units.preset)
    if preset != WORKSTATION and (units.gpu or units.cards):
        raise ShardscopeError(
            f'system.gpu and system.cards go only with preset = "{WORKSTATION}"; any other system has its own GPUs.'
        )
    if preset == WORKSTATION and units.count > 1:
        raise ShardscopeError(
            f"A workstation has no network, so its count is 1. Give up to {MAX_CARDS} GPUs by --cards or system.cards."
        )
    gpu = units.gpu and packaged_gpu_id(units.gpu)
    if is_packaged_machine(preset) and gpu is not None:
        return replace(units, preset=preset, gpu=gpu)
    return replace(units, preset="", machine=units.box.standing_alone(), gpu="", cards=None)


def resolved(system: System) -> System:
    """The system with its presets spelt as in the catalog, and the user's own machines written in."""
    return replace(_resolved_units(system), others=tuple(map(_resolved_units, system.others)))
