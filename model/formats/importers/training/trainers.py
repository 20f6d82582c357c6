"""LLaMA-Factory, Axolotl and Accelerate, which all drive the Trainer of Transformers."""

import re
from typing import Any

from ....core.errors import ShardscopeError, quoted
from ....core.phrases import applying
from ....workload.hub_names import format_named, model_name
from ..reading import Importer, ImportResult
from ..settings import Settings, flags_of, keys_of
from ..shell import Script
from ..yaml_tree import yaml_table
from .config import TrainingConfig, reading_of, wide_format
from .deepspeed import sharding_keys

_OPTIMIZERS = {
    **dict.fromkeys(("adamw_torch", "adamw_torch_fused", "adamw_hf", "adamw_apex_fused", "paged_adamw_32bit")),
    **dict.fromkeys(("adamw_bnb_8bit", "adamw_8bit", "paged_adamw_8bit", "adamw_torch_8bit"), "adam-8bit"),
    "muon": "muon",
}
_ZERO_OF_FSDP = {"full_shard": 3, "1": 3, "true": 3, "shard_grad_op": 2, "2": 2, "false": 2, "no_shard": 0, "3": 0}
_TARGETS = {f"{name}_proj": name for name in ("q", "k", "v", "o", "gate", "up", "down")}
_CAPPED = "Every sequence is as long as the limit. Unless samples are packed, a real step is shorter and smaller."


def _has_key(text: str, *names: str) -> bool:
    return bool(re.search(rf"^[ \t]*(?:{'|'.join(names)}):", text, re.MULTILINE))


def _target_modules(keys: Settings, targets: str) -> list[str]:
    return list(dict.fromkeys(name for word in keys.listed(targets) for name in re.findall(r"\w+", word)))


def _lora_keys(keys: Settings, rank: str, targets: str, usual_rank: int | None) -> dict[str, Any]:
    known = [_TARGETS[name] for name in _target_modules(keys, targets) if name in _TARGETS]
    return {"lora_rank": keys.count(rank) or usual_rank, "lora_targets": known or None}


def _unknown_targets(keys: Settings, targets: str) -> list[str]:
    modules = sorted(set(_target_modules(keys, targets)) - {*_TARGETS, "all"})
    return [f"Adapters on these modules are not modelled by name: {', '.join(modules[:12])}."] if modules else []


def _deepspeed_keys(keys: Settings, name: str, assumptions: list[str]) -> dict[str, Any]:
    """The stage is only in the name of another file."""
    if not (path := keys.text(name)):
        return {}
    file = model_name(path).lower()
    if not (stage := re.search(r"(?<![a-z])(?:z|zero|stage)[-_]?([0-3])(?![0-9])", file)):
        assumptions.append(f"Its sharding is in {quoted(file)}: open that file next.")
        return {}
    assumptions.append(f"The sharding is read from the name {quoted(file)}. Open that file next to be sure.")
    offload = []
    if "offload_params" in file:
        offload = ["weights"]
    elif "offload" in file:
        offload = ["weights", "optimizer"] if stage[1] == "3" else ["optimizer"]
    return {"zero": int(stage[1]), "offload": offload}


def _fsdp_keys(keys: Settings) -> dict[str, Any]:
    """FSDP's own keys come with a prefix or without."""
    options = [word for text in keys.listed("fsdp") for word in text.lower().split()]
    if not options and not any(name.startswith("fsdp_config.") for name in keys.values):
        return {}
    names = [
        f"fsdp_config.{prefix}{name}"
        for name in ("sharding_strategy", "reshard_after_forward")
        for prefix in ("fsdp_", "")
    ]
    stages = [*(keys.choice(name, _ZERO_OF_FSDP) for name in names), *map(_ZERO_OF_FSDP.get, options), 3]
    is_offloaded = keys.is_on("fsdp_config.fsdp_offload_params", "fsdp_config.offload_params") or "offload" in options
    found = {
        "zero": next(stage for stage in stages if stage is not None),
        "offload": ["weights", "optimizer"] if is_offloaded else [],
    }
    recomputes = keys.is_on("fsdp_config.fsdp_activation_checkpointing", "fsdp_config.activation_checkpointing")
    return found | ({"recompute": "full"} if recomputes else {})


