"""Routes, collectives and faults."""

from itertools import permutations

import numpy as np
import pytest
from shardscope.model import ShardscopeError, evaluate, tidy
from shardscope.model.analysis.adapt import rescued
from shardscope.model.analysis.validation.runs import published_measurements
from shardscope.model.core.units import seconds_text
from shardscope.model.network.collectives import Collective
from shardscope.model.network.flows import route
from shardscope.model.network.pairs import find_route
from shardscope.model.network.relays import Relays
from shardscope.model.present.inspection.facts import facts_about
from shardscope.model.present.inspection.sections import Selection
from shardscope.model.scenario.records import cluster_of
from shardscope.model.scenario.spares import moved_to_spares

GIB = 2**30


@pytest.fixture
def cluster(scenario_of):
    return lambda *system, **tables: cluster_of(scenario_of(*system, model=None, tables=tables))


def bus_GBps(cluster, gpus, operation="all_reduce", algorithm=None, size=GIB):
    return Collective(cluster, gpus, operation).run(size, algorithm).to_dict()["busbw_GBps"]


@pytest.mark.parametrize("gpus", [2, 3, 4, 5, 6, 8])
def test_ring_packing_matches_the_dgx_1(cluster, gpus):
    (run,) = (
        m for m in published_measurements() if m.family == "dgx-1" and m.collective[:3] == ("all_reduce", gpus, GIB)
    )
    assert Collective(cluster("dgx-1"), range(gpus), "all_reduce").run(GIB).time_s == pytest.approx(
        run.measured, rel=0.2
    )


def test_the_collapse_follows_the_wiring_not_the_count(cluster):
    assert bus_GBps(cluster("dgx-1"), [0, 1, 2, 4, 5]) > 4 * bus_GBps(cluster("dgx-1"), range(5))


def test_the_v100_mesh_holds_six_rings_on_direct_links(cluster):
    collective = Collective(cluster("dgx-1v"), range(8), "all_gather")
    assert 1 / collective.routed.topology.nvlink_s_per_byte[0] == pytest.approx(120e9)
    assert {hop for ring in collective.rings() for hop in ring} <= set(cluster("dgx-1v").paths(0).direct_lanes)


def test_algorithms_are_chosen_by_size_or_forced(cluster):
    box, pod = (
        Collective(cluster("dgx-h100"), range(8), "all_reduce"),
        Collective(cluster("dgx-a100", 64), range(512), "all_reduce"),
    )
    assert [box.run(1024).algorithm, box.run(GIB).algorithm, pod.run(1024).algorithm, pod.run(64 * GIB).algorithm] == [
        "ring",
        "nvls",
        "tree",
        "ring",
    ]
    assert box.run(GIB, "ring").time_s > box.run(GIB).time_s
    assert len(pod.tree()) == 511
    with pytest.raises(ShardscopeError, match="nvls cannot"):
        pod.run(GIB, "nvls")


def test_a_ring_uses_all_of_a_hosts_nics_but_all_to_all_one_each(cluster):
    boxes = cluster("dgx-h100", 4)
    assert bus_GBps(boxes, range(32), algorithm="ring", size=16 * GIB) == pytest.approx(370, rel=0.05)
    assert bus_GBps(boxes, range(32), "all_to_all") == pytest.approx(48, rel=0.05)
    assert bus_GBps(boxes, range(32), "broadcast") > 5 * bus_GBps(boxes, range(32), "send_recv")


@pytest.mark.parametrize(("system", "count"), [("dgx-h100", 70), ("gb200-nvl72", 10), ("gb300-nvl72", 6), ("dgx-2", 2)])
def test_counting_peers_equals_routing_every_pair(cluster, system, count):
    hall = cluster(system, count)
    members = np.random.default_rng(1).choice(hall.devices, 24, replace=False)
    counted, paired = (
        route(hall, "all_to_all", members[None, :], Relays(hall)),
        route(hall, "send", np.array(list(permutations(members, 2))), Relays(hall)),
    )
    assert np.bincount(counted.channel, counted.share, hall.wiring.channels) == pytest.approx(
        np.bincount(paired.channel, paired.share, hall.wiring.channels)
    )


def test_cross_rail_traffic_changes_rail_over_nvlink(cluster):
    stops = find_route(cluster("dgx-h100", 2), 0, 11).stops
    assert stops == [
        "GPU 0",
        "NVSwitches",
        "GPU 3",
        "PCIe switch 3",
        "NIC 3",
        "leaf",
        "NIC 3",
        "PCIe switch 3",
        "GPU 11",
    ]
    assert "core" in find_route(cluster("superpod-gb200", 2), 0, 1000).stops
    assert "leaf" not in find_route(cluster("dgx-spark", 2), 0, 1).stops


@pytest.mark.parametrize(
    ("fabric", "slower_by"),
    [({"kind": "tcp"}, 2), ({"nic_gbps": 100}, 3.5), ({"nics": 2}, 3.5), ({"oversubscription": 4}, 1.9)],
)
def test_a_poorer_fabric_is_slower(cluster, fabric, slower_by):
    reference, poorer = cluster("superpod-h100", 2), cluster("superpod-h100", 2, system={"fabric": fabric})
    assert bus_GBps(reference, range(512), "all_to_all") > slower_by * bus_GBps(poorer, range(512), "all_to_all")


