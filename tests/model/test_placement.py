"""Every bandwidth comes from the placement."""

import numpy as np
import pytest
from shardscope.model import ShardscopeError, evaluate
from shardscope.model.analysis.adapt import with_count, with_model, with_system_preset
from shardscope.model.scenario.carrying import block_carry_of, carry_of
from shardscope.model.scenario.edits import dropped, with_boundary, with_default_placement
from shardscope.model.scenario.records import placed_shards
from shardscope.model.workload.model_table import read_shape


@pytest.fixture
def nine_boxes(scenario_of):
    return scenario_of("dgx-h100", 9, "llama3.1-70b", tp=8, pp=4, dp=2)


def placement(scenario):
    return evaluate(scenario).placement.tolist()


def test_a_rank_in_the_idle_box_slows_the_step_and_names_its_nic(nine_boxes):
    stray = evaluate(nine_boxes.move(3, 64))
    assert stray.step_time_s > 1.2 * evaluate(nine_boxes).step_time_s
    assert (stray.bottleneck.kind, stray.bottleneck.where) == ("tp", "u8/nic0")
    assert "50 GB/s NIC" in stray.bottleneck.text


def test_a_swap_inside_a_box_changes_little(nine_boxes):
    assert evaluate(nine_boxes.swap(1, 6)).step_time_s == pytest.approx(evaluate(nine_boxes).step_time_s, rel=0.01)


def test_the_same_move_inside_a_rack_is_free(scenario_of):
    rack = scenario_of("gb200-nvl72", 1, "llama3.1-70b", tp=8, pp=4, dp=2)
    assert evaluate(rack.move(3, 64)).step_time_s == pytest.approx(evaluate(rack).step_time_s, rel=1e-9)


def test_two_shards_on_one_gpu_share_its_memory_and_time(nine_boxes):
    alone, shared = evaluate(nine_boxes), evaluate(nine_boxes.move(1, 0))
    assert (shared.memory["gpu"], shared.memory["weights_bytes"]) == (0, 2 * alone.memory["weights_bytes"])
    assert shared.time_s["compute"] > 1.8 * alone.time_s["compute"]
    assert shared.bottleneck.kind == "shared_gpu"


def test_a_swap_between_boxes_slows_only_its_two_tensor_groups(nine_boxes):
    reach = evaluate(nine_boxes.swap(3, 12)).timing.traffic.routed["tp"].topology
    rates = 1e-9 / np.maximum(reach.nvlink_s_per_byte, reach.other_s_per_byte)
    assert rates == pytest.approx([47, 47] + [370.8] * 6)


def test_groups_that_share_a_link_share_its_rate(scenario_of):
    def seconds_a_byte(dp):
        pairs = scenario_of(
            "p40-server", model="gpt2", tp=2, dp=dp, tables={"placement": {"moves": [[1, 4], [3, 6]][:dp]}}
        )
        return evaluate(pairs).timing.traffic.routed["tp"].topology.other_s_per_byte[0]

    assert (seconds_a_byte(1), seconds_a_byte(2)) == pytest.approx((1 / 6e9, 2 / 6e9))


def test_link_bytes_are_those_of_the_ring(scenario_of):
    report = evaluate(scenario_of("dgx-a100", tp=8, seq_len=4096, global_batch=1))
    gathers = 2 * (4 * 32 + 2)
    assert report.link_loads.step_bytes(0, "tp").max() == pytest.approx(gathers * 7 / 8 * 2 * 4096 * 4096)
    assert np.count_nonzero(report.link_loads.step_bytes(0)) == 16


def test_ranks_follow_megatrons_order(scenario_of):
    grid = placed_shards(scenario_of(count=4, model="mixtral-8x7b", tp=2, cp=2, pp=2, dp=4, ep=4, expert_tp=1)).mesh
    groups = {
        kind: next(g for g in grid.members(kind).tolist() if 5 in g)
        for kind in ("tp", "cp", "pipeline", "ep", "expert_dp")
    }
    assert groups == {"tp": [4, 5], "cp": [5, 7], "pipeline": [5, 21], "ep": [4, 5, 6, 7], "expert_dp": [1, 5, 9, 13]}
    grid = placed_shards(scenario_of(count=4, tp=2, cp=2, pp=2, dp=4, rank_order="tp-cp-ep-pp-dp")).mesh
    assert (grid.dense[1, :, 0, 1].tolist(), grid.dense[:, 0, 0, 1].tolist()) == ([5, 13, 21, 29], [1, 5])


