"""Serving jobs as a whole: engines' caches, loads, pools, and deciding among them."""

import numpy as np
import pytest
from shardscope.model import evaluate, plan, size
from shardscope.model.present.inspection import cards
from shardscope.model.scenario.pools import rebalanced

TOKEN_BYTES = 32 * 2 * 8 * 128 * 2  # Llama 3.1 8B: layers × K and V × heads × their size, in 16 bits
SERVED = {"kind": "serving", "input_len": 1000, "output_len": 200}


@pytest.fixture
def served(scenario_of):
    return lambda *system, **job: scenario_of(*system, **SERVED | job)


@pytest.mark.parametrize(
    ("job", "tokens"),
    [
        ({"batch": 4}, 4 * 1200),
        ({"batch": 4, "cached_len": 600}, 600 + 4 * 600),  # the prefix is stored once
        ({"concurrency": 4, "framework": "vllm"}, 1200 + 3 * 1100),  # one at its end, the others half way
        ({"concurrency": 4, "framework": "tensorrt-llm"}, 4 * 1200),
        ({"batch": 4, "precision": "fp8"}, 4 * 1200 / 2),
        ({"batch": 4, "precision": "fp8", "framework": "vllm"}, 4 * 1200),
    ],
)
def test_the_size_of_the_cache(served, job, tokens):
    assert evaluate(served(**job)).memory["kv_cache_bytes"] == tokens * TOKEN_BYTES


def test_each_engine_means_something_else_by_its_share(served):
    vllm, sglang, trt = (
        evaluate(served(framework=name, memory_fraction=0.5)).memory for name in ("vllm", "sglang", "tensorrt-llm")
    )
    half, fixed = vllm["capacity_bytes"] / 2, trt["total_bytes"] - trt["kv_cache_bytes"]
    assert vllm["usable_bytes"] == pytest.approx(half)
    assert sglang["usable_bytes"] == pytest.approx(half + sglang["activations_bytes"])
    assert trt["usable_bytes"] == pytest.approx(half + fixed / 2)


def test_the_workspace_holds_a_tokens_copies_for_its_experts(served):
    # Mixtral: 8,192 tokens of 4 × 4,096, of 3 × 2 × 14,336 / 2 in the experts, and of 2 copies in and out.
    report = evaluate(served(model="mixtral-8x7b", tp=2))
    assert report.memory["activations_bytes"] == 2 * 8192 * (16384 + 43008 + 4 * 4096)


def test_a_full_cache_queues_where_a_fixed_batch_fails(served):
    fixed, crowded, calm = (
        evaluate(served(framework="vllm", **load))
        for load in ({"batch": 900}, {"concurrency": 900}, {"concurrency": 9})
    )
    assert (fixed.fits, crowded.fits, crowded.batch < 500) == (False, True, True)
    assert "wait for a place: the KV cache holds" in crowded.bottleneck.text
    assert crowded.ttft_p50_s > 50 * calm.ttft_p50_s


def test_it_warns_near_capacity_and_is_overloaded_past_it(served):
    capacity = evaluate(served(request_rate=1000)).tokens_per_s / 200
    calm, near, past = (evaluate(served(request_rate=share * capacity)) for share in (0.5, 0.95, 1.1))
    assert [each.overloaded for each in (calm, near, past)] == [False, False, True]
    assert (calm.warnings, "95% of its capacity" in near.warnings[0]) == ([], True)
    assert (calm.tokens_per_s, past.bottleneck.text[:10]) == (pytest.approx(100 * capacity), "Overloaded")
    assert calm.ttft_p50_s <= calm.ttft_p99_s < near.ttft_p99_s < past.ttft_p99_s


def test_prefix_hits_quicken_the_first_token_and_drafts_the_others(served):
    plain, cached, drafted = (
        evaluate(served(input_len=8000, concurrency=2, **job))
        for job in ({}, {"cached_len": 6000}, {"speculative_tokens": 3})
    )
    assert (cached.ttft_s < plain.ttft_s / 2, drafted.tpot_s < 0.8 * plain.tpot_s) == (True, True)


def test_redundant_experts_let_48_ranks_share_256(served):
    def report(**job):
        return evaluate(served("gb200-nvl72", model="deepseek-r1", precision="fp8", dp=48, ep=48, **job))

    # 48 more copies are one more on each rank, of 3 × 7,168 × 2,048 bytes in each of 58 layers.
    more_bytes = report(redundant_experts=80).memory["weights_bytes"] - report().memory["weights_bytes"]
    assert more_bytes == pytest.approx(58 * 3 * 7168 * 2048, rel=1e-3)
    assert not report(redundant_experts=0).runnable


