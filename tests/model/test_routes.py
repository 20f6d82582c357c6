"""Routes as NCCL takes them, and what a report says of them."""

import numpy as np
import pytest
from shardscope.model import Scenario, ShardscopeError, evaluate
from shardscope.model.formats.examples import example_scenario
from shardscope.model.network.channels import element_channels
from shardscope.model.network.collectives import Collective
from shardscope.model.network.pairs import find_route

GIB = 2**30


@pytest.fixture
def cluster(scenario_of):
    return lambda *system, **tables: scenario_of(*system, model=None, tables=tables).cluster


def run(cluster, gpus, operation="all_reduce", algorithm=None, size=16 * GIB):
    return Collective(cluster, gpus, operation).run(size, algorithm).to_dict()


def test_sockets_are_bound_by_the_host_and_pass_through_its_memory(cluster):
    sockets = cluster("dgx-h100", 2, system={"fabric": {"kind": "tcp"}})
    found = run(sockets, range(16))
    assert (found["busbw_GBps"], found["algorithm"]) == (pytest.approx(20, rel=0.02), "ring")
    assert find_route(sockets, 0, 11).stops[:5] == ["GPU 0", "PCIe switch 0", "CPU 0", "PCIe switch 0", "NIC 0"]
    one_nic = cluster("dgx-h100", 2, system={"fabric": {"kind": "tcp", "nics": 1, "nic_gbps": 50}})
    assert run(one_nic, range(16))["busbw_GBps"] == pytest.approx(3.19, rel=0.02)  # as measured on Azure


def test_only_a_rank_of_the_job_relays():
    report = evaluate(example_scenario())
    idle = [element_channels(report.cluster.wiring, report.cluster.gpu_element(gpu)) for gpu in range(12, 16)]
    assert (report.placement.max(), report.link_loads.bytes_per_s()[np.concatenate(idle)].any()) == (11, False)
    assert report.link_loads.bytes_per_s("pp")[report.cluster.wiring.channel_is_nvlink].any()


def test_no_gpu_borrows_a_nic_of_another_tray(cluster, scenario_of):
    faults = {"failed": [f"u0/nic{i}" for i in range(4)]}
    racks = cluster("gb200-nvl72", 2, faults=faults)
    assert find_route(racks, 0, 72) is None
    assert run(racks, range(144))["busbw_GBps"] > 100  # the ring enters by other trays
    assert evaluate(scenario_of("gb200-nvl72", 2, tp=8, tables={"faults": faults})).runnable


def test_beyond_two_boxes_in_switch_reduction_sends_each_byte_twice(cluster):
    assert run(cluster("dgx-h100", 2), range(16))["busbw_GBps"] > 460
    # Eight NICs of 47 GB/s carry two bytes for each one reduced, and bus bandwidth counts 2 × 31/32.
    assert run(cluster("dgx-h100", 4), range(32), algorithm="nvls")["busbw_GBps"] == pytest.approx(364, rel=0.04)


def test_a_mesh_relays_through_a_third_member_but_a_pair_has_none(cluster):
    mesh = cluster("dgx-1v")
    for operation, gpus in (("all_to_all", range(8)), ("all_reduce", range(5))):
        assert not Collective(mesh, gpus, operation).topology.leaves_nvlink
    # GPU 4 has two links, to GPU 0 alone, but that one's single link to GPU 1 or 2 closes the ring.
    assert run(mesh, range(5))["busbw_GBps"] == pytest.approx(20, rel=0.02)
    assert find_route(mesh, 0, 5).bytes_per_s == 6e9


def test_gpus_on_different_sockets_meet_over_the_network_where_there_is_one(cluster):
    assert [find_route(cluster("p40-server", count), 0, 7).bytes_per_s for count in (1, 2)] == [6e9, 10e9]


def test_one_rank_on_each_host_has_slower_hops_and_may_use_pat(cluster):
    boxes = Collective(cluster("dgx-a100", 128), range(0, 1024, 8), "all_gather")
    ring_us, pat_us = (boxes._costs[name].latency_s * 1e6 for name in ("ring", "pat"))
    assert (ring_us, pat_us) == pytest.approx((6.6 + 127 * 5, 6.6 + 7 * 4 + 128 * 2.8))
    assert [boxes.run(size).algorithm for size in (1024, GIB)] == ["pat", "ring"]


def test_switches_gather_only_inside_one_box(cluster):
    assert run(cluster("dgx-h100"), range(8), "all_gather", "nvls")["algorithm"] == "nvls"
    with pytest.raises(ShardscopeError, match="nvls cannot"):
        run(cluster("dgx-h100", 2), range(16), "all_gather", "nvls")


