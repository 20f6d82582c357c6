"""What must hold of any scenario."""

import json

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from shardscope.model import Scenario, evaluate
from shardscope.model.cost.memory import Memory
from shardscope.model.cost.parameters import parameters_held
from shardscope.model.engine.evaluator import Evaluator
from shardscope.model.engine.explain import explain, figures_of
from shardscope.model.engine.timeline import timeline_of
from shardscope.model.formats.scenario_file import scenario_from_text, scenario_text
from shardscope.model.network.parts import Element, element_name
from shardscope.model.scenario.edits import dropped
from shardscope.model.scenario.records import cluster_of
from shardscope.model.workload.frameworks import FRAMEWORK_NAMES
from shardscope.model.workload.job import ParallelConfig
from shardscope.model.workload.layers.embedding import vocabulary_parameters
from shardscope.model.workload.schedules.schedule import Pass
from shardscope.model.workload.totals import total_parameters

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
        "tp": [1, 2, 4], "pp": [1, 2, 3, 4], "dp": [1, 2, 4], "cp": [1, 1, 2], "ep": [1, 2, 4], "vpp": [1, 2],
        "zero": [0, 1, 2, 3], "zero_group": [None, None, 2], "global_batch": [4, 20, 64], "seq_len": [512, 4096],
        "recompute": ["none", "selective", "full"], "stack": ["classic", "standard", "tuned"],
        "schedule": ["1f1b", "1f1b", "gpipe", "zb-1p", "zb-2p", "zb-v", "dualpipe"],
        "precision": ["bf16", "fp8", "fp32"], "sequence_parallel": [True, False], "batch": [1, 32],
        "batching": ["static", "continuous"], "rank_order": ["tp-cp-ep-dp-pp", "dp-pp-tp"],
        "framework": [None, None, *FRAMEWORK_NAMES], "finetune": ["full", "full", "lora", "qlora"],
        "optimizer": ["adam", "adam", "adam-8bit", "muon"], "dispatcher": ["alltoall", "deepep"],
        "offload": [[], [], [], ["optimizer"], ["weights", "activations"]],
        "features": [[], ["chunked_loss", "ep_overlap", "part_graph"], ["unfused_norm", "step_in_backward"]],
    }  # fmt: skip
    job = {key: value for key, options in choices.items() if (value := draw(pick(options))) is not None}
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
def test_every_figure_is_sane(scenario):
    figures = json.loads(json.dumps(evaluate(scenario).to_dict(), allow_nan=False))
    assert min(figures["time_s"].values()) >= 0
    memory = figures["memory"]
    assert sum(memory[part] for part in Memory._fields) == memory["total_bytes"]
    assert 0 < memory["runtime_bytes"] <= memory["reserve_bytes"]
    assert 0 < figures["mfu"] < 1


@given(scenarios(moves=0))
def test_the_shards_add_up_to_the_model(scenario):
    program = evaluate(scenario).program
    layout, shape, held = program.shards.layout, scenario.model, parameters_held(program.inputs[0])
    count = np.sum(held.dense) * layout.tp + np.sum(held.in_experts) * layout.ep * layout.expert_tp
    copies, ends_meet = program.shards.schedule.copies, layout.pp == 1 or layout.schedule in ("zb-v", "dualpipe")
    if shape.tied_embeddings and not ends_meet:
        count -= vocabulary_parameters(shape, ParallelConfig())
    count /= copies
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
    assert report.link_loads.busy_share().max() <= 1 + 1e-9
    assert not report.link_loads.bytes_per_s()[report.cluster.bytes_per_s == 0].any()


@given(scenarios(systems=[("gb200-nvl72", 1)]), st.permutations(range(72)))
def test_exchanging_equivalent_gpus_changes_nothing(scenario, order):
    report = evaluate(scenario)
    moves = [[rank, order[gpu]] for rank, gpu in enumerate(report.placement.tolist())]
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


@settings(max_examples=150)
@given(st.data())
def test_a_failure_never_shortens_a_step(data):
    scenario = data.draw(scenarios())
    failed = data.draw(st.lists(part_names(scenario), min_size=1, max_size=3))
    healthy, broken = evaluate(scenario), evaluate(scenario.changed({"faults": {"failed": failed}}))
    assume(broken.runnable and not broken.loss_text)  # the replica that is lost may have been the slowest
    assert broken.step_time_s >= healthy.step_time_s * (1 - 1e-9)
    assert broken.tokens_per_s <= healthy.tokens_per_s * (1 + 1e-9)


@settings(max_examples=80)
@given(st.data())
def test_a_result_does_not_depend_on_the_edits_before_it(data):
    scenario, evaluator = data.draw(scenarios()), Evaluator()
    for _ in range(5):
        rank, gpu = data.draw(st.integers(0, scenario.job.ranks - 1)), data.draw(st.integers(0, 23))
        edited = evaluator.evaluate(scenario := dropped(scenario, np.array([rank]), np.array([gpu]), gpu % 3 == 0))
    fresh = Evaluator().evaluate(Scenario.from_dict(scenario.to_dict()))
    assert edited.to_dict() == fresh.to_dict()
    assert np.array_equal(edited.link_loads.bytes_per_s(), fresh.link_loads.bytes_per_s())


@given(st.data())
def test_a_second_job_never_speeds_up_the_first_and_no_link_is_overloaded(data):
    scenario = data.draw(scenarios())
    gpus = data.draw(st.lists(st.integers(0, 23), min_size=4, max_size=4, unique=True))
    job = {"dp": 4, "zero": 3, "seq_len": 128}
    second = {"model": {"preset": "llama3.1-8b"}, "job": job, "placement": {"moves": list(enumerate(gpus))}}
    together = evaluate(scenario.changed({"jobs": [second]}))
    assert together.step_time_s >= evaluate(scenario).step_time_s * (1 - 1e-9)
    assert together.neighbours["step_time_alone_s"] == evaluate(scenario).step_time_s
    assert together.link_loads.busy_share().max() <= 1 + 1e-9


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
def test_the_derivation_gives_the_reported_figure(scenario):
    report = evaluate(scenario.changed({"faults": {"slowed": {"u0/gpu1": 0.7}}}))
    figures = report.to_dict()
    for figure in figures_of(report):
        group, _, part = figure.partition(".")
        reported = figures[group][part or "total_bytes"] if isinstance(figures[group], dict) else figures[group]
        assert explain(report, figure).value == pytest.approx(reported, rel=1e-6), figure


@settings(max_examples=100)
@given(scenarios())
def test_the_timeline_is_the_step(scenario):
    """Each pass runs once, no GPU runs two at a time, and the last ends where the step does."""
    report = evaluate(scenario)
    line, layout = timeline_of(report.timing), report.shards.layout
    assert (line.kind == Pass.FORWARD).sum() == line.microbatches_shown * layout.pp * layout.vpp
    gpus = report.placement[report.shards.mesh.dense[:, line.replica]].reshape(layout.pp, -1)
    for gpu in np.unique(gpus):
        here = (gpus == gpu).any(axis=1)[line.stage]
        assert np.all(line.start_s[here][1:] >= line.end_s[here][:-1] * (1 - 1e-12))
    if not scenario.job.is_serving:
        longest_s = (line.end_s - line.stage_start_s[line.stage]).max()
        assert longest_s + line.cut_s + line.tail_s == pytest.approx(report.step_time_s)
