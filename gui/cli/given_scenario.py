"""The scenario that a command's files and flags add up to."""

import argparse
import os
from pathlib import Path
from typing import Any

from msgspec import inspect as kinds

from ...model import Scenario, ShardscopeError
from ...model.core.catalog import blamed_on_own_file, resource_table
from ...model.core.records import choose, merged, nested
from ...model.core.toml import typed_value
from ...model.formats.importers.found_job import OPEN_MODEL
from ...model.formats.importers.reading import ImportResult
from ...model.formats.opening import BOX_FORMATS, SYSTEM_FORMATS, blank_scenario, place_in_order
from ...model.hardware.machine import machine_id
from ...model.hardware.workstation import WORKSTATION
from ...model.scenario.tables import with_current_names
from ...model.workload.hub_names import format_named, preset_named
from ...model.workload.job_keys import JOB_KEYS, SERVING_ONLY, TRAINING_ONLY
from ...model.workload.model_table import every_model_id, preset_shape
from .inputs import FILE_SUFFIXES, Imports, names_file, reading_of
from .output import print_note
from .scenario_flags import JOB_FLAGS, flag, key_and_value, listed


def _value_of(key: str, text: str) -> Any:
    """A name needs no quotes, and a list no brackets."""
    if key in ("title", "model.name") and not text.startswith('"'):
        return text
    if isinstance(JOB_KEYS.get(key.removeprefix("job.")), kinds.VarTupleType) and not text.startswith("["):
        return [typed_value(item) for item in listed(text)]
    return typed_value(text)


def _changes(arguments: argparse.Namespace) -> dict[str, Any]:
    keys = [(f"job.{key}", getattr(arguments, key, None)) for key in JOB_FLAGS]
    keys += [("system.count", arguments.count), ("system.cards", arguments.cards)]
    keys += [key_and_value(setting, "--set", "job.seq_len=4096") for setting in arguments.set]
    changes: dict[str, Any] = {}
    for key, text in keys:
        if text is not None:
            path = key.split(".", 2 if key.startswith("faults.") else 3)  # the name of a part may hold a dot
            changes = merged(changes, nested(path, _value_of(key, text)))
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


def _is_hub_name(name: str) -> bool:
    """Such as meta-llama/Llama-3.1-8B. A preset's id has neither a slash nor a capital."""
    if os.path.exists(name) or name in every_model_id() or Path(name).suffix in FILE_SUFFIXES:
        return False
    return "/" in name or name != name.lower()


def _given_model(name: str, imports: Imports) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its table, and the formats in which it is served."""
    if _is_hub_name(name) and (preset := preset_named(name)):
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
    readings = sorted(map(reading_of, files), key=place_in_order)  # a whole scenario comes first
    wholes = [reading.scenario for reading in readings if reading.scenario]
    if len(wholes) > 1:
        raise ShardscopeError("Only one of the files can be a whole scenario.")
    tables, parts = (wholes[0] if wholes else blank_scenario()).to_dict(), readings[len(wholes) :]
    if arguments.system:
        tables["system"] = _system_table(arguments.system, tables["system"].get("count", 1), imports)
    elif readings and not wholes and readings[0].format not in BOX_FORMATS:
        print_note("the file names no kind of box, so it is DGX H100; --system chooses another.")
    model_name = getattr(arguments, "model", None)
    model, formats = _given_model(model_name, imports) if model_name else (None, {})
    for reading in parts:
        if model and any(question.key == "model" for question in reading.questions):
            tables["model"], imports.job_answers["model"] = model, OPEN_MODEL
        tables = imports.laid_over(Scenario.from_dict(tables), reading).to_dict()
        if reading.format == "hf-config":
            tables["job"] = tables.get("job", {}) if wholes else {}
            imports.job_answers["model"] = OPEN_MODEL
            formats = formats if model else _published_precision(reading)
    return tables | ({"model": model} if model else {}), formats


def _check_kind_of_flags(arguments: argparse.Namespace, is_serving: bool) -> None:
    """Training and serving each have flags that the other ignores."""
    ignored = [key for key in (TRAINING_ONLY if is_serving else SERVING_ONLY) if getattr(arguments, key, None)]
    names = ", ".join(map(flag, ignored))
    if not is_serving and any(getattr(arguments, key, None) for key in ("batch", "input_len", "output_len")):
        raise ShardscopeError("--batch, --input-len and --output-len are for serving: add --kind serving.")
    if ignored and is_serving:
        print_note(f"Serving ignores {names}; its sizes are --batch, --input-len and --output-len.")
    elif ignored:
        print_note(f"Training ignores {names}.")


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
    _check_kind_of_flags(arguments, is_serving)
    tables = merged(tables, changes)
    tables["system"] = imports.with_card(tables["system"])
    imports.check_answers()
    return Scenario.from_dict(tables)