def test_a_gb300_reaches_its_nic_without_the_cpu(cluster):
    assert find_route(cluster("gb300-nvl72", 2, faults={"failed": ["u0/nic0--u0/cpu0"]}), 0, 72).stops[:2] == [
        "GPU 0",
        "NIC 0",
    ]
    assert find_route(cluster("gb200-nvl72", 2), 0, 72).stops[:3] == ["GPU 0", "CPU 0", "NIC 0"]


def test_a_failed_nvswitch_is_said_to_be_a_best_case(scenario_of):
    def warnings(part):
        return " ".join(evaluate(scenario_of(count=2, tp=8, tables={"faults": {"failed": [part]}})).warnings)

    parts = "u0/nvswitch0", "u0/gpu1--u0/nvswitch2", "u1/nvswitch0", "u0/nic0"
    assert ["Fabric Manager" in warnings(part) for part in parts] == [True, True, False, False]


@pytest.mark.parametrize(
    ("system", "model", "job", "failed"),
    [
        (("p40-server", 2), "llama2-7b", {"tp": 4, "dp": 2}, "u0/cpu0--u0/cpu1"),
        (("dgx-1v", 2), "llama2-7b", {"cp": 2, "pp": 3}, "u0/cpu0--u0/cpu1"),
        (("dgx-h100", 2), "llama2-7b", {"tp": 4, "pp": 3, "rank_order": "pp-dp-tp"}, "u0/pcie2"),
    ],
)
def test_a_lucky_detour_is_not_faster(scenario_of, system, model, job, failed):
    healthy = scenario_of(*system, model, **job)
    assert evaluate(healthy.changed({"faults": {"failed": [failed]}})).step_time_s >= evaluate(healthy).step_time_s


def test_bandwidth_is_that_of_each_kinds_slowest_group(scenario_of):
    job = scenario_of("dgx-a100", 3, tp=8, dp=2, seq_len=8192, micro_batch=16)
    found, stray = evaluate(job).bandwidth, evaluate(job.move(3, 16)).bandwidth
    assert {kind: each["where"] for kind, each in found.items()} == {"tp": "u0/gpu0", "dp": "u0/nic0"}
    assert found["dp"]["busbw_GBps"] == pytest.approx(0.94 * 25, rel=0.04)
    assert found["tp"]["busbw_GBps"] == pytest.approx(run(job.cluster, range(8), "all_gather", size=GIB)["busbw_GBps"])
    assert (stray["tp"]["busbw_GBps"], stray["tp"]["where"]) == (pytest.approx(0.94 * 25, rel=0.04), "u2/nic0")
    assert (evaluate(scenario_of()).bandwidth, evaluate(scenario_of(tp=16)).bandwidth) == ({}, None)


def test_the_limit_names_the_links_and_the_rate_that_a_group_has(scenario_of):
    job = scenario_of(count=2, dp=16)
    assert "crosses 8 NICs of 50 GB/s each" in evaluate(job).bandwidth["dp"]["text"]
    calibrated = job.changed({"system": {"calibration": {"other_links": 0.5}}})
    assert "8 NICs of 25 GB/s each, as calibrated" in evaluate(calibrated).bandwidth["dp"]["text"]


def test_an_error_band_comes_only_from_like_runs(scenario_of):
    usual = scenario_of(count=2, tp=8)
    unlike = [
        usual.move(3, 12),
        usual.changed({"faults": {"slowed": {"u0/gpu0": 0.5}}}),
        scenario_of("dgx-a100", 2048, tp=8, dp=2048),
        scenario_of("gb200-nvl72", 4, "deepseek-v3", kind="serving", dp=256, ep=256),
    ]
    assert all(evaluate(each).error_band.share for each in (usual, scenario_of(count=128, kind="serving", dp=1024)))
    for band in (evaluate(each).error_band for each in unlike):
        assert (band.share, band.text.startswith("No measurement is near")) == (None, True)


def test_the_old_names_of_stack_keys_still_work(scenario_of):
    old = scenario_of(tp=8, tables={"stack": {"tp_hidden": 0.5, "narrow_dispatch": True}})
    assert old == scenario_of(tp=8, tables={"stack": {"tp_overlap": 0.5, "fp8_dispatch": True}})
    assert old.changed({"stack": {"tp_hidden": None}}).to_dict()["stack"] == {"fp8_dispatch": True}
    assert evaluate(old).time_s["tp"] == pytest.approx(evaluate(scenario_of(tp=8)).time_s["tp"] / 2, rel=0.3)
    with pytest.raises(ShardscopeError, match="only one"):
        Scenario.from_dict(old.to_dict() | {"stack": {"tp_hidden": 0.5, "tp_overlap": 0.4}})
