"""Makes Qt objects in one expression. PySide takes the same keywords in constructors, but its type stubs do not."""

from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QTimer, SignalInstance

_Object = TypeVar("_Object", bound=QObject)


def configured(made: _Object, **properties: Any) -> _Object:
    """Sets properties, and connects signals."""
    for name, value in properties.items():
        if isinstance(signal := getattr(made, name, None), SignalInstance):
            signal.connect(value)
        else:
            getattr(made, f"set{name[0].upper()}{name[1:]}")(value)
    return made


def timer(parent: QObject, interval_ms: int, on_timeout: Callable[[], Any], once: bool = False) -> QTimer:
    made = QTimer(parent, singleShot=once, interval=interval_ms)
    made.timeout.connect(on_timeout)
    return made
