"""What sets a model apart from a plain transformer, for the rules and exports that must know."""

from .model_config import ModelConfig


def undivided_by(model: ModelConfig, tp: int) -> str:
    """What tensor parallelism of this degree cannot cut, such as "8 KV heads"; or nothing."""
    cut = (
        (model.heads, "heads"),
        (model.linear_heads and model.linear_key_heads, "linear key heads"),
        (model.mamba_heads, "Mamba heads"),
        (model.o_lora_rank and model.o_groups, "output groups"),
    )
    cut_or_copied = (
        (model.kv_heads, "KV heads"),
        (model.full_kv_heads, "KV heads"),
        (model.mamba_heads and model.mamba_groups, "Mamba groups"),
    )
    failing = [f"{count} {noun}" for count, noun in cut if count % tp]
    failing += [f"{count} {noun}" for count, noun in cut_or_copied if count % tp and tp % count]
    return failing[0] if failing else ""


def unusual_layers(model: ModelConfig) -> list[str]:
    """What a description by heads, widths, windows and experts would leave out."""
    traits = {
        "gated-delta layers": model.linear_heads,
        "Mamba layers": model.mamba_heads,
        "layers of one part each": model.layer_pattern and not model.mamba_heads,
        "sparse attention": model.index_topk,
        "compressed attention": model.compress_ratios,
        "hyper-connections": model.residual_streams,
        "a gate on attention's output": model.attention_gate,
        "norms across all heads": model.qk_norm_across_heads,
        "attention sinks": model.attention_sinks or model.windowed_sinks,
        "other heads in the layers without a window": model.full_kv_heads
        or model.full_head_dim
        or model.full_shares_kv,
        "values of another size than keys": not model.is_latent and model.v_head_dim not in (0, model.head_dim),
        "a gate on the shared expert": model.shared_expert_gate,
        "experts in a latent space": model.expert_latent,
    }
    return [trait for trait, has_it in traits.items() if has_it]
