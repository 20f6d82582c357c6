"""DeepSeek's kinds of attention, which others have taken up: latent, sparse and compressed."""

from ....core.errors import quoted
from .grouped import attention_biases
from .keys import Config, Keys, dense_layers, experts, gated, positions

# Three releases of transformers have three names for the same layer.
_SPARSE_KINDS = ("deepseek_sparse_attention", "indexed_attention", "full_attention")
_RATIOS = {"sliding_attention": 0, "compressed_sparse_attention": 4, "heavily_compressed_attention": 128}


def _latent(config: Config, dense_first: int) -> Keys:
    nope, rope = config.number("qk_nope_head_dim"), config.number("qk_rope_head_dim")
    if config.number("moe_layer_freq", default=1) != 1:
        raise config.refusal("moe_layer_freq", "A DeepSeek model with moe_layer_freq other than 1 is not supported.")
    keys = gated(config) | experts(config)
    mlps = config.by_layer("mlp_layer_types", keys["layers"], ("dense", "sparse"))
    keys |= dense_layers(mlps) if mlps else {"dense_layers": config.nullable("first_k_dense_replace", dense_first)}
    return keys | {
        "kv_heads": keys["heads"],
        "head_dim": nope + rope,
        "qk_nope": nope,
        "qk_rope": rope,
        "v_head_dim": config.number("v_head_dim"),
        "q_lora_rank": config.nullable("q_lora_rank", 1536),
        "kv_lora_rank": config.number("kv_lora_rank"),
        "shared_experts": config.nullable("n_shared_experts", 1),
        "biases": attention_biases(config),
    }


def deepseek_v3(config: Config) -> Keys:
    return _latent(config, dense_first=3)


def glm4_moe_lite(config: Config) -> Keys:
    return _latent(config, dense_first=1)


def _indexer(config: Config) -> Keys:
    return {
        "index_topk": config.number("index_topk"),
        "index_heads": config.number("index_n_heads"),
        "index_head_dim": config.number("index_head_dim"),
    }


def deepseek_v32(config: Config) -> Keys:
    keys = deepseek_v3(config) | _indexer(config)
    config.by_layer("layer_types", keys["layers"], _SPARSE_KINDS)
    return keys | {"experts": config.number("num_experts", default=keys["experts"])}


def _indexer_kinds(config: Config, layers: int) -> list[str]:
    if listed := config.by_layer("indexer_types", layers, ("full", "shared")):
        return listed
    if isinstance(pattern := config.keys.get("index_topk_pattern"), str):
        config.keys["index_topk_pattern"] = [{"F": "full", "S": "shared"}.get(letter, letter) for letter in pattern]
    if listed := config.by_layer("index_topk_pattern", layers, ("full", "shared")):
        return listed
    every = max(config.number("index_topk_freq", default=1), 1)
    first = config.number("index_skip_topk_offset", default=2) - 1
    return ["shared" if max(layer - first, 0) % every else "full" for layer in range(layers)]


def glm_moe_dsa(config: Config) -> Keys:
    keys = deepseek_v32(config)
    return keys | {"shared_index_ids": positions(_indexer_kinds(config, keys["layers"]), "shared")}


def _compress_ratios(config: Config, layers: int) -> list[int]:
    """The lists may go on to the prediction layers."""
    usual = {kind: ratio for kind, ratio in _RATIOS.items() if ratio}
    for name, ratio in (("compress_rates", usual), ("compress_rate_csa", 4), ("compress_rate_hca", 128)):
        if config.keys.get(name) not in (None, ratio):
            raise config.refusal(name, f"Only ratios of 4 and 128 are modelled, not {quoted(config.keys[name])}.")
    if kinds := config.by_layer("layer_types", layers, _RATIOS, may_be_longer=True):
        return [_RATIOS[kind] for kind in kinds]
    if ratios := config.by_layer("compress_ratios", layers, _RATIOS.values(), may_be_longer=True):
        return [int(ratio) for ratio in ratios]
    raise config.refusal("compress_ratios", "The config has no compress_ratios, so the model's size is unknown.")


def deepseek_v4(config: Config) -> Keys:
    config.refuse_flags("mlp_bias")
    if config.number("n_shared_experts", default=1) != 1:
        raise config.refusal("n_shared_experts", "DeepSeek-V4 is modelled with one shared expert only.")
    keys = gated(config, all_experts=True, num_key_value_heads=1, head_dim=512) | experts(config) | _indexer(config)
    return keys | {
        "compress_ratios": _compress_ratios(config, keys["layers"]),
        "sliding_window": config.usual("sliding_window", 128),
        "q_lora_rank": config.number("q_lora_rank"),
        "o_lora_rank": config.number("o_lora_rank"),
        "o_groups": config.number("o_groups"),
        "residual_streams": config.usual("hc_mult", 4),
        "shared_experts": 1,
        "biases": "none",
    }
