"""plan, tidy, advise, compare, lock-in, budget, size and layout."""

import argparse
from typing import Any

from ... import model
from ...model import Report, Scenario, ShardscopeError
from ...model.analysis.planning.candidates import PINNABLE
from ...model.core.errors import quoted
from ...model.core.toml import typed_value
from ...model.core.units import parse_count
from ...model.formats.atomic import write_atomically
from ...model.formats.frameworks.targets import TARGETS, usual_target
from ...model.present.inspection.sections import Table
from ...model.present.studies.study import Study
from ...model.scenario.prices import price_changes
from ..render.export.options import FIGURE_FORMATS, REPORT_FORMATS
from .exporting import add_figure_flags, add_report_flags, figure_options
from .output import add_table_flag, print_answer, print_json, print_lines, print_text
from .qt_guard import require_qt
from .scenario_flags import add_files, add_force_flag, add_scenario_flags, check_outputs, scenario_from

_BUDGET_FLAGS = {"price": "price_per_gpu_hour", "storage_GBps": "storage_GBps", "days": "days"}


def add_commands(command: Any) -> None:
    def add(name: str, run: Any, summary: str, files: str = "?") -> argparse.ArgumentParser:
        parser = command(name, run, summary)
        if files == "?":
            add_files(parser)
        else:
            parser.add_argument("file", nargs=files, help="a scenario")
        add_scenario_flags(parser)
        return parser

    planner, tidier = add("plan", _plan, "search for the best layouts"), add("tidy", _tidy, "improve the placement")
    adviser = add("advise", _advise, "suggest up to three single changes")
    comparer = add("compare", _compare, "set two scenarios, the generations or GPU counts side by side", files="*")
    locker = add("lock-in", _lock_in, "find the NVLink domain that a job needs")
    budgeter = add("budget", _budget, "work out days, energy and cost")
    sizer = add("size", _size, "find how many of each system a job needs")
    exporter = add("layout", _layout, "print the layout for a framework, or the placement")
    planner.add_argument(
        "--pin",
        default="",
        metavar="LIST",
        help=f"keep the scenario's {', '.join(PINNABLE)}; a flag such as --tp pins too",
    )
    planner.add_argument("--gpus", type=int, metavar="N", help="use at most this many")
    planner.add_argument("--megatron-only", action="store_true", help="training: only layouts that Megatron-LM runs")
    planner.add_argument("--systems", default="", metavar="A,B", help="serving: presets to estimate beside this one")
    for parser in (planner, sizer):
        parser.add_argument("--max-ttft-ms", type=float, metavar="MS", help="serving: the limit on the first token")
    add_report_flags(comparer)
    add_figure_flags(comparer)
    comparer.add_argument("--generations", action="store_true", help="one scenario, from DGX-1 to GB300")
    comparer.add_argument("--scaling", action="store_true", help="one scenario, over GPU counts")
    comparer.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="also write a before-and-after figure (.svg, .png, .pdf, .drawio) or a report (.html, .md)",
    )
    sizer.add_argument("--systems", default="", metavar="A,B", help="presets; by default the scenario's own system")
    sizer.add_argument("--days", type=float, help="in which to train, failures included")
    for parser in (budgeter, comparer, sizer):
        parser.add_argument("--tokens", metavar="N", help="such as 1.4T")
    for parser in (comparer, sizer):
        parser.add_argument("--prices", metavar="SYSTEM=PRICE,...", help="of one GPU of each system for an hour")
    for parser in (planner, comparer, sizer):
        parser.add_argument("--batch-range", metavar="MIN-MAX", help="training: let the global batch vary")
    budgeter.add_argument("--price", type=float, help="of one GPU for an hour, in any currency")
    budgeter.add_argument("--storage-GBps", type=float, metavar="RATE", help="at which a checkpoint is written")
    exporter.add_argument(
        "--for",
        dest="target",
        choices=[*TARGETS, "placement"],
        help="by default Megatron-LM, or vLLM for serving",
    )
    for parser in (planner, comparer, locker, sizer):
        parser.add_argument("--max-tpot-ms", type=float, metavar="MS", help="serving: the limit on each output token")
    for parser in (planner, tidier):
        parser.add_argument("-o", "--output", metavar="FILE", help="save the best scenario")
    for parser in (planner, tidier, comparer):
        add_force_flag(parser)
    for parser in (planner, adviser, comparer, locker, budgeter, sizer, exporter):
        add_table_flag(parser)


def _seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


def _limits(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"max_tpot_s": _seconds(arguments.max_tpot_ms), "max_ttft_s": _seconds(arguments.max_ttft_ms)}


def _list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _pair(text: str, separator: str, flag: str, form: str) -> tuple[str, str]:
    first, found, second = text.partition(separator)
    if not found:
        raise ShardscopeError(f"{flag} takes {form}, not {quoted(text)}.")
    return first.strip(), second.strip()


def _with_budget(arguments: argparse.Namespace, file: str | None) -> Scenario:
    """The scenario, with whichever of the flags for its [budget] this command has."""
    scenario, given = scenario_from(arguments, file), {k: v for k, v in vars(arguments).items() if v is not None}
    changes = {key: given[flag] for flag, key in _BUDGET_FLAGS.items() if flag in given}
    if "tokens" in given:
        changes["tokens"] = parse_count(given["tokens"])
    if "batch_range" in given:
        bounds = _pair(given["batch_range"], "-", "--batch-range", "two batches, as in 1024-4096")
        changes |= zip(("min_global_batch", "max_global_batch"), map(typed_value, bounds), strict=True)
    if "prices" in given:
        pairs = (_pair(item, "=", "--prices", "SYSTEM=PRICE, as in dgx-h100=2.5") for item in _list(given["prices"]))
        changes |= price_changes(scenario, {system: typed_value(price) for system, price in pairs})
    return scenario.changed({"budget": changes}) if changes else scenario


