"""Llama and its kin: grouped-query attention in every layer, with or without a window, and a gated MLP or experts."""

from typing import Any

from ....workload.model_config import MAX_LAYERS
from .keys import Config, Keys, dense_layers, experts, full_attention, gated


def llama(config: Config) -> Keys:
    return gated(config) | {"sliding_window": 0}


def mistral(config: Config) -> Keys:
    return gated(config, num_key_value_heads=8) | ({} if "sliding_window" in config.keys else {"sliding_window": 4096})


def ministral3(config: Config) -> Keys:
    return gated(config, num_key_value_heads=8, head_dim=128) | {"biases": "none"}


def mixtral(config: Config) -> Keys:
    return gated(config, num_key_value_heads=8) | experts(config)


def _qwen(config: Config, **usual: Any) -> Keys:
    keys = gated(config, **usual)
    if not config.flag("use_sliding_window"):
        return keys | {"sliding_window": 0}
    return keys | {"full_attention_ids": list(range(min(config.number("max_window_layers", default=28), MAX_LAYERS)))}


def qwen2(config: Config) -> Keys:
    return _qwen(config) | {"biases": "qkv"}


def qwen3(config: Config) -> Keys:
    return _qwen(config, head_dim=128) | {"qk_norm": True, "biases": attention_biases(config)}


def attention_biases(config: Config) -> str:
    """Of the families that pay no heed to mlp_bias."""
    return "attention" if config.flag("attention_bias") else "none"


def qwen_experts(config: Config) -> Keys:
    return experts(config) | {
        "moe_every": config.number("decoder_sparse_step", default=1),
        "dense_layer_ids": config.items("mlp_only_layers") or [],
    }


def qwen3_moe(config: Config) -> Keys:
    keys = _qwen(config, num_key_value_heads=4) | qwen_experts(config)
    return keys | {"qk_norm": True, "biases": attention_biases(config)}


def olmo2(config: Config) -> Keys:
    return llama(config) | {"qk_norm_across_heads": True, "biases": attention_biases(config)}


def olmo3(config: Config) -> Keys:
    return olmo2(config) | {"sliding_window": config.nullable("sliding_window", 4096), "full_attention_every": 4}


def minimax_m2(config: Config) -> Keys:
    config.refuse_flags("use_qk_norm", usual=True)
    if config.number("shared_intermediate_size", default=0):
        raise config.refusal("shared_intermediate_size", "A MiniMax-M2 model with a shared expert is not modelled.")
    keys = gated(config, num_key_value_heads=8, head_dim=128) | experts(config)
    return keys | {"qk_norm_across_heads": True, "biases": "none"}


def glm4_moe(config: Config) -> Keys:
    return (gated(config, num_key_value_heads=8) | experts(config)) | {
        "biases": "qkv" if config.flag("attention_bias") else "none",
        "qk_norm": config.flag("use_qk_norm"),
        "shared_experts": config.nullable("n_shared_experts", 1),
        "dense_layers": config.nullable("first_k_dense_replace", 1),
    }


def mimo_v2_flash(config: Config) -> Keys:
    """Its windowed layers have more KV heads than the others, and sinks."""
    config.refuse_flags("attention_bias", "add_full_attention_sink_bias")
    keys = gated(config, num_key_value_heads=4, head_dim=192) | experts(config)
    layers, value_dim = keys["layers"], config.usual("v_head_dim", 128)
    for name, usual in (
        ("num_attention_heads", keys["heads"]),
        ("head_dim", keys["head_dim"]),
        ("v_head_dim", value_dim),
    ):
        if config.number(f"swa_{name}", default=usual) != usual:
            raise config.refusal(f"swa_{name}", f"An swa_{name} other than {name} is not modelled.")
    is_windowed = config.by_layer("hybrid_layer_pattern", layers, (0, 1))
    is_windowed = is_windowed or [layer > 0 and (layer + 1) % 6 > 0 for layer in range(layers)]
    mlps = config.by_layer("mlp_layer_types", layers, ("dense", "sparse"))
    has_experts = config.by_layer("moe_layer_freq", layers, (0, 1)) or [0]
    keys |= full_attention(is_windowed, 0) | (dense_layers(mlps) if mlps else dense_layers(has_experts, 0))
    return keys | {
        "full_kv_heads": keys["kv_heads"],
        "kv_heads": config.number("swa_num_key_value_heads", default=2 * keys["kv_heads"]),
        "v_head_dim": value_dim,
        "sliding_window": config.number("sliding_window_size", "sliding_window", default=128),
        "windowed_sinks": config.flag("add_swa_attention_sink_bias", True),
        "shared_experts": config.number("n_shared_experts", default=0),
        "biases": "none",
    }


def gpt_oss(config: Config) -> Keys:
    extras = {
        "biases": "all",
        "attention_sinks": True,
        "sliding_window": config.usual("sliding_window", 128),
        "full_attention_every": 2,
    }
    return gated(config, head_dim=64, num_key_value_heads=8) | experts(config) | extras


def llama4(config: Config) -> Keys:
    keys = gated(config, head_dim=128, num_key_value_heads=8) | experts(config)
    keys |= {"ffn": config.usual("intermediate_size_mlp", 16384), "shared_experts": 1}
    usual_chunk = 0 if "attention_chunk_size" in config.keys else 8192  # null switches it off
    keys["sliding_window"] = config.number("attention_chunk_size", default=usual_chunk)
    listed = config.items("moe_layers")
    if listed:
        keys["dense_layer_ids"] = [layer for layer in range(keys["layers"]) if layer not in listed]
    return keys | {
        "moe_every": 1 if listed else config.usual("interleave_moe_layer_step", 1),
        "full_attention_every": 4,
    }
