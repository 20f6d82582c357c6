"""`nvidia-smi nvlink -s`: which links of each GPU are up. It names no peer."""

import re

from ...analysis.adapt import Adapted
from ...analysis.verdicts import nvlink_verdicts
from ...core.errors import ShardscopeError
from ...core.units import plural
from ...scenario.records import Scenario
from .reading import Answers, Importer, ImportResult, joined_notices, rows_of

_GPU = re.compile(r"GPU \d{1,3}: [^\n(]{1,99}\(UUID")
_LINK = re.compile(r"Link \d{1,2}: (?:(\d{1,4}(?:\.\d+)?) GB/s|<inactive>)")


def _read_status(text: str, _name: str) -> ImportResult:
    links = [_LINK.findall(part) for part in _GPU.split(text)[1:]]
    if not any(links):
        raise ShardscopeError("This looks like `nvidia-smi nvlink -s`, but no link stands under a GPU.")
    active = [sum(map(bool, rates)) for rates in links]

    def apply(scenario: Scenario, _: Answers) -> Adapted:
        scenario = scenario.changed({"observed": {"nvlinks": active}})
        return Adapted(scenario, joined_notices(*(verdict.text for verdict in nvlink_verdicts(scenario))))

    summary, facts = f"The NVLinks of {plural(len(active), 'GPU')}", {"gpus": len(active), "active_links": active}
    return ImportResult("nvlink-status", summary, facts, apply, rows_of({"Fewest links up": min(active)}))


IMPORTER = Importer("nvidia-smi nvlink -s", lambda text: bool(_LINK.search(text)), _read_status)
