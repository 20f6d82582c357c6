import csv
import io
import shlex
import tomllib

import pytest
from shardscope.model import (
    across_generations,
    budget,
    compare,
    evaluate,
    framework_settings,
    lock_in,
    placement_table,
    scaling,
)
from shardscope.model.analysis.footprint import days_for
from shardscope.model.formats.opening import blank_scenario, recognise
from shardscope.model.formats.tables import csv_text, markdown_text

HOSTILE = "=cmd|' /C calc'!A0\n$(reboot) `x` <b>"


def test_llama_65b_took_21_days():
    assert days_for(1.4e12, 380 * 2048) == pytest.approx(21, abs=0.25)


def test_a_budget_has_no_price_of_its_own(scenario_of):
    job = scenario_of(count=2, tp=8, dp=2, tables={"budget": {"tokens": 1e11}})
    assert budget(job).figures["cost"] is None
    figures = budget(job.changed({"budget": {"price_per_gpu_hour": 3, "storage_GBps": 10}})).figures
    hours = 1e11 / evaluate(job).tokens_per_s / 3600
    assert (figures["cost"], figures["energy_mwh"]) == pytest.approx((hours * 16 * 3, hours * 2 * 10.2e-3))
    assert figures["checkpoint_write_s"] == pytest.approx(14 * 8.03e9 / 10e9, rel=1e-3)


def test_a_comparison_tells_the_gpu_from_the_interconnect(scenario_of):
    boxes = scenario_of(count=2, tp=8)
    stray = compare(boxes.move(3, 12), boxes).figures["saved_s_per_million_tokens"]
    newer = compare(scenario_of("dgx-a100"), scenario_of("dgx-b200")).figures["saved_s_per_million_tokens"]
    assert abs(stray["gpu"]) < 0.01 * stray["interconnect"]
    assert (newer["gpu"] > 0, newer["interconnect"]) == (True, pytest.approx(0))


def test_generations_and_scaling_each_get_their_best_layout(scenario_of):
    job = scenario_of(model="gpt2", dp=8, global_batch=64)
    reports = [evaluate(each) for each in across_generations(job).scenarios]
    assert [reports[i].scenario.system.preset for i in (0, -1)] == ["dgx-1", "gb300-nvl72"]
    assert reports[-1].tokens_per_s > 10 * reports[0].tokens_per_s
    assert {report.gpus for report in reports} == {8}
    rates = [evaluate(each).tokens_per_s for each in scaling(job).scenarios]
    assert rates == sorted(rates)
    assert rates[-1] < 64 * rates[0]


def test_lock_in_depends_on_the_job(scenario_of):
    small = lock_in(scenario_of("gb200-nvl72", dp=64, global_batch=512))
    served = scenario_of("gb200-nvl72", model="deepseek-v3", kind="serving", framework="sglang", precision="fp8")
    experts = lock_in(served, max_tpot_s=0.03)
    assert "eight-GPU domain, which several vendors sell" in small.summary
    assert len(experts.scenarios) == 7
    assert evaluate(experts.scenarios[-1]).tokens_per_s > 1.2 * evaluate(experts.scenarios[3]).tokens_per_s


def test_features_and_options_survive_megatrons_flags(scenario_of):
    options = {
        "features": ("fused_loss", "ep_overlap", "full_graph", "balanced", "mtp"),
        "dispatcher": "hybridep",
        "optimizer": "muon",
        "offload": ("optimizer",),
        "recompute": "selective",
        "recompute_modules": ("layernorm", "moe_act"),
        "framework": "megatron",
    }
    job = scenario_of(count=2, model="mixtral-8x7b", dp=16, ep=8, **options)
    script = "torchrun pretrain_gpt.py " + framework_settings(job, "megatron").rpartition("\n#")[2].partition("\n")[2]
    back = recognise(script.encode()).apply(blank_scenario(), {"world_size": 16}).scenario
    assert {key: getattr(back.job, key) for key in options} == options


@pytest.mark.parametrize("framework", ["megatron", "torchtitan"])
def test_what_a_frameworks_settings_leave_out_is_named(scenario_of, framework):
    text = framework_settings(scenario_of(dp=8, finetune="lora", optimizer="adam-8bit"), framework)
    assert ("# - Fine-tuning with lora" in text, "# - The optimizer adam-8bit" in text) == (True, True)


def test_megatrons_flags_name_the_layers_that_they_leave_out(scenario_of):
    shape = {"preset": "llama3.1-8b", "attention_gate": True}
    assert "a gate on attention's output" in framework_settings(scenario_of(model=shape, dp=8), "megatron")


