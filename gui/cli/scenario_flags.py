"""The flags from which commands build a scenario."""

import argparse
from typing import Any

from msgspec import inspect as kinds

from ...model import ShardscopeError
from ...model.core.errors import quoted
from ...model.hardware.workstation import MAX_CARDS, WORKSTATION
from ...model.workload.job_keys import JOB_KEYS

_MEANINGS = {
    "tp": "tensor-parallel degree",
    "pp": "pipeline stages",
    "dp": "replicas",
    "cp": "context-parallel degree",
    "ep": "expert-parallel degree",
    "vpp": "interleaved chunks in a stage",
    "zero": "ZeRO stage, 0 to 3",
    "micro_batch": "sequences in a micro-batch",
    "global_batch": "sequences in a step",
    "seq_len": "tokens in a sequence",
    "lora_rank": "the width of LoRA's adapters",
    "batch": "requests in flight on a replica",
    "input_len": "prompt tokens",
    "output_len": "generated tokens",
    "concurrency": "clients, each sending again when answered",
    "request_rate": "requests that arrive in a second",
    "requests": "the length of a benchmark; alone, all are queued at once",
    "max_requests": "the engine's limit on each replica",
    "max_step_tokens": "the engine's budget of tokens in a step",
    "memory_fraction": "the share of a GPU's memory that the engine may use",
    "cached_len": "prompt tokens found in the prefix cache",
    "speculative_tokens": "draft tokens in a step",
    "accepted_length": "tokens gained in a step with drafts",
}


def _meaning(key: str, kind: kinds.Type) -> str:
    match kind:
        case kinds.LiteralType():
            return ", ".join(map(str, kind.values))
        case kinds.BoolType():
            return "true or false"
        case kinds.VarTupleType():
            return "a list, with commas"
    return _MEANINGS.get(key, f"job.{key} of a scenario")


JOB_FLAGS = {key: _meaning(key, kind) for key, kind in JOB_KEYS.items()}
ANSWER_FLAGS = {
    "gpu": "the GPU model; see `shardscope list gpus`",
    "nic_gbps": "the NICs' rate",
    "nvlink": "switch, mesh, pairs or pcie, for an NCCL skeleton",
    "domain": "the GPUs in the NVLink domain behind a tray",
    "node": "the system that each node of a Slurm tree is",
    "gpus_per_node": "for Slurm blocks, or an nccl-tests run whose rank list is cut",
    "world_size": "the GPUs of a training job",
    "vocab": "the vocabulary of a Megatron job",
    "collective": "what an nccl-tests run measured",
    "ranks": "the ranks of an nccl-tests run",
    "calibrate": "yes makes the system's links match an nccl-tests run or an NCCL log",
}
THIS_MACHINE = "this-machine"


def flag(key: str) -> str:
    return "--" + key.replace("_", "-").replace(".", "-")


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def key_and_value(setting: str, name: str, example: str) -> tuple[str, str]:
    key, equals, value = setting.partition("=")
    if not equals or not key.strip():
        raise ShardscopeError(f"{name} needs KEY=VALUE, as in {example}, not {quoted(setting)}.")
    return key.strip(), value.strip()


def add_system_flags(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("scenario")
    group.add_argument(
        "--system", metavar="PRESET|FILE", help=f"see `shardscope list`; {THIS_MACHINE} runs the local nvidia-smi"
    )
    add_size_flags(group)
    group.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any key, as in job.seq_len=4096"
    )
    add_answer_flags(parser)
    return group


def add_size_flags(group: Any) -> None:
    group.add_argument("--count", metavar="N", help="boxes, racks, or a SuperPOD's scalable units")
    group.add_argument("--cards", metavar="N", help=f"in a {WORKSTATION}, 1 to {MAX_CARDS}; --gpu chooses the card")


def add_answer_flags(parser: argparse.ArgumentParser) -> None:
    answers = parser.add_argument_group("what an imported file cannot say")
    for key, meaning in ANSWER_FLAGS.items():
        answers.add_argument(flag(key), metavar="X", help=meaning)
    answers.add_argument(
        "--answer", action="append", default=[], metavar="NAME=VALUE", help="a script's own flag, as in num-layers=32"
    )


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", help="a scenario, or anything else that can be opened; - is standard input")
    parser.add_argument("more", nargs="*", metavar="file", help="further files, which add to it")


def add_scenario_flags(parser: argparse.ArgumentParser) -> None:
    group = add_system_flags(parser)
    group.add_argument("--model", metavar="PRESET|FILE", help="a preset, a config.json or its folder")
    for key, meaning in JOB_FLAGS.items():
        group.add_argument(flag(key), dest=key, metavar="X", help=meaning)
