import itertools
import random

import pytest
from shardscope.model import ShardscopeError, advise, evaluate, plan, tidy
from shardscope.model.analysis.adapt import filling_the_system


def best_rate(scenario, options, is_acceptable=lambda report: True):
    """By evaluating every combination."""
    rates = []
    for values in itertools.product(*options.values()):
        report = evaluate(scenario.changed({"job": dict(zip(options, values, strict=True))}))
        if report.runnable and report.fits and is_acceptable(report):
            rates.append(report.tokens_per_s)
    return max(rates)


@pytest.mark.parametrize(
    ("system", "model", "experts"),
    [("dgx-h100", "llama3.1-8b", 1), ("dgx-1v", "llama2-7b", 1), ("dgx-b200", "mixtral-8x7b", 8)],
)
def test_the_planner_matches_exhaustive_evaluation(scenario_of, system, model, experts):
    scenario, degrees = scenario_of(system, model=model, global_batch=8, seq_len=2048), [1, 2, 4, 8]
    exhaustive = max(
        best_rate(
            scenario.changed({"job": {"tp": tp, "cp": cp, "pp": pp, "dp": dp}}),
            {
                "ep": [e for e in degrees if e <= experts],
                "vpp": [1, 4],
                "zero": [1, 3],
                "micro_batch": [1, 2],
                "recompute": ["none", "selective"],
            },
        )
        for tp, cp, pp, dp in [
            (8, 1, 1, 1),
            (4, 1, 2, 1),
            (4, 1, 1, 2),
            (2, 2, 2, 1),
            (2, 1, 4, 1),
            (2, 1, 2, 2),
            (1, 1, 8, 1),
        ]
    )
    assert max(evaluate(each).tokens_per_s for each in plan(scenario).best) >= exhaustive * (1 - 1e-9)


def test_with_the_rest_pinned_the_planner_finds_exactly_the_exhaustive_best(scenario_of):
    scenario = scenario_of("dgx-a100", 2, global_batch=16, seq_len=2048)
    options = {"tp": [1, 2, 4, 8, 16], "pp": range(1, 17), "dp": [1, 2, 4, 8, 16], "zero": range(4)}
    found = plan(scenario, pin=["cp", "vpp", "micro_batch", "recompute", "gpus_per_unit"])
    even = [each for each in found.best if each.job.schedule == "1f1b" and not each.job.layers_per_stage]
    assert max(evaluate(each).tokens_per_s for each in even) == pytest.approx(best_rate(scenario, options))
    assert {(each.job.cp, each.job.vpp, each.job.micro_batch) for each in found.best} == {(1, 1, 1)}


def test_serving_gets_the_best_throughput_within_the_limit(scenario_of):
    scenario = scenario_of(model="llama3.1-70b", kind="serving")
    options = {"tp": [2, 4, 8], "pp": [1, 2], "dp": [1, 2, 4], "batch": [1, 4, 16, 32, 64, 128, 256]}
    best = evaluate(plan(scenario, max_tpot_s=0.03).best[0])
    assert best.tpot_s <= 0.03 < evaluate(plan(scenario).best[0]).tpot_s
    assert best.tokens_per_s >= best_rate(scenario, options, lambda report: report.tpot_s <= 0.03)
    assert "latency limit" in plan(scenario, max_tpot_s=1e-4).summary


def test_serving_gets_the_last_batch_within_the_limit_and_one_row_for_each_layout(scenario_of):
    found = plan(scenario_of(model="llama3.1-70b", kind="serving"), max_tpot_s=0.04)
    assert evaluate(found.best[0].changed({"job": {"batch": found.best[0].job.batch + 1}})).tpot_s > 0.04
    assert len({(each.job.tp, each.job.pp, each.job.dp) for each in found.best}) == len(found.best) > 3


def test_serving_plans_allow_for_a_slow_gpu_and_stop_short_of_weaker_boxes(scenario_of):
    slowed = scenario_of(
        count=64, model="llama3.1-70b", kind="serving", tables={"faults": {"slowed": {"u0/gpu3": 0.5}}}
    )
    by_hand = best_rate(slowed, {"tp": [8], "dp": [64], "batch": range(1, 40)}, lambda report: report.tpot_s <= 0.03)
    assert evaluate(plan(slowed, max_tpot_s=0.03).best[0]).tokens_per_s >= by_hand
    others = {"system": {"others": [{"preset": "dgx-a100-40gb", "count": 2}]}}
    mixed = scenario_of(model="llama3.1-70b", kind="serving", tables=others)
    rates = [evaluate(plan(mixed, gpus=gpus, max_tpot_s=0.03).best[0]).tokens_per_s for gpus in (8, 24)]
    assert rates[1] >= rates[0]


