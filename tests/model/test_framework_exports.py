"""Settings for other frameworks start as they are, and open again as the same job."""

import ast
import json
import random
import re

import pytest
from shardscope.model import Scenario, evaluate, framework_settings
from shardscope.model.formats.frameworks.targets import TARGETS
from shardscope.model.formats.opening import recognise

OWN_MODEL = {"name": "Mine; $(x)", "layers": 12, "hidden": 1024, "heads": 16, "vocab": 4096}
MODELS = [
    "llama3.1-8b",
    "gpt2-xl",
    "mixtral-8x7b",
    "gpt-oss-20b",
    "deepseek-v3",
    "gemma3-27b",
    "nemotron3-nano-30b",
    OWN_MODEL,
]
TRAINING = {
    "cp": [2],
    "vpp": [2],
    "zero": [0, 2, 3],
    "zero_group": [2],
    "micro_batch": [2],
    "seq_len": [2048],
    "global_batch": [64],
    "precision": ["fp8", "fp16"],
    "recompute": ["selective", "full"],
    "recompute_share": [0.5],
    "finetune": ["lora"],
    "schedule": ["gpipe", "zb-v"],
    "stack": ["tuned", "classic"],
    "framework": ["megatron", "torchtitan"],
    "offload": [["optimizer"]],
    "features": [["fused_loss", "compiled"]],
    "flash_attention": [False],
}
SERVING = {
    "batch": [8], "input_len": [4000], "precision": ["fp8", "int4"], "kv_precision": ["fp8"], "concurrency": [64],
    "framework": ["vllm", "sglang"], "memory_fraction": [0.8], "speculative_tokens": [2], "max_step_tokens": [4096],
    "prefill": [{"tp": 2, "dp": 2}], "rank_order": ["tp-pp-dp"],
}  # fmt: skip


def runnable_jobs(scenario_of, target, count):
    pick, kind = random.Random(target), TARGETS[target].kind
    while count:
        options = {"ep": [2, 4]} | (SERVING if kind == "serving" else TRAINING)
        job = {key: pick.choice(values) for key, values in options.items() if pick.random() < 0.25}
        job |= {key: pick.choice([1, 2, 4]) for key in ("tp", "pp", "dp")}
        scenario = scenario_of(count=16, model=pick.choice(MODELS), kind=kind, **job)
        if evaluate(scenario).runnable:
            count -= 1
            yield scenario


def reopened(text, scenario, **answers):
    """Over another job, of which nothing may stay."""
    other = {"model": {"preset": "gpt2"}, "job": {"kind": "serving", "request_rate": 3, "input_len": 77}}
    return (
        recognise(text.encode())
        .apply(Scenario.from_dict({"system": scenario.to_dict()["system"]} | other), answers)
        .scenario
    )


@pytest.mark.parametrize("target", TARGETS)
def test_an_export_opens_again_as_the_same_job(target, scenario_of):
    for scenario in runnable_jobs(scenario_of, target, 25):
        back = reopened(framework_settings(scenario, target), scenario)
        before, after = evaluate(scenario), evaluate(back)
        assert after.shards.layout == before.shards.layout
        assert (after.step_time_s, after.memory) == (before.step_time_s, before.memory)


@pytest.mark.parametrize("target", [name for name in TARGETS if name != "deepspeed"])
def test_the_settings_alone_carry_the_layout(target, scenario_of):
    """Without the remark for Shardscope, wherever the framework can express the job."""
    checked = 0
    for scenario in runnable_jobs(scenario_of, target, 25):
        text, layout = framework_settings(scenario, target), evaluate(scenario).shards.layout
        if "cannot express" in text or "these servers" in text:
            continue
        start = scenario.changed({"job": None})
        reading = recognise(re.sub("# shardscope: .*", "", text).encode())
        found = evaluate(
            reading.apply(start, {"world_size": scenario.job.ranks, "model": "open"}).scenario
        ).shards.layout
        names = ["tp", "pp", "dp", "ep"] + ["cp", "vpp", "micro_batch", "global_batch", "seq_len"] * (
            not scenario.job.is_serving
        )
        assert [getattr(found, name) for name in names] == [getattr(layout, name) for name in names]
        checked += 1
    assert checked >= 2


