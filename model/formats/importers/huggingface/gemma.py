"""Gemma: tied embeddings, a norm on both sides of each layer, and a window on most layers."""

from .keys import Config, Keys, full_attention, gated, positions


def _gemma(config: Config, vocab: int, context: int, window: int, full_every: int) -> Keys:
    keys = gated(
        config,
        tied=True,
        num_attention_heads=8,
        num_key_value_heads=4,
        head_dim=256,
        vocab_size=vocab,
        max_position_embeddings=context,
    )
    return keys | {
        "sliding_window": config.usual("sliding_window", window),
        "norms_per_layer": 4,
        "full_attention_every": config.number("sliding_window_pattern", default=full_every),
    }


def gemma2(config: Config) -> Keys:
    return _gemma(config, vocab=256000, context=8192, window=4096, full_every=2)


def gemma3(config: Config) -> Keys:
    return _gemma(config, vocab=262208, context=131072, window=4096, full_every=6) | {"qk_norm": True}


def _full_layers_heads(config: Config, full_ids: list[int]) -> Keys:
    """Newer files list the size layer by layer, under keys such as "05"."""
    changes = config.keys.get("per_layer_config")
    if changes is None:
        # transformers heeds the number of heads only where keys and values are shared.
        kv_heads = config.number("num_global_key_value_heads", default=0) if config.flag("attention_k_eq_v") else 0
        return {"full_head_dim": config.usual("global_head_dim", 512), "full_kv_heads": kv_heads}
    if changes == {}:
        return {}
    first = next(iter(changes.values())) if isinstance(changes, dict) else None
    if not (
        isinstance(first, dict)
        and set(first) <= {"head_dim", "num_key_value_heads"}
        and {layer.lstrip("0") or "0": change for layer, change in changes.items()}
        == dict.fromkeys(map(str, full_ids), first)
    ):
        reason = "per_layer_config may only give all layers of full attention one head_dim and num_key_value_heads."
        raise config.refusal("per_layer_config", reason)
    heads = Config(first, "")
    return {
        "full_head_dim": heads.number("head_dim", default=0),
        "full_kv_heads": heads.number("num_key_value_heads", default=0),
    }


def gemma4(config: Config) -> Keys:
    if config.nullable("hidden_size_per_layer_input", 256):
        reason = (
            "An embedding for each layer (hidden_size_per_layer_input), as in Gemma 4 E2B and E4B, is not modelled."
        )
        raise config.refusal("hidden_size_per_layer_input", reason)
    if config.number("num_kv_shared_layers", default=0):
        raise config.refusal(
            "num_kv_shared_layers", "Layers that share a cache (num_kv_shared_layers) are not modelled."
        )
    if config.keys.get("use_bidirectional_attention") == "all":
        raise config.refusal("use_bidirectional_attention", "This is an encoder; only decoders are supported.")
    config.refuse_flags("attention_bias")
    keys = _gemma(config, vocab=262144, context=131072, window=512, full_every=6)
    keys |= {"qk_norm": True, "full_shares_kv": config.flag("attention_k_eq_v")}
    usual = ["sliding_attention" if (layer + 1) % 6 else "full_attention" for layer in range(keys["layers"])]
    kinds = config.by_layer("layer_types", keys["layers"], ("sliding_attention", "full_attention")) or usual
    kinds = [*kinds[:-1], "full_attention"]  # the last layer always is
    keys |= full_attention(kinds) | _full_layers_heads(config, positions(kinds, "full_attention"))
    if not config.flag("enable_moe_block"):
        return keys
    # The dense MLP runs beside the experts, as a shared expert does. Three more norms and the router's scale of each
    # input count as four norms, and its scale of each expert as a bias.
    return keys | {
        "experts": config.number("num_experts"),
        "experts_per_token": config.number("top_k_experts"),
        "expert_ffn": config.number("moe_intermediate_size", "expert_intermediate_size"),
        "shared_experts": 1,
        "shared_expert_ffn": keys["ffn"],
        "router_bias": True,
        "norms_per_layer": 8,
    }
