"""The inputs beside this file are made up for these tests."""

import random
import re
from pathlib import Path

import pytest
from shardscope.model import ShardscopeError, evaluate, placement_table, plan, topology_graph
from shardscope.model.analysis.adapt import with_kind
from shardscope.model.formats.importers.nvidia_smi import detect_this_machine
from shardscope.model.formats.opening import blank_scenario, read_file, recognise
from shardscope.model.network.collectives import Collective
from shardscope.model.present.diagram.diagram import diagram_of
from shardscope.model.scenario.records import cluster_of
from shardscope.model.workload.totals import total_parameters

INPUTS = Path(__file__).parent / "inputs"
STORED = sorted((Path(__file__).parent / "formats").glob("*.shardscope"))
ODD_WORDS = [
    "",
    "0",
    "-1",
    "1e999",
    "9" * 30,
    "null",
    "NV99",
    "[",
    '"',
    "$(",
    "\x00",
    "nan",
    "é<&>",
    "[1-99999999]",
    "²",
]


def text_of(name):
    return (INPUTS / name).read_text()


def imported(text, onto=None, **answers):
    reading, onto = recognise(text.encode()), onto or blank_scenario()
    guesses = {question.key: question.guess for question in reading.asked(onto)}
    return reading.apply(onto, guesses | answers).scenario


def nvlinks_between_gpus(scenario):
    edges = topology_graph(scenario).edges(data="links")
    return {(int(a[6:]), int(b[6:])): links for a, b, links in edges if "gpu" in a and "gpu" in b}


def test_a_matrix_becomes_a_system_like_any_other(scenario_of):
    machine = imported(text_of("pairs.txt"), scenario_of(model="gpt2", tp=2), gpu="rtx-a6000")
    assert nvlinks_between_gpus(machine) == {(0, 1): 4, (2, 3): 4}
    assert evaluate(machine.move(1, 2)).step_time_s > evaluate(machine).step_time_s
    assert evaluate(plan(machine.changed({"system": {"count": 3}})).best[0]).gpus > 4


def test_a_matrix_does_not_guess_its_gpu():
    with pytest.raises(ShardscopeError, match="--gpu"):
        recognise(text_of("pairs.txt").encode()).apply(blank_scenario(), {})


def test_the_cube_mesh_is_drawn_alike_under_any_numbering(scenario_of):
    links, order = nvlinks_between_gpus(scenario_of("dgx-1v")), random.Random(3).sample(range(8), 8)

    def cell(a, b):
        count = links.get((min(a, b), max(a, b)))
        return "X" if a == b else f"NV{count:g}" if count else "SYS"

    rows = [f"GPU{i} " + " ".join(cell(a, b) for b in order) for i, a in enumerate(order)]
    machine = imported("\n".join([" " + " ".join(f"GPU{i}" for i in range(8)), *rows]), gpu="v100")
    rects = diagram_of(cluster_of(machine)).device_rects
    assert (len(set(rects[:, 0])), len(set(rects[:, 1]))) == (4, 2)
    assert sum(nvlinks_between_gpus(machine).values()) == 24


def test_nccl_xml_names_its_own_gpu_and_nic():
    machine = recognise(text_of("two-gpus.xml").encode()).apply(blank_scenario(), {}).scenario
    assert (machine.system.box.gpu, machine.system.box.nic_gbps) == ("a100-pcie", 200)
    assert nvlinks_between_gpus(machine) == {(0, 1): 12}


@pytest.mark.parametrize("case", [str, str.lower])
def test_slurm_gives_leaves_and_host_names(scenario_of, case):
    cluster = imported(case(text_of("topology.conf")), scenario_of(tp=8, dp=6))
    assert (cluster.system.count, cluster.system.fabric.leaf_sizes) == (6, (3, 3))
    assert [row[1] for row in placement_table(cluster).rows[::8]] == [*(f"node0{i}" for i in range(1, 6)), "spare"]


