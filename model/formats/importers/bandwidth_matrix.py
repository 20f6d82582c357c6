"""GPU-to-GPU copy rates, as p2pBandwidthLatencyTest and nvbandwidth print them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...analysis.adapt import Adapted
from ...analysis.verdicts import matrix_verdicts
from ...core.errors import ShardscopeError
from ...core.phrases import applying
from ...core.units import plural
from ...hardware.gpu import find_gpu
from ...scenario.records import Scenario
from .gpu_names import gpu_named
from .reading import Answers, Importer, ImportResult, joined_notices, rows_of

_MAX_GPUS = 144
_TITLE = re.compile(
    r"(?:Uni|Bi)directional P2P=\w+ Bandwidth|memcpy \w+ GPU\(row\) <?->? GPU\(column\).{0,20}bandwidth"
)
_NAME = re.compile(r"^[# \t]*Device:? \d+[,:] ([^,(\n]{1,99})", re.MULTILINE)
_RATE = re.compile(r"\d{1,6}\.\d{1,9}|N/A|X")


class _Matrix(NamedTuple):
    title: str
    gpus: int
    rows: dict[int, list[float]]

    @property
    def is_two_way(self) -> bool:
        return "Bidirectional" in self.title or "<->" in self.title

    @property
    def lacks_peer_access(self) -> bool:
        return "Disabled" in self.title

    @property
    def drawbacks(self) -> tuple[bool, ...]:
        """The worst first. A collective copies with peer access, one way, and by writes."""
        return self.lacks_peer_access, self.is_two_way, "Reads" in self.title


def _looks_like_matrix(text: str) -> bool:
    return bool(_TITLE.search(text) or re.search(r"D\\D\s+0\s+1[ \t\d]*\n\W*0\s+\d+\.\d", text))


def _matrices(text: str) -> Iterator[_Matrix]:
    title, matrix = "", None
    for line in text.split("\n"):
        words = line[:4000].lstrip("#>| \t").split()
        header = words[1:] if words[:1] == ["D\\D"] else words
        if len(header) > 1 and header == [str(index) for index in range(len(header))] and "Connectivity" not in title:
            if len(header) > _MAX_GPUS:
                raise ShardscopeError(f"The matrix has {len(header)} GPUs; the limit is {_MAX_GPUS}.")
            matrix = _Matrix(title, len(header), {})
            if _TITLE.search(title) or (words[0] == "D\\D" and "Latency" not in title):
                yield matrix
        elif matrix and len(words) == matrix.gpus + 1 and words[0] in map(str, range(matrix.gpus)):
            if all(map(_RATE.fullmatch, words[1:])):
                matrix.rows[int(words[0])] = [float(word) if word[0].isdecimal() else 0 for word in words[1:]]
        elif words and re.match("[A-Za-z]", words[0]) and words[0] != "D\\D":
            title, matrix = line, None


def _rates(matrix: _Matrix) -> list[list[float]]:
    """From the row's GPU to the column's, one way. The diagonal is the GPU's own memory."""
    count, share = range(matrix.gpus), 0.5 if matrix.is_two_way else 1
    rows = [matrix.rows.get(row, [0.0] * matrix.gpus) for row in count]
    is_turned = " <- " in matrix.title
    return [[(rows[b][a] if is_turned else rows[a][b]) * (share if a != b else 1) for b in count] for a in count]


def _read_matrix(text: str, _name: str) -> ImportResult:
    matrix = min((each for each in list(_matrices(text)) if each.rows), key=lambda each: each.drawbacks, default=None)
    rates = _rates(matrix) if matrix else []
    between = [rate for a, row in enumerate(rates) for b, rate in enumerate(row) if a != b and rate]
    if not matrix or not between:
        raise ShardscopeError("This looks like a bandwidth matrix, but it has no whole row of rates between GPUs.")
    name = found[1].strip() if (found := _NAME.search(text)) else None

    def apply(scenario: Scenario, _: Answers) -> Adapted:
        scenario = scenario.changed({"observed": {"copy_GBps": rates}})
        own, named = scenario.system.box.gpu_spec, gpu_named(name or "")
        is_other = named and find_gpu(named).name != own.name
        other = f"The matrix is of the {name}, but this system has the {own.name}." if is_other else ""
        return Adapted(scenario, joined_notices(other, *(verdict.text for verdict in matrix_verdicts(scenario))))

    warnings = {
        "Only the matrix without peer access is here, so its copies passed through the host.": matrix.lacks_peer_access,
        "Only a matrix of both directions together is here, so its rates are halved.": matrix.is_two_way,
        f"The matrix has {len(matrix.rows)} of its {matrix.gpus} rows.": len(matrix.rows) < matrix.gpus,
    }
    return ImportResult(
        "p2p-matrix",
        f"Copy rates between {plural(matrix.gpus, 'GPU')}",
        {"gpus": matrix.gpus, "gpu_name": name, "min_GBps": min(between), "max_GBps": max(between)},
        apply,
        rows_of({"GPU": name, "Between two GPUs": f"{min(between):g} to {max(between):g} GB/s"}),
        ["The GPUs are the first of the open system, and are judged against its wiring."],
        applying(warnings),
    )


IMPORTER = Importer("a GPU-to-GPU bandwidth matrix", _looks_like_matrix, _read_matrix)
