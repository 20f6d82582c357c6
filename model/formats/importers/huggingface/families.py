"""The families that can be read, and how a file that belongs to none of them is refused."""

import re
from collections.abc import Callable
from typing import NamedTuple

from ....core.errors import quoted
from . import deepseek, early, gemma, grouped, hybrids
from .keys import Config, Keys, gated

# Keys that betray layers of another kind. Such a file has all of Llama's keys too, and would give a wrong size.
_SIGNS = {
    "mamba": ("Mamba layers", r"hybrid_override_pattern|layers_block_type|mamba_.*|ssm_state_size"),
    "linear": ("linear-attention layers", r"linear_.*"),
    "index": ("sparse attention", r"index_(topk|n_heads|head_dim)"),
    "compress": ("compressed attention", r"compress_ratios|hc_mult"),
    "gemma4": (
        "layers that differ from one another",
        r"global_head_dim|attention_k_eq_v|top_k_experts|per_layer_config",
    ),
    "blocks": ("layers that differ from one another", r"block_configs"),
}


class Family(NamedTuple):
    classes: str  # in `architectures`, those that mean this family
    read: Callable[[Config], Keys]
    signs: tuple[str, ...] = ()  # those that it reads. Such a family also reads layer_types itself


FAMILIES = {
    "llama": Family("LlamaForCausalLM LLaMAForCausalLM", grouped.llama),
    "llama4_text": Family("Llama4ForCausalLM Llama4ForConditionalGeneration", grouped.llama4),
    "mistral": Family("MistralForCausalLM", grouped.mistral),
    "ministral3": Family("Ministral3ForCausalLM", grouped.ministral3),
    "mixtral": Family("MixtralForCausalLM", grouped.mixtral),
    "phi3": Family("Phi3ForCausalLM", gated),
    "qwen2": Family("Qwen2ForCausalLM", grouped.qwen2),
    "qwen2_vl_text": Family("Qwen2VLForConditionalGeneration", grouped.qwen2),
    "qwen2_5_vl_text": Family("Qwen2_5_VLForConditionalGeneration", grouped.qwen2),
    "qwen3": Family("Qwen3ForCausalLM", grouped.qwen3),
    "qwen3_moe": Family("Qwen3MoeForCausalLM", grouped.qwen3_moe),
    "qwen3_vl_text": Family("Qwen3VLForConditionalGeneration", grouped.qwen3),
    "qwen3_vl_moe_text": Family("Qwen3VLMoeForConditionalGeneration", grouped.qwen3_moe),
    "qwen3_next": Family("Qwen3NextForCausalLM", hybrids.qwen3_next, ("linear", "mamba")),
    "qwen3_5_text": Family("Qwen3_5ForCausalLM Qwen3_5ForConditionalGeneration", hybrids.qwen3_5, ("linear", "mamba")),
    "qwen3_5_moe_text": Family(
        "Qwen3_5MoeForCausalLM Qwen3_5MoeForConditionalGeneration", hybrids.qwen3_5_moe, ("linear", "mamba")
    ),
    "gemma2": Family("Gemma2ForCausalLM", gemma.gemma2),
    "gemma3_text": Family("Gemma3ForCausalLM Gemma3ForConditionalGeneration", gemma.gemma3),
    "gemma4_text": Family("Gemma4ForCausalLM Gemma4ForConditionalGeneration", gemma.gemma4, ("gemma4",)),
    "gpt_oss": Family("GptOssForCausalLM", grouped.gpt_oss),
    "deepseek_v3": Family("DeepseekV3ForCausalLM", deepseek.deepseek_v3),
    "deepseek_v32": Family("DeepseekV32ForCausalLM", deepseek.deepseek_v32, ("index",)),
    "deepseek_v4": Family("DeepseekV4ForCausalLM", deepseek.deepseek_v4, ("index", "compress")),
    "glm4_moe": Family("Glm4MoeForCausalLM", grouped.glm4_moe),
    "glm4_moe_lite": Family("Glm4MoeLiteForCausalLM", deepseek.glm4_moe_lite),
    "glm_moe_dsa": Family("GlmMoeDsaForCausalLM", deepseek.glm_moe_dsa, ("index",)),
    "minimax_m2": Family("MiniMaxM2ForCausalLM", grouped.minimax_m2),
    "mimo_v2_flash": Family("MiMoV2FlashForCausalLM", grouped.mimo_v2_flash),
    "nemotron_h": Family("NemotronHForCausalLM", hybrids.nemotron_h, ("mamba",)),
    "olmo2": Family("Olmo2ForCausalLM", grouped.olmo2),
    "olmo3": Family("Olmo3ForCausalLM", grouped.olmo3),
    "gpt2": Family("GPT2LMHeadModel", early.gpt2),
    "gpt_neox": Family("GPTNeoXForCausalLM", early.gpt_neox),
    "bloom": Family("BloomForCausalLM BloomModel", early.bloom),
    "opt": Family("OPTForCausalLM", early.opt),
    "falcon": Family("FalconForCausalLM RWForCausalLM", early.falcon),
}
# It names DeepSeek-V4's class, but is for other code, against which no count could be checked.
_NOT_ITS_CLASS = ("deepseek_ref",)


def spellings(kind: str) -> tuple[str, str]:
    """A multimodal model may keep its language model's keys at the top, under its own type."""
    return kind.strip().lower(), f"{kind.strip().lower()}_text"


def _named_family(kind: str, model_class: object) -> str | None:
    """By the exact type, then by the class: some makers give a known class a type of their own."""
    if spellings(kind)[0] in _NOT_ITS_CLASS:
        return None
    by_type = (name for name in spellings(kind) if name in FAMILIES)
    by_class = (name for name, family in FAMILIES.items() if model_class in family.classes.split())
    return next(by_type, None) or next(by_class, None)


def _refuse_other_models(config: Config, kind: str, signs_read: tuple[str, ...]) -> None:
    if config.keys.get("is_encoder_decoder") is True:
        reason = f"{kind} is an encoder-decoder model; only decoder-only transformers are supported."
        raise config.refusal("is_encoder_decoder", reason)
    if kind.endswith("bert") or any(str(each).endswith("ForMaskedLM") for each in config.items("architectures") or ()):
        reason = f"{kind} is an encoder-only model; only decoder-only transformers are supported."
        raise config.refusal("model_type", reason)
    for sign, (layers, pattern) in _SIGNS.items():
        keys = (key for key, value in config.keys.items() if value and re.fullmatch(pattern, key))
        if sign not in signs_read and (key := next(keys, None)):
            raise config.refusal(
                key, f"{kind} is not supported: it has {layers} ({key}), in a form that is not modelled."
            )


def family_of(levels: list[Config], kind: str, model_class: object) -> str:
    name = _named_family(kind, model_class)
    for config in levels:
        _refuse_other_models(config, kind, FAMILIES[name].signs if name else ())
    if name is None:
        known = ", ".join(name.removesuffix("_text") for name in FAMILIES)
        raise levels[-1].refusal("model_type", f"The model family {quoted(kind)} is not supported. These are: {known}.")
    return name
