"""Pipeline schedules, played out. The figures are worked out by hand from each schedule's paper."""

import numpy as np
import pytest
from shardscope.model import evaluate, plan
from shardscope.model.engine.simulation import Pipeline, order_of
from shardscope.model.engine.timeline import timeline_of
from shardscope.model.workload.job import ParallelConfig
from shardscope.model.workload.schedules import SCHEDULES
from shardscope.model.workload.schedules.schedule import Pass

NAMES = [("1f1b", 1), ("1f1b", 2), ("gpipe", 1), ("zb-1p", 1), ("zb-2p", 1), ("zb-v", 2), ("dualpipe", 1)]


def pipeline(name, stages, vpp, microbatches, played=None):
    """F, B and W each take a third of a stage's time."""
    schedule = SCHEDULES[name]
    shares = np.outer([1, 2, 1, 1], np.ones(stages * vpp)) / 3 / vpp
    order = order_of(schedule, stages, vpp, played or microbatches, False)
    return Pipeline(order, shares, microbatches, schedule.overlaps_steps)


def total_s(played, *stage_s):
    return played.total_s(np.array(stage_s, dtype=float)[:, None])[0]


@pytest.mark.parametrize(
    ("name", "vpp", "bubble", "in_flight"),
    [
        ("gpipe", 1, 3 * 3, [16] * 4),  # (p − 1)(F + B + W)
        ("1f1b", 1, 3 * 3, [4, 3, 2, 1]),
        ("1f1b", 2, 3 * 3 / 2, [5.5, 4.5, 3.5, 2.5]),
        ("zb-1p", 1, 3 * 1, [4] * 4),  # (p − 1)(F + B − W)
        ("zb-2p", 1, 0, [8] * 4),
        ("zb-v", 2, 0, [4] * 4),
        ("dualpipe", 1, 1 * 2, [2.5] * 4),  # (p/2 − 1)(F&B + B − 3W), and p + 1 micro-batches on two chunks
    ],
)
def test_four_even_stages(name, vpp, bubble, in_flight):
    played = pipeline(name, 4, vpp, 16)
    assert total_s(played, 3, 3, 3, 3) == pytest.approx(16 * 3 + bubble)
    assert played.peak_in_flight(np.full(4 * vpp, 1 / vpp / SCHEDULES[name].copies)).tolist() == in_flight


def test_a_heavy_first_stage_hides_the_others_and_a_heavy_last_one_does_not():
    played = pipeline("1f1b", 2, 1, 2)
    # First: F, F, and by then the second stage has sent back the first gradient, but for one second; then B, B.
    assert total_s(played, 6, 3) == 2 + 3 + 4 + 4
    assert total_s(played, 3, 6) == 1 + 2 * 6 + 2


@pytest.mark.parametrize(("name", "vpp"), NAMES)
def test_every_pass_runs_once_at_any_size(name, vpp):
    for stages in (2, 4, 6) if name == "dualpipe" else (2, 3, 5):
        for microbatches in range(2, 14, 2 if name == "dualpipe" else 1):
            order = order_of(SCHEDULES[name], stages, vpp, microbatches, False)
            for kinds in [0], [1, 2], [1, 3]:
                chosen = np.isin(order.kind, kinds)
                done = np.sort(order.microbatch[chosen] * stages * vpp + order.chunk[chosen])
                assert done.tolist() == list(range(microbatches * stages * vpp))


@pytest.mark.parametrize(("name", "vpp"), NAMES)
def test_repeating_the_steady_state_equals_playing_it(name, vpp):
    for stage_s in np.random.default_rng(1).uniform(2, 4, (12, 4)):
        whole, repeated = (total_s(pipeline(name, 4, vpp, 202, played), *stage_s) for played in (202, 18))
        assert repeated == pytest.approx(whole, rel=0.01)


def test_a_long_step_with_uneven_chunks_keeps_its_waits(scenario_of):
    report = evaluate(scenario_of(pp=4, vpp=3, global_batch=400))
    program, stage_s = report.program, report.timing.stage_s["training"]
    assert program.pipeline.played < 100
    assert report.timing.pipeline_s == pytest.approx(program.pipeline_of(400).total_s(stage_s)[0], rel=1e-3)


def test_pipelines_played_side_by_side_equal_those_played_in_turn():
    played, stage_s = pipeline("zb-v", 4, 2, 8), np.random.default_rng(2).uniform(2, 4, (4, 40))
    in_turn = [total_s(played, *column) for column in stage_s.T]
    assert played.total_s(stage_s).tolist() == in_turn
    assert played.slowest(stage_s) == (max(in_turn), np.argmax(in_turn))


