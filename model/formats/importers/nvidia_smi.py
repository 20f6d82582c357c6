"""The matrix that `nvidia-smi topo -m` prints, however it was pasted."""

import re
import shutil
import subprocess
from collections import Counter
from itertools import combinations, takewhile
from typing import NamedTuple

from networkx.utils import UnionFind

from ...core.errors import ShardscopeError
from ...core.text import decode
from .found_machine import FoundMachine, HostLink
from .gpu_names import gpu_named
from .reading import Importer, ImportResult

_LEVELS = ("PIX", "PXB", "PHB", "NODE", "SYS")  # near to far
_SYS = _LEVELS.index("SYS")
_ESCAPE = re.compile(r"(?:\x1b|\^\[|\\e|\\033|\\x1b|\ufffd|␛)?\[\d{1,2}(?:;\d{1,2})*m")
_LABEL = re.compile(r"GPU\d+|NIC\d+|mlx\d_(?:\d+|[a-z]+_?\d+)|[a-z]\w*\d(?=\s|$)")
_CELL = re.compile(r"\s*(NV\d{1,3}|NODE|SYS|SOC|PHB|PXB|PIX|X(?![A-MOQRT-Za-z]))")
_HEADER = re.compile(r"GPU\d+\s*(?:GPU\d|NIC\d|mlx\d|CPU Affinity|[a-z]\w*\d\s)")
_NAME = re.compile(r"^\W*GPU ?[\d,]+: *(\w.*?)(?: \(UUID.*)?$", re.MULTILINE)
_MAX_LABELS = 400
_LONGEST_LINE = 8000
_DETECT_TIMEOUT_S = 30


class _Row(NamedTuple):
    line: int
    cells: list[str]
    affinity: str  # the text after the cells


class _Matrix(NamedTuple):
    line: int
    labels: list[str]
    rows: dict[str, _Row]
    has_numa: bool

    def row(self, label: str) -> _Row:
        """An empty one where the paste lacks it."""
        return self.rows.get(label, _Row(self.line, [], ""))


def _lines(text: str) -> list[str]:
    """Without escapes, or the bars of a Markdown table."""
    return [_ESCAPE.sub("", line[:_LONGEST_LINE]).replace("|", " ") for line in text.split("\n")]


def looks_like_matrix(text: str) -> bool:
    return "GPU" in text and any(
        _HEADER.search(line) or re.search(r"GPU\d+\s+(?:X|NV\d+|SYS|NODE|PHB|PXB|PIX)\s", line)
        for line in _lines(text)
        if "GPU" in line
    )


def _cells(text: str, count: int) -> tuple[list[str], str]:
    """Cells may have fused, so they are matched one after another rather than split."""
    cells, position = [], 0
    while len(cells) < count and (match := _CELL.match(text, position)):
        cells.append(match[1].replace("SOC", "SYS"))
        position = match.end()
    return cells, text[position:]


def _matrix_at(lines: list[str], index: int, start: int) -> _Matrix:
    header = lines[index][start:]
    labels = _LABEL.findall(header.partition("CPU Affinity")[0].partition("NUMA")[0] + " ")
    if len(labels) > _MAX_LABELS or len(set(labels)) < len(labels):
        raise ShardscopeError(
            f"Line {index + 1}: the header must name each device once, and at most {_MAX_LABELS} of them."
        )
    row_start = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, labels))})(?=\s+(?:NV\d|NODE|SYS|SOC|PHB|PXB|PIX|X))")
    rows = {}
    for number, line in enumerate(lines[index + 1 : index + 4 * _MAX_LABELS], index + 2):
        match = row_start.search(line)
        if _HEADER.search(line) or (match and match[1] in rows):
            break
        if match:
            rows[match[1]] = _Row(number, *_cells(line[match.end() :], len(labels)))
    return _Matrix(index + 1, labels, rows, "NUMA Affinity" in header)


