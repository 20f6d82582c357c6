"""FLOPs, bytes and counts of every layer and exchange, against figures worked out by hand on a toy model.

With 256 tokens of width 64 in bf16, the activations between two layers are 32,768 bytes. One dense layer has
64 × 128 (QKV) + 64 × 64 (output) + 3 × 64 × 128 (MLP) + 2 × 64 (norms) = 36,992 parameters. The embedding and the head
have 64,000 each, and the last norm 64, so the model has 4 × 36,992 + 128,064 = 276,032.
"""

import pytest
from shardscope.model import evaluate
from shardscope.model.cost.compute import kernels_by_layer

DENSE = {"layers": 4, "hidden": 64, "heads": 4, "kv_heads": 2, "ffn": 128, "vocab": 1000}
WINDOWED = DENSE | {"sliding_window": 32}
# One expert has 3 × 64 × 32 = 6,144 parameters.
EXPERTS = DENSE | {"experts": 8, "experts_per_token": 2, "expert_ffn": 32}
LATENT = DENSE | {"q_lora_rank": 32, "kv_lora_rank": 16, "qk_nope": 12, "qk_rope": 4, "v_head_dim": 8}
SERVING = {"kind": "serving", "batch": 8, "input_len": 100, "output_len": 56}


@pytest.fixture
def run(scenario_of):
    return lambda model=DENSE, **job: evaluate(scenario_of(model=model, **{"seq_len": 256} | job))


def kernels(report):
    """By name: the FLOPs and the bytes of one forward pass, or of one decode step."""
    by_layer = kernels_by_layer(report.program.inputs[0], report.program.phase)
    return {each.name: (each.flops, each.moved_bytes) for of_layer in by_layer.values() for each in of_layer}


def exchanges(report):
    """By name: the first stage's message, and how often it is sent for a micro-batch or in a step."""
    found = [each for each in report.program.transfers if each.exchange.when != "prefill"]
    return {each.exchange.name: (each.size_bytes[0], each.counts[0]) for each in found}


@pytest.mark.parametrize(
    ("model", "job", "name", "flops"),
    [
        (DENSE, {}, "QKV", 2 * 256 * 64 * 128),
        (DENSE, {"tp": 4}, "QKV", 2 * 256 * 64 * 48),  # one query head, and a whole copy of its KV head
        (DENSE, {}, "attention output", 2 * 256 * 64 * 64),
        (DENSE, {"tp": 2}, "MLP up", 2 * 256 * 64 * 128),
        (DENSE | {"gated_mlp": False}, {}, "MLP up", 2 * 256 * 64 * 128),
        (DENSE, {"cp": 2}, "MLP down", 2 * 128 * 128 * 64),
        (DENSE, {"tp": 2}, "logits", 2 * 256 * 64 * 500),
        (DENSE, {}, "attention", 4 * 256 * 128 * 64),  # a query meets 128 keys on average, in two products
        (DENSE, {"flash_attention": False}, "attention", 4 * 256 * 256 * 64),
        (WINDOWED, {}, "attention", 4 * 256 * 30 * 64),  # 224 queries meet 32 keys, and the first 32 meet 16
        (LATENT, {}, "latent down", 2 * 256 * 64 * 52),
        (LATENT, {"tp": 2}, "latent down", 2 * 128 * 64 * 52),  # whole on each rank, for half of the tokens
        (LATENT, {}, "query up", 2 * 256 * 32 * 64),
        (LATENT, {}, "KV up", 2 * 256 * 16 * 80),
        (LATENT, {}, "attention", 2 * 256 * 128 * 4 * (16 + 8)),
        (EXPERTS, {}, "experts up", 2 * 512 * 64 * 64),
        (EXPERTS, {"dp": 4, "ep": 4, "expert_imbalance": 1.5}, "experts down", 2 * 768 * 32 * 64),
        (EXPERTS | {"shared_experts": 2}, {}, "shared experts down", 2 * 256 * 64 * 64),
        (DENSE, SERVING, "QKV", 2 * 8 * 64 * 128),
        (DENSE, SERVING, "attention", 4 * 8 * 128 * 64),  # the mean context is 100 + 56 / 2
        (WINDOWED, SERVING, "attention", 4 * 8 * 32 * 64),
        (LATENT, SERVING, "attention", 2 * 8 * 128 * 4 * (20 + 16)),
        (DENSE, SERVING, "logits", 2 * 8 * 64 * 1000),
    ],
)
def test_flops(run, model, job, name, flops):
    assert kernels(run(model, **job))[name][0] == pytest.approx(flops)


@pytest.mark.parametrize(
    ("model", "job", "name", "moved_bytes"),
    [
        (DENSE, {}, "QKV", 2 * (256 * 64 + 64 * 128 + 256 * 128)),
        (EXPERTS, {}, "experts down", 2 * (512 * 32 + 8 * 32 * 64 + 512 * 64)),
        (DENSE, SERVING | {"precision": "fp8"}, "MLP down", 128 * 64 + 2 * 8 * (128 + 64)),
        (DENSE, SERVING, "attention", 8 * 128 * 64 * 2),
        (LATENT, SERVING | {"tp": 2}, "attention", 8 * 128 * 20 * 2),
        # Two tokens both pass over an expert with a chance of (3/4)², so 3.5 of the 8 are read.
        (EXPERTS, SERVING | {"batch": 2}, "experts down", 2 * (3.5 * 32 * 64 + 4 * (32 + 64))),
    ],
)
def test_bytes_through_memory(run, model, job, name, moved_bytes):
    assert kernels(run(model, **job))[name][1] == pytest.approx(moved_bytes)


