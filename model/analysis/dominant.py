"""The collective that matters most to a job."""

from typing import NamedTuple

from ..core.units import GIB
from ..cost.exchange import CAUSE_OF_GROUPS
from ..engine.report import Report
from ..network.algorithms import Operation


class Dominant(NamedTuple):
    operation: Operation
    devices: list[int]
    size_bytes: int = GIB
    group: str = ""  # as in "The tensor group of stage 2"


def dominant_collective(report: Report) -> Dominant:
    """Of the traffic for which the step waits longest, in its slowest group. A pipeline's hops come last.

    Without any traffic it is an all-reduce over the first box or rack.
    """
    found: list[tuple[tuple[bool, float, float], Dominant]] = []
    if (timing := report.timing) and report.time_s:
        for transfer, times_s in zip(timing.program.transfers, timing.group_s, strict=True):
            exchange, group = transfer.exchange, int(times_s.argmax())
            devices = sorted(set(timing.placement[transfer.groups.members[group]].tolist()))
            if len(devices) > 1 and times_s[group] > 0:
                waited_s = report.time_s.get(CAUSE_OF_GROUPS[exchange.groups], 0.0)
                weight = exchange.operation != "send_recv", waited_s, float(transfer.repeats * times_s[group])
                name = timing.program.shards.group_name(exchange.groups, group)
                found.append(
                    (weight, Dominant(exchange.operation, devices, max(round(transfer.size_bytes[group]), 1), name))
                )
    in_first_unit = (report.cluster.unit_of == 0).nonzero()[0].tolist()
    idle = Dominant("all_reduce", in_first_unit if len(in_first_unit) > 1 else list(range(report.cluster.devices)))
    return max(found)[1] if found else idle
