"""torchtitan's TOML, up to release 0.2, and the Python that later releases take. It is read, never run."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from ....core.errors import ShardscopeError
from ....core.toml import parse_toml
from ..reading import Importer, ImportResult
from ..settings import Settings, keys_of
from ..yaml_tree import MAX_CHARACTERS
from .config import TrainingConfig, reading_of

# The schedule here, and whether a stage has several chunks.
_SCHEDULES = {"1f1b": ("1f1b", 1), "interleaved1f1b": ("1f1b", 2), "gpipe": ("gpipe", 1), "zbvzerobubble": ("zb-v", 2)}
_DEFAULT_SEQ_LEN, _DEFAULT_MICRO_BATCH_TOKENS = 2048, 16384  # torchtitan's own
_CLASSES = {"ParallelismConfig": "parallelism", "TrainingConfig": "training"}
_RECIPE = re.compile(r"\b(llama3|llama4|deepseek_v3|qwen3|gpt_oss)_(\d\w{1,12}?|debugmodel)\b")


def _looks_like_toml(text: str) -> bool:
    return bool(re.search(r"^[ \t]*(?:\[parallelism\]|flavor[ \t]*=)", text, re.MULTILINE))


def _looks_like_python(text: str) -> bool:
    return bool(re.search(r"^[ \t]*(?:from|import) torchtitan|-> Trainer\.Config", text, re.MULTILINE))


def _pipeline_keys(config: TrainingConfig, keys: Settings, pp: int) -> dict[str, Any]:
    name = "parallelism.pipeline_parallel_"
    schedule, chunks = keys.choice(f"{name}schedule", _SCHEDULES) or ("1f1b", 1)
    parts = keys.listed("parallelism.module_fqns_per_model_part", f"{name}module_fqns_per_model_part")
    layers = keys.count(f"{name}layers_per_stage")
    keys.pass_over(f"{name}{end}_stage_less_layers" for end in ("first", "last"))
    if pp == 1:
        return {}
    config.layers_per_chunk = layers if chunks > 1 else None
    if not parts:
        return {"schedule": schedule, "vpp": chunks}
    sizes = [part.count("layers.") for part in parts]
    stages = [at if at < pp or schedule != "zb-v" else 2 * pp - 1 - at for at in range(len(sizes))]
    counts = [
        sum(size for size, at in zip(sizes, stages, strict=True) if at % pp == stage)
        for stage in range(min(pp, len(sizes)))
    ]
    return {"schedule": schedule, "vpp": max(len(sizes) // pp, 1), "layers_per_stage": counts}


def _config(keys: Settings, model: str | None) -> TrainingConfig:
    """What both kinds of file say alike."""
    tp, pp, cp, ep = (
        keys.count(f"parallelism.{kind}_parallel_degree") or 1 for kind in ("tensor", "pipeline", "context", "expert")
    )
    config = TrainingConfig("torchtitan", {}, model, dp_shard=keys.count("parallelism.data_parallel_shard_degree"))
    config.dp_replicate = keys.count("parallelism.data_parallel_replicate_degree") or 1
    config.world_size = config.dp_shard and config.dp_shard * config.dp_replicate * tp * pp * cp
    stage = keys.choice("parallelism.fsdp_reshard_after_forward", {"always": 3, "never": 2, "default": 3}) or 3
    config.job = _pipeline_keys(config, keys, pp) | {
        "framework": "torchtitan",
        "tp": tp,
        "pp": pp,
        "cp": cp,
        "ep": ep,
        "expert_tp": tp if ep == 1 else keys.count("parallelism.expert_tensor_parallel_degree") or 1,
        "zero": 0 if config.dp_shard == 1 and cp == 1 and config.dp_replicate > 1 else stage,
        "precision": keys.choice("training.mixed_precision_param", {"float32": "fp32", "bfloat16": "bf16"}) or "bf16",
        "offload": ["weights", "optimizer"] if keys.is_on("training.enable_cpu_offload") else [],
        "features": ["compiled"] if keys.is_on("compile.enable", "training.compile") else [],
    }
    keys.pass_over(["parallelism.expert_tensor_parallel_degree"])
    keys.choice("training.mixed_precision_reduce", {"float32": True})
    return config


def _read_toml(text: str, _name: str) -> ImportResult:
    keys = Settings(keys_of(parse_toml(text)), text)
    model = " ".join(filter(None, (keys.text("model.name"), keys.text("model.flavor")))) or None
    config, local_batch = _config(keys, model), keys.count("training.local_batch_size", "training.batch_size") or 8
    piece = keys.count("parallelism.pipeline_parallel_microbatch_size") or 1
    micro_batch = piece if config.job["pp"] > 1 else local_batch
    # "none" reads as not stated, so the text is asked.
    is_off = re.search(r"""^[ \t]*mode[ \t]*=[ \t]*["']none""", text, re.MULTILINE)
    mode = keys.choice("activation_checkpoint.mode", {"full": "full", "selective": "selective"})
    config.grad_accum = max(local_batch // micro_batch, 1)
    config.job |= {
        "micro_batch": micro_batch,
        "global_batch": keys.count("training.global_batch_size"),
        "seq_len": keys.count("training.seq_len") or _DEFAULT_SEQ_LEN,
        "recompute": "none" if is_off else mode or "selective",
    }
    if config.job["global_batch"]:
        config.grad_accum = None
    if any("float8" in converter for converter in keys.listed("model.converters")):
        config.job["precision"] = "fp8"
    return reading_of(config, keys, "torchtitan")


def _value(node: ast.expr) -> Any:
    """Anything but a literal or a product of numbers stands as its own text."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        left, right = _value(node.left), _value(node.right)
        if isinstance(left, int) and isinstance(right, int) and abs(left * right) < 2**63:
            return left * right
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return ast.unparse(node)


def _python_fields(function: ast.AST) -> Iterator[tuple[str, Any]]:
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Attribute() as target], value):
                yield ast.unparse(target).partition(".")[2], _value(value)
            case ast.Call(ast.Name(name), _, keywords) if name in _CLASSES:
                yield from ((f"{_CLASSES[name]}.{each.arg}", _value(each.value)) for each in keywords)
            case ast.keyword("activation_remat" | "seq_len" as name, value):
                yield str(name), _value(value)


def _read_python(text: str, _name: str) -> ImportResult:
    if len(text) > MAX_CHARACTERS:
        raise ShardscopeError(f"The file is longer than the limit of {MAX_CHARACTERS:,} characters.")
    try:
        module = ast.parse(text)
        functions = [node for node in module.body if isinstance(node, ast.FunctionDef) and dict(_python_fields(node))]
        function = functions[-1] if functions else module
        fields, recipe = dict(_python_fields(function)), _RECIPE.search(ast.unparse(function))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ShardscopeError(
            f"Line {getattr(error, 'lineno', None) or 1}: this is not Python that can be read."
        ) from None
    remat = fields.pop("activation_remat", "default")
    sizes = (
        "seq_len",
        "training.max_context_length",
        "training.num_tokens_per_microbatch_per_dp_rank",
        "training.num_tokens_per_train_step",
    )
    unknown = [name for name in sizes if isinstance(fields.get(name), str)]
    keys = Settings(keys_of({name: value for name, value in fields.items() if name not in unknown}), text)
    config = _config(keys, recipe and " ".join(recipe.groups()))
    seq_len = keys.count("training.max_context_length", "seq_len") or _DEFAULT_SEQ_LEN
    step_tokens = keys.count("training.num_tokens_per_train_step")
    config.grad_accum = keys.count("parallelism.num_pp_microbatches")
    micro_batch_tokens = keys.count("training.num_tokens_per_microbatch_per_dp_rank") or _DEFAULT_MICRO_BATCH_TOKENS
    config.job |= {
        "seq_len": seq_len,
        "micro_batch": max(micro_batch_tokens // seq_len, 1),
        "global_batch": step_tokens and max(step_tokens // seq_len, 1),
        "sequence_parallel": None if keys.is_on("parallelism.enable_sequence_parallel", default=True) else False,
        "recompute": "full" if "FullActivationRemat" in str(remat) else "none",
    }
    keys.pass_over(["model"])
    config.assumptions.append("What the function leaves to its recipe has torchtitan's default here.")
    if unknown:
        config.warnings.append(f"Known only when it runs, so torchtitan's default is used: {', '.join(unknown)}.")
    if len(functions) > 1:
        config.warnings.append(f"The file has {len(functions)} configurations; the last is read.")
    return reading_of(config, keys, "torchtitan")


IMPORTER = Importer(
    "a torchtitan configuration",
    lambda text: _looks_like_toml(text) or _looks_like_python(text),
    lambda text, name: _read_python(text, name) if _looks_like_python(text) else _read_toml(text, name),
)
