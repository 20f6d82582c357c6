"""The names of keys in the interface's own text."""

import re
import sys


def with_native_keys(text: str) -> str:
    """On macOS, Qt gives every shortcut and click with Ctrl to the Command key."""
    return re.sub(r"\bCtrl(?=[+-])", "Command", text) if sys.platform == "darwin" else text