def _first_matrix(text: str) -> _Matrix:
    """A peer-access matrix has the same labels, but no cell of ours beside its diagonal."""
    lines = _lines(text)
    for index, line in enumerate(lines):
        if match := _HEADER.search(line):
            matrix = _matrix_at(lines, index, match.start())
            if any(len(cells) > 1 or len(matrix.labels) == 1 for _, cells, _ in matrix.rows.values()):
                return matrix
    raise ShardscopeError(
        "No topology matrix was found. Paste all of `nvidia-smi topo -m`, from its header line of GPU0, GPU1 and so on."
    )


def _relations(matrix: _Matrix) -> dict[frozenset[str], str]:
    """Each pair's cell, from whichever of its two rows has it."""
    known: dict[frozenset[str], str] = {}
    for label, (line, cells, _) in matrix.rows.items():
        for other, cell in zip(matrix.labels, cells, strict=False):
            if (cell == "X") != (other == label):
                raise ShardscopeError(
                    f"Line {line}: the X of {label} is not on the diagonal, so a cell is missing or extra."
                )
            if other != label and known.setdefault(frozenset((label, other)), cell) != cell:
                raise ShardscopeError(
                    f"Line {line}: {label} to {other} is {cell}, "
                    f"but the other way it is {known[frozenset((label, other))]}."
                )
    return known


def _affinity(matrix: _Matrix, gpu: str) -> tuple[str | None, str | None]:
    """The CPU list and the NUMA node, where they can be told apart."""
    values = list(takewhile(re.compile(r"[\d,-]+").fullmatch, matrix.row(gpu).affinity.split()))
    if matrix.has_numa and len(values) == 1 and values[0].isdigit():  # the CPU list is blank
        return None, values[0]
    node = re.split("[,-]", values[1])[0] if matrix.has_numa and len(values) > 1 else None
    return next(iter(values), None), node


def _nearest_nics(gpus: list[str], nics: list[str], levels: dict[frozenset[str], int]) -> list[int | None]:
    """Among equally near NICs each GPU takes the least used, so that they are dealt out."""
    used, nearest = Counter[int](), []
    for gpu in gpus:
        options = [
            (levels[pair], used[i], i) for i, nic in enumerate(nics) if (pair := frozenset((gpu, nic))) in levels
        ]
        nearest.append(min(options)[2] if options else None)
        used.update(option[2] for option in sorted(options)[:1])
    return nearest


def _share_a_socket(matrix: _Matrix, a: str, b: str, levels: dict[frozenset[str], int]) -> bool:
    """By the GPUs' NUMA nodes; or, where NVLink hides their level and no node is given, by their CPU lists."""
    (cpus, node), (other_cpus, other_node) = _affinity(matrix, a), _affinity(matrix, b)
    if node is not None:
        return node == other_node
    if frozenset((a, b)) in levels or cpus != other_cpus:
        return False
    crosses_sockets = any(levels.get(frozenset((gpu, other))) == _SYS for gpu in (a, b) for other in matrix.labels)
    return bool(cpus) or not crosses_sockets


def _host_links(matrix: _Matrix, gpus: list[str], nics: list[str], levels: dict[frozenset[str], int]) -> list[HostLink]:
    """The PCIe tree, by joining devices level by level. NVLink hides a pair's level; its NICs usually reveal it."""
    names = {label: f"gpu{i}" for i, label in enumerate(gpus)} | {label: f"nic{i}" for i, label in enumerate(nics)}
    top = dict(names)  # the highest part so far above each device
    joined, links, switches = UnionFind(matrix.labels), [], 0
    for level in range(_SYS):
        for pair in (pair for pair, found in levels.items() if found == level):
            joined.union(*pair)
        if _LEVELS[level] not in ("PIX", "PXB"):  # farther devices meet in the CPU, and not in a switch
            continue
        groups = ([label for label in names if label in group] for group in joined.to_sets())
        for group in sorted(groups, key=str):
            if len(children := dict.fromkeys(top[label] for label in group)) > 1:
                links += [HostLink(child, f"pcie{switches}") for child in children]
                top |= dict.fromkeys(group, f"pcie{switches}")
                switches += 1
    for a, b in combinations(gpus, 2):
        if _share_a_socket(matrix, a, b, levels):
            joined.union(a, b)
    sockets = {root: i for i, root in enumerate(dict.fromkeys(joined[gpu] for gpu in gpus))}
    device_under = {top[label]: label for label in names}
    return links + [HostLink(part, f"cpu{sockets.get(joined[label], 0)}") for part, label in device_under.items()]


