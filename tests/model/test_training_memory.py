"""What a training rank keeps in memory, worked out by hand on the toy model of test_formulas.py.

It has 276,032 parameters: 36,992 in each of four layers, and 64,000 in each vocabulary matrix.
"""

import pytest
from shardscope.model import evaluate

DENSE = {"layers": 4, "hidden": 64, "heads": 4, "kv_heads": 2, "ffn": 128, "vocab": 1000}
EXPERTS = DENSE | {"experts": 8, "experts_per_token": 2, "expert_ffn": 32}
LATENT = DENSE | {"q_lora_rank": 32, "kv_lora_rank": 16, "qk_nope": 12, "qk_rope": 4, "v_head_dim": 8}
P, IN_LAYERS, AT_ENDS = 276032, 4 * 36992, 128064
# For each of 256 tokens a layer keeps four inputs of 64, Q, K, V and attention's output (192), and 3 × 128 in the MLP.
LAYER, MLP, INPUT, LOGITS = 2 * 256 * (256 + 192 + 384), 2 * 256 * 384, 2 * 256 * 64, 256 * 1000
NO_LOSS = {"stack": {"logit_bytes": 0, "fsdp_logit_bytes": 0}}
# Rank 4 on Q (64 + 64), K and V (64 + 32 each), the output (64 + 64) and the MLP's three (64 + 128 each).
ADAPTERS = 4 * 4 * (128 + 2 * 96 + 128 + 3 * 192)


@pytest.fixture
def memory(scenario_of):
    def parts(model=DENSE, **job):
        found = evaluate(scenario_of(model=model, **{"seq_len": 256} | job)).memory
        return {key.removesuffix("_bytes"): value for key, value in found.items()}

    return parts


def state(memory):
    return [memory[part] for part in ("weights", "gradients", "optimizer")]


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({"zero": 0}, [2 * P, 4 * P, 12 * P]),
        ({"zero": 1}, [2 * P, 4 * P, 3 * P]),
        ({"zero": 2}, [2 * P, P, 3 * P]),
        ({"zero": 3}, [2 * (P / 4 + 2 * 36992 + AT_ENDS), P / 2, 3 * P]),
        # In a backward pass a layer's whole gradient exists, and a copy that is being reduced. FSDP's largest unit
        # is a vocabulary matrix.
        ({"zero": 2, "tables": NO_LOSS}, [2 * P, P + (2 + 4) * 36992, 3 * P]),
        ({"zero": 3, "tables": NO_LOSS}, [2 * (P / 4 + 2 * 36992 + AT_ENDS), P / 2 + (2 + 2) * 64000, 3 * P]),
        ({"framework": "nanotron"}, [2 * P, 6 * P, 3 * P]),
        ({"stack": "tuned"}, [2 * P, 2 * P + 2 * 36992, 3 * P]),  # with a placeholder for one layer's
        ({"precision": "fp8"}, [2 * P + 2 * IN_LAYERS, 4 * P, 3 * P]),
        ({"optimizer": "adam-bf16"}, [2 * P, 2 * P, P]),
        ({"optimizer": "adam-8bit"}, [2 * P, 2 * P, P / 2]),
        ({"optimizer": "muon"}, [2 * P, 4 * P, (8 * IN_LAYERS + 12 * AT_ENDS) / 4]),
        ({"finetune": "lora", "lora_rank": 4}, [2 * P + 4 * ADAPTERS, 4 * ADAPTERS, 2 * ADAPTERS]),
        ({"finetune": "lora", "lora_rank": 4, "lora_targets": ["q", "v"]}, [2 * P + 14336, 14336, 7168]),
        (
            {"finetune": "qlora", "lora_rank": 4},
            [round(4.127 / 8 * IN_LAYERS) + 2 * AT_ENDS + 4 * ADAPTERS, 4 * ADAPTERS, 2 * ADAPTERS],
        ),
    ],
)
def test_the_state_on_one_of_four_replicas(memory, job, expected):
    assert state(memory(dp=4, **job)) == expected


def test_each_expert_gets_its_own_adapters(memory):
    found = memory(EXPERTS, finetune="lora", lora_rank=4, lora_targets=["down"], dp=2, ep=2, zero=0)
    assert found["gradients"] == 4 * 4 * 4 * 4 * (32 + 64)  # bytes, layers, experts held, rank


