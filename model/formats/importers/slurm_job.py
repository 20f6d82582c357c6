"""The hosts that Slurm gave a job: its node list, bare or as scontrol, squeue or the environment shows it."""

import re

from ...analysis.adapt import Adapted, with_room_for
from ...analysis.allocation import host_numbers, on_hosts
from ...core.errors import ShardscopeError
from ...core.units import plural
from ...scenario.records import Scenario
from .host_lists import MAX_NAMES, expand_host_list
from .reading import Answers, Importer, ImportResult, joined_notices, rows_of

_NAMED = re.compile(
    r"""(?:^|\s)(?:SLURM_(?:JOB_|STEP_)?NODELIST=|NodeList=|--nodelist[= ])["']?([A-Za-z0-9][^\s"']*)"""
)
_HOSTS = re.compile(r"[A-Za-z][\w.-]*+[\w.,\[\]-]*+")


def _lists(text: str) -> list[str]:
    """One for each job."""
    if named := _NAMED.findall(text):
        return list(dict.fromkeys(named))
    lines = [
        line.split() for line in text.split("\n")[: 2 * MAX_NAMES] if line.strip() and not re.match(r"\S*[$#] ", line)
    ]
    if lines and lines[0][-1].upper().startswith("NODELIST"):
        return [words[-1] for words in lines[1:] if _HOSTS.fullmatch(words[-1])]
    names = [
        words[0] for words in lines if len(words) == 1 and _HOSTS.fullmatch(words[0]) and re.search(r"\d", words[0])
    ]
    is_a_list = len(names) > 1 or any(re.search(r"\[\d|,", name) for name in names)
    return [",".join(names)] if is_a_list and len(names) == len(lines) else []


def _with_names(scenario: Scenario, hosts: list[str]) -> Adapted:
    """A system that has no names of its own takes those of the list."""
    if scenario.system.hosts or hosts[0] in host_numbers(scenario.cluster.wiring):
        return Adapted(scenario, "")
    scenario, notice = with_room_for(scenario, len(hosts) * scenario.system.box.gpus_on_a_host)
    unplaced = (
        "The system had no host names, so these are its first hosts. Slurm's topology would tell where they stand."
    )
    return Adapted(scenario.changed({"system": {"hosts": hosts}}), joined_notices(notice, unplaced))


def _read_hosts(text: str, _name: str) -> ImportResult:
    first, *others = _lists(text)
    if not (hosts := list(dict.fromkeys(expand_host_list(first)))):
        raise ShardscopeError("The host list is empty.")

    def apply(scenario: Scenario, _: Answers) -> Adapted:
        scenario, notice = _with_names(scenario, hosts)
        scenario = scenario.changed({"observed": {"hosts": hosts}})
        if scenario.model is None:
            return Adapted(scenario, joined_notices(notice, "The next job that you open goes on them."))
        return Adapted(on_hosts(scenario, hosts), notice)

    return ImportResult(
        "slurm-hosts",
        f"A Slurm list of {plural(len(hosts), 'host')}",
        {"nodes": len(hosts), "hosts": hosts},
        apply,
        rows_of({"Hosts": len(hosts), "First": hosts[0], "Last": hosts[-1]}),
        ["The ranks go to the hosts in the list's order, in equal runs."],
        [f"The text has the lists of {len(others) + 1} jobs; the first is used."] if others else [],
    )


IMPORTER = Importer("a Slurm job's host list", lambda text: bool(_lists(text)), _read_hosts)