def test_drops_move_swap_and_share(scenario_of):
    four = scenario_of(tp=4)
    assert placement(dropped(four, np.array([0]), np.array([6]))) == [6, 1, 2, 3]
    assert placement(dropped(four, np.array([0]), np.array([2]))) == [2, 1, 0, 3]
    assert placement(dropped(four, np.array([0]), np.array([2]), share=True)) == [2, 1, 2, 3]
    assert placement(dropped(four, np.array([0, 1]), np.array([1, 2]))) == [1, 2, 0, 3]


def test_a_carried_group_lands_on_an_aligned_block(scenario_of):
    boxes = scenario_of(count=2, tp=4, pp=2)
    assert carry_of(boxes, np.arange(4), 1).landing(15).tolist() == [12, 13, 14, 15]
    assert block_carry_of(boxes, np.arange(4, 8), range(8)).landing(9).tolist() == [12, 13, 14, 15]


def test_layers_move_to_the_neighbour_but_no_stage_is_emptied(scenario_of):
    stages = scenario_of(pp=4)
    assert with_boundary(stages, 1, 19).job.layers_per_stage == (8, 11, 5, 8)
    assert with_boundary(stages, 1, 99).job.layers_per_stage == (8, 15, 1, 8)
    assert evaluate(with_boundary(stages, 1, 19)).step_time_s > 1.05 * evaluate(stages).step_time_s
    assert with_default_placement(with_boundary(stages, 1, 19).move(0, 7)) == stages


def test_a_boundary_can_undo_the_room_made_for_multi_token_prediction(scenario_of):
    predicting = scenario_of(pp=2, features=["mtp"])
    assert placed_shards(predicting).layers_per_stage == (17, 15)
    even = with_boundary(predicting, 0, 16)
    assert placed_shards(even).layers_per_stage == (16, 16)
    assert with_boundary(even, 0, 17) == predicting


def test_a_job_is_kept_where_valid_and_otherwise_adapted(nine_boxes):
    kept = with_system_preset(nine_boxes, "gb200-nvl72")
    assert (kept.scenario.job, kept.notice) == (nine_boxes.job, "")
    shrunk = with_count(with_system_preset(nine_boxes, "dgx-2").scenario, 1)
    assert evaluate(shrunk.scenario).runnable
    assert "PP 4 → 2, DP 2 → 1" in shrunk.notice
    narrowed = with_model(nine_boxes, read_shape({"preset": "gpt2"}))
    assert (narrowed.scenario.job.tp, "TP 8 → 6" in narrowed.notice) == (6, True)


@pytest.mark.parametrize(("rank", "gpu"), [(64, 0), (-1, 0), (0, 72), (0, -1), (0.5, 0), (0, "1")])
def test_a_move_of_what_does_not_exist_is_refused(nine_boxes, rank, gpu):
    with pytest.raises(ShardscopeError):
        nine_boxes.move(rank, gpu)


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"tp": 6}, "32 heads do not divide by TP 6; 4 or 8 do."),
        ({"tp": 8, "dp": 2}, "needs 16 GPUs, but the system has 8"),
        ({"dp": 3, "global_batch": 8}, "6 or 9 do"),
        ({"dp": 2**31, "tp": 2**31, "pp": 2**31}, "cannot fill"),
        ({"precision": "int4"}, "is for serving"),
    ],
)
def test_a_job_that_cannot_run_still_gives_a_report(scenario_of, job, cause):
    figures = evaluate(scenario_of(**job)).to_dict()
    assert (figures["runnable"], figures["step_time_s"]) == (False, None)
    assert cause in " ".join(figures["problems"])


def test_a_title_goes_only_with_the_system_or_model_that_it_names(scenario_of):
    def after(title):
        return with_system_preset(scenario_of(tables={"title": title}), "dgx-b200").scenario.title

    assert [after(title) for title in ("Our H100 box", "Llama 3.1 8B, first try")] == ["", "Llama 3.1 8B, first try"]
