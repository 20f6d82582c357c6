"""Hugging Face configs of each family, in the forms that their makers and transformers write them."""

import json

import pytest
from shardscope.model import ShardscopeError
from shardscope.model.formats.opening import blank_scenario, read_file, recognise
from shardscope.model.workload.model_table import preset_shape
from shardscope.model.workload.totals import total_parameters

LLAMA = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4, "num_key_value_heads": 2}
LLAMA |= {"model_type": "llama", "head_dim": 16, "intermediate_size": 128, "vocab_size": 1000}
EXPERTS = {"n_routed_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
INDEX = {"index_topk": 32, "index_n_heads": 2, "index_head_dim": 8, "q_lora_rank": 32}
QWEN = LLAMA | {"model_type": "qwen3_5_text", "linear_num_key_heads": 2, "linear_num_value_heads": 4}
NEMOTRON = LLAMA | EXPERTS | {"model_type": "nemotron_h", "hybrid_override_pattern": "M*-E", "conv_kernel": 4}
NEMOTRON |= {"mamba_num_heads": 8, "mamba_head_dim": 16, "ssm_state_size": 8, "n_groups": 2}
NEMOTRON |= {"moe_shared_expert_intermediate_size": 48}
GLM = LLAMA | EXPERTS | INDEX | {"model_type": "glm_moe_dsa", "kv_lora_rank": 16, "v_head_dim": 8}
GLM |= {"qk_nope_head_dim": 12, "qk_rope_head_dim": 4}
GEMMA = LLAMA | {"model_type": "gemma4_text", "hidden_size_per_layer_input": 0, "attention_k_eq_v": True}
GEMMA |= {"layer_types": ["sliding_attention", "full_attention"] * 2}
V4 = LLAMA | EXPERTS | INDEX | {"model_type": "deepseek_v4", "num_key_value_heads": 1, "o_lora_rank": 8, "o_groups": 2}
V4 |= {"compress_ratios": [0, 4, 128, 4, 0]}
MIMO = LLAMA | EXPERTS | {"model_type": "mimo_v2_flash", "v_head_dim": 8}


def shape_of(config):
    return recognise(json.dumps(config).encode()).apply(blank_scenario(), {}).scenario.model


# As transformers 5.27.1 counts them on the meta device.
@pytest.mark.parametrize(
    ("preset", "parameters"),
    [
        ("qwen3.5-27b", 26_895_998_464),
        ("qwen3.5-35b-a3b", 34_660_610_688),
        ("qwen3.5-122b-a10b", 122_111_526_912),
        ("qwen3.5-397b-a17b", 396_346_350_336),
        ("qwen3-next-80b-a3b", 79_674_391_296),
        ("qwen3-8b", 8_190_735_360),
        ("gemma4-31b", 30_697_345_280),
        ("gemma4-26b-a4b", 25_233_141_760),
        ("gpt-oss-20b", 20_914_757_184),
        ("llama4-scout", 107_769_861_120),
        ("llama4-maverick", 400_711_848_960),
        ("deepseek-v3.2", 671_877_929_216),
        ("deepseek-v4-flash", 284_332_230_231),
        ("deepseek-v4-pro", 1_572_997_179_491),
        ("kimi-k2", 1_026_408_209_408),
        ("glm-4.5-air", 106_852_245_504),
        ("glm-5", 743_911_199_232),
        ("glm-5.2", 743_377_000_704),
        ("minimax-m2.5", 228_689_748_992),
        ("nemotron3-nano-30b", 31_577_937_344),
        ("nemotron3-super-120b", 120_668_687_360),
        ("nemotron-h-56b", 56_324_350_464),
        ("mimo-v2-flash", 308_778_768_832),
    ],
)
def test_presets_are_exact_to_the_parameter(preset, parameters):
    assert total_parameters(preset_shape(preset)) == parameters


# The plain model has 276,032 parameters, 36,992 in each layer.
@pytest.mark.parametrize(
    ("changes", "added"),
    [
        ({"model_type": "olmo3"}, 4 * (64 + 32)),
        ({"model_type": "ministral3"}, 0),
        ({"model_type": "qwen2_5_vl"}, 4 * (64 + 32 + 32)),
        ({"model_type": "qwen3_vl_text", "mlp_bias": True}, 4 * 2 * 16),
        # Three layers trade their MLP for nine experts and a router.
        (EXPERTS | {"model_type": "glm4_moe", "attention_bias": True}, 4 * 128 + 3 * (9 * 6144 + 512 - 24576)),
        (EXPERTS | {"model_type": "minimax_m2"}, 4 * (96 + 8 * 6144 + 512 - 24576)),
    ],
)
def test_old_shapes_under_new_names(changes, added):
    assert total_parameters(shape_of(LLAMA | changes)) == 276_032 + added


@pytest.mark.parametrize(
    ("config", "one", "other"),
    [
        (QWEN, {"full_attention_interval": 2}, {"layer_types": ["linear_attention", "full_attention"] * 2}),
        (NEMOTRON, {}, {"layers_block_type": ["mamba", "attention", "mlp", "moe"], "num_hidden_layers": None}),
        (NEMOTRON, {}, {"layers_block_type": ["linear_attention", "full_attention", "mlp", "moe"]}),
        (GLM, {"indexer_types": ["full", "full", "shared", "full"]}, {"index_topk_freq": 2}),
        (GLM, {"indexer_types": ["full", "shared"] * 2}, {"index_topk_pattern": "FSFS"}),
        (GLM, {"first_k_dense_replace": 1}, {"mlp_layer_types": ["dense", "sparse", "sparse", "sparse"]}),
        (GLM, {"head_dim": 64}, {"head_dim": 192, "layer_types": ["deepseek_sparse_attention"] * 4}),
        (
            GEMMA,
            {"global_head_dim": 32, "num_global_key_value_heads": 1},
            {"per_layer_config": {layer: {"head_dim": 32, "num_key_value_heads": 1} for layer in ("01", "03")}},
        ),
        (V4, {"compress_ratios": [4] * 5}, {"layer_types": ["compressed_sparse_attention"] * 4}),
        (MIMO, {"hybrid_layer_pattern": [1, 0, 1, 0]}, {"layer_types": ["sliding_attention", "full_attention"] * 2}),
    ],
)
def test_two_ways_to_say_the_same(config, one, other):
    assert shape_of(config | one) == shape_of(config | other)


@pytest.mark.parametrize(
    ("changes", "layers"),
    [
        ({"num_nextn_predict_layers": 1}, 1),
        ({"mtp_num_hidden_layers": 2}, 2),
        ({"num_mtp_modules": 3, "mtp_transformer_layers": 1}, 3),
        ({"num_mtp_modules": 3, "use_mtp": False}, 0),
    ],
)
def test_prediction_layers_are_kept_but_not_counted(changes, layers):
    shape = shape_of(LLAMA | changes)
    assert (shape.mtp_layers, total_parameters(shape)) == (layers, 276_032)


def test_the_routers_limit_is_read_only_where_it_limits():
    limits = [shape_of(GLM | {"n_group": groups, "topk_group": 4}).expert_groups_per_token for groups in (8, 4)]
    assert limits == [4, 0]


def test_a_known_class_under_another_type_is_read_and_said_to_be():
    reading = recognise(json.dumps(LLAMA | {"model_type": "mine", "architectures": ["LlamaForCausalLM"]}).encode())
    assert "'mine' is read as llama" in reading.assumptions[0]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (LLAMA | {"mamba_d_state": 16}, "Mamba layers"),
        (GLM | {"model_type": "deepseek_v3"}, "sparse attention"),
        (LLAMA | {"layer_types": ["conv"] * 4}, "layer_types has 'conv'"),
        (LLAMA | {"model_type": "minimax_m3"}, "'minimax_m3' is not supported"),
        (V4 | {"model_type": "deepseek_ref", "architectures": ["DeepseekV4ForCausalLM"]}, "deepseek_ref is not"),
        (QWEN | {"layer_types": ["linear_attention"]}, "lists 1 layers, but the model has 4"),
        (NEMOTRON | {"hybrid_override_pattern": "M*-X"}, "for each layer, not"),
        (NEMOTRON | {"num_hidden_layers": 5}, "lists 4 layers"),
        (NEMOTRON | {"use_bias": True}, "use_bias = true"),
        (GEMMA | {"hidden_size_per_layer_input": 256}, "hidden_size_per_layer_input"),
        (GEMMA | {"num_kv_shared_layers": 2}, "num_kv_shared_layers"),
        (GEMMA | {"per_layer_config": {"01": {"head_dim": 32}}}, "per_layer_config"),
        (V4 | {"compress_ratios": [0, 8, 8, 8]}, "compress_ratios has 8"),
        (MIMO | {"swa_head_dim": 32}, "swa_head_dim"),
        ({"producer": {}, "quantization": {"quant_algo": "FP8"}}, "Open its folder"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(config, words):
    with pytest.raises(ShardscopeError, match=words):
        shape_of(config)


@pytest.fixture
def served(tmp_path):
    def read(config, quantization):
        (tmp_path / "config.json").write_text(json.dumps(config))
        (tmp_path / "hf_quant_config.json").write_text(json.dumps({"quantization": quantization}))
        start = blank_scenario().changed({"model": {"preset": "gpt2"}, "job": {"kind": "serving"}})
        return read_file(tmp_path).apply(start, {}).scenario

    return read


def test_the_file_beside_the_config_gives_the_weights_and_the_caches_formats(served):
    scenario = served(LLAMA, {"quant_algo": "NVFP4", "group_size": 16, "kv_cache_quant_algo": "FP8"})
    assert (scenario.job.precision, scenario.job.kv_precision, scenario.model.weight_bits) == ("fp4", "fp8", 4.5)


def test_a_broken_file_beside_the_config_is_named(served):
    with pytest.raises(ShardscopeError, match=r"hf_quant_config\.json: .*quant_algo"):
        served(LLAMA, {})


def test_attention_left_wide_raises_a_dense_models_mean_width(served):
    wide = [f"model.layers.{layer}.self_attn*" for layer in range(4)]
    model = served(LLAMA, {"quant_algo": "NVFP4", "group_size": 16, "exclude_modules": wide}).model
    assert model.weight_bits == pytest.approx((24576 * 4.5 + 12416 * 16) / 36992, abs=1e-3)


def test_mixed_formats_follow_the_experts(served):
    modules = {"layers.0.mixer.in_proj": {"quant_algo": "FP8"}}
    modules["layers.3.mixer.experts.0.up_proj"] = {"quant_algo": "W4A16_NVFP4", "group_size": 16}
    model = served(NEMOTRON, {"quant_algo": "MIXED_PRECISION", "quantized_layers": modules}).model
    assert (model.weights_precision, model.quantized_layers) == ("fp4", "experts")
    assert model.weights_only
    assert model.dense_weights_fp8


def test_the_experts_own_format_overrides_the_checkpoints():
    model = shape_of(V4 | {"expert_dtype": "fp4", "quantization_config": {"quant_method": "fp8"}})
    assert (model.weights_precision, model.weight_bits, model.dense_weights_fp8) == ("fp4", 4.25, True)


def test_a_download_is_titled_by_its_model(tmp_path):
    snapshot = tmp_path / "models--maker--Tiny-1B" / "snapshots" / "0123abc"
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text(json.dumps(LLAMA))
    assert read_file(snapshot).facts["name"] == "Tiny-1B"
