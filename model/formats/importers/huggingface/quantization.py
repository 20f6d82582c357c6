"""How a Hugging Face checkpoint stores its weights."""

import re
from collections import Counter
from typing import Any, NamedTuple

from ....workload.model_config import ModelConfig
from ....workload.totals import mixers_share
from .keys import Keys

_WEIGHTS_ONLY_METHODS = ("gptq", "awq", "mlx")
_SKIP_LISTS = ("ignore", "ignored_layers", "modules_to_not_convert", "llm_int8_skip_modules", "exclude_modules")
# What every quantizer leaves wide, and what is not part of the language model.
_USUALLY_WIDE = re.compile(
    r"head|embed|norm|router|gate\b|gate\$|bias|conv1d|in_proj_[ab]+\b|A_log|indexer"
    r"|vision|visual|projector|audio|eh_proj|mtp"
)
_ATTENTION = re.compile(r"(?:attn|attention)(.*)")
_MIXER = re.compile(r"attn|attention|mixer\.(?:in|out|[qkvo])_proj")
_ROUTED_EXPERT = re.compile(r"(?<!shared_)experts")
_MLP = re.compile(r"mlp|ffn|feed_forward|mixer\.(?:up|down)_proj")
_NEARLY_ALL = 0.9  # the first few layers are often listed whole, and not by module


class Quantization(NamedTuple):
    method: str | None  # as the file names it
    shape_keys: Keys
    assumptions: list[str]
    kv_precision: str | None = None


class _Format(NamedTuple):
    precision: str
    bits: float  # with its scales
    is_weights_only: bool = False


_WIDE, _FP8, _MXFP4 = _Format("", 16), _Format("fp8", 8), _Format("fp4", 4.25)


def _scale_bits(method: str, spelt: str, is_float: bool, group_size: Any) -> float:
    """For each weight. A float block has one byte; an integer group a 16-bit scale, and often a zero point."""
    if "mxfp" in spelt:
        return 8 / 32
    if type(group_size) is not int or group_size < 8:
        return 0
    if is_float:
        return 8 / group_size
    zero_point_bits = 0 if method == "compressed-tensors" else 4
    return (16 + zero_point_bits) / group_size


def _format(method: str, table: Keys, group: Keys) -> _Format | None:
    """`group` is one of compressed-tensors, which describes its weights and activations group by group."""
    weights, spelt = group.get("weights", {}), f"{method} {table.get('quant_algo', '')}".lower()
    implied = (
        bits for bits in (4, 8) if table.get(f"load_in_{bits}bit") or re.search(f"w{bits}a|(fp|int){bits}", spelt)
    )
    bits = table.get("bits") or weights.get("num_bits") or next(implied, None)
    if bits not in (4, 8):
        return None
    is_float = bool(re.search(r"(?<!\da)fp4" if bits == 4 else "fp8", spelt)) or weights.get("type") == "float"
    scale_bits = _scale_bits(method, spelt, is_float, table.get("group_size") or weights.get("group_size"))
    is_weights_only = (
        method in _WEIGHTS_ONLY_METHODS or "a16" in spelt or bool(group and not group.get("input_activations"))
    )
    return _Format(f"{'fp' if is_float else 'int'}{int(bits)}", bits + scale_bits, is_weights_only)


def _groups(table: Keys) -> list[Keys]:
    groups = table.get("config_groups")
    found = groups.values() if isinstance(groups, dict) else ()
    return [group for group in found if isinstance(group, dict) and isinstance(group.get("weights"), dict)]


def _formats_by_module(method: str, table: Keys) -> dict[str, _Format | None]:
    """Of a checkpoint that mixes formats."""
    if isinstance(listed := table.get("quantized_layers"), dict):
        return {name: _format("", each, {}) for name, each in listed.items() if isinstance(each, dict)}
    groups = [group for group in _groups(table) if isinstance(group.get("targets"), list)]
    return {str(name): _format(method, {}, group) for group in groups for name in group["targets"] if len(groups) > 1}


def _commonest(formats: dict[str, _Format | None], modules: re.Pattern[str]) -> _Format | None:
    counts = Counter(each for name, each in formats.items() if each and modules.search(name))
    return counts.most_common(1)[0][0] if counts else None


def _layer_of(name: str) -> int | None:
    match = re.search(r"\.(\d{1,9})(?:[.*]|$)", name)
    return int(match[1]) if match else None


