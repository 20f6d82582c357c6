"""Slurm's topology.conf or topology.yaml, as a cluster's fabric and host names."""

import re
from itertools import groupby
from typing import Any, NamedTuple

import networkx as nx

from ...analysis.adapt import Adapted, with_system
from ...core.errors import ShardscopeError, nearest_choice, quoted
from ...core.records import write_record
from ...core.units import plural
from ...hardware.builder import GPUS_IN_A_TRAY, Choices, build_machine
from ...hardware.gpu import find_gpu
from ...hardware.machine import find_machine, machine_ids
from ...present.inspection.sections import Row
from ...scenario.records import Scenario
from .gpu_names import gpu_question
from .host_lists import MAX_NAMES, expand_host_list
from .reading import Answers, Importer, ImportResult, Question
from .yaml_tree import parse_yaml

_KEYS = ("switchname", "switches", "nodes", "linkspeed", "blockname", "blocksizes", "blocklevels", "level")
_SHOWN_KEYS = ("blockindex", "blocksize")  # `scontrol show topology` adds them
_START = re.compile(r"^[ \t]*(?:switchname|blockname|ringname|blocksizes)[ \t]*=", re.IGNORECASE | re.MULTILINE)
_YAML = re.compile(r"^[ \t]*(?:-[ \t]*topology|cluster_default):", re.MULTILINE)
_OPEN_SYSTEM = "open"


class _Entry(NamedTuple):
    line: int
    name: str
    nodes: list[str]
    switches: list[str]


def looks_like_slurm(text: str) -> bool:
    return bool(_START.search(text) or _YAML.search(text))


def _keys(line: str) -> dict[str, str]:
    keys = {}
    for word in re.sub(r" ?=(?: (?!\w+=))?", "=", " ".join(line.split())).split():
        key, equals, value = word.partition("=")
        if key.lower() == "ringname":
            raise ShardscopeError("Ring topologies (RingName) are not supported.")
        if not equals or key.lower() not in (*_KEYS, *_SHOWN_KEYS):
            raise ShardscopeError(f"Unknown key {quoted(key)}. {nearest_choice(key, _KEYS)}")
        keys[key.lower()] = value.strip('"').replace("(null)", "")
    if "level" in keys and "switches" in keys:  # `scontrol show topology` also lists all the nodes beneath a switch
        keys.pop("nodes", None)
    return keys


def _entries(text: str) -> tuple[dict[str, list[_Entry]], list[int]]:
    """The switches and the blocks, and the block sizes."""
    entries: dict[str, list[_Entry]] = {"switchname": [], "blockname": []}
    sizes, room, pending = [], MAX_NAMES, ""
    for number, whole in enumerate(text.split("\n"), 1):
        line, pending = pending + whole.partition("#")[0].rstrip(), ""
        if line.endswith("\\"):
            pending = line[:-1]
        if pending or not re.match(r"\s*(?:switch|block|ring|nodes|linkspeed)\w*\s*=", line, re.IGNORECASE):
            continue  # a prompt or a remark around a paste
        try:
            keys = _keys(line)
            if "blocksizes" in keys:
                if not re.fullmatch(r"[0-9]{1,6}(,[0-9]{1,6})*", keys["blocksizes"]):
                    raise ShardscopeError("BlockSizes must be a list of numbers.")
                sizes = [int(size) for size in keys["blocksizes"].split(",")]
            kind = next((kind for kind in entries if keys.get(kind)), None)
            if kind is None and {"nodes", "switches"} & set(keys):
                raise ShardscopeError("The line has no SwitchName or BlockName.")
            if kind == "switchname" and ("nodes" in keys) == ("switches" in keys):
                raise ShardscopeError("A switch needs either Nodes or Switches, and not both.")
            if kind:
                nodes, switches = (expand_host_list(keys.get(key, ""), room) for key in ("nodes", "switches"))
                room -= len(nodes) + len(switches) + 1
                entries[kind].append(_Entry(number, keys[kind], nodes, switches))
        except ShardscopeError as error:
            raise ShardscopeError(f"Line {number}: {error}") from error
    return entries, sizes


