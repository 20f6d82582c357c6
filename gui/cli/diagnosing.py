"""The command diagnose."""

import argparse
from collections.abc import Iterator
from typing import Any

from ...model.analysis.diagnosis import Diagnosis
from ...model.core.toml import typed_value
from ...model.core.units import seconds_text
from ...model.formats.evidence import diagnose, with_evidence
from .given_scenario import scenario_from
from .inputs import Imports, reading_of
from .output import print_json, print_lines, print_note
from .scenario_flags import add_files, add_scenario_flags


def add_commands(command: Any) -> None:
    parser = command("diagnose", _diagnose, "find why a real run is slower than predicted")
    add_files(parser)
    add_scenario_flags(parser)
    parser.add_argument("--step-time", metavar="SECONDS", help="as measured; by default that of a Megatron-LM log")
    parser.add_argument(
        "--evidence",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="logs of NCCL or Megatron-LM, the output of nccl-tests, a bandwidth matrix or a host list",
    )


def _lines(diagnosis: Diagnosis) -> Iterator[str]:
    yield diagnosis.summary
    yield from diagnosis.verdicts
    for number, cause in enumerate(diagnosis.causes, 1):
        yield ""
        yield f"{number}. {cause.text} A step would take {seconds_text(cause.step_time_s)}. {cause.evidence}".rstrip()
        yield f"   Check: {cause.check}"
    if diagnosis.ruled_out:
        yield ""
    for cause in diagnosis.ruled_out:
        yield f"Ruled out: {cause.title}. {cause.evidence}"


def _diagnose(arguments: argparse.Namespace) -> None:
    imports, readings = Imports(arguments), [reading_of(name) for name in arguments.evidence]
    for reading in readings:
        imports.note_questions(reading)
    scenario = scenario_from(arguments, arguments.file, imports)
    for reading in readings:
        scenario = with_evidence(scenario, reading, imports.answers)
        for warning in reading.warnings if reading.format != "megatron-log" else ():
            print_note(warning)
    diagnosis = diagnose(scenario, arguments.step_time and typed_value(arguments.step_time))
    if arguments.json:
        print_json(diagnosis.to_dict())
    else:
        print_lines("\n".join(_lines(diagnosis)))
