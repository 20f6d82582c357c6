"""Families in which most layers keep a recurrent state, and only a few attend."""

from ....core.errors import quoted
from ....workload.model_config import PATTERN_LETTERS
from .grouped import attention_biases, qwen_experts
from .keys import Config, Keys, common, experts, full_attention, gated

_LETTERS = {"mamba": "M", "linear_attention": "M", "attention": "*", "full_attention": "*", "mlp": "-", "moe": "E"}
_STATE_BITS = {"float32": 32, "bfloat16": 16, "float16": 16, "auto": 16}


def _state_bits(config: Config, name: str) -> int:
    spelt = config.keys.get(name) or "float32"
    if not isinstance(spelt, str) or spelt not in _STATE_BITS:
        raise config.refusal(name, f"{name} must be one of {', '.join(_STATE_BITS)}, not {quoted(spelt)}.")
    return _STATE_BITS[spelt]


def qwen3_5(config: Config, all_experts: bool = False) -> Keys:
    config.refuse_flags("attn_output_gate", usual=True)
    keys = gated(config, all_experts=all_experts, head_dim=256, num_key_value_heads=2 if all_experts else 4)
    kinds = config.by_layer("layer_types", keys["layers"], ("linear_attention", "full_attention"))
    keys |= full_attention(kinds) if kinds else {"full_attention_every": config.usual("full_attention_interval", 4)}
    return keys | {
        "sliding_window": 0,
        "biases": attention_biases(config),
        "qk_norm": True,
        "attention_gate": True,
        "linear_heads": config.usual("linear_num_value_heads", 32),
        "linear_key_heads": config.usual("linear_num_key_heads", 16),
        "linear_key_dim": config.usual("linear_key_head_dim", 128),
        "linear_value_dim": config.usual("linear_value_head_dim", 128),
        "conv_kernel": config.usual("linear_conv_kernel_dim", 4),
        "state_bits": _state_bits(config, "mamba_ssm_dtype"),
    }


def _gated_shared_expert(config: Config) -> Keys:
    width = config.usual("shared_expert_intermediate_size", 512)
    return {"shared_experts": int(width > 0), "shared_expert_ffn": width, "shared_expert_gate": True}


def qwen3_5_moe(config: Config) -> Keys:
    return qwen3_5(config, all_experts=True) | experts(config) | _gated_shared_expert(config)


def qwen3_next(config: Config) -> Keys:
    return qwen3_5_moe(config) | qwen_experts(config)


def _pattern(config: Config) -> str:
    for name in ("layers_block_type", "layer_types"):
        if kinds := config.by_layer(name, len(config.items(name) or ()), _LETTERS):
            return "".join(_LETTERS[kind] for kind in kinds)
    pattern = config.keys.get("hybrid_override_pattern")
    if not isinstance(pattern, str) or not pattern or not set(pattern) <= set(PATTERN_LETTERS):
        reason = f"hybrid_override_pattern must have one of {' '.join(PATTERN_LETTERS)} for each layer"
        raise config.refusal("hybrid_override_pattern", f"{reason}, not {quoted(pattern)}.")
    return pattern


def nemotron_h(config: Config) -> Keys:
    config.refuse_flags("attention_bias", "mlp_bias", "use_bias", "mamba_proj_bias")
    config.refuse_flags("use_conv_bias", "mamba_conv_bias", usual=True)
    pattern = _pattern(config)
    if (layers := config.number("num_hidden_layers", default=len(pattern))) != len(pattern):
        raise config.refusal(
            "num_hidden_layers", f"The pattern lists {len(pattern)} layers, but the model has {layers}."
        )
    config.keys["num_hidden_layers"] = layers
    keys = common(config, num_key_value_heads=8) | {
        "layer_pattern": pattern,
        "head_dim": config.number("head_dim", "attention_head_dim", default=0) or config.usual("head_dim", 128),
        "gated_mlp": False,
        "ffn": config.number("intermediate_size"),
        "mamba_heads": config.number("mamba_num_heads"),
        "mamba_head_dim": config.number("mamba_head_dim"),
        "mamba_state_dim": config.number("ssm_state_size", "mamba_state_dim"),
        "mamba_groups": config.number("mamba_n_groups", "n_groups", "mamba_num_groups"),
        "conv_kernel": config.number("mamba_d_conv", "conv_kernel"),
        "state_bits": _state_bits(config, "mamba_ssm_cache_dtype"),
    }
    if "E" not in pattern:
        return keys
    return (keys | experts(config)) | {
        "shared_experts": 1,
        "shared_expert_ffn": config.number("moe_shared_expert_intermediate_size"),
        "expert_latent": config.number("moe_latent_size", default=0),
    }
