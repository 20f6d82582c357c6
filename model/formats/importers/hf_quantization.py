"""How a Hugging Face checkpoint stores its weights."""

import re
from typing import Any, NamedTuple

Keys = dict[str, Any]

_WEIGHTS_ONLY_METHODS = ("gptq", "awq", "mlx")
_SKIP_LISTS = ("ignore", "ignored_layers", "modules_to_not_convert", "llm_int8_skip_modules", "exclude_modules")
# What every quantizer leaves wide, and what is not part of the language model.
_USUALLY_WIDE = re.compile(r"lm_head|embed|norm|router|gate\b|gate\$|vision|visual|projector|audio|bias|eh_proj")
_ATTENTION = re.compile(r"(?:attn|attention)(.*)")


class Quantization(NamedTuple):
    method: str | None  # as the file names it
    shape_keys: Keys
    assumptions: list[str]


def _first_group(table: Keys) -> Keys:
    """Of compressed-tensors, which describes its weights and activations group by group."""
    groups = table.get("config_groups")
    found = groups.values() if isinstance(groups, dict) else ()
    return next((group for group in found if isinstance(group, dict) and isinstance(group.get("weights"), dict)), {})


def _scale_bits(method: str, is_float: bool, group_size: Any) -> float | None:
    """For each weight. A float block has one byte; an integer group a 16-bit scale, and often a zero point."""
    if method == "mxfp4":
        return 8 / 32
    if type(group_size) is not int or group_size < 8:
        return None
    return (8 if is_float else 16 if method == "compressed-tensors" else 20) / group_size


def _left_wide(table: Keys) -> list[str]:
    lists = (names for key in _SKIP_LISTS if isinstance(names := table.get(key), list))
    return [str(name) for names in lists for name in names if not _USUALLY_WIDE.search(str(name))]


def _is_all_attention(names: list[str], layers: int) -> bool:
    """A whole module counts as its two matrices or more, and a name without a layer's number as every layer's."""
    matrices = 0
    for name in names:
        if match := _ATTENTION.search(name):
            matrices += (1 if re.search("[a-z]", match[1]) else 2) * (1 if re.search(r"\.\d+\.", name) else layers)
    return matrices >= 2 * layers


def read_quantization(levels: tuple[Keys, ...], layers: int, has_experts: bool) -> Quantization:
    tables = (level.get(key) for level in levels for key in ("quantization_config", "quantization"))
    table = next((table for table in tables if isinstance(table, dict)), None)
    if table is None:
        return Quantization(None, {}, [])
    unnamed = "bitsandbytes" if "load_in_4bit" in table else "mlx" if "bits" in table else "unknown"
    method, group = str(table.get("quant_method") or unnamed), _first_group(table)
    weights, spelt = group.get("weights", {}), f"{method} {table.get('quant_algo', '')}".lower()
    implied = (bits for bits in (4, 8) if table.get(f"load_in_{bits}bit") or re.search(f"w{bits}a|fp{bits}", spelt))
    bits = table.get("bits") or weights.get("num_bits") or next(implied, None)
    if bits not in (4, 8):
        note = f"The quantization ({method}) has no counterpart here, so the weights count as unquantized."
        return Quantization(method, {}, [note])
    is_float = bool(re.search(r"(?<!\da)fp", spelt)) or weights.get("type") == "float"
    keys: Keys = {"weights_precision": f"{'fp' if is_float else 'int'}{int(bits)}"}
    if scale_bits := _scale_bits(method, is_float, table.get("group_size") or weights.get("group_size")):
        keys["weight_bits"] = bits + scale_bits
    keys["weights_only"] = (
        method in _WEIGHTS_ONLY_METHODS or "a16" in spelt or bool(group and not group.get("input_activations"))
    )
    notes = [f"Its weights are {method}: a serving job takes them as {keys['weights_precision']}."]
    left_wide = _left_wide(table)
    if has_experts and (method == "mxfp4" or _is_all_attention(left_wide, layers)):
        keys["quantized_layers"] = "experts"
        notes.append("Only the routed experts count as quantized.")
    elif left_wide:
        notes.append(
            f"Some modules stay at 16 bits, such as {left_wide[0][:60]}: they take more memory than is counted."
        )
    return Quantization(method, keys, notes)
