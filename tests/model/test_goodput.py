"""Failures, the days and bills that follow from them, and sizing for a deadline."""

import math

import pytest
from shardscope.model import Scenario, ShardscopeError, across_generations, budget, compare, evaluate, plan, size
from shardscope.model.analysis.bill import bill
from shardscope.model.analysis.goodput import availabilities, useful_share


def figures(scenario, **inputs):
    return budget(scenario.changed({"budget": {"tokens": 1e12} | inputs})).figures


def test_the_useful_share():
    assert useful_share(1000, 10, 600, 1e7) == pytest.approx(1 / (1 + 10 / 1000) - (500 + 600) / 1e7, abs=5e-6)
    assert useful_share(90, 10, 100, 100) == pytest.approx(0.9 / (math.e * (math.e - 1)))
    assert 0 < useful_share(1e6, 1e6, 1e6, 1e-3) < 1e-100


def test_spares_keep_a_job_running():
    # With two hosts away on average, the states 0, 1, 2 and 3 have the weights 1, 2, 2 and 4/3.
    assert availabilities(2, 2) == pytest.approx([1 / 3, 3 / 5, 5 / (5 + 4 / 3)])


def test_llama_3s_run_keeps_nine_tenths_of_its_time(scenario_of):
    job = scenario_of(count=2048, model="llama3.1-405b", tp=8, pp=16, dp=128, global_batch=2048)
    found = figures(job, price_per_gpu_hour=2)
    assert found["time_between_failures_s"] == pytest.approx(10986.3, rel=1e-5)  # 50,000 hours over 16,384
    assert found["checkpoint_interval_s"] == pytest.approx(468.75, rel=1e-5)
    assert found["goodput"] == pytest.approx(0.9070, abs=1e-4)
    assert found["days_with_failures"] == pytest.approx(found["days"] / found["goodput"])
    assert found["min_days"] < found["days"] < found["days_with_failures"] < found["max_days"]
    assert found["cost_with_failures"] == pytest.approx(2 * 16384 * 24 * found["days_with_failures"])
    # 8 hours of repair are 2.62 times the time between failures.
    assert figures(job, spares=0)["goodput"] == pytest.approx(found["goodput"] / 3.62144)
    spared = figures(job, spares=found["spares_needed"], price_per_gpu_hour=2)
    assert (found["spares_needed"], spared["goodput"] > 0.99 * found["goodput"]) == (7, True)
    assert spared["cost_with_failures"] == pytest.approx(2 * (16384 + 56) * 24 * spared["days_with_failures"])


def test_each_input_counts(scenario_of):
    job = scenario_of(count=2, tp=8, dp=2)
    given = {"gpu_hours_between_failures": 16, "restart_s": 0, "checkpoint_interval_s": 1000, "storage_GBps": 1}
    stall_s = 14 * 8.03  # 14 bytes a parameter
    assert figures(job, **given)["goodput"] == pytest.approx(
        1000 / 3600 / math.expm1((1000 + stall_s) / 3600), rel=1e-4
    )
    assert figures(scenario_of(kind="serving"))["goodput"] is None


def test_a_checkpoint_holds_what_is_trained(scenario_of):
    lora = scenario_of(tp=1, pp=2, finetune="lora", lora_targets=["q"])
    assert figures(lora)["checkpoint_bytes"] == 12 * 32 * 16 * (4096 + 4096)
    assert figures(scenario_of(optimizer="adam-8bit"))["checkpoint_bytes"] == pytest.approx(4 * 8.03e9, rel=1e-3)


def test_comparisons_bill_each_system_at_its_own_price(scenario_of):
    prices = {"tokens": 1e10, "price_per_gpu_hour": 2}
    first = scenario_of(model="gpt2", dp=8, tables={"budget": prices})
    second = first.changed({"system": {"preset": "dgx-b200"}}).changed({"budget": {"price_per_gpu_hour": 5}})
    study = compare(first, second)
    for side, price in ("a", 2), ("b", 5):
        billed = study.figures["bills"][side]
        assert billed["cost"] == pytest.approx(price * 8 * 24 * billed["days"])
    assert {"Days", "Cost", "Energy"} <= {row[0] for row in study.table.rows}
    rows = {row["name"]: row for row in across_generations(second).figures["rows"]}
    assert [name for name, row in rows.items() if row["cost"]] == ["DGX H100", "DGX B200"]


def test_size_finds_the_least_count_that_is_in_time(scenario_of):
    job = scenario_of(framework="fsdp", tables={"budget": {"min_global_batch": 256, "max_global_batch": 512}})
    (row,) = size(job, systems=["dgx-b200"], days=10, tokens=4e11).figures["rows"]
    found = Scenario.from_dict(row["scenario"])
    assert (found.system.count, row["gpus"], evaluate(found).fits) == (row["count"], 8 * row["count"], True)
    assert budget(found).figures["days_with_failures"] == pytest.approx(row["days"])
    fewer = plan(found.changed({"system": {"count": row["count"] - 1}})).best[0]
    assert row["days"] <= 10 < bill(evaluate(fewer)).days


def test_size_says_where_no_count_does_and_what_is_missing(scenario_of):
    job = scenario_of(model="gpt2", global_batch=8, framework="transformers")
    study = size(job, systems=["dgx-h100", "workstation"], days=1, tokens=1e13)
    assert [(row["count"], row["scenario"]) for row in study.figures["rows"]] == [(None, None)] * 2
    assert "larger global batch" in study.summary
    with pytest.raises(ShardscopeError, match="needs the tokens"):
        size(job, days=3)
