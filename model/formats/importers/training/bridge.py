"""The command of a Megatron-Bridge recipe, whose KEY=VALUE words change the recipe."""

import re

from ....core.errors import ShardscopeError
from ..reading import Importer, ImportResult
from ..settings import Settings, flags_of
from ..shell import Script
from ..shell_words import Value
from .config import TrainingConfig, reading_of

BRIDGE_KEYS = {
    "tp": "model.tensor_model_parallel_size",
    "pp": "model.pipeline_model_parallel_size",
    "cp": "model.context_parallel_size",
    "vpp": "model.virtual_pipeline_model_parallel_size",
    "ep": "model.expert_model_parallel_size",
    "expert_tp": "model.expert_tensor_parallel_size",
    "micro_batch": "train.micro_batch_size",
    "global_batch": "train.global_batch_size",
    "seq_len": "dataset.seq_length",
}


def _read_bridge(text: str, _name: str) -> ImportResult:
    commands = (each for each in Script(text, {}).programs if any("run_recipe.py" in word.text for word in each))
    if not (words := next(commands, None)):
        raise ShardscopeError("This names Megatron-Bridge's run_recipe.py, but no command runs it.")
    pairs = ((re.fullmatch(r"(\w+\.[\w.]+)=(.*)", word.text), word.doubt) for word in words)
    keys = Settings({pair[1]: [Value(pair[2], doubt)] for pair, doubt in pairs if pair and pair[2] != "null"}, text)
    flags = Settings(flags_of(words), text, "--")
    model = None if flags.is_unknown("model") else flags.text("model", "recipe")
    job = {key: keys.count(name) for key, name in BRIDGE_KEYS.items()} | {
        "framework": "megatron",
        "zero": 3 if keys.is_on("ddp.use_megatron_fsdp") else 1,
        "sequence_parallel": keys.is_on("model.sequence_parallel", default=True),
        "recompute": keys.choice("model.recompute_granularity", {"full": "full", "selective": "selective"}),
    }
    keys.choice("model.recompute_method", {"uniform": True})
    keys.choice("model.recompute_num_layers", {"1": True})
    keys.choice("ddp.grad_reduce_in_fp32", {"true": True})
    config = TrainingConfig("megatron-bridge", job, model and model.removesuffix("_pretrain_config"))
    nodes = flags.maybe("nnodes") if "nnodes" in flags else 1
    config.world_size = (flags.maybe("nproc-per-node") or 0) * (nodes or 0) or None
    config.warnings.append(
        "The recipe has a layout of its own, which is not known here: a degree that is not given is 1."
    )
    return reading_of(config, keys, "megatron-bridge")


IMPORTER = Importer("a Megatron-Bridge command", lambda text: "run_recipe.py" in text, _read_bridge)
