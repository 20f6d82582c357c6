"""What a file shows of one machine, and the machine that it becomes once the open questions are answered."""

import math
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

import networkx as nx
from msgspec.structs import replace

from ...analysis.adapt import Adapted, with_system
from ...core.errors import ShardscopeError
from ...core.phrases import applying
from ...core.records import write_record
from ...core.units import plural, ranges_text
from ...hardware.builder import (
    STYLE_TITLES,
    Choices,
    build_machine,
    nvlink_wiring,
    run,
    switch_wiring,
    usual_host,
    usual_switches,
)
from ...hardware.gpu import Gpu, find_gpu
from ...hardware.machine import MAX_PARTS_OF_A_KIND, Machine, Parts, Wiring
from ...present.inspection.sections import Row
from ...scenario.records import Scenario
from .gpu_names import gpu_question
from .reading import Answers, ImportResult, Question

MAX_LINKS_OF_ANY_GPU = 18  # of those that these formats have been seen from
_MAX_GPUS = 72
_RACK_DOMAINS = (36, 72)
_LINKS_OF_A_TRAY_GPU = 18
_LIKELY_BY_LINKS = {0: "rtx-4090", 4: "p100", 6: "v100", 8: "a100", 12: "a100", 18: "h100"}
_NIC_GBPS_BY_LINKS = {18: 400, 8: 200, 0: 100}  # usual beside a GPU with at least so many NVLinks


class HostLink(NamedTuple):
    """From a GPU, NIC or PCIe switch up to its parent. A generation of 0 is the GPU's usual one."""

    part: str
    parent: str
    generation: int = 0
    width: int = 16
    c2c_GBps: float = 0.0


