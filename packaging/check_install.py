"""Installs the wheel, or the git URL given, in a new venv, and does the main job there, outside the checkout."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from environments import ROOT, build_wheel, new_venv

_OPEN_THE_WINDOW = """
from shardscope.gui.render.application import application
from shardscope.gui.widgets.dialogs.manual import manual_pages
from shardscope.gui.window import MainWindow
from shardscope.model import save
from shardscope.model.formats.examples import example_scenario
app, window = application(), MainWindow(example_scenario("nine-boxes"))
window.document.commit("Move", window.document.scenario.move(3, 64))
assert not window.grab().isNull()
assert (manual_pages()["gallery"].parent / "gallery" / "dgx-1.png").is_file()
save(window.document.scenario, "moved.shardscope")
"""


def resource_files(folder: Path) -> set[Path]:
    return {path.relative_to(folder) for path in folder.rglob("*.*") if "__pycache__" not in path.parts}


def check(folder: Path, requirement: str) -> None:
    programs = new_venv(folder, requirement)
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "SHARDSCOPE_DATA": str(folder / "data")}

    def run(program: str, *arguments: str) -> str:
        return subprocess.check_output([programs / program, *arguments], cwd=folder, env=environment, text=True)

    installed = next((folder / "venv").rglob("shardscope/resources"))
    if missing := resource_files(ROOT / "resources") - resource_files(installed):
        sys.exit(f"The installed package lacks {', '.join(sorted(map(str, missing)))}.")
    run("python", "-c", _OPEN_THE_WINDOW)
    run("shardscope", "export", "moved.shardscope", "-o", "figure.svg")
    bottleneck = json.loads(run("shardscope", "eval", "figure.svg", "--json"))["bottleneck"]["text"]
    if "NIC" not in bottleneck:
        sys.exit(f"A stray shard should wait for its NIC, but the installed copy says: {bottleneck}")
    print(f"{Path(requirement).name} installs and works.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        check(Path(name), sys.argv[1] if len(sys.argv) > 1 else str(build_wheel(Path(name))))
