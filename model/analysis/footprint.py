"""What a job takes up, and for how long."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..engine.report import Report
from ..network.unit import Unit

_DAY_S = 86400


class Footprint(NamedTuple):
    gpus: int
    racks: int
    power_kw: float | None  # rated; None where it is not published


def days_for(tokens: float, tokens_per_s: float) -> float:
    return tokens / tokens_per_s / _DAY_S


def footprint(report: Report) -> Footprint:
    """A box or rack that is in use at all is reserved whole. Jobs that share one divide it by their shards in it."""
    cluster, wiring = report.cluster, report.cluster.wiring
    shards = np.array([np.bincount(cluster.unit_of[job.placement], minlength=wiring.units) for job in report.jobs])
    reserved = shards[report.number] / np.maximum(shards.sum(axis=0), 1)

    def by_unit(of_kind: Callable[[Unit], float]) -> Floats:
        return np.array([of_kind(unit) for unit in wiring.kinds])[wiring.kind_of_unit]

    power_kw = by_unit(lambda unit: unit.machine.power_kw or unit.gpus * unit.gpu.tdp_w / 1000)
    racks = by_unit(lambda unit: 1 if unit.hosts > 1 else 1 / unit.machine.fabric.units_per_rack)
    return Footprint(
        gpus=round(float(reserved @ wiring.gpus_of_unit)),
        racks=math.ceil(racks[reserved > 0].sum() - 1e-9),
        power_kw=float(reserved @ power_kw) if power_kw[reserved > 0].all() else None,
    )
