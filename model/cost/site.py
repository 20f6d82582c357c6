"""What a step asks of the place where it runs.

The step is assembled once, in `training.py` and `serving.py`. A report answers these questions from the placement and
the played schedule, the planner from estimates for many layouts at once, and an explanation with named values.
"""

from collections.abc import Iterable
from typing import Protocol

from ..core.terms import Num, is_ever, let, minimum
from ..workload.operations import Phase
from .compute import Work
from .context_parallel import context_exchanges
from .data_parallel import data_exchanges
from .exchange import Exchange, When, syncs_of
from .expert_parallel import expert_exchanges
from .inputs import Inputs, micro_batch
from .offload import offload_exchanges
from .pipeline_parallel import pipeline_exchanges
from .tensor_parallel import tensor_exchanges

Times = dict[str, Num]  # by cause
CAUSES = ("compute", "tp", "cp", "ep", "pp", "dp", "bubble", "optimizer", "offload")


class Site(Protocol):
    inputs: Inputs

    def work(self, phase: Phase) -> Work:
        """Each stage's compute time for one micro-batch."""
        ...

    def traffic_s(self, when: When) -> Times:
        """How long each stage's exchanges take, before any overlap."""
        ...

    def with_link_waits(self, step: Times) -> Times:
        """Lengthened where a link has more to carry than fits in the step."""
        ...


class TrainingSite(Site, Protocol):
    def update_s(self) -> Num:
        """Each stage's optimizer step."""
        ...

    def longest_s(self, time_s: Num) -> Num:
        """The longest of the stages' times."""
        ...

    def played(self, stages: Times) -> tuple[Times, Num]:
        """The times of the stage that sets the pace of a training step, and how long its schedule leaves it idle."""
        ...


class ServingSite(Site, Protocol):
    def slowest_and_others(self, stages: Times, phase: Phase) -> tuple[Times, Num]:
        """For each pipeline: the times of its slowest stage, and the sum of the others'."""
        ...


def exposed_s(name: str, time_s: Num, window_s: Num, overlap: Num) -> Num:
    """Overlap is not free, and lasts only while there is something to overlap with."""
    return let(f"exposed {name}", time_s - overlap * minimum(time_s, window_s), "s")


def exchanges_of(inputs: Inputs, phase: Phase) -> list[Exchange]:
    """The exchanges that happen in any stage of any of the layouts."""
    batch, syncs = micro_batch(inputs, phase), syncs_of(inputs, phase)
    exchanges = tensor_exchanges(inputs, batch, syncs)
    if batch.is_training:
        exchanges += context_exchanges(inputs, batch, syncs)
    if inputs.model.experts:
        exchanges += expert_exchanges(inputs, batch, syncs)
    exchanges += pipeline_exchanges(inputs, batch)
    if batch.is_training:
        exchanges += data_exchanges(inputs)
    if inputs.job.offload:
        exchanges += offload_exchanges(inputs)
    return [each for each in exchanges if is_ever(each.count)]


def by_cause(times: Iterable[tuple[Exchange, Num]]) -> Times:
    total: Times = {}
    for each, time_s in times:
        total[each.cause] = total[each.cause] + time_s if each.cause in total else time_s
    return total