def test_the_cache_travels_over_the_real_links(served):
    def job(**keys):
        return served("dgx-h100", 2, request_rate=10, prefill={"dp": 1}, **keys)

    near, far = evaluate(job()), evaluate(job().move(1, 8))
    assert far.bandwidth["kv"]["busbw_GBps"] == pytest.approx(0.94 * 50, rel=0.05)
    near_s, far_s = (1000 * TOKEN_BYTES / (each.bandwidth["kv"]["busbw_GBps"] * 1e9) for each in (near, far))
    assert far.ttft_p50_s - near.ttft_p50_s == pytest.approx(far_s - near_s, rel=0.02)


def test_the_pool_that_limits_is_named(served):
    def limit(**job):
        report = evaluate(served(concurrency=512, **job))
        return report.limited_by, report.bottleneck.text[:16]

    assert limit(dp=7, prefill={"dp": 1}, input_len=8000) == ("prefill", "The prefill pool")
    assert limit(dp=1, prefill={"dp": 7}, output_len=2000) == ("decode", "The decode pool ")


def test_each_pool_runs_at_the_pace_of_its_own_gpus(served):
    def report(other):
        tables = {"system": {"others": [{"preset": other, "count": 1}]}}
        return evaluate(served(tables=tables, dp=8, prefill={"dp": 8}, input_len=8000, batch=8))

    slow, quick = report("dgx-a100"), report("dgx-h200")
    assert (slow.tpot_s, slow.ttft_s > 1.5 * quick.ttft_s) == (quick.tpot_s, True)


def test_a_plan_of_pools_keeps_to_the_limits_and_beats_a_poor_split(served):
    job = served("dgx-h100", 2, framework="vllm", concurrency=64, dp=15, prefill={"dp": 1}, input_len=4000)
    found = plan(job.changed({"budget": {"max_tpot_ms": 12, "max_ttft_ms": 1000}}), systems=["dgx-b200"])
    reports = [evaluate(each) for each in found.best]
    assert all(each.tpot_s <= 0.012 and each.ttft_s <= 1 for each in reports)
    assert {each.job.prefill is None for each in found.best} == {True, False}
    assert reports[0].tokens_per_s > 2 * evaluate(job).tokens_per_s
    assert len(found.to_dict()["frontiers"]) == 2


def test_size_gives_the_least_count_for_a_request_rate(served):
    job = served(framework="vllm", tables={"budget": {"price_per_gpu_hour": 3}})
    (row,) = size(job, request_rate=500, max_tpot_s=0.02, max_ttft_s=1).to_dict()["rows"]
    fewer = job.changed({"system": {"count": row["count"] - 1}, "job": {"request_rate": 500}})
    assert "takes only" in plan(fewer, max_tpot_s=0.02, max_ttft_s=1).summary
    # 500 requests of 200 tokens a second are 360 million tokens an hour.
    assert row["cost_per_million_tokens"] == pytest.approx(3 * row["gpus"] / 360)


def test_a_plan_that_finds_nothing_still_names_its_columns(served):
    table = plan(served("dgx-1", model="llama3.1-405b")).table()
    assert (table.columns[0], table.columns[-1], table.rows) == ("Per token", "Batch", [])


def test_the_card_of_a_handover_tells_what_really_moves(scenario_of):
    """Prefill works in teams of eight GPUs, and decode grows one GPU at a time."""
    job = {"kind": "serving", "dp": 32, "ep": 32, "prefill": {"dp": 40, "ep": 8}, "request_rate": 200}
    before = evaluate(scenario_of("gb200-nvl72", model="deepseek-r1", **job))
    decode_tray, prefill_tray = np.arange(28, 32), np.arange(68, 72)
    assert cards.pool_heading(before, prefill_tray)[0][0] == "Give 8 GPUs to the decode pool"
    assert cards.pool_heading(before, decode_tray)[0][0] == "Give 4 GPUs to the prefill pool"
    for tray, idle in ((decode_tray, ["4 GPUs, too few for a whole replica"]), (prefill_tray, [])):
        lines = cards.outcome_lines(before, evaluate(rebalanced(before.scenario, tray)), tray, np.array([16]))
        assert [line[1][0] for line in lines if line[0][0] == "Left idle"] == idle
