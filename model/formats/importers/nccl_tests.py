"""The output of nccl-tests, as measured points on a collective's curve."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...analysis.adapt import Adapted, with_room_for
from ...analysis.calibration import calibrated
from ...analysis.verdicts import collective_verdicts
from ...core.errors import ShardscopeError
from ...core.phrases import applying
from ...core.units import bytes_text, plural
from ...hardware.gpu import find_gpu
from ...present.inspection.sections import Row
from ...scenario.records import Scenario
from .gpu_names import gpu_named
from .reading import Answers, Importer, ImportResult, Question, joined_notices

# As nccl-tests spells them: the operation here, if there is one, and the factor k in busbw = algbw × k × (n − 1) / n
# for n ranks. It is 0 where the two bandwidths are equal.
_COLLECTIVES = {
    "all_reduce": ("all_reduce", 2), "all_gather": ("all_gather", 1), "reduce_scatter": ("reduce_scatter", 1),
    "alltoall": ("all_to_all", 1), "broadcast": ("broadcast", 0), "sendrecv": ("send_recv", 0),
    "reduce": (None, 0), "gather": (None, 1), "scatter": (None, 1), "hypercube": (None, 0), "alltoallv": (None, 1),
}  # fmt: skip
_NUMBER = r"\d{1,12}(?:\.\d{1,9})?(?:e[+-]?\d{1,2})?"
_TYPES = "float|double|half|bfloat16|u?int(?:8|32|64)?|char|f8e4m3|f8e5m2|fp8_\\w+"
_ROW = re.compile(rf"(?<![\w.])(\d{{1,15}})[ \t]+(\d{{1,15}})[ \t]+(?:{_TYPES})[ \t]+(.*)", re.ASCII)
_NAMED = re.compile(rf"(?<![a-z_])({'|'.join(_COLLECTIVES)})_perf")
_RANK = re.compile(r"#\s*Rank\s+(\d{1,6})(?:\s+Group\s+(\d{1,6}))?", re.ASCII)
_PLACE = re.compile(r"\bon\s+(\S+)\s+device\s+\d+\s*(?:\[[^\]]*\])?(.*)", re.ASCII)
_WIDEST_ELEMENT_BYTES = 8
_ROUNDING = 0.005  # of the ratio of two printed bandwidths
_MAX_SOLVED_RANKS = 64
_USUAL_ON_A_HOST, _MAX_ON_A_HOST = 8, 16
_LONGEST_LINE = 600
_CALIBRATE_QUESTION = Question(
    "calibrate", "Calibrate this system's links to it", "no", (("no", "No, only show the points"), ("yes", "Yes"))
)


class _Sample(NamedTuple):
    size_bytes: int
    elements: int
    redop: str
    root: str
    time_us: float
    algbw: float
    busbw: float
    in_place_busbw: float
    in_place_check: str


class _Rank(NamedTuple):
    group: int
    host: str  # empty if the line does not say
    gpu_name: str


@dataclass
class _Run:
    name: str | None = None
    ranks: dict[int, _Rank] = field(default_factory=dict)  # those listed
    samples: list[_Sample] = field(default_factory=list)


def _sample(line: str, header: list[str]) -> _Sample | None:
    """None for whatever is not a whole row."""
    match = _ROW.search(line)
    if match is None:
        return None
    words = match[3].split()
    redop = words.pop(0) if words and re.fullmatch("[a-z]+", words[0]) else ""
    times = [i for i, name in enumerate(header) if name in ("time", "cputime")]
    width = times[1] - times[0] if len(times) > 1 else 4
    has_root = "root" in header if header else len(words) % 2 == 1 and re.fullmatch(r"-?\d{1,4}", words[0])
    root = words.pop(0) if has_root and words else ""
    groups = words[:width], words[width : 2 * width]
    if len(groups[1]) < max(width, 4) or not all(
        re.fullmatch(_NUMBER, word, re.ASCII) for group in groups for word in group[:3]
    ):
        return None
    (time_us, algbw, busbw), in_place_busbw = map(float, groups[0][:3]), float(groups[1][2])
    return _Sample(int(match[1]), int(match[2]), redop, root, time_us, algbw, busbw, in_place_busbw, groups[1][3])


def _runs(text: str) -> list[_Run]:
    runs, header = [_Run()], []
    for line in (line[:_LONGEST_LINE] for line in text.split("\n")):
        named, rank, is_header = _NAMED.search(line), _RANK.search(line), "algbw" in line and "busbw" in line
        if runs[-1].samples and (is_header or rank or (named and "concluded" not in line)):
            runs.append(_Run(ranks={} if rank or named else runs[-1].ranks))
        if named and not runs[-1].name:
            runs[-1].name = named[1]
        if rank:
            place = _PLACE.search(line)
            runs[-1].ranks[int(rank[1])] = _Rank(int(rank[2] or 0), *(place.groups() if place else ("", "")))
        elif is_header:
            header = line.replace("#wrong", "wrong").rpartition("#")[2].split()
        elif sample := _sample(line, header):
            runs[-1].samples.append(sample)
    return [run for run in runs if run.samples]


def looks_like_nccl_tests(text: str) -> bool:
    """With NCCL_DEBUG on, the word alone may stand in what is only a log."""
    lines = text.split("\n") if "busbw" in text else text.split("\n", 2000)[:2000]
    return ("busbw" in text and "NCCL INFO" not in text) or any(_sample(line[:_LONGEST_LINE], []) for line in lines)


def _likely_collective(sample: _Sample, ranks: int | None) -> tuple[str, bool]:
    """From the columns of the largest row. With it, whether no other collective would look the same."""
    ratio, is_unchecked = sample.busbw / max(sample.algbw, 1e-9), sample.in_place_check == "N/A"
    is_split = sample.size_bytes > _WIDEST_ELEMENT_BYTES * sample.elements or ratio < 1 - _ROUNDING
    reduces = sample.redop not in ("", "none")
    if sample.root not in ("", "-1"):
        if reduces:
            return "reduce", not is_split
        return ("gather", False) if is_split else ("broadcast", True)
    if not reduces:
        return ("alltoall", False) if is_unchecked and sample.redop else ("all_gather", True)
    if ratio > 1 + _ROUNDING:
        return "all_reduce", True
    if is_split:
        return "reduce_scatter", True
    if ranks and ranks > 2:  # the two bandwidths are equal, which for an all-reduce they are only on two ranks
        return "sendrecv", True
    return "sendrecv" if is_unchecked else "all_reduce", False


def _solved_ranks(name: str, sample: _Sample) -> int | None:
    """The number of ranks that the ratio of the two bandwidths implies."""
    factor = _COLLECTIVES[name][1]
    gap = 1 - sample.busbw / sample.algbw / factor if factor and sample.algbw > 1 else 0
    return round(1 / gap) if 1 / _MAX_SOLVED_RANKS <= gap <= 0.51 else None


def _ranks_on_a_host(run: _Run, ranks: int | None) -> tuple[int | None, bool]:
    """Of the first communicator, if it is on several hosts; and whether the list, which people cut, says for sure."""
    hosts = {number: rank.host for number, rank in run.ranks.items() if not rank.group}
    seen = Counter(hosts.values())
    if len(seen) < 2 or "" in seen or ranks is None:
        return None, True
    if len(hosts) >= ranks:
        return max(seen.values()), True

    def fills_hosts(size: int) -> bool:
        """Launchers mostly fill one host after another, so that each block of ranks has a host to itself."""
        blocks = {number // size for number in hosts}
        blocks_on_hosts = {(number // size, host) for number, host in hosts.items()}
        return ranks % size == 0 and len(blocks_on_hosts) == len(blocks) == len(seen)

    possible = [size for size in range(1, min(ranks, _MAX_ON_A_HOST) + 1) if fills_hosts(size)]
    return max(possible, default=min(-(-ranks // len(seen)), _USUAL_ON_A_HOST)), len(possible) == 1


def _other_gpu_notice(run: _Run, scenario: Scenario) -> str:
    named = next(filter(None, (gpu_named(rank.gpu_name) for rank in run.ranks.values())), None)
    own = scenario.system.box.gpu_spec
    if named is None or find_gpu(named).architecture == own.architecture:
        return ""
    return f"The run was on the {find_gpu(named).name}, but this system has the {own.name}."


def _with_run(scenario: Scenario, measured: dict[str, Any], on_a_host: int | None) -> Adapted:
    per_host = scenario.system.box.gpus_on_a_host
    spanned = -(-measured["gpus"] // on_a_host) * per_host if on_a_host and on_a_host < per_host else measured["gpus"]
    scenario, notice = with_room_for(scenario, spanned)
    return Adapted(scenario.changed({"measured": measured | {"gpus_per_host": on_a_host}}), notice)


def _collective_question(guess: str) -> Question:
    supported = [name for name, (operation, _) in _COLLECTIVES.items() if operation]
    choices = tuple((name, name) for name in supported)
    return Question("collective", "Collective", None, choices, guess if guess in supported else None)


def _read_tests(text: str, _name: str) -> ImportResult:
    runs = _runs(text)
    if not runs:
        raise ShardscopeError("This looks like nccl-tests output, but it has no whole row of results.")
    run = max(runs, key=lambda each: len(each.samples))
    largest, communicators = max(run.samples), max((rank.group for rank in run.ranks.values()), default=0) + 1
    listed = (max(run.ranks) + 1) // communicators if run.ranks else None
    name, is_sure = (run.name, True) if run.name else _likely_collective(largest, listed)
    solved = _solved_ranks(name, largest)
    ranks = solved if solved and listed and solved > 1.1 * listed else listed or solved
    on_a_host, knows_hosts = _ranks_on_a_host(run, ranks)
    warnings = {
        f"The text holds {len(runs)} runs; the one with the most rows is used.": len(runs) > 1,
        f"The ranks form {communicators} communicators; the figures are for one of them.": communicators > 1,
        f"The rank list stops at {listed}, but the bandwidths show {ranks} ranks.": listed not in (None, ranks),
    }

    def apply(scenario: Scenario, answers: Answers) -> Adapted:
        chosen, gpus = answers.get("collective", name), answers.get("ranks", ranks)
        points = {sample.size_bytes: sample.time_us for sample in run.samples if sample.size_bytes and sample.time_us}
        if _COLLECTIVES[chosen][0] is None or gpus < 2 or not points:
            raise ShardscopeError(
                f"There is no predicted curve for {chosen} on {plural(gpus, 'rank')} with "
                f"{plural(len(points), 'message size')}."
            )
        measured = {"op": _COLLECTIVES[chosen][0], "gpus": gpus, "points": sorted(points.items())}
        scenario, notice = _with_run(scenario, measured, answers.get("gpus_per_node", on_a_host))
        adapted = calibrated(scenario) if answers["calibrate"] == "yes" else Adapted(scenario, "")
        verdicts = (verdict.text for verdict in collective_verdicts(scenario))
        return adapted._replace(
            notice=joined_notices(_other_gpu_notice(run, scenario), notice, *verdicts, adapted.notice)
        )

    questions = [] if is_sure else [_collective_question(name)]
    if ranks is None:
        questions.append(Question("ranks", "Ranks", None, guess=_USUAL_ON_A_HOST))
    if not knows_hosts:
        questions.append(Question("gpus_per_node", "Ranks on each host", on_a_host))
    questions.append(_CALIBRATE_QUESTION)
    peak = max(max(sample.busbw, sample.in_place_busbw) for sample in run.samples)
    facts = {
        "collective": name,
        "collective_stated": run.name is not None,
        "ranks": ranks,
        "rows": len(run.samples),
        "peak_busbw": peak,
        "peak_busbw_out_of_place": max(sample.busbw for sample in run.samples),
    }
    rows = [
        Row("Sizes", f"{plural(len(run.samples), 'row')}, up to {bytes_text(largest.size_bytes)}"),
        Row("Peak bus bandwidth", f"{peak:g} GB/s"),
    ]
    if on_a_host and knows_hosts:
        assumptions = [f"The ranks ran {on_a_host} to a host, on the first GPUs of the open system's hosts."]
    else:
        assumptions = ["The ranks ran on the first GPUs of the open system."]
    if not run.name:
        assumptions.append(f"The output does not name its collective; its columns point to {name}.")
    summary = f"nccl-tests: {name} on {plural(ranks, 'rank')}" if ranks else f"nccl-tests: {name}"
    return ImportResult("nccl-tests", summary, facts, apply, rows, assumptions, applying(warnings), questions)


IMPORTER = Importer("the output of nccl-tests", looks_like_nccl_tests, _read_tests)
