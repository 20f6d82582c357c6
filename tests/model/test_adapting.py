"""What a scenario keeps when its system changes."""

import pytest
from shardscope.model import Scenario, across_generations, evaluate, plan
from shardscope.model.analysis.adapt import with_system_preset
from shardscope.model.hardware.machine import find_machine, machine_ids
from shardscope.model.scenario.records import cluster_of


def test_a_large_job_survives_a_change_of_system(scenario_of):
    before = scenario_of("superpod-h100", 64, "llama3.1-405b", tp=8, pp=16, dp=128)
    after = with_system_preset(before, "superpod-gb300").scenario
    assert (cluster_of(after).wiring.gpus, after.job) == (29 * 576, before.job)


@pytest.mark.parametrize("preset", machine_ids())
def test_every_system_comes_nearest_to_the_number_of_gpus(scenario_of, preset):
    after = with_system_preset(scenario_of(count=128, model=None), preset).scenario
    gpus = cluster_of(after).wiring.gpus
    if find_machine(preset).parts.nic:
        assert abs(gpus - 1024) <= gpus / after.system.count / 2
    else:
        assert after.system.count == 1


def test_a_price_stays_with_its_gpu(scenario_of):
    priced = scenario_of(tables={"budget": {"price_per_gpu_hour": 2.5}})
    other, notice = with_system_preset(priced, "dgx-b200")
    assert (other.budget.price_per_gpu_hour, "price" in notice) == (None, True)
    assert priced.changed({"system": {"preset": "dgx-b200"}}).budget == other.budget
    reread = Scenario.from_dict(other.changed({"budget": {"price_per_gpu_hour": 6}}).to_dict())
    back = with_system_preset(reread, "superpod-h100").scenario
    assert back.budget.price_per_gpu_hour == 2.5
    assert with_system_preset(back, "dgx-b200").scenario.budget.price_per_gpu_hour == 6


def test_saved_latency_limits_bind_the_planner_and_the_sweeps(scenario_of):
    free = scenario_of(kind="serving", tp=8)
    bound = free.changed({"budget": {"max_tpot_ms": 8}})
    assert evaluate(plan(bound).best[0]).tpot_s <= 0.008 < evaluate(plan(free).best[0]).tpot_s
    assert evaluate(plan(bound, max_tpot_s=0.05).best[0]).tpot_s > 0.008
    assert not plan(free.changed({"budget": {"max_ttft_ms": 0.01}})).best
    assert max(row["tpot_s"] or 0 for row in across_generations(bound).figures["rows"]) <= 0.008