def test_a_pipeline_keeps_whole_weights_and_gradients(memory, scenario_of):
    assert state(memory(pp=2, dp=4, zero=3)) == state(memory(pp=2, dp=4, zero=2)) == state(memory(pp=2, dp=4, zero=1))
    report = evaluate(scenario_of("dgx-h100", 16, "llama3.1-70b", tp=2, pp=2, dp=32, zero=3, recompute="full"))
    assert report.memory["weights_bytes"] + report.memory["gradients_bytes"] == pytest.approx(6 * 17.64e9, rel=1e-3)
    assert (report.fits, "saves no more than ZeRO-1" in report.warnings[0]) == (False, True)


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({}, 4 * LAYER + 6 * LOGITS),
        ({"tables": NO_LOSS}, 4 * LAYER + MLP),  # as the backward pass begins
        ({"recompute": "full"}, 4 * INPUT + 6 * LOGITS),
        ({"recompute": "full", "tables": NO_LOSS}, 3 * INPUT + LAYER + MLP),
        ({"features": ["fused_loss"]}, 4 * LAYER + 4 * LOGITS),
        ({"features": ["fused_loss"], "zero": 3, "framework": "fsdp"}, 4 * (LAYER + 2 * 256 * 128) + 4 * LOGITS),
        ({"features": ["chunked_loss"]}, 4 * LAYER + (2 + 4 / 8) * LOGITS),
        ({"features": ["unfused_norm"]}, 4 * (LAYER + 2 * 4 * 256 * 64) + 6 * LOGITS),
        ({"features": ["mtp"]}, 5 * LAYER + (6 + 2) * LOGITS),
        ({"tables": {"stack": {"copies_attention": True}}}, 4 * (LAYER + 2 * 256 * 128) + 6 * LOGITS),
        # Transformer Engine keeps the inputs of QKV and of the MLP's two matrices in one byte.
        ({"framework": "megatron", "precision": "fp8"}, 4 * (LAYER - 256 * (64 + 64 + 128)) + 6 * LOGITS),
        ({"tp": 2}, (4 * LAYER + 6 * LOGITS) / 2 + 3 * INPUT),
        ({"tp": 2, "stack": "tuned"}, (4 * LAYER + 4 * LOGITS) / 2 + 12 * INPUT),
        ({"recompute": "selective", "framework": "megatron", "zero": 3}, 4 * LAYER + 6 * LOGITS),
        ({"recompute": "selective", "zero": 3}, 4 * (INPUT + (LAYER - INPUT) / 3) + 12 * LOGITS),
        ({"recompute": "selective", "recompute_modules": ["layernorm"]}, 4 * (LAYER - 2 * INPUT) + 6 * LOGITS),
        ({"recompute": "selective", "recompute_modules": ["mlp"]}, 4 * (LAYER - MLP) + 6 * LOGITS),
        ({"offload": ["activations"]}, 2 * LAYER + 6 * LOGITS),
    ],
)
def test_activations(memory, job, expected):
    assert memory(**job)["activations"] == expected


@pytest.mark.parametrize(
    ("model", "module", "freed"),
    [
        (EXPERTS, "moe_act", 2 * 512 * 32),  # each of 512 copies of a token has a product of 32
        (EXPERTS, "moe", 2 * 512 * (3 * 32 + 64)),
        (LATENT, "mla_up_proj", 2 * 256 * 4 * (16 + 16 + 8)),
    ],
)
def test_what_a_module_frees(memory, model, module, freed):
    recomputed = memory(model, recompute="selective", recompute_modules=[module])
    assert memory(model)["activations"] - recomputed["activations"] == 4 * freed


def test_the_peak_is_that_of_the_fullest_moment(memory):
    """One micro-batch, in a framework that frees its gradients."""
    job = {"framework": "transformers", "optimizer": "adam-bf16", "global_batch": 1, "recompute": "full"}
    at_the_loss, in_the_update = memory(**job), memory(**job, seq_len=8)
    assert state(at_the_loss) == [2 * P, 0, 4 * P]
    assert (*state(in_the_update), in_the_update["activations"]) == (2 * P, 2 * P, (4 + 2) * P, 0)
    in_backward = memory(**job, seq_len=8, features=["step_in_backward"])
    assert state(in_backward) == [2 * P, 2 * 64000, 4 * P]


@pytest.mark.parametrize(
    ("job", "on_gpu", "on_host"),
    [
        ({"offload": ["optimizer"]}, [2 * P, 4 * P, 0], (12 + 4) * P / 4),
        ({"offload": ["optimizer"], "zero": 2}, [2 * P, 0, 0], (12 + 4) * P / 4),
        ({"offload": ["weights"], "zero": 3}, [2 * (2 * 36992 + AT_ENDS), P / 2, 3 * P], 2 * P / 4),
        ({"offload": ["activations"]}, [2 * P, 4 * P, 3 * P], 4 * LAYER),
    ],
)
def test_offload_moves_bytes_to_the_host(memory, job, on_gpu, on_host):
    found = memory(dp=4, **job)
    assert (state(found), found["host"]) == (on_gpu, on_host)


def test_a_host_that_is_too_small_is_named(scenario_of):
    report = evaluate(scenario_of("dgx-1v", model="llama3.1-70b", dp=8, zero=3, offload=["optimizer", "weights"]))
    assert any("host's memory is too small: 1,051" in text and "box 0" in text for text in report.warnings)


def test_each_stage_has_its_total(memory):
    found = memory(pp=2, global_batch=1)
    assert (len(found["by_stage"]), max(found["by_stage"])) == (2, pytest.approx(found["total"], abs=3))