def test_each_pool_gets_its_own_vllm_command(scenario_of):
    pools = {"dp": 48, "ep": 48, "prefill": {"dp": 4, "ep": 4}, "concurrency": 480, "speculative_tokens": 2}
    job = scenario_of("gb200-nvl72", model="deepseek-r1", kind="serving", precision="fp4", **pools)
    _, decode, prefill = framework_settings(job, "vllm").split("# The ")
    assert ("--data-parallel-size 48" in decode, '"num_redundant_experts": 32' in decode) == (True, True)
    assert ("--data-parallel-size 4 " in prefill, "eplb" in prefill, "max-num-seqs" in decode) == (True, False, False)


def test_megatron_flags_read_back_as_the_same_job(scenario_of):
    job = scenario_of(count=4, model="mixtral-8x7b", tp=2, pp=4, dp=4, ep=4, vpp=2, global_batch=64, recompute="full")
    script = "torchrun pretrain_gpt.py " + framework_settings(job, "megatron").partition("\n")[2]
    back = recognise(script.encode()).apply(blank_scenario(), {"world_size": 32}).scenario
    keys = ("tp", "pp", "dp", "ep", "vpp", "zero", "global_batch", "recompute")
    assert [getattr(back.job, key) for key in keys] == [getattr(job.job, key) for key in keys]
    assert (back.model.experts, back.model.kv_heads) == (8, 8)


@pytest.mark.parametrize("job", [{"zero": 3}, {"zero": 2}, {"recompute": "full", "recompute_share": 0.25}])
def test_megatron_flags_need_the_memory_that_was_predicted(scenario_of, job):
    scenario = scenario_of(dp=8, framework="megatron", **job)
    script = "torchrun pretrain_gpt.py \\\n" + framework_settings(scenario, "megatron").rpartition(".\n")[2]
    back = recognise(script.encode()).apply(blank_scenario(), {"world_size": 8}).scenario
    assert evaluate(back).memory == evaluate(scenario).memory


def test_torchtitan_is_told_each_chunks_layers(scenario_of):
    def parallelism(**job):
        return tomllib.loads(framework_settings(scenario_of(**job), "torchtitan"))["parallelism"]

    even, chunks = parallelism(pp=4, vpp=2), parallelism(pp=3, vpp=2)["module_fqns_per_model_part"]
    assert (even["pipeline_parallel_layers_per_stage"], even["pipeline_parallel_first_stage_less_layers"]) == (4, 0)
    modules = ["tok_embeddings", *(f"layers.{layer}" for layer in range(32)), "norm", "output"]
    assert (len(chunks), [module for chunk in chunks for module in chunk]) == (6, modules)


def test_vllm_gets_whole_copies_of_a_model_with_experts_as_separate_servers(scenario_of):
    job = scenario_of(model="qwen3-30b-a3b", kind="serving", dp=8)
    assert "Start 8 of these servers" in framework_settings(job, "vllm")
    assert "--data-parallel-size 8" in framework_settings(job.changed({"job": {"ep": 8}}), "vllm")


def test_training_and_serving_are_not_ranked(scenario_of):
    assert "do not compare" in compare(scenario_of(tp=8), scenario_of(kind="serving")).summary


def test_a_framework_says_what_it_cannot_express(scenario_of):
    settings = tomllib.loads(framework_settings(scenario_of(tp=2, dp=4, zero=3), "torchtitan"))["parallelism"]
    assert (settings["tensor_parallel_degree"], settings["data_parallel_shard_degree"]) == (2, 4)
    assert "cannot" in framework_settings(scenario_of(tp=2).move(0, 5), "megatron")


def test_a_users_text_stays_text(scenario_of):
    tables = {"title": HOSTILE, "model": {"name": HOSTILE}, "system": {"hosts": [HOSTILE]}}
    job = scenario_of(kind="serving", tp=2, tables=tables)
    words = shlex.split(framework_settings(job, "vllm").replace("\\\n", ""), comments=True)
    assert not {"$(reboot)", "`x`", "<b>"} & set(words)
    assert words[words.index("--tensor-parallel-size") + 1] == "2"
    assert "parallelism" in tomllib.loads(framework_settings(scenario_of(tables=tables), "torchtitan"))
    table = placement_table(job)
    assert list(csv.reader(io.StringIO(csv_text(table))))[1][1].startswith("'=")
    assert (len(markdown_text(table).splitlines()), "<b>" in markdown_text(table)) == (4, False)
