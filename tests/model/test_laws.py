"""What must hold of any scenario."""

import json

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from shardscope.model import Scenario, evaluate
from shardscope.model.cost.memory import parameters_held
from shardscope.model.engine.costing import costing_of
from shardscope.model.engine.explain import explain, figures_of
from shardscope.model.engine.timeline import timeline_of
from shardscope.model.formats.scenario_file import scenario_from_text, scenario_text
from shardscope.model.network.cluster import build_cluster
from shardscope.model.network.contention import Phase
from shardscope.model.network.parts import Element, element_name
from shardscope.model.scenario.records import cluster_of
from shardscope.model.workload.parameters import total_parameters, vocabulary_parameters
from shardscope.model.workload.shards import cut_into_shards

SYSTEMS = [
    ("dgx-1", 4),
    ("dgx-1v", 3),
    ("p40-server", 3),
    ("dgx-2", 2),
    ("dgx-a100", 5),
    ("dgx-h100", 40),
    ("gb200-nvl72", 2),
    ("mi300x-server", 3),
]
MODELS = ["llama3.1-8b", "mixtral-8x7b", "deepseek-v3", "gpt3-175b", "gpt-oss-120b"]
pick = st.sampled_from


@st.composite
def scenarios(draw, systems=SYSTEMS, moves=4):
    (preset, count), job = draw(pick(systems)), {}
    choices = {
        "kind": ["training", "training", "serving"],
        "tp": [1, 2, 4], "pp": [1, 2, 3], "dp": [1, 2, 4], "cp": [1, 1, 2], "ep": [1, 2, 4], "vpp": [1, 2],
        "zero": [0, 1, 2, 3], "zero_group": [None, None, 2], "global_batch": [4, 20, 64], "seq_len": [512, 4096],
        "recompute": ["none", "selective", "full"], "stack": ["classic", "standard", "tuned"],
        "schedule": ["1f1b", "gpipe"],
        "precision": ["bf16", "fp8", "fp32"], "sequence_parallel": [True, False], "batch": [1, 32],
        "batching": ["static", "continuous"], "rank_order": ["tp-cp-ep-dp-pp", "dp-pp-tp"],
    }  # fmt: skip
    job = {key: draw(pick(options)) for key, options in choices.items()}
    scenario = Scenario.from_dict(
        {"system": {"preset": preset, "count": count}, "model": {"preset": draw(pick(MODELS))}, "job": job}
    )
    assume(evaluate(scenario).runnable)
    for _ in range(draw(st.integers(0, moves))):
        scenario = scenario.move(
            draw(st.integers(0, scenario.job.ranks - 1)), draw(st.integers(0, cluster_of(scenario).devices - 1))
        )
    return scenario


@st.composite
def part_names(draw, scenario):
    wiring = cluster_of(scenario).wiring
    owner, unit, fabric = draw(st.integers(0, 1)), wiring.kinds[0], wiring.fabric
    sizes = {"part": len(unit.part_names), "link": len(unit.links), "leaf": fabric.leaves, "spine": fabric.spines}
    kind = draw(pick(["part", "part", *sizes]))
    return element_name(wiring, Element(kind, draw(st.integers(0, sizes[kind] - 1)), owner))


@given(scenarios())
def test_the_parts_sum_to_the_whole(scenario):
    figures = json.loads(json.dumps(evaluate(scenario).to_dict(), allow_nan=False))
    assert sum(figures["time_s"].values()) == pytest.approx(figures["step_time_s"])
    assert min(figures["time_s"].values()) >= 0
    memory = figures["memory"]
    assert (
        sum(size for key, size in memory.items() if key.endswith("bytes")) - memory["capacity_bytes"]
        == 2 * memory["total_bytes"]
    )
    assert 0 < figures["mfu"] < 1


@given(scenarios(moves=0))
def test_the_shards_add_up_to_the_model(scenario):
    costing = evaluate(scenario).detail.costing
    layout, shape, held = costing.shards.layout, scenario.model, parameters_held(costing.inputs[0])
    count = np.sum(held.dense) * layout.tp + np.sum(held.in_experts) * layout.ep * layout.expert_tp
    count -= vocabulary_parameters(shape, 1) * (shape.tied_embeddings and layout.pp > 1)
    # Norms, routers and latent projections are replicated over the tensor group.
    assert count == pytest.approx(total_parameters(shape), rel=1e-12 if layout.tp == 1 else 0.006)
    assert count >= total_parameters(shape) * (1 - 1e-12)


