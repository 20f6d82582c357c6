"""Each setting of a job has the effect that it is known for."""

import pytest
from shardscope.model import evaluate
from shardscope.model.engine.explain import explain
from shardscope.model.workload.model_table import read_shape
from shardscope.model.workload.totals import total_parameters


@pytest.fixture
def run(scenario_of):
    return lambda *system, **job: evaluate(scenario_of(*system, **job))


@pytest.mark.parametrize(
    ("preset", "count"),
    [
        ("gpt2", 124_439_808),
        ("llama-65b", 65_285_660_672),
        ("llama3.1-405b", 405_853_388_800),
        ("qwen2.5-72b", 72_706_203_648),
        ("qwen3-235b-a22b", 235_093_634_560),
        ("deepseek-v3", 671_026_419_200),
        ("gpt-oss-120b", 116_829_156_672),
        ("gemma3-27b", 27_009_346_304),
        ("bloom-176b", 176_247_271_424),
    ],
)
def test_published_parameter_counts(preset, count):
    assert total_parameters(read_shape({"preset": preset})) == count


def test_each_zero_stage_saves_memory(run):
    totals = [run(dp=8, zero=zero).memory["total_bytes"] for zero in range(4)]
    assert totals == sorted(set(totals), reverse=True)


def test_hybrid_sharding_keeps_fsdp_traffic_in_the_box(run):
    flat, hybrid = (run("dgx-a100", 4, dp=32, zero=3, zero_group=group) for group in (32, 8))
    network = ~flat.cluster.wiring.channel_is_nvlink
    assert hybrid.memory["optimizer_bytes"] == pytest.approx(4 * flat.memory["optimizer_bytes"])
    assert hybrid.link_loads.step_bytes(0)[network].sum() < flat.link_loads.step_bytes(0)[network].sum() / 10


def test_recomputation_buys_memory_with_time(run):
    reports = [run(tp=2, flash_attention=False, recompute=kind) for kind in ("none", "selective", "full")]
    assert (
        reports[0].memory["activations_bytes"]
        > reports[1].memory["activations_bytes"]
        > reports[2].memory["activations_bytes"]
    )
    assert reports[0].step_time_s < reports[1].step_time_s < reports[2].step_time_s


def test_interleaving_shrinks_the_bubble_and_gpipe_stores_more(run):
    plain, interleaved, gpipe = run(pp=4), run(pp=4, vpp=4), run(pp=4, schedule="gpipe")
    assert interleaved.time_s["bubble"] == pytest.approx(plain.time_s["bubble"] / 4, rel=0.05)
    assert gpipe.memory["activations_bytes"] > 3.5 * plain.memory["activations_bytes"]


def test_context_parallelism_divides_activations(run):
    one, four = run(seq_len=32768), run(seq_len=32768, cp=4)
    assert four.memory["activations_bytes"] == pytest.approx(one.memory["activations_bytes"] / 4)
    assert four.time_s["cp"] > 0


def test_experts_pay_for_leaving_nvlink_and_for_imbalance(run):
    job = {"model": "qwen3-30b-a3b", "dp": 16, "ep": 16}
    rack, boxes = run("gb200-nvl72", **job), run("dgx-b200", 2, **job)
    assert boxes.time_s["ep"] > 4 * rack.time_s["ep"]
    assert run("dgx-b200", 2, expert_imbalance=2, **job).time_s["ep"] > 1.8 * boxes.time_s["ep"]
    assert rack.shards.label(1).split() == ["L0-47", "E8-15", "D2/16"]


def test_narrower_formats_train_faster(run):
    times = [
        run("dgx-b200", model="llama3.1-70b", tp=8, stack="tuned", seq_len=8192, precision=name).step_time_s
        for name in ("bf16", "fp8", "fp4")
    ]
    assert times == sorted(set(times), reverse=True)


def test_a_latent_cache_is_not_divided_by_tp(run):
    sizes = [
        run("dgx-b200", 1, "deepseek-v3", kind="serving", tp=tp, batch=1, input_len=900, output_len=100).memory[
            "kv_cache_bytes"
        ]
        for tp in (1, 8)
    ]
    assert sizes == [70272 * 1000] * 2


def test_int8_is_the_p40s_fast_format(run):
    wide, narrow = (
        run("p40-server", model="llama2-7b", kind="serving", batch=4, precision=name) for name in ("fp16", "int8")
    )
    assert not narrow.warnings
    assert narrow.ttft_s < wide.ttft_s / 2
    assert narrow.memory["weights_bytes"] < 0.55 * wide.memory["weights_bytes"]


def test_sparsity_helps_only_where_it_is_supported(run):
    assert run(kind="serving", sparsity=True).ttft_s < 0.8 * run(kind="serving").ttft_s
    volta = run("dgx-1v", kind="serving", sparsity=True)
    assert (volta.ttft_s, "no 2:4 sparsity" in volta.warnings[0]) == (run("dgx-1v", kind="serving").ttft_s, True)


def test_batching(run):
    static, continuous = (run(kind="serving", batching=kind) for kind in ("static", "continuous"))
    assert static.tpot_s == static.step_time_s == continuous.step_time_s < continuous.tpot_s
    assert static.ttft_s > 10 * continuous.ttft_s
    assert run(kind="serving", dp=4).tokens_per_s == pytest.approx(4 * continuous.tokens_per_s)


def test_prompts_that_arrive_in_one_step_are_prefilled_together(run):
    static, continuous = (run(kind="serving", batching=kind, output_len=1) for kind in ("static", "continuous"))
    assert continuous.tokens_per_s == pytest.approx(static.tokens_per_s)
    alone, crowd = (run(kind="serving", batch=batch, input_len=16, output_len=32) for batch in (1, 256))
    assert crowd.tpot_s - crowd.step_time_s < 0.5 * 255 * alone.ttft_s / 32


@pytest.mark.parametrize("size", [2, 4, 8])
def test_no_more_requests_are_served_than_can_be_prefilled(run, size):
    report = run(kind="serving", input_len=8000, batch=size, output_len=size)
    assert report.tokens_per_s / size < 1 / report.ttft_s


def test_only_the_classic_stack_reads_a_grouped_kv_head_for_each_query_head(scenario_of):
    def step_s(model, stack):
        return evaluate(scenario_of(model=model, kind="serving", input_len=3000, stack=stack)).step_time_s

    assert step_s("llama3.1-8b", "classic") > 1.5 * step_s("llama3.1-8b", "standard")
    assert step_s("llama2-7b", "classic") == step_s("llama2-7b", "standard")


def test_recomputing_half_of_the_layers_lies_halfway(run):
    none, half, full = (run(tp=8, dp=1, recompute="full", recompute_share=share) for share in (0, 0.5, 1))
    assert none.step_time_s == run(tp=8, dp=1).step_time_s
    assert half.step_time_s == pytest.approx((none.step_time_s + full.step_time_s) / 2, rel=0.01)
    assert full.memory["total_bytes"] < half.memory["total_bytes"] < none.memory["total_bytes"]


def test_a_job_that_cannot_be_laid_out_does_not_fit(scenario_of):
    assert evaluate(scenario_of(tp=16)).to_dict()["fits"] is False


def test_the_working_has_the_formula_and_its_values(run):
    found = explain(run(tp=8, dp=1), "memory.optimizer_bytes")
    assert (found.steps[0].name, found.steps[0].result) == ("optimizer", "11.2 GiB")
    state = next(step for step in found.steps if step.name == "optimizer state")
    assert "layer parameters" in state.formula
    assert "12 × " in state.with_values
    assert "The optimizer is Adam, with FP32 master weights." in found.assumptions