def _left_wide(table: Keys, layers: int) -> list[str]:
    names = (str(name) for key in _SKIP_LISTS if isinstance(listed := table.get(key), list) for name in listed)
    return [name for name in names if not _USUALLY_WIDE.search(name) and (_layer_of(name) or 0) < layers]


def _is_all_attention(names: list[str], layers: int) -> bool:
    """A whole module counts as its two matrices or more, and a name without a layer's number as every layer's."""
    matrices = 0
    for name in names:
        if match := _ATTENTION.search(name):
            matrices += (1 if re.search("[a-z]", match[1]) else 2) * (layers if _layer_of(name) is None else 1)
    return matrices >= 2 * layers * _NEARLY_ALL


def _formats(method: str, table: Keys, shape: ModelConfig) -> tuple[_Format | None, _Format | None]:
    """That of the experts, or without them of the MLPs; and that of attention and its like, if it has its own."""
    stated = _format(method, table, next(iter(_groups(table)), {}))
    by_module, unlisted = _formats_by_module(method, table), _FP8 if method == "fp8" else _WIDE
    if main := _commonest(by_module, _ROUTED_EXPERT if shape.experts else _MLP):
        return main, _commonest(by_module, _MIXER) or by_module.get("Linear") or unlisted
    if shape.experts and (method == "mxfp4" or table.get("expert_dtype") == "fp4"):
        return _MXFP4, unlisted
    if _is_all_attention(_left_wide(table, shape.layers), shape.layers):
        return stated, _WIDE
    return by_module.get("Linear") or stated, _commonest(by_module, _MIXER)


def _kv_precision(table: Keys) -> str | None:
    scheme = table.get("kv_cache_scheme")
    if isinstance(scheme, dict) and scheme.get("num_bits") in (4, 8):
        return f"{'int' if scheme.get('type') == 'int' else 'fp'}{int(scheme['num_bits'])}"
    return {"FP8": "fp8", "NVFP4": "fp4", "INT8": "int8"}.get(str(table.get("kv_cache_quant_algo") or scheme).upper())


def _table(levels: tuple[Keys, ...], beside: Keys | None) -> Keys:
    """NVIDIA's checkpoints may say part or all of it in a file of their own."""
    tables = (level.get(key) for level in levels for key in ("quantization_config", "quantization"))
    table = next((table for table in tables if isinstance(table, dict)), {})
    if table and (expert_dtype := levels[0].get("expert_dtype")):
        table = {"expert_dtype": expert_dtype} | table
    return table if beside is None else {"quant_method": "modelopt"} | beside | table


def _method(table: Keys) -> str:
    if named := table.get("quant_method"):
        return str(named)
    if "load_in_4bit" in table:
        return "bitsandbytes"
    return "mlx" if "bits" in table else "unknown"


def read_quantization(levels: tuple[Keys, ...], beside: Keys | None, shape: ModelConfig) -> Quantization:
    table = _table(levels, beside)
    if not table:
        return Quantization(None, {}, [])
    method, kv_precision = _method(table), _kv_precision(table)
    main, mixers = _formats(method, table, shape)
    if main is None:
        note = f"The quantization ({method}) has no counterpart here, so the weights count as unquantized."
        return Quantization(method, {}, [note], kv_precision)
    keys: Keys = {"weights_precision": main.precision, "weights_only": main.is_weights_only}
    if main.bits not in (4, 8):
        keys["weight_bits"] = main.bits
    notes = [f"Its weights are {method}: a serving job takes them as {main.precision}."]
    if mixers and mixers.precision != main.precision and shape.experts:
        keys |= {"quantized_layers": "experts", "dense_weights_fp8": mixers.precision == "fp8"}
        rest = "; the other matrices are fp8" if keys["dense_weights_fp8"] else ""
        notes.append(f"Only the routed experts count as {main.precision if rest else 'quantized'}{rest}.")
    elif mixers and mixers.precision != main.precision:
        keys["weight_bits"] = round(main.bits + mixers_share(shape) * (mixers.bits - main.bits), 3)
        notes.append(f"Its attention has {mixers.bits:g} bits, so a weight has {keys['weight_bits']:.2f} on average.")
    elif left_wide := _left_wide(table, shape.layers):
        notes.append(
            f"Some modules stay at 16 bits, such as {left_wide[0][:60]}: they take more memory than is counted."
        )
    if kv_precision:
        notes.append(f"Its KV cache is {kv_precision}.")
    return Quantization(method, keys, notes, kv_precision)
