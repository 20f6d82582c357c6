"""A Hugging Face config.json, as a model that is exact to the parameter."""

import json
from typing import Any, NamedTuple

from ....core.errors import ShardscopeError, quoted
from ....workload.model_config import ModelConfig
from ....workload.model_table import read_shape
from .families import FAMILIES, family_of, spellings
from .keys import Config, Keys, full_attention
from .quantization import Quantization, read_quantization

_ATTENTION_KINDS = ("full_attention", "sliding_attention", "chunked_attention")
# A multimodal model's text_config is saved without the keys that stand at these defaults of transformers.
_SEVEN_BILLION = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32000}
_NESTED_DEFAULTS = {
    "llama": _SEVEN_BILLION | {"intermediate_size": 11008},
    "mistral": _SEVEN_BILLION | {"intermediate_size": 14336},
}


class HfModel(NamedTuple):
    shape: ModelConfig
    family: str
    quantization: Quantization
    assumptions: list[str]


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ShardscopeError("This JSON is nested too deeply to be read.") from None
    except json.JSONDecodeError as error:
        raise ShardscopeError(f"Line {error.lineno}: this is not valid JSON ({error.msg}).") from error
    except ValueError as error:
        raise ShardscopeError("This JSON holds a number too long to be read.") from error


def _language_model(outer: Keys) -> Keys:
    """A multimodal model keeps its keys in text_config."""
    nested = outer.get("text_config")
    if not isinstance(nested, dict):
        return outer
    inherited = {key: outer.get(key) for key in ("tie_word_embeddings", "architectures") if nested.get(key) is None}
    if str(outer.get("model_type")).startswith("qwen") and outer.get("tie_word_embeddings") is False:
        inherited["tie_word_embeddings"] = False  # the inner key is then only a default that nothing reads
    return nested | inherited


def _mtp_layers(config: Config) -> int:
    modules = config.number(
        "num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_layers", "num_mtp_modules", default=0
    )
    layers = modules * config.number("mtp_transformer_layers", default=1)
    return layers if config.flag("use_mtp", True) else 0


def _assumptions(config: Config, outer: Keys, family: str, shape: ModelConfig) -> list[str]:
    assumptions, kind = [], config.keys.get("model_type") or outer.get("model_type")
    if kind and family not in spellings(str(kind)):
        assumptions.append(f"The type {quoted(kind)} is read as {family}, whose class it names.")
    if config.defaults_taken:
        assumptions.append(f"The family's defaults stand in for {', '.join(config.defaults_taken)}.")
    if outer.get("vision_config"):
        assumptions.append("Only the language model is counted, not the vision tower.")
    if shape.mtp_layers:
        assumptions.append("The layers for multi-token prediction are not in the parameter count.")
    return assumptions


def read_hf_config(text: str, name: str = "", beside: Keys | None = None) -> HfModel:
    """`beside` is the folder's hf_quant_config.json."""
    outer = parse_json(text)
    if not isinstance(outer, dict) or not {"model_type", "architectures"} & set(outer):
        if isinstance(outer, dict) and {"producer", "quantization"} <= set(outer):
            raise ShardscopeError("This says only how a model is quantized. Open its folder, or the config.json there.")
        raise ShardscopeError(
            "This JSON is not a Hugging Face config.json: it has neither model_type nor architectures."
        )
    inner = _language_model(outer)
    config = Config(dict(inner), text)
    model_class = (config.items("architectures") or [""])[0]
    kind = str(inner.get("model_type") or outer.get("model_type") or model_class)
    family = family_of([Config(outer, text), config], kind, model_class)
    if inner is not outer:
        for key, default in _NESTED_DEFAULTS.get(family, {}).items():
            config.keys[key] = config.usual(key, default)
    keys = FAMILIES[family].read(config)
    if not FAMILIES[family].signs and (kinds := config.by_layer("layer_types", keys["layers"], _ATTENTION_KINDS)):
        keys |= full_attention(kinds)
    saved_name = str(outer.get("_name_or_path") or "").rstrip("/").rsplit("/", 1)[-1]
    keys |= {"name": name or saved_name or f"{family.removesuffix('_text')} model", "mtp_layers": _mtp_layers(config)}
    if keys.get("experts") and 0 < config.number("topk_group", default=0) < config.number("n_group", default=0):
        keys["expert_groups_per_token"] = config.number("topk_group")
    quantization = read_quantization((inner, outer), beside, read_shape(keys))
    shape = read_shape(keys | quantization.shape_keys)
    return HfModel(shape, family, quantization, _assumptions(config, outer, family, shape) + quantization.assumptions)
