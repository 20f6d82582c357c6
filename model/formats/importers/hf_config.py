"""A Hugging Face config.json, as a model that is exact to the parameter."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ...core.errors import ShardscopeError, quoted
from ...workload.model_config import MAX_LAYERS, ModelConfig, read_shape
from .hf_quantization import Keys, read_quantization

_MISSING = object()


class HfModel(NamedTuple):
    shape: ModelConfig
    family: str
    quantization: str | None  # as the file names it
    assumptions: list[str]


class _Config:
    """One level of the file. A null is an absent key, and whatever is taken by default is noted."""

    def __init__(self, keys: Keys, text: str) -> None:
        self.keys = keys
        self._text = text
        self.defaults_taken: list[str] = []

    def refusal(self, key: str, reason: str) -> ShardscopeError:
        at = self._text.find(f'"{key}"')
        line = f"Line {self._text.count(chr(10), 0, at) + 1}: " if at >= 0 else ""
        return ShardscopeError(line + reason)

    def number(self, *names: str, default: Any = _MISSING) -> int:
        name = next((name for name in names if self.keys.get(name) is not None), None)
        if name is None:
            if default is _MISSING:
                raise ShardscopeError(f"The config has no {names[0]}, so the model's size is unknown.")
            return default
        value = self.keys[name]
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not 0 <= value < 2**31
            or value != int(value)
        ):
            raise self.refusal(name, f"{name} must be a whole number, not {quoted(value)}.")
        return int(value)

    def usual(self, name: str, default: int) -> int:
        """A size for which the family has a default of its own."""
        if self.keys.get(name) is None:
            self.defaults_taken.append(f"{name} = {default}")
        return self.number(name, default=default)

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.keys.get(name)
        if value not in (None, True, False):
            raise self.refusal(name, f"{name} must be true or false, not {quoted(value)}.")
        return default if value is None else bool(value)

    def items(self, name: str) -> list[Any] | None:
        value = self.keys.get(name)
        if value is not None and not isinstance(value, list):
            raise self.refusal(name, f"{name} must be a list, not {quoted(value)}.")
        return value


def _common(config: _Config, tied: bool = False, **usual: int) -> Keys:
    def size(*names: str, otherwise: Any = _MISSING) -> int:
        return (
            config.usual(names[0], usual[names[0]]) if names[0] in usual else config.number(*names, default=otherwise)
        )

    hidden, heads = size("hidden_size", "n_embd", "n_embed"), size("num_attention_heads", "n_head")
    return {
        "layers": size("num_hidden_layers", "n_layer"),
        "hidden": hidden,
        "heads": heads,
        "kv_heads": size("num_key_value_heads", otherwise=heads),
        "head_dim": size("head_dim", otherwise=hidden // max(heads, 1)),
        "vocab": size("vocab_size"),
        "context": size("max_position_embeddings", "n_positions", otherwise=0),
        "tied_embeddings": config.flag("tie_word_embeddings", tied),
    }


def _gated(config: _Config, tied: bool = False, **usual: int) -> Keys:
    biases = {(False, False): "none", (True, False): "attention", (False, True): "mlp", (True, True): "all"}
    return _common(config, tied, **usual) | {
        "gated_mlp": True,
        "ffn": config.number("intermediate_size"),
        "biases": biases[config.flag("attention_bias"), config.flag("mlp_bias")],
        "sliding_window": config.number("sliding_window", default=0),
    }


def _experts(config: _Config) -> Keys:
    return {
        "experts": config.number("num_local_experts", "num_experts", "n_routed_experts"),
        "experts_per_token": config.number("num_experts_per_tok", "experts_per_token"),
        "expert_ffn": config.number("moe_intermediate_size", "intermediate_size"),
    }


def _mistral(config: _Config) -> Keys:
    return _gated(config, num_key_value_heads=8) | ({} if "sliding_window" in config.keys else {"sliding_window": 4096})


def _qwen(config: _Config, **usual: Any) -> Keys:
    keys = _gated(config, **usual)
    if not config.flag("use_sliding_window"):
        return keys | {"sliding_window": 0}
    return keys | {"full_attention_ids": list(range(min(config.number("max_window_layers", default=28), MAX_LAYERS)))}


def _qwen3_moe(config: _Config) -> Keys:
    layers = {
        "moe_every": config.number("decoder_sparse_step", default=1),
        "dense_layer_ids": config.items("mlp_only_layers") or [],
    }
    return _qwen(config, num_key_value_heads=4) | _experts(config) | layers | {"qk_norm": True}


def _gemma(config: _Config, vocab: int, context: int, full_every: int) -> Keys:
    keys = _gated(
        config,
        True,
        num_attention_heads=8,
        num_key_value_heads=4,
        head_dim=256,
        vocab_size=vocab,
        max_position_embeddings=context,
    )
    window = {"sliding_window": config.usual("sliding_window", 4096)}
    return (
        keys
        | window
        | {"norms_per_layer": 4, "full_attention_every": config.number("sliding_window_pattern", default=full_every)}
    )


def _gpt_oss(config: _Config) -> Keys:
    extras = {
        "biases": "all",
        "attention_sinks": True,
        "sliding_window": config.usual("sliding_window", 128),
        "full_attention_every": 2,
    }
    return _gated(config, head_dim=64, num_key_value_heads=8) | _experts(config) | extras


def _llama4(config: _Config) -> Keys:
    keys = _gated(config, head_dim=128, num_key_value_heads=8) | _experts(config)
    keys |= {"ffn": config.usual("intermediate_size_mlp", 16384), "shared_experts": 1}
    keys |= {
        "sliding_window": config.number(
            "attention_chunk_size", default=0 if "attention_chunk_size" in config.keys else 8192
        )
    }
    listed = config.items("moe_layers")
    if listed:
        keys["dense_layer_ids"] = [layer for layer in range(min(keys["layers"], MAX_LAYERS)) if layer not in listed]
    return keys | {
        "moe_every": 1 if listed else config.usual("interleave_moe_layer_step", 1),
        "full_attention_every": 4,
    }


def _deepseek(config: _Config) -> Keys:
    nope, rope = config.number("qk_nope_head_dim"), config.number("qk_rope_head_dim")
    if config.number("moe_layer_freq", default=1) != 1:
        raise config.refusal("moe_layer_freq", "A DeepSeek model with moe_layer_freq other than 1 is not supported.")
    keys = _gated(config) | _experts(config)
    return keys | {
        "kv_heads": keys["heads"],
        "head_dim": nope + rope,
        "qk_nope": nope,
        "qk_rope": rope,
        "v_head_dim": config.number("v_head_dim"),
        "q_lora_rank": config.number("q_lora_rank", default=0),
        "kv_lora_rank": config.number("kv_lora_rank"),
        "shared_experts": config.number("n_shared_experts", default=0),
        "dense_layers": config.number("first_k_dense_replace", default=0),
    }


def _two_matrix(config: _Config, tied: bool = True) -> Keys:
    keys = _common(config, tied)
    width = config.number("intermediate_size", "ffn_dim", "n_inner", "ffn_hidden_size", default=4 * keys["hidden"])
    return keys | {"gated_mlp": False, "ffn": width, "biases": "all", "norm_bias": True}


def _opt(config: _Config) -> Keys:
    keys = _two_matrix(config)
    has_final_norm = config.flag("do_layer_norm_before", True) and not config.flag("_remove_final_layer_norm")
    return keys | {
        "learned_positions": config.usual("max_position_embeddings", 2048) + 2,
        "embedding_dim": config.number("word_embed_proj_dim", default=0),
        "final_norm": has_final_norm,
        "biases": "all" if config.flag("enable_bias", True) else "none",
    }


def _falcon(config: _Config) -> Keys:
    keys = _two_matrix(config)
    is_new = config.flag("new_decoder_architecture", "n_head_kv" in config.keys)
    kv_heads = (
        config.number("num_kv_heads", "n_head_kv", default=keys["heads"])
        if is_new
        else 1
        if config.flag("multi_query", True)
        else keys["heads"]
    )
    parallel_norms = config.number("num_ln_in_parallel_attn", default=2 if is_new else 1)
    norms = parallel_norms if config.flag("parallel_attn", True) else 2
    return keys | {"kv_heads": kv_heads, "norms_per_layer": norms, "biases": "all" if config.flag("bias") else "none"}


# model_type: the classes in `architectures` that mean it, and its reader.
_FAMILIES: dict[str, tuple[str, Callable[[_Config], Keys]]] = {
    "llama": ("LlamaForCausalLM LLaMAForCausalLM", lambda config: _gated(config) | {"sliding_window": 0}),
    "mistral": ("MistralForCausalLM", _mistral),
    "mixtral": ("MixtralForCausalLM", lambda config: _gated(config, num_key_value_heads=8) | _experts(config)),
    "phi3": ("Phi3ForCausalLM", _gated),
    "qwen2": ("Qwen2ForCausalLM", lambda config: _qwen(config) | {"biases": "qkv"}),
    "qwen3": ("Qwen3ForCausalLM", lambda config: _qwen(config, head_dim=128) | {"qk_norm": True}),
    "qwen3_moe": ("Qwen3MoeForCausalLM", _qwen3_moe),
    "gemma2": ("Gemma2ForCausalLM", lambda config: _gemma(config, 256000, 8192, 2)),
    "gemma3_text": (
        "Gemma3ForCausalLM Gemma3ForConditionalGeneration",
        lambda config: _gemma(config, 262208, 131072, 6) | {"qk_norm": True},
    ),
    "gpt_oss": ("GptOssForCausalLM", _gpt_oss),
    "llama4_text": ("Llama4ForCausalLM Llama4ForConditionalGeneration", _llama4),
    "deepseek_v3": ("DeepseekV3ForCausalLM", _deepseek),
    "gpt2": (
        "GPT2LMHeadModel",
        lambda config: _two_matrix(config) | {"learned_positions": config.usual("n_positions", 1024)},
    ),
    "gpt_neox": (
        "GPTNeoXForCausalLM",
        lambda config: (
            _two_matrix(config, tied=False) | {"biases": "all" if config.flag("attention_bias", True) else "mlp"}
        ),
    ),
    "bloom": ("BloomForCausalLM BloomModel", lambda config: _two_matrix(config) | {"embedding_norm": True}),
    "opt": ("OPTForCausalLM", _opt),
    "falcon": ("FalconForCausalLM RWForCausalLM", _falcon),
}
# A multimodal model's text_config is saved without the keys that stand at these defaults of transformers.
_SEVEN_BILLION = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32000}
_NESTED_DEFAULTS = {
    "llama": _SEVEN_BILLION | {"intermediate_size": 11008},
    "mistral": _SEVEN_BILLION | {"intermediate_size": 14336},
}
_HYBRID_KEY = re.compile(r"hybrid_override_pattern|mamba_.*|ssm_state_size|linear_.*")
_UNEVEN_KEYS = ("block_configs", "global_head_dim", "attention_k_eq_v", "top_k_experts")


def _refuse_unsupported(config: _Config, name: str) -> None:
    keys = {key: value for key, value in config.keys.items() if value is not None}
    if keys.get("is_encoder_decoder") is True:
        raise config.refusal(
            "is_encoder_decoder", f"{name} is an encoder-decoder model; only decoder-only transformers are supported."
        )
    if name.endswith("bert") or any(str(each).endswith("ForMaskedLM") for each in config.items("architectures") or ()):
        raise config.refusal(
            "model_type", f"{name} is an encoder-only model; only decoder-only transformers are supported."
        )
    kinds = set(map(str, config.items("layer_types") or ())) - {
        "full_attention",
        "sliding_attention",
        "chunked_attention",
    }
    if hybrid := next(filter(_HYBRID_KEY.fullmatch, keys), "layer_types" if kinds else None):
        raise config.refusal(
            hybrid, f"{name} is a hybrid with Mamba or linear-attention layers ({hybrid}), which are not modelled."
        )
    if uneven := next((key for key in _UNEVEN_KEYS if key in keys), None):
        raise config.refusal(uneven, f"The layers of {name} differ from one another ({uneven}), which is not modelled.")


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ShardscopeError("This JSON is nested too deeply to be read.") from None
    except json.JSONDecodeError as error:
        raise ShardscopeError(f"Line {error.lineno}: this is not valid JSON ({error.msg}).") from error
    except ValueError as error:
        raise ShardscopeError("This JSON holds a number too long to be read.") from error


def _language_model(outer: dict[str, Any]) -> dict[str, Any]:
    """A multimodal model keeps its keys in text_config."""
    nested = outer.get("text_config")
    if not isinstance(nested, dict):
        return outer
    inherited = {key: outer.get(key) for key in ("tie_word_embeddings", "architectures")}
    return inherited | {key: value for key, value in nested.items() if value is not None or key == "sliding_window"}


def _family(config: _Config, kind: str, model_class: object) -> str:
    if (spelt := kind.strip().lower()) in _FAMILIES:
        return spelt
    for family, (classes, _) in _FAMILIES.items():
        if model_class in classes.split():
            return family
    raise config.refusal(
        "model_type", f"The model family {quoted(kind)} is not supported. These are: {', '.join(_FAMILIES)}."
    )


def _full_attention_keys(config: _Config, layers: int) -> dict[str, Any]:
    layer_types = config.items("layer_types")
    if not layer_types:
        return {}
    if len(layer_types) != layers:
        raise config.refusal("layer_types", f"layer_types lists {len(layer_types)} layers, but the model has {layers}.")
    full = [layer for layer, kind in enumerate(layer_types) if kind == "full_attention"]
    if full and full == list(range(full[0], layers, full[0] + 1)):
        return {"full_attention_every": full[0] + 1, "full_attention_ids": []}
    return {"full_attention_every": 0, "full_attention_ids": full}


def _assumptions(config: _Config, outer: dict[str, Any]) -> list[str]:
    assumptions = []
    if config.defaults_taken:
        assumptions.append(f"The family's defaults stand in for {', '.join(config.defaults_taken)}.")
    if "vision_config" in outer:
        assumptions.append("Only the language model is counted, not the vision tower.")
    if config.number("num_nextn_predict_layers", default=0):
        assumptions.append("The extra token-prediction layer is not counted.")
    return assumptions


def read_hf_config(text: str, name: str = "") -> HfModel:
    outer = parse_json(text)
    if not isinstance(outer, dict) or not {"model_type", "architectures"} & set(outer):
        raise ShardscopeError(
            "This JSON is not a Hugging Face config.json: it has neither model_type nor architectures."
        )
    inner = _language_model(outer)
    config = _Config(inner, text)
    model_class = (config.items("architectures") or [""])[0]
    kind = str(inner.get("model_type") or outer.get("model_type") or model_class)
    for level in (_Config(outer, text), config):
        _refuse_unsupported(level, kind)
    family = _family(config, kind, model_class)
    if inner is not outer:
        for key, default in _NESTED_DEFAULTS.get(family, {}).items():
            config.keys[key] = config.usual(key, default)
    keys = _FAMILIES[family][1](config)
    keys |= _full_attention_keys(config, keys["layers"])
    quantization = read_quantization((inner, outer), keys["layers"], bool(keys.get("experts")))
    saved_name = str(outer.get("_name_or_path") or "").rstrip("/").rsplit("/", 1)[-1]
    title = name or saved_name or f"{family.removesuffix('_text')} model"
    assumptions = _assumptions(config, outer) + quantization.assumptions
    shape = read_shape(keys | {"name": title} | quantization.shape_keys)
    return HfModel(shape, family, quantization.method, assumptions)
