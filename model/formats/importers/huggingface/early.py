"""The families from before Llama: two matrices in the MLP, biases, and LayerNorm."""

from .keys import Config, Keys, common


def _two_matrix(config: Config, tied: bool = True) -> Keys:
    keys = common(config, tied)
    width = config.number("intermediate_size", "ffn_dim", "n_inner", "ffn_hidden_size", default=4 * keys["hidden"])
    return keys | {"gated_mlp": False, "ffn": width, "biases": "all", "norm_bias": True}


def gpt2(config: Config) -> Keys:
    return _two_matrix(config) | {"learned_positions": config.usual("n_positions", 1024)}


def gpt_neox(config: Config) -> Keys:
    return _two_matrix(config, tied=False) | {"biases": "all" if config.flag("attention_bias", True) else "mlp"}


def bloom(config: Config) -> Keys:
    return _two_matrix(config) | {"embedding_norm": True}


def opt(config: Config) -> Keys:
    keys = _two_matrix(config)
    has_final_norm = config.flag("do_layer_norm_before", True) and not config.flag("_remove_final_layer_norm")
    return keys | {
        "learned_positions": config.usual("max_position_embeddings", 2048) + 2,
        "embedding_dim": config.number("word_embed_proj_dim", default=0),
        "final_norm": has_final_norm,
        "biases": "all" if config.flag("enable_bias", True) else "none",
    }


def falcon(config: Config) -> Keys:
    keys = _two_matrix(config)
    is_new = config.flag("new_decoder_architecture", "n_head_kv" in config.keys)
    if is_new:
        kv_heads = config.number("num_kv_heads", "n_head_kv", default=keys["heads"])
    else:
        kv_heads = 1 if config.flag("multi_query", True) else keys["heads"]
    parallel_norms = config.number("num_ln_in_parallel_attn", default=2 if is_new else 1)
    norms = parallel_norms if config.flag("parallel_attn", True) else 2
    return keys | {"kv_heads": kv_heads, "norms_per_layer": norms, "biases": "all" if config.flag("bias") else "none"}