@settings(max_examples=80)
@given(st.data())
def test_no_link_carries_more_than_its_capacity(data):
    scenario = data.draw(scenarios())
    faults = {
        "failed": data.draw(st.lists(part_names(scenario), max_size=3)),
        "slowed": {data.draw(part_names(scenario)): 0.02},
    }
    report = evaluate(scenario.changed({"faults": faults}))
    assert report.runnable or report.problems
    assert report.detail.channel_load().max() <= 1 + 1e-9
    assert not report.detail.channel_bytes()[report.detail.cluster.bytes_per_s == 0].any()


@given(scenarios(systems=[("gb200-nvl72", 1)]), st.permutations(range(72)))
def test_exchanging_equivalent_gpus_changes_nothing(scenario, order):
    report = evaluate(scenario)
    moves = [[rank, order[gpu]] for rank, gpu in enumerate(report.detail.placement.tolist())]
    assert evaluate(scenario.changed({"placement": {"moves": moves}})).time_s == pytest.approx(report.time_s)


@settings(max_examples=100)
@given(st.data())
def test_slower_links_or_gpus_never_shorten_a_step(data):
    scenario = data.draw(scenarios())
    slowed = dict.fromkeys(
        data.draw(st.lists(part_names(scenario), min_size=1, max_size=4)), data.draw(pick([0.05, 0.5, 0.9]))
    )
    assert evaluate(scenario.changed({"faults": {"slowed": slowed}})).step_time_s >= evaluate(scenario).step_time_s * (
        1 - 1e-9
    )


@given(scenarios(moves=8))
def test_many_edits_equal_a_fresh_evaluation(scenario):
    edited = evaluate(scenario)
    for cache in (costing_of, cut_into_shards, build_cluster):
        cache.cache_clear()
    assert evaluate(Scenario.from_dict(scenario.to_dict())).to_dict() == edited.to_dict()


@given(scenarios(moves=8))
def test_patched_routes_equal_routing_from_scratch(scenario):
    detail = evaluate(scenario).detail
    for kind, routed in detail.timing.routed.items():
        phase = detail.costing.phases[kind]
        fresh = Phase(detail.cluster, phase.pattern, phase.members, phase.weights, detail.placement).at_base
        assert np.array(routed.topology) == pytest.approx(np.array(fresh.topology), rel=1e-9, abs=1e-20)


@given(st.data(), st.text(max_size=20))
def test_save_then_open_is_the_identity(data, title):
    scenario = data.draw(scenarios())
    names = [data.draw(part_names(scenario)) for _ in range(3)]
    scenario = scenario.changed(
        {
            "title": title,
            "faults": {"failed": names[:1], "slowed": {names[1]: 0.3}},
            "notes": [{"at": names[2], "text": title}],
        }
    )
    assert scenario_from_text(scenario_text(scenario)) == scenario


@settings(max_examples=60)
@given(scenarios())
def test_the_working_gives_the_reported_figure(scenario):
    report = evaluate(scenario.changed({"faults": {"slowed": {"u0/gpu1": 0.7}}}))
    figures = report.to_dict()
    for figure in figures_of(report):
        group, _, part = figure.partition(".")
        reported = figures[group][part or "total_bytes"] if isinstance(figures[group], dict) else figures[group]
        assert explain(report, figure).value == pytest.approx(reported, rel=1e-6), figure


@given(scenarios())
def test_the_timeline_runs_every_pass_once_and_never_two_at_a_time(scenario):
    timing = evaluate(scenario).detail.timing
    line, layout = timeline_of(timing), timing.costing.shards.layout
    assert len(line.stage) == line.micro_batches_shown * layout.pp * layout.vpp * (1 if scenario.job.is_serving else 2)
    for stage in range(layout.pp):
        assert np.all(line.start_s[line.stage == stage][1:] >= line.end_s[line.stage == stage][:-1])
