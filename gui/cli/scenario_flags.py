"""The flags from which commands build a scenario."""

import argparse
import sys
import tomllib
from pathlib import Path
from typing import Any

from ...model import Scenario, ShardscopeError
from ...model.errors import quoted
from ...model.files.importers.reading import Reading
from ...model.files.opening import blank_scenario, read_file, recognise
from ...model.files.text import MOST_FILE_BYTES
from ...model.records import merged
from ...model.workload.job import Job

JOB_FLAGS = {
    "kind": "training or serving",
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
    "precision": "fp32, tf32, fp16, bf16, fp8, fp4, int8 or int4",
    "recompute": "none, selective or full",
    "stack": "classic, standard or tuned",
    "batch": "requests in flight on a replica",
    "input_len": "prompt tokens",
    "output_len": "generated tokens",
    "batching": "continuous or static",
    "kv_precision": "the KV cache's format",
}


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def add_system_flags(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("scenario")
    group.add_argument("--system", metavar="PRESET|FILE", help="see `shardscope list`")
    group.add_argument("--count", metavar="N", help="boxes, racks, or a SuperPOD's scalable units")
    group.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any key, as in job.seq_len=4096"
    )
    return group


def add_scenario_flags(parser: argparse.ArgumentParser) -> None:
    group = add_system_flags(parser)
    group.add_argument("--model", metavar="PRESET|FILE", help="a preset, a config.json or its folder")
    for key, meaning in JOB_FLAGS.items():
        group.add_argument(flag(key), metavar="X", help=meaning)


def typed_value(text: str) -> Any:
    """As TOML would read it, or else as bare text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def reading_of(name: str) -> Reading:
    """A dash is standard input."""
    return recognise(sys.stdin.buffer.read(MOST_FILE_BYTES + 1)) if name == "-" else read_file(name)


def names_file(name: str) -> bool:
    path = Path(name)
    return (
        name == "-"
        or len(path.parts) > 1
        or path.suffix in (".json", ".shardscope", ".xml", ".txt", ".conf", ".toml")
        or path.is_file()
        or (path / "config.json").is_file()
    )


def _laid_over(scenario: Scenario, reading: Reading, arguments: argparse.Namespace) -> Scenario:
    answers = {
        q.key: typed_value(given) if (given := getattr(arguments, q.key, None)) is not None else q.default
        for q in reading.questions
    }
    for question in reading.questions:
        if answers[question.key] is None:
            raise ShardscopeError(f"The file does not say this: {question.text}. Give it with {flag(question.key)}.")
    for text in (*reading.warnings, *reading.assumptions):
        print(f"note: {text}", file=sys.stderr)
    return reading.apply(scenario, answers).scenario


def _changes(arguments: argparse.Namespace) -> dict[str, Any]:
    keys = [(f"job.{key}", getattr(arguments, key, None)) for key in JOB_FLAGS] + [("system.count", arguments.count)]
    for setting in arguments.set:
        key, equals, value = setting.partition("=")
        if not equals or not key.strip():
            raise ShardscopeError(f"--set needs KEY=VALUE, as in job.seq_len=4096, not {quoted(setting)}.")
        keys.append((key.strip(), value.strip()))
    changes: dict[str, Any] = {}
    for key, text in keys:
        if text is not None:
            change = text if key in ("title", "model.name") and not text.startswith('"') else typed_value(text)
            for name in reversed(key.split(".", 2 if key.startswith("faults.") else 3)):
                change = {name: change}
            changes = merged(changes, change)
    return changes


def scenario_from(arguments: argparse.Namespace, file: str | None) -> Scenario:
    """The file first, then --system and --model, then the other flags. Nothing is adapted: a job is taken as given."""
    changes, system, model = _changes(arguments), arguments.system, getattr(arguments, "model", None)
    if not (file or system or "preset" in changes.get("system", {})):
        raise ShardscopeError("Give a scenario file, or --system with a preset such as dgx-h100.")
    reading = reading_of(file) if file else None
    scenario = _laid_over(blank_scenario(), reading, arguments) if reading else blank_scenario()
    if reading and reading.format in ("hf-config", "megatron") and not system:
        print("note: the file names no system, so it runs on DGX H100; --system chooses another.", file=sys.stderr)
    tables = scenario.to_dict() | ({"job": {}} if reading and reading.format == "hf-config" else {})
    if system and names_file(system):
        source = reading_of(system)
        if source.format in ("hf-config", "megatron"):
            raise ShardscopeError(f"--system needs a system, but {system} is not one. {source.summary}.")
        tables["system"] = _laid_over(blank_scenario(), source, arguments).to_dict()["system"]
    elif system:
        tables["system"] = {"preset": system, "count": scenario.system.count}
    if model and names_file(model):
        source = reading_of(model)
        found = _laid_over(blank_scenario(), source, arguments).to_dict()
        if "model" not in found:
            raise ShardscopeError(f"--model needs a model, but {model} has none. {source.summary}.")
        tables["model"] = found["model"]
        is_serving = merged(tables, changes).get("job", {}).get("kind") == "serving"
        if is_serving and source.facts.get("precision"):
            tables["job"] = tables.get("job", {}) | {"precision": source.facts["precision"]}
    elif model:
        tables["model"] = {"preset": model}
    job_changes = changes.get("job")
    if (
        isinstance(job_changes, dict)
        and "kind" not in job_changes
        and {"input_len", "output_len", "batch"} & set(job_changes)
        and tables.get("job", {}).get("kind", Job().kind) != "serving"
    ):
        raise ShardscopeError("--batch, --input-len and --output-len are for serving: add --kind serving.")
    return Scenario.from_dict(merged(tables, changes))