def _show_study(arguments: argparse.Namespace, study: Study) -> None:
    print_answer(arguments, study.to_dict, study.table, study.summary)


def _check_scenario_output(arguments: argparse.Namespace) -> None:
    if arguments.output:
        check_outputs(arguments, [arguments.output], "scenario", [arguments.file])


def _save(arguments: argparse.Namespace, scenario: Scenario) -> None:
    if arguments.output:
        model.save(scenario, arguments.output, origin=arguments.file)


def _plan(arguments: argparse.Namespace) -> None:
    _check_scenario_output(arguments)
    given = {key for key in PINNABLE if getattr(arguments, key, None) is not None}
    given |= {setting.partition("=")[0].strip().rpartition(".")[2] for setting in arguments.set} & set(PINNABLE)
    pins = [*given, *_list(arguments.pin)]
    found = model.plan(
        _with_budget(arguments, arguments.file),
        pin=pins,
        gpus=arguments.gpus,
        megatron_only=arguments.megatron_only,
        systems=_list(arguments.systems),
        **_limits(arguments),
    )
    if arguments.output and not found.best:
        raise ShardscopeError(f"There is no layout to save. {found.summary}")
    for best in found.best[:1]:
        _save(arguments, best)
    print_answer(arguments, found.to_dict, found.table(), found.summary)


def _tidy(arguments: argparse.Namespace) -> None:
    _check_scenario_output(arguments)
    tidied = model.tidy(scenario_from(arguments, arguments.file))
    _save(arguments, tidied.scenario)
    if arguments.json:
        print_json(tidied.to_dict())
    else:
        print_text(tidied.summary)


def _advise(arguments: argparse.Namespace) -> None:
    scenario = scenario_from(arguments, arguments.file)
    advice = model.advise(scenario)
    table = Table("Single changes", ["Change", "Effect"], [[each.text, each.gain_text] for each in advice])
    summary = model.evaluate(scenario).bottleneck.text
    if not advice:
        summary += " No single change helps."
    print_answer(arguments, lambda: {"advice": [each.to_dict() for each in advice]}, table, summary)


def _write_comparison(arguments: argparse.Namespace, before: Report, after: Report) -> None:
    require_qt(for_window=False)
    from ..render.export.backends import format_of
    from ..render.export.figure import figure_bytes
    from ..render.export.report import write_report

    kind = format_of(arguments.output, (*FIGURE_FORMATS, *REPORT_FORMATS))
    check_outputs(arguments, [arguments.output], kind, arguments.file)
    if kind in REPORT_FORMATS:
        write_report([before, after], arguments.output, arguments.image_files)
    else:
        write_atomically(arguments.output, figure_bytes(after, figure_options(arguments, before=before), kind))


def _compare(arguments: argparse.Namespace) -> None:
    sweeps = [
        study
        for study, wanted in ((model.across_generations, arguments.generations), (model.scaling, arguments.scaling))
        if wanted
    ]
    if len(sweeps) == 1 and len(arguments.file) < 2 and not arguments.output:
        scenario = _with_budget(arguments, next(iter(arguments.file), None))
        _show_study(arguments, sweeps[0](scenario, max_tpot_s=_seconds(arguments.max_tpot_ms)))
        return
    if sweeps or len(arguments.file) != 2:
        raise ShardscopeError(
            "compare takes two scenario files, or one scenario with either --generations or --scaling and no -o."
        )
    first, second = (_with_budget(arguments, file) for file in arguments.file)
    if arguments.output:
        _write_comparison(arguments, model.evaluate(first), model.evaluate(second))
    _show_study(arguments, model.compare(first, second))


def _lock_in(arguments: argparse.Namespace) -> None:
    _show_study(
        arguments, model.lock_in(scenario_from(arguments, arguments.file), max_tpot_s=_seconds(arguments.max_tpot_ms))
    )


def _budget(arguments: argparse.Namespace) -> None:
    _show_study(arguments, model.budget(_with_budget(arguments, arguments.file)))


def _size(arguments: argparse.Namespace) -> None:
    systems = _list(arguments.systems)
    if systems and not (arguments.file or arguments.system):
        arguments.system = systems[0]
    scenario = _with_budget(arguments, arguments.file)
    _show_study(arguments, model.size(scenario, systems=systems, days=arguments.days, **_limits(arguments)))


def _layout(arguments: argparse.Namespace) -> None:
    scenario = scenario_from(arguments, arguments.file)
    framework = usual_target(scenario)
    target = arguments.target or ("placement" if arguments.table else framework)
    if target == "placement":
        table = model.placement_table(scenario)
        print_answer(
            arguments,
            lambda: {"placement": [dict(zip(table.columns, row, strict=True)) for row in table.rows]},
            table,
            "",
        )
    else:
        text = model.framework_settings(scenario, target)
        if arguments.json:
            print_json({"framework": target, "text": text})
        else:
            print_lines(text.removesuffix("\n"))
