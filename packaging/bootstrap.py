"""Sets Shardscope up in a local .venv, on a machine that has only Python 3.11 or later.

python3 packaging/bootstrap.py run [ARGUMENTS]    opens the app; the arguments go to `shardscope`
python3 packaging/bootstrap.py test [ARGUMENTS]   runs the tests; the arguments go to pytest
python3 packaging/bootstrap.py floors [ARGUMENTS] runs them in a new venv, with each dependency at its oldest version
python3 packaging/bootstrap.py lint               runs ruff, pyright and import-linter
python3 packaging/bootstrap.py bench [ARGUMENTS]  runs the benchmarks
python3 packaging/bootstrap.py stress [--seed=N]  lets a monkey work the window for 20,000 actions
python3 packaging/bootstrap.py bundle             builds the standalone app, in dist/
python3 packaging/bootstrap.py wheel [GIT-URL]    installs the wheel, or that URL, in a new venv and tries it
python3 packaging/bootstrap.py gallery            redraws the gallery in docs/
python3 packaging/bootstrap.py pictures           remakes the pictures of the README and the tutorial
python3 packaging/bootstrap.py fit                fits the cost model's constants again
"""

import hashlib
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(BIN / "python")
IN_PARALLEL = ["--numprocesses=auto", "--maxprocesses=4"]

# Task: the extras it installs, and the commands it runs. The user's arguments go to the last.
TASKS = {
    "run": ("", [[str(BIN / "shardscope")]]),
    "test": ("test", [[PYTHON, "-m", "pytest", *IN_PARALLEL]]),
    "floors": ("", [[PYTHON, "packaging/floors.py", *IN_PARALLEL]]),
    "lint": (
        "lint,fit",
        [
            [PYTHON, "-m", "ruff", "check"],
            [PYTHON, "-m", "ruff", "format", "--check"],
            [PYTHON, "-m", "pyright"],
            [str(BIN / "lint-imports")],
        ],
    ),
    "stress": ("test", [[PYTHON, "-m", "pytest", "-s", "tests/gui/test_monkey.py", "--actions=20000"]]),
    "bench": ("bench", [[PYTHON, "tests/benchmarks/run.py"]]),
    "bundle": ("", [[PYTHON, "packaging/bundle.py"]]),
    "wheel": ("", [[PYTHON, "packaging/check_install.py"]]),
    "gallery": ("", [[PYTHON, "packaging/gallery.py"]]),
    "pictures": ("", [[PYTHON, "packaging/pictures.py"]]),
    "fit": ("fit", [[PYTHON, "-m", "shardscope.model.analysis.validation.fit"]]),
}


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def succeeds(command: list[str]) -> bool:
    """Its output goes to standard error, so that `run eval --json` prints nothing but JSON."""
    return subprocess.run(command, stdout=sys.stderr, check=False).returncode == 0


def succeeds_silently(command: list[str]) -> bool:
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True, check=False).returncode == 0


def install_as_root(command: list[str]) -> bool:
    """Only where that needs no password."""
    is_root = os.geteuid() == 0
    prefix = [] if is_root else ["sudo", "-n"]
    if shutil.which(command[0]) and (is_root or succeeds_silently([*prefix, "true"])):
        say(f"Installing system packages: {' '.join(command)}")
        if command[0] == "apt-get":
            succeeds([*prefix, "apt-get", "update", "-qq"])
        if succeeds([*prefix, *command]):
            return True
    say(f"Some system packages are missing. Install them with:\n    sudo {' '.join(command)}")
    return False


def create_venv() -> None:
    command = [sys.executable, "-m", "venv", "--clear", str(VENV)]
    if succeeds_silently([PYTHON, "-m", "pip", "--version"]) or succeeds(command):
        return
    # Debian ships the part of venv that brings pip as a package of its own.
    has_venv_now = shutil.which("apt-get") and install_as_root(["apt-get", "install", "-y", "python3-venv"])
    if not (has_venv_now and succeeds(command)):
        sys.exit(f"Could not create {VENV}.")


def install(extras: str) -> None:
    """Again only when pyproject.toml has changed, or the checkout has moved."""
    stamp = VENV / f"installed-{extras.replace(',', '-') or 'app'}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted and shutil.which(PYTHON):
        return
    create_venv()
    say(f"Installing Shardscope into {VENV}")
    project = f"{ROOT}[{extras}]" if extras else str(ROOT)
    if not succeeds([PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", project]):
        sys.exit("pip could not install Shardscope; its message is above.")
    succeeds([PYTHON, "-m", "compileall", "-q", str(ROOT / "gui"), str(ROOT / "model")])  # for a quick first start
    stamp.write_text(wanted)


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Shardscope needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        say(__doc__ or "")
        return 0 if sys.argv[1:] in (["-h"], ["--help"]) else 2
    task, arguments = sys.argv[1], sys.argv[2:]
    extras, commands = TASKS[task]
    system_libraries = runpy.run_path(str(ROOT / "gui/cli/system_libraries.py"))  # the package is not installed yet
    if missing := system_libraries["install_command"](for_window=True):
        install_as_root(missing)  # if this fails, the commands that need no Qt still work
    install(extras)
    for command in [*commands[:-1], commands[-1] + arguments]:
        if status := subprocess.run(command, cwd=None if task == "run" else ROOT, check=False).returncode:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