def read_matrix(text: str) -> ImportResult:
    matrix = _first_matrix(text)
    gpus = [label for label in matrix.labels if label.startswith("GPU")]
    nics = [label for label in matrix.labels if label not in gpus]
    known = _relations(matrix)
    for a, b in combinations(gpus, 2):
        if frozenset((a, b)) not in known:
            line = matrix.row(a if a in matrix.rows else b).line
            raise ShardscopeError(
                f"Line {line}: how {a} and {b} are joined is unknown; neither row has a readable cell for the other."
            )
    levels = {pair: _LEVELS.index(cell) for pair, cell in known.items() if cell in _LEVELS}
    cells = {(i, j): known[frozenset((gpus[i], gpus[j]))] for i, j in combinations(range(len(gpus)), 2)}
    nearest = _nearest_nics(gpus, nics, levels)
    in_use = [nics[i] for i in dict.fromkeys(nearest) if i is not None]
    names = {name for name in _NAME.findall(text) if not name.startswith("Compute Capability")}
    models = {gpu_named(name) for name in names}
    found = FoundMachine(
        len(gpus),
        {pair: int(cell[2:]) for pair, cell in cells.items() if cell.startswith("NV") and int(cell[2:])},
        _host_links(matrix, gpus, in_use, levels),
        gpu=next(iter(models)) if len(models) == 1 else None,
    )
    short = [gpu for gpu in gpus if len(matrix.row(gpu).cells) < len(matrix.labels)]
    is_pair = len(gpus) == 2 and bool(found.pair_links)
    warnings, assumptions = [], []
    if short:
        warnings.append(
            "The matrix is truncated: "
            f"what the rows of {', '.join(short)} lack was filled in by symmetry where it could be."
        )
    if names and not found.gpu:
        warnings.append(
            f"The report names {', '.join(sorted(names))}, which is not one GPU of the catalog; choose the nearest."
        )
    if len(in_use) < len(nics):
        assumptions.append(
            f"Of the {len(nics)} NIC columns, which count ports and storage cards too, each GPU's nearest is used."
        )
    if is_pair:
        assumptions.append("Two GPUs may be bridged or on a switch; the bandwidth between them is the same.")
    facts = {
        "nics": len(nics),
        "nearest_nic": nearest,
        "pcie_levels": [[i, j, cell] for (i, j), cell in cells.items() if cell in _LEVELS],
        "switched_ambiguous": is_pair,
    }
    return found.reading("nvidia-smi-topo", facts, assumptions, warnings)


def detect_this_machine() -> ImportResult:
    program = shutil.which("nvidia-smi")
    if program is None:
        raise ShardscopeError(
            "This machine has no nvidia-smi, so there is nothing to detect. "
            "Run `nvidia-smi topo -m` on the GPU machine and paste its output."
        )
    outputs = []
    for arguments in (["-L"], ["topo", "-m"]):
        try:
            result = subprocess.run(
                [program, *arguments],
                capture_output=True,
                timeout=_DETECT_TIMEOUT_S,
                check=False,
                stdin=subprocess.DEVNULL,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ShardscopeError(f"nvidia-smi could not be run: {error}.") from error
        if result.returncode:
            raise ShardscopeError(
                f"nvidia-smi {' '.join(arguments)} failed: {decode(result.stdout + result.stderr).strip()[:300]}"
            )
        outputs.append(decode(result.stdout))
    return read_matrix("\n".join(outputs))


IMPORTER = Importer("`nvidia-smi topo -m`", looks_like_matrix, lambda text, _name: read_matrix(text))