def test_a_config_is_exact_to_the_parameter():
    layer = 2 * 1024 * 1024 + 2 * 1024 * 256 + 3 * 1024 * 2816 + 2 * 1024
    model = read_file(INPUTS).apply(blank_scenario(), {}).scenario.model
    assert total_parameters(model) == 12 * layer + 2 * 32000 * 1024 + 1024


def test_quantised_weights_set_the_precision_of_a_later_serving_job():
    config = text_of("config.json").replace("{", '{"quantization_config": {"quant_method": "awq", "bits": 4},')
    serving = with_kind(imported(config), "serving").scenario
    assert (serving.job.precision, evaluate(with_kind(serving, "training").scenario).runnable) == ("int4", True)


def test_a_code_fence_around_a_paste_is_ignored():
    assert imported(f"```json\n{text_of('config.json')}```\n") == imported(text_of("config.json"))


def test_a_script_is_read_and_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenario = imported(text_of("train.sh"))
    job = scenario.job
    assert (scenario.model.layers, job.tp, job.pp, job.dp, job.micro_batch, job.global_batch) == (24, 2, 2, 4, 2, 64)
    assert not list(tmp_path.iterdir())


def test_calibration_brings_the_curve_to_the_measured_points():
    def worst_error(scenario):
        collective = Collective(cluster_of(scenario), list(range(8)), "all_reduce")
        times_us = (
            (min(collective.time_s(size, name) for name in collective.algorithms) * 1e6, measured)
            for size, measured in scenario.measured.points
            if size >= 2**24
        )
        return max(abs(predicted / measured - 1) for predicted, measured in times_us)

    assert worst_error(imported(text_of("all-reduce.txt"), calibrate="no")) > 0.4
    assert worst_error(imported(text_of("all-reduce.txt"), calibrate="yes")) < 0.1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (text_of("pairs.txt").replace("NV4", "XGMI"), r"Line \d: how GPU0 and GPU1"),
        (text_of("config.json").replace("llama", "t5"), "t5"),
        ('<!DOCTYPE s [<!ENTITY a "aaaa">]><system>&a;</system>', "(?i)entit"),
        ("<system>" + "<pci>" * 5000, "32 levels"),
        ("SwitchName=s Nodes=n[1-999999999999]", "131,072"),
        ('{"a":' * 100_000, "nest"),
        (" " * 2**25, "MiB"),
        ("Dear colleague,", "none of the things"),
    ],
    ids=["pair", "family", "entity", "deep-xml", "hosts", "deep-json", "huge", "prose"],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(ShardscopeError, match=cause):
        recognise(text.encode())


def mutated(text, pick):
    pieces = re.split(r"([\w.]+|\n)", text)
    for _ in range(pick.randint(1, 3)):
        at, other = pick.randrange(len(pieces)), pick.choice(pieces)
        pieces[at : at + pick.choice([1, 1, 1, 6])] = [pick.choice([other, other, *pick.sample(ODD_WORDS, 2)])]
    return "".join(pieces)[: pick.choice([None, None, None, pick.randrange(len(text))])]


@pytest.mark.parametrize("path", [*sorted(INPUTS.iterdir()), *STORED], ids=lambda path: path.name)
def test_a_mutated_input_gives_a_result_or_a_refusal(path, scenario_of):
    pick, outcomes = random.Random(path.name), set()
    for _ in range(250):
        try:
            evaluate(imported(mutated(path.read_text(), pick), scenario_of(model="gpt2"))).to_dict()
            outcomes.add("result")
        except ShardscopeError:
            outcomes.add("refusal")
    assert outcomes == {"result", "refusal"}


def test_detecting_runs_the_local_nvidia_smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ShardscopeError, match="no nvidia-smi"):
        detect_this_machine()
    listing = "".join(f"GPU {i}: NVIDIA RTX A6000 (UUID: GPU-{i})\n" for i in range(4))
    program = tmp_path / "nvidia-smi"
    program.write_text(f"#!/bin/sh\nif [ $1 = -L ]; then echo '{listing}'; else echo '{text_of('pairs.txt')}'; fi\n")
    program.chmod(0o755)
    assert detect_this_machine().apply(blank_scenario(), {}).scenario.system.box.gpu == "rtx-a6000"
