import io
import shutil
from pathlib import Path

import networkx as nx
import pytest
from shardscope.model import Scenario, budget, evaluate, load, save, topology_graph
from shardscope.model.core.records import write_record
from shardscope.model.formats.graph import graphml_bytes
from shardscope.model.formats.own_catalog import catalog_complaints, save_own
from shardscope.model.hardware.builder import Choices, build_machine
from shardscope.model.hardware.machine import find_machine, machine_ids
from shardscope.model.present.lessons.library import find_lesson

FORMATS = Path(__file__).parent / "formats"


def built(style, gpu="a100"):
    machine = write_record(build_machine(Choices("Mine", gpu, 4, style, 2, 200)))
    return Scenario.from_dict({"system": {"machine": machine}, "model": {"preset": "gpt2"}, "job": {"tp": 4}})


def test_poorer_wiring_costs_more():
    switch, pairs, pcie = (evaluate(built(style)).time_s["tp"] for style in ("switch", "pairs", "pcie"))
    assert switch < pairs <= pcie
    assert evaluate(built("mesh")).time_s["tp"] < pairs


def test_the_slower_box_of_a_mixed_cluster_sets_the_pace(scenario_of):
    fast, slow = (evaluate(scenario_of(system, 2, tp=8, dp=2)) for system in ("dgx-h100", "dgx-a100"))
    mixed = evaluate(scenario_of(tables={"system": {"others": [{"preset": "dgx-a100"}]}}, tp=8, dp=2))
    assert fast.step_time_s < mixed.step_time_s == pytest.approx(slow.step_time_s, rel=0.1)
    assert "A100" in mixed.bottleneck.text


def test_a_stored_catalog_opens_whole_and_its_scenarios_outlive_it(data_folder, tmp_path):
    shutil.copytree(FORMATS / "catalog-1", data_folder)
    assert (catalog_complaints(), machine_ids()[-1]) == ([], "bench")
    (step,) = find_lesson("replicas").checked().steps
    assert step.standing(report := evaluate(step.solution)).is_met
    assert (report.memory["capacity_bytes"], report.scenario.model.kv_heads) == (48 * 2**30, 2)
    save(step.solution, tmp_path / "s.shardscope")
    shutil.rmtree(data_folder)
    assert load(tmp_path / "s.shardscope") == step.solution


def test_a_stored_scenario_with_its_own_machine_opens_whole():
    scenario = load(FORMATS / "format-1-own-machine.shardscope")
    assert (scenario.system.hosts[2], scenario.system.calibration.latency, scenario.measured.gpus) == ("gamma", 1.5, 4)
    assert (budget(scenario).figures["gpus"], evaluate(scenario).fits) == (16, True)


def test_saving_never_overwrites_and_a_broken_file_is_only_left_out(data_folder):
    machine = build_machine(Choices("../Mine", "h100", 4, "switch", 1, 400))
    first, second = save_own("systems", machine), save_own("systems", machine)
    assert (first.parent, second.name) == (data_folder / "systems", "mine-2.toml")
    second.write_text("gpu = ")
    assert (find_machine("mine"), "mine-2" in machine_ids()) == (machine, False)
    assert "mine-2.toml" in catalog_complaints()[0]


def test_graphml_holds_the_whole_topology(scenario_of):
    rack = scenario_of("gb200-nvl72", model=None)
    graph = nx.read_graphml(io.BytesIO(graphml_bytes(rack)))
    assert nx.utils.edges_equal(graph.edges, topology_graph(rack).edges)
    assert sum(links for a, b, links in graph.edges(data="links") if "nvswitch" in a + b) == 1296