def test_the_gpus_needed_are_counted_from_the_cap(scenario_of):
    assert plan(scenario_of(count=8, model="llama3.1-405b", kind="serving"), gpus=4).gpus_needed == 16


def test_filling_shrinks_a_job_to_the_live_gpus(scenario_of):
    broken = scenario_of(tp=4, pp=4, tables={"faults": {"failed": ["u0/gpu3"]}})
    assert evaluate(filling_the_system(broken).scenario).runnable


def test_plans_and_filling_keep_off_dead_gpus_and_small_instances(scenario_of):
    tables = {"system": {"mig": {"u0/gpu7": ["1g.10gb"] * 7}}, "faults": {"failed": ["u0/gpu0"]}}
    scenario = scenario_of(tables=tables, pp=2, global_batch=48).move(0, 2)
    found = plan(scenario)
    assert all(evaluate(found.scenario_at(index)).fits for index in found.survey.pareto_front().tolist())
    assert sorted(evaluate(filling_the_system(scenario).scenario).placement) == [1, 2, 3, 4, 5, 6]


def test_a_plan_says_when_the_batch_is_too_small_for_the_system(scenario_of):
    summaries = [plan(scenario_of(count=16, global_batch=batch)).summary for batch in (4, 512)]
    assert ["too small" in summary for summary in summaries] == [True, False]


def test_gpus_are_left_idle_where_that_is_faster(scenario_of):
    found = plan(scenario_of("gb200-nvl72", model="llama3.1-8b", global_batch=64), pin=["pp"])
    assert evaluate(found.best[0]).gpus == 64