def _factory_keys(text: str) -> tuple[Settings, int | None]:
    """From YAML, or from the same keys as flags of a command. With the GPUs, if the command tells."""
    if _has_key(text, "model_name_or_path", "finetuning_type"):
        return Settings(keys_of(yaml_table(text)), text), None
    commands = (flags_of(command) for command in Script(text, {}).programs)
    flags = next((each for each in commands if "model-name-or-path" in each), None)
    if flags is None:
        raise ShardscopeError("No command in this text passes --model_name_or_path.")
    keys = Settings({name.replace("-", "_"): words for name, words in flags.items()}, text, "--")
    per_node = keys.maybe("nproc_per_node", "num_gpus", "num_processes")
    nodes = keys.maybe("nnodes", "num_nodes") if keys.listed("nnodes", "num_nodes") else 1
    return keys, per_node and nodes and per_node * nodes


def _read_factory(text: str, _name: str) -> ImportResult:
    keys, gpus = _factory_keys(text)
    model = None if keys.is_unknown("model_name_or_path") else keys.text("model_name_or_path")
    accumulated = keys.count("gradient_accumulation_steps") or 1
    config = TrainingConfig("llama-factory", {}, model, world_size=gpus, grad_accum=accumulated)
    kind = (keys.text("finetuning_type") or "lora").lower()
    is_lora = kind in ("lora", "oft")
    is_quantized = keys.choice("quantization_bit", {"4": True}) or format_named(model or "") == "int4"
    adapter = "qlora" if is_quantized else "lora"
    keys.choice("stage", dict.fromkeys(("sft", "pt")))
    is_eager = keys.choice("flash_attn", {"disabled": True} | dict.fromkeys(("auto", "sdpa", "fa2", "fa3"), False))
    recomputes = not keys.is_on("disable_gradient_checkpointing")
    config.job = {
        "framework": "transformers",
        "finetune": adapter if is_lora else "full",
        "micro_batch": keys.count("per_device_train_batch_size") or 8,
        "seq_len": keys.count("cutoff_len") or 2048,
        "precision": wide_format(keys, "bf16", "fp16") or ("bf16" if keys.is_on("pure_bf16") else None),
        "optimizer": keys.choice("optim", _OPTIMIZERS) or ("adam-bf16" if keys.is_on("pure_bf16") else None),
        "recompute": "full" if recomputes else "none",
        "flash_attention": False if is_eager else None,
        "features": ["fused_loss", "chunked_loss"] if keys.is_on("enable_liger_kernel") else None,
    }
    keys.pass_over(["gradient_checkpointing", "lora_rank", "lora_target"])
    if is_lora:
        config.job |= _lora_keys(keys, "lora_rank", "lora_target", 8)
        config.warnings += _unknown_targets(keys, "lora_target")
    if kind not in ("lora", "full"):
        config.warnings.append(f"finetuning_type {quoted(kind)} is costed as {'LoRA' if is_lora else 'full training'}.")
    config.job |= _fsdp_keys(keys) | _deepspeed_keys(keys, "deepspeed", config.assumptions)
    if not keys.is_on("packing", "neat_packing"):
        config.assumptions.append(_CAPPED)
    return _with_usual_zero(reading_of(config, keys, "fine-tuning"), keys)


def _with_usual_zero(reading: ImportResult, keys: Settings) -> ImportResult:
    """A file that names no sharding has none of its own."""
    if reading.facts["zero"] is None and "deepspeed" not in keys:
        reading.facts["zero"] = 0
    return reading


