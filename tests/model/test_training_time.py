"""Fine-tuning, offload, dispatchers and frameworks: their traffic and time, against figures worked out by hand."""

import pytest
from shardscope.model import Scenario, ShardscopeError, evaluate
from shardscope.model.cost.compute import kernels_by_layer
from shardscope.model.cost.optimizer import optimizer_s

DENSE = {"layers": 4, "hidden": 64, "heads": 4, "kv_heads": 2, "ffn": 128, "vocab": 1000}
EXPERTS = DENSE | {"experts": 64, "experts_per_token": 8, "expert_ffn": 32}
P, ADAPTERS = 276032, 4 * 4 * 1024  # see test_training_memory.py
NO_HOST = {"stack": {"launch_ms": 0, "expert_launch_ms": 0, "microbatch_ms": 0}}
H100_BYTES_PER_S = 3350e9 * 0.8


@pytest.fixture
def run(scenario_of):
    return lambda model=DENSE, **job: evaluate(scenario_of(model=model, **{"seq_len": 256} | job))


def exchanges(report):
    return {each.exchange.name: (each.size_bytes[0], each.counts[0]) for each in report.program.transfers}


def compute_s(report):
    """Of one micro-batch."""
    return report.time_s["compute"] / report.shards.layout.num_microbatches


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({"framework": "nanotron"}, {"gradient all-reduce": (4 * P, 1), "gradient weight gather": (2 * P, 1)}),
        ({"optimizer": "muon"}, {"gradient all-reduce": (4 * P, 1), "gradient weight gather": (2 * P, 1)}),
        (
            {"zero": 3, "framework": "torchtitan"},
            {"gradient layer scatter": (P, 4), "gradient layer gather": (P / 2, 8)},
        ),
        ({"zero": 0, "finetune": "lora", "lora_rank": 4}, {"gradient all-reduce": (4 * ADAPTERS, 1)}),
        (
            {"zero": 3, "finetune": "lora", "lora_rank": 4},
            {"gradient layer scatter": (ADAPTERS, 4), "gradient layer gather": (P / 2 + ADAPTERS, 8)},
        ),
    ],
)
def test_what_the_replicas_exchange(run, job, expected):
    assert exchanges(run(dp=4, **job)) == expected


def test_with_a_pipeline_zero_3_sends_once_a_step(run):
    assert exchanges(run(dp=2, pp=2, zero=3)) == exchanges(run(dp=2, pp=2, zero=1))


@pytest.mark.parametrize(
    ("offload", "expected"),
    [
        (["optimizer"], {"gradients to the host": (4 * P, 1), "updated weights": (2 * P, 1)}),
        (["weights"], {"weights from the host": (2 * P, 2), "updated weights": (2 * P, 1)}),
        (["weights", "optimizer"], {"weights from the host": (2 * P, 2), "gradients to the host": (4 * P, 1)}),
        (["activations"], {f"activations {way} the host": (4 * 2 * 256 * 832, 1) for way in ("to", "from")}),
    ],
)
def test_what_offload_sends(run, offload, expected):
    assert exchanges(run(offload=offload)) == expected


def test_offload_goes_over_the_links_that_are_drawn(scenario_of):
    """In a DGX A100, two GPUs share the 24 GB/s of a PCIe switch's link to its CPU."""
    alone, pair = (scenario_of("dgx-a100", dp=dp, zero=0, offload=["optimizer"]) for dp in (1, 2))
    sent_bytes = (4 + 2) * 8.03e9
    assert evaluate(alone).time_s["offload"] == pytest.approx(sent_bytes / 24e9, rel=0.01)
    assert evaluate(pair).time_s["offload"] == pytest.approx(2 * sent_bytes / 24e9, rel=0.01)
    assert evaluate(pair.move(1, 4)).time_s["offload"] == pytest.approx(sent_bytes / 24e9, rel=0.01)
    assert "cpu" in evaluate(pair).bandwidth["offload"]["where"]