def _first_homes(entries: list[_Entry], noun: str) -> tuple[dict[str, list[str]], list[str]]:
    """Each node under the first entry that lists it, with a warning if there are others."""
    home: dict[str, str] = {}
    members: dict[str, list[str]] = {}
    repeated = []
    for entry in entries:
        if entry.name in members:
            raise ShardscopeError(f"Line {entry.line}: {quoted(entry.name)} is defined twice.")
        members[entry.name] = [
            node for node in dict.fromkeys(entry.nodes) if home.setdefault(node, entry.name) == entry.name
        ]
        repeated += [node for node in entry.nodes if home[node] != entry.name]
    if not home:
        raise ShardscopeError("The file lists no nodes.")
    warnings = []
    if repeated:
        count = plural(len(set(repeated)), "node")
        warnings.append(f"{count} on several {noun}, like {quoted(repeated[0])}: each keeps its first.")
    return {name: nodes for name, nodes in members.items() if nodes}, warnings


def _switch_graph(entries: list[_Entry]) -> "nx.DiGraph[str]":
    """With an edge from each switch to those beneath it."""
    graph = nx.DiGraph()
    graph.add_nodes_from(entry.name for entry in entries)
    for entry in entries:
        if missing := [child for child in entry.switches if child not in graph]:
            raise ShardscopeError(f"Line {entry.line}: the switch {quoted(missing[0])} is never defined.")
        graph.add_edges_from((entry.name, child) for child in entry.switches)
    if not nx.is_directed_acyclic_graph(graph):
        name = nx.find_cycle(graph)[0][0]
        raise ShardscopeError(
            f"Line {next(e.line for e in entries if e.name == name)}: the switch {quoted(name)} is beneath itself."
        )
    return graph


def _tree(entries: list[_Entry]) -> ImportResult:
    leaves, warnings = _first_homes(entries, "leaves")
    graph = _switch_graph(entries)
    if not nx.is_weakly_connected(graph):
        warnings.append(
            "The switches are disconnected. Slurm would not run a job across the parts; here they are joined above."
        )
    pods = nx.utils.UnionFind(leaves)
    for parent in graph:
        pods.union(*(child for child in graph[parent] if child in leaves))
    levels = nx.dag_longest_path_length(graph) + 1
    place = {pod: index for index, pod in enumerate(dict.fromkeys(pods[leaf] for leaf in leaves))}
    order = sorted(leaves, key=lambda leaf: place[pods[leaf]])
    pod_sizes = [len(list(members)) for _, members in groupby(order, key=pods.__getitem__)] if levels > 2 else []
    hosts = [node for leaf in order for node in leaves[leaf]]

    def apply(scenario: Scenario, answers: Answers) -> Adapted:
        box = {key: value for key, value in scenario.to_dict()["system"].items() if key in ("preset", "machine")}
        if answers["node"] != _OPEN_SYSTEM:
            box = {"preset": answers["node"]}
        elif scenario.system.box.hosts > 1 or scenario.system.box.superpod:
            raise ShardscopeError(
                "A node of a tree is one box, but the open system is not made of single boxes: choose the kind of node."
            )
        fabric = {"leaf_sizes": [len(leaves[leaf]) for leaf in order], "pod_sizes": pod_sizes}
        return with_system(scenario, box | {"count": len(hosts), "hosts": hosts, "fabric": fabric})

    facts = {
        "plugin": "tree",
        "nodes": len(hosts),
        "switches": len(graph),
        "levels": levels,
        "roots": sum(not graph.in_degree(name) for name in graph),
    }
    boxes = [
        (name, machine.name)
        for name in machine_ids()
        if (machine := find_machine(name)).hosts == 1 and not machine.superpod
    ]
    question = Question("node", "Each node is", _OPEN_SYSTEM, ((_OPEN_SYSTEM, "A box of the open system"), *boxes))
    assumption = (
        "The file gives no rates or rails. Each of its leaves stands for one leaf on every rail, "
        "under a non-blocking fabric."
    )
    rows = [
        Row("Nodes", f"{len(hosts):,}"),
        Row("Switches", f"{len(graph):,}, in {plural(levels, 'level')}; {len(leaves):,} have nodes"),
    ]
    summary = f"A Slurm tree of {plural(len(hosts), 'node')}"
    return ImportResult("slurm-topology", summary, facts, apply, rows, [assumption], warnings, [question])


