"""The lines of NCCL_DEBUG=INFO: which network NCCL took, and its rings and connections."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ...analysis.adapt import Adapted, with_room_for
from ...analysis.allocation import host_numbers, host_of_each_gpu
from ...analysis.verdicts import log_verdicts
from ...core.errors import ShardscopeError
from ...core.units import plural
from ...network.wiring import MAX_GPUS
from ...scenario.records import Scenario
from .reading import Answers, Importer, ImportResult, Question, joined_notices, rows_of

_LINE = re.compile(r"(?<![\w.-])([\w.-]{1,255}+):(\d{1,9}):(\d{1,9}) \[(\d{1,2})\] NCCL INFO ")
_COMMUNICATOR = re.compile(r"comm \S+ rank (\d{1,6}) n[rR]anks (\d{1,6})(?: nNodes (\d{1,6}))?")
_RING = re.compile(r"Channel (\d{1,3})/(\d{2,3}) :((?: +\d{1,6})++)\s*$")
_CONNECTION = re.compile(r"(?:Channel|Ring) \S+ : (\d{1,6})\[\w+\] -> (\d{1,6})\[\w+\] (\[\w+\] )?via (\S+)")
_MAX_RINGS = 4  # the first few show the pattern
_LONGEST_MESSAGE = 8000


class _Line(NamedTuple):
    host: str
    process: str
    thread: str
    device: int
    message: str

    @property
    def writer(self) -> tuple[str, str, str, int]:
        return self.host, self.process, self.thread, self.device


@dataclass
class _Log:
    """Of the largest communicator."""

    ranks: int | None = None
    nodes: int | None = None
    places: dict[int, tuple[str, int]] = field(default_factory=dict)  # each rank's host and device, where a line tells
    rings: dict[int, list[int]] = field(default_factory=dict)
    channels: int | None = None
    connections: dict[tuple[int, int], str] = field(default_factory=dict)


def looks_like_nccl_log(text: str) -> bool:
    return " NCCL INFO " in text


def _lines(text: str) -> list[_Line]:
    """Ranks write into each other's lines, and a paste may lose its first character."""
    starts = list(_LINE.finditer(text))
    ends = [start.start() for start in starts[1:]] + [len(text)]
    lines = []
    for start, end in zip(starts, ends, strict=False):
        host, process, thread, device = start.groups()
        message = text[start.end() : end][:_LONGEST_MESSAGE].partition("\n")[0]
        lines.append(_Line(host, process, thread, int(device), message))
    if lines and all(line.host != lines[0].host for line in lines[1:]):
        whole = next((line.host for line in lines[1:] if line.host[1:] == lines[0].host), lines[0].host)
        lines[0] = lines[0]._replace(host=whole)
    return lines


def _of_the_largest(lines: list[_Line], ranks: int | None) -> list[_Line]:
    """A thread's lines are of the communicator that it announced last, or in old releases that it completes next."""
    kept: list[_Line] = []
    for _, own in groupby(sorted(lines, key=attrgetter("writer")), key=attrgetter("writer")):
        size, waiting = None, []
        for line in own:
            waiting.append(line)
            if found := _COMMUNICATOR.search(line.message):
                size = int(found[2])
            if size is not None:
                if size == ranks:
                    kept += waiting
                waiting = []
            if line.message.startswith("comm ") and "Init COMPLETE" in line.message:
                size = None
        kept += waiting
    return kept


def _transport(via: str) -> str:
    if not via.startswith(("NET/", "COLLNET/")):
        return "p2p" if via.startswith("P2P") else "shm"
    if "Socket" in via:
        return "socket"
    return "gpudirect" if "GDRDMA" in via else "staged"


def _largest_communicator(lines: list[_Line]) -> _Log:
    sizes = [int(found[2]) for line in lines if (found := _COMMUNICATOR.search(line.message))]
    log = _Log(max(sizes, default=0) or None)
    for line in _of_the_largest(lines, log.ranks):
        if found := _COMMUNICATOR.search(line.message):
            log.places[int(found[1])], log.nodes = (line.host, line.device), int(found[3] or 0) or log.nodes
        elif found := _RING.match(line.message):
            log.rings.setdefault(int(found[1]), [int(rank) for rank in found[3].split()])
            log.channels = int(found[2])
        elif found := _CONNECTION.match(line.message):
            pair, transport = (int(found[1]), int(found[2])), _transport(found[4])
            if log.connections.get(pair) not in ("staged", "socket"):  # either end may lack GPUDirect
                log.connections[pair] = transport
        elif found := re.match(r"(\d{1,3}) coll channels", line.message):
            log.channels = log.channels or int(found[1])
    return log


def _network(lines: list[_Line]) -> tuple[str | None, int | None]:
    """Its name as printed, and the NICs of one host on it. One host on sockets puts all on them."""
    names = Counter(
        found[1] for line in lines if (found := re.match(r"Using network (\S+(?: Libfabric)?)", line.message))
    )
    names = names or Counter(found[1] for line in lines if (found := re.search(r"via NET/([^/]+)/", line.message)))
    name = "Socket" if "Socket" in names else next((name for name, _ in names.most_common(1)), None)
    prefix = "NET/Socket : Using" if name == "Socket" else "NET/IB : Using"
    listed = [len(re.findall(r"\[\d+\]\w", line.message)) for line in lines if line.message.startswith(prefix)]
    return name, min(listed, default=0) or None


