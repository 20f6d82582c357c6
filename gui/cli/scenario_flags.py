"""The flags from which commands build a scenario."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import inspect as kinds

from ...model import Scenario, ShardscopeError
from ...model.core.catalog import blamed_on_own_file, resource_table
from ...model.core.errors import quoted
from ...model.core.records import choose, merged, nested
from ...model.core.text import MAX_FILE_BYTES
from ...model.core.toml import typed_value
from ...model.formats.importers.found_job import OPEN_MODEL
from ...model.formats.importers.nvidia_smi import detect_this_machine
from ...model.formats.importers.reading import ImportResult
from ...model.formats.opening import BOX_FORMATS, SYSTEM_FORMATS, blank_scenario, place_in_order, read_file, recognise
from ...model.formats.outputs import check_output
from ...model.hardware.machine import machine_id
from ...model.hardware.workstation import MAX_CARDS, WORKSTATION
from ...model.scenario.tables import with_current_names
from ...model.workload.hub_names import format_named, preset_named
from ...model.workload.job_keys import JOB_KEYS, SERVING_ONLY, TRAINING_ONLY
from ...model.workload.model_config import every_model_id, preset_shape
from .output import print_note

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
_INSTEAD_OF_AN_ANSWER = {
    "nic_gbps": "--set system.fabric.nic_gbps=RATE changes any system's NICs.",
    "gpu": f"--system chooses a preset with another GPU, and --system {WORKSTATION} takes any.",
}
_GROWTH = re.compile(r"The system grew to .*? GPUs\.")  # --count overrules it
THIS_MACHINE = "this-machine"
_FILE_SUFFIXES = (
    ".json",
    ".shardscope",
    ".xml",
    ".txt",
    ".conf",
    ".toml",
    ".sh",
    ".slurm",
    ".log",
    ".yaml",
    ".yml",
    ".py",
    ".md",
    ".svg",
    ".png",
)


def flag(key: str) -> str:
    return "--" + key.replace("_", "-").replace(".", "-")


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


def add_force_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="let -o replace an input, or a file of another kind")


def check_outputs(arguments: argparse.Namespace, outputs: list[str], kind: str, files: Sequence[str | None]) -> None:
    """Before any work, so that a refusal comes at once and nothing is half written."""
    if arguments.force:
        return
    names = [name for name in (*files, *getattr(arguments, "more", ()), arguments.system, arguments.model) if name]
    inputs = [*names, *(Path(name, "config.json") for name in names)]
    if "-" in names:
        inputs.append("/dev/stdin")
    for output in outputs:
        check_output(output, kind, inputs)


def reading_of(name: str) -> ImportResult:
    """A dash is standard input."""
    if name == THIS_MACHINE:
        return detect_this_machine()
    if name != "-":
        return read_file(name)
    if sys.stdin is None:
        raise ShardscopeError("- stands for standard input, which is closed.")
    return recognise(sys.stdin.buffer.read(MAX_FILE_BYTES + 1))


def names_file(name: str) -> bool:
    path = Path(name)
    looks_like_one = name in ("-", THIS_MACHINE) or len(path.parts) > 1 or path.suffix in _FILE_SUFFIXES
    return looks_like_one or os.path.isfile(path) or os.path.isfile(path / "config.json")


def _key_and_value(setting: str, name: str, example: str) -> tuple[str, str]:
    key, equals, value = setting.partition("=")
    if not equals or not key.strip():
        raise ShardscopeError(f"{name} needs KEY=VALUE, as in {example}, not {quoted(setting)}.")
    return key.strip(), value.strip()


class Imports:
    """Lays files over a scenario, and keeps track of the flags that answered their questions."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        given = [(key, getattr(arguments, key, None)) for key in ANSWER_FLAGS]
        given += [_key_and_value(each.lstrip("-"), "--answer", "num-layers=32") for each in arguments.answer]
        self.answers = {key: typed_value(text) for key, text in given if text is not None}
        # A flag such as --tp also answers a file's question, and is never idle.
        flags = ((key, getattr(arguments, key, None)) for key in JOB_FLAGS)
        self.job_answers = {key: typed_value(text) for key, text in flags if text is not None}
        self._count_is_given = arguments.count is not None
        self._asked: set[str] | None = None

    def note_questions(self, reading: ImportResult) -> None:
        self._asked = {*(self._asked or ()), *(question.key for question in reading.questions)}

    def laid_over(self, scenario: Scenario, reading: ImportResult) -> Scenario:
        answers = self.job_answers | self.answers
        adapted = reading.apply(scenario, answers)
        self.note_questions(reading)
        defaults = (
            f"{q.text}: {q.default}, unless {q.flag} says otherwise."
            for q in reading.asked(scenario)
            if q.key not in answers
        )
        for text in (*reading.warnings, *reading.assumptions, *defaults):
            print_note(text)
        if notice := _GROWTH.sub("", adapted.notice).strip() if self._count_is_given else adapted.notice:
            print_note(notice)
        return adapted.scenario

    def with_card(self, system: Any) -> Any:
        """--gpu chooses a workstation's card, unless a file has asked for it."""
        if "gpu" not in self.answers or "gpu" in (self._asked or ()) or not isinstance(system, dict):
            return system
        if not system.get("preset") or machine_id(str(system["preset"])) != WORKSTATION:
            return system
        return system | {"gpu": str(self.answers.pop("gpu"))}

    def check_answers(self) -> None:
        for key in (key for key in self.answers if key not in (self._asked or ())):
            instead, name = _INSTEAD_OF_AN_ANSWER.get(key, ""), flag(key) if key in ANSWER_FLAGS else f"--answer {key}"
            if self._asked is None:
                raise ShardscopeError(f"{name} is for an imported file, and none is given. {instead}".strip())
            print_note(f"{name} has no effect: no file here leaves that open. {instead}".strip())