def test_offloaded_weights_are_free_while_the_compute_is_longer(scenario_of):
    job = {"system": "dgx-a100", "finetune": "lora", "offload": ["weights"], "recompute": "full"}
    long, short = (evaluate(scenario_of(**job, seq_len=seq_len, micro_batch=4)) for seq_len in (8192, 128))
    assert long.time_s["offload"] == 0
    assert short.time_s["offload"] + short.time_s["compute"] == pytest.approx(16 * 2 * 16.06e9 / 24e9, rel=0.01)


def test_a_machine_with_no_cpu_cannot_offload():
    machine = {"name": "Card", "gpu": "h100", "parts": {"gpu": 1, "pcie": 1}}
    machine["host_links"] = [{"from": "gpu0", "to": "pcie0", "generation": 5}]
    tables = {"system": {"machine": machine}, "model": DENSE, "job": {"offload": ["optimizer"]}}
    assert evaluate(Scenario.from_dict(tables)).problems == ["Nothing can be offloaded: the machine has no CPU."]


def test_the_update_moves_its_state_twice(run):
    def update_s(**job):
        return float(optimizer_s(run(**job).program.inputs[0])[0])

    assert update_s() == pytest.approx((2 * 12 + 4 + 2) * P / H100_BYTES_PER_S)
    assert update_s(optimizer="adam-8bit") == pytest.approx((2 * 2 + 2 + 2) * P / H100_BYTES_PER_S)
    assert update_s(offload=["optimizer"]) == pytest.approx(30 * P / 30e9)
    # The shorter side of each matrix is 64, and the longer ones are 128, 64, 256 and 128.
    flops = 5 * 4 * (4 * 64**2 * (128 + 64 + 256 + 128) + 4 * 2 * 64**3)
    moved = 2 * (8 * 4 * 36992 + 12 * 128064) + 6 * P
    rate = 989e12 * run().program.inputs[0].gpu.matmul_efficiency
    assert update_s(optimizer="muon") == pytest.approx(moved / H100_BYTES_PER_S + flops / rate)


def test_a_frozen_matrix_takes_two_products_for_three(run):
    full = run(tables=NO_HOST)
    lora, qlora = (run(tables=NO_HOST, finetune=kind, lora_rank=4) for kind in ("lora", "qlora"))
    inputs = full.program.inputs[0]
    kernel_s = {k.name: k.time_s for layer in kernels_by_layer(inputs, "training").values() for k in layer}
    products_s = 4 * sum(kernel_s[name] for name in ("QKV", "attention output", "MLP up", "MLP down"))
    saved_s = products_s + kernel_s["logits"] + 4 * 4 * 36992 / H100_BYTES_PER_S
    elements = 4 * 256 * 1024  # through the adapters of four layers
    adapters_s = inputs.stack.adapter_passes * 2 * elements / H100_BYTES_PER_S
    adapters_s += 2 * 4 * elements / (989e12 * inputs.gpu.matmul_efficiency)
    assert compute_s(lora) == pytest.approx(compute_s(full) - saved_s + 3 * adapters_s)
    assert compute_s(qlora) - compute_s(lora) == pytest.approx(2 * (2 + 4.127 / 8) * 4 * 36992 / H100_BYTES_PER_S)


def test_a_frozen_models_mfu_counts_two_products(run):
    lora = run(finetune="lora")
    work = 2 * 2 * (4 * 36864 + 64000) + 3 * 4 * 4 * 128 * 64
    assert lora.mfu == pytest.approx(lora.tokens_per_s * work / 989e12)


def test_the_host_sets_a_floor_that_a_graph_removes(run):
    floors = {"stack": {"launch_ms": 30, "expert_launch_ms": 40, "microbatch_ms": 7}}
    assert compute_s(run(tables=floors)) == pytest.approx(4 * 0.030 + 0.007, rel=1e-3)
    assert compute_s(run(tables=floors, recompute="full")) == pytest.approx(4 * 0.040 + 0.007, rel=1e-3)
    experts = run(EXPERTS, tables=floors)
    waiting_s = 0.040 * (1 + 64 * experts.program.inputs[0].kernels.launches_per_expert)
    assert compute_s(experts) == pytest.approx(4 * (0.030**2 + waiting_s**2) ** 0.5 + 0.007, rel=1e-3)
    assert compute_s(run(EXPERTS, tables=floors, features=["full_graph"])) == compute_s(run(EXPERTS, tables=NO_HOST))


