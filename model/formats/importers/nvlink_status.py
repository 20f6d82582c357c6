"""`nvidia-smi nvlink -s`: which links of each GPU are up. It names no peer."""

import re

from ...analysis.adapt import Adapted
from ...analysis.verdicts import nvlink_verdicts
from ...core.errors import ShardscopeError
from ...core.units import plural, ranges_text
from ...scenario.records import Scenario
from .reading import Answers, Importer, ImportResult, joined_notices, rows_of

_GPU = re.compile(r"GPU[ \t]+(\d{1,3}):")
_LINK = re.compile(r"Link[ \t]+(\d{1,2}):[ \t]*(?:(\d{1,4}(?:[.,]\d+)?)[ \t]*GB/s|<inactive>)")
_ALL_DOWN = re.compile("all links are inactive", re.IGNORECASE)  # printed in place of a GPU's links

Links = dict[int, bool]  # whether each link is up, by its number


def _looks_like_status(text: str) -> bool:
    return bool(_LINK.search(text) or (_ALL_DOWN.search(text) and _GPU.search(text)))


def _links_by_gpu(text: str) -> list[Links]:
    gpus: list[Links] = []
    for number, line in enumerate(text.split("\n"), 1):
        if gpu := _GPU.search(line):
            if int(gpu[1]) == 0 and not any(gpus):
                gpus = []  # those so far were a list of GPUs, as `nvidia-smi -L` prints it
            if int(gpu[1]) != len(gpus):
                raise ShardscopeError(
                    f"Line {number}: GPU {gpu[1]} stands where GPU {len(gpus)} should. "
                    "Paste the whole output of `nvidia-smi nvlink -s` from one host."
                )
            gpus.append({})
        for link, rate in _LINK.findall(line):
            if not gpus or int(link) in gpus[-1]:
                raise ShardscopeError(f"Line {number}: the line that names the GPU of link {link} is missing.")
            gpus[-1][int(link)] = bool(rate)
    return gpus


def _read_status(text: str, _name: str) -> ImportResult:
    gpus, warnings = _links_by_gpu(text), []
    links_per_gpu = max(map(len, gpus))
    if len(gpus[-1]) < links_per_gpu and not _ALL_DOWN.search(_GPU.split(text)[-1]):
        gpus.pop()
        warnings.append(f"The text ends before all links of GPU {len(gpus)} are listed, so that GPU is left out.")
    if partly_listed := [gpu for gpu, links in enumerate(gpus) if 0 < len(links) < links_per_gpu]:
        warnings.append(f"Some links of GPU {ranges_text(partly_listed)} are not listed, and count as down.")
    active = [sum(links.values()) for links in gpus]

    def apply(scenario: Scenario, _: Answers) -> Adapted:
        scenario = scenario.changed({"observed": {"nvlinks": active}})
        return Adapted(scenario, joined_notices(*(verdict.text for verdict in nvlink_verdicts(scenario))))

    summary, facts = f"The NVLinks of {plural(len(active), 'GPU')}", {"gpus": len(active), "active_links": active}
    rows = rows_of({"Fewest links up": min(active)})
    return ImportResult("nvlink-status", summary, facts, apply, rows, warnings=warnings)


IMPORTER = Importer("nvidia-smi nvlink -s", _looks_like_status, _read_status)
