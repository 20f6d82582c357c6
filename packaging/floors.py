"""Runs the tests in a new venv that has every dependency at the oldest version that pyproject.toml allows."""

import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from environments import ROOT, build_wheel, new_venv


def at_floor(requirement: str) -> str:
    """`numpy>=2.0.1` becomes `numpy==2.0.1`."""
    found = re.match(r"([\w.-]+)[>=]=([\w.]+)", requirement)
    if not found:
        sys.exit(f"{requirement} in pyproject.toml has no floor. Write it as NAME>=VERSION.")
    return f"{found[1]}=={found[2]}"


if __name__ == "__main__":
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    floors = [at_floor(each) for each in project["dependencies"] + project["optional-dependencies"]["test"]]
    print(*floors, sep="\n", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        programs = new_venv(Path(scratch), str(build_wheel(Path(scratch))), *floors)
        sys.exit(subprocess.run([programs / "pytest", *sys.argv[1:]], cwd=ROOT, check=False).returncode)
