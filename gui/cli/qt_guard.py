"""Qt aborts when it finds no display or lacks a library. This says what to do instead."""

import importlib
import os
import sys
from typing import Any

from ...model import ShardscopeError
from .system_libraries import install_command

_INSTEAD = (
    "Without a window, `shardscope eval` prints the figures and `shardscope export -o figure.svg` draws the picture."
)


def _advice(for_window: bool) -> str:
    command = install_command(for_window)
    return f"Qt lacks system libraries. Install them with: sudo {' '.join(command)}" if command else ""


def require_qt(for_window: bool) -> None:
    if not for_window:
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        if sys.platform == "win32":  # there the offscreen platform finds fonts, for other scripts, only by this
            os.environ.setdefault("QT_QPA_FONTDIR", os.path.expandvars(r"%SystemRoot%\Fonts"))
    elif sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise ShardscopeError(f"There is no display to open a window on. {_INSTEAD}")
    try:
        importlib.import_module("PySide6.QtWidgets")
    except ImportError as error:
        raise ShardscopeError(
            f"Qt cannot be loaded ({error}). {_advice(for_window)}".strip() + "\n`shardscope eval` works without Qt."
        ) from error
    _start_application(for_window)


def _start_application(for_window: bool) -> None:
    from PySide6.QtCore import QtMsgType, qInstallMessageHandler

    from ..render.application import application

    def on_message(kind: QtMsgType, _context: Any, _text: str) -> None:
        if kind == QtMsgType.QtFatalMsg:  # Qt's own text blames the wrong library, and it aborts when this returns
            display = (
                os.environ.get("QT_QPA_PLATFORM") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
            )
            cause = _advice(for_window) or f"Qt cannot use the display {display!r}."
            print(f"shardscope: {cause}\n{_INSTEAD}", file=sys.stderr, flush=True)
            os._exit(2)

    previous = qInstallMessageHandler(on_message)
    application()
    qInstallMessageHandler(previous)
