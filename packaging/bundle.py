"""Builds the standalone app for this platform, as an archive in dist/."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from environments import ROOT, build_wheel, new_venv
from PySide6.QtGui import QImage

_HERE = ROOT / "packaging"
_ICON = ROOT / "resources" / "icon.svg"
_MAX_MB = 100


def build(folder: Path) -> Path:
    programs, icon = new_venv(folder, f"{build_wheel(folder)}[bundle]"), str(folder / "icon.png")
    if not QImage(str(_ICON)).save(icon):
        sys.exit(f"Could not draw {_ICON}.")
    subprocess.run(
        [programs / "pyinstaller", "--log-level=WARN", _HERE / "shardscope.spec"],
        cwd=folder,
        env=os.environ | {"SHARDSCOPE_ICON": icon},
        check=True,
    )
    bundle = folder / "dist" / "shardscope"
    notices = subprocess.check_output([programs / "python", _HERE / "notices.py", bundle])
    if sys.platform == "darwin":  # the app holds all that the plain folder does
        shutil.rmtree(bundle)
        bundle.mkdir()
        shutil.move(folder / "dist" / "Shardscope.app", bundle)
    if sys.platform == "linux":
        shutil.copytree(_HERE / "linux", bundle, dirs_exist_ok=True)
        shutil.copy(_ICON, bundle / "shardscope.svg")
    (bundle / "THIRD-PARTY-NOTICES.txt").write_bytes(notices)
    shutil.copy(ROOT / "LICENSE", bundle)
    name = ROOT / "dist" / f"shardscope-{version('shardscope')}-{platform.system()}-{platform.machine()}".lower()
    return Path(shutil.make_archive(str(name), "zip" if os.name == "nt" else "gztar", bundle.parent, bundle.name))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        archive = build(Path(scratch))
    size_mb = archive.stat().st_size / 1e6
    print(f"Wrote {archive}, {size_mb:.0f} MB.")
    if sys.platform == "linux" and size_mb > _MAX_MB:
        sys.exit(f"The archive should stay under {_MAX_MB} MB.")