@pytest.mark.parametrize(("boxes", "limit", "reached"), [(2, 0, 1.9922), (4, 0, 3.5995), (8, 0, 5.2511), (8, 4, 4)])
def test_deepep_sends_a_token_once_to_each_box(run, boxes, limit, reached):
    def network_bytes(dispatcher):
        job = {"count": boxes, "dp": 8 * boxes, "ep": 8 * boxes, "global_batch": 8 * boxes, "dispatcher": dispatcher}
        report = run(EXPERTS | {"expert_groups_per_token": limit}, **job)
        unit = report.cluster.wiring.kinds[0]
        return report.timing.load.bytes_by_cause["ep"][unit.link_channel[-1]]

    # Four exchanges in each of four layers, of 256 tokens of 128 bytes; a part of each stays in its own box.
    each_copy = 16 * 256 * 128 * (boxes - 1) / boxes
    assert network_bytes("alltoall") == pytest.approx(8 * each_copy)
    assert network_bytes("deepep") == pytest.approx(reached * each_copy, rel=1e-4)


def test_paired_micro_batches_hide_expert_traffic_behind_the_whole_layer(scenario_of):
    job = {"count": 2, "model": "qwen3-30b-a3b", "dp": 16, "ep": 16, "tables": {"stack": {"ep_overlap": 1}}}
    plain, paired = (evaluate(scenario_of(**job, features=features)) for features in ([], ["ep_overlap"]))
    assert (plain.time_s["ep"] > 0.1 * plain.step_time_s, paired.time_s["ep"]) == (True, 0)


def test_multi_token_prediction_adds_a_layer_and_a_head_to_the_last_stage(run):
    assert run(pp=2, features=["mtp"]).shards.layers_per_stage == (3, 1)
    one_layer, two_layers = (compute_s(run(DENSE | {"layers": layers}, tables=NO_HOST)) for layers in (1, 2))
    assert compute_s(run(DENSE | {"layers": 1}, tables=NO_HOST, features=["mtp"])) == pytest.approx(2 * one_layer)
    assert two_layers < 2 * one_layer


def test_features_override_the_framework_and_the_users_table_overrides_both(run):
    assert run(framework="torchtitan").program.inputs[0].stack.logit_bytes == 12
    assert run(framework="torchtitan", features=["fused_loss"]).program.inputs[0].stack.logit_bytes == 4
    own = {"stack": {"logit_bytes": 9}}
    assert run(framework="torchtitan", features=["fused_loss"], tables=own).program.inputs[0].stack.logit_bytes == 9


@pytest.mark.parametrize(
    ("job", "warning"),
    [
        ({"framework": "deepspeed", "pp": 2, "dp": 2, "zero": 2}, "DeepSpeed does not run ZeRO-2 with a pipeline."),
        ({"framework": "transformers", "tp": 2}, "Transformers has no tensor parallelism."),
        ({"framework": "torchtitan", "dp": 2, "zero": 1}, "torchtitan has no ZeRO-1."),
        ({"framework": "megatron", "pp": 2, "schedule": "dualpipe"}, "Megatron-LM has no DualPipe schedule."),
        ({"framework": "nanotron", "pp": 2, "vpp": 2}, "nanotron has no interleaved pipeline."),
    ],
)
def test_a_layout_that_its_framework_refuses_is_costed_with_a_warning(run, job, warning):
    assert (run(**job).runnable, warning in run(**job).warnings) == (True, True)
    assert warning not in run(**job | {"framework": "torchtitan" if "zero" not in job else "nanotron"}).warnings


@pytest.mark.parametrize(
    ("job", "cause"), [({"features": ["fused_los"]}, "fused_loss"), ({"lora_targets": []}, "lora_targets")]
)
def test_a_bad_key_is_named(run, job, cause):
    with pytest.raises(ShardscopeError, match=cause):
        run(**job)