def test_where_nothing_fits_it_says_how_many_gpus_would(scenario_of):
    found = plan(scenario_of(model="llama3.1-405b"))
    assert (found.best, found.over_bytes > 0, f"{found.gpus_needed} of these GPUs" in found.summary) == ([], True, True)
    assert plan(scenario_of(count=found.gpus_needed // 8, model="llama3.1-405b")).best
    assert not plan(scenario_of(count=found.gpus_needed // 8 - 1, model="llama3.1-405b")).best


def test_the_search_for_enough_gpus_shows_progress_and_ends_where_none_would_do(scenario_of):
    shares = []
    found = plan(
        scenario_of("gb200-nvl72", model="llama3.1-405b"), pin=["tp", "pp", "cp", "dp"], progress=shares.append
    )
    assert (found.gpus_needed, "would not help" in found.summary) == (None, True)
    assert shares == sorted(shares)
    assert 0.5 < shares[-1] < 1


def test_a_plan_says_what_it_is_for_and_keeps_to_a_framework(scenario_of):
    unheard_of = scenario_of(count=2, pp=2, schedule="zb-1p", global_batch=32)
    summary = plan(unheard_of, pin=["pp"]).summary
    assert ("32 × 4,096 tokens" in summary, "refuse all" in summary) == (True, True)
    job = scenario_of("gb200-nvl72", model="llama3.1-70b", global_batch=128)
    found, only = plan(job), plan(job, megatron_only=True)
    frameworks = [row["frameworks"] for row in found.to_dict()["best"]]
    assert (bool(frameworks[0]), [] in frameworks) == (True, True)
    assert all("megatron" in row["frameworks"] for row in only.to_dict()["best"])
    assert only.considered < found.considered
    titan = plan(job.changed({"job": {"framework": "torchtitan"}})).best
    assert not any("torchtitan" in text for each in titan for text in evaluate(each).warnings)
    assert {each.job.schedule for each in titan} == {"1f1b", "zb-v"}
    assert not plan(scenario_of(count=2, pp=2, dp=2, zero=3), pin=["pp", "dp", "zero"], megatron_only=True).considered


def test_the_planner_takes_layers_from_a_stage_with_a_heavy_head(scenario_of):
    shape = {"layers": 16, "hidden": 2048, "heads": 32, "kv_heads": 8, "ffn": 8192, "vocab": 128256}
    job = scenario_of(model=shape, pp=4, global_batch=64, framework="deepspeed")
    best = plan(job, pin=["pp", "tp", "dp", "cp", "micro_batch"]).best[0]
    assert best.job.layers_per_stage[-1] <= 2  # the head is worth four of its sixteen layers
    assert evaluate(best).step_time_s < 0.8 * evaluate(job).step_time_s


def test_of_layouts_nearly_as_fast_the_first_is_not_tight(scenario_of):
    reports = [evaluate(each) for each in plan(scenario_of("dgx-a100", global_batch=64, framework="megatron")).best]
    first, fastest = reports[0], max(reports, key=lambda report: report.tokens_per_s)
    assert (first.memory["verdict"], fastest.memory["verdict"]) == ("fits", "tight")
    assert first.step_time_s <= 1.05 * fastest.step_time_s


def test_a_range_lets_the_global_batch_fill_a_rack(scenario_of):
    job = scenario_of("gb200-nvl72", global_batch=64, framework="fsdp")
    varied = plan(job.changed({"budget": {"min_global_batch": 64, "max_global_batch": 100}})).best
    assert all(64 <= each.job.global_batch <= 100 for each in varied)
    assert (evaluate(plan(job).best[0]).gpus, evaluate(varied[0]).gpus) == (64, 72)
    with pytest.raises(ShardscopeError, match=r"above budget\.max_global_batch"):
        plan(job.changed({"budget": {"min_global_batch": 64, "max_global_batch": 8}}))


def test_where_nothing_fits_fine_tuning_and_offload_are_proposed(scenario_of):
    job = scenario_of("dgx-a100", model="llama3.1-70b", tp=8)
    found = plan(job)
    assert [remedy.text for remedy in found.remedies] == ["8-bit Adam", "the optimizer on the host", "LoRA"]
    assert (found.best, all(report.fits for report in found.rows), "with LoRA" in found.summary) == ([], True, True)
    assert "LoRA" in [advice.text for advice in advise(job)]
    assert "LoRA" not in [advice.text for advice in advise(scenario_of(dp=8, zero=0))]  # ZeRO is enough
    (on_two_cards,) = plan(scenario_of("workstation", model="llama3.1-70b", seq_len=2048)).remedies
    tuned = on_two_cards.report.scenario.job
    assert (tuned.finetune, tuned.offload, on_two_cards.report.fits) == ("qlora", ("weights",), True)


def test_a_plan_avoids_failed_gpus_and_refuses_an_unknown_pin(scenario_of):
    broken = scenario_of(count=2, tables={"faults": {"failed": ["u0/gpu0"]}})
    assert all(evaluate(each).runnable for each in plan(broken).best)
    with pytest.raises(ShardscopeError, match="micro_batch"):
        plan(broken, pin=["microbatsh"])


@pytest.mark.parametrize("job", [{"tp": 2, "pp": 2}, {"tp": 2, "dp": 2}, {"tp": 4}])
def test_tidy_matches_brute_force_on_a_dgx_1(scenario_of, job):
    scenario = scenario_of("dgx-1v", model="gpt2", tables={"faults": {"slowed": {"u0/gpu1": 0.7}}}, **job)

    def placed(gpus):
        return scenario.changed({"placement": {"moves": list(enumerate(gpus))}})

    best_s = min(evaluate(placed(gpus)).step_time_s for gpus in itertools.permutations(range(8), 4))
    assert evaluate(tidy(placed([0, 5, 1, 6])).scenario).step_time_s == pytest.approx(best_s, rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_tidy_is_never_worse_and_respects_pins_and_faults(scenario_of, seed):
    gpus = random.Random(seed).sample(range(1, 24), 16)
    tables = {"placement": {"moves": list(enumerate(gpus)), "pinned": [2, 9]}, "faults": {"failed": ["u0/gpu0"]}}
    scenario = scenario_of(count=3, tables=tables, tp=4, pp=2, dp=2)
    after = evaluate(tidy(scenario).scenario)
    assert after.step_time_s < evaluate(scenario).step_time_s
    assert after.placement[[2, 9]].tolist() == [gpus[2], gpus[9]]


def test_tidy_mends_1024_shuffled_gpus_and_leaves_the_default_alone(scenario_of):
    default = scenario_of("superpod-h100", 4, "llama3.1-405b", tp=8, pp=16, dp=8)
    shuffled = default.changed({"placement": {"moves": list(enumerate(random.Random(0).sample(range(1024), 1024)))}})
    assert evaluate(tidy(shuffled).scenario).step_time_s <= 1.02 * evaluate(default).step_time_s
    assert tidy(scenario_of(tp=8)).moved == 0


def test_advice_states_the_gain_that_applying_it_gives(scenario_of):
    stray = scenario_of(count=2, tp=8).move(3, 12)
    advice, before = advise(stray), evaluate(stray).tokens_per_s
    assert [each.gain for each in advice] == pytest.approx(
        [evaluate(a.scenario).tokens_per_s / before - 1 for a in advice]
    )
    assert len(advice) == 3
    assert advice[0].gain >= advice[1].gain >= advice[2].gain > 0
    assert evaluate(advise(scenario_of(dp=8, zero=0, seq_len=2048))[0].scenario).fits
