"""The parser of every command."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from typing import NoReturn

from ...model import ShardscopeError
from . import deciding, diagnosing, evaluating, exporting, looking_up, marking


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ShardscopeError(f"{message}. See `{self.prog} --help`.")


def command_parser() -> tuple[argparse.ArgumentParser, list[str]]:
    """With the names of the commands."""
    parser = _Parser(
        prog="shardscope",
        usage="shardscope [FILE]\n       shardscope COMMAND [options]",
        description="Model shards on real GPU topologies. Without a command, opens the window, "
        "on FILE if one is given.",
    )
    parser.add_argument("--version", action="version", version=f"shardscope {version('shardscope')}")
    commands = parser.add_subparsers(title="commands", metavar="", prog="shardscope", required=True)

    def command(name: str, run: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        sentence = f"{summary[0].upper()}{summary[1:]}."  # capitalize() would make "gpus" of "GPUs"
        # An abbreviated flag would stop working as soon as a later release added a similar one.
        added = commands.add_parser(name, help=summary, description=sentence, allow_abbrev=False)
        added.add_argument("--json", action="store_true", help="print JSON")
        added.set_defaults(run=run)
        return added

    for module in (evaluating, deciding, diagnosing, exporting, marking, looking_up):
        module.add_commands(command)
    return parser, list(commands.choices)
