"""Several jobs on one cluster, and replicas that do not wait for each other."""

import json

import numpy as np
import pytest
from shardscope.model import Scenario, ShardscopeError, budget, evaluate, load, placement_table, plan, save, tidy
from shardscope.model.network.link_loads import share_left
from shardscope.model.scenario.edits import dropped, without_job
from shardscope.model.scenario.packed import Packed

SMALL = {"model": {"preset": "llama3.1-8b"}}
FSDP = {"dp": 2, "zero": 3, "seq_len": 512}


def places(scenario):
    return [job.placement.tolist() for job in evaluate(scenario).jobs]


@pytest.fixture
def two(scenario_of):
    return scenario_of(count=2, tp=4, tables={"jobs": [SMALL | {"name": "neighbour", "job": {"tp": 2, "dp": 2}}]})


@pytest.fixture
def on_one_nic(scenario_of):
    """Each job has a rank in each box, and a box has one NIC."""
    second = SMALL | {"name": "neighbour", "job": FSDP, "placement": {"moves": [[0, 1], [1, 9]]}}
    tables = {"system": {"fabric": {"nics": 1}}, "placement": {"moves": [[1, 8]]}, "jobs": [second]}
    return scenario_of(count=2, tables=tables, **FSDP)


def test_each_job_starts_at_the_first_free_gpu(two):
    assert places(two) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert places(two.changed({"placement": {"moves": [[0, 5]]}})) == [[5, 1, 2, 3], [4, 0, 6, 7]]
    spread = {"placement": {"gpus_per_unit": 2}}
    assert places(two.changed(spread).selecting(1).changed(spread)) == [[0, 1, 8, 9], [2, 3, 10, 11]]


def test_the_top_level_is_the_first_job_and_each_has_a_report(two, scenario_of):
    figures = json.loads(json.dumps(evaluate(two).to_dict()))
    assert [(job["name"], job["gpus"]) for job in figures["jobs"]] == [("Job 1", 4), ("neighbour", 4)]
    assert figures["jobs"][0] == {key: value for key, value in figures.items() if key != "jobs"}
    assert figures["jobs"][1]["step_time_s"] == evaluate(scenario_of(tp=2, dp=2)).step_time_s
    assert (figures["neighbours"]["slowdown"], evaluate(scenario_of()).neighbours) == (0, None)


def test_a_job_gets_what_the_others_leave_and_at_least_an_equal_share():
    busy = np.array([[0.9, 0.9, 0.9, 0.9], [0.0, 0.2, 0.8, 0.8], [0.0, 0.1, 0.0, 0.7]])
    assert share_left(busy, 0) == pytest.approx([1, 0.7, 1 / 2, 1 / 3])


def test_two_jobs_that_fill_one_nic_take_twice_as_long(on_one_nic):
    first, second = evaluate(on_one_nic).jobs
    assert first.step_time_s == pytest.approx(second.step_time_s)
    assert first.step_time_s == pytest.approx(2 * first.neighbours["step_time_alone_s"], rel=0.06)
    assert (first.neighbours["where"], first.bottleneck.kind) == ("u0/nic0", "neighbour")
    assert ("with neighbour" in first.neighbours["text"], "with Job 1" in second.neighbours["text"]) == (True, True)
    assert first.bandwidth["dp"]["busbw_GBps"] == pytest.approx(47 / 2, rel=0.07)
    assert evaluate(on_one_nic.changed({"system": {"fabric": {"nics": 8}}})).neighbours["slowdown"] == 0


def test_jobs_on_one_gpu_share_its_memory_and_time(scenario_of):
    alone = scenario_of(kind="serving", tp=8)
    second = SMALL | {"job": {"kind": "serving", "tp": 8}, "placement": {"moves": [[i, i] for i in range(8)]}}
    both, one = evaluate(alone.changed({"jobs": [second]})), evaluate(alone)
    assert both.memory["weights_bytes"] == 2 * one.memory["weights_bytes"]
    assert both.time_s["compute"] == pytest.approx(2 * one.time_s["compute"])
    assert (both.max_batch < one.max_batch, both.neighbours["where"]) == (True, "u0/gpu0")


def test_a_job_without_room_says_so_and_leaves_the_first_alone(two):
    report = evaluate(two.selecting(1).changed({"job": {"dp": 8}}).selecting(0))
    assert report.jobs[1].problems == ["The job needs 16 GPUs, but the jobs before it leave 12."]
    assert (report.step_time_s, "neighbour cannot run" in report.warnings[0]) == (evaluate(two).step_time_s, True)


def test_edits_go_to_the_selected_job_and_leave_the_others_standing(two):
    second = two.selecting(1)
    assert places(second.move(0, 12)) == [[0, 1, 2, 3], [12, 5, 6, 7]]
    assert places(two.move(0, 5)) == [[5, 1, 2, 3], [4, 5, 6, 7]]
    assert places(dropped(second, np.array([1]), np.array([2]))) == [[0, 1, 5, 3], [4, 2, 6, 7]]
    assert places(without_job(two)) == [[4, 5, 6, 7]]
    assert second.changed({"job": {"dp": 4}}).to_dict()["jobs"][0]["job"] == {"tp": 2, "dp": 4}
    assert (evaluate(second).name, second.to_dict()) == ("neighbour", two.to_dict())
    assert [row[3] for row in placement_table(second).rows] == ["4", "5", "6", "7"]
    assert Packed(second.move(0, 12)).unpacked() == second.move(0, 12)


def test_searches_keep_off_the_other_jobs_gpus(two):
    for selected in (0, 1):
        scenario = two.selecting(selected).changed({"job": {"global_batch": 48}})
        for found in (*plan(scenario).best[:3], tidy(scenario.move(0, 15)).scenario):
            first, second = places(found)
            assert (set(first) & set(second), len([first, second][1 - selected])) == (set(), 4)