def _read_axolotl(text: str, _name: str) -> ImportResult:
    keys = Settings(keys_of(yaml_table(text)), text)
    config = TrainingConfig(
        "axolotl", {}, keys.text("base_model"), grad_accum=keys.count("gradient_accumulation_steps") or 1
    )
    adapter = keys.choice("adapter", {"lora": "lora", "qlora": "qlora"})
    recomputes = (keys.text("gradient_checkpointing") or "false").lower() != "false"
    plugins = str(keys.values.get("plugins"))  # they are not read, so that the warning still names the others
    fuses_loss = keys.is_on("liger_fused_linear_cross_entropy") or "CutCrossEntropyPlugin" in plugins
    features = {"fused_loss": fuses_loss, "chunked_loss": fuses_loss, "compiled": keys.is_on("torch_compile")}
    config.job = {
        "framework": "transformers",
        "finetune": "qlora" if adapter and keys.is_on("load_in_4bit") else adapter or "full",
        "tp": keys.count("tensor_parallel_size"),
        "cp": keys.count("context_parallel_size", "sequence_parallel_degree"),
        "micro_batch": keys.count("micro_batch_size") or 1,
        "seq_len": keys.count("sequence_len") or 512,
        "precision": wide_format(keys, "bf16", "fp16"),
        "optimizer": keys.choice("optimizer", _OPTIMIZERS),
        "recompute": "full" if recomputes else "none",
        "features": applying(features),
    }
    keys.pass_over(["flash_attention", "sdp_attention", "lora_r", "lora_target_modules"])
    if adapter:
        config.job |= _lora_keys(keys, "lora_r", "lora_target_modules", None)
        if keys.is_on("lora_target_linear"):
            config.job["lora_targets"] = None
        else:
            config.warnings += _unknown_targets(keys, "lora_target_modules")
    config.job |= _fsdp_keys(keys) | _deepspeed_keys(keys, "deepspeed", config.assumptions)
    if "deepspeed.zero_optimization.stage" in keys:
        config.job |= sharding_keys(keys, "deepspeed.")
    _add_replicas(config, keys, "dp_shard_size", "dp_replicate_size")
    if not keys.is_on("sample_packing"):
        config.assumptions.append(_CAPPED)
    return _with_usual_zero(reading_of(config, keys, "fine-tuning"), keys)


def _add_replicas(config: TrainingConfig, keys: Settings, shard: str, replicate: str) -> None:
    config.dp_shard, config.dp_replicate = keys.count(shard), keys.count(replicate)
    degrees = (config.job.get("tp") or 1) * (config.job.get("cp") or 1)
    if config.dp_shard:
        config.world_size = config.dp_shard * (config.dp_replicate or 1) * degrees
    if degrees > 1:  # the Trainer by itself has only data parallelism
        config.job["framework"] = "fsdp"


def _read_accelerate(text: str, _name: str) -> ImportResult:
    keys = Settings(keys_of(yaml_table(text)), text)
    kind = (keys.text("distributed_type") or "").upper()
    inner, parallel = "deepspeed_config.", "parallelism_config.parallelism_config_"
    config = TrainingConfig("accelerate", {}, is_whole=False, world_size=keys.count("num_processes"))
    config.job = {
        "framework": "deepspeed" if kind == "DEEPSPEED" else "fsdp",
        "precision": keys.choice("mixed_precision", {"bf16": "bf16", "fp16": "fp16", "fp8": "fp8", "no": None}),
        "tp": keys.count(f"{parallel}tp_size") or 1,
        "cp": keys.count(f"{parallel}cp_size") or 1,
        "pp": 1,
        "vpp": 1,
        "layers_per_stage": [],
    }
    if kind == "DEEPSPEED":
        devices = {"weights": "offload_param_device", "optimizer": "offload_optimizer_device"}
        offload = [what for what, key in devices.items() if keys.choice(inner + key, {"cpu": True})]
        config.job |= {
            "zero": keys.choice(f"{inner}zero_stage", {str(stage): stage for stage in range(4)}),
            "offload": offload,
        }
        config.job |= _deepspeed_keys(keys, f"{inner}deepspeed_config_file", config.assumptions)
        config.grad_accum = keys.count(f"{inner}gradient_accumulation_steps")
    elif kind == "FSDP":
        config.job |= {"zero": 3} | _fsdp_keys(keys)
    elif kind in ("MULTI_GPU", "NO"):
        config.job |= {"zero": 0, "offload": []}
    else:
        raise keys.refusal(
            "distributed_type", f"is {quoted(kind)}, but only FSDP, DEEPSPEED, MULTI_GPU and NO are read"
        )
    _add_replicas(config, keys, f"{parallel}dp_shard_size", f"{parallel}dp_replicate_size")
    return reading_of(config, keys, "fine-tuning")


def _looks_like_factory(text: str) -> bool:
    is_command = "--model_name_or_path" in text and bool(re.search("--finetuning_type|llamafactory|--cutoff_len", text))
    return is_command or (
        _has_key(text, "model_name_or_path") and _has_key(text, "finetuning_type", "stage", "cutoff_len", "template")
    )


IMPORTERS = (
    Importer("a LLaMA-Factory configuration", _looks_like_factory, _read_factory),
    Importer("an Axolotl configuration", lambda text: _has_key(text, "base_model"), _read_axolotl),
    Importer("an Accelerate configuration", lambda text: _has_key(text, "distributed_type"), _read_accelerate),
)