def test_a_failed_switch_takes_its_share_of_the_links(cluster):
    assert find_route(cluster("dgx-h100", faults={"failed": ["u0/nvswitch1"]}), 0, 1).bytes_per_s == pytest.approx(
        14 * 20.6e9
    )


@pytest.mark.parametrize("part", ["u0/nic3", "leaf3", "u0/pcie3", "u0/nic3--leaf"])
def test_traffic_goes_round_a_dead_way_out(cluster, part):
    stops = find_route(cluster("dgx-h100", 2, faults={"failed": [part]}), 3, 11).stops
    assert stops[1:5] == ["NVSwitches", "GPU 4", "PCIe switch 4", "NIC 4"]


def test_a_failed_mesh_link_sends_its_pair_over_pcie(cluster):
    assert find_route(cluster("dgx-1", faults={"failed": ["u0/gpu1--u0/gpu0"]}), 0, 1).stops == [
        "GPU 0",
        "PCIe switch 0",
        "GPU 1",
    ]


@pytest.mark.parametrize("system", ["superpod-gb200", "superpod-gb300"])
@pytest.mark.parametrize(
    "faults", [{"failed": ["leaf0"]}, {"failed": ["spine0", "spine1", "spine2"]}, {"slowed": {"leaf0--spines": 0.2}}]
)
def test_a_fabric_fault_costs_time(scenario_of, system, faults):
    healthy = scenario_of(system, 1, "mixtral-8x7b", tp=8, dp=72, ep=8, rank_order="dp-tp-ep")
    assert evaluate(healthy.changed({"faults": faults})).step_time_s > evaluate(healthy).step_time_s


def test_a_throttled_gpu_is_a_straggler(scenario_of):
    report = evaluate(scenario_of(tp=2, dp=4, tables={"faults": {"slowed": {"u0/gpu5": 0.5}}}))
    assert (report.bottleneck.kind, report.bottleneck.where) == ("straggler", "u0/gpu5")
    assert report.time_s["compute"] == pytest.approx(2 * evaluate(scenario_of(tp=2, dp=4)).time_s["compute"])


def test_stranded_shards_are_flagged_and_move_to_spares(scenario_of):
    broken = scenario_of(
        count=3, tp=4, dp=3, tables={"faults": {"failed": ["u0/gpu2", *(f"u1/nic{i}" for i in range(8))]}}
    )
    report = evaluate(broken)
    assert report.problems == [
        "GPU 2 has failed, so 1 shard cannot run.",
        "GPUs 8-11 are unreachable, so 4 shards cannot run.",
    ]
    assert evaluate(moved_to_spares(broken)).runnable
    with pytest.raises(ShardscopeError, match="0 spare GPUs"):
        moved_to_spares(scenario_of(tp=8, tables={"faults": {"failed": ["u0/gpu2"]}}))


def test_a_rack_without_switches_falls_back_on_the_network(scenario_of):
    faults = {"faults": {"failed": [f"u0/nvswitch{i}" for i in range(18)]}}
    assert evaluate(scenario_of("gb200-nvl72", 2, tp=8, tables=faults)).runnable
    assert "unreachable" in evaluate(scenario_of("gb200-nvl72", 1, tp=8, tables=faults)).problems[0]


def test_no_spine_left_is_a_problem_not_a_number(scenario_of):
    report = evaluate(
        scenario_of("superpod-h100", 2, dp=512, tables={"faults": {"failed": [f"spine{i}" for i in range(8)]}})
    )
    assert (report.runnable, "no route" in report.problems[0]) == (False, True)


def test_a_failed_leaf_says_what_it_costs_and_where_its_traffic_went(scenario_of):
    healthy = scenario_of(count=4, tp=8, dp=4, global_batch=4)
    report = evaluate(healthy.changed({"faults": {"failed": ["leaf2"]}}))
    rows = {row.label: row.value for row in facts_about(report, Selection())[0].rows}
    assert rows["Step"].startswith("+" + seconds_text(report.step_time_s - evaluate(healthy).step_time_s))
    assert ("Data traffic" in rows, "NIC" in rows["Hit hardest"]) == (True, True)


def test_without_a_spine_traffic_changes_rail_over_nvlink(scenario_of):
    faults = {"faults": {"failed": ["spine0", "u0/nic1"]}}
    assert evaluate(scenario_of(count=2, tp=4, pp=3, tables=faults)).runnable


def test_a_whole_tensor_group_goes_to_the_spares_where_that_is_faster(scenario_of):
    healthy = scenario_of(count=2, tp=4, pp=3)
    broken = healthy.changed({"faults": {"failed": ["u0/gpu1"]}})
    for mended in (rescued(broken), tidy(broken).scenario, tidy(moved_to_spares(broken)).scenario):
        assert evaluate(mended).step_time_s < 1.02 * evaluate(healthy).step_time_s
