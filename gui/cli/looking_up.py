"""The commands list and inspect."""

import argparse
from typing import Any

from ...model import Scenario, ShardscopeError
from ...model.core.records import choose
from ...model.core.toml import typed_value
from ...model.core.units import bytes_text
from ...model.formats.importers.reading import ImportResult
from ...model.formats.opening import blank_scenario
from ...model.formats.own_catalog import catalog_complaints
from ...model.hardware.gpu import find_gpu, gpu_ids
from ...model.hardware.machine import every_machine_id, find_machine, machine_ids
from ...model.hardware.workstation import WORKSTATION
from ...model.present.inspection.model_facts import model_counts, model_line, model_rows
from ...model.present.inspection.sections import Row, Section, Table
from ...model.present.inspection.spec_sheet import spec_sheet, system_counts
from ...model.present.lessons.library import lesson_titles
from ...model.scenario.records import cluster_of
from ...model.workload.model_table import every_model_id, model_ids, preset_shape
from .inputs import Imports, names_file, reading_of
from .output import print_json, print_note, print_sections, print_table
from .scenario_flags import add_answer_flags, add_size_flags


def add_commands(command: Any) -> None:
    parser = command("list", _list, "list systems, GPUs, models and lessons")
    parser.add_argument("what", nargs="?", help="one of those; by default all")

    parser = command("inspect", _inspect, "say what a file or a preset holds")
    parser.add_argument("subject", metavar="FILE-OR-PRESET", help="- is standard input")
    add_size_flags(parser)
    add_answer_flags(parser)


def _catalogs() -> dict[str, list[dict[str, str]]]:
    machines, gpus = {name: find_machine(name) for name in machine_ids()}, {name: find_gpu(name) for name in gpu_ids()}
    shapes = {name: preset_shape(name) for name in model_ids()}
    return {
        "systems": [
            {"id": name, "name": m.title, "about": f"{m.parts.gpu} × {m.gpu_spec.name} in each {m.unit_noun}"}
            for name, m in machines.items()
        ],
        "gpus": [
            {"id": name, "name": g.name, "about": f"{bytes_text(g.memory_bytes)}, {g.memory_GBps:,g} GB/s"}
            for name, g in gpus.items()
        ],
        "models": [{"id": name, "name": shape.title, "about": model_line(shape)} for name, shape in shapes.items()],
        "lessons": [{"id": name, "name": title, "about": ""} for name, title in lesson_titles().items()],
    }


def _list(arguments: argparse.Namespace) -> None:
    catalogs = _catalogs()
    names = [choose(arguments.what, catalogs, "list")] if arguments.what else catalogs
    chosen = {what: catalogs[what] for what in names}
    for complaint in catalog_complaints():
        print_note(complaint)
    if arguments.json:
        print_json(chosen)
        return
    for what, entries in chosen.items():
        title = "GPUs" if what == "gpus" else what.capitalize()
        print_table(Table(title, ["", "", ""], [list(entry.values()) for entry in entries]))


def _of_system(tables: dict[str, Any], count: str | None) -> tuple[dict[str, Any], list[Section]]:
    if count is not None:
        tables = tables | {"count": typed_value(count)}
    cluster = cluster_of(Scenario.from_dict({"system": tables}))
    return system_counts(cluster), spec_sheet(cluster)


def _of_file(reading: ImportResult, imports: Imports, count: str | None) -> tuple[dict[str, Any], list[Section]]:
    open_questions = [question for question in reading.asked(blank_scenario()) if question.key not in imports.answers]
    answers = {q.key: q.checked(imports.answers[q.key]) for q in reading.questions if q.key in imports.answers}
    facts = {
        "format": reading.format,
        **reading.facts,
        "warnings": reading.warnings,
        "assumptions": reading.assumptions,
        "questions": [{"flag": q.flag, "text": q.text, "default": q.default} for q in open_questions],
        "answers": answers,
    }
    notes = {
        "Warnings": reading.warnings,
        "Assumed": reading.assumptions,
        "Given": [f"{q.text}: {answers[q.key]}" for q in reading.questions if q.key in answers],
        "Not in the file, so the commands take a flag": [f"{q.text} ({q.flag})" for q in open_questions],
    }
    sections = [Section(reading.summary, reading.understood)]
    sections += [Section(title, list(map(Row, texts))) for title, texts in notes.items() if texts]
    imports.note_questions(reading)
    if reading.scenario:
        counts, sections = _of_system(reading.scenario.to_dict()["system"], count)
        facts |= counts
    elif answers and all(question.default is not None for question in open_questions):
        system = reading.apply(blank_scenario(), answers).scenario.to_dict()["system"]
        facts["system"], sheet = _of_system(system, count)
        sections += sheet
    return facts, sections


def _inspect(arguments: argparse.Namespace) -> None:
    subject, imports = arguments.subject, Imports(arguments)
    if arguments.cards is not None and (names_file(subject) or subject in every_model_id()):
        raise ShardscopeError(f"--cards is for the {WORKSTATION} preset.")
    if names_file(subject):
        facts, sections = _of_file(reading_of(subject), imports, arguments.count)
    elif (preset := choose(subject, [*every_machine_id(), *every_model_id()], "file or preset")) in every_machine_id():
        cards = {} if arguments.cards is None else {"cards": typed_value(arguments.cards)}
        counts, sections = _of_system(imports.with_card({"preset": preset} | cards), arguments.count)
        facts = {"format": "system"} | counts
    else:
        shape = preset_shape(preset)
        facts, sections = {"format": "model"} | model_counts(shape), [Section(shape.title, model_rows(shape))]
    imports.check_answers()
    if arguments.json:
        print_json(facts)
    else:
        print_sections(sections)
