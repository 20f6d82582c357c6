"""The `shardscope` command. It imports only what the words given need: Qt for the window and for export alone."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO


def _open_window(path: Path | None) -> int:
    from ...model.formats.opening import read_file
    from .qt_guard import require_qt

    if path:
        read_file(path)  # so that a bad file is reported here, before any window opens
    require_qt(for_window=True)
    from ..launch import run_window

    return run_window(path)


def _run(words: list[str]) -> int:
    from ...model.core.errors import ShardscopeError, nearest_choice

    path = Path(words[0]) if words else None
    if path is None or (len(words) == 1 and path.suffix and not words[0].startswith("-")):  # no command has a dot
        return _open_window(path)
    from .parser import command_parser

    parser, commands = command_parser()
    if words[0] in commands or words[0].startswith("-"):
        arguments = parser.parse_args(words)
        gc.enable()
        arguments.run(arguments)
        return 0
    if not path.exists() and not path.suffix and len(path.parts) == 1:
        raise ShardscopeError(f"{words[0]!r} is neither a command nor a file. {nearest_choice(words[0], commands)}")
    if len(words) > 1:
        raise ShardscopeError("The window takes one file and no flags. See `shardscope --help`.")
    return _open_window(path)


def _abandon(stream: TextIO) -> None:
    """Python would try what is left in its buffer again on leaving, and print a traceback."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _refuse(message: str) -> int:
    from ...model.formats.tables import plain_line

    try:
        print("\n".join(map(plain_line, f"shardscope: {message}".split("\n"))), file=sys.stderr)
    except OSError:
        _abandon(sys.stderr)
    return 2


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file or a pipe gets UTF-8, even on Windows. A terminal keeps its encoding, and must not crash on ×.
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="replace")
    gc.disable()  # until the work begins: starting up makes many objects and little garbage
    from ...model import ShardscopeError

    try:
        try:
            return _run(list(sys.argv[1:] if argv is None else argv))
        finally:
            if sys.stdout:
                sys.stdout.flush()  # here, where a failure can still be reported
    except ShardscopeError as error:
        return _refuse(str(error))
    except BrokenPipeError:  # as when piped into head
        _abandon(sys.stdout)
        return 0
    except OSError as error:
        if error.filename:
            return _refuse(f"Cannot use {error.filename}: {error.strerror}.")
        _abandon(sys.stdout)
        return _refuse(f"Cannot read the input or write the output: {error.strerror or error}.")
    except KeyboardInterrupt:
        return 130
    finally:
        gc.enable()