def test_an_edited_flag_outweighs_what_was_exported(scenario_of):
    scenario = scenario_of(kind="serving", tp=2)
    edited = framework_settings(scenario, "vllm").replace("--tensor-parallel-size 2", "--tensor-parallel-size 4")
    assert reopened(edited, scenario).job.tp == 4


@pytest.mark.parametrize(
    ("target", "job", "present", "absent"),
    [
        (
            "megatron",
            {"tp": 2},
            "CUDA_DEVICE_MAX_CONNECTIONS=1 torchrun --nnodes 1 --nproc-per-node 2",
            "use-flash-attn",
        ),
        ("megatron", {"system": "dgx-b200", "tp": 2, "precision": "fp8"}, "--fp8-recipe", "MAX_CONNECTIONS"),
        ("megatron", {"flash_attention": False}, "--attention-backend unfused", "MAX_CONNECTIONS"),
        ("megatron", {"model": "gpt-oss-20b", "tp": 2, "dp": 4, "ep": 4}, "biases need an expert TP of 1", "128,0"),
        ("megatron", {"model": "gpt-oss-20b"}, "--softmax-type learnable", "biases need"),
        (
            "megatron",
            {"model": "mixtral-8x7b", "count": 16, "dp": 128, "ep": 8, "zero_group": 4},
            "16 replicas do not divide among 32",
            "FSDP",
        ),
        ("megatron", {"system": "dgx-1v", "model": "mixtral-8x7b"}, "--num-experts 8", "grouped-gemm"),
        ("megatron", {"model": "nemotron4-15b"}, "--normalization LayerNorm \\\n--squared-relu", "RMSNorm"),
        ("megatron-bridge", {"pp": 2, "vpp": 4, "global_batch": 8}, "virtual_pipeline_model_parallel_size=4", "MODEL"),
        ("vllm", {"count": 2, "tp": 8, "pp": 2}, "--nnodes 2", "PARTITION"),
        ("vllm", {"count": 2, "tp": 4, "dp": 4}, "--data-parallel-size-local 2", "--nnodes"),
        ("vllm", {"count": 2, "tp": 2, "pp": 4, "dp": 2}, "nests TP, then PP, then DP", "MODEL"),
        (
            "vllm",
            {"model": "deepseek-v3", "pp": 4, "precision": "fp8"},
            "PARTITION=15,16,15,15 vllm serve deepseek-ai/",
            "--quant",
        ),
        ("vllm", {"model": OWN_MODEL, "precision": "fp8", "kv_precision": "fp4"}, "serve MODEL", "cannot express"),
        (
            "sglang",
            {"model": "deepseek-v3", "count": 2, "tp": 4, "dp": 4, "ep": 16, "batch": 8},
            "--attn-dp-size 4",
            "dp-attention",
        ),
        ("torchtitan", {"tp": 2, "dp": 2, "zero": 0}, "plain replication", "multiple of 2"),
        (
            "torchtitan",
            {"model": "qwen3-30b-a3b", "count": 4, "tp": 4, "dp": 8, "ep": 4, "expert_tp": 2},
            "must be 1 or TP",
            "plain",
        ),
        ("torchtitan", {"tp": 4, "seq_len": 4100}, "multiple of 2 × TP × CP", "plain"),
    ],
)
def test_an_export_says_what_its_framework_needs(target, job, present, absent, scenario_of):
    text = framework_settings(scenario_of(kind=TARGETS[target].kind, **job), target)
    assert present in text
    assert absent not in text


def test_deepspeed_gets_plain_json_and_torchtitan_plain_python(scenario_of):
    scenario = scenario_of(dp=4, pp=2, zero=1, micro_batch=2, global_batch=64, seq_len=1024, layers_per_stage=[17, 15])
    config = json.loads(framework_settings(scenario, "deepspeed"))
    assert [config[key] for key in ("train_batch_size", "gradient_accumulation_steps")] == [64, 8]
    source = ast.unparse(ast.parse(framework_settings(scenario, "torchtitan-0.4")))
    assert all(text in source for text in ("num_pp_microbatches=8", "per_dp_rank = 2048", "step = 65536", "'lm_head'"))
