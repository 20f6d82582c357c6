"""DeepSpeed's JSON, also as a template with placeholders."""

import re
from typing import Any

from ....core.phrases import applying
from ..reading import Importer, ImportResult
from ..settings import Settings, keys_of
from ..yaml_tree import yaml_table
from .config import TrainingConfig, reading_of, wide_format

_KEY = re.compile(r'"(?:zero_optimization|train_micro_batch_size_per_gpu|train_batch_size)"\s*:')
_PLACEHOLDER = re.compile(
    r'(?<=:)\s*"?(?:\$\{[^{}\n]{0,99}\}|\{\{[^{}\n]{0,99}\}\}|\$\w+|[A-Z][A-Z0-9]*_[A-Z0-9_]+|[A-Z]{4,})"?(?=\s*[,}\n])'
)
_DEVICES = {"cpu": True, "none": False}
_OPTIMIZERS = dict.fromkeys(("adam", "adamw", "fusedadam")) | {"muon": "muon"}


def _looks_like_deepspeed(text: str) -> bool:
    return bool(re.match(r"(?:\s*+(?:#|//).*+)*+\s*+\{", text) and _KEY.search(text))


def sharding_keys(keys: Settings, prefix: str = "") -> dict[str, Any]:
    """Keys of [job]. Axolotl may hold the whole JSON under a key of its own."""
    zero = f"{prefix}zero_optimization."
    offloaded = {
        "weights": keys.choice(f"{zero}offload_param.device", _DEVICES),
        "optimizer": keys.choice(f"{zero}offload_optimizer.device", _DEVICES) or keys.is_on(f"{zero}cpu_offload"),
    }
    if (stage := keys.number(f"{zero}stage", 0)) > 3:
        raise keys.refusal(f"{zero}stage", "must be from 0 to 3")
    keys.choice(f"{zero}overlap_comm", {"true": True})
    return {"zero": stage, "offload": applying(offloaded)}


def _read_deepspeed(text: str, _name: str) -> ImportResult:
    plain, placeholders = _PLACEHOLDER.subn(' "auto"', re.sub(r"^[ \t]*//.*", "", text, flags=re.MULTILINE))
    keys = Settings(keys_of(yaml_table(plain)), text)  # JSON is YAML, which also bears comments and a last comma
    micro_batch, accumulated = keys.count("train_micro_batch_size_per_gpu"), keys.count("gradient_accumulation_steps")
    global_batch, tp = keys.count("train_batch_size"), keys.count("tensor_parallel.autotp_size")
    job = sharding_keys(keys) | {
        "framework": "deepspeed",
        "tp": tp,
        "micro_batch": micro_batch,
        "global_batch": global_batch,
        "precision": wide_format(keys, "bf16.enabled", "fp16.enabled"),
        "optimizer": keys.choice("optimizer.type", _OPTIMIZERS),
        "zero_group": keys.count("zero_optimization.mics_shard_size"),
    }
    if "zero_optimization.stage" not in keys and re.search(r'"stage"', text):
        job["zero"] = None
    config = TrainingConfig("deepspeed", job, is_whole=False, grad_accum=accumulated)
    if global_batch and micro_batch and accumulated:
        if global_batch % (micro_batch * accumulated):
            raise keys.refusal("train_batch_size", "is not a multiple of the micro-batch times the accumulation steps")
        config.world_size = global_batch // (micro_batch * accumulated) * (tp or 1)
        job |= {"tp": tp or 1, "pp": 1, "cp": 1, "vpp": 1, "layers_per_stage": []}
    if placeholders:
        config.warnings.append("It is a template: its placeholders count as not stated.")
    return reading_of(config, keys, "deepspeed")


IMPORTER = Importer("a DeepSpeed configuration", _looks_like_deepspeed, _read_deepspeed)
