"""The commands that help to decide: plan, tidy, advise, compare, lock-in, budget, size and layout."""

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
from .given_scenario import scenario_from
from .output import add_force_flag, add_table_flag, check_outputs, print_answer, print_json, print_lines, print_text
from .qt_guard import require_qt
from .scenario_flags import add_files, add_scenario_flags, listed

_BUDGET_FLAGS = {"price": "price_per_gpu_hour", "storage_GBps": "storage_GBps", "days": "days"}
_SHARED_FLAGS: dict[str, dict[str, Any]] = {
    "--tokens": {"metavar": "N", "help": "such as 1.4T"},
    "--prices": {"metavar": "SYSTEM=PRICE,...", "help": "of one GPU of each system for an hour"},
    "--batch-range": {"metavar": "MIN-MAX", "help": "training: let the global batch vary"},
    "--max-ttft-ms": {"type": float, "metavar": "MS", "help": "serving: the limit on the first token"},
    "--max-tpot-ms": {"type": float, "metavar": "MS", "help": "serving: the limit on each output token"},
}


def add_commands(command: Any) -> None:
    def add(name: str, run: Any, summary: str, *shared_flags: str) -> argparse.ArgumentParser:
        parser = command(name, run, summary)
        if name == "compare":  # its files stand side by side, and do not add up
            parser.add_argument("file", nargs="*", help="a scenario")
        else:
            add_files(parser)
        add_scenario_flags(parser)
        for shared in shared_flags:
            parser.add_argument(shared, **_SHARED_FLAGS[shared])
        if name != "tidy":
            add_table_flag(parser)
        return parser

    parser = add("plan", _plan, "search for the best layouts", "--max-ttft-ms", "--max-tpot-ms", "--batch-range")
    pinning = f"keep the scenario's {', '.join(PINNABLE)}; a flag such as --tp pins too"
    parser.add_argument("--pin", default="", metavar="LIST", help=pinning)
    parser.add_argument("--gpus", type=int, metavar="N", help="use at most this many")
    parser.add_argument("--megatron-only", action="store_true", help="training: only layouts that Megatron-LM runs")
    parser.add_argument("--systems", default="", metavar="A,B", help="serving: presets to estimate beside this one")
    _add_output_flags(parser, "save the best scenario")

    _add_output_flags(add("tidy", _tidy, "improve the placement"), "save the best scenario")
    add("advise", _advise, "suggest up to three single changes")

    summary = "set two scenarios, the generations or GPU counts side by side"
    parser = add("compare", _compare, summary, "--tokens", "--prices", "--batch-range", "--max-tpot-ms")
    parser.add_argument("--generations", action="store_true", help="one scenario, from DGX-1 to GB300")
    parser.add_argument("--scaling", action="store_true", help="one scenario, over GPU counts")
    _add_output_flags(
        parser, "also write a before-and-after figure (.svg, .png, .pdf, .drawio) or a report (.html, .md)"
    )
    add_report_flags(parser)
    add_figure_flags(parser)

    add("lock-in", _lock_in, "find the NVLink domain that a job needs", "--max-tpot-ms")

    parser = add("budget", _budget, "work out days, energy and cost", "--tokens")
    parser.add_argument("--price", type=float, help="of one GPU for an hour, in any currency")
    parser.add_argument("--storage-GBps", type=float, metavar="RATE", help="at which a checkpoint is written")

    parser = add("size", _size, "find how many of each system a job needs", *_SHARED_FLAGS)
    parser.add_argument("--systems", default="", metavar="A,B", help="presets; by default the scenario's own system")
    parser.add_argument("--days", type=float, help="in which to train, failures included")

    parser = add("layout", _layout, "print the layout for a framework, or the placement")
    targets = [*TARGETS, "placement"]
    parser.add_argument("--for", dest="target", choices=targets, help="by default Megatron-LM, or vLLM for serving")


def _add_output_flags(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help=meaning)
    add_force_flag(parser)


def _seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


def _limits(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"max_tpot_s": _seconds(arguments.max_tpot_ms), "max_ttft_s": _seconds(arguments.max_ttft_ms)}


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
        pairs = (_pair(item, "=", "--prices", "SYSTEM=PRICE, as in dgx-h100=2.5") for item in listed(given["prices"]))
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
    pins = [*given, *listed(arguments.pin)]
    found = model.plan(
        _with_budget(arguments, arguments.file),
        pin=pins,
        gpus=arguments.gpus,
        megatron_only=arguments.megatron_only,
        systems=listed(arguments.systems),
        **_limits(arguments),
    )
    if arguments.output and not found.best:
        raise ShardscopeError(f"There is no layout to save. {found.summary}")
    if found.best:
        _save(arguments, found.best[0])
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
    is_sweep = arguments.generations or arguments.scaling
    if arguments.generations != arguments.scaling and len(arguments.file) < 2 and not arguments.output:
        sweep = model.across_generations if arguments.generations else model.scaling
        scenario = _with_budget(arguments, arguments.file[0] if arguments.file else None)
        _show_study(arguments, sweep(scenario, max_tpot_s=_seconds(arguments.max_tpot_ms)))
        return
    if is_sweep or len(arguments.file) != 2:
        raise ShardscopeError(
            "compare takes two scenario files, or one scenario with either --generations or --scaling and no -o."
        )
    first, second = (_with_budget(arguments, file) for file in arguments.file)
    if arguments.output:
        _write_comparison(arguments, model.evaluate(first), model.evaluate(second))
    _show_study(arguments, model.compare(first, second))


def _lock_in(arguments: argparse.Namespace) -> None:
    scenario = scenario_from(arguments, arguments.file)
    _show_study(arguments, model.lock_in(scenario, max_tpot_s=_seconds(arguments.max_tpot_ms)))


def _budget(arguments: argparse.Namespace) -> None:
    _show_study(arguments, model.budget(_with_budget(arguments, arguments.file)))


def _size(arguments: argparse.Namespace) -> None:
    systems = listed(arguments.systems)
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
        rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
        print_answer(arguments, lambda: {"placement": rows}, table, "")
    else:
        text = model.framework_settings(scenario, target)
        if arguments.json:
            print_json({"framework": target, "text": text})
        else:
            print_lines(text.removesuffix("\n"))
