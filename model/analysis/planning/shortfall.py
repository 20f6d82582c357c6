"""Where no layout fits: how many GPUs would do."""

import math

from ...core.errors import ShardscopeError
from ...core.progress import Progress, unwatched
from ...hardware.workstation import WORKSTATION
from ...scenario.records import Scenario, cluster_of
from ..adapt import with_cards, with_count
from .candidates import Space
from .serving_survey import Limits, ServingSurvey
from .survey import Survey


def gpus_needed(scenario: Scenario, space: Space, progress: Progress) -> int | None:
    """The GPUs of the smallest system of this kind in which a layout fits; None if none that can be modelled would."""
    tries, system = 0, scenario.system
    grows_by_cards = system.preset == WORKSTATION

    def gpus_if_it_fits(count: int) -> float | None:
        """Infinite past the largest system, so that the search for the first answer stops there too."""
        nonlocal tries
        tries += 1
        progress(tries / (tries + 8))
        try:
            larger = (with_cards if grows_by_cards else with_count)(scenario, count).scenario
            cluster = cluster_of(larger)
        except ShardscopeError:
            return math.inf
        whole = space._replace(scenario=larger, max_gpus=cluster.devices)
        if larger.job.is_serving:
            survey = ServingSurvey(whole, Limits())
        else:
            survey = Survey(whole, unwatched, until_one_fits=True)
        return cluster.wiring.gpus if survey.count and survey.columns["is_usable"].any() else None

    size = system.box.parts.gpu if grows_by_cards else system.count
    too_few = size * min(space.max_gpus, space.cluster.devices) // space.cluster.devices
    enough = too_few + 1
    while not (gpus := gpus_if_it_fits(enough)):
        too_few, enough = enough, 2 * enough
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if fewer := gpus_if_it_fits(middle):
            enough, gpus = middle, fewer
        else:
            too_few = middle
    return None if math.isinf(gpus) else int(gpus)