def _kind_of_network(name: str | None, log: _Log, nodes: int) -> str | None:
    transports = set(log.connections.values())
    if used := next((each for each in ("socket", "staged", "gpudirect") if each in transports), None):
        return used
    if name is None or nodes < 2:
        return None
    return "socket" if name == "Socket" else "rdma"


def _gpus_of_ranks(scenario: Scenario, log: _Log, ranks: int, nodes: int) -> tuple[Scenario, list[int], str]:
    """Ranks fill their hosts in order. A host of the log is the system's of that name, or else the next in turn."""
    on_a_host, room = -(-ranks // nodes), scenario.system.box.gpus_on_a_host
    if on_a_host > room:
        nodes, on_a_host = -(-ranks // room), room
    scenario, notice = with_room_for(scenario, nodes * room)
    wiring, names = scenario.cluster.wiring, {rank // on_a_host: host for rank, (host, _) in log.places.items()}
    numbers = host_numbers(wiring)
    hosts = [numbers.get(names.get(node, ""), -1) for node in range(nodes)]
    hosts = hosts if min(hosts) >= 0 and len(set(hosts)) == nodes else range(nodes)
    first_gpu = np.searchsorted(host_of_each_gpu(wiring), hosts).tolist()
    return scenario, [first_gpu[rank // on_a_host] + rank % on_a_host for rank in range(ranks)], notice


def _drawn(log: _Log, gpus: list[int], network: str | None, on_a_host: int) -> dict[str, Any]:
    distinct = dict.fromkeys(tuple(ring) for _, ring in sorted(log.rings.items()) if max(ring) < len(gpus))
    rings = [(*ring, ring[0]) if len(ring) == len(gpus) else ring for ring in list(distinct)[:_MAX_RINGS]]
    # A paste seldom has every connection. Those that leave a host go the way that the log shows for others.
    leaving = [(a, b) for ring in rings for a, b in pairwise(ring) if a // on_a_host != b // on_a_host]
    connections = dict.fromkeys(leaving if network in ("socket", "staged") else (), network) | log.connections
    return {
        "rings": [[gpus[rank] for rank in ring] for ring in rings],
        "connections": [[gpus[a], gpus[b], via] for (a, b), via in connections.items() if max(a, b) < len(gpus)],
    }


def read_nccl_log(text: str, _name: str = "") -> ImportResult:
    if not (lines := _lines(text)):
        raise ShardscopeError("This looks like an NCCL log, but no line starts as HOST:PID:TID [DEVICE] NCCL INFO.")
    log = _largest_communicator(lines)
    nodes = log.nodes or len({line.host for line in lines})
    seen = [rank for ranks in (*log.rings.values(), *log.connections) for rank in ranks]
    ranks = log.ranks or max(max(seen, default=0) + 1, len({(line.host, line.device) for line in lines}))
    if ranks > MAX_GPUS:
        raise ShardscopeError(f"The log is of {ranks:,} ranks; the limit is {MAX_GPUS:,}.")
    name, nics = _network(lines)
    network = _kind_of_network(name, log, nodes)

    def apply(scenario: Scenario, answers: Answers) -> Adapted:
        scenario, gpus, notice = _gpus_of_ranks(scenario, log, ranks, min(nodes, ranks))
        on_a_host = int(np.bincount(host_of_each_gpu(scenario.cluster.wiring)[gpus]).max())
        seen = _drawn(log, gpus, network, on_a_host) | {
            "network": network,
            "nics": nics if network != "socket" else None,
        }
        scenario = scenario.changed({"observed": seen})
        verdicts = [verdict.text for verdict in log_verdicts(scenario)]
        if answers.get("calibrate") == "yes":
            fabric = {"kind": "tcp"} if network == "socket" else {"gpudirect": False}
            scenario = scenario.changed({"system": {"fabric": fabric}})
        return Adapted(scenario, joined_notices(notice, *verdicts))

    layers = {"p2p": "P2P", "shm": "SHM"}
    facts = {
        "ranks": log.ranks or (ranks if seen else None),
        "nodes": nodes,
        "network": name,
        "nics": nics,
        "gdr": {"gpudirect": True, "staged": False, "socket": False}.get(network or ""),
        "channels": log.channels,
        "transports": sorted({layers.get(via, "NET") for via in log.connections.values()}),
    }
    no_device = ": no RDMA device was found" if "No device found" in text else ""
    warnings = {
        "socket": [f"NCCL uses TCP sockets{no_device}."],
        "staged": ["GPUDirect RDMA is off: what leaves a host is copied through its memory."],
    }.get(network or "", [])
    choices = (("no", "No, only draw it"), ("yes", "Yes"))
    questions = [Question("calibrate", "Slow this system's network to match", "no", choices)] if warnings else []
    rows = {"Ranks": facts["ranks"], "Hosts": nodes, "Network": name, "NICs on a host": nics, "Rings": log.channels}
    rows["Transports"] = ", ".join(facts["transports"]) or None
    assumption = "The largest communicator is drawn, and its ranks fill their hosts in order."
    summary = f"An NCCL log of {plural(ranks, 'rank')}"
    return ImportResult("nccl-log", summary, facts, apply, rows_of(rows), [assumption], warnings, questions)


IMPORTER = Importer("an NCCL log", looks_like_nccl_log, read_nccl_log)
