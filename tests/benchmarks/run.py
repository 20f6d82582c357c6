"""Measures every speed and memory target, or the ones named. Each group gets a fresh process."""

import importlib
import os
import subprocess
import sys
import tempfile

GROUPS = dict.fromkeys(("swaps", "growth", "planning", "tidying"), "model_speed") | dict.fromkeys(
    ("frames", "drops", "memory", "launch", "export"), "window_speed"
)
GROUPS |= {"stalls": "stalls", "limits": "export_limits"}


def measure(group):
    for what, value, unit, target in getattr(importlib.import_module(GROUPS[group]), group)():
        verdict = "" if target is None else f"target {target:,}" + (": MISSED" if value > target else "")
        print(f"{what:<68}{value:>9,.{2 if value < 10 else 1 if value < 100 else 0}f} {unit:<6}{verdict}", flush=True)
    os._exit(0)  # without Qt's slow farewell to the windows


def main(arguments):
    if arguments[:1] == ["--here"]:
        measure(arguments[1])
    if unknown := set(arguments) - set(GROUPS):
        sys.exit(f"There is no benchmark called {min(unknown)}. Choose from {', '.join(GROUPS)}.")
    has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    with tempfile.TemporaryDirectory() as folder:
        environment = (
            os.environ | {"SHARDSCOPE_DATA": folder} | ({} if has_display else {"QT_QPA_PLATFORM": "offscreen"})
        )
        for group in arguments or GROUPS:
            subprocess.run([sys.executable, __file__, "--here", group], env=environment, check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
