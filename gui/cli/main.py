"""The `shardscope` command. Qt is imported only for the window and for export."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from ...model import ShardscopeError
from ...model.errors import nearest_choice
from ...model.files.opening import read_file
from . import deciding, evaluating, exporting, looking_up
from .qt_guard import require_qt


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ShardscopeError(f"{message}. See `{self.prog} --help`.")


def _parser() -> tuple[_Parser, list[str]]:
    parser = _Parser(
        prog="shardscope",
        usage="shardscope [FILE]\n       shardscope COMMAND [options]",
        description="Model shards on real GPU topologies. Without a command, opens the window, "
        "on FILE if one is given.",
    )
    parser.add_argument("--version", action="version", version=f"shardscope {version('shardscope')}")
    commands = parser.add_subparsers(title="commands", metavar="", prog="shardscope", required=True)

    def command(name: str, run: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        # An abbreviated flag would stop working as soon as a later release added a similar one.
        added = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)
        added.add_argument("--json", action="store_true", help="print JSON")
        added.set_defaults(run=run)
        return added

    for module in (evaluating, deciding, exporting, looking_up):
        module.add_commands(command)
    return parser, list(commands.choices)


def _open_window(words: list[str], commands: list[str]) -> int:
    path = Path(words[0]) if words else None
    if path and not path.exists() and not path.suffix and len(path.parts) == 1:
        raise ShardscopeError(f"{words[0]!r} is neither a command nor a file. {nearest_choice(words[0], commands)}")
    if len(words) > 1:
        raise ShardscopeError("The window takes one file and no flags. See `shardscope --help`.")
    if path:
        read_file(path)  # so that a bad file is reported here, before any window opens
    require_qt(for_window=True)
    from ..launch import run_window

    return run_window(path)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a console that is not UTF-8 must not crash on ×
    try:
        parser, commands = _parser()
        if not words or not (words[0] in commands or words[0].startswith("-")):
            return _open_window(words, commands)
        arguments = parser.parse_args(words)
        arguments.run(arguments)
        if sys.stdout:
            sys.stdout.flush()
    except ShardscopeError as error:
        print(f"shardscope: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as when piped into head
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0
