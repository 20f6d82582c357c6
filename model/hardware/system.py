"""The [system] and [faults] tables of a scenario."""

from typing import Annotated

from msgspec import Meta

from ..records import AS_TABLE, Count, Record
from .machine import FabricKind


class FabricChoice(Record, frozen=True):
    """Departures from the reference fabric."""

    kind: FabricKind | None = None
    nic_gbps: Annotated[float, Meta(ge=0.1, le=12800)] | None = None
    nics: Annotated[int, Meta(ge=1, le=16)] | None = None  # in each box, or in each tray of a rack
    oversubscription: Annotated[float, Meta(ge=1, le=64)] = 1.0


class System(Record, frozen=True):
    preset: str
    count: Count = 1
    fabric: FabricChoice = FabricChoice()
    mig: Annotated[tuple[tuple[str, tuple[str, ...]], ...], AS_TABLE] = ()


class Faults(Record, frozen=True):
    failed: tuple[str, ...] = ()
    slowed: Annotated[tuple[tuple[str, Annotated[float, Meta(ge=0.01, le=1)]], ...], AS_TABLE] = ()
