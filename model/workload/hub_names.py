"""Finds the preset behind a model's hub name or path, and the names that other programs have for a preset."""

import re
from functools import cache
from typing import Any

from ..core.catalog import resource_table

_FORMATS = {
    "fp8": "fp8|float8",
    "fp4": "(?:nv|mx)?fp4",
    "int4": "awq|gptq|int4|w4a16|4bit",
    "int8": "int8|w8a8|w8a16|8bit",
}
# Words that tell of the training, the format or the date, and not of the shape. Any other word makes another model.
_SHAPELESS = re.compile(
    r"meta|nvidia|instruct|chat|it|pt|base|thinking|hf|bf16|fp16|dynamic|block|quantized|bnb|unsloth|kv|v0\.\d|\d{4}|"
    + "|".join(_FORMATS.values())
)


def model_name(path: str) -> str:
    """The last part of a hub id or a path. In the hub's cache it stands before the snapshot."""
    if cached := re.search(r"models--[^/]{1,99}--([^/]+)", path):
        return cached[1]
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def _words(name: str) -> list[str]:
    return re.split(r"[-_ ]|(?<=[a-z])\.", model_name(name).lower())


def _shape_name(name: str) -> str:
    return "".join(word for word in _words(name) if not _SHAPELESS.fullmatch(word)).replace(".", "")


def names_for(program: str) -> dict[str, Any]:
    """Another program's names for the models, by preset."""
    return resource_table("hub_names.toml")[program]


@cache
def _presets() -> dict[str, str]:
    others = {_shape_name(name): preset for preset, names in names_for("hub").items() for name in names}
    return {_shape_name(preset): preset for preset in resource_table("models.toml")} | others


def preset_named(name: str) -> str | None:
    return _presets().get(_shape_name(name))


def format_named(name: str) -> str | None:
    """The format of the weights, where the name tells. Of GPTQ-Int8, the last word does."""
    found = [key for word in _words(name) for key, pattern in _FORMATS.items() if re.fullmatch(pattern, word)]
    return found[-1] if found else None
