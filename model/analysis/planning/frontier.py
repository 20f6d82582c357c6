"""The best that a system can do for each user at each throughput, which is the curve that buyers compare."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ...core.arrays import Floats, Ints
from ...hardware.machine import find_machine, machine_id
from ...hardware.system import FabricChoice
from ...scenario.records import Scenario
from ...scenario.spares import off_failed_gpus
from ..trials import alone_on, system_of
from .candidates import Space
from .planner import space_of
from .serving_survey import Limits, ServingSurvey


class Frontier(NamedTuple):
    """Its figures are estimates, the slowest token first. A GPU that a layout leaves idle still counts."""

    survey: ServingSurvey
    points: Ints  # places in the survey

    @property
    def name(self) -> str:
        return self.survey.space.cluster.wiring.title

    @property
    def user_tokens_per_s(self) -> Floats:
        return 1 / self.survey.columns["time_s"][self.points]

    @property
    def gpu_tokens_per_s(self) -> Floats:
        return self.survey.columns["tokens_per_s"][self.points] / self.survey.space.gpus_offered

    def within(self, limits: Limits) -> float:
        """The most tokens a second for each GPU."""
        return float(self.gpu_tokens_per_s[self.user_tokens_per_s * limits.tpot_s >= 1].max(initial=0))

    def scenario_at(self, point: int) -> Scenario:
        return off_failed_gpus(self.survey.scenario_of(int(self.points[point])))

    def to_dict(self) -> dict[str, Any]:
        rates = zip(self.user_tokens_per_s.tolist(), self.gpu_tokens_per_s.tolist(), strict=True)
        points = [{"tokens_per_s_per_user": user, "tokens_per_s_per_gpu": gpu} for user, gpu in rates]
        return {"system": self.name, "gpus": self.survey.space.gpus_offered, "points": points}


def frontiers(own: ServingSurvey, systems: Iterable[str]) -> list[Frontier]:
    """The scenario's own system, and then about as many GPUs of each of these presets."""
    space = own.space
    names = [name for name in dict.fromkeys(map(machine_id, systems)) if name != space.scenario.system.preset]
    surveys = [own, *(ServingSurvey(_space_on(space, name), own.limits) for name in names)]
    return [Frontier(survey, survey.frontier()) for survey in surveys if survey.count]


def _space_on(space: Space, preset: str) -> Space:
    gpus = space.gpus_offered if find_machine(preset).parts.nic else 1  # boxes without a NIC cannot be joined
    moved = alone_on(space.scenario, system_of(preset, gpus, FabricChoice()))
    return space_of(moved, set(space.pinned) - {"gpus_per_unit"}, None)