def _blocks(entries: list[_Entry], sizes: list[int]) -> ImportResult:
    blocks, warnings = _first_homes(entries, "blocks")
    ordered = sorted(blocks.values(), key=len, reverse=True)
    hosts = [node for nodes in ordered for node in nodes]

    def apply(scenario: Scenario, answers: Answers) -> Adapted:
        runs: list[dict[str, Any]] = []
        for trays, alike in groupby(ordered, key=len):
            gpus = trays * answers["gpus_per_node"]
            name = f"{gpus}-GPU {find_gpu(answers['gpu']).name} block"
            choices = Choices(name, answers["gpu"], gpus, "switch", gpus, answers["nic_gbps"], trays)
            runs.append({"machine": write_record(build_machine(choices)), "count": len(list(alike))})
        return with_system(scenario, runs[0] | {"others": runs[1:], "hosts": hosts})

    facts = {
        "plugin": "block",
        "nodes": len(hosts),
        "switches": 0,
        "levels": 1,
        "blocks": len(entries),
        "block_sizes": sizes,
    }
    questions = [
        gpu_question(None, "gb200"),
        Question("gpus_per_node", "GPUs in each node", GPUS_IN_A_TRAY),
        Question("nic_gbps", "NIC rate in Gb/s", 400),
    ]
    rows = [
        Row("Nodes", f"{len(hosts):,}"),
        Row("Blocks", f"{len(blocks):,}, of {', '.join(map(str, dict.fromkeys(map(len, ordered))))} nodes"),
    ]
    assumption = "Each block is one NVLink domain, with a NIC for every GPU, under a non-blocking fabric."
    summary = f"{plural(len(blocks), 'Slurm block')} with {plural(len(hosts), 'node')}"
    return ImportResult("slurm-topology", summary, facts, apply, rows, [assumption], warnings, questions)


def _yaml_entries(items: Any, key: str, text: str) -> list[_Entry]:
    if not isinstance(items, list) or not all(
        isinstance(item, dict) and isinstance(item.get(key), str) for item in items
    ):
        raise ShardscopeError(f"The topology needs a list in which each item has a {key} with its name.")
    lines = {
        found[1]: number
        for number, line in enumerate(text.split("\n"), 1)
        if (found := re.search(rf"{key}: *(\S+)", line))
    }
    entries, room = [], MAX_NAMES
    for item in items:
        listed = (item.get(name, "") for name in ("nodes", "children"))
        nodes, switches = (
            expand_host_list(each if isinstance(each, str) else ",".join(map(str, each)), room) for each in listed
        )
        if key == "switch" and bool(nodes) == bool(switches):
            raise ShardscopeError(f"The switch {quoted(item[key])} needs either nodes or children, and not both.")
        room -= len(nodes) + len(switches) + 1
        entries.append(_Entry(lines.get(item[key], 1), item[key], nodes, switches))
    return entries


def _read_yaml(text: str) -> ImportResult:
    listed = [item for document in parse_yaml(text) if isinstance(document, list) for item in document]
    if not (topologies := [item for item in listed if isinstance(item, dict)]):
        raise ShardscopeError("Slurm's topology.yaml must be a list of topologies.")
    chosen = next((each for each in topologies if str(each.get("cluster_default")).lower() == "true"), topologies[0])
    name, tree, block = quoted(chosen.get("topology", "")), chosen.get("tree"), chosen.get("block")
    if isinstance(tree, dict):
        reading = _tree(_yaml_entries(tree.get("switches"), "switch", text))
    elif isinstance(block, dict):
        sizes = [int(size) for size in re.findall(r"\b[0-9]{1,6}\b", str(block.get("block_sizes", "")))]
        reading = _blocks(_yaml_entries(block.get("blocks"), "block", text), sizes)
    else:
        raise ShardscopeError(
            f"The topology {name} is neither a tree nor blocks; flat, ring and torus3d are not supported."
        )
    if len(topologies) > 1:
        reading.assumptions.append(f"Of its {len(topologies)} topologies, the default one is read: {name}.")
    return reading


def _read_topology(text: str, _name: str) -> ImportResult:
    if not _START.search(text):
        return _read_yaml(text)
    if included := re.search(r"^[ \t]*include[ \t]+(\S+)", text, re.IGNORECASE | re.MULTILINE):
        raise ShardscopeError(
            f"The file includes {quoted(included[1])}, which is not read. `scontrol show topology` has it all."
        )
    entries, sizes = _entries(text)
    switches, blocks = entries.values()
    if switches and blocks:
        raise ShardscopeError(
            f"Line {max(switches[0].line, blocks[0].line)}: the file mixes switches and blocks; "
            "Slurm uses one or the other."
        )
    return _tree(switches) if switches else _blocks(blocks, sizes)


IMPORTER = Importer("Slurm's topology", looks_like_slurm, _read_topology)