def _changes(arguments: argparse.Namespace) -> dict[str, Any]:
    keys = [(f"job.{key}", getattr(arguments, key, None)) for key in JOB_FLAGS]
    keys += [("system.count", arguments.count), ("system.cards", arguments.cards)]
    keys += [_key_and_value(setting, "--set", "job.seq_len=4096") for setting in arguments.set]
    changes: dict[str, Any] = {}
    for key, text in keys:
        if text is not None:
            change = text if key in ("title", "model.name") and not text.startswith('"') else typed_value(text)
            if isinstance(JOB_KEYS.get(key.removeprefix("job.")), kinds.VarTupleType) and not text.startswith("["):
                change = [typed_value(item.strip()) for item in text.split(",") if item.strip()]
            changes = merged(changes, nested(key.split(".", 2 if key.startswith("faults.") else 3), change))
    return changes


def _system_table(name: str, count: int, imports: Imports) -> dict[str, Any]:
    if not names_file(name):
        return {"preset": name, "count": 1 if machine_id(name) == WORKSTATION else count}
    reading = reading_of(name)
    if not reading.scenario and reading.format not in SYSTEM_FORMATS:
        raise ShardscopeError(f"--system needs a system, but {name} is not one. {reading.summary}.")
    return imports.laid_over(blank_scenario(), reading).to_dict()["system"]


def _published_precision(reading: ImportResult) -> dict[str, Any]:
    facts = reading.facts if reading.format == "hf-config" else {}
    return {key: facts[key] for key in ("precision", "kv_precision") if facts.get(key)}


def _given_model(name: str, imports: Imports) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its table, and the formats in which it is served."""
    is_hub_name = not os.path.exists(name) and name not in every_model_id() and Path(name).suffix not in _FILE_SUFFIXES
    if preset := is_hub_name and ("/" in name or name != name.lower()) and preset_named(name):
        precision = format_named(name) or ("/" in name and preset_shape(preset).weights_precision)
        return {"preset": preset}, {"precision": precision} if precision else {}
    if not names_file(name):
        model_id = choose(name, every_model_id(), "model")
        with blamed_on_own_file("models", model_id, is_packaged=model_id in resource_table("models.toml")):
            preset_shape(model_id)  # read here, so that a mistake in the user's own file comes with that file's name
        return {"preset": name}, {}
    reading = reading_of(name)
    tables = imports.laid_over(blank_scenario(), reading).to_dict()
    if "model" not in tables:
        raise ShardscopeError(f"--model needs a model, but {name} has none. {reading.summary}.")
    return tables["model"], _published_precision(reading)


def _added_up(
    arguments: argparse.Namespace, files: list[str], imports: Imports
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The tables of all the files, with --system and --model; and the formats in which that model is served."""
    readings, tables = sorted(map(reading_of, files), key=place_in_order), blank_scenario().to_dict()
    if len(wholes := [reading.scenario for reading in readings if reading.scenario]) > 1:
        raise ShardscopeError("Only one of the files can be a whole scenario.")
    tables, parts = wholes[0].to_dict() if wholes else tables, readings[len(wholes) :]
    if arguments.system:
        tables["system"] = _system_table(arguments.system, tables["system"].get("count", 1), imports)
    elif readings and not wholes and readings[0].format not in BOX_FORMATS:
        print_note("the file names no kind of box, so it is DGX H100; --system chooses another.")
    model, formats = _given_model(name, imports) if (name := getattr(arguments, "model", None)) else (None, {})
    for reading in parts:
        if model and any(question.key == "model" for question in reading.questions):
            tables["model"], imports.job_answers["model"] = model, OPEN_MODEL
        tables = imports.laid_over(Scenario.from_dict(tables), reading).to_dict()
        if reading.format == "hf-config":
            tables["job"], imports.job_answers["model"] = tables.get("job", {}) if wholes else {}, OPEN_MODEL
            formats = formats if model else _published_precision(reading)
    return tables | ({"model": model} if model else {}), formats


def scenario_from(arguments: argparse.Namespace, file: str | None, imports: Imports | None = None) -> Scenario:
    """The files first, then --system and --model, then the other flags. A job is taken as given, never adapted."""
    changes = with_current_names(_changes(arguments))
    if not (file or arguments.system or "system" in changes):
        raise ShardscopeError("Give a scenario file, or --system with a preset such as dgx-h100.")
    imports = imports or Imports(arguments)
    tables, formats = _added_up(arguments, [file, *getattr(arguments, "more", ())] if file else [], imports)
    job = merged(tables, changes).get("job")
    is_serving = isinstance(job, dict) and job.get("kind") == "serving"
    if is_serving and formats:
        tables = merged(tables, {"job": formats})
    if not is_serving and any(getattr(arguments, key, None) for key in ("batch", "input_len", "output_len")):
        raise ShardscopeError("--batch, --input-len and --output-len are for serving: add --kind serving.")
    if idle := [flag(key) for key in SERVING_ONLY if not is_serving and getattr(arguments, key, None)]:
        print_note(f"Training ignores {', '.join(idle)}.")
    if idle := [flag(key) for key in TRAINING_ONLY if is_serving and getattr(arguments, key, None)]:
        print_note(f"Serving ignores {', '.join(idle)}; its sizes are --batch, --input-len and --output-len.")
    tables = merged(tables, changes)
    tables["system"] = imports.with_card(tables["system"])
    imports.check_answers()
    return Scenario.from_dict(tables)