@pytest.mark.parametrize(("name", "vpp"), NAMES)
@pytest.mark.parametrize("microbatches", [4, 8, 32])
def test_the_planners_estimates_are_near_the_simulation(scenario_of, name, vpp, microbatches):
    report = evaluate(scenario_of(model="gpt3-175b", pp=4, tp=2, vpp=vpp, schedule=name, global_batch=microbatches))
    layout, schedule, stage_s = report.shards.layout, report.shards.schedule, report.timing.stage_s["training"]
    bubble_s = schedule.estimated_bubble_s(layout, stage_s.max(), stage_s.sum() - stage_s.max())
    tolerance = 0.01 if name in ("1f1b", "gpipe") else 0.1
    assert microbatches * stage_s.max() + bubble_s == pytest.approx(report.timing.pipeline_s, rel=tolerance)
    assert np.all(report.program.in_flight <= schedule.estimated_in_flight(layout, np.arange(4)))


def test_the_planner_allows_for_a_short_last_round():
    # Three other stages fill and drain in 3 / 2 s. The second chunk waits half a second for each of two missing.
    layout = ParallelConfig(pp=4, vpp=2, global_batch=6)
    assert SCHEDULES["1f1b"].estimated_bubble_s(layout, 1.0, 3.0) == 1.5 + 1.0


@pytest.mark.parametrize("name", ["zb-1p", "zb-v", "dualpipe"])
def test_a_plan_keeps_to_the_schedule(scenario_of, name):
    found = plan(scenario_of(count=2, schedule=name, pp=4, global_batch=16), pin=["pp"])
    assert {evaluate(each).shards.layout.schedule for each in found.best} == {name}
    assert ("would refuse all" in found.summary) == (name != "zb-v")  # which torchtitan runs


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_plan_under_any_schedule_may_drop_the_pipeline(scenario_of, name):
    found = plan(scenario_of(schedule=name, pp=4, global_batch=16))
    assert found.best
    assert all(evaluate(each).fits for each in found.best)


def test_it_matters_where_the_heavy_stage_stands(scenario_of):
    def step_s(gpu):
        slowed = {"faults": {"slowed": {f"u0/gpu{gpu}": 0.5}}}
        return evaluate(scenario_of(model="gpt3-175b", pp=8, global_batch=8, tables=slowed)).step_time_s

    assert step_s(0) < 0.85 * step_s(7)


@pytest.mark.parametrize(("name", "vpp"), NAMES)
def test_four_stages_on_one_gpu_have_no_bubble(scenario_of, name, vpp):
    together = {"placement": {"moves": [[1, 0], [2, 0], [3, 0]]}, "stack": {"microbatch_ms": 0}}
    report = evaluate(scenario_of(pp=4, vpp=vpp, schedule=name, tables=together))
    assert (report.time_s["bubble"], report.time_s["pp"], report.bottleneck.kind) == (0, 0, "shared_gpu")
    whole = evaluate(scenario_of(tables={"stack": together["stack"]}))
    assert report.time_s["compute"] == pytest.approx(whole.time_s["compute"])


def test_a_stage_may_hold_only_the_embedding_or_the_head(scenario_of):
    report = evaluate(scenario_of(pp=4, layers_per_stage=[0, 16, 16, 0]))
    assert [report.memory_use.of_device(gpu)["weights_bytes"] for gpu in (0, 3)] == [
        2 * 128256 * 4096,
        2 * (128256 * 4096 + 4096),
    ]
    assert report.time_s["compute"] == pytest.approx(16 * report.program.compute_s("training")[0, 1])
    assert report.shards.label(0) == "Stage 1"


def test_a_v_puts_both_ends_on_the_first_stage_and_dualpipe_doubles_the_weights(scenario_of):
    v, dual, plain = (evaluate(scenario_of(pp=4, schedule=name)) for name in ("zb-v", "dualpipe", "1f1b"))
    assert [v.shards.layers_label(stage) for stage in (0, 3)] == ["L0-3,28-31", "L12-15,16-19"]
    assert dual.memory_use.part_bytes("weights_bytes").sum() == 2 * plain.memory_use.part_bytes("weights_bytes").sum()
    assert "even number" in evaluate(scenario_of(pp=3, schedule="dualpipe")).problems[0]
    assert "no effect" in evaluate(scenario_of(pp=4, vpp=4, schedule="zb-1p")).warnings[0]


def test_the_weights_gradient_is_the_shortest_pass_and_recomputation_falls_to_the_inputs(scenario_of):
    def passes_s(**job):
        line = timeline_of(evaluate(scenario_of(pp=4, schedule="zb-1p", **job)).timing)
        kinds = Pass.FORWARD, Pass.INPUT_GRADIENT, Pass.WEIGHT_GRADIENT
        return [(line.end_s - line.start_s)[(line.kind == kind) & (line.stage == 1)][0] for kind in kinds]

    (forward, inputs, weights), recomputed = passes_s(), passes_s(recompute="full")
    assert weights < forward < inputs
    assert recomputed == pytest.approx([forward, inputs + forward, weights], rel=0.02)


def test_the_timeline_of_a_thousand_stages_is_small(scenario_of):
    model = {"preset": "gpt2", "layers": 1024}
    report = evaluate(scenario_of(count=128, model=model, pp=1024, global_batch=4096))
    assert len(timeline_of(report.timing).stage) == 2 * 4 * 1024
    assert report.program.in_flight[[0, 500, -1]].tolist() == [1024, 524, 1]