@pytest.mark.parametrize(
    ("model", "job", "expected"),
    [
        # Two in each layer and each direction, one for the embedding and one for the head.
        (DENSE, {"tp": 2, "sequence_parallel": False}, {"tensor all-reduce": (32768, 18)}),
        (DENSE, {"tp": 2}, {"tensor gather or scatter": (32768, 36)}),
        (DENSE, {"tp": 2, "recompute": "full"}, {"tensor gather or scatter": (32768, 52)}),
        (DENSE, {"pp": 2}, {"pipeline send": (32768, 1)}),
        (DENSE, {"pp": 2, "vpp": 2}, {"pipeline send": (32768, 3)}),  # four chunks, so three cuts
        (DENSE, {"pp": 2, "schedule": "zb-v"}, {"pipeline send": (32768, 2)}),  # the middle cut is inside a stage
        # Each stage holds the whole model, for half of the micro-batches.
        (
            DENSE,
            {"pp": 2, "schedule": "dualpipe"},
            {"pipeline send": (32768, 1), "mirror all-reduce": (4 * 276032, 1)},
        ),
        (
            DENSE | {"tied_embeddings": True},
            {"pp": 2},
            {"pipeline send": (32768, 1), "tied embedding all-reduce": (4 * 64000, 1)},
        ),
        (DENSE, {"dp": 4, "zero": 0}, {"gradient all-reduce": (4 * 276032, 1)}),
        (DENSE, {"dp": 4}, {"gradient reduce-scatter": (4 * 276032, 1), "gradient weight gather": (2 * 276032, 1)}),
        (
            DENSE,
            {"dp": 4, "zero": 2},
            {"gradient layer scatter": (276032, 4), "gradient weight gather": (2 * 276032, 1)},
        ),
        (
            DENSE,
            {"dp": 4, "zero": 3, "zero_group": 2},
            {
                "gradient layer scatter": (276032 / 2, 4),
                "gradient layer gather": (276032 / 2, 8),
                "replica all-reduce": (276032, 1),
            },
        ),
        # Keys and values of the whole sequence: once forward, and again with their gradients on the way back.
        (
            DENSE,
            {"cp": 2, "zero": 0},
            {"context KV exchange": (256 * 64 * 2, 12), "gradient all-reduce": (4 * 276032, 1)},
        ),
        (DENSE, SERVING | {"tp": 2}, {"tensor all-reduce": (8 * 64 * 2, 9)}),
        (DENSE, SERVING | {"pp": 2}, {"pipeline send": (4 * 64 * 2, 1)}),
        # A token goes once to each rank that it needs: both its experts are on one rank half of the time.
        (EXPERTS, SERVING | {"dp": 2, "ep": 2}, {"expert all-to-all": (8 * 1.5 * 64 * 2, 8)}),
        (EXPERTS, SERVING | {"tp": 2, "ep": 2}, {"tensor all-reduce": (8 * 64 * 2, 9)}),
    ],
)
def test_every_exchange(run, model, job, expected):
    assert exchanges(run(model, **job)) == expected


def test_the_experts_exchanges(run):
    found = exchanges(run(EXPERTS, tp=2, dp=4, ep=2, expert_tp=2))
    # A rank has 128 of the tokens and sends each to two experts: out and back, forward and backward, in four layers.
    assert found["expert all-to-all"] == (128 * 2 * 64 * 2, 16)
    assert found["expert tensor gather"] == (2 * 128 * 2 * 64 * 2, 16)
    assert found["tensor gather or scatter"] == (32768, 20)
    assert found["expert gradient reduce-scatter"] == (4 * 4 * 4 * 6144 / 2, 1)


def test_mfu(run):
    matmuls = 2 * (4 * 36864 + 64000)
    trained, served = run(), run(**SERVING)
    assert trained.mfu == pytest.approx(trained.tokens_per_s * 3 * (matmuls + 4 * 4 * 128 * 64) / 989e12)
    # A request passes 155 tokens through the layers, and needs the logits of 56.
    request = 155 * (2 * 4 * 36864 + 4 * 4 * 77.5 * 64) + 56 * 2 * 64000
    assert served.mfu == pytest.approx(served.tokens_per_s / 56 * request / 989e12)


def test_an_expert_group_waits_for_its_slowest_member(run):
    """Each of the two replicas has one slow stage, and they exchange tokens at both."""

    def step_s(*gpus):
        slowed = {"faults": {"slowed": {f"u0/gpu{gpu}": 0.5 for gpu in gpus}}}
        return run(EXPERTS, pp=2, dp=2, ep=2, global_batch=2, tables=slowed).step_time_s

    assert step_s(0, 3) == pytest.approx(step_s(0, 1, 2, 3))


def test_a_short_last_round_adds_to_the_bubble(run):
    """The fifth micro-batch runs alone, so its second chunks wait while it passes the other stages."""
    whole, short = (run("gpt3-175b", pp=4, vpp=2, global_batch=batch) for batch in (4, 5))
    assert short.time_s["bubble"] > 1.4 * whole.time_s["bubble"]