def test_jobs_are_saved_and_a_list_alone_will_do(on_one_nic, tmp_path):
    path = tmp_path / "two.shardscope"
    save(on_one_nic.selecting(1), path)
    path.write_text(path.read_text().replace("[[jobs]]", "# theirs\n[[jobs]]"))
    assert load(path) == on_one_nic
    save(on_one_nic.selecting(1).move(0, 2), path)
    assert ("# theirs" in path.read_text(), places(load(path))[1]) == (True, [2, 9])
    listed = Scenario.from_dict({"system": {"preset": "dgx-h100"}, "jobs": [SMALL | {"name": "a"}, SMALL]})
    assert (listed.job_names, places(listed)) == (["a", "Job 2"], [[0], [1]])


@pytest.mark.parametrize(
    ("jobs", "cause"),
    [
        (SMALL, "must be a list"),
        ([{"name": "empty"}], r"jobs\[0\] needs a model"),
        ([SMALL | {"job": {"tpp": 2}}], r"jobs\[0\].job.tpp.*'tp'"),
        ([SMALL, {"model": {"preset": "lama"}}], r"jobs\[1\]: Unknown model"),
        ([SMALL | {"name": "far", "placement": {"moves": [[0, 99]]}}], "'far': GPU 99"),
        ([SMALL] * 300, "the limit is 256"),
    ],
)
def test_a_bad_job_is_refused_by_its_place(scenario_of, jobs, cause):
    with pytest.raises(ShardscopeError, match=cause):
        Scenario.from_dict(scenario_of().to_dict() | {"jobs": jobs})


@pytest.mark.parametrize(
    ("job", "faults", "replicas"),
    [
        ({"dp": 16}, {"slowed": {"u0/gpu2": 0.5}}, 15.5),
        ({"dp": 16}, {"failed": ["u0/gpu2"]}, 15),
        ({"dp": 4, "tp": 2, "pp": 2}, {"failed": ["u1/gpu2"]}, 3),
        ({"dp": 16}, {"failed": [f"u1/nic{i}" for i in range(8)]}, 16),  # they need no network
        ({"dp": 16, "ep": 4, "model": "qwen3-30b-a3b"}, {"failed": ["u0/gpu2"]}, 12),  # four share their experts
    ],
)
def test_serving_replicas_wait_only_for_those_with_which_they_share_a_collective(scenario_of, job, faults, replicas):
    healthy = scenario_of(count=2, kind="serving", **job)
    report = evaluate(healthy.changed({"faults": faults}))
    assert report.tokens_per_s == pytest.approx(evaluate(healthy).tokens_per_s * replicas / job["dp"])
    assert any("down" in warning for warning in report.warnings) == (replicas in (3, 12, 15))


def test_one_stray_shard_slows_one_replica_and_a_dead_gpu_stops_training(scenario_of):
    served = scenario_of(count=3, model="llama3.1-70b", kind="serving", tp=2, dp=8, precision="fp8")
    stray = evaluate(served.move(15, 16))
    assert 7 / 8 < stray.tokens_per_s / evaluate(served).tokens_per_s < 0.98  # less than the loss of that replica
    assert ("tensor group of D8/8" in stray.bottleneck.text, "replica 8" in stray.bottleneck.text) == (True, True)
    assert not evaluate(scenario_of(dp=8, tables={"faults": {"failed": ["u0/gpu2"]}})).runnable


def test_tidy_brings_a_lost_replica_back(scenario_of):
    broken = scenario_of(kind="serving", dp=4, tables={"faults": {"failed": ["u0/gpu2"]}})
    assert evaluate(tidy(broken).scenario).tokens_per_s == pytest.approx(evaluate(broken).tokens_per_s * 4 / 3)


def test_what_is_reserved_is_billed(scenario_of, two):
    tables = {"placement": {"gpus_per_unit": 64}, "budget": {"tokens": 1e9, "price_per_gpu_hour": 2}}
    figures = budget(scenario_of("gb200-nvl72", 2, dp=128, tables=tables)).figures
    assert (figures["gpus"], figures["gpus_in_use"], figures["power_kw"]) == (144, 128, 240)
    assert figures["cost"] == pytest.approx(figures["days"] * 24 * 144 * 2)
    assert (budget(two).figures["gpus"], budget(two).figures["power_kw"]) == (4, 10.2 / 2)


def test_a_report_cannot_be_changed(two):
    report = evaluate(two)
    with pytest.raises(AttributeError):
        report.step_time_s = 0
    for values in (report.placement, report.memory_use.fill, report.link_loads.of_job[0].bytes_by_cause["tp"]):
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 0
    report.time_s.clear(), report.memory.clear(), report.bandwidth["tp"].clear()
    assert report.to_dict() == evaluate(two).to_dict()


def test_a_move_that_makes_room_seats_a_later_job_as_reopening_would(scenario_of):
    jobs = [SMALL | {"job": {"dp": dp}} for dp in (3, 2)] + [
        SMALL | {"job": {"dp": 3}, "placement": {"gpus_per_unit": 3}}
    ]
    moved = scenario_of(tables={"jobs": jobs}).move(0, 2)
    assert evaluate(moved).to_dict() == evaluate(Scenario.from_dict(moved.to_dict())).to_dict()


@pytest.mark.parametrize("job", [{}, {"kind": "serving"}, {"kind": "serving", "concurrency": 8}])
def test_a_plan_for_a_job_with_no_gpu_left_finds_nothing(scenario_of, job):
    assert plan(scenario_of(dp=8, tables={"jobs": [SMALL | {"job": job}]}).selecting(1)).best == []
