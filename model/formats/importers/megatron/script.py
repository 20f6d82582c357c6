"""The flags that a launch script or a YAML recipe passes to Megatron-LM."""

import re
from collections.abc import Iterator
from typing import Any

from ....core.errors import ShardscopeError
from ..settings import Settings, flags_of
from ..shell import Script
from ..shell_words import Doubt, Value, spaced, split
from ..yaml_tree import parse_yaml

_MODEL_FLAGS = ("--num-layers", "--hybrid-layer-pattern")
_PER_NODE_FLAGS, _NODE_FLAGS = ("nproc-per-node", "num-gpus"), ("nnodes", "num-nodes")
_OTHER_MODELS = re.compile(r"pretrain_(bert|t5|ict|vision)\w*\.py")
_RECIPE_LINE = re.compile(r"^[ \t]+--[a-z][\w-]*:(?: |$)", re.MULTILINE)


def _names_a_model(words: list[Value]) -> bool:
    return any(word.text.replace("_", "-").startswith(_MODEL_FLAGS) for word in words)


def _commands(text: str, environment: dict[str, str]) -> tuple[list[list[Value]], list[int]]:
    """What the script runs; failing that what it writes out or defines; and last what a mere fragment sets.

    With the lines that are not valid shell.
    """
    script = Script(text, environment)
    if not any(map(_names_a_model, script.programs)):
        script = Script(text, environment, reads_everything=True)
    commands = script.programs
    if not any(map(_names_a_model, commands)):
        commands = [split(spaced(script.variables.values.values())), *commands]
    return commands, script.faulty_lines


def _batch_request(text: str) -> tuple[str | None, str | None]:
    """The nodes, and the GPUs of each."""
    pattern = r"^#SBATCH[ \t]+(--nodes|-N|--gpus-per-node|--gres)[= \t]+(?:gpu:)?(?:\w+:)?(\d{1,6})\b"
    batch = dict(re.findall(pattern, text, re.MULTILINE))
    return batch.get("--nodes") or batch.get("-N"), batch.get("--gpus-per-node") or batch.get("--gres")


def _world_size(flags: Settings, batch_nodes: str | None, batch_gpus: str | None) -> tuple[int | None, bool]:
    """As torchrun, deepspeed or Slurm is told it, and whether the script alone decides it."""
    has_launcher = bool(flags.listed(*_PER_NODE_FLAGS))
    per_node = flags.maybe(*_PER_NODE_FLAGS) or int(batch_gpus or 0)
    if flags.listed(*_NODE_FLAGS):
        nodes = flags.maybe(*_NODE_FLAGS) or 0
    elif batch_nodes:
        nodes = int(batch_nodes)
    else:
        nodes = 1 if has_launcher else 0
    doubts = (flags.doubt_of(name) & (Doubt.FALLBACK | Doubt.CONDITIONAL) for name in (*_PER_NODE_FLAGS, *_NODE_FLAGS))
    return per_node * nodes or None, not any(doubts)


def _launchers_flags(commands: list[list[Value]]) -> set[str]:
    """Those of pip, srun, torchrun and the like, which stand in other commands or before the Python file."""
    own: set[str] = set()
    for command in filter(_names_a_model, commands):
        start = next((at for at, word in enumerate(command) if word.text.endswith(".py")), 0)
        own |= set(flags_of(command[start:] if _names_a_model(command[start:]) else command))
    return {name for command in commands for name in flags_of(command)} - own if own else set()


def script_flags(text: str) -> tuple[Settings, int | None, bool]:
    """With the GPUs of the job, and whether that number is sure."""
    nodes, gpus = _batch_request(text)
    known = dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), nodes)
    known |= dict.fromkeys(("SLURM_GPUS_PER_NODE", "SLURM_GPUS_ON_NODE"), gpus)
    commands, faulty_lines = _commands(text, {name: value for name, value in known.items() if value})
    words = [word for command in commands for word in command]
    if other := next(filter(None, (_OTHER_MODELS.search(word.text) for word in words)), None):
        raise ShardscopeError(f"{other[0]} does not train a decoder, and only decoders are modelled.")
    flags = Settings(flags_of(words), text, "--")
    flags.faulty_lines = faulty_lines
    flags.pass_over(_launchers_flags(commands))
    return flags, *_world_size(flags, nodes, gpus)


def is_recipe(text: str) -> bool:
    return bool(_RECIPE_LINE.search(text))


def _recipe_words(node: Any) -> Iterator[Value]:
    for key, value in node.items() if isinstance(node, dict) else ():
        if not key.startswith("--"):
            yield from _recipe_words(value)
        elif str(value).lower() != "false":
            yield Value(key)
            text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
            if text.lower() != "true":
                yield from split([Value(text.replace("\\", ""), Doubt.UNKNOWN if "$" in text else Doubt.NONE)])


def recipe_flags(text: str) -> Settings:
    """Megatron-LM's own test recipes have a table of flags, in which a switch is `true`."""
    return Settings(flags_of([word for document in parse_yaml(text) for word in _recipe_words(document)]), text, "--")