@dataclass
class FoundMachine:
    gpus: int
    pair_links: dict[tuple[int, int], int]  # as the file shows them, whether direct or through a switch
    host_links: list[HostLink]
    switch_links: dict[int, int] = field(default_factory=dict)  # where the file itself says that they go to a switch
    switches: int = 0
    shows_switches: bool = False  # if not, they are inferred from the number of links
    knows_nvlink: bool = True
    gpu: str | None = None
    likely_gpu: str | None = None
    nic_gbps: float | None = None
    hosts: int = 1

    def _count(self, kind: str) -> int:
        return len({name for link in self.host_links for name in link[:2] if name.startswith(kind)})

    def domains(self) -> list[list[int]]:
        graph = nx.Graph([*self.pair_links, *combinations(self.switch_links, 2)])
        graph.add_nodes_from(range(self.gpus))
        return sorted(sorted(domain) for domain in nx.connected_components(graph))

    def _links_of(self, gpu: int) -> list[int]:
        return [links for pair, links in self.pair_links.items() if gpu in pair]

    def switched_links(self, max_links: int) -> dict[int, int]:
        """Through a switch every pair shows all of a GPU's links, so they add up to more than it has."""
        if self.shows_switches:
            return self.switch_links
        switched = (
            domain
            for domain in self.domains()
            if len(domain) > 2 and all(pair in self.pair_links for pair in combinations(domain, 2))
        )
        return {
            gpu: max(self._links_of(gpu))
            for domain in switched
            if sum(self._links_of(domain[0])) > max_links
            for gpu in domain
        }

    def _max_links(self, gpu: str | None) -> int:
        link = find_gpu(gpu).link if gpu else None
        return link.count if link else MAX_LINKS_OF_ANY_GPU

    def facts(self) -> dict[str, Any]:
        through = self.switch_links

        def links(a: int, b: int) -> int:
            return min(through[a], through[b]) if a in through and b in through else self.pair_links.get((a, b), 0)

        return {
            "gpus": self.gpus * self.hosts,
            "gpu": self.gpu,
            "nvlink_domains": sorted(map(len, self.domains() * self.hosts)),
            "switched": bool(self.switched_links(self._max_links(self.gpu))),
            "nvlink_known": self.knows_nvlink,
            "pairs": [[a, b, links(a, b)] for a, b in combinations(range(self.gpus), 2)],
        }

    @property
    def _may_be_a_tray(self) -> bool:
        switched = self.switched_links(MAX_LINKS_OF_ANY_GPU)
        return self.gpus == len(switched) <= 4 and min(switched.values()) >= _LINKS_OF_A_TRAY_GPU

    def _guessed_gpu(self, links: int) -> str:
        """From the NVLinks of one GPU."""
        if self.likely_gpu:
            return self.likely_gpu
        if self._may_be_a_tray:
            return "gb200"
        if links == 4 and len(self.pair_links) < self.gpus:  # bridged pairs, and not a mesh
            return "rtx-3090"
        return _LIKELY_BY_LINKS.get(links, "h100")

    def _questions(self) -> list[Question]:
        switched = self.switched_links(MAX_LINKS_OF_ANY_GPU)
        direct = (sum(self._links_of(gpu)) for gpu in range(self.gpus))
        links = max(switched.values(), default=0) or max(direct, default=0)
        questions = []
        if self.gpu is None:
            questions.append(gpu_question(None, self._guessed_gpu(links)))
        if not self.knows_nvlink:
            guess = "switch" if self.gpus >= 8 else "pairs"
            questions.append(Question("nvlink", "NVLink wiring", None, tuple(STYLE_TITLES.items()), guess))
        if self._may_be_a_tray:
            sizes = dict.fromkeys((self.gpus, self.gpus * self.hosts, *_RACK_DOMAINS))
            choices = tuple((size, f"{size}: {'a rack' if size in _RACK_DOMAINS else 'these alone'}") for size in sizes)
            questions.append(Question("domain", "GPUs in the NVLink domain", None, choices, _RACK_DOMAINS[-1]))
        if self.nic_gbps is None:
            usual_gbps = next(gbps for min_links, gbps in _NIC_GBPS_BY_LINKS.items() if links >= min_links)
            questions.append(Question("nic_gbps", "NIC rate in Gb/s, between copies", usual_gbps))
        return questions

    def _nvlinks(self, gpu: Gpu, answers: Answers) -> tuple[int, list[Wiring]]:
        if not self.knows_nvlink:
            return nvlink_wiring(answers["nvlink"], self.gpus, gpu)
        most = gpu.link.count if gpu.link else 0
        switched = self.switched_links(most)
        direct = {
            pair: links for pair, links in self.pair_links.items() if self.shows_switches or pair[0] not in switched
        }
        needed = max(
            switched.get(each, 0) + sum(links for pair, links in direct.items() if each in pair)
            for each in range(self.gpus)
        )
        if needed > most:
            raise ShardscopeError(
                f"The file shows a GPU with {plural(needed, 'NVLink')}, but the {gpu.name} has {most or 'none'}."
            )
        wirings = [
            Wiring(pairs=tuple(pair for pair in direct if direct[pair] == count), count=count)
            for count in sorted(set(direct.values()))
        ]
        switches = 0
        for domain in (members for members in self.domains() if members[0] in switched):
            count = min(
                self.switches or usual_switches(most, min(len(domain), 16)),
                *(switched.get(each, most) for each in domain),
            )
            is_contiguous = domain == list(range(domain[0], domain[-1] + 1))
            if is_contiguous and len({switched.get(each) for each in domain}) == 1:
                runs = [(domain[0], len(domain))]
            else:
                runs = [(each, 1) for each in domain if each in switched]
            for first, size in runs:
                wirings += switch_wiring(run("gpu", first, size), switched[first], count, switches)
            switches += count
        return switches, wirings

    def _host_wiring(self, gpu: Gpu, nic_gbps: float) -> list[Wiring]:
        usual_generation, socket_GBps = usual_host(gpu, nic_gbps)
        added_nic = [] if self._count("nic") else [HostLink("nic0", "cpu0")]
        wirings = []
        for link in self.host_links + added_nic:
            if link.c2c_GBps:
                wirings.append(Wiring(link.part, link.parent, name="NVLink-C2C", GBps=link.c2c_GBps))
            else:
                generation = link.generation or usual_generation
                wirings.append(Wiring(link.part, link.parent, generation=generation, width=link.width))
        if (cpus := self._count("cpu")) > 1:
            wirings.append(Wiring(run("cpu", 0, cpus), run("cpu", 0, cpus), "all", name="Socket", GBps=socket_GBps))
        return wirings

    def machine(self, answers: Answers) -> Machine:
        gpu_id = answers.get("gpu") or self.gpu or ""
        gpu, nic_gbps, nics = find_gpu(gpu_id), answers.get("nic_gbps") or self.nic_gbps or 100, self._count("nic")
        if (domain := answers.get("domain", self.gpus)) > self.gpus:
            trays, nics_on_a_tray = math.ceil(domain / self.gpus), max(min(nics, self.gpus), 1)
            name = f"{domain}-GPU {gpu.name} rack"
            return build_machine(
                Choices(name, gpu_id, trays * self.gpus, "switch", trays * nics_on_a_tray, nic_gbps, trays)
            )
        links, cpus = self._host_wiring(gpu, nic_gbps), self._count("cpu")
        switches, nvlinks = self._nvlinks(gpu, answers)
        parts = Parts(self.gpus, switches, self._count("pcie"), cpus, max(nics, 1))
        return replace(
            Machine(f"{self.gpus}-GPU {gpu.name} machine", gpu_id, parts, tuple(links)),
            nvlinks=tuple(nvlinks),
            nic_gbps=nic_gbps,
        ).standing_alone()

    def _likely_faults(self) -> list[str]:
        switched = self.switched_links(self._max_links(self.gpu))
        most = max(switched.values(), default=0)
        lacking = {gpu: switched.get(gpu, 0) for gpu in range(self.gpus) if switched.get(gpu, 0) < most}
        return [
            f"GPU {gpu} has {plural(links, 'NVLink') if links else 'no NVLink'} where others have {most}, "
            "which may be a fault."
            for gpu, links in lacking.items()
        ]

    def _rows(self, is_switched: bool) -> list[Row]:
        if joined := [domain for domain in self.domains() if len(domain) > 1]:
            nvlink = "; ".join(f"GPUs {ranges_text(domain)}" for domain in joined)
            nvlink += ", through NVSwitch" if is_switched else ", direct"
        else:
            nvlink = "none" if self.knows_nvlink else "not stated"
        gpus = f"{self.gpus} × {find_gpu(self.gpu).name}" if self.gpu else str(self.gpus)
        nouns = {"cpu": "CPU", "pcie": "PCIe switch", "nic": "NIC"}
        host = ", ".join(plural(self._count(kind), noun) for kind, noun in nouns.items())
        return [Row("GPUs", gpus), Row("NVLink", nvlink), Row("Host", host)]

    def reading(self, kind: str, facts: dict[str, Any], assumptions: list[str], warnings: list[str]) -> ImportResult:
        if self.gpus > _MAX_GPUS or max(map(self._count, ("pcie", "cpu", "nic"))) > MAX_PARTS_OF_A_KIND:
            raise ShardscopeError(
                f"One host may have up to {_MAX_GPUS} GPUs, and {MAX_PARTS_OF_A_KIND} of each other kind of part."
            )

        def apply(scenario: Scenario, answers: Answers) -> Adapted:
            machine = self.machine(answers)
            count = math.ceil(self.hosts / machine.hosts)
            return with_system(scenario, {"machine": write_record(machine), "count": count})

        own = self.facts()
        guesses_switches = own["switched"] and not self.switches
        notes = {
            "The number of NVSwitch chips is not shown; it is taken from the DGX with such GPUs.": guesses_switches,
            "PCIe and socket rates that the file does not give are those usual for the GPU's generation.": True,
            "The file shows no NIC for the GPUs, so the machine gets one on its first CPU.": not self._count("nic"),
        }
        return ImportResult(
            kind,
            f"A machine with {plural(self.gpus, 'GPU')}",
            own | facts,
            apply,
            self._rows(own["switched"]),
            assumptions + applying(notes),
            [*warnings, *self._likely_faults()],
            self._questions(),
        )
