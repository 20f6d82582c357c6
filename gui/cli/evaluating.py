"""The commands eval, collective and validate."""

import argparse
from typing import Any, get_args

from ...model import Report, evaluate
from ...model.analysis.validation.compare import predict, scores, wrong_verdicts
from ...model.analysis.validation.runs import published_predictions
from ...model.core.records import choose
from ...model.core.text import read_text
from ...model.core.units import bytes_text, number_text, parse_bytes, parse_ranges, seconds_text
from ...model.engine.explain import explain, figures_of
from ...model.formats.own_runs import measurements_from_csv
from ...model.network.algorithms import Algorithm, Operation
from ...model.network.collectives import Collective
from ...model.present.inspection.headline import key_figures, verdict_sentence
from ...model.present.inspection.sections import Row, Section
from ...model.present.inspection.step_facts import step_sections
from ...model.present.inspection.summaries import job_summary, scenario_title
from ...model.present.validation import file_notes, run_table, score_table, verdict_line
from ...model.scenario.records import cluster_of
from .given_scenario import scenario_from
from .output import print_json, print_lines, print_note, print_sections, print_table, print_text
from .scenario_flags import add_files, add_scenario_flags, add_system_flags


def add_commands(command: Any) -> None:
    parser = command("eval", _evaluate, "evaluate a scenario")
    add_files(parser)
    parser.add_argument("--explain", action="store_true", help="show the working of the step time and the memory")
    parser.add_argument(
        "--figure", metavar="KEY", help="show the working of this figure alone, such as time_s.tp or mfu"
    )
    add_scenario_flags(parser)

    parser = command("collective", _collective, "time one collective")
    parser.add_argument("file", nargs="?", help="a scenario, for its system and faults")
    parser.add_argument("--gpus", metavar="LIST", help="such as 0-3,6; by default all")
    parser.add_argument("--op", default="all_reduce", help=", ".join(get_args(Operation)))
    parser.add_argument("--bytes", default="1GiB", metavar="SIZE", help="as nccl-tests counts them; by default 1GiB")
    parser.add_argument("--algorithm", default="auto", help="ring, tree or nvls; by default the fastest, as in NCCL")
    add_system_flags(parser)

    parser = command("validate", _validate, "set predictions beside measurements")
    parser.add_argument("file", nargs="?", help="a CSV of your own runs; by default the published ones")
    parser.add_argument("--runs", action="store_true", help="list every published run too")


def _print_report(report: Report) -> None:
    rows = [
        Row(figure.name, f"{figure.text}, {report.memory_use.verdict}" if figure.key == "memory" else figure.text)
        for figure in key_figures(report)
    ]
    print_sections([Section(scenario_title(report), rows, job_summary(report)), *step_sections(report)])
    print_text(verdict_sentence(report)[0])
    for warning in report.warnings:
        print_text(f"Warning: {warning}")


def _evaluate(arguments: argparse.Namespace) -> None:
    report = evaluate(scenario_from(arguments, arguments.file))
    keys = [arguments.figure] if arguments.figure else []
    if arguments.explain and not keys:
        keys = [key for key in ("step_time_s", "ttft_s", "tpot_s", "memory") if key in figures_of(report)]
    explanations = [explain(report, key) for key in keys]
    if arguments.json:
        figures = report.to_dict()
        if arguments.explain or explanations:
            figures["explanations"] = [each.to_dict() for each in explanations]
        print_json(figures)
        return
    _print_report(report)
    for explanation in explanations:
        print_lines(f"\nWorking: {explanation.title}, {explanation.value_text}")
        for step in explanation.steps:
            print_lines(f"  {step.name} = {step.formula}\n      = {step.with_values}\n      = {step.result}")
        for assumption in explanation.assumptions:
            print_text(f"Assumes: {assumption}", "  ")


def _collective(arguments: argparse.Namespace) -> None:
    cluster = cluster_of(scenario_from(arguments, arguments.file))
    devices = range(cluster.devices) if arguments.gpus is None else parse_ranges(arguments.gpus, cluster.devices)
    operation: Any = choose(arguments.op, get_args(Operation), "operation")
    algorithm: Any = choose(arguments.algorithm, ("auto", *get_args(Algorithm)), "algorithm")
    result = Collective(cluster, devices, operation).run(
        parse_bytes(arguments.bytes), None if algorithm == "auto" else algorithm
    )
    figures = result.to_dict()
    if arguments.json:
        print_json(figures)
        return
    rows = [
        Row("Time", seconds_text(result.time_s)),
        Row("Bus bandwidth", f"{number_text(figures['busbw_GBps'])} GB/s"),
        Row("Algorithm bandwidth", f"{number_text(figures['algbw_GBps'])} GB/s"),
        Row("Algorithm", result.algorithm),
        Row("Busiest link", result.limit),
    ]
    title = f"{operation} of {bytes_text(result.size_bytes)} on {result.gpus:,} GPUs of {cluster.wiring.title}"
    print_sections([Section(title, rows)])


def _validate(arguments: argparse.Namespace) -> None:
    predictions = (
        predict(measurements_from_csv(read_text(arguments.file))) if arguments.file else published_predictions()
    )
    if arguments.json:
        verdicts = dict(zip(("wrongly_fit", "wrongly_overflow"), wrong_verdicts(predictions), strict=True))
        print_json(
            {
                "sets": [score._asdict() for score in scores(predictions)],
                **verdicts,
                "runs": [each.to_dict() for each in predictions],
                "notes": file_notes(predictions),
            }
        )
        for note in file_notes(predictions):
            print_note(note)
        return
    if arguments.runs or arguments.file:
        print_table(run_table(predictions))
    print_table(score_table(predictions, are_published=not arguments.file))
    for line in verdict_line(predictions).split("\n"):
        print_text(line)
